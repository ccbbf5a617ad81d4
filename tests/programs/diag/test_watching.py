"""top, why, metrics and DPDK's telemetry, on a live switch with the generator's hosts."""

import json
import re
import socket

import pytest

from bridged import HOSTS, bridge, traffic
from generator import Generator
from live import Switch
from probe import PATIENCE_S, eventually, unique

pytestmark = pytest.mark.sanitized


def why_when(switch, port, good):
    return eventually(lambda: json.loads(switch.run("--json", "why", port))["why"], good)


def pause_caused_by(switch, port, *cause):
    return why_when(switch, port, lambda why: causes(why) == [cause])["pausing"][0]


def causes(why):
    return [(pause["priority"], queue["port"], queue["cause"], len(queue["senders"]))
            for pause in why["pausing"] for queue in pause["queues"]]


def test_an_incast_is_seen_by_why_top_and_metrics(tmp_path):
    with bridge(tmp_path) as switch:
        assert switch.run("why", "P1").startswith("p1 is not pausing its peer")
        with traffic(switch, "--qps 2"):
            (queue,) = pause_caused_by(switch, "p1", 3, "p4", "oversubscribed", 3)["queues"]
            assert {qp["destination"] for qp in queue["qps"]} == {"10.0.0.4"}
            eventually(lambda: "p4 is oversubscribed" in switch.run("why", "p2"))
            top = json.loads(switch.run("--json", "top", "count=1", "interval=300ms", "port=p4"))
            (port,), (fastest, *_) = top["top"]["ports"], top["top"]["qps"]
            assert 0 < fastest["rate_bps"] and fastest["port"] == "p4"
            assert 0 < port["tx_bps"] < 110e6
            assert re.search(r"^p4 +3 .*\[#", switch.run("top", "count=1", "interval=100ms"), re.M)

        why_when(switch, "p1", lambda why: not why["pausing"][0]["now"])
        eventually(lambda: switch.show("switch")["queued_packets"] == 0)
        sent = switch.show("pfc", "p1")[3]["tx_xoff"]
        metrics = switch.run("metrics")
        assert sent
        assert f'xoff_sent_total{{switch="rocesw",port="p1",priority="3"}} {sent}\n' in metrics
        series = [row.split()[0] for row in metrics.splitlines() if not row.startswith("#")]
        unused = set(re.findall(r"TYPE (\w+)", metrics)) - {name.split("{")[0] for name in series}
        assert len(series) == len(set(series))
        assert unused <= {"rocesw_drops_total", "rocesw_warning"}


def test_why_finds_a_blocked_port_and_the_victim(tmp_path):
    with bridge(tmp_path) as switch, traffic(switch, "--senders h1 --receivers h3,h4"):
        eventually(lambda: len(switch.show("qps")) >= 4)
        switch.run("block", "p4")
        pause = pause_caused_by(switch, "p1", 3, "p4", "blocked", 1)
        assert [(qp["ingress"], qp["port"]) for qp in pause["victims"]] == [("p1", "p3")]
        said = switch.run("why", "p1")
        assert "p4 is blocked" in said and re.search(r"also stops.*\n.*> 10\.0\.0\.3", said)
        assert "p2 is not pausing" in switch.run("why", "p2")


def test_why_tells_of_frames_that_a_fault_holds(tmp_path):
    with bridge(tmp_path) as switch, traffic(switch, "--senders h1"):
        switch.run("fault", "delay", "time=10s")
        eventually(lambda: re.search(r"faults hold \d+ frames", switch.run("why", "p1")))
        switch.run("fault", "remove")
        why_when(switch, "p1", lambda why: why["faulted_packets"] == 0)


def test_why_sends_a_paused_port_downstream(tmp_path):
    cable = unique("/tmp/watching")
    with Switch(tmp_path, "[switch]\nidle = sleep\n" + "".join(
            f"[port {role}]\nspeed = 100M\naddress = 10.0.{n}.1/24\n"
            f"device = net_memif{n},role={role},id=0,socket={cable}\n"
            for n, role in enumerate(["server", "client"]))) as switch:
        eventually(lambda: all(port["link"] == "up" for port in switch.show("ports")))
        switch.run("pause", "server", "3", "10s")
        assert "A command forces" in switch.run("why", "server")
        said = switch.run("why", "client")
        assert "paused by its peer on priority 3" in said and "cause is downstream" in said


def test_a_table_of_many_parts_is_listed_and_ranked_whole(tmp_path):
    with bridge(tmp_path) as switch:
        with Generator(f"{switch.hosts} --senders h1 --qps 9000 --message 64 --bytes 576KB") as run:
            run.report()
        rows = [(row["source"], row["qp"]) for row in switch.show("qps")]
        assert rows == sorted(set(rows)) and len(rows) == 18000
        assert json.loads(switch.run("-j", "top", "count=1", "interval=100ms"))["top"]["qps"] == []


def test_telemetry_answers_as_show_does_and_leaves_nothing(tmp_path_factory):
    runtime = tmp_path_factory.mktemp("run")
    prefix = ["env", f"RUNTIME_DIRECTORY={runtime}"]

    def ask(instance, *commands):
        name = "dpdk_telemetry.v2" + ("" if instance == "0" else f":{instance}")
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as client:
            client.settimeout(PATIENCE_S)
            client.connect(str(runtime / "dpdk/t" / name))
            most = json.loads(client.recv(1024))["max_output_len"]
            replies = [client.sendall(each.encode()) or client.recv(most) for each in commands]
        return [value for reply in replies for value in json.loads(reply).values()]

    eal = "eal = --telemetry --file-prefix=t\n"
    with bridge(tmp_path_factory.mktemp("a"), eal, prefix) as switch, \
            bridge(tmp_path_factory.mktemp("b"), eal + "name = second", prefix):
        with Generator(f"{switch.hosts} --bytes 100KB") as generator:
            generator.report()
        assert ask("1", "/rocesw/switch")[0]["name"] == "second"
        names, port, queues, groups, *refused = ask(
            "0", "/rocesw/ports", "/rocesw/port,p1", "/rocesw/queues, P4", "/rocesw/groups,p1",
            "/rocesw/port", "/rocesw/port,nowhere", "/rocesw/switch,p1")
        assert names == [f"p{n}" for n in HOSTS] and refused == [None] * 3
        assert port["rx_bytes"] == switch.show("ports", "p1")[0]["rx_bytes"] > 100_000
        assert queues["3"]["tx_packets"] == switch.show("queues", "p4")[3]["tx_packets"] > 0
        assert list(groups) == [*"01234567", "flood"]
        commands = [name for name in ask("0", "/")[0] if name.startswith("/rocesw/")]
        answers = ask("0", *commands, *(f"{name},p1" for name in commands))
        assert len(answers) - answers.count(None) == len(commands) == 10
    assert list(runtime.glob("dpdk/*")) == []
