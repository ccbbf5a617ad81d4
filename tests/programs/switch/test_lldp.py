"""LLDP and DCBX through roceswd, against tshark's decoding and other agents' frames."""

import json
import subprocess

import pytest

from conftest import SHARED
from live import Switch
from probe import eventually

pytestmark = pytest.mark.sanitized
SWITCH = "[switch]\nname = leaf1\nidle = sleep\n[buffer]\ndescriptors = 512\n"


def decoded(path):
    """tshark's fields of each LLDP frame, each a list of texts."""
    output = subprocess.check_output(["tshark", "-r", path, "-Y", "lldp", "-Tek"], text=True)
    layers = [json.loads(line)["layers"] for line in output.splitlines()[1::2]]
    assert "_ws_malformed" not in output and "_ws_expert" not in output
    return [{key.removeprefix("lldp_lldp_"): value if isinstance(value, list) else [value]
             for key, value in each["lldp"].items()} for each in layers]


def eight(frame, field, index=0):
    return [int(frame[f"{field}{n}"][index]) for n in range(8)]


def test_tshark_reads_what_we_advertise(tmp_path):
    sent = tmp_path / "sent.pcap"
    with Switch(tmp_path, SWITCH + f"""
            [port host1]
            device = net_pcap0,tx_pcap={sent}
            mac = 02:00:00:00:01:01
            lldp = yes
            [priority 3]
            weight = 29
            [priority 5]
            dscp = 1
            """) as switch:
        eventually(lambda: switch.show("lldp")[0]["tx_packets"])
    first, *_, last = decoded(sent)

    assert [first[key] for key in ("chassis_id_mac", "port_id", "time_to_live", "tlv_system_name")
            ] == [["02:00:00:00:01:01"], ["host1"], ["120"], ["leaf1"]]
    assert last["time_to_live"] == ["0"]
    assert first["dcbx_ieee_willing"] == [False, False]
    assert eight(first, "dcbx_feature_pfc_prio") == [0, 0, 0, 1, 1, 0, 0, 0]
    for table in 0, 1:  # the configuration, then the recommendation
        assert eight(first, "dcbx_feature_pg_pgid_prio", table) == list(range(8))
        assert eight(first, "dcbx_feature_pg_per", table) == [14, 14, 14, 29, 15, 14, 0, 0]
        assert eight(first, "dcbx_ieee_ets_tsa", table) == 6 * [2] + 2 * [0]
    applications = [tuple(int(value, 0) for value in entry) for entry in zip(
        first["dcbx_iee_app_sf"], first["dcbx_feature_app_proto"], first["dcbx_ieee_app_prio"])]
    assert applications == [(3, 4791, 3), *((5, n, 5 if n == 1 else n // 8) for n in range(64))]


@pytest.mark.parametrize("name", ["dcbx_pfc", "dcbx_ets", "dcbx_app"])
def test_we_read_captures_as_tshark_does(tmp_path, name):
    capture = SHARED / f"captures/public/{name}.pcap"
    if not capture.exists():
        pytest.skip(f"needs {capture}")
    frames = decoded(capture)
    with Switch(tmp_path,
                SWITCH + f"[port a]\ndevice = net_pcap0,rx_pcap={capture}\n") as switch:
        rows = eventually(lambda: switch.show("lldp"),
                          lambda rows: rows[0]["rx_packets"] == len(frames))
    latest = {frame["chassis_id_mac"][0]: frame for frame in frames}
    assert sorted(row["chassis"] for row in rows) == sorted(latest)

    for row in rows:
        frame = latest[row["chassis"]]
        assert [row["neighbor_port"]] == frame.get("port_id_mac", frame.get("port_id"))
        assert [row["neighbor"]] == frame.get("tlv_system_name", [None])
        assert not row["advertising"] and not row["discarded_packets"]
        if name == "dcbx_ets":
            for index, table in enumerate([row["ets"], row["recommended_ets"]]):
                assert table["classes"] == eight(frame, "dcbx_feature_pg_pgid_prio", index)
                assert table["percents"] == eight(frame, "dcbx_feature_pg_per", index)
        else:
            assert [n in row["neighbor_lossless"] for n in range(8)] == eight(
                frame, "dcbx_feature_pfc_prio")
        assert [(each["value"], each["priority"]) for each in row["applications"]] == [
            (int(value, 0), int(priority)) for value, priority in zip(
                frame.get("dcbx_feature_app_proto", []), frame.get("dcbx_ieee_app_prio", []))]


def test_a_change_reaches_the_neighbor_which_warns(tmp_path):
    def start(name, role):
        (tmp_path / name).mkdir()
        return Switch(tmp_path / name, SWITCH.replace("leaf1", name) + "[port up]\nlldp = yes\n"
                      f"device = net_memif0,role={role},socket={tmp_path}/cable\n")

    with start("left", "server") as left:
        with start("right", "client") as right:
            eventually(lambda: left.show("lldp")[0]["pfc_matches"])
            assert "lossless priorities" not in left.log.read_text()
            right.run("set", "priority", "4", "lossless=no")
            eventually(lambda: "3,4 here but 3 at its neighbour right" in left.log.read_text())
        eventually(lambda: left.show("lldp")[0]["chassis"] is None)
