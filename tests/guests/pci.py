"""A guest with an IOMMU and emulated PCI NICs, which runs this machine's files under systemd.

    with PciGuest(namespace, folder, ["e1000e", "vmxnet3"]) as guest:
        guest.finish()
        guest.run(f"lspci -s {address(1)}")   # the vmxnet3, whose cable ends at tap1
"""

import base64
import json
import socket

from guest import Guest, make_tap
from guests import PATIENCE_S, netdev

NO_IOMMU = "no-iommu:"  # before a model


def address(number):
    return f"0000:{16 * (number + 1) + 1:02x}:00.0"


def nic(namespace, number, model):
    """Each has a root bus of its own, which fixes its address and gives it its own IOMMU group."""
    tap = make_tap(namespace, number)
    namespace.run(f"sysctl -qw net.ipv6.conf.tap{number}.disable_ipv6=1")
    namespace.run(f"ip link set tap{number} mtu 9000 txqueuelen 10000 up")
    bypass = "on" if model.startswith(NO_IOMMU) else "off"
    return [*netdev(tap, tap),
            "-device", f"pxb-pcie,id=bus{number},bus=pcie.0,bus_nr={16 * (number + 1)},"
                       f"bypass_iommu={bypass}",
            "-device", f"pcie-root-port,id=slot{number},bus=bus{number},chassis={number + 1}",
            "-device", f"{model.removeprefix(NO_IOMMU)},id=nic{number},bus=slot{number},"
                       f"netdev=tap{number},romfile="]


class PciGuest(Guest):
    """The file /PATH of this machine is /host/PATH in the guest, which can change none."""

    def __init__(self, namespace, folder, models):
        self.monitor = folder / "monitor"
        super().__init__(
            namespace, folder / "console", "guest=pci intel_iommu=on net.ifnames=0",
            ["-machine", "q35", "-cpu", "max", "-smp", "2", "-m", "3G",
             "-qmp", f"unix:{self.monitor},server=on,wait=off",
             "-device", "intel-iommu,intremap=on,caching-mode=on,aw-bits=48",
             "-fsdev", "local,id=host,path=/,security_model=none,multidevs=remap,readonly=on",
             "-device", "virtio-9p-pci,fsdev=host,mount_tag=host,bus=pcie.0",
             *(word for number, model in enumerate(models)
               for word in nic(namespace, number, model))])

    def write(self, path, text):
        self.run(f"echo {base64.b64encode(text.encode()).decode()} | base64 -d >{path}")

    def install(self, package):
        """dpkg is slow to read the lists of other packages' files, so they are hidden."""
        self.run("cd /var/lib && mount -t tmpfs -o mode=755 tmpfs dpkg && cd dpkg && "
                 "mkdir info updates && echo 1 >info/format && cp /host$PWD/status . && "
                 f"dpkg --force-confnew -i '/host{package}' >/run/dpkg.log 2>&1 || "
                 "! tail /run/dpkg.log")

    def set_link(self, number, up):
        requests = [{"execute": "qmp_capabilities"},
                    {"execute": "set_link", "arguments": {"name": f"nic{number}", "up": up}}]
        with socket.socket(socket.AF_UNIX) as monitor:
            monitor.settimeout(PATIENCE_S)
            monitor.connect(str(self.monitor))
            monitor.sendall("".join(map(json.dumps, requests)).encode())
            with monitor.makefile() as lines:
                replies = (reply for reply in map(json.loads, lines)
                           if reply.keys() & {"return", "error"})
                assert [next(replies) for _ in requests] == [{"return": {}}] * len(requests)
