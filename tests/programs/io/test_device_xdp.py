"""AF_XDP ports, on veth pairs in namespaces that the tests make."""

import json
import socket
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from conftest import program
from live import Switch
from probe import ENDLESS, Namespace, Probe, eventually, refusal
from veths import ADDRESSES, attach, flap_and_delete, settings, udp


pytestmark = pytest.mark.sanitized
PORT = "net_af_xdp0,iface=port0"
MTU = 3000
NATIVE, GENERIC = 1, 2


@pytest.fixture
def box():
    with Namespace() as namespace:
        yield namespace


@pytest.fixture
def host(box):
    with Namespace() as namespace:
        attach(box, namespace, "port0", MTU, queues=4)
        yield namespace


def probe_on(box, **options):
    return Probe(PORT, prefix=box.prefix, **{"mtu": MTU, **options})


def xdp_of(box):
    return json.loads(box.run("ip -j link show port0"))[0].get("xdp")


@pytest.mark.parametrize("mtu, mode", [(MTU, NATIVE), (3822, GENERIC)])
def test_frames_of_every_size_pass_both_ways(box, host, mtu, mode):
    host.run(f"ip link set eth0 mtu {mtu}")
    with probe_on(box, mtu=mtu) as one, Probe("@eth0", prefix=host.prefix, mtu=mtu) as other:
        assert xdp_of(box)["mode"] == mode
        assert ("generic mode" in one.remarks()) == (mode == GENERIC)
        for sender, receiver in (one, other), (other, one):
            sender.until(link=True)
            for done, size in (200, 0), (400, 0), (600, mtu + 14):
                sender.send(200, size)
                receiver.until(received=done, corrupt=0, foreign=0, gaps=0)
        one.until(rx_errors=0, tx_errors=0)


@pytest.mark.parametrize("queues", [1, 3])
def test_every_queue_of_the_interface_is_read(box, host, queues):
    with probe_on(box, queues=queues) as probe, host.raw_socket("eth0") as wire:
        probe.until(link=True)
        for source_port in range(200):
            wire.send(udp(50000 + source_port))
        probe.until(foreign=200, rx_missed=0, busy_queues=2**queues - 1)


def test_losses_are_counted(box, host):
    box.run(f"ip link set port0 mtu {MTU}")
    with probe_on(box, hold=1, mtu=1500) as probe, host.raw_socket("eth0") as wire:
        ring = probe.until(link=True, ring_overflows=True)["ring_frames"]
        wire.send(udp(1).ljust(1519, b"\0"))
        for _ in range(1999):
            wire.send(udp(1))
        probe.until(rx_missed=2000 - ring, rx_errors=0)
        probe.ask("check")
        probe.until(foreign=ring - 1, rx_missed=2000 - ring, rx_errors=1)


def test_frames_on_a_queue_added_later_are_counted(box, host):
    box.run("ethtool -L port0 rx 1")
    host.run("ethtool -L eth0 tx 1")
    with probe_on(box) as probe, host.raw_socket("eth0") as wire:
        box.run("ethtool -L port0 rx 4")
        host.run("ethtool -L eth0 tx 4")
        probe.until(link=True)
        for source_port in range(200):
            wire.send(udp(50000 + source_port))
        state = eventually(probe.port, lambda state: state["foreign"] + state["rx_missed"] == 200)
        assert state["foreign"] and state["rx_missed"]


@pytest.mark.parametrize("peer_mtu", [MTU, 9000])
def test_tags_and_short_frames_are_kept(box, host, tmp_path, peer_mtu):
    frames = [ADDRESSES + bytes.fromhex(rest) + bytes(size) for rest, size in [
        ("8100 6005 0800", MTU), ("88a8 0007 8100 0005 0800", 50), ("8808 0101", 2)]]
    path = tmp_path / "out.pcap"
    host.run(f"ip link set eth0 mtu {peer_mtu}")
    with Probe(PORT, f"net_pcap0,tx_pcap={path}", prefix=box.prefix, forward=1, mtu=MTU) as probe:
        probe.until(link=True)
        with host.raw_socket("eth0") as wire:
            for frame in frames:
                wire.send(frame)
        probe.until(received=len(frames))
    for frame in frames:
        assert struct.pack("<2I", len(frame), len(frame)) + frame in path.read_bytes()


def test_sending_never_blocks(box, host):
    host.run("ip link set eth0 mtu 1500")
    with probe_on(box) as probe:
        probe.until(link=True)
        probe.send(1000, 2000)
        probe.until(sent=1000, tx_errors=1000)
        probe.send(ENDLESS, 100)
        # `check` returns only if the poller is not stuck.
        flap_and_delete(probe, box, host, lambda: probe.ask("check"))
        probe.ask("check")


def test_program_goes_with_its_process_and_displaces_no_other(box, host):
    def state():
        return settings(box, "port0"), box.run("ethtool -k port0"), xdp_of(box)

    before = state()
    with probe_on(box):
        assert "rx-vlan-offload: off" in box.run("ethtool -k port0")
        running = state()
        assert "another rocesw program" in refusal(PORT, prefix=box.prefix, mtu=MTU)
        assert state() == running
    assert state() == before
    with probe_on(box) as doomed:
        doomed.kill()
    with probe_on(box) as probe, host.raw_socket("eth0") as wire:
        probe.until(link=True)
        wire.send(udp(1))
        probe.until(foreign=1)


