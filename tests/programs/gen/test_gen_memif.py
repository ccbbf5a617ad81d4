"""Two hosts of rocesw-gen, back to back over memif."""

import signal
import subprocess
import time

import pytest

from conftest import program
from generator import Generator, generate, memif_pair

pytestmark = pytest.mark.sanitized


def assert_clean(report):
    for key in ("lost", "in_flight", "reordered", "retransmitted", "timeouts", "bad_icrcs",
                "malformed", "unsent", "device_losses"):
        assert report["total"][key] == 0, key
    first, second = report["hosts"]
    for unit in ("packets", "bytes"):
        assert first[f"tx_{unit}"] == second[f"rx_{unit}"]
        assert first[f"rx_{unit}"] == second[f"tx_{unit}"]


@pytest.mark.parametrize("options", [
    "--qps 7",
    "--pattern permutation --verb send --ipv6 --vlan 9 --ask-peers --path-mtu 1000 --message 2501",
    "--path-mtu 9000 --speed 100G --ring 64",  # the ring fills, and must hold the sender
])
def test_every_byte_arrives(options):
    report = generate(f"{memif_pair()} --bytes 3000001 {options}")
    assert report["status"] == "complete"
    assert_clean(report)
    for flow in report["flows"]:
        assert (flow["state"], flow["delivered_bytes"]) == ("completed", 3000001)
        assert flow["goodput_bps"] == pytest.approx(3000001 * 8e9 / flow["completion_ns"], 1e-3)


def test_with_compute_the_bytes_go_again_after_each_silence():
    report = generate(f"{memif_pair()} --bytes 100KB --compute 200ms --duration 900ms")
    assert_clean(report)
    assert report["flows"][0]["delivered_bytes"] in range(300000, 500001)


def test_rates_and_times_of_several_traffics():
    report = generate(f"{memif_pair()} --pattern constant --duration 200ms --catch-up 1s "
                      "--set 'traffic slow rate=10M' "
                      "--set 'traffic late rate=40M qps=2 start=100ms senders=h2'")
    assert_clean(report)
    for flow, rate in zip(report["flows"], (10e6, 40e6)):
        assert flow["state"] == "stopped" and flow["completion_ns"] is None
        assert flow["elapsed_ns"] >= 200e6
        sending_ns = flow["data_sent"] * 4179 * 8e9 / rate
        slack_ns = 10e6 + report["total"]["longest_stall_ns"]
        assert sending_ns == pytest.approx(flow["elapsed_ns"], abs=slack_ns)
    assert report["flows"][1]["start_ns"] >= 100e6


@pytest.mark.parametrize("stop, bound, status", [(signal.SIGINT, "--duration 100s", 0),
                                                 (signal.SIGTERM, "--bytes 1TB", 1)])
def test_signal_reports_what_was_done(stop, bound, status):
    with Generator(f"{memif_pair()} --speed 100M {bound}") as generator:
        generator.await_start()
        time.sleep(0.2)
        generator.process.send_signal(stop)
        report = generator.report(status)
    assert report["status"] == "interrupted" and report["total"]["delivered_bytes"] > 0
    assert_clean(report)


def test_link_that_never_comes_up():
    ports = memif_pair().replace("server,id=0", "client,id=1")
    report = generate(f"{ports} --connect-timeout 100ms", status=1)
    assert report["status"] == "failed" and "the link of h2 (net_memif1," in report["error"]
    assert report["flows"][0]["state"] == "unstarted"


def test_gateway_that_never_answers():
    report = generate(f"{memif_pair()} --connect-timeout 1s --gateway 10.0.0.254 "
                      "--set 'host h2 address=10.0.9.2/24'", status=1)
    assert "h1 got no answer to ARP for 10.0.0.254" in report["error"]


def test_flow_that_cannot_finish():
    report = generate(f"{memif_pair()} --bytes 10KB --ack-timeout 10ms --retries 2 --linger 10ms "
                      "--set 'host h2 vlan=5'", status=1)
    assert "h1 to h2 ran out of retries" in report["error"]
    assert (report["total"]["lost"], report["total"]["timeouts"]) == (9, 3)


def test_timed_flow_of_which_nothing_arrives():
    report = generate(f"{memif_pair()} --duration 20ms --linger 10ms --set 'host h2 vlan=5'",
                      status=1)
    assert "none of its frames arrived" in report["error"]
    assert report["total"]["lost"] == report["total"]["data_sent"] > 0


def test_tables_for_people():
    output = subprocess.check_output(
        [program("rocesw-gen"), *memif_pair().split(), "--bytes", "1MiB"], text=True, timeout=30)
    rows = [line.split() for line in output.splitlines()]
    assert rows[2][:4] == ["h1", "h2", "completed", "1MiB"]
    assert ["lost", "0"] in rows
