"""`reload`, SIGHUP and `save`, on a running roceswd."""

import contextlib
import fcntl
import json
import os
import re
import select
import signal
import socket
import stat
import subprocess
from pathlib import Path

import pytest

from conftest import program
from live import Switch
from pcap import roce_frame, write_pcap
from probe import eventually
from test_switch_control import cli

pytestmark = pytest.mark.sanitized

IDLE = """
[switch]
idle = sleep
[buffer]
size = 4MiB
[port a]
device = net_null0,no-rx=1
speed = 1G
address = 10.0.1.1/24
[port b]
device = net_null1,no-rx=1
speed = 1G
address = 10.1.0.1/24
"""
ROUTES = "[routes]\n10.0.2.0/24 = 10.1.0.2\n[neighbors]\n10.1.0.2 = 02:00:00:01:00:02\n"


def rewrite(switch, text):
    draft = switch.socket.with_name("draft")
    draft.write_text(text)
    draft.rename(switch.socket.with_name("switch.ini"))


def reload(switch):
    changes = json.loads(switch.run("--json", "reload"))["changes"]
    return {(row["section"], row["key"]): (row["old"], row["new"]) for row in changes}


def ask(switch, *words):
    client = socket.socket(socket.AF_UNIX)
    client.settimeout(60)
    client.connect(str(switch.socket))
    client.sendall(json.dumps({"version": 1, "words": words}).encode() + b"\n")
    return client


def answer(client):
    with client, client.makefile() as lines:
        return json.loads(lines.readline())


@pytest.fixture(scope="module")
def shared_switch(tmp_path_factory):
    with Switch(tmp_path_factory.mktemp("reload"), IDLE + ROUTES) as switch:
        yield switch


@pytest.fixture
def switch(shared_switch):
    rewrite(shared_switch, IDLE + ROUTES)
    shared_switch.run("reload")
    return shared_switch


def test_the_files_win_and_the_reply_says_what_changed(switch):
    start = switch.show("config")
    assert reload(switch) == {} and switch.run("reload") == "no changes\n"
    switch.run("set", "priority", "3", "ecn_min=1KB")
    switch.run("block", "a")
    rewrite(switch, IDLE + "[port b priority 4]\necn_max = 1MB\n[routes]\n10.9.0.0/16 = drop\n")
    assert reload(switch) == {
        ("priority 3", "ecn_min"): ("1KB", "100KB"),
        ("port a", "blocked"): ("yes", "no"),
        ("port b priority 4", "ecn_max"): ("400KB", "1MB"),
        ("routes", "10.0.2.0/24"): ("10.1.0.2", None),
        ("routes", "10.9.0.0/16"): (None, "drop"),
        ("neighbors", "10.1.0.2"): ("02:00:00:01:00:02", None),
    }
    assert "10.9.0.0/16" in [route["prefix"] for route in switch.show("routes")]
    rewrite(switch, IDLE + ROUTES)
    assert len(reload(switch)) == 4 and switch.show("config") == start


@pytest.mark.parametrize("text, causes", [
    ("[priority 3]\necn_mim = 1KB", ["switch.ini:17:", "ecn_min"]),
    ("[priority 3]\nheadroom = 1GB", ["switch.ini:"]),
    ("[qps]\ncapacity = 9\n[port b]\nring = 512\n[port c]\ndevice = net_null2",
     ["restart", "[qps] capacity", "[port b] ring"]),
])
def test_a_bad_file_is_refused_whole(switch, text, causes):
    start = switch.show("config")
    rewrite(switch, IDLE + "[bridge]\nageing = 1s\n" + text)
    result = cli(switch, "reload")
    assert (result.returncode, result.stdout) == (2, "")
    assert [cause for cause in causes if cause not in result.stderr] == []
    assert switch.show("config") == start