def test_foreign_program_is_named_and_left(box, host, tmp_path):
    source = '__attribute__((section("xdp"))) int theirs(void *frame) { return 2; }'
    subprocess.run(["clang", "-target", "bpf", "-O2", "-g", "-xc", "-c", "-", "-o",
                    tmp_path / "theirs.o"], input=source, text=True, check=True)
    box.run(f"ip link set port0 xdpgeneric object {tmp_path}/theirs.o section xdp")
    before = xdp_of(box)
    said = refusal(PORT, prefix=box.prefix, mtu=MTU)
    assert "'theirs'" in said and "ip link set port0 xdpgeneric off" in said
    assert xdp_of(box) == before


@pytest.mark.parametrize("lines, line, cause", [
    ("interface = a\ndriver = xdp\nmtu = 4200", 4, "at most 3822, not 4200"),
    ("device = net_af_xdp0,iface=a\nmtu = 3823", 3, "at most 3822"),
    ("device = net_null0\ndriver = xdp", 3, "for an interface"),
    ("interface = a\nkernel = ssh", 3, "needs an interface with driver = xdp"),
    *[(f"interface = a\nkernel = {text}\ndriver = xdp\nmtu = 1500", 3, cause) for text, cause in [
        ("ssh, telnet", "not 'telnet'"), ("tcp/0", "from 1 to 65535"), ("udp/65536", "from 1"),
        ("tcp/", "from 1"), ("x" * 99, "too long"),
        (" ".join(f"tcp/{port}" for port in range(1, 66)), "at most 64")]],
])
def test_bad_settings_are_refused_with_their_line(tmp_path, lines, line, cause):
    (tmp_path / "a.ini").write_text(f"[port a]\n{lines}\n")
    result = subprocess.run([program("roceswd"), "--check", "--config", tmp_path / "a.ini"],
                            capture_output=True, text=True)
    assert result.returncode == 2 and f"a.ini:{line}:" in result.stderr and cause in result.stderr


def carry_tcp(client, server, address, port, size=1 << 20):
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    data = bytes(range(256)) * (size // 256)
    with server.socket(family) as listener, client.socket(family) as sender:
        listener.bind((address, port))
        listener.listen()
        sender.connect((address, port))
        with listener.accept()[0] as receiver, ThreadPoolExecutor(1) as thread:
            thread.submit(sender.sendall, data)
            assert receiver.recv(len(data), socket.MSG_WAITALL) == data


def give_addresses(namespace, name, number):
    namespace.run(f"sysctl -q net.ipv6.conf.{name}.disable_ipv6=0")
    namespace.run(f"ip address add 10.0.0.{number}/24 dev {name}")
    namespace.run(f"ip address add fd00::{number}/64 dev {name} nodad")


def test_box_keeps_its_named_traffic_while_hosts_are_bridged(box, host, tmp_path):
    give_addresses(host, "eth0", 1)
    box.run("ip link set port0 up")
    give_addresses(box, "port0", 9)
    ports = "".join(f"[port p{n}]\ninterface = port{n}\ndriver = xdp\nmtu = {MTU}\n" for n in "10")
    text = f"[switch]\nidle = sleep\n{ports}kernel = SSH,tcp/179 udp/123, ping\ntrunk = 5\n"
    with Namespace() as far:
        attach(box, far, "port1", MTU)
        give_addresses(far, "eth0", 2)
        with Switch(tmp_path, text, prefix=box.prefix) as switch:
            eventually(lambda: all(port["link"] == "up" for port in switch.show("ports")))
            for prefix in "10.0.0.", "fd00::":
                carry_tcp(host, box, prefix + "9", 22)
                carry_tcp(box, host, prefix + "1", 179)
                host.run(f"ping -c1 -W20 -s8000 {prefix}9")
            assert switch.show("ports", "p0")[0]["rx_bytes"] < 50000
            for prefix in "10.0.0.", "fd00::":
                carry_tcp(host, far, prefix + "2", 22)
            box.run("ip address add 10.0.0.10/24 dev port0 label port0:1")
            carry_tcp(host, box, "10.0.0.10", 22, size=256)
            assert f"ip netns exec {host.name} ethtool -K eth0 txvlan off" in switch.log.read_text()
            assert "has addresses" not in switch.log.read_text()
    host.run("ping -c1 -W20 fd00::9")


def test_only_named_traffic_to_present_addresses_reaches_the_kernel(box, host):
    def datagram(source, destination, to=b"\n\0\0\2"):
        return udp(source)[:30] + to + struct.pack(">2H", source, destination) + udp(source)[38:]

    box.run("ip address add 10.0.0.2/24 dev port0")
    with probe_on(box, kernel="udp/50000,tcp/53") as probe, host.raw_socket("eth0") as wire:
        probe.until(link=True)
        for frame in datagram(1, 50000), datagram(50000, 1):
            wire.send(frame)
        for frame in (datagram(50000, 4791), datagram(1, 53), datagram(1, 50000, b"\n\0\0\3"),
                      datagram(1, 50000)[:36]):
            wire.send(frame)
        probe.until(foreign=4)
        probe.ask("check")
        assert probe.port()["foreign"] == 4
        box.run("ip address flush dev port0")
        eventually(lambda: wire.send(datagram(1, 50000)) and probe.port()["foreign"] > 4)
