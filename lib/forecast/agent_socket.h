/*
 * A process asks its host's agent from which address its QPs send, by any datagram to an abstract
 * UNIX socket. The answer is that address as text; a process with no QP gets none. No call waits.
 */
#pragma once

#include <sys/types.h>

#include "lib/net/address.h"

/* Each returns a socket, or -1 with errno. */
int agent_socket_listen(void);
int agent_socket_open(void);

/* Answers the questions that have come. `find` may return null. */
void agent_socket_serve(int fd, const struct ip_address *(*find)(void *context, pid_t process),
                        void *context);

/* Sets `*address` if an earlier question has been answered, and asks again. */
void agent_socket_ask(int fd, struct ip_address *address);
