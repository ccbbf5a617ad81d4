"""What the soak does to the switch. A mishap is a generator that yields the seconds to wait before
its next step, so that many overlap. One that may cost frames says so first."""

import collections
import contextlib
import heapq
import json
import random
import signal
import socket
import subprocess
import time
from typing import Callable, Iterator, Sequence

import live
from soak_bed import FAR, NEAR, PORTS, RESTARTING, UPLINK, Bed

Steps = Iterator[float]
MISHAPS_PER_S = 5
SPARE_MEMIF, SPARE_PORTS = 20, 4
CROWD = 80  # more than the switch has room for

SETTINGS = {
    "priority 3": ["alpha=1/256", "alpha=1/32", "alpha=1/8", "ecn=no", "ecn=yes", "weight=1",
                   "ecn_min=5KB ecn_max=30KB", "ecn_min=1MB ecn_max=2MB", "reserved=0"],
    "priority 4": ["alpha=1/256", "alpha=1/16", "strict=yes", "strict=no", "weight=200",
                   "xon_offset=20KB", "reserved=8KiB"],
    "priority 0": ["queue_alpha=1/256", "alpha=1/256", "weight=3"],
    "port h1 priority 3": ["alpha=1/128", "xon=10KB"],
    "port h4": ["speed=30M", "speed=100M"],
    f"port {UPLINK}": ["speed=50M", "speed=100M"],
    "buffer": ["policy=static", "policy=dynamic"],
    "policy static": ["limit=20KB", "limit=300KB"],
    "paths": ["policy=ecmp", "policy=proactive"],
    "qps": ["ageing=5ms", "ageing=10s"],
    "routes": ["10.200.0.0/16=drop", "10.200.0.0/16=10.0.9.2", "10.200.0.0/16=10.0.1.2"],
}
REFUSED = ["set priority 3 alpha=1 ecn_mim=1KB", "set port h1 enabled=no ring=512",
           "set priority 4 lossless=no weight=0", "block nowhere", "show"]
QUESTIONS = ["show qps", "show buffer", "show config", "show paths", "show routes", "metrics",
             "why h1", "save -", "top count=1 interval=100ms", "events follow=no last=50"]


class Chaos:
    """One round's mishaps, and what they excuse."""

    def __init__(self, bed: Bed, dice: random.Random) -> None:
        self.bed, self.switch, self.dice = bed, bed.switch, dice
        self.victim = dice.choice(NEAR)
        self.excused = {("switch", port, "link_down") for port in RESTARTING}
        self.harmed: set[str] = set()  # hosts whose flows may lose frames
        self.peer_was_killed = False
        self.abandoned = 0
        self.plugged = 0
        self.first_session = self.next_session()

    def next_session(self) -> int:
        """The ID that the next capture, trace or recording will get."""
        with live.connect(self.switch.socket) as client, client.makefile() as replies:
            client.sendall(live.request("trace"))
            reply = json.loads(replies.readline())
        if "error" in reply:
            raise live.Failure(f"trace: {reply['error']}")
        self.switch.run("collect", str(reply["result"]["id"]), "forget")
        return int(reply["result"]["id"]) + 1

    def excuse(self, host: str, reason: str, ports: Sequence[str], at: str = "switch") -> None:
        self.harmed.add(host)
        self.excused |= {(at, port, reason) for port in ports}

    def play(self, deck: Sequence["Mishap"], seconds: float) -> collections.Counter[str]:
        """Deals whole decks, at random times, and returns when the last mishap is over."""
        dealt = [*deck] * max(1, round(seconds * MISHAPS_PER_S / len(deck)))
        start = time.monotonic()
        due = [(start + self.dice.uniform(0, seconds * 0.8), n,
                mishap(self, random.Random(self.dice.random()))) for n, mishap in enumerate(dealt)]
        heapq.heapify(due)
        while due:
            when, n, steps = heapq.heappop(due)
            time.sleep(max(0, when - time.monotonic()))
            for wait in steps:
                heapq.heappush(due, (time.monotonic() + wait, n, steps))
                break
        return collections.Counter(mishap.__doc__ or "" for mishap in dealt)

    def refuse(self, *words: str) -> None:
        status = subprocess.run(self.switch.cli(*words), capture_output=True).returncode
        if status != 2:
            raise live.Failure(f"'{' '.join(words)}' ended with status {status}, and not 2")

    def rewrite(self, text: str) -> None:
        """Atomically, since an earlier SIGHUP's reload may be reading."""
        draft = self.bed.changes.with_suffix(".new")
        draft.write_text(text)
        draft.replace(self.bed.changes)

    def heal(self) -> None:
        """The switch keeps an abandoned session's memory for a while, which is not growth."""
        with live.connect(self.switch.socket) as client, client.makefile() as replies:
            for session in range(self.first_session, self.first_session + self.abandoned):
                client.sendall(live.request("collect", str(session), "forget"))
                replies.readline()
        self.bed.restarting.stop()
        self.rewrite("")
        self.switch.run("reload")


