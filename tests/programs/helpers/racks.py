"""Two live leaves with static routes, two paths between them, and rocesw-gen's hosts on each."""

import contextlib
import os
import shlex

from generator import Generator
from hosts import Host
from live import Switch
from probe import eventually

SMALL = ("[switch]\nidle = sleep\nstall = 20ms\n[buffer]\ndescriptors = 2048\n"
         "[qps]\ncapacity = 4096\n")
LEAVES = UPLINKS = (1, 2)
HOSTS = (1, 2)  # of each leaf


class Racks(contextlib.ExitStack):
    """`middle` is rocesw or linux for two spines, or cables or vlans for none.

    `speeds` are the uplinks'. With vlans, the first uplink is tagged and the second is not.
    """

    def __init__(self, folder, middle, speeds=("50M", "50M"), settings="", ipv6=False,
                 host_speed="50M", has_kernels=False):
        super().__init__()
        self.folder, self.middle, self.speeds, self.settings = folder, middle, speeds, settings
        self.ipv6, self.host_speed, self.has_kernels = ipv6, host_speed, has_kernels
        self.switches = {}

    def __enter__(self):
        with contextlib.ExitStack() as undo:
            undo.push(self)
            self.box = self.enter_context(Host())
            self.box.run("sysctl -qw net.ipv6.conf.default.disable_ipv6=1")
            for uplink in UPLINKS:
                getattr(self, f"lay_{self.middle}")(uplink)
            self.leaf1, self.leaf2 = map(self.start_leaf, LEAVES)
            for switch in self.switches.values():
                eventually(lambda: switch.show("paths"),
                           lambda rows: rows and all(row["state"] == "up" for row in rows))
            undo.pop_all()
        return self

    def address(self, subnet, host, with_length=False):
        """Rack N is subnet N, and the link from leaf L by uplink U is subnet 10 L + U."""
        text = f"fd00:{subnet}::{host}" if self.ipv6 else f"10.0.{subnet}.{host}"
        return text + ("/64" if self.ipv6 else "/24") * with_length

    def rack(self, leaf):
        return self.address(leaf, 0, True)

    def port(self, name, interface, speed, subnet=None, host=None):
        return (f"[port {name}]\ninterface = {interface}\nspeed = {speed}\n"
                + (f"address = {self.address(subnet, host, True)}\n" if subnet else ""))

    def start(self, name, text):
        # A worker stays on one CPU, since Linux keeps a veth's frames in order only for each CPU.
        cpus = sorted(os.sched_getaffinity(0))
        cpu = cpus[len(self.switches) % len(cpus)]
        (self.folder / name).mkdir()
        if self.has_kernels:
            text = f"[switch]\nnetns = {self.enter_context(Host()).name}\n{text}"
        self.switches[name] = self.enter_context(Switch(
            self.folder / name,
            f"{SMALL}[switch]\nname = {name}\ncores = {cpu}\n{self.settings}\n{text}",
            prefix=self.box.prefix))
        return self.switches[name]

    def lay_cables(self, uplink):
        self.box.ip(f"link add up1{uplink} type veth peer name up2{uplink}")

    lay_vlans = lay_cables

    def lay_rocesw(self, uplink):
        ports, routes = "", "[routes]\n"
        for leaf in LEAVES:
            link = 10 * leaf + uplink
            self.box.ip(f"link add up{link} type veth peer name down{link}",
                        f"link set up{link} up")
            ports += self.port(f"leaf{leaf}", f"down{link}", self.speeds[uplink - 1], link, 2)
            routes += f"{self.rack(leaf)} = {self.address(link, 1)}\n"
        self.start(f"spine{uplink}", ports + routes)

    def lay_linux(self, uplink):
        spine = self.enter_context(Host())
        spine.run("sysctl -qw net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1 "
                  "net.ipv6.conf.default.accept_dad=0")
        for leaf in LEAVES:
            link = 10 * leaf + uplink
            self.box.ip(f"link add up{link} type veth peer name down{link} netns {spine.name}")
            spine.ip(f"link set down{link} mtu 4200 up",
                     f"address add {self.address(link, 2, True)} dev down{link}",
                     f"route add {self.rack(leaf)} via {self.address(link, 1)}")

    def start_leaf(self, leaf):
        text, hops = f"[vlan 1]\naddress = {self.address(leaf, 1, True)}\n", []
        for host in HOSTS:
            self.box.ip(f"link add port{leaf}{host} type veth peer name h{leaf}{host}")
            text += self.port(f"h{leaf}{host}", f"port{leaf}{host}", self.host_speed)
        for uplink in UPLINKS:
            direct = self.middle in ("cables", "vlans")
            subnet, own = (10 + uplink, leaf) if direct else (10 * leaf + uplink, 1)
            port = f"up{uplink}", f"up{leaf}{uplink}", self.speeds[uplink - 1]
            if self.middle == "vlans":
                text += (self.port(*port) + f"vlan = {90 if uplink == 1 else subnet}\n"
                         + f"trunk = {subnet}\n" * (uplink == 1)
                         + f"[vlan {subnet}]\naddress = {self.address(subnet, own, True)}\n")
            else:
                text += self.port(*port, subnet, own)
            hops.append(self.address(subnet, 3 - own))
        return self.start(f"leaf{leaf}",
                          f"{text}[routes]\n{self.rack(3 - leaf)} = {', '.join(hops)}\n")

    def host(self, leaf, number):
        return self.address(leaf, 10 + number)

    def traffic(self, arguments):
        """Each host of the first rack writes to one of the second, until the run is interrupted."""
        hosts = [f"--set=host h{leaf}{n} interface=h{leaf}{n} gateway={self.address(leaf, 1)} "
                 f"address={self.address(leaf, 10 + n, True)}" for leaf in LEAVES for n in HOSTS]
        return Generator(f"{shlex.join(hosts)} --speed 50M --pattern permutation --duration 120s "
                         f"--senders h11,h12 --receivers h21,h22 --ack-timeout 20s {arguments}",
                         self.box)

    def qps(self):
        """Those that carry data out of the first rack."""
        return [qp for qp in self.leaf1.show("qps") if qp["port"] in ("up1", "up2")
                and qp["priority"] == 3]

    def moves(self, kind="moves"):
        return sum(worker[kind] for worker in self.leaf1.show("workers"))
