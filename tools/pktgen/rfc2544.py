"""Searches for the highest rate at which no frame is lost (RFC 2544, 26.1), with Pktgen-DPDK or
rocesw-gen. Frames that the sender could not send in time count as lost. With no --ports it starts
a switch of its own, between two virtual ports."""

import argparse
import contextlib
import functools
import json
import math
import os
import sys
import tempfile
from pathlib import Path
from typing import Any, Callable, Optional

import live
import replay

Trial = dict[str, Any]

HEADER_BYTES = 74  # of a WRITE over IPv4
WIRE_BYTES = 24  # FCS, preamble and gap
LEAST_PERCENT = 0.01
GRACE = 1.02  # of a trial's time, for the sender's start and its pacing
OWN_HOSTS = """
[host h1]
address = 10.0.1.2/24
mac = 02:00:00:00:01:02
gateway_mac = 02:00:00:00:01:01
[host h2]
address = 10.0.2.2/24
mac = 02:00:00:00:02:02
gateway_mac = 02:00:00:00:02:01
"""
OWN_SETTINGS = "[neighbors]\n10.0.1.2 = 02:00:00:00:01:02\n[port out]\nmac = 02:00:00:00:02:01"


def search(run: Callable[[float], Trial], resolution: float) -> tuple[Optional[Trial], list[Trial]]:
    """The fastest trial with no loss, and all of them. Rates are percentages of the line's."""
    trials: list[Trial] = []
    best, low, high, percent = None, 0.0, 100.0, 100.0
    while percent >= LEAST_PERCENT and high > low * (1 + resolution):
        trials.append(run(percent))
        if trials[-1]["lost"]:
            high = percent
        else:
            best, low = trials[-1], percent
        percent = math.sqrt(low * high) if low else high / 4
    return best, trials


def traffic_of(options: argparse.Namespace, size: int) -> list[str]:
    return [live.GENERATOR, "--config", str(options.hosts), "--qps", str(options.qps),
            "--message", str(size - HEADER_BYTES), "--senders", "h1", "--receivers", "h2"]


def run_pktgen(options: argparse.Namespace, size: int, percent: float, count: int,
               with_probes: bool = False) -> dict[str, Any]:
    with tempfile.TemporaryDirectory(prefix="rocesw-") as temporary:
        file = Path(temporary) / "writes.pcap"
        live.output_of([*traffic_of(options, size), "--pcap", str(file)])
        return replay.replay(
            argparse.Namespace(pktgen=options.pktgen, eal=options.eal, count=count, rate=percent,
                               timeout=options.seconds + live.PATIENCE_S),
            [(options.ports[0], file), (options.ports[1], None)], Path(temporary),
            options.seconds * GRACE, replay.probe_addresses(file) if with_probes else "")


def by_pktgen(options: argparse.Namespace, size: int, percent: float,
              count: int) -> tuple[int, int]:
    report = run_pktgen(options, size, percent, count)
    return report["sent"], report["received"]


def latency_at(options: argparse.Namespace, size: int, best: Optional[Trial]) -> Any:
    """RFC 2544, 26.2: a run of its own at the rate found, since the probes add to the counts."""
    if not best or options.sender != "pktgen":
        return None
    try:
        return run_pktgen(options, size, best["percent"], best["offered"],
                          with_probes=True)["ports"][1]["latency"]
    except live.Failure as failure:
        print(f"  no latency: {failure}", file=sys.stderr)
        return None


def latency_text(latency: Any) -> str:
    return " / ".join(f"{latency[key] / 1000:,.0f}"
                      for key in ("min_ns", "mean_ns", "max_ns")) if latency else "-"


def by_generator(options: argparse.Namespace, size: int, percent: float,
                 count: int) -> tuple[int, int]:
    line_bps = round(options.line_gbps * 1e9)
    ports = [f'--set=host h{n} device="{device}"' for n, device in enumerate(options.ports, 1)]
    total = json.loads(live.output_of([
        *traffic_of(options, size), *ports, "--json", "--pattern", "constant", "--speed",
        f"{line_bps}bps", "--rate", f"{round(line_bps * percent / 100)}bps", "--bytes",
        str(count * (size - HEADER_BYTES)), "--duration", f"{options.seconds * GRACE:f}s",
        *["--eal", options.eal] * bool(options.eal)]))["total"]
    return total["data_sent"], total["data_received"] - total["retransmitted"]


def run_trial(options: argparse.Namespace, size: int, percent: float) -> Trial:
    bps = options.line_gbps * 1e9 * percent / 100
    pps = bps / 8 / (size + WIRE_BYTES)
    count = min(max(round(pps * options.seconds), 1), 2**31 - 1)
    sent, received = (by_generator if options.sender == "gen" else by_pktgen)(options, size,
                                                                              percent, count)
    print(f"  {size} B at {percent:.3g}%: {count:,} offered, {sent:,} sent, {received:,} came back",
          file=sys.stderr)
    return {"percent": percent, "bps": round(bps), "pps": round(pps), "offered": count,
            "unsent": max(count - sent, 0), "lost": max(max(count, sent) - received, 0)}


