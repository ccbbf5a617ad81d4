#include "tools/nccl/forecaster.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/forecast/agent_socket.h"
#include "lib/forecast/forecast.h"
#include "lib/forecast/rocesw-forecast.h"
#include "lib/net/wire.h"
#include "lib/random.h"
#include "lib/util.h"
#include "tools/nccl/nic.h"
#include "tools/nccl/stream.h"

#define POLL_US 1000
#define ASK_INTERVAL_NS 250000000
#define ASKS_IN_A_RENEWAL 8
#define MAX_STREAMS 4096
#define STREAM_SLOTS (2 * MAX_STREAMS)

struct peer_stream {
    uint64_t rank, peer;
    uint32_t revision;
    bool has_news;
    struct stream stream;
};

struct open_op {
    uint64_t ticket;
    struct peer_stream *owner;
    struct stream_transfer *transfer;
};

struct forecaster_thread {
    struct forecaster *shared;
    pthread_t id;
    _Atomic bool stops;
    struct rocesw_client *client;
    struct forecast named; /* has only the job's name, and its priority */
    struct gpu gpu;
    int agent_fd;
    struct ip_address address;
    uint64_t next_ticket;
    size_t stream_count, op_count;
    struct peer_stream *streams[MAX_STREAMS];
    struct peer_stream *slots[STREAM_SLOTS]; /* open addressing */
    struct open_op ops[EVENT_SLOTS];
};

static void warn(const char *text)
{
    fprintf(stderr, "rocesw: NCCL's traffic is not forecast: %s\n", text);
}

/* Null if there are too many. */
static struct peer_stream *stream_for(struct forecaster_thread *thread, uint64_t rank,
                                      uint64_t peer)
{
    uint64_t at = mix64(mix64(rank) + peer) % STREAM_SLOTS;

    while (thread->slots[at] &&
           (thread->slots[at]->rank != rank || thread->slots[at]->peer != peer))
        at = (at + 1) % STREAM_SLOTS;
    if (!thread->slots[at] && thread->stream_count < MAX_STREAMS &&
        (thread->slots[at] = calloc(1, sizeof(struct peer_stream)))) {
        thread->slots[at]->rank = rank;
        thread->slots[at]->peer = peer;
        thread->streams[thread->stream_count++] = thread->slots[at];
    }
    return thread->slots[at];
}

static void take_event(struct forecaster_thread *thread, struct event *event)
{
    const uint64_t task = RELAXED_LOAD(event->task), rank = RELAXED_LOAD(event->rank);

    if (!task) {
        if (thread->address.version)
            rocesw_announce_rank(thread->client, thread->named.job, rank,
                                 ip_text(&thread->address).text);
        return;
    }

    struct peer_stream *owner =
        thread->op_count < EVENT_SLOTS ? stream_for(thread, rank, RELAXED_LOAD(event->peer)) : NULL;
    struct stream_transfer *transfer = owner ? stream_begin_op(&owner->stream, task) : NULL;
    if (transfer)
        thread->ops[thread->op_count++] = (struct open_op){thread->next_ticket, owner, transfer};
}

static void take_new_events(struct forecaster_thread *thread)
{
    struct events *events = &thread->shared->events;
    const uint64_t last = events->last_ticket;

    thread->next_ticket = max_u64(thread->next_ticket, sub_floor(last, EVENT_SLOTS / 2));
    for (struct event *event; (event = events_find(events, thread->next_ticket));
         thread->next_ticket++)
        take_event(thread, event);
}

/* One that has been overwritten counts as ended, with no bytes. */
static void take_ended_ops(struct forecaster_thread *thread, uint64_t now_ns)
{
    for (size_t i = thread->op_count; i-- > 0;) {
        struct open_op *op = &thread->ops[i];
        struct event *event = events_find(&thread->shared->events, op->ticket);
        const uint64_t ended_ns =
            event ? atomic_load_explicit(&event->ended_ns, memory_order_acquire) : now_ns;

        if (!ended_ns)
            continue;
        stream_end_op(op->transfer, event ? RELAXED_LOAD(event->bytes) : 0,
                      event ? RELAXED_LOAD(event->began_ns) : 0, ended_ns);
        op->owner->has_news = true;
        *op = thread->ops[--thread->op_count];
    }
}

static void send_forecasts(struct forecaster_thread *thread, struct peer_stream *owner,
                           const struct stream_forecast *forecasts, unsigned count)
{
    const struct address_text source = ip_text(&thread->address);
    const uint64_t now_ns = monotonic_ns();
    struct rocesw_transfer transfers[STREAM_MOST_AHEAD];
    const uint64_t own = mix64(load64(thread->address.bytes)) + load64(thread->address.bytes + 8);
    size_t announced = 0;

    owner->revision++;
    for (const struct stream_forecast *each = forecasts; each < forecasts + count; each++) {
        /* Under PXN a rank may send to one peer by several processes, so the address counts too. */
        const uint64_t id =
            (mix64(mix64(owner->rank + own) + owner->peer) + each->number) & INT64_MAX;

        if (!each->bytes) {
            rocesw_withdraw(thread->client, thread->named.job, id, owner->revision);
            continue;
        }
        transfers[announced++] = (struct rocesw_transfer){
            .size = sizeof(*transfers),
            .revision = owner->revision,
            .id = id,
            .source = source.text,
            .destination_rank = owner->peer,
            .bytes = each->bytes,
            .start_ns = (int64_t)(each->start_ns - now_ns),
            .duration_ns = each->duration_ns,
            .priority = thread->named.priority,
            .confidence = (uint16_t)lroundf(100 * owner->stream.confidence)};
    }
    rocesw_announce(thread->client, thread->named.job, transfers, announced);
}

