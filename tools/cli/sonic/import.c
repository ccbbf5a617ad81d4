/* `import sonic`: translates CONFIG_DB's QoS tables. docs/terms.md says what each becomes. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "lib/config/schema.h"
#include "lib/text.h"
#include "tools/cli/client.h"
#include "tools/cli/config/show_config.h"
#include "tools/cli/handlers.h"
#include "tools/cli/sonic/config_db.h"
#include "tools/cli/sonic/votes.h"
#include "tools/common/json.h"

#define MAX_BYTES (INT64_C(4) << 30)
#define MAX_DYNAMIC_TH 8
#define MAX_CLASS 255
#define MAX_POLL_MS 1000

struct import {
    struct config_db db;
    json_t *settings; /* {section: {key: value}} */
    json_t *notes;    /* as keys, so that each is said once */
    struct notifier notifier;
    unsigned priority; /* that is being read */
};

/* Makes one port's choice from one entry of a table. */
typedef void chooser(struct import *import, struct db_entry entry, json_t *choice);

static void add_note(void *notes, const char *text)
{
    json_object_set_new_nocheck(notes, text, json_true());
}

static void put_setting(json_t *settings, const char *section, const char *key, json_t *value)
{
    json_t *one = json_pack("{s{so}}", section, key, value);

    json_object_update_recursive(settings, one);
    json_decref(one);
}

static void put_priority(json_t *settings, unsigned priority, const char *key, json_t *value)
{
    put_setting(settings, section_text(SECTION_PRIORITY, NULL, priority).text, key, value);
}

static json_t *yes_or_no(bool flag)
{
    return json_string(flag ? "yes" : "no");
}

static json_t *with_unit(int64_t number, const char *unit)
{
    return json_sprintf("%" PRId64 "%s", number, unit);
}

static bool has_table(const struct import *import, const char *table)
{
    return json_object_size(json_object_get(import->db.tables, table));
}

static struct db_entry follow(struct import *import, struct db_entry entry, const char *field,
                              const char *table)
{
    return db_follow(&import->db, entry, field, table, &import->notifier);
}

/* As imported so far, or empty. */
static const char *priority_setting(const struct import *import, unsigned priority, const char *key)
{
    return json_get_text(
        json_object_get(import->settings, section_text(SECTION_PRIORITY, NULL, priority).text),
        key);
}

static bool is_lossless(const struct import *import, unsigned priority)
{
    const char *given = priority_setting(import, priority, "lossless");

    return *given ? !strcmp(given, "yes") : priority == 3 || priority == 4;
}

/*
 * A key is PORT[,PORT...], and in some tables then |NUMBERS. With `number` at -1 it takes every
 * entry, and otherwise those whose numbers hold that.
 */
static void poll_ports(struct import *import, const char *table, int number, chooser *choose,
                       const char *subject)
{
    struct votes votes = {0};
    struct ini_name whole = {""};
    const char *key;
    json_t *fields;

    json_object_foreach (json_object_get(import->db.tables, table), key, fields) {
        const struct db_entry entry = {table, key, fields};
        const char *numbers = strrchr(key, '|');
        size_t ports = 1;

        if (!strcasecmp(key, "global") ||
            (number >= 0 &&
             !(numbers && db_numbers(&import->db, entry, numbers + 1) >> number & 1)))
            continue;
        for (const char *at = key; *at && *at != '|'; at++)
            ports += *at == ',';

        json_t *choice = json_object();
        choose(import, entry, choice);
        votes_add(&votes, choice, ports);
    }
    APPEND(&whole, "%s", subject);
    if (number >= 0)
        APPEND(&whole, " of priority %u", import->priority);
    votes_decide(&votes, whole.text, import->settings, &import->notifier);
}

/* Classifying */

/* What a map such as TC_TO_QUEUE_MAP gives for a number, or `fallback`. */
static int64_t mapped(struct import *import, struct db_entry map, int64_t from, int64_t fallback)
{
    struct ini_name field = {""};

    APPEND(&field, "%" PRId64, from);
    db_number(&import->db, map, field.text, 0, MAX_CLASS, &fallback);
    return fallback;
}

/* A code point's priority is its queue. One that the map leaves out is of class 0, as in SAI. */
static void map_code_points(struct import *import, struct db_entry classes, struct db_entry queues,
                            const char *key, unsigned count, json_t *choice)
{
    struct ini_name lists[PRIORITIES] = {{""}};

    for (unsigned point = 0; classes.fields && point < count; point++) {
        int64_t class = mapped(import, classes, point, 0),
                queue = mapped(import, queues, class, class);

        if (queue < PRIORITIES)
            APPEND(&lists[queue], "%s%u", *lists[queue].text ? "," : "", point);
        else
            notify(&import->notifier, "no equivalent: queue %" PRId64 ", to which %s %u leads",
                   queue, key, point);
    }
    for (unsigned priority = 0; priority < PRIORITIES; priority++)
        if (*lists[priority].text)
            put_priority(choice, priority, key, json_string(lists[priority].text));
    for (unsigned class = 0; class < PRIORITIES; class ++) /* those that no code point has */
        mapped(import, queues, class, 0);
}

