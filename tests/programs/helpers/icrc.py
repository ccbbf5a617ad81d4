"""RoCEv2's invariant CRC, written apart from the C code to check it."""

import zlib

ROCE_PORT = 4791


def roce_packet(frame: bytes) -> bytes:
    """The IP packet of a whole RoCEv2 frame, without Ethernet's padding; else nothing."""
    at = 12
    while frame[at:at + 2] in (b"\x81\x00", b"\x88\xa8"):
        at += 4
    kind, ip = frame[at:at + 2], frame[at + 2:]
    if kind == b"\x08\x00" and len(ip) >= 20 and ip[9] == 17:
        length = int.from_bytes(ip[2:4], "big")
    elif kind == b"\x86\xdd" and len(ip) >= 40 and ip[6] == 17:
        length = 40 + int.from_bytes(ip[4:6], "big")
    else:
        return b""
    udp = udp_offset(ip)
    whole = udp + 8 + 12 + 4 <= length <= len(ip)
    return ip[:length] if whole and int.from_bytes(ip[udp + 2:udp + 4], "big") == ROCE_PORT else b""


def udp_offset(ip: bytes) -> int:
    return 40 if ip[0] >> 4 == 6 else 4 * (ip[0] & 15)


def icrc_ok(frame: bytes) -> bool:
    """Whether an Ethernet frame is RoCEv2 and ends in the right ICRC."""
    packet = bytearray(roce_packet(frame))
    if not packet:
        return False
    udp = udp_offset(packet)
    if packet[0] >> 4 == 6:
        packet[0] |= 0x0f
        variant = [1, 2, 3, 7]  # traffic class, flow label, hop limit
    else:
        variant = [1, 8, 10, 11]  # type of service, TTL, checksum
    for at in variant + [udp + 6, udp + 7, udp + 8 + 4]:  # UDP checksum; FECN and BECN
        packet[at] = 0xff
    return zlib.crc32(b"\xff" * 8 + packet[:-4]) == int.from_bytes(packet[-4:], "little")
