"""Builds a fabric of switches, FRR, hosts and Soft-RoCE guests on this machine."""

import argparse
import fcntl
import itertools
import json
import os
import shlex
import shutil
import signal
import sys
import time
from pathlib import Path
from typing import Any, Callable

import guests
import live
import testbed_guests
import testbed_wiring
from testbed_state import RUN, State
from testbed_wiring import EXAMPLES, Wiring

FRR = Path("/usr/lib/frr")
MTU = "4200"


def wait_for(state: State, what: str, is_ready: Callable[[], object],
             patience_s: int = live.PATIENCE_S) -> None:
    """`is_ready` may also fail. Gives up at once if one of our programs ends."""
    deadline = time.monotonic() + patience_s
    while True:
        cause = ""
        try:
            if is_ready():
                return
        except live.Failure as failure:
            cause = f": {failure}"
        for process in state.ended():
            log = state.log_of(process["node"], process["program"]).read_text(errors="replace")
            raise live.Failure(f"{process['program']} of {process['node']} ended:\n{log.strip()}")
        if time.monotonic() > deadline:
            raise live.Failure(f"waited {patience_s} s for {what}{cause}")
        time.sleep(0.1)


def cli(state: State, node: str) -> list[str]:
    return [live.ROCESW, "--socket", str(state.folder / node / "switch.sock")]


def vtysh(state: State, node: str) -> list[str]:
    """With a folder of its own, so that `write` leaves the machine's /etc/frr alone."""
    folder = str(state.folder / node / "frr")
    return ["vtysh", "--vty_socket", folder, "--config_dir", folder]


def lay_cables(state: State, wiring: Wiring) -> None:
    for node in wiring.nodes():
        (state.folder / node).mkdir()
        if node not in wiring.guests:
            state.add_namespace(node)
            live.output_of([*state.inside(node), "ip", "link", "set", "lo", "up"])
    for switch, tap in map(wiring.far_end, wiring.guests):
        live.output_of([*state.inside(switch), "ip", "tuntap", "add", "name", tap, "mode", "tap"])
    for cable in wiring.cables:
        if any(node in wiring.guests for node, _ in cable):
            continue
        near, far = (["name", interface, "netns", state.namespace(node), "mtu", MTU]
                     for node, interface in cable)
        live.output_of([*state.inside(cable[0][0]), "ip", "link", "add", *near,
                        "type", "veth", "peer", *far])
        for node, interface in cable:
            live.output_of([*state.inside(node), "ethtool", "-K", interface,
                            "tx", "off", "tso", "off", "gso", "off"])
            if node not in wiring.nodes_with(".ini"):  # a switch first silences the kernel there
                live.output_of([*state.inside(node), "ip", "link", "set", interface, "up"])
    for name, host in wiring.hosts.items():
        ip = [*state.inside(name), "ip"]
        for address in host.addresses:
            live.output_of([*ip, "address", "add", address, "dev", host.interface,
                            *["nodad"] * (":" in address)])
        for gateway in host.gateways:
            live.output_of([*ip, "route", "add", "default", "via", gateway])


def start_switch(state: State, wiring: Wiring, node: str) -> None:
    place = state.folder / node / "place.ini"
    place.write_text(f"[switch]\nsocket = {cli(state, node)[-1]}\n"
                     f"netns = {state.namespace(node)}\n")
    state.start(node, [live.ROCESWD, "--config", str(wiring.folder / f"{node}.ini"),
                       "--config", str(EXAMPLES / "small.ini"), "--config", str(place)])
    wait_for(state, f"{node} to start",
             lambda: " is ready at " in state.log_of(node, "roceswd").read_text())
    (state.sockets / f"{node}.sock").symlink_to(cli(state, node)[-1])


