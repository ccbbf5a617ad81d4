"""Trains four ranks through a live switch, and sets their forecasts beside what passed.

Run as a program, it prints the figures of docs/pytorch.md. $ROCESW_TORCH_PYTHON names the Python
that has PyTorch.
"""

import argparse
import collections
import contextlib
import functools
import json
import os
import subprocess
import tempfile
from pathlib import Path
from statistics import median, quantiles
from types import SimpleNamespace

import pytest

from conftest import ROOT  # first, since it puts the helpers on the path
import overheard
from datagrams import SECRET, key_file
from hosts import Bed
from racks import Racks

PYTHON = os.environ.get("ROCESW_TORCH_PYTHON") or "/usr/bin/python3"
JOBS = Path(__file__).resolve().parent / "torch_jobs"
PACKAGE = ROOT / "tools/python"
RANKS = 4
WARM_STEPS = 2
LEAD, ON_TIME, SAME_BYTES = 0.05, 0.10, 0.02  # of a step, of a step, and of the payload


@functools.lru_cache(maxsize=None)
def has_torch():
    return not subprocess.run([PYTHON, "-c", "import importlib.util as u, sys; "
                               "sys.exit(not u.find_spec('torch'))"]).returncode


def needs_torch():
    if not has_torch():
        pytest.skip("needs PyTorch: run `tools/setup full`, or set ROCESW_TORCH_PYTHON")


def environment(**more):
    kept = {name: value for name, value in os.environ.items() if not name.startswith("ROCESW_")}
    return {**kept, "PYTHONPATH": str(PACKAGE), "PYTHONDONTWRITEBYTECODE": "1",
            "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", **more}


class Cluster(Bed):
    """Rank N is 10.0.(N + 1).2, on a routed 1G port of its own."""

    switches, master = "10.0.1.1", "10.0.1.2"

    def __enter__(self):
        super().__enter__()
        try:
            self.key_file = self.folder / "forecast.key"
            self.key_file.touch(0o600)
            self.key_file.write_bytes(SECRET)
            self.hosts = [self.routed_host(rank + 1, mtu=4200) for rank in range(RANKS)]
            self.start(self.listener())
            assert all(host.reaches("10.0.1.2") for host in self.hosts)
        except BaseException:
            self.close()
            raise
        self.runs = 0
        return self

    def listener(self):
        return f'[forecast]\nenabled = yes\nkey_file = "{self.key_file}"\nclock_skew = 0\n'

    def run(self, script, *arguments, forecasting=True, ranks=RANKS, **variables):
        """What each rank printed last, as JSON. Their warnings are left in `errors`."""
        self.runs += 1
        launcher = ["-m", "rocesw", "--switches", self.switches, "--key-file", self.key_file]
        logs = [self.folder / f"rank{rank}" for rank in range(ranks)]
        with contextlib.ExitStack() as stack:
            processes = []
            for rank, log in enumerate(logs):
                processes.append(subprocess.Popen(
                    [*self.hosts[rank].prefix, PYTHON, *launcher * forecasting, JOBS / script,
                     *map(str, arguments)], stdin=subprocess.DEVNULL,
                    stdout=stack.enter_context(log.with_suffix(".out").open("w")),
                    stderr=stack.enter_context(log.with_suffix(".err").open("w")),
                    env=environment(RANK=str(rank), WORLD_SIZE=str(ranks), MASTER_ADDR=self.master,
                                    MASTER_PORT=str(29500 + self.runs), GLOO_SOCKET_IFNAME="eth0",
                                    **variables)))
                stack.callback(processes[-1].wait)
                stack.callback(processes[-1].kill)
            for process, log in zip(processes, logs):
                assert process.wait(600) == 0, log.with_suffix(".err").read_text()
        self.errors = "".join(log.with_suffix(".err").read_text() for log in logs)
        return [json.loads(log.with_suffix(".out").read_text().splitlines()[-1]) for log in logs]

    def overhear(self, script, *arguments, **more):
        """Runs a job, and captures its streams at the ports and its datagrams at the taps."""
        frames, datagrams, recording = (self.folder / name for name in
                                        ("frames.pcap", "datagrams.pcap", "recording.jsonl"))
        recording.unlink(missing_ok=True)
        with overheard.capturing(self.box, frames, "inbound and ip and tcp and not portrange "
                                 "29500-29999"), \
                overheard.capturing(self.kernel, datagrams, "ip and udp dst port 4792"):
            ranks = self.run(script, *arguments, ROCESW_RECORD=str(recording), **more)
        assert "rocesw" not in self.errors, self.errors
        wire = overheard.gloo_transfers(frames)
        frames.unlink()
        told, count = overheard.forecasts(datagrams, SECRET)
        return SimpleNamespace(ranks=ranks, wire=wire, told=told, datagrams=count,
                               recorded=list(map(json.loads, recording.read_text().splitlines())))


