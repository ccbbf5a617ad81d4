#include "tools/lab/events.h"

#include <errno.h>
#include <stdlib.h>

#include "lib/net/pfc.h"
#include "lib/units.h"
#include "tools/lab/switches.h"

struct scenario_event {
    struct scenario_events *events;
    const struct ini_section *section;
    size_t order; /* in the scenario */
    struct event_settings settings;
    struct selector targets[2]; /* a link's ends, or in the first a storm's hosts */
    struct timer timer;
    struct timer route_timer;
};

/*
 * Applies the words to `configs`, by switch. A null entry stands for that switch's running
 * configuration.
 */
static int change_all(const struct network *network, const char *words, struct config **configs,
                      struct error *error)
{
    const struct fabric *fabric = network->fabric;
    struct switch_rules rules = {0};
    struct ini ini = {0};
    int result = scenario_add(&ini, &(struct ini_source){.words = &words, .word_count = 1}, error);

    if (!result && !section_is_for_switches(ini.sections[0]))
        result = error_set(error, EINVAL, "only switches can change during a run, not [%s]",
                           ini.sections[0]->name);
    if (!result)
        result = switch_rules_init(&rules, &ini, fabric, true, error);
    for (uint32_t i = 0; i < fabric->switch_count && !result; i++) {
        uint32_t node = fabric->switches[i];
        struct config *changed;

        result = switch_config_change(
            &rules, node, configs[i] ? configs[i] : sw_config(network->stations[node].sw), &changed,
            error);
        if (changed) {
            config_free(configs[i]);
            configs[i] = changed;
        }
    }
    switch_rules_release(&rules);
    ini_free(&ini);
    return result;
}

static void free_configs(struct config **configs, uint32_t count)
{
    for (uint32_t i = 0; configs && i < count; i++)
        config_free(configs[i]);
    free(configs);
}

/* Takes over `config`. */
static int apply(struct network *network, uint32_t node, struct config *config, struct error *error)
{
    int result = sw_apply(network->stations[node].sw, config, error);

    if (result)
        config_free(config);
    network_wake(network, node);
    return result;
}

int scenario_apply_set(struct network *network, const char *words, struct error *error)
{
    const struct fabric *fabric = network->fabric;
    struct config **configs = calloc(fabric->switch_count, sizeof(*configs));
    int result = configs ? change_all(network, words, configs, error) : error_no_memory(error);

    for (uint32_t i = 0; i < fabric->switch_count && !result; i++) {
        if (configs[i])
            result = apply(network, fabric->switches[i], configs[i], error);
        configs[i] = NULL;
    }
    free_configs(configs, fabric->switch_count);
    return result;
}

static void fire_set(void *context)
{
    struct scenario_event *event = context;
    struct network *network = event->events->network;
    struct error error;

    network_check(network, scenario_apply_set(network, event->settings.set, &error), &error);
}

static int reroute(struct scenario_events *events, uint32_t node, struct error *error)
{
    struct config *config;
    int result = switch_config_reroute(sw_config(events->network->stations[node].sw),
                                       events->routes, node, &config, error);

    return config ? apply(events->network, node, config, error) : result;
}

static void reconverge(void *context)
{
    struct scenario_events *events = context;
    const struct fabric *fabric = events->network->fabric;
    struct error error;

    routes_update(events->routes);
    for (uint32_t i = 0; i < fabric->switch_count; i++)
        if (network_check(events->network, reroute(events, fabric->switches[i], &error), &error))
            return;
}

/* Routes follow the links as they were one reconvergence ago. */
static void fire_routes(void *context)
{
    struct scenario_event *event = context;
    struct scenario_events *events = event->events;
    const struct fabric *fabric = events->network->fabric;
    bool fails = network_now(events->network) == event->settings.at + fabric->reconvergence;

    for (uint32_t link = 0; link < fabric->link_count; link++)
        if (selects_link(fabric, event->targets, link))
            events->routes->failures[link] += fails ? 1 : -1;
    timer_set(events->network, &events->reconvergence, 0);
    if (fails && event->settings.until)
        timer_set(events->network, &event->route_timer,
                  event->settings.until + fabric->reconvergence);
}

static void fire_failure(void *context)
{
    struct scenario_event *event = context;
    struct network *network = event->events->network;
    bool fails = network_now(network) == event->settings.at;

    for (uint32_t link = 0; link < network->fabric->link_count; link++)
        if (selects_link(network->fabric, event->targets, link))
            network_set_link(network, link, !fails);
    if (fails && event->settings.until)
        timer_set(network, &event->timer, event->settings.until);
}

/* Sends XOFF every half of the shortest pause that it asks for, and XON at the end. */
static void fire_storm(void *context)
{
    struct scenario_event *event = context;
    struct network *network = event->events->network;
    const struct fabric *fabric = network->fabric;
    tick_t until = event->settings.until ? event->settings.until : TICK_NEVER;
    tick_t now = network_now(network), next = until;
    struct pfc_message message = {.enabled = (uint8_t)(1U << event->settings.priority)};

    message.quanta[event->settings.priority] = now < until ? PFC_MAX_QUANTA : 0;
    for (const uint32_t *host = fabric->hosts; host < fabric->hosts + fabric->host_count; host++) {
        if (!selects_node(fabric, &event->targets[0], *host))
            continue;

        uint32_t end = fabric->nodes[*host].ends[0];
        network_send_pfc(network, end, &message);
        next = min_u64(next, now + pfc_duration(network->wires[end].pace, PFC_MAX_QUANTA / 2));
    }
    if (now < until)
        timer_set(network, &event->timer, next);
}

