"""The tests' own ICRC check, against frames from other implementations."""

import pytest

from conftest import SHARED
from icrc import icrc_ok, roce_packet
from pcap import read_pcap

CAPTURES = SHARED / "captures"


@pytest.mark.skipif(not CAPTURES.is_dir(), reason="needs ../shared/captures")
def test_accepts_real_frames_and_no_damaged_one():
    frames = [frame for path in CAPTURES.glob("*/*.pcap") for frame in read_pcap(path)
              if roce_packet(frame)]
    assert len(frames) > 100
    assert {roce_packet(frame)[0] >> 4 for frame in frames} == {4, 6}
    for frame in frames:
        assert icrc_ok(frame)
        assert icrc_ok(frame[:12] + b"\x81\x00\x60\x05" + frame[12:] + bytes(7))
        assert not icrc_ok(frame[:-5] + bytes([frame[-5] ^ 1]) + frame[-4:])
        assert not icrc_ok(frame[:-1])
