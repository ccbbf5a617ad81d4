/*
 * Drives the device layer for the program tests, test_device_*.py.
 *
 *     device_probe [KEY=VALUE]... PORT...      a PORT is @INTERFACE or a device string
 *
 * It answers each line of its input with its state, as a line of JSON, and stops at the end.
 *     send PORT COUNT BYTES    numbered frames; 0 bytes means mixed sizes
 *     hold, check              read nothing, or check what arrives
 * With forward=1 it passes what arrives to the next port instead.
 */
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <jansson.h>

#include "dataplane/io/eal/eal.h"

#define MAX_PORTS 40
#define BURST 32
#define MIN_FRAME_BYTES 60

enum mode {
    CHECK,
    HOLD,
    FORWARD
};

struct __attribute__((packed)) header {
    uint8_t ethernet[14];
    uint32_t bytes;
    uint64_t number;
};

struct port {
    char name[16];
    struct device *device;
    bool link;
    _Atomic uint64_t wanted, frame_bytes, sent, received, corrupt, gaps, foreign, busy_queues;
    uint64_t expected;
};

static const uint8_t ethernet[14] = {2, 0, 0, 0, 0, 1, 2, 0, 0, 0, 0, 2, 0x88, 0xb6};
static struct {
    const char *eal, *kernel;
    long mtu, ring, queues, cpu, frames, hold, forward;
} options = {.mtu = 4200, .ring = 256, .queues = 1, .cpu = -1, .frames = 2048};
static struct port ports[MAX_PORTS];
static unsigned port_count;
static struct rte_mempool *pool;
static _Atomic enum mode mode;
static _Atomic uint64_t rounds;
static atomic_bool stopping;
static json_t *remarks;

static void fill(struct rte_mbuf *frame, uint64_t number, uint64_t bytes)
{
    struct header header = {.number = number};
    uint64_t sizes = (uint64_t)options.mtu + 14 - MIN_FRAME_BYTES + 1;

    header.bytes = (uint32_t)(bytes ? bytes : MIN_FRAME_BYTES + number * 997 % sizes);
    memcpy(header.ethernet, ethernet, sizeof(ethernet));

    char *data = rte_pktmbuf_append(frame, (uint16_t)header.bytes);
    memset(data, (uint8_t)number, header.bytes);
    memcpy(data, &header, sizeof(header));
}

static void check(struct port *port, const struct rte_mbuf *frame)
{
    const struct header *header = rte_pktmbuf_mtod(frame, const struct header *);
    const uint8_t *body = (const uint8_t *)(header + 1);

    if (frame->data_off + frame->data_len > frame->buf_len) {
        fputs("the driver wrote past the end of a buffer\n", stderr);
        abort();
    }
    if (frame->data_len < MIN_FRAME_BYTES || memcmp(header, ethernet, sizeof(ethernet)) != 0) {
        port->foreign++;
        return;
    }
    port->corrupt += frame->nb_segs != 1 || frame->pkt_len != header->bytes ||
                     body[0] != (uint8_t)header->number ||
                     memcmp(body, body + 1, frame->data_len - sizeof(*header) - 1) != 0;
    port->gaps += header->number != port->expected;
    port->expected = header->number + 1;
    port->received++;
}

static unsigned receive(struct port *port, uint16_t queue)
{
    struct rte_mbuf *frames[BURST];
    struct device *next = ports[(port - ports + 1) % port_count].device;
    uint16_t count = device_rx_burst(port->device, queue, frames, BURST);
    uint16_t done = 0;

    if (count)
        port->busy_queues |= UINT64_C(1) << queue;
    while (mode == FORWARD && done < count && !stopping)
        done += device_tx_burst(next, frames + done, count - done);
    port->received += done;
    for (; done < count; done++) {
        check(port, frames[done]);
        rte_pktmbuf_free(frames[done]);
    }
    return count;
}

static unsigned send_some(struct port *port)
{
    struct rte_mbuf *frames[BURST];
    uint16_t count = (uint16_t)min_u64(port->wanted - port->sent, BURST);

    if (count == 0 || rte_pktmbuf_alloc_bulk(pool, frames, count) < 0)
        return 0;
    for (uint16_t i = 0; i < count; i++)
        fill(frames[i], port->sent + i, port->frame_bytes);

    uint16_t sent = device_tx_burst(port->device, frames, count);
    rte_pktmbuf_free_bulk(frames + sent, count - sent);
    port->sent += sent;
    return sent;
}

static void poll_ports(void *unused)
{
    (void)unused;
    for (; !stopping; rounds++) {
        unsigned work = 0;

        for (struct port *port = ports; port < ports + port_count; port++) {
            for (uint16_t queue = 0; mode != HOLD && queue < options.queues; queue++)
                work += receive(port, queue);
            work += send_some(port);
        }
        if (work == 0)
            eal_sleep(50 * TICKS_PER_US);
    }
}

static void put(json_t *object, const char *key, uint64_t value)
{
    json_object_set_new(object, key, json_integer((json_int_t)value));
}

