"""The long run of tests/unit/dataplane/test_fabrics.c."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from conftest import program

SEEDS = 5000  # of each process


def run_from(seed):
    return subprocess.run(
        [program("test_fabrics")], text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
        env={**os.environ, "ROCESW_FIRST_SEED": str(seed), "ROCESW_SEEDS": str(SEEDS)})


@pytest.mark.slow
def test_ten_thousand_random_fabrics_hold_the_guarantees():
    with ThreadPoolExecutor() as pool:
        for result in pool.map(run_from, range(1, 10001, SEEDS)):
            print(result.stdout)
            assert result.returncode == 0
            assert f"{SEEDS} runs" in result.stdout
