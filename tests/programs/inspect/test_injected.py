"""Injected faults, as the generator's hosts see them."""

import json

import pytest

from bridged import bridge, traffic
from generator import generate
from probe import eventually

pytestmark = pytest.mark.sanitized


def test_hosts_see_exactly_what_was_injected(tmp_path):
    seen = {"drop": "lost", "corrupt": "bad_icrcs", "reorder": "reordered", "mark": "marks"}
    with bridge(tmp_path, "cores = 0,0\n[priority 3]\necn = no") as switch:
        for action in [*seen, "delay"]:
            made = switch.run("-j", "fault", action, "frames=data", "from=p1", "every=20",
                              "count=3", *(["time=5s"] if action == "reorder" else []))
            total = generate(f"{switch.hosts} --senders h1 --bytes 1MB --ack-timeout 2s")["total"]
            fault = eventually(lambda: switch.show("faults")[-1], lambda row: not row["active"])
            assert (fault["id"], fault["action"]) == (json.loads(made)["id"], action)
            assert fault["hit_packets"] == 3 and total["delivered_bytes"] == 1_000_000
            counts = {key: total[key] for key in seen.values() if total[key]}
            expected = {seen[action]: 3} if action in seen else {}
            assert counts == (expected | {"lost": 3} if action == "corrupt" else expected)
        assert {row["reason"]: row["packets"] for row in switch.show("drops")} == {"injected": 3}
        switch.run("clear")
        assert switch.show("faults") == []


def test_a_storm_stops_a_host_until_it_is_removed(tmp_path):
    with bridge(tmp_path) as switch, traffic(switch, "--senders h1,h2 --rate 40M"):
        def received(port):
            return switch.show("ports", port)[0]["rx_packets"]

        def stands_still():
            first, second = received("p1"), received("p2")
            eventually(lambda: received("p2") > second + 100)
            return received("p1") == first

        switch.run("fault", "storm", "port=p1", "duration=unlimited")
        eventually(stands_still)
        assert switch.show("faults")[0]["hit_packets"] == pytest.approx(
            switch.show("pfc", "p1")[3]["tx_xoff"], rel=0.5)
        switch.run("fault", "remove")
        eventually(lambda: not stands_still())
        assert switch.show("drops") == []
