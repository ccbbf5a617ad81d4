"""What forecasts gain in the lab, and what they cost when they are wrong."""

import json

import pytest

from lab import CONF, lab_fixture  # noqa: F401

pytestmark = pytest.mark.offline

ON = "forecast enabled=yes"
CLIPPED = "priority 3 ecn_min=4200B ecn_max=200KB ecn_probability=100% alpha=1/256"
RECORDING = CONF / "ddp.jsonl"
TRANSFER = {"event": "transfer", "at_ns": 5, "job": "a", "id": 1, "source": "10.0.1.2",
            "destination": "10.0.2.2", "bytes": 1000}


def run(lab, name, *sets, **options):
    done = lab.run(CONF / name, *sets, **options)
    assert (done["completed"], done["drops"], done["reordered"]) == (done["flows"], 0, 0)
    return done


@pytest.mark.parametrize("seed", [1, 6, *(pytest.param(seed, marks=pytest.mark.slow)
                                          for seed in (2, 3, 4, 5))])
def test_training_comes_within_5_percent_of_its_bound(lab, seed):
    planned = run(lab, "training.ini", ON, seed=seed)
    ecmp = run(lab, "training.ini", "paths policy=ecmp", seed=seed)
    assert planned["communication_ns"] <= min(1.05 * planned["bound_ns"],
                                              ecmp["communication_ns"] * 2 / 3)
    assert planned["least_trust_percent"] > 90 and planned["forecasts_missed"] == 0


@pytest.mark.parametrize("sets", [
    [], ["fabric spines=4 cables=2"], ["link leaf0 spine0 speed=25G"],
    pytest.param(["fabric ipv6=yes", "switch cores=0-2"], marks=pytest.mark.sanitized),
], ids=["plain", "parallel cables", "a slow link", "ipv6 and workers"])
def test_short_transfers_come_within_4_percent_of_the_ideal_fabric(lab, sets):
    alone, planned = run(lab, "short.ini", *sets), run(lab, "short.ini", ON, *sets)
    ideal = run(lab, "short.ini", "fabric ideal=yes", *sets)
    assert planned["communication_ns"] <= 1.04 * ideal["communication_ns"]
    assert 2 * planned["communication_ns"] <= alone["communication_ns"] + ideal["communication_ns"]


@pytest.mark.parametrize("name", ["short.ini", pytest.param("training.ini",
                                                            marks=pytest.mark.slow)])
@pytest.mark.parametrize("fault", ["size_error=50%", "time_error=50%", "loss=20%"])
def test_wrong_or_lost_forecasts_are_no_worse_than_none(lab, name, fault):
    wrong = run(lab, name, ON, f"forecaster {fault}")
    assert wrong["communication_ns"] <= 1.02 * run(lab, name)["communication_ns"]
    if "size" in fault:
        assert wrong["least_trust_percent"] < 80


def test_jobs_that_say_nothing_keep_off_the_planned_links(lab):
    silent = ["job third forecast=no", "job fourth forecast=no"]
    alone, planned = run(lab, "short.ini"), run(lab, "short.ini", ON, *silent)
    assert planned["communication_ns"] <= 1.02 * alone["communication_ns"]
    assert planned["jobs"][0]["communication_ns"] < alone["jobs"][0]["communication_ns"]


@pytest.mark.sanitized
def test_the_plan_follows_a_link_that_fails_and_returns(lab):
    done = lab.run(CONF / "short.ini", ON, "nic ack_timeout=200us",
                   "event cut fail='leaf0 spine0' at=1ms until=2ms")
    assert done["completed"] == done["flows"] and done["plans"] >= 3


@pytest.mark.sanitized
def test_a_forecast_incast_ends_sooner_with_no_more_queue_or_pause(lab):
    fixed, told = run(lab, "gather.ini", CLIPPED), run(lab, "gather.ini", CLIPPED, ON)
    assert told["incasts"] >= 8
    assert told.traffic["gather"]["mean_fct_ns"] < 0.92 * fixed.traffic["gather"]["mean_fct_ns"]
    for key in "peak_queue_bytes", "paused_ns":
        assert told[key] < 1.05 * fixed[key]


def replay(file):
    return ("fabric shape=leaf-spine leaves=4", ON,
            f"traffic pattern=recording file={file} speedup=100")


@pytest.mark.sanitized
def test_a_recorded_job_replays_with_its_forecasts_however_the_file_is_saved(lab):
    lines = RECORDING.read_text().splitlines()
    sizes = [row["bytes"] for row in map(json.loads, lines) if row["event"] == "transfer"]
    done = lab.run(None, *replay(RECORDING))
    assert sorted(flow.bytes for flow in done.flows) == sorted(sizes)
    assert done["forecasts"] == len(lines) - len(sizes) and done["planned_qps"] >= 4
    assert done["least_trust_percent"] > 75 and (done["drops"], done["reordered"]) == (0, 0)

    saved = lab.file("saved.jsonl", "\ufeff" + "\r\n\r\n".join(['{"event": "later"}', *lines]))
    assert lab.run(None, *replay(saved)).flows == done.flows


@pytest.mark.sanitized
@pytest.mark.parametrize("line, cause", [
    ("transfer 1 2", "not JSON"), ("[]", "an object with an event"),
    (json.dumps({**TRANSFER, "bytes": 0}), "bytes as a whole number from 1"),
    (json.dumps({**TRANSFER, "at_ns": "5"}), "at_ns as a whole number"),
    (json.dumps({**TRANSFER, "at_ns": 1.8e18}), "not 1.8e18"),
    (json.dumps({**TRANSFER, "bytes": 2.5}), "not 2.5"),
    (json.dumps({**TRANSFER, "event": "forecast"}), "a forecast needs start_ns"),
    (json.dumps({**TRANSFER, "source": "host1"}), "source: "),
    (json.dumps({**TRANSFER, "source": "10.0.2.2"}), "sends to itself"),
    (json.dumps({**TRANSFER, "job": "x" * 32}), "1 to 31 characters")])
def test_a_bad_recording_is_refused_with_its_line(lab, line, cause):
    said = lab.refusal(None, *replay(lab.file("bad.jsonl", f"{json.dumps(TRANSFER)}\n{line}\n")))
    assert "bad.jsonl:2: " in said and cause in said
