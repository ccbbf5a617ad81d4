"""`rocesw doctor loop` and `doctor host`, and the two commands that they are made of."""

import contextlib
import itertools
import threading

import pytest

from doctor import doctor, run_doctor, says, statuses
from generator import Generator
from icrc import icrc_ok
from live import Failure, Switch
from mock_switch import MockSwitch
from nics import frame, pause, preload, switch_on_nics
from probe import Namespace, eventually

SANITIZED, SLOW = pytest.mark.sanitized, pytest.mark.slow
MLX5 = "mlx5,delay_drop=1,dropless_rq=1"
HELD = "pfc_send = backpressure"
BY_NIC = "pfc_obey = nic"


def looped(folder, devices, settings):
    """Ports a and b. The low wire speed makes a pause outlast any stall of a busy machine."""
    text = "[switch]\nidle = sleep\n"
    for n, name in enumerate("ab"):
        text += (f"[port {name}]\ndevice = {devices[n]}\nvlan = {n + 1}\nring = 64\nspeed = 100M\n"
                 f"wire_speed = 100M\nmtu = 1500\n{settings[n]}\n")
    return Switch(folder, text, prefix=preload())


def looped_nics(folder, likes, settings):
    return looped(folder, [f"net_nic{n},wire=loop,like={likes[n]}" for n in range(2)], settings)


def all_ok(*ports):
    return {f"{check} {port}": "ok" for check in ("roce", "xoff", "obey") for port in ports}


@pytest.mark.parametrize("like, settings", [
    ("ice", ""),
    pytest.param("i40e", HELD, marks=SANITIZED),
    pytest.param("i40e", "pfc_send = tunnel", marks=SLOW),
    pytest.param("ixgbe", BY_NIC, marks=SLOW),
    pytest.param(MLX5 + ",kernel_pfc=1", f"{HELD}\n{BY_NIC}", marks=SLOW),
])
def test_a_loop_that_works_passes_and_is_left_at_rest(tmp_path, like, settings):
    with looped_nics(tmp_path, [like] * 2, [settings] * 2) as switch:
        assert statuses(doctor(switch.socket, "loop", "a", "B")) == all_ok("a", "b")
        assert not any(row["pausing"] for row in switch.show("pfc"))
        assert {row["reason"] for row in switch.show("drops")} == {"same_port"}
        assert switch.show("switch")["queued_packets"] == 0 and switch.show("warnings") == []


@pytest.mark.parametrize("like, settings, faults", [
    (MLX5 + ",roce=1,kernel_pfc=1", BY_NIC, {"roce a": "0 of 128 frames of UDP 4791"}),
    ("other", "", {"xoff a": "pfc_send = backpressure", "obey b": "skipped", "obey a": "= nic"}),
    (MLX5, BY_NIC, {"obey a": "dcb pfc set"}),
    pytest.param("mlx5,delay_drop=1,kernel_pfc=1", f"{HELD}\n{BY_NIC}", {"xoff a": "dropless_rq"},
                 marks=SLOW),
    ("ice", "pfc_send = off\npfc_obey = off", {"xoff a": "off", "obey a": "pfc_obey = software"}),
    pytest.param("i40e", HELD, {"obey b": "a pause of the whole link"}, marks=SLOW),
])
def test_a_loop_blames_the_port_that_is_at_fault(tmp_path, like, settings, faults):
    with looped_nics(tmp_path, [like, "ice"], [settings, ""]) as switch:
        findings = doctor(switch.socket, "loop", "a", "b")
    found = {key: text for key, text in findings.items() if not text.startswith("ok")}
    assert found.keys() == faults.keys() and all(faults[key] in found[key] for key in found), found


@SLOW
def test_a_loop_of_a_connectx_that_drops_after_100_ms(tmp_path):
    with looped_nics(tmp_path, [MLX5 + ",kernel_pfc=1,times_out=1", MLX5 + ",kernel_pfc=1"],
                     [f"{HELD}\n{BY_NIC}", BY_NIC]) as switch:
        # A busy machine can stretch the pause beyond that.
        eventually(lambda: statuses(doctor(switch.socket, "loop", "a", "b")),
                   all_ok("a", "b").__eq__)


@SLOW
def test_a_loop_of_memif_ports_is_held_by_its_ring(tmp_path):
    devices = [f"net_memif{n},role={role},socket={tmp_path}/ports"
               for n, role in enumerate(["server", "client"])]
    with looped(tmp_path, devices, [HELD, ""]) as switch:
        eventually(lambda: {row["link"] for row in switch.show("ports")} == {"up"})
        findings = doctor(switch.socket, "loop", "a", "b")
    # Port a reads b's pauses whenever it is not holding b back.
    assert statuses(findings) == all_ok("a", "b")


