"""capture, trace and record on a live switch, with frames counted against the hosts'."""

import contextlib
import csv
import json
import os
import pty
import signal
import subprocess
from pathlib import Path

import pytest

from bridged import bridge, traffic
from conftest import ROOT, program
from generator import generate
from icrc import icrc_ok
from live import ROCESW, connect
from pcap import read_pcap
from probe import PATIENCE_S, eventually

pytestmark = pytest.mark.sanitized

OPENAT = "257"  # on x86-64


def command(switch, *words):
    return [ROCESW, "--socket", str(switch.socket), *words]


def attempt(switch, *words, **options):
    return subprocess.run(command(switch, *words), stderr=subprocess.PIPE, text=True,
                          timeout=PATIENCE_S, **options)


@contextlib.contextmanager
def running(switch, *words):
    with subprocess.Popen(command(switch, *words), stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.kill()


def finish(process, status=0):
    output, errors = process.communicate(timeout=PATIENCE_S)
    assert process.returncode == status, errors
    return output


def interrupt(process):
    process.terminate()
    with contextlib.suppress(subprocess.TimeoutExpired):
        return process.wait(3)


def ask(switch, *words):
    with connect(switch.socket) as client, client.makefile() as replies:
        client.sendall(json.dumps({"version": 1, "words": words}).encode() + b"\n")
        return json.loads(replies.readline())["result"]


def has_bytes(path):
    return path.exists() and path.stat().st_size


def test_a_capture_holds_every_frame_and_costs_none(tmp_path):
    every, dropped = tmp_path / "all.pcapng", tmp_path / "drops.pcapng"
    with bridge(tmp_path, "cores = 0,0") as switch, \
            running(switch, "-j", "capture", f"file={every}", "port=p4", "direction=out",
                    "filter=udp dst port 4791 and greater 1000") as first, \
            running(switch, "capture", f"file={dropped}", "drops=any", "count=2") as second:
        eventually(lambda: has_bytes(every) and has_bytes(dropped))
        switch.run("fault", "drop", "frames=data", "every=50", "count=2")
        total = generate(f"{switch.hosts} --bytes 1MB --ack-timeout 2s")["total"]
        finish(second)
        first.send_signal(signal.SIGINT)
        said = json.loads(finish(first))["capture"]
        assert [row["reason"] for row in switch.show("drops")] == ["injected"]

    subprocess.run(["editcap", "-F", "pcap", every, tmp_path / "all.pcap"], check=True)
    frames = read_pcap(tmp_path / "all.pcap")
    assert total["lost"] == 2 and all(map(icrc_ok, frames))
    assert said == {"packets": len(frames), "missed_packets": 0}
    assert 0 <= total["data_received"] - len(frames) <= 9  # each flow's last frame is short
    fields = ["frame.interface_name", "frame.comment", "infiniband.bth.destqp"]
    rows = subprocess.check_output(
        ["tshark", "-r", dropped, "-Tfields", *(f"-e{field}" for field in fields)],
        text=True, stderr=subprocess.DEVNULL).splitlines()
    assert [row.split("\t0x")[0] for row in rows] == ["p4\tdropped: injected"] * 2


def test_a_capture_ends_with_its_pipe_and_a_stuck_one_harms_nothing(tmp_path):
    with bridge(tmp_path) as switch, traffic(switch, ""):
        with running(switch, "capture") as process:
            assert process.stdout.read(4) == b"\x0a\x0d\x0d\x0a"
            process.stdout.close()
            assert process.wait(PATIENCE_S) == 0
        with running(switch, "capture", "buffer=1MiB") as process:
            process.stdout.read(4)
            before = switch.show("ports", "p4")[0]["tx_packets"]
            eventually(lambda: switch.show("ports", "p4")[0]["tx_packets"] > before + 500)
            assert eventually(lambda: interrupt(process)) == 1
        assert switch.show("drops") == []
        stuck = ask(switch, "trace")["id"] - 1
        assert "no capture" in attempt(switch, "collect", str(stuck)).stderr


def test_a_capture_that_outlives_its_switch_keeps_its_frames_and_takes_no_others(tmp_path):
    file = tmp_path / "cut.pcapng"
    with contextlib.ExitStack() as clients:
        with bridge(tmp_path) as switch, traffic(switch, "--senders h1 --rate 5M"):
            old = clients.enter_context(running(switch, "capture", f"file={file}"))
            eventually(lambda: has_bytes(file) > 20000)
            old.send_signal(signal.SIGSTOP)
        with bridge(tmp_path) as switch:
            new = ask(switch, "capture")["id"]
            old.send_signal(signal.SIGCONT)
            said = old.communicate(timeout=PATIENCE_S)[1].decode()
            assert ask(switch, "collect", str(new))["pcapng"]  # its head is still there
    count = subprocess.check_output(["capinfos", "-Trc", file], text=True).split()[-1]
    assert old.returncode == 1 and "cut short" in said and f"has the {count} frames" in said


def test_a_capture_begins_when_its_named_pipe_has_a_reader(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with bridge(tmp_path) as switch:
        first = ask(switch, "trace")["id"]
        with running(switch, "capture", f"file={pipe}", "duration=1ms") as process:
            eventually(lambda: Path(f"/proc/{process.pid}/syscall").read_text().split(),
                       lambda call: call[0] == OPENAT and int(call[3], 16) & os.O_TRUNC)
            assert ask(switch, "capture")["id"] == first + 1
            assert pipe.read_bytes()[:4] == b"\x0a\x0d\x0d\x0a"
            finish(process)


def test_a_recording_and_a_run_of_the_lab_spare_each_other(tmp_path):
    def lab(out):
        return subprocess.run([program("rocesw-lab"), "run", ROOT / "conf/lab/incast.ini", "--out",
                               out, "--set", "run duration=1us"], cwd=tmp_path, text=True,
                              capture_output=True, timeout=PATIENCE_S)

    def record(out):
        return attempt(switch, "record", "trigger=now", f"out={out}", cwd=tmp_path)

    with bridge(tmp_path) as switch:
        assert [run.returncode for run in (lab("a"), record("b"), record("b"))] == [0, 0, 0]
        before = {file: file.read_bytes() for file in tmp_path.glob("[ab]/*")}
        assert "holds a run of the lab" in record("a").stderr
        assert "holds a switch's recording" in lab("b").stderr
    assert before == {file: file.read_bytes() for file in tmp_path.glob("[ab]/*")}


def test_wrong_words_spare_the_files_that_are_there(tmp_path):
    (tmp_path / "old").write_text("old")
    with bridge(tmp_path) as switch:
        for words, cause in [("capture file=old port=p9", "p9"),
                             ("capture file=old filter=prot", "filter:"),
                             ("capture file=old filter=inbound", "inbound"),
                             ("record", "out="), ("record out=new interval=1ns", "1us")]:
            result = attempt(switch, *words.split(), cwd=tmp_path)
            assert result.returncode == 2 and cause in result.stderr
        assert (tmp_path / "old").read_text() == "old" and not (tmp_path / "new").exists()
        for words, cause in [("capture file=none/x", "cannot write"), ("record out=old", "old"),
                             ("capture file=/dev/full", "No space"),
                             ("trace duration=10ms qp=1", "no frame matched"),
                             ("record out=new wait=10ms", "nothing triggered")]:
            result = attempt(switch, *words.split(), cwd=tmp_path)
            assert result.returncode == 1 and cause in result.stderr
        ours, theirs = pty.openpty()
        assert "terminal" in attempt(switch, "capture", stdout=theirs).stderr
        os.close(ours)
        os.close(theirs)


def test_a_trace_follows_the_next_frames(tmp_path):
    with bridge(tmp_path) as switch, traffic(switch, "--senders h1 --rate 50M"):
        rows = switch.run("-j", "trace", "count=200", "frames=data", "filter=src host 10.0.0.1")
        frames = [json.loads(row) for row in rows.splitlines()]
        assert [(frame["psn"] - frames[0]["psn"]) % 2**24 for frame in frames] == list(range(200))
        assert {(frame["ingress"], frame["port"]) for frame in frames} == {("p1", "p4")}
        said = switch.run("trace", "frames=ack")
        assert said.startswith("frame 1: 10.0.0.4 > 10.0.0.1, QP ")
        assert "bridge    its destination is on p1, in VLAN 1" in said


def test_a_recording_catches_an_incast(tmp_path):
    out = tmp_path / "flight"
    with bridge(tmp_path, 'name = "s"') as switch, \
            running(switch, "-j", "record", f"out={out}", "trigger=pause", "interval=100us",
                    "before=1s", "after=2s", "port=p1,p4", "qps=10.0.0.1-10.0.0.4") as process:
        eventually(out.exists)
        generate(f"{switch.hosts} --bytes 1MB")
        summary = json.loads(finish(process))["record"]
        queue = switch.show("queues", "p4")[3]
        pauses = switch.show("pfc", "p1")[3]["tx_xoff"]

    def rows(name):
        return list(csv.DictReader((out / name).read_text().splitlines()))

    links = {link["link"]: link for link in summary["links"]}
    assert summary == json.loads((out / "summary.json").read_text())
    assert list(links) == ["s>p1", "p1>s", "s>p4", "p4>s"]
    assert 0 < links["p1>s"]["pauses"] <= pauses
    assert queue["peak_bytes"] / 2 < links["s>p4"]["peak_queue_bytes"] <= queue["peak_bytes"]
    marks = sum(int(row["marks"]) for row in rows("link_series.csv") if row["link"] == "s>p4")
    assert 0 < marks == links["s>p4"]["marks"] <= queue["marked_packets"]
    assert 0 < sum(int(row["rx_bytes"]) for row in rows("qp_series.csv")) < 1.05e6
    page = (out / "report.html").read_text()
    assert all(f'id="{plot}"' in page for plot in ("link-queues", "link-pauses", "marks", "qps-in"))
