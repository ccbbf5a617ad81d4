/* A small fabric, files in a scratch folder, and a simple network to carry the lab's traffic. */
#pragma once

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/text.h"
#include "tests/unit/unit.h"
#include "tools/lab/traffic/min_time.h"
#include "tools/lab/traffic/traffic.h"

/* Tests run in the build folder. */
#define SOURCE_ROOT "../"
#define SHARED_NS3 SOURCE_ROOT "../shared/ns3/"

/* Nodes 0 to 31 are hosts, eight to a leaf; 32 to 39 are switches. A byte lasts 8 ticks. */
#define HOSTS 32
#define LEAVES 4
#define HOST_BPS UINT64_C(100000000000)
#define BYTE_TICKS 8

static struct {
    char folder[64];
    char path[128];
    struct traffic_host hosts[HOSTS];
    uint64_t uplink_bps[LEAVES];
    struct traffic_spec spec;
    struct traffic *traffic;
    struct error error;
} rig;

static inline int rig_up(void **state)
{
    memset(&rig, 0, sizeof(rig));
    for (uint32_t i = 0; i < HOSTS; i++) {
        rig.hosts[i] = (struct traffic_host){i, i / (HOSTS / LEAVES), .speed_bps = HOST_BPS};
        rig.uplink_bps[rig.hosts[i].leaf] = 4 * HOST_BPS;
    }
    rig.spec = (struct traffic_spec){.seed = 1,
                                     .hosts = rig.hosts,
                                     .host_count = HOSTS,
                                     .node_count = HOSTS + 8,
                                     .uplink_bps = rig.uplink_bps,
                                     .leaf_count = LEAVES};
    snprintf(rig.folder, sizeof(rig.folder), "/tmp/rocesw-traffic-XXXXXX");
    return mkdtemp(rig.folder) ? 0 : -1;
}

static inline int remove_entry(const char *path, const struct stat *status, int type,
                               struct FTW *place)
{
    return remove(path);
}

static inline int rig_down(void **state)
{
    traffic_free(rig.traffic);
    return nftw(rig.folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

#define RIG_TEST(name) cmocka_unit_test_setup_teardown(name, rig_up, rig_down)

/* The path is good until the next call. */
static inline const char *write_file(const char *name, const char *text)
{
    snprintf(rig.path, sizeof(rig.path), "%s/%s", rig.folder, name);

    FILE *file = fopen(rig.path, "w");
    assert_non_null(file);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
    return rig.path;
}

/* Makes rig.traffic. The scenario is freed at once, to show that nothing points into it. */
static inline int try_scenario(const char *text)
{
    struct ini ini = {0};
    struct traffic_spec spec = rig.spec;
    char name[128];

    snprintf(name, sizeof(name), "%s/s.ini", rig.folder);
    assert_int_equal(
        ini_add(&ini, &(struct ini_source){.name = name, .text = text}, NULL, &rig.error), 0);
    spec.ini = &ini;
    traffic_free(rig.traffic);

    int result = traffic_create(&spec, &rig.traffic, &rig.error);
    ini_free(&ini);
    return result;
}

static inline void load_scenario(const char *text)
{
    if (try_scenario(text))
        fail_msg("%s", rig.error.text);
}

static inline void assert_error(int result, const char *part)
{
    if (result >= 0 || !strstr(rig.error.text, part))
        fail_msg("expected \"%s\", got \"%s\"", part, result < 0 ? rig.error.text : "no error");
}

static inline struct transfer take(void)
{
    struct transfer transfer = {0};
    tick_t time = traffic_next_time(rig.traffic);

    assert_false(time && time != TICK_NEVER && traffic_pop(rig.traffic, time - 1, &transfer));
    assert_true(traffic_pop(rig.traffic, time, &transfer));
    assert_int_equal(transfer.start, time);
    assert_int_not_equal(transfer.source, transfer.destination);
    return transfer;
}

static inline void finish(const struct transfer *transfer, tick_t now)
{
    traffic_delivered(rig.traffic, transfer, now);
    traffic_completed(rig.traffic, transfer, now);
}

static inline void assert_near(double value, double expected, double tolerance)
{
    if (!(value >= expected * (1 - tolerance) && value <= expected * (1 + tolerance)))
        fail_msg("%g is not within %g%% of %g", value, 100 * tolerance, expected);
}

struct carried {
    struct transfer transfer;
    tick_t delivered;
};

/* Each host sends one transfer at a time. Data and ACKs then take its `latency` to arrive. */
struct network {
    tick_t latency[HOSTS];
    tick_t busy_until[HOSTS];
    struct carried *log; /* by id; the caller frees it */
    uint32_t count;
};

static inline tick_t carry(struct network *network, const struct transfer *transfer)
{
    tick_t *busy_until = &network->busy_until[transfer->source];

    *busy_until = max_u64(*busy_until, transfer->start) + transfer->bytes * BYTE_TICKS;
    return *busy_until + network->latency[transfer->source];
}

/* Runs all of rig.traffic, checking what holds for any traffic. Returns when it ended. */
static inline tick_t run_network(struct network *network)
{
    struct min_time events; /* a transfer's delivery, then its completion */
    uint32_t total = (uint32_t)traffic_transfer_count(rig.traffic);
    double progress = 0;
    tick_t now = 0;

    network->log = calloc(total, sizeof(*network->log));
    assert_int_equal(min_time_init(&events, 2 * total, &rig.error), 0);
    while (!traffic_finished(rig.traffic)) {
        struct min_time_entry event = min_time_first(&events);
        tick_t next = min_u64(event.time, traffic_next_time(rig.traffic));

        assert_in_range(next, now, TICK_NEVER - 1);
        now = next;
        if (now < event.time) {
            struct transfer transfer = take();
            tick_t arrival = carry(network, &transfer);

            assert_in_range(network->count, 0, total - 1);
            assert_int_equal(transfer.id, network->count);
            min_time_set(&events, 2 * network->count, arrival);
            min_time_set(&events, 2 * network->count + 1,
                         arrival + network->latency[transfer.source]);
            network->log[network->count++] = (struct carried){transfer, arrival};
            continue;
        }
        min_time_set(&events, event.item, TICK_NEVER);
        (event.item % 2 ? traffic_completed : traffic_delivered)(
            rig.traffic, &network->log[event.item / 2].transfer, now);
        assert_true(traffic_progress(rig.traffic) >= progress);
        progress = traffic_progress(rig.traffic);
    }
    assert_true(progress == 1);
    assert_int_equal(traffic_next_time(rig.traffic), TICK_NEVER);
    min_time_free(&events);
    return now;
}
