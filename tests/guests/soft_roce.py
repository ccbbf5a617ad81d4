"""Soft-RoCE guests.

    with booted(namespace, folder) as (server, client):   # on tap1 and tap2
        client.copy_in(program("rocesw"))
        client.run("rocesw --help")
"""

import contextlib
import ipaddress
import re
import subprocess
import tarfile
from pathlib import Path

import guests
from guest import Guest, make_tap

LIBRARIES = "lib/x86_64-linux-gnu"
DISK_BYTES = 128 << 20


def libraries_of(file):
    listing = subprocess.run(["ldd", file], text=True, capture_output=True).stdout
    return [Path(path) for path in re.findall(r"=> (/\S+)", listing)]


class SoftRoceGuest(Guest):
    """Boots on the new interface tapNUMBER. BusyBox has its own `ip`, so iproute2's is /bin/ip."""

    def __init__(self, namespace, number, folder):
        self.disk = folder / f"disk{number}"
        with self.disk.open("wb") as disk:
            disk.truncate(DISK_BYTES)
        super().__init__(namespace, folder / f"console{number}", "guest=soft-roce", [
            "-drive", f"file={self.disk},format=raw,if=virtio,readonly=on",
            *guests.soft_roce_arguments(make_tap(namespace, number), number)])

    def copy_in(self, *files):
        """Puts this machine's files into /bin, with the libraries that the guest lacks for them."""
        present = self.run(f"ls /{LIBRARIES}").split()
        lacking = {path for file in files for path in libraries_of(file)
                   if path.name not in present}
        with self.disk.open("r+b") as disk:
            with tarfile.open(fileobj=disk, mode="w", dereference=True) as archive:
                for folder, paths in ("bin", map(Path, files)), (LIBRARIES, lacking):
                    for path in paths:
                        archive.add(path, f"{folder}/{path.name}")
            assert disk.tell() <= DISK_BYTES, "too much for one copy"
        self.run("blockdev --flushbufs /dev/vda && tar -x -f /dev/vda -C /")

    def set_addresses(self, *addresses, gateways=()):
        """Each address has its prefix length. They replace those that the guest had."""
        self.run(guests.addressing(addresses, gateways))

    def counters(self):
        words = self.run("rdma statistic show link rxe0/1").split()[2:]
        return dict(zip(words[::2], map(int, words[1::2])))

    def gid_index(self, address):
        mapped = ipaddress.IPv6Address(address if ":" in address else f"::ffff:{address}")
        gid = ":".join(re.findall("....", mapped.packed.hex()))
        listing = self.run("grep -s . /sys/class/infiniband/rxe0/ports/1/gids/[0-9]; true")
        return int(re.search(rf"/(\d):{gid}", listing)[1])


@contextlib.contextmanager
def booted(namespace, folder, count=2):
    """Yields guests on tap1, tap2 and so on."""
    with contextlib.ExitStack() as stack:
        started = [stack.enter_context(SoftRoceGuest(namespace, number, folder))
                   for number in range(1, count + 1)]
        for guest in started:
            guest.finish()
        yield started