static void forecast(struct forecaster_thread *thread, uint64_t now_ns)
{
    struct stream_forecast forecasts[STREAM_MOST_AHEAD];

    for (size_t i = 0; i < thread->stream_count; i++) {
        struct peer_stream *each = thread->streams[i];
        const unsigned count =
            each->has_news ? stream_forecast(&each->stream, now_ns, forecasts) : 0;

        each->has_news = false;
        if (count && thread->address.version)
            send_forecasts(thread, each, forecasts, count);
    }
}

static void withdraw_all(struct forecaster_thread *thread)
{
    for (size_t i = 0; i < thread->stream_count; i++) {
        const struct stream *stream = &thread->streams[i]->stream;
        struct stream_forecast withdrawals[STREAM_MOST_AHEAD];
        unsigned count = 0;

        for (const struct stream_forecast *told = stream->told;
             told < stream->told + STREAM_MOST_AHEAD; told++)
            if (told->bytes && told->number >= stream->begun)
                withdrawals[count++] = (struct stream_forecast){.number = told->number};
        send_forecasts(thread, thread->streams[i], withdrawals, count);
    }
}

/* The agent knows better than a guess, once NCCL has connected a QP. */
static void renew_ranks(struct forecaster_thread *thread, unsigned turn)
{
    const struct ip_address before = thread->address;

    if (thread->agent_fd >= 0)
        agent_socket_ask(thread->agent_fd, &thread->address);
    if (!(turn % ASKS_IN_A_RENEWAL) || ip_compare(&before, &thread->address))
        for (size_t i = 0; i < TOLD_RANKS; i++)
            RELAXED_STORE(thread->shared->told_ranks[i], 0);
}

static void *run(void *argument)
{
    struct forecaster_thread *thread = argument;
    const char *given = secure_getenv("ROCESW_ADDRESS");
    uint64_t ask_at_ns = 0;
    struct error error;

    if (nic_find_address(&thread->gpu, &thread->address, &error))
        warn(error.text);
    thread->agent_fd = given && *given ? -1 : agent_socket_open();
    for (unsigned turn = 0; !thread->stops; usleep(POLL_US)) {
        const uint64_t now_ns = monotonic_ns();

        if (now_ns >= ask_at_ns) {
            renew_ranks(thread, ++turn);
            ask_at_ns = now_ns + ASK_INTERVAL_NS;
        }
        take_new_events(thread);
        take_ended_ops(thread, now_ns);
        forecast(thread, now_ns);
    }
    withdraw_all(thread);
    if (thread->agent_fd >= 0)
        close(thread->agent_fd);
    return NULL;
}

static int read_settings(struct forecast *named, struct error *error)
{
    const char *job = secure_getenv("ROCESW_JOB"), *priority = secure_getenv("ROCESW_PRIORITY");
    const char *slurm = secure_getenv("SLURM_JOB_ID"),
               *number = slurm ? slurm : secure_getenv("MASTER_PORT");
    char usual[FORECAST_JOB_BYTES];

    named->priority = priority && *priority ? (uint8_t)(*priority - '0') : FORECAST_ANY_PRIORITY;
    if (priority && *priority && (named->priority >= PRIORITIES || priority[1]))
        return error_set(error, EINVAL, "$ROCESW_PRIORITY is not from 0 to 7");
    snprintf(usual, sizeof(usual), "nccl%s%.20s", number ? "-" : "", number ? number : "");
    return forecast_name_job(named, job && *job ? job : usual, error);
}

/* The job's signals must go to its own threads. */
static int create_thread(struct forecaster_thread *thread, struct error *error)
{
    sigset_t all, before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);

    const int result = pthread_create(&thread->id, NULL, run, thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return result ? error_set(error, result, "cannot start a thread: %s", strerror(result)) : 0;
}

static void free_thread(struct forecaster_thread *thread)
{
    for (size_t i = 0; i < thread->stream_count; i++)
        free(thread->streams[i]);
    rocesw_client_close(thread->client);
    free(thread);
}

static int start(struct forecaster *forecaster, struct error *error)
{
    struct forecaster_thread *thread = calloc(1, sizeof(*thread));

    if (!thread)
        return error_no_memory(error);
    thread->shared = forecaster;
    thread->next_ticket = forecaster->events.last_ticket + 1;
    thread->gpu = nic_find_gpu();
    if (read_settings(&thread->named, error) ||
        rocesw_client_open(&thread->client, NULL, NULL, error->text, sizeof(error->text)) ||
        create_thread(thread, error)) {
        free_thread(thread);
        return -EINVAL;
    }
    forecaster->thread = thread;
    return 0;
}

bool forecaster_open(struct forecaster *forecaster)
{
    struct error error;

    pthread_mutex_lock(&forecaster->lock);
    forecaster->users++;
    if (!forecaster->thread && !forecaster->has_failed && start(forecaster, &error)) {
        forecaster->has_failed = true;
        warn(error.text);
    }

    const bool runs = forecaster->thread;
    pthread_mutex_unlock(&forecaster->lock);
    return runs;
}

void forecaster_close(struct forecaster *forecaster)
{
    pthread_mutex_lock(&forecaster->lock);
    if (forecaster->users && !--forecaster->users && forecaster->thread) {
        forecaster->thread->stops = true;
        pthread_join(forecaster->thread->id, NULL);
        free_thread(forecaster->thread);
        forecaster->thread = NULL;
    }
    pthread_mutex_unlock(&forecaster->lock);
}
