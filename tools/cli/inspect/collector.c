#include "tools/cli/inspect/collector.h"

#include <errno.h>
#include <pcap/pcap.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/text.h"
#include "tools/cli/client.h"
#include "tools/cli/fabric/switches.h"
#include "tools/cli/signals.h"

#define POLL_EVERY (10 * TICKS_PER_MS)
/* Switches that a frame does not cross never finish, so they are stopped this long after the first.
 */
#define STRAGGLER_WAIT (500 * TICKS_PER_MS)
#define SNAP_BYTES 65535

struct collection {
    const struct collector *collector;
    struct switch_set switches;
    struct {
        bool is_running;
        char id[sizeof("-9223372036854775808")];
    } sessions[MAX_SOCKETS];
    tick_t stop_at;
    bool has_more;
};

/* Compiles the filter to BPF in the CLI, since libpcap may block on name lookups. */
static int compile(const char *filter, struct text *word, struct error *error)
{
    pcap_t *pcap = pcap_open_dead(DLT_EN10MB, SNAP_BYTES);
    struct bpf_program program;

    if (!pcap)
        return error_no_memory(error);
    if (pcap_compile(pcap, &program, filter, 1, PCAP_NETMASK_UNKNOWN)) {
        error_set(error, EINVAL, "filter: %s", pcap_geterr(pcap));
        pcap_close(pcap);
        return -EINVAL;
    }
    pcap_close(pcap);

    FILE *out = open_memstream(&word->bytes, &word->length);
    bool asks_kernel = false;
    if (out)
        fprintf(out, "bpf=%u", program.bf_len);
    for (const struct bpf_insn *at = program.bf_insns;
         out && at < program.bf_insns + program.bf_len; at++) {
        asks_kernel |=
            BPF_CLASS(at->code) == BPF_LD && BPF_MODE(at->code) == BPF_ABS && at->k > SNAP_BYTES;
        fprintf(out, ",%u %u %u %u", at->code, at->jt, at->jf, at->k);
    }
    pcap_freecode(&program);
    if (!out || fclose(out))
        return error_no_memory(error);
    return asks_kernel ? error_set(error, EINVAL,
                                   "filter: it reads past any frame, as inbound and outbound do; "
                                   "use port=, or a capture's direction=")
                       : 0;
}

static int begin(struct collection *collection, struct error *error)
{
    const struct invocation *invocation = collection->collector->invocation;
    const struct filter_keys *filter = collection->collector->filter;
    struct switch_outcomes outcomes = {0};
    const char *words[IPC_MAX_WORDS + 1];
    struct text program = {0};
    int result = 0;

    if (filter && filter->text)
        result = filter->bpf ? error_set(error, EINVAL, "give filter= or bpf=, not both")
                             : compile(filter->text, &program, error);
    memcpy(words, invocation->words, invocation->count * sizeof(*words));
    words[invocation->count] = program.bytes;
    for (size_t n = 0; !result && n < collection->switches.count; n++) {
        json_t *reply;
        int status = switches_call(&collection->switches, n, words,
                                   invocation->count + !!program.bytes, NULL, &reply, error);

        outcomes_add(&outcomes, status, error);
        collection->sessions[n].is_running = !status;
        snprintf(collection->sessions[n].id, sizeof(collection->sessions[n].id),
                 "%" JSON_INTEGER_FORMAT, json_integer_value(json_object_get(reply, "id")));
        json_decref(reply);
    }
    free(program.bytes);
    return result ? result : outcomes_result(&outcomes, error);
}

static int ask(const struct collection *collection, size_t n, const char *word, json_t **reply,
               struct error *error)
{
    int result = switches_call(&collection->switches, n,
                               (const char *const[]){"collect", collection->sessions[n].id, word},
                               word ? 3 : 2, NULL, reply, error);

    if (result)
        error_prefix(error, "the %s was cut short", collection->collector->noun);
    return result == -EPIPE ? -EIO : result; /* -EPIPE is kept for a closed output */
}

static int collect_from(struct collection *collection, size_t n, struct error *error)
{
    const struct collector *collector = collection->collector;
    json_t *reply;
    int result =
        ask(collection, n, clock_now() >= collection->stop_at ? "stop" : NULL, &reply, error);
    bool is_done = json_is_true(json_object_get(reply, "done"));

    collection->has_more |= json_is_true(json_object_get(reply, "more"));
    collection->sessions[n].is_running = !is_done && result != -ETIMEDOUT;
    if (is_done)
        collection->stop_at = min_u64(collection->stop_at, clock_now() + STRAGGLER_WAIT);
    if (collector->invocation->options.is_fabric)
        json_object_set_new(reply, "switch", ipc_text(collection->switches.each[n].name.text));
    if (!result)
        result = collector->take(collector->context, reply, error);
    json_decref(reply);
    return result;
}

static int follow(struct collection *collection, struct error *error)
{
    for (bool was_interrupted = false;;) {
        bool is_running = false;

        collection->has_more = false;
        for (size_t n = 0; n < collection->switches.count; n++) {
            int result =
                collection->sessions[n].is_running ? collect_from(collection, n, error) : 0;

            if (result)
                return result;
            is_running |= collection->sessions[n].is_running;
        }
        if (!is_running)
            return 0;
        if (poll(&(struct pollfd){.fd = collection->collector->output}, 1, 0) > 0)
            return -EPIPE;
        if (sleep_until(collection->has_more ? 0 : clock_now() + POLL_EVERY))
            continue;
        if (was_interrupted)
            return error_set(error, EINTR, "interrupted before all was collected");
        if (collection->has_more && isatty(STDERR_FILENO))
            fputs("\nrocesw: fetching what the switch still holds; Ctrl-C gives that up\n", stderr);
        was_interrupted = true;
        collection->stop_at = 0;
        release_signals();
        catch_signals(false);
    }
}

static void forget_running(const struct collection *collection)
{
    for (size_t n = 0; n < collection->switches.count; n++) {
        struct error ignored;
        json_t *reply = NULL;

        if (collection->sessions[n].is_running)
            ask(collection, n, "forget", &reply, &ignored);
        json_decref(reply);
    }
}

int collector_run(const struct collector *collector, struct error *error)
{
    struct collection collection = {.collector = collector, .stop_at = TICK_NEVER};
    struct sigaction broken_pipe;

    switches_find(&collection.switches, &collector->invocation->options);

    int result = begin(&collection, error);
    if (!result && collector->open)
        result = collector->open(collector->context, error);
    catch_signals(false);
    sigaction(SIGPIPE, &(struct sigaction){.sa_handler = SIG_IGN}, &broken_pipe);
    if (!result)
        result = follow(&collection, error);
    forget_running(&collection);
    sigaction(SIGPIPE, &broken_pipe, NULL);
    release_signals();
    return result == -EPIPE ? 0 : result;
}
