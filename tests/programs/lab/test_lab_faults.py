"""Failures, live changes and storms in the lab; captures; and the diagnosis of a run that stops."""

import re
import struct
import zlib

import pytest

from lab import CONF, lab_fixture  # noqa: F401

pytestmark = [pytest.mark.offline, pytest.mark.sanitized]

ACROSS = """
[fabric]
shape = leaf-spine
speed = 10G
uplink_speed = 40G
[nic]
ack_timeout = 1ms
[traffic]
pattern = flow
sender = 0
receiver = 3
bytes = 4MB
qps = 16
"""
ACROSS_NS = 4e6 * 4178 / 4096 * 8 / 10


def read_pcap(path):
    data, at, records = path.read_bytes(), 24, []
    assert struct.unpack_from("<I", data)[0] == 0xa1b23c4d
    while at < len(data):
        seconds, nanoseconds, kept, length = struct.unpack_from("<4I", data, at)
        assert kept == length
        records.append((seconds * 10**9 + nanoseconds, data[at + 16:at + 16 + kept]))
        at += 16 + kept
    return records


def test_remote_leaves_stop_using_a_dead_path_once_routes_reconverge(lab):
    def run(delay):
        return lab.run(ACROSS, "event fail='leaf1 spine0' at=500us until=2500us",
                       f"fabric reconvergence={delay}", "link leaf0 spine0 capture=yes")

    quick, slow = run("50us"), run("1ms")
    assert quick["completed"] == slow["completed"] == 16
    assert 0 < quick["drops"] < slow["drops"] / 4
    times = [at for at, _ in read_pcap(quick.out / "leaf0-spine0.pcap")]
    assert any(500_000 < at < 550_000 for at in times)
    assert not any(560_000 < at < 2_550_000 for at in times)


def test_a_link_that_returns_is_used_again(lab):
    run = lab.run(ACROSS, "event fail='leaf1 spine0' until=1ms", "traffic start=2ms",
                  "link leaf0 spine0 capture=yes")
    assert run["drops"] == 0 and len(read_pcap(run.out / "leaf0-spine0.pcap")) > 100


def test_a_link_stays_down_until_its_last_failure_ends(lab):
    run = lab.run(ACROSS, "event a fail='host3 leaf1' at=1ms until=3ms",
                  "event b fail='leaf1 host' at=2ms until=5ms", "link host3 leaf1 capture=yes")
    times = [at for at, _ in read_pcap(run.out / "host3-leaf1.pcap")]
    assert run["completed"] == 16 and not any(1_010_000 < at < 5_000_000 for at in times)


def test_a_fat_tree_routes_around_failures_on_every_tier(lab):
    run = lab.run(None, "fabric shape=fat-tree", "event a fail='spine0 core'",
                  "event b fail='leaf7 spine7'", "job start=1ms phases='all_to_all 64KB'")
    assert (run["completed"], run["drops"]) == (16 * 15, 0)


def test_a_timed_set_takes_effect_at_its_time(lab):
    run = lab.run(ACROSS, "dcqcn enabled=no", "event at=1ms set='leaf1 port host speed=5G'")
    assert run["end_ns"] == pytest.approx(1e6 + 2 * (ACROSS_NS - 1e6), rel=0.01)


def test_a_timed_set_can_take_a_key_back_to_its_default(lab):
    run = lab.run(ACROSS, "port host3 blocked=yes", "event at=50ms set='port host3 blocked='",
                  "nic ack_timeout=1s", "dcqcn enabled=no")
    assert run["end_ns"] == pytest.approx(50e6 + ACROSS_NS, rel=0.001)


def test_errors_cost_their_share_of_frames(lab):
    topology = lab.file("t.txt", "3 1 2\n0\n0 1 100Gbps 0.001ms 0\n0 2 100Gbps 1us 0.01\n")
    run = lab.run(None, "nic ack_timeout=50us ack_interval=1", topology=topology,
                  flows=lab.file("f.txt", "1\n1 2 3 40000000 2.5\n"))
    assert run["drop_reasons"] == {"cable_error": pytest.approx(run["data_frames"] / 50, rel=0.25)}
    assert run.flows[0][:2] + run.flows[0][4:6] == (1, 2, 40_000_000, 2_500_000_000)


