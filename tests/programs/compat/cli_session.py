"""Runs every command of a `rocesw` against a live roceswd, and notes what passes on the socket.

Run as a program, with an empty folder to work in, it prints the sample that test_released_cli.py
replays. tests/stored/README.md has the command.
"""

import collections
import contextlib
import json
import shlex
import socketserver
import subprocess
import sys
import threading
from pathlib import Path

from conftest import program  # first, since it puts the helpers on the path
from datagrams import idle_switch, listening, udp_socket
from generator import Generator
from live import Switch, connect
from probe import PATIENCE_S, eventually
from shapes import shape

# The host on `in` sends more than the uplinks carry, so queues fill, mark and pause. `a` and `b`
# are cabled to each other.
SETTINGS = """
[switch]
name = leaf
idle = sleep
stall = 20ms
slow_path = no
[buffer]
size = 4MiB
[priority 3]
ecn_min = 5KB
ecn_max = 50KB
[watchdog]
action = off
[port in]
device = net_memif2,role=server,id=0,socket={folder}/host
speed = 100M
mac = 02:00:00:00:01:01
address = 10.0.1.1/24
[port up1]
device = net_null0,no-rx=1
speed = 20M
address = 10.1.1.1/24
[port up2]
device = net_null1,no-rx=1
speed = 20M
address = 10.1.2.1/24
[port out]
device = net_null2,no-rx=1
speed = 1G
address = 10.0.3.1/24
[port a]
device = net_memif0,role=server,id=0,socket={folder}/cable
speed = 100M
wire_speed = 100M
vlan = 2
lldp = yes
[port b]
device = net_memif1,role=client,id=0,socket={folder}/cable
speed = 100M
wire_speed = 100M
vlan = 3
lldp = yes
[routes]
10.0.2.0/24 = 10.1.1.2, 10.1.2.2
[neighbors]
10.0.3.2 = 02:00:00:00:03:02
10.1.1.2 = 02:00:00:01:01:02
10.1.2.2 = 02:00:00:01:02:02
"""
# Only h1 is cabled. Its lossy frames go to a port that is idle, and to an address with no route.
HOSTS = """
[hosts]
speed = 100M
gateway_mac = 02:00:00:00:01:01
[nic]
ack_timeout = 200s
[host h1]
device = net_memif0,role=client,id=0,socket={folder}/host
address = 10.0.1.2/24
[host h2]
device = net_null0,no-rx=1
address = 10.0.2.2/24
[host h3]
device = net_null1,no-rx=1
address = 10.0.3.2/24
[host h4]
device = net_null2,no-rx=1
address = 10.0.9.2/24
[traffic]
senders = h1
duration = 200s
[traffic lossless]
receivers = h2
qps = 8
[traffic lossy]
receivers = h3, h4
dscp = 0
rate = 2M
"""
TRANSFER = "source=10.0.1.2 destination=10.0.2.2 bytes=1MB start=3600s"
RECORDING = "trigger=now port=up1 qps=10.0.1.2-10.0.2.2 interval=1ms before=0 after=5ms"
SEARCH = "trials=3 window=20ms model=no"
NOUNS = ("switch ports queues buffer pfc watchdog drops warnings workers macs routes neighbors "
         "kernel lldp qps paths forecasts listener faults config settings")
