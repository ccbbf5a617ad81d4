"""Has an installed Pktgen-DPDK replay RoCEv2 frames through the switch, and prints what came back.
With no --port it starts a switch of its own, and sends from one virtio-user port to another."""

import argparse
import ipaddress
import json
import os
import pty
import re
import select
import shlex
import shutil
import struct
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any, Optional

import live
from pcap import read_pcap

Port = tuple[str, Optional[Path]]

SCRIPT = Path(__file__).with_name("replay.lua")
PCI_ADDRESS = re.compile(r"([0-9a-f]{4}:)?[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]", re.IGNORECASE)
MICROSECOND_PCAP = (b"\xd4\xc3\xb2\xa1", b"\xa1\xb2\xc3\xd4")
# Pktgen cuts longer frames with no warning: the first without -j, the second with it.
PLAIN_FRAME_BYTES = 1514
JUMBO_FRAME_BYTES = 9230
PORT_MEMORY_MIB = 1600
COLUMNS = ["port", "tx_packets", "rx_packets", "rx_data_packets", "rx_bytes", "rx_missed"]

CAUSES = {
    r"Cannot set MTU": "its driver cannot set an MTU, as memif's cannot; use net_virtio_user, "
                       "against a net_vhost port of the switch",
    r"Did not find any ports|[Ff]ailed to (init|probe|connect)": "check each device, and that the "
                                                                 "switch is running",
    r"Cannot (create mbuf pool|allocate)": "give it more memory, with --eal '-m MIB'",
}

# Pktgen does not obey PFC, so the switch holds it back by not reading. Its latency probes have
# DSCP 0, and are to wait in the data's queue.
OWN_SWITCH = """
[switch]
idle = sleep
[port in]
device = "{0}"
pfc_send = backpressure
address = 10.0.1.1/24
mac = 02:00:00:00:01:01
[port out]
device = "{1}"
address = 10.0.2.1/24
[priority 3]
dscp = 0, 24-31
[neighbors]
10.0.2.2 = 02:00:00:00:02:02
"""
OWN_TRAFFIC = ["--set", "host h1 address=10.0.1.2/24 gateway_mac=02:00:00:00:01:01",
               "--set", "host h2 address=10.0.2.2/24", "--qps", "16"]


def virtio_cables(folder: Path) -> tuple[list[str], list[str]]:
    """The switch's two ends, and Pktgen's."""
    return ([f"net_vhost{n},iface={folder}/{n}.sock" for n in range(2)],
            [f"net_virtio_user{n},path={folder}/{n}.sock,queue_size=1024,speed=10000"
             for n in range(2)])


def longest_frame_bytes(file: Path) -> int:
    try:
        with file.open("rb") as stream:
            frames = read_pcap(file) if stream.read(4) in MICROSECOND_PCAP else []
    except OSError as error:
        raise live.Failure(f"{file}: {error.strerror}") from error
    except struct.error as error:
        raise live.Failure(f"{file} is cut short") from error
    longest = max(map(len, frames), default=0)
    if not longest:
        raise live.Failure(f"{file} has no frames that Pktgen can read; `editcap -F pcap` "
                           "converts pcapng and nanosecond files")
    if longest > JUMBO_FRAME_BYTES:
        raise live.Failure(f"{file} has a frame of {longest} bytes, and Pktgen sends at most "
                           f"{JUMBO_FRAME_BYTES}")
    return longest


def thread_maps(pktgen: str, ports: list[Port]) -> tuple[list[str], int]:
    """Pktgen's -m, and its threads with the main one. A sender that is held back does nothing else,
    so another thread receives. Before 24.05.5 all threads that send share one timer, and from then
    on a thread serves only one port."""
    release = re.search(rb"Pktgen (\d\d)\.(\d\d)\.(\d+)", Path(pktgen).read_bytes())
    if not release or tuple(map(int, release.groups())) < (24, 5, 5):
        return ["-m", f"[1:2].[0-{len(ports) - 1}]"], 3
    is_alone = len(ports) > 1 and sum(bool(file) for _, file in ports) == 1
    maps, threads = [], 1
    for number, (_, file) in enumerate(ports):
        has_two = bool(file) and not is_alone
        maps += ["-m", f"[{threads}:{threads + 1}].{number}" if has_two else f"{threads}.{number}"]
        threads += 1 + has_two
    return maps, threads


