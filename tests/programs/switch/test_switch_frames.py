"""Frames through roceswd from and to pcap files, compared byte by byte."""

import shutil
import subprocess

import pytest

from conftest import SHARED
from icrc import icrc_ok, roce_packet
from live import Switch
from pcap import ipv4_checksum, read_pcap, roce_frame, write_pcap
from probe import eventually

pytestmark = pytest.mark.sanitized


def replay(folder, inputs, settings, inspect=lambda switch: None):
    """Plays `inputs` into blocked ports p0, p1..., releases them, and returns what each sent."""
    ports = "[switch]\nidle = sleep\n"
    for n, frames in enumerate(inputs):
        write_pcap(folder / f"in{n}.pcap", frames)
        ports += (f"[port p{n}]\nspeed = 1G\nblocked = yes\ndevice = net_pcap{n},"
                  f"rx_pcap={folder}/in{n}.pcap,tx_pcap={folder}/out{n}.pcap\n")
    (folder / "ports.ini").write_text(ports)
    with Switch(folder, settings, [folder / "ports.ini"]) as switch:
        eventually(lambda: switch.show("switch")["received_packets"] == sum(map(len, inputs)))
        for n in range(len(inputs)):
            switch.run("unblock", f"p{n}")
        eventually(lambda: switch.show("switch")["queued_packets"] == 0)
        inspect(switch)
    return [read_pcap(folder / f"out{n}.pcap") for n in range(len(inputs))]


@pytest.fixture(scope="module")
def captured():
    """Every Soft-RoCE frame, by the host that sent it."""
    paths = sorted((SHARED / "captures/soft-roce").glob("*.pcap"))
    if not paths:
        pytest.skip("needs the captures in ../shared")
    frames = [frame for path in paths for frame in read_pcap(path)]
    sides = [[frame for frame in frames if frame[29 if is_ipv4(frame) else 37] == host]
             for host in (1, 2)]
    assert min(map(len, sides)) > 50 and sum(map(len, sides)) == len(frames)
    return sides


@pytest.fixture(scope="module")
def public():
    """The RoCE frames of other implementations: a ConnectX CNP, a READ and an IPv6 SEND."""
    paths = sorted((SHARED / "captures/public").glob("*.pcap"))
    if not paths:
        pytest.skip("needs the captures in ../shared")
    frames = [frame for path in paths for frame in read_pcap(path) if roce_packet(frame)]
    assert len(frames) >= 3 and {is_ipv4(frame) for frame in frames} == {True, False}
    return frames


def is_ipv4(frame):
    return frame[12:14] == b"\x08\x00"


def is_ecn_capable(frame):
    return bool(frame[15] & (0x03 if is_ipv4(frame) else 0x30))


def routed(frame, macs, marked=False):
    out = bytearray(macs + frame[12:])
    out[22 if is_ipv4(frame) else 21] -= 1
    if marked:
        out[15] |= 0x03 if is_ipv4(frame) else 0x30
    if is_ipv4(frame):
        out[24:26] = b"\0\0"
        out[24:26] = ipv4_checksum(out[14:34]).to_bytes(2, "big")
    return bytes(out)


def tagged(frames, tag):
    return [frame[:12] + b"\x81\x00" + tag.to_bytes(2, "big") + frame[12:] for frame in frames]


ONE_PRIORITY = "[priority 3]\ndscp = 0-63\necn = no\n"  # which keeps a whole capture in order


def test_captures_pass_the_bridge_unchanged(tmp_path, captured):
    def inspect(switch):
        assert switch.show("drops") == []
        qps = switch.show("qps")
        assert sum(qp["packets"] for qp in qps) == sum(map(len, captured))
        assert sum(qp["naks"] for qp in qps) == 1
        assert {qp["source"] for qp in qps} == {"192.0.2.1", "192.0.2.2",
                                                "2001:db8::1", "2001:db8::2"}

    assert replay(tmp_path, captured, ONE_PRIORITY, inspect) == captured[::-1]


def test_captures_pass_between_trunks_unchanged(tmp_path, captured):
    inputs = [tagged(frames, 0xb007) for frames in captured]
    trunks = "[port p0]\ntrunk = 7\n[port p1]\ntrunk = 7\n"
    outputs = replay(tmp_path, inputs, ONE_PRIORITY + trunks)
    assert outputs == inputs[::-1]
    assert all(icrc_ok(frame) for output in outputs for frame in output)


