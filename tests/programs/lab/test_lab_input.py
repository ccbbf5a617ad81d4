"""The lab's command line, scenarios and topology files: what prevails, and what is refused."""

import pytest

from lab import call, lab_fixture  # noqa: F401

pytestmark = [pytest.mark.offline, pytest.mark.sanitized]

BASE = """[fabric]
shape = leaf-spine
[traffic]
pattern = flow
sender = 0
receiver = 3
"""
TOPOLOGY = "4 2 3\n2 3\n0 2 100Gbps 1000ns 0\n1 3 100Gbps 1000ns 0\n2 3 25Gbps 1000ns 0\n"
FLOW = "traffic pattern=flow sender=0 receiver=1"


@pytest.mark.parametrize("text, sets, gigabits", [
    ("[port all]\nspeed = 50G", [], 50),
    ("[port host3]\nspeed = 20G\n[leaf1 port host]\nspeed = 10G", [], 20),
    ("[leaf1 port host]\nspeed = 20G\n[leaf port host]\nspeed = 10G", [], 20),
    ("[5 port 3]\nspeed = 20G", ["port host speed=10G"], 20),
    ("[port host]\nspeed = 20G", ["ALL Port HOST speed=10G"], 10),
    ("[port host]\nspeed = 20G", ["port host speed="], 100),
    ("[leaf0 port host]\nspeed = 20G\n[core buffer]\nsize = 1KiB", [], 100),
    ("[spine port leaf]\nspeed = 25G", [], 25),
    ("[link host0 leaf0]\nspeed = 40G\n[link host leaf]\nspeed = 50G", [], 40),
    ("[link leaf0 spine0.1]\nspeed = 25G\n[link spine0.2 leaf0]\nspeed = 25G",
     ["fabric spines=1 cables=2"], 25),
    ("[switch]\nname = real\nstall = 1ms\n[port all]\ninterface = eth0", [], 100)])
def test_the_particular_overrides_the_general(lab, text, sets, gigabits):
    run = lab.run(BASE + text, "dcqcn enabled=no", "traffic bytes=10MB", *sets)
    assert run["goodput_bps"] == pytest.approx(gigabits * 1e9 * 4096 / 4178, rel=0.02)


def test_one_host_has_settings_of_its_own(lab):
    run = lab.run(BASE + "[host0 nic]\npath_mtu = 500\n[nic]\npath_mtu = 2000")
    assert run["data_frames"] == 2000


def test_set_overrides_config_which_overrides_the_scenario(lab):
    config = lab.file("more.ini", "[nic]\npath_mtu = 2000\n[run]\nseed = 5")
    run = lab.run(BASE + "[nic]\npath_mtu = 500", config=config)
    assert (run["data_frames"], run["seed"]) == (500, 5)
    run = lab.run(BASE, "nic path_mtu=1000", config=config, seed=6)
    assert (run["data_frames"], run["seed"]) == (1000, 6)
    assert lab.run(run.out / "run-config.ini").flows == run.flows


@pytest.mark.parametrize("text, line, cause", [
    ("[fabrik]", 1, "did you mean 'fabric'?"),
    ("[laef priority 3]", 1, "did you mean 'leaf'?"),
    ("[leaf priority 3]\necn_mim = 1", 2, "did you mean 'ecn_min'?"),
    ("[priority 3]\n\n\necn_min = lots", 4, "ecn_min"),
    ("[buffer]\ncell = 64\n[spine1 priority 3]\n; note\necn_min = 9MB", 5, "(on spine1)"),
    ("[port spine priority 3]\nalpha = 1000", 2, "alpha"),
    ("[priority 3]\ndscp = 24;25", 2, "ambiguous"),
    ("[buffer]\nsize = 64KB", 2, "too small"),
    ("[leaf7 buffer]", 1, "there is no node 'leaf7'"),
    ("[host0 buffer]", 1, "is for switches"),
    ("[leaf nic]", 1, "is for hosts"),
    ("[leaf run]", 1, "not a section of single nodes"),
    ("[leaf0 port host3]", 1, "no port of leaf0 faces host3"),
    ("[port all]\naddress = 10.0.0.1/24", 2, "the lab derives"),
    ("[routes]", 1, "the lab derives"),
    ("[port all]\nspeed = 200G", 2, "below speed"),
    ("[port all]\nspeed = unlimited", 2, "no faster than its link"),
    ("[port all]\nmtu = 1500", 2, "hosts send packets of 4156 bytes"),
    ("[port all]\npfc_send = backpressure", 2, "no backpressure"),
    ("[link leaf0 leaf1]", 1, "no link joins leaf0 and leaf1"),
    ("[link leaf0]", 1, "its two ends"),
    ("[fabric]\nk = 4", 2, "does not apply to shape = leaf-spine"),
    ("[event]\nat = 1ms", 1, "exactly one of"),
    ("[event]\nfail = leaf0 spine0\nat = 2ms\nuntil = 1ms", 4, "later than at"),
    ("[event]\nstorm = leaf0", 2, "comes from a host"),
    ("[event]\nset = buffer size=4MB", 2, "needs a restart"),
    ("[event]\nset = nic path_mtu=500", 2, "only switches"),
    ("[event b]\nat = 2ms\nset = priority 3 ecn_max=200KB\n"
     "[event a]\nat = 1ms\nset = priority 3 ecn_min=300KB", 3, "ecn_max")])
