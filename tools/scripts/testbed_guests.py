"""A testbed's Soft-RoCE guests: starts them, and runs commands in them."""

import io
import os
import socket
from pathlib import Path
from typing import BinaryIO

import guests
import live
from testbed_state import State
from testbed_wiring import Wiring

MOST_COMMAND_BYTES = 4000  # a terminal's input queue holds 4096
# Emulated guests stall, so the ACK timeout is a second. Traffic class 106 is DSCP 26 with ECT.
PERFTEST = "ib_write_bw -F -u 18 --tclass 106 -m 4096 -n 200"


def shell_of(state: State, node: str) -> Path:
    return state.folder / node / "shell.sock"


def start(state: State, wiring: Wiring, node: str) -> None:
    """QEMU runs in the switch's namespace, where its tap is."""
    switch, tap = wiring.far_end(node)
    state.start(node, guests.command(
        state.log_of(node, "console"), f"unix:{shell_of(state, node)},server=on,wait=off",
        "guest=soft-roce", guests.soft_roce_arguments(tap, list(wiring.guests).index(node) + 1)),
        place=switch)


def has_booted(state: State, node: str) -> bool:
    console = state.log_of(node, "console")
    return console.exists() and b"The shell is ready" in console.read_bytes()


def relay(lines: BinaryIO, output: BinaryIO) -> int:
    """Copies a command's output, less the newline that precedes its status."""
    newline = b""
    for line in lines:
        if end := guests.END.match(line):
            return int(end[1])
        output.write(newline + line[:-1])
        output.flush()
        newline = b"\n"
    raise live.Failure("the guest has ended")


def run(state: State, node: str, command: str, output: BinaryIO) -> int:
    """Returns the status. QEMU serves one client at a time, so a second command waits."""
    if "\n" in command or len(os.fsencode(command)) > MOST_COMMAND_BYTES:
        raise live.Failure(f"a command is one line of at most {MOST_COMMAND_BYTES} bytes")
    try:
        shell = live.connect(shell_of(state, node))
    except OSError as error:
        raise live.Failure(f"{state.name} has no running guest called {node}") from error
    shell.settimeout(None)
    with shell, shell.makefile("rb") as lines:
        await_turn(shell, lines)
        shell.sendall(os.fsencode(command) + b"\n")
        try:
            return relay(lines, output)
        except KeyboardInterrupt:
            shell.sendall(b"\x03")
            return relay(lines, output)


def await_turn(shell: socket.socket, lines: BinaryIO) -> None:
    """Passes over what a command prints whose client has gone."""
    token = os.urandom(8).hex().encode()
    shell.sendall(b"echo " + token + b"\n")
    any(token in line for line in lines)
    relay(lines, io.BytesIO())


def output_of(state: State, node: str, command: str) -> str:
    output = io.BytesIO()
    status = run(state, node, command, output)
    text = output.getvalue().decode(errors="replace")
    if status:
        raise live.Failure(f"in {node}, {command}: {text.strip()}")
    return text


def perftest(wiring: Wiring) -> list[tuple[str, str]]:
    """Guests and their commands, by which the first guest writes to the last."""
    if len(wiring.guests) < 2:
        return []
    client, *_, server = wiring.guests
    address = wiring.guests[server].addresses[0].split("/")[0]
    listen = f"timeout 300 {PERFTEST} >/tmp/server 2>&1 &"
    wait = "timeout 60 sh -c 'until netstat -ltn | grep -q :18515; do sleep 0.1; done'"
    return [] if ":" in address else [(server, f"{listen} {wait}"),
                                      (client, f"timeout 300 {PERFTEST} {address}")]
