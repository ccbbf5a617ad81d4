"""Forecast datagrams as docs/forecast-wire.md describes them, sharing no code with the programs."""

import contextlib
import hashlib
import ipaddress
import os
import socket
import struct
import time

from live import Switch
from probe import PATIENCE_S

SECRET = b"correct horse battery staple"
TRANSFER = struct.Struct(">IQ16s16sQqQIBB2x")
QP = struct.Struct(">16s16sIIBB2x")


def packed(address):
    return ipaddress.IPv6Address(address if ":" in address else f"::ffff:{address}").packed


def unpacked(raw):
    address = ipaddress.IPv6Address(raw)
    return str(address.ipv4_mapped or address)


def record(kind, body=b""):
    return struct.pack(">BxH", kind, 4 + len(body)) + body


def job(name):
    return record(1, name.encode().ljust(32, b"\0"))


def transfer(id, source="10.0.1.2", destination="10.0.2.2", size=10**6, start_ns=3600 * 10**9):
    return record(2, TRANSFER.pack(0, id, packed(source), packed(destination), size, start_ns, 0,
                                   0, 255, 100))


def qp(local, peer, local_qp, peer_qp):
    return record(5, QP.pack(packed(local), packed(peer), local_qp, peer_qp, 26, 0))


def tag(body, secret=SECRET):
    key = hashlib.blake2b(secret, digest_size=32).digest()
    return hashlib.blake2b(body, key=key, digest_size=16).digest()


def datagram(*records, secret=SECRET, version=1, ahead_s=0):
    """The first of a new sender."""
    body = b"".join([struct.pack(">4sB3x8sQQ", b"RSWF", version, os.urandom(8), 1,
                                 time.time_ns() + ahead_s * 10**9), *records])
    return body + tag(body, secret)


def read(data):
    """Checks a datagram. Returns its sender, its sequence, and (type, body) of each record."""
    assert data[:8] == b"RSWF\1\0\0\0" and len(data) <= 1400 and data[-16:] == tag(data[:-16])
    rest, records = data[32:-16], []
    while rest:
        kind, length = struct.unpack_from(">BxH", rest)
        records.append((kind, rest[4:length]))
        rest = rest[length:]
    return *struct.unpack_from(">QQ", data, 8), records


def key_file(folder):
    (folder / "key").write_bytes(SECRET + b"\n")
    return folder / "key"


def listening(folder, more=""):
    """The section that turns the listener on, with no deaf second after the start."""
    skew = "" if "clock_skew" in more else "clock_skew = 0"
    return f'[forecast]\nenabled = yes\nkey_file = "{key_file(folder)}"\n{skew}\n{more}\n'


@contextlib.contextmanager
def udp_socket(address="127.0.0.1"):
    """Yields a socket on a free port, and that port."""
    with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET,
                       socket.SOCK_DGRAM) as made:
        made.bind((address, 0))
        made.settimeout(PATIENCE_S)
        yield made, made.getsockname()[1]


def idle_switch(folder, more=""):
    return Switch(folder, "[switch]\nidle = sleep\n[port a]\ndevice = net_null0,no-rx=1\n"
                  f"speed = 1G\n{more}")


@contextlib.contextmanager
def loopback_switch(folder, more=""):
    """Its `send` hands it a datagram, and its `port` is where it listens."""
    with udp_socket() as (sender, _):
        with udp_socket() as (_, port):
            settings = listening(folder, f"listen = 127.0.0.1\nport = {port}\n{more}")
        with idle_switch(folder, settings) as switch:
            switch.port = port
            switch.send = lambda data: sender.sendto(data, ("127.0.0.1", port))
            yield switch


def pending(switch):
    return {row["job"]: (row["pending"], row["pending_bytes"])
            for row in switch.show("forecasts")["jobs"] if row["pending"]}
