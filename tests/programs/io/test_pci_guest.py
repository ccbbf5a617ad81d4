"""The installed package under systemd, with hugepages and VFIO, on QEMU's PCI NICs.

$ROCESW_PACKAGE names a finished package to use, in place of building one.
"""

import contextlib
import json
import os
import random
import re
import select
import socket
import subprocess
import sys
import threading

import pytest

from conftest import ROOT
from nics import PFC, pause
from pcap import roce_frame
from probe import Namespace, eventually

sys.path.append(str(ROOT / "tests/guests"))
from guest import require  # noqa: E402
from pci import NO_IOMMU, PciGuest, address  # noqa: E402

pytestmark = pytest.mark.slow

VIRTIO = "virtio-net-pci,disable-legacy=on,iommu_platform=on"
# Each port's model, and its own settings. The last belongs to a second switch.
NICS = {
    "em": ("e1000e", ""),
    "virtio": (VIRTIO, ""),
    "vmxnet3": ("vmxnet3", ""),
    "backpressure": ("e1000e", "pfc_send = backpressure"),
    "e1000": ("e1000", "force_up = yes"),
    "linux": ("vmxnet3", "interface = eth0"),
    "uio": (NO_IOMMU + "e1000e", ""),
}
NUMBERS = {name: number for number, name in enumerate(NICS)}
PORTS = [name for name in NICS if name != "uio"]
ON_VFIO = [name for name in PORTS if name != "linux"]
PAIRS = [("em", "virtio"), ("virtio", "vmxnet3"), ("vmxnet3", "em")]
LOSSLESS, LOSSY = 26, 0  # DSCPs
UDP_AT = 34
SO_RCVBUFFORCE = 33

# At a wire speed of 10M a pause lasts 3.4 s, which outlasts the stalls of an emulated CPU.
SWITCH = """
[switch]
name = {name}
idle = sleep
[watchdog]
action = off
[buffer]
size = {buffer}
[priority 3]
alpha = 1/32
ecn = no
"""
PORT = """
[neighbors]
10.0.{number}.2 = 02:00:00:00:0{number}:02
[port {name}]
address = 10.0.{number}.1/24
mac = 02:00:00:00:0{number}:01
speed = 10M
wire_speed = 10M
ring = 256
"""
PRE_START = f"""#!/bin/sh -e
echo 160 >/proc/sys/vm/nr_hugepages
modprobe vfio-pci
for nic in {" ".join(address(NUMBERS[name]) for name in ON_VFIO)}; do
    echo vfio-pci >/sys/bus/pci/devices/$nic/driver_override
    [ ! -e /sys/bus/pci/devices/$nic/driver ] || echo $nic >/sys/bus/pci/devices/$nic/driver/unbind
    echo $nic >/sys/bus/pci/drivers_probe
done
modprobe vmxnet3
"""


def configuration(name, ports, buffer="4MB"):
    text = SWITCH.format(name=name, buffer=buffer)
    for port in ports:
        text += PORT.format(name=port, number=NUMBERS[port]) + NICS[port][1] + "\n"
        if "interface" not in NICS[port][1]:
            text += f"device = {address(NUMBERS[port])}\n"
    return text


class Host:
    """The far end of a NIC's cable."""

    def __init__(self, namespace, number):
        self.number = number
        self.socket = namespace.raw_socket(f"tap{number}")
        self.socket.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 64 << 20)
        self.forget()

    def forget(self):
        self.frames, self.pauses = [], []

    def send(self, to, length, numbers, dscp=LOSSLESS):
        """Returns the frames from their UDP headers on, which a router does not change."""
        sent = []
        for number in numbers:
            headers = roce_frame(self.number, to.number, length, 1, number, dscp, opcode=4)[:54]
            frame = headers + random.Random(number).randbytes(length - len(headers))
            self.socket.send(frame)
            sent.append(frame[UDP_AT:])
        return sent

    @contextlib.contextmanager
    def pausing(self):
        """Renews a pause of priority 3 during a `with`, and then sends XON."""
        done = threading.Event()

        def renew():
            while self.socket.send(pause(3, 65535)) and not done.wait(0.2):
                pass

        thread = threading.Thread(target=renew)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
            self.socket.send(pause(3, 0))

    def listen(self):
        """Notes RoCE frames, and the quanta of each pause of priority 3."""
        while select.select([self.socket], [], [], 0)[0]:
            frame, (_, _, kind, *_) = self.socket.recvfrom(9999)
            if kind == socket.PACKET_OUTGOING:
                continue
            if frame[12:14] == PFC:
                assert frame[:6] == pause(3, 0)[:6] and frame[14:18] == b"\1\1\0\x08"
                self.pauses.append(int.from_bytes(frame[24:26], "big"))
            elif frame[12:14] == b"\x08\0" and frame[36:38] == (4791).to_bytes(2, "big"):
                self.frames.append(frame)
        return self

    def take(self, count):
        eventually(lambda: len(self.listen().frames), lambda came: came >= count)
        frames, self.frames = self.frames, []
        return [frame[UDP_AT:] for frame in frames]


