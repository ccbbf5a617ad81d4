/* A fabric of the lab for unit tests, with a hand on the signals that its switches send. */
#pragma once

#include "tests/unit/unit.h"

#include "dataplane/paths/paths.h"
#include "tools/lab/engine/network.h"
#include "tools/lab/lab.h"

#define US TICKS_PER_US
#define MS TICKS_PER_MS
#define LATE_SIGNALS 256

struct late_signal {
    struct timer timer;
    struct lab_frame *frame; /* or null */
    uint32_t end;
};

struct test_fabric {
    struct lab *lab;
    struct network *network;
    struct random random;
    struct results results; /* after fabric_run_out */

    /* For the test to set: what befalls a signal on each link, and a mask of the kinds it does. */
    double loss, lateness, doubling, mangling;
    tick_t latest;
    unsigned kinds;
    tick_t skew; /* how far ahead the clock of a leaf that echoes is */

    /* A port that silently loses this share of all that it sends. */
    const struct sw *leaky_switch;
    unsigned leaky_port;
    double leak;

    uint64_t *oam_bytes; /* by wire, with preamble and gap */
    uint64_t signals[OAM_KINDS];
    struct late_signal late[LATE_SIGNALS];
    struct timer overtime;

    /* If set, is shown each signal that a switch sends, and may change it. */
    void (*on_signal)(struct rte_mbuf *frame, const struct oam_msg *oam,
                      const struct flow_hdr *flow_hdr);

    /* If set, is shown each frame before a switch is handed it. */
    void (*on_receive)(const struct worker *reader, unsigned port, struct rte_mbuf *frame);
};

extern struct test_fabric fabric;

void fabric_open(const char *scenario, ...) PRINTF_LIKE(1, 2);

/* Fails unless the switches have been handed bursts of every size since the program started. */
void fabric_assert_all_burst_sizes(void);

void fabric_run(tick_t duration);

/* The same, even if the run is over. */
void fabric_run_on(tick_t duration);
void fabric_set(const char *words, ...) PRINTF_LIKE(1, 2);

/* As `rocesw set` on one switch, so also of its routes. */
void fabric_set_one(struct sw *sw, const char *words);

/* After any other change to it. */
void fabric_wake(const struct sw *sw);

/* Fails unless its books balance, and it is charged for just the frames that it holds. */
void fabric_assert_balance(const struct sw *sw);

/* Runs to the end, and fails unless every flow ended and the books of every switch balance.
 */
void fabric_run_out(void);
int fabric_close(void **state);
#define FABRIC_TEST(test) cmocka_unit_test_teardown(test, fabric_close)

struct sw *fabric_switch(const char *name);
struct sw *fabric_nth_switch(uint32_t n);
struct sw *fabric_any_switch(void);
unsigned fabric_port(const struct sw *sw, const char *name);
uint32_t fabric_port_end(const struct sw *sw, unsigned port);
unsigned fabric_priority(const struct sw *sw, const struct rte_mbuf *frame);

/* The node of the host that has an address, and of the one to which an IP frame goes. */
uint32_t fabric_host_at(const struct ip_address *address);
uint32_t fabric_destination(const struct rte_mbuf *frame);

struct worker_counters fabric_counters(void);
uint64_t fabric_drops(void);

/* Fills in the switch's QPs of priority 3 that have carried data, and returns how many there are.
 */
unsigned fabric_qps(const struct sw *sw, struct qp_view *views, unsigned most);
