"""docs/limits.md has the code's numbers, and what is no file of ours is refused unread."""

import os
import re
import subprocess

import pytest

from conftest import ROOT, program

UNITS = {"": 1, "s": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30, "TiB": 1 << 40}
TRAFFIC = "tools/lab/traffic/"
# How each row begins, and its constants. Each is in the file that was last named.
JOB = "tools/lab/job/"
ROWS = {
    "Configuration": "lib/config/ini.h INI_MAX_FILE_BYTES INI_MAX_LINE_BYTES INI_MAX_VALUE_BYTES",
    "Sections": "lib/config/ini.h INI_MAX_SECTIONS INI_MAX_KEYS",
    "`--config`": "control/main.c MAX_FILES",
    "Topology": TRAFFIC + "tokens.h TOKENS_MAX_FILE_BYTES TOKENS_MAX_LINE_BYTES",
    "Forecast": "lib/forecast/schedule.h SCHEDULE_MAX_BYTES lib/forecast/schedule.c LINE_MAX_BYTES",
    "Key file": "lib/forecast/key.c FILE_MAX_BYTES",
    "A testbed": "tools/scripts/testbed_wiring.py MOST_FILE_BYTES",
    "Wait": "lib/text.h TEXT_PIPE_WAIT_S",
    "Ports": "lib/config/config.h MAX_PORTS MAX_ROUTED_VLANS",
    "Workers": "lib/config/config.h MAX_WORKERS",
    "Characters": "lib/config/config.h MAX_NAME_BYTES",
    "Addresses": "lib/config/config.h MAX_ADDRESSES",
    "Routes": "lib/config/config.h MAX_ROUTES MAX_NEXT_HOPS",
    "Neighbours": "lib/config/config.h MAX_NEIGHBORS",
    "Time for a reload": "control/config/reload.c LOAD_TIMEOUT_S",
    "Changes":
        "control/config/apply.h MAX_LISTED_CHANGES control/config/reload.c MAX_LOGGED_CHANGES",
    "Transfers to come": "lib/forecast/timeline.h TIMELINE_TRANSFERS TIMELINE_JOBS",
    "Announced": "lib/forecast/announced_qps.h MAX_ANNOUNCED_QPS",
    "Ranks": "lib/forecast/ranks.h MAX_RANKS RANK_WAYS",
    "Host pairs": "lib/forecast/trust.h MAX_PAIR_COUNTERS",
    "Switches": "lib/forecast/client.c MAX_SWITCHES",
    "Hosts; traffic": "tools/gen/config.h GEN_MAX_HOSTS GEN_MAX_TRAFFIC",
    "QPs": "tools/gen/config.h GEN_MAX_QPS",
    "Hosts; switches":
        "tools/lab/fabric/fabric.h FABRIC_MAX_HOSTS FABRIC_MAX_SWITCHES FABRIC_MAX_LINKS",
    "A flow": TRAFFIC + "traffic.h TRAFFIC_MAX_BYTES",
    "`START`": TRAFFIC + "flow_file.h FLOW_FILE_MAX_START_S",
    "Transfers from": TRAFFIC + "source.h SOURCE_MAX_TRANSFERS",
    "Days": TRAFFIC + "source.h SOURCE_MAX_DAYS",
    "Points": TRAFFIC + "cdf.h CDF_MAX_POINTS",
    "Hosts in": TRAFFIC + "recording.c MAX_HOSTS",
    "Phases": JOB + "phases.h MAX_PHASES",
    "Layers": JOB + "workload_file.c MAX_LAYERS",
    "Overlapping": JOB + "setup.c MAX_ENTRIES",
    "Connections": f"{JOB}setup.c MAX_CONNECTIONS {TRAFFIC}traffic.c MAX_CONNECTIONS",
    "Keys of a sweep": "tools/lab/sweep/grid.h GRID_MAX_KEYS GRID_MAX_RUNS",
}


