/* rocesw-gen: RoCEv2 hosts on DPDK ports. */
#include <errno.h>
#include <stdlib.h>

#include "tools/common/table.h"
#include "tools/gen/options.h"
#include "tools/gen/pcap_output.h"
#include "tools/gen/report.h"

static void say(void *context, const char *text)
{
    (void)context;
    fprintf(stderr, "rocesw-gen: %s\n", text);
}

static const struct notifier notifier = {.say = say};

/* Frees `result`, which is null if memory ran out. */
static int print(json_t *result, bool as_json, struct error *error)
{
    int status = result ? 0 : error_no_memory(error);

    if (result && as_json) {
        json_dumpf(result, stdout, JSON_INDENT(2));
        putchar('\n');
    } else if (result) {
        status = tables_print(result, NULL, error);
    }
    json_decref(result);
    if (fflush(stdout) || ferror(stdout))
        return error_set(error, EIO, "cannot write the report: %s", strerror(errno));
    return status;
}

static int print_report(const struct gen_run *run, bool as_json, struct error *error)
{
    json_t *report = gen_report_run(run);
    json_t *shown = as_json || !report ? json_incref(report) : gen_report_brief(report);

    json_decref(report);
    return print(shown, as_json, error);
}

/* A signal ends a timed run normally, but fails a run that had bytes left to send. */
static int outcome_result(const struct gen_run *run, struct error *error)
{
    if (run->outcome == RUN_FAILED) {
        *error = run->diagnosis;
        return -EIO;
    }
    if (run->outcome != RUN_INTERRUPTED)
        return 0;
    if (run->started_at == TICK_NEVER)
        return error_set(error, EINTR, "interrupted before any traffic");
    for (size_t i = 0; i < run->config->flow_count; i++)
        if (!run->config->flows[i].traffic->duration && !run->flows[i].completed)
            return error_set(error, EINTR, "interrupted before every flow had finished");
    return 0;
}

static int generate(const struct gen_config *config, bool as_json, struct error *error)
{
    static struct gen_run run;

    gen_run_block_signals();

    int result = gen_run_open(&run, config, &notifier, error);
    if (!result)
        result = gen_run_execute(&run, error);
    /* If no traffic started, the tables are left out, but JSON is still printed. */
    if (!result && (as_json || run.started_at != TICK_NEVER))
        result = print_report(&run, as_json, error);
    if (!result)
        result = outcome_result(&run, error);
    gen_run_close(&run);
    return result;
}

static int write_pcap(const struct gen_config *config, bool as_json, struct error *error)
{
    struct pcap_output_stats made;
    int result = pcap_output_write(config, &made, error);

    if (!result && made.cut_short)
        notify(&notifier, "the traffic has more than %llu frames; --pcap-frames raises the limit",
               (unsigned long long)made.frames);
    if (result || !strcmp(config->run.pcap, "-"))
        return result;

    json_t *report = gen_report_config(config);
    json_object_set_new(report, "pcap",
                        json_pack("{sI sI si}", "packets", (json_int_t)made.frames, "total_bytes",
                                  (json_int_t)made.bytes, "longest_frame_bytes",
                                  (int)made.longest_frame_bytes));
    return print(report, as_json, error);
}

static int execute(const char *const *arguments, size_t count, struct gen_config *config,
                   struct error *error)
{
    struct gen_options options = {0};

    if (gen_options_parse(arguments, count, &options, &config->ini, error))
        return EXIT_USAGE;
    if (options.help) {
        gen_print_help(stdout);
        return 0;
    }
    if (options.version) {
        puts("rocesw-gen " ROCESW_VERSION);
        return 0;
    }
    if (gen_config_build(config, error))
        return EXIT_USAGE;
    if (options.check)
        return print(gen_report_config(config), options.json, error) ? EXIT_FAILED : 0;
    return (config->run.pcap ? write_pcap : generate)(config, options.json, error) ? EXIT_FAILED
                                                                                   : 0;
}

int main(int argc, char **argv)
{
    static struct gen_config config;
    struct error error;
    int status =
        execute((const char *const *)argv + 1, argc ? (size_t)argc - 1 : 0, &config, &error);

    if (status)
        say(NULL, error.text);
    gen_config_release(&config);
    return status;
}
