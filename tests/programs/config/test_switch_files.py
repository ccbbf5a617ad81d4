"""What roceswd makes of its arguments and its files."""

import re
import subprocess

import pytest

from conftest import ROOT, program
from live import Switch

pytestmark = pytest.mark.sanitized


def roceswd(*arguments):
    return subprocess.run([program("roceswd"), *map(str, arguments)], text=True,
                          capture_output=True, timeout=60)


@pytest.mark.parametrize("path", sorted((ROOT / "conf").glob("*.ini")), ids=lambda path: path.name)
def test_shipped_configurations_load_without_a_warning(path):
    result = roceswd("--config", path, "--check")
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("text, line, words", [
    ("[priority 3]\necn_mim = 5KB", 4, ["ecn_mim", "ecn_min"]),
    ("[prioritty 3]", 3, ["prioritty", "priority"]),
    ("speed = fast", 3, ["speed", "fast"]),
    ("\n[priority 3]\necn_min = 2MB", 5, ["ecn_min", "ecn_max"]),
    ("[buffer]\nsize = 20KB", 4, ["too small", "at least"]),
    ("[port b]\nspeed = 1G", 3, ["port b", "interface", "device"]),
    ("[paths]\npolicy = ecpm", 4, ["ecpm", "ecmp"]),
    ("[routes]\n10.0.0.1/24 = 10.1.0.2", 4, ["10.0.0.0/24"]),
])
def test_a_bad_file_is_refused_before_any_port_opens(tmp_path, text, line, words):
    path = tmp_path / "bad.ini"
    path.write_text(f"[port a]\ndevice = net_pcap0,tx_pcap={tmp_path}/out.pcap\n{text}\n"
                    f"[switch]\nsocket = {tmp_path}/s.sock\n")
    for extra in ([], ["--check"]):
        result = roceswd("--config", path, *extra)
        assert result.returncode == 2
        assert result.stderr.startswith(f"{path}:{line}: ")
        assert all(word in result.stderr for word in words), result.stderr
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("arguments, cause", [
    ([], "--config"), (["a.ini"], "--config"), (["--confog", "a"], "--confog"),
    (["--config", "/nonexistent.ini"], "No such file"), (["--config", "/"], "directory"),
])
def test_wrong_usage_names_the_cause(arguments, cause):
    result = roceswd(*arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr


def test_scant_headroom_is_allowed_with_the_value_needed(tmp_path):
    settings = "[port a]\ndevice = net_null0,no-rx=1\nspeed = 1G\n[priority 4]\nheadroom = 1KiB\n"
    with Switch(tmp_path, settings) as switch:
        needed = re.search(r"priority 4 has 1024 bytes of headroom and needs (\d+)",
                           switch.log.read_text())[1]
        groups = switch.show("buffer")["groups"]
        assert [group["headroom_bytes"] for group in groups[2:5]] == [0, int(needed), 1024]


@pytest.mark.parametrize("port, cause", [
    ("device = net_nosuch0", "net_nosuch0"),
    ("device = net_pcap0,rx_pcap=/nonexistent.pcap", "nonexistent.pcap"),
    ("interface = nosuch0", "nosuch0"),
])
def test_a_port_that_cannot_open_fails_cleanly(tmp_path, port, cause):
    path = tmp_path / "switch.ini"
    path.write_text(f"[switch]\nsocket = {tmp_path}/s.sock\n[port good]\ndevice = net_null0\n"
                    f"[port bad]\n{port}\n")
    result = roceswd("--config", path)
    assert result.returncode == 1
    assert "port bad" in result.stderr and cause in result.stderr
    assert list(tmp_path.iterdir()) == [path]


def test_the_running_configuration_loads_back(tmp_path):
    base = tmp_path / "base.ini"
    base.write_bytes(b"\xef\xbb\xbf[Port A]\r\nDevice=net_null0,no-rx=1\r\nspeed = 10G\r\n")
    with Switch(tmp_path, "[port a]\nspeed = 1G\naddress = 10.0.0.1/24\n", [base]) as switch:
        switch.run("set", "port", "a", "priority", "3", "ecn_min=1KB", "alpha=1/3")
        switch.run("set", "routes", "10.1.0.0/16=10.0.0.2,10.0.0.3")
        text, config = switch.run("show", "config"), switch.show("config")
        assert switch.show("ports")[0]["speed_bps"] == 10**9
    with Switch(tmp_path, text) as switch:
        assert switch.show("config") == config


def test_the_reference_in_the_manual_is_current():
    assert roceswd("--reference").stdout in (ROOT / "docs/configuration.md").read_text()
