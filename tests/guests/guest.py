"""What all guests of the tests share: QEMU, with a shell on its standard input and output."""

import os
import select
import shutil
import subprocess
import time

import pytest

import guests


def require(*tools):
    for tool in tools:
        if not shutil.which(tool):
            pytest.skip(f"needs {tool}: run `tools/setup full` on Debian")


def make_tap(namespace, number):
    namespace.run(f"ip tuntap add tap{number} mode tap")
    return f"tap{number}"


class Guest:
    """Boots in `namespace`, and lasts for a `with`. Call `finish` before all else."""

    def __init__(self, namespace, console, kernel_options, arguments):
        require(guests.QEMU, "cpio", "kmod", "apt-get")
        self.console = console
        self.output = b""
        self.process = subprocess.Popen(
            [*namespace.prefix, *guests.command(console, "stdio", kernel_options, arguments)],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)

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
        deadline = time.monotonic() + guests.PATIENCE_S
        while not (end := guests.END.search(self.output)):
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
