"""tools/pktgen/replay and rfc2544. Replaying needs a real Pktgen, on the PATH or in $PKTGEN."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from conftest import BUILD, ROOT, program
from live import Switch
from pcap import read_pcap, write_pcap

sys.path.append(str(ROOT / "tools/pktgen"))
from replay import cause_of_failure, virtio_cables  # noqa: E402
from rfc2544 import search  # noqa: E402

needs_pktgen = pytest.mark.skipif(not shutil.which(os.environ.get("PKTGEN") or "pktgen"),
                                  reason="needs Pktgen-DPDK (docs/pktgen.md); set $PKTGEN")


def replay(*arguments):
    return subprocess.run([ROOT / "tools/pktgen/replay", "--json", *arguments], text=True,
                          capture_output=True, env={**os.environ, "ROCESW_BUILD": str(BUILD)})


@needs_pktgen
@pytest.mark.slow
@pytest.mark.parametrize("payload", [4, 4096])
def test_every_frame_comes_back_whole(payload):
    result = replay("--count", "50000", "--rate", "100", "--payload", str(payload))
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    assert (report["sent"], report["received"], report["switch_drops"]) == (50000, 50000, [])
    assert report["ports"][1]["rx_bytes"] == 50000 * (74 + payload)
    assert report["switch_qps"] == 16


@needs_pktgen
@pytest.mark.slow
def test_frames_reach_a_running_switch_unchanged_and_loss_is_told(tmp_path):
    sent, seen = tmp_path / "a, b.pcap", tmp_path / "seen.pcap"
    near, far = virtio_cables(tmp_path)
    subprocess.run([program("rocesw-gen"), "--pcap", sent, "--ipv6", "--path-mtu", "1024",
                    "--pcap-frames", "64"], check=True)
    with Switch(tmp_path, f'[switch]\nidle = sleep\n[port a]\ndevice = "{near[0]}"\n'
                          f'[port b]\ndevice = "net_pcap0,tx_pcap={seen}"\n'):
        result = replay("--port", far[0], sent, "--count", "64")
    assert result.returncode == 1 and "64 frames did not come back" in result.stderr
    assert sorted(read_pcap(seen)) == sorted(read_pcap(sent))


@needs_pktgen
@pytest.mark.slow
def test_a_pktgen_that_fails_gets_one_line(tmp_path):
    write_pcap(tmp_path / "one", [bytes(100)])
    result = replay("--port", f"net_virtio_user0,path={tmp_path}/none", tmp_path / "one")
    assert result.returncode == 1 and result.stderr.count("\n") == 1
    assert "check each device" in result.stderr


@pytest.mark.parametrize("screen, cause", [
    ("EAL: PANIC in pktgen_config_ports():|Cannot set MTU 1500 on port 0, (95)|0: pktgen (dump)",
     "Cannot set MTU 1500 on port 0, (95); its driver cannot"),
    ("EAL: Error - exiting with code: 1|Cause: no such option", "no such option; see docs"),
    ("one|two", "two; see docs")])
def test_the_cause_is_found_above_a_stack_trace(screen, cause):
    assert cause_of_failure(screen.split("|")).startswith(cause)


@pytest.mark.parametrize("arguments, status, cause", [
    ("--pktgen {0}/none", 1, "there is no program"),
    ("--pktgen false", 1, "Pktgen stopped early"),
    ("--pktgen false --port net_null0 {0}/none", 1, "No such file"),
    ("--pktgen false --port net_null0 {0}/empty", 1, "no frames that Pktgen can read"),
    ("--pktgen false --port net_null0 {0}/long", 1, "a frame of 12000 bytes"),
    ("--port net_null0", 2, "no --port has a file"),
    ("--rate 0", 2, "--rate is from"),
])
def test_refusals(tmp_path, arguments, status, cause):
    write_pcap(tmp_path / "empty", [])
    write_pcap(tmp_path / "long", [bytes(12000)])
    result = replay(*arguments.format(tmp_path).split())
    assert result.returncode == status and cause in result.stderr


@pytest.mark.parametrize("most", [0.001, 3, 41.7, 100])
def test_the_search_ends_just_under_the_first_loss(most):
    found, trials = search(lambda percent: {"percent": percent, "lost": percent > most}, 0.02)
    assert len(trials) < 20
    assert found is None if most < 0.01 else most / 1.02 <= found["percent"] <= most


def rfc2544(*arguments):
    return json.loads(subprocess.check_output(
        [ROOT / "tools/pktgen/rfc2544", "--json", "--sizes", "1082", *arguments],
        env={**os.environ, "ROCESW_BUILD": str(BUILD)}))["sizes"][0]


@pytest.mark.slow
@pytest.mark.parametrize("sender", ["gen", pytest.param("pktgen", marks=needs_pktgen)])
def test_the_search_finds_a_port_s_shaped_speed(sender):
    found = rfc2544("--sender", sender, "--seconds", "2", "--resolution", "20", "--set",
                    "port out speed=200M", "--set", "buffer size=1MiB")
    assert 100e6 < found["bps"] < 230e6 and found["frame_bytes"] == 1082
    assert found["trials"][0]["lost"] > 0.9 * found["trials"][0]["offered"]
    if sender == "pktgen":
        latency = found["latency"]
        assert latency["probes"] > 10 and 0 < latency["min_ns"] < latency["mean_ns"] < 1e9
