"""Floods and large tables, while RoCE flows."""

import socket
import struct
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from generator import Generator
from hosts import Bed, many_routes, routed
from probe import eventually


@pytest.fixture
def bed(tmp_path):
    with Bed(tmp_path) as made:
        yield made
        made.assert_drained()


def incast(bed):
    """Starts the switch, and two senders that find their gateways by ARP and are paused."""
    hosts = bed.host()
    hosts.run("sysctl -qw net.ipv6.conf.default.disable_ipv6=1")
    arguments = "g1 g2 g3 --speed 50M --ecn no --path-mtu 1024 --duration 100s"
    for n in (1, 2, 3):
        bed.cable(f"p{n}", f"{routed(n)}\nring = 4096", host=hosts, interface=f"g{n}",
                  speed="50M")
        arguments += f" --set 'host h{n} address=10.0.{n}.2/24 gateway=10.0.{n}.1'"
    # The rings and the headroom cover half a second in which a busy machine runs other things.
    bed.start("[buffer]\nsize = 32MiB\n[priority 3]\nalpha = 1/128\nheadroom = 4MB")
    generator = bed.enter_context(Generator(arguments, hosts))
    generator.await_start()
    eventually(lambda: any(row["tx_xoff"] for row in bed.switch.show("pfc")))
    return generator


def forwarded(bed):
    return bed.switch.show("ports", "p3")[0]["tx_packets"]


def assert_lossless(bed, generator):
    generator.process.terminate()
    total = generator.report()["total"]
    assert total["data_received"] > 1000
    assert (total["lost"], total["reordered"], total["naks_sent"]) == (0, 0, 0)
    assert not [row for row in bed.switch.show("drops") if row["port"] in ("p1", "p2", "p3")]


def flood_frames(mac):
    """An ARP request, then UDP to the switch, to its BFD, with a spent TTL, and to no host."""
    source = bytes.fromhex("020000000402")

    def udp(destination, port=9, ttl=64):
        ip = struct.pack(">BBHIBBH4s4s", 0x45, 0, 46, 0, ttl, 17, 0,
                         socket.inet_aton("10.0.4.2"), socket.inet_aton(destination))
        checksum = struct.pack(">H", -sum(struct.unpack(">10H", ip)) % 0xffff)
        return (mac + source + b"\x08\0" + ip[:10] + checksum + ip[12:]
                + struct.pack(">4H", 9, port, 26, 0) + bytes(18))

    arp = (b"\xff" * 6 + source + bytes.fromhex("0806 0001 0800 0604 0001") + source
           + socket.inet_aton("10.0.4.2") + bytes(6) + socket.inet_aton("10.0.4.1"))
    return [frame for n in range(10, 250) for frame in (
        arp, udp("10.0.4.1"), udp("10.0.4.1", 3784), udp("10.0.3.2", ttl=1), udp(f"10.0.4.{n}"))]


def test_a_flood_starves_neither_forwarding_nor_the_cli_nor_other_ports(bed):
    noisy, quiet = bed.routed_host(4), bed.routed_host(5)
    generator = incast(bed)
    frames = flood_frames(bytes.fromhex(bed.switch.show("ports", "p4")[0]["mac"].replace(":", "")))
    over = threading.Event()

    def flood():
        with noisy.socket(socket.AF_PACKET, socket.SOCK_RAW, 0) as wire:
            wire.bind(("eth0", 0))
            for _ in range(10000):
                for frame in frames:
                    wire.send(frame)
                if over.wait(0.002):
                    return

    with ThreadPoolExecutor(1) as thread:
        flooding = thread.submit(flood)
        try:
            eventually(lambda: {"control_limit", "hold_limit", "ttl"} <= bed.drops().keys())
            before = forwarded(bed)
            eventually(lambda: forwarded(bed) > before + 3000)
            assert quiet.reaches("10.0.5.1") and quiet.reaches("fd00:5::1")
            bed.switch.run("set", "priority", "3", "ecn_min=50KB")
            assert not flooding.done()
        finally:
            over.set()
        flooding.result()
    assert_lossless(bed, generator)


@pytest.mark.slow
def test_100000_routes_load_are_listed_and_go_while_traffic_flows(bed):
    generator = incast(bed)
    prefixes = many_routes(100000)
    before = bed.in_step()["routes"]

    bed.kernel.ip(*(f"route add {prefix} proto bgp nexthop via 10.0.1.2 nexthop via 10.0.2.2"
                    for prefix in prefixes))
    eventually(bed.in_step, lambda state: state["routes"] == before + len(prefixes))
    assert [row["prefix"] for row in bed.switch.show("routes")
            if row["kind"] == "kernel"] == prefixes

    with socket.socket(socket.AF_UNIX) as idle:
        idle.connect(str(bed.switch.socket))
        idle.sendall(b'{"version":1,"words":["show","routes"]}\n')
        assert idle.recv(1)
        bed.kernel.ip("route flush proto bgp")
        eventually(bed.in_step, lambda state: state["routes"] == before)
        idle.shutdown(socket.SHUT_WR)
        with idle.makefile("rb") as rest:  # it was to be made as it was read
            assert rest.read().count(b'"prefix"') < len(prefixes) / 2
    assert_lossless(bed, generator)
