"""Makes the lab's tables of docs/tuning-results.md. About four hours of CPU; runs are kept."""

import argparse
import dataclasses
import hashlib
import json
import math
import os
import statistics
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Callable, Iterable, Sequence, TypeVar

import live

Json = dict[str, Any]
Item = TypeVar("Item")
Made = TypeVar("Made")

CONF = live.ROOT / "conf/lab"
HOSTS = {"default": "default", "ns3": "ns-3", "connectx": "ConnectX"}
STARTS = {"128 / 256 KiB": "ecn_min=128KiB ecn_max=256KiB ecn_probability=5%",
          "1 / 2 MiB": "ecn_min=1MiB ecn_max=2MiB ecn_probability=5%"}
LATE = "1 / 2 MiB"
SCENARIOS: dict[str, Sequence[str]] = {
    name: (str(CONF / f"tune-{name}.ini"),)
    for name in ("incast2", "incast16", "storage", "training")}
# No search was developed on these.
UNSEEN: dict[str, Sequence[str]] = {
    "incast6 at 25G": (*SCENARIOS["incast16"], "--set", "fabric hosts=7 speed=25G"),
    "victim": (str(CONF / "victim.ini"), "--set", "priority 3 ecn=yes"),
}
TOGETHER = ("storage", "incast16", "training")
FAN_INS = (2, 3, 4, 6, 8, 12, 16, 24, 32)
GRID_TRIALS = 400
GRID_FINALISTS = 5
JUDGE_SEED, JUDGE_RUNS = 1000, 8
FINALS_SEED = 2000


@dataclasses.dataclass(frozen=True)
class Case:
    scenario: str
    hosts: str
    start: str

    def words(self) -> list[str]:
        config = [] if self.hosts == "default" else ["--config", str(CONF / f"{self.hosts}.ini")]
        return [*{**SCENARIOS, **UNSEEN}[self.scenario], *config]

    def start_words(self) -> list[str]:
        return ["--set", f"priority 3 {STARTS[self.start]}"]

    def labels(self) -> list[str]:
        return [HOSTS[self.hosts], self.start]


class Runs:
    """Every setting is judged on the same seeds, which no search has tried or checked."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.folder: Path = options.folder
        self.hosts: list[str] = options.hosts or list(HOSTS)
        self.locks: dict[Path, threading.Lock] = {}
        self.seeds = range(options.first_seed, options.first_seed + options.searches)

    def cases(self, scenarios: Iterable[str]) -> list[Case]:
        return [Case(scenario, hosts, start)
                for scenario in scenarios for hosts in self.hosts for start in STARTS]

    def tune(self, kind: str, words: Sequence[str]) -> Json:
        out = self.folder / kind / hashlib.sha1(json.dumps(words).encode()).hexdigest()[:16]
        with self.locks.setdefault(out, threading.Lock()):
            if not (out / "summary.json").exists():
                live.output_of([live.LAB, "tune", *words, "--jobs", "1", "--out", str(out)])
        return {**json.loads((out / "summary.json").read_text()), "folder": out}

    def search(self, case: Case, *more: object) -> Json:
        return self.tune("search", [*case.words(), *case.start_words(), *map(str, more)])

    def judge(self, case: Case, changes: Sequence[str] = (), seed: int = JUDGE_SEED) -> Json:
        """The mean figures of the start, with these words of --set over it."""
        words = [*case.words(), *case.start_words(),
                 *(word for change in changes for word in ("--set", change))]
        figures: Json = self.tune("judged", [
            *words, "--trials", "1", "--model", "no", "--fresh-seed", str(seed),
            "--fresh-runs", str(JUDGE_RUNS)])["start"]
        return figures

    def judge_result(self, case: Case, summary: Json) -> Json:
        text = (summary["folder"] / "best.ini").read_text()
        sections = (part.replace(" = ", "=").replace("]", "") for part in text.split("\n[")[1:])
        return self.judge(case, [" ".join(section.split()) for section in sections])

    def grid(self, case: Case) -> Json:
        """One serves both starts, since its points do not depend on the start."""
        return self.tune("grid", [*case.words(), "--set", f"priority 3 {STARTS[LATE]}", "--method",
                                  "grid", "--trials", str(GRID_TRIALS), "--fresh-runs", "1"])

    def grid_best(self, case: Case, worth: Callable[[Json, Json], float]) -> Json:
        """The grid's few best points are repeated on other seeds, and the best is judged."""
        reference = self.tune("grid", [*case.words(), *case.start_words(), "--trials", "1",
                                       "--fresh-runs", "1"])["history"][0]
        points = sorted((trial for trial in self.grid(case)["history"] if trial["kind"] == "new"),
                        key=lambda trial: -worth(reference, trial))
        finalists: list[list[str]] = [[]]
        finalists += ([words_of(next(iter(point["watermarks"].values())))]
                      for point in points[:GRID_FINALISTS])
        finals = on_all_cores(lambda changes: self.judge(case, changes, FINALS_SEED), finalists)
        best = max(finals, key=lambda figures: worth(finals[0], figures))
        return self.judge(case, finalists[finals.index(best)])


