"""`rocesw import sonic`."""

import configparser
import copy
import json
import subprocess
from collections import Counter

import pytest

from conftest import SHARED, program

pytestmark = [pytest.mark.sanitized, pytest.mark.offline]

PORTS = "Ethernet0", "Ethernet4", "Ethernet8"
SWITCH = {
    "DSCP_TO_TC_MAP": {"A": {"8": "1", "26": "3", "27": "3", "48": "6"}},
    "TC_TO_QUEUE_MAP": {"A": {"0": "0", "1": "1", "3": "3", "6": "7"}},
    "PORT_QOS_MAP": {port: {"dscp_to_tc_map": "[DSCP_TO_TC_MAP|A]", "tc_to_queue_map": "A",
                            "pfc_enable": "3" if port != "Ethernet0" else "3,4"} for port in PORTS},
    "SCHEDULER": {"share": {"type": "DWRR", "weight": "15"}, "first": {"type": "STRICT"}},
    "WRED_PROFILE": {
        "mark": {"ecn": "ecn_all", "green_min_threshold": "100000",
                 "green_max_threshold": "400001", "green_drop_probability": "7"},
        "drop": {"ecn": "ecn_none", "wred_green_enable": "true", "green_min_threshold": "5000",
                 "green_max_threshold": "9000", "red_min_threshold": "1"}},
    "QUEUE": {f"{port}|{queues}": fields for port in PORTS for queues, fields in [
        ("3", {"scheduler": "share", "wred_profile": "mark"}), ("0-1", {"wred_profile": "drop"}),
        ("7", {"scheduler": "first"})]},
    "BUFFER_POOL": {"ingress_lossless_pool": {"size": "12000000"}},
    "BUFFER_PROFILE": {"pg": {"dynamic_th": "-2", "xon": "19456", "xoff": "60000", "size": "79456"},
                       "queue": {"dynamic_th": "3"}},
    "BUFFER_PG": {"Ethernet0,Ethernet4|3-4": {"profile": "pg"}},
    "BUFFER_QUEUE": {"Ethernet0|0-2": {"profile": "queue"}},
    "PFC_WD": {"GLOBAL": {"POLL_INTERVAL": "100"}, "Ethernet0": {
        "action": "forward", "detection_time": "300", "restoration_time": "400"}},
    "ACL_TABLE": {"one": {"type": "L3"}},
}


def run(*files):
    return subprocess.run([program("rocesw"), "import", "sonic", *files], text=True,
                          capture_output=True, timeout=60)


def imported(folder, *files):
    """The settings, which a switch must accept, and the remarks."""
    done = run(*files)
    assert done.returncode == 0, done.stderr
    (folder / "sonic.ini").write_text(done.stdout)
    (folder / "ports.ini").write_text("[port a]\ninterface = a\nspeed = 100G\n")
    subprocess.run([program("roceswd"), "--check", "--config", folder / "ports.ini", "--config",
                    folder / "sonic.ini"], check=True)
    settings = configparser.ConfigParser(interpolation=None)
    settings.read_string(done.stdout)
    return {name: dict(section) for name, section in settings.items()}, done.stderr


def saved(folder, tables, name="db.json"):
    (folder / name).write_text(json.dumps(tables))
    return folder / name


def test_each_table_becomes_its_settings(tmp_path):
    settings, remarks = imported(tmp_path, saved(tmp_path, SWITCH))
    assert settings["priority 3"] == {
        "lossless": "yes", "dscp": "26,27", "strict": "no", "weight": "15", "ecn": "yes",
        "ecn_min": "100000", "ecn_max": "400001", "ecn_probability": "7%", "alpha": "1/4",
        "xon": "19456", "headroom": "60000", "reserved": "19456"}
    assert settings["priority 1"].items() >= {
        "dscp": "8", "ecn": "no", "wred": "yes", "wred_min": "5000", "wred_max": "9000",
        "wred_probability": "100%", "queue_alpha": "8"}.items()
    assert settings["priority 7"].items() >= {"dscp": "48", "strict": "yes"}.items()
    assert settings["priority 4"]["lossless"] == "no"
    assert settings["buffer"] == {"size": "12000000"}
    assert settings["watchdog"] == {"action": "forward", "detection": "300ms",
                                    "restoration": "400ms", "poll": "100ms"}
    for remark in ("lossless priorities; took the commonest, which 2 of 3 have",
                   "no equivalent: ACL_TABLE", "no equivalent in WRED_PROFILE: red_min_threshold"):
        assert remark in remarks


def test_a_later_file_overrides_an_earlier_one_by_field(tmp_path):
    later = saved(tmp_path, {"WRED_PROFILE": {"mark": {"green_min_threshold": 7}}}, "later.json")
    marks = imported(tmp_path, saved(tmp_path, SWITCH), later)[0]["priority 3"]
    assert (marks["ecn_min"], marks["ecn_max"]) == ("7", "400001")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    file = tmp_path / "windows.json"
    file.write_bytes(json.dumps(SWITCH, indent=4).replace("\n", "\r\n").encode(encoding))
    assert run(file).stdout == run(saved(tmp_path, SWITCH)).stdout != ""


@pytest.mark.parametrize("table, key, field, value", [
    ("WRED_PROFILE", "mark", "green_max_threshold", "99"),
    ("WRED_PROFILE", "mark", "green_drop_probability", "5.5"),
    ("BUFFER_PROFILE", "pg", "dynamic_th", "lots"),
    ("PORT_QOS_MAP", "Ethernet4", "pfc_enable", "3;4"),
    ("PFC_WD", "Ethernet0", "action", "drop\n[port x]")])
def test_a_bad_value_is_refused_with_its_entry(tmp_path, table, key, field, value):
    tables = copy.deepcopy(SWITCH)
    tables[table][key][field] = value
    done = run(saved(tmp_path, tables))
    assert (done.returncode, done.stdout) == (2, "") and f"{table}|{key}" in done.stderr


@pytest.mark.parametrize("text, cause", [
    ('{\n"QUEUE": {\n  "a": {},,\n}}', "db.json:3:11"), ("[]", "db.json"),
    ('{"VLAN": {}}', "no QoS or buffer settings")])
def test_what_is_no_config_db_is_refused_with_its_place(tmp_path, text, cause):
    (tmp_path / "db.json").write_text(text)
    done = run(tmp_path / "db.json")
    assert (done.returncode, done.stdout) == (2, "") and cause in done.stderr


@pytest.mark.parametrize("file", sorted((SHARED / "formats/sonic").glob("*.json")),
                         ids=lambda file: file.stem)
def test_real_switches_keep_their_thresholds(tmp_path, file):
    tables, settings = json.loads(file.read_text()), imported(tmp_path, file)[0]
    named = Counter(queue["wred_profile"].strip("[]").rpartition("|")[2]
                    for key, queue in tables.get("QUEUE", {}).items()
                    if key.rpartition("|")[2] in ("3", "3-4") and "wred_profile" in queue)
    for name, _ in named.most_common(1):
        profile = tables["WRED_PROFILE"][name]
        assert [settings["priority 3"][f"ecn_{key}"] for key in ("min", "max", "probability")] == [
            profile["green_min_threshold"], profile["green_max_threshold"],
            profile["green_drop_probability"] + "%"]
    pool = tables.get("BUFFER_POOL", {}).get("ingress_lossless_pool", {})
    assert settings.get("buffer", {}).get("size") == pool.get("size")
    assert named or "alpha" in settings["priority 0"]
