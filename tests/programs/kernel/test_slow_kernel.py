"""The switch follows the kernel's routes and neighbours, and the kernel its links and settings."""

import os
import random
import signal
import socket
import time

import pytest

from hosts import Bed, many_routes, routed
from live import Switch
from probe import eventually, unique

FLOWS = 120
FAMILIES = {
    "ipv4": ("10.9.0.0/24", "10.9.0.1", "10.0.2.2", "10.0.3.2"),
    "ipv6": ("fd09::/64", "fd09::1", "fd00:2::2", "fd00:3::2"),
    "ipv4 by ipv6": ("10.9.0.0/24", "10.9.0.1", "inet6 fd00:2::2", "inet6 fd00:3::2"),
}


@pytest.fixture
def bed(tmp_path):
    with Bed(tmp_path) as made:
        yield made
        made.assert_drained()


class Fork:
    """A host on p1, and a far one behind both p2 and p3."""

    def __init__(self, bed, settings=""):
        self.bed = bed
        self.near, self.far = bed.routed_host(1), bed.routed_host(2)
        bed.cable("p3", routed(3), host=self.far, interface="eth1")
        self.far.run("sysctl -qw net.ipv4.conf.all.rp_filter=0 net.ipv4.conf.eth1.rp_filter=0 "
                     "net.ipv4.conf.all.arp_ignore=1 net.ipv6.conf.eth1.keep_addr_on_down=1")
        self.far.ip("address add 10.0.3.2/24 dev eth1", "address add fd00:3::2/64 dev eth1 nodad",
                    "address add 10.9.0.1/32 dev lo", "address add fd09::1/128 dev lo")
        bed.start(settings)

    def await_paths(self, prefix, *wanted):
        """Each is (port, weight, state)."""
        eventually(lambda: [(row["port"], row["weight"], row["state"])
                            for row in self.bed.switch.show("paths") if row["prefix"] == prefix],
                   lambda paths: sorted(paths) == list(wanted))

    def spread(self, address):
        """Sends a datagram in each of many flows. Returns the far interface that each came by."""
        links = {link["ifindex"]: link["ifname"] for link in self.far.json("link")}
        ipv6 = ":" in address
        with self.far.socket_for(address, socket.SOCK_DGRAM) as receiver:
            receiver.setsockopt(*((socket.IPPROTO_IPV6, socket.IPV6_RECVPKTINFO) if ipv6
                                  else (socket.IPPROTO_IP, 8)), 1)  # IP_PKTINFO
            receiver.bind((address, 7000))
            ways = []
            for flow in range(FLOWS):
                with self.near.socket_for(address, socket.SOCK_DGRAM) as sender:
                    sender.bind(("", 20000 + flow))
                    sender.sendto(b"?", (address, 7000))
                about = receiver.recvmsg(9, 99)[1][0][2]
                ways.append(links[int.from_bytes(about[16:] if ipv6 else about[:4], "little")])
        return ways


@pytest.mark.parametrize("family", FAMILIES)
def test_a_multipath_route_spreads_flows_and_loses_a_dead_link(bed, family):
    prefix, address, left, right = FAMILIES[family]
    fork = Fork(bed)
    bed.kernel.ip(f"route add {prefix} nexthop via {left} dev p2 nexthop via {right} dev p3")
    fork.await_paths(prefix, ("p2", 1, "up"), ("p3", 1, "up"))
    ways = fork.spread(address)
    assert min(ways.count("eth0"), ways.count("eth1")) > FLOWS / 5

    fork.far.ip("link set eth1 down")
    eventually(lambda: bed.switch.show("ports", "p3")[0]["link"] == "down")
    assert set(fork.spread(address)) == {"eth0"}
    eventually(lambda: "NO-CARRIER" in bed.kernel.json("link show p3")[0]["flags"])

    fork.far.ip("link set eth1 up")
    fork.await_paths(prefix, ("p2", 1, "up"), ("p3", 1, "up"))
    assert "LOWER_UP" in bed.kernel.json("link show p3")[0]["flags"]
    assert fork.spread(address) == ways

    bed.kernel.ip(f"route delete {prefix}")
    eventually(lambda: not bed.route(prefix))


@pytest.mark.sanitized
@pytest.mark.parametrize("family, spelt_out", [("ipv4", 1), ("ipv6", 0)])
def test_next_hop_objects_are_followed(bed, family, spelt_out):
    prefix, address, left, right = FAMILIES[family]
    fork = Fork(bed)
    bed.kernel.run(f"sysctl -qw net.ipv4.nexthop_compat_mode={spelt_out}")
    bed.kernel.ip(f"nexthop add id 2 via {left} dev p2", f"nexthop add id 3 via {right} dev p3",
                  "nexthop add id 9 group 2/3,5", f"route add {prefix} nhid 9")
    fork.await_paths(prefix, ("p2", 1, "up"), ("p3", 5, "up"))
    assert 0 < fork.spread(address).count("eth0") < FLOWS / 2.5

    bed.kernel.ip("nexthop replace id 9 group 2")
    fork.await_paths(prefix, ("p2", 1, "up"))
    bed.kernel.ip(f"nexthop replace id 2 via {right} dev p3")
    fork.await_paths(prefix, ("p3", 1, "up"))
    assert set(fork.spread(address)) == {"eth1"}
    bed.kernel.ip("nexthop delete id 2")  # the group and the route go with it
    eventually(lambda: not bed.route(prefix))


