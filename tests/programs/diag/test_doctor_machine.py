"""`rocesw doctor` on copies of /sys, on a stand-in switch with set figures, and on real veths."""

import shlex
import time

import pytest

from doctor import doctor, run_doctor, says, statuses
from live import Switch
from mock_switch import MockSwitch
from probe import Namespace
from test_switch_live import stopped
from veths import attach

pytestmark = pytest.mark.sanitized
CPU = "devices/system/cpu"
PAGES = "kernel/mm/hugepages/hugepages-"
GOOD = {
    f"{PAGES}2048kB/nr_hugepages": 512, f"{PAGES}2048kB/free_hugepages": 12,
    f"{PAGES}1048576kB/nr_hugepages": 2, f"{PAGES}1048576kB/free_hugepages": 1,
    "kernel/iommu_groups/0/type": "DMA",
    f"{CPU}/isolated": "2-5,10", f"{CPU}/nohz_full": "2-5,10",
    f"{CPU}/cpu2/topology/thread_siblings_list": "2,10",
    f"{CPU}/cpu2/cpufreq/scaling_governor": "performance",
}
BACKPRESSURE, SOFTWARE = {"pfc_send": "backpressure"}, {"pfc_obey": "software"}
HOLDING = {"driver": "mlx5_pci", "ring_hold_ns": 100 * 10**6}
G = 10**9


def machine(folder, changes=()):
    """A good machine's /sys; a change to None removes the files that start so."""
    changes, root = dict(changes), folder / "a [copy]"
    for name, text in {**GOOD, **changes}.items():
        if not any(name.startswith(gone) for gone in changes if changes[gone] is None):
            (root / "sys" / name).parent.mkdir(parents=True, exist_ok=True)
            (root / "sys" / name).write_text(f"{text}\n")
    return root


def examine(folder, changes=(), port=(), cpus=(2, 3), gaps_us=(9, 9), queues=1,
            settings=(), **replies):
    """The findings for a switch with one 100G NIC."""
    replies = {
        "ports": [{"name": "p", "nic": True, "driver": "net_ice", "worker": 0, "mtu": 4200,
                   "wire_speed_bps": 10**11, "ring_packets": 1024, "ring_overflows": True,
                   "link": "up", "tx_backlog_ns": 2000, "tx_ring_packets": 64, **dict(port)}],
        "workers": [{"cpu": cpu, "longest_gap_ns": gap * 1000} for cpu, gap in zip(cpus, gaps_us)],
        "config": {"switch": {"stall": "2ms", "cores": "2, 3", "idle": "spin"},
                   "port p": {"rx_queues": str(queues), "pfc_send": "frames", "delay": "1us",
                              "pfc_obey": "nic", **dict(settings)}},
        **replies,
    }
    with MockSwitch(folder) as switch:
        switch.replies = {f"show {noun}": {noun: value} for noun, value in replies.items()}
        return doctor(switch.path, root=machine(folder, changes))


def troubles(findings):
    return {key: text for key, text in findings.items() if statuses(findings)[key] != "ok"}


def test_a_good_machine_has_no_fault(tmp_path):
    findings = examine(tmp_path)
    assert troubles(findings) == {} and len(findings) == 9
    assert "1048 of 3072 MiB are free" in findings["hugepages machine"]


@pytest.mark.parametrize("given, key, parts", [
    (dict(changes={PAGES: None}), "hugepages machine", ["--setup 2G", "1G more for each"]),
    (dict(changes={"kernel/iommu": None}), "iommu machine", ["iommu=pt", "uio_pci_generic"]),
    (dict(changes={"module/vfio/parameters/enable_unsafe_noiommu_mode": "Y"}), "iommu machine",
     ["unsafe mode"]),
    (dict(changes={f"{CPU}/isolated": "2,10"}), "cores worker 1", ["3 is not", "isolcpus=2,3 "]),
    (dict(changes={f"{CPU}/nohz_full": "3"}), "cores worker 0", ["timer", "nohz_full=2,3"]),
    (dict(changes={f"{CPU}/isolated": "2-3"}), "cores worker 0", ["its core with CPU 10"]),
    (dict(cpus=(2, 10)), "cores worker 0", ["its core with CPU 10"]),
    (dict(changes={f"{CPU}/cpu2/cpufreq/scaling_governor": "powersave"}), "cores worker 0",
     ["powersave", "cpupower -c 2"]),
    (dict(cpus=(None,)), "cores worker 0", ["no CPU of its own", "2-5,10"]),
    (dict(gaps_us=(9, 2001)), "stalls worker 1", ["allows for 2ms", "set stall = 2001us"]),
    (dict(gaps_us=(9, 150000)), "stalls worker 1", ["no headroom covers"]),
    (dict(gaps_us=(1000, 9)), "ring p", ["lasts 348us", "set ring = 4096 in [port p]"]),
    (dict(gaps_us=(9, 400), queues=2), "ring p", ["set ring = 2048"]),
    (dict(gaps_us=(1000, 9), port={"mtu": 100}), "ring p", ["no ring lasts so long"]),
    (dict(drops=[{"port": "p", "reason": "headroom", "packets": 7}, {"reason": "ttl"}]), "losses p",
     ["failed: 7 frames", "doctor host p"]),
    (dict(warnings=[{"port": "p", "priority": 0, "meaning": "wrong; mend; so"}]), "host p",
     ["warning: priority 0: wrong; mend; so"]),
])
def test_one_fault_gives_one_finding_with_its_fix(tmp_path, given, key, parts):
    found = troubles(examine(tmp_path, **given))
    assert list(found) == [key] and says(found[key], *parts), found