Mishap = Callable[[Chaos, random.Random], Steps]


def set_something(chaos: Chaos, dice: random.Random) -> Steps:
    """bursts of 5 sets"""
    for section in dice.sample(list(SETTINGS), 5):
        chaos.switch.run("set", *section.split(), *dice.choice(SETTINGS[section]).split())
        yield dice.uniform(0, 0.1)


def reload(chaos: Chaos, dice: random.Random) -> Steps:
    """reloads, by command or SIGHUP"""
    text = "".join(f"[{section}]\n" + dice.choice(SETTINGS[section]).replace(" ", "\n") + "\n"
                   for section in dice.sample(list(SETTINGS), 4))
    chaos.rewrite(text + "[routes]\n" + "".join(
        f"10.100.{n}.0/24 = drop\n" for n in dice.sample(range(256), 100)))
    if dice.random() < 0.5:
        chaos.switch.run("reload")
    else:
        chaos.switch.process.send_signal(signal.SIGHUP)
    yield 0


def ask_wrongly(chaos: Chaos, dice: random.Random) -> Steps:
    """refused commands and files"""
    chaos.refuse(*dice.choice(REFUSED).split())
    chaos.rewrite("[port h1]\nenabled = no\n" + dice.choice(["[buffer]\ncell = 128B\n", "[\n"]))
    chaos.refuse("reload")
    chaos.rewrite("")
    yield 0


def ask(chaos: Chaos, dice: random.Random) -> Steps:
    """questions"""
    chaos.switch.run(*dice.choice(QUESTIONS).split())
    yield 0


def block(chaos: Chaos, dice: random.Random) -> Steps:
    """blocked ports"""
    port = dice.choice(PORTS)
    chaos.switch.run("block", port)
    yield dice.uniform(0.05, 0.6)
    chaos.switch.run("unblock", port)


def storm(switch: live.Switch, port: str, dice: random.Random) -> Steps:
    seconds = dice.uniform(0.3, 0.9)
    switch.run("fault", "storm", f"port={port}", f"priority={dice.choice(['3', '4', '3-4'])}",
               f"duration={seconds:.3f}s")
    yield seconds


def storm_from_switch(chaos: Chaos, dice: random.Random) -> Steps:
    """pause storms from the switch"""
    return storm(chaos.switch, dice.choice(PORTS), dice)


def storm_from_peer(chaos: Chaos, dice: random.Random) -> Steps:
    """pause storms from the peer"""
    return storm(chaos.bed.peer, UPLINK, dice)


def freeze(chaos: Chaos, dice: random.Random) -> Steps:
    """programs frozen for up to 0.4 s"""
    bed = chaos.bed
    process = dice.choice([bed.switch.process, bed.peer.process, bed.counted.process])
    assert process
    process.send_signal(signal.SIGSTOP)
    try:
        time.sleep(dice.uniform(0.01, 0.4))
    finally:
        process.send_signal(signal.SIGCONT)
    yield 0


def restart_hosts(chaos: Chaos, dice: random.Random) -> Steps:
    """hosts killed and restarted"""
    chaos.bed.restarting.stop()
    chaos.bed.restarting.start(dice.getrandbits(32), dice.uniform(0.5, 3))
    yield 0


def plug_port(chaos: Chaos, dice: random.Random) -> Steps:
    """ports added, changed and removed"""
    number = SPARE_MEMIF + chaos.plugged % SPARE_PORTS
    chaos.plugged += 1
    name = f"spare{number}"
    chaos.excused.add(("switch", name, "link_down"))
    words = ["set", "port", name, f"speed={dice.choice(['10M', '100M'])}", "ring=64",
             f"device=net_memif{number},role=server,id=0,socket={chaos.bed.folder}/{name}"]
    # A reload removes the port too, so each step gives the whole of it.
    for mtu in 1000, 1500:
        chaos.switch.run(*words, f"mtu={mtu}", f"emulate_delay={dice.choice(['0', '1ms'])}")
        yield dice.uniform(0, 0.2)
    done = subprocess.run(chaos.switch.cli("remove", name), text=True, capture_output=True)
    if done.returncode and "no port" not in done.stderr:
        raise live.Failure(f"remove {name}: {done.stderr.strip()}")


def hang(chaos: Chaos, dice: random.Random) -> Steps:
    """clients that hang"""
    with contextlib.ExitStack() as clients:
        for data in (b"", live.request("show", "ports")[:20], live.request("events") * 500,
                     live.request("show", "config") * 500, live.request("reload")):
            live.offer(clients.enter_context(live.connect(chaos.switch.socket)), data)
        yield dice.uniform(0.1, 1)


