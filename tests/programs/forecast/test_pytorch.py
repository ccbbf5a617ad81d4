"""The PyTorch package in real jobs, against what a capture of their traffic shows."""

import json
import subprocess
import sys
from collections import Counter

import pytest

import training
from training import JOBS, PACKAGE, PYTHON, Cluster, environment, losses, named, needs_torch, score

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    needs_torch()
    with Cluster(tmp_path_factory.mktemp("cluster")) as made:
        yield made


def test_a_ddp_job_is_foretold_to_the_switch_and_learns_the_same(cluster):
    job = cluster.overhear("train.py", "--steps", 12)
    figures = score(job)
    assert figures["package"]["foretold"] >= 0.95 and figures["transfers"] >= 100
    assert figures["package"]["worst_bytes_error"] <= 0.02
    assert figures["package"]["median_time_error"] < 0.1

    [heard] = cluster.switch.show("forecasts")["jobs"]
    assert heard["announced"] >= len(job.told) and heard["trust_percent"] > 70
    assert heard["came_bytes"] == pytest.approx(heard["forecast_bytes"], rel=0.15)
    assert losses(cluster.run("train.py", "--steps", 12, forecasting=False)) == losses(job.ranks)


def test_irregular_steps_are_foretold_better_than_by_repeating_the_last(cluster):
    figures = score(cluster.overhear("train.py", "--irregular"))
    package, repeating = figures["package"], figures["repeating"]
    assert package["right"] > repeating["right"]
    assert package["median_time_error"] < repeating["median_time_error"]


def test_each_collective_sends_what_its_pattern_says(cluster):
    job = cluster.overhear("collectives.py")
    sent = Counter((each.pair, each.bytes) for each in job.wire if each.start)
    recorded = Counter(((line["source"], line["destination"]), line["bytes"])
                       for line in job.recorded if line["event"] == "transfer")
    assert len(job.ranks[0]) >= 23 and sent.total() > 100
    # A few bytes go before the ranks know each other, and gloo sends one collective in parts.
    assert (sent & recorded).total() > 0.8 * sent.total()
    for pair in {pair for pair, _ in sent}:
        wire, told = (sum(size for key, size in each.elements() if key == pair)
                      for each in (sent, recorded))
        assert told == pytest.approx(wire, abs=1000), pair
    last = named(job, job.ranks[0]["loop 4"])
    assert last and all(training.standing(job.told[each.id], each.start) for each in last)


def test_each_manner_of_ddp_is_foretold_and_learns_the_same(cluster):
    job = cluster.overhear("variants.py")
    plain = cluster.run("variants.py", forecasting=False)
    for name, case in job.ranks[0].items():
        assert case["losses"] == plain[0][name]["losses"], name
        first = min(rank[name]["from_ns"] for rank in job.ranks)
        last = max(rank[name]["until_ns"] for rank in job.ranks)
        sent = sum(each.bytes for each in job.wire if first <= (each.start or 0) <= last)
        foretold = sum(line["bytes"] for line in job.recorded if line["event"] == "transfer"
                       and first <= line["at_ns"] <= last and line["id"] in job.told)
        assert sent and foretold == pytest.approx(sent, rel=0.05), name


def test_fsdp_is_foretold_and_learns_the_same(cluster):
    if subprocess.run([PYTHON, "-c", "from torch.distributed.fsdp import fully_shard"],
                      capture_output=True).returncode:
        pytest.skip("needs PyTorch 2.6 or later: set ROCESW_TORCH_PYTHON")
    job = cluster.overhear("sharded.py", 10)
    since = max(rank["steps"][3]["began_ns"] for rank in job.ranks)
    sent = sum(each.bytes for each in job.wire if (each.start or 0) >= since)
    foretold = sum(line["bytes"] for line in job.recorded
                   if line["event"] == "transfer" and line["at_ns"] >= since
                   and training.standing(job.told.get(line["id"], ()), line["at_ns"]))
    assert sent > 10**8 and foretold == pytest.approx(sent, rel=0.05)
    assert losses(cluster.run("sharded.py", 10, forecasting=False)) == losses(job.ranks)


def test_a_gloo_job_uses_both_uplinks_evenly():
    needs_torch()
    assert max(training.on_two_leaves(True)[1] for _ in range(3)) < 0.56


@pytest.mark.parametrize("backend, plugin, said", [
    ("nccl", "", "is not installed"), ("cuda:nccl", "inspector", "another plug-in"),
    ("mpi", "rocesw", "only gloo and NCCL"), ("nccl", "rocesw", "")])
def test_it_says_once_if_nothing_forecasts_a_backend(backend, plugin, said):
    done = subprocess.run(
        [sys.executable, "-c", "from rocesw import _nccl\n"
         + f"_nccl.leave_to_plugin({backend!r})\n" * 2], capture_output=True, text=True,
        env=environment(NCCL_PROFILER_PLUGIN=plugin), check=True)
    assert [said in line for line in done.stderr.splitlines()] == [True] * bool(said)


def test_no_mishap_breaks_training(tmp_path):
    needs_torch()
    mishaps = ["own_error", "new_group", "fork", "python_group", "scripting", "disabled", "fault"]
    (tmp_path / "key").write_bytes(training.SECRET)
    with training.Bed(tmp_path) as bed:  # where there is no route to any switch
        bed.box.ip("link set lo up")
        done = subprocess.run(
            [*bed.box.prefix, PYTHON, JOBS / "mishaps.py", *mishaps], text=True, timeout=300,
            capture_output=True,
            env=environment(ROCESW_SWITCHES="10.0.1.1", GLOO_SOCKET_IFNAME="lo",
                            ROCESW_KEY_FILE=str(tmp_path / "key")))
    assert (done.returncode, done.stdout.split()) == (0, mishaps), done.stderr
    assert "on purpose" in done.stderr


def test_pip_installs_it_with_no_network(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "env"], check=True)
    subprocess.run([tmp_path / "env/bin/pip", "install", "--no-index", PACKAGE], check=True)
    shown = subprocess.check_output(
        [tmp_path / "env/bin/rocesw-run", "--job", "mine", tmp_path / "env/bin/python", "-c",
         "import json, os, rocesw; print(json.dumps([os.environ['ROCESW_JOB'], rocesw.enable()]))"],
        cwd=tmp_path)
    assert json.loads(shown) == ["mine", False]
