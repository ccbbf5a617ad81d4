"""Two live switches with 10 ms of emulated cable each way, and the lab's fabric of that shape.

    h1 h2 --- near ======= far --- h3
"""

import contextlib

import pytest

from generator import generate
from lab import lab_fixture  # noqa: F401
from live import Switch
from probe import unique

SETTINGS = "[buffer]\nsize = 16MiB\n[priority 3]\necn = no\nalpha = 1/64\n"
TOPOLOGY = """5 2 4
3 4
0 3 100Mbps 0.001ms 0
1 3 100Mbps 0.001ms 0
3 4 200Mbps 10ms 0
2 4 100Mbps 0.001ms 0
"""
BYTES = 10000000


@contextlib.contextmanager
def long_haul(folder, more="", stall="20ms"):
    """Yields the two switches, and the generator's arguments."""
    sockets = unique("/tmp/cable")

    def device(n, role):
        return f"net_memif{n},role={role},id=0,socket={sockets}{n}"

    def switch(name, hosts, role):
        (folder / name).mkdir()
        ports = "".join(f"[port p{n}]\ndevice = {device(n, 'server')}\nspeed = 100M\n"
                        for n in hosts)
        return Switch(folder / name, f"[switch]\nidle = sleep\nstall = {stall}\n{SETTINGS}{ports}"
                      f"[port long]\ndevice = {device(0, role)}\nspeed = 200M\n"
                      f"emulate_delay = 10ms\n{more}")

    with switch("near", [1, 2], "server") as near, switch("far", [3], "client") as far:
        yield near, far, ("--speed 100M --catch-up 20ms --settle 200ms --ecn no --ack-timeout 5s "
                          + " ".join(device(n, "client") for n in (1, 2, 3)))


def in_the_lab(lab, senders):
    return lab.run(SETTINGS, f"traffic pattern=incast senders={senders} receiver=2 bytes={BYTES}",
                   topology=lab.file("topology", TOPOLOGY))


@pytest.mark.slow
@pytest.mark.parametrize("senders, in_lab", [("h1", "0"), ("h1,h2", "0,1")])
def test_a_long_cable_keeps_its_rate_and_loses_nothing(lab, tmp_path, senders, in_lab):
    with long_haul(tmp_path) as (near, far, hosts):
        total = generate(f"{hosts} --senders {senders} --bytes {BYTES}")["total"]
        assert total["lost"] == total["retransmitted"] == 0
        assert near.show("drops") == far.show("drops") == []
        pauses = sum(row["tx_xoff"] for row in far.show("pfc", "long"))
        mean_bytes = max(queue["mean_bytes"] for queue in near.show("queues", "long"))
    virtual = in_the_lab(lab, in_lab)
    print(f"\n{senders}: {total['goodput_bps']} b/s live, {virtual['goodput_bps']} in the lab; "
          f"{pauses} pauses over the cable, and on average {mean_bytes} bytes queued for it")
    assert total["goodput_bps"] == pytest.approx(virtual["goodput_bps"], rel=0.05)
    if senders == "h1":  # the cable holds 125 KB
        assert pauses == 0 and mean_bytes < 30000
    else:
        assert pauses > 0


@pytest.mark.sanitized
@pytest.mark.parametrize("headroom, drops", [("auto", set()), ("20KB", {"headroom"})])
def test_an_incast_needs_the_headroom_of_its_cable(tmp_path, headroom, drops):
    """Small rings and a short `stall` keep the software headroom below what the cable holds."""
    more = f"ring = 64\nmtu = 1100\n[port long priority 3]\nheadroom = {headroom}\n"
    with long_haul(tmp_path, more, stall="100us") as (_, far, hosts):
        far.run("set", "port", "p3", "speed=20M")
        generate(f"{hosts} --duration 100ms --path-mtu 1024 --ack-timeout 1s")
        assert any(row["tx_xoff"] for row in far.show("pfc", "long"))
        assert {row["reason"] for row in far.show("drops")} == drops
