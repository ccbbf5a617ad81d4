"""Starts roceswd and its peers on the same ports and frames, for the benchmark."""

import contextlib
import json
import os
import re
import socket
import subprocess
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, ContextManager, Iterator, Optional

import live
from bench_loads import CPUS, Load, mac, switch_file

OVS = "/usr/lib/openvswitch-switch-dpdk/ovs-vswitchd-dpdk"
OVS_SCHEMA = "/usr/share/openvswitch/vswitch.ovsschema"
BUFFER_BYTES = 4352


@dataclass
class Running:
    pid: int
    frames: Callable[[], int]  # sent so far
    client: Optional["Client"] = None


class Client:
    """One connection to a switch, which is quicker to ask than a new `rocesw` each time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(live.PATIENCE_S)
            connection.connect(str(path))
            self.stream = connection.makefile("rwb")

    def ask(self, *words: str) -> bytes:
        """The last line of the reply."""
        self.stream.write(json.dumps({"version": 1, "words": words}).encode() + b"\n")
        self.stream.flush()
        while b'"more"' in (line := self.stream.readline())[-20:]:
            pass
        if b'"ok"' not in line[-20:]:
            raise live.Failure(f"{' '.join(words)}: {line.decode()}")
        return line

    def show(self, noun: str) -> Any:
        return json.loads(self.ask("show", noun))["result"][noun]


def check_everything_ran(switch: live.Switch, load: Load) -> None:
    """A figure counts only if each frame was forwarded, tracked, charged, queued and shaped."""
    paths, ports = switch.show("paths"), switch.show("ports")
    queues = [row for row in switch.show("queues") if row["peak_bytes"]]
    facts = {
        "no frame was dropped": not switch.show("drops"),
        "every QP was tracked": not any(row["untracked_packets"] for row in switch.show("workers")),
        "QPs had a choice of paths": load.vlans or (len(paths) > 1
                                                    and any(row["qps"] for row in paths)),
        "only the first frames were flooded": all(row["flooded_packets"] < 1000 for row in ports),
        "the mix used three queues of each uplink":
            not load.mixed or len(queues) >= 3 * load.uplinks,
        "frames passed a lossless queue": any(row["lossless"] for row in queues),
        "frames were charged": switch.show("buffer")["peak_bytes"],
    }
    for fact, holds in facts.items():
        if not holds:
            raise live.Failure(f"the run does not count: it is not true that {fact}")


@contextlib.contextmanager
def rocesw(folder: Path, load: Load, program: str = live.ROCESWD) -> Iterator[Running]:
    with live.Switch(folder, load.settings, [switch_file(folder, load)], program=program) as switch:
        client = Client(switch.socket)
        with client.stream:
            yield Running(switch.process.pid, lambda: int(client.show("switch")["sent_packets"]),
                          client)
        check_everything_ran(switch, load)


@contextlib.contextmanager
def started(command: list[str], folder: Path, **options: Any) -> Iterator["subprocess.Popen[str]"]:
    places = dict.fromkeys(["RUNTIME_DIRECTORY", "OVS_RUNDIR", "OVS_DBDIR", "OVS_LOGDIR",
                            "OVS_SYSCONFDIR"], str(folder))
    try:
        process = subprocess.Popen(command, env={**os.environ, **places}, text=True, **options)
    except OSError as error:
        raise live.Failure(f"{command[0]}: {error.strerror}") from error
    with process:
        try:
            yield process
        finally:
            process.kill()


def memory_mib(load: Load, buffers: int) -> str:
    return str(256 + buffers // 150 + 16 * load.pairs)


@contextlib.contextmanager
def testpmd(folder: Path, load: Load) -> Iterator[Running]:
    buffers = load.qps + 8192
    devices = [word for device in load.devices(folder) for word in ("--vdev", device)]
    command = ["stdbuf", "-oL", "dpdk-testpmd", f"--lcores=0@{CPUS[0]},1@{CPUS[-1]}", "--no-huge",
               "-m", memory_mib(load, buffers), "--no-pci", "--no-shconf", "--no-telemetry",
               *devices, "--", "--interactive", "--auto-start", "--forward-mode=mac",
               "--no-flush-rx", f"--total-num-mbufs={buffers}", f"--mbuf-size={BUFFER_BYTES}",
               "--no-mlockall", "--disable-link-check"]
    with started(command, folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                 stderr=subprocess.STDOUT) as process:

        def frames() -> int:
            assert process.stdin and process.stdout
            with contextlib.suppress(BrokenPipeError):
                print("show port stats all", file=process.stdin, flush=True)
            said = ""
            guard = threading.Timer(live.PATIENCE_S, process.kill)
            guard.start()
            try:
                for line in process.stdout:
                    said += line
                    if len(counts := re.findall(r"TX-packets: (\d+)", said)) == 2 * load.pairs:
                        return sum(map(int, counts))
            finally:
                guard.cancel()
            raise live.Failure(f"dpdk-testpmd stopped:\n{said}")

        frames()
        yield Running(process.pid, frames)


def await_file(path: Path, process: "subprocess.Popen[str]") -> None:
    deadline = time.monotonic() + live.PATIENCE_S
    while not path.exists():
        if process.poll() is not None or time.monotonic() > deadline:
            raise live.Failure(f"{process.args!r} did not start")
        time.sleep(0.01)


def ovs_flows(load: Load) -> str:
    """To route, a flow matches a prefix, rewrites both MACs and any tag, and lowers the TTL."""
    if not load.routed:
        return "actions=normal\n"
    ways = [(1, 2), (2, 1)] if load.vlans else [(2 * n + 1, 2 * n + 2) for n in range(load.pairs)]
    match = "ipv6,ipv6_dst" if load.ipv6 else "ip,nw_dst"
    return "".join(
        f"in_port={port},{match}={load.address(to, 0, True)},actions=mod_dl_src:{mac(to, 1)},"
        f"mod_dl_dst:{mac(to, 2)},{f'mod_vlan_vid:{load.vlans[to - 1]},' if load.vlans else ''}"
        f"dec_ttl,output:{to}\n" for port, to in ways)


@contextlib.contextmanager
def ovs(folder: Path, load: Load) -> Iterator[Running]:
    """Its own database and daemon."""
    database, control = f"unix:{folder}/db.sock", folder / "switch.ctl"
    vsctl = ["ovs-vsctl", f"--db={database}", f"--timeout={live.PATIENCE_S}"]
    quiet = {"stdin": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    eal = (f"--no-huge --legacy-mem -m {memory_mib(load, max(2 * load.qps, 131072))} --no-pci "
           "--no-shconf --no-telemetry")
    ports = []
    for number, device in enumerate(load.devices(folder)):
        ports += ["--", "add-port", "bench", f"p{number}", "--", "set", "interface", f"p{number}",
                  "type=dpdk", f'options:dpdk-devargs="{device}"', f"ofport_request={number + 1}",
                  f"mtu_request={max(load.frame_bytes, 1500)}"]
    (folder / "flows").write_text(ovs_flows(load))

    def frames() -> int:
        said = live.output_of(["ovs-appctl", "-t", str(control), "dpctl/show", "-s"])
        return sum(map(int, re.findall(r"TX packets:(\d+)", said)))

    live.output_of(["ovsdb-tool", "create", f"{folder}/db", OVS_SCHEMA])
    with started(["ovsdb-server", f"{folder}/db", f"--remote=p{database}"], folder,
                 **quiet) as server:
        await_file(folder / "db.sock", server)
        live.output_of([*vsctl, "--no-wait", "init", "--", "set", "Open_vSwitch", ".",
                        "other_config:dpdk-init=true", f'other_config:dpdk-extra="{eal}"',
                        f"other_config:dpdk-lcore-mask={1 << CPUS[0]:#x}",
                        f"other_config:pmd-cpu-mask={1 << CPUS[-1]:#x}"])
        # Its bridge makes a tap, which must not appear on the machine's own network.
        with started(["unshare", "--net", *["--map-root-user"] * (os.geteuid() != 0), OVS, database,
                      f"--unixctl={control}", f"--log-file={folder}/ovs.log", "--disable-system"],
                     folder, **quiet) as process:
            await_file(control, process)
            live.output_of([*vsctl, "add-br", "bench", "--", "set", "bridge", "bench",
                            "datapath_type=netdev", "fail_mode=secure", *ports])
            if failure := live.output_of([*vsctl, "--bare", "--columns=error", "list",
                                          "interface"]).strip():
                raise live.Failure(f"OVS: {failure}")
            live.output_of(["ovs-ofctl", "add-flows", f"unix:{folder}/bench.mgmt",
                            str(folder / "flows")])
            yield Running(process.pid, frames)


Starter = Callable[[Path, Load], ContextManager[Running]]
PROGRAMS: dict[str, Starter] = {"rocesw": rocesw, "testpmd": testpmd, "ovs": ovs}
