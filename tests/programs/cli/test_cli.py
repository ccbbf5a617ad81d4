"""rocesw's options, exit statuses and side of the protocol."""

import json
import re
import socket
import subprocess

import pytest

from conftest import ROOT, program
from mock_switch import MockSwitch, line

pytestmark = pytest.mark.sanitized


@pytest.fixture
def switch(tmp_path_factory):
    with MockSwitch(tmp_path_factory.mktemp("cli")) as mock:
        yield mock


def assert_fails(done, status, words):
    assert (done.returncode, done.stdout) == (status, "")
    assert done.stderr.startswith("rocesw: ") and words in done.stderr


def test_it_links_no_dpdk():
    libraries = subprocess.check_output(["ldd", program("rocesw")], text=True)
    assert "libjansson" in libraries and "librte" not in libraries


def test_help_and_version_need_no_switch(switch):
    assert re.fullmatch(r"rocesw \d+\.\d+\.\d+\n", switch.run("--version").stdout)
    assert "--socket PATH" in switch.run("--help").stdout
    assert switch.run("block", "a", "--help").stdout.split()[:2] == ["block", "PORT"]
    assert len(switch.run("help", "clear").stdout.splitlines()) == 2
    assert_fails(switch.run("help", "frobnicate"), 2, "unknown command")
    assert switch.requests == []


def test_the_manual_has_every_command_and_option(switch):
    manual = (ROOT / "docs/cli.md").read_text().replace("\\|", "|")
    entries = re.findall(r"^  (?:-\w, )?(\S.*?)  ", switch.run("--help").stdout, re.MULTILINE)
    assert len(entries) > 25
    assert [entry for entry in entries if f"`{entry}`" not in manual] == []


@pytest.mark.parametrize("arguments", ["--json show ports", "show ports --json", "show -j ports"])
def test_json_is_the_result_and_warnings_stay_out_of_it(switch, arguments):
    result = {"ports": [{"name": 'é"\x1b', "rx_bytes": 2**63 - 1, "vlan": None, "new": 0.1}]}
    switch.replies["show ports"] = line("ok", result=result, warnings=["mind\x1b"])
    done = switch.run(*arguments.split(), POSIXLY_CORRECT="1")
    assert (done.returncode, json.loads(done.stdout)) == (0, result)
    assert done.stderr == "rocesw: warning: mind\\u001b\n"


def test_words_reach_the_switch_as_given_and_a_change_prints_nothing(switch):
    words = ["SET", "port", "é", 'name=a "b"\n', "--json"]
    done = switch.run("--", *words)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert switch.requests == [words]


def test_pieces_are_joined(switch):
    switch.replies["show buffer"] = (
        line("more", result={"buffer": {"a": 1, "groups": [{"n": 1}]}})
        + line("ok", result={"buffer": {"groups": [{"n": 2}], "b": 2}})
    )
    assert json.loads(switch.run("--json", "show", "buffer").stdout) == {
        "buffer": {"a": 1, "groups": [{"n": 1}, {"n": 2}], "b": 2}
    }


@pytest.mark.parametrize("arguments, words", [
    (["show", "prots"], "did you mean 'ports'"),
    (["block"], "usage: block PORT"),
    (["clear", "--bogus"], "unknown option '--bogus'"),
    (["-xj", "clear"], "unknown option '-xj'"),
    (["clear", "--socket"], "--socket needs a value"),
    (["--socket=", "clear"], "--socket needs a path"),
    (["--timeout", "soon", "clear"], "--timeout takes a time"),
    (["--timeout", "0", "clear"], "--timeout takes a time"),
    (["block", b"\xff"], "not UTF-8"),
    (["set"] + ["a=1"] * 4096, "at most 4096 words"),
    (["set"] + ["a" * 100_000] * 11, "at most 1048576 bytes"),
])
def test_wrong_usage_is_status_2_and_sends_nothing(switch, arguments, words):
    assert_fails(switch.run(*arguments), 2, words)
    assert switch.requests == []


@pytest.mark.parametrize("reply, status, words", [
    (line("invalid", error="no port 'x'"), 2, "rocesw: no port 'x'\n"),
    (line("failed", error="100%s full"), 1, "rocesw: 100%s full\n"),
    (line("more", result={"ports": [1]}) + line("failed", error="late"), 1, "late"),
    (line("more", result={"ports": [1]}), 1, "closed the connection"),
    (line("ok", result={})[:-5], 1, "closed the connection"),
    (line("ok"), 1, "neither a result nor a reason"),
    (line("ok", version=2), 1, "version 2"),
    (b"hello\n", 1, "not that of a rocesw switch"),
    (b" " * (1 << 20) + b"\n", 1, "not that of a rocesw switch"),
], ids=range(9))
def test_a_bad_reply_prints_no_part_of_a_result(switch, reply, status, words):
    switch.replies["show ports"] = reply
    assert_fails(switch.run("--json", "show", "ports"), status, words)


@pytest.mark.parametrize("timeout", ["100ms", "0.1"])
def test_a_silent_switch_times_out(switch, timeout):
    switch.replies["clear"] = None
    assert_fails(switch.run("clear", "--timeout", timeout), 1, "timed out")


def test_a_switch_that_accepts_nothing_times_out(switch):
    path = switch.path + "2"
    with socket.socket(socket.AF_UNIX) as listener, socket.socket(socket.AF_UNIX) as waiting:
        listener.bind(path)
        listener.listen(0)
        waiting.connect(path)
        assert_fails(switch.run("-s", path, "-t", "100ms", "clear"), 1, "timed out")


def test_the_socket_comes_from_the_option_then_the_variable_then_the_folder(switch):
    other = switch.path + "2"
    assert switch.run("--socket", switch.path, "clear", ROCESW_SOCKET=other).returncode == 0
    assert_fails(switch.run("clear", ROCESW_SOCKET=other), 1, f"{other}: no switch is running")
    assert_fails(switch.run("clear", ROCESW_SOCKET="", ROCESW_SOCKET_DIR=other), 1, "--socket")

    open(switch.path + ".txt", "w").close()
    assert switch.run("clear", ROCESW_SOCKET="").returncode == 0
    with socket.socket(socket.AF_UNIX) as second:
        second.bind(other)
        assert_fails(switch.run("clear", ROCESW_SOCKET=""), 2, "(mock.sock, mock.sock2)")
    assert_fails(switch.run("-s", other, "clear"), 1, "no switch is running")
    assert_fails(switch.run("-s", other + "x" * 108, "clear"), 1, "at most 107 bytes")


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_a_full_disk_is_a_failure(switch, options):
    switch.replies["show macs"] = {"macs": [{"vlan": number} for number in range(4000)]}
    with open("/dev/full", "w") as full:
        done = switch.run("show", "macs", *options, stdout=full)
    assert done.returncode == 1 and "cannot write the output" in done.stderr
