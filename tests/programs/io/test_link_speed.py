"""roceswd on links that have a speed, a qdisc or losses of their own.

A tap whose speed has been set stands for a NIC, and the test is the host on its other side.
"""

import contextlib
import fcntl
import json
import os
import select
import struct
import subprocess
import time
from pathlib import Path

import pytest

from live import Switch
from pcap import roce_frame
from probe import PATIENCE_S, Namespace, Probe, eventually, unique
from veths import attach

pytestmark = pytest.mark.sanitized
G = 10**9
TUNSETIFF, TUNSETCARRIER, IFF_TAP_NO_PI = 0x400454ca, 0x400454e2, 0x1002
SO_RCVBUFFORCE = 33


class Tap:
    def __init__(self, box, name="tap0"):
        self.fd = box.call(os.open, "/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
        self.box, self.name = box, name
        fcntl.ioctl(self.fd, TUNSETIFF, struct.pack("16sH22x", name.encode(), IFF_TAP_NO_PI))
        box.run(f"ip link set {name} mtu 4200 up")

    def close(self):
        os.close(self.fd)

    def unplug(self):
        fcntl.ioctl(self.fd, TUNSETCARRIER, struct.pack("i", 0))

    def plug(self, megabits):
        self.box.run(f"ethtool -s {self.name} speed {megabits} duplex full")
        fcntl.ioctl(self.fd, TUNSETCARRIER, struct.pack("i", 1))

    def read(self):
        assert select.select([self.fd], [], [], PATIENCE_S)[0]
        return os.read(self.fd, 9999)


@pytest.fixture
def box():
    with Namespace() as namespace:
        namespace.run("sysctl -qe net.ipv6.conf.default.disable_ipv6=1")
        yield namespace


@pytest.fixture
def tap(box):
    with contextlib.closing(Tap(box)) as made:
        yield made


@pytest.fixture(scope="module")
def fake_nic(tmp_path_factory):
    """The start of a command line that preloads fake_ethtool.c."""
    library = tmp_path_factory.mktemp("fake") / "ethtool.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", "-o", library,
                    Path(__file__).with_name("fake_ethtool.c")], check=True)
    options = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    return ["env", f"LD_PRELOAD={library}", f"ASAN_OPTIONS={options}"]


def on_tap(folder, box, settings="", prefix=()):
    text = f"[switch]\nidle = sleep\nstall = 100us\n[port p]\ninterface = tap0\n{settings}"
    return Switch(folder, text, prefix=[*box.prefix, *prefix])


def await_port(switch, **wanted):
    return eventually(lambda: switch.show("ports")[0], lambda row: wanted.items() <= row.items())


def replug(switch, tap, megabits):
    tap.unplug()
    await_port(switch, link="down")
    tap.plug(megabits)
    return await_port(switch, link="up")


def is_pfc(frame):
    return frame[12:14] == b"\x88\x08"


@pytest.mark.parametrize("driver", ["packet", "xdp"])
def test_the_plan_follows_the_link_as_far_as_memory_allows(tmp_path, box, tap, driver):
    tap.plug(2500)
    with on_tap(tmp_path, box, f"driver = {driver}\nmtu = 1500\n") as switch:
        await_port(switch, link="up", link_speed_bps=2.5 * G, wire_speed_bps=2.5 * G,
                   wire_speed_known=True, speed_bps=2497500000)
        switch.run("set", "port", "p", "speed=2G")
        await_port(switch, wire_speed_bps=2.5 * G, speed_bps=2 * G)

        row = replug(switch, tap, 1000)
        assert [row[f"{key}_bps"] for key in ("wire_speed", "headroom_speed", "speed")] == [
            G, G, 999000000]
        assert "port p is up at 1G" in switch.log.read_text()
        assert "speed = 2G, and is held to its link's 1G" in switch.log.read_text()
        assert "can drop" not in switch.log.read_text()

        row = replug(switch, tap, 100000)
        assert (row["wire_speed_bps"], row["headroom_speed_bps"]) == (100 * G, G)
        assert "runs at 100G, and its headroom stays sized for 1G" in switch.log.read_text()
        switch.run("set", "priority", "3", "lossless=no")
        switch.run("set", "priority", "4", "lossless=no")
        await_port(switch, headroom_speed_bps=100 * G)