def test_ipv6_paths_come_and_go_one_at_a_time(bed):
    prefix, _, left, right = FAMILIES["ipv6"]
    fork = Fork(bed)
    bed.kernel.ip(f"route add {prefix} via {left}", f"route append {prefix} via {right}")
    fork.await_paths(prefix, ("p2", 1, "up"), ("p3", 1, "up"))
    bed.kernel.ip(f"route delete {prefix} via {left}")
    fork.await_paths(prefix, ("p3", 1, "up"))


def test_the_lowest_metric_with_a_link_wins_and_the_file_beats_it(bed):
    prefix, address, left, right = FAMILIES["ipv4"]
    fork = Fork(bed)
    bed.kernel.ip(f"route add {prefix} via {left} metric 30",
                  f"route add {prefix} via {right} metric 20",
                  f"route add {prefix} via 10.0.1.2 table 7")
    fork.await_paths(prefix, ("p3", 1, "up"))
    bed.switch.run("set", "port", "p3", "enabled=no")
    fork.await_paths(prefix, ("p2", 1, "up"))
    assert fork.near.reaches(address)
    bed.switch.run("set", "port", "p3", "enabled=yes")
    fork.await_paths(prefix, ("p3", 1, "up"))

    bed.switch.run("set", "routes", f"{prefix}={left}")
    fork.await_paths(prefix, ("p2", 1, "up"))
    eventually(lambda: bed.kernel.json(f"route get {address}")[0]["dev"] == "p2")
    bed.switch.run("set", "routes", f"{prefix}=")
    fork.await_paths(prefix, ("p3", 1, "up"))
    eventually(lambda: bed.kernel.json(f"route get {address}")[0]["dev"] == "p3")

    bed.kernel.ip("link set p3 down")  # which removes its IPv4 routes without a message
    fork.await_paths(prefix, ("p2", 1, "up"))


def test_blackholes_unreachables_and_loopback_addresses(bed):
    host = bed.routed_host(1)
    bed.start()
    bed.kernel.ip("route add blackhole 10.7.0.0/16", "route add unreachable 10.8.0.0/16",
                  "address add 10.255.0.1/32 dev lo", "address add fdff::1/128 dev lo")
    eventually(lambda: bed.route("fdff::1/128"))
    assert host.reaches("10.255.0.1") and host.reaches("fdff::1")
    assert "From" not in host.ping("10.7.0.1", "-W0.1")
    assert "Unreachable" in host.ping("10.8.0.1")
    assert bed.drops().items() >= {"discard_route": 1, "no_route": 1}.items()


def test_an_overrun_loses_no_change(bed):
    first, _ = bed.routed_host(1), bed.routed_host(2)
    bed.start()
    bed.kernel.ip("route add 10.7.0.0/16 via 10.0.2.2", "route add 10.8.0.0/16 via 10.0.2.2",
                  "neighbor add 10.0.2.7 lladdr 02:00:00:00:00:07 dev p2")
    eventually(lambda: "10.0.2.7" in str(bed.switch.show("neighbors")))
    prefixes = many_routes(30000)

    bed.switch.process.send_signal(signal.SIGSTOP)
    try:
        bed.kernel.ip(*(f"route add {prefix} via 10.0.2.2" for prefix in prefixes),
                      "route delete 10.7.0.0/16", "route replace 10.8.0.0/16 via 10.0.1.2",
                      "neighbor delete 10.0.2.7 dev p2")
    finally:
        bed.switch.process.send_signal(signal.SIGCONT)
    eventually(lambda: bed.switch.show("kernel")["overruns"])
    bed.in_step()
    assert [(row["prefix"], row["next_hops"]) for row in bed.switch.show("routes")
            if row["kind"] == "kernel"] == [("10.8.0.0/16", ["10.0.1.2"]),
                                            *((prefix, ["10.0.2.2"]) for prefix in prefixes)]
    assert [row["prefix"] for row in bed.switch.show("paths")] == ["10.8.0.0/16", *prefixes]
    assert first.reaches("10.0.2.2")
    eventually(lambda: "10.0.2.7" not in str(bed.switch.show("neighbors")))


