/*
 * Random bursts through every kind of port. A burst must end exactly as its frames would one by
 * one. Single frames take the same stages, so a model also says how each undamaged frame must end.
 */
#include <inttypes.h>
#include <stdio.h>

#include "dataplane/cpu/punt.h"
#include "dataplane/paths/paths.h"
#include "dataplane/pipeline/rx_burst.h"
#include "tests/rig/seeds.h"
#include "tests/rig/wires.h"

#define PORTS 6
#define FABRIC_PORT 0 /* a route leads through it, so it accepts OAM */
#define PCP_PORT 5    /* it trusts PCP, and the others DSCP */
#define BURSTS 100
#define USUAL_SEEDS 48
#define HAS_TAG 0x10000

/* A VLAN's router has the gateway MAC of the VLAN's first host. */
#define FIRST_HOST_OF(vlan) ((vlan) / 10 * 16)

#define SETTINGS                                                                                   \
    "[switch]\ncores = %s\nneighbor_wait = 1ms\n[qps]\ncapacity = %u\n"                            \
    "[port p0]\nmtu = 3000\n[port p1]\nmtu = 1500\n"                                               \
    "[port p2]\nspeed = 10G\nmtu = 4200\nvlan = 10\n"                                              \
    "[port p3]\nspeed = 10G\nmtu = 1500\nvlan = 20\n"                                              \
    "[port p4]\nspeed = 10G\nmtu = 4200\nvlan = none\ntrunk = 10, 20\n"                            \
    "[port p5]\nspeed = 10G\nmtu = 4200\nvlan = 20\ntrunk = 10\ntrust = pcp\n"                     \
    "[vlan 10]\naddress = 10.0.16.1/20, fd00:10::1/28\nmac = 02:00:00:00:10:01\n"                  \
    "[vlan 20]\naddress = 10.0.32.1/20, fd00:20::1/28\nmac = 02:00:00:00:20:01\n"                  \
    "[routes]\n10.0.9.0/24 = 10.0.0.2\nfd00:9::/64 = fd00::2\n"                                    \
    "[neighbors]\n10.0.1.2 =\nfd00:1::2 =\n%s"

/* SETTINGS again, for the model. */
static const struct {
    unsigned mtu, untagged_vlan;
    bool routed, carries[2]; /* VLANs 10 and 20 */
} ports[PORTS] = {
    {3000, 0, .routed = true},
    {1500, 0, .routed = true},
    {4200, 10, .carries = {true, false}},
    {1500, 20, .carries = {false, true}},
    {4200, 0, .carries = {true, true}},
    {4200, 20, .carries = {true, true}},
};

#define SILENT PORTS         /* in place of a port: the host never sends, so it is flooded to */
#define NO_ROUTE (PORTS + 1) /* likewise */
#define RESOLVED_HOST 1      /* the one neighbour that comes and goes */

static const struct host {
    unsigned number, port, vlan;
} hosts[] = {
    {0, 0, 0},   {9, 0, 0},        {1, 1, 0},        {16, 2, 10},       {17, 2, 10},
    {18, 4, 10}, {19, 5, 10},      {32, 3, 20},      {33, 4, 20},       {34, 4, 20},
    {35, 5, 20}, {20, SILENT, 10}, {36, SILENT, 20}, {99, NO_ROUTE, 0},
};

/* The one way in which a frame differs from plain RoCE. */
enum variant {
    NOT_ROCE,
    WITH_OPTIONS,
    PADDED,
    LONG,
    LAST_TTL,
    BAD_CHECKSUM,
    FOREIGN_VLAN,
    GROUP_SOURCE,
    UNKNOWN_MAC,
    ARP_REQUEST,
    LINK_LOCAL,
    PFC,
    OAM_ECHO,
    DAMAGED, /* in one bit, or cut short */
    PLAIN,
};

