"""The frames and ports of a benchmark case, and roceswd's configuration for them."""

import os
import random
from dataclasses import dataclass
from pathlib import Path

from pcap import roce_frame, write_pcap

CPUS = sorted(os.sched_getaffinity(0))
WRITE, ACK, CNP = 0x0a, 0x11, 0x81
# DSCP and opcode of every 16 QPs of the mix: priorities 3 and 4, their ACKs, and CNPs in 6.
MIX = [(26, WRITE)] * 5 + [(34, WRITE)] * 5 + [(26, ACK), (34, ACK), (48, CNP)] * 2


def mac(subnet: int, host: int) -> str:
    return f"02:00:00:00:{subnet:02x}:{host:02x}"


def far_cable(folder: Path) -> str:
    return f"net_memif0,socket={folder}/far,socket-abstract=no"


@dataclass(frozen=True)
class Load:
    """Pair N takes frames from subnet 2N + 1 to 2N + 2. Between routed ports it has a choice of
    next hops. Between bridged ports frames go both ways, so that both MACs are learnt."""

    frame_bytes: int = 78
    qps: int = 1024
    ipv6: bool = False
    mixed: bool = False
    pairs: int = 1
    vlans: tuple[int, ...] = ()  # of two bridged ports, 0 for untagged; routed if they differ
    cabled: bool = False  # by memif to a sender, not to a looping pcap and a null device
    crossed: bool = False  # each input sends to every pair's output, in turn
    far_leaf: bool = False  # the output is a memif, to a roceswd that answers probes

    # These are for roceswd alone.
    uplinks: int = 1  # with more, each next hop has a port of its own
    workers: tuple[int, ...] = (0,)  # of the ports, in turn
    settings: str = ""
    forecast: bool = False  # of all that is sent

    @property
    def routed(self) -> bool:
        return len(set(self.vlans)) != 1

    @property
    def inputs(self) -> int:
        return len(self.vlans) or self.pairs

    def frames(self, number: int) -> list[bytes]:
        """One for each QP of an input."""
        source, destination = (number + 1, 2 - number) if self.vlans else (2 * number + 1,
                                                                           2 * number + 2)
        count = self.qps // self.inputs
        kinds = [MIX[qp % len(MIX) if self.mixed else 0] for qp in range(count)]
        random.Random(number).shuffle(kinds)
        vlan = self.vlans[number] if self.vlans else 0
        frames = []
        for qp, (dscp, opcode) in enumerate(kinds, 0x100):
            tag = b"\x81\0" + (dscp >> 3 << 13 | vlan).to_bytes(2, "big") if vlan else b""
            destination = 2 * (qp % self.pairs) + 2 if self.crossed else destination
            frame = roce_frame(source, destination, self.frame_bytes - len(tag), qp, dscp=dscp,
                               ipv6=self.ipv6, opcode=opcode)
            to = frame[:6] if self.routed else bytes.fromhex(mac(destination, 2).replace(":", ""))
            frames.append(to + frame[6:12] + tag + frame[12:])
        return frames

    def devices(self, folder: Path) -> list[str]:
        """Each input, and then its outputs. A pcap device frees what is sent to it."""
        if self.cabled:
            return [f"net_memif{n},role=server,id={n},socket={folder}/ports,socket-abstract=no"
                    for n in range(2)]
        devices = []
        for number in range(self.inputs):
            write_pcap(folder / f"{number}.pcap", self.frames(number))
            devices.append(f"net_pcap{number},rx_pcap={folder}/{number}.pcap,infinite_rx=1")
            if self.far_leaf:
                devices.append(f"{far_cable(folder)},role=client,bsize=4224,rsize=8")
            elif not self.vlans:
                devices += [f"net_null{number * self.uplinks + n},no-rx=1"
                            for n in range(self.uplinks)]
        return devices

    def address(self, subnet: int, host: int, with_length: bool = False) -> str:
        text = f"fd00:{subnet:x}::{host}" if self.ipv6 else f"10.0.{subnet}.{host}"
        return text + ("/64" if self.ipv6 else "/24") * with_length


