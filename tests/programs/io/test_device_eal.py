"""Starting DPDK, frame memory, threads and the clock."""

import os
import time
from pathlib import Path

import pytest

from probe import Probe, refusal, unique

pytestmark = pytest.mark.sanitized
NULL = "net_null0,no-rx=1"


def without_privileges():
    return ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.getuid() == 0 else []


def threads(probe):
    tasks = Path(f"/proc/{probe.process.pid}/task").iterdir()
    return {(task / "comm").read_text().strip(): int(task.name) for task in tasks}


def test_several_run_without_privileges_and_leave_no_files(tmp_path):
    prefix = ["env", f"RUNTIME_DIRECTORY={tmp_path}", *without_privileges()]
    with Probe("net_ring0", prefix=prefix) as one, Probe("net_ring0", prefix=prefix) as other:
        for probe in one, other:
            probe.send(5000)
            probe.until(received=5000, corrupt=0, gaps=0)
        other.kill()
    assert list(tmp_path.glob("*/*")) == []


@pytest.mark.parametrize("eal", [
    "", "-m 96", "-m96 --no-huge --no-pci", "--no-huge --in-memory", "--in-memory", "-l {cpu}",
    "--lcores=1@{cpu} --no-telemetry --no-shconf", "--file-prefix {name}", "-b ffff:ff:1f.7",
    "--vdev 'net_null7,no-rx=1'", "--mbuf-pool-ops-name=ring_mp_mc", "--iova-mode=va",
])
def test_users_arguments_do_not_clash_with_ours(eal):
    cpus = os.sched_getaffinity(0)
    with Probe("net_ring0", eal=eal.format(cpu=min(cpus), name=unique("test"))) as probe:
        probe.send(100)
        probe.until(received=100)
        assert os.sched_getaffinity(probe.process.pid) == cpus


@pytest.mark.parametrize("eal", ["--vdev=net_pcap0,tx_pcap={}", "--vdev net_pcap0,tx_pcap={}"])
def test_port_can_name_a_users_vdev(eal, tmp_path):
    with Probe("net_pcap0", eal=eal.format(tmp_path / "out.pcap")) as probe:
        probe.send(1, 100)
        probe.until(sent=1)
    assert (tmp_path / "out.pcap").stat().st_size == 24 + 16 + 100


def test_log_level_shows_the_log():
    with Probe(NULL, eal="--log-level=lib.eal:debug") as probe:
        assert "TSC frequency" in probe.stop()


@pytest.mark.parametrize("ports, options, words", [
    ([NULL], {"eal": "--frobnicate"}, "--frobnicate"),
    ([NULL], {"eal": "stray"}, "'stray' is not an option"),
    ([NULL], {"eal": "--vdev 'net_null1"}, "not closed"),
    ([NULL], {"eal": "--help"}, "dpdk-testpmd --help"),
    ([NULL], {"eal": "--vdev net_null0"}, "give only its name"),
    ([NULL], {"cpu": 1000}, "CPU 1000 does not exist"),
    ([NULL], {"cpu": 100000}, "CPU 100000 does not exist"),
    ([NULL], {"frames": 2 * 10**9}, "MiB are available"),
    ([NULL], {"mtu": 9217}, "MTU 9217"),
    ([NULL, NULL], {}, "port p1: port p0 already uses net_null0"),
    (["ffff:ff:1f.7"], {}, "port p0: there is no PCI device ffff:ff:1f.7"),
    (["ffff:ff:1f.7"], {"eal": "--no-pci"}, "eal has --no-pci"),
    (["net_nonesuch0"], {}, "no DPDK driver has that name"),
    (["net_null0,colour=red"], {}, "check its arguments"),
    (["net_virtio_user0,path=/nonexistent/s,server=1"], {}, "blocks until its peer connects"),
    (["net_pcap0,tx_pcap=/nonexistent/out.pcap"], {}, "/nonexistent/out.pcap"),
    (["@nonesuch0"], {}, "there is no interface 'nonesuch0'"),
    ([f"net_null{i},no-rx=1" for i in range(33)], {}, "port p32: DPDK allows 32 devices"),
])
def test_refusals_name_the_cause(ports, options, words):
    assert words in refusal(*ports, **options)


def test_only_the_poller_is_pinned():
    cpus = os.sched_getaffinity(0)
    with Probe(NULL, cpu=max(cpus)) as probe:
        affinity = {name: os.sched_getaffinity(task) for name, task in threads(probe).items()}
    assert affinity.pop("poller") == {max(cpus)}
    assert len(affinity) >= 2 and all(others == cpus for others in affinity.values())


def test_clock_keeps_real_time():
    def bracket(probe):
        before = time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW)
        return before, probe.ask()["now_ns"], time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW)

    with Probe(NULL) as probe:
        first = bracket(probe)
        time.sleep(0.5)
        last = bracket(probe)
    assert 0.9999 * (last[0] - first[2]) < last[1] - first[1] < 1.0001 * (last[2] - first[0])
