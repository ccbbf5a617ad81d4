#include "dataplane/io/netdev/veth.h"

#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "dataplane/io/netdev/ethtool.h"

#define NAMED_NAMESPACES "/run/netns"

/* Finds the namespace among those that `ip netns` has named. */
static void find_namespace(struct veth_peer *peer, int id)
{
    DIR *directory = opendir(NAMED_NAMESPACES);
    const struct dirent *entry;

    if (!directory)
        return;
    while (peer->namespace_fd < 0 && (entry = readdir(directory))) {
        int fd = openat(dirfd(directory), entry->d_name, O_RDONLY | O_CLOEXEC);

        if (fd < 0)
            continue;
        if (link_namespace_id(fd) == id) {
            peer->namespace_fd = fd;
            snprintf(peer->prefix, sizeof(peer->prefix), "ip netns exec %s ", entry->d_name);
        } else {
            close(fd);
        }
    }
    closedir(directory);
}

/* Runs on a thread of its own, so that no thread has to return from the peer's namespace. */
static void *read_offloads(void *argument)
{
    struct veth_peer *peer = argument;
    const char *name = peer->link.name;

    if (peer->namespace_fd >= 0 && setns(peer->namespace_fd, CLONE_NEWNET) < 0)
        return NULL;

    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return NULL;
    peer->seen = true;
    peer->offloads = ethtool_feature(fd, name, "tx-checksum-ip-generic") ||
                     ethtool_feature(fd, name, "tx-tcp-segmentation");
    peer->offloads_tags = ethtool_feature(fd, name, "tx-vlan-hw-insert");
    close(fd);
    return NULL;
}

bool veth_find_peer(const struct linux_link *ours, struct veth_peer *peer)
{
    bool here = ours->peer_namespace == LINK_OWN_NAMESPACE;
    pthread_t thread;

    *peer = (struct veth_peer){.namespace_fd = -1};
    if (ours->kind != LINK_VETH ||
        link_get(ours->peer_index, ours->peer_namespace, &peer->link) < 0)
        return false;
    if (!here)
        find_namespace(peer, ours->peer_namespace);
    if ((here || peer->namespace_fd >= 0) && !pthread_create(&thread, NULL, read_offloads, peer))
        pthread_join(thread, NULL);
    if (peer->namespace_fd >= 0)
        close(peer->namespace_fd);
    /* A peer with ARP off is another switch's port: no kernel sends through it. */
    if (peer->link.flags & IFF_NOARP)
        peer->offloads = peer->offloads_tags = false;
    return true;
}
