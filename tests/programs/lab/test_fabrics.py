"""The long run of tests/unit/dataplane/test_fabrics.c."""

import os
import subprocess

import pytest

from conftest import program


@pytest.mark.slow
def test_ten_thousand_random_fabrics_hold_the_guarantees():
    result = subprocess.run(
        [program("test_fabrics")], text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
        env={**os.environ, "ROCESW_FIRST_SEED": "1", "ROCESW_SEEDS": "10000"})
    print(result.stdout)
    assert result.returncode == 0
    assert "10000 runs" in result.stdout