def start_frr(state: State, wiring: Wiring, node: str) -> None:
    folder = state.folder / node / "frr"
    folder.mkdir()
    shutil.chown(folder, "frr", "frr")
    (folder / "vtysh.conf").write_text(f"service integrated-vtysh-config\nhostname {node}\n")
    for daemon in "zebra", "bgpd":
        state.start(node, [str(FRR / daemon), "--config_file", os.devnull, "--vty_port", "0",
                           "--profile", "datacenter", "--log", "stdout", "--limit-fds", "4096",
                           "--vty_socket", str(folder), "--socket", str(folder / "zserv.api"),
                           "--pid_file", str(folder / f"{daemon}.pid")])
        wait_for(state, f"{daemon} of {node}", (folder / f"{daemon}.vty").exists)
    live.output_of([*vtysh(state, node), "-f", str(wiring.folder / f"{node}.frr")])


def bgp_sessions(state: State, node: str) -> list[bool]:
    """Whether each is established."""
    families = json.loads(live.output_of([*vtysh(state, node), "-c", "show bgp summary json"]))
    return [peer["state"] == "Established"
            for family in families.values() for peer in family.get("peers", {}).values()]


def await_routes(state: State, wiring: Wiring) -> None:
    for node in wiring.nodes_with(".frr"):
        wait_for(state, f"the BGP sessions of {node}", lambda: all(bgp_sessions(state, node)))
    for (name, host), (_, other) in itertools.permutations(
            (wiring.hosts | wiring.guests).items(), 2):
        for address in (each.split("/")[0] for each in other.addresses):
            if any((":" in own) == (":" in address) for own in host.addresses):
                wait_for(state, f"{name} to reach {address}",
                         lambda: ping(state, wiring, name, address))


def ping(state: State, wiring: Wiring, node: str, address: str) -> str:
    command = ["ping", "-c", "1", "-W", "1", address]
    if node in wiring.guests:
        return testbed_guests.output_of(state, node, shlex.join(command))
    return live.output_of([*state.inside(node), *command])


def start_guests(state: State, wiring: Wiring) -> None:
    for node in wiring.guests:
        testbed_guests.start(state, wiring, node)
    for node, guest in wiring.guests.items():
        wait_for(state, f"{node} to boot", lambda: testbed_guests.has_booted(state, node),
                 guests.PATIENCE_S)
        testbed_guests.output_of(state, node, guests.addressing(guest.addresses, guest.gateways))


def directions(state: State, wiring: Wiring) -> str:
    addresses = [host.addresses[0].split("/")[0] for host in wiring.hosts.values()]
    testbed = str(live.ROOT / "tools/testbed")
    parts: dict[str, list[list[str]]] = {
        "All switches (add a command, such as `show routes` or `why`, or get a shell)":
            [[live.ROCESW, "--socket", str(state.sockets)]],
        "One switch": [cli(state, node) for node in wiring.nodes_with(".ini")],
        "Their FRR": [vtysh(state, node) for node in wiring.nodes_with(".frr")],
        "The Linux hosts": [[*state.inside(name), "ping", addresses[number - 1]]
                            for number, name in enumerate(wiring.hosts)],
        "RoCE traffic": [[*state.inside("gen"), live.GENERATOR, "--config", str(file)]
                         for file in (wiring.folder / "traffic.ini", EXAMPLES / "traffic.ini")
                         if file.exists() and "gen" in wiring.nodes()][:1],
        "The guests": [[testbed, "--name", state.name, "run", node, "ibv_devinfo"]
                       for node in wiring.guests],
        "To take it down": [[testbed, "down", "--name", state.name]],
    }
    return "".join(f"\n{title}:\n" + "".join(f"  {shlex.join(line)}\n" for line in lines)
                   for title, lines in parts.items() if lines) + f"\nLogs are in {state.folder}."


