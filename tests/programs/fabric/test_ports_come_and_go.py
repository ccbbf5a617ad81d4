"""Ports and their interfaces that are added, deleted, renamed and moved while a switch runs."""

import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from bridged import bridge
from generator import Generator, generate
from hosts import DRIVERS, Bed, routed
from live import connect, request
from probe import eventually, unique

WAITING = "waiting for its interface"


def await_link(switch, port, state):
    return eventually(lambda: switch.show("ports", port)[0], lambda row: row["link"] == state)


def plug(bed, host, name="spare"):
    bed.box.ip(f"link add {name} type veth peer name eth0 netns {host.name}")
    host.ip("link set eth0 up")


def size(switch):
    process = Path(f"/proc/{switch.process.pid}")
    resident_kib = int(re.search(r"RssAnon:\s*(\d+)", (process / "status").read_text())[1])
    return resident_kib, switch.descriptors(), (process / "maps").read_text().count(" rw-s ")


@pytest.mark.parametrize("turns, driver", [
    (4, "packet"), *(pytest.param(100, driver, marks=pytest.mark.slow) for driver in DRIVERS)])
def test_an_incast_loses_nothing_while_another_port_comes_and_goes(tmp_path, turns, driver):
    with Bed(tmp_path) as bed, bridge(tmp_path, prefix=bed.box.prefix) as switch, Generator(
            f"{switch.hosts} --duration 3600s --linger 20s --ecn no", bed.box) as hosts:
        hosts.await_start()
        far, sizes = bed.host(), []
        for _ in range(turns + 2):
            plug(bed, far)
            switch.run("set", "port", "extra", "interface=spare", f"driver={driver}", "mtu=1500",
                       "speed=100M", "vlan=2")
            await_link(switch, "extra", "up")
            far.ip("link delete eth0")
            await_link(switch, "extra", "down")
            plug(bed, far)
            await_link(switch, "extra", "up")
            switch.run("remove", "extra")
            far.ip("link delete eth0")
            sizes.append(size(switch))
        hosts.process.send_signal(signal.SIGINT)
        total = hosts.report()["total"]
        assert total["pauses"] > 0 and total["delivered_bytes"] > 0
        assert total["lost"] == total["reordered"] == total["retransmitted"] == 0
        assert [row for row in switch.show("drops") if row["port"] != "extra"] == []
        assert len(switch.show("ports")) == 4
        early, late = ([pick(each) for each in zip(*part)] for pick, part in (
            (max, sizes[:2 + turns // 10]), (min, sizes[-3:])))
        print(f"resident KiB, descriptors and shared mappings: {early}, then {late}")
        assert late[0] <= early[0] + 512 and late[1] <= early[1] and late[2] <= early[2]


@pytest.mark.sanitized
@pytest.mark.parametrize("driver", DRIVERS)
def test_a_port_follows_its_interface_by_name(tmp_path, driver):
    with Bed(tmp_path, driver) as bed:
        first, second = bed.routed_host(1), bed.routed_host(2)
        switch, elsewhere = bed.start(), bed.host()

        def works():
            await_link(switch, "p2", "up")
            bed.in_step()
            return first.reaches("10.0.2.2") and second.reaches("10.0.1.2")

        bed.box.ip("link set wire1 down", "link set wire1 name other", "link set other up")
        eventually(lambda: switch.show("ports", "p2")[0],
                   lambda row: (row["link"], row["link_cause"]) == ("down", WAITING))
        assert " 0 received" in second.ping("10.0.1.2", "-W0.2")
        bed.box.ip("link set other down", "link set other name wire1")
        assert works()

        bed.box.ip(f"link set wire1 netns {elsewhere.name}")
        await_link(switch, "p2", "down")
        elsewhere.ip(f"link set wire1 netns {bed.box.name}")
        assert works()

        second.ip("link delete eth0")
        await_link(switch, "p2", "down")
        plug(bed, second, "wire1")
        second.join(2)
        assert works()


@pytest.mark.sanitized
def test_a_port_waits_for_its_interface_and_changes_its_mtu(tmp_path):
    with Bed(tmp_path) as bed:
        first, second = bed.routed_host(1, mtu=4000), bed.host()
        switch = bed.start()
        words = ["set", "port", "late", "interface=spare", "driver=packet", "speed=1G", "mtu=1500",
                 *routed(2).replace(" ", "").split()]
        refused = subprocess.run(switch.cli(*words), text=True, capture_output=True)
        assert refused.returncode and "spare" in refused.stderr and len(switch.show("ports")) == 1

        switch.run(*words, "wait=yes")
        assert await_link(switch, "late", "down")["link_cause"] == WAITING
        plug(bed, second)
        second.ip("link set eth0 mtu 4000")
        second.join(2)
        await_link(switch, "late", "up")
        bed.in_step()
        assert first.reaches("10.0.2.2") and "mtu = 1500" in first.ping("10.0.2.2", "-s3000")

        switch.run("set", "port", "late", "mtu=4000")
        first.ip("route flush cache")
        eventually(lambda: " 1 received" in first.ping("10.0.2.2", "-s3000 -Mdo -W0.2"))
        bed.assert_drained()


@pytest.mark.sanitized
def test_memif_ports_do_not_use_up_dpdk_s_memory(tmp_path):
    """It has room for what some 37 servers would leave behind."""
    device = f"device=net_memif5,role=server,socket={unique('/tmp/added')}"
    with bridge(tmp_path) as switch:
        for _ in range(50):
            switch.run("set", "port", "p5", device, "speed=10M", "ring=64")
            switch.run("remove", "p5")
        assert len(switch.show("ports")) == 4


@pytest.mark.sanitized
def test_a_port_is_added_again_while_its_old_device_closes(tmp_path):
    adding = request("set", "port", "p5", "device=net_null5,no-rx=1", "speed=10M")
    with bridge(tmp_path) as switch, connect(switch.socket) as one, connect(switch.socket) as other:
        for turn in range(40):
            one.sendall(adding)
            assert b'"ok"' in one.recv(9999)
            one.sendall(request("remove", "p5"))
            time.sleep(turn * 50e-6)
            other.sendall(adding)
            assert b'"ok"' in other.recv(9999) and b'"ok"' in one.recv(9999)
        twice = subprocess.run(switch.cli("set", "port", "p6", "device=net_memif1"), text=True,
                               capture_output=True)
        assert twice.returncode == 2 and "p1" in twice.stderr


@pytest.mark.sanitized
def test_reload_adds_and_removes_ports(tmp_path):
    cable = f"net_memif5,id=0,socket={unique('/tmp/added')},role="
    with bridge(tmp_path) as switch:
        file = tmp_path / "switch.ini"
        start = file.read_text()
        file.write_text(f"{start}[port p5]\nspeed = 100M\ndevice = {cable}server\n")
        switch.run("reload")
        total = generate(f"{switch.hosts} {cable}client --bytes 200KB")["total"]
        assert (total["delivered_bytes"], total["lost"]) == (4 * 200000, 0)
        assert switch.show("ports", "p5")[0]["tx_bytes"] > 4 * 200000

        file.write_text(start)
        switch.run("reload")
        assert [port["name"] for port in switch.show("ports")] == ["p1", "p2", "p3", "p4"]
        eventually(lambda: switch.show("switch"),
                   lambda total: total["free_frame_buffers"] == total["frame_buffers"])