struct sent_frame {
    const struct host *from, *to;
    struct frame_spec spec;
    enum variant variant;
    /* What the model expects. */
    enum verdict verdict;
    enum drop_reason reason;
    unsigned priority;
    unsigned egress_ports;
    unsigned tags[PORTS]; /* HAS_TAG and the tag, or 0 */
    /* What happened. */
    unsigned reached_ports;
};

/* All that must be the same for any size of burst. */
struct outcome {
    uint64_t queue_digests[PORTS][PRIORITIES];
    uint64_t punt_digest, qp_digest;
    struct port_stats ports[PORTS];
    struct worker_counters workers[2];
};

static struct {
    struct random random;
    struct sent_frame frames[BURST];
    unsigned count;
    bool is_resolved; /* RESOLVED_HOST */
    struct outcome outcome;
} run;

/* Frames of all runs, by the model's verdict or by where they were found waiting. */
static uint64_t met[VERDICT_END_OF_BURST];

static unsigned roll(unsigned bound)
{
    return (unsigned)random_below(&run.random, bound);
}

static const struct host *draw_host_at(unsigned port)
{
    const struct host *host;

    do
        host = &hosts[roll(ARRAY_SIZE(hosts))];
    while (host->port != port);
    return host;
}

/* Changes each property of the frame with odds of one in `odds`, so that bursts have runs. */
static void redraw(struct sent_frame *frame, unsigned port, unsigned odds)
{
    static const unsigned dscps[] = {0, LOSSY_DSCP, LOSSLESS_DSCP, LOSSLESS_DSCP, 34, 48};
    static const unsigned opcodes[] = {0x06, 0x07, 0x07, 0x0a, 0x11, 0x81, 0xb1, 0xfe};
    struct frame_spec *spec = &frame->spec;

    if (!roll(odds) || !frame->from)
        frame->from = draw_host_at(port);
    if (!roll(odds) || !frame->to)
        frame->to = &hosts[roll(ARRAY_SIZE(hosts))];
    if (!roll(odds))
        spec->dscp = dscps[roll(ARRAY_SIZE(dscps))];
    if (!roll(odds))
        spec->opcode = opcodes[roll(ARRAY_SIZE(opcodes))];
    if (!roll(odds))
        spec->ipv6 = roll(2);
    if (!roll(odds))
        spec->qp = roll(3);
    if (!roll(odds)) {
        spec->tagged = roll(2);
        spec->tag = roll(16) << 12;
    }

    unsigned vlan = frame->from->vlan;
    bool needs_vid = vlan != ports[port].untagged_vlan;
    spec->tagged |= needs_vid;
    spec->tag = (spec->tag & 0xf000) | (needs_vid || spec->tag & 0x2000 ? vlan : 0);
    spec->from = frame->from->number;
    spec->to = frame->to->number;
    spec->bridged = vlan && vlan == frame->to->vlan;
    spec->length = 130 + roll(600);
    spec->ecn = roll(4);
    spec->ttl = 2 + roll(254);
    spec->syndrome = roll(2) * 0x60;
}

static void vary_spec(struct sent_frame *frame)
{
    struct frame_spec *spec = &frame->spec;
    enum variant variant = frame->variant;

    spec->ipv6 &= variant != WITH_OPTIONS && variant != BAD_CHECKSUM;
    spec->udp_port = variant == NOT_ROCE ? 4790 : variant == OAM_ECHO ? 47910 : 0;
    spec->option_bytes = variant == WITH_OPTIONS ? 4 + 4 * roll(10) : 0;
    spec->padding_bytes = variant == PADDED ? 1 + roll(20) : 0;
    if (variant == LONG)
        spec->length = ports[roll(PORTS)].mtu + 13 + roll(7);
    if (variant == LAST_TTL)
        spec->ttl = 1;
    if (variant == FOREIGN_VLAN) {
        spec->tagged = true;
        spec->tag = 30;
    }
    if (variant == ARP_REQUEST)
        spec->length = spec->tagged ? 46 : 42;
}

