/* The control protocol, from raw clients and from ipc_call(). */
#include "tests/unit/control/server_fixture.h"

#include <poll.h>
#include <pthread.h>
#include <stdbool.h>
#include <sys/resource.h>

#include "control/api/server_limits.h"

#define ASK(word) "{\"version\":1,\"words\":[\"" word "\"]}\n"
#define ECHO(word) "{\"version\":1,\"result\":{\"echo\":\"" word "\"},\"status\":\"ok\"}"
#define REPLACED "\xef\xbf\xbd"
#define MAX_TURNS 100000

static json_t *prepared; /* the answer to "prepared" */
static unsigned answered;
static unsigned cursors_held;

static void count_release(void *count)
{
    --*(unsigned *)count;
}

static int handle(void *context, const struct server_request *request, struct server_reply *reply)
{
    const char *word = request->count ? request->words[0] : "";

    answered++;
    if (!strcmp(word, "wrong"))
        return error_set(&reply->error, EINVAL, "no such thing");
    if (!strcmp(word, "broken")) {
        reply->result = json_object();
        return error_set(&reply->error, EIO, "cut in a character: \xc3");
    }
    if (!strcmp(word, "parts") || !strcmp(word, "half")) {
        unsigned char part = reply->cursor.position[0]++;

        if (!part) {
            cursors_held++;
            reply_cursor_hold(&reply->cursor, &cursors_held, count_release);
        }
        reply->cursor.more = part < 2;
        reply->result = json_pack("{s:[i]}", "rows", part);
        return part && !strcmp(word, "half") ? error_set(&reply->error, EIO, "no more") : 0;
    }
    if (!strcmp(word, "warn"))
        json_array_append_new(reply->warnings, ipc_text("careful \xff"));
    else if (!strcmp(word, "prepared"))
        reply->result = json_incref(prepared);
    else
        reply->result = json_pack("{s:s}", "echo", word);
    return 0;
}

static int start(void **state)
{
    answered = 0;
    prepared = NULL;
    return make_folder(state) || server_open(events, path, handle, NULL, &server, &error);
}

static int stop(void **state)
{
    json_decref(prepared);
    return remove_folder(state);
}

static int new_client(void)
{
    int client = open_socket(connect);

    assert_true(client >= 0);
    turn();
    return client;
}

static void send_bytes(int client, const char *bytes, size_t length)
{
    for (int turns = 0; length; turns++) {
        ssize_t sent = send(client, bytes, length, MSG_NOSIGNAL);

        assert_true(turns < MAX_TURNS && (sent > 0 || errno == EAGAIN));
        bytes += sent > 0 ? sent : 0;
        length -= sent > 0 ? (size_t)sent : 0;
        turn();
    }
}

static void send_text(int client, const char *text)
{
    send_bytes(client, text, strlen(text));
}

static const char *next_line(int client)
{
    static char line[IPC_MAX_LINE_BYTES + 1];
    size_t length = 0;

    for (int turns = 0; !length || line[length - 1] != '\n'; turns++) {
        ssize_t got = recv(client, line + length, IPC_MAX_LINE_BYTES - length, MSG_PEEK);

        assert_true(turns < MAX_TURNS && got != 0);
        if (got > 0) {
            const char *end = memchr(line + length, '\n', (size_t)got);

            got = recv(client, line + length, (size_t)(end ? end + 1 - (line + length) : got), 0);
            length += (size_t)got;
        }
        turn();
    }
    line[length - 1] = '\0';
    return line;
}

static void assert_line_has(int client, const char *part)
{
    const char *line = next_line(client);

    if (!strstr(line, part))
        fail_msg("no '%s' in: %.200s", part, line);
}

static bool was_dropped(int client)
{
    struct pollfd state = {.fd = client};

    return poll(&state, 1, 0) == 1 && (state.revents & POLLHUP);
}

static void assert_newcomer_is_served(void)
{
    int client = new_client();

    send_text(client, ASK("new"));
    assert_string_equal(next_line(client), ECHO("new"));
    close(client);
}

