"""`rocesw tune` on running switches, under rocesw-gen."""

import contextlib
import csv
import json
import signal
import subprocess
import time

import pytest

from generator import Generator
from live import ROCESW, Switch
from probe import eventually

SONIC = "[priority 3]\necn_min = 1MiB\necn_max = 2MiB\necn_probability = 5%\n"
SPEED = "500M"


def cli(switches, *words):
    sockets = [word for switch in switches for word in ("--socket", str(switch.socket))]
    return [ROCESW, *sockets, *map(str, words)]


def call(switches, *words):
    return subprocess.run(cli(switches, *words), capture_output=True, text=True, timeout=300)


def status(switch):
    return json.loads(switch.run("--json", "tune", "status"))["tune"]


def make_switch(folder, name, devices, more=""):
    (folder / name).mkdir()
    ports = "".join(f"[port p{n}]\ndevice = {device}\nspeed = {SPEED}\n"
                    for n, device in enumerate(devices))
    return Switch(folder / name,
                  f"[switch]\nname = {name}\nidle = sleep\nstall = 20ms\n{SONIC}{more}{ports}")


def memif(folder, cable, number, role):
    return f"net_memif{number},role={role},id={number},socket={folder}/{cable}"


@contextlib.contextmanager
def incast(hosts, more=""):
    with Generator(f"{' '.join(hosts)} --speed {SPEED} --duration 280s --timeout 290s "
                   f"--ack-timeout 20s {more}") as run:
        run.await_start()
        yield run


@pytest.fixture
def one(tmp_path):
    """A switch, and the ports of four senders and a receiver."""
    with make_switch(tmp_path, "a", [memif(tmp_path, "a0", n, "server") for n in range(5)]) as a:
        yield a, [memif(tmp_path, "a0", n, "client") for n in range(5)]


@pytest.fixture
def two(tmp_path):
    """Two senders on `a`, and a third on `b` beside the receiver: a queue builds on each switch."""
    near = [memif(tmp_path, "a0", n, "server") for n in (0, 1, 4)]
    far = [memif(tmp_path, "b0", n, "server") for n in (2, 3)]
    with make_switch(tmp_path, "a", near) as a, \
            make_switch(tmp_path, "b", [*far, memif(tmp_path, "a0", 4, "client")]) as b:
        eventually(lambda: b.show("ports")[2]["link"] == "up")
        yield [a, b], [memif(tmp_path, "a0" if n < 2 else "b0", n, "client") for n in range(4)]


def watermarks(switch):
    return {name: keys for name, keys in switch.show("config").items() if "priority" in name}


def mean_queue(switch, port, seconds=2):
    time.sleep(0.5)
    switch.run("clear")
    time.sleep(seconds)
    return switch.show("queues", port)[3]["mean_bytes"]


def await_trial(switch, start):
    eventually(lambda: status(switch)["on_trial"] and watermarks(switch) != start)


@pytest.mark.sanitized
def test_a_switch_waits_for_traffic_and_refuses_what_it_should(one, tmp_path):
    switch, _ = one
    start = watermarks(switch)
    assert status(switch)["state"] == "idle"
    for words, code, cause in [
            ("restore", 1, "not been tuned"), (f"save {tmp_path}/none", 1, "has not run"),
            ("start trails=3", 2, "trials"), ("start preset=fast", 2, "latency"),
            ("start 60", 2, "KEY=VALUE"), ("start dcqcn_gain=2", 2, "gain"),
            ("start out=/proc/none", 1, "/proc/none"), ("suggest trials=3", 2, "trials"),
            ("start objective=tail", 2, "for the lab"),
            ("lease do=try", 2, "owner"), ("lease do=keep owner=1", 1, "stopped")]:
        done = call([switch], "tune", *words.split())
        assert (done.returncode, cause in done.stderr) == (code, True), (words, done.stderr)
    assert status(switch)["state"] == "idle" and not (tmp_path / "none").exists()

    assert switch.run("tune", "start", "preset=latency") == ""
    assert "being tuned already" in call([switch], "tune", "start").stderr
    assert (status(switch)["state"], status(switch)["trials"]) == ("waiting", 0)
    assert "waiting" in switch.run("tune", "status")
    switch.run("tune", "stop")
    switch.run("tune", "history")
    assert status(switch)["state"] == "stopped" and watermarks(switch) == start