static struct rte_mbuf *build(const struct sent_frame *frame, uint32_t index)
{
    static const uint8_t echo[] = {'R', 'S', 'W', '1', OAM_PROBE, 1, 0xff};
    struct frame_spec spec = frame->spec;
    uint8_t bytes[LONGEST_TEST_FRAME];
    unsigned length = spec.length;

    spec.length = (unsigned)max_u64(length, 100);
    spec.psn = index;
    build_frame(bytes, &spec);
    if (!spec.bridged)
        bytes[4] =
            (uint8_t)(frame->from->vlan ? FIRST_HOST_OF(frame->from->vlan) : frame->from->port);

    uint8_t *ip = bytes + l3_offset(bytes);
    switch (frame->variant) {
    case BAD_CHECKSUM:
        ip[10] ^= 0x10;
        break;
    case GROUP_SOURCE:
        bytes[6] |= 1;
        break;
    case UNKNOWN_MAC:
        bytes[3] = 0xee;
        break;
    case ARP_REQUEST:
        memset(bytes, 0xff, 6);
        memcpy(ip - 2, (uint8_t[]){0x08, 0x06}, 2);
        break;
    case LINK_LOCAL:
        memcpy(bytes, (uint8_t[]){0x01, 0x80, 0xc2, 0, 0, 0x0e}, 6);
        break;
    case PFC:
        length = build_pfc(bytes, spec.from, roll(256), roll(100));
        break;
    case OAM_ECHO:
        memcpy(ip + (spec.ipv6 ? 48 : 28), echo, sizeof(echo));
        break;
    case DAMAGED:
        /* The MACs are spared, since one bit can turn a host's MAC into another host's. */
        bytes[12 + roll(spec.ipv6 ? 66 : 46)] ^= (uint8_t)(1U << roll(8));
        if (!spec.ipv6 && roll(2))
            seal_ipv4(ip);
        length = roll(3) ? length : 1 + roll(90);
        break;
    default:
        break;
    }
    return wires_numbered_frame(bytes, length, index);
}

static unsigned l3_bytes_of(const struct sent_frame *frame)
{
    return frame->spec.length - (frame->spec.tagged ? 18 : 14);
}

static enum verdict expect_drop(struct sent_frame *frame, enum verdict verdict,
                                enum drop_reason reason)
{
    frame->reason = reason;
    return verdict;
}

/* For a frame that is to leave in `vlan`, by `port` or, if that is SILENT, by flooding. */
static enum verdict expect_bridged(struct sent_frame *frame, unsigned vlan, unsigned port,
                                   bool routed)
{
    const struct frame_spec *spec = &frame->spec;
    unsigned service = spec->tagged && !routed ? spec->tag & 0xf000 : frame->priority << 13;

    if (port == frame->from->port && !routed)
        return expect_drop(frame, VERDICT_DROP, DROP_SAME_PORT);
    for (unsigned each = 0; each < PORTS; each++) {
        bool floods = ports[each].carries[vlan == 20] && (routed || each != frame->from->port);

        if (port == SILENT ? !floods : port != each)
            continue;
        if (l3_bytes_of(frame) > ports[each].mtu)
            frame->reason = DROP_MTU;
        else
            frame->egress_ports |= 1U << each;
        frame->tags[each] = ports[each].untagged_vlan == vlan ? 0 : HAS_TAG | service | vlan;
    }
    return port == SILENT ? VERDICT_FLOOD : frame->egress_ports ? VERDICT_BRIDGE : VERDICT_DROP;
}

static enum verdict expect_routed(struct sent_frame *frame)
{
    const struct host *to = frame->to;

