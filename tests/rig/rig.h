/*
 * One switch on a virtual clock, with a peer on each port that sends at the wire's speed and obeys
 * PFC. Whatever a test is about, the rig fails it if a frame leaves changed where it may not be or
 * out of order, if frames do not balance, or if anything is still held after draining.
 */
#pragma once

#include "tests/unit/unit.h"

#include "control/pfc_watchdog.h"
#include "dataplane/stats/stats.h"
#include "tests/rig/frames.h"

#define RIG_PORTS 12
#define RIG_FLOWS 96
#define ENDLESS UINT64_MAX
#define US TICKS_PER_US
#define MS TICKS_PER_MS

/* By default priority 3 is lossless and 1 is lossy. */
#define LOSSLESS_DSCP 26
#define LOSSY_DSCP 8

struct flow {
    struct frame_spec frame;
    uint64_t count;      /* still to send; rig_inject needs none */
    unsigned percent;    /* of the wire; 0 for all of it */
    unsigned max_length; /* if set, each length is drawn from frame.length up to this */
    /* Kept by the rig. */
    tick_t next_at;
    uint64_t sent, delivered, delivered_wire_bytes, marked;
    uint32_t next_psn[RIG_PORTS];
};

struct record {
    tick_t at;
    const struct flow *flow; /* null for a raw frame */
    uint32_t psn;
    unsigned length;
    bool marked;
};

struct pfc_record {
    tick_t at;
    unsigned type;
    unsigned enabled;
    unsigned quanta[PRIORITIES];
};

struct test_frame;

struct peer {
    /* For the test to set. */
    bool ignores_pfc;
    uint64_t pause_bps; /* if not 0, it counts quanta at this speed */
    tick_t reaction;    /* from a PFC frame's end to when it starts no more frames */
    uint8_t refuses;    /* priorities of which its device takes nothing */
    uint64_t accepts;   /* frames that its device will still take */
    struct {
        unsigned enabled, quanta;
        tick_t period, next_at, until;
    } storm;

    /* What it got. */
    struct record *records;
    size_t record_count;
    struct pfc_record *pfcs;
    size_t pfc_count;
    unsigned hellos;
    uint8_t last[LONGEST_TEST_FRAME]; /* the last data frame */
    unsigned last_length;
    uint64_t tx_bursts; /* calls in which its device took frames */

    /* The rig's own. */
    size_t pfcs_obeyed;
    tick_t paused_until[PRIORITIES];
    tick_t sends_at, hears_at;
    unsigned turn;
    struct test_frame *first_in_flight, *last_in_flight;
};

struct rig {
    struct sw *sw;
    struct watchdog watchdog;
    tick_t now;
    struct peer peers[RIG_PORTS];
    struct flow flows[RIG_FLOWS];
    unsigned flow_count;
    struct random random;
    tick_t lag;      /* each worker looks only now and then, up to this far apart */
    uint64_t memory; /* frames that may exist at once, if not 0 */
    uint64_t live;   /* frames that the switch holds */
    uint64_t most_live;
    struct round *rounds; /* by worker, after rig_polled */
    tick_t stalled_until; /* those do not run before this */
    bool bridged;
    bool allows_faults; /* frames may leave changed, or out of order */
    /* If set, it is shown each data frame that leaves, with the PSN that the frame was made with.
     */
    void (*observe)(unsigned port, struct rte_mbuf *frame, uint32_t psn);
    unsigned warnings;
    tick_t due[MAX_WORKERS], control_due;
};

extern struct rig rig;

/* Ports p0, p1... at 10G, routed to hosts 0, 1... or bridged; then `settings`, as in a file. */
void rig_routed(unsigned ports, const char *settings, ...) PRINTF_LIKE(2, 3);
void rig_bridged(unsigned ports, const char *settings, ...) PRINTF_LIKE(2, 3);

/* Routed, with a tap on each port. The test plays control: it reads punts, and calls rig_learn. */
void rig_with_slow_path(unsigned ports, const char *settings, ...) PRINTF_LIKE(2, 3);

/* Routed, on devices like this one, with workers that run the daemon's rounds. */
void rig_polled(struct port_device_info device, unsigned ports, const char *settings, ...)
    PRINTF_LIKE(3, 4);

/* The kernel's neighbours are now those hosts N whose bit is set, in both families. */
void rig_learn(unsigned hosts);

/* Stops all traffic, releases every port, and checks that the switch is empty and balances. */
void rig_drain(void);
void rig_stop(void);
int rig_teardown(void **state);
#define RIG_TEST(test) cmocka_unit_test_teardown(test, rig_teardown)

/* The words after `set`. rig_try_set returns the result, where rig_set asserts success. */
void rig_set(const char *words, ...) PRINTF_LIKE(1, 2);
int rig_try_set(const char *words, struct error *error);
void rig_link(unsigned port, bool up);
void rig_clear(void);
void rig_attach(struct instrument *instrument);
void rig_detach(struct instrument *instrument);

struct flow *rig_flow(struct flow flow);
void rig_run(tick_t duration);

/* These reach the switch at once, whatever is paused. */
void rig_inject(struct flow *flow, unsigned count);
void rig_inject_burst(struct flow *flow, unsigned count);
void rig_inject_raw(unsigned port, const uint8_t *bytes, unsigned length);
void rig_inject_frame(struct frame_spec spec);

/* Hands frames to the port's worker in bursts of `burst`. No worker polls until the next rig_run.
 */
void rig_receive(unsigned port, struct rte_mbuf **frames, unsigned count, unsigned burst);
void rig_pause(unsigned port, unsigned enabled, unsigned quanta);

/* The peer renews a full pause often enough that it never lapses. */
void rig_storm(unsigned port, unsigned enabled, tick_t duration);

/* Whether the last PFC frame that named this priority paused it. */
bool rig_is_pausing(unsigned port, unsigned priority);
uint64_t rig_drops(enum drop_reason reason);
uint64_t rig_all_drops(void);
void rig_audit(void);

static inline struct flow *rig_simple_flow(unsigned from, unsigned to, unsigned dscp,
                                           unsigned length, uint64_t count)
{
    return rig_flow((struct flow){
        .frame = {.from = from, .to = to, .length = length, .dscp = dscp, .ecn = ECT0},
        .count = count});
}

static inline struct queue_counters rig_queue(unsigned port, unsigned priority)
{
    return port_stats_read(rig.sw, port).out.queues[priority];
}

static inline struct occupancy rig_cells(unsigned port, unsigned group)
{
    return pg_stats_read(rig.sw, port, group).held[CELLS];
}

static inline const struct buffer_profile *rig_plan(void)
{
    return rig.sw->tables->profile;
}

#define assert_near(value, expected, percent)                                                      \
    assert_in_range(value, (uint64_t)((double)(expected) * (100 - (percent)) / 100),               \
                    (uint64_t)((double)(expected) * (100 + (percent)) / 100))