def pktgen_command(options: argparse.Namespace, ports: list[Port], folder: Path) -> list[str]:
    maps, threads = thread_maps(options.pktgen, ports)
    cpus = sorted(os.sched_getaffinity(0))
    lcores = (f"{n}@{cpus[n]}" if len(cpus) > threads else f"{n}@({','.join(map(str, cpus))})"
              for n in range(threads))
    has_nic = any(PCI_ADDRESS.match(device) for device, _ in ports)
    command = [options.pktgen, "--lcores", ",".join(lcores), "--no-telemetry", "--no-shconf"]
    if not has_nic:
        command += ["--no-huge", "--no-pci", "-m", str(PORT_MEMORY_MIB * len(ports) + 448)]
    for device, _ in ports:
        command += ["--allow" if PCI_ADDRESS.match(device) else "--vdev", device]
    command += [*shlex.split(options.eal), "--", "-f", SCRIPT.name, *maps]
    command += ["-P"] * has_nic  # some releases stop if a virtual port cannot be promiscuous

    # Pktgen splits its file names at commas, so it gets plain ones, in its working folder.
    (folder / SCRIPT.name).symlink_to(SCRIPT)
    longest = 0
    for number, (_, file) in enumerate(ports):
        if file:
            longest = max(longest, longest_frame_bytes(file))
            (folder / f"{number}.pcap").symlink_to(file.resolve())
            command += ["-s", f"{number}:{number}.pcap"]
    return command + ["-j"] * (longest > PLAIN_FRAME_BYTES)


def run_on_terminal(command: list[str], folder: Path, variables: dict[str, str],
                    seconds: float) -> list[str]:
    """Pktgen needs a terminal. Returns the last lines that it wrote there."""
    ours, theirs = pty.openpty()
    process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, cwd=folder,
                               env={**os.environ, **variables}, start_new_session=True)
    deadline, screen = time.monotonic() + seconds, b""
    try:
        while process.poll() is None or select.select([ours], [], [], 0)[0]:
            if time.monotonic() > deadline:
                raise live.Failure(f"Pktgen had not finished after {seconds:g} s. It needs Lua "
                                   "(-Denable_lua=true), and a long replay needs --timeout")
            if select.select([ours], [], [], 0.1)[0]:
                screen = screen[-8192:] + os.read(ours, 65536)
    finally:
        live.end(process)
        os.close(ours)
        os.close(theirs)
    text = re.sub(r"\x1b(\[[0-9;?]*[A-Za-z]|.)", "", screen.decode(errors="replace"))
    return [line.strip() for line in text.splitlines() if line.strip()]


def cause_of_failure(lines: list[str]) -> str:
    """DPDK prints a panic's message, or an exit's, and then perhaps a stack trace."""
    said = [following if line.startswith(("PANIC in", "EAL: PANIC in")) else line.partition(":")[2]
            for line, following in zip(lines, [*lines[1:], ""])
            if "PANIC in" in line or line.startswith("Cause:")]
    cause = (said or lines or ["it printed nothing"])[-1].strip()[:200]
    advice = (text for pattern, text in CAUSES.items() if re.search(pattern, cause))
    return f"{cause}; {next(advice, 'see docs/pktgen.md')}"


def probe_addresses(file: Path) -> str:
    """Latency probes go where the file's first frame does."""
    frame = read_pcap(file)[0]
    if frame[12:14] != b"\x08\0":
        raise live.Failure("Pktgen's latency probes are untagged IPv4, and the frames are not")
    return " ".join([frame[:6].hex(":"), *(str(ipaddress.IPv4Address(frame[at:at + 4]))
                                           for at in (26, 30))])


def replay(options: argparse.Namespace, ports: list[Port], folder: Path,
           seconds: Optional[float] = None, probes: str = "") -> dict[str, Any]:
    senders = [str(number) for number, (_, file) in enumerate(ports) if file]
    screen = run_on_terminal(pktgen_command(options, ports, folder), folder, {
        "REPLAY_SENDERS": ",".join(senders), "REPLAY_COUNT": str(options.count),
        "REPLAY_RATE": str(options.rate), "REPLAY_SECONDS": str(seconds or ""),
        "REPLAY_PROBES": probes, "REPLAY_REPORT": "report.json"}, options.timeout)
    if not (folder / "report.json").exists():
        raise live.Failure(f"Pktgen stopped early: {cause_of_failure(screen)}")
    report: dict[str, Any] = json.loads((folder / "report.json").read_text())
    if "error" in report:
        raise live.Failure(report["error"])
    report["sent"] = sum(port["tx_packets"] for port in report["ports"])
    report["received"] = sum(port["rx_data_packets"] for port in report["ports"])
    report["unsent"] = max(0, options.count * len(senders) - report["sent"])
    return report


