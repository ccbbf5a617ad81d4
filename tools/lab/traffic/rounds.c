/* Patterns that start a set of equal flows together, once or in rounds: flow, incast, permutation.
 */
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "tools/lab/traffic/source.h"

struct rounds {
    struct traffic_source source;
    uint64_t bytes;
    uint64_t qps;
    uint64_t repeats;
    tick_t interval; /* SETTING_AUTO: each round follows the one before */
    uint64_t fan_in;

    /* In a round, sender N sends to receiver N, or in an incast to receiver 0. */
    struct host_list senders;
    struct host_list receivers;
    uint32_t pair_count;
    void (*draw)(struct rounds *rounds); /* chooses a round's pairs; may be null */

    uint64_t round;
    tick_t round_start; /* TICK_NEVER while it waits, and after the last */
    uint64_t taken;     /* in this round */
    uint64_t in_flight;
    bool drawn;             /* the next round's pairs have been chosen */
    tick_t last_start;      /* of the latest round */
    tick_t announced_start; /* the start that the next round was announced with */
    uint32_t revision;      /* of that forecast; 0 until it is announced */
};

#define FIELD(name) offsetof(struct rounds, name)
/* clang-format off */
#define ROUND_SETTINGS \
    SOURCE_PATTERN, SOURCE_START, SOURCE_PRIORITY, SOURCE_MESSAGE, SOURCE_FORECAST, \
    {"bytes", SETTING_BYTES, FIELD(bytes), "1MB", "1", "1TiB", \
     .help = "What each sender sends in a round"}, \
    {"qps", SETTING_COUNT, FIELD(qps), "1", "1", "65536", \
     .help = "QPs that share those bytes, each a flow of its own"}, \
    {"repeats", SETTING_COUNT, FIELD(repeats), "1", "1", "1000000000", .help = "Rounds in all"}, \
    {"interval", SETTING_TIME, FIELD(interval), "auto", "0s", "86400s", \
     .flags = SETTING_TAKES_AUTO, \
     .help = "From one round's start to the next; auto waits for the round to complete"}
/* clang-format on */

static const struct setting flow_settings[] = {
    ROUND_SETTINGS,
    SOURCE_TEXT("sender", "The host that sends"),
    SOURCE_TEXT("receiver", "The host that receives"),
    {0},
};

static const struct setting incast_settings[] = {
    ROUND_SETTINGS,
    SOURCE_TEXT("senders", "The hosts that may send; by default all"),
    SOURCE_TEXT("receiver", "By default the last host; from a list, one is drawn for each round"),
    {"fan_in", SETTING_COUNT, FIELD(fan_in), "auto", "1", "1000000", .flags = SETTING_TAKES_AUTO,
     .help = "How many senders are drawn for each round; auto is all but the receiver"},
    {0},
};

static const struct setting permutation_settings[] = {
    ROUND_SETTINGS,
    SOURCE_TEXT("senders", "By default the receivers, or all hosts"),
    SOURCE_TEXT("receivers", "As many hosts; by default the senders"),
    SOURCE_ACROSS_LEAVES,
    {0},
};

static int read_ends(struct rounds *rounds, const struct source_setup *setup,
                     const char *senders_key, const char *receivers_key, struct error *error)
{
    int result = setup_hosts(setup, senders_key, &rounds->senders, error);

    return result ? result : setup_hosts(setup, receivers_key, &rounds->receivers, error);
}

static int size_rounds(struct rounds *rounds, const struct source_setup *setup, uint32_t pair_count,
                       struct error *error)
{
    struct traffic_source *source = &rounds->source;
    double pairs = (double)pair_count * (double)rounds->repeats;
    double wait = rounds->interval == SETTING_AUTO ? 0 : (double)rounds->interval;

    if (rounds->bytes < rounds->qps)
        return setup_refuse(setup, "qps", error, "there are more QPs than bytes");
    rounds->pair_count = pair_count;
    rounds->round_start = source->start;
    source->transfer_count = pairs * (double)rounds->qps;
    source->total_bytes = pairs * (double)rounds->bytes;
    return source_check_size(setup, source->transfer_count, wait * (double)(rounds->repeats - 1),
                             error);
}

static int prepare_flow(struct traffic_source *source, struct source_setup *setup,
                        struct error *error)
{
    struct rounds *rounds = (struct rounds *)source;

    if (setup_require(setup, "sender", error) || setup_require(setup, "receiver", error))
        return -EINVAL;

    int result = read_ends(rounds, setup, "sender", "receiver", error);
    if (result)
        return result;
    if (rounds->senders.count > 1 || rounds->receivers.count > 1)
        return setup_refuse(setup, rounds->senders.count > 1 ? "sender" : "receiver", error,
                            "a flow has one host at each end");
    if (rounds->senders.hosts[0] == rounds->receivers.hosts[0])
        return setup_refuse(setup, "receiver", error, "the host would send to itself");
    return size_rounds(rounds, setup, 1, error);
}