def routed_port(load: Load, number: int) -> str:
    pair, way = divmod(number, 1 + load.uplinks)
    subnet = 100 + 2 * pair + way if way else 2 * pair + 1
    return (f"mac = {mac(subnet, 1)}\naddress = {load.address(subnet, 1, True)}\n"
            f"speed = {800 if way else 200}G\n")


def routes(load: Load) -> str:
    text, neighbors = "[routes]\n", "[neighbors]\n"
    for pair in range(load.pairs):
        hops = [load.address(101 + 2 * pair + n % load.uplinks, 2 + n)
                for n in range(max(load.uplinks, 2))]
        text += f"{load.address(2 * pair + 2, 0, True)} = {', '.join(hops)}\n"
        neighbors += "".join(f"{hop} = 02:00:00:01:00:0{n * (not load.far_leaf)}\n"
                             for n, hop in enumerate(hops))
    return text + neighbors


def far_leaf_settings(folder: Path) -> str:
    """It is both of the next hops, and sends all to a null device. It runs on the other core."""
    return (f"[switch]\nname = far\ncores = {CPUS[0]}\nstall = 50us\nslow_path = no\n"
            f'[port up]\ndevice = "{far_cable(folder)},role=server"\nspeed = 200G\nring = 256\n'
            "mac = 02:00:00:01:00:00\naddress = 10.0.101.2/24, 10.0.101.3/24\n"
            '[port host]\ndevice = "net_null0,no-rx=1"\nspeed = 800G\naddress = 10.0.2.1/24\n'
            "[routes]\n10.0.1.0/24 = 10.0.101.1\n"
            f"[neighbors]\n10.0.101.1 = {mac(101, 1)}\n10.0.2.2 = {mac(2, 2)}\n")


def bridged_port(load: Load, number: int) -> str:
    vlan = load.vlans[number]
    return "speed = 400G\n" + f"trunk = {vlan}\n" * bool(vlan)


def vlan_routers(load: Load) -> str:
    text, neighbors = "", "[neighbors]\n"
    for subnet, vlan in enumerate(load.vlans, 1):
        text += (f"[vlan {vlan or 1}]\nmac = {mac(subnet, 1)}\n"
                 f"address = {load.address(subnet, 1, True)}\n")
        neighbors += f"{load.address(subnet, 2)} = {mac(subnet, 2)}\n"
    return text + neighbors


def switch_file(folder: Path, load: Load) -> Path:
    """For `load.settings` to be laid over. All else is the default, so accounting, PFC, ECN,
    histograms and `proactive` are on. The shaper runs, at a speed that it need not enforce; `stall`
    only sizes memory for that speed."""
    cores = ",".join(str(CPUS[-1 - n % len(CPUS)]) for n in range(max(load.workers) + 1))
    text = (f"[switch]\ncores = {cores}\nstall = {10 if load.pairs > 2 else 50}us\n"
            f"[qps]\ncapacity = {max(2 * load.qps, 65536)}\n")
    # A pcap obeys no PFC. Frames may wait for another core, or at a port that is behind with its
    # own reading.
    may_wait = load.far_leaf or max(load.workers) > 0 or bool(load.vlans)
    for number, device in enumerate(load.devices(folder)):
        text += (f'[port p{number}]\ndevice = "{device}"\n'
                 f"worker = {load.workers[number % len(load.workers)]}\n"
                 + (bridged_port if load.vlans else routed_port)(load, number)
                 + "pfc_send = backpressure\n" * (load.cabled or may_wait and "pcap" in device))
    if load.routed:
        text += vlan_routers(load) if load.vlans else routes(load)
    (folder / "ports.ini").write_text(text)
    return folder / "ports.ini"
