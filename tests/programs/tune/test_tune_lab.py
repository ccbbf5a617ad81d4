"""`rocesw-lab tune`, from outside."""

import csv
import json
import signal
import subprocess
import xml.etree.ElementTree

import pytest

from conftest import STORED, program
from lab import CONF, call, lab_fixture  # noqa: F401
from probe import eventually
from shapes import missing, shape

pytestmark = pytest.mark.offline

SONIC = "[priority 3]\necn_min = 1MiB\necn_max = 2MiB\necn_probability = 5%\n"
INCAST = f"[fabric]\nhosts = 5\n[traffic]\npattern = incast\nbytes = 20MB\n{SONIC}"
FABRIC = ("[fabric]\nshape = leaf-spine\nhosts_per_leaf = 4\nspines = 1\n[paths]\npolicy = ecmp\n"
          "[traffic]\npattern = permutation\nacross_leaves = yes\nbytes = 10MB\n" + SONIC)
SHIPPED = ["tune-incast2.ini", "tune-incast16.ini", "tune-storage.ini", "tune-training.ini"]


def tune(lab, scenario, *arguments):
    if isinstance(scenario, str):
        scenario = lab.file("scenario.ini", scenario)
    out = lab.folder / f"tuned{next(lab.numbers)}"
    done = call("tune", scenario, *arguments, "--out", out)
    assert done.returncode == 0, done.stderr
    return json.loads((out / "summary.json").read_text()), out


def ratio(summary, key):
    return summary["best"][key] / summary["start"][key]


def assert_run_agrees(lab, scenario, summary, out):
    """`run` measures what the summary says, without best.ini and with it."""
    for side, more in (("start", {}), ("best", {"config": out / "best.ini"})):
        run = lab.run(scenario, seed=summary["fresh_seed"], **more)
        assert (run["goodput_bps"], run["mean_queue_bytes"], run["mean_fct_ns"], run["drops"]) == (
            *(summary[side][key] for key in ("throughput_bps", "queue_bytes", "mean_fct_ns")), 0)


