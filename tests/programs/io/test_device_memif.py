"""memif ports, above all when their peer comes and goes."""

import os
import random
import shutil
import signal
import socket
import struct
import subprocess
import time

import pytest

from probe import ENDLESS, PATIENCE_S, Probe, eventually, refusal, unique

pytestmark = pytest.mark.sanitized


@pytest.fixture
def name():
    return unique("rocesw-test")


def server(name, number=0):
    return f"net_memif{number},role=server,id={number},socket={name}"


def client(name, number=0):
    return f"net_memif{number},id={number},socket={name}"


def exchange(one, other, count=3000):
    for sender, receiver in (one, other), (other, one):
        sender.until(link=True)
        sender.send(count)
        receiver.until(received=count, corrupt=0, gaps=0)


@pytest.mark.parametrize("mtu", [1500, 4200, 9216])
def test_client_waits_for_its_server(name, mtu):
    with Probe(client(name), mtu=mtu) as early:
        assert not early.port()["link"]
        with Probe(server(name), mtu=mtu) as late:
            exchange(early, late)
            assert early.remarks() == late.remarks() == ""
        early.until(link=False)


def test_full_ring_holds_the_sender(name):
    with Probe(server(name), hold=1, ring=100) as receiver, Probe(client(name), ring=100) as sender:
        sender.send(1000)
        sender.until(sent=128, ring_frames=128, ring_overflows=False)
        receiver.ask("check")
        receiver.until(received=1000, gaps=0, rx_missed=0)


def test_ports_share_a_socket(name):
    numbers = range(12)
    with Probe(*(client(name, n) for n in numbers)) as clients:
        with Probe(*(server(name, n) for n in numbers)) as servers:
            for number in numbers:
                clients.send(number + 1, port=number)
            for number in numbers:
                servers.until(number, received=number + 1)


@pytest.mark.parametrize("server_queues, client_queues", [(4, 1), (1, 4)])
def test_queue_counts_may_differ(name, server_queues, client_queues):
    with Probe(server(name), queues=server_queues) as one:
        with Probe(client(name), queues=client_queues) as other:
            exchange(one, other)
            assert one.port()["busy_queues"] == other.port()["busy_queues"] == 1


def test_frames_too_long_for_a_client_are_counted(name):
    with Probe(server(name)) as switch, Probe(client(name), mtu=2030) as small:
        switch.send(600, 2049)
        switch.until(sent=600, tx_errors=600)
        switch.send(600, 2048)
        small.until(received=600, corrupt=0)
        assert "bsize=4224" in switch.remarks()


@pytest.mark.parametrize("mtu, bsize", [(1500, ""), (2030, ""), (4200, ",bsize=2048")])
def test_frame_too_long_for_us_does_not_look_whole(name, mtu, bsize):
    with Probe(server(name) + bsize, mtu=mtu) as small, Probe(client(name), mtu=9000) as large:
        large.send(1, 9000)
        small.until(received=1, corrupt=1)


def test_servers_refusal_is_told_once(name):
    with Probe(server(name)), Probe(client(name, 5)) as lost:
        eventually(lost.remarks)
        time.sleep(0.2)
        assert lost.remarks() == f"port p0: the memif server at {name} refuses: ID not found"


@pytest.mark.parametrize("arguments, words", [
    (",rol=server", "does not take 'rol=server'"),
    (",role=boss", "Unknown role"),
    (",bsize=2048", "too small for MTU 4200"),
    (",rsize=15", "Invalid ring size"),
    (",zero-copy=yes", "zero-copy"),
    (",socket-abstract=no", "absolute path"),
    ("x" * 100, "at most 106 characters"),
])
def test_bad_arguments_are_refused(name, arguments, words):
    assert words in refusal(client(name) + arguments)


def test_socket_file_is_replaced_only_when_stale(tmp_path):
    path = tmp_path / "m.sock"
    port = server(path) + ",socket-abstract=no"
    with Probe(port) as killed:
        assert "in use" in refusal(port)
        killed.kill()
    with Probe(port) as one, Probe(client(path) + ",socket-abstract=no") as other:
        exchange(one, other)
    path.write_text("precious")
    assert "in use" in refusal(port)
    assert path.read_text() == "precious"


def test_stopped_server_does_not_block_its_clients(name):
    with Probe(*(server(name, n) for n in range(4))) as servers:
        servers.process.send_signal(signal.SIGSTOP)
        with Probe(*(client(name, n) for n in range(4))) as clients:
            assert not clients.port()["link"]
            servers.process.send_signal(signal.SIGCONT)
            for number in range(4):
                clients.until(number, link=True)


def test_client_that_dies_in_the_handshake_leaks_nothing(name):
    def message(layout, *fields):
        return struct.pack("=" + layout, *fields).ljust(128, b"\0")

    with Probe(server(name)) as probe:
        before = probe.descriptors()
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as half:
            half.settimeout(PATIENCE_S)
            half.connect("\0" + name)
            half.recv(128)
            half.send(message("HHI", 3, 0x200, 0))
            half.recv(128)
            region = os.memfd_create("region")
            socket.send_fds(half, [message("HHQ", 4, 0, 4096)], [region])
            os.close(region)
            half.recv(128)
            assert probe.descriptors() == before + 2
        eventually(probe.descriptors, lambda count: count == before)


@pytest.mark.parametrize("rounds", [6, pytest.param(100, marks=pytest.mark.slow)])
@pytest.mark.parametrize("ours, theirs", [(server, client), (client, server)])
def test_peer_may_die_under_traffic(name, ours, theirs, rounds):
    """Each round ends eight connections, by SIGKILL or by a clean exit."""
    numbers = range(8)
    chance = random.Random(1)
    with Probe(*(ours(name, n) for n in numbers)) as survivor:
        before = survivor.descriptors()
        for number in numbers:
            survivor.send(ENDLESS, port=number)
        for _ in range(rounds):
            with Probe(*(theirs(name, n) for n in numbers)) as victim:
                for number in numbers:
                    victim.send(ENDLESS, port=number)
                for number in numbers:
                    survivor.until_more("received", number)
                    assert victim.until_more("received", number)["corrupt"] == 0
                if chance.random() < 0.75:
                    victim.kill()
            for number in numbers:
                survivor.until(number, link=False, corrupt=0)
        eventually(survivor.descriptors, lambda count: count == before)


def test_testpmd_echoes_with_its_own_ring_sizes(name, tmp_path):
    if not shutil.which("dpdk-testpmd"):
        pytest.skip("needs dpdk-testpmd")
    command = ["dpdk-testpmd", "--no-huge", "-m128", "--no-pci", "--no-shconf", "--no-telemetry",
               f"--lcores=(0,1)@({','.join(map(str, os.sched_getaffinity(0)))})",
               f"--vdev={client(name)}", "--", "--total-num-mbufs=4096", "--no-flush-rx",
               "--port-topology=loop"]
    with Probe(server(name), mtu=1500) as probe:
        with subprocess.Popen(command, env={**os.environ, "RUNTIME_DIRECTORY": str(tmp_path)},
                              stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as testpmd:
            try:
                probe.send(200)
                probe.until(received=200, corrupt=0, gaps=0, ring_frames=1024)
            finally:
                testpmd.kill()
        probe.until(link=False)
