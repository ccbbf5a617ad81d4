"""Reads a testbed's folder: what it holds, and how that is cabled."""

import codecs
import ipaddress
import re
from dataclasses import dataclass
from pathlib import Path

import live

EXAMPLES = live.ROOT / "conf/testbed"
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,14}")
MOST_FILE_BYTES = 64 << 10

End = tuple[str, str]  # a node and its interface


@dataclass
class Host:
    interface: str
    addresses: list[str]
    gateways: list[str]


@dataclass
class Wiring:
    folder: Path
    cables: list[tuple[End, End]]
    hosts: dict[str, Host]
    guests: dict[str, Host]

    def far_end(self, host: str) -> End:
        return next(far for cable in self.cables for near, far in (cable, cable[::-1])
                    if near[0] == host)

    def nodes(self) -> list[str]:
        return sorted({node for cable in self.cables for node, _ in cable})

    def nodes_with(self, suffix: str) -> list[str]:
        return [node for node in self.nodes() if (self.folder / f"{node}{suffix}").exists()]


def examples() -> list[str]:
    return sorted(path.parent.name for path in EXAMPLES.glob("*/wiring.ini"))


def parse_end(text: str) -> End:
    words = text.split()
    if len(words) != 2 or not all(map(NAME.fullmatch, words)):
        raise ValueError(f"'{text}' is not a node and an interface, each of at most 15 letters, "
                         "digits, - and _")
    return words[0], words[1]


def unquoted(text: str) -> str:
    text = text.strip()
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else text


def read_lines(file: Path) -> list[str]:
    """In the encodings that the switch's own files may have."""
    with file.open("rb") as stream:
        content = stream.read(MOST_FILE_BYTES + 1)
    if len(content) > MOST_FILE_BYTES:
        raise ValueError(f"the file is larger than {MOST_FILE_BYTES >> 10} KiB")
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = content.decode("utf-16")
    elif 0 in content[:2]:
        text = content.decode("utf-16-le" if content[0] else "utf-16-be")
    else:
        try:
            text = content.decode("utf-8")
        except UnicodeDecodeError:
            text = content.decode("cp1252", errors="replace")
    return re.split("\r*\n|\r", re.sub("[\ufeff\u200b]", "", text))


class Parser:
    """Takes a line at a time, so that an error has one."""

    def __init__(self) -> None:
        self.section: list[str] = []
        self.cables: list[tuple[End, End]] = []
        self.ends: set[End] = set()
        self.hosts: dict[str, dict[str, list[str]]] = {}
        self.kinds: dict[str, str] = {}  # host or guest

    def take(self, line: str) -> None:
        line = re.split(r"(?:^|(?<=[\s\]]))[;#]", line)[0].strip()
        key, equals, value = line.partition("=")
        if line.startswith("[") and line.endswith("]"):
            self.enter(line[1:-1].split())
        elif line and not (equals and self.section):
            raise ValueError(f"'{line[:60]}' is neither [SECTION] nor a KEY = VALUE in one")
        elif line and len(self.section) == 1:
            self.add_cable(parse_end(unquoted(key)), parse_end(unquoted(value)))
        elif line:
            self.set_host(key.strip().lower(), unquoted(value).replace(",", " ").split())

    def enter(self, words: list[str]) -> None:
        kind = words[0].lower() if words else ""
        if (kind, len(words)) not in (("cables", 1), ("host", 2), ("guest", 2)):
            raise ValueError(f"[{' '.join(words)}] is neither [cables], [host NAME] nor "
                             "[guest NAME]")
        self.section = words
        if len(words) == 2:
            self.hosts.setdefault(words[1], {})
            if self.kinds.setdefault(words[1], kind) != kind:
                raise ValueError(f"{words[1]} is both a host and a guest")

    def add_cable(self, near: End, far: End) -> None:
        for end in near, far:
            if end in self.ends:
                raise ValueError(f"{' '.join(end)} has two cables")
            self.ends.add(end)
        self.cables.append((near, far))

    def set_host(self, key: str, values: list[str]) -> None:
        keys = self.hosts[self.section[1]]
        if key not in ("address", "gateway"):
            raise ValueError(f"unknown key '{key}': a host takes address and gateway")
        if key in keys:
            raise ValueError(f"{key} is set twice")
        for value in values:
            if key == "address" and "/" not in value:
                raise ValueError(f"'{value}' needs a prefix length, as in 10.0.1.2/24")
        keys[key] = [str(ipaddress.ip_interface(value) if key == "address"
                         else ipaddress.ip_address(value)) for value in values]

    def host(self, name: str) -> Host:
        keys = self.hosts[name]
        interfaces = [interface for node, interface in self.ends if node == name]
        if len(interfaces) != 1:
            raise ValueError(f"{self.kinds[name]} {name} needs exactly one cable")
        if not keys.get("address"):
            raise ValueError(f"[{self.kinds[name]} {name}] needs an address")
        return Host(interfaces[0], keys["address"], keys.get("gateway", []))

    def all_of(self, kind: str) -> dict[str, Host]:
        return {name: self.host(name) for name in self.hosts if self.kinds[name] == kind}


def parse(file: Path) -> Wiring:
    parser = Parser()
    for number, line in enumerate(read_lines(file), 1):
        try:
            parser.take(line)
        except ValueError as error:
            raise live.Failure(f"{file}:{number}: {error}") from error

    wiring = Wiring(file.parent, parser.cables, parser.all_of("host"), parser.all_of("guest"))
    switches = wiring.nodes_with(".ini")
    for node in wiring.nodes():
        if node in ("wiring", "traffic"):
            raise ValueError(f"no node can be called {node}, since {node}.ini is not a switch's")
        if node in parser.kinds and node in switches:
            raise ValueError(f"{node} is a [{parser.kinds[node]}], but {node}.ini makes it a "
                             "switch")
    for node, guest in wiring.guests.items():
        if guest.interface != "eth0" or wiring.far_end(node)[0] not in switches:
            raise ValueError(f"the cable of guest {node} must join its eth0 to a switch")
        if node in wiring.nodes_with(".frr"):
            raise ValueError(f"{node} is a [guest], which cannot run {node}.frr")
    check_case(wiring)
    if not switches:
        raise ValueError("no node in [cables] has a NODE.ini, so there is no switch")
    return wiring


def check_case(wiring: Wiring) -> None:
    """Leaf1 beside leaf1, or beside leaf1.ini, would become a bare namespace unnoticed."""
    spellings = {path.stem.lower(): path.stem for path in wiring.folder.glob("*.ini")}
    for node in wiring.nodes():
        if (other := spellings.setdefault(node.lower(), node)) != node:
            raise ValueError(f"{node} and {other} differ only in case: spell them alike")


def read(example: str) -> Wiring:
    """`example` is the name of one of ours, or a folder."""
    file = (EXAMPLES / example if example in examples() else Path(example)).resolve() / "wiring.ini"
    if not file.is_file():
        raise live.Failure(f"'{example}' is neither an example ({', '.join(examples())}) nor a "
                           "folder with a wiring.ini")
    try:
        return parse(file)
    except (OSError, ValueError) as error:
        raise live.Failure(f"{file}: {error}") from error
