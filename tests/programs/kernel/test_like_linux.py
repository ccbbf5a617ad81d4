"""A Linux router and roceswd get the same random changes and packets, and must send the same.

Each has the interfaces p1 to p3. Behind pN are the neighbour 10.0.N.2 or fd00:N::2, and the senders
of 172.(16+N).0.0/16 or fd17:N::/32. A packet's number is in its source address, so that Linux's
limit on errors for one sender never applies.
"""

import contextlib
import errno
import ipaddress
import itertools
import random
import re
import select
import socket
import struct
import subprocess
import time
from collections import Counter

import pytest

from hosts import Bed, routed
from probe import PATIENCE_S, eventually

PORTS = 1, 2, 3
ROUNDS, CHANGES, PACKETS = 4, 5, 40
MARK = b"like linux"
VIRTUAL_MAC = "00:00:5e:00:01:07"
PREFIXES = ["0.0.0.0/0", "20.0.0.0/8", "20.1.0.0/16", "20.1.1.0/24", "20.1.1.1/32", "30.0.0.0/8",
            "::/0", "2001::/16", "2001:1::/32", "2001:1:1::/48", "2001:1:1::1/128", "3001::/16"]
FAR = ["20.1.1.1", "20.1.1.2", "20.1.2.1", "20.2.0.1", "30.0.0.1", "40.0.0.1",
       "2001:1:1::1", "2001:1:1::2", "2001:1:2::1", "2001:2::1", "3001::1", "3002::1"]
MARTIANS = {4: ["127.0.0.1", "0.0.0.0", "224.0.0.9", "255.255.255.255"],
            6: ["::", "::1", "ff02::9", "fe80::9"]}
# What the switch sets where its taps are.
SYSCTLS = ("ipv4.ip_forward=1 ipv6.conf.all.forwarding=1 ipv4.icmp_errors_use_inbound_ifaddr=1 "
           "ipv4.conf.all.send_redirects=0 ipv4.conf.all.rp_filter=0 ipv4.conf.default.rp_filter=0 "
           "ipv4.conf.default.send_redirects=0 ipv6.conf.default.keep_addr_on_down=1 "
           "ipv4.conf.default.ignore_routes_with_linkdown=1 "
           "ipv6.conf.default.ignore_routes_with_linkdown=1")
UNLIMITED = "ipv4.icmp_ratemask=0 ipv6.icmp.ratemask=255"


def mac(port, last):
    return f"02:00:00:00:{port:02x}:{last:02x}"


def checksum(data):
    total = sum(struct.unpack(f">{len(data) // 2}H", data)) % 0xffff
    return struct.pack(">H", 0xffff - total)


def packet(number, source, destination, ttl, size, traffic_class):
    """UDP. IPv4 has DF, since the switch does not fragment."""
    ends = b"".join(ipaddress.ip_address(end).packed for end in (source, destination))
    length = size - (20 if len(ends) == 8 else 40)
    head, body = struct.pack(">3H", number, 9, length), MARK.ljust(length - 8, b".")
    udp = head + checksum(ends + struct.pack(">2H", 17, length) + head + body) + body
    if len(ends) == 8:
        ip = struct.pack(">BBHHHBB", 0x45, traffic_class, size, number, 0x4000, ttl, 17)
        return b"\x08\x00" + ip + checksum(ip + ends) + ends + udp
    return b"\x86\xdd" + struct.pack(">IHBB", 6 << 28 | traffic_class << 20, length, 17,
                                     ttl) + ends + udp


def outcome(port, frame):
    """The number of the packet that caused this frame, and what must agree."""
    at = frame.find(MARK)
    is_ipv4 = frame[12:14] == b"\x08\x00"
    payload = 34 if is_ipv4 else 54
    number = int.from_bytes(frame[at - 8:at - 6], "big")
    if at == payload + 8:
        return number, ("forwarded", port, len(frame), frame[:at].hex())
    kind, code, _, detail = struct.unpack_from(">BBHI", frame, payload)
    sender = ipaddress.ip_address(frame[26:30] if is_ipv4 else frame[22:38])
    # The switch itself reports an MTU, and may do so from another of its addresses than Linux.
    return number, (f"ICMPv{sender.version} {kind}/{code}", port, detail or str(sender))


