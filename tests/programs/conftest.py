"""Markers, and where the programs are: `from conftest import program`.

Each folder holds the tests of one feature, and helpers/ the modules that several share. Any module
in any of them is imported by its bare name, so no two may have the same name.
"""

import functools
import os
import signal
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("ROCESW_BUILD", ROOT / "build")).resolve()
SHARED = ROOT.parent / "shared"
STORED = ROOT / "tests/stored"
RELEASED = STORED / "0.1.0"

sys.path.append(str(ROOT / "tools/scripts"))
sys.path.extend(sorted({str(module.parent) for module in ROOT.glob("tests/programs/*/*.py")}))

# Tests stop programs with these signals. A program inherits a signal that is ignored or blocked, as
# SIGINT is under a script's `&` and SIGHUP under nohup, but starts with the default for one that is
# caught. So this process ignores them by catching them.
for number in signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTERM:
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)
signal.pthread_sigmask(signal.SIG_SETMASK, [])


def pytest_configure(config):
    config.addinivalue_line("markers", "offline: no poller and no short timeout, so `tools/check` "
                            "runs it at a low priority, beside the other tests")
    config.addinivalue_line("markers", "sanitized: runs again on the build with ASan and UBSan")
    config.addinivalue_line("markers", "slow: runs only under `tools/check --full`")


@functools.lru_cache(maxsize=None)
def program(name):
    """The path of a built program, as a string. The newest wins if a target has moved."""
    found = [path for path in BUILD.rglob(name) if path.is_file() and os.access(path, os.X_OK)]
    if not found:
        raise FileNotFoundError(f"no {name} in {BUILD}: run tools/setup, or set ROCESW_BUILD")
    return str(max(found, key=lambda path: path.stat().st_mtime))
