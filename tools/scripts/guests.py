"""QEMU guests: their image, their command line, and the shell on their second serial port."""

import hashlib
import re
from pathlib import Path
from typing import Sequence

import live

RECIPE = live.ROOT / "tools/guests"
QEMU = "qemu-system-x86_64"
PATIENCE_S = 240
# What serial-shell prints once it has started, and after each command: that command's status.
END = re.compile(rb"^@@ (\d+)\n", re.MULTILINE)
# Without offloads, TCP (which perftest meets over) leaves the guest as finished frames.
OFFLOADS = ("csum guest_csum gso host_tso4 host_tso6 host_ecn host_ufo guest_tso4 guest_tso6 "
            "guest_ecn guest_ufo").split()


def image() -> Path:
    """The image's folder. It is made again only when its recipe has changed."""
    folder = live.BUILD / "guests"
    stamp = folder / "recipe"
    recipe = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(RECIPE.iterdir())))).hexdigest()
    if not stamp.exists() or stamp.read_text() != recipe:
        stamp.unlink(missing_ok=True)
        live.output_of([str(RECIPE / "build-image.sh"), str(folder)])
        stamp.write_text(recipe)
    return folder


def command(console: Path, shell: str, kernel_options: str, arguments: Sequence[str]) -> list[str]:
    """`shell` is a character device in QEMU's words. The CPU is emulated, since the /dev/kvm of a
    virtual machine may not run a stock kernel."""
    folder = image()
    return [QEMU, "-nodefaults", "-display", "none", "-no-reboot", "-accel", "tcg",
            "-kernel", str(folder / "vmlinuz"), "-initrd", str(folder / "initrd.img"),
            "-append", "console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests "
                       f"no_timer_check {kernel_options}",
            "-serial", f"file:{console}", "-serial", shell, *arguments]


def netdev(tap: str, name: str) -> list[str]:
    return ["-netdev", f"tap,id={name},ifname={tap},script=no,downscript=no,vhost=off"]


def soft_roce_arguments(tap: str, number: int) -> list[str]:
    """For a guest that boots with guest=soft-roce. `number` ends its MAC."""
    return ["-cpu", "qemu64", "-m", "384", *netdev(tap, "cable"), "-device",
            f"virtio-net-pci,netdev=cable,romfile=,mac=02:00:00:00:{number >> 8:02x}:"
            f"{number & 255:02x}," + ",".join(f"{offload}=off" for offload in OFFLOADS)]


def addressing(addresses: Sequence[str], gateways: Sequence[str]) -> str:
    """The command that replaces a Soft-RoCE guest's addresses. BusyBox has an `ip` of its own."""
    return " && ".join([
        "/bin/ip address flush dev eth0 scope global", "/bin/ip neighbor flush dev eth0",
        *(f"/bin/ip address add {address} dev eth0" for address in addresses),
        *(f"/bin/ip route replace default via {gateway}" for gateway in gateways)])
