"""The C library and the agent, as senders of forecasts."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from compiling import build_forecast_client
from conftest import ROOT, program
from datagrams import key_file, loopback_switch, pending
from generator import Generator
from probe import eventually


@pytest.fixture(scope="module")
def forecaster(tmp_path_factory):
    return build_forecast_client(ROOT / "tests/programs/forecaster.c",
                                 tmp_path_factory.mktemp("installed"))


def announce(forecaster, switch, folder, count, rate):
    subprocess.run([forecaster, str(count), str(rate)], check=True, timeout=120, env={
        "ROCESW_SWITCHES": f"127.0.0.1:{switch.port}", "ROCESW_KEY_FILE": str(key_file(folder))})


def resident_kib(switch):
    status = Path(f"/proc/{switch.process.pid}/status").read_text()
    return int(re.search(r"VmRSS:\s*(\d+)", status)[1])


def test_a_program_built_with_pkg_config_is_heard(forecaster, tmp_path):
    with loopback_switch(tmp_path) as switch:
        announce(forecaster, switch, tmp_path, 100, 1000)
        eventually(lambda: pending(switch) == {"many": (50, 50 * 10**6)})
        assert switch.show("listener")["forecasts"] == 100
    done = subprocess.run([forecaster, "1", "1"], env={}, capture_output=True, text=True)
    assert done.returncode == 2 and "ROCESW_SWITCHES" in done.stderr


def test_100000_forecasts_a_second_cost_no_frame_and_bounded_memory(forecaster, tmp_path):
    device = f"net_memif{{0}},role={{1}},id={{0}},socket={tmp_path}/ports"
    ports = "".join(f"[port p{n}]\ndevice = {device.format(n, 'server')}\nspeed = 200M\n"
                    for n in range(3))
    hosts = " ".join(device.format(n, "client") for n in range(3))
    with loopback_switch(tmp_path, f"[switch]\nstall = 20ms\n{ports}") as switch, \
            Generator(f"{hosts} --speed 200M --duration 120s --ack-timeout 20s") as generator:
        generator.await_start()
        announce(forecaster, switch, tmp_path, 200000, 100000)
        before = resident_kib(switch)
        announce(forecaster, switch, tmp_path, 300000, 100000)
        grown = resident_kib(switch) - before
        generator.process.terminate()
        total = generator.report()["total"]
        assert total["data_received"] == total["data_sent"] > 1000 and not total["reordered"]
        assert not [row for row in switch.show("drops") if row["port"] != "a"]
        heard = switch.show("listener")
        assert heard["forecasts"] > 65536 and switch.show("forecasts")["pending"] <= 65536
        assert grown < 20000


@pytest.mark.parametrize("arguments, status, cause", [
    ("", 2, "ROCESW_SWITCHES"), ("-s switch1 -k KEY", 2, "switch1"),
    ("-s 127.0.0.1 -k /nonexistent", 2, "/nonexistent"),
    ("-s 127.0.0.1 -k KEY -l /nonexistent", 2, "/nonexistent"),
    ("-s 127.0.0.1 -k KEY extra", 2, "only options")])
def test_the_agent_names_what_is_wrong(tmp_path, arguments, status, cause):
    words = [key_file(tmp_path) if word == "KEY" else word for word in arguments.split()]
    done = subprocess.run([program("rocesw-agent"), *words], capture_output=True, text=True,
                          timeout=60, env={"PATH": os.defpath})
    assert done.returncode == status and cause in done.stderr
