"""`rocesw events`, on a running roceswd."""

import contextlib
import json
import os
import pty
import re
import select
import signal
import subprocess
import time

import pytest

from conftest import ROOT, program
from live import Switch
from probe import eventually
from racks import Racks
from test_paths_live import QPS, finish, settled_on
from test_reload import IDLE, answer, ask, reload, rewrite
from test_switch_control import cli
from test_tune_live import incast, make_switch, memif, status

pytestmark = pytest.mark.sanitized

# Its frames come back to it, pauses included.
LOOP = "[port loop]\ndevice = net_ring0\nspeed = 1G\naddress = 10.2.0.1/24\n"


@pytest.fixture(scope="module")
def switch(tmp_path_factory):
    with Switch(tmp_path_factory.mktemp("events"), IDLE + LOOP) as running:
        yield running


def past(switch, *keys):
    lines = switch.run("--json", "events", "follow=no", *keys).splitlines()
    return [json.loads(line) for line in lines]


def from_now(switch):
    return f"after={past(switch, 'last=1')[0]['seq']}"


@contextlib.contextmanager
def following(switch, *keys):
    command = [program("rocesw"), "--socket", switch.socket, "--json", "events", *keys]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                          bufsize=0) as follower:
        try:
            yield follower
        finally:
            follower.kill()


def next_line(stream):
    assert select.select([stream], [], [], 60)[0]
    return stream.readline().decode()


def next_event(follower):
    return json.loads(next_line(follower.stdout))


def test_events_come_as_they_happen_until_ctrl_c(switch):
    with following(switch, from_now(switch), "port=b") as follower:
        switch.run("set", "port", "a", "delay=2us")
        began = time.time_ns()
        switch.run("set", "port", "b", "enabled=no")
        change, link = next_event(follower), next_event(follower)
        assert began <= change.pop("time_ns") + 10**6 <= time.time_ns() + 2 * 10**6
        assert change == {"seq": link["seq"] - 1, "kind": "config", "event": "changed", "port": "b",
                          "section": "port b", "key": "enabled", "old": "yes", "new": "no",
                          "by": "set"}
        assert (link["kind"], link["event"], link["port"]) == ("link", "down", "b")
        follower.send_signal(signal.SIGINT)
        assert follower.communicate(timeout=60) == (b"", b"") and follower.returncode == 0


def test_a_pause_has_a_start_and_an_end_on_both_sides(switch):
    with following(switch, from_now(switch), "kind=pause", "count=4") as follower:
        switch.run("pause", "loop", "3", "50ms")
        events = [next_event(follower) for _ in range(4)]
        assert follower.wait(60) == 0
    ends = {event["direction"]: event for event in events if event["event"] == "end"}
    pfc = next(row for row in switch.show("pfc", "loop") if row["priority"] == 3)
    assert ends["sent"]["xoffs"] == ends["received"]["xoffs"] == pfc["tx_xoff"] > 0
    assert ends["sent"]["paused_ns"] > 30e6


def test_reloads_and_clears_are_events_and_every_key_is_in_the_manual(switch):
    start = from_now(switch)
    rewrite(switch, IDLE + LOOP + "[routes]\n"
            + "".join(f"11.0.{n}.0/24 = drop\n" for n in range(150)))
    changes = len(json.loads(switch.run("--json", "reload"))["changes"])
    rewrite(switch, "\x1b")
    cli(switch, "reload")
    switch.run("clear")
    *listed, more, done, refused, cleared = past(switch, start, "kind=config,switch")
    assert len(listed) + more["changes"] == done["changes"] == changes >= 150
    assert "switch.ini:1" in refused["cause"] and cleared["event"] == "cleared"

    documented = set(re.findall(r"`(\w+)`", (ROOT / "docs/events.md").read_text()))
    assert {word for event in past(switch) for word in [*event, event["event"]]} <= documented
    line = switch.run("events", "follow=no", "kind=config", "last=4").splitlines()[0]
    assert re.fullmatch(r"[-\d]{10} [:\d]{8}\.\d{3} config changed section=routes "
                        r"key=11\.0\.\d+\.0/24 new=drop by=reload", line)


