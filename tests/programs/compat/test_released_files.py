"""The release's flags are still taken, and its configurations and saved results still open."""

import json
import re
import shutil
import subprocess

import pytest

import testbed_wiring
from cli_session import RECORDING, busy_switch
from conftest import RELEASED, ROOT, program
from lab import call, lab_fixture  # noqa: F401
from shapes import missing, shape

pytestmark = pytest.mark.sanitized

CONF = RELEASED / "conf"
RESULTS = RELEASED / "results"
FLAGS = dict(line.split(": ") for line in (RELEASED / "flags.txt").read_text().splitlines())


def read_json(path):
    return json.loads(path.read_text())


def assert_as_released(stored, folder):
    """Each stored file is written still, with its JSON keys or its CSV columns."""
    for old in stored.iterdir():
        new = (folder / old.name).read_text()
        if old.suffix == ".json":
            assert missing(shape(read_json(old)), shape(json.loads(new))) == [], old.name
        elif old.suffix == ".csv":
            assert new.startswith(old.read_text().splitlines()[0]), old.name


@pytest.mark.parametrize("command", FLAGS)
def test_every_released_flag_is_in_the_help(command):
    name, *words = command.split()
    text = subprocess.check_output([ROOT / name if "/" in name else program(name), *words,
                                    "--help"], text=True, timeout=60)
    assert set(FLAGS[command].split()) - set(re.findall(r"(?<![\w-])--?\w[\w-]*", text)) == set()


@pytest.mark.parametrize("name", sorted(str(path.relative_to(CONF))
                                        for path in CONF.rglob("*.ini")))
def test_a_released_configuration_loads(name):
    path = CONF / name
    if path.name == "wiring.ini":
        assert testbed_wiring.read(str(path.parent)).cables
        return
    if name == "lab/ns3.ini":  # only a layer
        command = [program("rocesw-lab"), "run", CONF / "lab/incast.ini", "--config", path]
    elif name.startswith("lab/"):
        command = [program("rocesw-lab"), "run", path]
    elif name in ("gen/incast.ini", "testbed/traffic.ini"):
        command = [program("rocesw-gen"), "--config", path]
    elif name == "testbed/small.ini":  # likewise
        command = [program("roceswd"), "--config", CONF / "bridge.ini", "--config", path]
    else:
        command = [program("roceswd"), "--config", path]
    done = subprocess.run([*command, "--check"], text=True, capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_saved_configuration_starts_a_switch_with_every_setting(tmp_path):
    def settings(text):
        return {(section, line) for section, body in re.findall(r"^\[(.*)\]\n([^[]*)", text, re.M)
                for line in body.splitlines() if line and not line.startswith("port =")}

    text = (RELEASED / "saved.ini").read_text().replace("/tmp/sample", str(tmp_path))
    (tmp_path / "saved.ini").write_text(text)
    with busy_switch(tmp_path, [tmp_path / "saved.ini"]) as switch:
        assert ("priority 3", "ecn_min = 6KB") in settings(text)
        assert settings(text) - settings(switch.run("save", "-")) == set()


def test_a_saved_run_repeats_from_its_configuration_with_every_file_and_key(lab):
    run = lab.run(RESULTS / "run/run-config.ini")
    assert run["delivered_bytes"] == read_json(RESULTS / "run/summary.json")["delivered_bytes"]
    assert_as_released(RESULTS / "run", run.out)


def test_saved_runs_and_sweeps_compare_with_every_figure_and_plot(tmp_path):
    def assert_holds(new, old):
        if isinstance(old, dict):
            for key in old.keys() - {"name", "folder", "settings"}:
                assert_holds(new[key], old[key])
        elif isinstance(old, list):
            assert len(new) == len(old)
            for pair in zip(new, old):
                assert_holds(*pair)
        else:
            assert new == old

    swept = read_json(RESULTS / "sweep/compare.json")["runs"]
    done = call("compare", *(RESULTS / "sweep" / run["folder"] for run in swept), RESULTS / "run",
                "--out", tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    *again, alone = read_json(tmp_path / "compare.json")["runs"]
    assert_holds(again, swept)
    assert alone["marks"] == read_json(RESULTS / "run/summary.json")["marks"] > 0
    plots = re.findall(r'^<svg id="(.*?)"', (tmp_path / "compare.html").read_text(), re.M)
    assert {"communication", "slowdown", "cdf", "queue", "use"} <= set(plots)


def test_a_saved_recording_is_kept_from_the_lab_and_renewed_by_record(tmp_path):
    out = shutil.copytree(RESULTS / "recording", tmp_path / "recording")
    refused = call("run", RELEASED / "examples/small.ini", "--out", out)
    assert refused.returncode and "recording" in refused.stderr.replace(str(out), "")
    with busy_switch(tmp_path) as switch:
        switch.run("record", f"out={out}", *RECORDING.split())
    assert read_json(out / "summary.json") != read_json(RESULTS / "recording/summary.json")
    assert_as_released(RESULTS / "recording", out)


def test_a_job_s_recording_starts_every_transfer(lab):
    file = CONF / "lab/ddp.jsonl"
    events = [json.loads(line)["event"] for line in file.read_text().splitlines()]
    run = lab.run("[fabric]\nhosts = 4\n[run]\nduration = 100us\n"
                  f'[traffic]\npattern = recording\nfile = "{file}"\nspeedup = 1000000\n')
    assert run["flows"] == events.count("transfer") > 0
