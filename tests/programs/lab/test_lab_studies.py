"""Sweeps that another program runs, and the scoreboard."""

import json
import re
import shutil
import subprocess

import pytest

from conftest import ROOT
from lab import call

pytestmark = pytest.mark.offline


def sweep(folder, *words):
    return call("sweep", "--set", "traffic pattern=incast bytes=50KB", "--vary", "fabric hosts=3,4",
                "--seeds", "2", *words, cwd=folder)


@pytest.mark.sanitized
def test_listed_commands_and_gather_give_what_a_sweep_gives(tmp_path):
    out = "it's a $(folder)"
    listed = sweep(tmp_path, "--out", out, "--list")
    assert listed.stdout.count("\n") == 4 and list(tmp_path.iterdir()) == []
    subprocess.run("sh", input=listed.stdout, text=True, cwd=tmp_path, check=True,
                   stdout=subprocess.DEVNULL)
    assert sweep(tmp_path, "--out", out, "--gather").returncode == 0
    assert sweep(tmp_path, "--out", "whole").returncode == 0
    for name in "compare.json", "compare.csv", "compare.html":
        assert (tmp_path / out / name).read_text() == (tmp_path / "whole" / name).read_text()


@pytest.mark.sanitized
def test_gather_leaves_out_missing_and_stale_runs_and_says_so(tmp_path):
    assert sweep(tmp_path, "--out", "o").returncode == 0
    first, second, *_ = sorted(path for path in (tmp_path / "o").iterdir() if path.is_dir())
    shutil.copy(first / "summary.json", second)
    shutil.rmtree(first)
    done = sweep(tmp_path, "--out", "o", "--gather", "--json")
    assert done.returncode == 1 and len(json.loads(done.stdout)["runs"]) == 2
    assert re.search("has no results(.*\n).*of another command\n.*2 of 4 runs failed", done.stderr)


@pytest.mark.parametrize("words, cause", [
    (["--out", "a\nb", "--list"], "line break"),
    (["--out", "o", "--list", "--gather"], "only one of"),
    (["--out", "o", "--list", "--vary", "nic retries=1,99"], "nothing was run")])
def test_a_bad_list_prints_no_command(tmp_path, words, cause):
    done = sweep(tmp_path, *words)
    assert (done.returncode, done.stdout) == (2, "") and cause in done.stderr


@pytest.mark.parametrize("words", [
    ["--traffic", "permutation", "--fabric", "rails"], pytest.param([], marks=pytest.mark.slow)],
    ids=["two rows", "whole"])
def test_the_manual_has_the_scoreboard_of_this_code(words):
    def rows(text):
        return [re.sub(" +", " ", line) for line in text.splitlines() if re.match(r"\| \w", line)]

    printed = subprocess.check_output([ROOT / "tools/scoreboard", *words], text=True)
    wanted = rows(printed.split("\n\n")[1] if words else printed)
    page = rows((ROOT / "docs/scoreboard.md").read_text())
    assert len(wanted) > 2 and [row for row in wanted if row not in page] == []
