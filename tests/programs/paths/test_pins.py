"""Pins, in a file and by command."""

import subprocess

import pytest

from live import Failure, Switch
from pcap import roce_frame, write_pcap
from probe import eventually

pytestmark = pytest.mark.sanitized

PAIR = "10.0.1.2-10.0.2.2"


def two_uplinks(folder, extra=""):
    write_pcap(folder / "in.pcap", [roce_frame(1, 2, 100, qp) for qp in range(32)])
    return Switch(folder, f"""
        [switch]
        idle = sleep
        [port in]
        device = net_pcap0,rx_pcap={folder}/in.pcap
        mac = 02:00:00:00:01:01
        address = 10.0.1.1/24
        speed = 1G
        [port up1]
        device = net_null1,no-rx=1
        address = 10.1.1.1/24
        speed = 1G
        [port up2]
        device = net_null2,no-rx=1
        address = 10.1.2.1/24
        speed = 1G
        [routes]
        10.0.2.0/24 = 10.1.1.2, 10.1.2.2
        [neighbors]
        10.1.1.2 = 02:00:00:01:01:02
        10.1.2.2 = 02:00:00:01:02:02
        {extra}
    """)


@pytest.mark.parametrize("pins", [
    f"[pins]\n{PAIR} = up1\n{PAIR}/17 = up2",
    "[Pins]\r\n10.0.1.2 - 10.0.2.2 / 0x11 = 10.1.2.2 ; a next hop\r\n10.0.1.2-10.0.2.2=UP1\r\n"])
def test_the_pin_of_a_qp_overrides_that_of_its_hosts(tmp_path, pins):
    with two_uplinks(tmp_path, pins) as switch:
        qps = eventually(lambda: switch.show("qps"), lambda found: len(found) == 32)
        assert {(qp["qp"], qp["port"], qp["reason"]) for qp in qps} == {
            (n, "up2" if n == 17 else "up1", "pinned") for n in range(32)}
        assert [(row["port"], row["qps"]) for row in switch.show("paths")] == [
            ("up1", 31), ("up2", 1)]


def test_commands_add_replace_and_remove_pins(tmp_path):
    with two_uplinks(tmp_path, "[pins]\n10.0.1.2 - 10.0.2.2 / 0x11 = up1") as switch:
        switch.run("pin", "10.0.1.2", "10.0.2.2", "17", "up2")
        switch.run("pin", "10.0.1.2", "10.0.2.2", "up1")
        assert switch.show("config")["pins"] == {PAIR: "up1", f"{PAIR}/17": "up2"}
        switch.run("unpin", "10.0.1.2", "10.0.2.2", "0x11")
        for words, cause in [(("unpin", "10.0.1.2", "10.0.2.2", "17"), "there is no pin"),
                             (("pin", "10.0.1.2", "10.0.2.2", "up3"), "up3"),
                             (("pin", "10.0.1.2", "10.0.2.2", "up1 x=y"), "neither a port nor")]:
            with pytest.raises(Failure, match=cause):
                switch.run(*words)
        assert switch.show("config")["pins"] == {PAIR: "up1"}


@pytest.mark.parametrize("line, cause", [
    ("10.0.1.2 = up1", "a pin is SOURCE-DESTINATION"),
    ("10.0.1.2-fd00::1 = up1", "not of one IP version"),
    ("10.0.1.2-10.0.2.256 = up1", "10.0.2.256"),
    (f"{PAIR}/16777216 = up1", "a QP is a number from 0 to 16777215"),
    (f"{PAIR}/-1 = up1", "a QP is a number"),
    (f"{PAIR} = upl", "did you mean 'up1'"),
])
def test_a_bad_pin_is_refused_with_its_line(tmp_path, line, cause):
    (tmp_path / "pins.ini").write_text(f"[pins]\n{line}\n")
    done = subprocess.run([*two_uplinks(tmp_path).command, "--config", tmp_path / "pins.ini",
                           "--check"], capture_output=True, text=True)
    assert done.returncode == 2 and "pins.ini:2: " in done.stderr and cause in done.stderr