    if (frame->variant == BAD_CHECKSUM)
        return expect_drop(frame, VERDICT_DROP, DROP_CHECKSUM);
    if (frame->variant == OAM_ECHO && frame->from->port != FABRIC_PORT)
        return expect_drop(frame, VERDICT_DROP, DROP_STRAY_OAM);
    if (to->port == NO_ROUTE)
        return expect_drop(frame, VERDICT_REJECT, DROP_NO_ROUTE);
    if (frame->variant == OAM_ECHO && to->number != 9) /* which is behind another router */
        return VERDICT_CONSUME_OAM;
    if (frame->variant == LAST_TTL)
        return expect_drop(frame, VERDICT_REJECT, DROP_TTL);
    if (to->vlan)
        return expect_bridged(frame, to->vlan, to->port, true);
    if (l3_bytes_of(frame) > ports[to->port].mtu)
        return expect_drop(frame, VERDICT_REJECT, DROP_MTU);
    frame->egress_ports = 1U << to->port;
    return VERDICT_ROUTE;
}

/* Sets what must become of an undamaged frame, and returns its last verdict. */
static enum verdict expect(struct sent_frame *frame)
{
    const struct frame_spec *spec = &frame->spec;
    const unsigned port = frame->from->port, vlan = frame->from->vlan;
    const enum variant variant = frame->variant;

    frame->priority = port != PCP_PORT && variant != ARP_REQUEST ? spec->dscp / 8
                      : spec->tagged                             ? spec->tag >> 13
                                                                 : 0;
    if (variant == PFC)
        return VERDICT_CONSUME_MAC_CONTROL;
    if (l3_bytes_of(frame) > ports[port].mtu)
        return expect_drop(frame, VERDICT_DROP, DROP_TOO_LONG);
    if (variant == FOREIGN_VLAN)
        return expect_drop(frame, VERDICT_DROP, DROP_VLAN);
    if (variant == LINK_LOCAL || (variant == ARP_REQUEST && ports[port].routed))
        return VERDICT_PUNT;
    if (ports[port].routed)
        return variant == UNKNOWN_MAC ? expect_drop(frame, VERDICT_DROP, DROP_OTHER_MAC)
                                      : expect_routed(frame);
    if (variant == GROUP_SOURCE)
        return expect_drop(frame, VERDICT_DROP, DROP_BAD_SOURCE);
    if (variant == UNKNOWN_MAC || variant == ARP_REQUEST)
        return expect_bridged(frame, vlan, SILENT, false);
    return spec->bridged ? expect_bridged(frame, vlan, frame->to->port, false)
                         : expect_routed(frame);
}

static uint64_t digest_of(uint64_t digest, const void *bytes, size_t length)
{
    for (size_t at = 0; at < length; at++)
        digest = digest * 257 + ((const uint8_t *)bytes)[at];
    return mix64(digest + length);
}

static bool is_same_qp(const struct sent_frame *a, const struct sent_frame *b)
{
    return a->from == b->from && a->to == b->to && a->priority == b->priority &&
           a->spec.qp == b->spec.qp && a->spec.ipv6 == b->spec.ipv6 && a->variant == PLAIN &&
           b->variant == PLAIN;
}

static void observe(unsigned port, struct rte_mbuf *mbuf, uint32_t index)
{
    const uint8_t *data = frame_data(mbuf);
    unsigned priority = meta_of(mbuf)->priority;
    uint64_t *digest = &run.outcome.queue_digests[port][priority];
    struct sent_frame *frame = &run.frames[index];

    /* The rig itself checks that the payload is unchanged. */
    *digest = digest_of(*digest + mbuf->pkt_len, data, min_u64(mbuf->pkt_len, 80));
    assert_false(frame->reached_ports >> port & 1);
    frame->reached_ports |= 1U << port;
    if (frame->variant == DAMAGED)
        return;
    assert_int_equal(priority, frame->priority);
    assert_int_equal(l3_offset(data) == 18 ? HAS_TAG | word_at(data + 14) : 0, frame->tags[port]);
    for (const struct sent_frame *later = frame + 1; later < run.frames + run.count; later++)
        assert_false(is_same_qp(frame, later) && later->reached_ports >> port & 1);
}

static void digest_punt(void *context, const struct msg *msg)
{
    uint64_t digest = run.outcome.punt_digest + msg->kind;

    run.outcome.punt_digest =
        digest_of(digest, msg->bytes, msg->kind == PUNT_RESOLVE ? 0 : msg->length);
}

