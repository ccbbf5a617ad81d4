"""Measures roceswd against testpmd, l3fwd and OVS-DPDK, in turn, on the same ports and frames.

Frames come from a looping pcap and go to a null device. Cost is the polling thread's on-CPU time
for each frame sent, the pcap's copy included. docs/performance.md explains each case.
"""

import argparse
import contextlib
import dataclasses
import functools
import json
import os
import re
import signal
import statistics
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any, Callable, Iterator

import bench_counts
import bench_nccl
import live
from bench_loads import CPUS, Load, far_leaf_settings
from bench_programs import HAS_HUGEPAGES, PROGRAMS, Client, Running, Starter, can_carry, rocesw

Result = dict[str, Any]

WARM_UP_S = 0.05
FIRST_WARM_UP_S = 1
BASE = Load()
ANY_TO_ANY = Load(frame_bytes=1082, qps=16, pairs=2, crossed=True)
PEERED = {
    "78": BASE,
    "mixed": Load(mixed=True, uplinks=4),
    "bridged": Load(vlans=(0, 0)),
    "tagged": Load(vlans=(10, 10)),
    "inter-vlan": Load(vlans=(10, 20)),
    "1082": Load(frame_bytes=1082),
    "1082-fast": Load(frame_bytes=1082, qps=8),
    "4170": Load(frame_bytes=4170),
    "4170-fast": Load(frame_bytes=4170, qps=8),
    "probed": Load(frame_bytes=4170, qps=8, far_leaf=True),
    "planned": Load(frame_bytes=4170, qps=8, far_leaf=True, forecast=True),
    "any-to-any": ANY_TO_ANY,
    "1-qp": Load(qps=1),
    "250000-qps": Load(qps=250000),
    "ipv6": Load(frame_bytes=98, ipv6=True),
    "32-ports": Load(pairs=16),
}
OWN = {
    "two-uplinks": Load(uplinks=2),
    "two-workers": Load(pairs=2, qps=2048, workers=(0, 0, 1, 1)),
    "handed-over": Load(workers=(0, 1)),
    "any-to-any-2": dataclasses.replace(ANY_TO_ANY, workers=(0, 0, 1, 1)),
    "watched": BASE,
    # Each QP comes round again only after it has been forgotten.
    "new-qps": Load(qps=250000, settings="[qps]\nageing = 20ms\n[port p1]\nspeed = 1200M\n"
                                         "[port p0]\npfc_send = backpressure\n"),
}
PEERS = ["testpmd", "l3fwd", "ovs"]
COUNTED = {"latency": bench_counts.latency, "instructions": bench_counts.instructions,
           "nccl": bench_nccl.calls}
COUNTERS = ["switch", "ports", "queues", "buffer", "pfc", "drops", "workers"]


@contextlib.contextmanager
def watching(client: Client, readings: list[float]) -> Iterator[None]:
    """Reads the counters 100 times a second, and changes a watermark at every tenth reading."""
    over = threading.Event()

    def watch() -> None:
        own, due = Client(client.path), time.monotonic()
        with own.stream:
            while not over.wait((due := due + 0.01) - time.monotonic()):
                for noun in COUNTERS:
                    own.ask("show", noun)
                if not len(readings) % 10:
                    own.ask("set", "priority", "3", f"ecn_min={100 + len(readings) // 10 % 2}KB")
                readings.append(time.monotonic())

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()


def cpu_times_ns(pid: int) -> dict[str, int]:
    times = {}
    for task in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(OSError):
            times[task.name] = int((task / "schedstat").read_text().split()[0])
    return times


def measure(running: Running, seconds: float) -> tuple[float, float]:
    """Nanoseconds a frame, of the thread that ran longest and by the wall clock."""
    frames_before, before, began = running.frames(), cpu_times_ns(running.pid), time.monotonic_ns()
    time.sleep(seconds)
    frames = running.frames() - frames_before
    after, ended = cpu_times_ns(running.pid), time.monotonic_ns()
    if not frames:
        raise live.Failure("no frame was forwarded")
    polled_ns = max(after[thread] - before.get(thread, 0) for thread in after)
    return polled_ns / frames, (ended - began) / frames


@contextlib.contextmanager
def suspended(start: Starter, load: Load) -> Iterator[Running]:
    """All of a case's programs are up at once, and each runs only in its turn."""
    with tempfile.TemporaryDirectory(prefix="rocesw-") as folder, contextlib.ExitStack() as stack:
        others = []
        if load.far_leaf:
            (place := Path(folder) / "leaf").mkdir()
            others = [stack.enter_context(
                live.Switch(place, far_leaf_settings(Path(folder)))).process.pid]
        running = stack.enter_context(start(Path(folder), load))
        running.others = others
        time.sleep(FIRST_WARM_UP_S)
        running.send(signal.SIGSTOP)
        try:
            yield running
        finally:
            running.send(signal.SIGCONT)
            time.sleep(WARM_UP_S)


@contextlib.contextmanager
def turn_of(running: Running) -> Iterator[None]:
    running.send(signal.SIGCONT)
    time.sleep(WARM_UP_S)
    yield
    running.send(signal.SIGSTOP)


def spread(values: list[float]) -> Result:
    low, middle, high = statistics.quantiles(values * (1 + (len(values) == 1)), method="inclusive")
    return {"median": middle, "quartiles": [low, high]}


def qps_created(client: Client) -> int:
    return sum(row["qps_created"] for row in client.show("workers"))


