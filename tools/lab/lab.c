#include "tools/lab/lab.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>

#include "control/pfc_watchdog.h"
#include "dataplane/stats/switch_info.h"
#include "tools/lab/controller.h"
#include "tools/lab/diagnosis.h"
#include "tools/lab/events.h"
#include "tools/lab/forecasts.h"
#include "tools/lab/hosts.h"
#include "tools/lab/measures.h"
#include "tools/lab/switches.h"

/* Separate random streams, so that a change to the switches leaves the traffic as it was. */
enum random_stream {
    STREAM_HOSTS = 1,
    STREAM_NETWORK,
    STREAM_FORECASTS,
};

struct lab {
    struct ini ini;
    struct run_settings settings;
    struct io_settings io;
    struct notifier notifier;
    struct fabric fabric;
    struct host_spec *specs; /* by host */
    struct routes routes;
    struct traffic *traffic;
    struct switch_controller *controllers; /* by switch */
    struct flows flows;
    struct forecasts forecasts;
    struct scenario_events events;
    struct measures measures;
    struct stall_detector detector;
    struct timer end_timer, pause_timer;
    bool out_of_time;
    bool has_warned;
    char *configuration, *diagnosis;
    struct network network;
};

static uint64_t seed_of(const struct lab *lab, enum random_stream stream)
{
    return mix64(mix64(lab->settings.seed) + stream);
}

struct warning_source {
    struct lab *lab;
    uint32_t node;
};

/* Passes on only the first warning, since every port of every switch would repeat it. */
static void warn_once(void *context, const char *text)
{
    const struct warning_source *source = context;
    struct lab *lab = source->lab;

    if (!lab->has_warned)
        notify(&lab->notifier, "%s: %s", lab->fabric.nodes[source->node].name.text, text);
    lab->has_warned = true;
}

static int add_switch(struct lab *lab, const struct switch_rules *rules, uint32_t index,
                      uint32_t packet_bytes, struct error *error)
{
    uint32_t node = lab->fabric.switches[index];
    struct config *config = NULL;
    int result = switch_config_build(rules, node, &lab->routes, packet_bytes, &config, error);

    if (!result)
        result = network_add_switch(&lab->network, node, config, error);
    if (result)
        return result;

    struct sw *sw = lab->network.stations[node].sw;
    buffer_profile_warn(sw_tables(sw)->profile, config,
                        &(struct notifier){warn_once, &(struct warning_source){lab, node}});
    return switch_controller_start(&lab->controllers[index], &lab->network, node, &lab->notifier,
                                   error);
}

static int add_switches(struct lab *lab, struct error *error)
{
    struct switch_rules rules;
    uint32_t packet_bytes = 0;
    int result = switch_rules_init(&rules, &lab->ini, &lab->fabric, false, error);

    if (lab->io.polled)
        rules.stall = lab->io.gap + lab->io.poll_interval;
    for (uint32_t i = 0; i < lab->fabric.host_count; i++)
        packet_bytes = max_u64(packet_bytes, host_max_frame_bytes(&lab->specs[i]) - ETH_BYTES);
    lab->controllers = calloc(lab->fabric.switch_count, sizeof(*lab->controllers));
    if (!result && !lab->controllers)
        result = error_no_memory(error);
    for (uint32_t i = 0; i < lab->fabric.switch_count && !result; i++)
        result = add_switch(lab, &rules, i, packet_bytes, error);
    switch_rules_release(&rules);
    return result;
}

/* A host maps code points to priorities as its leaf does. */
static int add_hosts(struct lab *lab, struct error *error)
{
    const struct fabric *fabric = &lab->fabric;
    int result = 0;

    for (uint32_t i = 0; i < fabric->host_count && !result; i++) {
        uint32_t leaf = fabric_end(fabric, fabric->nodes[fabric->hosts[i]].ends[0] ^ 1)->node;
        struct host_spec spec = lab->specs[i];

        spec.dscp_priority = sw_config(lab->network.stations[leaf].sw)->dscp_priority;
        spec.callbacks = flow_callbacks;
        result = network_add_host(&lab->network, fabric->hosts[i], &spec, error);
    }
    return result;
}

