"""The lab against arithmetic and against ns-3, and the scenarios that it ships."""

import gzip
import signal
import subprocess
import time

import pytest

from conftest import ROOT, program
from lab import CONF, NS3, Run, call, lab_fixture, needs_ns3  # noqa: F401

pytestmark = [pytest.mark.offline, pytest.mark.sanitized]

MIX = """
[fabric]
shape = leaf-spine
hosts_per_leaf = 4
[link leaf0 spine0]
error_rate = 0.1%
[nic]
ack_timeout = 200us
[traffic]
pattern = poisson
bytes = 50KB
duration = 500us
"""


def wire_ns(payload, gigabits=100, mtu=4096, overhead=82):
    return (payload + -(-payload // mtu) * overhead + 16) * 8 / gigabits


@pytest.mark.parametrize("fabric, receiver, links", [
    ("shape=star", 1, 2), ("shape=leaf-spine", 3, 4), ("shape=fat-tree", 1, 2),
    ("shape=fat-tree", 2, 4), ("shape=fat-tree", 15, 6), ("shape=fat-tree cables=2", 31, 6)])
@pytest.mark.parametrize("payload", [4096, 1_024_000])
def test_a_lone_flow_takes_what_arithmetic_gives(lab, fabric, receiver, links, payload):
    forwarding, ack = (links - 1) * wire_ns(4096), links * 86 * 8 / 100
    expected = wire_ns(payload) + forwarding + ack + 2000 * links
    for policy, slack in ("ecmp", 2), ("proactive", expected / 100):  # which sends probes
        run = lab.run(None, f"fabric {fabric}", f"paths policy={policy}",
                      f"traffic pattern=flow sender=0 receiver={receiver} bytes={payload}")
        assert run.flows[0].fct_ns == pytest.approx(expected, abs=slack)
        assert run["drops"] == 0


def test_the_slowest_link_sets_the_pace_and_the_ideal(lab):
    run = lab.run(None, "fabric shape=leaf-spine ipv6=yes", "link leaf1 spine speed=25G delay=5us",
                  "dcqcn enabled=no", "traffic pattern=flow sender=0 receiver=3 bytes=10MB")
    expected = wire_ns(10_000_000, 25, overhead=102) + 2 * 8000
    assert run.flows[0].fct_ns == pytest.approx(expected, rel=0.01)
    assert run.flows[0].ideal_ns == pytest.approx(expected, rel=0.001)
    assert run["drops"] == 0 and run["pauses"] > 0


@pytest.mark.parametrize("sets", [
    ["fabric hosts=17"], ["fabric hosts=17 delay=0"], ["fabric hosts=17 delay=10us"],
    ["fabric hosts=17", "switch cores=0-2", "port all rx_queues=2"],
    ["fabric shape=fat-tree k=4 hosts_per_leaf=2"]])
def test_an_incast_with_pfc_alone_fills_the_link_and_drops_nothing(lab, sets):
    run = lab.run(None, *sets, "priority 3 ecn=no", "traffic pattern=incast bytes=4MB")
    assert run["end_ns"] == pytest.approx(run["flows"] * wire_ns(4_000_000), rel=0.01)
    assert run["flows"] >= 15 and run["pauses"] > 0
    assert (run["drops"], run["reordered"], run["marks"]) == (0, 0, 0)


@pytest.mark.parametrize("sets", [[], ["switch cores=0-3", "port all rx_queues=4"]])
def test_the_same_seed_gives_the_same_bytes(lab, sets):
    def files(seed):
        run = lab.run(MIX, *sets, "link host0 leaf0 capture=yes", seed=seed)
        assert run["drop_reasons"]["cable_error"] > 0
        return {path.name: path.read_bytes() for path in run.out.iterdir()}

    first = files(7)
    assert {"fct.txt", "summary.json", "report.html", "host0-leaf0.pcap"} <= set(first)
    assert files(7) == first
    assert files(8)["fct.txt"] != first["fct.txt"]


def test_a_change_to_the_switches_leaves_the_traffic_as_it_was(lab):
    def offered(*sets):
        return sorted((f.start_ns, f.source, f.destination, f.bytes)
                      for f in lab.run(MIX, *sets).flows)

    assert offered() == offered("priority 3 ecn_min=1KB ecn_max=2KB")


def test_a_transfer_longer_than_a_message(lab):
    run = lab.run(None, "fabric hosts=2", "nic path_mtu=9000",
                  "traffic pattern=flow sender=0 receiver=1 bytes=2.2GB")
    assert run.flows[0].fct_ns == pytest.approx(wire_ns(2_200_000_000, mtu=9000), rel=0.0001)


def test_a_duration_ends_the_run_without_failing_it(lab):
    run = lab.run(CONF / "incast.ini", "run duration=1ms", "priority 3 ecn=no")
    assert (run["simulated_ns"], run["completed"]) == (1_000_000, 0)
    assert run["delivered_bytes"] == pytest.approx(12_500_000 * 4096 / 4178, rel=0.005)


def test_an_interrupted_run_keeps_its_results(tmp_path):
    with subprocess.Popen([program("rocesw-lab"), "run", CONF / "incast.ini", "--quiet",
                           "--out", tmp_path / "o", "--set", "traffic incast bytes=1000GB"],
                          stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not (tmp_path / "o").exists():
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        stderr = process.communicate(timeout=60)[1]
    assert process.returncode == 1
    assert stderr == "rocesw-lab: interrupted; the results so far are written\n"
    assert Run(tmp_path / "o", stderr)["outcome"] == "interrupted"


def test_every_shipped_scenario_is_tested_here():
    text = "".join((ROOT / "tests/programs" / name).read_text()
                   for name in ("lab/test_lab.py", "lab/test_lab_io.py", "lab/test_lab_clusters.py",
                                "tune/test_tune_lab.py", "forecast/test_forecasts_lab.py",
                                "forecast/test_forecast_times.py"))
    assert [path.name for path in CONF.glob("*.ini") if f'"{path.name}"' not in text] == []


def test_the_incast_scenario(lab):
    ecn, pfc, lossy = (lab.run(CONF / "incast.ini", *sets) for sets in (
        [], ["priority 3 ecn=no"], ["priority 3 ecn=no lossless=no"]))
    assert ecn["drops"] == pfc["drops"] == 0 and lossy["retransmitted"] >= lossy["drops"] > 0
    assert ecn["mean_queue_bytes"] < pfc["mean_queue_bytes"] / 5 and pfc["mean_queue_bytes"] > 2e6


def test_the_victim_scenario(lab):
    pfc, ecn = lab.run(CONF / "victim.ini"), lab.run(CONF / "victim.ini", "priority 3 ecn=yes")
    assert pfc.traffic["victim"]["mean_slowdown"] > 5 and pfc["drops"] == 0
    assert ecn.traffic["victim"]["mean_slowdown"] < 1.1


def test_the_storm_scenario(lab):
    drop = lab.run(CONF / "storm.ini")
    assert 100e6 < drop.traffic["bystander"]["end_ns"] < 130e6
    assert list(drop["drop_reasons"]) == ["watchdog"]
    assert "port host3 priority 3 is in a pause storm" in drop.stderr
    alert = lab.run(CONF / "storm.ini", "leaf1 watchdog action=alert")
    assert alert.traffic["bystander"]["end_ns"] > 300e6 and alert["drops"] == 0


def test_the_collision_scenario(lab):
    one = lab.run(CONF / "collision.ini")
    many = lab.run(CONF / "collision.ini", "traffic pairs qps=16")
    assert one["max_slowdown"] > 1.9 and many["end_ns"] < 0.8 * one["end_ns"]


def test_the_training_scenario(lab):
    run = lab.run(CONF / "training.ini", "paths policy=ecmp")
    assert (len(run["jobs"]), run["drops"], run["reordered"]) == (4, 0, 0)
    assert run["communication_ns"] > 1.5 * run["bound_ns"] > 0


def test_a_job_with_no_rival_is_near_its_bound(lab):
    run = lab.run(None, "fabric hosts=4", "job iterations=2 chunks=8 phases='all_reduce 16MB'")
    assert run["bound_ns"] < run["communication_ns"] < 1.02 * run["bound_ns"]


def reference(lab, topology, flows):
    run = lab.run(None, "paths policy=ecmp", config=CONF / "ns3.ini",
                  topology=NS3 / "reference" / topology, flows=NS3 / "reference" / flows)
    assert (run["completed"], run["drops"], run["reordered"]) == (run["flows"], 0, 0)
    return run


@needs_ns3
def test_the_incast_ends_when_it_does_in_ns3(lab):
    run = reference(lab, "star-17.txt", "incast16.flows")
    assert run["end_ns"] == pytest.approx(2.535e6, rel=0.15)


@needs_ns3
def test_light_load_agrees_with_ns3(lab):
    run = reference(lab, "leaf-spine-32.txt", "light.flows")
    assert run["mean_slowdown"] == pytest.approx(1.48, rel=0.15)
    assert run["p99_slowdown"] == pytest.approx(6.90, rel=0.35)

    with gzip.open(NS3 / "reference/light-ecmp.fct.gz", "rt") as lines:
        rows = [map(int, line.split()) for line in lines]
    theirs = sorted((a, b, size, start, ideal) for a, b, _, _, size, start, _, ideal in rows)
    ours = sorted((f.source, f.destination, f.bytes, f.start_ns, f.ideal_ns) for f in run.flows)
    assert len(ours) == len(theirs)
    for own, other in zip(ours, theirs):
        assert own[:3] == other[:3] and abs(own[3] - other[3]) <= 1
        assert 1 <= own[4] / other[4] <= 1082 / 1048 + 0.001


@needs_ns3
@pytest.mark.slow
def test_heavy_load_agrees_with_ns3(lab):
    run = reference(lab, "leaf-spine-32.txt", "heavy.flows")
    assert run["mean_slowdown"] == pytest.approx(3.33, rel=0.25)
    assert run["p99_slowdown"] == pytest.approx(22.6, rel=0.35)


@needs_ns3
def test_every_ns3_topology_and_size_distribution_runs(lab):
    topologies = sorted(NS3.glob("topologies/*")) + sorted(NS3.glob("reference/*.txt"))
    sizes = sorted(NS3.glob("workloads/*"))
    assert len(topologies) >= len(sizes) > 0
    for number, topology in enumerate(topologies):
        run = lab.run(None, "traffic all pattern=permutation bytes=5KB",
                      f"traffic pattern=poisson duration=2us sizes={sizes[number % len(sizes)]}",
                      "run duration=200us", topology=topology, config=CONF / "ns3.ini")
        assert (run.traffic["all"]["completed"], run["drops"]) == (run["hosts"], 0)


def test_the_manual_has_the_current_reference():
    assert call("reference").stdout in (ROOT / "docs/lab.md").read_text()
