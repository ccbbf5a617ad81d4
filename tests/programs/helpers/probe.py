"""Runs device_probe, the test program over the device layer, and makes namespaces for it."""

import contextlib
import ctypes
import json
import os
import socket
import subprocess
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from conftest import program

PATIENCE_S = 30
CLONE_NEWNET = 0x40000000
ETH_P_ALL = 3
ENDLESS = 10**12


def unique(prefix):
    return f"{prefix}-{uuid.uuid4().hex[:12]}"


def eventually(read, good=bool):
    """Polls `read` until its result is good, and returns that."""
    start = time.monotonic()
    while not good(value := read()):
        waited = time.monotonic() - start
        assert waited < PATIENCE_S, f"still {value}"
        time.sleep(min(0.002 + waited / 20, 0.02))  # a read often starts a process
    return value


def probe_command(ports, options, prefix=()):
    return [*prefix, program("device_probe"), *(f"{k}={v}" for k, v in options.items()), *ports]


def refusal(*ports, prefix=(), **options):
    """The one line with which the probe fails to start."""
    result = subprocess.run(probe_command(ports, options, prefix), input="", text=True,
                            capture_output=True, timeout=PATIENCE_S)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1), result
    return result.stderr


class Probe:
    """A running probe. Leaving its `with` checks that it stops cleanly and said nothing."""

    def __init__(self, *ports, prefix=(), **options):
        self.process = subprocess.Popen(probe_command(ports, options, prefix), text=True,
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                        stderr=subprocess.PIPE)

    def __enter__(self):
        self.ask()
        return self

    def __exit__(self, failure, *_):
        try:
            if not failure and self.process.returncode is None:
                assert self.stop() == ""
        finally:
            self.kill()

    def stop(self):
        """Returns what it wrote to stderr."""
        errors = self.process.communicate(timeout=PATIENCE_S)[1]
        assert self.process.returncode == 0, errors
        return errors

    def kill(self):
        if self.process.returncode is None:
            self.process.kill()
            self.process.communicate()

    def ask(self, command=""):
        with contextlib.suppress(BrokenPipeError):
            print(command, file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        assert line, f"exit {self.process.wait()}: {self.process.stderr.read()}"
        return json.loads(line)

    def send(self, count, size=0, port=0):
        self.ask(f"send {port} {count} {size}")

    def port(self, port=0):
        return self.ask()["ports"][port]

    def remarks(self):
        return "\n".join(self.ask()["remarks"])

    def until(self, port=0, **wanted):
        """Waits for the port to have exactly these values."""
        return eventually(lambda: self.port(port), lambda state: wanted.items() <= state.items())

    def until_more(self, key, port=0):
        before = self.port(port)[key]
        return eventually(lambda: self.port(port), lambda state: state[key] > before)

    def descriptors(self):
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))


class Namespace:
    """A network namespace that lasts for a `with`. Skips the test where none can be made."""

    def __init__(self, name=None):
        """One that exists already has a name, and needs no `with`."""
        self.name = name or unique("rocesw-test")
        self.prefix = ["ip", "netns", "exec", self.name]

    def __enter__(self):
        if subprocess.run(["ip", "netns", "add", self.name], capture_output=True).returncode:
            pytest.skip("needs root, to make a network namespace")
        return self

    def __exit__(self, *_):
        subprocess.run(["ip", "netns", "delete", self.name], check=True)

    def run(self, command):
        return subprocess.check_output([*self.prefix, *command.split()], text=True)

    def call(self, function, *arguments):
        """Calls a function on a thread that is in the namespace."""
        def inside():
            with open(f"/run/netns/{self.name}") as file:
                assert ctypes.CDLL(None).setns(file.fileno(), CLONE_NEWNET) == 0
            return function(*arguments)

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(inside).result()

    def socket(self, *arguments):
        made = self.call(socket.socket, *arguments)
        made.settimeout(PATIENCE_S)
        return made

    def raw_socket(self, interface):
        made = self.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
        made.bind((interface, ETH_P_ALL))
        return made
