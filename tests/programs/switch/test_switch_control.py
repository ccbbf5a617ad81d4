"""Starting, changing and stopping a running roceswd."""

import json
import os
import re
import shutil
import signal
import stat
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from conftest import BUILD, ROOT, program
from live import Switch
from pcap import roce_frame, write_pcap
from probe import eventually

pytestmark = pytest.mark.sanitized


def flooded_switch(folder, extra=""):
    """Frames arrive without end, for a port that is cabled to nothing that reads."""
    write_pcap(folder / "in.pcap", [roce_frame(1, 2, 500, qp) for qp in range(100)])
    return Switch(folder, f"""
        [port in]
        device = net_pcap0,rx_pcap={folder}/in.pcap,infinite_rx=1
        speed = 1G
        mac = 02:00:00:00:01:01
        address = 10.0.1.1/24
        [port out]
        device = net_null0,no-rx=1
        speed = 100K
        address = 10.1.0.1/24
        [routes]
        10.0.2.0/24 = 10.1.0.2, 10.1.0.3, 10.1.0.4
        [neighbors]
        10.1.0.2 = 02:00:00:01:00:02
        10.1.0.3 = 02:00:00:01:00:03
        {extra}
    """)


def cli(switch, *words):
    return subprocess.run([program("rocesw"), "--socket", switch.socket, *words], text=True,
                          capture_output=True, timeout=60)


def test_a_saturated_switch_answers_and_stops_within_a_second(tmp_path):
    def seconds(action):
        """The best of three, so that a busy machine does not fail it where a hang would."""
        times = []
        for _ in range(3):
            start = time.monotonic()
            action()
            times.append(time.monotonic() - start)
        return min(times)

    with flooded_switch(tmp_path, "[switch]\ncores = 0,0") as switch:
        switch.run("block", "out")
        # After a stall the port is left unread in place of dropping.
        eventually(lambda: switch.show("drops") or switch.show("pfc", "in")[3]["tx_lapses"])
        assert seconds(lambda: switch.show("qps")) < 1
        assert seconds(lambda: switch.run("set", "priority", "3", "ecn_min=1KB")) < 1
        switch.process.terminate()
        assert switch.process.wait(1) == 0


def test_set_applies_all_or_nothing(tmp_path):
    with flooded_switch(tmp_path) as switch:
        switch.run("set", "priority", "3", "ecn_min=3MB", "ecn_max=4MB")
        before = switch.show("config")
        assert before["priority 3"]["ecn_min"] == "3MB"
        for words, cause in [
            ("priority 3 alpha=2 ecn_min=5MB", "ecn_max"),
            ("priority 3 alpha=2 ecn_mim=1KB", "ecn_min"),
            ("priority 3 alpha=2 headroom=1GB", "restart"),
            ("port out speed=1G ring=512", "restart"),
            ("port nosuch speed=1G", "nosuch"),
            ("watchdog action=reboot", "drop"),
        ]:
            result = cli(switch, "set", *words.split())
            assert (result.returncode, result.stdout) == (2, "") and cause in result.stderr
        assert switch.show("config") == before

        result = cli(switch, "set", "port", "in", "priority", "3", "headroom=0")
        assert result.returncode == 0 and result.stderr.count("needs") == 1
        assert cli(switch, "set", "priority", "3", "alpha=1").stderr == ""


def test_every_noun_has_its_shape_and_every_key_is_in_the_manual(tmp_path):
    manual = "".join(path.read_text() for path in (ROOT / "docs").glob("*.md"))
    documented = set(re.findall(r"`(\w+)`", manual))
    bridge = "[port loop]\ndevice = net_ring0\nspeed = 1G"
    with flooded_switch(tmp_path, bridge) as switch:
        eventually(lambda: switch.show("warnings"))
        for noun in re.findall(r"^ +show (\w+)", cli(switch, "--help").stdout, re.M):
            result = json.loads(switch.run("--json", "show", noun))
            assert list(result) == [noun] and switch.run("show", noun)
            rows = result[noun] if isinstance(result[noun], list) else [result[noun]]
            if noun != "config":
                keys = {key for row in rows + (rows[0]["groups"] if noun == "buffer" else [])
                        for key in row}
                assert keys <= documented, noun

        assert [port["name"] for port in switch.show("ports")] == ["in", "out", "loop"]
        assert [row["port"] for row in switch.show("queues", "OUT")] == ["out"] * 8
        assert cli(switch, "show", "ports", "nosuch").returncode == 2
        paths = switch.show("paths")
        assert [path["state"] for path in paths] == ["up", "up", "unresolved"]
        assert paths[0]["qps"] + paths[1]["qps"] == 100 and 30 < paths[0]["qps"] < 70
        assert sum(qp["next_hop"] == "10.1.0.2" for qp in switch.show("qps")) == paths[0]["qps"]


