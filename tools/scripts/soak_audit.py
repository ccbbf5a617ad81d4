"""What must hold at the end of each of the soak's rounds. Each check yields what does not."""

import collections
import re
from pathlib import Path
from typing import Any, Iterator, NamedTuple, Sequence

import live
from soak_bed import COUNTED, FAR, LOSSY, RESTARTING, UPLINK, Bed
from soak_chaos import Chaos

LOSSY_REASONS = ("ingress_limit", "queue_limit")
KINDS = ("data", "acks", "naks", "cnps")
GROWTH_KIB = 1024
WARM_ROUNDS = 20  # by then the switch's memory of events is full, and its heap has settled
GROWTH_WHILE_COLD_KIB = 8192
Place = tuple[str, str, str]  # which switch, its port, and a counter or a reason


class Counts(NamedTuple):
    ports: collections.Counter[Place]
    drops: collections.Counter[Place]

    def since(self, before: "Counts") -> "Counts":
        return Counts(self.ports - before.ports, self.drops - before.drops)

    def of_switch(self) -> "Counts":
        return Counts(*(collections.Counter({place: n for place, n in counter.items()
                                             if place[0] == "switch"}) for counter in self))


def read_counts(bed: Bed) -> Counts:
    counts = Counts(collections.Counter(), collections.Counter())
    for name, switch in ("switch", bed.switch), ("peer", bed.peer):
        for port in switch.show("ports"):
            for key in "rx_packets", "rx_bytes", "tx_packets", "tx_bytes":
                counts.ports[name, port["name"], key] = port[key]
        for row in switch.show("drops"):
            counts.drops[name, row["port"], row["reason"]] = row["packets"]
    return counts


def check_drained(switch: live.Switch) -> Iterator[str]:
    """Guarantee 4, and no pause left in force."""
    total = switch.show("switch")
    came = sum(total[f"{key}_packets"] for key in ("carried", "received", "generated"))
    went = sum(total[f"{key}_packets"] for key in ("sent", "queued", "consumed", "dropped"))
    if came != went:
        yield f"the books have {came} frames in and {went} out"
    if total["dropped_packets"] != sum(row["packets"] for row in switch.show("drops")):
        yield "not every drop has a reason"
    if total["free_frame_buffers"] != total["frame_buffers"]:
        yield f"{total['frame_buffers'] - total['free_frame_buffers']} frame buffers are not free"

    buffer = switch.show("buffer")
    for row in [total, buffer, *buffer["groups"], *switch.show("queues"), *switch.show("pfc")]:
        for key, value in row.items():
            if value and re.search("(^|_)used_|^queued_|^held_|^pausing$|^paused$", key):
                place = f"{row['port']} priority {row['priority']}" if "port" in row else "in all"
                yield f"{key} is {value} when drained, {place}"


def check_causes(chaos: Chaos, counts: Counts) -> Iterator[str]:
    """Guarantee 1, as the switches tell it."""
    for (switch, port, reason), frames in counts.drops.items():
        if reason not in LOSSY_REASONS and (switch, port, reason) not in chaos.excused:
            yield f"the {switch} dropped {frames} frames at {port} for {reason}, unprovoked"


def check_flows(chaos: Chaos, report: Any) -> Iterator[str]:
    """Guarantees 1 to 3, as the hosts saw them."""
    for flow in report["flows"]:
        name = f"{flow['from']} to {flow['to']}"
        if flow["reordered"]:
            yield f"{name} had {flow['reordered']} frames reordered"
        if flow["traffic"] != LOSSY and not chaos.harmed & {flow["from"], flow["to"]}:
            for kind in "data", "acks":
                if missing := flow[f"{kind}_sent"] - flow[f"{kind}_received"]:
                    yield f"{name} lost {missing} lossless frames ({kind})"
    for key in "bad_icrcs", "malformed", "unknown_qp", "device_losses", "unsent":
        if report["total"][key]:
            yield f"the hosts count {report['total'][key]} {key}"


def check_cables(chaos: Chaos, report: Any, counts: Counts) -> Iterator[str]:
    """Both ends of a cable count the same, unless one of them was killed."""
    ends = {host["name"]: host for host in report["hosts"]}
    ends[UPLINK] = {key: n for (switch, port, key), n in counts.ports.items()
                    if (switch, port) == ("peer", UPLINK)}
    for name, end in ends.items():
        if chaos.peer_was_killed and name in (FAR, UPLINK):
            continue
        for theirs, ours in ("tx", "rx"), ("rx", "tx"):
            for unit in "packets", "bytes":
                there = end.get(f"{theirs}_{unit}", 0)
                here = counts.ports["peer" if name == FAR else "switch", name, f"{ours}_{unit}"]
                if here != there:
                    yield f"port {name} has {ours}_{unit} {here}, and its other end {there}"


class Frames(NamedTuple):
    """The RoCE frames of the counted hosts."""
    sent: int
    received: int
    dropped: int

    @property
    def missing(self) -> int:
        return self.sent - self.received - self.dropped


def count_frames(report: Any, counts: Counts) -> Frames:
    sent, received = (sum(report["total"][f"{kind}_{way}"] for kind in KINDS)
                      for way in ("sent", "received"))
    return Frames(sent, received,
                  sum(n for (_, port, _), n in counts.drops.items() if port not in RESTARTING))


def check_round(chaos: Chaos, report: Any, counts: Counts) -> Iterator[str]:
    """A killed peer takes frames and counters with it, so then the sum is only a bound."""
    frames = count_frames(report, counts)
    if frames.missing < 0 or (frames.missing and not chaos.peer_was_killed):
        yield (f"{', '.join(COUNTED)} sent {frames.sent} frames and received {frames.received}, "
               f"but {frames.dropped} were dropped")
    yield from check_causes(chaos, counts)
    yield from check_flows(chaos, report)
    yield from check_cables(chaos, report, counts)


class Size(NamedTuple):
    resident_kib: int  # of its own memory: not the programs' files, nor the peers' rings
    descriptors: int
    shared_mappings: int


def read_size(switch: live.Switch) -> Size:
    """Once it has noticed that its last client has gone."""
    process = Path(f"/proc/{switch.process.pid}")
    live.wait_until(lambda: (process / "net/unix").read_bytes().count(bytes(switch.socket)) == 1)
    resident = re.findall(r"RssAnon:\s*(\d+)", (process / "status").read_text())
    maps = (process / "maps").read_text()
    # ASan keeps what is freed, and itself fails a switch that ends with a leak.
    has_asan = b"__asan_init" in (process / "exe").read_bytes()
    return Size(0 if has_asan else int(resident[0]), switch.descriptors(), maps.count(" rw-s "))


def compare_sizes(sizes: Sequence[Size]) -> Iterator[tuple[str, int, int]]:
    """The first quarter of the rounds warms up. What is freed comes and goes, but a leak lifts
    even the least of the last quarter above the most of the first."""
    quarter = max(1, len(sizes) // 4)
    for key, values in zip(Size._fields, zip(*sizes)):
        yield key, max(values[:quarter]), min(values[-quarter:])


def check_growth(sizes: Sequence[Size]) -> Iterator[str]:
    allowed_kib = GROWTH_KIB if len(sizes) // 4 >= WARM_ROUNDS else GROWTH_WHILE_COLD_KIB
    for (key, early, late), allowed in zip(compare_sizes(sizes), (allowed_kib, 0, 0)):
        if late > early + allowed:
            yield f"{key} grew from {early} to {late}"
