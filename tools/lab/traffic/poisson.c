/* Flows that arrive at random. The senders' processes are merged into one, so memory is fixed. */
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "tools/lab/traffic/cdf.h"
#include "tools/lab/traffic/source.h"

/* The next flow. It has its own generator, so that a copy can run ahead to count them all. */
struct poisson_arrival {
    struct random random;
    double ticks; /* since the start */
    uint64_t bytes;
};

struct poisson {
    struct traffic_source source;
    double load;
    tick_t duration;
    uint64_t bytes; /* unless there are `sizes` */
    struct cdf sizes;
    struct host_list senders;
    struct host_list receivers;
    uint64_t fastest_bps;
    double mean_gap_ticks;
    struct poisson_arrival next;
};

#define FIELD(name) offsetof(struct poisson, name)

static const struct setting settings[] = {
    SOURCE_PATTERN,
    SOURCE_START,
    SOURCE_MESSAGE,
    SOURCE_PRIORITY,
    SOURCE_TEXT("sizes", "A file with the CDF of flow sizes"),
    {"bytes", SETTING_BYTES, FIELD(bytes), NULL, "1", "1TiB",
     .help = "One size for every flow, in place of sizes"},
    {"load", SETTING_PROBABILITY, FIELD(load), "50%", "0.0001%", "100%",
     .help = "The payload that each sender offers, as a share of its link's speed"},
    {"duration", SETTING_TIME, FIELD(duration), "1ms", "1ns", "3600s",
     .help = "Flows arrive for this long"},
    SOURCE_TEXT("senders", "By default all hosts"),
    SOURCE_TEXT("receivers", "By default all hosts"),
    SOURCE_ACROSS_LEAVES,
    {0},
};

static void advance(const struct poisson *poisson, struct poisson_arrival *arrival)
{
    arrival->ticks -= poisson->mean_gap_ticks * log1p(-random_unit(&arrival->random));
    arrival->bytes = poisson->sizes.count
                         ? cdf_bytes_at(&poisson->sizes, random_unit(&arrival->random))
                         : poisson->bytes;
}

static bool is_in_time(const struct poisson *poisson, const struct poisson_arrival *arrival)
{
    return arrival->ticks < (double)poisson->duration;
}

static int read_sizes(struct poisson *poisson, const struct source_setup *setup,
                      struct error *error)
{
    bool has_file = setup_value(setup, "sizes") != NULL;
    char *path = NULL;

    if (has_file == (poisson->bytes != 0))
        return setup_refuse(setup, NULL, error, "needs either `sizes` or `bytes`%s",
                            has_file ? ", not both" : "");
    if (!has_file)
        return 0;

    int result = setup_path(setup, "sizes", &path, error);
    if (!result)
        result = cdf_load(&poisson->sizes, path, error);
    free(path);
    /* An error in the file's contents already names its line. */
    if (result && result != -EINVAL && result != -ENOMEM)
        return setup_locate_error(setup, "sizes", error);
    return result;
}

/*
 * Refuses a sender with no receiver, which happens only if every receiver is in the sender's zone.
 */
static int check_reach(const struct poisson *poisson, const struct source_setup *setup,
                       struct error *error)
{
    const struct traffic_source *source = &poisson->source;
    uint32_t zone = source_zone(source, poisson->receivers.hosts[0]);

    for (uint32_t i = 1; i < poisson->receivers.count; i++) {
        if (source_zone(source, poisson->receivers.hosts[i]) != zone)
            return 0;
    }
    for (uint32_t i = 0; i < poisson->senders.count; i++) {
        uint32_t sender = poisson->senders.hosts[i];

        if (source_zone(source, sender) == zone)
            return setup_refuse(setup, source->across_leaves ? "across_leaves" : "receivers", error,
                                "sender %" PRIu32 " has no receiver %s", source->hosts[sender].node,
                                source->across_leaves ? "on another leaf" : "but itself");
    }
    return 0;
}

static void set_rate(struct poisson *poisson)
{
    double mean_bytes =
        poisson->sizes.count ? cdf_mean_bytes(&poisson->sizes) : (double)poisson->bytes;
    double total_bps = 0;

    for (uint32_t i = 0; i < poisson->senders.count; i++) {
        uint64_t speed_bps = poisson->source.hosts[poisson->senders.hosts[i]].speed_bps;

        total_bps += (double)speed_bps;
        poisson->fastest_bps = max_u64(poisson->fastest_bps, speed_bps);
    }
    poisson->mean_gap_ticks = 8 * mean_bytes / (poisson->load * total_bps) * TICKS_PER_S;
}

static int prepare(struct traffic_source *source, struct source_setup *setup, struct error *error)
{
    struct poisson *poisson = (struct poisson *)source;
    int result = read_sizes(poisson, setup, error);

    if (!result)
        result = setup_hosts(setup, "senders", &poisson->senders, error);
    if (!result)
        result = setup_hosts(setup, "receivers", &poisson->receivers, error);
    if (!result)
        result = check_reach(poisson, setup, error);
    if (result)
        return result;
    set_rate(poisson);
    if (source_check_size(setup, (double)poisson->duration / poisson->mean_gap_ticks, 0, error))
        return -EINVAL;

    poisson->next.random.state = random_u64(&source->random);
    advance(poisson, &poisson->next);
    for (struct poisson_arrival ahead = poisson->next; is_in_time(poisson, &ahead);
         advance(poisson, &ahead)) {
        source->transfer_count++;
        source->total_bytes += (double)ahead.bytes;
    }
    return 0;
}

static void release(struct traffic_source *source)
{
    struct poisson *poisson = (struct poisson *)source;

    cdf_free(&poisson->sizes);
    free(poisson->senders.hosts);
    free(poisson->receivers.hosts);
}

static tick_t next_time(const struct traffic_source *source)
{
    const struct poisson *poisson = (const struct poisson *)source;

    return is_in_time(poisson, &poisson->next) ? source->start + (tick_t)poisson->next.ticks
                                               : TICK_NEVER;
}

static void pop(struct traffic_source *source, struct transfer *transfer)
{
    struct poisson *poisson = (struct poisson *)source;
    struct random *random = &source->random;

    /* Rejection sampling by link speed, so that every host offers the same share of its link. */
    do
        transfer->source = host_list_draw(&poisson->senders, 0, random);
    while (random_below(random, poisson->fastest_bps) >= source->hosts[transfer->source].speed_bps);
    do
        transfer->destination = host_list_draw(&poisson->receivers, 0, random);
    while (source_zone(source, transfer->destination) == source_zone(source, transfer->source));
    transfer->bytes = poisson->next.bytes;
    advance(poisson, &poisson->next);
}

const struct traffic_source_type poisson_source = {
    .kind = "poisson",
    .size = sizeof(struct poisson),
    .settings = settings,
    .prepare = prepare,
    .release = release,
    .next_time = next_time,
    .pop = pop,
};
