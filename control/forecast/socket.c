#include "control/forecast/socket.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include <linux/sock_diag.h>

#include "control/forecast/job.h"
#include "control/kernel/slow_path.h"
#include "control/show/show.h"
#include "dataplane/io/eal/eal.h"
#include "lib/forecast/datagram.h"
#include "lib/forecast/endpoint.h"
#include "lib/forecast/receiver.h"

#define SOCKET_BUFFER_BYTES (2 << 20) /* of a socket; the kernel doubles it */
#define TIME_SLICE (500 * TICKS_PER_US)
#define TIME_SHARE 2                       /* the sockets get 1/TIME_SHARE of the thread's time */
#define MAX_BURST_TIME (10 * TICKS_PER_MS) /* how far they may run ahead of that share */

struct listen_socket {
    struct forecast_socket *listener;
    union endpoint endpoint;
    bool on_taps;
    bool every_port;
    int fd;
    struct event *readable;
    uint32_t drops_at_clear;
};

struct forecast_socket {
    const struct slow_path *slow;
    struct listen_socket sockets[MAX_ADDRESSES + 1];
    unsigned socket_count;
    struct event *resume_timer;
    tick_t budget_used_until;
    enum datagram_verdict last_refusal;
    struct ip_address last_refused;
    bool warned[DATAGRAM_VERDICTS];
    struct receiver receiver;
};

static int load_key(const struct config *config, struct datagram_key *key, struct error *error)
{
    struct error why;

    return datagram_key_load(config->listener.key_file, key, &why)
               ? config_blame(config, "forecast", "key_file", error, "%s", why.text)
               : 0;
}

int forecast_socket_check(const struct config *config, struct error *error)
{
    struct datagram_key key;

    return config->listener.enabled ? load_key(config, &key, error) : 0;
}

/* Records a refused datagram, and logs each cause once. */
static void record_refusal(struct forecast_socket *listener, enum datagram_verdict verdict,
                           const union endpoint *from)
{
    static const char *const causes[DATAGRAM_VERDICTS] = {
        [DATAGRAM_OTHER_VERSION] = "they are of another version",
        [DATAGRAM_FORGED] = "they are not made with this switch's key",
        [DATAGRAM_STALE] =
            "its clock is behind by more than max_age, or the switch has just started",
        [DATAGRAM_EARLY] = "its clock is ahead by more than clock_skew",
        [DATAGRAM_LIMITED] = "more are coming than `rate` allows",
    };

    listener->last_refusal = verdict;
    listener->last_refused = endpoint_address(from);
    if (causes[verdict] && !listener->warned[verdict])
        notify(listener->slow->log, "warning: forecasts from %s are ignored: %s",
               ip_text(&listener->last_refused).text, causes[verdict]);
    listener->warned[verdict] = true;
}

static bool receive_datagram(struct listen_socket *sock, tick_t now)
{
    uint8_t bytes[DATAGRAM_MAX_BYTES + 1]; /* a datagram that fills this is too long */
    union endpoint from = {0};
    socklen_t from_bytes = sizeof(from);
    ssize_t length = recvfrom(sock->fd, bytes, sizeof(bytes), 0, &from.any, &from_bytes);

    if (length < 0)
        return false;

    enum datagram_verdict verdict = receiver_process(&sock->listener->receiver, bytes,
                                                     (size_t)length, datagram_clock_ns(), now);
    if (verdict != DATAGRAM_ACCEPTED)
        record_refusal(sock->listener, verdict, &from);
    return true;
}

static void on_resume(evutil_socket_t unused, short what, void *argument)
{
    struct forecast_socket *listener = argument;

    (void)unused;
    (void)what;
    for (unsigned i = 0; i < listener->socket_count; i++)
        event_add(listener->sockets[i].readable, NULL);
}

static void on_readable(evutil_socket_t unused, short what, void *argument)
{
    struct listen_socket *sock = argument;
    struct forecast_socket *listener = sock->listener;
    const struct config *config = sw_config(listener->slow->sw);
    tick_t began = eal_now(), now = began;

    (void)unused;
    (void)what;
    listener->receiver.rate = config->listener.rate;
    listener->receiver.max_age_ns = config->listener.max_age / TICKS_PER_NS;
    while (now < began + TIME_SLICE && receive_datagram(sock, now))
        now = eal_now();

    /* Cap the charge: a slice that overran by much means that the thread was preempted. */
    listener->budget_used_until = max_u64(listener->budget_used_until, began) +
                                  TIME_SHARE * min_u64(now - began, MAX_BURST_TIME);
    if (listener->budget_used_until <= now + MAX_BURST_TIME)
        return;
    for (unsigned i = 0; i < listener->socket_count; i++)
        event_del(listener->sockets[i].readable);
    evtimer_add(
        listener->resume_timer,
        &(struct timeval){.tv_usec = (long)((listener->budget_used_until - now) / TICKS_PER_US)});
}

