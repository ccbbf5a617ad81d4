/* A folder of the test's own, and an event loop that the test turns by hand. */
#pragma once

#include "tests/unit/unit.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "control/api/server.h"
#include "lib/api/ipc.h"

static char folder[32], path[64];
static struct event_base *events;
static struct server *server;
static struct error error;

static inline int make_folder(void **state)
{
    snprintf(folder, sizeof(folder), "/tmp/rocesw-test-XXXXXX");
    events = event_base_new();
    server = NULL;
    if (!events || !mkdtemp(folder))
        return -1;
    snprintf(path, sizeof(path), "%s/s.sock", folder);
    return 0;
}

/* Fails if anything is left in it. */
static inline int remove_folder(void **state)
{
    server_close(server);
    event_base_free(events);
    return rmdir(folder);
}

static inline void turn(void)
{
    assert_true(event_base_loop(events, EVLOOP_ONCE | EVLOOP_NONBLOCK) >= 0);
}

/* A socket that has been through `action`, which is bind or connect; or -1. */
static inline int open_socket(__typeof__(connect) *action)
{
    int descriptor = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    struct sockaddr_un address;

    assert_int_equal(ipc_address(path, &address, &error), 0);
    if (!action(descriptor, (struct sockaddr *)&address, sizeof(address)))
        return descriptor;
    close(descriptor);
    return -1;
}
