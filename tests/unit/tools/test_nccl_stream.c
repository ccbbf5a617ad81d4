/* How the NCCL plug-in learns a step from one peer's transfers. */
#include "tests/unit/unit.h"

#include <string.h>

#include "lib/random.h"
#include "lib/util.h"
#include "tools/nccl/stream.h"

#define MS UINT64_C(1000000)
#define CHANNELS 4

static struct stream stream;
static struct stream_forecast heard[STREAM_HISTORY]; /* as a switch would have them */
static uint64_t now_ns, sent, told;

static int reset(void **state)
{
    memset(&stream, 0, sizeof(stream));
    memset(heard, 0, sizeof(heard));
    now_ns = sent = told = 0;
    return 0;
}

/* Returns whether it had been forecast, to the byte and to within `tolerance_ns`. */
static bool send_after(uint64_t gap_ns, uint64_t bytes, uint64_t tolerance_ns)
{
    const struct stream_forecast before = heard[sent % STREAM_HISTORY];
    struct stream_forecast out[STREAM_MOST_AHEAD];
    struct stream_transfer *ops[CHANNELS];

    now_ns += gap_ns;
    for (unsigned i = 0; i < CHANNELS; i++)
        ops[i] = stream_begin_op(&stream, sent);
    for (unsigned i = 0; i < CHANNELS; i++) {
        stream_end_op(ops[i], bytes / CHANNELS, now_ns, now_ns + MS);

        const unsigned count = stream_forecast(&stream, now_ns + MS, out);
        assert_true(!count || i == CHANNELS - 1);
        for (unsigned n = 0; n < count; n++)
            heard[out[n].number % STREAM_HISTORY] = out[n];
        told += count;
    }
    return before.number == sent++ && before.bytes == bytes &&
           before.start_ns + tolerance_ns >= now_ns && before.start_ns <= now_ns + tolerance_ns;
}

/* Alike buckets after a long computation, which is the case that is hardest to tell from a lag
 * of 1. */
static unsigned run_step(struct random *random, unsigned buckets, uint64_t bytes)
{
    unsigned missed = 0;

    for (unsigned i = 0; i < buckets; i++) {
        const uint64_t usual = i ? 4 * MS : 100 * MS;

        missed += !send_after(usual - usual / 10 + random_below(random, usual / 5), bytes,
                              i ? 4 * MS : 35 * MS);
    }
    return missed;
}

static void steps_of_any_length_are_forecast_from_the_fourth_on(void **state)
{
    static const unsigned lengths[] = {1, 2, 3, 7, 30, 200, STREAM_LONGEST_STEP};

    for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
        struct random random = {i};

        reset(NULL);
        for (unsigned step = 0; step < 12; step++) {
            const unsigned missed = run_step(&random, lengths[i], 1000000);

            assert_true(step < 3 || !missed);
        }
        assert_true(told < 5 * sent);
    }
}

static void a_new_step_replaces_one_that_has_long_been_learnt(void **state)
{
    struct random random = {1};

    for (unsigned step = 0; step < 500; step++)
        run_step(&random, 5, 1000000);
    send_after(60000 * MS, 64, 0);
    for (unsigned step = 0; step < 8; step++) {
        const unsigned missed = run_step(&random, 8, 4000000);

        assert_true(step < 3 || !missed);
    }
}

static void traffic_with_no_pattern_is_seldom_forecast(void **state)
{
    struct random random = {1};
    unsigned forecast = 0;

    for (unsigned i = 0; i < 2000; i++) {
        forecast +=
            heard[sent % STREAM_HISTORY].number == sent && heard[sent % STREAM_HISTORY].bytes;
        send_after(MS << random_below(&random, 8), UINT64_C(65536) << random_below(&random, 10), 0);
    }
    assert_true(forecast < 20);
}

static void queued_transfers_never_overwrite_the_history(void **state)
{
    uint64_t task = 0;

    while (stream_begin_op(&stream, task))
        task++;
    assert_in_range(task, 500, STREAM_HISTORY - STREAM_LONGEST_STEP - 2);
    assert_non_null(stream_begin_op(&stream, 0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(steps_of_any_length_are_forecast_from_the_fourth_on, reset),
        cmocka_unit_test_setup(a_new_step_replaces_one_that_has_long_been_learnt, reset),
        cmocka_unit_test_setup(traffic_with_no_pattern_is_seldom_forecast, reset),
        cmocka_unit_test_setup(queued_transfers_never_overwrite_the_history, reset),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