class TwoLeaves(Cluster):
    """Ranks alternate between two leaves, so each way two of the ring's hops need a link each."""

    switches, master = "10.0.1.1, 10.0.2.1", "10.0.1.11"

    def __enter__(self):
        with contextlib.ExitStack() as undo:
            undo.push(self)
            self.key_file, self.runs, self.hosts = key_file(self.folder), 0, []
            self.racks = self.enter_context(Racks(
                self.folder, "cables", ("200M", "200M"), self.listener(), host_speed="200M",
                has_kernels=True))
            for rank in range(RANKS):
                leaf, number, host = 1 + rank % 2, 1 + rank // 2, self.host()
                self.racks.box.ip(f"link set h{leaf}{number} netns {host.name} name eth0")
                host.ip("link set eth0 mtu 4200 up", "link set lo up",
                        f"address add {self.racks.host(leaf, number)}/24 dev eth0",
                        f"route add default via 10.0.{leaf}.1")
                host.run("ethtool -K eth0 tx off")
                self.hosts.append(host)
            assert all(host.reaches(self.master) for host in self.hosts)
            undo.pop_all()
        return self

    def uplink_bytes(self):
        return [[port["tx_bytes"] for port in leaf.show("ports") if port["name"].startswith("up")]
                for leaf in (self.racks.leaf1, self.racks.leaf2)]


def on_two_leaves(forecasting, steps=12):
    """On fresh switches: the median step in ms, and the most of a leaf's bytes on one uplink."""
    with tempfile.TemporaryDirectory() as folder, TwoLeaves(Path(folder)) as fabric:
        ranks = fabric.run("train.py", "--steps", steps, forecasting=forecasting)
        return (median(step["ended_ns"] - step["began_ns"]
                       for step in ranks[0]["steps"][WARM_STEPS:]) / 1e6,
                max(max(leaf) / sum(leaf) for leaf in fabric.uplink_bytes()))


def named(job, since_ns):
    """The wire's transfers since then, each with the id that the recording has in its place."""
    recorded, found = collections.defaultdict(list), collections.defaultdict(list)
    for line in job.recorded:
        if line["event"] == "transfer":
            recorded[line["source"], line["destination"]].append(line)
    for transfer in job.wire:
        if (transfer.start or 0) >= since_ns:
            found[transfer.pair].append(transfer)
    transfers = []
    for pair, real in found.items():
        assert len(recorded[pair]) >= len(real), pair
        for transfer, line in zip(real[::-1], recorded[pair][::-1]):
            transfer.id, transfer.recorded = line["id"], line
            transfers.append(transfer)
    return sorted(transfers, key=lambda transfer: transfer.start)


def standing(records, time):
    """(start, bytes) as the switch had it at that time, or None."""
    last = max((record for record in records if record.at <= time), default=None,
               key=lambda record: record.revision)
    return (last.at + last.start_ns, last.bytes) if last and last.event == "forecast" else None


def repeated(transfers, begins):
    """What repeating the last period foretells, when it is told at once that a period begins.

    Returns a guess or None for each transfer, and the bytes of the guesses that had no transfer.
    """
    guesses, vain = {}, 0
    for before, began, ended in zip(begins, begins[1:], [*begins[2:], float("inf")]):
        left = [each for each in transfers if before <= each.start < began]
        for each in transfers:
            if began <= each.start < ended:
                like = next((old for old in left
                             if (old.pair, old.bytes) == (each.pair, each.bytes)), None)
                if like:
                    left.remove(like)
                    guesses[each.id] = like.start - before + began, like.bytes
        vain += sum(old.bytes for old in left)
    return guesses, vain


