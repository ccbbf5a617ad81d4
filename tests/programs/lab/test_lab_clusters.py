"""Servers, rails, the ideal fabric, and the hosts that the field has."""

import configparser
import csv
import json
import re
import subprocess

import pytest

from conftest import ROOT, program
from lab import CONF, lab_fixture  # noqa: F401

pytestmark = [pytest.mark.offline, pytest.mark.sanitized]

FLOW = "traffic pattern=flow sender=0 receiver={} bytes={}"
PERMUTATION = "traffic pattern=permutation across_leaves=yes bytes=2MB"
SPRAY = "paths policy=spray", "nic any_order=yes"


def links(run):
    with (run.out / "links.csv").open() as file:
        return {row["link"]: row for row in csv.DictReader(file)}


def gigabits(run):
    """Of each link upward between switches."""
    return {name: int(row["speed_bps"]) / 1e9 for name, row in links(run).items()
            if re.match(r"leaf\d+>spine|spine\d+>core", name)}


def test_a_leaf_on_rails_has_one_gpu_of_several_servers(lab):
    run = lab.run(None, "fabric shape=rails servers=3 gpus_per_server=2", FLOW.format(5, 1))
    assert sorted(name for name in links(run) if name.startswith("host")) == [
        "host0>leaf0", "host1>leaf1", "host2>leaf0", "host3>leaf1", "host4>leaf2", "host5>leaf3"]


def test_a_transfer_within_a_server_takes_its_link_and_no_nic(lab):
    run = lab.run(None, "fabric hosts=4 gpus_per_server=2 server_speed=800G server_delay=1us",
                  FLOW.format(1, "10GB") + " repeats=2")
    assert (run["outcome"], run["flows"], run["data_frames"]) == ("finished", 0, 0)
    assert run["simulated_ns"] == 2 * (10**8 + 1000)


def test_the_example_keeps_its_tensor_groups_off_the_fabric(lab):
    run = lab.run(CONF / "rails.ini", "job model iterations=1", "forecast enabled=yes")
    groups = {each["name"]: each for each in run["jobs"][0]["groups"]}
    assert (groups["tensor"]["bytes"], groups["tensor"]["fabric_bytes"]) == (32 * 8 * 10**6, 0)
    assert groups["send"]["fabric_bytes"] == groups["send_back"]["bytes"] == 16 * 4 * 10**6
    assert run["delivered_bytes"] == sum(each["fabric_bytes"] for each in groups.values())
    assert run["planned_qps"] and (run["drops"], run["reordered"]) == (0, 0)


@pytest.mark.parametrize("sets, expected", [
    (["fabric shape=star"], {}),
    (["fabric shape=leaf-spine spines=3 cables=2", "link leaf1 spine2.1 speed=25G"],
     {"leaf0>spine0": 600, "leaf1>spine0": 525}),
    (["fabric shape=rails servers=2 gpus_per_server=2 spines=64 uplink_speed=400G"],
     {"leaf0>spine0": 25600, "leaf1>spine0": 25600}),
    (["fabric shape=fat-tree k=4"], {**{f"leaf{n}>spine{n // 2 * 2}": 200 for n in range(8)},
                                     **{f"spine{n}>core0": 400 for n in range(0, 8, 2)}}),
], ids=["star", "leaf-spine", "rails", "fat tree"])
def test_the_ideal_fabric_pools_each_tier(lab, sets, expected):
    real, ideal = (lab.run(None, *sets, f"fabric ideal={value}", FLOW.format(1, 1))
                   for value in ("no", "yes"))
    assert gigabits(ideal) == expected and ideal["hosts"] == real["hosts"]
    assert sum(gigabits(real).values()) == sum(expected.values())


def test_an_irregular_file_has_an_ideal_fabric_too(lab):
    """Spine 5 lacks leaf 3, and is also cabled to spine 4."""
    pairs = "0 2", "1 3", "2 4", "3 4", "2 5", "4 5"
    topology = lab.file("t", "6 4 6\n2 3 4 5\n" + "".join(f"{p} 10Gbps 1us 0\n" for p in pairs))
    run = lab.run(None, "fabric ideal=yes", FLOW.format(1, 1), topology=topology)
    assert gigabits(run) == {"leaf2>spine4": 20, "leaf3>spine4": 10}