class Router:
    """`kernel` has p1 to p3, and `far` the other ends of their cables, as wire1 to wire3."""

    def __init__(self, bed, kernel, far):
        self.kernel, self.far = kernel, far
        self.wires = {bed.enter_context(far.raw_socket(f"wire{n}")): n for n in PORTS}
        kernel.run("sysctl -qw " + " ".join(f"net.{each}" for each in UNLIMITED.split()))

    def change(self, commands):
        """Some fail, such as a route by an interface that is down. Returns why."""
        return subprocess.run(["ip", "-n", self.kernel.name, "-force", "-batch", "-"], text=True,
                              input="\n".join(commands) + "\n", capture_output=True).stderr

    def has_settled(self):
        """Linux acts on a carrier, and confirms an IPv6 address, a moment later."""
        listed = "".join(self.kernel.run(f"ip -oneline {noun} show up")
                         for noun in ("address", "link"))
        return not re.search(r"^\d+: p\d.*(tentative|state \w*DOWN)", listed, re.MULTILINE)

    def send(self, port, frame):
        try:
            next(wire for wire, n in self.wires.items() if n == port).send(frame)
        except OSError as error:
            assert error.errno == errno.ENOBUFS  # a veth whose other end is down

    def hear(self, heard, wait_s=0):
        for wire in select.select(self.wires, [], [], wait_s)[0]:
            while select.select([wire], [], [], 0)[0]:
                frame, (_, _, way, *_) = wire.recvfrom(9999)
                if MARK in frame and way != socket.PACKET_OUTGOING:
                    heard.append(outcome(self.wires[wire], frame))


class Scenario:
    """Draws changes and packets, and remembers what it takes to send a frame to a port."""

    def __init__(self, seed, numbers):
        self.dice, self.numbers = random.Random(seed), numbers
        self.macs = {n: mac(n, 1) for n in PORTS}
        self.neighbors = {n: mac(n, 2) for n in PORTS}
        self.mtus = dict.fromkeys(PORTS, 1500)

    def reset(self):
        yield from (f"route flush {root} proto boot" for root in ("root 0.0.0.0/0", "root ::/0"))
        for n in PORTS:
            yield f"link delete vrrp{n}"
            yield f"link set p{n} down"
            yield f"link set p{n} address {self.macs[n]} mtu 1500 up"
            yield from (f"address delete {each} dev p{n}" for each in self.subnets(n))

    def ways_back(self):
        """A shutdown, or a new MAC, takes them away."""
        for n in PORTS:
            for neighbor in f"10.0.{n}.2", f"fd00:{n}::2", f"10.9.{n}.2", f"fd09:{n}::2":
                yield f"neighbor replace {neighbor} lladdr {self.neighbors[n]} dev p{n}"
            yield f"route replace 172.{16 + n}.0.0/16 via 10.0.{n}.2"
            yield f"route replace fd17:{n}::/32 via fd00:{n}::2"

    @staticmethod
    def subnets(n):
        return f"10.9.{n}.1/24", f"fd09:{n}::1/64 nodad"

    def route(self, n):
        dice, prefix = self.dice, self.dice.choice(PREFIXES)
        place = f"{prefix} metric {dice.choice([10, 20])}"
        gateway = dice.choice([f"fd00:{n}::2"] + [f"10.0.{n}.2"] * 4 * ("." in prefix))
        via = f"via {'inet6' if ':' in gateway else 'inet'} {gateway} dev p{n}"
        # Without the lock, Linux reports the link's MTU for IPv6 first, and then the route's.
        lock = dice.choice(["lock"] + [""] * ("." in prefix))
        return dice.choice([
            f"route replace {place} {via}", f"route replace {place} {via}",
            f"route replace {place} {via} mtu {lock} 1300",
            f"route replace {dice.choice(['blackhole', 'unreachable', 'prohibit'])} {place}",
            f"route delete {place}"])

    def change(self):
        dice, n = self.dice, self.dice.choice(PORTS)
        kind = dice.choice(["route"] * 8 + ["state", "mac", "mtu", "neighbor", "address", "vrrp"])
        if kind == "route":
            yield self.route(n)
        elif kind == "state":
            yield f"link set p{n} {dice.choice(['down', 'up'])}"
        elif kind == "mac":
            self.macs[n] = mac(n, dice.choice([1, 11]))
            yield f"link set p{n} address {self.macs[n]}"
        elif kind == "mtu":
            self.mtus[n] = dice.choice([1320, 1400, 1500])
            yield f"link set p{n} mtu {self.mtus[n]}"
        elif kind == "neighbor":
            self.neighbors[n] = mac(n, dice.choice([2, 12]))
        elif kind == "address":
            yield (f"address {dice.choice(['add', 'add', 'delete'])} "
                   f"{dice.choice(self.subnets(n))} dev p{n}")
        elif dice.random() < 0.7:
            yield f"link add vrrp{n} link p{n} address {VIRTUAL_MAC} type macvlan mode bridge"
            yield f"address add 10.0.{n}.254/32 dev vrrp{n}"
            yield f"link set vrrp{n} up"
        else:
            yield f"link set vrrp{n} down"

    def frame(self):
        """Its number, its port, its bytes, and a description."""
        dice, number = self.dice, next(self.numbers)
        n, other = dice.choice(PORTS), dice.choice(PORTS)
        destination = dice.choice(FAR if dice.random() < 0.7 else [
            f"10.0.{other}.2", f"fd00:{other}::2", f"10.9.{other}.2", f"fd09:{other}::2",
            f"10.0.{other}.1", f"fd00:{other}::1", f"10.9.{other}.1", f"fd09:{other}::1",
            f"10.0.{other}.255", "127.0.0.1", "::1"])
        version = ipaddress.ip_address(destination).version
        source = (dice.choice(MARTIANS[version]) if dice.random() < 0.1 else
                  f"172.{16 + n}.{number >> 8}.{number & 255}" if version == 4 else
                  f"fd17:{n}:{number:x}::1")
        to = dice.choice([self.macs[n]] * 8 + [VIRTUAL_MAC, mac(n, 1)])
        fields = (source, destination, dice.choice([1, 2, 64, 64, 64, 64]),
                  dice.choice([size for size in (100, 100, 1310, 1380, 1450)
                               if size <= self.mtus[n]]), dice.choice([0, 106]))
        addresses = bytes.fromhex((to + self.neighbors[n]).replace(":", ""))
        return (number, n, addresses + packet(number, *fields),
                f"p{n} from {source} to {to}: {fields}")


