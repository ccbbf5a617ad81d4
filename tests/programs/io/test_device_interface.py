"""Ports on Linux interfaces: veth pairs and a tap, in namespaces that the tests make."""

import socket
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest

from probe import ENDLESS, Namespace, Probe, eventually, refusal
from veths import ADDRESSES, attach, flap_and_delete, settings, udp

pytestmark = pytest.mark.sanitized


@pytest.fixture
def switch():
    with Namespace() as namespace:
        yield namespace


@pytest.fixture
def host(switch):
    with Namespace() as namespace:
        attach(switch, namespace, "port0")
        yield namespace


@pytest.fixture
def far_host(switch):
    with Namespace() as namespace:
        attach(switch, namespace, "port1")
        yield namespace


@pytest.mark.parametrize("mtu, size", [(4200, 4170), (9000, 9000), (9216, 9230), (9216, 0)])
def test_long_frames_pass_both_ways(switch, host, mtu, size):
    with Probe("@port0", prefix=switch.prefix, mtu=mtu) as one:
        with Probe("net_af_packet0,iface=eth0", prefix=host.prefix, mtu=mtu) as other:
            for sender, receiver in (one, other), (other, one):
                sender.until(link=True)
                for done in 200, 400, 600:
                    sender.send(200, size)
                    receiver.until(received=done, corrupt=0, gaps=0, foreign=0)
            assert one.remarks() == other.remarks() == ""


def test_interface_is_set_up_and_restored(switch, host):
    switch.run("ethtool -K port0 gro on")
    switch.run("sysctl -q net.ipv4.conf.port0.forwarding=1")
    before = settings(switch, "port0")
    with Probe("@port0", prefix=switch.prefix):
        assert settings(switch, "port0") == {"up": True, "arp": False, "mtu": 4200, "gro": False,
                                             "promiscuous": True, "sysctls": ["1", "0"]}
    assert settings(switch, "port0") == before
    assert "already uses port0" in refusal("@port0", "@port0", prefix=switch.prefix)
    assert settings(switch, "port0") == before


def test_addresses_are_warned_of_and_kept(switch, host):
    switch.run("ip link set port0 up")
    switch.run("ip address add fd00::1/64 dev port0")
    with Probe("@port0", prefix=switch.prefix) as probe:
        assert "ip address flush dev port0" in probe.remarks()
    assert "fd00::1/64" in switch.run("ip address show port0")


def test_unsuitable_interfaces_are_refused(switch, host):
    assert "not an Ethernet interface" in refusal("@lo", prefix=switch.prefix)
    powerless = [*switch.prefix, "setpriv", "--bounding-set=-all", "--inh-caps=-all"]
    assert "CAP_NET_RAW" in refusal("@port0", prefix=powerless)


def test_overflow_is_counted(switch, host):
    with Probe("@port0", prefix=switch.prefix, hold=1) as probe, host.raw_socket("eth0") as wire:
        ring = probe.until(link=True, ring_overflows=True)["ring_frames"]
        for _ in range(2000):
            wire.send(udp(1))
        probe.until(rx_missed=2000 - ring)
        probe.ask("check")
        probe.until(foreign=ring, rx_missed=2000 - ring)


@pytest.mark.parametrize("buffer_size", [64, 9216])
def test_frame_over_the_mtu_is_counted_not_cut(switch, host, buffer_size):
    switch.run("ip link set port0 mtu 9216")
    ports = "@port0", f"net_null0,no-rx=1,size={buffer_size}"
    with Probe(*ports, prefix=switch.prefix) as probe, host.raw_socket("eth0") as wire:
        probe.until(link=True)
        for size in 4300, 9000, 4218:
            wire.send(udp(1).ljust(size, b"\0"))
        probe.until(rx_errors=2, foreign=1)


@pytest.mark.parametrize("queues", [1, 4])
def test_each_arriving_frame_is_received_once_and_no_other(switch, host, queues):
    with Probe("@port0", prefix=switch.prefix, queues=queues) as probe:
        with switch.raw_socket("port0") as local, host.raw_socket("eth0") as wire:
            probe.until(link=True)
            probe.send(10)
            probe.until(sent=10)
            local.send(udp(1))
            for source_port in range(200):
                wire.send(udp(50000 + source_port))
            probe.until(foreign=200, received=0, busy_queues=2**queues - 1)


