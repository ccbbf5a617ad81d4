"""What rocesw prints for people."""

import pytest

from mock_switch import MockSwitch

pytestmark = pytest.mark.sanitized


@pytest.fixture
def switch(tmp_path_factory):
    with MockSwitch(tmp_path_factory.mktemp("cli")) as mock:
        yield mock


def lines(text):
    return [line.rstrip() for line in text.splitlines()]


def test_a_list_is_a_table_of_whatever_keys_it_has(switch):
    rows = [
        {"prefix": "10.0.0.0/8", "hops": ["a", "b"], "hits": None, "up": True},
        {"prefix": "é\x1b", "hops": [], "hits": 123456, "up": False, "sent_bytes": 1536},
    ]
    assert lines(switch.show("routes", rows)) == [
        "PREFIX     HOPS   HITS UP    SENT",
        "10.0.0.0/8 a,b       - yes      -",
        "é\\u001b    -    123456 no  1.5KiB",
    ]


@pytest.mark.parametrize("key, value, text", [
    ("a_bytes", 0, "0"), ("a_bytes", 1023, "1023B"), ("a_bytes", 32 << 20, "32MiB"),
    ("a_bytes", (1 << 20) - 1, "1MiB"), ("a_bytes", 400_000, "391KiB"),
    ("a_bytes", 2**63 - 1, "8EiB"), ("a_bytes", "auto", "auto"), ("a_bytes", [1, 2048], "1B,2KiB"),
    ("a_bps", 2_500_000_000, "2.5Gbps"), ("a_bps", 999_999_999, "1Gbps"), ("a_bps", None, "-"),
    ("a_ns", 7, "7ns"), ("a_ns", -1500, "-1.5us"), ("a_ns", 12_345_678, "12.3ms"),
    ("a_ns", 125 * 10**9, "2m05s"), ("a_ns", 3720 * 10**9, "1h02m"), ("a_ns", 9e13, "1d01h"),
    ("a", 0.125, "0.125"), ("a", 123456.7, "123457"), ("a", "", "-"),
    ("a", "\0\x7f\x9b", "\\u0000\\u007f\\u009b"),
    ("a", [{"b": 1, "c_ns": 1000}, {"b": 2}], "b=1 c_ns=1us, b=2"),
])
def test_values_read_in_their_units(switch, key, value, text):
    assert [line.strip() for line in lines(switch.show("qps", [{key: value}]))] == ["A", text]


def test_an_object_is_its_values_and_then_its_tables(switch):
    groups = [{"port": "a", "priority": 3, "rx_packets": 1}]
    assert lines(switch.show("buffer", {"size_bytes": 1024, "groups": groups, "cells": 4})) == [
        "size  1KiB", "cells 4", "", "groups:", "PORT PRIORITY", "a           3",
    ]


def test_an_empty_list_says_so(switch):
    assert switch.show("drops", []) == "no drops\n"


def test_idle_rows_and_minor_columns_wait_for_all(switch):
    idle = {"port": "idle", "priority": 1, "paused": False, "tx_packets": 0, "extra": 5}
    busy, held = {**idle, "port": "busy", "tx_packets": 1}, {**idle, "port": "held", "paused": True}
    rows = [idle, busy, held]
    assert [line.split()[0] for line in lines(switch.show("queues", rows))] == [
        "PORT", "busy", "held", "(1"
    ]
    assert "EXTRA" not in switch.show("queues", rows)
    assert switch.show("queues", [idle] * 2) == "(2 idle rows hidden; --all shows every row)\n"

    everything = switch.show("queues", rows, "--all")
    assert "EXTRA" in everything and "idle" in everything and "hidden" not in everything


@pytest.mark.parametrize("noun, keys", [
    ("ports", "mtu vlan speed_bps wire_speed_bps worker rx_packets rx_bytes tx_packets tx_bytes "
              "dropped_packets consumed_packets flooded_packets"),
    ("queues", "queued_packets queued_bytes peak_bytes mean_bytes tx_packets tx_bytes "
               "marked_packets dropped_packets"),
    ("pfc", "tx_xoff tx_xon rx_xoff rx_xon tx_paused_ns rx_paused_ns"),
    ("buffer", "rx_packets reserved_bytes reserved_used_bytes shared_used_bytes shared_limit_bytes "
               "shared_peak_bytes headroom_bytes software_headroom_bytes headroom_used_bytes "
               "headroom_peak_bytes dropped_packets"),
])
def test_busy_tables_fit_120_columns(switch, noun, keys):
    row = {key: 123_456_789_012 for key in keys.split()}
    if noun == "ports":
        row.update(name="spine-12", link="disabled", blocked=False, mtu=9216, vlan=4094,
                   mac="02:00:00:00:01:01", addresses=["10.100.1.1/24", "fd00:100:1::1/64"])
    else:
        row.update(port="spine-12", priority=3, lossless=True, paused=False, pausing=False)
    text = switch.show(noun, {"groups": [row]} if noun == "buffer" else [row])
    assert "spine-12" in text and max(map(len, lines(text))) <= 120


def test_a_long_list_is_printed_in_pages(switch):
    words = switch.show("routes", [{"n": number} for number in range(25_000)]).split()
    assert words.count("N") == 3
    assert [int(word) for word in words if word != "N"] == list(range(25_000))


def test_the_configuration_is_an_ini_file(switch):
    config = {
        "switch": {"name": "leaf 1", "eal": "-a x;y", "empty": "", "unset": None, "q": '"a;b"'},
        "port a": {"a": 'say "#"', "b": " lead", "c": "end\\", "d": "'x", "e": "a\tb", "f": 4200},
    }
    assert switch.show("config", config).split("\n") == [
        "[switch]", "name = leaf 1", 'eal = "-a x;y"', "empty =", 'q = "a;b"', "",
        "[port a]", "a = 'say \"#\"'", 'b = " lead"', 'c = "end\\"', "d = \"'x\"", "e = a\tb",
        "f = 4200", "",
    ]


def test_a_value_that_no_file_can_hold_is_a_failure(switch):
    switch.replies["show config"] = {"config": {"switch": {"name": "a", "eal": "';\""}}}
    done = switch.run("show", "config")
    assert (done.returncode, done.stdout) == (1, "") and "[switch] eal" in done.stderr
