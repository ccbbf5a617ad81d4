"""rocesw-gen --pcap, as tshark and our second ICRC implementation read its files."""

import json
import subprocess

import pytest

from icrc import icrc_ok
from pcap import read_pcap
from test_gen_usage import run

pytestmark = pytest.mark.sanitized


def write(tmp_path, arguments):
    path = tmp_path / "out.pcap"
    result = run(f"--json --pcap {path} {arguments}")
    assert result.returncode == 0, result.stderr
    frames = read_pcap(path)
    assert all(map(icrc_ok, frames))
    assert json.loads(result.stdout)["pcap"] == {
        "packets": len(frames), "total_bytes": sum(map(len, frames)),
        "longest_frame_bytes": max(map(len, frames))}
    return frames, result.stderr


def test_addresses_qps_and_size_are_as_chosen(tmp_path):
    write(tmp_path, "--set 'host a address=fd00:1::2/64 mac=02:00:00:00:01:02 vlan=7' "
                    "--set 'host b address=fd00:2::2/64' --gateway-mac 02:00:00:00:01:01 "
                    "--qps 4 --message 256 --dscp 32 --pcap-frames 12")
    fields = ("frame.len eth.src eth.dst vlan.id ipv6.src ipv6.dst ipv6.tclass.dscp "
              "infiniband.bth.opcode infiniband.bth.destqp infiniband.bth.psn").split()
    rows = [line.split() for line in subprocess.check_output(
        ["tshark", "-r", tmp_path / "out.pcap", "-Tfields", *(f"-e{field}" for field in fields)],
        text=True).splitlines()]
    assert [row[:8] for row in rows] == 12 * [
        "354 02:00:00:00:01:02 02:00:00:00:01:01 7 fd00:1::2 fd00:2::2 32 10".split()]
    assert len({row[8] for row in rows}) == 4
    assert all(a[8] == b[8] and int(b[9]) == int(a[9]) + 1 for a, b in zip(rows, rows[4:]))


@pytest.mark.parametrize("arguments, count, is_cut", [
    ("", 1024, False),
    ("--speed 1M --window 2 --ack-timeout 1us --ask-peers", 1024, False),
    ("--bytes 40960", 10, False),
    ("--bytes 40960 --pcap-frames 10", 10, False),
    ("--bytes 40960 --pcap-frames 9", 9, True),
    ("a b c --bytes 40960 --start 1s", 20, False),
    ("--message 1152 --rate 100M --duration 950us", 10, False),
])
def test_length_follows_the_traffic(tmp_path, arguments, count, is_cut):
    frames, said = write(tmp_path, arguments)
    assert len(frames) == len(set(frames)) == count
    assert ("--pcap-frames" in said) == is_cut


@pytest.mark.parametrize("arguments, status, cause", [
    ("--pcap /dev/full", 1, "cannot write /dev/full: No space left"),
    ("--pcap {0}/no/out.pcap", 1, "No such file"),
    ("--pcap {0}/out.pcap --set 'host a address=10.0.1.2/24 gateway=10.0.1.1' "
     "--set 'host b address=10.0.2.2/24'", 2, "host a needs a gateway_mac"),
])
def test_refusals_name_the_cause_and_leave_no_file(tmp_path, arguments, status, cause):
    result = run(arguments.format(tmp_path))
    assert (result.returncode, result.stdout) == (status, "") and cause in result.stderr
    assert not list(tmp_path.iterdir())