/* With no far leaf to send a marker to, each fence opens again at the next poll. */
static void fence_some_qps(struct worker *worker)
{
    for (struct qp *qp = worker->qps.entries; qp < worker->qps.entries + worker->qps.touched; qp++)
        if (qp->hop_id && !roll(4))
            fence_start(worker, qp, &(struct hop){.id = qp->hop_id}, PATH_CONGESTED);
}

/* A frame whose address was damaged may wait for a neighbour until the switch gives up. */
static void run_until_empty(void)
{
    for (tick_t wait = 50 * US; wait == 50 * US || rig.live; wait *= 2) {
        assert_in_range(wait, 0, 10 * MS);
        rig_run(wait);
    }
    while (punt_collect(rig.sw, digest_punt, NULL))
        ;
}

/* Checks a burst's egress ports and, if no frame of it was damaged, its counters. */
static void assert_as_expected(unsigned port, struct ingress_counters expected)
{
    const struct ingress_counters counted = port_stats_read(rig.sw, port).in;
    bool damaged = false;

    for (const struct sent_frame *frame = run.frames; frame < run.frames + run.count; frame++) {
        damaged |= frame->variant == DAMAGED;
        if (frame->variant == DAMAGED)
            continue;
        assert_int_equal(frame->reached_ports, frame->egress_ports);
        met[frame->verdict]++;
        if (frame->reason != DROP_NONE)
            expected.drops[frame->reason]++;
        expected.flooded += frame->verdict == VERDICT_FLOOD;
        expected.consumed += frame->verdict >= VERDICT_PUNT;
    }
    assert_int_equal(counted.frames, expected.frames + run.count);
    if (damaged)
        return;
    assert_int_equal(counted.flooded, expected.flooded);
    assert_int_equal(counted.consumed, expected.consumed);
    for (unsigned reason = 0; reason < DROP_REASONS; reason++)
        if (counted.drops[reason] != expected.drops[reason])
            fail_msg("%" PRIu64 " drops for %s, not %" PRIu64, counted.drops[reason],
                     drop_labels[reason].name, expected.drops[reason]);
}

/* Sends run.frames in at `port`, in bursts of at most `burst`, and checks how they end. */
static void send_frames(unsigned port, unsigned burst)
{
    const struct ingress_counters before = port_stats_read(rig.sw, port).in;
    const struct worker *worker = sw_worker(rig.sw, rig.sw->owners[port]);
    struct rte_mbuf *mbufs[BURST];

    for (unsigned i = 0; i < run.count; i++) {
        struct sent_frame *frame = &run.frames[i];

        vary_spec(frame);
        frame->reason = DROP_NONE;
        frame->verdict = expect(frame);
        mbufs[i] = build(frame, i);
    }
    rig_receive(port, mbufs, run.count, burst);
    met[VERDICT_WAIT_FENCE] += worker->paths->fences.frames;
    met[VERDICT_WAIT_NEIGHBOR] += worker->neigh_queues->frames;
    if (!run.is_resolved)
        rig_learn(1U << RESOLVED_HOST);
    run.is_resolved = true;
    run_until_empty();
    assert_as_expected(port, before);
}

static void send_random_burst(unsigned burst)
{
    static const unsigned odds[] = {1, 6, 40};
    const unsigned port = roll(PORTS), change_odds = odds[roll(ARRAY_SIZE(odds))];
    const unsigned variants = roll(2) ? DAMAGED : PLAIN, variant_odds = odds[1 + roll(2)] / 2;
    struct sent_frame frame = {0};

    if (!roll(6)) {
        rig_learn(0);
        run.is_resolved = false;
    }
    if (!roll(6))
        fence_some_qps(sw_worker(rig.sw, rig.sw->owners[port]));
    run.count = roll(4) ? 1 + roll(BURST) : BURST;
    for (unsigned i = 0; i < run.count; i++) {
        redraw(&frame, port, i ? change_odds : 1);
        run.frames[i] = frame;
        run.frames[i].variant = roll(variant_odds)                  ? PLAIN
                                : variants == PLAIN && roll(2) == 0 ? DAMAGED
                                                                    : roll(variants);
    }
    send_frames(port, burst);
}

