"""Other simulators' topologies and matrices."""

import pytest

from lab import FORMATS, call, lab_fixture, needs_formats  # noqa: F401

pytestmark = pytest.mark.offline
sanitized = pytest.mark.sanitized

FLOW = "traffic pattern=flow sender=0 receiver={} bytes=10KB"
NS3 = "4 2 3\n2 3\n0 2 100Gbps 1000ns 0\n1 3 100Gbps 1000ns 0\n2 3 8Gbps 1000ns 0\n"
# Two servers of two GPUs, each with two NVSwitches, and one leaf.
SIMAI = "9 2 4 1 12 H100\n4 5 6 7 8\n" + "".join(
    f"{gpu} {4 + gpu // 2 * 2} 2000Gbps 0.00025ms 0\n{5 + gpu // 2 * 2} {gpu} 2000Gbps 250ns 0\n"
    f"{gpu} 8 100Gbps 0.001ms 0\n" for gpu in range(4))
HTSIM = """# a fat tree with k = 4
Nodes 16
Tiers 3
Podsize 4

Tier 0
Downlink_speed_Gbps 100
Radix_Down 2
Radix_Up 2
Downlink_Latency_ns 1000

Tier 1
Downlink_speed_Gbps 100
Radix_Down 2
Radix_Up 2
Downlink_Latency_ns 1000

Tier 2
Downlink_speed_Gbps 100
Radix_Down 4
Downlink_Latency_ns 1000
"""
MATRIX = """Nodes 4
Connections 7
Triggers 3
0->1 id 1 start 0 size 100000 send_done_trigger 1 recv_done_trigger 30
1->2 id 2 trigger 1 size 200000 send_done_trigger 2
1->3 id 3 trigger 1 size 300000 send_done_trigger 2 recv_done_trigger 30
2->0 id 4 trigger 2 size 4000
3->0 id 5 trigger 30 size 5000 prio 7
3->1 id 6 trigger 30 size 6000
2->1 start 2.5 size 7000
trigger id 1 oneshot
trigger id 30 multishot
trigger id 2 barrier count 2
"""


@sanitized
@pytest.mark.parametrize("old, new, warning", [
    ("4 2 3", "4 2 2 3", "t:1: this is read as NODES SWITCHES LEAVES LINKS"),
    ("4 2 3", "4 2 2 3 100000000000 8000000000", "two speeds that are ignored"),
    ("8Gbps", "8000000000.0", "t:5: the rate '8000000000.0' is read as 8G"),
    ("8Gbps", "1GBps", "is read as 8G"),
    ("8Gbps", "1000MB/s", "is read as 8G"),
    ("8Gbps", "7812500Kib/s", "is read as 8G"),
    ("8Gbps 1000ns", "8Gbps 1e-6", "the delay '1e-6' is read as 1us"),
    ("8Gbps 1000ns", "8Gbps 1000000ps", "is read as 1us"),
    ("8Gbps 1000ns 0", "8Gbps 1000ns 0\nA spare:\n2 3 1Gbps 1us 0", "t:7: the file announces 3"),
])
def test_what_ns3_s_forks_take_reads_the_same_with_a_warning(lab, old, new, warning):
    plain = lab.run(None, FLOW.format(1), topology=lab.file("t", NS3))
    odd = lab.run(None, FLOW.format(1), topology=lab.file("t", NS3.replace(old, new)))
    assert odd.flows == plain.flows and plain.stderr == ""
    assert warning in odd.stderr and odd.stderr.count("warning") == 1


@sanitized
def test_surplus_flows_are_left_out_with_a_warning(lab):
    run = lab.run(None, "fabric hosts=2", flows=lab.file("f", "1\n0 1 3 10 2\nnote\n1 0 3 9 2\n"))
    assert [flow.bytes for flow in run.flows] == [10] and "f:4: the file announces 1" in run.stderr


@sanitized
def test_simai_s_nvswitches_become_the_links_within_servers(lab):
    topology = lab.file("t", SIMAI)
    within = lab.run(None, FLOW.format(1).replace("10KB", "1MB"), topology=topology)
    assert (within["switches"], within["flows"], within["simulated_ns"]) == (1, 0, 2000 + 500)
    between = lab.run(None, FLOW.format(2), "8 priority 3 ecn=no", topology=topology)
    assert "leaf8>host2" in between.links