def test_tags_and_short_frames_are_kept(switch, host, tmp_path):
    frames = [ADDRESSES + bytes.fromhex(rest) + bytes(size) for rest, size in [
        ("8100 6005 0800", 4200), ("88a8 0007 8100 0005 0800", 50), ("8100 0000 0800", 50),
        ("8808 0101", 2)]]
    path = tmp_path / "out.pcap"
    with Probe("@port0", f"net_pcap0,tx_pcap={path}", prefix=switch.prefix, forward=1) as probe:
        probe.until(link=True)
        with host.raw_socket("eth0") as wire:
            for frame in frames:
                wire.send(frame)
        probe.until(received=len(frames))
    captured = path.read_bytes()
    for frame in frames:
        assert struct.pack("<2I", len(frame), len(frame)) + frame in captured


def test_frames_that_the_peer_refuses_block_nothing(switch, host):
    host.run("ip link set eth0 mtu 1500")
    with Probe("@port0", prefix=switch.prefix) as probe, host.raw_socket("eth0") as wire:
        assert f"ip netns exec {host.name} ip link set eth0 mtu 4200" in probe.remarks()
        probe.until(link=True)
        probe.send(1000, 4170)
        probe.until(sent=1000, tx_errors=1000)
        probe.send(1, 100)
        assert len(wire.recv(9999)) == 100


def test_slow_interface_leaves_frames_with_the_caller(switch, host):
    with Probe("@port0", prefix=switch.prefix) as probe:
        probe.until(link=True)
        switch.run("tc qdisc add dev port0 root tbf rate 8kbit burst 10kb limit 100mb")
        probe.send(10000, 4170)
        eventually(lambda: probe.port()["sent"])
        probe.ask("hold")  # returns only if the poller is not stuck
        assert probe.until(tx_errors=0)["sent"] < 10000


def test_link_follows_the_carrier_under_traffic(switch, host):
    with Probe("@port0", prefix=switch.prefix) as probe:
        probe.send(ENDLESS, 100)
        flap_and_delete(probe, switch, host, lambda: probe.ask("check"))
        probe.until_more("tx_errors")


def test_peers_offload_is_warned_of_at_start(switch, host):
    host.run("ethtool -K eth0 tx on")
    switch.run("ip link add port2 type veth peer name near mtu 4200")
    with Probe("@port0", "@port2", prefix=switch.prefix) as probe:
        assert f"'ip netns exec {host.name} ethtool -K eth0 tx off" in probe.remarks()
        assert "'ethtool -K near tx off" in probe.remarks()


def test_offload_out_of_sight_is_warned_of_at_its_first_frame(switch, host):
    host.run("ip address add 10.0.0.1/24 dev eth0")
    host.run("ip neighbor add 10.0.0.2 lladdr 02:00:00:00:00:02 dev eth0")
    with Probe("@port0", prefix=switch.prefix) as probe:
        probe.until(link=True)
        host.run("ethtool -K eth0 tx on")
        assert probe.remarks() == ""
        with host.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
            sender.sendto(b"hello", ("10.0.0.2", 9))
        assert "unfinished checksums" in eventually(probe.remarks)


def test_documented_set_up_carries_tcp(switch, host, far_host):
    data = bytes(range(256)) * 8192
    for number, namespace in enumerate([host, far_host], 1):
        namespace.run("ip link set eth0 mtu 4200")
        namespace.run(f"ip address add 10.0.0.{number}/24 dev eth0")
    with Probe("@port0", "@port1", prefix=switch.prefix, forward=1, ring=1024) as probe:
        probe.until(0, link=True)
        probe.until(1, link=True)
        with far_host.socket() as listener, host.socket() as sender:
            listener.bind(("10.0.0.2", 5001))
            listener.listen()
            sender.connect(("10.0.0.2", 5001))
            with listener.accept()[0] as receiver, ThreadPoolExecutor(1) as thread:
                thread.submit(sender.sendall, data)
                assert receiver.recv(len(data), socket.MSG_WAITALL) == data
        assert probe.remarks() == ""


def test_tap_counts_long_frames_and_overflow(switch):
    switch.run("sysctl -qe net.ipv6.conf.default.disable_ipv6=1")
    with Probe("net_tap0,iface=tap0", prefix=switch.prefix, hold=1) as probe:
        assert "sends nothing over MTU 1500" in probe.remarks()
        ring = probe.until(link=True)["ring_frames"]
        with switch.raw_socket("tap0") as wire:
            probe.send(40, 4170)
            probe.until(sent=40, tx_errors=40)
            probe.send(1, 1514)
            assert len(wire.recv(9999)) == 1514
            for _ in range(ring + 500):
                wire.send(udp(1))
        probe.ask("check")
        probe.until(foreign=ring, rx_missed=500)
