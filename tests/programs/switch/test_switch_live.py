"""roceswd under live traffic, with frames counted from end to end."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import threading
import time

import pytest

from conftest import BUILD, ROOT
from generator import Generator, generate
from live import Switch
from pcap import roce_frame
from probe import Namespace, eventually

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to make a network namespace")


def script(name, *arguments, timeout=300):
    return json.loads(subprocess.check_output(
        [ROOT / "tools" / name, "--json", *arguments], timeout=timeout,
        env={**os.environ, "ROCESW_BUILD": str(BUILD)}))


@pytest.mark.parametrize("options", [
    [], ["--workers", "2"], pytest.param(["--veth"], marks=as_root)], ids=" ".join)
def test_the_demo_loses_only_without_pfc_and_ecn_shortens_the_queue(options):
    lossy, pfc, ecn = script("demo", "--only", "incast", "--seconds", "2", *options).values()
    assert lossy["lost"] > 0 and lossy["pauses"] == 0
    assert lossy["lost"] <= sum(lossy["switch_drops"].values())
    for run in (pfc, ecn):
        assert (run["lost"], run["reordered"], run["switch_drops"]) == (0, 0, {})
    assert pfc["pauses"] > 0 and pfc["marked"] == 0 < ecn["marked"]
    assert ecn["mean_queue_bytes"] < pfc["mean_queue_bytes"] / 3


@pytest.mark.slow
def test_the_demo_tunes_its_switch_and_compares_paths():
    runs = script("demo", "--only", "tuning", "--only", "paths")
    assert runs["tuned"]["mean_queue_bytes"] < runs["SONiC's"]["mean_queue_bytes"] / 2
    times = [runs[way]["communication_ns"] for way in ("with forecasts", "proactive", "ECMP")]
    assert times[0] < times[1] < times[2]


def test_the_benchmark_measures_both_programs():
    case = script("bench", "78", "--peer", "testpmd", "--rounds", "1")["cases"]["78"]
    rounds = {name: each["rounds_ns"][0] for name, each in case["programs"].items()}
    ratio = rounds["testpmd"] / rounds["rocesw"]
    assert case["ratios"]["testpmd"]["median"] == pytest.approx(ratio)


@pytest.mark.slow
def test_every_case_of_the_benchmark_runs():
    cases = script("bench", "--rounds", "1", timeout=900)["cases"]  # it takes up to 300 s
    assert cases["1082"]["programs"].keys() == {"rocesw", "testpmd", "l3fwd", "ovs", "base"}
    assert cases["32-ports"]["programs"].keys() == {"rocesw", "testpmd", "ovs", "base"}
    assert cases["new-qps"]["new_qps_per_s"]["median"] > 0
    assert cases["latency"]["rocesw"]["lost"] == 0
    congested = cases["instructions"]["congested"]
    assert congested["marked_percent"] > 90 and congested["pauses"] > 0


def memif_star(folder, ports, settings):
    """A bridge, and the arguments that put a host on each of its ports."""
    device = f"net_memif{{0}},role={{1}},id={{0}},socket={folder}/ports"
    text = "".join(f"[port p{n}]\ndevice = {device.format(n, 'server')}\nspeed = 1G\nmtu = 9216\n"
                   for n in range(ports))
    return (Switch(folder, f"{text}[switch]\nidle = sleep\n{settings}"),
            " ".join(device.format(n, "client") for n in range(ports)))


@contextlib.contextmanager
def stopped(switch):
    switch.process.send_signal(signal.SIGSTOP)
    os.waitpid(switch.process.pid, os.WUNTRACED)
    try:
        yield
    finally:
        switch.process.send_signal(signal.SIGCONT)


def assert_lossless(switch, report):
    assert (report["status"], switch.show("drops")) == ("complete", [])
    for key in ("lost", "reordered", "retransmitted", "bad_icrcs"):
        assert report["total"][key] == 0, key


@pytest.mark.sanitized
@pytest.mark.parametrize("cores, traffic", [
    ("0", "--path-mtu 9000 --ipv6"),
    ("0,0,0", "--path-mtu 256 --senders all --receivers all --qps 3"),
])
def test_hosts_and_switch_count_the_same_frames_through_changes(tmp_path, cores, traffic):
    switch, hosts = memif_star(tmp_path, 4, f"cores = {cores}\n[priority 3]\nalpha = 1/256\n")
    with switch, Generator(f"{hosts} --duration 1s --ack-timeout 20s --linger 20s --ecn no "
                           + traffic) as run:
        run.await_start()
        eventually(lambda: len(switch.show("macs")) == 4)
        for turn in range(20):
            switch.run("block", "p3")
            switch.run("set", "priority", "3", f"alpha=1/{2**(4 + turn % 5)}", f"weight={1 + turn}")
            switch.run("unblock", "p3")
        report = run.report()
        assert_lossless(switch, report)
        assert report["total"]["pauses"] > 0
        for host, port in zip(report["hosts"], switch.show("ports")):
            assert (host["tx_packets"], host["tx_bytes"]) == (port["rx_packets"], port["rx_bytes"])
            assert (host["rx_packets"], host["rx_bytes"]) == (port["tx_packets"], port["tx_bytes"])
        eventually(lambda: not switch.show("macs"))  # the links went with the hosts

        total = switch.show("switch")
        assert total["free_frame_buffers"] == total["frame_buffers"]
        assert switch.show("buffer")["used_bytes"] == 0


def test_stalls_that_let_a_pause_lapse_lose_nothing(tmp_path):
    """A pause lasts 34 ms at 1G. After each stall, the sender's ring is full again."""
    switch, hosts = memif_star(tmp_path, 2, "[priority 3]\nalpha = 1/256\n")
    traffic = "--bytes 5MB --path-mtu 256 --ecn no --ack-timeout 60s --timeout 60s"
    with switch, Generator(f"{hosts} {traffic} --start 500ms") as run:
        run.await_start()
        switch.run("block", "p1")
        eventually(lambda: switch.show("pfc", "p0")[3]["pausing"])
        for _ in range(8):
            with stopped(switch):
                time.sleep(0.06)
            switch.show("switch")
        assert switch.show("pfc", "p0")[3]["tx_lapses"] > 0
        switch.run("unblock", "p1")
        assert_lossless(switch, run.report())


