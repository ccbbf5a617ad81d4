"""One CLI over several switches: three in a ring, with a host on the first and on the last."""

import contextlib
import json
import struct
import subprocess
import threading

import pytest

from conftest import program
from fabric import TRAFFIC, Fabric, needs_frr
from generator import Generator
from live import Switch
from probe import PATIENCE_S, eventually, unique

NAMES = ["first", "middle", "last"]
# Cable N is the subnet 10.0.N.0/24. Each port has its cable, and its end of that: 1 or 2.
PORTS = {"first": {"sender": (1, 1), "next": (2, 1), "back": (5, 2)},
         "middle": {"back": (2, 2), "next": (3, 1)},
         "last": {"back": (3, 2), "receiver": (4, 1), "next": (5, 1)}}
ROUTES = {"first": "10.0.4.0/24 = 10.0.2.2",
          "middle": "10.0.4.0/24 = 10.0.3.2\n10.0.1.0/24 = 10.0.2.1",
          "last": "10.0.1.0/24 = 10.0.3.1"}


def mac(cable, end):
    return f"02:00:00:00:{cable:02x}:{end:02x}"


def cable_end(sockets, cable, end):
    return (f"device = net_memif{cable},role={'server' if end == 1 else 'client'},id=0,"
            f"socket={sockets}{cable}\nspeed = 100M\nring = 256\nmac = {mac(cable, end)}\n"
            f"address = 10.0.{cable}.{end}/24\n")


class Ring(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.sockets = folder, unique("/tmp/ring")
        self.switches = {}

    def start(self, name):
        (self.folder / name).mkdir()
        self.switches[name] = self.enter_context(Switch(
            self.folder / name,
            f"[switch]\nname = {name}\nidle = sleep\nstall = 20ms\nslow_path = no\n"
            f"[watchdog]\naction = off\n[priority 3]\nalpha = 1/64\n[routes]\n{ROUTES[name]}\n"
            + "".join(f"[port {port}]\n{cable_end(self.sockets, cable, end)}mtu = 1500\n"
                      f"[neighbors]\n10.0.{cable}.{3 - end} = {mac(cable, 3 - end)}\n"
                      for port, (cable, end) in PORTS[name].items())))
        (self.folder / f"{name}.sock").symlink_to(self.switches[name].socket)

    def traffic(self):
        (self.folder / "hosts.ini").write_text("".join(
            f"[host h{cable}]\n{cable_end(self.sockets, cable, 2)}gateway_mac = {mac(cable, 1)}\n"
            for cable in (1, 4)))
        generator = self.enter_context(Generator(
            f"--config {self.folder}/hosts.ini --duration 60s --ecn no --path-mtu 1024 "
            "--ack-timeout 60s"))
        generator.await_start()

    def cli(self, *words):
        return subprocess.run([program("rocesw"), "-s", self.folder, *words], text=True,
                              capture_output=True, timeout=PATIENCE_S)

    def json(self, *words):
        done = self.cli("--json", *words)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)


@pytest.fixture(name="ring")
def ring_fixture(tmp_path):
    with Ring(tmp_path) as ring:
        for name in NAMES:
            ring.start(name)
        eventually(lambda: ring.json("show", "ports")["ports"], lambda ports: all(
            port["link"] == "up" for port in ports if port["name"] in ("back", "next")))
        yield ring


