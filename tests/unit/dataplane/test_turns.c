/* Announced jobs that take turns on too few uplinks. */
#include "tests/rig/scenarios.h"

/* Each job fills the only uplink of both leaves. */
#define JOB(name, hosts, phases)                                                                   \
    "[job " #name "]\nhosts = " hosts "\nchunks = 16\nphases = " phases "\n"
#define FABRIC LEAVES(2, 1) "speed = %s\n[forecast]\nenabled = yes\n%s\n"

/* Runs to the end, and returns the longest time for which any host of leaf0 sent nothing though
 * paused. */
static tick_t longest_pause(tick_t duration, tick_t sample)
{
    const struct sw *sw = fabric_switch("leaf0");
    tick_t longest = 0, lengths[2] = {0};
    uint64_t xons[2] = {0};

    for (tick_t at = 0; at < duration; at += sample) {
        fabric_run(sample);
        for (unsigned i = 0; i < 2; i++) {
            const struct port *port = &sw->ports[fabric_port(sw, i ? "host1" : "host0")];

            lengths[i] = port->pausing && port->counters.queues[3].xon_sent == xons[i]
                             ? lengths[i] + sample
                             : 0;
            xons[i] = port->counters.queues[3].xon_sent;
            longest = max_u64(longest, lengths[i]);
        }
    }
    end_whole();
    return longest;
}

static tick_t first_end(void)
{
    tick_t ends[2] = {0};

    for (size_t i = 0; i < fabric.results.flow_count; i++) {
        const struct flow_result *flow = &fabric.results.flows[i];

        ends[flow->source % 2] = max_u64(ends[flow->source % 2], flow->start + flow->duration);
    }
    return min_u64(ends[0], ends[1]);
}

static void collectives_of_100_ms_take_turns_with_pauses_of_2_ms_at_most(void **state)
{
    for (unsigned on = 0; on < 2; on++) {
        fabric_open(FABRIC JOB(a, "0, 4", "all_reduce 120MB")
                        JOB(b, "1, 5", "all_reduce 120MB") "[nic]\nack_timeout = 8ms\n",
                    "10G", on ? "" : "take_turns = no");
        assert_in_range(longest_pause(190 * MS, 100 * US), on * MS, 2 * MS);
        assert_in_range(first_end(), on ? 97 * MS : 180 * MS, on ? 110 * MS : 205 * MS);
        assert_true(fabric.results.end < 205 * MS);
    }
}

/* The two short jobs never leave the link free. */
static void a_long_collective_is_not_starved_by_a_stream_of_short_ones(void **state)
{
    fabric_open(FABRIC JOB(a, "0, 4", "all_reduce 20MB")
                    JOB(b, "1, 5", "all_reduce 8MB") "iterations = 12\n" JOB(
                        c, "3, 7", "all_reduce 8MB") "iterations = 12\n",
                "100G", "");
    end_whole();
    assert_true(first_end() < 9 * MS); /* alone it takes 1.6 ms, and the others 16 ms */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FABRIC_TEST(collectives_of_100_ms_take_turns_with_pauses_of_2_ms_at_most),
        FABRIC_TEST(a_long_collective_is_not_starved_by_a_stream_of_short_ones),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