/* Starts the switch, and has it learn the MAC of every host that is not silent. */
static void start(uint64_t seed)
{
    char neighbors[1024] = "";

    for (const struct host *host = hosts; host < hosts + ARRAY_SIZE(hosts); host++)
        if (host->vlan)
            snprintf(neighbors + strlen(neighbors), sizeof(neighbors) - strlen(neighbors),
                     "10.0.%u.2 = 02:00:00:00:%02x:02\nfd00:%x::2 = 02:00:00:00:%02x:02\n",
                     host->number, host->number, host->number, host->number);
    rig_with_slow_path(2, SETTINGS, seed % 2 ? "0" : "0,0", seed % 3 ? 4096 : 64, neighbors);
    rig.observe = observe;
    memset(&run, 0, sizeof(run));
    run.random.state = mix64(seed);
    for (const struct host *host = hosts; host->port < PORTS; host++) {
        run.count = 1;
        run.frames[0] = (struct sent_frame){
            .from = host,
            .to = host,
            .spec = {.from = host->number, .tagged = true, .tag = host->vlan},
            .variant = ARP_REQUEST,
        };
        send_frames(host->port, 1);
    }
}

static struct outcome outcome_of(uint64_t seed, unsigned burst)
{
    struct outcome *outcome = &run.outcome;

    start(seed);
    for (unsigned n = 0; n < BURSTS; n++)
        send_random_burst(burst);
    for (unsigned port = 0; port < PORTS; port++)
        outcome->ports[port] = port_stats_read(rig.sw, port);
    for (unsigned index = 0; index < rig.sw->worker_count; index++) {
        const struct worker *worker = sw_worker(rig.sw, index);

        outcome->workers[index] = worker->counters;
        for (uint32_t n = 0; n < worker->qps.touched; n++) {
            const struct qp *qp = &worker->qps.entries[n];
            const uint64_t fields[] = {qp->key.addresses, qp->key.rest, qp->frames,    qp->bytes,
                                       qp->cnps,          qp->naks,     qp->last_seen, qp->egress,
                                       qp->hop_id,        qp->review_in};

            outcome->qp_digest = digest_of(outcome->qp_digest, fields, sizeof(fields));
        }
    }
    rig_teardown(NULL);
    return *outcome;
}

static void a_burst_ends_as_its_frames_would_one_by_one(void **state)
{
    uint64_t handed_over = 0, untracked = 0;

    while (next_seed(USUAL_SEEDS)) {
        const struct outcome singly = outcome_of(current_seed, 1);
        const struct outcome whole = outcome_of(current_seed, BURST);

        assert_memory_equal(singly.queue_digests, whole.queue_digests, sizeof(whole.queue_digests));
        assert_memory_equal(singly.ports, whole.ports, sizeof(whole.ports));
        assert_memory_equal(singly.workers, whole.workers, sizeof(whole.workers));
        assert_int_equal(singly.punt_digest, whole.punt_digest);
        assert_int_equal(singly.qp_digest, whole.qp_digest);
        handed_over += whole.workers[0].handed_over;
        untracked += whole.workers[0].untracked_frames;
    }
    if (seed_count(USUAL_SEEDS) < USUAL_SEEDS)
        return;
    assert_true(handed_over && untracked);
    for (unsigned verdict = 0; verdict < ARRAY_SIZE(met); verdict++)
        if (!met[verdict])
            fail_msg("no frame had verdict %u", verdict);
}

static int report_seed(void **state)
{
    tell_failed_seed();
    rig.observe = NULL;
    return rig_teardown(state);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_burst_ends_as_its_frames_would_one_by_one, report_seed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
