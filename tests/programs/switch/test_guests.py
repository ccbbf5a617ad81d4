"""Real RDMA applications between two Soft-RoCE guests, through roceswd."""

import re
import sys
import time
from types import SimpleNamespace

import pytest

from conftest import ROOT, program
from datagrams import key_file, listening, qp
from live import Switch
from overheard import capturing, packets
from probe import Namespace, eventually

sys.path.append(str(ROOT / "tests/guests"))
from soft_roce import booted  # noqa: E402

pytestmark = pytest.mark.slow

SWITCH = """
[switch]
idle = sleep
[qps]
ageing = 1000s
[port guest1]
interface = tap1
speed = 1G
[port guest2]
interface = tap2
speed = 1G
"""
ROUTED = """
[port guest1]
address = 10.0.1.1/24, fd00:1::1/64
[port guest2]
address = 10.0.2.1/24, fd00:2::1/64
"""
# Emulated guests stall, so the ACK timeout is a second (-u 18), and programs that can wait for
# events (-e) do not spin.
PERFTEST = "-d rxe0 -x {gid} -u 18 --tclass 106 -F"
CLOCKS = "max_age = 60s\nclock_skew = 2s"  # a guest's is only as good as its emulated RTC
ERRORS = ["out_of_seq_request", "rcvd_seq_err", "retry_exceeded_err", "send_err"]