/* Brings `pair_count` senders other than the receiver to the front. */
static void draw_incast(struct rounds *rounds)
{
    struct random *random = &rounds->source.random;
    struct host_list *senders = &rounds->senders;
    uint32_t receiver = host_list_draw(&rounds->receivers, 0, random);

    for (uint32_t i = 0; i < rounds->pair_count; i++) {
        if (rounds->fan_in != SETTING_AUTO)
            host_list_draw(senders, i, random);
        while (senders->hosts[i] == receiver)
            host_list_draw(senders, i, random);
    }
}

/* The most senders and receivers that any one zone has between them. */
static int count_fullest_zone(const struct rounds *rounds, const struct source_setup *setup,
                              uint32_t *fullest, struct error *error)
{
    const struct host_list *ends[] = {&rounds->senders, &rounds->receivers};
    uint32_t *members =
        calloc(max_u64(setup->spec->host_count, setup->spec->leaf_count), sizeof(*members));

    if (!members)
        return error_no_memory(error);
    for (size_t end = 0; end < ARRAY_SIZE(ends); end++) {
        for (uint32_t i = 0; i < ends[end]->count; i++) {
            uint32_t zone = source_zone(&rounds->source, ends[end]->hosts[i]);

            *fullest = (uint32_t)max_u64(*fullest, ++members[zone]);
        }
    }
    free(members);
    return 0;
}

/* Takes a lone receiver out of the senders, which keep their order. */
static void drop_receiver(struct rounds *rounds)
{
    struct host_list *senders = &rounds->senders;
    uint32_t kept = 0;

    for (uint32_t i = 0; i < senders->count; i++) {
        if (senders->hosts[i] != rounds->receivers.hosts[0])
            senders->hosts[kept++] = senders->hosts[i];
    }
    senders->count = kept;
}

static int prepare_incast(struct traffic_source *source, struct source_setup *setup,
                          struct error *error)
{
    struct rounds *rounds = (struct rounds *)source;
    struct host_list *receivers = &rounds->receivers;
    uint32_t fullest = 0;
    int result = read_ends(rounds, setup, "senders", "receiver", error);

    if (result)
        return result;
    if (!setup_value(setup, "receiver")) {
        receivers->hosts[0] = receivers->hosts[receivers->count - 1];
        receivers->count = 1;
    }
    if (receivers->count == 1)
        drop_receiver(rounds);
    if (count_fullest_zone(rounds, setup, &fullest, error))
        return -ENOMEM;

    uint32_t available = rounds->senders.count - (fullest > 1);
    if (!available)
        return setup_refuse(setup, "senders", error, "no host but the receiver is left to send");
    if (rounds->fan_in != SETTING_AUTO && rounds->fan_in > available)
        return setup_refuse(setup, "fan_in", error,
                            "there are only %" PRIu32 " senders beside the receiver", available);
    rounds->draw = draw_incast;
    return size_rounds(rounds, setup, (uint32_t)min_u64(rounds->fan_in, available), error);
}

/*
 * Shuffles, then fixes each pair within one zone by swapping receivers with a pair that has no end
 * in that zone. There is such a pair as long as no zone holds more than half of all ends.
 */
static void draw_permutation(struct rounds *rounds)
{
    struct traffic_source *source = &rounds->source;
    const uint32_t *senders = rounds->senders.hosts;
    uint32_t *receivers = rounds->receivers.hosts;

    for (uint32_t i = 0; i < rounds->pair_count; i++)
        host_list_draw(&rounds->receivers, i, &source->random);
    for (uint32_t i = 0; i < rounds->pair_count; i++) {
        uint32_t zone = source_zone(source, senders[i]);

        while (source_zone(source, receivers[i]) == zone) {
            uint64_t other = random_below(&source->random, rounds->pair_count);
            uint32_t receiver = receivers[other];

            if (source_zone(source, senders[other]) == zone)
                continue;
            if (source_zone(source, receiver) == zone)
                continue;
            receivers[other] = receivers[i];
            receivers[i] = receiver;
        }
    }
}

static int prepare_permutation(struct traffic_source *source, struct source_setup *setup,
                               struct error *error)
{
    struct rounds *rounds = (struct rounds *)source;
    const char *senders_key = setup_value(setup, "senders") ? "senders" : "receivers";
    const char *receivers_key = setup_value(setup, "receivers") ? "receivers" : "senders";
    uint32_t fullest = 0;
    int result = read_ends(rounds, setup, senders_key, receivers_key, error);

    if (!result)
        result = count_fullest_zone(rounds, setup, &fullest, error);
    if (result)
        return result;

