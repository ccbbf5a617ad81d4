"""Who can reach a running switch, and what a stuck client costs the others."""

import contextlib
import json
import os
import shutil
import signal
import socket
import struct
import subprocess
import tempfile
from pathlib import Path

import pytest

from conftest import program
from generator import generate
from live import Switch, connect, offer, request
from probe import PATIENCE_S, eventually

pytestmark = pytest.mark.sanitized
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to become other users")

OWNER, GROUP, OTHER = 61001, 61002, 61003
USERS = {  # uid, gid and further groups
    "owner": (OWNER, OTHER, []),
    "member": (OTHER, GROUP, []),
    "further member": (OTHER, OTHER, [*range(62000, 62100), GROUP]),
    "outsider": (OTHER, OTHER, [OWNER]),
}


def become(uid, gid, groups):
    """With a umask that would leave every file open to all."""
    return ["sh", "-c", 'umask 0 && exec "$@"', "sh", "setpriv", f"--reuid={uid}", f"--regid={gid}",
            f"--groups={','.join(map(str, groups))}" if groups else "--clear-groups"]


def run_as(user, *command):
    return subprocess.run([*become(*USERS[user]), *command], text=True, capture_output=True,
                          timeout=PATIENCE_S)


@pytest.fixture(scope="module")
def programs():
    """Copies, since other users may have no way to the build."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        for each in "roceswd", "rocesw", "rocesw-gen":
            shutil.copy(program(each), name)
        yield Path(name)


@pytest.fixture
def folder():
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o777)
        yield Path(name)


def cable(folder, number, role, more=""):
    return f"net_memif{number},role={role},id={number},socket={folder}/ports{more}"


def bridge(folder, role="server", more="", prefix=()):
    return Switch(folder, "[switch]\nidle = sleep\neal = --telemetry --file-prefix=t\n" + "".join(
        f"[port p{n}]\ndevice = {cable(folder, n, role, more)}\nspeed = 100M\nmtu = 1500\n"
        for n in (0, 1)), prefix=["env", f"RUNTIME_DIRECTORY={folder}", *prefix])


def owned_bridge(folder, programs, role="server", more=""):
    switch = bridge(folder, role, more, become(OWNER, GROUP, []))
    switch.command[switch.command.index("--config") - 1] = str(programs / "roceswd")
    return switch


def telemetry_socket(folder):
    return folder / "dpdk/t/dpdk_telemetry.v2"


def hosts_as(user, folder, programs, role="client", more="", patience="20s"):
    return run_as(user, "env", f"RUNTIME_DIRECTORY={folder}/{user}",
                  programs / "rocesw-gen", *(cable(folder, n, role, more) for n in (0, 1)),
                  "--idle", "sleep", "--path-mtu", "1024", "--bytes", "10KB",
                  "--connect-timeout", patience)


@as_root
def test_only_the_owner_and_the_group_control_the_switch(folder, programs):
    with owned_bridge(folder, programs) as switch:
        for weight, user in enumerate(USERS, 100):
            result = run_as(user, programs / "rocesw", "-s", switch.socket, "set", "priority", "3",
                            f"weight={weight}")
            applied = switch.show("config")["priority 3"]["weight"] == str(weight)
            if user == "outsider":
                assert (result.returncode, applied) == (1, False) and "ermission" in result.stderr
            else:
                assert (result.returncode, applied) == (0, True), result.stderr

        knock = "import socket, sys; socket.socket(1, socket.SOCK_SEQPACKET).connect(sys.argv[1])"
        for user, refused in ("owner", False), ("outsider", True):
            result = run_as(user, "/usr/bin/python3", "-Ic", knock, telemetry_socket(folder))
            assert (result.returncode, "PermissionError" in result.stderr) == (refused, refused)


@as_root
@pytest.mark.parametrize("ours, theirs", [("server", "client"), ("client", "server")])
def test_an_outsider_cannot_take_a_memif_port(folder, programs, ours, theirs):
    def is_told():
        result = hosts_as("outsider", folder, programs, theirs, patience="200ms")
        assert result.returncode == 1
        return "group" in (result.stderr if theirs == "client" else switch.log.read_text())

    with owned_bridge(folder, programs, ours) as switch:
        eventually(is_told)
        assert " is up" not in switch.log.read_text()
        for user in "owner", "further member" if ours == "server" else "member":
            result = hosts_as(user, folder, programs, theirs)
            assert result.returncode == 0, result.stderr
            eventually(lambda: all(port["link"] == "down" for port in switch.show("ports")))


@as_root
def test_a_memif_socket_that_is_a_file_follows_its_mode(folder, programs):
    as_file = ",socket-abstract=no"
    with owned_bridge(folder, programs, more=as_file) as switch:
        assert hosts_as("outsider", folder, programs, more=as_file, patience="200ms").returncode
        assert " is up" not in switch.log.read_text()
        (folder / "ports").chmod(0o666)
        assert hosts_as("outsider", folder, programs, more=as_file).returncode == 0


def assert_serves(switch, folder):
    """The stuck clients stay for as long as this takes, so any wait for them would be endless."""
    switch.run("set", "priority", "3", "weight=7")
    assert "weight" in switch.run("reload")
    hosts = " ".join(cable(folder, n, "client") for n in (0, 1))
    total = generate(f"{hosts} --path-mtu 1024 --bytes 100KB --connect-timeout 25s")["total"]
    assert (total["delivered_bytes"], total["lost"]) == (100_000, 0)


def test_stuck_clients_delay_no_other(folder):
    stuck = [b"", request("show", "ports")[:20], b"x", request("events") * 5000,
             request("show", "config") * 5000, request("show", "qps") * 5000]
    with bridge(folder) as switch, contextlib.ExitStack() as stack:
        clients = [stack.enter_context(connect(switch.socket)) for _ in stuck]
        for client, data in zip(clients, stuck):
            offer(client, data)
        clients[2].sendall(b"x" * 2_000_000)
        for words in ["events", "last=1"], ["capture", "buffer=1MiB"]:
            follower = stack.enter_context(
                subprocess.Popen(switch.cli(*words), stdout=subprocess.PIPE))
            stack.callback(follower.kill)
            assert follower.stdout.read(1)
            follower.send_signal(signal.SIGSTOP)
        for _ in range(12):
            offer(stack.enter_context(connect(telemetry_socket(folder), socket.SOCK_SEQPACKET)),
                  b"/rocesw/buffer")
        assert_serves(switch, folder)

        clients[1].sendall(request("show", "ports")[20:])
        with clients[1].makefile() as replies:
            assert len(json.loads(replies.readline())["result"]["ports"]) == 2
        switch.process.terminate()
        assert switch.process.wait(PATIENCE_S) == 0


def test_clients_that_take_every_slot_lock_nobody_out(folder):
    with bridge(folder) as switch:
        before = switch.descriptors()
        with contextlib.ExitStack() as stack:
            for _ in range(100):
                stack.enter_context(connect(switch.socket)).send(b'{"version":')
            for _ in range(270):
                stack.enter_context(connect(f"\0{folder}/ports", socket.SOCK_SEQPACKET))
            assert_serves(switch, folder)
        eventually(switch.descriptors, lambda count: count == before)


def test_a_memif_caller_that_hangs_up_unanswered_does_not_harm_the_next(folder):
    """The driver frees such a caller's state, and the next gets its memory and its descriptor."""
    ack, init = 1, 3
    with bridge(folder) as switch:
        before = switch.descriptors()
        switch.process.send_signal(signal.SIGSTOP)
        os.waitpid(switch.process.pid, os.WUNTRACED)
        connect(f"\0{folder}/ports", socket.SOCK_SEQPACKET).close()
        with connect(f"\0{folder}/ports", socket.SOCK_SEQPACKET) as caller:
            switch.process.send_signal(signal.SIGCONT)
            assert caller.recv(128)
            switch.show("ports")
            caller.send(struct.pack("=HHI120x", init, 0x200, 0))
            assert caller.recv(128)[:2] == struct.pack("=H", ack)
        eventually(switch.descriptors, lambda count: count == before)
