/*
 * In one turn of the event loop a client gets at most one read, one answer and one write, and it
 * is not read from while a reply waits for it. So clients take turns, and each holds at most one
 * line of input and one reply. Bufferevents are not used because their writes raise SIGPIPE.
 */
#include "control/api/server.h"

#include <errno.h>
#include <event2/buffer.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <unistd.h>

#include "control/api/server_limits.h"
#include "control/api/server_socket.h"
#include "lib/api/ipc.h"

struct server_client {
    TAILQ_ENTRY(server_client) link;
    struct server *server;
    int descriptor;
    struct event *readable, *writable;
    struct evbuffer *input, *output;
    struct reply_cursor cursor; /* in the reply to the first line of input */
    bool skipping;              /* the rest of a line that was refused as too long */
    bool deferred;              /* the handler has deferred that reply */
    bool ended;                 /* the client has closed its side */
};

struct server {
    struct event_base *events;
    struct server_socket listener;
    struct event *accept_event, *retry;
    request_handler *handler;
    void *context;
    TAILQ_HEAD(, server_client) clients; /* the longest idle first */
    unsigned client_count;
};

static void free_event(struct event *event)
{
    if (event)
        event_free(event);
}

static void drop_client(struct server *server, struct server_client *client)
{
    TAILQ_REMOVE(&server->clients, client, link);
    server->client_count--;
    reply_cursor_release(&client->cursor);
    free_event(client->readable);
    free_event(client->writable);
    if (client->input)
        evbuffer_free(client->input);
    if (client->output)
        evbuffer_free(client->output);
    close(client->descriptor);
    free(client);
}

static void limit_unread_replies(struct server *server, const struct server_client *spared)
{
    size_t unread_bytes = 0;

    for (struct server_client *client = TAILQ_FIRST(&server->clients); client;
         client = TAILQ_NEXT(client, link)) {
        if (client != spared)
            unread_bytes += evbuffer_get_length(client->output);
    }
    for (struct server_client *client = TAILQ_FIRST(&server->clients), *next;
         client && unread_bytes > SERVER_MAX_UNREAD_BYTES; client = next) {
        size_t held_bytes = evbuffer_get_length(client->output);

        next = TAILQ_NEXT(client, link);
        if (held_bytes && client != spared) {
            unread_bytes -= held_bytes;
            drop_client(server, client);
        }
    }
}

static int queue_line(void *output, const char *line, size_t length)
{
    return evbuffer_add(output, line, length) ? -ENOMEM : 0;
}

static int handle_request(struct server_client *client, const char *line, size_t length)
{
    struct server *server = client->server;
    struct server_reply reply = {.warnings = json_array(), .cursor = client->cursor};
    struct ipc_request request;
    int result = ipc_request_parse(line, length, &request, &reply.error);

    reply.cursor.more = false;
    if (!result) {
        result = server->handler(server->context,
                                 &(struct server_request){request.words, request.count}, &reply);
        ipc_request_free(&request);
    }
    client->deferred = !result && reply.deferred;
    reply.cursor.more |= client->deferred;
    if (!result && !client->deferred) {
        result = (reply.cursor.more ? ipc_write_part : ipc_write_result)(
            reply.result, reply.warnings, queue_line, client->output);
        if (result) {
            evbuffer_drain(client->output, evbuffer_get_length(client->output));
            error_set(&reply.error, -result, "cannot send the reply: %s", strerror(-result));
        }
    }
    if (result || !reply.cursor.more)
        reply_cursor_release(&reply.cursor);
    client->cursor = reply.cursor;
    if (result)
        result =
            ipc_write_failure(result, &reply.error, reply.warnings, queue_line, client->output);
    json_decref(reply.result);
    json_decref(reply.warnings);
    limit_unread_replies(server, client);
    return result;
}

/* The length of the first line with its newline, or 0 if the line is incomplete. */
static size_t first_line_length(const struct server_client *client)
{
    ssize_t end = evbuffer_search_eol(client->input, NULL, NULL, EVBUFFER_EOL_LF).pos;

    if (end >= 0)
        return (size_t)end + 1;
    return client->ended ? evbuffer_get_length(client->input) : 0;
}

static bool is_blank(const char *line, size_t length)
{
    while (length && line[length - 1] && strchr(" \t\r\n", line[length - 1]))
        length--;
    return !length;
}

static int take_line(struct server_client *client)
{
    size_t length = first_line_length(client), held = evbuffer_get_length(client->input);
    bool too_long = length ? length > IPC_MAX_LINE_BYTES : held >= IPC_MAX_LINE_BYTES;
    int result = 0;

    if (too_long && !client->skipping) {
        struct error error;

        result = error_set(&error, EINVAL, "a request has at most %d bytes", IPC_MAX_LINE_BYTES);
        result = ipc_write_failure(result, &error, NULL, queue_line, client->output);
    }
    if (too_long || client->skipping) {
        client->skipping = !length;
        length = length ? length : held;
    } else if (length) {
        const char *line = (const char *)evbuffer_pullup(client->input, (ssize_t)length);

        if (!line)
            return -ENOMEM;
        if (!is_blank(line, length))
            result = handle_request(client, line, length);
    }
    if (!client->cursor.more)
        evbuffer_drain(client->input, length);
    return result;
}