@pytest.mark.sanitized
def test_commands_cover_every_switch_or_refuse(ring):
    def alphas():
        return {switch.show("config")["priority 3"]["alpha"] for switch in ring.switches.values()}

    assert {(row["switch"], row["name"]) for row in ring.json("show", "ports")["ports"]} == {
        (name, port) for name in NAMES for port in PORTS[name]}
    assert [row["switch"] for row in ring.json("show", "ports", "sender")["ports"]] == ["first"]
    assert ring.cli("show", "ports", "nosuch").returncode == 2

    assert ring.cli("set", "priority", "3", "alpha=1/4").returncode == 0 and alphas() == {"1/4"}
    refused = ring.cli("set", "port", "sender", "speed=10M")
    assert refused.returncode == 2 and "no switch was changed" in refused.stderr
    assert ring.switches["first"].show("ports", "sender")[0]["speed_bps"] == 100e6
    refused = ring.cli("block", "next")
    assert refused.returncode == 2 and "is for one switch" in refused.stderr

    metrics = ring.cli("metrics").stdout.splitlines()
    for name in NAMES:
        assert any(f'switch="{name}"' in line for line in metrics)
        assert name in ring.cli("top", "count=1", "interval=100ms").stdout
    declared = [line for line in metrics if line.startswith("# TYPE")]
    assert len(declared) == len(set(declared))
    events = [json.loads(line) for line in
              ring.cli("--json", "events", "follow=no", "last=100").stdout.splitlines()]
    assert {event["switch"] for event in events} == set(NAMES)

    ring.switches["middle"].process.kill()
    ring.switches["middle"].process.wait()
    partly = ring.cli("show", "ports")
    assert partly.returncode == 1 and "middle" in partly.stderr and "receiver" in partly.stdout
    assert ring.cli("set", "priority", "3", "alpha=1/2").returncode == 1
    del ring.switches["middle"]
    assert alphas() == {"1/4"}


def three_deep(why):
    return [tree for tree in why["trees"] if len({each["switch"] for each in tree["pauses"]}) == 3]


@pytest.mark.sanitized
def test_why_follows_a_pause_to_its_root_and_trace_a_qp_to_its_end(ring):
    assert ring.json("why")["why"]["trees"] == []
    ring.traffic()
    assert ("first (sender > next), middle (back > next), last (back > receiver)"
            in ring.cli("trace", "source=10.0.1.2", "count=1").stdout)

    ring.switches["last"].run("set", "port", "receiver", "speed=10M")
    for port in [], ["first:sender"]:
        tree, = eventually(lambda: three_deep(ring.json("why", *port)["why"]))
        assert (tree["switch"], tree["port"]) == ("last", "receiver")
        assert [(each["switch"], each["port"], each["depth"]) for each in tree["pauses"]] == [
            ("last", "back", 0), ("middle", "back", 1), ("first", "sender", 2)]
    assert "root is the queue of last receiver, towards 10.0.4.2" in ring.cli("why").stdout


@pytest.mark.sanitized
def test_why_names_the_cycle_of_a_deadlock(ring):
    ring.switches["last"].run("set", "routes", "10.0.4.2/32=10.0.5.2")
    ring.traffic()
    cycle, = eventually(lambda: [each for each in ring.json("why")["why"]["cycles"]
                                 if each["deadlock"]])
    assert {(link["switch"], link["ingress"], link["port"]) for link in cycle["links"]} == {
        (name, "back", "next") for name in NAMES}
    assert "Priority 3 is in a deadlock" in ring.cli("why").stdout


@needs_frr
@pytest.mark.slow
def test_one_why_names_the_slow_host_of_the_testbed():
    def why(*flags):
        return subprocess.check_output(
            [program("rocesw"), "-s", fabric.folder / "sockets.d", *flags, "why"], text=True)

    def pause_most_of_the_time(wire):
        """For 45 ms in 50, at 100M."""
        frame = bytes.fromhex("0180c2000001 0267656e0003 8808 0101 0008") + struct.pack(
            ">8H", 0, 0, 0, 8800, 0, 0, 0, 0) + bytes(26)
        while not over.wait(0.05):
            wire.send(frame)

    over = threading.Event()
    with Fabric() as fabric:
        fabric.up("leaf-spine")
        fabric.await_paths(2)
        with fabric.node("gen").raw_socket("gen3") as wire, Generator(
                f"{TRAFFIC} --bytes 1GB --ecn no --ack-timeout 60s", fabric.node("gen")) as hosts:
            hosts.await_start()
            pauser = threading.Thread(target=pause_most_of_the_time, args=[wire])
            pauser.start()
            try:
                tree = eventually(lambda: [
                    tree for tree in json.loads(why("--json"))["why"]["trees"]
                    if any(each["switch"] == "leaf1" for each in tree["pauses"])
                    and tree["port"] == "gen3"])[0]
                print(why())
            finally:
                over.set()
                pauser.join()
        assert (tree["switch"], tree["cause"], tree["peer"]["address"]) == (
            "leaf2", "paused", "10.0.2.13")
        assert max(each["depth"] for each in tree["pauses"]) == 2
