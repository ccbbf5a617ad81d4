"""tools/testbed, and its examples with FRR."""

import json
import os
import re
import shutil
import subprocess

import pytest

from conftest import BUILD, ROOT, program
from fabric import EXAMPLES, TRAFFIC, Fabric, needs_frr
from generator import Generator, generate
from guests import QEMU
from probe import eventually

needs_qemu = pytest.mark.skipif(not shutil.which(QEMU), reason="needs QEMU: run `tools/setup full`")


def carry_without_loss(fabric, uplinks, seed):
    """Returns the first leaf's uplinks that carried a QP's worth. The seed picks the QP numbers."""
    before = {port: fabric.sent("leaf1", port) for port in uplinks}
    total = generate(f"{TRAFFIC} --bytes 2MB --ack-timeout 5s --seed {seed}",
                     fabric.node("gen"))["total"]
    assert total["delivered_bytes"] == 4 * 2000000
    assert total["lost"] == total["reordered"] == total["retransmitted"] == 0
    return [port for port in uplinks if fabric.sent("leaf1", port) > before[port] + 2000000 / 8]


@needs_frr
@pytest.mark.slow
@pytest.mark.parametrize("example, switches, uplinks", [
    ("leaf-spine", ["leaf1", "leaf2", "spine1", "spine2"], ["spine1", "spine2"]),
    ("two-leaves", ["leaf1", "leaf2"], ["link1", "link2"]),
])
def test_frr_routes_carry_traffic_and_follow_a_link(example, switches, uplinks):
    with Fabric() as fabric:
        fabric.up(example)
        fabric.await_paths(2)
        assert carry_without_loss(fabric, uplinks, seed=1) == uplinks
        eventually(lambda: [row["neighbor_port"] for row in fabric.show("leaf1", "lldp")
                            if row["pfc_matches"]], lambda found: len(found) == 2)

        # The cable goes while frames wait for it, so that there is a charge to undo.
        with Generator(f"{TRAFFIC} --ack-timeout 2s", fabric.node("gen")) as generator:
            generator.await_start()
            fabric.cli("leaf1", "block", uplinks[0])
            eventually(lambda: [queue for queue in fabric.show("leaf1", "queues")
                                if queue["port"] == uplinks[0] and queue["queued_packets"] > 10])
            assert fabric.charges("leaf1")
            fabric.set_link("leaf1", "eth4", "down")
            assert generator.report()["total"]["delivered_bytes"] == 4 * 5000000
        fabric.await_paths(1)
        assert carry_without_loss(fabric, uplinks, seed=1) == uplinks[1:]
        for node in switches:
            eventually(lambda: fabric.charges(node), lambda found: not found)

        # QPs that have moved stay where they are, so it takes new ones to use the mended link.
        fabric.cli("leaf1", "unblock", uplinks[0])
        fabric.set_link("leaf1", "eth4", "up")
        fabric.await_paths(2)
        assert carry_without_loss(fabric, uplinks, seed=2) == uplinks


@needs_frr
@pytest.mark.slow
def test_bgp_unnumbered_gives_link_local_next_hops():
    with Fabric() as fabric:
        fabric.up("unnumbered")
        fabric.await_paths(2)
        assert all(path["next_hop"].startswith(("fe80::", "169.254.0.1"))
                   for path in fabric.show("leaf1", "paths"))


@needs_frr
@needs_qemu
@pytest.mark.slow
@pytest.mark.parametrize("block, start, wanted", [
    (0, "tools/testbed up", "3 received"), (1, "", "t_typical")])
def test_the_manual_s_commands_work_when_pasted(block, start, wanted):
    """Under another name, and without sudo."""
    pasted = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/testbed.md").read_text(), re.S)[block]
    with Fabric() as fabric:
        script = f"{start}\n{pasted}"
        for old, new in [("sudo ", ""), ("tools/testbed", f"tools/testbed --name {fabric.name}"),
                         ("testbed/rocesw", f"testbed/{fabric.name}"), ("build/", f"{BUILD}/"),
                         (" rocesw-", f" {fabric.name}-")]:
            script = script.replace(old, new)
        done = subprocess.run(["bash", "-ec", script], cwd=ROOT, text=True, capture_output=True,
                              env={**os.environ, "ROCESW_BUILD": str(BUILD)}, timeout=300)
        assert done.returncode == 0 and wanted in done.stdout, done.stdout + done.stderr