/* {"rows": [...]} of strings that are all one object, so that it costs little to make. */
static void prepare_rows(size_t count, size_t row_bytes)
{
    char *text = malloc(row_bytes);
    json_t *rows = json_array();
    json_t *row = text ? json_stringn(memset(text, 'x', row_bytes), row_bytes) : NULL;

    while (count--)
        json_array_append(rows, row);
    json_decref(prepared);
    prepared = json_pack("{s:o}", "rows", rows);
    json_decref(row);
    free(text);
}

struct call {
    const char *word;
    int status;
    json_t *result;
    struct error error, warning;
};

static void keep_warning(void *context, const char *text)
{
    error_set(context, 0, "%s", text);
}

static void *make_call(void *context)
{
    struct call *call = context;
    struct notifier warnings = {keep_warning, &call->warning};

    call->status = ipc_call(path, &call->word, 1, 120000, &warnings, &call->result, &call->error);
    return NULL;
}

static struct call call_with(const char *word)
{
    struct call call = {.word = word};
    pthread_t thread;

    assert_int_equal(pthread_create(&thread, NULL, make_call, &call), 0);
    while (pthread_tryjoin_np(thread, NULL)) {
        event_base_loopexit(events, &(struct timeval){.tv_usec = 1000});
        event_base_dispatch(events);
    }
    return call;
}

static void pipelined_requests_are_answered_in_order(void **state)
{
    int client = new_client();

    send_text(client, ASK("a") "\r\n" ASK("wrong") "{\"words\": [\"b\"], \"vers");
    send_text(client, "ion\": 1, \"later\": 0}\r\n{\"version\":1,\"words\":[\"unended\"]}");
    shutdown(client, SHUT_WR);
    assert_string_equal(next_line(client), ECHO("a"));
    assert_string_equal(next_line(client),
                        "{\"version\":1,\"error\":\"no such thing\",\"status\":\"invalid\"}");
    assert_string_equal(next_line(client), ECHO("b"));
    assert_string_equal(next_line(client), ECHO("unended"));
    assert_true(was_dropped(client));
    close(client);
}

static void a_bad_request_is_explained_and_the_next_is_served(void **state)
{
    const char *cases[][2] = {
        {"show ports\n", "not valid JSON"},
        {"\xff\xfe\n", "not valid JSON"},
        {ASK("a\\u0000b"), "not valid JSON"},
        {"[]\n", "a request is"},
        {"{\"words\":[]}\n", "a request is"},
        {"{\"version\":1,\"words\":\"show\"}\n", "a request is"},
        {"{\"version\":1,\"words\":[\"a\",2]}\n", "word 2"},
        {"{\"version\":2}\n", "not 2\",\"status\":\"failed\""},
    };
    int client = new_client();

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        send_text(client, cases[i][0]);
        assert_line_has(client, cases[i][1]);
    }
    assert_int_equal(answered, 0);
    send_text(client, ASK("a"));
    assert_string_equal(next_line(client), ECHO("a"));
    close(client);
}

static void a_line_past_the_cap_is_refused_once(void **state)
{
    static char blanks[3 * IPC_MAX_LINE_BYTES];
    const size_t room = IPC_MAX_LINE_BYTES - strlen(ASK("a"));
    int client = new_client();

    memset(blanks, ' ', sizeof(blanks));
    send_bytes(client, blanks, room);
    send_text(client, ASK("a"));
    assert_string_equal(next_line(client), ECHO("a"));

    send_bytes(client, blanks, room + 1);
    send_text(client, ASK("a"));
    assert_line_has(client, "at most 1048576 bytes");

    send_bytes(client, blanks, sizeof(blanks));
    assert_line_has(client, "at most 1048576 bytes");
    send_text(client, ASK("tail") ASK("b"));
    assert_string_equal(next_line(client), ECHO("b"));
    close(client);
}

