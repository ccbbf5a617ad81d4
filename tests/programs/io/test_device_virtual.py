"""pcap, null, vhost and virtio-user ports."""

import struct

import pytest

from probe import Probe, eventually, refusal

pytestmark = pytest.mark.sanitized


def write_capture(path, frames, link_type=1):
    records = (struct.pack("<4I", 0, 0, len(frame), len(frame)) + frame for frame in frames)
    header = struct.pack("<IHHiIII", 0xa1b2c3d4, 2, 4, 0, 0, 65535, link_type)
    path.write_bytes(header + b"".join(records))
    return path


def test_capture_is_whole_at_close_and_reads_back(tmp_path):
    path = tmp_path / f"{'long-' * 30}frames.pcap"  # more than DPDK 24.11 would hot-plug
    with Probe(f" net_pcap0, tx_pcap={path} ,", mtu=9216) as writer:
        writer.send(500)
        writer.until(sent=500, link=True)
    with Probe(f"net_pcap0,rx_pcap={path}", mtu=9216) as reader:
        reader.until(received=500, corrupt=0, gaps=0, link=True)


def test_repeated_capture_may_outnumber_the_pool(tmp_path):
    path = write_capture(tmp_path / "in.pcap", [bytes(64)] * 9000 + [bytes(6000)])
    with Probe(f"net_pcap0,rx_pcap={path},infinite_rx=1", frames=64) as probe:
        state = eventually(probe.port, lambda state: state["foreign"] > 20000)
    assert state["held_frames"] == 9001


@pytest.mark.parametrize("frames, link_type, words", [
    ([], 1, "no frames to repeat"),
    ([bytes(64)], 113, "not Ethernet"),
    ([bytes(20000)], 1, "20000 bytes is over the limit"),
])
def test_unusable_capture_is_refused(tmp_path, frames, link_type, words):
    path = write_capture(tmp_path / "in.pcap", frames, link_type)
    assert words in refusal(f"net_pcap0,rx_pcap={path},infinite_rx=1")


def test_too_many_queues_are_refused(tmp_path):
    path = write_capture(tmp_path / "in.pcap", [bytes(64)])
    assert "at most 1 receive queues" in refusal(f"net_pcap0,rx_pcap={path}", queues=2)


def test_null_frames_longer_than_the_mtu_fit_their_buffers():
    with Probe("net_null0,size=9000,copy=1", mtu=1500) as probe:
        eventually(probe.port, lambda state: state["foreign"] > 10000 and state["link"])


def test_vhost_restarts_over_a_stale_socket_and_carries_jumbo_frames(tmp_path):
    path = tmp_path / "vhost.sock"
    with Probe(f"net_vhost0,iface={path}") as killed:
        killed.kill()
    assert path.exists()
    with Probe(f"net_vhost0,iface={path}", mtu=9000) as host:
        with Probe(f"net_virtio_user0,path={path}", mtu=9000, eal="-m 256") as guest:
            host.until(link=True)
            for sender, receiver in (guest, host), (host, guest):
                sender.send(3000)
                receiver.until(received=3000, corrupt=0, gaps=0)
                sender.until(tx_errors=0)
        host.until(link=False)