@pytest.mark.parametrize("given", [
    dict(changes={PAGES: None, "kernel/iommu": None}, port={"nic": False}),
    dict(changes={"kernel/iommu": None}, port={"driver": "mlx5_pci"}),
    dict(gaps_us=(9000, 9), port={"ring_overflows": False}, settings=BACKPRESSURE),
    dict(gaps_us=(9000, 9), port=HOLDING, settings=BACKPRESSURE),
])
def test_what_the_ports_do_not_need_is_no_fault(tmp_path, given):
    assert troubles(examine(tmp_path, **given)) == {}


def test_a_link_that_is_down_is_a_warning_and_none_up_a_failure(tmp_path):
    def found(*links):
        (folder := tmp_path / "-".join(links)).mkdir()
        rows = [{"name": f"p{n}", "link": link, "nic": not n} for n, link in enumerate(links)]
        return troubles(examine(folder, ports=rows))

    assert found("up", "disabled") == {}
    assert statuses(found("up", "down")) == {"link p1": "warning"}
    dead = found("down", "down", "disabled")
    assert statuses(dead) == {"links switch": "failed", "link p0": "warning", "link p1": "warning"}
    assert "force_up" in dead["link p0"] and "force_up" not in dead["link p1"]


def speed_findings(folder, group=(), **given):
    groups = [{"port": "p", "priority": 3, "lossless": True, **dict(group)}, {"port": "p"}]
    return examine(folder, buffer={"groups": groups}, **given).get("speed p", "")


# A frame of MTU 4200 takes 4242 bytes on the wire, and a pause has 3,145,664 bytes of slack. A
# ConnectX takes 24,068 bytes after its XOFF up to 40G, and 43,036 at 100G.
@pytest.mark.parametrize("given, parts", [
    (dict(gaps_us=(200, 9)), ["ok: it is lossless up to 125G: its pauses must outlast", "200us"]),
    (dict(gaps_us=(300, 9)), ["warning: its link runs at 100G", "only up to 83.8G: its pauses"]),
    (dict(gaps_us=(200, 9), port={"ring_packets": 256}),
     ["warning", "up to 43.4G: its ring of 256 frames", "raise ring"]),
    (dict(gaps_us=(9, 200), port={"ring_packets": 256}), ["ok"]),
    (dict(gaps_us=(9, 200), port={"ring_packets": 256}, queues=2), ["warning", "up to 43.4G"]),
    (dict(gaps_us=(200, 9), port={"mtu": 1500}), ["warning", "up to 63.1G: its ring"]),
    # The shaper does not slow the peer, and a wire_speed that is too low does not either.
    (dict(gaps_us=(300, 9), port={"speed_bps": G}), ["warning", "up to 83.8G"]),
    (dict(gaps_us=(300, 9), port={"wire_speed_bps": G, "link_speed_bps": 100 * G}),
     ["warning: its link runs at 100G"]),
    (dict(gaps_us=(9000, 9), port={"ring_overflows": False, "nic": False}), ["ok: neither"]),
    (dict(gaps_us=(9000, 9), port=HOLDING, settings=BACKPRESSURE), ["ok", "138G"]),
    (dict(gaps_us=(101000, 9), port=HOLDING, settings=BACKPRESSURE), ["warning", "up to 34.7G"]),
    (dict(settings=BACKPRESSURE), ["warning", "at no speed: under backpressure"]),
    (dict(settings={"pfc_send": "off"}), ["warning", "at no speed: it has pfc_send = off"]),
    (dict(settings={"pfc_obey": "off"}), ["warning", "at no speed: it has pfc_obey = off"]),
    (dict(port={"drops_pfc": True}), ["warning", "at no speed: its Linux driver"]),
    (dict(port={"headroom_speed_bps": 25 * G}), ["warning", "up to 25G: its headroom"]),
    ({}, ["ok: it is lossless up to 138G", "about 2us and 2 frames", "a ConnectX takes 43036"]),
    (dict(settings={"delay": "2us"}), ["warning: it sends at 100G", "run the link at 31.1G"]),
    (dict(settings=SOFTWARE), ["warning: it sends at 100G", "only up to 16.2G", "about 8us",
                               "link at 15.5G or less, or set speed = 16.2G", "pfc_obey = nic"]),
    (dict(settings=SOFTWARE, port={"speed_bps": 16200 * 10**6}), ["ok", "up to 16.2G"]),
    (dict(settings=SOFTWARE, port={"speed_bps": 10 * G}, gaps_us=(200, 9)),
     ["warning: it sends at 10G", "up to 1.32G", "makes up a stall of 200us"]),
    (dict(settings=SOFTWARE, port={"wire_speed_bps": 10 * G}, gaps_us=(200, 9)),
     ["ok", "up to 15.5G", "24068"]),
    (dict(settings=SOFTWARE, port={"wire_speed_bps": 25 * G}), ["warning", "link at 15.5G"]),
    (dict(settings=SOFTWARE, port={"tx_backlog_ns": None}), ["at no speed", "66 frames more"]),
    (dict(settings={**SOFTWARE, "peer_headroom": "1MB"}), ["ok", "its peer takes 1000000"]),
    (dict(settings=SOFTWARE, port={"nic": False, "link_speed_bps": 100 * G}),
     ["warning", "link at 1.19G", "through DPDK"]),
    (dict(settings=SOFTWARE, port={"nic": False}), ["ok: neither"]),
    (dict(settings=SOFTWARE, gaps_us=(300, 9)), ["up to 83.8G: its pauses", "up to 897M: after"]),
    (dict(group={"headroom_bytes": 1, "needed_headroom_bytes": 2}), ["skipped"]),
])
def test_the_highest_lossless_speed_and_what_limits_it(tmp_path, given, parts):
    found = speed_findings(tmp_path, **given)
    assert says(found, *parts), found


