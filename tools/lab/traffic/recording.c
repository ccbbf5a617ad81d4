/* Replays a job's transfers and forecasts, as the PyTorch package recorded them. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "lib/net/wire.h"
#include "tools/lab/traffic/placement.h"
#include "tools/lab/traffic/recording_file.h"

#define MAX_HOSTS 1024

struct recording_source {
    struct traffic_source source;
    struct rank_placement placement;
    double speedup;

    struct host_list ranks;
    struct recording_entry *entries; /* by time */
    size_t count;
    size_t next_transfer,
        next_forecast; /* indexes of the next transfer, and of the next forecast or withdrawal */
};

#define FIELD(name) offsetof(struct recording_source, name)

static const char *const placement_names[] = {"packed", "spread", "random", NULL};

static const struct setting settings[] = {
    SOURCE_PATTERN,
    SOURCE_TEXT("file", "A recording of the PyTorch package"),
    SOURCE_TEXT("hosts", "The hosts to choose from; by default all"),
    {"placement", SETTING_CHOICE, FIELD(placement.kind), "spread", .choices = placement_names,
     .help = "As for a job, with the recorded addresses in their order as its ranks"},
    {"share_hosts", SETTING_BOOL, FIELD(placement.share_hosts), "no", .help = "As for a job"},
    {"speedup", SETTING_RATIO, FIELD(speedup), "1", "0.001", "1000000",
     .help = "Divides every time in the file"},
    SOURCE_START,
    SOURCE_MESSAGE,
    SOURCE_PRIORITY,
    SOURCE_FORECAST,
    {0},
};

static int by_time(const void *left, const void *right)
{
    const struct recording_entry *a = left, *b = right;
    int order = compare_u64((uint64_t)a->at_ns, (uint64_t)b->at_ns);

    return order ? order : compare_u64(a->line, b->line);
}

static int by_address(const void *a, const void *b)
{
    return ip_compare(a, b);
}

static int rank_addresses(struct recording_source *recording, const struct source_setup *setup,
                          struct error *error)
{
    struct ip_address addresses[MAX_HOSTS];
    size_t count = 0;

    /*
     * Two passes: the first collects and sorts the addresses, and the second assigns their ranks.
     */
    for (size_t n = 0; n < 4 * recording->count; n++) {
        struct recording_entry *entry = &recording->entries[n / 2 % recording->count];
        const struct ip_address *found =
            bsearch(&entry->ends[n % 2], addresses, count, sizeof(*found), by_address);

        if (entry->verb == VERB_WITHDRAW)
            continue;
        if (found) {
            entry->ranks[n % 2] = (uint32_t)(found - addresses);
            continue;
        }
        if (count == MAX_HOSTS)
            return setup_refuse(setup, "file", error, "it has more than %d hosts", MAX_HOSTS);
        addresses[count++] = entry->ends[n % 2];
        qsort(addresses, count, sizeof(*addresses), by_address);
    }
    recording->placement.ranks = count;
    return 0;
}

/* The index of the next entry from `at` that is a transfer, or with `transfer` false is not. */
static size_t seek(const struct recording_source *recording, size_t at, bool transfer)
{
    while (at < recording->count && (recording->entries[at].verb == VERB_TRANSFER) != transfer)
        at++;
    return at;
}

static int set_times(struct recording_source *recording, const struct source_setup *setup,
                     struct error *error)
{
    struct recording_entry *entries = recording->entries;

    qsort(entries, recording->count, sizeof(*entries), by_time);
    for (struct recording_entry *entry = entries; entry < entries + recording->count; entry++) {
        double ticks = (double)(entry->at_ns - entries->at_ns) * TICKS_PER_NS / recording->speedup;

        if (source_check_size(setup, recording->source.transfer_count, ticks, error))
            return -EINVAL;
        entry->at = recording->source.start + (tick_t)ticks;
    }
    recording->next_transfer = seek(recording, 0, true);
    recording->next_forecast = seek(recording, 0, false);
    return 0;
}

static int load(struct recording_source *recording, const struct source_setup *setup,
                struct error *error)
{
    struct traffic_source *source = &recording->source;
    char *path = NULL;
    int result = setup_require(setup, "file", error);