def replay_through_own_switch(options: argparse.Namespace, folder: Path) -> dict[str, Any]:
    near, far = virtio_cables(folder)
    file = folder / "writes.pcap"
    live.output_of([live.GENERATOR, "--pcap", str(file), *OWN_TRAFFIC,
                    "--message", str(options.payload)])
    with live.Switch(folder, OWN_SWITCH.format(*near)) as switch:
        report = replay(options, [(far[0], file), (far[1], None)], folder)
        report["switch_drops"] = switch.show("drops")
        report["switch_qps"] = len(switch.show("qps"))
    return report


def parse_options() -> tuple[argparse.Namespace, list[Port]]:
    parser = argparse.ArgumentParser(prog="tools/pktgen/replay", description=__doc__)
    parser.add_argument("--pktgen", default=os.environ.get("PKTGEN") or "pktgen", metavar="PATH",
                        help="the program; by default $PKTGEN, or pktgen on the PATH")
    parser.add_argument("--port", nargs="+", action="append", default=[],
                        metavar=("DEVICE", "PCAP"),
                        help="a PCI address or DPDK device cabled to a running switch, and the "
                             "file that it replays, if any; repeat for each port")
    parser.add_argument("--count", type=int, default=100000, help="frames from each sender")
    parser.add_argument("--rate", type=float, default=10, metavar="PERCENT",
                        help="of the link's nominal speed; 10 by default")
    parser.add_argument("--payload", type=int, default=1024, metavar="BYTES",
                        help="of each frame, when no --port is given; 1024 by default")
    parser.add_argument("--eal", default="", help="more arguments for Pktgen's EAL")
    parser.add_argument("--timeout", type=float, default=120, metavar="SECONDS")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    ports = [(port[0], Path(port[1]) if port[1:] else None) for port in options.port]
    kinds = [bool(PCI_ADDRESS.match(device)) for device, _ in ports]
    nics = [device.lower() for device, _ in ports[:sum(kinds)]]
    for is_wrong, cause in [
        (not 0 < options.count < 2**31, "--count is from 1 to 2147483647"),
        (not 0.01 <= options.rate <= 100, "--rate is from 0.01 to 100"),
        (not 0 < options.payload <= 4096, "--payload is from 1 to 4096"),
        (any(len(port) > 2 for port in options.port), "--port takes a device and at most one file"),
        (ports and not any(file for _, file in ports), "no --port has a file to replay"),
        (kinds != sorted(kinds, reverse=True) or nics != sorted(nics),
         "give the ports as DPDK numbers them: NICs first, in the order of their addresses"),
    ]:
        if is_wrong:
            parser.error(cause)
    return options, ports


def find_pktgen(name: str) -> str:
    found = shutil.which(name)
    if not found:
        raise live.Failure(f"there is no program '{name}'; docs/pktgen.md says which "
                           "Pktgen to install, and --pktgen names it")
    return os.path.abspath(found)


def main() -> int:
    options, ports = parse_options()
    options.pktgen = find_pktgen(options.pktgen)
    with tempfile.TemporaryDirectory(prefix="rocesw-") as folder:
        report = (replay(options, ports, Path(folder)) if ports
                  else replay_through_own_switch(options, Path(folder)))

    if options.json:
        print(json.dumps(report, indent=2))
    else:
        live.print_table([COLUMNS, *([f"{port[key]:,}" for key in COLUMNS]
                                     for port in report["ports"])])
        print(f"\n{report['sent']:,} frames sent, {report['received']:,} came back")
    if report["unsent"]:
        raise live.Failure(f"Pktgen did not send {report['unsent']:,} of its frames")
    if report["received"] < report["sent"]:
        raise live.Failure(f"{report['sent'] - report['received']:,} frames did not come back; "
                           f"the switch's drops: {report.get('switch_drops', 'see `show drops`')}")
    return 0


if __name__ == "__main__":
    live.run_main("replay", main)
