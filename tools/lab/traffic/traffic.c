/* Makes a source of each section, and merges their transfers in time order. */
#include "tools/lab/traffic/traffic.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "lib/config/codecs.h"
#include "lib/text.h"
#include "tools/lab/traffic/min_time.h"
#include "tools/lab/traffic/source.h"

#define MAX_CONNECTIONS (1 << 26)

struct source_entry {
    struct traffic_source *source;
    char *name;
    const struct ini_section *section; /* only during traffic_create */
};

struct traffic {
    struct traffic_host *hosts;
    struct source_entry *sources;
    uint32_t source_count;
    struct min_time next_times; /* of each source */
    struct min_time forecast_times;
    tick_t time_base;
    uint32_t connection_count;
    uint64_t transfer_count;
    uint64_t taken;
    uint64_t completed;
    double total_bytes;
    double completed_bytes;
};

static bool is_section_of(const char *name, const char *word)
{
    size_t length = strlen(word);

    return strncasecmp(name, word, length) == 0 && (!name[length] || name[length] == ' ');
}

bool traffic_owns_section(const char *name)
{
    return is_section_of(name, "traffic") || is_section_of(name, "job");
}

static int find_type(const struct source_setup *setup, const struct traffic_source_type **type,
                     struct error *error)
{
    static const struct traffic_source_type *const patterns[] = {
        &file_source,        &flow_source,    &incast_source,
        &permutation_source, &poisson_source, &recording_source,
    };
    const char *pattern = setup_value(setup, "pattern");

    *type =
        setup->section && is_section_of(setup->section->name, "job") ? &job_source : &file_source;
    if (*type == &job_source || !setup->section || (!pattern && setup_value(setup, "file")))
        return 0;
    for (size_t i = 0; pattern && i < ARRAY_SIZE(patterns); i++) {
        *type = patterns[i];
        if (strcasecmp(pattern, patterns[i]->kind) == 0)
            return 0;
    }
    if (pattern)
        error_set(error, EINVAL, "'%.60s' is not one of", pattern);
    else
        error_set(error, EINVAL, "needs a `pattern`:");
    for (size_t i = 0; i < ARRAY_SIZE(patterns); i++)
        APPEND(error, "%s %s", i ? "," : "", patterns[i]->kind);
    return setup_locate_error(setup, "pattern", error);
}

/* Makes the source of `setup->section`, with its settings read. */
static int add_source(struct traffic *traffic, const struct source_setup *setup,
                      struct error *error)
{
    const struct ini_section *section = setup->section;
    const char *title = section ? section->name : "flows";
    const char *name = strchr(title, ' ') ? strchr(title, ' ') + 1 : title;
    const struct traffic_source_type *type = NULL;

    if (name_check(name, "-_.", error))
        return setup_locate_error(setup, NULL, error);
    if (find_type(setup, &type, error))
        return -EINVAL;

    struct source_entry *entry = &traffic->sources[traffic->source_count++];
    *entry = (struct source_entry){calloc(1, type->size), strdup(name), section};
    if (!entry->source)
        return error_no_memory(error);
    *entry->source = (struct traffic_source){
        .type = type,
        .group = {.name = entry->name, .kind = type->kind},
        .hosts = traffic->hosts,
        .random = {text_hash(mix64(setup->spec->seed), title)},
        .first_in_file = TICK_NEVER,
    };
    if (!entry->name)
        return error_no_memory(error);
    return settings_load(type->settings, setup->spec->ini, section, entry->source, error);
}

static int add_sources(struct traffic *traffic, struct source_setup *setup, struct error *error)
{
    const struct ini *ini = setup->spec->ini;
    size_t section_count = ini ? ini->section_count : 0;

    traffic->sources = calloc(section_count + 1, sizeof(*traffic->sources));
    if (!traffic->sources)
        return error_no_memory(error);

    int result = setup->spec->flows_path ? add_source(traffic, setup, error) : 0;
    for (size_t i = 0; i < section_count && !result; i++) {
        setup->section = ini->sections[i];
        if (traffic_owns_section(setup->section->name))
            result = add_source(traffic, setup, error);
    }
    if (!result && !traffic->source_count)
        return error_set(error, EINVAL,
                         "there is no traffic: give --flows, or a [traffic] or [job] section");
    return result;
}

