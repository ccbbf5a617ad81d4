/*
 * The control socket. The server owns its clients and runs on the control thread's event loop, and
 * no client can block it.
 */
#pragma once

#include <event2/event.h>
#include <jansson.h>
#include <stdbool.h>

#include "lib/error.h"

struct server_request {
    const char *const *words; /* "show", "ports" */
    size_t count;
};

/*
 * A long result is made in parts, so that the event loop turns between them. While the handler
 * sets `more`, it gets the same request and cursor again, once the client has read the part.
 */
struct reply_cursor {
    bool more;
    unsigned char position[32];
    void *held; /* what the reply is made from, or null; released when the reply or client ends */
    void (*release)(void *held);
};

static inline void reply_cursor_hold(struct reply_cursor *cursor, void *held,
                                     void (*release)(void *held))
{
    cursor->held = held;
    cursor->release = release;
}

/* Leaves the cursor as for a new request. */
static inline void reply_cursor_release(struct reply_cursor *cursor)
{
    if (cursor->held)
        cursor->release(cursor->held);
    *cursor = (struct reply_cursor){0};
}

struct server_reply {
    json_t *result;   /* on success: an object such as {"ports": [...]}, which the server frees */
    json_t *warnings; /* an array of strings, made by the server */
    struct error error;
    struct reply_cursor cursor; /* zero for a new request */
    bool deferred; /* nothing is sent: the request and cursor come again after server_resume */
};

/* Returns 0, -EINVAL if the request was wrong (the CLI's status 2), or another negative errno. */
typedef int request_handler(void *context, const struct server_request *request,
                            struct server_reply *reply);

struct server;

/* Takes over a socket that a dead switch left, and refuses one that a live switch holds. */
int server_open(struct event_base *events, const char *path, request_handler *handler,
                void *context, struct server **server, struct error *error);

/* Passes every deferred request to the handler again, in the event loop's next turns. */
void server_resume(struct server *server);

/* Drops the clients and removes the socket. */
void server_close(struct server *server);
