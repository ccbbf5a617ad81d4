"""The rules of docs/architecture.md about what may call and include what."""

import functools
import graphlib
import os
import re
import subprocess
from pathlib import Path

import pytest

from conftest import BUILD, ROOT

pytestmark = pytest.mark.offline

LAYERS = ["lib", "dataplane", "control", "tools", "tests"]  # each may include those before it
WORKER_DRIVERS = ("tools/benchmark/", "tools/lab/engine/")
MOST_FILES_IN_A_FOLDER = 32


def reached_from(graph, start):
    """Maps each node that `start` leads to, to a chain of nodes from `start` to it."""
    chains, waiting = {}, [[start]]
    for chain in waiting:
        for node in sorted(graph[chain[-1]] - chains.keys()):
            chains[node] = [*chain, node]
            waiting.append(chains[node])
    return chains


def forbidden_chains(graph, starts, is_forbidden):
    assert starts
    return [" -> ".join(chain) for start in starts
            for node, chain in reached_from(graph, start).items() if is_forbidden(node)]


@functools.lru_cache(maxsize=None)
def dataplane_objects():
    """The object that defines each symbol, and the objects that each object refers to."""
    listing = subprocess.check_output(
        ["nm", "--extern-only", "--portability", "libdataplane.a", "libpoller.a"],
        cwd=BUILD / "dataplane", text=True)
    definer, needs = {}, {}
    for line in filter(None, listing.splitlines()):
        if line.endswith(":"):
            name = re.search(r"(\w+\.c)\.o", line)[1]
            needs[name] = set()
        elif line.split()[1] == "U":
            needs[name].add(line.split()[0])
        else:
            definer[line.split()[0]] = name
    sources = set(ROOT.glob("dataplane/**/*.c")) - set(ROOT.glob("dataplane/io/**/*.c"))
    assert len(needs) == len(sources)
    return definer, {name: {definer[symbol] for symbol in symbols & definer.keys()}
                     for name, symbols in needs.items()}


@functools.lru_cache(maxsize=None)
def includes():
    """The project's files that each C file includes, all named from the root."""
    graph = {}
    for path in (path for layer in LAYERS for path in (ROOT / layer).rglob("*.[ch]")):
        names = re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', path.read_text(), re.MULTILINE)
        graph[str(path.relative_to(ROOT))] = {
            os.path.normpath(folder / name) for name in names
            for folder in (Path(), path.parent.relative_to(ROOT))}
    return {name: included & graph.keys() for name, included in graph.items()}


def files_in(*folders):
    return [name for name in includes() if name.startswith(folders)]


def test_the_dataplane_has_no_cycle_of_calls():
    try:
        graphlib.TopologicalSorter(dataplane_objects()[1]).prepare()
    except graphlib.CycleError as error:
        pytest.fail(" -> ".join(reversed(error.args[1])))


def test_no_stage_calls_an_earlier_stage():
    definer, calls = dataplane_objects()
    declared = re.findall(r"^void (\w+)\(", (ROOT / "dataplane/pipeline/stages.h").read_text(),
                          re.MULTILINE)
    assert {"parse_burst", "dispatch_burst"} <= set(declared)
    stages = [definer[entry]
              for entry in ("pipeline_receive", *declared, "enqueue_runs", "egress_serve")]
    for n, stage in enumerate(stages):
        assert forbidden_chains(calls, [stage], lambda name: name in stages[:n]) == []


def test_only_the_dataplane_and_its_drivers_see_the_workers_state():
    assert "dataplane/state.h" in reached_from(includes(), "dataplane/worker.c")
    outside = [name for name in files_in("lib/", "control/", "tools/")
               if not name.startswith(WORKER_DRIVERS)]
    assert forbidden_chains(includes(), outside, lambda name: name == "dataplane/state.h") == []


def test_includes_run_one_way():
    def rank(name):
        return LAYERS.index(name.split("/")[0])

    assert [(name, header) for name, headers in includes().items() for header in headers
            if rank(header) > rank(name)] == []


@pytest.mark.parametrize("one, other", [("tools/cli/", "tools/lab/"), ("tools/lab/", "tools/cli/")])
def test_the_cli_and_the_lab_do_not_include_each_other(one, other):
    assert forbidden_chains(includes(), files_in(one), lambda name: name.startswith(other)) == []


def test_no_folder_has_too_many_files():
    counts = {}
    for top in (*LAYERS, "conf", "docs"):
        for folder, children, files in os.walk(ROOT / top):
            children[:] = [name for name in children if not name.startswith((".", "__"))]
            counts[os.path.relpath(folder, ROOT)] = len(files)
    assert {name: count for name, count in counts.items() if count > MOST_FILES_IN_A_FOLDER} == {}