static void choose_dscp(struct import *import, struct db_entry port, json_t *choice)
{
    map_code_points(import, follow(import, port, "dscp_to_tc_map", "DSCP_TO_TC_MAP"),
                    follow(import, port, "tc_to_queue_map", "TC_TO_QUEUE_MAP"), "dscp", DSCP_VALUES,
                    choice);
}

static void choose_pcp(struct import *import, struct db_entry port, json_t *choice)
{
    map_code_points(import, follow(import, port, "dot1p_to_tc_map", "DOT1P_TO_TC_MAP"),
                    follow(import, port, "tc_to_queue_map", "TC_TO_QUEUE_MAP"), "pcp", PRIORITIES,
                    choice);
}

static void choose_lossless(struct import *import, struct db_entry port, json_t *choice)
{
    const char *enabled = db_text(&import->db, port, "pfc_enable");
    uint64_t lossless = enabled ? db_numbers(&import->db, port, enabled) : 0;
    struct db_entry queues = follow(import, port, "pfc_to_queue_map", "MAP_PFC_PRIORITY_TO_QUEUE");

    for (unsigned priority = 0; priority < PRIORITIES; priority++) {
        put_priority(choice, priority, "lossless", yes_or_no(lossless >> priority & 1));
        if (mapped(import, queues, priority, priority) != priority && lossless >> priority & 1)
            notify(&import->notifier,
                   "no equivalent: a pause of priority %u that stops another queue", priority);
    }
}

/* Not a setting: the priority group that holds each priority, under "groups". */
static void choose_groups(struct import *import, struct db_entry port, json_t *choice)
{
    struct db_entry groups = follow(import, port, "tc_to_pg_map", "TC_TO_PRIORITY_GROUP_MAP");

    for (unsigned priority = 0; groups.fields && priority < PRIORITIES; priority++)
        put_setting(choice, "groups", section_text(SECTION_PRIORITY, NULL, priority).text,
                    json_integer(mapped(import, groups, priority, 0) % PRIORITIES));
}

/* The entry of a table that has just one, which a file without ports must mean. */
static struct db_entry only_entry(const struct import *import, const char *table)
{
    json_t *entries = json_object_get(import->db.tables, table);

    return db_find(&import->db, table,
                   json_object_size(entries) == 1 ? json_object_iter_key(json_object_iter(entries))
                                                  : "");
}

static void import_classes(struct import *import)
{
    struct db_entry global = follow(import, db_find(&import->db, "PORT_QOS_MAP", "global"),
                                    "dscp_to_tc_map", "DSCP_TO_TC_MAP");
    bool has_dscp = false;

    poll_ports(import, "PORT_QOS_MAP", -1, choose_lossless, "their lossless priorities");
    poll_ports(import, "PORT_QOS_MAP", -1, choose_groups, "their priority groups");
    poll_ports(import, "PORT_QOS_MAP", -1, choose_pcp, "their PCP maps");
    poll_ports(import, "PORT_QOS_MAP", -1, choose_dscp, "their DSCP maps");
    for (unsigned priority = 0; priority < PRIORITIES; priority++)
        has_dscp |= *priority_setting(import, priority, "dscp") != '\0';
    if (!has_dscp)
        map_code_points(import, global.fields ? global : only_entry(import, "DSCP_TO_TC_MAP"),
                        only_entry(import, "TC_TO_QUEUE_MAP"), "dscp", DSCP_VALUES,
                        import->settings);
}

/* Queues */

static void choose_scheduler(struct import *import, struct db_entry queue, json_t *choice)
{
    struct db_entry scheduler = follow(import, queue, "scheduler", "SCHEDULER");
    const char *type = db_text(&import->db, scheduler, "type");
    bool is_strict = type && !strcasecmp(type, "STRICT");
    int64_t weight;

    if (scheduler.fields)
        put_priority(choice, import->priority, "strict", yes_or_no(is_strict));
    if (!is_strict && db_number(&import->db, scheduler, "weight", 1, UINT8_MAX, &weight))
        put_priority(choice, import->priority, "weight", with_unit(weight, ""));
}

