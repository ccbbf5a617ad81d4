"""C files written against the release compile unchanged, link and work."""

import collections
import json
import subprocess

import pytest

from compiling import build_forecast_client, compile_in_tree, link_lab
from conftest import RELEASED

pytestmark = pytest.mark.offline

EXAMPLES = RELEASED / "examples"
SCENARIO = EXAMPLES / "small.ini"
POLICIES = {"dynamic": "buffer", "static": "buffer", "red": "ecn", "step": "ecn", "ecmp": "paths",
            "flowlet": "paths", "proactive": "paths", "shortest": "paths", "spray": "paths"}


@pytest.fixture(scope="module")
def lab_with_policies(tmp_path_factory):
    """rocesw-lab, with the released policies in place of its own of the same names."""
    folder = tmp_path_factory.mktemp("policies")
    sources = [*RELEASED.glob("policies/*.c"), EXAMPLES / "step.c", EXAMPLES / "shortest.c"]
    assert {source.stem for source in sources} == POLICIES.keys()
    replaced = {f"policies_{source.name}.o" for source in sources}
    return link_lab(folder / "lab", [compile_in_tree(source, folder) for source in sources],
                    lambda path: path.name in replaced)


@pytest.mark.parametrize("name", POLICIES)
def test_a_released_policy_carries_a_run(lab_with_policies, tmp_path, name):
    summary = json.loads(subprocess.check_output(
        [lab_with_policies, "run", SCENARIO, "--set", f"{POLICIES[name]} policy={name}", "--json",
         "--out", tmp_path], timeout=60))
    assert (summary["outcome"], summary["drops"]) == ("finished", 0)
    assert summary["completed"] == summary["flows"] > 0 and summary["marks"] > 0
    assert summary["reordered"] == 0 or name in ("flowlet", "spray")


def test_no_policy_is_linked_twice(lab_with_policies):
    """Otherwise the runs above might use the lab's own policy of that name."""
    symbols = subprocess.check_output(["nm", "-a", lab_with_policies], text=True).split()
    assert {name: symbols.count(f"{name}.c") for name in POLICIES} == dict.fromkeys(POLICIES, 1)


def test_a_program_on_lab_h_runs_and_reads_the_results(tmp_path):
    user = link_lab(tmp_path / "user", [compile_in_tree(EXAMPLES / "lab_user.c", tmp_path)],
                    lambda path: path.parent.name == "rocesw-lab.p")
    said = collections.defaultdict(list)
    for line in subprocess.check_output([user, SCENARIO, tmp_path], text=True,
                                        timeout=60).splitlines():
        key, _, value = line.rpartition(" ")
        said[key].append(value)

    wanted = {"shape->value": "leaf-spine", "network && watchdog && planner": "1",
              "lab_seed(lab)": "7", "lab_is_over(lab)": "0", "lab_progress(lab)": "1",
              "outcome": "finished", "results->seed": "7", "results->host_count": "4",
              "results->switch_count": "4", "job->name": "train", "totals->reordered": "0"}
    assert {key: said[key] for key in wanted} == {key: [each] for key, each in wanted.items()}
    assert any(key.startswith("refusal") and "no_such_key" in key + value
               for key, values in said.items() for value in values)
    assert said["flow->bytes"].count("30000") == 3 and len(said["iteration->duration"]) == 2
    assert sum(map(int, said["link->marks"])) == int(said["totals->marks"][0]) > 0
    assert "leaf0>spine1" in said["link->name"] and said["bin->use"] and said["extra.moves"]


def test_the_manual_s_forecast_client_builds(tmp_path):
    """It is not run, since it names two switches that are not ours."""
    client = build_forecast_client(EXAMPLES / "forecast_client.c", tmp_path)
    loaded = subprocess.run(["ldd", "-r", client], text=True, capture_output=True, check=True)
    assert f"librocesw-forecast.so.1 => {tmp_path}" in loaded.stdout
    assert "undefined" not in loaded.stdout + loaded.stderr