@pytest.mark.parametrize("event, cause", [
    ("fail='host3 leaf1'", "the link between host3 and leaf1 is down"),
    ("fail='leaf0 spine'", "the link between leaf0 and spine1 is down"),
    ("storm=host3", "pause storm: host3 keeps priority 3 of leaf1 paused"),
    ("set='port host3 blocked=yes'", "port host3 of leaf1 is blocked")])
def test_stopped_flows_end_the_run_with_their_cause(lab, event, cause):
    run = lab.run(ACROSS, f"event at=1ms {event}", status=1)
    assert (run["outcome"], run["completed"]) == ("stopped", 0)
    for text in run.stderr, run["diagnosis"]:
        assert "16 of 16 flows stopped" in text and cause in text and "host0 to host3" in text


def ring(lab):
    """Five switches, where each host sends two hops clockwise: every buffer waits for the next."""
    links = [f"{n} {n + 5} 100Gbps 1us 0\n{n + 5} {(n + 1) % 5 + 5} 100Gbps 1us 0"
             for n in range(5)]
    flows = [f"{n} {(n + 2) % 5} 3 20000000 2" for n in range(5)]
    return {"topology": lab.file("ring.txt", "\n".join(["10 5 10", "5 6 7 8 9", *links])),
            "flows": lab.file("ring.flows", "\n".join(["5", *flows]))}


RING = ["priority 3 ecn=no", "port host priority 3 alpha=8", "port leaf priority 3 alpha=1/64"]


def test_a_deadlock_is_named_by_its_cycle(lab):
    run = lab.run(None, *RING, status=1, **ring(lab))
    assert (run["outcome"], run["drops"]) == ("deadlock", 0)
    assert re.search("PFC deadlock on priority 3.* leaf5 > leaf6 > leaf7 > leaf8 > leaf9 > leaf5\n",
                     run.stderr)


def test_the_run_waits_for_a_watchdog_that_will_break_a_deadlock(lab):
    run = lab.run(None, *RING, "leaf5 watchdog action=drop detection=100ms", **ring(lab))
    assert run["completed"] == 5 and run["end_ns"] > 100e6


def test_a_long_silence_is_not_a_stop(lab):
    run = lab.run(None, "fabric hosts=2 speed=1M delay=100ms",
                  "job iterations=2 phases='compute 100s, all_reduce 40KB'")
    assert run["outcome"] == "finished"


def icrc(frame):
    packet = bytearray(frame[14:-4])
    for masked in 1, 8, 10, 11, 26, 27, 32:
        packet[masked] = 0xff
    return zlib.crc32(b"\xff" * 8 + packet).to_bytes(4, "little")


def test_a_capture_has_whole_frames_in_order_and_changes_nothing(lab):
    sets = ["traffic incast bytes=2MB", "priority 3 alpha=1/64"]
    run = lab.run(CONF / "incast.ini", *sets, "link host0 leaf0 capture=yes")
    assert run.flows == lab.run(CONF / "incast.ini", *sets).flows

    records = read_pcap(run.out / "host0-leaf0.pcap")
    roce = [frame for _, frame in records if frame[12:14] == b"\x08\x00"]
    assert [at for at, _ in records] == sorted(at for at, _ in records)
    assert all(frame[-4:] == icrc(frame) for frame in roce)
    assert {frame[42] for frame in roce} == {0x06, 0x07, 0x08, 0x11, 0x81}
    assert sum(len(frame) - 58 for frame in roce if frame[42] <= 0x08) == 2_000_000 + 16
    assert any(frame[12:16] == b"\x88\x08\x01\x01" for _, frame in records)


def test_pfc_waits_for_the_frame_in_progress(lab):
    run = lab.run(None, "fabric hosts=3", "priority 3 ecn=no alpha=1/64",
                  "link host0 all capture=yes",
                  "traffic a pattern=incast receiver=2", "traffic b pattern=incast receiver=0")
    records = read_pcap(run.out / "host0-leaf0.pcap")
    switch = next(frame[6:12] for _, frame in records if frame[12:14] == b"\x88\x08")
    sent = [(at, len(frame)) for at, frame in records if frame[6:12] == switch]
    assert all(later - at >= (length + 24) * 0.08 - 1
               for (at, length), (later, _) in zip(sent, sent[1:]))


def test_a_capture_keeps_to_its_limits(lab):
    run = lab.run(ACROSS, "link host0 leaf capture=yes", "run capture_from=1ms capture_frames=10")
    records = read_pcap(run.out / "host0-leaf0.pcap")
    assert len(records) == 10 and 1_000_000 <= records[0][0] < 1_004_000