def test_a_dump_undoes_no_change_that_overtook_it(bed):
    """A new IPv4 address has the switch dump the kernel's tables, while the changes go on."""
    bed.routed_host(1)
    bed.start()
    addresses = [f"fd00:1::1:{n:x}" for n in range(1, 900)]
    for turn in range(20):
        mac = f"02:00:00:00:00:{turn:02x}"
        random.Random(turn).shuffle(addresses)
        bed.kernel.ip(f"address add 10.9.{turn}.1/24 dev p1",
                      *(f"neighbor replace {each} lladdr {mac} dev p1" for each in addresses))
        eventually(lambda: set(addresses) - {row["address"] for row in bed.switch.show("neighbors")
                                             if row["mac"] == mac},
                   lambda outdated: not outdated)
        bed.in_step()


def test_neighbours_stay_fresh_and_a_silent_change_of_mac_is_found(bed):
    first, second = bed.routed_host(1), bed.routed_host(2)
    bed.start()
    for family in ("ipv4", "ipv6"):
        bed.kernel.run(f"sysctl -qw net.{family}.neigh.p2.base_reachable_time_ms=200 "
                       f"net.{family}.neigh.p2.delay_first_probe_time=0")
    mac = bed.kernel.json("link show p2")[0]["address"]
    addresses = {"10.0.2.2": "10.0.2.1", "fd00:2::2": "fd00:2::1"}

    def stop_asking():
        """Or the host's own requests would keep its entries fresh."""
        second.ip(*(f"neighbor replace {gateway} lladdr {mac} dev eth0"
                    for gateway in addresses.values()))

    def macs():
        return {row["mac"] for row in bed.switch.show("neighbors") if row["address"] in addresses}

    stop_asking()
    assert all(map(first.reaches, addresses))
    with second.raw_socket("eth0") as wire:
        probes = {"arp": 0, "nd": 0}
        while min(probes.values()) < 3:
            frame = wire.recv(2000)
            if frame[6:12].hex(":") == mac:
                probes["arp"] += frame[12:14] == b"\x08\x06" and frame[21] == 1
                probes["nd"] += frame[12:14] == b"\x86\xdd" and frame[54] == 135
                assert len(macs()) == 1

    second.ip("link set eth0 address 02:00:00:00:77:77")
    stop_asking()
    eventually(macs, lambda known: known == {"02:00:00:00:77:77"})
    assert all(map(first.reaches, addresses))
    assert "no_neighbor" not in bed.drops()


@pytest.mark.slow
def test_a_flushed_neighbour_costs_no_frame_and_a_gone_one_is_forgotten(bed):
    first, second = bed.routed_host(1), bed.routed_host(2)
    bed.start()
    assert first.reaches("10.0.2.2")
    for _ in range(5):
        bed.kernel.ip("neighbor flush all")
        assert first.reaches("10.0.2.2")
        time.sleep(0.05)
    second.ip("address delete 10.0.2.2/24 dev eth0")
    bed.kernel.ip("neighbor flush all")
    eventually(lambda: "10.0.2.2" not in str(bed.switch.show("neighbors")))


@pytest.mark.sanitized
def test_taps_follow_set_and_come_back_when_deleted(bed):
    first, second = bed.routed_host(1), bed.cable("p2")
    second.join(2)
    bed.start()
    assert [tap["name"] for tap in bed.switch.show("kernel")["taps"]] == ["p1"]
    bed.switch.run("set", "port", "p2", "address=10.0.2.1/24,fd00:2::1/64")
    assert first.reaches("10.0.2.2") and first.reaches("fd00:2::2")

    bed.kernel.ip("address flush dev p2 scope global")
    eventually(lambda: not bed.route("10.0.2.0/24") and not bed.route("fd00:2::/64"))
    bed.kernel.ip("link delete p2")
    eventually(lambda: "p2 " in (listed := bed.kernel.run("ip -brief address"))
               and "10.0.2.1/24" in listed and "fd00:2::1/64" in listed)
    bed.in_step()
    assert second.reaches("10.0.2.1") and second.reaches("fd00:2::1")

    bed.switch.run("set", "port", "p2", "address=")
    assert "p2" not in bed.kernel.run("ip -brief link")


def test_a_namespace_is_left_as_it_was_found(tmp_path):
    def settings(name):
        return (f"[switch]\nidle = sleep\nslow_path = yes\nnetns = {name}\n"
                f"[port p1]\ndevice = net_null0,no-rx=1\n{routed(1)}\n"
                "[routes]\n10.7.0.0/16 = drop\n10.8.0.0/16 = 10.0.1.2\n")

    with Bed(tmp_path) as bed:
        def state():
            return [bed.kernel.run(command) for command in (
                "ip route", "sysctl net.ipv6.conf.all.forwarding", "ls /sys/class/net")]

        before = state()
        with Switch(tmp_path, settings(bed.kernel.name)):
            eventually(lambda: "blackhole 10.7.0.0/16" in bed.kernel.run("ip route"))
        assert state() == before

    name = unique("rocesw-test")
    with Switch(tmp_path, settings(name)):
        assert os.path.exists(f"/run/netns/{name}")
    assert not os.path.exists(f"/run/netns/{name}")