# Each runs in the switch's folder. `idle.sock` is a second switch, which makes tuning central.
COMMANDS = [
    "inject a 3 4791 4", "pause a 3 1ms", f"forecast add {TRANSFER} job=train id=1",
    "forecast load transfers.txt", "pin 10.0.1.2 10.0.2.2 1 up1",
    *(f"fault {kind} port=a" for kind in ("drop", "mark", "delay", "reorder", "corrupt")),
    "fault storm port=b duration=60s", *(f"show {noun}" for noun in NOUNS.split()),
    "show queues up1", "why in", "top count=1 interval=100ms", "top count=1 interval=100ms port=in",
    "metrics", "fault remove 1", "fault remove", "unpin 10.0.1.2 10.0.2.2 1",
    "forecast cancel train 1", "forecast cancel loaded",
    "capture file=out.pcapng count=2 filter=udp", "trace port=in destination=10.0.9.2",
    "trace port=in destination=10.0.3.2",
    f"record out=recording {RECORDING}",
    "set priority 3 ecn_min=6KB", "set priority 3 ecn_min=soon", "set priority 4 headroom=1KiB",
    "save saved.ini", "reload", "block a", "unblock a", "drain up1", "undrain up1", "block nosuch",
    "events follow=no last=1000", "events kind=config last=1 count=1", "source commands.txt",
    "doctor loop a b", "doctor host in", "doctor", "tune suggest", f"tune start {SEARCH}",
    "tune watch", "tune status", "tune history", "tune save tuned", "tune stop", "tune restore",
    f"--socket idle.sock tune start {SEARCH}",
    *(f"tune lease do={verb} owner=1 for=30s" for verb in ("begin", "try", "keep", "end")),
    "clear", "clear macs",
]


@contextlib.contextmanager
def busy_switch(folder, files=()):
    """`files` take the place of SETTINGS."""
    (folder / "hosts.ini").write_text(HOSTS.format(folder=folder))
    with udp_socket() as (_, port):
        forecasts = listening(folder, f"listen = 127.0.0.1\nport = {port}")
    settings = "" if files else SETTINGS.format(folder=folder)
    with Switch(folder, settings + forecasts, files) as switch, \
            Generator(f"--config {folder}/hosts.ini") as generator:
        generator.await_start()
        eventually(lambda: switch.show("ports"),
                   lambda rows: all(row["link"] == "up" for row in rows))
        yield switch


def exchange(path, request):
    """Sends one line, and returns the lines of its reply."""
    with connect(path) as client, client.makefile("rb") as lines:
        client.sendall(request)
        reply = [lines.readline()]
        while json.loads(reply[-1])["status"] == "more":
            reply.append(lines.readline())
        return reply


class Relay(socketserver.StreamRequestHandler):
    def handle(self):
        for request in self.rfile:
            reply = exchange(self.server.target, request)
            self.server.heard.append((request.decode().strip(), list(map(json.loads, reply))))
            self.wfile.write(b"".join(reply))


def run_session(cli, folder):
    """For each command: its text, its finished process, and its (request, reply lines) pairs."""
    (folder / "commands.txt").write_text("show switch\n")
    (folder / "transfers.txt").write_text(f"{TRANSFER} job=loaded\n")
    (folder / "idle").mkdir()
    session = []
    with busy_switch(folder) as switch, idle_switch(folder / "idle") as idle, \
            socketserver.ThreadingUnixStreamServer(str(folder / "relay.sock"), Relay) as relay:
        (folder / "idle.sock").symlink_to(idle.socket)
        relay.target = switch.socket
        threading.Thread(target=relay.serve_forever, args=(0.01,), daemon=True).start()
        try:
            for command in COMMANDS:
                relay.heard = []
                done = subprocess.run([cli, "--socket", "relay.sock", *shlex.split(command)],
                                      cwd=folder, text=True, capture_output=True,
                                      timeout=PATIENCE_S)
                session.append((command, done, relay.heard))
        finally:
            relay.shutdown()
    return session


def samples(session):
    """Each request once for each command, with the part of its replies' shape that is new."""
    known = collections.defaultdict(set)
    for command, done, heard in session:
        requests = {}
        for request, reply in heard:
            seen = known[tuple(json.loads(request)["words"][:2])]
            sample = requests.setdefault(request, {"status": reply[-1]["status"], "shape": []})
            new = set().union(*map(shape, reply)) - seen
            sample["shape"] += sorted(new)
            seen |= new
        yield {"command": command, "exit_status": done.returncode, "prints": bool(done.stdout),
               "requests": requests}


if __name__ == "__main__":
    print(json.dumps(list(samples(run_session(program("rocesw"), Path(sys.argv[1])))), indent=1))