/* Frames are green unless a policer colours them, and the switch has none. */
static void put_ramp(struct import *import, struct db_entry profile, const char *const keys[4],
                     bool is_on, json_t *choice)
{
    int64_t least, most, percent = 100; /* SAI's default */

    is_on = is_on && db_number(&import->db, profile, "green_min_threshold", 0, MAX_BYTES, &least) &&
            db_number(&import->db, profile, "green_max_threshold", least, MAX_BYTES, &most);
    put_priority(choice, import->priority, keys[0], yes_or_no(is_on));
    if (!is_on)
        return;
    db_number(&import->db, profile, "green_drop_probability", 0, 100, &percent);
    put_priority(choice, import->priority, keys[1], with_unit(least, ""));
    put_priority(choice, import->priority, keys[2], with_unit(most, ""));
    put_priority(choice, import->priority, keys[3], with_unit(percent, "%"));
}

static void put_wred_profile(struct import *import, struct db_entry profile, json_t *choice)
{
    const char *ecn = db_text(&import->db, profile, "ecn");
    const char *drops = db_text(&import->db, profile, "wred_green_enable");

    put_ramp(import, profile, (const char *const[]){"ecn", "ecn_min", "ecn_max", "ecn_probability"},
             ecn && (!strcasecmp(ecn, "ecn_all") || strcasestr(ecn, "green")), choice);
    if (!is_lossless(import, import->priority))
        put_ramp(import, profile,
                 (const char *const[]){"wred", "wred_min", "wred_max", "wred_probability"},
                 drops && !strcasecmp(drops, "true"), choice);
}

static void choose_wred(struct import *import, struct db_entry queue, json_t *choice)
{
    struct db_entry profile = follow(import, queue, "wred_profile", "WRED_PROFILE");

    if (profile.fields || !json_object_get(queue.fields, "wred_profile"))
        put_wred_profile(import, profile, choice);
}

/* Buffers */

static void put_alpha(struct import *import, struct db_entry entry, const char *field,
                      const char *key, json_t *choice)
{
    int64_t exponent;

    if (db_number(&import->db, entry, field, -MAX_DYNAMIC_TH, MAX_DYNAMIC_TH, &exponent))
        put_priority(
            choice, import->priority, key,
            json_sprintf(exponent < 0 ? "1/%d" : "%d", 1 << (exponent < 0 ? -exponent : exponent)));
}

/* Ports that are shut down have such profiles, so that their buffer goes to the others. */
static bool is_zero_profile(struct db_entry profile)
{
    return strstr(profile.key, "_zero_");
}

/* A lossless profile's `size` takes in its headroom, unless that is in a shared pool. */
static void put_group_profile(struct import *import, struct db_entry profile, json_t *choice)
{
    static const char *const sizes[][2] = {
        {"xon", "xon"}, {"xon_offset", "xon_offset"}, {"xoff", "headroom"}};
    int64_t bytes, headroom = 0;

    put_alpha(import, profile, "dynamic_th", "alpha", choice);
    for (size_t i = 0; is_lossless(import, import->priority) && i < ARRAY_SIZE(sizes); i++)
        if (db_number(&import->db, profile, sizes[i][0], 0, MAX_BYTES, &bytes))
            put_priority(choice, import->priority, sizes[i][1], with_unit(bytes, ""));
    db_number(&import->db, profile, "xoff", 0, MAX_BYTES, &headroom);
    if (db_number(&import->db, profile, "size", 0, MAX_BYTES, &bytes))
        put_priority(choice, import->priority, "reserved",
                     with_unit(bytes >= headroom ? bytes - headroom : bytes, ""));
}

/* With the profile NULL, SONiC works out the headroom, as `auto` does. */
static void choose_group(struct import *import, struct db_entry group, json_t *choice)
{
    struct db_entry profile = follow(import, group, "profile", "BUFFER_PROFILE");

    if (profile.fields && !is_zero_profile(profile)) {
        put_group_profile(import, profile, choice);
    } else if (!strcmp(json_get_text(group.fields, "profile"), "NULL")) {
        put_alpha(import, only_entry(import, "DEFAULT_LOSSLESS_BUFFER_PARAMETER"),
                  "default_dynamic_th", "alpha", choice);
        put_priority(choice, import->priority, "headroom", json_string("auto"));
    }
}

static void choose_queue_limit(struct import *import, struct db_entry queue, json_t *choice)
{
    struct db_entry profile = follow(import, queue, "profile", "BUFFER_PROFILE");

    if (!is_zero_profile(profile))
        put_alpha(import, profile, "dynamic_th", "queue_alpha", choice);
}

