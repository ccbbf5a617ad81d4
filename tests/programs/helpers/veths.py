"""Hosts on veth pairs, for the tests of ports on Linux interfaces."""

import json
import struct

ADDRESSES = bytes.fromhex("020000000001 020000000002")


def attach(switch, host, port, mtu=9216, queues=1):
    """The set-up that docs/ports.md gives, with the host's kernel quiet."""
    shape = f"numrxqueues {queues} numtxqueues {queues}"
    switch.run(f"ip link add {port} {shape} type veth peer name eth0 {shape} netns {host.name}")
    host.run("sysctl -qe net.ipv6.conf.eth0.disable_ipv6=1")
    host.run(f"ip link set eth0 mtu {mtu} up")
    host.run("ethtool -K eth0 tx off tso off gso off")


def udp(source_port):
    ip = struct.pack(">BBHIBBH4s4s", 0x45, 0, 128, 0, 64, 17, 0, b"\n\0\0\1", b"\n\0\0\2")
    return ADDRESSES + b"\x08\0" + ip + struct.pack(">4H", source_port, 4791, 108, 0) + bytes(100)


def flap_and_delete(probe, switch, host, while_down):
    """Takes each end down and up while the probe sends frames of 100 bytes, then the cable away."""
    for namespace, name in (host, "eth0"), (switch, "port0"):
        namespace.run(f"ip link set {name} down")
        probe.until(link=False)
        while_down()
        namespace.run(f"ip link set {name} up")
        before = probe.until(link=True)["foreign"]
        with host.raw_socket("eth0") as wire:
            assert len(wire.recv(9999)) == 100
            wire.send(udp(1))
        probe.until(foreign=before + 1)
    host.run("ip link delete eth0")
    probe.until(link=False)


def settings(namespace, name):
    link = json.loads(namespace.run(f"ip -j -d link show {name}"))[0]
    sysctls = namespace.run(f"sysctl -en net.ipv6.conf.{name}.disable_ipv6 "
                            f"net.ipv4.conf.{name}.forwarding")
    return {"up": "UP" in link["flags"], "arp": "NOARP" not in link["flags"], "mtu": link["mtu"],
            "promiscuous": link["promiscuity"] > 0, "sysctls": sysctls.split(),
            "gro": "generic-receive-offload: on" in namespace.run(f"ethtool -k {name}")}
