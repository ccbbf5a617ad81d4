/* The receiver of forecast datagrams, when the wall clock is stepped. */
#include "tests/unit/unit.h"

#include <stdlib.h>

#include "lib/forecast/receiver.h"

#define S_NS UINT64_C(1000000000)
#define START_NS (1700000000 * S_NS)

static struct receiver *receiver;
static uint64_t clock_ns;
static tick_t now;

static void ignore(void *context, const struct forecast *forecast)
{
}

static int start(void **state)
{
    receiver = calloc(1, sizeof(*receiver));
    receiver->sink.forecast = ignore;
    receiver->rate = 1000000000;
    receiver->max_age_ns = 10 * S_NS;
    clock_ns = START_NS;
    now = 5 * TICKS_PER_S;
    receiver_start(receiver, clock_ns, now, S_NS);
    return 0;
}

static int stop(void **state)
{
    free(receiver);
    return 0;
}

static void pass(unsigned seconds)
{
    clock_ns += seconds * S_NS;
    now += seconds * TICKS_PER_S;
}

static enum datagram_verdict hear(uint64_t sender, uint64_t sequence, uint64_t sent_ns)
{
    struct datagram datagram = {0};

    datagram_add(&datagram, &(struct forecast){.kind = FORECAST_WITHDRAW_JOB, .job = "job"});

    size_t length = datagram_seal(&datagram, &(struct datagram_header){sender, sequence, sent_ns},
                                  &receiver->key);
    return receiver_process(receiver, datagram.bytes, length, clock_ns, now);
}

static void senders_old_and_new_are_heard_after_a_step_back(void **state)
{
    pass(2);
    assert_int_equal(hear(1, 1, clock_ns), DATAGRAM_ACCEPTED);
    clock_ns -= 3600 * S_NS;
    pass(2);
    assert_int_equal(hear(2, 1, clock_ns), DATAGRAM_ACCEPTED);
    assert_int_equal(hear(1, 2, clock_ns), DATAGRAM_ACCEPTED);
    assert_int_equal(hear(3, 1, clock_ns - 4 * S_NS), DATAGRAM_STALE); /* before the start */
    pass(3600);
    assert_int_equal(hear(1, 1, START_NS + 2 * S_NS), DATAGRAM_REPLAYED);
}

static void a_small_step_back_lets_no_replay_of_a_forgotten_sender_in(void **state)
{
    const unsigned senders = 4 * RECEIVER_WAYS << RECEIVER_BUCKET_BITS;

    pass(20);
    for (unsigned sender = 1; sender <= senders; sender++)
        assert_int_equal(hear(sender, 1, clock_ns + sender), DATAGRAM_ACCEPTED);

    uint64_t sent_ns = clock_ns + 1;
    pass(3);
    clock_ns -= 2 * S_NS;
    assert_int_equal(hear(1, 1, sent_ns), DATAGRAM_STALE);
    assert_int_equal(hear(1, 2, clock_ns), DATAGRAM_ACCEPTED);
}

static void a_step_forward_and_back_again_deafens_nobody(void **state)
{
    clock_ns += 3600 * S_NS;
    for (unsigned sender = 1; sender <= 4 * RECEIVER_WAYS << RECEIVER_BUCKET_BITS; sender++)
        assert_int_equal(hear(sender, 1, clock_ns + sender), DATAGRAM_ACCEPTED);
    clock_ns -= 3600 * S_NS;
    pass(2);
    assert_int_equal(hear(1, 2, clock_ns), DATAGRAM_ACCEPTED);
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, start, stop)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(senders_old_and_new_are_heard_after_a_step_back),
        TEST(a_small_step_back_lets_no_replay_of_a_forgotten_sender_in),
        TEST(a_step_forward_and_back_again_deafens_nobody),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
