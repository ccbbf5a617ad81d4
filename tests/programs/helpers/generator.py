"""Runs rocesw-gen."""

import contextlib
import json
import shlex
import subprocess

from conftest import program
from probe import PATIENCE_S, unique


def memif_pair():
    """Two ports that are cabled to each other."""
    socket = unique("/tmp/gen")
    return (f"net_memif0,role=server,id=0,socket={socket} "
            f"net_memif1,role=client,id=0,socket={socket}")


class Generator:
    """A run that is ended, if need be, with its `with`. `arguments` is split as by a shell."""

    def __init__(self, arguments, namespace=None):
        self.process = subprocess.Popen(
            [*(namespace.prefix if namespace else []), program("rocesw-gen"), "--json",
             "--idle", "sleep", *shlex.split(arguments)],
            stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with contextlib.closing(self.process.stdout), contextlib.closing(self.process.stderr):
            self.process.kill()
            self.process.wait()

    def await_start(self):
        said = ""
        while "started" not in (line := self.process.stderr.readline()):
            assert line, said
            said += line

    def report(self, status=0):
        output, errors = self.process.communicate(timeout=PATIENCE_S)
        assert self.process.returncode == status, errors
        assert "Sanitizer" not in errors and "runtime error" not in errors, errors
        report = json.loads(output)
        assert (report["error"] or "") in errors
        return report


def generate(arguments, namespace=None, status=0):
    with Generator(arguments, namespace) as generator:
        return generator.report(status)
