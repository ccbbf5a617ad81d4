/* Both ends of the control socket, the CLI's lines, each command's words, and BPF programs. */
#include <sys/socket.h>
#include <unistd.h>

#include "control/api/server.h"
#include "dataplane/inspect/filter.h"
#include "lib/text.h"
#include "lib/tune/sample.h"
#include "tests/fuzz/commands.h"
#include "tests/fuzz/seeds.h"
#include "tests/rig/wires.h"
#include "tools/cli/inspect/record_report.h"
#include "tools/cli/inspect/record_report_page.h"
#include "tools/cli/shell/line.h"

#define SERVER_TURNS 8

__typeof__(connect) __real_connect;
int __wrap_connect(int descriptor, const struct sockaddr *address, socklen_t length);

/* Echoes the words, so that the writer of replies gets them too. */
static int handle(void *context, const struct server_request *request, struct server_reply *reply)
{
    int result = obey(request->words, request->count, &reply->error);

    if (result)
        return result;
    reply->result = json_pack("{s[]}", "words");
    for (size_t i = 0; i < request->count; i++)
        json_array_append_new(json_object_get(reply->result, "words"), ipc_text(request->words[i]));
    return 0;
}

static void check_replies(int client)
{
    FILE *in = fdopen(client, "r");
    char *line = NULL;
    size_t room = 0;

    while (getline(&line, &room, in) > 0 && strchr(line, '\n')) {
        json_t *reply = json_loads(line, JSON_ALLOW_NUL, NULL);

        assert_true(json_is_string(json_object_get(reply, "status")));
        json_decref(reply);
    }
    free(line);
    fclose(in);
}

static void read_requests(struct bytes input)
{
    const struct path_text path = scratch_path("socket");
    struct event_base *events = event_base_new();
    int client = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    struct sockaddr_un address;
    struct server *server = NULL;
    struct error error;

    if (server_open(events, path.text, handle, NULL, &server, &error) ||
        ipc_address(path.text, &address, &error))
        fail_msg("%s", error.text);
    assert_int_equal(__real_connect(client, (const struct sockaddr *)&address, sizeof(address)), 0);
    assert_int_equal(write(client, input.at, input.length), input.length);
    shutdown(client, SHUT_WR);
    for (unsigned turn = 0; turn < SERVER_TURNS; turn++)
        event_base_loop(events, EVLOOP_NONBLOCK);
    server_close(server);
    event_base_free(events);
    check_replies(client);
    obey_no_more();
}

static const struct bytes *coming_reply;
static int replier;

/* Puts one end of a pair, which holds the reply already, in the place of the client's socket. */
int __wrap_connect(int descriptor, const struct sockaddr *address, socklen_t length)
{
    int pair[2];

    if (!coming_reply)
        return __real_connect(descriptor, address, length);
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), 0);
    replier = pair[1];
    assert_int_equal(write(replier, coming_reply->at, coming_reply->length), coming_reply->length);
    shutdown(replier, SHUT_WR);
    assert_int_equal(dup2(pair[0], descriptor), descriptor);
    return close(pair[0]);
}

/* As a central tuner, and as `record`. */
static void read_result(json_t *result)
{
    static struct tune_sample sample;
    struct error error = {""};
    struct record_report report;

    accepted(sample_from_json(json_object_get(result, "tune"), &sample, &error), &error);
    record_report_init(&report);
    if (accepted(record_report_add(&report, result, &error), &error) && report.data.summary)
        record_report_page_write(discard, &report);
    record_report_free(&report);
}

static void read_reply(struct bytes input)
{
    struct error error = {""};
    json_t *result = NULL;

    coming_reply = &input;
    if (accepted(ipc_call(scratch_path("socket").text, (const char *[]){"top"}, 1, 1000,
                          &(struct notifier){0}, &result, &error),
                 &error))
        read_result(result);
    coming_reply = NULL;
    json_decref(result);
    close(replier);
}

