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


def preload():
    """The words that make a command see fake NICs."""
    sanitizer = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    return ["env", f"LD_PRELOAD={program('libfake_nic.so')}", f"ASAN_OPTIONS={sanitizer}"]


def frame(port, number, dscp=26, qp=1):
    """A numbered frame from the host on one port to the host on the other."""
    return roce_frame(port, 1 - port, 1000, qp, number, dscp)


def number_of(data):
    return int.from_bytes(data[51:54], "big")


def pause(priority, quanta, kind=PFC):
    times = [quanta if each == priority else 0 for each in range(8)]
    body = (struct.pack(">2H", 1, quanta) if priority == LINK
            else struct.pack(">10H", 0x101, 1 << priority, *times))
    return (bytes.fromhex("0180c2000001 020000000099") + kind + body).ljust(60, b"\0")


class Cable:
    """A host's end. It notes the pauses that come, and keeps the other frames."""

    def __init__(self, listener):
        self.socket = listener.accept()[0]
        self.socket.settimeout(PATIENCE_S)
        self.send = self.socket.send
        self.frames, self.kinds, self.paused = [], set(), set()

    def listen(self):
        while select.select([self.socket], [], [], 0)[0]:
            data = self.socket.recv(9999)
            if data[12:14] not in (PFC, TUNNEL):
                self.frames += [data] if data[12:14] == b"\x08\0" else []
                continue
            self.kinds.add(data[12:14])
            opcode, mask, *times = struct.unpack_from(">10H", data, 14)
            news = {n: times[n] for n in range(8) if mask >> n & 1} if opcode > 1 else {LINK: mask}
            self.paused = self.paused - news.keys() | {n for n in news if news[n]}
        return self

    def numbers(self):
        return [number_of(data) for data in self.listen().frames]


@contextlib.contextmanager
def switch_on_nics(folder, like, settings=""):
    """Yields a router and its two cables. Port p0 is like this driver; `settings` are its own."""
    text = "[switch]\nidle = sleep\n[watchdog]\naction = off\n[priority 3]\nalpha = 1/128\n"
    text += "[neighbors]\n10.0.0.2 = 02:00:00:00:00:02\n10.0.1.2 = 02:00:00:00:01:02\n"
    with contextlib.ExitStack() as stack:
        listeners = []
        for port, model in (1, "ice"), (0, like):
            listeners += [stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))]
            listeners[-1].bind(f"{folder}/wire{port}")
            listeners[-1].listen()
            text += (f"[port p{port}]\n"
                     f"device = net_nic{port},wire={folder}/wire{port},like={model}\n"
                     f"address = 10.0.{port}.1/24\nmac = 02:00:00:00:0{port}:01\nmtu = 1500\n")
        switch = stack.enter_context(Switch(folder, f"{text}{settings}\n", prefix=preload()))
        cables = [Cable(listener) for listener in reversed(listeners)]
        for cable in cables:
            stack.callback(cable.socket.close)
        yield switch, *cables
    assert "fake NIC" not in switch.log.read_text()
