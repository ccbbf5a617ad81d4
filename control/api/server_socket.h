/*
 * Creates and removes the control socket's file. The server owns the struct, on the control thread.
 */
#pragma once

#include <sys/stat.h>
#include <sys/un.h>

#include "lib/error.h"

struct server_socket {
    int descriptor; /* listening, and not blocking */
    struct sockaddr_un address;
    struct stat file;      /* to tell our socket from one that has replaced it */
    size_t first_made_end; /* the length of the path of the topmost folder that we made, or 0 */
};

/* Fails with -EADDRINUSE if a live program has the path, and -ENOTSOCK if another file has. */
int server_socket_open(const char *path, struct server_socket *listener, struct error *error);

/* Removes the socket, and the folders that were made for it if they are empty. */
void server_socket_close(struct server_socket *listener);