@pytest.mark.sanitized
def test_hosts_that_die_under_load_leave_nothing_charged(tmp_path):
    switch, hosts = memif_star(tmp_path, 3, "cores = 0,0\n")
    with switch:
        for _ in range(3):
            with Generator(f"{hosts} --duration 20s --ecn no") as run:
                run.await_start()
                switch.run("block", "p2")
                eventually(lambda: switch.show("buffer")["used_bytes"] > 500000)
            eventually(lambda: switch.show("switch")["queued_packets"] == 0)
            assert {row["reason"] for row in switch.show("drops")} == {"link_down"}
            eventually(lambda: switch.show("buffer")["used_bytes"] == 0)
            switch.run("unblock", "p2")
        switch.run("clear")
        assert_lossless(switch, generate(f"{hosts} --bytes 5MB --ack-timeout 20s"))


@pytest.fixture
def veths(tmp_path):
    """Two Linux hosts, set up as the manual says, and a bridge between them that is not started."""
    with Namespace() as middle, Namespace() as left, Namespace() as right:
        for n, host in enumerate((left, right), 1):
            middle.run(f"ip link add veth{n} type veth peer name eth0 netns {host.name}")
            host.run("sysctl -w net.ipv6.conf.eth0.disable_ipv6=1")
            host.run("ip link set eth0 mtu 4200 up")
            host.run(f"ip address add 10.0.0.{n}/24 dev eth0")
            host.run("ethtool -K eth0 tx off tso off gso off")
        settings = "[switch]\nidle = sleep\n" + "".join(
            f"[port p{n}]\ninterface = veth{n}\nspeed = 1G\nring = 256\n" for n in (1, 2))
        yield Switch(tmp_path, settings, prefix=middle.prefix), left, right


def await_links(switch):
    eventually(lambda: all(port["link"] == "up" for port in switch.show("ports")))


@pytest.mark.sanitized
def test_the_documented_veths_carry_tcp_and_a_full_roce_frame(veths):
    switch, left, right = veths
    payload, frame = os.urandom(1000000), roce_frame(1, 2, 4170, 17)
    with switch, right.socket() as server, left.socket() as client:
        await_links(switch)
        with left.raw_socket("eth0") as sender, right.raw_socket("eth0") as receiver:
            sender.send(frame)
            assert receiver.recv(9000) == frame

        server.bind(("10.0.0.2", 5000))
        server.listen()
        client.connect(("10.0.0.2", 5000))
        writer = threading.Thread(
            target=lambda: (client.sendall(payload), client.shutdown(socket.SHUT_WR)))
        writer.start()
        with server.accept()[0] as accepted, accepted.makefile("rb") as stream:
            assert stream.read() == payload
        writer.join()
        assert "ethtool" not in switch.log.read_text()


def test_offload_left_on_is_warned_of(veths):
    switch, left, _ = veths
    left.run("ethtool -K eth0 tx on")
    with switch:
        assert "ethtool -K eth0 tx off" in switch.log.read_text()


def test_frames_lost_in_an_interface_s_ring_are_reported(veths):
    switch, left, _ = veths
    with switch, left.raw_socket("eth0") as sender:
        await_links(switch)
        assert "covers a stall of" in switch.log.read_text()
        with stopped(switch):
            for psn in range(1000):
                sender.send(roce_frame(1, 2, 100, 17, psn))
        total = eventually(lambda: switch.show("switch"),
                           lambda total: total["sent_packets"] + total["dropped_packets"] == 1000)
        assert total["received_packets"] == 1000 and 256 <= total["sent_packets"] < 512
        assert [row["reason"] for row in switch.show("drops")] == ["device_rx_full"]
