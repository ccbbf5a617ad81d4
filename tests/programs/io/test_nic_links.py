"""A NIC's rings, and what its link negotiates, through roceswd on the fake NICs."""

import re

import pytest

from nics import LINK, OFED, drops, frame, of_priority, pause, port, relink, switch_on_nics
from probe import eventually

BACKPRESSURE = "pfc_send = backpressure"


def queued(switch):
    return of_priority(switch, "queues")["queued_packets"]


def test_the_transmit_ring_is_short_whatever_the_ring(tmp_path):
    with switch_on_nics(tmp_path, "i40e", f"{BACKPRESSURE}\nring = 4096") as parts:
        switch, receiver, sender = parts
        receiver.send(pause(LINK, 0xffff))
        eventually(lambda: port(switch)["rx_global_pause_packets"])
        for number in range(100):
            sender.send(frame(1, number))
        eventually(lambda: (port(switch)["tx_packets"], queued(switch)),
                   lambda counts: counts[0] >= 64 and sum(counts) >= 100)
        assert (port(switch)["tx_ring_packets"], queued(switch) >= 100 - 64) == (64, True)
        receiver.send(pause(LINK, 0))
        eventually(lambda: receiver.numbers() == list(range(100)))


@pytest.mark.parametrize("like, setting", [("ice", ""), ("i40e", BACKPRESSURE)])
def test_unsent_bytes_are_bounded_at_the_speed_that_the_link_comes_up_with(tmp_path, like, setting):
    with switch_on_nics(tmp_path, f"{like},mbps=0", f"speed = unlimited\n{setting}") as parts:
        switch, receiver, sender = parts
        assert (port(switch)["link"], port(switch)["wire_speed_bps"]) == ("down", 10**10)
        receiver.send(relink(100))
        eventually(lambda: port(switch)["link"] == "up")
        bound = port(switch)["tx_backlog_ns"] / 80
        switch.run("block", "p0")
        for number in range(100):
            sender.send(frame(1, number))
        eventually(lambda: queued(switch) == 100)
        switch.run("unblock", "p0")
        eventually(lambda: receiver.numbers() == list(range(100)))
    unsent = int(re.search(rf"{like} had at most (\d+) bytes unsent", switch.log.read_text())[1])
    # A worker that is interrupted after it reads the clock can send two polls' frames together.
    assert bound < 8000 and bound / 2 < unsent <= 2 * (bound + 1024)


def test_a_link_gives_its_true_speed_each_time(tmp_path):
    with switch_on_nics(tmp_path, "ice,mbps=0") as (switch, host, _):
        for mbps in 1000, 100, 10000:
            host.send(relink(mbps))
            eventually(lambda: port(switch)["wire_speed_bps"] == mbps * 10**6)


def test_a_link_is_followed_on_a_nic_that_loses_its_interrupts(tmp_path):
    with switch_on_nics(tmp_path, "em") as (switch, host, _):
        for mbps, state in (0, "down"), (1000, "up"):
            host.send(relink(mbps))
            eventually(lambda: port(switch)["link"] == state)


def test_a_link_of_unknown_speed_is_not_taken_for_the_cards_highest(tmp_path):
    with switch_on_nics(tmp_path, "other,mbps=-1") as (switch, receiver, sender):
        assert (port(switch)["link_speed_bps"], port(switch)["tx_backlog_ns"]) == (None, None)
        sender.send(frame(1, 7))
        assert eventually(receiver.numbers) == [7]


def test_our_pause_passes_a_full_transmit_ring(tmp_path):
    with switch_on_nics(tmp_path, "ice") as (switch, host, sender):
        sent = 0
        while queued(switch) < 200:  # the host reads nothing, so the cable and the ring fill
            for sent in range(sent + 1, sent + 101):
                sender.send(frame(1, sent))
            eventually(lambda: port(switch, "p1")["rx_packets"] == sent)
        switch.run("pause", "p0", "3", "10s")
        eventually(lambda: of_priority(switch, "pfc")["tx_xoff"])
        taken = sent - queued(switch)
        eventually(lambda: host.listen().paused)
        assert host.frames_before_pause < taken - 32


@pytest.mark.parametrize("like, settings, frames", [
    ("i40e", BACKPRESSURE, 256),
    (OFED, BACKPRESSURE, 256),
    ("mlx5,delay_drop=1", BACKPRESSURE, 4096),
    ("ice25", f"{BACKPRESSURE}\npfc_obey = nic", 4096),
])
def test_the_receive_ring_is_short_where_the_nic_holds_the_peer(tmp_path, like, settings, frames):
    with switch_on_nics(tmp_path, like, f"{settings}\nring = 4096") as (switch, *_):
        assert port(switch)["ring_packets"] == frames


@pytest.mark.parametrize("like, negotiates", [("i40e", True), ("igb", True), ("ixgbe", False)])
def test_a_pause_that_the_peer_does_not_agree_to_is_not_relied_on(tmp_path, like, negotiates):
    with switch_on_nics(tmp_path, f"{like},no_pause=1", BACKPRESSURE, 4200) as (switch, host, _):
        log = switch.log.read_text()
        assert port(switch)["ring_overflows"] == negotiates
        assert ("negotiated no 802.3x pause" in log) == negotiates != ("through any stall" in log)
        host.send(relink(1000))
        eventually(lambda: not port(switch)["ring_overflows"])
        assert drops(switch) == {}


def test_a_frame_that_the_driver_chains_is_forwarded_whole(tmp_path):
    with switch_on_nics(tmp_path, "em", mtu=4200) as (switch, sender, receiver):
        sent = frame(0, 1, size=4170)
        sender.send(sent)
        assert eventually(lambda: receiver.listen().frames)[0][34:] == sent[34:]
        assert drops(switch) == {}
