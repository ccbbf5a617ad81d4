"""Builds a fabric with tools/testbed, and looks into its switches."""

import contextlib
import json
import os
import shlex
import subprocess
import uuid
from pathlib import Path

import pytest

from conftest import BUILD, ROOT, program
from probe import Namespace, eventually

EXAMPLES = ROOT / "conf/testbed"
TRAFFIC = shlex.join(["--config", str(EXAMPLES / "traffic.ini")])

needs_frr = pytest.mark.skipif(not Path("/usr/lib/frr/bgpd").exists(),
                               reason="needs FRR: run `tools/setup full`")


class Fabric:
    """A testbed with a name of its own. Leaving its `with` checks that nothing remains."""

    def __enter__(self):
        with Namespace():  # which skips the test where none can be made
            pass
        self.name = f"test{uuid.uuid4().hex[:8]}"
        self.folder = Path("/run/rocesw-testbed") / self.name
        return self

    def __exit__(self, *_):
        assert self.do("down").returncode == 0
        assert self.remains() == []

    def do(self, *words):
        return subprocess.run([ROOT / "tools/testbed", "--name", self.name, *words], text=True,
                              capture_output=True, env={**os.environ, "ROCESW_BUILD": str(BUILD)},
                              timeout=600)

    def up(self, example):
        result = self.do("up", example)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def remains(self):
        found = [*Path("/run/netns").glob(f"{self.name}-*"), *self.folder.parent.glob(self.name)]
        for path in Path("/proc").glob("[0-9]*/cmdline"):
            with contextlib.suppress(OSError):
                found += [path] * (str(self.folder).encode() in path.read_bytes())
        return found

    def node(self, name):
        return Namespace(f"{self.name}-{name}")

    def cli(self, node, *words):
        return subprocess.check_output([program("rocesw"), "--json", "--socket",
                                        self.folder / node / "switch.sock", *words])

    def show(self, node, noun):
        return json.loads(self.cli(node, "show", noun))[noun]

    def sent(self, node, port):
        """The bytes that have left on RoCE's priority."""
        return sum(queue["tx_bytes"] for queue in self.show(node, "queues")
                   if (queue["port"], queue["priority"]) == (port, 3))

    def await_paths(self, count):
        """Until each leaf has this many live paths to the other's rack, on IPv4 and IPv6."""
        for leaf, rack in ("leaf1", 2), ("leaf2", 1):
            eventually(lambda: [path["prefix"] for path in self.show(leaf, "paths")
                                if path["state"] == "up"],
                       lambda prefixes: prefixes.count(f"10.0.{rack}.0/24") == count
                       == prefixes.count(f"fd00:{rack}::/64"))

    def set_link(self, node, interface, state):
        subprocess.run([*self.node(node).prefix, "ip", "link", "set", interface, state], check=True)

    def charges(self, node):
        """Every occupancy that is not zero."""
        buffer = self.show(node, "buffer")
        rows = [buffer, *buffer["groups"], *self.show(node, "queues")]
        return [(row.get("port"), key, value) for row in rows for key, value in row.items()
                if value and ("used" in key or "queued" in key)]