def test_suggest_needs_no_trial_nor_even_a_switch(one):
    def suggest(switches, *words):
        return json.loads(call(switches, "--json", "tune", "suggest", *words).stdout)["suggestions"]

    few, many = (suggest([], "speed=100G", f"qps={qps}")[0] for qps in (4, 24))
    assert few["queue_bytes"] < min(few["queue_now_bytes"] / 2, many["queue_bytes"])

    switch, hosts = one
    start = watermarks(switch)
    with incast(hosts):
        [row] = eventually(lambda: suggest([switch]), lambda rows: len(rows) == 1)
    assert (row["group"], row["qps"]) == (f"host/{SPEED}/3", 4) and watermarks(switch) == start
    switch.run("set", "priority", "3", *row["set"].split())


def test_suggest_warns_when_the_switch_measures_other_nics_than_it_assumed(one):
    switch, hosts = one
    switch.run("set", "priority", "3", "ecn_min=100KB", "ecn_max=400KB", "ecn_probability=20%")

    def warning(*words):
        done = call([switch], "--json", "tune", "suggest", "bytes=1MB", *words)
        [row] = json.loads(done.stdout)["suggestions"]
        assert (row["model_warning"] or "") in done.stderr
        return row["model_warning"]

    with incast(hosts):
        eventually(lambda: any(qp["bytes"] > 10e6 for qp in switch.show("qps")))
        eventually(lambda: warning() is None)
        assert "(NIC: default, changed)" in warning("dcqcn_enabled=no")


def test_a_central_tuner_counts_each_byte_once_and_leaves_its_result_on_each_switch(two):
    switches, hosts = two
    with incast(hosts):
        done = call(switches, "--json", "tune", "start", "trials=3", "model=no")
    summary = json.loads(done.stdout)["tune"]
    assert 0.3 < summary["start"]["throughput_bps"] / 500e6 < 1.15
    assert "s left; trying " in done.stderr
    for switch in switches:
        central = status(switch)["central"]
        assert (central["state"], central["trials"], central["switch_count"]) == ("done", 3, 2)
        assert central["start"] == summary["start"]
        assert summary["reason"] in switch.run("tune", "status")


def test_a_switch_times_the_steps_of_a_job(one):
    """A step is 4 x 1 MB through one port, which takes 65 ms, and 100 ms of computing."""
    switch, hosts = one
    with incast(hosts, "--bytes 1MB --compute 100ms"):
        done = call([switch], "--json", "tune", "start", "objective=step", "trials=1",
                    f"out={switch.socket.parent}/out")
    assert 160e6 < json.loads(done.stdout)["tune"]["start"]["step_ns"] < 300e6, done.stderr


@pytest.mark.slow
def test_the_step_of_a_job_gets_as_short_as_with_no_marking(one, tmp_path):
    switch, hosts = one
    switch.run("set", "priority", "3", "ecn_min=16KiB", "ecn_max=64KiB")
    with incast(hosts, "--bytes 2MB --compute 60ms"):
        done = call([switch], "--json", "tune", "start", "objective=step", "trials=20",
                    f"out={tmp_path}/out")
    summary = json.loads(done.stdout)["tune"]
    print({key: summary[key] for key in ("start", "best", "interval", "reason")})
    least_ns = 60e6 + 4 * 2e6 * 8 * (4178 / 4096) / 500e6 * 1e9
    assert 0.98 * least_ns < summary["best"]["step_ns"] < 1.04 * least_ns
    assert summary["start"]["step_ns"] > 1.04 * least_ns


@pytest.mark.slow
def test_ten_searches_of_ten_keep_the_start_where_nothing_can_improve_on_it(tmp_path):
    """The senders are not ECN-capable, and a static limit leaves alpha no effect."""
    ports = [memif(tmp_path, "a0", n, "server") for n in range(5)]
    hosts = [memif(tmp_path, "a0", n, "client") for n in range(5)]
    with make_switch(tmp_path, "a", ports, "[buffer]\npolicy = static\n") as switch, \
            incast(hosts, "--ecn no"):
        start = watermarks(switch)
        for seed in range(1, 11):
            done = call([switch], "--json", "tune", "start", "trials=24", f"seed={seed}",
                        f"out={tmp_path}/out")
            summary = json.loads(done.stdout)["tune"]
            print(summary["trials"], summary["reason"], summary["interval"])
            assert summary["trials"] > 15 and watermarks(switch) == start


@pytest.mark.sanitized
def test_a_change_by_hand_ends_a_trial_and_stands(one):
    switch, hosts = one
    start = watermarks(switch)
    with incast(hosts):
        switch.run("tune", "start", "model=no", "window=30ms")
        await_trial(switch, start)
        switch.run("set", "bridge", "ageing=100s")
        assert status(switch)["state"] in ("searching", "waiting")
        assert "tuning has stopped" in call([switch], "set", "priority", "3", "ecn_max=9MB").stderr
    start["priority 3"]["ecn_max"] = "9MB"
    assert watermarks(switch) == start and status(switch)["state"] == "stopped"


