"""Each way of setting a host up wrong brings its own warning from a live switch."""

import pytest

from generator import Generator
from probe import eventually
from test_switch_live import memif_star

SETTINGS = """
[priority 3]
alpha = 1/64
ecn_min = 10KB
ecn_max = 20KB
"""


@pytest.mark.parametrize("fault, warning, ports, priority", [
    ("--dscp 0", "lossy_roce", ["p0", "p1"], 0),
    ("--ecn no", "no_ect", ["p0", "p1"], 3),
    ("--notify off", "no_cnps", ["p2"], 3),
    ("--dcqcn no --set 'host h2 nic obey_pfc=no'", "xoff_ignored", ["p1"], 3),
])
def test_a_fault_is_named_once_with_its_port(tmp_path, fault, warning, ports, priority):
    switch, hosts = memif_star(tmp_path, 3, SETTINGS)
    with switch, Generator(f"{hosts} --speed 100M --duration 40s {fault}") as generator:
        switch.run("set", "port", "p2", "speed=20M")
        generator.await_start()
        rows = eventually(lambda: switch.show("warnings"), lambda rows: len(rows) >= len(ports))
    assert [(row["port"], row["priority"], row["warning"]) for row in rows] == [
        (port, priority, warning) for port in ports]
    for row in rows:
        line = f"warning: port {row['port']} priority {priority}: {row['meaning']}"
        assert switch.log.read_text().count(line) == 1