static void a_long_result_arrives_whole(void **state)
{
    json_t *rows = json_array(), *routes = json_object();
    char key[32];

    for (int i = 0; i < 60000; i++) {
        snprintf(key, sizeof(key), "10.%d.%d.0/24", i >> 8, i & 255);
        json_object_set_new(routes, key, json_string("10.0.0.1"));
        json_array_append_new(rows, json_pack("{s:s, s:[i]}", "prefix", key, "hops", i));
    }
    prepared = json_pack("{s:{s:I, s:o, s:[], s:{}}, s:{s:o}, s:n}", "buffer", "size_bytes",
                         (json_int_t)INT64_MAX, "groups", rows, "none", "nothing", "config",
                         "routes", routes, "last");

    struct call call = call_with("prepared");
    assert_int_equal(call.status, 0);

    char *sent = json_dumps(prepared, 0), *received = json_dumps(call.result, 0);
    assert_true(sent && received && !strcmp(sent, received));
    free(sent);
    free(received);
    json_decref(call.result);
}

static void a_row_past_the_cap_fails_the_reply(void **state)
{
    prepare_rows(1, IPC_MAX_LINE_BYTES);

    struct call call = call_with("prepared");
    assert_int_equal(call.status, -EREMOTEIO);
    assert_null(call.result);
    assert_non_null(strstr(call.error.text, "cannot send the reply"));
}

static void text_that_is_not_utf8_breaks_no_reply(void **state)
{
    struct call call = call_with("broken");

    assert_int_equal(call.status, -EREMOTEIO);
    assert_string_equal(call.error.text, "cut in a character: " REPLACED);

    call = call_with("warn");
    assert_int_equal(call.status, 0);
    assert_string_equal(call.warning.text, "careful " REPLACED);
    json_decref(call.result);

    prepared =
        json_pack("{s:[{s:[o,i]}]}", "rows", "name", json_string_nocheck("\xe9t\xc3\xa9"), 7);
    json_object_set_new_nocheck(prepared, "\x80", json_true());

    int client = new_client();
    send_text(client, ASK("prepared"));
    assert_line_has(client, "[{\"name\":[\"" REPLACED "t\xc3\xa9\",7]}],\"" REPLACED "\":true}");
    close(client);
}

static void any_bytes_become_text_and_good_text_is_kept(void **state)
{
    static const unsigned char edges[] = {'a',  0x80, 0x8f, 0x90, 0x9f, 0xa0, 0xbf, 0xc0,
                                          0xc2, 0xe0, 0xed, 0xef, 0xf0, 0xf4, 0xf5};

    for (size_t code = 0; code < (size_t)15 * 15 * 15 * 15; code++) {
        char text[6] = "\xff";

        for (size_t i = 1, rest = code; i < 5; i++, rest /= ARRAY_SIZE(edges))
            text[i] = (char)edges[rest % ARRAY_SIZE(edges)];

        json_t *mended = ipc_text(text), *valid = json_string(text + 1);
        assert_non_null(mended);
        if (valid)
            assert_string_equal(json_string_value(mended) + strlen(REPLACED), text + 1);
        json_decref(mended);
        json_decref(valid);
    }
}

static void a_client_that_does_not_read_is_not_read_from(void **state)
{
    int stuck = new_client(), dawdler = new_client();

    prepare_rows(64, 32 << 10);
    send_text(dawdler, "{\"vers");
    for (int i = 0; i < 100; i++)
        send_text(stuck, ASK("prepared") ASK("prepared"));
    assert_int_equal(answered, 1);
    for (int i = 0; i < 8; i++)
        assert_line_has(stuck, "\"status\":\"more\"");
    assert_int_equal(answered, 1);
    assert_newcomer_is_served();

    /* Leaving in the middle of a reply would raise SIGPIPE, and end this program. */
    close(stuck);
    close(dawdler);
    assert_newcomer_is_served();
}

