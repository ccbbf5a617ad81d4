"""The lab names the cause when it cannot write a file."""

import resource
import signal

import pytest

from lab import call

pytestmark = pytest.mark.offline


@pytest.mark.parametrize("limit_bytes, file", [(300000, ".pcap"), (10, "iniparser")])
def test_a_failed_write_gives_its_own_cause(tmp_path, limit_bytes, file):
    """The capture's write fails long before the end of the run, when it is reported."""
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit_bytes, limit_bytes))

    (tmp_path / "run.ini").write_text("[fabric]\nhosts = 3\n[traffic]\npattern = incast\n"
                                      "bytes = 2MB\n[link host0 leaf0]\ncapture = yes\n")
    done = call("run", tmp_path / "run.ini", "--out", tmp_path / "out", preexec_fn=limit_files)
    assert done.returncode and file in done.stderr and "File too large" in done.stderr
