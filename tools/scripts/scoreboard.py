"""Runs a fixed matrix in the lab, and prints each result over that of the ideal fabric.

A cell is the mean over the seeds, and in brackets the worst seed. docs/scoreboard.md explains the
rows, and conf/scoreboard has their scenarios.
"""

import argparse
import concurrent.futures
import functools
import itertools
import json
import operator
import os
import statistics
import subprocess
import sys
import tempfile
from typing import Any, Callable, NamedTuple

import live

CONF = live.ROOT / "conf"


class Traffic(NamedTuple):
    files: list[str]
    time_ns: Callable[[Any], float]  # from summary.json


def active_ns(summary: Any) -> float:
    """From the first flow's start to the last one's end."""
    return float(8e9 * summary["delivered_bytes"] / summary["goodput_bps"])


COMMUNICATION = operator.itemgetter("communication_ns")
TRAFFIC = {
    "rings": Traffic(["rings"], COMMUNICATION),
    "rings-4-qps": Traffic(["rings", "four-qps"], COMMUNICATION),
    "all-to-all": Traffic(["all-to-all"], COMMUNICATION),
    "permutation": Traffic(["permutation"], active_ns),
    "storage": Traffic(["storage"], operator.itemgetter("mean_fct_ns")),
    "model": Traffic(["model"], operator.itemgetter("iteration_ns")),
    "rings-background": Traffic(["rings", "background"], COMMUNICATION),
}
TWO_TIERS = "fabric shape=leaf-spine leaves=4 hosts_per_leaf=8"
FABRICS = {  # each has 32 hosts at 100G
    "two-tiers": [f"{TWO_TIERS} spines=8"],
    "2-to-1": [f"{TWO_TIERS} spines=4"],
    "three-tiers": ["fabric shape=fat-tree k=4 cables=2"],
    "rails": ["fabric shape=rails servers=8 gpus_per_server=4 spines=4"],
    "slow-link": [f"{TWO_TIERS} spines=8", "link leaf0 spine0 speed=25G"],
}
HOSTS: dict[str, list[str]] = {"default": [], "connectx": [f"--config={CONF}/lab/connectx.ini"]}
POLICIES = {
    "ecmp": ["paths policy=ecmp"],
    "spray": ["paths policy=spray", "policy spray choice=in_turn", "nic any_order=yes"],
    "proactive": ["paths policy=proactive"],
    "forecasts": ["paths policy=proactive", "forecast enabled=yes"],
    "wrong-forecasts": ["paths policy=proactive", "forecast enabled=yes",
                        "forecaster size_error=50% time_error=50%"],
}
IDEAL = "ideal"


class Row(NamedTuple):
    traffic: str
    fabric: str
    hosts: str


def measure(model: list[str], run: tuple[Row, str, int]) -> dict[str, Any]:
    row, policy, seed = run
    sets = [*FABRICS[row.fabric], *POLICIES.get(policy, ["fabric ideal=yes"]),
            *(model if row.traffic == "model" else [])]
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            [str(live.LAB), "run", "--json", "--seed", str(seed), "--out", folder,
             *(f"--config={CONF}/scoreboard/{name}.ini" for name in TRAFFIC[row.traffic].files),
             *HOSTS[row.hosts], *(f"--set={each}" for each in sets)],
            capture_output=True, text=True, check=False)
    if done.returncode:
        raise live.Failure(f"{' '.join(row)} {policy}, seed {seed}: {done.stderr.strip()}")
    summary = json.loads(done.stdout)
    return {"ns": TRAFFIC[row.traffic].time_ns(summary), "drops": summary["drops"],
            "reordered": summary["reordered"]}