def crowd(chaos: Chaos, dice: random.Random) -> Steps:
    """crowds that take every connection"""
    with contextlib.ExitStack() as clients:
        for _ in range(CROWD):
            clients.enter_context(live.connect(chaos.switch.socket))
        yield dice.uniform(0.1, 0.5)


def send_rubbish(chaos: Chaos, dice: random.Random) -> Steps:
    """clients that send rubbish"""
    mangled = bytearray(live.request("show", "queues", "h1") * 50)
    for _ in range(50):
        mangled[dice.randrange(len(mangled))] = dice.randrange(256)
    for data in (dice.randbytes(20000), bytes(mangled), b"[" * 5000 + b"\n", b"x" * 1200000):
        with live.connect(chaos.switch.socket) as client:
            client.sendall(data)
    with live.connect(f"\0{chaos.bed.memif_socket(UPLINK)}", socket.SOCK_SEQPACKET) as client:
        live.offer(client, dice.randbytes(dice.choice([1, 128, 1000])))
        yield 0.05


def abandon(chaos: Chaos, dice: random.Random, *words: str) -> Steps:
    """Runs a command whose output nobody reads, and ends it well or badly."""
    chaos.abandoned += 1
    with subprocess.Popen(chaos.switch.cli(*words), stdin=subprocess.DEVNULL,
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield dice.uniform(0.2, 0.8)
            if process.poll() == 2:
                raise live.Failure(f"{' '.join(words)}: {process.communicate()[1].strip()}")
            process.send_signal(dice.choice([signal.SIGINT, signal.SIGSTOP, signal.SIGKILL]))
            yield dice.uniform(0, 0.3)
        finally:
            process.kill()


def capture(chaos: Chaos, dice: random.Random) -> Steps:
    """captures abandoned"""
    return abandon(chaos, dice, "capture", "buffer=1MiB",
                   dice.choice(["drops=any", "frames=cnp", f"port={dice.choice(PORTS)}"]))


def trace(chaos: Chaos, dice: random.Random) -> Steps:
    """traces abandoned"""
    return abandon(chaos, dice, "trace", f"count={dice.choice([1, 100, 2000])}",
                   f"port={dice.choice(PORTS)}")


def record(chaos: Chaos, dice: random.Random) -> Steps:
    """recordings abandoned"""
    return abandon(chaos, dice, "record", f"out={chaos.bed.folder}/recording", "interval=100us",
                   f"trigger={dice.choice(['queue', 'pause', 'mark', 'drop', 'now'])}")


def follow_events(chaos: Chaos, dice: random.Random) -> Steps:
    """event streams abandoned"""
    return abandon(chaos, dice, "events", "last=1000")


def flap(chaos: Chaos, dice: random.Random) -> Steps:
    """link flaps"""
    chaos.excuse(chaos.victim, "link_down", [chaos.victim])
    chaos.switch.run("set", "port", chaos.victim, "enabled=no")
    yield dice.uniform(0, 0.3)
    chaos.switch.run("set", "port", chaos.victim, "enabled=yes")


def inject_drops(chaos: Chaos, dice: random.Random) -> Steps:
    """faults that drop"""
    chaos.excuse(chaos.victim, "injected", [chaos.victim])
    chaos.switch.run("fault", "drop", f"port={chaos.victim}", "probability=2%", "duration=300ms",
                     f"seed={dice.getrandbits(32)}")
    yield 0.3


def inject_marks(chaos: Chaos, dice: random.Random) -> Steps:
    """faults that mark"""
    chaos.switch.run("fault", "mark", f"port={dice.choice(PORTS)}", "every=10", "duration=300ms")
    yield 0.3


def let_watchdog_drop(chaos: Chaos, dice: random.Random) -> Steps:
    """storms with a watchdog that drops"""
    chaos.excuse(FAR, "watchdog", [UPLINK])
    chaos.switch.run("set", "watchdog", "action=drop", "detection=100ms")
    chaos.bed.peer.run("pause", UPLINK, "4", "500ms")
    yield dice.uniform(0.3, 0.6)
    chaos.switch.run("set", "watchdog", "action=alert")


def restart_peer(chaos: Chaos, dice: random.Random) -> Steps:
    """peer switches killed and restarted"""
    chaos.excuse(FAR, "link_down", [UPLINK])
    chaos.excuse(FAR, "link_down", [UPLINK, FAR], at="peer")
    chaos.peer_was_killed = True
    chaos.bed.peer.process.kill()
    chaos.bed.peer.process.wait()
    chaos.bed.peer.__enter__()
    yield 0


HARMLESS: list[Mishap] = [
    set_something, reload, ask_wrongly, ask, block, storm_from_switch, storm_from_peer, freeze,
    restart_hosts, plug_port, hang, crowd, send_rubbish, capture, trace, record, follow_events,
    inject_marks]
HARMFUL: list[Mishap] = [*HARMLESS, flap, inject_drops, let_watchdog_drop]
DECKS = [HARMLESS, HARMFUL, [*HARMFUL, restart_peer]]