/* Jobs with less choice of hosts are placed first, wherever they stand in the file. */
enum placement_order {
    PLACE_EXACT_HOSTS,
    PLACE_AMONG_HOSTS,
    PLACE_ANY_HOSTS,
    PLACE_REST,
    PLACEMENT_ORDERS
};

static enum placement_order placement_order_of(const struct source_setup *setup)
{
    const char *ranks = setup_value(setup, "ranks");
    bool is_counted = ranks && strcasecmp(ranks, "auto") != 0;

    if (setup_value(setup, "hosts"))
        return is_counted ? PLACE_AMONG_HOSTS : PLACE_EXACT_HOSTS;
    return is_counted ? PLACE_ANY_HOSTS : PLACE_REST;
}

static int prepare_sources(struct traffic *traffic, struct source_setup *setup, struct error *error)
{
    int result = 0;

    for (enum placement_order order = 0; order < PLACEMENT_ORDERS; order++) {
        for (uint32_t i = 0; i < traffic->source_count && !result; i++) {
            struct traffic_source *source = traffic->sources[i].source;

            setup->section = traffic->sources[i].section;
            if (placement_order_of(setup) == order)
                result = source->type->prepare(source, setup, error);
        }
    }
    return result;
}

static void reschedule(struct traffic *traffic, uint32_t index)
{
    const struct traffic_source *source = traffic->sources[index].source;

    min_time_set(&traffic->next_times, index, source->type->next_time(source));
    if (source->forecast)
        min_time_set(&traffic->forecast_times, index, source->type->next_forecast_time(source));
}

static int start_sources(struct traffic *traffic, struct error *error)
{
    tick_t first = TICK_NEVER;

    if (min_time_init(&traffic->next_times, traffic->source_count, error) ||
        min_time_init(&traffic->forecast_times, traffic->source_count, error))
        return -ENOMEM;
    for (uint32_t i = 0; i < traffic->source_count; i++)
        first = min_u64(first, traffic->sources[i].source->first_in_file);
    traffic->time_base = first == TICK_NEVER ? 0 : first - first % TICKS_PER_MS;

    for (uint32_t i = 0; i < traffic->source_count; i++) {
        struct traffic_source *source = traffic->sources[i].source;

        source->time_base = traffic->time_base;
        source->first_connection = traffic->connection_count;
        traffic->connection_count += source->connection_count;
        if (traffic->connection_count > MAX_CONNECTIONS)
            return error_set(error, EINVAL, "the jobs need more than %d connections in all",
                             MAX_CONNECTIONS);
        traffic->transfer_count += (uint64_t)source->transfer_count;
        traffic->total_bytes += source->total_bytes;
        reschedule(traffic, i);
    }
    return 0;
}

static int index_hosts(struct traffic *traffic, struct source_setup *setup, struct error *error)
{
    const struct traffic_spec *spec = setup->spec;

    if (spec->host_count < 2)
        return error_set(error, EINVAL, "traffic needs two hosts or more");
    traffic->hosts = calloc(spec->host_count, sizeof(*traffic->hosts));
    setup->host_of_node = calloc(spec->node_count, sizeof(*setup->host_of_node));
    setup->job_of_host = calloc(spec->host_count, sizeof(*setup->job_of_host));
    if (!traffic->hosts || !setup->host_of_node || !setup->job_of_host)
        return error_no_memory(error);
    for (uint32_t node = 0; node < spec->node_count; node++)
        setup->host_of_node[node] = NOT_A_HOST;
    for (uint32_t host = 0; host < spec->host_count; host++) {
        traffic->hosts[host] = spec->hosts[host];
        setup->host_of_node[spec->hosts[host].node] = host;
    }
    return 0;
}

int traffic_create(const struct traffic_spec *spec, struct traffic **traffic, struct error *error)
{
    struct traffic *made = calloc(1, sizeof(*made));
    struct source_setup setup = {.spec = spec};
    int result = made ? index_hosts(made, &setup, error) : error_no_memory(error);

    if (!result)
        result = add_sources(made, &setup, error);
    if (!result)
        result = prepare_sources(made, &setup, error);
    if (!result)
        result = start_sources(made, error);
    free(setup.host_of_node);
    free(setup.job_of_host);
    if (result)
        traffic_free(made);
    *traffic = result ? NULL : made;
    return result;
}

