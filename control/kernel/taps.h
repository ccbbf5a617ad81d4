/*
 * A tap for each routed interface, on which the kernel sends and receives that interface's control
 * frames. The slow path owns the taps. For the control thread.
 */
#pragma once

#include <event2/event.h>

#include "control/kernel/tap_setup.h"
#include "control/loop/background.h"
#include "dataplane/cpu/msg_ring.h"
#include "dataplane/portset.h"

struct tap {
    struct taps *all;
    int fd;
    struct event *readable;
    uint16_t interface;
    char name[IF_NAMESIZE];
    bool broken;                  /* the user has deleted it */
    struct tap_settings settings; /* as last set in the kernel */
    uint32_t seen_addresses;      /* a bit for each of those that the kernel has since reported */
    bool has_warned;              /* of a link on or over it that the switch does not follow */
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
    bool are_stale;  /* set it when the configuration has changed, or a tap is broken */
    bool any_failed; /* since they were last stale, so one that is wanted may be missing */
    struct tap *of[INTERFACES];
    uint32_t indexes[INTERFACES]; /* of their links, or 0 */
    struct tap_change *changes;   /* those under way, or null */
    size_t change_count;
    struct background work;
};

/* Under `slow_path = auto`, ports that are files or null devices get none, nor VLANs of them. */
bool tap_is_wanted(const struct config *config, unsigned interface);

/*
 * Begins to make the taps match the switch's configuration and links, and returns false if they do.
 * Otherwise the netlink sockets are in use until taps_end_changes.
 */
bool taps_begin_changes(struct taps *taps, bool on_thread);

static inline bool taps_are_changing(const struct taps *taps)
{
    return taps->changes;
}

/* Waits for `work`, unless it is done. The changes do all they can, and this gives the last error.
 */
int taps_end_changes(struct taps *taps, struct error *error);

/*
 * Reduces the links of an export to what an operator has changed, and warns of what the switch
 * cannot follow. The kernel's cache must be as it was exported.
 */
void taps_find_overrides(struct taps *taps, struct kernel_routes *exported);

/* They may not be changing. */
void taps_close(struct taps *taps);

/* The interface whose tap is this link, or NO_INTERFACE. */
unsigned taps_interface_of(const struct taps *taps, const struct config *config, uint32_t index);

/* Hands a frame to the kernel, if its interface has a tap. */
void taps_deliver(struct taps *taps, const struct msg *msg);

/* Reads what the kernel sends on a tap. A libevent callback. */
void tap_read(evutil_socket_t fd, short what, void *argument);