@pytest.mark.parametrize("driver", ["packet", pytest.param("xdp", marks=SLOW)])
def test_a_loop_of_routed_veths(tmp_path, driver):
    text = "[switch]\nidle = sleep\n" + "".join(
        f"[port {name}]\ninterface = {name}0\ndriver = {driver}\nmtu = 1500\nspeed = 100M\n"
        f"address = 10.0.{n}.1/24, fd00:{n}::1/64\n" for n, name in enumerate("ab"))
    with Namespace() as box:
        box.run("ip link add a0 type veth peer name b0")
        with Switch(tmp_path, text, prefix=box.prefix) as switch:
            eventually(lambda: {row["link"] for row in switch.show("ports")} == {"up"})
            assert statuses(doctor(switch.socket, "loop", "a", "b")) == all_ok("a", "b")


def test_ports_that_cannot_be_tested_and_wrong_words(tmp_path):
    with looped(tmp_path, ["net_null0,no-rx=1", "net_null1,no-rx=1"], ["pfc_send = off", ""]) as sw:
        assert "cable a directly to b" in doctor(sw.socket, "loop", "a", "b")["link b"]
        sw.run("block", "b")
        assert "unblock b" in doctor(sw.socket, "host", "b")["link b"]
        for words, cause in [("loop a A", "two different"), ("host c", "no port 'c'"),
                             ("loop a", "doctor loop PORT PORT"), ("lop a b", "mean 'loop'")]:
            result = run_doctor(sw.socket, *words.split())
            assert (result.returncode, result.stdout) == (2, "") and cause in result.stderr
        sw.run("set", "priority", "5", "dscp=40-47,8-15")
        for words, cause in [("pause b 8 1s", "from 0 to 7"), ("pause b 3 11s", "from 0 to 10s"),
                             ("pause b 0 1s", "not lossless"), ("pause a 3 1s", "pfc_send = off"),
                             ("inject a 3 0 1", "UDP is from"), ("inject a 3 9 33", "1 to 32"),
                             ("inject a 1 9 1", "no DSCP"), ("inject c 3 9 1", "no port")]:
            with pytest.raises(Failure, match=cause):
                sw.run(*words.split())
    assert run_doctor(sw.socket, "host", "a").returncode == 1


@SANITIZED
def test_a_pause_ends_by_itself_and_injected_frames_are_roce(tmp_path):
    with switch_on_nics(tmp_path, "ice") as (switch, host, _):
        switch.run("pause", "p0", "3", "10s")
        switch.run("pause", "p0", "4", "100ms")
        eventually(lambda: host.listen().paused == {3} and switch.show("pfc", "p0")[4]["tx_xon"])
        switch.run("pause", "p0", "3", "0")
        eventually(lambda: not host.listen().paused)
        switch.run("inject", "p0", "3", "4791", "32")
        frames = eventually(lambda: host.listen().frames, lambda frames: len(frames) == 32)
    assert {(len(data), data[15], icrc_ok(data)) for data in frames} == {(1082, 24 << 2 | 2, True)}


@contextlib.contextmanager
def sending(host, receiver, dscp=26, obeys=True):
    """Keeps a host sending, at a few thousand frames a second."""
    done = threading.Event()

    def send():
        while not done.wait(0.001):
            receiver.listen().frames.clear()
            if not (host.listen().paused and obeys):
                for _ in range(8):
                    host.send(frame(0, 0, dscp))

    thread = threading.Thread(target=send)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


@pytest.mark.parametrize("like, settings, host, expected", [
    pytest.param("ice", "", {}, ["ok: UDP 4791 arrives on priority 3", "ok:", "ok:"],
                 marks=SANITIZED),
    ("ixgbe", "", dict(obeys=False), ["ok:", "failed: the host sent", "set pfc_obey = nic"]),
    pytest.param("i40e", HELD, {}, ["ok:", "ok:", "ok:"], marks=SLOW),
    ("i40e", HELD, dict(obeys=False), ["ok:", "ignores the NIC's pauses", "ok:"]),
    ("ice", "", dict(dscp=0), ["priority 0, which is lossy", None, "ok:"]),
    (MLX5 + ",roce=1", BY_NIC, {}, ["enable_roce value false", None, "skipped: the NIC counted"]),
])
def test_a_sending_host(tmp_path, like, settings, host, expected):
    def as_expected(findings):
        return all(check in findings and text in findings[check] if text else check not in findings
                   for check, text in zip(["roce p0", "xoff p0", "obey p0"], expected))

    with switch_on_nics(tmp_path, like, f"{settings}\nring = 64") as (switch, sender, receiver):
        sender.send(pause(3, 1))
        with sending(sender, receiver, **host):
            # A busy machine can starve the host for a whole pause, which looks like obedience.
            eventually(lambda: doctor(switch.socket, "host", "p0"), as_expected)


