"""Runs the project's programs for the demo, the benchmark and the tests."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, Callable, Iterator, Sequence

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("ROCESW_BUILD") or ROOT / "build").resolve()
ROCESWD = str(BUILD / "control/roceswd")
ROCESW = str(BUILD / "tools/cli/rocesw")
GENERATOR = str(BUILD / "tools/gen/rocesw-gen")
LAB = str(BUILD / "tools/lab/rocesw-lab")
PATIENCE_S = 60


class Failure(Exception):
    """Something that the user should read in one line, not as a traceback."""


def output_of(command: Sequence[str]) -> str:
    try:
        result = subprocess.run(command, text=True, capture_output=True, stdin=subprocess.DEVNULL)
    except OSError as error:
        raise Failure(f"{command[0]}: {error.strerror}") from error
    if result.returncode:
        raise Failure(f"{' '.join(command)}: {result.stderr.strip()}")
    return result.stdout


def end(process: "subprocess.Popen[Any]") -> int:
    """Asks a process to stop, kills it if it does not, and returns its status."""
    process.terminate()
    try:
        return process.wait(PATIENCE_S)
    except subprocess.TimeoutExpired:
        process.kill()
        return process.wait()


def wait_until(holds: Callable[[], object], pause_s: float = 0.01) -> bool:
    """False if patience ran out first."""
    deadline = time.monotonic() + PATIENCE_S
    while not holds():
        if time.monotonic() > deadline:
            return False
        time.sleep(pause_s)
    return True


def request(*words: str) -> bytes:
    """A command, as it goes over the control socket."""
    return json.dumps({"version": 1, "words": words}).encode() + b"\n"


def offer(client: socket.socket, data: bytes) -> None:
    """Sends as much as the other end will take."""
    client.settimeout(0.02)
    with contextlib.suppress(TimeoutError, ConnectionError):
        client.sendall(data)
    client.settimeout(PATIENCE_S)


class Switch:
    """A roceswd that runs for a `with`. `settings` is laid over `files`."""

    def __init__(self, folder: Path, settings: str, files: Sequence[Path] = (),
                 prefix: Sequence[str] = (), program: str = ROCESWD) -> None:
        self.socket = folder / "switch.sock"
        self.log = folder / "switch.log"
        (folder / "switch.ini").write_text(settings)
        (folder / "socket.ini").write_text(f'[switch]\nsocket = "{self.socket}"\n')
        self.command = [*prefix, program]
        for file in (*files, folder / "switch.ini", folder / "socket.ini"):
            self.command += ["--config", str(file)]

    def __enter__(self) -> "Switch":
        with self.log.open("w") as log:
            self.process = subprocess.Popen(self.command, stdin=subprocess.DEVNULL, stderr=log)
        try:
            wait_until(lambda: self.is_ready() or self.process.poll() is not None)
            if not self.is_ready():
                raise Failure(f"roceswd did not start:\n{self.log.read_text().strip()}")
        except BaseException:
            end(self.process)
            raise
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if self.process.returncode is None and end(self.process) and not failure:
            raise Failure(f"roceswd failed:\n{self.log.read_text().strip()}")

    def is_ready(self) -> bool:
        return " is ready at " in self.log.read_text()

    def cli(self, *words: str) -> list[str]:
        return [ROCESW, "--socket", str(self.socket), *words]

    def run(self, *words: str) -> str:
        return output_of(self.cli(*words))

    def descriptors(self) -> int:
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))

    def show(self, noun: str, *port: str) -> Any:
        return json.loads(self.run("--json", "show", noun, *port))[noun]


def connect(path: Path | str, kind: int = socket.SOCK_STREAM) -> socket.socket:
    client = socket.socket(socket.AF_UNIX, kind)
    try:
        client.connect(str(path))
    except OSError:
        client.close()
        raise
    client.settimeout(PATIENCE_S)
    return client


@contextlib.contextmanager
def namespace() -> Iterator[list[str]]:
    """A network namespace of our own; yields the words that run a command in it."""
    name = f"rocesw-{os.getpid()}"
    output_of(["ip", "netns", "add", name])
    try:
        yield ["ip", "netns", "exec", name]
    finally:
        output_of(["ip", "netns", "delete", name])


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """The first column is aligned left and the others right."""
    widths = [max(map(len, column)) for column in zip(*rows)]
    for first, *rest in rows:
        cells = (cell.rjust(width) for cell, width in zip(rest, widths[1:]))
        print("   ".join([first.ljust(widths[0]), *cells]).rstrip())


def run_main(name: str, main: Callable[[], int]) -> None:
    """Makes SIGTERM and SIGHUP unwind as Ctrl-C does, so that no program is left running."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        sys.exit(main())
    except Failure as failure:
        sys.exit(f"{name}: {failure}")
    except KeyboardInterrupt:
        sys.exit(130)
