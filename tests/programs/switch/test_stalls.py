"""Two switches on memif, congested both ways, of which one is stopped again and again."""

import os
import signal
import time

import pytest

from generator import Generator
from live import Switch
from probe import eventually


def memif(folder, socket, number, role):
    return f"device = net_memif{number},role={role},id={number},socket={folder}/{socket}\n"


def one_switch(folder, index, pfc_send):
    """Its host 2n + 1 sends across the link, and its host 2n + 2 receives slowly."""
    text = "[switch]\nidle = sleep\nstall = 2ms\n[priority 3]\necn = no\nalpha = 1/64\n"
    text += f"[port link]\n{memif(folder, 'link', 0, 'client' if index else 'server')}"
    text += f"speed = 1G\nring = 128\npfc_send = {pfc_send}\n"
    for number, speed in ((2 * index + 1, "1G"), (2 * index + 2, "20M")):
        text += f"[port h{number}]\n{memif(folder, index, number, 'server')}"
        text += f"speed = {speed}\nwire_speed = 1G\nring = 128\n"
    (folder / f"s{index}").mkdir()
    return Switch(folder / f"s{index}", text)


def hosts(folder):
    text = "[hosts]\nspeed = 1G\nring = 128\n[nic]\nack_timeout = 60s\n"
    for number in range(1, 5):
        text += f"[host h{number}]\n{memif(folder, (number - 1) // 2, number, 'client')}"
        text += f"address = 10.0.0.{number}/24\n"
    for sender, receiver in ((1, 4), (3, 2)):
        text += (f"[traffic from{sender}]\npattern = constant\nsenders = h{sender}\n"
                 f"receivers = h{receiver}\nrate = 600M\nduration = 30s\n")
    (folder / "hosts.ini").write_text(text)
    return Generator(f"--config {folder}/hosts.ini")


def link_pfc(switch):
    return next(row for row in switch.show("pfc", "link") if row["priority"] == 3)


@pytest.mark.parametrize("pfc_send", ["frames", "backpressure"])
def test_a_stalled_switch_does_not_make_its_peer_drop(tmp_path, pfc_send):
    with one_switch(tmp_path, 0, pfc_send) as stalled, one_switch(tmp_path, 1, "frames") as peer:
        with hosts(tmp_path) as generator:
            generator.await_start()
            eventually(lambda: peer.show("ports", "link")[0]["rx_packets"] > 200)
            for _ in range(12):
                stalled.process.send_signal(signal.SIGSTOP)
                os.waitpid(stalled.process.pid, os.WUNTRACED)
                time.sleep(0.06)  # a pause lasts 34 ms
                stalled.process.send_signal(signal.SIGCONT)
                time.sleep(0.06)
            assert pfc_send != "frames" or link_pfc(stalled)["tx_lapses"] > 0
            assert (stalled.show("drops"), peer.show("drops")) == ([], [])