def host_that_sends_on(folder, port=(), pfc_send="frames", xoffs=1, lapses=0, lost=0, gap_ms=1):
    """`doctor host` on a stand-in switch, whose counters grow by so much from sample to sample.
    Returns the finding on XOFF, and the times of the pauses."""
    def priority_3(**steps):
        return ([{}] * 3 + [{"lossless": True, **{key: n * steps[key] for key in steps}}]
                for n in itertools.count())

    row = {"name": "p", "link": "up", "nic": True, "driver": "net_ice", "ring_overflows": True,
           "wire_speed_bps": 10**10, "wire_speed_known": True, **dict(port)}
    with MockSwitch(folder) as switch:
        switch.replies = {
            "show ports": {"ports": [row]},
            "show workers": {"workers": [{"longest_gap_ns": gap_ms * 10**6}]},
            "show config": {"config": {"port p": {"pfc_send": pfc_send}}},
            "show queues p": {"queues": next(priority_3())},
            "show pfc p": ({"pfc": rows} for rows in priority_3(tx_xoff=xoffs, tx_lapses=lapses)),
            "show buffer p": ({"buffer": {"groups": rows}}
                              for rows in priority_3(rx_packets=1000, roce_samples=1)),
            "show drops p": ({"drops": [{"reason": "device_rx_full", "packets": n * lost}]}
                             for n in itertools.count()),
        }
        found = doctor(switch.path, "host", "p")["xoff p"]
    return found, [words[3] for words in switch.requests if words[0] == "pause" and words[3] != "0"]


@pytest.mark.offline
@pytest.mark.parametrize("given, parts", [
    ({}, ["failed: the host sent", "trust DSCP; if not"]),
    (dict(port={"wire_speed_known": False}), ["failed: the host sent", "check that wire_speed"]),
    (dict(lapses=1), ["warning", "our own pause lapsed"]),
    (dict(xoffs=0), ["failed: the switch could not send its pause"]),
    (dict(port={"link_speed_bps": 10**11}), ["failed: our pauses are timed for 10G", "100G"]),
    (dict(port={"drops_pfc": True}), ["failed: its Linux driver drops our pauses"]),
])
def test_a_host_is_blamed_only_if_our_pause_was_in_force(tmp_path, given, parts):
    found, _ = host_that_sends_on(tmp_path, **given)
    assert says(found, *parts), found


@pytest.mark.offline
@pytest.mark.parametrize("gap_ms, cause", [(1, "the host ignores"), (60, "for only 100ms")])
def test_a_connectx_is_left_unread_for_less_than_it_holds_a_host(tmp_path, gap_ms, cause):
    port = {"driver": "mlx5_pci", "ring_hold_ns": 100 * 10**6}
    found, pauses = host_that_sends_on(tmp_path, port, "backpressure", lost=1, gap_ms=gap_ms)
    assert says(found, "failed", cause) and pauses == ["50ms"], found


@SLOW
@pytest.mark.parametrize("obeys, status", [("yes", "ok"), ("no", "failed")])
def test_the_generator_as_the_host(tmp_path, obeys, status):
    device = f"net_memif{{0}},role={{1}},id={{0}},socket={tmp_path}/ports"
    text = "".join(f"[port p{n}]\ndevice = {device.format(n, 'server')}\nspeed = 100M\n"
                   for n in range(2))
    hosts = " ".join(device.format(n, "client") for n in range(2))
    with Switch(tmp_path, f"{text}[switch]\nidle = sleep\n") as switch:
        with Generator(f"{hosts} --duration 60s --speed 100M --rate 50M --path-mtu 1024 "
                       f"--obey-pfc {obeys}") as generator:
            generator.await_start()
            expected = {"roce p0": "ok", "xoff p0": status, "obey p0": "skipped"}
            eventually(lambda: statuses(doctor(switch.socket, "host", "p0")), expected.__eq__)
