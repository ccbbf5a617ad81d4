"""Each pfc_send and pfc_obey mode, through roceswd, on NICs that have real drivers' habits."""

import pytest

from generator import Generator
from live import Failure, Switch
from nics import LINK, OFED, PFC, TUNNEL, drops, frame, of_priority, pause, port, switch_on_nics
from probe import eventually


@pytest.mark.parametrize("like, settings, paused, kind", [
    ("ice", "", 3, PFC),
    ("em", "", 3, PFC),
    ("ixgbe", "pfc_obey = nic", 3, PFC),
    ("ice25", "pfc_obey = nic", 3, PFC),
    ("i40e", "pfc_send = tunnel", 3, TUNNEL),
    ("i40e", "pfc_send = backpressure", LINK, PFC),
    ("igb", "pfc_send = backpressure", LINK, PFC),
    (OFED, "pfc_send = backpressure", LINK, PFC),
    (OFED + ",kernel_pfc=1", "pfc_send = backpressure\npfc_obey = nic", 3, PFC),
])
def test_a_blocked_egress_pauses_the_sender_and_nothing_is_lost(tmp_path, like, settings, paused,
                                                                kind):
    with switch_on_nics(tmp_path, like, settings) as (switch, sender, receiver):
        switch.run("block", "p1")
        sent = 0
        while not sender.listen().paused:
            sender.send(frame(0, sent))
            sent += 1
            assert sent < 20000
        assert (sender.paused, sender.kinds) == ({paused}, {kind})
        if paused == LINK:
            assert port(switch)["tx_global_pause_packets"] > 0
        else:
            eventually(lambda: of_priority(switch, "pfc")["tx_xoff"])
        switch.run("unblock", "p1")
        eventually(lambda: len(receiver.numbers()) == sent and not sender.listen().paused)
        assert (receiver.numbers(), drops(switch)) == (list(range(sent)), {})


@pytest.mark.parametrize("like, settings", [("ice", "pfc_send = off"), ("other", "")])
def test_without_pauses_on_the_wire_every_loss_is_counted(tmp_path, like, settings):
    with switch_on_nics(tmp_path, like, f"{settings}\nring = 64") as (switch, sender, receiver):
        switch.run("block", "p1")
        for number in range(3000):
            sender.send(frame(0, number))
        eventually(lambda: port(switch)["rx_packets"] == 3000)
        switch.run("unblock", "p1")
        lost = sum(drops(switch).values())
        eventually(lambda: len(receiver.numbers()) == 3000 - lost)
        assert lost > 0 and not sender.listen().kinds


@pytest.mark.parametrize("like", [OFED, "i40e"])
def test_a_peer_that_ignores_the_nics_pause_shows_in_its_drop_counters(tmp_path, like):
    with switch_on_nics(tmp_path, like, "pfc_send = backpressure") as (switch, sender, receiver):
        switch.run("block", "p1")
        for number in range(3000):
            sender.send(frame(0, number))
        switch.run("unblock", "p1")
        eventually(lambda: len(receiver.numbers()) + drops(switch).get("device_rx_full", 0) == 3000)
        assert list(drops(switch)) == ["device_rx_full"]
        assert port(switch)["rx_packets"] == 3000


@pytest.mark.sanitized
@pytest.mark.parametrize("like, settings, kind", [
    ("i40e", "pfc_send = backpressure", PFC),
    ("igb", "", PFC),
    ("ixgbe", "pfc_send = tunnel", TUNNEL),
    ("ixgbe", "pfc_obey = nic", PFC),
    ("ice25", "pfc_obey = nic", PFC),
    (OFED + ",kernel_pfc=1", "pfc_obey = nic", PFC),
])
def test_a_pause_holds_one_priority_in_the_switch(tmp_path, like, settings, kind):
    slow_wire = "speed = 10M\nwire_speed = 10M"  # so that a pause lasts three seconds
    by_nic = "nic" in settings
    with switch_on_nics(tmp_path, like, settings + "\n" + ("" if by_nic else slow_wire)) as parts:
        switch, receiver, sender = parts

        def held():
            receiver.send(pause(3, 0xffff, kind))
            return of_priority(switch, "queues")["queued_packets"]

        receiver.send(pause(3, 0xffff, kind))
        eventually(lambda: of_priority(switch, "pfc")["rx_xoff"] == 1)
        for number in range(100):
            sender.send(frame(1, number))
        eventually(held, lambda count: count == (100 - 64 if by_nic else 100))
        sender.send(frame(1, 999, dscp=0))
        assert eventually(receiver.numbers) == [999]
        receiver.send(pause(3, 0, kind))
        eventually(lambda: receiver.numbers() == [999, *range(100)])
        switch.run("clear")
        assert of_priority(switch, "pfc")["rx_xoff"] == 0


def test_our_pause_leaves_while_the_nic_holds_that_priority(tmp_path):
    with switch_on_nics(tmp_path, "ixgbe", "pfc_obey = nic") as (switch, host, far_host):
        for priority in 3, 4:
            host.send(pause(priority, 0xffff))
        switch.run("block", "p1")
        for number in range(200):
            far_host.send(frame(1, number))
            host.send(frame(0, number))
        eventually(lambda: host.listen().paused == {3})
        assert host.frames == []


@pytest.mark.parametrize("like, settings", [
    ("igb", "pfc_obey = off"), ("ixgbe", ""), ("ice25", ""), (OFED, ""),
])
def test_a_pause_that_nobody_obeys_is_still_counted(tmp_path, like, settings):
    with switch_on_nics(tmp_path, like, settings) as (switch, receiver, sender):
        receiver.send(pause(3, 0xffff))
        receiver.send(pause(LINK, 0xffff))
        eventually(lambda: port(switch)["rx_global_pause_packets"] == 1)
        sender.send(frame(1, 7))
        assert eventually(receiver.numbers) == [7]
        state = of_priority(switch, "pfc")
        assert (state["rx_xoff"], state["rx_paused_ns"]) == (1, 0)
        assert ("pauses go unheard; set pfc_obey = nic" in switch.log.read_text()) == (not settings)