def test_a_bad_scenario_is_refused_with_its_line(lab, text, line, cause):
    message = lab.refusal(BASE + text)
    assert f"scenario.ini:{6 + line}: " in message and cause in message


@pytest.mark.parametrize("fabric, cause", [
    ("shape=fat-tree k=5", "must be even"),
    ("shape=fat-tree k=56 hosts_per_leaf=99", "the limits are"),
    ("shape=leaf-spine leaves=200 cables=2", "more than 256 ports")])
def test_an_impossible_shape_is_refused(lab, fabric, cause):
    assert cause in lab.refusal(None, f"fabric {fabric}", FLOW)


@pytest.mark.parametrize("old, new, line, cause", [
    ("4 2 3", "4 2", 1, "NODES SWITCHES LINKS"),
    ("4 2 3", "4000000 2 3", 1, "the limits are"),
    ("4 2 3", "5 2 3", 1, "node 4 has no link"),
    ("4 2 3", "4 2 4", 5, "ends before link 4 of 4"),
    ("4 2 3", "4 2 2", 1, "no path joins"),
    ("2 3\n0", "2 2\n0", 2, "listed twice"),
    ("2 3\n0", "2\n0", 3, "counts 2 switches"),
    ("0 2 100", "0 9 100", 3, "a node's id"),
    ("0 2 100", "2 2 100", 3, "to itself"),
    ("0 2 100", "0 1 100", 3, "no switch between"),
    ("1 3 100", "0 3 100", 4, "second link"),
    ("25Gbps", "25", 5, "the rate"),
    ("25Gbps", "0Gbps", 5, "the rate"),
    ("25Gbps 1000ns", "25Gbps -1ns", 5, "the delay"),
    ("25Gbps 1000ns 0", "25Gbps 1000ns 2", 5, "the error rate"),
    ("25Gbps 1000ns 0", "25Gbps 1000ns", 5, "ERROR_RATE"),
    (TOPOLOGY, "4 2 2\n2 3\n0 2 1Gbps 1us 0\n1 3 1Gbps 1us 0", 1, "no path joins")])
def test_a_bad_topology_is_refused_with_its_line(lab, old, new, line, cause):
    message = lab.refusal(None, FLOW, topology=lab.file("t.txt", TOPOLOGY.replace(old, new, 1)))
    assert f"t.txt:{line}: " in message and cause in message


@pytest.mark.parametrize("text", [
    "\ufeff" + TOPOLOGY.replace("\n", " \r\n").replace(" 1", "\t1"),
    TOPOLOGY.replace("1000ns", "0.001ms").replace("25Gbps", "25000Mb/s") + "\nFirst line: nodes\n",
    TOPOLOGY.replace("Gbps", " Gbps").replace("ns 0", " ns 0 ; a link") + "2 leaves in all\n",
    TOPOLOGY.replace("2 3\n0", "2\n3\n0").replace(" 0\n", " 0.000000\n")])
def test_spellings_of_a_topology_read_the_same(lab, text):
    lab.file("other.txt", text)
    plain = lab.run(None, FLOW, topology=lab.file("t.txt", TOPOLOGY))
    assert lab.run("[fabric]\ntopology = other.txt", FLOW).flows == plain.flows


@pytest.mark.parametrize("words, cause", [
    (["runn"], "did you mean 'run'?"), (["run", "--seeds", "1"], "did you mean '--seed'?"),
    (["run", "a.ini"], "--out DIR"), (["run", "--check", "--seed"], "--seed needs a value"),
    (["run", "--check", "--seed=x"], "--seed: "), (["run", "--check"], "there is no fabric"),
    (["run", "a.ini", "--set", "priority", "3"], "put quotes around"),
    (["run", "--check", "absent.ini"], "absent.ini")])
def test_wrong_usage(words, cause):
    done = call(*words)
    assert (done.returncode, done.stdout) == (2, "") and cause in done.stderr


@pytest.mark.parametrize("words", [["--help"], ["run", "-h"]])
def test_help(words):
    done = call(*words)
    assert done.returncode == 0 and "--topology FILE" in done.stdout
