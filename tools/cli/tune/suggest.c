#include "tools/cli/tune/suggest.h"

#include <stdlib.h>
#include <string.h>

#include "lib/config/config.h"
#include "lib/text.h"
#include "lib/tune/model/agreement.h"
#include "lib/tune/model/nics.h"
#include "lib/tune/model/suggest.h"
#include "lib/units.h"
#include "tools/cli/client.h"
#include "tools/cli/signals.h"
#include "tools/common/table.h"

#define DEFAULT_QPS 8
#define MEASURING_TIME (500 * TICKS_PER_MS)

/* As a switch with `[buffer] size = auto`, and as conf/lab/ns3.ini. */
#define MIN_POOL_BYTES (8 << 20)
#define POOL_BYTES_A_PORT (1 << 20)
#define NS3_POOL_BYTES (9 << 20)
#define NS3_HEADROOM_BYTES_A_PORT 65536
#define NS3_ALPHA (1.0 / 16)

#define DEFAULT_PATH_MTU 4096
#define NS3_PATH_MTU 1000

struct survey {
    struct tune_sample all, later;
    struct tune_sample earlier[]; /* of each switch */
};

/* Adds a hypothetical port of the given speed, with SONiC's default watermarks. */
static void add_hypothetical_port(const struct tune_options *options, struct tune_sample *sample)
{
    struct tune_group *group = &sample->groups[sample->count++];
    uint64_t qps = options->qps == SETTING_AUTO ? DEFAULT_QPS : options->qps;
    bool is_ns3 = options->nic == NIC_NS3;

    *group = (struct tune_group){
        .speed_bps = options->speed_bps,
        .delay = options->delay,
        .longest_frame_bytes =
            MODEL_HEADER_BYTES + (options->path_mtu != SETTING_AUTO ? options->path_mtu
                                  : is_ns3                          ? NS3_PATH_MTU
                                                                    : DEFAULT_PATH_MTU),
        .pool_bytes =
            options->pool_bytes != SETTING_AUTO ? options->pool_bytes
            : is_ns3 ? NS3_POOL_BYTES - min_u64(qps + 1, 64) * NS3_HEADROOM_BYTES_A_PORT
                     : max_u64(MIN_POOL_BYTES, min_u64(qps + 1, MAX_PORTS) * POOL_BYTES_A_PORT),
        .ingress_ports = qps,
        .start = sonic_watermarks,
    };
    if (is_ns3)
        group->start.alpha = NS3_ALPHA;
    APPEND(&group->name, "%s", speed_text(options->speed_bps).text);
}

/* Gives each group of `all` the record of the switch on which it has the most QPs. */
static int add_switch(struct tune_sample *all, const struct tune_sample *earlier,
                      const struct tune_sample *later, struct error *error)
{
    for (unsigned i = 0; i < later->count; i++) {
        const struct tune_record *record = &later->records[i];
        int index = sample_add_group(all, &later->groups[i], error);
        int before = sample_find(earlier, later->groups[i].name.text);

        if (index < 0)
            return index;
        if (record->qps_area <= all->records[index].qps_area)
            continue;
        /* With another fan-in the counters may be another port's, and then nothing is measured. */
        bool is_steady = before >= 0 && earlier->records[before].qps_area == record->qps_area;
        all->records[index] =
            record_difference(record, is_steady ? &earlier->records[before] : record);
    }
    return 0;
}

static int measure(struct central_tuner *central, struct survey *survey, struct error *error)
{
    size_t count = central_switch_count(central->options);
    bool any_active = false;
    int result = 0;

    for (size_t n = 0; n < count && !result; n++) {
        result = central_look(central, n, &survey->earlier[n], error);
        any_active |= sample_total(&survey->earlier[n]).counted_area > 0;
    }
    if (!result && any_active)
        sleep_until(clock_now() + MEASURING_TIME);
    for (size_t n = 0; n < count && !result; n++) {
        result = central_look(central, n, &survey->later, error);
        if (!result)
            result = add_switch(&survey->all, &survey->earlier[n], &survey->later, error);
    }
    return result;
}

/* If no QP is active, assumes one from each of the other ports. */
static json_t *suggest_rows(const struct tune_options *options, const struct tune_sample *sample,
                            const struct notifier *warnings)
{
    bool any_active = sample_total(sample).counted_area > 0;
    json_t *rows = json_array();

    for (unsigned i = 0; i < sample->count; i++) {
        const struct tune_group *group = &sample->groups[i];
        const struct tune_record *record = &sample->records[i];
        struct model_link link = group_link(group, record, &options->hosts, 0);
        struct error warning = {""};

        if (any_active && record->counted_area <= 0)
            continue;
        if (options->qps != SETTING_AUTO)
            link.qps = (unsigned)options->qps;
        else if (!any_active)
            link.qps = (unsigned)max_u64(link.ingress_ports, 2);
        if (record_is_congested(record, group) &&
            !model_agrees(group, record, &options->hosts, options->nic_name.text, &warning))
            notify(warnings, "%s", warning.text);

        json_t *row = suggestion_to_json(group, &link, options);
        json_object_set_new(row, "model_warning",
                            warning.text[0] ? json_string(warning.text) : json_null());
        json_array_append_new(rows, row);
    }
    return rows;
}

int suggest_run(struct central_tuner *central, const struct command_call *call, struct error *error)
{
    struct survey *survey = calloc(1, sizeof(*survey) + central_switch_count(central->options) *
                                                            sizeof(survey->earlier[0]));
    struct tune_options options;

    if (!survey)
        return error_no_memory(error);

    int result = tune_options_parse(call->arguments, call->argument_count, OPTIONS_OF_SUGGEST, 1,
                                    &options, error);
    if (!result && options.speed_bps != SETTING_AUTO)
        add_hypothetical_port(&options, &survey->all);
    else if (!result)
        result = measure(central, survey, error);

    json_t *rows = result ? NULL
                          : json_pack("{so}", "suggestions",
                                      suggest_rows(&options, &survey->all, central->warnings));
    if (!result)
        result = central->options->json ? client_print_json(rows, error)
                                        : tables_print(rows, &commands[call->id].view, error);
    json_decref(rows);
    free(survey);
    return result;
}
