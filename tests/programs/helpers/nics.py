"""roceswd on the fake NICs of tests/io/fake_nic.h, with a test at the far end of each cable."""

import contextlib
import os
import select
import socket
import struct

from conftest import program
from live import Switch
from pcap import roce_frame
from probe import PATIENCE_S

PFC, TUNNEL = b"\x88\x08", b"\x88\xb5"
LINK = "link"
OFED = "mlx5,delay_drop=1,dropless_rq=1"


def preload():
    """The words that make a command see fake NICs."""
    sanitizer = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    return ["env", f"LD_PRELOAD={program('libfake_nic.so')}", f"ASAN_OPTIONS={sanitizer}"]


def frame(source, number, dscp=26, qp=1, size=1000):
    """A numbered frame from the host on one port to the host on the other."""
    return roce_frame(source, 1 - source, size, qp, number, dscp)


def number_of(data):
    return int.from_bytes(data[51:54], "big")


def pause(priority, quanta, kind=PFC):
    times = [quanta if each == priority else 0 for each in range(8)]
    body = (struct.pack(">2H", 1, quanta) if priority == LINK
            else struct.pack(">10H", 0x101, 1 << priority, *times))
    return (bytes.fromhex("0180c2000001 020000000099") + kind + body).ljust(60, b"\0")


def relink(mbps, no_pause=False):
    """Makes the NIC's link come up anew at this speed, or go down."""
    return (bytes(12) + struct.pack(">3H", 0x88b8, mbps, no_pause)).ljust(60, b"\0")


def port(switch, name="p0"):
    return switch.show("ports", name)[0]


def of_priority(switch, noun, name="p0"):
    return switch.show(noun, name)[3]


def drops(switch):
    return {row["reason"]: row["packets"] for row in switch.show("drops")}


class Cable:
    """A host's end. It notes the pauses that come, and keeps the other frames."""

    def __init__(self, listener):
        self.socket = listener.accept()[0]
        self.socket.settimeout(PATIENCE_S)
        self.send = self.socket.send
        self.frames, self.kinds, self.paused = [], set(), set()
        self.frames_before_pause = None

    def listen(self):
        while select.select([self.socket], [], [], 0)[0]:
            data = self.socket.recv(9999)
            if data[12:14] not in (PFC, TUNNEL):
                self.frames += [data] if data[12:14] == b"\x08\0" else []
                continue
            if not self.kinds:
                self.frames_before_pause = len(self.frames)
            self.kinds.add(data[12:14])
            opcode, mask, *times = struct.unpack_from(">10H", data, 14)
            news = {n: times[n] for n in range(8) if mask >> n & 1} if opcode > 1 else {LINK: mask}
            self.paused = self.paused - news.keys() | {n for n in news if news[n]}
        return self

    def numbers(self):
        return [number_of(data) for data in self.listen().frames]


@contextlib.contextmanager
def switch_on_nics(folder, like, settings="", mtu=1500):
    """Yields a router and its two cables. Port p0 is like this driver; `settings` are its own."""
    text = "[switch]\nidle = sleep\n[watchdog]\naction = off\n[priority 3]\nalpha = 1/128\n"
    text += "[neighbors]\n10.0.0.2 = 02:00:00:00:00:02\n10.0.1.2 = 02:00:00:00:01:02\n"
    with contextlib.ExitStack() as stack:
        listeners = []
        for n, model in (1, "igb"), (0, like):
            listeners += [stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))]
            listeners[-1].bind(f"{folder}/wire{n}")
            listeners[-1].listen()
            text += (f"[port p{n}]\n"
                     f"device = net_nic{n},wire={folder}/wire{n},like={model}\n"
                     f"address = 10.0.{n}.1/24\nmac = 02:00:00:00:0{n}:01\nmtu = {mtu}\n")
        switch = stack.enter_context(Switch(folder, f"{text}{settings}\n", prefix=preload()))
        cables = [Cable(listener) for listener in reversed(listeners)]
        for cable in cables:
            stack.callback(cable.socket.close)
        yield switch, *cables
    assert "fake NIC" not in switch.log.read_text()