static int set_option(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof(value));
}

static int bind_socket(void *argument)
{
    struct listen_socket *sock = argument;
    int family = sock->endpoint.any.sa_family;

    sock->fd = socket(family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (sock->fd < 0)
        return -errno;
    if (set_option(sock->fd, SOL_SOCKET, SO_RCVBUFFORCE, SOCKET_BUFFER_BYTES))
        set_option(sock->fd, SOL_SOCKET, SO_RCVBUF, SOCKET_BUFFER_BYTES);
    /* A tap lacks its IPv6 addresses while its port is down. */
    if (set_option(sock->fd, IPPROTO_IP, IP_FREEBIND, sock->on_taps) ||
        (family == AF_INET6 && set_option(sock->fd, IPPROTO_IPV6, IPV6_V6ONLY, !sock->every_port)))
        return -errno;
    return bind(sock->fd, &sock->endpoint.any, sizeof(sock->endpoint)) ? -errno : 0;
}

static struct address_text socket_text(const struct listen_socket *sock)
{
    struct ip_address address = endpoint_address(&sock->endpoint);

    return sock->every_port ? (struct address_text){"ports"} : ip_text(&address);
}

/* A null `address` stands for those of all the taps. */
static int add_socket(struct forecast_socket *listener, const struct ip_address *address,
                      bool on_taps, struct error *error)
{
    const struct slow_path *slow = listener->slow;
    const struct config *config = sw_config(slow->sw);
    struct listen_socket *sock = &listener->sockets[listener->socket_count++];
    const struct ip_address any = {.version = 6};

    *sock = (struct listen_socket){
        .listener = listener,
        .endpoint = endpoint_of(address ? address : &any, (uint16_t)config->listener.port),
        .on_taps = on_taps,
        .every_port = !address,
        .fd = -1,
    };
    if (on_taps && !slow->running)
        return config_blame(config, "forecast", "listen", error,
                            "listening on %s needs the slow path, and this switch has none",
                            socket_text(sock).text);

    int result = on_taps ? netns_run(&slow->netns, bind_socket, sock) : bind_socket(sock);
    if (result)
        return config_blame(config, "forecast", "listen", error, "cannot bind %s, port %u: %s",
                            socket_text(sock).text, (unsigned)config->listener.port,
                            strerror(-result));
    sock->readable = event_new(slow->events, sock->fd, EV_READ | EV_PERSIST, on_readable, sock);
    return !sock->readable || event_add(sock->readable, NULL) ? error_no_memory(error) : 0;
}

static bool is_routed_address(const struct config *config, const struct ip_address *address)
{
    for (unsigned n = 0; n < config->port_count + config->vlan_count; n++) {
        const struct interface_config *l3 = n < config->port_count
                                                ? &config->ports[n].l3
                                                : &config->vlans[n - config->port_count].l3;

        for (unsigned i = 0; i < l3->address_count; i++)
            if (!ip_compare(&l3->addresses[i].address, address))
                return true;
    }
    return false;
}

static int open_sockets(struct forecast_socket *listener, const struct config *config,
                        struct error *error)
{
    const struct listen_list *list = &config->listener.listen;
    int result = load_key(config, &listener->receiver.key, error);

    receiver_start(&listener->receiver, datagram_clock_ns(), eal_now(),
                   config->listener.clock_skew / TICKS_PER_NS);
    if (!result && list->ports)
        result = add_socket(listener, NULL, true, error);
    for (unsigned i = 0; i < list->count && !result; i++) {
        bool on_taps = is_routed_address(config, &list->addresses[i]);

        if (!on_taps || !list->ports)
            result = add_socket(listener, &list->addresses[i], on_taps, error);
    }
    listener->resume_timer = evtimer_new(listener->slow->events, on_resume, listener);
    return result || listener->resume_timer ? result : error_no_memory(error);
}

static void forecast_socket_close(struct forecast_socket *listener)
{
    if (!listener)
        return;
    for (struct listen_socket *sock = listener->sockets;
         sock < listener->sockets + listener->socket_count; sock++) {
        if (sock->readable)
            event_free(sock->readable);
        if (sock->fd >= 0)
            close(sock->fd);
    }
    if (listener->resume_timer)
        event_free(listener->resume_timer);
    free(listener);
}

/* `*listener` is null unless the configuration enables the listener. */
static int forecast_socket_open(const struct slow_path *slow, const struct forecast_sink *sink,
                                struct forecast_socket **listener, struct error *error)
{
    const struct config *config = sw_config(slow->sw);

    *listener = NULL;
    if (!config->listener.enabled)
        return 0;

    struct forecast_socket *made = calloc(1, sizeof(*made));
    if (!made)
        return error_no_memory(error);
    made->slow = slow;
    made->receiver.sink = *sink;

    int result = open_sockets(made, config, error);
    if (result)
        forecast_socket_close(made);
    else
        *listener = made;
    return result;
}

static uint32_t kernel_drops(const struct listen_socket *sock)
{
    uint32_t meminfo[SK_MEMINFO_VARS] = {0};

    getsockopt(sock->fd, SOL_SOCKET, SO_MEMINFO, meminfo, &(socklen_t){sizeof(meminfo)});
    return meminfo[SK_MEMINFO_DROPS];
}

static void forecast_socket_clear(struct forecast_socket *listener)
{
    if (!listener)
        return;
    listener->receiver.counters = (struct receiver_counters){0};
    listener->last_refusal = DATAGRAM_ACCEPTED;
    memset(listener->warned, 0, sizeof(listener->warned));
    for (unsigned i = 0; i < listener->socket_count; i++)
        listener->sockets[i].drops_at_clear = kernel_drops(&listener->sockets[i]);
}

static json_t *forecast_socket_show(const struct forecast_socket *listener)
{
    const struct receiver_counters counters =
        listener ? listener->receiver.counters : (struct receiver_counters){0};
    bool refused = listener && listener->last_refusal != DATAGRAM_ACCEPTED;
    json_t *row = json_object(), *addresses = json_array();
    uint64_t overflowed = 0;

    for (unsigned i = 0; listener && i < listener->socket_count; i++) {
        json_array_append_new(addresses, json_string(socket_text(&listener->sockets[i]).text));
        overflowed += kernel_drops(&listener->sockets[i]) - listener->sockets[i].drops_at_clear;
    }
    put_flag(row, "enabled", listener);
    put(row, "addresses", addresses);
    for (enum datagram_verdict verdict = 0; verdict < DATAGRAM_VERDICTS; verdict++)
        put_count(row, datagram_verdict_name(verdict), counters.datagrams[verdict]);
    put_count(row, "overflowed", overflowed);
    put_count(row, "forecasts", counters.records.forecasts);
    put_count(row, "qps", counters.records.qps);
    put_count(row, "unknown_records", counters.records.unknown);
    put_text(row, "last_refusal", refused ? datagram_verdict_name(listener->last_refusal) : NULL);
    put_text(row, "last_refused_from", refused ? ip_text(&listener->last_refused).text : NULL);
    return row;
}

/* The planner counts the forecasts that it refuses, so the error is not needed. */
static void on_forecast(void *loop, const struct forecast *forecast)
{
    struct error ignored;

    planner_submit(loop, forecast, eal_now(), &ignored);
}

static void on_qp_announcement(void *loop, const struct forecast_qp *qp)
{
    struct error ignored;

    planner_submit_qp(loop, qp, eal_now(), &ignored);
}

static int start_job(struct control_loop *loop, void *state, tick_t now, struct error *error)
{
    (void)now;
    return forecast_socket_open(slow_path_of(loop),
                                &(struct forecast_sink){on_forecast, on_qp_announcement, loop},
                                state, error);
}

static void stop_job(void *state)
{
    forecast_socket_close(*(struct forecast_socket **)state);
}

static void clear_job(void *state, tick_t now)
{
    (void)now;
    forecast_socket_clear(*(struct forecast_socket **)state);
}

static const struct control_job listener_job = {
    .order = 610,
    .state_bytes = sizeof(struct forecast_socket *),
    .start = start_job,
    .stop = stop_job,
    .clear = clear_job,
};
CONTROL_JOB_REGISTER(listener_job);

static json_t *show_listener(const struct show_context *show)
{
    struct forecast_socket **listener = control_loop_state(show->loop, &listener_job);

    return forecast_socket_show(*listener);
}
SHOW_REGISTER(COMMAND_SHOW_LISTENER, show_listener);
