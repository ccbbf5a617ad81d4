"""Ordinary Linux hosts, with no static entries, through the switch."""

import socket

import pytest

from hosts import DRIVERS, Bed, routed, transfer
from probe import eventually


@pytest.fixture(params=DRIVERS)
def bed(request, tmp_path):
    with Bed(tmp_path, request.param) as made:
        yield made
        made.assert_drained()


def both(n, host=2):
    return f"10.0.{n}.{host}", f"fd00:{n}::{host}"


@pytest.mark.sanitized
def test_hosts_talk_across_bridged_vlan_and_routed_ports(bed):
    first, second = bed.routed_host(1), bed.routed_host(2)
    left, right = bed.cable("left", "vlan = 10"), bed.cable("right", "vlan = 10")
    other = bed.cable("other", "vlan = 20")
    left.join(10)
    right.join(10, host=3)
    other.join(20)
    bed.start(f"[vlan 10]\n{routed(10)}\n[vlan 20]\n{routed(20)}")

    for sender, receiver, addresses in [
            (first, second, both(2)), (left, right, both(10, 3)), (left, other, both(20)),
            (second, right, both(10, 3)), (other, first, both(1)),
            (first, bed.kernel, both(1, 1)), (left, bed.kernel, both(20, 1))]:
        for address in addresses:
            assert sender.reaches(address), address
            transfer(sender, receiver, address, 20000 if receiver is bed.kernel else 1 << 20)
    assert {"address": "10.0.10.3", "mac": right.json("link show eth0")[0]["address"],
            "port": None, "vlan": 10, "origin": "kernel"} in bed.switch.show("neighbors")
    assert not {"no_neighbor", "no_route", "hold_limit", "own_limit"} & bed.drops().keys()


def test_a_trunk_carries_vlans_to_a_router_on_another_switch(bed, tmp_path_factory):
    with Bed(tmp_path_factory.mktemp("access"), bed.driver) as access:
        left, right = access.cable("left", "vlan = 10"), access.cable("right", "vlan = 20")
        local = bed.cable("local", "vlan = 10")
        left.join(10)
        local.join(10, host=3)
        right.join(20)
        bed.cable("trunk", "trunk = 10, 20", host=access.box, interface="uplink")
        access.add_port("trunk", "uplink", "trunk = 10, 20")
        bed.box.ip("link set wire1 up")  # or the first switch would wait for its link
        access.start()
        bed.start(f"[vlan 10]\n{routed(10)}\n[vlan 20]\n{routed(20)}")

        for sender, receiver, addresses in [(left, right, both(20)), (left, local, both(10, 3)),
                                            (right, local, both(10, 3))]:
            for address in addresses:
                assert sender.reaches(address), address
                transfer(sender, receiver, address)
        assert "Time to live exceeded" in left.ping("10.0.20.2", "-t1")
        access.assert_drained()


def test_traceroute_and_unreachable(bed):
    first, _ = bed.routed_host(1), bed.routed_host(2)
    bed.start()
    assert all(map(first.reaches, both(2)))
    bed.switch.run("set", "switch", "neighbor_wait=50ms")
    for near, far, nobody in zip(both(1, 1), both(2), both(2, 99)):
        assert f"From {near} icmp_seq=1 Time" in first.ping(far, "-t1")
        assert " 1 received" in first.ping(far, "-t2")
        assert f"From {near} icmp_seq=1 Destination" in first.ping(nobody)
    assert "Net Unreachable" in first.ping("10.9.9.9")
    assert "No route" in first.ping("fd09::9")
    assert bed.drops().items() >= {"ttl": 2, "no_neighbor": 2, "no_route": 2}.items()


def test_path_mtu_is_discovered(bed):
    first, second = bed.routed_host(1, mtu=2000), bed.routed_host(2, mtu=1400)
    bed.start()
    with second.raw_socket("eth0") as wire:
        for fragments in "dont", "do":
            assert "mtu = 1400" in first.ping("10.0.2.2", f"-s1800 -M{fragments}")
            first.ip("route flush cache")
        assert "mtu=1400" in first.ping("fd00:2::2", "-s1800 -Mdo")
        assert first.reaches("10.0.2.2")
        while (frame := wire.recv(9000))[26:30] != socket.inet_aton("10.0.1.2"):
            pass
        assert len(frame) == 98  # the kernel's fragments of the first did not come before it
    assert bed.drops()["mtu"] == 3

    second.ip("address add fd09::2/128 dev lo")
    bed.kernel.ip("route add fd09::/16 via fd00:2::2 mtu 1300")
    bed.in_step()
    assert "mtu=1300" in first.ping("fd09::2", "-s1300 -Mdo")


def test_a_host_that_changes_its_mac_is_followed(bed):
    first, second = bed.routed_host(1), bed.routed_host(2)
    bed.start()
    assert first.reaches("10.0.2.2")
    second.run("sysctl -qw net.ipv4.conf.eth0.arp_notify=1")
    second.ip("link set eth0 address 02:00:00:00:77:77")
    eventually(lambda: "02:00:00:00:77:77" in str(bed.switch.show("neighbors")))
    assert first.reaches("10.0.2.2")
