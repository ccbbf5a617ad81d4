"""What a running roceswd makes of forecast datagrams."""

import socket
import subprocess

import pytest

from conftest import program
from datagrams import (datagram, idle_switch, job, listening, loopback_switch, pending, qp, record,
                       transfer, udp_socket)
from hosts import Bed
from live import Failure
from probe import eventually

pytestmark = pytest.mark.sanitized

VERDICTS = "accepted malformed other_version forged stale early replayed limited".split()


def verdicts(switch, total):
    """Waits for so many datagrams to be judged."""
    shown = eventually(lambda: switch.show("listener"),
                       lambda shown: sum(shown[key] for key in VERDICTS) >= total)
    return {key: shown[key] for key in VERDICTS if shown[key]}


def test_forged_replayed_and_malformed_datagrams_are_counted_and_ignored(tmp_path):
    with loopback_switch(tmp_path) as switch:
        good = datagram(job("good"), transfer(1), record(99, b"new"), transfer(2),
                        qp("10.0.1.2", "10.0.2.2", 20, 17))
        bad = job("bad"), transfer(1)
        sent = {
            "accepted": [good],
            "forged": [datagram(*bad, secret=b"the key of someone else"),
                       good.replace(b"good", b"evil"), good[:-1]],
            "malformed": [b"", b"hello", good[:40], datagram(*bad, transfer(2, size=0)),
                          datagram(transfer(1)), datagram(*bad, record(99, bytes(2000)))],
            "other_version": [datagram(*bad, version=2)],
            "stale": [datagram(*bad, ahead_s=-60)],
            "early": [datagram(*bad, ahead_s=600)],
            "replayed": [good, good],
        }
        for data in sum(sent.values(), []):
            switch.send(data)
        assert verdicts(switch, 15) == {verdict: len(each) for verdict, each in sent.items()}
        assert pending(switch) == {"good": (2, 2 * 10**6)}
        assert [(row["source_qp"], row["qp"]) for row in switch.show("forecasts")["qps"]] == [
            (20, 17)]
        assert switch.show("listener").items() >= {
            "forecasts": 2, "qps": 1, "unknown_records": 1, "last_refusal": "replayed",
            "last_refused_from": "127.0.0.1"}.items()
        assert switch.log.read_text().count("not made with this switch's key") == 1

        switch.send(datagram(job("good"), record(4)))
        eventually(lambda: not pending(switch))
        switch.run("clear")
        switch.send(good)
        assert verdicts(switch, 1) == {"replayed": 1} and not pending(switch)

    with loopback_switch(tmp_path, "max_age = 1000s") as switch:
        switch.send(good)
        assert verdicts(switch, 1) == {"stale": 1}


def test_the_rate_changes_live(tmp_path):
    with loopback_switch(tmp_path) as switch:
        switch.run("set", "forecast", "rate=1")
        for name in "abc":
            switch.send(datagram(job(name), *map(transfer, range(16))))
        assert verdicts(switch, 3) == {"accepted": 1, "limited": 2}
        assert list(pending(switch)) == ["a"]
        with pytest.raises(Failure, match="restart"):
            switch.run("set", "forecast", "enabled=no")


@pytest.mark.parametrize("enabled", [False, True])
def test_hosts_reach_it_at_their_gateway_and_it_is_off_by_default(tmp_path, enabled):
    with Bed(tmp_path) as bed:
        host = bed.routed_host(1)
        switch = bed.start(listening(tmp_path) * enabled)
        assert switch.show("listener")["enabled"] == enabled
        assert bed.box.run("ss -Hlun") == ""
        assert (":4792" in bed.kernel.run("ss -Hlun")) == enabled
        for n, gateway in enumerate(["10.0.1.1", "fd00:1::1"] * enabled, 1):
            with host.socket_for(gateway, socket.SOCK_DGRAM) as sender:
                sender.sendto(datagram(job("a"), transfer(n)), (gateway, 4792))
                eventually(lambda: pending(switch) == {"a": (n, n * 10**6)})


@pytest.mark.parametrize("content, cause", [(None, "No such file"), ("hush\n", "16 to 1024 bytes")])
def test_check_reads_the_key(tmp_path, content, cause):
    if content:
        (tmp_path / "key").write_text(content)
    (tmp_path / "a.ini").write_text("[forecast]\nenabled = yes\nkey_file = key\n"
                                    "[port a]\ndevice = net_null0\n")
    done = subprocess.run([program("roceswd"), "--check", "--config", "a.ini"], cwd=tmp_path,
                          text=True, capture_output=True, timeout=60)
    assert done.returncode == 2 and done.stderr.startswith("a.ini:3: ")
    assert cause in done.stderr and "hush" not in done.stderr


def test_a_switch_that_cannot_listen_does_not_start(tmp_path):
    with udp_socket() as (_, port):
        for settings, cause in [(f"listen = 127.0.0.1\nport = {port}", "already in use"),
                                ("", "needs the slow path")]:
            with pytest.raises(Failure, match=cause):
                with idle_switch(tmp_path, listening(tmp_path, settings)):
                    pass