def daemon_loads(lab, ports, fragment):
    base = lab.file("switch.ini", "".join(
        f"[port {name}]\ndevice = net_null{n}\nspeed = 100G\n" for n, name in enumerate(ports)))
    done = subprocess.run([program("roceswd"), "--config", base, "--config", fragment, "--check"],
                          capture_output=True, text=True, timeout=60)
    return (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("name", SHIPPED)
def test_the_shipped_scenarios_congest_and_lose_nothing(lab, name):
    summary, _ = tune(lab, CONF / name, "--trials", 1, "--fresh-runs", 1, "--model", "no")
    assert summary["start"]["queue_bytes"] > 400000 and summary["drops"] == 0
    assert summary["best"] == summary["start"]


def test_it_halves_the_queue_of_an_incast_and_writes_what_run_and_the_daemon_load(lab):
    summary, out = tune(lab, INCAST, "--trials", 25, "--stop-early", "no", "--fresh-runs", 1,
                        "--seed", 11)
    assert (summary["trials"], summary["drops"], summary["start"]["score"]) == (25, 0, 0)
    assert ratio(summary, "queue_bytes") < 0.5 and ratio(summary, "throughput_bps") > 0.98
    assert summary["best"]["score"] > 10
    assert [(group["group"], group["searched"], group["qps"]) for group in summary["groups"]] == [
        ("leaf>host/100G/3", True, 4), ("leaf>host/100G/4", False, 0)]
    assert_run_agrees(lab, INCAST, summary, out)
    assert daemon_loads(lab, ["a", "b"], out / "best.ini")

    rows = list(csv.DictReader((out / "history.csv").open()))
    assert [int(row["trial"]) for row in rows] == list(range(1, 26))
    kept = [row for row in rows if row["verdict"] == "kept"][-1]
    assert int(kept["ecn_max_bytes"]) == summary["groups"][0]["best"]["ecn_max_bytes"]
    assert len(xml.etree.ElementTree.parse(out / "history.svg").findall("{*}g/{*}svg")) == 2


@pytest.mark.sanitized
def test_a_narrow_section_of_the_scenario_cannot_hide_the_result(lab):
    scenario = FABRIC + "[leaf1 port spine0 priority 3]\necn_min = 1500KB\n"
    summary, out = tune(lab, scenario, "--trials", 7, "--fresh-runs", 1, "--model", "no",
                        "--floor", "50%")
    assert summary["best"]["score"] > 0
    assert "[leaf1 port spine0 priority 3]" in (out / "best.ini").read_text()
    assert_run_agrees(lab, scenario, summary, out)
    assert daemon_loads(lab, ["spine0", *(f"host{n}" for n in range(4))], out / "best-leaf0.ini")
    assert not next(group for group in summary["groups"]
                    if group["group"] == "spine>leaf/100G/4")["searched"]


@pytest.mark.parametrize("method", ["anneal", "grid", "random"])
def test_a_seed_gives_the_same_files_on_any_number_of_cores(lab, method):
    scenario = lab.file("small.ini", INCAST.replace("20MB", "4MB"))
    outs = [tune(lab, scenario, "--method", method, "--trials=16", "--model=no", *more)[1]
            for more in (["--jobs", 1], ["--jobs", 3], ["--seed", 2])]
    texts = [(out / "history.csv").read_text() + (out / "best.ini").read_text() for out in outs]
    assert texts[0] == texts[1] != texts[2]


def test_the_presets_and_the_user_s_weights_land_in_order(lab):
    def outcome(*words):
        return tune(lab, INCAST, "--trials", 7, "--fresh-runs", 1, *words)[0]

    latency, throughput = outcome("--preset", "latency"), outcome("--preset", "throughput")
    assert ratio(latency, "queue_bytes") < ratio(throughput, "queue_bytes")
    assert 0.85 < ratio(latency, "throughput_bps") < 0.995 <= ratio(throughput, "throughput_bps")
    own = outcome("--pause-weight", "100", "--preset", "latency")
    assert (own["objective"]["pause_weight"], own["objective"]["delay_weight"]) == (100, 0.5)


def test_a_search_ends_early_and_gives_an_interval_that_holds_another_measurement(lab):
    summary, out = tune(lab, INCAST, "--trials", 200)
    interval = summary["interval"]
    assert summary["stopped_early"] and summary["trials"] < 80 and summary["model_warning"] is None
    assert interval["repeats"] == summary["fresh_runs"] == 4
    assert 0 < interval["low"] < summary["best"]["score"] < interval["high"]
    again = tune(lab, INCAST, "--trials", 200, "--fresh-seed", 500, "--fresh-runs", 16)[0]
    assert interval["low"] < again["best"]["score"] < interval["high"]
    assert (out / "history.csv").read_text().count("kept") >= 1


def test_a_gain_within_the_noise_keeps_the_start_and_says_so(lab):
    """These senders ignore marks, and a fixed limit leaves alpha no effect, so only ties remain."""
    scenario = INCAST.replace("20MB", "4MB") + "[dcqcn]\nenabled = no\n[buffer]\npolicy = static\n"
    summary, out = tune(lab, scenario, "--trials", 12)
    assert summary["reason"].startswith("no setting proved better than the start")
    assert "[" not in (out / "best.ini").read_text() and summary["interval"] is None

    noisy, _ = tune(lab, CONF / "tune-training.ini", "--trials", 3, "--fresh-runs", 2,
                    "--objective", "step")
    assert "within the noise" in noisy["reason"] and noisy["best"] == noisy["start"]
    assert noisy["challenger"]["low"] < 0 < noisy["challenger"]["score"]


def test_for_the_step_of_a_job_on_slow_nics_it_matches_no_marking(lab):
    training, connectx = CONF / "tune-training.ini", CONF / "connectx.ini"
    summary, out = tune(lab, training, "--config", connectx, "--objective", "step", "--trials", 6,
                        "--set", "priority 3 ecn_min=128KiB ecn_max=256KiB", "--fresh-runs", 1)
    unmarked = lab.run(training, "priority 3 ecn=no", config=connectx, seed=summary["fresh_seed"])
    assert ratio(summary, "step_ns") < 0.7
    assert summary["best"]["step_ns"] < 1.03 * unmarked["iteration_ns"]
    assert "no" in {row["ecn"] for row in csv.DictReader((out / "history.csv").open())}

    done = call("tune", lab.file("s.ini", INCAST), "--objective", "step", "--out", out)
    assert done.returncode and "needs a [job]" in done.stderr


def test_for_the_tail_it_shortens_the_slowest_flows_of_a_mix(lab):
    scenario = INCAST + ("[traffic small]\npattern = poisson\nload = 10%\nduration = 5ms\n"
                         f"sizes = {CONF}/sizes.cdf\n")
    summary, _ = tune(lab, scenario, "--objective", "tail", "--trials", 10, "--fresh-runs", 1)
    assert ratio(summary, "p99_slowdown") < 0.5 and summary["objective"]["name"] == "tail"


def test_pauses_that_hold_up_a_bystander_cost_more(lab):
    """The tuner may not turn marking on here, so every setting pauses."""
    start = tune(lab, CONF / "victim.ini", "--trials", 1, "--fresh-runs", 1)[0]["start"]
    alone = tune(lab, INCAST + "ecn = no\n", "--trials", 1, "--fresh-runs", 1)[0]["start"]
    assert start["bystanders_paused"] > 0.05 and alone["paused"] > 0.5
    assert alone["bystanders_paused"] == 0


@pytest.mark.sanitized
def test_one_setting_serves_several_scenarios_and_loads_over_each(lab):
    narrow = FABRIC.replace("10MB", "4MB") + "[leaf1 port spine0 priority 3]\necn_min = 1500KB\n"
    files = [lab.file(name, text) for name, text in [
        ("few.ini", INCAST.replace("20MB", "8MB")),
        ("many.ini", INCAST.replace("20MB", "4MB").replace("hosts = 5", "hosts = 9")),
        ("narrow.ini", narrow)]]
    summary, out = tune(lab, *files, "--trials", 12, "--fresh-runs", 1, "--model", "no")
    assert [each["title"] for each in summary["scenarios"]] == [file.name for file in files]
    assert len({group["set"] for group in summary["groups"] if group["searched"]}) == 1
    assert sorted(each.name for each in out.glob("*.ini")) == ["best-scenario3.ini", "best.ini"]
    for file, each, name in zip(files, summary["scenarios"], ["best", "best", "best-scenario3"]):
        run = lab.run(file, config=out / f"{name}.ini", seed=summary["fresh_seed"])
        assert run["goodput_bps"] == each["best"]["throughput_bps"]
        assert ratio(each, "throughput_bps") >= 0.985 and ratio(each, "queue_bytes") < 1


@pytest.mark.parametrize("objective", ["queue", "tail"])
def test_sonic_s_tables_hold_exactly_the_setting_that_was_measured(lab, objective):
    scenario = INCAST + "alpha = 0.3\n"
    summary, out = tune(lab, scenario, "--trials", 6, "--fresh-runs", 1, "--objective", objective)
    tables = json.loads((out / "sonic.json").read_text())
    wred, buffer = (tables[name]["ROCESW_LEAF_HOST_100G_3"]
                    for name in ("WRED_PROFILE", "BUFFER_PROFILE"))
    assert int(buffer["size"]) == int(buffer["xon"]) + int(buffer["xoff"])
    assert (wred["ecn"], wred["wred_green_enable"]) in {("ecn_all", "true"), ("ecn_none", "false")}
    run = lab.run(
        scenario, f"priority 3 ecn={wred['wred_green_enable']} headroom={buffer['xoff']} "
        f"ecn_min={wred['green_min_threshold']} ecn_max={wred['green_max_threshold']} "
        f"ecn_probability={int(wred['green_drop_probability'])}% "
        f"alpha={2.0 ** int(buffer['dynamic_th'])} xon_offset={buffer['xon_offset']}",
        seed=summary["fresh_seed"])
    assert (run["goodput_bps"], run["mean_queue_bytes"]) == (
        summary["best"]["throughput_bps"], summary["best"]["queue_bytes"])


def test_with_no_congestion_nothing_is_tried(lab):
    summary, out = tune(lab, "[fabric]\nhosts = 2\n[traffic]\npattern = incast\n")
    assert (summary["trials"], summary["reason"]) == (1, "no lossless queue is congested")
    assert "[" not in (out / "best.ini").read_text()


def test_a_trial_that_drops_is_rolled_back_and_never_wins(lab):
    """These hosts take longer to pause than the headroom allows, so any pause loses frames."""
    scenario = INCAST + "alpha = 4\n[nic]\npfc_delay = 200us\nack_timeout = 1ms\n"
    summary, out = tune(lab, scenario, "--trials", 25, "--fresh-runs", 1)
    harmed = [trial for trial in summary["history"] if trial["drops"]]
    assert 0 < len(harmed) <= 4 and {trial["verdict"] for trial in harmed} == {"rolled_back"}
    assert lab.run(scenario, config=out / "best.ini", seed=summary["fresh_seed"])["drops"] == 0


@pytest.mark.parametrize("more, holds", [
    ("headroom = 1KB\n", lambda marks: marks["headroom_bytes"] is None),
    ("headroom = 2MB\n", lambda marks: marks["headroom_bytes"] == 2000000),
    ("[buffer]\nshared_headroom = 400KB\n", lambda marks: marks["alpha"] >= 1 / 8),
])
def test_no_trial_risks_losslessness(lab, more, holds):
    summary, _ = tune(lab, INCAST.replace("20MB", "4MB") + more, "--method", "random",
                      "--trials", 12, "--fresh-runs", 1)
    tried = [marks for trial in summary["history"] for marks in trial["watermarks"].values()]
    assert len(tried) >= 9 and all(map(holds, tried))


@pytest.mark.sanitized
@pytest.mark.parametrize("arguments, cause", [
    ("--method simplex", "anneal"), ("--trials 0", "trials"), ("--trials 10001", "10000"),
    ("--trials", "needs a value"), ("--floor 98", "floor"), ("--jobs 0", "--jobs"),
    ("--throughput-weight 0 --delay-weight 0 --pause-weight 0", "one weight"),
    ("--config /nonexistent.ini", "nonexistent"), ("--trails 3", "--trails"),
    ("--objective speed", "step"), ("/nonexistent.ini", "nonexistent"),
    (" ".join([str(CONF / "incast.ini")] * 8), "at most 8 scenarios"),
])
def test_wrong_usage_names_the_cause_and_writes_nothing(lab, arguments, cause):
    done = call("tune", lab.file("s.ini", INCAST), "--out", lab.folder / "out", *arguments.split())
    assert (done.returncode, done.stdout) == (2, "") and cause in done.stderr
    assert not (lab.folder / "out").exists()


def test_an_interrupted_search_writes_what_it_has(lab):
    out = lab.folder / "out"
    command = [program("rocesw-lab"), "tune", lab.file("s.ini", INCAST), "--trials", "10000",
               "--model", "no", "--stop-early", "no", "--out", out]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        children, seen = f"/proc/{process.pid}/task/{process.pid}/children", set()

        def has_run_three():
            with open(children) as listed:
                seen.update(listed.read().split())
            return len(seen) >= 3

        try:
            eventually(has_run_three)
        finally:
            process.send_signal(signal.SIGINT)
        assert "results so far" in process.communicate(timeout=60)[1] and process.returncode == 1
    summary = json.loads((out / "summary.json").read_text())
    assert summary["state"] == "stopped" and 2 <= summary["trials"] < 10000


def test_a_stored_result_still_loads_and_its_keys_are_still_written(lab):
    """tests/stored/tune-1 came from the first release. Never change it."""
    stored = STORED / "tune-1"
    assert daemon_loads(lab, ["a"], stored / "best.ini")
    assert lab.run(INCAST, config=stored / "best.ini")["mean_queue_bytes"] < 500000
    summary, out = tune(lab, INCAST, "--trials", 3)
    lost = missing(shape(json.loads((stored / "summary.json").read_text())), shape(summary))
    assert [key for key in lost if "watermarks." not in key] == []  # named by what a search changed
    heading = (stored / "history.csv").read_text().splitlines()[0]
    assert (out / "history.csv").read_text().startswith(heading)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["tune-incast16.ini", "tune-storage.ini"])
def test_from_sonic_s_defaults_the_median_search_halves_the_queue_at_98_percent(lab, name):
    searches = [tune(lab, CONF / name, "--seed", seed, "--fresh-runs", 5)[0]
                for seed in (21, 22, 23)]
    summary = sorted(searches, key=lambda each: each["best"]["score"])[1]
    assert ratio(summary, "queue_bytes") <= 0.5 and ratio(summary, "throughput_bps") >= 0.98
    assert summary["trials"] <= 60 and summary["drops"] == 0