@contextlib.contextmanager
def routers(folder):
    with Bed(folder) as bed:
        linux, wires = bed.host(), [bed.host(), bed.host()]
        linux.run("sysctl -qw " + " ".join(f"net.{each}" for each in SYSCTLS.split()))
        for far in wires:
            far.run("sysctl -qw net.ipv6.conf.default.disable_ipv6=1")
        for n in PORTS:
            bed.cable(f"p{n}", f"{routed(n)}\nmac = {mac(n, 1)}", wires[1], f"wire{n}")
            linux.ip("link set lo up",
                     f"link add p{n} type veth peer name wire{n} netns {wires[0].name}",
                     f"address add 10.0.{n}.1/24 dev p{n}",
                     f"address add fd00:{n}::1/64 dev p{n}")
            wires[0].ip(f"link set wire{n} up")
        bed.start()
        yield bed, Router(bed, linux, wires[0]), Router(bed, bed.kernel, wires[1])


def change_both(bed, linux, switch, commands):
    assert switch.change(commands) == linux.change(commands), commands
    up = {link["ifname"] for link in linux.kernel.json("link show up") if link}
    eventually(lambda: all((port["link"] == "up") == (port["name"] in up)
                           for port in bed.switch.show("ports")))
    eventually(lambda: linux.has_settled() and switch.has_settled())
    bed.in_step()


def compare(bed, linux, switch, seed, numbers):
    """Returns how often each kind of outcome came."""
    scenario, story, kinds = Scenario(seed, numbers), [], Counter()
    change_both(bed, linux, switch, [*scenario.reset()])
    for _ in range(ROUNDS):
        changes = [command for _ in range(CHANGES) for command in scenario.change()]
        story += changes
        change_both(bed, linux, switch, [*changes, *scenario.ways_back()])
        sent, wanted, got = {}, [], []
        for number, port, frame, sent[number] in (scenario.frame() for _ in range(PACKETS)):
            for router in linux, switch:
                router.send(port, frame)
        deadline = time.monotonic() + PATIENCE_S / 10
        while time.monotonic() < deadline and (not wanted or len(got) < len(wanted)):
            linux.hear(wanted)
            switch.hear(got, 0.01)
            deadline = deadline if wanted else 0
        bed.assert_drained()
        linux.hear(wanted)
        switch.hear(got)
        # Against RFC 4291, Linux forwards a packet from :: if it goes back by the same port.
        wanted = [(number, what) for number, what in wanted if what[0] != "forwarded"
                  or not sent.get(number, "").startswith(f"p{what[1]} from :: ")]
        differences = [
            f"{sent.get(number, 'an earlier packet')}\n"
            f"  Linux:  {[what for each, what in wanted if each == number]}\n"
            f"  rocesw: {[what for each, what in got if each == number]}"
            for number in {number for number, _ in (Counter(wanted) - Counter(got))
                           + (Counter(got) - Counter(wanted))}]
        assert not differences, "\n".join([f"seed {seed}", *story, *differences, str(bed.drops())])
        kinds.update(what[0] for _, what in wanted)
    return kinds


@pytest.mark.parametrize("seeds", [range(10), pytest.param(range(10, 200), marks=pytest.mark.slow)],
                         ids=["few", "many"])
def test_the_switch_sends_what_linux_sends(tmp_path, seeds):
    numbers = itertools.count(1)
    with routers(tmp_path) as both:
        kinds = sum((compare(*both, seed, numbers) for seed in seeds), Counter())
    print(kinds)
    assert kinds.keys() >= {"forwarded", "ICMPv4 3/0", "ICMPv4 3/3", "ICMPv4 3/4", "ICMPv4 3/13",
                            "ICMPv4 11/0", "ICMPv6 1/0", "ICMPv6 1/1", "ICMPv6 2/0", "ICMPv6 3/0"}