def judged(transfers, guesses, vain, step):
    pairs = [(each, *guesses[each.id]) for each in transfers if guesses.get(each.id)]
    errors = sorted(abs(start - each.start) / step for each, start, _ in pairs)
    return {"foretold": len(pairs) / len(transfers),
            "right": sum(abs(start - each.start) <= ON_TIME * step
                         and abs(size / each.bytes - 1) <= SAME_BYTES
                         for each, start, size in pairs) / len(transfers),
            "worst_bytes_error": max(abs(size / each.bytes - 1) for each, _, size in pairs),
            "median_time_error": median(errors), "p90_time_error": errors[len(errors) * 9 // 10],
            "vain_bytes": vain / sum(each.bytes for each in transfers)}


def score(job):
    """From the third step on. A forecast counts as it stood LEAD before the transfer's start.

    One is in vain if it had no transfer, and still stood LEAD before the start that it gave.
    """
    steps = job.ranks[0]["steps"]
    step = median(each["ended_ns"] - each["began_ns"] for each in steps[WARM_STEPS:])
    # A step's transfers are over before any rank leaves it, and none starts until all are in it.
    begins = [max(rank["steps"][n]["began_ns"] for rank in job.ranks) for n in range(len(steps))]
    transfers = named(job, begins[WARM_STEPS])
    earlier = [each for each in job.wire if each.start]
    guesses = {each.id: standing(job.told.get(each.id, ()), each.start - LEAD * step)
               for each in transfers}
    happened = {line["id"] for line in job.recorded if line["event"] == "transfer"}
    vain = 0
    for name in job.told.keys() - happened:
        last = [record for record in job.told[name] if record.event == "forecast"][-1]
        due = last.at + last.start_ns
        if begins[WARM_STEPS] <= due < steps[-1]["ended_ns"] and standing(job.told[name],
                                                                          due - LEAD * step):
            vain += last.bytes
    leads = [(each.start - job.told[each.id][0].at) / step
             for each in transfers if each.id in job.told]
    return {"torch": job.ranks[0]["torch"], "step_ms": step / 1e6, "transfers": len(transfers),
            "datagrams": job.datagrams, "least_lead": min(leads), "median_lead": median(leads),
            "wire_bytes_told": sum(guess[1] for guess in guesses.values() if guess) / sum(
                each.bytes for each in job.wire
                if each.start and each.start >= begins[WARM_STEPS]),
            "worst_recorded_bytes_error": max(abs(each.recorded["bytes"] / each.bytes - 1)
                                              for each in transfers),
            "median_recorded_time_error": median(abs(each.recorded["at_ns"] - each.start) / step
                                                 for each in transfers),
            "package": judged(transfers, guesses, vain, step),
            "repeating": judged(transfers, *repeated(earlier, begins[WARM_STEPS - 1:]), step)}


def losses(ranks):
    return [[step["loss"] for step in rank["steps"]] for rank in ranks]


def cost(cluster, arguments, pairs):
    """A step's CPU time in runs with and without the package, by turns. Other load on the machine
    only ever adds to it, so each run counts with its lowest tenth."""
    def step_ms(forecasting):
        ranks = cluster.run("train.py", *arguments, forecasting=forecasting)
        return quantiles((step["cpu_ns"] / 1e6 for rank in ranks
                          for step in rank["steps"][WARM_STEPS:]), n=10)[0]

    runs = [(step_ms(False), step_ms(True)) for _ in range(pairs)]
    return {"pairs_ms": runs, "median_ratio": median(b / a for a, b in runs)}


def main():
    parser = argparse.ArgumentParser(description=__doc__,
                                     epilog="Other options go to torch_jobs/train.py.")
    parser.add_argument("--keep", type=Path, help="a file for the job's recording")
    parser.add_argument("--cost", type=int, metavar="PAIRS", help="measure CPU time instead")
    parser.add_argument("--two-leaves", type=int, metavar="RUNS",
                        help="measure steps and the uplinks' shares on two leaves instead")
    options, arguments = parser.parse_known_args()
    if options.two_leaves:
        for _ in range(options.two_leaves):
            print(json.dumps({"without": on_two_leaves(False), "with": on_two_leaves(True)}))
        return
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder)) as cluster:
        if options.cost:
            print(json.dumps(cost(cluster, arguments, options.cost), indent=1))
            return
        job = cluster.overhear("train.py", *arguments)
        if options.keep:
            options.keep.write_bytes((cluster.folder / "recording.jsonl").read_bytes())
        print(json.dumps({**score(job), "switch": cluster.switch.show("forecasts")}, indent=1))


if __name__ == "__main__":
    main()