@sanitized
def test_htsim_s_fat_tree_is_ours(lab):
    traffic = "traffic pattern=permutation bytes=50KB"
    ours = lab.run(None, traffic, "fabric shape=fat-tree k=4")
    for text in HTSIM, "\ufeff" + HTSIM.lower().replace("\n", " \r\n").replace(" ", "\t"):
        assert lab.run(None, traffic, topology=lab.file("t", text)).flows == ours.flows


@sanitized
def test_htsim_s_switch_latency_counts_once_for_each_switch(lab):
    slower = HTSIM.replace("Tier 1", "Switch_Latency_ns 500\nQueue_Up 9\nTier 1")
    plain, slow = (lab.run(None, FLOW.format(15), topology=lab.file("t", text))
                   for text in (HTSIM, slower))
    assert slow.flows[0].ideal_ns - plain.flows[0].ideal_ns == 2 * 2 * 500
    assert "t:13: Queue_Up is ignored" in slow.stderr


@sanitized
@pytest.mark.parametrize("text, old, new, line, cause", [
    (SIMAI, "9 2 4", "9 2 9", 1, "the number of NVSwitches"),
    (SIMAI, "4 5 6 7 8", "0 5 6 7 8", 2, "GPUs come first"),
    (SIMAI, "0 4 2000", "8 4 2000", 3, "linked only to GPUs"),
    (SIMAI, "7 3 2000", "5 3 2000", 13, "two servers"),
    (SIMAI, "0 4 2000", "0 8 200", 5, "dual-homed"),
    (HTSIM, "Tiers 3", "Tiers 4", 3, "must be 2 to 3"),
    (HTSIM, "Tiers 3", "Tiers 2", 4, "Podsize must be Nodes on two tiers"),
    (HTSIM, "Podsize 4", "Podsize 5", 4, "a divisor of Nodes"),
    (HTSIM, "Podsize 4", "", 21, "no Podsize"),
    (HTSIM, "Tier 0", "", 7, "belongs after a Tier line"),
    (HTSIM, "Radix_Up 2", "Radix_Down 2", 9, "already on line 8"),
    (HTSIM, "Radix_Up 2", "Radix_Across 2", 9, "not a key"),
    (HTSIM, "Radix_Up 2", "", 21, "tier 0 has no Radix_Up"),
    (HTSIM, "Radix_Up 2", "Radix_Up 2\nBundle 2", 10, "a host's number of links"),
    (HTSIM, "Radix_Down 4", "Radix_Down 8", 20, "the pods times Bundle, which is 4"),
    (HTSIM, "Gbps 100", "Gbps 100G", 7, "not a plain number"),
], ids=lambda value: str(value)[:20])
def test_a_bad_topology_is_refused_with_its_line(lab, text, old, new, line, cause):
    message = lab.refusal(None, FLOW.format(1), topology=lab.file("t", text.replace(old, new, 1)))
    assert f"/t:{line}: " in message and cause in message


@sanitized
def test_triggers_start_flows_as_in_htsim(lab):
    run = lab.run(None, "fabric hosts=4", flows=lab.file("m", MATRIX))
    start = {flow.bytes: flow.start_ns for flow in run.flows}
    end = {flow.bytes: flow.start_ns + flow.fct_ns for flow in run.flows}
    assert run["completed"] == 7 and start[7000] == 2500 and "m:10: starts are" in run.stderr
    assert start[200000] == start[300000] == pytest.approx(end[100000], abs=1)
    assert start[4000] == pytest.approx(max(end[200000], end[300000]), abs=1)
    # A receiver is done one ACK's way before its sender.
    assert start[5000] == pytest.approx(end[100000] - 2014, abs=100)
    assert start[6000] == pytest.approx(end[300000] - 2014, abs=100)