def up(state: State, example: str) -> int:
    wiring = testbed_wiring.read(example)
    if state.folder.exists():
        raise live.Failure(f"{state.name} is up already; `tools/testbed down` removes it, and "
                           "--name makes a second")
    if wiring.nodes_with(".frr") and not (FRR / "bgpd").exists():
        raise live.Failure(f"there is no {FRR / 'bgpd'}: install FRR")
    state.sockets.mkdir(parents=True)
    try:
        state.made.update(example=example, directions=directions(state, wiring))
        lay_cables(state, wiring)
        for node in wiring.nodes_with(".ini"):
            start_switch(state, wiring, node)
        for node in wiring.nodes_with(".frr"):
            start_frr(state, wiring, node)
        start_guests(state, wiring)
        await_routes(state, wiring)
        for node, command in testbed_guests.perftest(wiring):
            if report := testbed_guests.output_of(state, node, command):
                print(f"{node}# {command}\n{report}")
    except BaseException:
        for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
            signal.signal(number, signal.SIG_IGN)
        state.remove()
        raise
    return status(state)


def health(state: State, process: dict[str, Any]) -> tuple[bool, str]:
    node = process["node"]
    if process in state.ended():
        return False, "ended"
    try:
        if process["program"] == "bgpd":
            parts, kind = bgp_sessions(state, node), "sessions"
        elif process["program"] == "roceswd":
            ports = json.loads(live.output_of([*cli(state, node), "--json", "show", "ports"]))
            parts, kind = [port["link"] == "up" for port in ports["ports"]], "links"
        else:
            return True, "running"
    except live.Failure:
        return False, "not answering"
    return True, f"{sum(parts)} of {len(parts)} {kind} up"


def status(state: State) -> int:
    if not state.folder.exists():
        print(f"{state.name} is down.")
        return 1
    processes = sorted(state.made["processes"], key=lambda process: str(process["node"]))
    findings = [health(state, process) for process in processes]
    print(f"{state.name} is up: {state.made['example']}\n")
    live.print_table([["node", "program", "pid", "state"],
                      *([each["node"], each["program"], str(each["pid"]), text]
                        for each, (_, text) in zip(processes, findings))])
    print(state.made.get("directions", ""))
    return 0 if findings and all(is_well for is_well, _ in findings) else 1


def split_command(words: list[str]) -> tuple[list[str], list[str]]:
    """All that follows `run GUEST` is the guest's, flags too."""
    at = 2 if words[:1] == ["--name"] else int("".join(words[:1]).startswith("--name="))
    return (words[:at + 2], words[at + 2:]) if words[at:at + 1] == ["run"] else (words, [])


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/testbed", description=__doc__)
    parser.add_argument("action", choices=["up", "down", "status", "run"])
    parser.add_argument("subject", nargs="?", help="for up: leaf-spine, which is the default, "
                        "two-leaves, unnumbered, soft-roce, or a folder like those in "
                        "conf/testbed; for run: a guest, followed by a command for its shell")
    parser.add_argument("--name", default="rocesw",
                        help="of this testbed, and the prefix of its namespaces")
    words, command = split_command(sys.argv[1:])
    options = parser.parse_intermixed_args(words)
    if options.subject and options.action not in ("up", "run"):
        parser.error("only `up` takes an example")
    if options.action == "run" and not command:
        parser.error("`run` takes a guest and a command")
    if not testbed_wiring.NAME.fullmatch(options.name):
        parser.error("--name takes at most 15 letters, digits, - and _")
    if os.geteuid():
        raise live.Failure("needs root, for network namespaces")

    if options.action == "run":
        return testbed_guests.run(State(options.name), options.subject, " ".join(command),
                                  sys.stdout.buffer)
    os.umask(0o022)  # FRR runs as its own user
    os.environ["VTYSH_HISTFILE"] = os.devnull
    RUN.mkdir(exist_ok=True)
    fcntl.flock(os.open(RUN, os.O_RDONLY), fcntl.LOCK_EX)
    state = State(options.name)
    if options.action == "up":
        return up(state, options.subject or "leaf-spine")
    if options.action == "status":
        return status(state)
    if state.folder.exists():
        state.remove()
    print(f"{state.name} is down.")
    return 0


if __name__ == "__main__":
    live.run_main("testbed", main)