class Service:
    """A unit of the package, whose switch has the name `name`."""

    def __init__(self, guest, unit, name):
        self.guest, self.unit, self.name = guest, unit, name

    def run(self, command):
        return self.guest.run(f"rocesw --socket /run/rocesw/{self.name}.sock {command}")

    def show(self, noun, port=""):
        return json.loads(self.run(f"--json show {noun} {port}"))[noun]

    def links(self):
        return {row["name"]: row["link"] for row in self.show("ports")}

    def doctor(self):
        rows = json.loads(self.run("--json doctor 2>/dev/null; true"))["doctor"]
        return {f"{row['check']} {row['subject']}": row for row in rows}

    def property(self, name):
        return self.guest.run(f"systemctl show --value -p {name} {self.unit}").strip()

    def journal(self):
        return self.guest.run(f"journalctl --sync; journalctl -o cat --no-pager -u {self.unit}")

    def start(self):
        self.guest.run(f"systemctl start {self.unit} || ! journalctl --no-pager -u {self.unit}")
        self.await_links()

    def await_links(self):
        eventually(self.links, lambda links: set(links.values()) == {"up"})


def build_package():
    if "ROCESW_PACKAGE" in os.environ:
        return os.path.abspath(os.environ["ROCESW_PACKAGE"])
    quick = {"DEB_BUILD_OPTIONS": "nocheck noautodbgsym", "DPKG_DEB_COMPRESSOR_TYPE": "none"}
    return subprocess.check_output(ROOT / "tools/package/build", env={**os.environ, **quick},
                                   text=True).strip()


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    """The guest, with the package installed, and a host for each NIC."""
    require("dh", "systemctl", "dpdk-devbind.py", "lspci")
    with contextlib.ExitStack() as stack:
        namespace = stack.enter_context(Namespace())
        package = build_package()
        guest = stack.enter_context(PciGuest(namespace, tmp_path_factory.mktemp("pci"),
                                             [model for model, _ in NICS.values()]))
        hosts = {name: Host(namespace, number) for name, number in NUMBERS.items()}
        for host in hosts.values():
            stack.callback(host.socket.close)
        guest.finish()
        guest.install(package)
        yield guest, hosts


@pytest.fixture(scope="module")
def service(machine):
    guest, _ = machine
    guest.write("/etc/rocesw/rocesw.ini", configuration("rocesw", PORTS))
    guest.write("/etc/rocesw/rocesw.pre-start", PRE_START)
    guest.run("chmod +x /etc/rocesw/rocesw.pre-start")
    service = Service(guest, "rocesw.service", "rocesw")
    service.start()
    return service


@pytest.fixture
def hosts(machine, service):
    """By the names of their ports. No test may lose a frame in the switch or its NICs."""
    service.run("clear")
    for host in machine[1].values():
        host.listen().forget()
    yield machine[1]
    assert service.show("drops") == []


def check_forwarding(sender, receiver, length=4170):
    sent = sender.send(receiver, length, range(20))
    assert receiver.take(len(sent)) == sent


def test_the_nics_are_dpdks_through_vfio_and_hugepages(service):
    ports = {row["name"]: row for row in service.show("ports")}
    assert [ports[name]["driver"] for name in ("em", "virtio", "vmxnet3", "e1000", "linux")] == [
        "net_e1000_em", "net_virtio", "net_vmxnet3", "net_e1000_em", "af_packet"]
    assert [ports[name]["link_speed_bps"] for name in ("em", "virtio", "linux")] == [
        10**9, None, 10**9]
    process = f"/proc/{service.property('MainPID')}"
    held = service.guest.run(f"readlink {process}/exe {process}/fd/*; grep Huge {process}/status")
    assert held.startswith("/usr/bin/roceswd\n")
    assert len(set(re.findall(r"/dev/vfio/\d+", held))) == len(ON_VFIO)
    huge_bytes = 1024 * int(re.search(r"HugetlbPages:\s*(\d+)", held)[1])
    assert huge_bytes >= service.show("switch")["frame_memory_bytes"]
    findings = service.doctor()
    assert [findings[key]["status"] for key in ("hugepages machine", "iommu machine",
                                                "links switch")] == ["ok"] * 3