static void unread_replies_are_bounded(void **state)
{
    int stuck[4], idle = new_client();

    prepare_rows(SERVER_MAX_UNREAD_BYTES / 5 * 2 / 32768, 32768);
    for (size_t i = 0; i < ARRAY_SIZE(stuck); i++) {
        stuck[i] = new_client();
        send_text(stuck[i], ASK("prepared"));
        for (int turns = 0; turns < 10; turns++)
            turn();
    }
    for (size_t i = 0; i < ARRAY_SIZE(stuck); i++) {
        assert_int_equal(was_dropped(stuck[i]), i == 0);
        close(stuck[i]);
    }
    assert_false(was_dropped(idle));
    close(idle);
}

static void the_quietest_client_makes_room_for_a_new_one(void **state)
{
    int clients[SERVER_MAX_CLIENTS];

    for (size_t i = 0; i < ARRAY_SIZE(clients); i++)
        clients[i] = new_client();
    send_text(clients[0], ASK("a"));
    assert_newcomer_is_served();
    for (size_t i = 0; i < ARRAY_SIZE(clients); i++) {
        assert_int_equal(was_dropped(clients[i]), i == 1);
        close(clients[i]);
    }
}

static void a_crowd_past_the_limit_is_all_answered(void **state)
{
    int clients[2 * SERVER_MAX_CLIENTS];

    for (size_t i = 0; i < ARRAY_SIZE(clients); i++) {
        clients[i] = open_socket(connect);
        assert_true(write(clients[i], ASK("a"), strlen(ASK("a"))) > 0);
    }
    for (size_t i = 0; i < ARRAY_SIZE(clients); i++) {
        assert_string_equal(next_line(clients[i]), ECHO("a"));
        close(clients[i]);
    }
}

static void running_out_of_descriptors_pauses_accepting(void **state)
{
    int client = open_socket(connect);
    struct rlimit before;
    unsigned wakeups = 0;

    assert_true(write(client, ASK("a"), strlen(ASK("a"))) > 0);
    getrlimit(RLIMIT_NOFILE, &before);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, before.rlim_max});
    event_base_loopexit(events, &(struct timeval){.tv_usec = 50000});
    do
        event_base_loop(events, EVLOOP_ONCE);
    while (++wakeups < 100 && !event_base_got_exit(events));
    setrlimit(RLIMIT_NOFILE, &before);
    assert_in_range(wakeups, 1, 9);

    while (!answered)
        assert_int_equal(event_base_loop(events, EVLOOP_ONCE), 0);
    assert_string_equal(next_line(client), ECHO("a"));
    close(client);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start, stop)

static void a_result_in_parts_lets_the_loop_turn(void **state)
{
    int client = new_client();

    send_text(client, ASK("parts") ASK("half") ASK("parts"));
    assert_int_equal(answered, 1);
    assert_line_has(client, "[0]},\"status\":\"more\"");
    assert_line_has(client, "[1]},\"status\":\"more\"");
    assert_line_has(client, "[2]},\"status\":\"ok\"");
    assert_line_has(client, "[0]},\"status\":\"more\"");
    assert_line_has(client, "\"status\":\"failed\"");
    assert_line_has(client, "[0]},\"status\":\"more\"");
    close(client);
    assert_newcomer_is_served();
    assert_int_equal(cursors_held, 0); /* after a whole reply, a failure and a lost client */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(pipelined_requests_are_answered_in_order),
        TEST(a_bad_request_is_explained_and_the_next_is_served),
        TEST(a_line_past_the_cap_is_refused_once),
        TEST(a_long_result_arrives_whole),
        TEST(a_result_in_parts_lets_the_loop_turn),
        TEST(a_row_past_the_cap_fails_the_reply),
        TEST(text_that_is_not_utf8_breaks_no_reply),
        cmocka_unit_test(any_bytes_become_text_and_good_text_is_kept),
        TEST(a_client_that_does_not_read_is_not_read_from),
        TEST(unread_replies_are_bounded),
        TEST(the_quietest_client_makes_room_for_a_new_one),
        TEST(a_crowd_past_the_limit_is_all_answered),
        TEST(running_out_of_descriptors_pauses_accepting),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