def constants(words):
    for word in words.split():
        if "/" in word:
            source = (ROOT / word).read_text().replace("UINT64_C(1)", "1")
        else:
            number, shift = re.search(rf"^(?:#define )?{word} (?:= )?\(?(\d+)(?: << (\d+))?\)?"
                                      r"(?: +/\*.*)?$", source, re.MULTILINE).groups("0")
            yield int(number) << int(shift)


def figures(cell):
    return [int(number.replace(",", "")) * UNITS[unit]
            for number, _, unit in (each.strip().partition(" ") for each in cell.split(";"))]


def test_the_page_has_the_numbers_of_the_code():
    rows = re.findall(r"^\| (.+?) \| (\d.*?) \|", (ROOT / "docs/limits.md").read_text(), re.M)
    assert len(rows) == len(ROWS)
    for (label, cell), (start, words) in zip(rows, ROWS.items()):
        assert label.startswith(start)
        assert figures(cell) == list(constants(words)), label


STAR = ["rocesw-lab", "run", "--check", "--set", "fabric shape=star"]
READERS = {
    "configuration": ["roceswd", "--check", "--config", "{}"],
    "generator": ["rocesw-gen", "--check", "--config", "{}"],
    "topology": ["rocesw-lab", "run", "--check", "--topology", "{}"],
    "flows": [*STAR, "--flows", "{}"],
    "cdf": [*STAR, "--set", "traffic pattern=poisson sizes={}"],
    "recording": [*STAR, "--set", "traffic pattern=recording file={}"],
    "schedule": ["rocesw", "--socket", "absent.sock", "forecast", "load", "{}"],
    "commands": ["rocesw", "--socket", "absent.sock", "source", "{}"],
}


def refusal(folder, reader, path, **options):
    name, *words = READERS[reader]
    done = subprocess.run([program(name), *(word.format(path) for word in words)], cwd=folder,
                          capture_output=True, text=True, timeout=60, **options)
    assert done.returncode == 2 and str(path) in done.stderr, done.stderr
    return done.stderr


@pytest.mark.sanitized
@pytest.mark.parametrize("reader", READERS)
def test_what_is_no_text_file_is_refused(tmp_path, reader):
    (tmp_path / "huge").touch()
    os.truncate(tmp_path / "huge", 2 << 30)
    assert re.search("larger than|at most", refusal(tmp_path, reader, "huge"))
    assert ":1: a NUL byte" in refusal(tmp_path, reader, "/dev/zero")
    assert "directory" in refusal(tmp_path, reader, tmp_path)
    assert "the pipe is empty" in refusal(tmp_path, reader, "/dev/stdin", input="")


@pytest.mark.sanitized
@pytest.mark.parametrize("reader", ["configuration", "flows", "commands"])
def test_a_line_that_does_not_end_is_refused_before_its_pipe_does(tmp_path, reader):
    script = "printf '#\\r\\n\\r\\n'; head -c 8M /dev/zero | tr '\\0' x; exec cat"
    with subprocess.Popen(["sh", "-c", script], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as writer:
        said = refusal(tmp_path, reader, "/dev/stdin", stdin=writer.stdout)
    assert "/dev/stdin:3: the line is longer than" in said


def test_a_named_pipe_with_no_writer_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert "nothing writes to it" in refusal(tmp_path, "configuration", "pipe")


@pytest.mark.parametrize("section",
                         ["[host h{0}]\ninterface = e{0}\n", "[traffic t{0}]\nqps = 1\n"])
def test_the_generator_names_the_section_that_is_one_too_many(tmp_path, section):
    hosts = "" if "host" in section else "[host a]\ninterface = a\n[host b]\ninterface = b\n"
    (tmp_path / "many.ini").write_text("".join(map(section.format, range(65))) + hosts)
    assert re.search(r"many.ini:129: .* more than 64", refusal(tmp_path, "generator", "many.ini"))
