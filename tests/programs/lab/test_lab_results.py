"""The lab's result files, `compare` and `sweep`, on real runs."""

import csv
import json
import math
import os
import re
import shlex
import shutil
import signal
import subprocess
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest
from conftest import ROOT, program

pytestmark = [pytest.mark.offline, pytest.mark.sanitized]

SCENARIO = """
[fabric]
hosts = 5

[traffic incast]
pattern = incast
receiver = 4
bytes = 1MB

[traffic aside]
pattern = flow
sender = 4
receiver = 0
bytes = 5KB
"""
PFC_ONLY = ["--set", "priority 3 ecn=no", "--set", "buffer size=2MB"]


def lab(folder, *words, status=0):
    done = subprocess.run([program("rocesw-lab"), *words], cwd=folder, capture_output=True,
                          text=True, timeout=300)
    assert done.returncode == status, done.stderr
    return done


def rows(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes()
            for path in folder.rglob("*") if path.is_file()}


def plots(page):
    """Each plot, read as the lone SVG file that it can be cut out to be."""
    found = re.findall(r"^<svg id=.*?^</svg>$", page.read_text(), re.M | re.S)
    assert not any(re.search(r"[ML ]-?(nan|inf)\b", svg) for svg in found)
    return {svg.get("id"): svg for svg in map(ElementTree.fromstring, found)}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    (folder / "a.ini").write_text(SCENARIO)
    lab(folder, "run", "a.ini", "--out", "out/ecn")
    lab(folder, "run", "a.ini", *PFC_ONLY, "--out", "out/pfc")
    return folder


@pytest.fixture
def here(runs, tmp_path):
    return Path(shutil.copytree(runs, tmp_path / "here"))


def test_the_files_agree_with_one_another(runs):
    out = runs / "out/pfc"
    summary = json.loads((out / "summary.json").read_text())
    flows = [[*map(int, line.split())] for line in (out / "fct.txt").read_text().splitlines()]
    slowdowns = [max(1, flow[6] / flow[7]) for flow in flows]
    assert len(flows) == summary["completed"] == 5
    assert summary["mean_slowdown"] == pytest.approx(sum(slowdowns) / 5, abs=1e-4)
    assert summary["median_slowdown"] == pytest.approx(sorted(slowdowns)[2], abs=1e-4)

    links = rows(out / "links.csv")
    assert summary["pauses"] == sum(int(link["pauses"]) for link in links) > 0
    series = rows(out / "link_series.csv")
    for link in links:
        for column, total in [("queue_bytes", "mean_queue_bytes"), ("use", "use")]:
            area = sum(float(row[column]) * (int(row["end_ns"]) - int(row["start_ns"]))
                       for row in series if row["link"] == link["link"])
            assert math.isclose(area / summary["simulated_ns"], float(link[total]), rel_tol=0.001,
                                abs_tol=1 if column == "queue_bytes" else 0)


def test_the_page_stands_alone(runs):
    page = runs / "out/pfc/report.html"
    assert set(plots(page)) == {"slowdown", "cdf", "queue", "link-queues", "pauses",
                                "link-pauses", "use", "link-use"}
    assert not re.search(r"<script|<link|src=|href=|url\(|@import", page.read_text())
    for name in re.findall(r"<code>(.*?)</code>", page.read_text()):
        assert rows(page.parent / name)


def test_the_recorded_command_gives_the_same_bytes_over_another_run(here):
    command = shlex.split((here / "out/ecn/run-config.ini").read_text().splitlines()[1][2:])
    lab(here, "run", "a.ini", *PFC_ONLY, "--set", "link host0 leaf0 capture=yes", "--out", "DIR")
    assert list((here / "DIR").glob("*.pcap"))
    lab(here, *command[1:])
    assert contents(here / "DIR") == contents(here / "out/ecn")


def test_compare(runs):
    first, second = json.loads(lab(runs, "compare", "out/ecn/", "out/pfc", "--json").stdout)["runs"]
    assert (first["name"], second["name"]) == ("ecn", "pfc")
    assert second["ratios"]["end_ns"] == pytest.approx(second["end_ns"] / first["end_ns"], abs=1e-4)
    assert first["pauses"] == 0 and second["ratios"]["pauses"] is None
    table = lab(runs, "compare", "out/ecn", "out/pfc").stdout
    assert re.search(r"ratios to the first:\nNAME +SLOWDOWN.*\necn +1 ", table)
    assert re.search(r"^pfc +aside ", table, re.M)


def test_compare_overlays_runs_whose_names_stay_text(here):
    name = "=<b>&\"é"
    (here / "out/pfc").rename(here / "out" / name)
    lab(here, "compare", "out/ecn", f"out/{name}", "--out", "both")
    lab(here, "compare", "out/ecn", f"out/{name}", "--out", "pages/both.html")
    assert contents(here / "pages") == {"both.html": (here / "both/compare.html").read_bytes()}
    assert {"ecn", name} <= set(plots(here / "both/compare.html")["queue"].itertext())
    assert "<b>" not in (here / "both/compare.html").read_text()
    assert [row["name"] for row in rows(here / "both/compare.csv")] == ["ecn", "'" + name]


