"""The ranks' addresses, exchanged through the job's own key-value store by a thread.

No collective is used, since a rank without the package would never join it. The thread ends
whenever it has nothing to ask for, and never waits inside the store, whose lock is the script's.
"""

from __future__ import annotations

import fcntl
import logging
import os
import socket
import struct
import threading
from typing import Any, Callable

from ._settings import Settings
from ._wire import Address

log = logging.getLogger("rocesw")

SIOCGIFADDR = 0x8915
FIRST_PAUSE_S, LONGEST_PAUSE_S = 0.005, 10.0
EXIT_PATIENCE_S = 1.0


def interface_address(name: str) -> str:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        try:
            request = struct.pack("16s24x", name.encode())
            return socket.inet_ntoa(fcntl.ioctl(probe, SIOCGIFADDR, request)[20:24])
        except OSError:
            pass
    if socket.has_ipv6 and os.path.exists("/proc/net/if_inet6"):
        with open("/proc/net/if_inet6") as table:
            for digits, _, _, scope, _, interface in map(str.split, table):
                if interface == name and scope == "00":
                    return socket.inet_ntop(socket.AF_INET6, bytes.fromhex(digits))
    raise ValueError(f"{name!r} is neither an IP address nor an interface that has one")


def own_address(settings: Settings) -> Address:
    """As set, or else gloo's own choice."""
    name = settings.address or os.environ.get("GLOO_SOCKET_IFNAME", "")
    if name:
        try:
            return Address.parse(name)
        except ValueError:
            return Address.parse(interface_address(name.split(",")[0]))
    found = socket.getaddrinfo(socket.gethostname(), None, type=socket.SOCK_STREAM)
    return Address.parse(str(found[0][4][0]))


class Peers:
    """`store` is called for each use: a store that was kept would keep its port after the job."""

    def __init__(self, rank: int, find_own: Callable[[], Address],
                 store: Callable[[], Any]) -> None:
        self.rank = rank
        self.find_own = find_own
        self.store = store
        self.own: Address | None = None
        self.addresses: dict[int, Address] = {}  # of the peers that are across the fabric
        self.asked: set[int] = set()
        self.missing: set[int] = set()
        self.lock = threading.Lock()  # over `missing` and `thread`, and never held for long
        self.woken = threading.Event()
        self.closed = False
        self.thread: threading.Thread | None = None
        self.wake()

    def reachable(self, rank: int) -> bool:
        """Whether its address is known, and is another host's. Asks for it if need be."""
        if rank in self.addresses:
            return True
        if rank not in self.asked:
            self.asked.add(rank)
            self.wake(rank)
        return False

    def wake(self, *ranks: int) -> None:
        with self.lock:
            self.missing.update(ranks)
            self.woken.set()
            if self.thread is None and not self.closed:
                self.thread = threading.Thread(target=self.run, name="rocesw", daemon=True)
                self.thread.start()

    def run(self) -> None:
        try:
            self.exchange()
        except Exception as error:
            if not self.closed:
                log.warning("rocesw: cannot learn the ranks' addresses: %s", error)
            self.closed = True

    def exchange(self) -> None:
        if self.own is None:
            self.own = self.find_own()
            self.store().set(f"rocesw/address/{self.rank}", self.own.text)
            self.store().add(f"rocesw/known/{self.rank}", 1)
        pause = FIRST_PAUSE_S
        while not self.closed:
            with self.lock:
                self.woken.clear()
                missing = list(self.missing)
                if not missing:
                    self.thread = None
                    return
            found = [rank for rank in missing if not self.closed and self.fetch(rank, self.own)]
            with self.lock:
                self.missing.difference_update(found)
            if len(found) < len(missing):
                woken = self.woken.wait(pause)
                pause = FIRST_PAUSE_S if woken else min(1.3 * pause, LONGEST_PAUSE_S)

    def fetch(self, rank: int, own: Address) -> bool:
        if not self.store().add(f"rocesw/known/{rank}", 0):  # `get` would wait for the key
            return False
        address = Address.parse(self.store().get(f"rocesw/address/{rank}").decode())
        if address != own and address.version == own.version:
            self.addresses[rank] = address
        return True

    def close(self) -> None:
        """A thread that is inside PyTorch when the interpreter ends would abort the process."""
        self.closed = True
        self.woken.set()
        thread = self.thread
        if thread is not None:
            thread.join(EXIT_PATIENCE_S)
