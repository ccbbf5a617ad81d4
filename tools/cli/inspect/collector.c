#include "tools/cli/inspect/collector.h"

#include <errno.h>
#include <pcap/pcap.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/text.h"
#include "tools/cli/client.h"
#include "tools/cli/signals.h"

#define POLL_EVERY (10 * TICKS_PER_MS)
#define SNAP_BYTES 65535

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

static int begin(const struct collector *collector, struct ini_name *id, struct error *error)
{
    const struct invocation *invocation = collector->invocation;
    const struct filter_keys *filter = collector->filter;
    const char *words[IPC_MAX_WORDS + 1];
    struct text program = {0};
    json_t *reply = NULL;
    int result = 0;

    if (filter && filter->text)
        result = filter->bpf ? error_set(error, EINVAL, "give filter= or bpf=, not both")
                             : compile(filter->text, &program, error);
    memcpy(words, invocation->words, invocation->count * sizeof(*words));
    words[invocation->count] = program.bytes;
    if (!result)
        result = client_call(&invocation->options, words, invocation->count + !!program.bytes, NULL,
                             &reply, error);
    APPEND(id, "%" JSON_INTEGER_FORMAT, json_integer_value(json_object_get(reply, "id")));
    json_decref(reply);
    free(program.bytes);
    return result;
}

static int ask(const struct collector *collector, const char *id, const char *word, json_t **reply,
               struct error *error)
{
    int result =
        client_call(&collector->invocation->options, (const char *const[]){"collect", id, word},
                    word ? 3 : 2, NULL, reply, error);

    if (result)
        error_prefix(error, "the %s was cut short", collector->noun);
    return result == -EPIPE ? -EIO : result; /* -EPIPE is kept for a closed output */
}

static int follow(const struct collector *collector, const char *id, struct error *error)
{
    for (const char *word = NULL;;) {
        json_t *reply;
        int result = ask(collector, id, word, &reply, error);
        bool is_done = json_is_true(json_object_get(reply, "done"));
        bool has_more = json_is_true(json_object_get(reply, "more"));

        if (!result)
            result = collector->take(collector->context, reply, error);
        json_decref(reply);
        if (result || is_done)
            return result;
        if (poll(&(struct pollfd){.fd = collector->output}, 1, 0) > 0)
            return -EPIPE;
        if (sleep_until(has_more ? 0 : clock_now() + POLL_EVERY))
            continue;
        if (word)
            return error_set(error, EINTR, "interrupted before all was collected");
        if (has_more && isatty(STDERR_FILENO))
            fputs("\nrocesw: fetching what the switch still holds; Ctrl-C gives that up\n", stderr);
        word = "stop";
        release_signals();
        catch_signals(false);
    }
}

int collector_run(const struct collector *collector, struct error *error)
{
    struct ini_name id = {""};
    struct sigaction broken_pipe;
    struct error ignored;
    json_t *reply = NULL;
    int result = begin(collector, &id, error);

    if (result)
        return result;
    result = collector->open ? collector->open(collector->context, error) : 0;
    catch_signals(false);
    sigaction(SIGPIPE, &(struct sigaction){.sa_handler = SIG_IGN}, &broken_pipe);
    if (!result)
        result = follow(collector, id.text, error);
    if (result && result != -ETIMEDOUT)
        ask(collector, id.text, "forget", &reply, &ignored);
    json_decref(reply);
    sigaction(SIGPIPE, &broken_pipe, NULL);
    release_signals();
    return result == -EPIPE ? 0 : result;
}
