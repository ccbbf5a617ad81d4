/*
 * A tap for each routed interface, on which the kernel sends and receives that interface's control
 * frames. The slow path owns the taps. For the control thread.
 */
#pragma once

#include <net/if.h>

#include <event2/event.h>

#include "control/kernel/netlink.h"
#include "dataplane/cpu/msg_ring.h"
#include "dataplane/portset.h"

struct tap {
    struct taps *all;
    int fd;
    struct event *readable;
    uint16_t interface;
    char name[IF_NAMESIZE];
    bool broken; /* the user has deleted it */
    /* The values last set in the kernel. */
    bool carrier;
    uint32_t mtu;
    struct interface_config l3;
    /* Frames. */
    uint64_t to_kernel;
    uint64_t from_kernel;
    uint64_t withheld; /* forwarded by the kernel, or needless */
    uint64_t lost;     /* in either direction: the tap was down, or the worker's ring full */
};

/* Set the first five, and zero the rest. */
struct taps {
    struct sw *sw;
    struct event_base *events;
    const struct notifier *log;
    const struct netns *netns;
    struct netlink *netlink;
    struct portset slow_path_ports; /* the ports that the kernel may send on */
    bool any_broken;
    struct tap *of[INTERFACES];
    uint32_t indexes[INTERFACES]; /* of their links, or 0 */
};

/* Under `slow_path = auto`, ports that are files or null devices get none, nor VLANs of them. */
bool tap_is_wanted(const struct config *config, unsigned interface);

/* Makes the taps match the switch's configuration. It does all it can, and gives the last error. */
int taps_apply(struct taps *taps, struct error *error);
void taps_close(struct taps *taps);

/* Gives each tap its interface's carrier. True if any changed. */
bool taps_follow_links(struct taps *taps);

/* Hands a frame to the kernel, if its interface has a tap. */
void taps_deliver(struct taps *taps, const struct msg *msg);

/* Reads what the kernel sends on a tap. A libevent callback. */
void tap_read(evutil_socket_t fd, short what, void *argument);
