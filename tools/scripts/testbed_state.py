"""What a testbed has made, kept on disk so that a later run removes that and nothing else."""

import contextlib
import json
import os
import select
import shutil
import signal
import subprocess
from pathlib import Path
from typing import Any, Optional, Sequence

import live

RUN = Path("/run/rocesw-testbed")
GRACE_S = 10


def birth_of(pid: int) -> Optional[str]:
    """Tells a process from a later one with its number. None if it has ended."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None
    return None if fields[0] == "Z" else fields[19]


def namespace_identity(name: str) -> Optional[list[int]]:
    try:
        status = os.stat(f"/run/netns/{name}")
    except OSError:
        return None
    return [status.st_ino, status.st_ctime_ns]


def stop(process: dict[str, Any]) -> None:
    with contextlib.suppress(ProcessLookupError), contextlib.ExitStack() as stack:
        handle = os.pidfd_open(process["pid"])
        stack.callback(os.close, handle)
        if birth_of(process["pid"]) != process["birth"]:
            return
        for number in signal.SIGTERM, signal.SIGKILL:
            signal.pidfd_send_signal(handle, number)
            if select.select([handle], [], [], GRACE_S)[0]:
                return


class State:
    def __init__(self, name: str) -> None:
        self.name = name
        self.folder = RUN / name
        self.sockets = self.folder / "sockets.d"  # no node's name has a dot
        self.file = self.folder / "state.json"
        self.made: dict[str, Any] = {"example": "", "namespaces": {}, "processes": []}
        if self.file.exists():
            self.made = json.loads(self.file.read_text())

    def save(self) -> None:
        draft = self.file.with_suffix(".new")
        draft.write_text(json.dumps(self.made))
        draft.replace(self.file)

    def namespace(self, node: str) -> str:
        return f"{self.name}-{node}"

    def inside(self, node: str) -> list[str]:
        return ["ip", "netns", "exec", self.namespace(node)]

    def add_namespace(self, node: str) -> None:
        name = self.namespace(node)
        if namespace_identity(name):
            raise live.Failure(f"the network namespace {name} exists already; --name gives the "
                               "testbed another prefix")
        try:
            live.output_of(["ip", "netns", "add", name])
        finally:
            self.made["namespaces"][name] = namespace_identity(name)
            self.save()

    def log_of(self, node: str, program: str) -> Path:
        return self.folder / node / f"{program}.log"

    def start(self, node: str, command: Sequence[str], place: Optional[str] = None) -> None:
        """In the namespace of `place`, if that is not the node's own."""
        program = Path(command[0]).name
        with self.log_of(node, program).open("w") as log:
            pid = subprocess.Popen([*self.inside(place or node), *command], stdout=log, stderr=log,
                                   stdin=subprocess.DEVNULL, cwd="/", start_new_session=True).pid
        self.made["processes"].append(
            {"node": node, "program": program, "pid": pid, "birth": birth_of(pid) or "ended"})
        self.save()

    def ended(self) -> list[dict[str, Any]]:
        return [each for each in self.made["processes"] if birth_of(each["pid"]) != each["birth"]]

    def remove(self) -> None:
        for process in reversed(self.made["processes"]):
            stop(process)
        for name, identity in self.made["namespaces"].items():
            if identity and namespace_identity(name) == identity:
                live.output_of(["ip", "netns", "delete", name])
        shutil.rmtree(self.folder)
