"""The files of conf/nics, each on fake NICs that are set up as its comments say."""

import contextlib
import re
import socket
import subprocess

import pytest

from conftest import ROOT, program
from live import Switch
from nics import preload

# Each port's model and speed, and a part of every warning that the start gives.
RECIPES = {
    "connectx.ini": ([("mlx5,kernel_pfc=1", 100000)] * 2,
                     ["from software is not known", "no ConnectX mode is known"] * 2),
    "connectx-ofed.ini": ([("mlx5,kernel_pfc=1,dropless_rq=1", 100000)] * 2, []),
    "intel.ini": ([("ice,keeps_pfc=1", 100000), ("i40e", 40000), ("ixgbe", 10000)],
                  ["e810: warning: net_ice probably keeps PFC frames"]),
}


@pytest.mark.parametrize("path", sorted((ROOT / "conf/nics").iterdir()), ids=lambda path: path.name)
def test_the_examples_are_valid(path):
    result = subprocess.run([program("roceswd"), "--check", "--config", path], text=True,
                            capture_output=True)
    assert result.returncode == 0 and "warning" not in result.stderr, result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_starts_with_only_its_known_warnings_and_fits_its_hugepages(tmp_path, name):
    models, expected = RECIPES[name]
    text = (ROOT / "conf/nics" / name).read_text()
    hugepage_bytes = int(re.search(r"--setup (\d+)G", text)[1]) << 30
    text = re.sub(r"(?m)^cores = .*", "idle = sleep", text)
    with contextlib.ExitStack() as stack:
        for n, (like, mbps) in enumerate(models):
            listener = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
            listener.bind(f"{tmp_path}/wire{n}")
            listener.listen()
            device = f"net_nic{n},wire={tmp_path}/wire{n},mbps={mbps},like={like}"
            text = re.sub(r"device = 0000:[\w:.]+", f"device = {device}", text, count=1)
        with Switch(tmp_path, text, prefix=preload()) as switch:
            # DPDK itself, and the rings, need some too.
            assert switch.show("switch")["frame_memory_bytes"] < hugepage_bytes * 0.8
    log = switch.log.read_text()
    warnings = [line for line in log.splitlines() if "warning" in line and "port " in line]
    assert len(warnings) == len(expected) and "fake NIC" not in log, log
    assert all(part in line for part, line in zip(expected, warnings)), log
