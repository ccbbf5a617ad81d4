"""Large listings come in bounded parts, and a log that is not read holds nothing up."""

import json
import os
import re
import socket
import subprocess
import sys

import pytest

import live
from conftest import ROOT
from datagrams import datagram, idle_switch, loopback_switch, qp
from hosts import many_routes
from probe import eventually

pytestmark = pytest.mark.sanitized

PORTS = [f"p{n}" for n in range(20)]
PREFIXES = many_routes(5000)
NEIGHBORS = [f"10.1.{n >> 8}.{n & 255}" for n in range(1, 2501)]


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    text = "[switch]\nidle = sleep\n[vlan 1]\naddress = 10.0.0.1/8\n" + "".join(
        f"[port {name}]\ndevice = net_null{n},no-rx=1\nspeed = 10M\nmtu = 1500\nring = 64\n"
        "trunk = 1-4094\n" for n, name in enumerate(PORTS))
    text += "[routes]\n" + "".join(f"{prefix} = 10.1.0.1\n" for prefix in PREFIXES)
    text += "[neighbors]\n" + "".join(f"{address} = 02:00:00:00:00:02\n" for address in NEIGHBORS)
    with live.Switch(tmp_path_factory.mktemp("large"), text) as switch:
        yield switch


def pieces(switch, *words, meanwhile=None):
    """The result on each line of a reply. `meanwhile` is called after the first."""
    with live.connect(switch.socket) as client, client.makefile("rb") as reply:
        client.sendall(live.request(*words))
        lines = [json.loads(reply.readline())]
        if meanwhile:
            meanwhile()
        while lines[-1]["status"] == "more":
            lines.append(json.loads(reply.readline()))
    assert lines[-1]["status"] == "ok"
    return [line["result"] for line in lines]


def test_each_row_is_listed_once_across_the_parts(large):
    assert [row["name"] for row in large.show("ports")] == PORTS
    assert [row["port"] for row in large.show("buffer")["groups"]][::9] == PORTS
    assert [row["address"] for row in large.show("neighbors")] == NEIGHBORS
    top = [piece["top"] for piece in pieces(large, "top")]
    assert [row["name"] for piece in top for row in piece.get("ports", [])] == PORTS
    assert top[0]["name"] and top[-1]["qps"] == []

    settings = [(row["section"], row["key"]) for row in large.show("settings")]
    assert len(settings) == len(set(settings))
    assert [section for section, key in settings if key == "vlan"] == [f"port {n}" for n in PORTS]
    config = large.show("config")
    assert list(config["routes"]) == PREFIXES and list(config["neighbors"]) == NEIGHBORS
    assert config["port p19"]["trunk"] == "1-4094"


def test_a_part_is_made_only_when_the_one_before_has_been_read(large):
    """A socket holds less than the first parts of 20 such ports."""
    def block():
        large.run("block", "p0")
        large.run("block", "p19")

    blocked = [row["blocked"] for piece in pieces(large, "show", "ports", meanwhile=block)
               for row in piece["ports"]]
    large.run("unblock", "p0")
    large.run("unblock", "p19")
    assert not blocked[0] and blocked[19]


def test_a_listing_of_the_configuration_is_of_one_moment(large):
    def change(value):
        return lambda: large.run("set", "neighbors", f"{NEIGHBORS[-1]}=02:00:00:00:00:{value}")

    chunks = [chunk for piece in pieces(large, "save", "-", meanwhile=change("03"))
              for chunk in piece["text"]]
    assert len(chunks) > 5 and max(map(len, chunks)) < 33000
    assert f"{NEIGHBORS[-1]} = 02:00:00:00:00:02\n" in chunks[-1]
    assert re.findall(r"^(\S+) = 10.1.0.1$", "".join(chunks), re.M) == PREFIXES
    last = pieces(large, "show", "config", meanwhile=change("02"))[-1]["config"]
    assert last["neighbors"][NEIGHBORS[-1]] == "02:00:00:00:00:03"


def test_a_change_of_routes_is_in_force_at_its_reply_or_after_its_client_has_gone(large):
    def has(prefix):
        return any(row["prefix"] == prefix for row in large.show("routes"))

    assert "on no connected subnet" in subprocess.run(
        large.cli("set", "routes", "9.0.0.0/8=11.0.0.1"), capture_output=True, text=True).stderr
    assert has("9.0.0.0/8")
    with live.connect(large.socket) as client:
        client.sendall(live.request("set", "routes", "9.0.0.0/8="))
        client.shutdown(socket.SHUT_RDWR)
    eventually(lambda: not has("9.0.0.0/8"))
    assert large.show("switch")["longest_control_turn_ns"] > 0


def test_a_reload_lists_its_changes_across_parts(tmp_path):
    with idle_switch(tmp_path) as switch:
        with (tmp_path / "switch.ini").open("a") as file:
            file.write("[routes]\n" + "".join(f"{prefix} = drop\n" for prefix in PREFIXES))
        parts = [piece["changes"] for piece in pieces(switch, "reload")]
        assert max(map(len, parts)) <= 1000
        assert [row["key"] for part in parts for row in part] == PREFIXES


def test_announced_qps_are_listed_across_parts(tmp_path):
    with loopback_switch(tmp_path) as switch:
        for first in range(2, 1502, 25):
            switch.send(datagram(*(qp("10.0.1.2", "10.0.2.2", n, n)
                                   for n in range(first, first + 25))))
        eventually(lambda: switch.show("listener")["qps"] == 1500)
        assert [row["qp"] for row in switch.show("forecasts")["qps"]] == list(range(2, 1502))


def test_an_unread_log_loses_lines_and_counts_them(tmp_path):
    """Each reload logs 101 lines, of which 100 are long."""
    hops = [",".join(f"fd00::{k}:{n}" for n in range(1, 61)) for k in (1, 2)]
    switch = idle_switch(tmp_path, "address = fd00::1/64\n")
    head = (tmp_path / "switch.ini").read_text()
    with subprocess.Popen(switch.command, stderr=subprocess.PIPE) as process:
        try:
            while b"is ready at" not in os.read(process.stderr.fileno(), 4096):
                assert process.poll() is None
            written = 0
            for turn in range(8):
                (tmp_path / "switch.ini").write_text(head + "[routes]\n" + "".join(
                    f"fd01:{n}::/32 = {hops[turn % 2]}\n" for n in range(100)))
                done = subprocess.run(switch.cli("reload"), capture_output=True, check=True)
                written += 101 + done.stderr.count(b"\n")
            lost = switch.show("switch")["lost_log_lines"]
            process.terminate()
            lines = process.stderr.read().decode().splitlines()
        finally:
            process.kill()
    reports = re.findall(r"warning: (\d+) lines? of this log could not", "\n".join(lines))
    assert lost and sum(map(int, reports)) == lost
    assert len(lines) - len(reports) == written - lost
    assert all(line.count("roceswd: ") == 1 for line in lines)


@pytest.mark.slow
def test_the_measurement_of_turns_runs():
    report = subprocess.check_output(
        [sys.executable, ROOT / "tools/scripts/control_turns.py", "--routes", "30000",
         "--neighbors", "3000", "--ports", "32"], text=True)
    print(report)
    assert len(re.findall(r"^  the kernel gains .* \d+\.\d +\d+$", report, re.M)) == 3