static void import_priority(struct import *import, const json_t *groups)
{
    const int priority = (int)import->priority;
    const json_t *group =
        json_object_get(groups, section_text(SECTION_PRIORITY, NULL, import->priority).text);
    const bool lossless = is_lossless(import, import->priority);
    const struct db_entry wred = only_entry(import, "WRED_PROFILE"),
                          buffer = only_entry(import, "BUFFER_PROFILE");

    poll_ports(import, "QUEUE", priority, choose_scheduler, "the scheduler");
    poll_ports(import, "QUEUE", priority, choose_wred, "WRED and ECN");
    poll_ports(import, "BUFFER_PG",
               group      ? (int)json_integer_value(group)
               : lossless ? priority
                          : 0,
               choose_group, "the ingress buffer");
    if (!lossless)
        poll_ports(import, "BUFFER_QUEUE", priority, choose_queue_limit, "the queue's limit");
    if (lossless && wred.fields && !has_table(import, "QUEUE"))
        put_wred_profile(import, wred, import->settings);
    if (lossless && json_object_get(buffer.fields, "xoff") && !has_table(import, "BUFFER_PG"))
        put_group_profile(import, buffer, import->settings);
}

static void import_pool(struct import *import)
{
    struct db_entry pool = db_find(&import->db, "BUFFER_POOL", "ingress_lossless_pool");
    int64_t bytes;

    if (db_number(&import->db, pool, "size", 1024, MAX_BYTES, &bytes))
        put_setting(import->settings, "buffer", "size", with_unit(bytes, ""));
    if (db_number(&import->db, pool, "xoff", 0, MAX_BYTES, &bytes))
        put_setting(import->settings, "buffer", "shared_headroom", with_unit(bytes, ""));
    if (json_object_size(json_object_get(import->db.tables, "BUFFER_POOL")) > 1)
        notify(&import->notifier, "no equivalent: the pools other than ingress_lossless_pool");
}

/* The watchdog */

static void choose_watchdog(struct import *import, struct db_entry port, json_t *choice)
{
    const char *action = db_text(&import->db, port, "action");
    int64_t detection_ms, ms;

    if (action && strcmp(action, "drop") != 0 && strcmp(action, "forward") != 0 &&
        strcmp(action, "alert") != 0)
        db_refuse(&import->db, port, "action is '%.60s', and not drop, forward or alert", action);
    if (!db_number(&import->db, port, "detection_time", 100, 5000, &detection_ms))
        return;
    put_setting(choice, "watchdog", "action", json_string(action ? action : "drop"));
    put_setting(choice, "watchdog", "detection", with_unit(detection_ms, "ms"));
    if (db_number(&import->db, port, "restoration_time", 100, 60000, &ms))
        put_setting(choice, "watchdog", "restoration", with_unit(ms, "ms"));
    if (!db_number(&import->db, db_find(&import->db, "PFC_WD", "GLOBAL"), "POLL_INTERVAL", 1,
                   INT32_MAX, &ms))
        return;

    int64_t most_ms = detection_ms < MAX_POLL_MS ? detection_ms : MAX_POLL_MS;
    if (ms > most_ms)
        notify(&import->notifier, "the watchdog's POLL_INTERVAL is lowered to %" PRId64 " ms",
               most_ms);
    put_setting(choice, "watchdog", "poll", with_unit(ms > most_ms ? most_ms : ms, "ms"));
}

static void import_all(struct import *import)
{
    import_classes(import);

    json_t *groups = json_incref(json_object_get(import->settings, "groups"));
    json_object_del(import->settings, "groups");
    for (import->priority = 0; import->priority < PRIORITIES; import->priority++)
        import_priority(import, groups);
    json_decref(groups);
    import_pool(import);
    poll_ports(import, "PFC_WD", -1, choose_watchdog, "their watchdogs");
    db_list_unread(&import->db, &import->notifier);
}

static int print_import(const struct import *import, bool as_json, struct error *error)
{
    const char *note;
    json_t *unused;

    if (!json_object_size(import->settings))
        return error_set(error, EINVAL, "the files have no QoS or buffer settings of SONiC's");
    json_object_foreach (import->notes, note, unused)
        notify(&client_warnings, "%s", note);
    if (!as_json)
        return ini_print("Imported from SONiC. Load this after the switch's own file.",
                         import->settings, error);

    json_t *reply = json_pack("{sO}", "config", import->settings);
    int result = client_print_json(reply, error);
    json_decref(reply);
    return result;
}

static int import_run(const struct invocation *invocation, const struct command_call *call,
                      struct error *error)
{
    struct import import = {.settings = json_object(), .notes = json_object()};

    import.notifier = (struct notifier){add_note, import.notes};
    if (!db_load(&import.db, call->arguments, call->argument_count, error))
        import_all(&import);

    int result = import.db.result ? import.db.result
                                  : print_import(&import, invocation->options.json, error);
    db_release(&import.db);
    json_decref(import.settings);
    json_decref(import.notes);
    return result;
}

CLI_FABRIC_HANDLER_REGISTER(COMMAND_IMPORT_SONIC, import_run);