def words_of(marks: Json) -> str:
    ramp = (f"ecn_min={marks['ecn_min_bytes']} ecn_max={marks['ecn_max_bytes']} "
            f"ecn_probability={marks['ecn_probability']:.0%}" if marks["ecn"] else "ecn=no")
    return f"priority 3 {ramp} alpha={marks['alpha']}"


def score(case: Case, start: Json, trial: Json) -> float:
    """The `balanced` score, worked out here so that the tuner does not judge itself."""
    frame_bytes = 1082 if case.hosts == "ns3" else 4178  # on the wire
    base = 2000 + 4 * 8 * frame_bytes / (25 if "25G" in case.scenario else 100)
    throughput = math.log(trial["throughput_bps"] / start["throughput_bps"])
    points: float = 100 * (
        throughput - 0.2 * math.log((trial["delay_ns"] + base) / (start["delay_ns"] + base))
        - 1.5 * (trial["paused"] - start["paused"])
        - 0.5 * (trial["bystanders_paused"] - start["bystanders_paused"])
        - 20 * max(math.log(0.985) - throughput, 0))
    return points


def on_all_cores(function: Callable[[Item], Made], items: Iterable[Item]) -> list[Made]:
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return list(pool.map(function, items))


def print_table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    for row in [heading, ["---"] * len(heading), *rows]:
        print("| " + " | ".join(row) + " |")
    print(flush=True)


def change(start: Json, best: Json, key: str, unit: float, digits: int = 0) -> str:
    return " to ".join(f"{side[key] / unit:,.{digits}f}" for side in (start, best))


def suggest_table(runs: Runs) -> None:
    def measure(task: tuple[str, int]) -> tuple[float, float, float]:
        hosts, fan_in = task
        row = json.loads(live.output_of([live.ROCESW, "--json", "tune", "suggest", "speed=100G",
                                         f"qps={fan_in}", f"nic={hosts}"]))["suggestions"][0]
        case, size = Case("incast16", hosts, LATE), f"fabric hosts={fan_in + 1}"
        late, got = runs.judge(case, [size]), runs.judge(case, [size, f"priority 3 {row['set']}"])
        return (row["goodput_bps"] / got["throughput_bps"] - 1,
                got["throughput_bps"] / late["throughput_bps"],
                got["queue_bytes"] / late["queue_bytes"])

    def row(hosts: str) -> list[str]:
        errors, goodputs, queues = zip(*on_all_cores(measure, ((hosts, n) for n in FAN_INS)))
        return [HOSTS[hosts], f"{statistics.mean(map(math.fabs, errors)):.1%}",
                f"{max(errors, key=abs):+.1%}", f"{min(goodputs):.1%} to {max(goodputs):.1%}",
                f"{min(queues):.0%} to {max(queues):.0%}"]

    print_table(["Hosts", "Error of the predicted goodput: mean", "Worst",
                 "Goodput, of 1 / 2 MiB's", "Queue, of 1 / 2 MiB's"], map(row, runs.hosts))