def test_a_link_that_is_down_at_the_start_has_memory_for_its_highest_speed(tmp_path, box, tap,
                                                                           fake_nic):
    tap.unplug()
    with on_tap(tmp_path, box, prefix=[*fake_nic, "FAKE_DRIVER=bnxt_en"]) as switch:
        assert "port p is down" in switch.log.read_text()
        tap.plug(25000)
        await_port(switch, link="up", wire_speed_bps=25 * G)
        assert replug(switch, tap, 100000)["headroom_speed_bps"] == 100 * G
        assert "warning" not in switch.log.read_text()


@pytest.mark.parametrize("driver, settings, drops, warns_of_pause", [
    ("i40e", "", True, True), ("ice", "pfc_obey = off", True, False),
    ("i40e", "pfc_send = tunnel", False, False), ("ixgbe", "", False, True)])
def test_drivers_that_keep_pfc_from_the_wire_are_warned_of(tmp_path, box, tap, fake_nic, driver,
                                                           settings, drops, warns_of_pause):
    prefix = [*fake_nic, f"FAKE_DRIVER={driver}", "FAKE_PAUSE=1"]
    with on_tap(tmp_path, box, settings, prefix) as switch:
        log = switch.log.read_text()
        assert (f"Linux's {driver} driver drops the PFC frames" in log) == drops
        assert ("ethtool -A tap0 autoneg off rx off tx off" in log) == warns_of_pause
        assert switch.show("ports")[0]["drops_pfc"] == drops


def test_a_virtual_link_keeps_the_wire_speed_that_it_started_with(tmp_path, box, tap):
    with on_tap(tmp_path, box, "speed = 200M\n") as switch:
        await_port(switch, link="up", link_speed_bps=None, wire_speed_known=False)
        switch.run("set", "port", "p", "speed=1G")
        await_port(switch, speed_bps=G, wire_speed_bps=200e6)
        file = tmp_path / "switch.ini"
        file.write_text(file.read_text().replace("200M", "50M"))
        switch.run("reload")
        await_port(switch, speed_bps=50e6, wire_speed_bps=200e6)


def test_a_memif_peer_s_rings_are_planned_for(tmp_path):
    def headroom():
        return switch.show("buffer")["groups"][3]["software_headroom_bytes"]

    device = f"net_memif0,socket={unique('rings')},role="
    text = f"[switch]\nidle = sleep\n[port p]\ndevice = {device}server\nspeed = 1G\nring = 256\n"
    with Switch(tmp_path, text) as switch:
        small = headroom()
        with Probe(device + "client", ring=512):
            await_port(switch, link="up", ring_packets=512)
            large = headroom()
            assert large > small + 2 * 256 * 4200 and "warning" not in switch.log.read_text()
        await_port(switch, link="down")
        with Probe(device + "client", ring=16384, mtu=1500):
            await_port(switch, link="up", ring_packets=16384)
            assert headroom() == large and "Set ring = 16384" in switch.log.read_text()


def test_force_up_overrules_the_carrier(tmp_path, box, tap):
    tap.unplug()
    with on_tap(tmp_path, box) as switch:
        await_port(switch, link="down")
        switch.run("set", "port", "p", "force_up=yes")
        await_port(switch, link="up")
        switch.run("set", "port", "p", "force_up=no")
        await_port(switch, link="down")


def test_losses_before_the_socket_are_counted_and_nothing_else(tmp_path, box, tap):
    def lose(count):
        box.run("ip link set tap0 down")
        for _ in range(count):
            with pytest.raises(OSError):
                os.write(tap.fd, roce_frame(1, 2, 100, 17))
        box.run("ip link set tap0 up")

    def lost():
        return sum(row["packets"] for row in switch.show("drops") if "device" in row["reason"])

    lose(3)
    with on_tap(tmp_path, box) as switch:
        await_port(switch, link="up")
        for rest in "88b6", "8100 0005 88b6", "8100 0005 0806", "0040", "8100 0005 0040":
            os.write(tap.fd, (roce_frame(1, 2, 100, 17)[:12] + bytes.fromhex(rest)).ljust(99))
        time.sleep(0.1)  # Linux's counters are read every 50 ms
        await_port(switch, rx_packets=5)
        assert lost() == 0
        lose(7)
        assert eventually(lost) == 7


