#include "dataplane/io/memif/peer.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static bool is_on_a_file(int fd, bool we_called)
{
    struct sockaddr_un server = {0};
    socklen_t length = sizeof(server);
    int status = we_called ? getpeername(fd, (struct sockaddr *)&server, &length)
                           : getsockname(fd, (struct sockaddr *)&server, &length);

    return status == 0 && server.sun_path[0];
}

static bool has_further_group(int fd, gid_t wanted)
{
    socklen_t bytes = 0;
    bool found = false;

    if (getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &bytes) == 0 || errno != ERANGE)
        return false;

    gid_t *groups = malloc(bytes);
    if (groups && getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups, &bytes) == 0)
        for (size_t i = 0; i < bytes / sizeof(*groups); i++)
            found |= groups[i] == wanted;
    free(groups);
    return found;
}

bool peer_is_trusted(int fd, bool we_called)
{
    struct ucred peer;
    socklen_t length = sizeof(peer);

    if (is_on_a_file(fd, we_called))
        return true;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &length) < 0)
        return false;
    return peer.uid == 0 || peer.uid == geteuid() || peer.gid == getegid() ||
           has_further_group(fd, getegid()) || (we_called && group_member(peer.gid));
}
