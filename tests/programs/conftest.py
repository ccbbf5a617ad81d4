"""Markers, and where the programs are: `from conftest import program`.

Each folder holds the tests of one feature, and helpers/ the modules that several share. Any module
in any of them is imported by its bare name, so no two may have the same name.
"""

import functools
import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("ROCESW_BUILD", ROOT / "build")).resolve()
SHARED = ROOT.parent / "shared"

sys.path.append(str(ROOT / "tools/scripts"))
sys.path.extend(sorted({str(module.parent) for module in ROOT.glob("tests/programs/*/*.py")}))


def pytest_configure(config):
    config.addinivalue_line("markers", "sanitized: runs again on the build with ASan and UBSan")
    config.addinivalue_line("markers", "slow: runs only under `tools/check --full`")


@functools.lru_cache(maxsize=None)
def program(name):
    """The path of a built program, as a string. The newest wins if a target has moved."""
    found = [path for path in BUILD.rglob(name) if path.is_file() and os.access(path, os.X_OK)]
    if not found:
        raise FileNotFoundError(f"no {name} in {BUILD}: run tools/setup, or set ROCESW_BUILD")
    return str(max(found, key=lambda path: path.stat().st_mtime))