@sanitized
def test_a_matrix_s_unit_priority_hosts_and_messages(lab):
    """The first host of this topology is node 1."""
    topology = lab.file("t", "3 1 2\n0\n0 1 1Gbps 1us 0\n0 2 1Gbps 1us 0\n")
    matrix = lab.file("m", "Nodes 2\nConnections 3\n0->1 id 7 msg start 0 size 10\n"
                           "0->1 id 8 start 1000 size 20\n0->1 id 7 msg 2 start 3000000 size 30\n")
    run = lab.run(None, f"traffic file={matrix} start_unit=ps priority=4", topology=topology)
    first, other, second = run.flows
    assert (first.source, first.destination, second.start_ns, run.stderr) == (1, 2, 3000, "")
    assert first.sport == second.sport != other.sport
    flows = lab.file("f", "1\n1 2 3 10 2\n")
    assert "is for htsim" in lab.refusal(None, f"traffic file={flows} priority=4",
                                         topology=topology)


@sanitized
@pytest.mark.parametrize("old, new, line, cause", [
    ("Nodes 4", "Nodes 5", 1, "for 5 hosts, and there are 4"),
    ("Connections 7", "Connections 8", 13, "has 7 connections and 3 triggers, but announces 8"),
    ("0->1", "0->4", 4, "the destination '4' is out of range"),
    ("0->1", "1->1", 4, "sends to itself"),
    ("0->1", "0 1", 4, "expected SRC->DST"),
    ("size 4000", "", 7, "no size"),
    ("size 4000", "size", 7, "size has no value"),
    ("size 4000", "size 0", 7, "out of range"),
    ("size 4000", "bytes 4000", 7, "'bytes' is not start, size"),
    ("size 4000", "size 4000 start 0", 7, "and not both"),
    ("trigger 2 size", "trigger 9 size", 7, "there is no trigger 9"),
    ("start 2.5", "start 1e20", 10, "too late"),
    ("count 2", "count 3", 7, "trigger 2 would never start"),
    ("barrier count 2", "barrier", 13, "barrier count N"),
    ("id 1 oneshot", "id 1", 11, "expected trigger id N"),
    ("id 30 multishot", "id 1 multishot", 12, "already a trigger 1"),
    ("trigger id 1 oneshot", "failure switch_type AGG switch_id 0 link_id 0", 11, "[event]"),
    ("1->2 id 2", "1->2 id 3 msg", 0, "different hosts"),
])
def test_a_bad_matrix_is_refused_with_its_line(lab, old, new, line, cause):
    text = MATRIX.replace(old, new, 1).replace("1->3 id 3", "1->3 id 3 msg 2")
    message = lab.refusal(None, "fabric hosts=4", flows=lab.file("m", text)).splitlines()[-1]
    assert f"/m:{line or 6}: " in message and cause in message


@needs_formats
def test_the_field_s_files_load(lab):
    def check(topology, flows):
        return call("run", "--check", "--topology", topology, "--flows", flows)

    htsim, hpcc = FORMATS / "htsim", FORMATS / "hpcc"
    pairs = [(hpcc / "topology.txt", hpcc / "flow.txt"),
             (next(FORMATS.glob("simai/Spectrum*")), htsim / "alltoall_serial_16n.cm"),
             *((path, htsim / "incast_128.cm") for path in htsim.glob("*.topo")),
             *((htsim / "leaf_spine_1024.topo", path) for path in htsim.glob("*.cm"))]
    assert len(pairs) >= 9
    assert [done.stderr for pair in pairs if (done := check(*pair)).returncode] == []
    assert "dual-homed" in check(hpcc / "ali_32host_10rack.txt", hpcc / "flow.txt").stderr


@needs_formats
@pytest.mark.parametrize("topology", [
    "leaf_spine_1024", pytest.param("fat_tree_1024_1os", marks=pytest.mark.slow)])
def test_spray_ends_uec_s_permutation_in_time(lab, topology):
    run = lab.run(None, "paths policy=spray", "policy spray choice=in_turn", "nic any_order=yes",
                  topology=FORMATS / f"htsim/{topology}.topo",
                  flows=FORMATS / "htsim/perm_1024n_1024c_0u_2000000b.cm")
    assert (run["completed"], run["drops"]) == (1024, 0)
    assert run["end_ns"] <= 1.3 * max(flow.ideal_ns for flow in run.flows)
