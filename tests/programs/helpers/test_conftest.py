"""The tests stop programs with signals, however the tests themselves were started."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

STOPPING = [signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTERM]


def test_a_program_starts_with_no_stopping_signal_ignored_or_blocked():
    status = subprocess.check_output(["cat", "/proc/self/status"], text=True)
    masks = [int(line.split()[1], 16) for line in status.splitlines()
             if line.startswith(("SigIgn:", "SigBlk:"))]
    assert [number for number in STOPPING if (masks[0] | masks[1]) >> (number - 1) & 1] == []


@pytest.mark.parametrize("how", ["ignore", "block"])
def test_that_holds_though_pytest_inherited_them_so(how):
    test = test_a_program_starts_with_no_stopping_signal_ignored_or_blocked.__name__
    done = subprocess.run(
        ["env", f"--{how}-signal={','.join(number.name for number in STOPPING)}", sys.executable,
         "-m", "pytest", "-p", "no:cacheprovider", f"{Path(__file__)}::{test}"],
        text=True, capture_output=True, timeout=60)
    assert done.returncode == 0 and "1 passed" in done.stdout, done.stdout
