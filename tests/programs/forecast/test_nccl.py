"""The NCCL plug-in, loaded by a replay of servers with 8 GPUs and 8 NICs, and a live switch."""

import ipaddress
import json
import os
import statistics
import subprocess
import time

import pytest

from conftest import program
from datagrams import key_file, loopback_switch, udp_socket
from probe import eventually

GPUS, STEPS, STEP_NS = 8, 6, 400e6
LEARNING_STEPS = 3
SLOW = pytest.mark.slow


def address(server, nic):
    return f"10.{nic}.{server}.2"


def lay_sysfs(root, servers):
    """Each GPU shares a PCI switch with one NIC, whose name does not tell which."""
    for server in range(servers):
        sysfs = root / str(server)
        for links in "bus/pci/devices", "class/infiniband":
            (sysfs / links).mkdir(parents=True)
        for n in range(GPUS):
            bridge, name = sysfs / f"devices/pci0000:{n // 4}0/0000:{n}1:00.0", f"mlx5_{n * 3 % 8}"
            (bridge / f"0000:{n}a:00.0").mkdir(parents=True)
            (sysfs / f"bus/pci/devices/0000:{n}a:00.0").symlink_to(bridge / f"0000:{n}a:00.0")
            nic = bridge / f"0000:{n}b:00.0/infiniband" / name
            (sysfs / "class/infiniband" / name).symlink_to(nic)
            gids = [("IB/RoCE v1", "fe80::1"), ("RoCE v2", "fe80::1"),
                    ("IB/RoCE v1", "::ffff:9.9.9.9"), ("RoCE v2", f"::ffff:{address(server, n)}")]
            for index, (kind, gid) in enumerate(gids):
                digits = ipaddress.IPv6Address(gid).packed.hex(":", 2)
                for folder, text in ("gid_attrs/types", kind), ("gids", digits):
                    (nic / "ports/1" / folder).mkdir(parents=True, exist_ok=True)
                    (nic / "ports/1" / folder / str(index)).write_text(text + "\n")


def replay(*arguments, stdout=subprocess.PIPE, **variables):
    return subprocess.Popen(
        [program("rocesw-nccl-replay"), program("libnccl-profiler-rocesw.so"),
         *map(str, arguments)], stdout=stdout, stderr=subprocess.PIPE, text=True,
        env={"PATH": os.defpath, **{name: str(value) for name, value in variables.items()}})


def heard_during(switch, process):
    """Each listing of the switch's plan, with the time by which it had been made."""
    listings = []
    while process.poll() is None:
        plan = switch.show("forecasts")["plan"]
        listings.append((time.monotonic_ns(), plan))
        time.sleep(0.01)
    return listings


def judge(sent, listings):
    """For each transfer, the errors of its forecast as that stood 5 % of a step before."""
    errors = []
    for each in sent:
        at, plan = [row for row in listings if row[0] <= each["start_ns"] - 0.05 * STEP_NS][-1]
        pair = address(each["server"], each["nic"]), address(each["peer"], each["nic"])
        errors.append(min(
            (abs(row["bytes"] / each["bytes"] - 1),
             abs(at + row["next_ns"] - each["start_ns"]) / STEP_NS)
            for row in plan if (row["source"], row["destination"]) == pair))
    return errors


@pytest.mark.parametrize("version, servers", [
    (1, 2), pytest.param(2, 3, marks=SLOW), pytest.param(3, 3, marks=SLOW),
    pytest.param(4, 3, marks=SLOW), pytest.param(5, 3, marks=pytest.mark.sanitized)])
def test_a_switch_hears_of_rings_and_trees_ahead_of_time(tmp_path, version, servers):
    lay_sysfs(tmp_path / "sys", servers)
    with loopback_switch(tmp_path) as switch, (tmp_path / "sent").open("w+") as output:
        with replay(version, servers, STEPS, stdout=output, SYSFS_PATH=tmp_path / "sys",
                    MASTER_PORT=29500, ROCESW_SWITCHES=f"127.0.0.1:{switch.port}",
                    ROCESW_KEY_FILE=key_file(tmp_path)) as process:
            listings = heard_during(switch, process)
            assert (process.returncode, process.stderr.read()) == (0, "")
        output.seek(0)
        sent = [each for each in map(json.loads, output) if each["step"] >= LEARNING_STEPS]
        errors = judge(sent, listings)
        assert len(errors) >= (STEPS - LEARNING_STEPS) * 4 * GPUS * servers
        assert max(size for size, _ in errors) == 0
        assert statistics.median(start for _, start in errors) < 0.05
        assert {(row["source"], row["destination"]) for _, plan in listings for row in plan} == {
            (address(each["server"], each["nic"]), address(each["peer"], each["nic"]))
            for each in sent}

        shown = eventually(lambda: switch.show("forecasts"), lambda shown: not shown["pending"])
        [job] = shown["jobs"]
        assert (job["job"], shown["refused"]) == ("nccl-29500", 0) and job["withdrawn"] > 0


@pytest.mark.parametrize("variables, cause", [
    ({"ROCESW_SWITCHES": ""}, "ROCESW_SWITCHES"), ({"ROCESW_KEY_FILE": "/nowhere"}, "/nowhere"),
    ({"ROCESW_JOB": "two words"}, "no blank"), ({"ROCESW_PRIORITY": "8"}, "0 to 7"),
    ({"ROCESW_ADDRESS": "nothing0"}, "ROCESW_ADDRESS"), ({}, "no RoCEv2 NIC")])
def test_a_bad_setting_is_named_and_the_job_runs_on(tmp_path, variables, cause):
    with udp_socket() as (_, port), replay(5, 2, 1, **{
            "SYSFS_PATH": tmp_path, "ROCESW_SWITCHES": f"127.0.0.1:{port}",
            "ROCESW_KEY_FILE": key_file(tmp_path), **variables}) as process:
        output, errors = process.communicate(timeout=60)
    assert process.returncode == 0 and len(output.splitlines()) == 4 * GPUS * 2
    assert [cause in line for line in errors.splitlines()] == [True] * GPUS * 2


@pytest.mark.sanitized
@pytest.mark.parametrize("version", [3, 5])
def test_a_flood_of_calls_overruns_the_ring_with_no_harm(tmp_path, version):
    with udp_socket() as (_, port), replay(
            version, ROCESW_ADDRESS="lo", ROCESW_SWITCHES=f"127.0.0.1:{port}",
            ROCESW_KEY_FILE=key_file(tmp_path)) as process:
        output, errors = process.communicate(timeout=60)
    assert (process.returncode, errors) == (0, "") and json.loads(output)["calls"] > 100000
