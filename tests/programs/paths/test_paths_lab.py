"""The proactive policy against ECMP in the lab, on the same traffic."""

import statistics

import pytest

from lab import CONF, NS3, PRESETS, lab_fixture, needs_ns3  # noqa: F401

pytestmark = pytest.mark.offline

SIZES = CONF / "sizes.cdf"
FOUR_BY_FOUR = "fabric shape=leaf-spine leaves=4 spines=4"


def both(lab, scenario, *sets, **options):
    ecmp, proactive = (lab.run(scenario, *sets, f"paths policy={policy}", **options)
                       for policy in ("ecmp", "proactive"))
    assert (proactive["completed"], proactive["reordered"]) == (proactive["flows"], 0)
    assert set(proactive["drop_reasons"]) <= set(ecmp["drop_reasons"])
    return ecmp, proactive


def ratios(lab, *sets, **options):
    """Of the mean slowdown and of its 99th percentile."""
    ecmp, proactive = both(lab, None, *sets, config=CONF / "ns3.ini", **options)
    assert proactive["drops"] == proactive["naks"] == 0
    return [proactive[key] / ecmp[key] for key in ("mean_slowdown", "p99_slowdown")]


@needs_ns3
@pytest.mark.parametrize("flows, mean, p99", [("light", 0.92, 0.75), ("heavy", 0.60, 0.42)])
def test_the_reference_files(lab, flows, mean, p99):
    got = ratios(lab, topology=NS3 / "reference/leaf-spine-32.txt",
                 flows=NS3 / f"reference/{flows}.flows")
    assert got[0] <= mean and got[1] <= p99


@pytest.mark.parametrize("fabric, load", [
    ([f"{FOUR_BY_FOUR} hosts_per_leaf=8"], 35),
    ([f"{FOUR_BY_FOUR} hosts_per_leaf=8 ipv6=yes", "switch cores=0-2"], 35),
    ([f"{FOUR_BY_FOUR} hosts_per_leaf=8", "link leaf0 spine0 speed=25G"], 25),
    (["fabric shape=fat-tree k=4 hosts_per_leaf=4"], 30),
], ids=["leaf-spine", "ipv6 and workers", "a slow uplink", "fat tree"])
def test_it_beats_ecmp_on_other_fabrics(lab, fabric, load):
    mean, p99 = ratios(lab, *fabric,
                       f"traffic pattern=poisson sizes={SIZES} load={load}% duration=2ms")
    assert mean < 0.9 and p99 < 0.9


@needs_ns3
@pytest.mark.slow
@pytest.mark.parametrize("topology, sizes, duration", [
    *(("reference/leaf-spine-32.txt", sizes, "5ms")
      for sizes in ("FbHdp2015", "GoogleRPC2008", "Solar2022", "WebSearch_distribution")),
    *((f"topologies/{name}_100G_OS2.txt", "AliStorage2019", "1ms")
      for name in ("leaf_spine_128", "fat_k4", "fat_k8"))])
def test_it_beats_ecmp_on_the_files_of_ns3(lab, topology, sizes, duration):
    mean, _ = ratios(lab, "qps ageing=1ms", f"traffic pattern=poisson load=30% duration={duration} "
                     f"sizes={NS3}/workloads/{sizes}.txt", topology=NS3 / topology)
    assert mean < 1


@pytest.mark.parametrize("seed", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_a_permutation_that_the_uplinks_can_just_carry(lab, seed):
    run = lab.run(None, FOUR_BY_FOUR, "traffic pattern=permutation across_leaves=yes bytes=20MB",
                  config=CONF / "ns3.ini", seed=seed)
    assert (run["completed"], run["drops"], run["reordered"]) == (16, 0, 0)
    assert run["max_slowdown"] <= 1.15


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted({path.stem for path in CONF.glob("*.ini")} - PRESETS))
def test_no_shipped_scenario_is_worse_for_it(lab, name):
    pairs = [both(lab, CONF / f"{name}.ini", seed=seed) for seed in range(1, 21)]
    # A job's WRITEs wait for one another at their NIC, on the ideal fabric most of all.
    figure = "communication_ns" if "[job" in (CONF / f"{name}.ini").read_text() else "mean_slowdown"
    ecmp, proactive = (statistics.mean(run[figure] for run in runs) for runs in zip(*pairs))
    assert proactive <= 1.03 * ecmp


@pytest.mark.sanitized
def test_the_policy_changes_while_flows_run(lab):
    run = lab.run(CONF / "collision.ini", "event on at=200us set='paths policy=proactive'",
                  "event off at=1500us set='paths policy=ecmp'", "traffic pairs bytes=40MB")
    assert run["moves"] > 0 and (run["reordered"], run["drops"]) == (0, 0)
    unchanged = lab.run(CONF / "collision.ini", "traffic pairs bytes=40MB")
    assert run["end_ns"] < 0.8 * unchanged["end_ns"]


def test_flows_that_spraying_has_reordered_wait_for_their_timeout_and_end(lab):
    run = lab.run(None, FOUR_BY_FOUR, "paths policy=spray", "link leaf0 spine0 delay=10us",
                  "traffic pattern=poisson bytes=20KB duration=100us",
                  "nic ack_interval=1 path_mtu=1000")
    assert run["timeouts"] > 0 and run["reordered"] > 0 and run["drops"] == 0
    assert run["completed"] == run["flows"]
