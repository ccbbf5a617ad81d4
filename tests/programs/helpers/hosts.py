"""Linux hosts in namespaces of their own, cabled over veth to a roceswd."""

import contextlib
import hashlib
import json
import os
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import live
from probe import PATIENCE_S, Namespace, eventually

DRIVERS = ["packet", "xdp"]


class Host(Namespace):
    def ip(self, *commands):
        subprocess.run(["ip", "-n", self.name, "-batch", "-"], input="\n".join(commands) + "\n",
                       text=True, check=True)

    def json(self, words):
        return json.loads(self.run(f"ip -json {words}"))

    def join(self, n, interface="eth0", host=2):
        """Becomes 10.0.N.HOST and fd00:N::HOST, with the switch at 1 as its gateway."""
        self.ip(f"address add 10.0.{n}.{host}/24 dev {interface}",
                f"address add fd00:{n}::{host}/64 dev {interface} nodad",
                f"route add default via 10.0.{n}.1", f"route add ::/0 via fd00:{n}::1")

    def ping(self, address, options=""):
        """What one ping printed. It is sent once, so its answer shows that it was not dropped."""
        return subprocess.run([*self.prefix, "ping", "-n", "-c1", "-W10", *options.split(),
                               address], text=True, capture_output=True).stdout

    def reaches(self, address):
        return " 1 received" in self.ping(address)

    def socket_for(self, address, kind):
        return self.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, kind)


def transfer(sender, receiver, address, size=1 << 20):
    """Moves random bytes over TCP, and checks them."""
    data = os.urandom(size)

    def receive(listener):
        with listener.accept()[0] as connection, connection.makefile("rb") as stream:
            connection.settimeout(PATIENCE_S)
            return hashlib.sha1(stream.read()).digest()

    with receiver.socket_for(address, socket.SOCK_STREAM) as listener, \
            ThreadPoolExecutor(1) as thread:
        listener.bind((address, 0))
        listener.listen()
        digest = thread.submit(receive, listener)
        with sender.socket_for(address, socket.SOCK_STREAM) as client:
            client.connect(listener.getsockname()[:2])
            client.sendall(data)
        assert digest.result() == hashlib.sha1(data).digest()


def routed(n):
    return f"address = 10.0.{n}.1/24, fd00:{n}::1/64"


def many_routes(count):
    return [f"{20 + (n >> 16)}.{n >> 8 & 255}.{n & 255}.0/24" for n in range(count)]


class Bed(contextlib.ExitStack):
    """`box` holds the ports' interfaces, and `kernel` the taps."""

    def __init__(self, folder, driver="packet"):
        super().__init__()
        self.folder = folder
        self.driver = driver
        self.ports = ""

    def __enter__(self):
        super().__enter__()
        self.box = self.host()
        self.kernel = self.host()
        return self

    def host(self):
        host = self.enter_context(Host())
        host.run("sysctl -qw net.ipv6.conf.default.accept_dad=0 "
                 "net.ipv6.conf.default.router_solicitations=0")
        return host

    def cable(self, port, settings="", host=None, interface="eth0", mtu=1500, speed="1G"):
        """Adds a port, and returns the host at its far end."""
        host = host or self.host()
        near = f"wire{self.ports.count('[port ')}"
        self.box.ip(f"link add {near} type veth peer name {interface} netns {host.name}")
        host.ip(f"link set {interface} mtu {mtu} up", "link set lo up")
        host.run(f"ethtool -K {interface} tx off")
        self.add_port(port, near, settings, mtu, speed)
        return host

    def add_port(self, port, interface, settings, mtu=1500, speed="1G"):
        self.ports += (f"[port {port}]\ninterface = {interface}\ndriver = {self.driver}\n"
                       f"mtu = {mtu}\nspeed = {speed}\n{settings}\n")

    def routed_host(self, n, **more):
        host = self.cable(f"p{n}", routed(n), **more)
        host.join(n)
        return host

    def start(self, settings=""):
        self.switch = self.enter_context(live.Switch(
            self.folder, f"[switch]\nidle = sleep\nnetns = {self.kernel.name}\n{settings}\n"
            + self.ports, prefix=self.box.prefix))
        eventually(lambda: all(port["link"] == "up" for port in self.switch.show("ports")))
        self.in_step()
        return self.switch

    def in_step(self):
        return eventually(lambda: self.switch.show("kernel"), lambda state: state["in_step"])

    def route(self, prefix):
        return next((row for row in self.switch.show("routes") if row["prefix"] == prefix), None)

    def drops(self):
        totals = {}
        for row in self.switch.show("drops"):
            totals[row["reason"]] = totals.get(row["reason"], 0) + row["packets"]
        return totals

    def assert_drained(self):
        def balances(frames):
            return not frames["queued_packets"] and (
                sum(frames[f"{key}_packets"] for key in ("carried", "received", "generated"))
                == sum(frames[f"{key}_packets"] for key in ("sent", "consumed", "dropped")))

        eventually(lambda: self.switch.show("switch"), balances)
        eventually(lambda: not any(group[f"{part}_used_bytes"]
                                   for group in self.switch.show("buffer")["groups"]
                                   for part in ("reserved", "shared", "headroom")))
