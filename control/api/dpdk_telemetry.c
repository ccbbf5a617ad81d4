#include "control/api/dpdk_telemetry.h"

#include <errno.h>
#include <sched.h>
#include <string.h>
#include <unistd.h>

#include <rte_eal.h>
#include <rte_telemetry.h>
#include <rte_version.h>

#include "control/daemon.h"
#include "lib/api/ipc.h"
#include "lib/text.h"

#if RTE_VERSION < RTE_VERSION_NUM(23, 3, 0, 0)
#define rte_tel_data_add_dict_uint rte_tel_data_add_dict_u64
#endif

#define TIMEOUT_MS 5000

/* A reply is at most 16 KiB and two levels deep, so most commands are for one port. */
static const struct telemetry_command {
    const char *command, *noun;
    bool takes_port;
    const char *part; /* of the result, or null */
    const char *by;   /* the key that names each row; null for one row, or for a list of `only` */
    const char *only; /* the one value to give of each row, or null */
    const char *help;
} queries[] = {
    {"/rocesw/switch", "switch", .help = "Frame totals. Takes no parameters"},
    {"/rocesw/ports", "ports", .only = "name", .help = "The ports' names. Takes no parameters"},
    {"/rocesw/port", "ports", true, .help = "A port's counters. Parameters: port name"},
    {"/rocesw/queues", "queues", true, .by = "priority",
     .help = "Egress queues, by priority. Parameters: port name"},
    {"/rocesw/pfc", "pfc", true, .by = "priority",
     .help = "Pauses, by priority. Parameters: port name"},
    {"/rocesw/watchdog", "watchdog", true, .by = "priority",
     .help = "Pause storms, by priority. Parameters: port name"},
    {"/rocesw/drops", "drops", true, .by = "reason", .only = "packets",
     .help = "Dropped frames, by reason. Parameters: port name"},
    {"/rocesw/buffer", "buffer", .help = "The shared buffer. Takes no parameters"},
    {"/rocesw/groups", "buffer", true, "groups", "priority",
     .help = "Ingress buffer use, by priority. Parameters: port name"},
    {"/rocesw/workers", "workers", .by = "worker", .help = "The workers. Takes no parameters"},
};

/* Written once, before any command is registered. DPDK's threads outlive the daemon. */
static struct sockaddr_un control;
static char runtime_folder[PATH_MAX];

/* DPDK has no booleans, reals or nulls. */
static void add_value(struct rte_tel_data *dict, const char *key, const json_t *value)
{
    if (json_is_string(value))
        rte_tel_data_add_dict_string(dict, key, json_string_value(value));
    else if (json_is_integer(value))
        rte_tel_data_add_dict_uint(dict, key, (uint64_t)json_integer_value(value));
    else if (json_is_real(value))
        rte_tel_data_add_dict_uint(dict, key, (uint64_t)json_real_value(value));
    else if (json_is_boolean(value))
        rte_tel_data_add_dict_uint(dict, key, json_is_true(value));
}

static void add_values(struct rte_tel_data *dict, json_t *row)
{
    const char *key;
    json_t *value;

    rte_tel_data_start_dict(dict);
    json_object_foreach (row, key, value)
        add_value(dict, key, value);
}

static void add_named_row(struct rte_tel_data *dict, const struct telemetry_command *query,
                          json_t *row)
{
    const json_t *id = json_object_get(row, query->by);
    struct ini_name name = {""};

    if (json_is_integer(id))
        APPEND(&name, "%" JSON_INTEGER_FORMAT, json_integer_value(id));
    else
        APPEND(&name, "%s", json_is_string(id) ? json_string_value(id) : "flood");
    if (query->only) {
        add_value(dict, name.text, json_object_get(row, query->only));
        return;
    }

    struct rte_tel_data *inner = rte_tel_data_alloc();
    if (!inner)
        return;
    add_values(inner, row);
    if (rte_tel_data_add_dict_container(dict, name.text, inner, 0))
        rte_tel_data_free(inner);
}

static void translate(struct rte_tel_data *data, const struct telemetry_command *query,
                      json_t *shown)
{
    json_t *row;
    size_t index;

    if (query->by) {
        rte_tel_data_start_dict(data);
        json_array_foreach (shown, index, row)
            add_named_row(data, query, row);
    } else if (query->only) {
        rte_tel_data_start_array(data, RTE_TEL_STRING_VAL);
        json_array_foreach (shown, index, row)
            rte_tel_data_add_array_string(data,
                                          json_string_value(json_object_get(row, query->only)));
    } else {
        add_values(data, json_is_array(shown) ? json_array_get(shown, 0) : shown);
    }
}

static int handle_command(const char *command, const char *parameter, struct rte_tel_data *data)
{
    const struct telemetry_command *query = queries;
    struct ini_name port = {""};
    struct error ignored;
    json_t *reply;
    cpu_set_t cpus;

    /* Move this thread to the control thread's CPUs, away from the workers. */
    if (!sched_getaffinity(getpid(), sizeof(cpus), &cpus))
        sched_setaffinity(0, sizeof(cpus), &cpus);
    while (query < queries + ARRAY_SIZE(queries) && strcmp(query->command, command))
        query++;
    APPEND(&port, "%s", parameter ? parameter : "");

    const char *name = text_trim(port.text);
    if (query == queries + ARRAY_SIZE(queries) || query->takes_port != (*name != '\0'))
        return -EINVAL;

    int result = ipc_call(control.sun_path, (const char *const[]){"show", query->noun, name},
                          *name ? 3 : 2, TIMEOUT_MS, NULL, &reply, &ignored);
    json_t *shown = json_object_get(reply, query->noun);
    if (!result)
        translate(data, query, query->part ? json_object_get(shown, query->part) : shown);
    json_decref(reply);
    return result;
}

int dpdk_telemetry_open(struct daemon *daemon, struct error *error)
{
    int result = ipc_address(sw_config(daemon->sw)->socket, &control, error);

    for (size_t i = 0; !result && i < ARRAY_SIZE(queries); i++)
        if (rte_telemetry_register_cmd(queries[i].command, handle_command, queries[i].help))
            result = error_set(error, EIO, "DPDK's telemetry refuses %s", queries[i].command);
    return result;
}

void dpdk_telemetry_close(struct daemon *daemon)
{
    if (daemon->eal_started)
        snprintf(runtime_folder, sizeof(runtime_folder), "%s", rte_eal_get_runtime_dir());
}

/* DPDK removes its sockets in an atexit handler, and destructors run after those. */
RTE_FINI(remove_runtime_folder)
{
    if (*runtime_folder)
        rmdir(runtime_folder);
}