@pytest.mark.parametrize("from_trunk", [False, True])
def test_public_captures_are_bridged_with_only_their_tag_changed(tmp_path, public, from_trunk):
    """Their destinations are unknown, so they leave by both the access port p1 and the trunk p2."""
    def inspect(switch):
        assert switch.show("drops") == []
        assert sum(qp["packets"] for qp in switch.show("qps")) == len(frames)
        assert sum(qp["cnps"] for qp in switch.show("qps")) == 1

    # A bridge drops a frame that is addressed to its own sender, as the IPv6 frame is.
    frames = [frame if frame[:6] != frame[6:12] else ROUTED_MACS + frame[12:] for frame in public]
    on_trunk = tagged(frames, 0xb007 if from_trunk else 0x6007)
    ports = (f"[port p0]\n{'trunk' if from_trunk else 'vlan'} = 7\n"
             "[port p1]\nvlan = 7\n[port p2]\ntrunk = 7\n")
    outputs = replay(tmp_path, [on_trunk if from_trunk else frames, [], []], ONE_PRIORITY + ports,
                     inspect)
    assert outputs == [[], frames, on_trunk]
    assert all(icrc_ok(frame) for output in outputs for frame in output)


def test_public_captures_are_routed_and_marked_with_their_icrc_intact(tmp_path, public):
    # The last frame leaves an empty queue and is not marked, so each is sent twice.
    frames = [bytes.fromhex("020000000001") + frame[6:] for frame in public * 2]
    outputs = replay(tmp_path, [frames, []], """
        [priority 3]
        dscp = 0-63
        ecn_min = 0
        ecn_max = 0
        [port p0]
        mac = 02:00:00:00:00:01
        address = 10.9.0.1/24, fd00::1/64
        [port p1]
        mac = 02:00:00:00:01:01
        address = 10.9.1.1/24, fd00:1::1/64
        [routes]
        0.0.0.0/0 = 10.9.1.2
        ::/0 = fd00:1::2
        [neighbors]
        10.9.1.2 = 02:00:00:00:01:02
        fd00:1::2 = 02:00:00:00:01:02
    """)
    marks = [is_ecn_capable(frame) for frame in frames[:-1]] + [False]
    assert any(marks)
    assert outputs == [[], [routed(frame, ROUTED_MACS, marked)
                            for frame, marked in zip(frames, marks)]]
    assert all(map(icrc_ok, outputs[1]))


@pytest.mark.parametrize("workers", ["0", "0,0"])
def test_captures_are_routed_tagged_and_marked_with_their_icrc_intact(tmp_path, captured, workers):
    """p0 is a routed port, and p1 a trunk behind a VLAN interface."""
    macs = [bytes([2, 0, 0, 0, side, 2, 2, 0, 0, 0, side, 1]) for side in (0, 1)]
    tag = b"\x81\x00\x60\x07"
    inputs = [[macs[0][6:] + macs[0][:6] + frame[12:] for frame in captured[0]],
              [macs[1][6:] + macs[1][:6] + tag + frame[12:] for frame in captured[1]]]
    outputs = replay(tmp_path, inputs, f"""
        [switch]
        cores = {workers}
        [priority 3]
        dscp = 0-63
        ecn_min = 0
        ecn_max = 0
        [port p0]
        mac = 02:00:00:00:00:01
        address = 10.0.0.1/24, fd00::1/64
        [port p1]
        trunk = 7
        [vlan 7]
        mac = 02:00:00:00:01:01
        address = 10.0.1.1/24, fd00:1::1/64
        [routes]
        192.0.2.1/32 = 10.0.0.2
        192.0.2.2/32 = 10.0.1.2
        2001:db8::1/128 = fd00::2
        2001:db8::2/128 = fd00:1::2
        [neighbors]
        10.0.0.2 = 02:00:00:00:00:02
        fd00::2 = 02:00:00:00:00:02
        10.0.1.2 = 02:00:00:00:01:02
        fd00:1::2 = 02:00:00:00:01:02
    """)
    assert all(frame[12:16] == tag for frame in outputs[1])
    assert all(icrc_ok(frame) for output in outputs for frame in output)
    outputs[1] = [frame[:12] + frame[16:] for frame in outputs[1]]
    for side, output in enumerate(outputs):
        sent = captured[1 - side]
        marks = [is_ecn_capable(frame) for frame in sent[:-1]]
        assert sum(marks) > 10
        assert output == [routed(frame, macs[side], marked)
                          for frame, marked in zip(sent, marks + [False])]


ROUTER = """
    [port p0]
    mac = 02:00:00:00:00:01
    address = 10.0.0.1/24
    [port p1]
    mac = 02:00:00:00:01:01
    address = 10.0.1.1/24
    [neighbors]
    10.0.1.2 = 02:00:00:00:01:02
"""
ROUTED_MACS = bytes.fromhex("020000000102 020000000101")


