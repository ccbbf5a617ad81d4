"""Runs rocesw-lab, and reads what it wrote."""

import collections
import itertools
import json
import subprocess

import pytest

from conftest import ROOT, SHARED, program

CONF = ROOT / "conf/lab"
PRESETS = {"ns3", "connectx"}  # files in CONF that are for --config
NS3 = SHARED / "ns3"
needs_ns3 = pytest.mark.skipif(not NS3.is_dir(), reason="../shared/ns3 is absent")
FORMATS = SHARED / "formats"
needs_formats = pytest.mark.skipif(not FORMATS.is_dir(), reason="../shared/formats is absent")

Flow = collections.namedtuple(
    "Flow", "source destination sport dport bytes start_ns fct_ns ideal_ns")


def call(*arguments, **options):
    return subprocess.run([program("rocesw-lab"), *map(str, arguments)], capture_output=True,
                          text=True, timeout=300, check=False, **options)


class Run(dict):
    """summary.json, with the rest of a run's output as attributes."""

    def __init__(self, out, stderr):
        super().__init__(json.loads((out / "summary.json").read_text()))
        self.out, self.stderr = out, stderr
        self.flows = [Flow(*map(int, line.split()))
                      for line in (out / "fct.txt").read_text().splitlines()]
        self.traffic = {each["name"]: each for each in self["traffic"]}
        self.links = {each["name"]: each for each in self["busiest_links"]}


class Lab:
    """A scenario is a path, or the text of one, or None. Each of `sets` is one --set."""

    def __init__(self, folder):
        self.folder, self.numbers = folder, itertools.count()

    def file(self, name, text):
        (self.folder / name).write_text(text)
        return self.folder / name

    def start(self, scenario, sets, options):
        out = self.folder / f"out{next(self.numbers)}"
        if isinstance(scenario, str):
            scenario = self.file("scenario.ini", scenario)
        words = [scenario] if scenario else []
        for flag, value in [*(("set", each) for each in sets), *options.items()]:
            words += [f"--{flag}", value]
        return call("run", *words, "--out", out), out

    def run(self, scenario, *sets, status=0, **options):
        done, out = self.start(scenario, sets, options)
        assert done.returncode == status, done.stderr
        return Run(out, done.stderr)

    def refusal(self, scenario, *sets, **options):
        done, out = self.start(scenario, sets, options)
        assert (done.returncode, done.stdout) == (2, ""), done.stderr
        assert not out.exists()
        return done.stderr


@pytest.fixture(name="lab")
def lab_fixture(tmp_path):
    return Lab(tmp_path)
