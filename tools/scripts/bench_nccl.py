"""Times the calls of the NCCL plug-in, beside a call of clock_gettime."""

import json
import socket
import subprocess
import tempfile

import live

PLUGIN = live.BUILD / "tools/nccl/libnccl-profiler-rocesw.so"
REPLAY = live.BUILD / "tools/nccl/replay/rocesw-nccl-replay"


def calls(peers: list[str]) -> dict[str, dict[str, float]]:
    """For the oldest interface and the newest. The forecasts go to a socket that is not read."""
    with tempfile.NamedTemporaryFile() as key, socket.socket(type=socket.SOCK_DGRAM) as sink:
        key.write(b"a secret for the benchmark alone")
        key.flush()
        sink.bind(("127.0.0.1", 0))
        variables = {"ROCESW_SWITCHES": f"127.0.0.1:{sink.getsockname()[1]}",
                     "ROCESW_KEY_FILE": key.name, "ROCESW_ADDRESS": "127.0.0.1"}
        return {f"version {version}": json.loads(
            subprocess.check_output([REPLAY, PLUGIN, version], env=variables)) for version in "15"}
