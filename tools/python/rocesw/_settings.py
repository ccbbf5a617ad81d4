"""The settings: each is an argument of `enable`, a variable and an option of the launcher."""

from __future__ import annotations

import codecs
import functools
import ipaddress
import os
import re
import sys
from pathlib import Path
from typing import Iterable, Mapping, NamedTuple

HELP = {
    "switches": "where to send forecasts: 10.0.1.1, 10.0.2.1:4792, [fd00::1]:4792",
    "key_file": "the secret that the switches have too",
    "job": "the job's name in `show forecasts`; by default the script's",
    "priority": "of the job's traffic, from 0 to 7; by default unknown",
    "address": "this rank's address in the fabric, or its interface",
    "record": "a file to which forecasts and transfers are added, for the lab",
}
DEFAULT_PORT = 4792
LEAST_SECRET_BYTES, MOST_SECRET_BYTES = 16, 1024
MOST_KEY_FILE_BYTES = 4096
MOST_JOB_CHARACTERS = 31


class Settings(NamedTuple):
    switches: tuple[tuple[str, int], ...]
    secret: bytes
    job: str
    priority: int | None
    address: str
    record: str


def variable(name: str) -> str:
    return f"ROCESW_{name.upper()}"


def parse_switch(text: str) -> tuple[str, int]:
    """Takes no host names, since looking one up can block."""
    match = re.fullmatch(r"\[(.+)\](?::([0-9]{1,5}))?|([^:]+):([0-9]{1,5})", text)
    host, port = (match[1] or match[3], match[2] or match[4]) if match else (text, None)
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        raise ValueError(f"switches: {text!r} is not an IP address, with or without a port") \
            from None
    if port and not 0 < int(port) < 65536:
        raise ValueError(f"switches: the port of {text!r} is not from 1 to 65535")
    return str(address), int(port or DEFAULT_PORT)


def read_secret(path: str) -> bytes:
    if not path:
        raise ValueError(f"no key file is named: set {variable('key_file')}")
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            content = file.read(MOST_KEY_FILE_BYTES + 1) or b""
    except OSError as error:
        raise ValueError(f"key file {path}: {error.strerror}") from None
    secret = content.removeprefix(codecs.BOM_UTF8).strip()
    if len(content) > MOST_KEY_FILE_BYTES \
            or not LEAST_SECRET_BYTES <= len(secret) <= MOST_SECRET_BYTES:
        raise ValueError(f"key file {path}: the secret must have {LEAST_SECRET_BYTES} to "
                         f"{MOST_SECRET_BYTES} bytes")
    if any(content[2::2]) != any(content[3::2]) or (secret.isascii() and b"\r\n" in secret):
        raise ValueError(f"key file {path}: it is in UTF-16, or has CRLF between its lines: save "
                         "it as UTF-8, with Unix line ends")
    return secret


def default_job() -> str:
    """The same on all ranks, and with the rendezvous port, seldom on two jobs."""
    port = os.environ.get("MASTER_PORT", "")[:5]
    script = Path(sys.argv[0] if sys.argv else "").stem.lstrip("-") or "torch"
    name = script[:MOST_JOB_CHARACTERS - 6] + (port and "-" + port)
    return re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)


def text_of(given: Mapping[str, object], name: str) -> str:
    value = given.get(name)
    if isinstance(value, Iterable) and not isinstance(value, str):
        return ",".join(map(str, value))
    return (os.environ.get(variable(name), "") if value is None else str(value)).strip()


def read(given: Mapping[str, object]) -> Settings:
    """What is not `given` comes from the environment. Raises ValueError with the cause."""
    text = functools.partial(text_of, given)
    switches = tuple(dict.fromkeys(map(parse_switch, text("switches").replace(",", " ").split())))
    job, priority = text("job"), text("priority")
    if not switches and not text("record"):
        raise ValueError(f"no switch is named: set {variable('switches')}")
    if not re.fullmatch(f"[!-~]{{0,{MOST_JOB_CHARACTERS}}}", job):
        raise ValueError(f"job: {job!r} is not 1 to {MOST_JOB_CHARACTERS} printable ASCII "
                         "characters with no blank")
    if not re.fullmatch("[0-7]?", priority):
        raise ValueError(f"priority: {priority!r} is not from 0 to 7")
    return Settings(switches, read_secret(text("key_file")) if switches else b"", job,
                    int(priority) if priority else None, text("address"), text("record"))
