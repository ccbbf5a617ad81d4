"""The release's `rocesw` works with this roceswd."""

import json
import os
import time
from pathlib import Path

import pytest

from cli_session import busy_switch, exchange, run_session
from conftest import RELEASED
from probe import PATIENCE_S
from shapes import missing, shape

SAMPLES = json.loads((RELEASED / "cli.json").read_text())
RELEASE_BUILD = os.environ.get("ROCESW_RELEASE_BUILD")
# The CLI itself repeats these, and what they show may take time to come about.
POLLED = ("show", "why", "top", "events", "collect", "tune status", "tune history",
          "tune lease do=look", "tune lease do=sample")


def replay(switch, request, sample):
    """Sends a request until its replies have had the sample's shape. Returns the last line."""
    command = " ".join(json.loads(request)["words"])
    deadline, seen = time.monotonic() + PATIENCE_S, set()
    while True:
        reply = list(map(json.loads, exchange(switch.socket, request.encode() + b"\n")))
        assert reply[-1]["status"] == sample["status"], (command, reply[-1])
        seen.update(*map(shape, reply))
        lost, result = missing(sample["shape"], seen), reply[-1].get("result", {})
        is_last = result.get("done") if command.startswith("collect") else not lost
        if is_last or not command.startswith(POLLED) or time.monotonic() > deadline:
            assert lost == [], command
            return result
        time.sleep(0.02)


@pytest.mark.sanitized
def test_its_requests_are_answered_with_every_released_key_and_type(tmp_path):
    with busy_switch(tmp_path) as switch:
        result = {}
        for command in SAMPLES:
            for request, sample in command["requests"].items():
                words = json.loads(request)["words"]
                if words[0] == "collect":  # the id is in the reply before
                    request = request.replace(words[1], str(result["id"]))
                result = replay(switch, request, sample)


@pytest.mark.skipif(not RELEASE_BUILD, reason="ROCESW_RELEASE_BUILD names no build of the release")
def test_its_commands_end_as_they_did(tmp_path):
    session = run_session(Path(RELEASE_BUILD).resolve() / "tools/cli/rocesw", tmp_path)
    ended = {command: done for command, done, _ in session}
    for sample in SAMPLES:
        done = ended[sample["command"]]
        # `doctor` alone judges the machine.
        statuses = (0, 1) if sample["command"] == "doctor" else (sample["exit_status"],)
        assert done.returncode in statuses and bool(done.stdout) == sample["prints"], done
    for name in "saved.ini", "out.pcapng", "recording/summary.json", "tuned/best.ini":
        assert (tmp_path / name).stat().st_size > 0