def score(rows: list[Row], seeds: range, model: list[str]) -> list[dict[str, Any]]:
    keys = list(itertools.product(rows, [IDEAL, *POLICIES], seeds))
    runs = {}
    with concurrent.futures.ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for key, run in zip(keys, pool.map(functools.partial(measure, model), keys)):
            runs[key] = run
            if sys.stderr.isatty():
                print(f"\r{len(runs)} of {len(keys)} runs", end="\n" * (len(runs) == len(keys)),
                      file=sys.stderr)

    def cell(row: Row, policy: str) -> dict[str, Any]:
        own = [runs[row, policy, seed] for seed in seeds]
        ratios = [run["ns"] / runs[row, IDEAL, seed]["ns"] for run, seed in zip(own, seeds)]
        return {"mean": statistics.mean(ratios), "worst": max(ratios), "ratios": ratios,
                **{key: sum(run[key] for run in own) for key in ("drops", "reordered")}}

    return [{**row._asdict(),
             "ideal_ns": statistics.mean(runs[row, IDEAL, seed]["ns"] for seed in seeds),
             "policies": {policy: cell(row, policy) for policy in POLICIES}} for row in rows]


def summarize(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    def summary(hosts: str, policy: str) -> dict[str, Any]:
        cells = {f"{row['traffic']} on {row['fabric']}": row["policies"][policy]
                 for row in rows if row["hosts"] == hosts}
        worst = max(cells, key=lambda name: float(cells[name]["mean"]))
        return {"hosts": hosts, "policy": policy,
                "geometric_mean": statistics.geometric_mean(c["mean"] for c in cells.values()),
                "worst_row": worst, "worst_row_mean": cells[worst]["mean"],
                "worst_seed": max(cell["worst"] for cell in cells.values()),
                **{key: sum(c[key] for c in cells.values()) for key in ("drops", "reordered")}}

    return [summary(hosts, policy) for hosts in dict.fromkeys(row["hosts"] for row in rows)
            for policy in POLICIES]


def print_table(lines: list[list[str]]) -> None:
    """As Markdown."""
    widths = [max(map(len, column)) for column in zip(*lines)]
    for line in [lines[0], ["-" * width for width in widths], *lines[1:]]:
        print("|", " | ".join(map(str.ljust, line, widths)), "|")


def print_tables(rows: list[dict[str, Any]], summaries: list[dict[str, Any]]) -> None:
    print_table([["Hosts", "Policy", "Geometric mean", "Worst row", "Worst seed", "Dropped",
                  "Reordered"],
                 *([each["hosts"], each["policy"], f"{each['geometric_mean']:.2f}",
                    f"{each['worst_row_mean']:.2f}: {each['worst_row']}",
                    f"{each['worst_seed']:.2f}", f"{each['drops']:,}", f"{each['reordered']:,}"]
                   for each in summaries)])
    print()
    print_table([["Hosts", "Traffic", "Fabric", "Ideal, us", *POLICIES],
                 *([row["hosts"], row["traffic"], row["fabric"], f"{row['ideal_ns'] / 1000:.0f}",
                    *(f"{cell['mean']:.2f} ({cell['worst']:.2f})"
                      for cell in row["policies"].values())] for row in rows)])


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/scoreboard", description=__doc__)
    choices = {"traffic": list(TRAFFIC), "fabric": list(FABRICS), "hosts": list(HOSTS)}
    for name, values in choices.items():
        parser.add_argument(f"--{name}", action="append", choices=values, metavar="NAME",
                            help=f"only these rows; may repeat: {', '.join(values)}")
    parser.add_argument("--seeds", type=int, default=3, metavar="N", help="how many; 3")
    parser.add_argument("--first-seed", type=int, default=1, metavar="N", help="1")
    parser.add_argument("--model", action="append", default=[], metavar="KEY=VALUE",
                        help="a key of the job in the `model` rows, such as workload=FILE")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    if options.seeds < 1 or options.first_seed < 0:
        parser.error("--seeds must be at least 1, and --first-seed at least 0")

    wanted = {name: [value for value in values if value in (getattr(options, name) or values)]
              for name, values in choices.items()}
    rows = score([Row(traffic, fabric, hosts) for hosts in wanted["hosts"]
                  for traffic in wanted["traffic"] for fabric in wanted["fabric"]],
                 range(options.first_seed, options.first_seed + options.seeds),
                 [f"job model {each}" for each in options.model])
    if options.json:
        print(json.dumps({"summaries": summarize(rows), "rows": rows}, indent=2))
    else:
        print_tables(rows, summarize(rows))
    return 0


if __name__ == "__main__":
    live.run_main("scoreboard", main)