def test_it_ends_after_a_time_on_a_closed_pipe_and_on_wrong_words(switch):
    assert switch.run("events", "kind=storm", "for=10ms") == ""
    with following(switch, "kind=switch", "after=0") as follower:
        assert next_event(follower)["event"] == "started"
        follower.stdout.close()
        assert follower.wait(60) == 0 and follower.stderr.read() == b""
    for word, cause in [("port=z", "no port 'z'"), ("kind=rain", "storm"), ("cuont=1", "count")]:
        result = cli(switch, "events", word)
        assert result.returncode == 2 and cause in result.stderr


def test_ctrl_c_returns_to_the_shell(switch, tmp_path):
    child, terminal = pty.fork()
    if not child:
        os.execve(program("rocesw"), ["rocesw", "--socket", switch.socket],
                  {**os.environ, "HOME": str(tmp_path), "TERM": "dumb"})

    def type_and_await(keys, text):
        os.write(terminal, keys)
        screen = b""
        while text not in screen:
            assert select.select([terminal], [], [], 60)[0]
            screen += os.read(terminal, 4096)

    try:
        type_and_await(b"", b"> ")
        type_and_await(b"events after=0 kind=switch\n", b"started")
        type_and_await(b"\x03", b"> ")
        type_and_await(b"show switch\n", b"uptime")
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        os.close(terminal)


@pytest.mark.slow
def test_a_stopped_reader_hears_what_it_missed_and_then_of_a_restart(tmp_path):
    with contextlib.ExitStack() as stack:
        with Switch(tmp_path, IDLE) as switch:
            follower = stack.enter_context(following(switch, "after=0", "kind=switch"))
            assert next_event(follower)["event"] == "started"
            follower.send_signal(signal.SIGSTOP)
            for n in range(90):
                routes = [f"11.0.{m}.0/24={'' if n % 2 else 'drop'}" for m in range(100)]
                assert answer(ask(switch, "set", "routes", *routes))["status"] == "ok"
            oldest = past(switch, "count=1")[0]["seq"]
            follower.send_signal(signal.SIGCONT)
            notice = next_event(follower)
            assert notice["event"] == "missed" and 9000 - 8192 <= notice["events"] < oldest
        assert "waiting for it" in next_line(follower.stderr)
        with switch:
            assert "restarted" in next_line(follower.stderr)
            assert next_event(follower)["seq"] == 1
    assert cli(switch, "events").returncode == 1


@pytest.mark.slow
def test_reloads_move_qps_in_order_and_each_move_is_an_event(tmp_path):
    with Racks(tmp_path, "rocesw", ("50M", "25M")) as racks, \
            racks.traffic(f"--qps {QPS // 2}") as generator:
        leaf = racks.leaf1
        text = leaf.socket.with_name("switch.ini").read_text()
        generator.await_start()
        for drained, other in [("up1", "up2"), ("up2", "up1")] * 2:
            start = from_now(leaf)
            rewrite(leaf, f"{text}\n[port {drained}]\ndrain = yes\n")
            assert reload(leaf)[f"port {drained}", "drain"] == ("no", "yes")
            settled_on(racks, other)
        moves = eventually(lambda: [event for event in past(leaf, start, "kind=move")
                                    if event["event"] == "moved" and event["port"] == "up1"],
                           lambda moves: len(moves) >= QPS)
        assert {(move["from_port"], move["reason"], move["forced"]) for move in moves} == {
            ("up2", "drained", False)}
        assert {(move["source"], move["qp"]) for move in moves} >= {
            (qp["source"], qp["qp"]) for qp in racks.qps()}
        finish(racks, generator)


@pytest.mark.slow
def test_a_tuner_tells_its_steps_and_gives_way_to_a_reload(tmp_path):
    with make_switch(tmp_path, "a", [memif(tmp_path, "a", n, "server") for n in range(3)]) as a, \
            incast([memif(tmp_path, "a", n, "client") for n in range(3)]):
        start, saved = a.show("config"), a.run("save", "-")
        a.run("tune", "start", "trials=10000", "window=200ms")
        eventually(lambda: a.show("config") != start)
        assert a.run("save", "-") == saved or status(a)["fragment"]
        eventually(lambda: "tuning has stopped" in cli(a, "reload").stderr)
        assert status(a)["state"] == "stopped" and a.show("config") == start
        steps = [event["event"] for event in past(a, "kind=tune")]
        assert (steps[0], steps[-1]) == ("started", "ended") and "trial" in steps
