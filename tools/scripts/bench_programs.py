"""Starts roceswd and its peers on the same ports and frames, for the benchmark."""

import contextlib
import dataclasses
import json
import os
import re
import shutil
import socket
import subprocess
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, ContextManager, Iterator, Optional, Sequence

import live
from bench_loads import CPUS, Load, mac, switch_file

OVS = "/usr/lib/openvswitch-switch-dpdk/ovs-vswitchd-dpdk"
OVS_SCHEMA = "/usr/share/openvswitch/vswitch.ovsschema"
DPDK_EXAMPLES = Path("/usr/share/dpdk/examples")
BUFFER_BYTES = 4352
# With fewer, some of a case's programs would have them and some not.
HUGEPAGES_MIB = 8192


def free_hugepages_mib() -> int:
    found = dict(re.findall(r"^(HugePages_Free|Hugepagesize): +(\d+)",
                            Path("/proc/meminfo").read_text(), re.MULTILINE))
    return int(found.get("HugePages_Free", 0)) * int(found.get("Hugepagesize", 0)) >> 10


HAS_HUGEPAGES = free_hugepages_mib() >= HUGEPAGES_MIB
MEMORY = ["--in-memory"] if HAS_HUGEPAGES else ["--no-huge", "--legacy-mem", "--no-shconf"]


@dataclass
class Running:
    pid: int
    frames: Callable[[], int]  # sent so far
    client: Optional["Client"] = None
    others: Sequence[int] = ()  # processes that run only when this one does

    def send(self, number: int) -> None:
        for pid in self.pid, *self.others:
            os.kill(pid, number)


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
    drops = {row["reason"]: row["packets"] for row in switch.show("drops")}
    facts = {
        f"no frame was dropped: {drops}": not drops,
        "every QP was tracked": not any(row["untracked_packets"] for row in switch.show("workers")),
        "QPs had a choice of paths": load.vlans or (len(paths) > 1
                                                    and any(row["qps"] for row in paths)),
        "only the first frames were flooded": all(row["flooded_packets"] < 1000 for row in ports),
        "the mix used three queues of each uplink":
            not load.mixed or len(queues) >= 3 * load.uplinks,
        "frames passed a lossless queue": any(row["lossless"] for row in queues),
        "frames were charged": switch.show("buffer")["peak_bytes"],
        "the far leaf answered": not load.far_leaf or any(row["last_link_bps"] for row in paths),
        "QPs followed their reservation": not load.far_leaf or live.wait_until(lambda: any(
            row["reason"] == ("planned" if load.forecast else "booked")
            for row in switch.show("qps"))),
    }
    for fact, holds in facts.items():
        if not holds:
            raise live.Failure(f"the run does not count: it is not true that {fact}")


@contextlib.contextmanager
def rocesw(folder: Path, load: Load, program: str = live.ROCESWD) -> Iterator[Running]:
    with live.Switch(folder, load.settings, [switch_file(folder, load)], program=program) as switch:
        client = Client(switch.socket)
        if load.far_leaf:  # frames are dropped until its link is up
            live.wait_until(lambda: all(port["link"] == "up" for port in client.show("ports")))
            client.ask("clear")
        if load.forecast:
            client.ask("forecast", "add", "source=10.0.1.2", "destination=10.0.2.2", "bytes=1TB",
                       "start=0s", "duration=3600s")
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
    command = ["stdbuf", "-oL", "dpdk-testpmd", f"--lcores=0@{CPUS[0]},1@{CPUS[-1]}", *MEMORY,
               "-m", memory_mib(load, buffers), "--no-pci", "--no-telemetry",
               *devices, "--", "--interactive", "--auto-start", "--forward-mode=mac",
               "--no-flush-rx", f"--total-num-mbufs={buffers}", f"--mbuf-size={BUFFER_BYTES}",
               "--no-mlockall", "--disable-link-check", "--eth-peer=1,02:00:00:01:00:00"]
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


def l3fwd_program() -> Path:
    """Debian has only its source, in dpdk-doc. As it stands it asks every port to check checksums,
    which virtual ones cannot, and has no room for long frames."""
    folder = live.BUILD / "peers/l3fwd"
    program = folder / "build/l3fwd"
    if not program.exists():
        if not DPDK_EXAMPLES.is_dir():
            raise live.Failure(f"there is no {DPDK_EXAMPLES}: install dpdk-doc")
        for name in "l3fwd", "common":
            shutil.copytree(DPDK_EXAMPLES / name, folder.with_name(name), dirs_exist_ok=True)
        (folder / "virtual.h").write_text("#include <rte_ethdev.h>\n" + "".join(
            f"#undef {name}\n#define {name} {value}\n" for name, value in [
                ("RTE_ETH_RX_OFFLOAD_CHECKSUM", 0), ("RTE_MBUF_DEFAULT_BUF_SIZE", BUFFER_BYTES)]))
        live.output_of(["make", "-C", str(folder), "CC=cc -include virtual.h"])
    return program


@contextlib.contextmanager
def l3fwd(folder: Path, load: Load) -> Iterator[Running]:
    """It looks up the longest prefix, rewrites the MACs and lowers the TTL. It has no counters of
    its own, so DPDK's telemetry gives the ports'."""
    ports = range(2 * load.pairs)
    for version in 4, 6:
        family = dataclasses.replace(load, ipv6=version == 6)
        (folder / f"routes{version}").write_text("".join(
            f"R{family.address(port + 1, 0, True)} {port}\n" for port in ports))
    command = [str(l3fwd_program()), f"--lcores=0@{CPUS[-1]}", *MEMORY, "--no-pci", "-m",
               memory_mib(load, 8192 * len(ports)),
               *(word for device in load.devices(folder) for word in ("--vdev", device)), "--",
               "-p", f"{(1 << len(ports)) - 1:#x}", "--parse-ptype", "--no-numa", "--config",
               ",".join(f"({port},0,0)" for port in ports), "--eth-dest=1,02:00:00:01:00:00",
               *(f"--rule_ipv{version}={folder}/routes{version}" for version in (4, 6))]
    path = folder / "dpdk/rte/dpdk_telemetry.v2"
    with started(command, folder, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL,
                 stderr=subprocess.DEVNULL) as process:
        await_file(path, process)
        with live.connect(path, socket.SOCK_SEQPACKET) as telemetry:
            telemetry.recv(65536)

            def sent(port: int) -> int:
                telemetry.send(f"/ethdev/stats,{port}".encode())
                stats = json.loads(telemetry.recv(65536))["/ethdev/stats"]
                return int(stats["opackets"]) if stats else 0

            if not live.wait_until(lambda: sent(1)):
                raise live.Failure("l3fwd forwarded nothing")
            yield Running(process.pid, lambda: sum(map(sent, ports)))


def can_carry(peer: str, load: Load) -> bool:
    if peer == "l3fwd":  # it neither bridges nor tags, has a fixed pool, and polls 16 queues
        return not load.vlans and load.qps <= 4096 and load.pairs <= 8
    return peer != "ovs" or not load.far_leaf  # it forwarded nothing on memif ports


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
    ways = [(1, 2), (2, 1)] if load.vlans else [
        (2 * n + 1, 2 * to + 2) for n in range(load.pairs) for to in range(load.pairs)
        if to == n or load.crossed]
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
    eal = (f"{' '.join(MEMORY)} -m {memory_mib(load, max(2 * load.qps, 131072))} --no-pci "
           "--no-telemetry")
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
PROGRAMS: dict[str, Starter] = {"rocesw": rocesw, "testpmd": testpmd, "l3fwd": l3fwd, "ovs": ovs}