    uint32_t count = rounds->senders.count;
    if (count != rounds->receivers.count)
        return setup_refuse(setup, "receivers", error,
                            "a permutation needs as many as its %" PRIu32 " senders, not %" PRIu32,
                            count, rounds->receivers.count);
    if (fullest > count && source->across_leaves)
        return setup_refuse(setup, "across_leaves", error,
                            "one leaf has more than half of the senders and receivers");
    if (fullest > count)
        return setup_refuse(setup, senders_key, error, "the only host would send to itself");
    rounds->draw = draw_permutation;
    return size_rounds(rounds, setup, count, error);
}

static void release(struct traffic_source *source)
{
    struct rounds *rounds = (struct rounds *)source;

    free(rounds->senders.hosts);
    free(rounds->receivers.hosts);
}

static tick_t next_time(const struct traffic_source *source)
{
    return ((const struct rounds *)source)->round_start;
}

static void draw_once(struct rounds *rounds)
{
    if (!rounds->drawn && rounds->draw)
        rounds->draw(rounds);
    rounds->drawn = true;
}

static uint32_t receiver_of(const struct rounds *rounds, uint64_t pair)
{
    return rounds->receivers.hosts[rounds->source.type == &incast_source ? 0 : pair];
}

static void pop(struct traffic_source *source, struct transfer *transfer)
{
    struct rounds *rounds = (struct rounds *)source;
    uint64_t pair = rounds->taken / rounds->qps;
    uint64_t qp = rounds->taken % rounds->qps;

    draw_once(rounds);
    transfer->source = rounds->senders.hosts[pair];
    transfer->destination = receiver_of(rounds, pair);
    transfer->bytes = rounds->bytes / rounds->qps + (qp < rounds->bytes % rounds->qps);
    rounds->in_flight++;
    if (++rounds->taken < rounds->pair_count * rounds->qps)
        return;
    rounds->taken = rounds->revision = 0;
    rounds->drawn = false;
    rounds->last_start = rounds->round_start;
    if (++rounds->round == rounds->repeats || rounds->interval == SETTING_AUTO)
        rounds->round_start = TICK_NEVER;
    else
        rounds->round_start += rounds->interval;
}

static void completed(struct traffic_source *source, const struct transfer *transfer, tick_t now)
{
    struct rounds *rounds = (struct rounds *)source;

    (void)transfer;
    if (!--rounds->in_flight && rounds->round_start == TICK_NEVER &&
        rounds->round < rounds->repeats)
        rounds->round_start = now;
}

/* A round is announced when the one before starts, and again once its own start is known. */
static tick_t next_forecast_time(const struct traffic_source *source)
{
    const struct rounds *rounds = (const struct rounds *)source;
    bool is_announced = rounds->revision && rounds->announced_start == rounds->round_start;

    return is_announced || rounds->round == rounds->repeats ? TICK_NEVER : 0;
}

static void announce(struct traffic_source *source, tick_t now,
                     const struct traffic_forecast_sink *sink)
{
    struct rounds *rounds = (struct rounds *)source;
    double senders = source->type == &incast_source ? rounds->pair_count : 1;

    draw_once(rounds);
    rounds->revision++;
    rounds->announced_start = rounds->round_start;
    for (uint32_t pair = 0; pair < rounds->pair_count; pair++) {
        uint32_t receiver = receiver_of(rounds, pair);
        tick_t duration = (tick_t)fmin(senders * (double)rounds->bytes * 8 * TICKS_PER_S /
                                           (double)source->hosts[receiver].speed_bps,
                                       (double)(SOURCE_MAX_DAYS * 86400 * TICKS_PER_S));
        tick_t start =
            rounds->round_start == TICK_NEVER ? rounds->last_start + duration : rounds->round_start;
        const struct traffic_forecast announcement = {
            .job = source->group.name,
            .id = rounds->round * rounds->pair_count + pair,
            .revision = rounds->revision,
            .source = rounds->senders.hosts[pair],
            .destination = receiver,
            .bytes = rounds->bytes,
            .start = (int64_t)(start - now),
            .duration = duration,
            .priority = (uint8_t)source->priority,
            .confidence = 100,
        };

        sink->receive(sink->context, &announcement);
    }
}

#define ROUNDS_TYPE(name)                                                                          \
    {.kind = #name,                                                                                \
     .size = sizeof(struct rounds),                                                                \
     .settings = name##_settings,                                                                  \
     .prepare = prepare_##name,                                                                    \
     .release = release,                                                                           \
     .next_time = next_time,                                                                       \
     .pop = pop,                                                                                   \
     .completed = completed,                                                                       \
     .next_forecast_time = next_forecast_time,                                                     \
     .announce = announce}

const struct traffic_source_type flow_source = ROUNDS_TYPE(flow);
const struct traffic_source_type incast_source = ROUNDS_TYPE(incast);
const struct traffic_source_type permutation_source = ROUNDS_TYPE(permutation);
