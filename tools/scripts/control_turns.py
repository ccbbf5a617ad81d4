"""Measures how long each command holds the control thread of a switch with large tables.

    sudo python3 tools/scripts/control_turns.py [--routes N] [--neighbors N] [--ports N] [CASE]...

Each figure is `longest_control_turn_ns` of `show switch`, from a `clear` before the command until
the kernel is in step after it. That is CPU time, so the machine need not be quiet.
"""

import argparse
import contextlib
import json
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any, Callable, Iterator

import live

NOUNS = ("switch ports queues buffer pfc watchdog drops warnings macs routes neighbors paths qps "
         "workers kernel lldp forecasts listener faults settings config").split()
CHURNED_ROUTES = 20000
PATIENCE_S = 1200


class Bench:
    """A running switch, whose ports are veth pairs in the namespace `box`."""

    def __init__(self, switch: live.Switch, box: str, kernel: str) -> None:
        self.switch, self.box, self.kernel = switch, box, kernel

    def ask(self, line: str) -> Any:
        """Reads the whole reply, and returns its last piece."""
        with live.connect(self.switch.socket) as client, client.makefile("rb") as reply:
            client.settimeout(PATIENCE_S)
            client.sendall(live.request(*line.split()))
            while (piece := reply.readline()).endswith(b'"status":"more"}\n'):
                pass
        last = json.loads(piece)
        if last["status"] != "ok":
            raise live.Failure(f"{line}: {last['error']}")
        return last["result"]

    def await_kernel(self) -> None:
        deadline = time.monotonic() + PATIENCE_S
        while True:
            time.sleep(0.1)
            state = self.ask("show kernel")["kernel"]
            if state["in_step"] or not state["running"]:
                return
            if time.monotonic() > deadline:
                raise live.Failure("the kernel does not get in step")

    def measure(self, label: str, action: Callable[[], object] | None = None) -> None:
        self.ask("clear")
        began = time.monotonic()
        if action:
            action()
        else:
            self.ask(label)
        took_s = time.monotonic() - began
        self.await_kernel()
        turn_ms = self.ask("show switch")["switch"]["longest_control_turn_ns"] / 1e6
        print(f"  {label:<52} {turn_ms:7.1f} {took_s * 1e3:9.0f}", flush=True)

    def flap(self) -> None:
        for state in "down", "up":
            ip(self.box, [f"link set far0 {state}"])
            live.wait_until(lambda: self.ask("show ports p0")["ports"][0]["link"] == state)
            self.await_kernel()

    def churn(self) -> None:
        for verb in "add", "delete":
            ip(self.kernel, [f"route {verb} 100.{n >> 8}.{n & 255}.0/24 via 10.0.0.2"
                             for n in range(CHURNED_ROUTES)])
            self.await_kernel()

    def run_all(self, changes: list[str]) -> None:
        self.measure("start, until the kernel is in step", self.await_kernel)
        self.measure("clear")
        for line in ("set priority 3 ecn_min=50KB", "set priority 3 ecn_min=60KB",
                     "set port p1 priority 3 ecn_min=70KB", *(f"show {noun}" for noun in NOUNS),
                     "top", "why p0", "save -", "clear macs", "block p1", "unblock p1",
                     "tune start", "tune stop", *changes, "reload", "reload"):
            self.measure(line)
        self.measure("a link goes down and up", self.flap)
        self.measure(f"the kernel gains and loses {CHURNED_ROUTES} routes", self.churn)


def ip(namespace: str, commands: list[str]) -> None:
    subprocess.run(["ip", "-n", namespace, "-batch", "-"], input="\n".join(commands) + "\n",
                   text=True, check=True)


@contextlib.contextmanager
def running(ports: list[str], tables: str) -> Iterator[Bench]:
    with tempfile.TemporaryDirectory() as folder, live.namespace() as prefix:
        box, kernel = prefix[-1], f"{prefix[-1]}-kernel"
        live.output_of([*prefix, "sysctl", "-qw", "net.ipv6.conf.default.disable_ipv6=1"])
        ip(box, [command for n in range(len(ports)) for command in (
            f"link add near{n} type veth peer name far{n}", f"link set far{n} up")])
        text = f"[switch]\nidle = sleep\nnetns = {kernel}\n" + "".join(
            f"[port p{n}]\ninterface = near{n}\nspeed = 10M\nmtu = 1500\nring = 64\n{settings}\n"
            for n, settings in enumerate(ports))
        live.output_of(["ip", "netns", "add", kernel])
        try:
            with live.Switch(Path(folder), text + tables, prefix=prefix) as switch:
                yield Bench(switch, box, kernel)
        finally:
            live.output_of(["ip", "netns", "delete", kernel])


ROUTED = ["address = 10.0.0.1/9", "address = 10.128.0.1/24"]
ROUTING_CHANGES = ["set routes 20.0.0.0/24=10.0.0.3", "set neighbors 10.0.0.9=02:00:00:00:00:09",
                   "set port p0 mac=02:00:00:00:00:77",
                   "set port p1 address=", f"set port p1 {ROUTED[1]}",
                   "set port p0 address=", f"set port p0 {ROUTED[0]}"]


def routes(count: int) -> None:
    lines = (f"{20 + (n >> 16)}.{n >> 8 & 255}.{n & 255}.0/24 = 10.0.0.2, 10.0.0.3\n"
             for n in range(count))
    with running(ROUTED, "[neighbors]\n10.0.0.2 = 02:00:00:00:00:02\n"
                 "10.0.0.3 = 02:00:00:00:00:03\n[routes]\n" + "".join(lines)) as bench:
        bench.run_all(ROUTING_CHANGES)


def neighbors(count: int) -> None:
    """Each is a gateway of two routes."""
    addresses = [f"10.1.{n >> 8}.{n & 255}" for n in range(count)]
    with running(ROUTED, "[neighbors]\n" + "".join(
            f"{address} = 02:00:00:00:00:02\n" for address in addresses) + "[routes]\n" + "".join(
            f"20.{n >> 8}.{n & 255}.0/24 = {addresses[n]}, {addresses[n - 1]}\n"
            for n in range(count))) as bench:
        bench.run_all(ROUTING_CHANGES)


def ports(count: int) -> None:
    """Each trunks every VLAN, and as many VLANs as ports are routed."""
    vlans = "".join(f"[vlan {n + 1}]\naddress = 10.{n}.0.1/24\n" for n in range(count))
    with running(["trunk = 1-4094"] * count, vlans) as bench:
        bench.run_all(["set port p1 trunk=2-4094", "set vlan 2 address=",
                       "set switch neighbor_wait=2s"])


def main() -> int:
    cases = {"routes": (routes, 1000000), "neighbors": (neighbors, 30000), "ports": (ports, 256)}
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(cases))
    for name, (_, count) in cases.items():
        parser.add_argument(f"--{name}", type=int, default=count, metavar="N")
    options = parser.parse_args()
    if not set(options.cases) <= cases.keys():
        parser.error(f"the cases are {', '.join(cases)}")
    for name in options.cases or cases:
        count = getattr(options, name)
        print(f"{f'{count} {name}':<54} turn ms  reply ms", flush=True)
        cases[name][0](count)
    return 0


if __name__ == "__main__":
    live.run_main("control_turns", main)