@pytest.mark.sanitized
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT], ids=lambda each: each.name)
def test_losing_the_central_tuner_in_a_trial_leaves_both_on_the_last_good_setting(two, number):
    switches, hosts = two
    start = watermarks(switches[0])
    command = cli(switches, "tune", "start", "model=no", "window=50ms")
    with incast(hosts), subprocess.Popen(command, stdout=subprocess.DEVNULL) as tuner:
        try:
            await_trial(switches[1], watermarks(switches[1]))
            assert [status(switch)["state"] for switch in switches] == ["central"] * 2
            assert "being tuned already" in call(switches[:1], "tune", "start").stderr
        finally:
            tuner.send_signal(number)
        assert tuner.wait(60) == (0 if number == signal.SIGINT else -number)
        for switch in switches:
            eventually(lambda: not status(switch)["on_trial"])
            assert status(switch)["fragment"] or watermarks(switch) == start
            assert ("is silent" in switch.log.read_text()) == (number == signal.SIGKILL)


def test_a_central_tuner_claims_all_switches_or_none(two, tmp_path):
    switches, _ = two
    done = call(switches, "--socket", tmp_path / "none.sock", "tune", "start")
    assert done.returncode == 1 and "none.sock" in done.stderr
    switches[1].run("tune", "start")
    assert "b is being tuned already" in call(switches, "tune", "start").stderr
    states = json.loads(call(switches, "--json", "tune", "status").stdout)["tune"]
    assert [each["state"] for each in states] == ["idle", "waiting"]

    assert call(switches, "tune", "stop").returncode == 0
    with subprocess.Popen(cli(switches, "tune", "start"), stdout=subprocess.DEVNULL,
                          stderr=subprocess.PIPE, text=True) as tuner:
        try:
            eventually(lambda: status(switches[1])["state"] == "central")
            switches[0].run("tune", "stop")
            assert "stopped on a" in tuner.communicate(timeout=60)[1] and tuner.returncode == 1
        finally:
            tuner.kill()
    assert status(switches[1])["state"] == "idle"


@pytest.mark.slow
def test_one_switch_shortens_its_queue_and_its_result_loads(one, tmp_path):
    switch, hosts = one
    start, out = watermarks(switch), tmp_path / "out"
    with incast(hosts):
        before, began = mean_queue(switch, "p4"), time.monotonic()
        done = call([switch], "tune", "start", "trials=30", f"out={out}")
        seconds = time.monotonic() - began
        assert done.returncode == 0 and "of 30" in done.stderr, done.stderr
        assert switch.show("drops") == []
        after = mean_queue(switch, "p4")
        print(done.stdout, f"{before} B to {after} B in {seconds:.0f} s")
    assert after < before / 2
    assert len(list(csv.DictReader((out / "history.csv").open()))) == status(switch)["trials"]

    tuned = watermarks(switch)
    switch.run("tune", "restore")
    assert watermarks(switch) == start != tuned
    with Switch(out, "[port p]\ndevice = net_null0,no-rx=1\n", [out / "best.ini"]) as again:
        assert watermarks(again) == tuned


@pytest.mark.slow
def test_two_switches_are_tuned_centrally_and_keep_that_when_the_tuner_is_killed(two, tmp_path):
    switches, hosts = two
    out = tmp_path / "out"

    def queues():
        return mean_queue(switches[0], "p2") + mean_queue(switches[1], "p1")

    with incast(hosts):
        before, start = queues(), watermarks(switches[0])
        done = call(switches, "tune", "start", "trials=30", f"out={out}")
        assert done.returncode == 0, done.stderr
        assert [switch.show("drops") for switch in switches] == [[], []]
        after = queues()
        print(done.stdout, f"{before} B to {after} B")
        assert after < before / 2
        assert (out / "best-a.ini").read_text() == (out / "best.ini").read_text()
        assert json.loads((out / "summary.json").read_text())["groups"][0]["ports"] == 6

        assert call(switches, "tune", "restore").returncode == 0
        with subprocess.Popen(cli(switches, "tune", "start"), stdout=subprocess.DEVNULL) as tuner:
            try:
                while tuner.poll() is None and not status(switches[1])["fragment"]:
                    time.sleep(0.05)
                time.sleep(0.3)
                assert all(status(switch)["on_trial"] for switch in switches)
            finally:
                tuner.kill()
        eventually(lambda: not any(status(switch)["on_trial"] for switch in switches))
        assert watermarks(switches[0]) == watermarks(switches[1]) != start
        assert f"ecn_max = {watermarks(switches[0])['priority 3']['ecn_max']}\n" in status(
            switches[0])["fragment"]
        assert queues() < before
