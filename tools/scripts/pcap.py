"""Classic pcap files, and plain RoCEv2 frames to put in them."""

import struct
from pathlib import Path
from typing import Iterable


def read_pcap(path: Path) -> list[bytes]:
    data = path.read_bytes()
    length_at = struct.Struct(">I" if data[:2] == b"\xa1\xb2" else "<I").unpack_from
    frames, at = [], 24
    while at < len(data):
        length = length_at(data, at + 8)[0]
        frames.append(data[at + 16:at + 16 + length])
        at += 16 + length
    return frames


def write_pcap(path: Path, frames: Iterable[bytes]) -> None:
    header = struct.pack("<IHHiIII", 0xa1b2c3d4, 2, 4, 0, 0, 65535, 1)
    records = (struct.pack("<IIII", 0, 0, len(frame), len(frame)) + frame for frame in frames)
    path.write_bytes(header + b"".join(records))


def ipv4_checksum(header: bytes) -> int:
    """Zero for a header whose checksum is right."""
    total: int = sum(struct.unpack(f"!{len(header) // 2}H", header))
    return -total % 0xffff


def roce_frame(source: int, destination: int, length: int, qp: int, psn: int = 0,
               dscp: int = 26, ipv6: bool = False, opcode: int = 0x0a) -> bytes:
    """An ECN-capable frame, by default a WRITE, from 10.0.SOURCE.2, or fd00:SOURCE::2 in hex, to
    its gateway. All after its BTH is left zero."""
    ethernet = bytes([2, 0, 0, 0, source, 1, 2, 0, 0, 0, source, 2])
    if ipv6:
        ip = bytearray(struct.pack("!IHBB", 6 << 28 | dscp << 22 | 2 << 20, length - 54, 17, 64))
        ip += b"".join(struct.pack("!HH10xH", 0xfd00, end, 2) for end in (source, destination))
    else:
        ip = bytearray(struct.pack("!BBHHHBBH", 0x45, dscp << 2 | 2, length - 14, 0, 0x4000, 64,
                                   17, 0))
        ip += bytes([10, 0, source, 2, 10, 0, destination, 2])
        ip[10:12] = ipv4_checksum(ip).to_bytes(2, "big")
    udp = struct.pack("!HHHH", 0xc000 | qp & 0x3fff, 4791, length - 14 - len(ip), 0)
    bth = struct.pack("!BBHII", opcode, 0, 0xffff, qp, psn)
    return (ethernet + (b"\x86\xdd" if ipv6 else b"\x08\0") + ip + udp + bth).ljust(length, b"\0")
