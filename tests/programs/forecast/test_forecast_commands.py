"""`rocesw forecast add`, `load` and `cancel`, against a running roceswd."""

import re
import subprocess

import pytest

from conftest import ROOT, program
from datagrams import idle_switch, pending
from probe import eventually

pytestmark = pytest.mark.sanitized

PAIR = "source=10.0.1.2 destination=10.0.2.2 start=1000s"


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with idle_switch(tmp_path_factory.mktemp("forecast")) as made:
        yield made


@pytest.fixture
def switch(running):
    yield running
    for name in pending(running):
        running.run("forecast", "cancel", name)


def forecast(switch, words, stdin=b""):
    done = subprocess.run([program("rocesw"), "-s", switch.socket, "forecast", *words.split()],
                          input=stdin, capture_output=True, timeout=60)
    assert done.stdout == b""
    return done.returncode, done.stderr.decode()


def test_add_revise_and_cancel(switch):
    for words in ["bytes=1KB", "bytes=1KB", "job=a id=1 bytes=1MB", "job=a id=2 bytes=2MB",
                  "job=a id=1 bytes=5MB"]:
        assert forecast(switch, f"add {PAIR} {words}") == (0, "")
    assert pending(switch) == {"manual": (2, 2000), "a": (2, 7 * 10**6)}
    assert 900 * 10**9 < switch.show("forecasts")["jobs"][0]["next_ns"] <= 1000 * 10**9

    assert forecast(switch, "cancel a 1") == forecast(switch, "cancel manual") == (0, "")
    assert pending(switch) == {"a": (1, 2 * 10**6)}
    assert forecast(switch, f"add {PAIR} job=a id=1 bytes=1") == (0, "")
    assert pending(switch) == {"a": (2, 2 * 10**6 + 1)}


@pytest.mark.parametrize("words, cause", [
    (f"add {PAIR}", "needs bytes="),
    (f"add {PAIR} byte=1", "did you mean 'bytes'"),
    (f"add {PAIR} bytes=1 bytes=2", "given twice"),
    (f"add {PAIR} bytes=0", "from 1 to 2^48"),
    (f"add {PAIR} bytes=1 priority=8", "priority"),
    (f"add {PAIR} bytes=1 duration=5", "duration"),
    (f"add {PAIR} bytes=1 id={2**64 - 1}", "id"),
    (f"add {PAIR} bytes=1 job=é", "ASCII"),
    ("add source=10.0.1.2 destination=fd00::2 bytes=1", "one IP version"),
    ("add source=10.0.1.2 destination=10.0.1.2 bytes=1", "same host"),
    ("add 10.0.1.2 10.0.2.2", "is not KEY=VALUE"),
    ("cancel nosuch", "no job 'nosuch'"),
    ("cancel kept 8", "no transfer 8"),
    ("cancel kept seven", "not a whole number"),
    ("load /nonexistent/file", "No such file"),
    ("load /dev/null", "no transfer in it"),
    ("load /dev/zero", "a NUL byte"),
])
def test_wrong_words_are_named_and_change_nothing(switch, words, cause):
    forecast(switch, f"add {PAIR} job=kept id=7 bytes=1")
    status, said = forecast(switch, words)
    assert status == 2 and cause in said
    assert pending(switch) == {"kept": (1, 1)}


@pytest.mark.parametrize("save", [
    lambda text: text.encode(),
    lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    lambda text: text.encode("utf-16"),
    lambda text: ("# café\n" + text).encode("latin-1"),
    lambda text: text.replace("=", " = ").replace("bytes", "BYTES").replace("1GB", "1 gb").encode(),
    lambda text: re.sub(r" (\w+=)", r",\t\1", text).rstrip().encode(),
])
def test_the_manuals_schedule_loads_however_it_is_saved(switch, save):
    text = re.search(r"```schedule\n(.*?)```", (ROOT / "docs/forecast-wire.md").read_text(), re.S)
    assert forecast(switch, "load /dev/stdin", save(text[1])) == (0, "")
    assert pending(switch) == {"shuffle": (2, 2 * 10**9)}


@pytest.mark.parametrize("lines, status, cause", [
    (["bytes=1", "bytes=lots"], 2, "/dev/stdin:2: bytes"),
    (["bytes=1 id=1", "bytes=1", "bytes=2 id=1"], 2, "stdin:3: line 1 has the same job and id"),
    ([f"bytes=1 job=j{n}" for n in range(257)], 1, "at most 256 jobs"),
])
def test_a_file_is_taken_whole_or_not_at_all(switch, lines, status, cause):
    text = "".join(f"{PAIR} {line}\n" for line in lines)
    done = forecast(switch, "load /dev/stdin", text.encode())
    assert done[0] == status and cause in done[1]
    assert not pending(switch)


@pytest.mark.parametrize("line, count", [(f"{PAIR} bytes=1".ljust(63) + "\n", 12288),
                                         (f"{PAIR} bytes=1 #".ljust(1023, '"') + "\n", 768)],
                         ids=["transfers", "quotes"])
def test_the_largest_file_loads(switch, line, count):
    assert forecast(switch, "load /dev/stdin", line.encode() * count) == (0, "")
    assert pending(switch) == {"manual": (count, count)}
    assert forecast(switch, "load /dev/stdin", line.encode() * count + b"\n")[0] == 2


def test_help_and_the_manual_have_every_key(switch):
    keys = re.findall(r"^    (\w+)  ", switch.run("help", "forecast", "add"), re.M)
    manual = (ROOT / "docs/forecast-wire.md").read_text()
    assert len(keys) == 10 and all(f"`{key}`" in manual for key in keys)


def test_the_plan_is_listed_and_no_two_columns_have_one_name(tmp_path):
    with idle_switch(tmp_path) as switch:
        for start, size in ("90s", "2MB"), ("60s", "1KB"):
            switch.run("forecast", "add", "source=10.0.1.2", "destination=10.0.2.2",
                       f"bytes={size}", f"start={start}")
        eventually(lambda: [(row["bytes"], row["port"])
                            for row in switch.show("forecasts")["plan"]],
                   lambda rows: rows == [(1000, None), (2000000, None)])
        headings = [line.split() for line in switch.run("show", "forecasts").splitlines()
                    if line.split()[:1] == ["JOB"]]
        assert len(headings) == 2 and all(len(set(each)) == len(each) for each in headings)