@pytest.mark.parametrize("given", [{"group": {"lossless": False}}, {"port": {"link": "disabled"}}])
def test_a_port_that_is_lossy_or_disabled_has_no_lossless_speed(tmp_path, given):
    assert speed_findings(tmp_path, **given) == ""


@pytest.mark.parametrize("file, status", [
    ("intel/ice/ddp/ice.pkg", "ok"), ("updates/intel/ice/ddp/ice-0123456789abcdef.pkg", "ok"),
    ("intel/ice/ddp/ice-1.3.30.0.pkg", "warning")])
def test_an_e810_needs_its_firmware(tmp_path, file, status):
    cards = {"3b": ("0x8086", "0x1592"), "3c": ("0x8086", "0x1572"), "3d": ("0x15b3", "0x1592")}
    root = machine(tmp_path, {f"../lib/firmware/{file}": "", **{
        f"bus/pci/devices/0000:{bus}:00.0/{name}": text
        for bus, ids in cards.items() for name, text in zip(("vendor", "device"), ids)}})
    found = statuses(doctor(tmp_path / "none", root=root))
    assert {key: found[key] for key in found if "firmware" in key} == {
        "firmware 0000:3b:00.0": status}


def test_the_machine_is_checked_with_no_switch(tmp_path):
    changes = {f"{PAGES}2048kB/free_hugepages": 0, f"{PAGES}1048576kB/free_hugepages": 0,
               f"{CPU}/isolated": ""}
    with Namespace() as box, Namespace() as host:
        attach(box, host, "veth1")
        host.run("ethtool -K eth0 tx on")
        options = dict(prefix=box.prefix, root=machine(tmp_path, changes))
        findings = doctor(tmp_path / "none", **options)
        text = run_doctor(tmp_path / "none", **options).stdout
    assert "a thread that spun" in findings.pop("stalls machine")
    assert statuses(findings) == {"switch machine": "skipped", "hugepages machine": "warning",
                                  "iommu machine": "ok", "cores machine": "warning",
                                  "veth veth1": "warning"}
    assert "warning  hugepages  machine: all 3072 MiB are in use" in text and "  fix: stop" in text


def test_the_fixes_for_a_real_switch_mend_it(tmp_path):
    text = ("[switch]\nidle = sleep\nstall = 1us\n[port a]\ninterface = veth1\n"
            "[port a priority 3]\nheadroom = 1KB\n")
    with Namespace() as box, Namespace() as host:
        attach(box, host, "veth1", mtu=1500)
        host.run("ethtool -K eth0 tx on")
        with Switch(tmp_path, text, prefix=box.prefix) as switch:
            with stopped(switch):  # a quiet machine may have no stall that limits the speed
                time.sleep(0.3)
            findings = doctor(switch.socket, prefix=box.prefix)
            assert says(findings["veth a"], "warning: its peer has MTU 1500", "failed: its peer")
            assert says(findings["stalls worker 0"], "warning", "allows for 1us")
            assert "lossless" in findings["speed a"]
            assert "idle = spin" in findings["cores machine"]
            assert "no veth1 in this" in doctor(switch.socket, prefix=host.prefix)["veth a"]
            for line in findings["veth a"].splitlines():
                box.run(line.split("run '")[1].rstrip("'"))
            switch.run(*shlex.split(findings["headroom a"].split("run 'rocesw")[1].rstrip("'\n")))
            findings = doctor(switch.socket, prefix=box.prefix)
    assert statuses(findings)["veth a"] == "ok" and "headroom a" not in findings
