/*
 * The running fabric: switches and hosts, joined by wires, on one virtual clock.
 *
 * A sender hands over a frame as it starts. The wire serialises it behind the frame in progress,
 * and the receiver gets it when its last bit has arrived.
 *
 * Nothing crosses a cable in less than the lookahead, so within a window of that length no switch
 * can affect another. Hosts and timers, which the traffic ties together, go through each window in
 * the order of time. Then each switch goes through it alone, with its state in the cache.
 */
#pragma once

#include "dataplane/switch.h"
#include "lib/net/pfc.h"
#include "lib/random.h"
#include "tools/lab/engine/frames.h"
#include "tools/lab/engine/link_capture.h"
#include "tools/lab/fabric/fabric.h"

/* Where a wire ends. Those of a node lie together, by port. */
struct rx_end {
    struct lab_frame *first, *last; /* on their way to a switch */
    tick_t first_at;                /* or TICK_NEVER */
    tick_t dead_until;              /* frames that arrive by then are lost */
    uint32_t wire;
    bool has_errors;
};

/* One direction of a cable. Its index is the fabric's number for the end that sends. */
struct wire {
    _Alignas(CACHE_LINE) pace_t pace;
    tick_t delay;
    tick_t free_at;
    uint64_t bytes;
    uint32_t peak_queue_bytes; /* of its sender, for whoever samples it to reset */
    uint32_t receiver;         /* a node */
    struct rx_end *rx_end;
    tick_t *receiver_due; /* null if that is a host */
    struct link_capture
        *capture; /* the same for both directions, or null; closed with the network */
};

struct wire_losses {
    uint64_t down;
    uint64_t errors;
    uint64_t ring_full;   /* at a polled switch */
    uint64_t host_buffer; /* at a host */
};

/* Each field is explained in scenario.c. */
struct io_settings {
    bool polled;
    uint64_t rx_ring, tx_ring;
    tick_t poll_interval;
    tick_t gap, gap_interval;
};

/* A node at work: it has a host or a switch. */
struct station {
    struct sim_event wake; /* a switch's is only a time, and is not in the wheel */
    struct network *network;
    const uint32_t *ends; /* by port */
    struct rx_end *rx_ends;
    struct host *host;
    struct sw *sw;
    struct host_buffer *buffer;   /* a host's, or null */
    struct polled_switch *polled; /* a switch's, or null */
    uint8_t priorities;           /* of its latest frames, as a guess at the next */
};

/* Anything else that happens at a time. */
struct timer {
    struct sim_event event;
    void (*fire)(void *context);
    void *context;
    bool ignores_switches; /* so they need not be brought up to its time */
};

struct network {
    const struct fabric *fabric;
    struct station *stations; /* by node */
    struct wire *wires;
    struct rx_end *rx_ends;
    tick_t *switches_due; /* by switch: its next arrival or wake */
    tick_t lookahead;
    struct io_settings io; /* set before the switches are added */
    tick_t now;
    tick_t settled_at;          /* every node has been through all that was due before this */
    tick_t switch_now;          /* of the switch that is being stepped */
    struct wire_losses *losses; /* by wire */
    uint32_t *cuts;             /* by link: it is up while this is 0 */
    struct frame_pool pool;
    struct random random;
    uint64_t events;
    bool halted; /* network_run returns after the event in hand */
    int failure; /* the first, with its cause in `error` */
    struct error error;
    struct timer_wheel wheel;
};

/* `fabric` must outlive it. Release it whether or not this fails. */
int network_init(struct network *network, const struct fabric *fabric, uint64_t seed,
                 struct error *error);
void network_release(struct network *network);

/* Every node needs one of these before the run. The first takes `config`, even if it fails. */
int network_add_switch(struct network *network, uint32_t node, struct config *config,
                       struct error *error);
int network_add_host(struct network *network, uint32_t node, const struct host_spec *spec,
                     struct error *error);

/*
 * Takes events until it is halted, or to the end of the window in which it has taken `limit`.
 * Some timer must always be set.
 */
void network_run(struct network *network, uint64_t limit);

/* If `result` is a failure, halts the run for good. Says whether it was. */
bool network_check(struct network *network, int result, const struct error *error);

/* Has a node look for work, after something was posted to it or changed in it. */
void network_wake(struct network *network, uint32_t node);

/*
 * Cuts a cable, or mends one cut. The frames on it are lost, and the switches at its ends know at
 * once.
 */
void network_set_link(struct network *network, uint32_t link, bool up);

/* Puts a frame from network->pool on a wire. */
void network_send(struct network *network, uint32_t end, struct lab_frame *frame);

/* Sends a PFC frame from a host. */
void network_send_pfc(struct network *network, uint32_t end, const struct pfc_message *message);

static inline tick_t network_now(const struct network *network)
{
    return network->now;
}

void timer_init(struct timer *timer, void (*fire)(void *context), void *context);

/* It fires once, at `at` or now if that has passed. TICK_NEVER cancels it. */
void timer_set(struct network *network, struct timer *timer, tick_t at);