@pytest.mark.skipif(not shutil.which("tshark"), reason="needs tshark")
def test_tshark_decodes_our_pfc_frames(tmp_path):
    frames = [roce_frame(0, 1, 1082, 17, psn) for psn in range(300)]
    outputs = replay(tmp_path, [frames, []], ROUTER + "[priority 3]\nalpha = 1/64\necn = no\n")
    assert outputs[1] == [routed(frame, ROUTED_MACS) for frame in frames]

    fields = ["eth.dst", "eth.src", "macc.opcode", "macc.cbfc.enbv.c3", "macc.cbfc.enbv",
              "macc.cbfc.pause_time.c3", "macc.cbfc.pause_time.c4", "_ws.expert"]
    decoded = subprocess.check_output(
        ["tshark", "-r", tmp_path / "out0.pcap", "-T", "fields", *(f"-e{each}" for each in fields)],
        text=True, stderr=subprocess.DEVNULL).replace("True", "1")
    *xoffs, xon = [line.split() for line in decoded.splitlines()]
    head = ["01:80:c2:00:00:01", "02:00:00:00:00:01", "0x0101", "1", "0x0008"]
    assert xoffs and all(xoff == [*head, "65535", "0"] for xoff in xoffs)
    assert xon == [*head, "0", "0"]


def test_bad_frames_are_counted_and_harm_nothing(tmp_path):
    good = roce_frame(0, 1, 4214, 17)
    frames = [good[:length] for length in (1, 13, 14, 33, 41, 53, 4213)]
    frames += [good[:14] + b"\x65" + good[15:], good[:14] + b"\x41" + good[15:],
               good[:24] + b"\xde\xad" + good[26:], roce_frame(0, 1, 4215, 17),
               roce_frame(0, 1, 9000, 17), roce_frame(0, 9, 100, 17), good]

    def inspect(switch):
        assert {row["reason"]: row["packets"] for row in switch.show("drops", "p0")} == {
            "truncated": 7, "malformed": 2, "checksum": 1, "too_long": 2, "no_route": 1}

    assert replay(tmp_path, [frames, []], ROUTER, inspect) == [[], [routed(good, ROUTED_MACS)]]


def numbers(value, path=()):
    """Every number in a JSON value, with the last key that leads to it."""
    if isinstance(value, dict):
        return [pair for key, each in value.items() for pair in numbers(each, (*path, key))]
    if isinstance(value, list):
        return [pair for each in value for pair in numbers(each, path)]
    return [(path[-1], value)] if type(value) in (int, float) else []


def test_counters_balance_and_clear_and_start_at_zero(tmp_path):
    nouns = ["switch", "ports", "queues", "buffer", "pfc", "watchdog", "drops", "workers", "qps"]
    counting = ("packets", "rx_bytes", "tx_bytes", "peak_bytes", "mean_bytes", "xoff", "xon",
                "paused_ns", "cnps", "naks", "seconds", "peak_descriptors", "created")
    pfc = bytes.fromhex("0180c2000001 020000000102 8808 0101 0018" + "00" * 6 + "01" + "00" * 35)
    acks = [bytearray(roce_frame(0, 1, 74, 18)) for _ in range(2)]
    acks[0][42], acks[1][42], acks[1][54] = 0x81, 0x11, 0x60
    data = [roce_frame(0, 1, 1082, 17, psn, dscp) for psn in range(300) for dscp in (26, 0)]

    def counters(switch):
        found = [pair for noun in nouns for pair in numbers(switch.show(noun))]
        assert all(value >= 0 for _, value in found)
        assert all(" -1" not in switch.run("--all", "show", noun) for noun in nouns)
        return {key for key, value in found if key.endswith(counting) and value} - {"ring_packets"}

    def inspect(switch):
        total = switch.show("switch")
        assert (total["received_packets"] + total["generated_packets"]
                == total["sent_packets"] + total["consumed_packets"] + total["dropped_packets"])
        assert counters(switch) >= {
            "dropped_packets", "consumed_packets", "marked_packets", "tx_xoff", "tx_xon", "rx_xoff",
            "rx_xon", "tx_paused_ns", "rx_paused_ns", "headroom_peak_bytes", "cnps", "naks"}
        switch.run("clear")
        assert counters(switch) == set()

    settings = ROUTER + "[priority 3]\nalpha = 1/64\n[priority 0]\nqueue_alpha = 1/64\n"
    replay(tmp_path, [data + acks, [pfc]], settings, inspect)
    after_restart = []
    replay(tmp_path, [[], []], settings, lambda switch: after_restart.append(counters(switch)))
    assert after_restart == [set()]