def test_a_wide_pool_is_not_marked_for_frames_that_come_together(lab):
    run = lab.run(None, "fabric shape=leaf-spine spines=64 ideal=yes",
                  PERMUTATION.replace("2MB", "500KB"))
    assert run["marks"] == 0 and run["max_slowdown"] < 1.02


@pytest.mark.parametrize("words, cause", [
    ("event a fail='leaf0 spine0'", "pools that link"),
    ("spine1 priority 3 ecn=no", "The ideal fabric merges spines"),
    ("fabric gpus_per_server=3", "4 hosts do not make servers of 3 GPUs"),
    ("fabric servers=3", "does not apply to shape = leaf-spine")])
def test_what_a_fabric_cannot_be_is_refused(lab, words, cause):
    assert cause in lab.refusal(None, "fabric shape=leaf-spine ideal=yes", FLOW.format(1, 1),
                                words)


def test_a_flow_is_a_stream_of_writes_of_the_message_size(lab):
    run = lab.run(None, "fabric hosts=2", "link host0 leaf0 capture=yes",
                  FLOW.format(1, "250KB") + " message=100KB")
    lengths = subprocess.check_output(
        ["tshark", "-r", run.out / "host0-leaf0.pcap", "-Y", "infiniband.reth", "-T", "fields",
         "-e", "infiniband.reth.dmalen"], text=True, stderr=subprocess.DEVNULL).split()
    assert [int(each, 0) for each in lengths] == [100000, 100000, 50000]
    assert (run["flows"], run["delivered_bytes"]) == (1, 250000) and run["max_slowdown"] < 1.01


def test_spray_needs_any_order_hosts_and_then_is_nearly_ideal(lab):
    sets = "fabric shape=leaf-spine leaves=4 spines=4", PERMUTATION, "nic ack_timeout=1ms"
    in_order = lab.run(None, *sets, SPRAY[0], "run duration=2ms")
    at_random = lab.run(None, *sets, *SPRAY)
    in_turn = lab.run(None, *sets, *SPRAY, "policy spray choice=in_turn")
    assert in_order["retransmitted"] > 1000
    assert at_random["reordered"] > 1000 and at_random["retransmitted"] == 0
    assert in_turn["max_slowdown"] < 1.05 < at_random["max_slowdown"]


def test_an_any_order_host_has_only_the_lost_frames_sent_again(lab):
    sets = "fabric hosts=2", FLOW.format(1, "40MB"), "link host0 leaf0 error_rate=0.002"
    selective, go_back = (lab.run(None, *sets, f"nic any_order={value} nak_delay=10us")
                          for value in ("yes", "no"))
    assert 0 < selective["retransmitted"] <= selective["drops"] and selective["timeouts"] == 0
    assert go_back["retransmitted"] > 5 * go_back["drops"]


def test_the_tuner_s_connectx_is_the_lab_s():
    preset = configparser.ConfigParser(inline_comment_prefixes=";")
    preset.read(CONF / "connectx.ini")
    keys = [f"cnp_interval={preset['nic']['cnp_interval']}",
            *(f"dcqcn_{key}={value}" for key, value in preset["dcqcn"].items())]

    def suggest(*words):
        """All but the NIC's name, which says how it was given."""
        answer = json.loads(subprocess.check_output(
            [program("rocesw"), "--json", "tune", "suggest", "speed=100G", "qps=8", *words]))
        return {**answer["suggestions"][0], "nic": None}

    assert suggest("nic=connectx") == suggest(*keys) != suggest()
    assert suggest("dcqcn_min_rate=9G", "nic=connectx") == suggest(*keys, "dcqcn_min_rate=9G")


def test_the_connectx_preset_suits_the_generator_and_slows_the_lab_s_recovery(lab):
    subprocess.run([program("rocesw-gen"), "--check", "--config", ROOT / "conf/gen/incast.ini",
                    "--config", CONF / "connectx.ini"], check=True, capture_output=True)
    incast = "fabric hosts=5", "traffic pattern=incast bytes=4MB"
    assert (lab.run(None, *incast, config=CONF / "connectx.ini")["end_ns"]
            > 1.2 * lab.run(None, *incast)["end_ns"])
