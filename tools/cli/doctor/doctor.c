/* `rocesw doctor`: checks of the machine and of a running switch, and tests of its links. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "tools/cli/client.h"
#include "tools/cli/doctor/context.h"
#include "tools/cli/handlers.h"
#include "tools/common/cell.h"

static void fetch_switch_state(struct doctor_context *doctor)
{
    doctor->ports = doctor_show(doctor, "ports", NULL);
    doctor->workers = doctor_show(doctor, "workers", NULL);
    doctor->config = doctor_show(doctor, "config", NULL);
}

#define CHECK_CABLE "check the cable and its far end"

/* A link that is down may be meant to be, but a switch with none up forwards nothing. */
static void check_links(struct doctor_context *doctor)
{
    struct finding_topic topic = {doctor, "links", "switch"};
    const json_t *port;
    unsigned up = 0;
    size_t index;

    json_array_foreach (doctor->ports, index, port)
        up += !strcmp(json_get_text(port, "link"), "up");
    if (up) {
        finding(&topic, FINDING_OK, "%u of %zu are up", up, json_array_size(doctor->ports));
    } else {
        finding(&topic, FINDING_FAILED, "none is up, so nothing is forwarded");
        finding_fix(&topic, "connect and enable the ports that 'rocesw show ports' lists");
    }
    json_array_foreach (doctor->ports, index, port) {
        if (strcmp(json_get_text(port, "link"), "down") != 0)
            continue;
        topic = (struct finding_topic){doctor, "link", json_get_text(port, "name")};
        finding(&topic, FINDING_WARNING, "it is down");
        finding_fix(&topic, CHECK_CABLE "%s",
                    json_get_bool(port, "nic")
                        ? "; if the driver is wrong about the link, set force_up = yes"
                        : "");
    }
}

static void check_all(struct doctor_context *doctor)
{
    const struct finding_topic topic = {doctor, "switch", "machine"};

    /*
     * An absent switch only skips checks. A switch that is there and does not answer is a failure.
     */
    if (doctor->status && doctor->status != -EINTR && !doctor->ports) {
        bool absent = doctor->status == -ENOENT || doctor->status == -ECONNREFUSED;

        doctor->status = 0;
        finding(&topic, absent ? FINDING_SKIPPED : FINDING_FAILED, "%s", doctor->error->text);
        finding_fix(&topic, "run this again beside a switch, to check its cores, ports and stalls");
    }
    check_hugepages(doctor);
    check_iommu(doctor);
    check_firmware(doctor);
    check_cores(doctor);
    check_veths(doctor);
    check_stalls(doctor);
    if (!doctor->ports)
        return;
    doctor->buffer = doctor_show(doctor, "buffer", NULL);
    check_links(doctor);
    check_lossless_speeds(doctor);
    check_losses(doctor);
}

static const json_t *find_port(struct doctor_context *doctor, const char *name)
{
    const json_t *port;
    size_t index;

    json_array_foreach (doctor->ports, index, port) {
        if (!strcasecmp(json_get_text(port, "name"), name))
            return port;
    }
    if (!doctor->status)
        doctor->status = error_set(doctor->error, EINVAL,
                                   "there is no port '%.64s'; `show ports` lists them", name);
    return NULL;
}

static bool can_test(struct doctor_context *doctor, const json_t *port)
{
    const struct finding_topic topic = {doctor, "link", json_get_text(port, "name")};

    if (strcmp(json_get_text(port, "link"), "up") != 0) {
        finding(&topic, FINDING_FAILED, "it is %s", json_get_text(port, "link"));
        finding_fix(&topic, CHECK_CABLE ", and that the port is enabled");
    } else if (json_get_bool(port, "blocked")) {
        finding(&topic, FINDING_FAILED, "it is blocked");
        finding_fix(&topic, "run 'rocesw unblock %s'", topic.subject);
    } else {
        return true;
    }
    return false;
}

static void run_tests(struct doctor_context *doctor, const struct command_call *call)
{
    const json_t *one = find_port(doctor, call->arguments[0]);
    const json_t *other =
        call->id == COMMAND_DOCTOR_LOOP ? find_port(doctor, call->arguments[1]) : NULL;

    if (!doctor->status && one == other)
        doctor->status = error_set(doctor->error, EINVAL, "a loop needs two different ports");
    if (doctor->status || !can_test(doctor, one))
        return;
    if (!other) {
        test_host(doctor, one);
    } else if (can_test(doctor, other)) {
        test_loop(doctor, one, other);
        test_loop(doctor, other, one);
    }
}

static void print_text(const char *before, const json_t *row, const char *key, const char *after)
{
    fputs(before, stdout);
    print_escaped(stdout, json_get_text(row, key), strlen(json_get_text(row, key)));
    fputs(after, stdout);
}

static int print_findings(const struct doctor_context *doctor)
{
    const json_t *row;
    size_t index;

    if (doctor->options->json) {
        json_t *result = json_pack("{sO}", "doctor", doctor->findings);
        int status = client_print_json(result, doctor->error);

        json_decref(result);
        return status;
    }
    json_array_foreach (doctor->findings, index, row) {
        printf("%-9s%-11s", json_get_text(row, "status"), json_get_text(row, "check"));
        print_text("", row, "subject", ": ");
        print_text("", row, "found", "\n");
        if (*json_get_text(row, "fix"))
            print_text("                    fix: ", row, "fix", "\n");
    }
    return 0;
}

static int doctor_run(const struct invocation *invocation, const struct command_call *call,
                      struct error *error)
{
    const struct client_options *options = &invocation->options;
    const char *root = getenv("ROCESW_MACHINE_ROOT");
    struct doctor_context doctor = {
        .options = options, .root = root ? root : "", .findings = json_array(), .error = error};

    fetch_switch_state(&doctor);
    if (call->id == COMMAND_DOCTOR)
        check_all(&doctor);
    else
        run_tests(&doctor, call);

    int result = doctor.status ? doctor.status : print_findings(&doctor);
    unsigned failures = doctor.counts[FINDING_FAILED];
    if (!result && failures)
        result = error_set(error, EIO, "%u check%s failed", failures, failures == 1 ? "" : "s");
    json_decref(doctor.findings);
    json_decref(doctor.ports);
    json_decref(doctor.workers);
    json_decref(doctor.config);
    json_decref(doctor.buffer);
    return result;
}

CLI_HANDLER_REGISTER(COMMAND_DOCTOR, doctor_run);
CLI_HANDLER_REGISTER(COMMAND_DOCTOR_LOOP, doctor_run);
CLI_HANDLER_REGISTER(COMMAND_DOCTOR_HOST, doctor_run);