def test_rows_are_filtered_and_vlans_listed(tmp_path):
    def rows(noun, *words):
        return json.loads(switch.run("--json", "show", noun, *words))[noun]

    bridge = "[port loop]\ndevice = net_ring0\nspeed = 1G\nvlan = 7\ntrunk = 9"
    with flooded_switch(tmp_path, bridge) as switch:
        qps = eventually(lambda: rows("qps"), lambda qps: len(qps) == 100)
        assert [row["qp"] for row in rows("qps", f"qp={qps[7]['qp']}")] == [qps[7]["qp"]]
        assert len(rows("qps", f"source={qps[0]['source']}/32", "priority=3")) == 100
        assert rows("qps", "destination=192.0.2.0/24") == rows("qps", "port=loop") == []
        assert len(rows("routes", f"destination={qps[0]['destination']}")) == 1
        within = rows("routes", "within=10.1.0.0/16")
        assert within and all(row["prefix"].startswith("10.1.") for row in within)
        assert rows("macs", "vlan=8") == []
        assert cli(switch, "show", "qps", "port=nosuch").returncode == 2
        assert [row["vlan"] for row in rows("vlans") if "loop" in str(row)] == [7, 9]


def test_every_drop_reason_is_in_the_manual():
    reasons = re.findall(r'\] = \{"(\w+)"', (ROOT / "dataplane/counters.c").read_text())
    manual = (ROOT / "docs/counters.md").read_text()
    assert len(reasons) > 20 and [name for name in reasons if f"`{name}`" not in manual] == []


def memif_switch(folder, prefix=()):
    return Switch(folder, f"[switch]\nidle = sleep\n[port a]\nspeed = 1G\naddress = 10.0.0.1/24\n"
                          f"device = net_memif0,role=server,socket={folder}/ports,"
                          "socket-abstract=no\n", prefix=prefix)


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_stopping_leaves_nothing_behind(tmp_path, stop):
    runtime = ["env", f"RUNTIME_DIRECTORY={tmp_path}/run"]
    (tmp_path / "run").mkdir()
    with memif_switch(tmp_path, runtime) as switch:
        assert stat.S_IMODE(switch.socket.stat().st_mode) == 0o660
        switch.process.send_signal(stop)
        assert switch.process.wait(60) == 0
    left = {path.name for path in tmp_path.rglob("*") if not path.is_dir()}
    assert left == {"switch.ini", "socket.ini", "switch.log"}


def test_a_start_after_sigkill_works_and_a_second_switch_is_refused(tmp_path):
    with memif_switch(tmp_path) as switch:
        switch.process.kill()
        switch.process.wait()
    assert switch.socket.exists()
    with memif_switch(tmp_path) as switch:
        second = subprocess.run(switch.command, text=True, capture_output=True, timeout=60)
        assert second.returncode == 1 and str(switch.socket) in second.stderr
        assert switch.show("ports")[0]["link"] == "down"


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to become another user")
def test_the_installed_switch_runs_without_privileges():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o777)
        subprocess.run(["meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", folder],
                       check=True, capture_output=True)
        installed = {path.name: path for path in folder.rglob("bin/*")}
        assert set(installed) >= {"roceswd", "rocesw", "rocesw-gen"}
        assert "librte" not in subprocess.check_output(["ldd", installed["rocesw"]], text=True)

        switch = memif_switch(folder, [shutil.which("setpriv"), "--reuid=65534", "--regid=65534",
                                       "--clear-groups"])
        switch.command[4] = str(installed["roceswd"])
        with switch:
            assert switch.show("switch")["ports"] == 1


def test_memory_does_not_grow_under_traffic_and_changes(tmp_path):
    def resident_kib_after(changes):
        for n in range(changes):
            switch.run("set", "priority", "3", f"ecn_min={10 + n % 50}KB")
            switch.show("qps")
        status = Path(f"/proc/{switch.process.pid}/status").read_text()
        return int(re.search(r"VmRSS:\s*(\d+)", status)[1])

    if "sanitize" in BUILD.name:
        pytest.skip("ASan keeps what is freed")
    with flooded_switch(tmp_path) as switch:
        before = resident_kib_after(20)
        assert resident_kib_after(200) - before < 512
