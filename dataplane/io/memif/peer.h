/* Checks the peer of an abstract UNIX socket, which has no file permissions. Stateless. */
#pragma once

#include <stdbool.h>

/*
 * True for root, for our own user and for a member of our group, as on the control socket. If
 * `we_called`, also for a server whose group we are in. Always true on a socket that is a file.
 */
bool peer_is_trusted(int fd, bool we_called);
