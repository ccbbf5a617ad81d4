/* DCQCN against values worked out by hand, and against timers that really tick. */
#include "tests/unit/lib/host_rig.h"

#define MBPS UINT64_C(1000000)
#define LINE (100 * GBPS)

/* The variant of the HPCC and ConWeave simulators. */
static const struct dcqcn_settings ns3 = {
    .enabled = true,
    .gain = 1.0 / 256,
    .first_alpha = 1,
    .first_rate = 1,
    .alpha_interval = US,
    .decrease_interval = 4 * US,
    .min_bps = 100 * MBPS,
    .increase_interval = 300 * US,
    .recovery_steps = 1,
    .additive_steps = 1,
    .additive_bps = 40 * MBPS,
    .hyper_bps = 100 * MBPS,
};

static uint64_t rate_at(struct dcqcn *dcqcn, const struct dcqcn_settings *settings, tick_t now)
{
    dcqcn_run_timers(dcqcn, settings, now);
    return dcqcn->rate_bps;
}

static void assert_near(uint64_t value, uint64_t expected)
{
    assert_in_range(value, expected - 100, expected + 100);
}

static void cuts_and_recovers_as_worked_out(void **state)
{
    struct dcqcn dcqcn;

    dcqcn_init(&dcqcn, LINE);
    dcqcn_notify(&dcqcn, &ns3, 10 * US);
    assert_int_equal(rate_at(&dcqcn, &ns3, 14 * US - 1), LINE);
    /* Alpha has decayed four times: 100G x (1 - (255/256)^4 / 2). */
    assert_near(rate_at(&dcqcn, &ns3, 14 * US), 50776684272);
    assert_near(rate_at(&dcqcn, &ns3, 314 * US - 1), 50776684272);
    assert_near(rate_at(&dcqcn, &ns3, 314 * US), 75388342136);
    assert_int_equal(rate_at(&dcqcn, &ns3, 1000 * TICKS_PER_S), LINE);
}

static void target_follows_only_after_an_increase(void **state)
{
    struct dcqcn_settings settings = ns3;
    struct dcqcn dcqcn;

    settings.gain = 0; /* every cut halves */
    dcqcn_init(&dcqcn, LINE);
    dcqcn_notify(&dcqcn, &settings, 0);
    dcqcn_notify(&dcqcn, &settings, 1 * US);
    dcqcn_notify(&dcqcn, &settings, 5 * US);
    assert_int_equal(rate_at(&dcqcn, &settings, 8 * US), 25000 * MBPS);
    assert_int_equal(rate_at(&dcqcn, &settings, 308 * US), 62500 * MBPS);
    dcqcn_notify(&dcqcn, &settings, 309 * US);
    assert_int_equal(rate_at(&dcqcn, &settings, 312 * US), 31250 * MBPS);
    assert_int_equal(rate_at(&dcqcn, &settings, 612 * US), 46875 * MBPS); /* towards 62500M */
    assert_int_equal(rate_at(&dcqcn, &settings, 912 * US), 54707500000);  /* 62540M */
    assert_int_equal(rate_at(&dcqcn, &settings, 1212 * US), 58673750000); /* 62640M */
    assert_int_equal(rate_at(&dcqcn, &settings, 1512 * US), 60706875000); /* 62740M */
}

static void byte_counter_clamp_and_immediate_cuts(void **state)
{
    struct dcqcn_settings settings = ns3;
    struct dcqcn dcqcn;

    settings.gain = 0;
    settings.decrease_interval = 0;
    settings.clamp_target = true;
    settings.first_rate = 0.8;
    settings.increase_bytes = 2000;
    dcqcn_init(&dcqcn, LINE);
    dcqcn_notify(&dcqcn, &settings, 0);
    dcqcn_notify(&dcqcn, &settings, 0);
    assert_int_equal(dcqcn_send(&dcqcn, &settings, 1000, 0), 400 * TICKS_PER_NS); /* at 20G */
    dcqcn_send(&dcqcn, &settings, 1000, 0);
    assert_int_equal(dcqcn.rate_bps, 30 * GBPS);
    for (int step = 0; step < 3; step++)
        dcqcn_send(&dcqcn, &settings, 2000, 0);
    assert_int_equal(dcqcn.target_bps, 40120 * MBPS); /* never hyper while the timer lags */
    rate_at(&dcqcn, &settings, 900 * US);
    assert_int_equal(dcqcn.target_bps, 40300 * MBPS); /* additive twice, then hyper */
}