    if (result || (result = setup_path(setup, "file", &path, error)))
        return result;
    result = recording_read(path, source->priority, &recording->entries, &recording->count, error);
    if (result && result != -ENOMEM && !recording->entries)
        result = setup_locate_error(setup, "file", error);
    for (size_t i = 0; recording->entries && i < recording->count; i++) {
        const struct recording_entry *entry = &recording->entries[i];

        source->transfer_count += entry->verb == VERB_TRANSFER;
        source->total_bytes += entry->verb == VERB_TRANSFER ? (double)entry->bytes : 0;
    }
    free(path);
    return result;
}

static int prepare(struct traffic_source *source, struct source_setup *setup, struct error *error)
{
    struct recording_source *recording = (struct recording_source *)source;
    int result = load(recording, setup, error);

    if (!result)
        result = set_times(recording, setup, error);
    if (!result)
        result = rank_addresses(recording, setup, error);
    if (!result)
        result = place_ranks(&recording->placement, source, setup, &recording->ranks, error);
    source->connection_count = recording->ranks.count * recording->ranks.count * PRIORITIES;
    return result;
}

static void release(struct traffic_source *source)
{
    free(((struct recording_source *)source)->entries);
    free(((struct recording_source *)source)->ranks.hosts);
}

static tick_t time_of(const struct recording_source *recording, size_t place)
{
    return place < recording->count ? recording->entries[place].at : TICK_NEVER;
}

static tick_t next_time(const struct traffic_source *source)
{
    const struct recording_source *recording = (const struct recording_source *)source;

    return time_of(recording, recording->next_transfer);
}

static void pop(struct traffic_source *source, struct transfer *transfer)
{
    struct recording_source *recording = (struct recording_source *)source;
    const struct recording_entry *entry = &recording->entries[recording->next_transfer];

    transfer->source = recording->ranks.hosts[entry->ranks[0]];
    transfer->destination = recording->ranks.hosts[entry->ranks[1]];
    transfer->bytes = (uint64_t)entry->bytes;
    transfer->priority = (uint8_t)entry->priority;
    transfer->connection =
        source->first_connection + transfer->priority +
        (entry->ranks[0] * recording->ranks.count + entry->ranks[1]) * PRIORITIES;
    recording->next_transfer = seek(recording, recording->next_transfer + 1, true);
}

static tick_t next_forecast_time(const struct traffic_source *source)
{
    const struct recording_source *recording = (const struct recording_source *)source;

    return time_of(recording, recording->next_forecast);
}

static void announce(struct traffic_source *source, tick_t now,
                     const struct traffic_forecast_sink *sink)
{
    struct recording_source *recording = (struct recording_source *)source;
    const struct recording_entry *entry = &recording->entries[recording->next_forecast];
    const struct traffic_forecast announcement = {
        .job = entry->job,
        /* Several sections may replay one file. */
        .id = (uint64_t)entry->id + ((uint64_t)source->first_connection << 32),
        .revision = (uint32_t)entry->revision,
        .source = recording->ranks.hosts[entry->ranks[0]],
        .destination = recording->ranks.hosts[entry->ranks[1]],
        .bytes = entry->verb == VERB_FORECAST ? (uint64_t)entry->bytes : 0,
        .start = llround((double)entry->start_ns * TICKS_PER_NS / recording->speedup) -
                 (int64_t)(now - entry->at),
        .duration = (tick_t)((double)entry->duration_ns * TICKS_PER_NS / recording->speedup),
        .priority = (uint8_t)entry->priority,
        .confidence = (uint8_t)entry->confidence,
    };

    sink->receive(sink->context, &announcement);
    recording->next_forecast = seek(recording, recording->next_forecast + 1, false);
}

const struct traffic_source_type recording_source = {
    .kind = "recording",
    .size = sizeof(struct recording_source),
    .settings = settings,
    .prepare = prepare,
    .release = release,
    .next_time = next_time,
    .pop = pop,
    .next_forecast_time = next_forecast_time,
    .announce = announce,
};
