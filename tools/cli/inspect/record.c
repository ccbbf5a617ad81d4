/* `record`: writes the switch's samples of queues and QPs as a report. */
#include <errno.h>
#include <unistd.h>

#include "tools/cli/client.h"
#include "tools/cli/handlers.h"
#include "tools/cli/inspect/collector.h"
#include "tools/cli/inspect/record_report.h"
#include "tools/common/table.h"

struct record_client {
    struct record_keys keys;
    struct record_report report;
};

static int prepare(void *record, struct error *error)
{
    const char *folder = ((struct record_client *)record)->keys.out;
    int result = record_report_prepare(folder, error);

    if (!result && isatty(STDERR_FILENO))
        fputs("rocesw: waiting for the trigger; Ctrl-C gives up\n", stderr);
    return result;
}

static int take(void *record, const json_t *reply, struct error *error)
{
    return record_report_add(&((struct record_client *)record)->report, reply, error);
}

static int finish(struct record_client *record, bool json, struct error *error)
{
    if (!record->report.data.summary)
        return error_set(error, ETIMEDOUT,
                         "nothing triggered the recording, so nothing is written");

    int result = record_report_write(&record->report, record->keys.out, error);
    if (result)
        return result;

    json_t *shown = json ? json_pack("{sO}", "record", record->report.data.summary)
                         : record_report_tables(&record->report);
    result = !shown ? error_no_memory(error)
             : json ? client_print_json(shown, error)
                    : tables_print(shown, NULL, error);
    json_decref(shown);
    return result;
}

static int record_run(const struct invocation *invocation, const struct command_call *call,
                      struct error *error)
{
    struct record_client record = {0};
    int result = command_keys(call, &record.keys, error);

    if (result)
        return result;
    if (!record.keys.out || !*record.keys.out)
        return error_set(error, EINVAL, "record needs out=, the folder for its files");
    record_report_init(&record.report);
    result = collector_run(
        &(struct collector){"recording", invocation, NULL, take, prepare, &record, -1}, error);
    if (!result)
        result = finish(&record, invocation->options.json, error);
    record_report_free(&record.report);
    return result;
}

CLI_HANDLER_REGISTER(COMMAND_RECORD, record_run);