static int receive(struct server_client *client)
{
    int received = evbuffer_read(client->input, client->descriptor, -1);

    client->ended = !received;
    return received >= 0 || errno == EAGAIN || errno == EINTR ? 0 : -errno;
}

static int transmit(struct server_client *client)
{
    struct evbuffer_iovec part;

    if (!evbuffer_get_length(client->output) ||
        evbuffer_peek(client->output, -1, NULL, &part, 1) < 1)
        return 0;

    ssize_t sent = send(client->descriptor, part.iov_base, part.iov_len, MSG_NOSIGNAL);
    if (sent < 0)
        return errno == EAGAIN || errno == EINTR ? 0 : -errno;
    return evbuffer_drain(client->output, (size_t)sent);
}

/*
 * Returns false if nothing is left to wait for. A buffered request waits until the socket is
 * writable.
 */
static bool wait_for_client(struct server_client *client)
{
    bool has_work = evbuffer_get_length(client->output) || first_line_length(client);

    if (client->deferred)
        return true;
    if (!has_work && client->ended)
        return false;
    return !event_add(has_work ? client->writable : client->readable, NULL);
}

static void serve_client(evutil_socket_t descriptor, short what, void *context)
{
    struct server_client *client = context;
    struct server *server = client->server;
    int result = what & EV_READ ? receive(client) : 0;

    (void)descriptor;
    TAILQ_REMOVE(&server->clients, client, link);
    TAILQ_INSERT_TAIL(&server->clients, client, link);
    if (!result && !evbuffer_get_length(client->output))
        result = take_line(client);
    if (!result)
        result = transmit(client);
    if (result || !wait_for_client(client))
        drop_client(server, client);
}

static void add_client(struct server *server, int descriptor)
{
    struct server_client *client = malloc(sizeof(*client));

    if (!client) {
        close(descriptor);
        return;
    }
    *client = (struct server_client){
        .server = server,
        .descriptor = descriptor,
        .readable = event_new(server->events, descriptor, EV_READ, serve_client, client),
        .writable = event_new(server->events, descriptor, EV_WRITE, serve_client, client),
        .input = evbuffer_new(),
        .output = evbuffer_new(),
    };
    TAILQ_INSERT_TAIL(&server->clients, client, link);
    server->client_count++;
    if (!client->readable || !client->writable || !client->input || !client->output ||
        !wait_for_client(client))
        drop_client(server, client);
}

/*
 * Accepts one client in each turn of the event loop, so that in a burst of connections each is
 * answered before later ones could evict it.
 */
static void accept_client(evutil_socket_t listener, short what, void *context)
{
    static const struct timeval retry_after = {.tv_usec = 100000};
    struct server *server = context;
    int descriptor = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    (void)what;
    if (descriptor >= 0) {
        add_client(server, descriptor);
        /*
         * Evict the longest idle client: refusing new ones would let stuck clients lock everyone
         * out.
         */
        if (server->client_count > SERVER_MAX_CLIENTS)
            drop_client(server, TAILQ_FIRST(&server->clients));
    } else if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) {
        /* Out of descriptors or memory. The socket stays readable, so the loop would spin. */
        if (!event_add(server->retry, &retry_after))
            event_del(server->accept_event);
    }
}

static void resume_accepting(evutil_socket_t unused, short what, void *context)
{
    struct server *server = context;

    (void)unused;
    (void)what;
    event_add(server->accept_event, NULL);
}

int server_open(struct event_base *events, const char *path, request_handler *handler,
                void *context, struct server **server, struct error *error)
{
    struct server *made = malloc(sizeof(*made));
    if (!made)
        return error_no_memory(error);

    *made = (struct server){.events = events, .handler = handler, .context = context};
    TAILQ_INIT(&made->clients);

    int result = server_socket_open(path, &made->listener, error);
    if (!result) {
        made->accept_event =
            event_new(events, made->listener.descriptor, EV_READ | EV_PERSIST, accept_client, made);
        made->retry = evtimer_new(events, resume_accepting, made);
        if (!made->accept_event || !made->retry || event_add(made->accept_event, NULL))
            result = error_no_memory(error);
    }
    if (result)
        server_close(made);
    else
        *server = made;
    return result;
}

void server_resume(struct server *server)
{
    for (struct server_client *client = TAILQ_FIRST(&server->clients), *next; client;
         client = next) {
        bool was_deferred = client->deferred;

        next = TAILQ_NEXT(client, link);
        client->deferred = false;
        if (was_deferred && !wait_for_client(client))
            drop_client(server, client);
    }
}

void server_close(struct server *server)
{
    if (!server)
        return;
    for (struct server_client *client = TAILQ_FIRST(&server->clients), *next; client;
         client = next) {
        next = TAILQ_NEXT(client, link);
        drop_client(server, client);
    }
    free_event(server->accept_event);
    free_event(server->retry);
    server_socket_close(&server->listener);
    free(server);
}
