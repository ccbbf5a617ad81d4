"""`rocesw tune suggest` and its model, with the lab as the judge."""

import configparser
import json
import statistics
import subprocess

import pytest

from lab import CONF, lab_fixture  # noqa: F401
from live import ROCESW

pytestmark = pytest.mark.offline


def call(*words):
    return subprocess.run([ROCESW, "--json", "tune", "suggest", "speed=100G", *words],
                          capture_output=True, text=True, timeout=300)


def suggest(*words):
    return json.loads(call(*words).stdout)["suggestions"][0]


def goodput(lab, nic, qps, *sets, seeds=3):
    config = {} if nic == "default" else {"config": CONF / f"{nic}.ini"}
    late = "priority 3 ecn_min=1MiB ecn_max=2MiB ecn_probability=5%"
    return statistics.mean(
        lab.run(CONF / "tune-incast16.ini", f"fabric hosts={qps + 1}", late, *sets, seed=seed,
                **config)["goodput_bps"] for seed in range(31, 31 + seeds))


@pytest.mark.parametrize("nic, qps", [("default", 5), ("connectx", 2), ("connectx", 16),
                                      ("ns3", 2), ("ns3", 7)])
def test_the_lab_gives_what_is_predicted_and_keeps_the_goodput_of_sonic_s_defaults(lab, nic, qps):
    row = suggest(f"qps={qps}", f"nic={nic}")
    got = goodput(lab, nic, qps, f"priority 3 {row['set']}")
    assert row["nic"] == nic and row["goodput_bps"] == pytest.approx(got, rel=0.1)
    assert got >= 0.98 * goodput(lab, nic, qps)


def test_the_model_knows_that_a_connectx_recovers_slowly_unless_its_transfers_end_first(lab):
    for size in ("100KB", "32MB"):
        row = suggest("qps=16", "nic=connectx", f"bytes={size}")
        assert row["throughput_now_bps"] == pytest.approx(
            goodput(lab, "connectx", 16, f"traffic incast bytes={size}"), rel=0.15)
    assert row["throughput_now_bps"] < 50e9


def test_for_the_step_it_does_not_let_marks_idle_the_link(lab):
    row = suggest("qps=8", "nic=connectx", "objective=step")
    assert goodput(lab, "connectx", 8, f"priority 3 {row['set']}", seeds=1) > 97e9


@pytest.mark.parametrize("nic", ["connectx", "ns3"])
def test_a_nic_s_name_stands_for_the_lab_s_file_of_that_name(nic):
    preset = configparser.ConfigParser(inline_comment_prefixes=";", interpolation=None)
    preset.read(CONF / f"{nic}.ini")
    words = ["qps=2", "bytes=1MB", f"nic={nic}", f"cnp_interval={preset['nic']['cnp_interval']}",
             *(f"dcqcn_{key}={value}" for key, value in preset["dcqcn"].items())]
    assert suggest(*words)["nic"] == nic
    assert suggest(*words, "dcqcn_gain=1/2")["nic"] == f"{nic}, changed"


@pytest.mark.sanitized
@pytest.mark.parametrize("words", ["qps=1", "qps=1000000", "delay=100ms buffer=4GiB path_mtu=64",
                                   "speed=100K nic=connectx", "buffer=64KiB path_mtu=9000 qps=64"])
def test_the_ends_of_each_range_give_an_answer(words):
    row = suggest("bytes=100KB", *words.split())
    assert 0 < row["goodput_bps"] < row["throughput_bps"] <= 100e9
