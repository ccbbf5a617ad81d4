"""A live bridge of four ports, with the generator's hosts h1 to h4 on them."""

import contextlib

from generator import Generator
from live import Switch
from probe import unique

HOSTS = range(1, 5)


def bridge(folder, settings="", prefix=()):
    cables = unique("/tmp/watching")
    switch = Switch(folder, f"[switch]\nidle = sleep\nstall = 20ms\n{settings}\n"
                    "[buffer]\nsize = 4MiB\n[watchdog]\naction = off\n" + "".join(
                        f"[port p{n}]\nspeed = 100M\ndevice = net_memif{n},role=server,id={n},"
                        f"socket={cables}\n" for n in HOSTS), prefix=prefix)
    switch.hosts = "--speed 100M --dcqcn no --ack-timeout 60s " + " ".join(
        f"net_memif{n},role=client,id={n},socket={cables}" for n in HOSTS)
    return switch


@contextlib.contextmanager
def traffic(switch, arguments):
    with Generator(f"{switch.hosts} --duration 60s {arguments}") as generator:
        generator.await_start()
        yield