static int find_storming_hosts(const struct fabric *fabric, const char *word,
                               struct selector *selector, struct error *error)
{
    if (selector_parse(fabric, word, selector, error))
        return -EINVAL;
    for (uint32_t i = 0; i < fabric->host_count; i++)
        if (selects_node(fabric, selector, fabric->hosts[i]))
            return 0;
    return error_set(error, EINVAL, "a storm comes from a host, which '%.60s' is not", word);
}

static int read_scenario_event(struct scenario_event *event, const struct ini *ini,
                               struct error *error)
{
    const struct fabric *fabric = event->events->network->fabric;
    const struct ini_section *section = event->section;
    struct event_settings *settings = &event->settings;
    const struct ini_entry *until = ini_find(section, "until");

    if (settings_load(event_setting_table, ini, section, settings, error))
        return -EINVAL;
    if (!!settings->fail + !!settings->set + !!settings->storm != 1) {
        error_set(error, EINVAL, "[%s] needs exactly one of fail, set and storm", section->name);
        return ini_locate(ini, section->place, error);
    }
    if (settings->until && settings->set)
        return ini_refuse(ini, until, error, "a set lasts until another event changes it back");
    if (settings->until && settings->until <= settings->at)
        return ini_refuse(ini, until, error, "must be later than at (%s)",
                          time_text(settings->at).text);
    if (!settings->storm && ini_find(section, "priority"))
        return ini_refuse(ini, ini_find(section, "priority"), error, "is for a storm");
    if (settings->fail && link_selector_parse(fabric, settings->fail, event->targets, error))
        return ini_blame(ini, ini_find(section, "fail"), error);
    for (uint32_t link = 0; settings->fail && link < fabric->link_count; link++)
        if (fabric->links[link].pooled && selects_link(fabric, event->targets, link))
            return ini_refuse(
                ini, ini_find(section, "fail"), error,
                "the ideal fabric pools that link with others, so it cannot fail alone");
    if (settings->storm && find_storming_hosts(fabric, settings->storm, event->targets, error))
        return ini_blame(ini, ini_find(section, "storm"), error);
    return 0;
}

static int compare_events(const void *a, const void *b)
{
    const struct scenario_event *x = a, *y = b;

    if (x->settings.at != y->settings.at)
        return x->settings.at < y->settings.at ? -1 : 1;
    return x->order < y->order ? -1 : 1;
}

static int check_sets(const struct scenario_events *events, const struct ini *ini,
                      struct error *error)
{
    uint32_t switch_count = events->network->fabric->switch_count;
    struct config **configs = calloc(switch_count, sizeof(*configs));
    int result = configs ? 0 : error_no_memory(error);

    for (size_t i = 0; i < events->count && !result; i++) {
        const struct scenario_event *event = &events->list[i];

        if (event->settings.set)
            result = change_all(events->network, event->settings.set, configs, error);
        if (result == -EINVAL)
            ini_blame(ini, ini_find(event->section, "set"), error);
    }
    free_configs(configs, switch_count);
    return result;
}

static void schedule(struct scenario_events *events, struct scenario_event *event)
{
    const struct event_settings *settings = &event->settings;
    tick_t lag = settings->fail ? events->network->fabric->reconvergence : 0;

    timer_init(&event->timer,
               settings->fail  ? fire_failure
               : settings->set ? fire_set
                               : fire_storm,
               event);
    timer_set(events->network, &event->timer, settings->at);
    timer_init(&event->route_timer, fire_routes, event);
    if (settings->fail)
        timer_set(events->network, &event->route_timer, settings->at + lag);
    events->last_at = max_u64(events->last_at, max_u64(settings->at, settings->until) + lag);
}

int scenario_events_init(struct scenario_events *events, const struct ini *ini,
                         struct network *network, struct routes *routes, struct error *error)
{
    *events = (struct scenario_events){.network = network, .routes = routes};
    events->list = calloc(ini->section_count + 1, sizeof(*events->list));
    if (!events->list)
        return error_no_memory(error);
    timer_init(&events->reconvergence, reconverge, events);
    for (size_t i = 0; i < ini->section_count; i++) {
        struct scenario_event *event = &events->list[events->count];

        if (ini->sections[i]->kind != LAB_EVENT)
            continue;
        *event = (struct scenario_event){.events = events, .section = ini->sections[i], .order = i};
        if (read_scenario_event(event, ini, error))
            return -EINVAL;
        events->count++;
    }
    qsort(events->list, events->count, sizeof(*events->list), compare_events);
    for (size_t i = 0; i < events->count; i++)
        schedule(events, &events->list[i]);
    return check_sets(events, ini, error);
}

void scenario_events_release(struct scenario_events *events)
{
    free(events->list);
}
