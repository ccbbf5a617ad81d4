"""rocesw-gen on veth, with Linux as its bridge, its router and its neighbour."""

import signal
import socket
import subprocess
import time
from collections import Counter

import pytest

from generator import Generator, generate
from icrc import icrc_ok, roce_packet
from pcap import write_pcap
from probe import Namespace, eventually

pytestmark = pytest.mark.sanitized

SO_RCVBUFFORCE = 33


@pytest.fixture
def hosts():
    with Namespace() as namespace:
        yield namespace


@pytest.fixture
def linux():
    with Namespace() as namespace:
        yield namespace


def cable(hosts, linux, count):
    """Joins g1, g2... in `hosts` to l1, l2... in `linux`."""
    for n in range(1, count + 1):
        hosts.run(f"ip link add g{n} type veth peer name l{n} mtu 4200 netns {linux.name}")
        linux.run(f"ip link set l{n} up")


def back_to_back(hosts):
    hosts.run("ip link add g1 type veth peer name g2")
    for name in ("g1", "g2"):
        hosts.run(f"ip link set {name} up")


def bridge(hosts, linux, count):
    cable(hosts, linux, count)
    linux.run("ip link add name br0 up type bridge")
    for n in range(1, count + 1):
        linux.run(f"ip link set l{n} master br0")


def read_all(tap):
    tap.setblocking(False)
    frames = []
    with pytest.raises(BlockingIOError):
        while True:
            frames.append(tap.recv(10000))
    return frames


def tshark(path, *fields):
    output = subprocess.check_output(
        ["tshark", "-r", path, "-o", "ip.check_checksum:TRUE", "-T", "fields",
         *(f"-e{field}" for field in fields)], text=True, stderr=subprocess.DEVNULL)
    return [tuple(line.split("\t")) for line in output.splitlines()]


@pytest.mark.parametrize("options, opcodes", [
    ("--verb write", (6, 7, 8, 10)),
    ("--verb send --ipv6 --vlan 7", (0, 1, 2, 4)),
])
def test_other_implementations_accept_the_frames(hosts, tmp_path, options, opcodes):
    back_to_back(hosts)
    with hosts.raw_socket("g1") as tap:
        tap.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 1 << 24)
        report = generate(f"g1 g2 --message 9001 --bytes 90013 {options}", hosts)
        frames = [frame for frame in read_all(tap) if roce_packet(frame)]
    assert len(frames) == 31 + report["total"]["acks_sent"]
    assert all(map(icrc_ok, frames))

    write_pcap(tmp_path / "sent.pcap", frames)
    rows = tshark(tmp_path / "sent.pcap", "infiniband.bth.opcode", "infiniband.bth.padcnt",
                  "infiniband.reth.dmalen", "ip.checksum.status")
    first, middle, last, only = opcodes
    assert Counter((int(row[0]), int(row[1])) for row in rows) == {
        (first, 0): 10, (middle, 0): 10, (last, 3): 10, (only, 1): 1,
        (17, 0): report["total"]["acks_sent"]}
    assert {row[2] for row in rows} == ({"9001", "3", ""} if first else {""})
    assert {row[3] for row in rows} == ({"1"} if first else {""})


@pytest.mark.parametrize("family, address, own", [
    (socket.AF_INET, "10.0.0.1", "10.0.0.9/24"),
    (socket.AF_INET6, "fd00::1", "fd00::9/64 nodad"),
])
def test_linux_gets_answers_to_arp_and_nd(hosts, linux, family, address, own):
    cable(hosts, linux, 1)
    linux.run(f"ip address add {own} dev l1")
    ipv6 = "yes" if family == socket.AF_INET6 else "no"
    with Generator(f"g1 --pattern none --duration 100s --ipv6 {ipv6}", hosts) as generator:
        generator.await_start()
        with linux.socket(family, socket.SOCK_DGRAM) as sender:
            def neighbor():
                sender.sendto(b"?", (address, 9))
                return linux.run(f"ip neighbor show {address}")

            eventually(neighbor, lambda entry: "02:67:65:6e:00:01 REACHABLE" in entry)
        generator.process.terminate()
        assert generator.report()["total"]["malformed"] == 0