static int load_traffic(struct lab *lab, const char *flows_path, struct error *error)
{
    const struct fabric *fabric = &lab->fabric;
    struct traffic_host *hosts = calloc(fabric->host_count, sizeof(*hosts));
    uint64_t *uplink_bps = calloc(fabric->leaf_count, sizeof(*uplink_bps));
    const struct traffic_spec spec = {
        .ini = &lab->ini,
        .flows_path = flows_path,
        .seed = lab->settings.seed,
        .hosts = hosts,
        .host_count = fabric->host_count,
        .node_count = fabric->nodes[fabric->node_count - 1].id + 1,
        .uplink_bps = uplink_bps,
        .leaf_count = fabric->leaf_count,
        .wire_bytes = transfer_wire_bytes,
        .context = &lab->specs[0],
        .warnings = lab->notifier,
    };

    for (uint32_t end = 0; hosts && uplink_bps && end < 2 * fabric->link_count; end++) {
        const struct fabric_node *own = fabric_node_at(fabric, end);
        const struct fabric_node *peer = fabric_node_at(fabric, end ^ 1);
        uint64_t speed_bps = fabric->links[end / 2].speed_bps;

        if (own->role == ROLE_HOST)
            hosts[own->index] = (struct traffic_host){own->id, peer->index, speed_bps,
                                                      own->server.number, own->server.speed_bps};
        else if (own->role == ROLE_LEAF && peer->role != ROLE_HOST)
            uplink_bps[own->index] += speed_bps;
    }

    int result =
        hosts && uplink_bps ? traffic_create(&spec, &lab->traffic, error) : error_no_memory(error);
    free(hosts);
    free(uplink_bps);
    return result;
}

static int load(struct lab *lab, const struct lab_request *request, struct error *error)
{
    int result = 0;

    for (size_t i = 0; i < request->source_count && !result; i++)
        result = scenario_add(&lab->ini, &request->sources[i], error);
    if (!result)
        result = settings_load(run_setting_table, &lab->ini, ini_section(&lab->ini, "run"),
                               &lab->settings, error);
    if (!result)
        result = scenario_read_io(&lab->ini, &lab->io, error);
    if (!result)
        result =
            fabric_load(&lab->fabric, &lab->ini, request->topology_path, &lab->notifier, error);
    if (result)
        return result;
    lab->specs = calloc(lab->fabric.host_count, sizeof(*lab->specs));
    if (!lab->specs)
        return error_no_memory(error);
    result =
        host_specs_read(&lab->ini, &lab->fabric, seed_of(lab, STREAM_HOSTS), lab->specs, error);
    return result ? result : load_traffic(lab, request->flows_path, error);
}

static void pause_run(void *context)
{
    ((struct lab *)context)->network.halted = true;
}

static void end_run(void *context)
{
    ((struct lab *)context)->out_of_time = true;
    pause_run(context);
}

static int assemble(struct lab *lab, struct error *error)
{
    struct network *network = &lab->network;
    int result = network_init(network, &lab->fabric, seed_of(lab, STREAM_NETWORK), error);

    network->io = lab->io;
    if (!result)
        result = routes_init(&lab->routes, &lab->fabric, full_frame_wire_bytes(lab->specs), error);
    if (!result)
        result = add_switches(lab, error);
    if (!result)
        result = add_hosts(lab, error);
    if (!result)
        result = host_buffers_add(&lab->ini, network, error);
    if (!result)
        result = scenario_events_init(&lab->events, &lab->ini, network, &lab->routes, error);
    if (!result)
        result = flows_init(&lab->flows, network, &lab->routes, lab->traffic, error);
    if (!result)
        result = forecasts_init(&lab->forecasts, &lab->ini, &lab->flows, lab->controllers,
                                seed_of(lab, STREAM_FORECASTS), error);
    if (!result)
        result = measures_init(&lab->measures, &lab->flows, error);
    if (result)
        return result;
    stall_detector_start(&lab->detector, &lab->flows, lab->settings.patience, lab->events.last_at);
    timer_init(&lab->pause_timer, pause_run, lab);
    timer_init(&lab->end_timer, end_run, lab);
    if (lab->settings.duration)
        timer_set(network, &lab->end_timer, lab->settings.duration);
    return 0;
}

int lab_open(const struct lab_request *request, struct lab **lab, struct error *error)
{
    struct lab *made = calloc(1, sizeof(*made));

    if (!made)
        return error_no_memory(error);
    made->notifier = request->notifier;

    int result = load(made, request, error);
    if (!result)
        result = assemble(made, error);
    if (result)
        lab_close(made);
    else
        *lab = made;
    return result;
}