def gap_table(runs: Runs, scenarios: Iterable[str] = SCENARIOS) -> None:
    def row(case: Case) -> list[str]:
        start = runs.judge(case)
        grid = score(case, start, runs.grid_best(case, lambda a, b: score(case, a, b)))
        results = sorted(on_all_cores(
            lambda seed: runs.judge_result(case, runs.search(case, "--trials", 20, "--seed", seed)),
            runs.seeds), key=lambda figures: score(case, start, figures))
        scores = [score(case, start, figures) for figures in results]
        middle = results[(len(results) - 1) // 2]
        return [case.scenario, *case.labels(), f"{grid:.1f}", f"{statistics.median(scores):.1f}",
                f"{statistics.median(scores) / grid:.0%}" if grid else "-", f"{scores[0]:.1f}",
                change(start, middle, "throughput_bps", 1e9),
                change(start, middle, "queue_bytes", 1e3), change(start, middle, "paused", 0.01)]

    on_all_cores(runs.grid, (case for case in runs.cases(scenarios) if case.start == LATE))
    print_table(["Scenario", "Hosts", "Start", "Grid", "Median", "Gap closed", "Worst",
                 "Goodput, Gb/s", "Queue, KB", "Paused, %"], map(row, runs.cases(scenarios)))


def unseen_table(runs: Runs) -> None:
    gap_table(runs, UNSEEN)


def step_table(runs: Runs) -> None:
    def row(case: Case) -> list[str]:
        grid = runs.grid_best(case, lambda _, trial: -float(trial.get("step_ns", math.inf)))
        unmarked = runs.judge(case, ["priority 3 ecn=no"])
        target = min(grid["step_ns"], unmarked["step_ns"])
        steps = on_all_cores(lambda seed: float(runs.judge_result(case, runs.search(
            case, "--objective", "step", "--trials", 30, "--seed", seed))["step_ns"]), runs.seeds)
        return [*case.labels(),
                *(f"{side['step_ns'] / 1e6:.2f}" for side in (runs.judge(case), grid, unmarked)),
                *(f"{step / 1e6:.2f} ({step / target - 1:+.1%})"
                  for step in (statistics.median(steps), max(steps)))]

    print_table(["Hosts", "Start", "Its step, ms", "Grid", "ECN off", "Median search", "Worst"],
                map(row, runs.cases(["training"])))


def together_table(runs: Runs) -> None:
    def ratios(first: Case, seed: int) -> tuple[float, float, float]:
        summary = runs.search(first, *(SCENARIOS[name][0] for name in TOGETHER[1:]), "--seed", seed)
        cases = [dataclasses.replace(first, scenario=name) for name in TOGETHER]
        sides = [(runs.judge(case), runs.judge_result(case, summary)) for case in cases]
        queues = [best["queue_bytes"] / start["queue_bytes"] for start, best in sides]
        return (min(best["throughput_bps"] / start["throughput_bps"] for start, best in sides),
                max(queues), statistics.mean(queues))

    def row(first: Case) -> list[str]:
        results = on_all_cores(lambda seed: ratios(first, seed), runs.seeds)
        return [*first.labels(),
                *(f"{statistics.median(values):.1%} ({worst(values):.1%})"
                  for values, worst in zip(zip(*results), (min, max, max))),
                f"{results.count((1, 1, 1))} of {len(results)}"]

    print_table(["Hosts", "Start", "Least goodput", "Longest queue", "Mean of the queues",
                 "Kept the start"], map(row, runs.cases(TOGETHER[:1])))


def early_table(runs: Runs) -> None:
    def row(case: Case) -> list[str]:
        cells = []
        for stops in ("yes", "no"):
            searches = on_all_cores(
                lambda seed: runs.search(case, "--stop-early", stops, "--seed", seed), runs.seeds)
            scores = on_all_cores(
                lambda each: score(case, runs.judge(case), runs.judge_result(case, each)), searches)
            cells += [f"{statistics.median(each['trials'] for each in searches):.0f}",
                      f"{statistics.median(scores):.1f} ({min(scores):.1f})"]
        return [case.scenario, HOSTS[case.hosts], *cells]

    print_table(["Scenario", "Hosts", "Trials", "Score", "With `stop_early=no`: trials", "Score"],
                (row(case) for case in runs.cases(SCENARIOS) if case.start == LATE))


TABLES: dict[str, Callable[[Runs], None]] = {
    "suggest": suggest_table, "gap": gap_table, "unseen": unseen_table, "step": step_table,
    "together": together_table, "early": early_table,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the runs are kept")
    parser.add_argument("--table", action="append", choices=TABLES, help="by default, all")
    parser.add_argument("--hosts", action="append", choices=HOSTS, help="by default, all")
    parser.add_argument("--searches", type=int, default=10, help="for each row; by default 10")
    parser.add_argument("--first-seed", type=int, default=101, help="of those; by default 101")
    options = parser.parse_args()
    for name in options.table or TABLES:
        TABLES[name](Runs(options))
    return 0


if __name__ == "__main__":
    live.run_main("tuning", main)