@contextlib.contextmanager
def bridge(folder, box, settings="", out="veth2"):
    """Port a on veth1 and port b on `out`, with sockets at the far ends of the two veths."""
    with Namespace() as left, Namespace() as right:
        attach(box, left, "veth1", 3000)
        attach(box, right, "veth2", 3000)
        text = ("[switch]\nidle = sleep\n[priority 3]\necn = no\n"
                "[port a]\ninterface = veth1\nspeed = 100M\nmtu = 3000\nring = 2048\n"
                f"[port b]\ninterface = {out}\nspeed = 100M\nmtu = 3000\n{settings}")
        with (Switch(folder, text, prefix=box.prefix) as switch,
              left.raw_socket("eth0") as sender, right.raw_socket("eth0") as receiver):
            receiver.setsockopt(1, SO_RCVBUFFORCE, 16 << 20)
            eventually(lambda: all(port["link"] == "up" for port in switch.show("ports")))
            receiver.send(bytes(5) + b"\1" + roce_frame(2, 1, 100, 17)[6:])
            yield switch, sender, receiver


def to_b(count):
    return [bytes.fromhex("020000000202") + roce_frame(1, 2, 1082, 17, psn)[6:]
            for psn in range(count)]


@pytest.mark.parametrize("driver, limit", [("packet", "3kb"), ("packet", "1mb"), ("xdp", "3kb")])
def test_a_slow_qdisc_loses_nothing(tmp_path, box, driver, limit):
    with bridge(tmp_path, box, f"driver = {driver}\n") as (switch, sender, receiver):
        eventually(lambda: switch.show("macs"))
        box.run(f"tc qdisc add dev veth2 root tbf rate 10mbit burst 3kb limit {limit}")
        for frame in to_b(200):
            sender.send(frame)
        assert [receiver.recv(9999) for _ in range(200)] == to_b(200)
        assert switch.show("drops") == []


def test_a_tap_that_is_not_read_loses_nothing(tmp_path, box, tap):
    box.run("ip link set tap0 txqueuelen 10")
    with bridge(tmp_path, box, out="tap0") as (switch, sender, _):
        os.write(tap.fd, bytes(5) + b"\1" + roce_frame(2, 1, 100, 17)[6:])
        eventually(lambda: switch.show("macs"))
        for frame in to_b(100):
            sender.send(frame)
        time.sleep(0.4)  # longer than a veth may refuse a frame
        assert [tap.read() for _ in range(100)] == to_b(100)


@pytest.mark.parametrize("speed, least, most", [("100M", 1, 6), ("1G", 15, 58)])
def test_the_kernel_holds_little_and_pfc_passes_it(tmp_path, box, speed, least, most):
    def backlog():
        return json.loads(box.run("tc -j -s qdisc show dev veth2"))[0]["qlen"]

    with bridge(tmp_path, box) as (switch, sender, receiver):
        switch.run("set", "port", "b", f"speed={speed}")
        eventually(lambda: switch.show("macs"))
        box.run("tc qdisc add dev veth2 root tbf rate 8bit burst 2kb limit 10mb")
        for frame in to_b(200):
            sender.send(frame)
        eventually(lambda: switch.show("ports", "a")[0]["rx_packets"] == 200)
        eventually(lambda: backlog() >= least)
        switch.run("pause", "b", "3", "5s")
        assert [is_pfc(receiver.recv(9999)) for _ in range(2)] == [False, True]
        assert backlog() <= most and switch.show("drops") == []


def test_a_veth_s_xoff_is_renewed_in_time_for_the_speed_that_it_reports(tmp_path, box):
    """At the assumed 1M, the first renewal would be due after 8 s."""
    with Namespace() as host:
        attach(box, host, "veth1")
        text = "[switch]\nidle = sleep\n[port a]\ninterface = veth1\nspeed = 1M\n"
        with Switch(tmp_path, text, prefix=box.prefix) as switch, host.raw_socket("eth0") as wire:
            await_port(switch, link="up")
            switch.run("pause", "a", "3", "10s")
            wire.settimeout(4)
            assert all(is_pfc(wire.recv(9999)) for _ in range(10))
