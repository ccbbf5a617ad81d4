"""Files as editors save them and as people type them read the same, or are refused."""

import json
import subprocess
import sys

import pytest

import live
import testbed_wiring
from conftest import ROOT, program
from lab import call, lab_fixture  # noqa: F401
from mock_switch import MockSwitch

pytestmark = pytest.mark.sanitized

SAVED = {
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "nbsp": lambda text: text.replace(" ", "\u00a0").encode(),
    "ansi": lambda text: text.replace(" ", "\u00a0").encode("cp1252"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-le": lambda text: text.encode("utf-16-le"),
}


@pytest.fixture(name="switch")
def switch_fixture(tmp_path):
    with MockSwitch(tmp_path) as mock:
        yield mock


@pytest.mark.parametrize("form", SAVED)
def test_commands_read_the_same_from_a_file_and_a_pipe(switch, tmp_path, form):
    file = tmp_path / "commands"
    file.write_bytes(SAVED[form]("# a note\nset a b=1\n\nblock\nblock a"))
    for words, place in (["source", file], "commands:4: "), ([], "line 4: "):
        switch.requests.clear()
        done = subprocess.run([program("rocesw"), *words], input=file.read_bytes(),
                              env=switch.environment, capture_output=True, timeout=60)
        if not words and "16" in form:
            assert b"run it with `source`" in done.stderr and not switch.requests
        else:
            assert switch.requests == [["set", "a", "b=1"], ["block", "a"]]
            assert place.encode() + b"incomplete" in done.stderr


def test_curly_quotes_are_never_a_part_of_a_value(switch, lab):
    done = switch.run(stdin="block \u201ca\u201d\n")
    assert "line 1: \u201ca\u201d is in curly quotes" in done.stderr and not switch.requests
    assert "curly quotes" in lab.refusal(None, "switch eal=\u2018-m 64\u2019")
    file = lab.file("schedule", "source=10.0.0.1 destination=10.0.0.2 bytes=1 job=\u201ea\u201c")
    assert "curly quotes" in switch.run("forecast", "load", str(file)).stderr


def test_a_range_may_have_an_en_dash(lab):
    run = lab.run(None, "fabric shape=star hosts=5", "priority 3 dscp=24 \u2013 31",
                  "traffic pattern=incast senders=1\u20133 receiver=0 bytes=1KB")
    assert sorted(flow.source for flow in run.flows) == [1, 2, 3]


def test_a_recording_may_have_been_through_a_table(lab):
    line = {"event": "Transfer", "at_ns": 5.0, "job": "a", "id": 1.0, "bytes": 2e3,
            "source": "10.0.1.2", "destination": "10.0.2.2", "start_ns": None}
    file = lab.file("r.jsonl", json.dumps(line))
    run = lab.run(None, "fabric shape=star", f"traffic pattern=recording file={file}")
    assert [flow.bytes for flow in run.flows] == [2000]


def test_a_sweep_does_not_run_without_what_a_pipe_held(tmp_path):
    done = call("sweep", "--set", "fabric shape=star", "--set", "traffic pattern=permutation",
                "--config", "/dev/stdin", "--seeds", 2, "--out", tmp_path / "out",
                input="[nic]\npath_mtu = 500\n")
    assert done.returncode and "it has been read once" in done.stderr


KEY = "0123456789abcdef\n0123456789abcdef\n"


@pytest.mark.parametrize("content, cause", [
    (KEY.encode(), None), (b"\xff\xfe" + bytes(range(30)), None),
    (SAVED["utf-16"](KEY), "UTF-16"), (KEY.encode("utf-16-be"), "UTF-16"),
    (SAVED["crlf"](KEY), "CRLF"), (KEY.encode() + b" " * 4096 + b"x", "bytes")],
    ids=["plain", "binary", "utf-16", "utf-16-be", "crlf", "long"])
def test_a_key_that_saving_has_changed_is_refused_at_both_ends(tmp_path, content, cause):
    (tmp_path / "key").write_bytes(content)
    (tmp_path / "s.ini").write_text("[port a]\ninterface = a\n[forecast]\nenabled = yes\n"
                                    "listen = 127.0.0.1\nkey_file = key\n")
    reading = f"import runpy; runpy.run_path('{ROOT}/tools/python/rocesw/_settings.py')"
    for command in ([program("roceswd"), "--check", "--config", "s.ini"],
                    [sys.executable, "-c", reading + "['read_secret']('key')"]):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
        assert bool(done.returncode) == bool(cause), done.stderr
        assert not cause or cause in done.stderr.splitlines()[-1]


WIRING = """[Cables]; it's one
a eth0 = "h eth1"  # a note
[host h]
Address = '10.0.0.2/24, FD00::2/64'
[HOST h]
gateway=10.0.0.1"""


def read_wiring(folder, content):
    (folder / "a.ini").touch()
    (folder / "wiring.ini").write_bytes(content)
    return testbed_wiring.read(str(folder))


@pytest.mark.parametrize("form", SAVED)
def test_wiring_reads_the_same_however_it_is_saved(tmp_path, form):
    wiring = read_wiring(tmp_path, SAVED[form](WIRING))
    assert wiring.cables == [(("a", "eth0"), ("h", "eth1"))]
    assert wiring.hosts == {
        "h": testbed_wiring.Host("eth1", ["10.0.0.2/24", "fd00::2/64"], ["10.0.0.1"])}


@pytest.mark.parametrize("old, new, cause", [
    ("[Cables]", "[DEFAULT]", ":1: [DEFAULT] is neither"),
    ("[Cables]", "", ":2: 'a eth0 = \"h eth1\"' is neither"),
    ("/24", "", ":4: '10.0.0.2' needs a prefix length"),
    ("0.0.1", "0.0.256", ":6: '10.0.0.256'"),
    ("gateway", "gatway", ":6: unknown key 'gatway'"),
    ("gateway=", "address=", ":6: address is set twice"),
    ("# a note", "\nA eth2 = b eth0", "A and a differ only in case"),
    ("a note", "x" * 65536, "larger than 64 KiB")], ids=range(8))
def test_bad_wiring_is_refused_with_its_line(tmp_path, old, new, cause):
    with pytest.raises(live.Failure) as failure:
        read_wiring(tmp_path, WIRING.replace(old, new).encode())
    assert cause in str(failure.value)