def test_every_restart_is_named_however_many_there_are(switch):
    names = [f"{n}".rjust(63, "p") for n in range(30)]
    ports = "".join(f"[port {name}]\ndevice = net_null{2 + n},no-rx=1\nspeed = 10M\nring = 64\n"
                    "mtu = 1500\n" for n, name in enumerate(names))
    rewrite(switch, IDLE + ports)
    switch.run("reload")
    rewrite(switch, IDLE + ports.replace("ring = 64", "ring = 128"))
    said = cli(switch, "reload").stderr
    assert [name for name in names if f"[port {name}]" not in said] == []


def test_what_cannot_be_read_again_is_refused_at_once(switch):
    file = switch.socket.with_name("switch.ini")
    file.unlink()
    assert "switch.ini: No such file" in cli(switch, "reload").stderr
    os.mkfifo(file)
    assert "not a regular file" in cli(switch, "reload").stderr
    rewrite(switch, "")
    os.truncate(file, 1 << 30)
    assert "larger than" in cli(switch, "reload").stderr


@contextlib.contextmanager
def stuck_reload(switch):
    """A lease makes another process's open() wait, as a file server that hangs would."""
    with switch.socket.with_name("switch.ini").open() as file:
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # which is ignored
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        client = ask(switch, "reload")
        # The lease is broken already by a first open(), which does not wait.
        eventually(lambda: re.search(rf"-> LEASE +BREAKER +\w+ +{switch.process.pid} ",
                                     Path("/proc/locks").read_text()))
        yield client


def test_control_goes_on_while_a_file_hangs_and_a_later_request_reads_afresh(switch):
    with stuck_reload(switch) as first:
        rewrite(switch, IDLE + ROUTES + "[bridge]\nageing = 9s\n")
        ask(switch, "reload").close()  # a client that leaves
        others = [ask(switch, "reload") for _ in range(3)]
        assert switch.show("switch")["ports"] == 2
        assert select.select([first, *others], [], [], 0)[0] == []
    assert answer(first)["result"] == {"changes": []}
    assert [answer(client)["result"]["changes"][0]["new"] for client in others] == ["9s"] * 3


def test_a_file_that_hangs_does_not_keep_the_switch_from_stopping(tmp_path):
    with Switch(tmp_path, IDLE) as switch, stuck_reload(switch) as client, client:
        switch.process.terminate()
        assert switch.process.wait(30) == 0


def test_sighup_reloads_and_logs_the_outcome(switch):
    rewrite(switch, IDLE + ROUTES + "[bridge]\nageing = 77s\n")
    switch.process.send_signal(signal.SIGHUP)
    eventually(lambda: "ageing: 300s -> 77s\nroceswd: reloaded: 1 change" in switch.log.read_text())
    rewrite(switch, "[bridge\n")
    switch.process.send_signal(signal.SIGHUP)
    eventually(lambda: "switch.ini:1: '[bridge' has no" in switch.log.read_text())
    assert switch.show("config")["bridge"]["ageing"] == "77s"


def test_a_relative_link_is_followed_afresh_and_systemd_is_told(tmp_path):
    (tmp_path / "one.ini").write_text(IDLE)
    (tmp_path / "two.ini").write_text(IDLE + "[qps]\nageing = 3s\n")
    (tmp_path / "link.ini").symlink_to("one.ini")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(tmp_path / "notify"))
        manager.settimeout(60)
        prefix = ["env", "-C", str(tmp_path), f"NOTIFY_SOCKET={tmp_path}/notify"]
        with Switch(tmp_path, "", [Path("link.ini"), Path("/dev/null")], prefix) as switch:
            assert manager.recv(100) == b"READY=1"
            (tmp_path / "link.ini").unlink()
            (tmp_path / "link.ini").symlink_to("two.ini")
            assert reload(switch) == {("qps", "ageing"): ("10s", "3s")}
        assert manager.recv(100) == b"STOPPING=1"