@pytest.mark.parametrize("subnet, length, forwarding", [
    ("10.0.{}.", 24, "ipv4/ip_forward"), ("fd00:{}::", 64, "ipv6/conf/all/forwarding")])
def test_through_a_linux_router(hosts, linux, subnet, length, forwarding):
    cable(hosts, linux, 2)
    subprocess.run([*linux.prefix, "tee", f"/proc/sys/net/{forwarding}"], input=b"1", check=True,
                   capture_output=True)
    arguments = "g1 g2 --bytes 200KB --speed 100M"
    for n in (1, 2):
        net = subnet.format(n)
        linux.run(f"ip address add {net}1/{length} dev l{n}" + " nodad" * (length == 64))
        arguments += f" --set 'host h{n} address={net}2/{length} gateway={net}1'"
    total = generate(arguments, hosts)["total"]
    assert (total["delivered_bytes"], total["bad_icrcs"]) == (200000, 0)


@pytest.mark.parametrize("bound", ["--bytes 200KB", "--duration 200ms"])
def test_loss_is_what_the_bottleneck_dropped(hosts, linux, bound):
    bridge(hosts, linux, 3)
    linux.run("tc qdisc add dev l3 root tbf rate 50mbit burst 10kb limit 30kb")
    report = generate(f"g1 g2 g3 {bound} --speed 200M --catch-up 0s --ack-timeout 50ms "
                      "--retries 60", hosts)
    dropped = int(linux.run("tc -s qdisc show dev l3").split("dropped ")[1].split(",")[0])
    assert report["total"]["delivered_bytes"] == 400000 or "duration" in bound
    assert 0 < report["total"]["lost"] == pytest.approx(dropped, abs=10)  # Linux's own chatter
    assert report["total"]["retransmitted"] > 0


@pytest.mark.parametrize("ether_type, paused", [("8808", 1), ("88b5", 2)])
def test_long_pause_of_either_end_resends_nothing(hosts, ether_type, paused):
    back_to_back(hosts)
    pause = bytes.fromhex(f"0180c2000001 000000000000 {ether_type} 0101 0008 {'00' * 6} ffff")
    with Generator("g1 g2 --bytes 1GB --speed 10M --wire-speed 1M --ack-timeout 50ms "
                   "--timeout 1500ms", hosts) as generator:
        generator.await_start()
        with hosts.raw_socket(f"g{3 - paused}") as peer:
            peer.send(pause.ljust(60, b"\0"))
        report = generator.report(status=1)
    assert "timed out" in report["error"]
    assert f"h{paused} is paused on priority 3" in report["error"]
    assert report["hosts"][paused - 1]["priorities"][3]["pauses"] == 1
    assert report["total"]["paused_ns"] > 50e6
    assert (report["total"]["timeouts"], report["total"]["lost"]) == (0, 0)


def test_stalls_longer_than_the_timeout_resend_nothing(hosts, linux):
    """A slow link keeps frames in flight, so no ACK is waiting when the generator wakes."""
    bridge(hosts, linux, 2)
    linux.run("tc qdisc add dev l2 root tbf rate 5mbit burst 5kb limit 1mb")
    with Generator("g1 g2 --duration 100s --window 4 --ack-interval 1 --ack-timeout 200ms",
                   hosts) as generator:
        generator.await_start()
        for _ in range(3):
            time.sleep(0.05)
            generator.process.send_signal(signal.SIGSTOP)
            time.sleep(0.3)
            generator.process.send_signal(signal.SIGCONT)
        generator.process.terminate()
        total = generator.report()["total"]
    assert total["longest_stall_ns"] > 200e6
    assert (total["timeouts"], total["retransmitted"], total["lost"]) == (0, 0, 0)
