"""One incast through roceswd, and the same in the lab. Run it with -s to see the figures."""

import pytest

from generator import generate
from lab import lab_fixture  # noqa: F401
from test_switch_live import assert_lossless, memif_star

SPEED, BYTES = "250M", "40MB"


@pytest.mark.slow
@pytest.mark.parametrize("ecn", ["yes", "no"])
def test_the_lab_agrees_with_a_live_incast(lab, tmp_path, ecn):
    settings = f"[buffer]\nsize = 8MiB\n[priority 3]\necn = {ecn}\n"
    virtual = lab.run(settings, f"fabric hosts=5 speed={SPEED}", "port all mtu=9216",
                      f"traffic pattern=incast bytes={BYTES}")

    switch, hosts = memif_star(tmp_path, 5, settings)
    with switch:
        for port in range(5):
            switch.run("set", "port", f"p{port}", f"speed={SPEED}")
        report = generate(f"{hosts} --speed {SPEED} --bytes {BYTES}")
        assert_lossless(switch, report)
        byte_seconds = max(queue["byte_seconds"] for queue in switch.show("queues"))
    goodput_bps = report["total"]["goodput_bps"]
    queue_bytes = byte_seconds / (report["total"]["elapsed_ns"] / 1e9)

    print(f"\necn={ecn}: goodput {goodput_bps} live, {virtual['goodput_bps']} in the lab; "
          f"mean queue {queue_bytes:.0f} live, {virtual['mean_queue_bytes']} in the lab")
    assert virtual["goodput_bps"] == pytest.approx(goodput_bps, rel=0.05)
    assert virtual["mean_queue_bytes"] == pytest.approx(queue_bytes, rel=0.25)
