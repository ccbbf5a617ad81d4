"""A stand-in for roceswd's control socket, and a way to run rocesw against it."""

import json
import os
import socketserver
import subprocess
import threading
from collections.abc import Iterator

from conftest import program

PATIENCE_S = 60


def line(status, **fields):
    return json.dumps({"version": 1, "status": status, **fields}).encode() + b"\n"


class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        request = json.loads(self.rfile.readline())
        assert request["version"] == 1
        self.server.requests.append(request["words"])
        reply = self.server.replies.get(" ".join(request["words"]), {})
        if isinstance(reply, Iterator):
            reply = next(reply)
        if reply is None:
            self.rfile.read()
        else:
            self.wfile.write(reply if isinstance(reply, bytes) else line("ok", result=reply))


class MockSwitch(socketserver.ThreadingUnixStreamServer):
    """`replies` maps a command to a result, raw bytes, None for silence, or an iterator of them."""

    daemon_threads = True

    def __init__(self, folder):
        self.path = str(folder / "mock.sock")
        self.replies = {}
        self.requests = []
        # No test may find a real switch, or the user's history.
        self.environment = {
            **os.environ,
            "ROCESW_SOCKET": self.path,
            "ROCESW_SOCKET_DIR": str(folder),
            "HOME": str(folder),
            "LC_ALL": "C.UTF-8",
            "TERM": "dumb",
        }
        super().__init__(self.path, Handler)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def run(self, *arguments, stdin="", stdout=subprocess.PIPE, **variables):
        return subprocess.run(
            [program("rocesw"), *arguments], input=stdin, stdout=stdout, stderr=subprocess.PIPE,
            env={**self.environment, **variables}, encoding="utf-8", timeout=PATIENCE_S,
        )

    def show(self, noun, value, *options):
        """What people see of one result."""
        self.replies[f"show {noun}"] = {noun: value}
        done = self.run("show", noun, *options)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout
