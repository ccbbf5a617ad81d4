"""What roceswd makes of a ConnectX's settings in Linux, on the fake NIC."""

import pytest

from nics import OFED, drops, frame, port, switch_on_nics
from probe import eventually

BY_NIC = "pfc_send = backpressure\npfc_obey = nic\n"
SET_UP = f"{OFED},kernel_pfc=1"
ROCE_OFF = "pci/0000:ff:1f.7 name enable_roce value false cmode driverinit"
PFC_ON = "dcb pfc set dev fake-mlx5 prio-pfc all:off 3:on 4:on"


@pytest.mark.parametrize("like, settings, said, unsaid, hold_ns", [
    (SET_UP, BY_NIC, ["holds the peer for 100 ms"], ["warning", "devlink", "dcb", "any stall"],
     10**8),
    ("mlx5,delay_drop=1,kernel_pfc=1", BY_NIC,
     ["no ConnectX mode is known to be lossless", "MLNX_OFED", "the best is pfc_send = frames"],
     ["set-priv-flags"], None),
    ("mlx5,delay_drop=1,dropless_rq=0,kernel_pfc=1", BY_NIC,
     ["--set-priv-flags fake-mlx5 dropless_rq on", "backpressure is not lossless"], ["OFED"], None),
    (f"{OFED},roce=1", BY_NIC, ["own RoCE is on", ROCE_OFF, PFC_ON, "does not trust DSCP"], [],
     None),
    (f"{SET_UP},dscp26=2", f"{BY_NIC}[priority 4]\ndscp = 32-40",
     ["dcb app replace dev fake-mlx5 dscp-prio 26:3 40:4'"], ["dcb pfc"], 10**8),
    (f"{SET_UP},no_netlink=1", BY_NIC, [ROCE_OFF, "cannot be read", PFC_ON], ["own RoCE"], 10**8),
], ids=["set up", "stock kernel", "not rearmed", "after a boot", "other DSCPs", "unreadable"])
def test_the_start_checks_the_settings(tmp_path, like, settings, said, unsaid, hold_ns):
    with switch_on_nics(tmp_path, like, settings) as (switch, *_):
        log = "".join(line for line in switch.log.open() if "port p0" in line)
        assert (port(switch)["ring_overflows"], port(switch)["ring_hold_ns"]) == (True, hold_ns)
    assert [text for text in said if text not in log] == [], log
    assert [text for text in unsaid if text in log] == [], log


def test_a_ring_that_stays_full_drops_and_says_so(tmp_path):
    with switch_on_nics(tmp_path, f"{SET_UP},times_out=1", BY_NIC) as (switch, sender, receiver):
        switch.run("block", "p1")
        sent = 0

        def fill():
            """A few more, since a late worker may leave a pause on a ring with room."""
            nonlocal sent
            least = sent + 4
            while sent < least or not sender.listen().paused:
                sender.send(frame(0, sent))
                sent += 1
            return list(drops(switch))

        assert eventually(fill) == ["device_rx_full"]
        assert port(switch)["ring_overflows"]
        switch.run("unblock", "p1")
        eventually(lambda: len(receiver.numbers()) + drops(switch)["device_rx_full"] == sent)


def test_the_interface_gets_the_ports_mtu_until_the_switch_stops(tmp_path):
    with switch_on_nics(tmp_path, "mlx5", mtu=4200) as (_, sender, receiver):
        sender.send(frame(0, 1, size=4170))
        sender.send(frame(0, 2))
        assert eventually(receiver.numbers, lambda numbers: 2 in numbers) == [1, 2]
