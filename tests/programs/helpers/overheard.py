"""Captures a job's gloo streams and forecast datagrams, and reads them without the package."""

import collections
import contextlib
import hashlib
import ipaddress
import re
import signal
import struct
import subprocess
from types import SimpleNamespace

from probe import PATIENCE_S, eventually

PREAMBLE = struct.Struct("<6Q")  # bytes with itself, opcode, slot, offset, length, remote offset
DATA, OFFER, REQUEST = 1, 2, 3
BARRIER = 7  # a slot's top byte is the kind of collective, and the next four count them
COOKED_BYTES = 16  # what stands for Ethernet's header in a capture on all interfaces


@contextlib.contextmanager
def capturing(namespace, path, wanted):
    log = path.with_suffix(".log")
    with log.open("w") as errors, path.open("wb") as output:
        process = subprocess.Popen([*namespace.prefix, "dumpcap", "-q", "-i", "any", "-f", wanted,
                                    "-y", "LINUX_SLL", "-B", "256", "-P", "-w", "-"],
                                   stdout=output, stderr=errors)
    try:
        eventually(lambda: "File:" in log.read_text() or process.poll() is not None)
        yield
        size = -1
        while size != (size := path.stat().st_size):  # it is handed frames four times a second
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(0.8)
    finally:
        process.send_signal(signal.SIGINT)
        process.wait(PATIENCE_S)
    assert re.search(r"dropped on interface .*: \d+/0 ", log.read_text()), log.read_text()


def packets(path):
    """(time in ns, source, destination, what follows the IPv4 header)"""
    data = memoryview(path.read_bytes())
    unit = {0xa1b2c3d4: 1000, 0xa1b23c4d: 1}[struct.unpack_from("=I", data)[0]]
    at = 24
    while at < len(data):
        seconds, part, length, _ = struct.unpack_from("=4I", data, at)
        ip = data[at + 16 + COOKED_BYTES:at + 16 + length]
        at += 16 + length
        yield (seconds * 10**9 + part * unit, ".".join(map(str, ip[12:16])),
               ".".join(map(str, ip[16:20])), ip[4 * (ip[0] & 15):int.from_bytes(ip[2:4], "big")])


def streams(path):
    """For each direction of each TCP connection: its hosts, its bytes, and when each part came."""
    found = {}
    for time, source, destination, tcp in packets(path):
        key = source, destination, bytes(tcp[:4])
        sequence, payload = int.from_bytes(tcp[4:8], "big"), tcp[4 * (tcp[12] >> 4):]
        if tcp[13] & 2:
            found[key] = sequence + 1, bytearray(), []
        elif payload and key in found:
            first, content, times = found[key]
            at = (sequence - first) % 2**32
            content.extend(bytes(max(0, at - len(content))))
            content[at:at + len(payload)] = payload
            times.append((at + len(payload), time))
    return [(key[:2], content, sorted(times)) for key, (_, content, times) in found.items()]


def messages(content):
    """(offset, bytes, opcode, slot). Newer releases open a connection with a few other bytes."""
    def fits(at):
        size, opcode, _, _, length, _ = PREAMBLE.unpack_from(content, at)
        return opcode in (DATA, OFFER, REQUEST) and size == 48 + length * (opcode == DATA)

    at = next(filter(fits, range(min(32, len(content) - 47))), len(content))
    while at < len(content):
        assert fits(at)
        size, opcode, slot, *_ = PREAMBLE.unpack_from(content, at)
        yield at, size, opcode, slot
        at += size


def gloo_transfers(path):
    """All that each collective sent from one host to another, in the order of their launches.

    `bytes` is TCP payload, and `start` is when the first data passed, or None if there was none.
    """
    found = []
    for pair, content, times in streams(path):
        by_tag = collections.defaultdict(lambda: SimpleNamespace(pair=pair, bytes=0, start=None))
        segment = 0
        for at, size, opcode, slot in messages(content):
            transfer = by_tag[slot >> 24 & 0xffffffff, slot >> 56]
            transfer.bytes += size
            while times[segment][0] <= at:
                segment += 1
            if opcode == DATA and size > PREAMBLE.size and transfer.start is None:
                transfer.start = times[segment][1]
        found += [by_tag[tag] for tag in sorted(by_tag) if tag[1] != BARRIER]
    return found


def decode(datagram, secret):
    """The records of a datagram, as docs/forecast-wire.md has them."""
    key = hashlib.blake2b(secret, digest_size=32).digest()
    assert hashlib.blake2b(datagram[:-16], key=key, digest_size=16).digest() == datagram[-16:]
    assert datagram[:8] == b"RSWF\1\0\0\0" and len(datagram) <= 1400
    at, job = 32, None
    while at < len(datagram) - 16:
        kind, length = struct.unpack_from("!BxH", datagram, at)
        if kind == 1:
            job = datagram[at + 4:at + 36].rstrip(b"\0").decode()
        elif kind == 3:
            revision, name = struct.unpack_from("!IQ", datagram, at + 4)
            yield SimpleNamespace(event="withdraw", job=job, id=name, revision=revision)
        else:
            assert kind == 2
            revision, name, *ends, size, start, duration, qp, priority, confidence = \
                struct.unpack_from("!IQ16s16sQqQIBB", datagram, at + 4)
            yield SimpleNamespace(
                event="forecast", job=job, id=name, revision=revision, bytes=size, start_ns=start,
                pair=tuple(str(end.ipv4_mapped or end) for end in map(ipaddress.IPv6Address, ends)),
                duration_ns=duration, qp=qp, priority=priority, confidence=confidence)
        at += length


def forecasts(path, secret):
    """Each id's records in order, with `at` for their arrival, and the number of datagrams."""
    found, count = collections.defaultdict(list), 0
    for count, (time, _, _, udp) in enumerate(packets(path), 1):
        for record in decode(bytes(udp[8:]), secret):
            record.at = time
            found[record.id].append(record)
    return found, count