static void read_lines(const char *text, size_t length)
{
    static struct invocation invocation;
    Tokenizer *tokenizer = tok_init(NULL);
    struct error error = {""};
    size_t count;

    for (char **line = words_of(text, &count); *line; line++) {
        char *escaped = word_escaped(*line, strlen(*line)), *back = word_unquoted(escaped);

        assert_string_equal(back, *line);
        free(escaped);
        free(back);
        free(word_unquoted(*line));
        if (accepted(line_split(tokenizer, *line, &(struct client_options){0}, &invocation, &error),
                     &error))
            accepted(obey(invocation.words, invocation.count, &error), &error);
    }
    tok_end(tokenizer);
    obey_no_more();
}

/* The program ends at a NUL, and runs on the frame that follows. */
static void read_program(const char *text, size_t length)
{
    struct frame_filter filter = frame_filter_any();
    struct error error = {""};
    size_t start = min_u64(strlen(text) + 1, length);

    if (!accepted(frame_filter_load(&filter, text, &error), &error))
        return;

    struct rte_mbuf *frame = wires_frame((const uint8_t *)text + start, length - start, NULL);
    rig.live++;
    frame_filter_matches(&filter, 0, frame);
    wires_io().free(NULL, frame);
    free(filter.program);
}

const struct reader readers[] = {
    {'q', .bytes = read_requests},
    {'r', .bytes = read_reply},
    {'l', .text = read_lines},
    {'b', .text = read_program},
    {0},
};

static void seed_sample(void)
{
    static struct tune_sample sample = {
        .count = 1,
        .groups =
            {{{"host/10G/3"}, 3, 2, 10000000000, .start = {1000, 4000, 0.2, 0.125, .ecn = true}}},
        .length = TICKS_PER_MS,
    };
    json_t *reply = json_pack("{si ss s{so}}", "version", IPC_VERSION, "status", "ok", "result",
                              "tune", sample_to_json(&sample));
    struct setting_text line = {""};
    char *text = json_dumps(reply, JSON_COMPACT);

    APPEND(&line, "%s\n", text);
    seed_text('r', line.text);
    free(text);
    json_decref(reply);
}

void target_seeds(void)
{
    static const char program[] = "7,40 0 0 12,21 0 4 2048,177 0 0 14,72 0 0 16,52 0 0 3,22 0 0 0,"
                                  "6 0 0 0\0\2\0\0\0\0\1\2\0\0\0\0\2\x08\0\x41\0\0\0\0\0\x12\xb7";

    seed_text('q', "{\"version\":1,\"words\":[\"show\",\"ports\",\"\\u00e9\"]}\r\n"
                   "{\"version\":1,\"words\":[\"set\",\"priority 3\",\"ecn_min=5KB\"]}\n");
    seed_text('q', "{\"version\":2}\n\n[]\n{\"version\":1,\"words\":[\"events\",\"last=1\"]}");
    seed_text('r',
              "{\"version\":1,\"status\":\"more\",\"result\":{\"a\":[1]},\"warnings\":[\"w\"]}\n"
              "{\"version\":1,\"status\":\"ok\",\"result\":{\"a\":[2]}}\n");
    seed_text('r', "{\"version\":1,\"status\":\"invalid\",\"error\":\"why\"}\n");
    seed_text('r',
              "{\"version\":1,\"status\":\"ok\",\"result\":{\"summary\":{\"time_ns\":5},"
              "\"series\":{\"link\":\"a\",\"speed_bps\":1e9,\"rows\":[[0,5,1,2,3,4,5,6,7]]}}}\n");
    seed_sample();
    seed('b', program, sizeof(program));
    seed_text('l', "--json -t 5s --socket 'a b' show \"ports\" p\\0 # comment");
    seed_commands('l');
    teach("--timeout --all -- \\u0000 \\ud800 null true");
}