@pytest.fixture(scope="module")
def machines(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guests")
    with Namespace() as namespace, booted(namespace, folder) as guests:
        # Identical guests hand out the same QP numbers, which would hide a mix-up.
        guests[0].run("for i in 1 2 3; do ibv_rc_pingpong -g 0 -p 1 127.0.0.1; done; true")
        yield namespace, guests


@pytest.fixture(scope="module", params=["bridged", "routed"])
def fabric(request, machines, tmp_path_factory):
    """The guests have no static neighbours, and neither has the switch."""
    namespace, guests = machines
    routed = request.param == "routed"
    folder = tmp_path_factory.mktemp(request.param)
    addresses = {4: [], 6: []}
    with Switch(folder, SWITCH + (ROUTED + listening(folder, CLOCKS)) * routed,
                prefix=namespace.prefix) as switch:
        for n, guest in enumerate(guests, 1):
            subnet = n if routed else 0
            addresses[4].append(f"10.0.{subnet}.1{n}")
            addresses[6].append(f"fd00:{subnet or 9}::1{n}")
            guest.set_addresses(f"{addresses[4][-1]}/24", f"{addresses[6][-1]}/64",
                                gateways=[f"10.0.{n}.1", f"fd00:{n}::1"] * routed)
        yield SimpleNamespace(switch=switch, guests=guests, addresses=addresses, folder=folder,
                              namespace=namespace, routed=routed)


def converse(fabric, version, commands, is_listening):
    """Runs a server on the first guest and a client on the second, and checks what every
    conversation must show. Returns their outputs, and the switch's new QPs."""
    def known_qps():
        return {(r["source"], r["destination"], r["qp"]): r for r in fabric.switch.show("qps")}

    server, client = fabric.guests
    addresses = fabric.addresses[version]
    qps_before = known_qps()
    before = [guest.counters() for guest in fabric.guests]
    lines = ["timeout 120 " + command.format(gid=guest.gid_index(address),
                                             server=addresses[0], server4=fabric.addresses[4][0])
             for command, guest, address in zip(commands, fabric.guests, addresses)]

    server.run(f"rm -f /tmp/status; ({lines[0]}; echo $? >/tmp/status) >/tmp/output 2>&1 & "
               f"until {is_listening} || [ -s /tmp/status ]; do sleep 0.1; done")
    client.start(lines[1])
    results = [client.finish()]
    server.start("until [ -s /tmp/status ]; do sleep 0.1; done; cat /tmp/output; "
                 "exit $(cat /tmp/status)")
    results.insert(0, server.finish())
    assert [status for status, _ in results] == [0, 0], results

    for guest, was in zip(fabric.guests, before):
        counters = guest.counters()
        assert counters["rcvd_pkts"] > was["rcvd_pkts"]
        assert {name: counters[name] - was[name] for name in ERRORS} == dict.fromkeys(ERRORS, 0)
    qps = known_qps()
    assert not any(row["naks"] for row in qps.values())
    assert not any(queue["dropped_packets"] for queue in fabric.switch.show("queues"))
    return [text for _, text in results], {key: qps[key] for key in qps.keys() - qps_before.keys()}


def converse_over_tcp(fabric, version, command):
    """These programs exchange QP numbers over TCP on IPv4, whatever carries the RDMA.
    Returns the client's output, and the switch's row for the QP towards the server."""
    texts, qps = converse(fabric, version, [command, command + " {server4}"],
                          "netstat -ltn | grep -q :18515")
    numbers = [int(re.search(r"local address:.*QPN (0x\w+)", text)[1], 16) for text in texts]
    server, client = fabric.addresses[version]
    assert numbers[0] != numbers[1]
    assert qps.keys() == {(client, server, numbers[0]), (server, client, numbers[1])}
    return texts[1], qps[client, server, numbers[0]], qps[server, client, numbers[1]]


@pytest.mark.parametrize("version, mtu", [(4, 1024), (6, 4096)])
def test_pingpong(fabric, version, mtu):
    text, *_ = converse_over_tcp(fabric, version,
                                 f"ibv_rc_pingpong -g {{gid}} -m {mtu} -s 8192 -n 50 -c -e")
    assert "50 iters" in text and "invalid data" not in text


@pytest.mark.parametrize("version", [4, 6])
def test_rping(fabric, version):
    # rping can exit with 0 after a failed transfer, so its output is counted.
    texts, qps = converse(fabric, version, [f"rping -{role} -a {{server}} -C 10 -S 5000 -v -V"
                                            " | cut -c 1-40" for role in "sc"],
                          "rdma resource show cm_id | grep -q LISTEN")
    assert [text.count("ping data: rdma-ping-") for text in texts] == [10, 10], texts
    assert {key[:2] for key in qps if key[2] != 1} == {
        tuple(fabric.addresses[version]), tuple(reversed(fabric.addresses[version]))}


@pytest.mark.parametrize("tool, version, mtu, size", [
    ("ib_write_bw", 4, 4096, 65536),
    ("ib_write_bw", 6, 4096, 65536),
    ("ib_read_bw -e", 4, 1024, 16384),
    ("ib_read_bw -e", 6, 4096, 65536),
    ("ib_send_lat -e", 4, 1024, 64),
    ("ib_atomic_bw -e", 4, 1024, 8),
])
def test_perftest(fabric, tool, version, mtu, size):
    text, request, response = converse_over_tcp(
        fabric, version, f"{tool} {PERFTEST} -m {mtu} -n 100" + f" -s {size}" * (size > 8))
    assert re.search(rf"^ {size} +100 ", text, re.MULTILINE), text

    data = response if "read" in tool else request
    assert data["priority"] == 3 and data["bytes"] > 100 * size
    if size > mtu:
        assert mtu < data["bytes"] / data["packets"] < mtu + 100


def test_a_host_on_the_wrong_class_is_named(fabric):
    def warnings_after(traffic_class):
        fabric.switch.run("clear")
        converse_over_tcp(fabric, 4, f"ib_write_bw {PERFTEST} -n 5 --tclass {traffic_class}")
        rows = eventually(lambda: fabric.switch.show("warnings"))
        return [(row["port"], row["priority"], row["warning"]) for row in rows]

    assert warnings_after(2) == [("guest2", 0, "lossy_roce")]
    assert warnings_after(104) == [("guest2", 3, "no_ect")]


def test_the_agent_reports_a_qp_before_its_first_frame(fabric):
    if not fabric.routed:
        pytest.skip("a switch that only bridges has no address to hear it at")
    client, (server_address, client_address) = fabric.guests[1], fabric.addresses[4]
    client.copy_in(program("rocesw-agent"), key_file(fabric.folder))
    client.run(f"chmod 600 /bin/key; date -s @{int(time.time())}; "
               "rocesw-agent -s 10.0.2.1 -k /bin/key >/tmp/agent 2>&1 & echo $! >/tmp/agent.pid; "
               "until [ -s /tmp/agent ]; do sleep 0.1; done; grep watching /tmp/agent")
    eventually(lambda: fabric.switch.show("listener")["accepted"])

    with capturing(fabric.namespace, fabric.folder / "udp.pcap", f"udp and src {client_address}"):
        _, request, response = converse_over_tcp(fabric, 4, f"ib_write_bw {PERFTEST} -n 5")
    sent = [bytes(udp) for *_, udp in packets(fabric.folder / "udp.pcap")]
    told = qp(client_address, server_address, response["qp"], request["qp"])
    first_word = next(n for n, udp in enumerate(sent) if told in udp)
    first_frame = next(n for n, udp in enumerate(sent) if udp[2:4] == (4791).to_bytes(2, "big"))
    assert first_word < first_frame

    said = client.run("kill $(cat /tmp/agent.pid); cat /tmp/agent")
    assert re.findall(rf"(\w+) .* peer_qp={request['qp']:#x} dscp=26", said) == [
        "connected", "closed"]
    listener = fabric.switch.show("listener")
    assert listener["qps"] >= 2 and not listener["forged"] + listener["malformed"]
    eventually(lambda: not fabric.switch.show("forecasts")["qps"])


def test_the_nccl_plugin_takes_its_address_from_the_agent_which_skips_loopback_qps(fabric):
    if not fabric.routed:
        pytest.skip("a switch that only bridges has no address to hear it at")
    client, (server_address, client_address) = fabric.guests[1], fabric.addresses[4]
    client.copy_in(program("rocesw-agent"), program("libnccl-profiler-rocesw.so"),
                   program("nccl_rank"), key_file(fabric.folder))
    client.run("chmod 600 /bin/key; export ROCESW_SWITCHES=10.0.2.1 ROCESW_KEY_FILE=/bin/key; "
               "rm -f /tmp/agent; rocesw-agent >/tmp/agent 2>&1 & echo $! >/tmp/agent.pid; "
               "until [ -s /tmp/agent ]; do sleep 0.1; done")

    # With no NIC allowed, its own guess is the loopback interface.
    with capturing(fabric.namespace, fabric.folder / "ranks.pcap", "udp dst port 4792"):
        client.run("ROCESW_SWITCHES=10.0.2.1 ROCESW_KEY_FILE=/bin/key NCCL_IB_HCA=none "
                   "NCCL_SOCKET_IFNAME=lo nccl_rank /bin/libnccl-profiler-rocesw.so "
                   f"{client.gid_index(client_address)} ::ffff:{server_address}")
    said = client.run("kill $(cat /tmp/agent.pid); cat /tmp/agent")
    assert re.findall(r"connected .* peer=(\S+)", said) == [server_address]
    records = [bytes(udp)[-48:-16] for *_, udp in packets(fabric.folder / "ranks.pcap")]
    addresses = [".".join(map(str, each[-4:])) for each in records if each[:4] == b"\6\0\0\40"]
    assert addresses[-1] == client_address


def test_a_program_of_ours_runs_in_a_guest(machines, tmp_path):
    _, (guest, _) = machines
    for text in "first", "second":
        (tmp_path / "note").write_text(text)
        guest.copy_in(program("rocesw"), tmp_path / "note")
        assert guest.run("cat /bin/note").strip() == text
    assert "show qps" in guest.run("rocesw --help")