def take_turn(case: str, running: Running, seconds: float,
              extras: list[float]) -> tuple[float, float]:
    """Adds to `extras` the case's own rate, if it has one."""
    with turn_of(running):
        if not running.client or case not in ("watched", "new-qps"):
            return measure(running, seconds)
        readings: list[float] = []
        began, before = time.monotonic(), qps_created(running.client)
        with watching(running.client, readings) if case == "watched" else contextlib.nullcontext():
            costs = measure(running, seconds)
        count = len(readings) or qps_created(running.client) - before
        extras.append(count / (time.monotonic() - began))
        return costs


def run_case(case: str, load: Load, peers: list[str], options: argparse.Namespace) -> Result:
    """Ratios are taken within each round, since a shared machine's speed drifts."""
    entrants: dict[str, tuple[Starter, Load]] = {"rocesw": (rocesw, load)}
    entrants |= {peer: (PROGRAMS[peer], dataclasses.replace(load, uplinks=1))
                 for peer in peers if can_carry(peer, load)}
    if case != "78":
        entrants["base"] = rocesw, ANY_TO_ANY if case == "any-to-any-2" else BASE
    if options.other:
        entrants["other"] = functools.partial(rocesw, program=options.other), load
    costs: dict[str, list[tuple[float, float]]] = {name: [] for name in entrants}
    extras: list[float] = []
    with contextlib.ExitStack() as stack:
        programs = {name: stack.enter_context(suspended(*each)) for name, each in entrants.items()}
        for _ in range(options.rounds):
            for name, running in programs.items():
                costs[name].append(take_turn(case if name == "rocesw" else "", running,
                                             options.seconds, extras))

    clock = int(max(load.workers) > 0)
    rounds = {name: [pair[clock] for pair in each] for name, each in costs.items()}
    result: Result = {
        "frame_bytes": load.frame_bytes, "qps": load.qps, "clock": ["cpu", "wall"][clock],
        "programs": {name: {"ns": spread(each), "rounds_ns": each}
                     for name, each in rounds.items()},
        "ratios": {name: spread([theirs / ours for theirs, ours in zip(each, rounds["rocesw"])])
                   for name, each in rounds.items() if name != "rocesw"}}
    if extras:
        result["readings_per_s" if case == "watched" else "new_qps_per_s"] = spread(extras)
    return result


def cpu_model() -> str:
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return found[1] if found else "unknown"


def cell(figure: Any, digits: int) -> str:
    if not figure:
        return "-"
    low, high = figure["quartiles"]
    return f"{figure['median']:.{digits}f} ({low:.{digits}f}-{high:.{digits}f})"


def print_results(results: Result) -> None:
    rates = {case: each for case, each in results["cases"].items() if case not in COUNTED}
    if rates:
        print(f"\nOn {results['cpu']}, with{'out' * (not results['hugepages'])} hugepages: "
              "medians, with quartiles\n")
        ratios = {"testpmd": "rate: of testpmd", "l3fwd": "of l3fwd", "ovs": "of OVS",
                  "base": "of base"}
        if any("other" in each["ratios"] for each in rates.values()):
            ratios["other"] = "of --other"
        live.print_table([
            ["", "rocesw, ns", "testpmd, ns", "l3fwd, ns", "OVS, ns", *ratios.values()],
            *([case, *(cell(each["programs"].get(name, {}).get("ns"), 1) for name in PROGRAMS),
               *(cell(each["ratios"].get(name), 2) for name in ratios)]
              for case, each in rates.items())])
    for case, each in rates.items():
        for key in each.keys() & {"readings_per_s", "new_qps_per_s"}:
            print(f"{case}: {key} {cell(each[key], 0)}")
    for case in sorted(results["cases"].keys() & COUNTED.keys()):
        rows = results["cases"][case]
        print()
        live.print_table([[case, *next(iter(rows.values()))],
                          *([name, *(f"{value:,}" for value in row.values())]
                            for name, row in rows.items())])


def within(low: float, high: float, kind: Callable[[str], float] = int) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not low <= kind(text) <= high:
            raise argparse.ArgumentTypeError(f"must be from {low} to {high}")
        return kind(text)
    return number


def main() -> int:
    cases = [*PEERED, *OWN, *COUNTED]
    parser = argparse.ArgumentParser(prog="tools/bench", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE",
                        help=f"by default all: {', '.join(cases)}")
    parser.add_argument("--peer", action="append", choices=PEERS, dest="peers",
                        help="by default all")
    parser.add_argument("--other", metavar="ROCESWD", help="another build of roceswd, as a peer")
    parser.add_argument("--bytes", type=within(74, 4170), help="a case of your own: frame size")
    parser.add_argument("--qps", type=within(1, 250000), help="and its QPs")
    parser.add_argument("--rounds", type=within(1, 1000), default=15, help="15")
    parser.add_argument("--seconds", type=within(0.05, 600, float), default=0.25,
                        help="of each turn; 0.25")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(cases):
        parser.error(f"there is no case {unknown.pop()}; there are {', '.join(cases)}")
    peers = options.peers or PEERS
    loads = {**PEERED, **OWN}
    if options.bytes or options.qps:
        options.cases.append("own")
        loads["own"] = dataclasses.replace(BASE, frame_bytes=options.bytes or BASE.frame_bytes,
                                           qps=options.qps or BASE.qps)

    os.sched_setaffinity(0, CPUS[:1])  # off the pollers' CPU
    results: Result = {"cpu": cpu_model(), "hugepages": HAS_HUGEPAGES, "cases": {}}
    for case in options.cases or cases:
        print(f"bench: {case}", file=sys.stderr)
        results["cases"][case] = COUNTED[case](peers) if case in COUNTED else run_case(
            case, loads[case], [] if case in OWN else peers, options)
    if options.json:
        print(json.dumps(results, indent=2))
    else:
        print_results(results)
    return 0


if __name__ == "__main__":
    live.run_main("bench", main)
