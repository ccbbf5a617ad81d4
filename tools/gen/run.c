/* A run's devices and its two threads. */
#include "tools/gen/run.h"

#include <signal.h>
#include <stdlib.h>

#include "dataplane/io/eal/eal.h"

#define DEFAULT_MTU 1500
#define LINK_POLL_NS 2000000
#define IDLE_SLEEP_TICKS (50 * TICKS_PER_US)
#define STALL_TICKS TICKS_PER_MS

/* Every port takes the longest packet that any host sends. */
static uint32_t mtu_needed(const struct gen_config *config)
{
    uint64_t mtu = DEFAULT_MTU;

    for (unsigned i = 0; i < config->host_count; i++)
        mtu = max_u64(mtu, host_max_frame_bytes(&config->hosts[i].spec) - ETH_BYTES);
    return (uint32_t)mtu;
}

static int open_devices(struct gen_run *run, struct error *error)
{
    const struct gen_config *config = run->config;
    struct device_spec specs[GEN_MAX_HOSTS];

    for (unsigned i = 0; i < config->host_count; i++) {
        run->ports[i].config = &config->hosts[i];
        specs[i] = (struct device_spec){
            .name = config->hosts[i].name,
            .interface = config->hosts[i].interface,
            .device = config->hosts[i].device,
            .mtu = mtu_needed(config),
            .ring_frames = (uint32_t)config->hosts[i].ring_frames,
            .rx_queues = 1,
        };
    }

    int result = eal_start(specs, config->host_count, config->run.eal, run->notifier, error);
    run->eal_started = !result;
    for (unsigned i = 0; i < config->host_count && !result; i++)
        result = device_open(&specs[i], run->notifier, &run->ports[i].device, error);
    return result;
}

static int create_pool(struct gen_run *run, struct error *error)
{
    uint64_t data_room = mtu_frame_bytes(mtu_needed(run->config));
    uint32_t frames = GEN_PORT_BURST;

    for (unsigned i = 0; i < run->config->host_count; i++) {
        const struct device_info *info = device_info(run->ports[i].device);

        frames += info->held_frames + GEN_PORT_BURST;
        data_room = max_u64(data_room, info->data_room);
    }
    return eal_mempool_create(frames, (uint32_t)data_room, 1, &run->pool, error);
}

static int start_port(struct gen_run *run, struct gen_port *port, struct error *error)
{
    struct host_spec spec = port->config->spec;
    int result = device_start(port->device, run->pool, error);

    port->pool = run->pool;
    spec.callbacks = gen_flow_callbacks;
    if (spec.wire_bps == SETTING_AUTO)
        spec.wire_bps = device_info(port->device)->link_bps;
    return result ? result : host_create(&spec, &port->host, error);
}

int gen_run_open(struct gen_run *run, const struct gen_config *config,
                 const struct notifier *notifier, struct error *error)
{
    run->config = config;
    run->notifier = notifier;
    run->random = config->random;
    run->started_at = TICK_NEVER;
    run->flows = calloc(config->flow_count + 1, sizeof(*run->flows));
    if (!run->flows)
        return error_no_memory(error);
    for (size_t i = 0; i < config->flow_count; i++)
        run->flows[i].config = &config->flows[i];

    int result = open_devices(run, error);
    if (!result)
        result = create_pool(run, error);
    for (unsigned i = 0; i < config->host_count && !result; i++)
        result = start_port(run, &run->ports[i], error);
    return result;
}

void gen_run_close(struct gen_run *run)
{
    for (size_t i = 0; run->flows && i < run->config->flow_count; i++)
        gen_flow_release(&run->flows[i]);
    free(run->flows);
    for (unsigned i = 0; i < run->config->host_count; i++)
        gen_port_close(&run->ports[i]);
    if (run->pool)
        eal_mempool_free(run->pool);
    if (run->eal_started)
        eal_stop();
}

/* Reads the clock. Time that the thread spent off its CPU does not count in the hosts' timeouts. */
static tick_t read_clock(struct gen_run *run, tick_t before)
{
    tick_t now = eal_now();

    if (UNLIKELY(now - before > STALL_TICKS))
        for (unsigned i = 0; i < run->config->host_count; i++)
            host_discount_stall(run->ports[i].host, now - before);
    if (run->phase == RUN_SENDING)
        run->longest_stall = max_u64(run->longest_stall, now - before);
    return now;
}

static void poll_until_over(void *argument)
{
    struct gen_run *run = argument;
    bool sleeps = run->config->run.idle == IDLE_SLEEP;
    tick_t now = eal_now();
    tick_t advance_at = now;

    run->opened_at = run->phase_at = run->advanced_at = now;
    run->give_up_at = now + run->config->run.timeout;
    while (run->phase != RUN_OVER) {
        bool busy = false;

        for (unsigned i = 0; i < run->config->host_count; i++) {
            now = read_clock(run, now);
            busy |= gen_port_poll(&run->ports[i], now);
        }
        if (now >= advance_at)
            advance_at = gen_run_advance(run, now);
        else if (!busy && (sleeps || run->phase != RUN_SENDING))
            eal_sleep(IDLE_SLEEP_TICKS);
    }
    atomic_store(&run->finished, true);
}

static sigset_t stop_signals(void)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    return signals;
}

void gen_run_block_signals(void)
{
    sigset_t signals = stop_signals();

    pthread_sigmask(SIG_BLOCK, &signals, NULL);
}

int gen_run_execute(struct gen_run *run, struct error *error)
{
    int cpu = run->config->run.cpu == SETTING_AUTO ? -1 : (int)run->config->run.cpu;
    sigset_t signals = stop_signals();
    pthread_t poller;
    int result = eal_thread_start(&poller, "gen-poll", cpu, poll_until_over, run, error);

    if (result)
        return result;
    while (!atomic_load(&run->finished)) {
        for (struct gen_port *port = run->ports; port < run->ports + run->config->host_count;
             port++)
            atomic_store(&port->link_up, device_poll_link(port->device));
        if (sigtimedwait(&signals, NULL, &(struct timespec){.tv_nsec = LINK_POLL_NS}) > 0)
            atomic_store(&run->interrupted, true);
    }
    pthread_join(poller, NULL);
    return 0;
}