@pytest.mark.parametrize("source, destination", [
    *PAIRS, ("backpressure", "e1000"), ("e1000", "linux"), ("linux", "backpressure")])
def test_frames_are_forwarded_whole_and_in_order(hosts, source, destination):
    for length in 64, 1082, 4170, 4214:
        check_forwarding(hosts[source], hosts[destination], length)


@pytest.mark.parametrize("source, destination", PAIRS)
def test_a_pause_is_obeyed(service, hosts, source, destination):
    sender, receiver = hosts[source], hosts[destination]
    with receiver.pausing():
        eventually(lambda: service.show("pfc", destination)[3]["paused"])
        held = sender.send(receiver, 4170, range(10))
        lossy = sender.send(receiver, 4170, range(10, 20), LOSSY)
        assert receiver.take(len(lossy)) == lossy
        assert service.show("queues", destination)[3]["queued_packets"] == len(held)
        assert receiver.listen().frames == []
    assert receiver.take(len(held)) == held
    assert service.show("pfc", destination)[3]["rx_xon"] == 1


@pytest.mark.parametrize("source, destination", PAIRS)
def test_a_full_buffer_pauses_the_sender_and_loses_nothing(service, hosts, source, destination):
    sender, receiver, sent = hosts[source], hosts[destination], []
    service.run(f"block {destination}")
    while not sender.listen().pauses:
        assert len(sent) < 1000, "no XOFF has come"
        sent += sender.send(receiver, 4170, range(len(sent), len(sent) + 50))
        eventually(lambda: service.show("ports", source)[0]["rx_packets"] == len(sent))
    assert set(sender.pauses) == {65535} and receiver.listen().frames == []
    service.run(f"unblock {destination}")
    assert receiver.take(len(sent)) == sent
    eventually(lambda: sender.listen().pauses[-1] == 0)


@pytest.mark.parametrize("port, other", [("em", "virtio"), ("virtio", "em")])
def test_a_link_is_followed(service, hosts, port, other):
    service.guest.set_link(NUMBERS[port], False)
    try:
        eventually(service.links, {**dict.fromkeys(PORTS, "up"), port: "down"}.__eq__)
        assert service.doctor()[f"link {port}"]["status"] == "warning"
    finally:
        service.guest.set_link(NUMBERS[port], True)
    service.await_links()
    assert re.search(rf"port {port} is down\n(.*\n)*.*port {port} is up", service.journal())
    check_forwarding(hosts[other], hosts[port])
    check_forwarding(hosts[port], hosts[other])


def test_it_returns_after_sigkill(service, hosts):
    killed = service.property("MainPID")
    service.guest.run(f"kill -KILL {killed}; until [ $(systemctl show --value -p NRestarts rocesw) "
                      "= 1 ] && systemctl -q is-active rocesw; do sleep 1; done")
    service.await_links()
    assert service.property("MainPID") not in (killed, "0")
    for source, destination in PAIRS:
        check_forwarding(hosts[source], hosts[destination])


def test_the_commands_in_its_errors_set_up_a_nic_that_has_no_iommu(machine, service):
    guest, hosts = machine
    guest.write("/etc/rocesw/uio.ini", configuration("uio", ["uio"], "64MB"))
    for cause in "has no IOMMU", "hugepages have no room":
        guest.start("timeout 120 roceswd --config /etc/rocesw/uio.ini")
        status, text = guest.finish()
        error = text.strip().splitlines()[-1]
        assert status == 1 and cause in error, text
        guest.run(" && ".join(re.findall(r"'((?:modprobe|dpdk-\S+) [^']+)'", error)))
    Service(guest, "rocesw@uio.service", "uio").start()
    check_forwarding(hosts["uio"], hosts["uio"])
    guest.run("systemctl stop rocesw@uio")