void traffic_free(struct traffic *traffic)
{
    if (!traffic)
        return;
    for (uint32_t i = 0; i < traffic->source_count; i++) {
        struct traffic_source *source = traffic->sources[i].source;

        if (source)
            source->type->release(source);
        free(source);
        free(traffic->sources[i].name);
    }
    min_time_free(&traffic->next_times);
    min_time_free(&traffic->forecast_times);
    free(traffic->sources);
    free(traffic->hosts);
    free(traffic);
}

tick_t traffic_next_time(const struct traffic *traffic)
{
    return min_time_first(&traffic->next_times).time;
}

bool traffic_pop(struct traffic *traffic, tick_t now, struct transfer *transfer)
{
    struct min_time_entry due = min_time_first(&traffic->next_times);

    if (due.time > now || due.time == TICK_NEVER)
        return false;

    struct traffic_source *source = traffic->sources[due.item].source;
    *transfer = (struct transfer){
        .id = traffic->taken++,
        .start = due.time,
        .message_bytes = (uint32_t)source->message_bytes,
        .group = due.item,
        .connection = TRAFFIC_FRESH_QP,
        .port = SOURCE_DEFAULT_PORT,
        .priority = (uint8_t)source->priority,
    };
    source->type->pop(source, transfer);
    reschedule(traffic, due.item);
    return true;
}

void traffic_delivered(struct traffic *traffic, const struct transfer *transfer, tick_t now)
{
    struct traffic_source *source = traffic->sources[transfer->group].source;

    if (source->type->delivered) {
        source->type->delivered(source, transfer, now);
        reschedule(traffic, transfer->group);
    }
}

void traffic_completed(struct traffic *traffic, const struct transfer *transfer, tick_t now)
{
    struct traffic_source *source = traffic->sources[transfer->group].source;

    traffic->completed++;
    traffic->completed_bytes += (double)transfer->bytes;
    if (source->type->completed) {
        source->type->completed(source, transfer, now);
        reschedule(traffic, transfer->group);
    }
}

tick_t traffic_next_forecast_time(const struct traffic *traffic)
{
    return min_time_first(&traffic->forecast_times).time;
}

void traffic_announce(struct traffic *traffic, tick_t now, const struct traffic_forecast_sink *sink)
{
    for (struct min_time_entry due; (due = min_time_first(&traffic->forecast_times)).time <= now;) {
        struct traffic_source *source = traffic->sources[due.item].source;

        source->type->announce(source, now, sink);
        reschedule(traffic, due.item);
    }
}

bool traffic_finished(const struct traffic *traffic)
{
    return traffic->completed == traffic->transfer_count;
}

double traffic_progress(const struct traffic *traffic)
{
    return traffic_finished(traffic) ? 1 : fmin(1, traffic->completed_bytes / traffic->total_bytes);
}

uint64_t traffic_transfer_count(const struct traffic *traffic)
{
    return traffic->transfer_count;
}

uint32_t traffic_connection_count(const struct traffic *traffic)
{
    return traffic->connection_count;
}

tick_t traffic_time_base(const struct traffic *traffic)
{
    return traffic->time_base;
}

uint32_t traffic_group_count(const struct traffic *traffic)
{
    return traffic->source_count;
}

const struct traffic_group *traffic_group(const struct traffic *traffic, uint32_t index)
{
    return &traffic->sources[index].source->group;
}

bool traffic_job_means(const struct traffic *traffic, tick_t *communication, tick_t *bound)
{
    double communication_sum = 0;
    double bound_sum = 0;
    uint32_t jobs = 0;

    for (uint32_t i = 0; i < traffic->source_count; i++) {
        const struct traffic_group *group = traffic_group(traffic, i);

        if (group->iteration_count) {
            communication_sum += (double)group->communication;
            bound_sum += (double)group->bound;
            jobs++;
        }
    }
    *communication = jobs ? (tick_t)(communication_sum / jobs) : 0;
    *bound = jobs ? (tick_t)(bound_sum / jobs) : 0;
    return jobs > 0;
}
