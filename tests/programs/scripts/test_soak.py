"""tools/soak, and that it notices what it is there to notice."""

import collections
import json
import os
import re
import subprocess
import types

import pytest

import soak_audit as audit
from conftest import BUILD, ROOT
from soak_bed import Bed
from soak_chaos import DECKS


def soak(minutes):
    result = subprocess.run([ROOT / "tools/soak", "--minutes", str(minutes), "--seed", "1"],
                            env={**os.environ, "ROCESW_BUILD": str(BUILD)}, text=True,
                            capture_output=True, timeout=minutes * 60 + 600)
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith("seed 1\n")
    rows = re.findall(r"^ *(.+?)   +([\d,]+)$", result.stdout, re.M)
    table = {name: int(number.replace(",", "")) for name, number in rows}
    assert all(table[mishap.__doc__] for mishap in DECKS[-1])
    assert table["frames sent by h1-h5"] == (
        table["received"] + table["dropped by name"] + table["gone with a killed peer"])
    assert table["received"] and table["pauses that they obeyed"]
    return table


def test_a_short_soak_passes():
    soak(0.1)


@pytest.mark.slow
@pytest.mark.sanitized
def test_a_longer_soak_passes_and_meets_each_cause():
    table = soak(2)
    for reason in "link_down", "watchdog", "injected":
        assert table[f"drops on all ports, for {reason}"]
    assert table["storms that the watchdog saw"] and table["frames from r1-r3"]


@pytest.mark.sanitized
def test_resident_memory_is_judged_in_every_build_but_asan(tmp_path):
    options = json.loads((BUILD / "meson-info/intro-buildoptions.json").read_text())
    sanitizers = next(option["value"] for option in options if option["name"] == "b_sanitize")
    with Bed(tmp_path).switch as switch:
        size = audit.read_size(switch)
    assert (size.resident_kib == 0) == ("address" in sanitizers)
    assert size.descriptors


def findings(drops=(), harmed=(), ports=(), **changes):
    """Of a round in which h1 sends h2 ten frames."""
    flow = collections.defaultdict(int, {"from": "h1", "to": "h2", "traffic": "near",
                                         "data_sent": 10, "data_received": 10, **changes})
    chaos = types.SimpleNamespace(harmed=set(harmed), peer_was_killed=False,
                                  excused={("switch", host, "link_down") for host in harmed})
    hosts = [{"name": "h1", "tx_packets": 10}]
    counts = audit.Counts(collections.Counter({("switch", "h1", "rx_packets"): 10, **dict(ports)}),
                          collections.Counter(drops))
    return "\n".join(
        audit.check_round(chaos, {"flows": [flow], "total": flow, "hosts": hosts}, counts))


def test_the_audit_excuses_only_what_was_provoked_and_counted():
    drop = {("switch", "h2", "link_down"): 1}
    assert findings() == findings(drop, ["h2"], data_received=9) == ""
    assert "unprovoked" in findings(drop, ["h1"], data_received=9)
    assert "but 1 were dropped" in findings(drop, ["h2"], data_received=8)
    assert "but 1 were dropped" in findings(drop, ["h2"])
    assert "lost 1 lossless" in findings({("switch", "h2", "queue_limit"): 1}, data_received=9)
    assert "reordered" in findings(reordered=1)
    assert "bad_icrcs" in findings(bad_icrcs=1)
    assert "port h1 has rx_packets 9" in findings(ports={("switch", "h1", "rx_packets"): 9})


def test_growth_is_told_from_warming_up_and_from_noise():
    def grown(resident_kib, descriptors=lambda n: 20):
        sizes = [audit.Size(resident_kib(n), descriptors(n), 2) for n in range(80)]
        return [text.split()[0] for text in audit.check_growth(sizes)]

    assert grown(lambda n: 1000 * min(n, 10) + 5000 * (n % 7 == 2)) == []
    assert grown(lambda n: 50 * n) == ["resident_kib"]
    assert grown(lambda n: 0, lambda n: 20 + n // 50) == ["descriptors"]
