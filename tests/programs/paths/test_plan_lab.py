"""Training traffic against the links' bound, with no forecasts."""

import csv
import statistics

import pytest

from lab import CONF, lab_fixture  # noqa: F401

pytestmark = pytest.mark.offline

HOSTS = pytest.mark.parametrize("hosts", [{}, {"config": CONF / "connectx.ini"}],
                                ids=["default", "connectx"])
TWO_TIERS = "fabric shape=leaf-spine leaves=4 spines=8"
SLOW = pytest.mark.slow


def ring(number, qps=1, iterations=5, more=""):
    """Its WRITEs are 512 KiB."""
    return (f"job j{number} ranks=8 placement=random iterations={iterations} qps={qps} "
            f"chunks={4 // qps} phases='compute {300 + number % 4 * 100}us, all_gather 16MiB' "
            f"{more}")


def iterations(run):
    with open(run.out / "iterations.csv") as file:
        return [{**row, "ratio": int(row["communication_ns"]) / int(row["bound_ns"])}
                for row in csv.DictReader(file)]


def whole(run):
    assert (run["completed"], run["drops"], run["reordered"]) == (run["flows"], 0, 0)
    return run


@HOSTS
@pytest.mark.parametrize("qps", [1, pytest.param(2, marks=SLOW), 4])
@pytest.mark.parametrize("fabric, jobs, limit", [
    (TWO_TIERS, 4, 1.10), ("fabric shape=rails servers=16 gpus_per_server=2 spines=4", 4, 1.10),
    ("fabric shape=fat-tree k=4", 2, 1.20),
    pytest.param("fabric shape=fat-tree k=6", 6, 1.20, marks=SLOW),
    pytest.param("fabric shape=fat-tree k=8", 16, 1.20, marks=SLOW),
], ids=["two tiers", "rails", "k=4", "k=6", "k=8"])
def test_rings_reach_the_bound_by_the_fourth_iteration(lab, fabric, jobs, limit, qps, hosts):
    run = whole(lab.run(None, fabric, *(ring(n, qps) for n in range(jobs)), **hosts))
    late = [row["ratio"] for row in iterations(run) if int(row["iteration"]) >= 4]
    assert len(late) == 2 * jobs and max(late) <= limit


@SLOW
@pytest.mark.parametrize("seed", [402, 409])
def test_jobs_that_are_out_of_step_do_not_keep_taking_each_others_links(lab, seed):
    run = whole(lab.run(None, "fabric shape=fat-tree k=8", *(ring(n, 4) for n in range(16)),
                        seed=seed))
    assert max(row["ratio"] for row in iterations(run) if int(row["iteration"]) >= 4) <= 1.10


@HOSTS
def test_rings_stay_at_the_bound_as_jobs_arrive_and_leave(lab, hosts):
    run = whole(lab.run(None, TWO_TIERS, ring(0, iterations=9), ring(1, iterations=9),
                        ring(2, iterations=3), ring(3, more="start=4ms"), **hosts))
    assert max(row["ratio"] for row in iterations(run) if int(row["iteration"]) >= 2) <= 1.10


@HOSTS
@pytest.mark.parametrize("fabric, cut, seed", [
    ("shape=leaf-spine leaves=4 spines=9 hosts_per_leaf=8", "fail='leaf0 spine0'", 1),
    ("shape=fat-tree k=6 hosts_per_leaf=2", "fail='spine0 core0'", 203),
    ("shape=leaf-spine leaves=4 spines=9 hosts_per_leaf=8", "fail='leaf0 spine0' until=1ms", 203),
], ids=["an uplink", "a core link", "one that returns"])
def test_rings_settle_again_after_a_link_fails(lab, fabric, cut, seed, hosts):
    run = lab.run(None, f"fabric {fabric}", "nic ack_timeout=200us", f"event cut {cut} at=700us",
                  *(ring(n) for n in range(4)), seed=seed, **hosts)
    assert run["completed"] == run["flows"] and run["forced_moves"] > 0
    assert max(row["ratio"] for row in iterations(run) if int(row["iteration"]) >= 4) <= 1.10


@HOSTS
def test_a_permutation_on_128_hosts_takes_under_twice_the_ideal(lab, hosts):
    sets = "fabric shape=leaf-spine leaves=16 spines=8", "traffic pattern=permutation bytes=2MB"
    ideal = lab.run(None, *sets, "fabric ideal=yes", **hosts)
    assert whole(lab.run(None, *sets, **hosts))["end_ns"] <= 2 * ideal["end_ns"]


@HOSTS
@pytest.mark.parametrize("seeds", [2, pytest.param(20, marks=SLOW)])
@pytest.mark.parametrize("message, judge", [("unlimited", max), ("500KB", statistics.mean)])
def test_long_transfers_that_fill_every_uplink(lab, message, judge, seeds, hosts):
    runs = [whole(lab.run(None, "fabric shape=leaf-spine leaves=4 spines=4 delay=2us",
                          "traffic pattern=permutation across_leaves=yes bytes=20MB "
                          f"message={message}", seed=seed + 1, **hosts))
            for seed in range(seeds)]
    assert judge(run["max_slowdown"] for run in runs) <= 1.15


def test_a_silent_job_does_not_spoil_an_announced_one(lab):
    run = whole(lab.run(None, TWO_TIERS, "forecast enabled=yes", ring(0), ring(1),
                        ring(2, more="forecast=no"), ring(3, more="forecast=no")))
    assert max(row["ratio"] for row in iterations(run)) <= 1.10
