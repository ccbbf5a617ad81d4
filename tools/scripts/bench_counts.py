"""The benchmark's cases that are not rates: latency, and instructions by callgrind."""

import json
import re
import statistics
import tempfile
from pathlib import Path
from typing import Any

import live
from bench_loads import CPUS, Load, switch_file
from bench_programs import PROGRAMS

LATENCY = str(live.BUILD / "tools/benchmark/rocesw-latency")
ICOUNT = str(live.BUILD / "tools/benchmark/rocesw-icount")
LATENCY_RUNS = 5
STEPS = (20000, 40000)
# A sender at twice its receiver's speed, with no DCQCN: every frame waits, and is marked.
CONGESTED = "[priority 3]\necn_min = 20KB\necn_max = 80KB\n"


def time_frames(name: str) -> Any:
    load = Load(cabled=True)
    with tempfile.TemporaryDirectory(prefix="rocesw-") as temporary, \
            PROGRAMS[name](folder := Path(temporary), load):
        Load().devices(folder)  # for its frames
        cables = [device.replace("=server", "=client") for device in load.devices(folder)]
        return json.loads(live.output_of([LATENCY, f"{folder}/0.pcap", str(CPUS[0]), *cables]))


def latency(peers: list[str]) -> dict[str, Any]:
    """Medians of several runs, each at half of the rate that the program then carried between two
    memif ports. OVS is left out: it forwarded nothing on them."""
    names = ["rocesw", *set(peers) & {"testpmd"}]
    runs = zip(*([time_frames(name) for name in names] for _ in range(LATENCY_RUNS)))
    return {name: {key: statistics.median(run[key] for run in own) for key in own[0]}
            for name, own in zip(names, runs)}


def count(load: Load, senders: int) -> dict[str, Any]:
    """The difference between a shorter and a longer run leaves out the start."""
    runs = []
    with tempfile.TemporaryDirectory(prefix="rocesw-") as temporary:
        folder = Path(temporary)
        (folder / "switch.ini").write_text(switch_file(folder, load).read_text() + load.settings)
        for steps in STEPS:
            totals = json.loads(live.output_of([
                "valgrind", "--quiet", "--tool=callgrind", f"--callgrind-out-file={folder}/counts",
                *(f"--toggle-collect=worker_{call}" for call in ("room", "receive", "poll")),
                ICOUNT, f"{folder}/switch.ini", str(senders), str(steps),
                *(f"{folder}/{number}.pcap" for number in range(load.inputs))]))
            found = re.search(r"^totals: (\d+)", (folder / "counts").read_text(), re.MULTILINE)
            runs.append({**totals, "instructions": int(found[1]) if found else 0})
    added = {key: runs[1][key] - runs[0][key] for key in runs[0]}
    if added["dropped"]:
        raise live.Failure("the run does not count: frames were dropped")
    return {"per_frame": round(added["instructions"] / added["sent"], 1),
            "marked_percent": round(100 * added["marked"] / added["sent"]),
            "pauses": added["pauses"]}


def instructions(_: list[str]) -> dict[str, Any]:
    return {"78": count(Load(), 1), "ipv6": count(Load(98, ipv6=True), 1),
            "mixed": count(Load(mixed=True, uplinks=4), 1),
            "bridged": count(Load(vlans=(0, 0)), 1), "tagged": count(Load(vlans=(10, 10)), 1),
            "inter-vlan": count(Load(vlans=(10, 20)), 1),
            "two-uplinks": count(Load(uplinks=2), 1),
            "congested": count(Load(settings=CONGESTED), 2)}
