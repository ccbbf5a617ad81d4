"""The Wireshark dissector, under tshark, on frames that live leaves sent."""

import os
import shutil
import subprocess
import tempfile

from conftest import ROOT
from probe import PATIENCE_S, eventually
from racks import Racks

FIELDS = ["rocesw.kind", "rocesw.echo", "rocesw.origin", "rocesw.leaf", "rocesw.port_mbps",
          "infiniband.bth.destqp", "_ws.expert.message", "_ws.col.Info"]


def dissect(capture):
    """tshark runs no script as root, so the script goes where `nobody` can read it."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        script = shutil.copy(ROOT / "tools/wireshark/rocesw.lua", folder)
        lines = subprocess.check_output(
            ["tshark", "-r", "-", "-X", f"lua_script:{script}", "-T", "fields",
             *(word for field in FIELDS for word in ("-e", field))], input=capture,
            user="nobody", group="nogroup", cwd=folder,
            env={"HOME": folder, "PATH": os.defpath}).decode()
    return [dict(zip(FIELDS, line.split("\t"))) for line in lines.splitlines()]


def test_probes_and_markers_are_read_and_other_roce_is_left_to_wireshark(tmp_path):
    with Racks(tmp_path, "cables") as racks, racks.traffic("--qps 4") as generator:
        generator.await_start()
        eventually(racks.qps, lambda qps: any(qp["port"] == "up1" for qp in qps))
        file = tmp_path / "up1.pcapng"
        with subprocess.Popen(racks.leaf1.cli("capture", "port=up1", f"file={file}")) as capture:
            eventually(lambda: file.exists() and file.stat().st_size > 100000)
            racks.leaf1.run("drain", "up1")
            qps = eventually(racks.qps, lambda qps: all(
                qp["port"] == "up2" and not qp["moving"] for qp in qps))
            capture.terminate()
            capture.wait(PATIENCE_S)
        near, far = (int(leaf.show("switch")["id"], 16) for leaf in (racks.leaf1, racks.leaf2))

    frames = dissect(file.read_bytes())
    assert not any(frame["_ws.expert.message"] for frame in frames)
    assert any(frame["infiniband.bth.destqp"] for frame in frames)
    echoes = {tuple(int(frame[f"rocesw.{key}"], 0) for key in ("origin", "leaf", "port_mbps"))
              for frame in frames if frame["_ws.col.Info"].startswith("probe echo")}
    assert (near, far, 50) in echoes
    marked = {int(frame["_ws.col.Info"].rpartition("QP ")[2]) for frame in frames
              if frame["rocesw.kind"] == "4" and "QP" in frame["_ws.col.Info"]}
    assert marked & {qp["qp"] for qp in qps}