def search_size(options: argparse.Namespace, size: int) -> dict[str, Any]:
    best, trials = search(functools.partial(run_trial, options, size), options.resolution / 100)
    failed = next((trial for trial in reversed(trials) if trial["lost"]), None)
    limit = "the line" if not failed else "unsent" if failed["unsent"] >= failed["lost"] else "lost"
    return {"frame_bytes": size, **{key: best[key] if best else 0
                                    for key in ("percent", "bps", "pps")},
            "limit": limit, "latency": latency_at(options, size, best), "trials": trials}


def own_switch(options: argparse.Namespace, stack: contextlib.ExitStack) -> None:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rocesw-")))
    cables = [f"net_memif{n},id={n},socket={folder}/ports" for n in range(2)]
    near, options.ports = replay.virtio_cables(folder) if options.sender == "pktgen" else (
        [f"{cable},role=server" for cable in cables], [f"{cable},bsize=4224" for cable in cables])
    files = [folder / f"{number}.ini" for number in range(1 + len(options.set))]
    files[0].write_text(replay.OWN_SWITCH.format(*near) + OWN_SETTINGS)
    for file, words in zip(files[1:], map(str.split, options.set)):
        section = " ".join(word for word in words if "=" not in word)
        file.write_text("\n".join([f"[{section}]", *(word for word in words if "=" in word)]))
    stack.enter_context(live.Switch(folder, "", files))
    options.hosts = folder / "hosts.ini"
    options.hosts.write_text(OWN_HOSTS)


def sizes(text: str) -> list[int]:
    found = [int(word) for word in text.split(",")]
    if any(size % 4 != 2 or not 78 <= size <= 4170 for size in found):
        raise argparse.ArgumentTypeError("a RoCE frame has 78, 82, 86... or 4170 bytes")
    return found


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/pktgen/rfc2544", description=__doc__)
    parser.add_argument("--sender", choices=["pktgen", "gen"], default="pktgen")
    parser.add_argument("--pktgen", default=os.environ.get("PKTGEN") or "pktgen", metavar="PATH")
    parser.add_argument("--ports", nargs=2, metavar="DEVICE",
                        help="the sending and the receiving port, cabled to a running switch")
    parser.add_argument("--hosts", type=Path, metavar="FILE",
                        help="with --ports: rocesw-gen's [host h1] and [host h2], for addresses")
    parser.add_argument("--set", action="append", default=[], metavar="'SECTION KEY=VALUE'",
                        help="with no --ports: for the switch, whose ports are `in` and `out`")
    parser.add_argument("--sizes", type=sizes, default=[78, 1082, 4170], help="78,1082,4170")
    parser.add_argument("--qps", type=int, default=64, help="64")
    parser.add_argument("--line-gbps", type=float, default=10,
                        help="the speed that the sending port reports; 10, as its own ports do")
    parser.add_argument("--seconds", type=float, default=60, help="of a trial; 60, as in the RFC")
    parser.add_argument("--resolution", type=float, default=2, metavar="PERCENT", help="2")
    parser.add_argument("--eal", default="", help="more arguments for the sender's EAL")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    if bool(options.ports) != bool(options.hosts) or options.ports and options.set:
        parser.error("--ports and --hosts go together, and without --set")
    if not (1 <= options.seconds <= 3600 and 0.1 <= options.resolution <= 100
            and 0.1 <= options.line_gbps <= 1600):
        parser.error("--seconds is from 1 to 3600, --resolution from 0.1 to 100, and --line-gbps "
                     "from 0.1 to 1600")
    if options.sender == "pktgen":
        options.pktgen = replay.find_pktgen(options.pktgen)

    with contextlib.ExitStack() as stack:
        if not options.ports:
            own_switch(options, stack)
        rows = [search_size(options, size) for size in options.sizes]
    if options.json:
        print(json.dumps({"sender": options.sender, "seconds": options.seconds, "sizes": rows},
                         indent=2))
    else:
        live.print_table([["frame bytes", "frames a second", "Mb/s", "of the line", "above that",
                           "latency, us: least / mean / most"],
                          *([str(row["frame_bytes"]), f"{row['pps']:,}", f"{row['bps'] / 1e6:,.0f}",
                             f"{row['percent']:.1f}%", row["limit"], latency_text(row["latency"])]
                            for row in rows)])
    return 0


if __name__ == "__main__":
    live.run_main("rfc2544", main)