@pytest.mark.parametrize("like, settings", [
    ("ice", ""), ("ixgbe", "pfc_obey = nic"), ("ice25", "pfc_obey = nic"),
])
def test_every_receive_queue_is_read(tmp_path, like, settings):
    settings += "\nrx_queues = 2\nring = 16384\n[switch]\ncores = 0,0"
    with switch_on_nics(tmp_path, like, settings) as (switch, sender, _):
        for number in range(16):
            data = frame(0, 0, qp=number)
            tag = bytes([0x81, 0, number % 8 << 5, 0]) if "nic" in settings else b""
            sender.send(data[:12] + tag + data[12:])
        eventually(lambda: [row["rx_packets"] for row in switch.show("workers")] == [8, 8])
        assert port(switch)["ring_packets"] == 4096


@pytest.mark.sanitized
def test_links_follow_the_cable_and_the_card(tmp_path):
    with switch_on_nics(tmp_path, "ice") as (switch, one, other):
        assert (port(switch)["link"], port(switch)["wire_speed_bps"]) == ("up", 10**9)
        one.socket.close()
        other.send(bytes(12) + b"\x88\xb7" + bytes(46))
        eventually(lambda: [row["link"] for row in switch.show("ports")] == ["down", "down"])
        assert "net_nic1 was removed or reset" in switch.log.read_text()


@pytest.mark.parametrize("like, settings, said, unsaid", [
    ("ice,keeps_pfc=1", "", ["unheard; set pfc_obey = nic, which needs DPDK 25.11"], "not known"),
    ("other", "", ["sends PFC frames from software is not known; test it with 'rocesw doctor loop'",
                   "passes the peer's PFC frames to software is not known"], "unheard"),
    ("x550", "pfc_obey = nic", ["on an X540 or X550", "probably obeys no pause"], "unheard"),
    ("ixgbe", "pfc_obey = nic", ["from software: yes"], "warning"),
    ("i40e", "pfc_send = tunnel", ["software: no; to software: yes; UDP 4791: yes"], "warning"),
    ("ixgbe", "pfc_send = backpressure\npfc_obey = nic",
     ["no sender of untagged", "backpressure is not lossless"], "unheard"),
    ("ice,node=7", "[switch]\ncores = 0",
     ["p0 is on NUMA node 7, and its worker's CPU 0 on node 0", "buffers may not be"], "p1 is on"),
])
def test_the_start_says_what_the_driver_does(tmp_path, like, settings, said, unsaid):
    with switch_on_nics(tmp_path, like, settings) as (switch, *_):
        log = switch.log.read_text()
    assert [text for text in said if text not in log] == [] and unsaid not in log


@pytest.mark.parametrize("like, settings, cause", [
    ("i40e", "", "drops the PFC frames that software sends; set pfc_send = backpressure"),
    ("ixgbe,vfs=1", "", "while the NIC has VFs"),
    ("i40e", "pfc_send = tunnel\npfc_obey = nic", "set pfc_obey = software"),
    ("ice", "pfc_obey = nic", "which needs DPDK 25.11 or later; set pfc_obey = software"),
    ("ice25,shared_queues=1", "pfc_obey = nic", "does not give each priority queues of its own"),
    ("ice", "pfc_send = backpressure", "cannot turn on link-level pause"),
    ("mlx5,dropless_rq=1", "pfc_send = backpressure", "add ',delay_drop=1'"),
    ("mlx5", "pfc_send = backpressure", "ring is full; set pfc_send = frames"),
    ("ice", "[port p2]\ndevice = net_null0\npfc_obey = nic", r"switch.ini:\d+: .*needs a NIC"),
])
def test_a_mode_that_cannot_work_is_refused(tmp_path, like, settings, cause):
    with pytest.raises(Failure, match=cause), switch_on_nics(tmp_path, like, settings):
        pass


@pytest.mark.parametrize("mode, loses", [("backpressure", False), ("frames", True)])
def test_backpressure_holds_a_memif_sender_that_ignores_pfc(tmp_path, mode, loses):
    device = f"net_memif{{0}},role={{1}},id={{0}},socket={tmp_path}/ports"
    text = "".join(f"[port p{n}]\ndevice = {device.format(n, 'server')}\npfc_send = {mode}\n"
                   f"ring = 64\nspeed = {speed}\n"
                   # After a lapse the switch would not drop, and at 10M a pause lasts 3 s.
                   for n, speed in enumerate(["10M", "1M"] if loses else ["10G", "100M"]))
    hosts = " ".join(device.format(n, "client") for n in range(2))
    with Switch(tmp_path, f"{text}[switch]\nidle = sleep\n[priority 3]\nalpha = 1/128\n") as switch:
        with Generator(f"{hosts} --duration {'30s' if loses else '300ms'} --ack-timeout 20s "
                       "--ecn no --obey-pfc no --speed 2G --ring 64") as generator:
            if loses:
                eventually(lambda: "headroom" in drops(switch))
                return
            total = generator.report()["total"]
        assert (total["lost"], total["retransmitted"], total["pauses"]) == (0, 0, 0)
        assert total["data_received"] == total["data_sent"] > 100
        assert switch.show("queues", "p1")[3]["tx_packets"] == total["data_sent"]
        assert drops(switch) == {} and of_priority(switch, "pfc")["tx_paused_ns"] > 0
