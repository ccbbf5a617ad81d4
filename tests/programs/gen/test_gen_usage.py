"""rocesw-gen's flags and files. No test here opens a port."""

import json
import re
import shlex
import subprocess

import pytest

from conftest import ROOT, program

pytestmark = pytest.mark.sanitized


def run(arguments):
    return subprocess.run([program("rocesw-gen"), *shlex.split(arguments)], capture_output=True,
                          text=True, timeout=30)


def plan(arguments):
    result = run(f"--check --json {arguments}")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def pairs(arguments):
    return [f"{flow['from']}>{flow['to']}" for flow in plan(arguments)["flows"]]


@pytest.mark.parametrize("arguments, expected", [
    ("a b c", "h1>h3 h2>h3"),
    ("--ecn a b --dcqcn off c --receivers=H1", "h2>h1 h3>h1"),
    ("a b c --senders all --receivers all", "h1>h2 h1>h3 h2>h1 h2>h3 h3>h1 h3>h2"),
    ("a b c d --pattern constant", "h1>h3 h2>h4"),
    ("a b c d --pattern constant --senders h4,h3", "h4>h1 h3>h2"),
    ("a b c --pattern permutation --senders 'h1 h3'", "h1>h3 h3>h1"),
    ("a --pattern none", ""),
])
def test_patterns(arguments, expected):
    assert pairs(arguments) == expected.split()


def test_permutation_follows_the_seed():
    results = [pairs(f"a b c d e f --pattern permutation --seed {seed}") for seed in (1, 2, 3, 1)]
    for result in results:
        senders, receivers = zip(*(pair.split(">") for pair in result))
        assert sorted(receivers) == list(senders) == [f"h{n}" for n in range(1, 7)]
        assert all(map(str.__ne__, senders, receivers))
    assert results[0] == results[3] and len(set(map(tuple, results))) == 3


def test_flags_override_files_wherever_they_stand(tmp_path):
    path = tmp_path / "hosts.ini"
    path.write_bytes(b"\xef\xbb\xbf[Host left]\r\ninterface = a\r\n[host right]\r\ninterface=b\r\n"
                     b"[traffic]\r\nqps = 2\r\n")
    result = plan(f"--qps 5 --ipv6 --set 'host right address=fd00::99/64' -c {path}")
    assert result["flows"] == [{"traffic": "incast", "from": "left", "to": "right", "qps": 5}]
    assert [host["address"] for host in result["hosts"]] == ["fd00::1", "fd00::99"]


@pytest.mark.parametrize("arguments, cause", [
    ("", "there are no hosts"),
    ("a", "two hosts or more"),
    ("a a", "host h1 has the same port"),
    ("a b --pth-mtu 1024", "did you mean '--path-mtu'"),
    ("a b --bytes", "--bytes needs a value"),
    ("a b --bytes --json", "--bytes needs a value"),
    ("a b --json=1", "takes no value"),
    ("a b --duration 5", "duration"),
    ("a b --dscp 64", "0 to 63"),
    ("a b --compute 5ms", "the bytes of a step"),
    ("a b --dcqcn-gain 2", "gain"),
    ("a b --rate 1M --qps 100", "less than 100K"),
    ("a b --senders h9", "there is no host 'h9'"),
    ("a b --senders h2 --receivers h2", "send to itself"),
    ("a b c --pattern permutation --senders h1 --receivers h2,h3", "as many senders"),
    ("a b c d e f --qps 65536", "QPs in all"),
    ("a b --address 10.0.0.9/24", "use [host NAME]"),
    ("a b --set 'host h2 address=10.0.0.1/24'", "the same address"),
    ("a b --set 'host h2 address=10.9.0.1/24'", "needs a gateway"),
    ("a b --set 'host h2 address=fd00::2/64'", "differ in IP version"),
    ("a b --set 'host h2 device=net_null0'", "not both"),
    ("a b --set 'host h3 nic retries=1'", "there is no [host h3]"),
    ("a b --set 'port h1 speed=1G'", "unknown section"),
    ("--config /nonexistent/hosts.ini", "/nonexistent/hosts.ini"),
    (" ".join(f"p{n}" for n in range(65)), "more than 64 hosts"),
])
def test_wrong_usage(arguments, cause):
    result = run(f"--check {arguments}")
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr


def test_bad_file_is_refused_with_its_line(tmp_path):
    path = tmp_path / "hosts.ini"
    path.write_text("[host a]\ninterface = a\n[nic]\nack_intervl = 2\n")
    result = run(f"--config {path}")
    assert result.returncode == 2
    assert f"{path}:4:" in result.stderr and "ack_interval" in result.stderr


def test_every_default_in_the_help_is_accepted():
    defaults = re.findall(r"^  (--\S+) \(.*; default (.*)\)$", run("--help").stdout, re.M)
    assert len(defaults) > 45 and len(dict(defaults)) == len(defaults)
    assert pairs("a b " + " ".join(f"{flag} {value}" for flag, value in defaults)) == ["h1>h2"]


def test_files_in_the_manual_load(tmp_path):
    files = re.findall(r"```ini\n(.*?)```", (ROOT / "docs/generator.md").read_text(), re.S)
    assert files
    for text in files:
        (tmp_path / "example.ini").write_text(text)
        assert pairs(f"a b c --config {tmp_path}/example.ini")