def test_reloads_under_traffic_lose_no_frame_and_keep_qps(tmp_path):
    write_pcap(tmp_path / "in.pcap", [roce_frame(1, 2, 500, qp) for qp in range(10)])
    text = IDLE.replace("net_null0,no-rx=1", f"net_pcap0,rx_pcap={tmp_path}/in.pcap,infinite_rx=1\n"
                        "mac = 02:00:00:00:01:01\npfc_send = backpressure") + ROUTES
    with Switch(tmp_path, text) as switch:
        switch.run("set", "port", "b", "speed=10M")
        eventually(lambda: len(switch.show("qps")) == 10)
        for n in range(10):
            sent = switch.show("switch")["sent_packets"]
            rewrite(switch, text + f"[priority 3]\necn_min = {n + 1}KB\nalpha = 1/{n + 2}\n")
            assert ("priority 3", "ecn_min") in reload(switch)
            eventually(lambda: switch.show("switch")["sent_packets"] > sent)
        assert switch.show("drops") == []
        assert switch.show("workers")[0]["qps_created"] == 10


def test_a_saved_file_restarts_and_reloads_to_the_same_state(tmp_path):
    saved = tmp_path / "saved.ini"
    awkward = "[forecast]\nkey_file = '\"é; #1\\'\n"
    with Switch(tmp_path, IDLE + ROUTES + awkward) as switch:
        for command in ["block a", "drain b", "pin 10.0.1.2 10.0.2.2 7 b", "set paths policy=ecmp",
                        "set policy flowlet gap=1ms", "set port a priority 3 ecn_min=7KB",
                        "set priority 5 dscp=26", "set routes 10.0.2.0/24=", "set port b speed=2G"]:
            switch.run(*command.split())
        state = switch.show("config")
        assert switch.run("save", str(saved)) == "" and switch.run("save", "-") == saved.read_text()
        assert len(reload(switch)) == 10
        rewrite(switch, saved.read_text())
        assert len(reload(switch)) == 10 and switch.show("config") == state

    switch.command = [program("roceswd"), "--config", str(saved)]
    with switch:
        assert switch.show("config") == state and reload(switch) == {}
        switch.run("set", "priority", "3", "ecn_max=300KB")
        assert switch.show("config")["port a priority 3"] == {"ecn_min": "7KB"}


def test_save_follows_links_and_keeps_the_mode_and_the_owner(switch, tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real/file")
    file = tmp_path / "real/file"
    switch.run("save", str(tmp_path / "link"))
    mask = os.umask(0)
    os.umask(mask)
    assert stat.S_IMODE(file.stat().st_mode) == 0o666 & ~mask

    owner = (1234, 4321) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    file.write_text("old")
    file.chmod(0o640)
    os.chown(file, *owner)
    with file.open() as reader:
        switch.run("save", str(tmp_path / "link"))
        assert reader.read() == "old"
    status = file.stat()
    assert (stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid) == (0o640, *owner)
    assert (tmp_path / "link").is_symlink() and "[port a]" in file.read_text()
    assert os.listdir(tmp_path / "real") == ["file"]


def test_a_failed_save_leaves_all_as_it_was(switch, tmp_path):
    (tmp_path / "file").write_text("old")
    (tmp_path / "loop").symlink_to("loop")
    os.mkfifo(tmp_path / "pipe")
    for name, cause in [("", "folder"), ("no/file", "No such"), ("loop", "symbolic links"),
                        ("pipe", "not a regular file"), ("x" * 5000, "too long")]:
        result = cli(switch, "save", str(tmp_path / name))
        assert result.returncode == 1 and cause in result.stderr
    full = subprocess.run(["prlimit", "--fsize=100", program("rocesw"), "--socket", switch.socket,
                           "save", tmp_path / "file"], text=True, capture_output=True, timeout=60)
    assert full.returncode == 1 and "too large" in full.stderr

    refusal = answer(ask(switch, "save", str(tmp_path / "raw")))
    assert refusal["status"] == "invalid" and "writes no file" in refusal["error"]
    assert sorted(os.listdir(tmp_path)) == ["file", "loop", "pipe"]
    assert (tmp_path / "file").read_text() == "old"