@pytest.mark.parametrize("file, text, cause", [
    ("summary.json", None, "out/pfc is not the folder of a run: it has no summary.json"),
    ("summary.json", "", "out/pfc/summary.json:1: "),
    ("summary.json", '{\n"flows": 1,', "out/pfc/summary.json:2: "),
    ("summary.json", '{"trials": 3}', "no count of 'flows'"),
    ("links.csv", None, "out/pfc/links.csv: "),
    ("slowdown_cdf.csv", "share,slowdown\n0,1\n0.5", "slowdown_cdf.csv:3: 1 fields"),
])
def test_compare_refuses_a_damaged_run(here, file, text, cause):
    (here / "out/pfc" / file).unlink()
    if text is not None:
        (here / "out/pfc" / file).write_text(text)
    done = lab(here, "compare", "out/ecn", "out/pfc", "--out", "both", status=2)
    assert cause in done.stderr and not done.stdout and not (here / "both").exists()


@pytest.mark.parametrize("words, cause", [
    ("compare", "name the folders"),
    ("compare out/ecn nowhere", "nowhere: No such file"),
    ("compare a.ini", "is a file"),
    ("compare out/ecn --out", "--out needs a value"),
    ("sweep a.ini --out new", "needs --vary or --seeds"),
    ("sweep a.ini --seeds 2", "needs --out"),
    ("sweep a.ini --seeds 2 --seed 1 --out new", "not both"),
    ("sweep a.ini --seeds 2 --jobs 0 --out new", "--jobs: it must be from 1"),
    ("sweep a.ini --with 'buffer size=1MB,2MB' --out new", "must follow a --vary"),
    ("sweep a.ini --seeds 6000 --vary 'buffer size=1MB,2MB' --out new", "at most 10000 runs"),
    ("sweep a.ini --vary 'priority 3 ecn=yes,maybe' --out new", "ecn=maybe is refused"),
])
def test_wrong_usage(runs, words, cause):
    assert cause in lab(runs, *shlex.split(words), status=2).stderr
    assert not (runs / "new").exists()


def test_a_sweep_gives_what_single_runs_do_on_any_number_of_cores(here):
    words = ["sweep", "a.ini", "--vary", "priority 3 ecn=yes,no", "--with", "buffer size=[],2MB",
             "--seeds", "2"]
    done = lab(here, *words, "--jobs", "3", "--json", "--out", "wide")
    quiet = lab(here, *words, "--jobs", "1", "--quiet", "--out", "narrow")
    assert quiet.stdout + quiet.stderr == ""
    lab(here, *words, "--check", "--out", "narrow")
    assert "[4/4]" in done.stderr
    assert contents(here / "wide") == contents(here / "narrow")
    assert done.stdout == (here / "wide/compare.json").read_text()
    for folder, single in [("1_ecn=yes_size=default", "ecn"), ("2_ecn=no_size=2MB", "pfc")]:
        swept = here / "wide" / f"{folder}_seed=1/fct.txt"
        assert swept.read_text() == (here / "out" / single / "fct.txt").read_text()
    assert "also holds 4 earlier runs" in lab(here, "sweep", "a.ini", "--seeds", "1",
                                              "--out", "wide").stderr


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_sweep_leaves_no_children(here, number):
    words = ["sweep", "a.ini", "--set", "traffic incast bytes=100GB", "--seeds", "4", "--jobs", "2"]
    with subprocess.Popen([program("rocesw-lab"), *words, "--out", "long"], cwd=here, text=True,
                          stderr=subprocess.PIPE, start_new_session=True) as sweep:
        try:
            assert sweep.stderr.readline() == "4 runs, 2 at a time\n"
            children = Path(f"/proc/{sweep.pid}/task/{sweep.pid}/children")
            wait_until(lambda: len(children.read_text().split()) == 2)
            pids = children.read_text().split()
            # A terminal sends Ctrl-C to the whole group.
            (os.killpg if number == signal.SIGINT else os.kill)(sweep.pid, number)
            assert sweep.wait(60) == (-number if number == signal.SIGKILL else 1)
            wait_until(lambda: not any(map(is_running, pids)))
        finally:
            sweep.kill()
    assert number == signal.SIGKILL or not list((here / "long").rglob(".draft*"))
    assert not (here / "long/compare.json").exists()
    assert number == signal.SIGKILL or not (here / "long/1_run_seed=4").exists()


def test_the_manual_names_every_file_column_and_key(tmp_path):
    lab(tmp_path, "run", "--set", "job a ranks=2 iterations=2 phases=all_reduce 100KB",
        "--set", "fabric hosts=2", "--out", ".")
    assert {"communication", "iterations"} <= set(plots(tmp_path / "report.html"))
    names = {path.name for path in tmp_path.iterdir()}
    names |= set(json.loads((tmp_path / "summary.json").read_text()))
    for path in tmp_path.glob("*.csv"):
        names |= set(path.read_text().splitlines()[0].split(","))
    manual = (ROOT / "docs/lab/results.md").read_text()
    assert [name for name in sorted(names) if f"`{name}`" not in manual] == []