static json_t *describe(struct port *port)
{
    const struct device_info *info = device_info(port->device);
    json_t *object = json_pack("{ss sb sb}", "driver", info->driver, "link", port->link,
                               "ring_overflows", info->ring_overflows);
    struct device_stats losses;

    device_stats(port->device, &losses);
    put(object, "ring_frames", info->ring_frames);
    put(object, "held_frames", info->held_frames);
    put(object, "rx_missed", losses.rx_missed);
    put(object, "rx_errors", losses.rx_errors);
    put(object, "tx_errors", losses.tx_errors);
    put(object, "sent", port->sent);
    put(object, "received", port->received);
    put(object, "corrupt", port->corrupt);
    put(object, "gaps", port->gaps);
    put(object, "foreign", port->foreign);
    put(object, "busy_queues", port->busy_queues);
    return object;
}

static void report(void)
{
    json_t *list = json_array();
    json_t *state = json_pack("{so sO}", "ports", list, "remarks", remarks);

    for (unsigned i = 0; i < port_count; i++)
        json_array_append_new(list, describe(&ports[i]));
    put(state, "now_ns", eal_now() / TICKS_PER_NS);
    put(state, "buffers_in_use", rte_mempool_in_use_count(pool));
    json_dumpf(state, stdout, 0);
    putchar('\n');
    fflush(stdout);
    json_decref(state);
}

static void set_mode(enum mode wanted)
{
    mode = wanted;
    for (uint64_t seen = rounds + 2; rounds < seen;)
        eal_sleep(100 * TICKS_PER_US);
}

static void obey(char *line)
{
    if (strncmp(line, "send ", 5) == 0) {
        struct port *port = &ports[strtoul(line + 5, &line, 10)];
        uint64_t count = strtoull(line, &line, 10);

        port->frame_bytes = strtoull(line, NULL, 10);
        port->wanted += count;
    } else if (strcmp(line, "hold\n") == 0) {
        set_mode(HOLD);
    } else if (strcmp(line, "check\n") == 0) {
        set_mode(CHECK);
    }
}

static void serve(void)
{
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    char line[128];

    setvbuf(stdin, NULL, _IONBF, 0);
    for (;;) {
        bool waiting = poll(&input, 1, 1) > 0;

        for (unsigned i = 0; i < port_count; i++)
            ports[i].link = device_poll_link(ports[i].device);
        if (!waiting)
            continue;
        if (!fgets(line, sizeof(line), stdin))
            return;
        obey(line);
        report();
    }
}

static void remember(void *context, const char *text)
{
    json_array_append_new(context, json_string(text));
}

static bool read_option(const char *word)
{
    const struct {
        const char *key;
        long *value;
    } numbers[] = {
        {"mtu=", &options.mtu},         {"ring=", &options.ring},     {"queues=", &options.queues},
        {"cpu=", &options.cpu},         {"frames=", &options.frames}, {"hold=", &options.hold},
        {"forward=", &options.forward},
    };

    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
        if (strncmp(word, numbers[i].key, strlen(numbers[i].key)) == 0) {
            *numbers[i].value = strtol(word + strlen(numbers[i].key), NULL, 10);
            return true;
        }
    }
    if (strncmp(word, "eal=", 4) == 0)
        options.eal = word + 4;
    else if (strncmp(word, "kernel=", 7) == 0)
        options.kernel = word + 7;
    else
        return false;
    return true;
}

static void read_arguments(char **words, struct device_spec *specs)
{
    while (*words && read_option(*words))
        words++;
    for (; *words && port_count < MAX_PORTS; words++, port_count++) {
        snprintf(ports[port_count].name, sizeof(ports[0].name), "p%u", port_count);
        specs[port_count] = (struct device_spec){
            .name = ports[port_count].name,
            .interface = **words == '@' ? *words + 1 : NULL,
            .device = **words == '@' ? NULL : *words,
            .mtu = (uint32_t)options.mtu,
            .ring_frames = (uint32_t)options.ring,
            .rx_queues = (uint16_t)options.queues,
            .kernel = options.kernel,
        };
    }
    mode = options.hold ? HOLD : options.forward ? FORWARD : CHECK;
}

static int start(const struct device_spec *specs, struct error *error)
{
    struct notifier notifier = {remember, remarks};
    uint32_t frames = (uint32_t)options.frames, data_room = 0;
    int status = eal_start(specs, port_count, options.eal, &notifier, error);

    for (unsigned i = 0; status == 0 && i < port_count; i++) {
        status = device_open(&specs[i], &notifier, &ports[i].device, error);
        if (status < 0)
            break;
        frames += device_info(ports[i].device)->held_frames;
        data_room = (uint32_t)max_u64(data_room, device_info(ports[i].device)->data_room);
    }
    if (status == 0)
        status = eal_mempool_create(frames, data_room, 1, &pool, error);
    for (unsigned i = 0; status == 0 && i < port_count; i++)
        status = device_start(ports[i].device, pool, error);
    return status;
}

int main(int argc, char **argv)
{
    struct device_spec specs[MAX_PORTS] = {0};
    struct error error;
    pthread_t poller;

    (void)argc;
    remarks = json_array();
    read_arguments(argv + 1, specs);

    int status = start(specs, &error);
    if (status == 0)
        status = eal_thread_start(&poller, "poller", (int)options.cpu, poll_ports, NULL, &error);
    if (status == 0) {
        serve();
        stopping = true;
        pthread_join(poller, NULL);
    } else {
        fprintf(stderr, "%s\n", error.text);
    }
    for (unsigned i = 0; i < port_count; i++)
        device_close(ports[i].device);
    eal_mempool_free(pool);
    eal_stop();
    json_decref(remarks);
    return status == 0 ? 0 : EXIT_FAILED;
}
