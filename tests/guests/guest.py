"""What all guests share: their image, and QEMU with a shell on a serial port."""

import hashlib
import os
import re
import select
import shutil
import subprocess
import time
from pathlib import Path

import pytest

HERE = Path(__file__).parent
RECIPE = "build-image.sh", "init", "init-pci", "init-soft-roce", "serial-shell"
PATIENCE_S = 240


def require(*tools):
    for tool in tools:
        if not shutil.which(tool):
            pytest.skip(f"needs {tool}: run `tools/setup full` on Debian")


def image(build):
    """The image's folder under `build`. It is made again only when its recipe has changed.
    Skips the test where there can be no guest."""
    require("qemu-system-x86_64", "cpio", "kmod", "apt-get")
    folder = build / "guests"
    stamp = folder / "recipe"
    recipe = hashlib.sha256(b"".join((HERE / name).read_bytes() for name in RECIPE)).hexdigest()
    if not stamp.exists() or stamp.read_text() != recipe:
        stamp.unlink(missing_ok=True)
        subprocess.run([HERE / "build-image.sh", folder], check=True, timeout=1200)
        stamp.write_text(recipe)
    return folder


def tap(namespace, number):
    """Makes the interface tapNUMBER. Returns QEMU's arguments for a netdev of the same name."""
    namespace.run(f"ip tuntap add tap{number} mode tap")
    return ["-netdev", f"tap,id=tap{number},ifname=tap{number},script=no,downscript=no,vhost=off"]


class Guest:
    """Boots in `namespace`, and lasts for a `with`. Call `finish` before all else."""

    def __init__(self, image, namespace, console, kernel_options, arguments):
        self.console = console
        self.output = b""
        self.process = subprocess.Popen([
            *namespace.prefix, "qemu-system-x86_64", "-nodefaults", "-display", "none",
            "-no-reboot", "-kernel", image / "vmlinuz", "-initrd", image / "initrd.img",
            "-append", "console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests "
                       f"no_timer_check {kernel_options}",
            "-serial", f"file:{console}", "-serial", "stdio", *arguments,
        ], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    def start(self, command):
        """One line for `sh`."""
        self.process.stdin.write(command.encode() + b"\n")

    def finish(self):
        """The status and output of the command that was started, or of booting."""
        deadline = time.monotonic() + PATIENCE_S
        while not (end := re.search(rb"^@@ (\d+)\n", self.output, re.MULTILINE)):
            ready = select.select([self.process.stdout], [], [],
                                  max(0, deadline - time.monotonic()))[0]
            more = ready and os.read(self.process.stdout.fileno(), 65536)
            assert more, f"the guest is silent after {self.output}\n{self.console.read_text()}"
            self.output += more
        text, self.output = self.output[:end.start()], self.output[end.end():]
        return int(end[1]), text.decode(errors="replace")

    def run(self, command):
        self.start(command)
        status, text = self.finish()
        assert status == 0, f"{command}: {text}"
        return text