static void floor_holds_and_disabled_does_nothing(void **state)
{
    struct dcqcn_settings off = ns3;
    struct dcqcn dcqcn;

    dcqcn_init(&dcqcn, LINE);
    for (tick_t now = 0; now < 200 * US; now += US / 2)
        dcqcn_notify(&dcqcn, &ns3, now);
    assert_int_equal(dcqcn.rate_bps, 100 * MBPS);
    off.enabled = false;
    dcqcn_init(&dcqcn, LINE);
    dcqcn_notify(&dcqcn, &off, 0);
    assert_int_equal(rate_at(&dcqcn, &off, 100 * US), LINE);
}

struct ticking {
    double rate, target, alpha;
    bool alpha_notified, cut_notified;
    unsigned steps;
    uint64_t increase_us;
};

static void tick_one_us(struct ticking *qp, uint64_t us)
{
    qp->alpha = qp->alpha * 255 / 256 + (qp->alpha_notified ? 1.0 / 256 : 0);
    qp->alpha_notified = false;
    if (us == qp->increase_us) {
        qp->target += qp->steps == 0 ? 0 : qp->steps == 1 ? 40e6 : 100e6;
        qp->target = qp->target > 100e9 ? 100e9 : qp->target;
        qp->rate = (qp->rate + qp->target) / 2;
        qp->steps++;
        qp->increase_us += 300;
    }
    if (us % 4 == 0 && qp->cut_notified) {
        qp->target = qp->steps ? qp->rate : qp->target;
        qp->rate *= 1 - qp->alpha / 2;
        qp->rate = qp->rate < 100e6 ? 100e6 : qp->rate;
        qp->steps = 0;
        qp->cut_notified = false;
        qp->increase_us = us + 300;
    }
}

static void lazy_timers_match_ticking_ones(void **state)
{
    for (uint64_t seed = 0; seed < 40; seed++) {
        struct ticking ticking = {100e9, 100e9, 1, .cut_notified = true};
        struct random random = {seed};
        struct dcqcn dcqcn;

        dcqcn_init(&dcqcn, LINE);
        dcqcn_notify(&dcqcn, &ns3, 0);
        for (uint64_t us = 1; us < 20000; us++) {
            tick_one_us(&ticking, us);
            if (random_below(&random, 2 + seed * seed) == 0) {
                ticking.alpha_notified = ticking.cut_notified = true;
                dcqcn_notify(&dcqcn, &ns3, us * US + random_below(&random, US));
            } else if (random_below(&random, 500) == 0) {
                assert_near(rate_at(&dcqcn, &ns3, us * US), (uint64_t)ticking.rate);
            }
        }
    }
}

/* Four hosts send to a fifth for 250 MB of link time, which is two seconds at 1G. */
static void check_incast(uint64_t speed, unsigned qps, uint64_t least_bytes, uint64_t queue_bytes)
{
    struct host_spec spec = rig_spec(4);
    struct flow flows[16];

    spec.speed_bps = speed;
    spec.nic.path_mtu = 4096;
    spec.headers_only = true;

    struct rig *rig = rig_create(spec, 5);
    rig->marking = true;
    rig->delay = 75 * US * GBPS / speed;
    for (unsigned i = 0; i < qps; i++) {
        rig_connect(rig, &flows[i], i % 4, 4);
        rig_write(rig, &flows[i], 1000000000);
    }
    rig_run(rig, pace_ticks(pace_of(speed), 250000) * 1000);
    assert_in_range(rig_counters(rig, 4).qps.delivered_bytes, least_bytes, 250000000);
    assert_in_range(rig->queue_bytes_sum / (double)rig->queue_samples, 1, queue_bytes);
    for (unsigned i = 0; i < qps; i++)
        assert_in_range(host_qp_counters(flows[i].qps[1])->delivered_bytes * qps, 180000000,
                        300000000);
    rig_free(rig);
}

static void defaults_keep_an_incast_fast_fair_and_its_queue_short(void **state)
{
    for (uint64_t speed = GBPS / 10; speed <= LINE; speed *= 10)
        check_incast(speed, 4, 225000000, 150000);
    check_incast(GBPS, 16, 210000000, 300000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cuts_and_recovers_as_worked_out),
        cmocka_unit_test(target_follows_only_after_an_increase),
        cmocka_unit_test(byte_counter_clamp_and_immediate_cuts),
        cmocka_unit_test(floor_holds_and_disabled_does_nothing),
        cmocka_unit_test(lazy_timers_match_ticking_ones),
        cmocka_unit_test(defaults_keep_an_incast_fast_fair_and_its_queue_short),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