@needs_qemu
@pytest.mark.slow
def test_one_command_runs_perftest_across_the_fabric():
    with Fabric() as fabric:
        assert re.search(r"^ 65536 +200 ", fabric.up("soft-roce"), re.MULTILINE)
        assert fabric.sent("leaf2", "guest2") > 200 * 65536
        assert fabric.show("leaf1", "drops") == []
        done = fabric.do("run", "guest1", "ibv_devinfo", "-l", ";", "exit 3")
        assert done.returncode == 3 and "rxe0" in done.stdout
        assert "no running guest called leaf1" in fabric.do("run", "leaf1", "true").stderr


@pytest.mark.parametrize("path", [path for path in sorted(EXAMPLES.glob("*/*.ini"))
                                  if path.name != "wiring.ini"],
                         ids=lambda path: f"{path.parent.name}/{path.name}")
def test_example_switches_are_valid(path):
    subprocess.run([program("roceswd"), "--check", "--config", path], check=True)


@pytest.fixture
def folder(tmp_path):
    """Two bridges in a row, which need no FRR."""
    (tmp_path / "wiring.ini").write_text("\ufeff[Cables]\r\n a eth0 = b eth0 ; one\r\n")
    for node in "ab":
        (tmp_path / f"{node}.ini").write_text("[port p]\ninterface = eth0\nspeed = 10M\n")
    return tmp_path


def test_down_ends_only_what_up_started(folder):
    with Fabric() as fabric:
        assert fabric.do("status").returncode == 1
        assert f"{fabric.folder}/a/switch.sock" in fabric.up(folder)
        assert "up already" in fabric.do("up", folder).stderr
        assert fabric.do("status").returncode == 0

        # A visitor takes the number of a switch that has gone.
        with subprocess.Popen([*fabric.node("a").prefix, "cat"], stdin=subprocess.PIPE) as visitor:
            state = json.loads((fabric.folder / "state.json").read_text())
            os.kill(state["processes"][0]["pid"], 9)
            state["processes"][0]["pid"] = visitor.pid
            (fabric.folder / "state.json").write_text(json.dumps(state))
            status = fabric.do("status")
            assert status.returncode == 1 and "ended" in status.stdout
            assert fabric.do("down").returncode == 0 and visitor.poll() is None


@pytest.mark.parametrize("file, text, cause", [
    ("b.ini", "[port p]\ninterface = eth0\nsped = 1G\n", "b.ini:3: unknown key 'sped'"),
    ("wiring.ini", "[cables]\na eth0 = b eth0\nc eth0 = b eth0\n", "b eth0 has two cables"),
    ("wiring.ini", "[cables]\na eth0 = ../b eth0\n", "is not a node and an interface"),
    ("wiring.ini", "[cables]\na eth0 = h eth0\n[host h]\naddress = 10.0.0.256/24\n", "10.0.0.256"),
    ("wiring.ini", "[cables]\na eth0 = b eth0\n[host b]\naddress = 10.0.0.2/24\n", "b is a [host]"),
    ("wiring.ini", "[cables]\na eth0 = g eth1\n[guest g]\naddress = 10.0.0.2/24\n", "its eth0"),
    ("wiring.ini", "[cables]\na eth0 = wiring eth0\n", "no node can be called wiring"),
    ("wiring.ini", "[cables]\nx eth0 = y eth0\n", "there is no switch"),
])
def test_a_failed_up_names_the_cause_and_leaves_nothing(folder, file, text, cause):
    (folder / file).write_text(text)
    with Fabric() as fabric:
        result = fabric.do("up", folder)
        assert result.returncode == 1 and cause in result.stderr
        assert fabric.remains() == []


def test_a_namespace_of_someone_else_is_left_alone(folder):
    with Fabric() as fabric:
        subprocess.run(["ip", "netns", "add", f"{fabric.name}-b"], check=True)
        result = fabric.do("up", folder)
        subprocess.run(["ip", "netns", "delete", f"{fabric.name}-b"], check=True)
        assert result.returncode == 1 and "exists already" in result.stderr
