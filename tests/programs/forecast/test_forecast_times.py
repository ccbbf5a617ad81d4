"""What forecasts gain by saying when: plans in time, turns, and watermarks."""

import csv
import itertools
import statistics

import pytest

from lab import CONF, lab_fixture  # noqa: F401

pytestmark = pytest.mark.offline

HOSTS = pytest.mark.parametrize(
    "hosts", [pytest.param({}, marks=pytest.mark.slow), {"config": CONF / "connectx.ini"}],
    ids=["default", "connectx"])
ON = "forecast enabled=yes"
HALF_THE_UPLINKS = "fabric shape=leaf-spine leaves=4 spines=4 hosts_per_leaf=8"
TWO_TIERS = "fabric shape=leaf-spine leaves=4 spines=8"


def job(number, phases, more):
    return f"job j{number} ranks=8 chunks=4 phases='{phases}' {more}"


def ratios(run, first=1):
    """Each iteration's communication time over its bound."""
    assert (run["completed"], run["drops"], run["reordered"]) == (run["flows"], 0, 0)
    with open(run.out / "iterations.csv") as file:
        return [int(row["communication_ns"]) / int(row["bound_ns"])
                for row in csv.DictReader(file) if int(row["iteration"]) >= first]


@HOSTS
@pytest.mark.parametrize("fabric, jobs", [
    ("fabric shape=fat-tree k=4", 2),
    ("fabric shape=rails servers=16 gpus_per_server=2 spines=4", 4)], ids=["fat tree", "rails"])
def test_rings_are_at_the_bound_from_the_first_iteration(lab, fabric, jobs, hosts):
    rings = [job(n, f"compute {300 + 100 * n}us, all_reduce 16MiB", "placement=random")
             for n in range(jobs)]
    assert max(ratios(lab.run(None, fabric, ON, *rings, **hosts))) <= 1.10


@HOSTS
@pytest.mark.parametrize("late", itertools.combinations(range(4), 2), ids=str)
def test_jobs_that_never_send_together_share_links(lab, late, hosts):
    jobs = [job(n, "all_gather 8MiB, compute 3ms",
                f"placement=spread iterations=2 start={100 + 2000 * (n in late)}us")
            for n in range(4)]
    assert max(ratios(lab.run(None, HALF_THE_UPLINKS, ON, *jobs, **hosts))) <= 1.10


@HOSTS
def test_a_permutation_on_a_fat_tree_is_planned_within_200_us(lab, hosts):
    run = lab.run(None, "fabric shape=fat-tree k=8", ON,
                  "traffic pattern=permutation bytes=2MB start=200us", seed=3, **hosts)
    assert run["end_ns"] <= 200000 + 220000 and (run["drops"], run["reordered"]) == (0, 0)


@HOSTS
@pytest.mark.parametrize("sets, judge", [
    ([], max), (["job j1 phases='compute 8400us, all_reduce 16MiB' iterations=3",
                 "job j2 phases='compute 4200us, all_reduce 8MiB'"], max),
    ([f"job j{n} jitter=10%" for n in range(4)], statistics.mean),
], ids=["alike", "unequal periods", "jitter"])
def test_jobs_that_must_share_links_take_turns(lab, sets, judge, hosts):
    assert judge(ratios(lab.run(CONF / "turns.ini", *sets, **hosts), 3)) <= 1.30


def test_with_turns_off_they_all_send_at_once(lab):
    assert min(ratios(lab.run(CONF / "turns.ini", "forecast take_turns=no"))) > 1.9


@HOSTS
def test_rings_are_back_after_an_unannounced_burst(lab, hosts):
    rings = [job(n, "compute 300us, all_gather 16MiB", "placement=random iterations=5")
             for n in range(4)]
    run = lab.run(None, TWO_TIERS, ON, *rings, "traffic burst pattern=permutation bytes=2MB "
                  "start=500us repeats=3 interval=500us forecast=no", **hosts)
    assert max(ratios(run)) > 1.2 and max(ratios(run, 5)) <= 1.05


@HOSTS
def test_passing_flows_are_marked_and_planned_rings_are_not(lab, hosts):
    rings = [job(n, f"compute {300 + 100 * n}us, all_reduce 16MiB", "placement=random")
             for n in range(4)]
    flows = f"traffic passing pattern=poisson sizes={CONF / 'sizes.cdf'} load=1% duration=3ms"
    spared, marked = (lab.run(None, TWO_TIERS, f"{ON} watermarks={setting}", *rings, flows, **hosts)
                      for setting in ("yes", "no"))
    assert max(ratios(spared)) <= 1.25 and spared["marks"] > 0
    assert spared["communication_ns"] < 0.95 * marked["communication_ns"]
