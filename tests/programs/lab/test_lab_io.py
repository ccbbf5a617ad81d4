"""The lab's rings, polling gaps and host buffers."""

import pytest

from lab import CONF, lab_fixture  # noqa: F401

pytestmark = [pytest.mark.offline, pytest.mark.sanitized]

PAUSING_HOST = CONF / "pausing-host.ini"
PAIR = "[fabric]\nspeed = 25G\n[traffic]\npattern = incast\nbytes = 10MB\n"
PAIR += "[priority 3]\necn = no\n"


@pytest.mark.parametrize("seed", [1, 2, 3])
@pytest.mark.parametrize("settings", ["port all pfc_obey=software", "port all pfc_obey=nic",
                                      "port all speed=20G", "io tx_ring=1024"])
def test_a_connectx_loses_nothing_at_25g(lab, seed, settings):
    run = lab.run(PAUSING_HOST, settings, f"run seed={seed}")
    assert (run["drops"], run["completed"]) == (0, run["flows"])
    assert all(link["pauses"] > 100 for name, link in run.links.items() if name.startswith("leaf"))


@pytest.mark.parametrize("settings", ["port all tx_backlog=unlimited", "port all pfc_obey=off",
                                      "host_buffer headroom=4KB"])
def test_a_host_drops_what_passes_its_headroom(lab, settings):
    run = lab.run(PAUSING_HOST, settings, "run duration=10ms")
    assert list(run["drop_reasons"]) == ["host_buffer"]


def test_a_host_buffer_drains_at_its_speed(lab):
    ideal = lab.run(PAIR).flows[0].fct_ns
    assert lab.run(PAIR, "host host_buffer xoff=64KB drain=5G headroom=1MB").flows[0].fct_ns == \
        pytest.approx(5 * ideal, rel=0.01)


def test_polling_with_no_gaps_fills_the_wire(lab):
    assert lab.run(PAIR, "io polled=yes").flows[0].fct_ns == \
        pytest.approx(lab.run(PAIR).flows[0].fct_ns, rel=0.005)


def test_time_lost_to_gaps_is_made_up_only_below_the_wires_speed(lab):
    def slowdown(*sets):
        gaps = "io polled=yes gap=200us gap_interval=500us"
        return (lab.run(PAIR, gaps, *sets).flows[0].fct_ns /
                lab.run(PAIR, *sets).flows[0].fct_ns)

    assert 1.1 < slowdown() < 1.35
    assert slowdown("port all speed=5G") < 1.02


def test_a_receive_ring_overflows_in_a_gap_that_it_does_not_cover(lab):
    run = lab.run(PAIR, "io polled=yes gap=200us gap_interval=200us rx_ring=32", "run duration=3ms")
    assert list(run["drop_reasons"]) == ["device_rx_full"]


def test_the_same_seed_gives_the_same_gaps(lab):
    ends = [lab.run(PAIR, "io polled=yes gap=100us", f"run seed={seed}").flows[0].fct_ns
            for seed in (1, 1, 2)]
    assert ends[0] == ends[1] != ends[2]


def test_ring_settings_need_polling(lab):
    assert "gap: needs polled = yes" in lab.refusal(PAIR, "io gap=1us")
    assert lab.run(PAIR, "io gap=1us polled=no").flows == lab.run(PAIR).flows