void lab_close(struct lab *lab)
{
    if (!lab)
        return;
    for (uint32_t i = 0; lab->controllers && i < lab->fabric.switch_count; i++)
        switch_controller_stop(&lab->controllers[i]);
    measures_release(&lab->measures);
    forecasts_release(&lab->forecasts);
    flows_release(&lab->flows);
    scenario_events_release(&lab->events);
    network_release(&lab->network);
    traffic_free(lab->traffic);
    routes_release(&lab->routes);
    fabric_release(&lab->fabric);
    ini_free(&lab->ini);
    free(lab->controllers);
    free(lab->specs);
    free(lab->configuration);
    free(lab->diagnosis);
    free(lab);
}

int lab_capture(struct lab *lab, const char *folder, struct error *error)
{
    const struct fabric *fabric = &lab->fabric;
    uint64_t frames = lab->settings.capture_frames ? lab->settings.capture_frames : UINT64_MAX;
    int result = 0;

    for (uint32_t end = 0; end < 2 * fabric->link_count && !result; end += 2) {
        struct wire *wires = &lab->network.wires[end];
        char path[PATH_MAX];

        if (!fabric->links[end / 2].capture)
            continue;
        snprintf(path, sizeof(path), "%s/%s-%s.pcap", folder,
                 fabric_node_at(fabric, end)->name.text, fabric_port_name(fabric, end).text);
        result =
            link_capture_open(path, lab->settings.capture_from, frames, &wires[0].capture, error);
        wires[1].capture = wires[0].capture;
    }
    return result;
}

bool lab_is_over(const struct lab *lab)
{
    return lab->out_of_time || lab->detector.gave_up || flows_are_over(&lab->flows);
}

int lab_advance(struct lab *lab, tick_t until, uint64_t events, struct error *error)
{
    struct network *network = &lab->network;

    network->halted = network->failure || lab_is_over(lab);
    timer_set(network, &lab->pause_timer, until);
    network_run(network, events);
    if (network->failure)
        *error = network->error;
    return network->failure;
}

tick_t lab_now(const struct lab *lab)
{
    return network_now(&lab->network);
}

double lab_progress(const struct lab *lab)
{
    tick_t duration = lab->settings.duration;

    return fmax(traffic_progress(lab->traffic),
                duration ? (double)lab_now(lab) / (double)duration : 0);
}

int lab_set(struct lab *lab, const char *words, struct error *error)
{
    return scenario_apply_set(&lab->network, words, error);
}

struct network *lab_network(struct lab *lab)
{
    return &lab->network;
}

const struct watchdog *lab_watchdog(const struct lab *lab, uint32_t switch_index)
{
    return pfc_watchdog_of(&lab->controllers[switch_index].loop);
}

struct control_loop *lab_control_loop(struct lab *lab, uint32_t switch_index)
{
    return &lab->controllers[switch_index].loop;
}

uint64_t lab_seed(const struct lab *lab)
{
    return lab->settings.seed;
}

const struct planner *lab_planner(const struct lab *lab, uint32_t leaf)
{
    return forecasts_planner(&lab->forecasts, leaf);
}

int lab_finish(struct lab *lab, struct results *results, struct error *error)
{
    *results = (struct results){.seed = lab->settings.seed};

    int result = measures_finish(&lab->measures, results, error);
    if (!result)
        result = forecasts_finish(&lab->forecasts, results, error);
    for (uint32_t end = 0; end < 2 * lab->fabric.link_count && !result; end += 2)
        if (lab->network.wires[end].capture)
            result = link_capture_flush(lab->network.wires[end].capture, error);
    if (result)
        return result;
    if (traffic_finished(lab->traffic))
        results->outcome = OUTCOME_FINISHED;
    else if (!lab_is_over(lab))
        results->outcome = OUTCOME_INTERRUPTED;
    else if (lab->out_of_time && !lab->flows.failed)
        results->outcome = OUTCOME_TIME_LIMIT;
    else
        results->outcome = diagnose_outcome(&lab->detector, &lab->diagnosis);
    results->diagnosis = lab->diagnosis;
    results->configuration = lab->configuration = scenario_text(&lab->ini);
    return lab->configuration ? 0 : error_no_memory(error);
}
