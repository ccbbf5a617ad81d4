"""QPs that change their path between live leaves, with rocesw-gen watching their order."""

import pytest

from probe import eventually
from racks import Racks

QPS = 8


def settled_on(racks, port, reason=None, source=None):
    def good(qps):
        mine = [qp for qp in qps if source in (None, qp["source"])]
        return len(qps) == QPS and all(qp["port"] == port and not qp["moving"] for qp in mine)

    qps = eventually(racks.qps, good)
    assert reason is None or reason in {qp["reason"] for qp in qps}


def finish(racks, generator):
    generator.process.terminate()
    total = generator.report()["total"]
    assert total["data_received"] == total["data_sent"] > 0
    for key in "naks_sent", "lost", "reordered", "retransmitted", "unknown_qp", "bad_icrcs":
        assert total[key] == 0, key
    assert racks.moves("forced_moves") == 0
    for name, switch in racks.switches.items():
        assert switch.show("drops") == [], name


@pytest.mark.parametrize("middle, ipv6", [
    pytest.param("rocesw", False, marks=pytest.mark.sanitized), ("linux", False), ("linux", True),
    ("cables", True), ("vlans", False)])
def test_drains_and_pins_move_qps_under_load_with_no_nak(tmp_path, middle, ipv6):
    # The uplinks differ, so a frame that changed its path with no fence would overtake.
    with Racks(tmp_path, middle, ("50M", "25M"), ipv6=ipv6) as racks, \
            racks.traffic(f"--qps {QPS // 2}") as generator:
        generator.await_start()
        eventually(lambda: racks.leaf1.show("paths"),
                   lambda rows: [row["last_link_bps"] for row in rows] == [50e6, 25e6])
        for drained, other in ("up1", "up2"), ("up2", "up1"):
            racks.leaf1.run("drain", drained)
            settled_on(racks, other, "drained")
            assert [row["state"] for row in racks.leaf1.show("paths")] == [
                "drained" if port == drained else "up" for port in ("up1", "up2")]
            racks.leaf1.run("undrain", drained)

        source = racks.host(1, 1)
        destination = next(qp["destination"] for qp in racks.qps() if qp["source"] == source)
        for port in "up2", "up1":
            racks.leaf1.run("pin", source, destination, port)
            settled_on(racks, port, source=source)
        assert {qp["reason"] for qp in racks.qps() if qp["source"] == source} == {"pinned"}
        racks.leaf1.run("unpin", source, destination)
        assert racks.moves() >= QPS
        finish(racks, generator)


@pytest.mark.parametrize("middle", ["rocesw", "linux", "cables"])
def test_a_change_of_policy_moves_qps_off_the_slower_uplink(tmp_path, middle):
    with Racks(tmp_path, middle, ("100M", "10M"), "[paths]\npolicy = ecmp") as racks:
        racks.leaf1.run("drain", "up1")
        # A QP waits for twice its queue's delay before it moves. The window keeps that delay short.
        with racks.traffic(f"--qps {QPS // 2} --window 16") as generator:
            generator.await_start()
            settled_on(racks, "up2")
            racks.leaf1.run("undrain", "up1")
            settled_on(racks, "up2")
            assert racks.moves() == 0

            racks.leaf1.run("set", "paths", "policy=proactive")
            eventually(lambda: [qp for qp in racks.qps()
                                if qp["port"] == "up1" and qp["reason"] in ("congested", "booked")],
                       lambda moved: len(moved) > QPS / 2)
            racks.leaf1.run("set", "paths", "policy=ecmp")
            finish(racks, generator)


@pytest.mark.parametrize("middle", [pytest.param("rocesw", marks=pytest.mark.sanitized), "linux"])
def test_leaves_agree_on_a_plan_and_qps_follow_it(tmp_path, middle):
    with Racks(tmp_path, middle) as racks:
        for leaf in racks.leaf1, racks.leaf2:
            for n in 1, 2:
                leaf.run("forecast", "add", f"source={racks.host(1, n)}", "bytes=300MB",
                         f"destination={racks.host(2, n)}", "job=pairs")
        for leaf in racks.leaf1, racks.leaf2:
            eventually(lambda: leaf.show("forecasts"), lambda shown: shown["planned_streams"] == 2)
        with racks.traffic("--pattern constant --rate 20M") as generator:
            generator.await_start()
            qps = eventually(racks.qps, lambda qps: len(qps) == 2)
            assert {(qp["port"], qp["reason"]) for qp in qps} == {("up1", "planned"),
                                                                  ("up2", "planned")}
            finish(racks, generator)


@pytest.mark.parametrize("middle", [pytest.param("rocesw", marks=pytest.mark.sanitized), "linux",
                                    "vlans"])
def test_repeating_transfers_end_up_one_to_a_link(tmp_path, middle):
    with Racks(tmp_path, middle, settings="[paths]\npolicy = ecmp") as racks:
        racks.leaf1.run("drain", "up1")
        with racks.traffic("--qps 2 --message 512KiB --window 16") as generator:
            generator.await_start()
            eventually(racks.qps, lambda qps: [qp["port"] for qp in qps] == ["up2"] * 4)
            racks.leaf1.run("undrain", "up1")
            racks.leaf1.run("set", "paths", "policy=proactive")
            eventually(lambda: racks.leaf1.show("paths"), lambda rows: [
                (row["qps"], row["booked_qps"], row["booked_percent"])
                for row in rows] == [(2, 2, 100)] * 2)
            assert len({(qp["source"], qp["port"]) for qp in racks.qps()}) == 2
            finish(racks, generator)
