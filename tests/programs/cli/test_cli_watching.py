"""top, metrics and show qps, on replies that a test chooses."""

import json
import signal
import termios

import pytest

from conftest import program
from mock_switch import PATIENCE_S, MockSwitch, line
from test_cli_shell import Terminal, wait_until

pytestmark = pytest.mark.sanitized

HOUR_NS = 3600 * 10**9


@pytest.fixture
def switch(tmp_path_factory):
    with MockSwitch(tmp_path_factory.mktemp("cli")) as mock:
        yield mock


def sample(counted_ns, rx_bytes, ports=1):
    return {"top": {"name": "a\x1b", "counted_ns": counted_ns, "qps": [], "ports": [
        {"name": f"port{n}", "link": "up", "rx_bytes": rx_bytes * (n + 1)} for n in range(ports)]}}


def test_rates_are_right_across_a_clear_an_absence_and_a_restart(switch):
    switch.replies["top"] = iter([
        sample(HOUR_NS, 10**12), sample(HOUR_NS + 10**9, 10**12 + 1000),
        sample(1000, 9000), sample(60 * 10**6, 9000),  # cleared a moment ago, so it asks again
        line("failed", error="gone"), line("failed", error="gone"),
        sample(100 * 10**6, 20000),  # the restarted switch has counted more, and for longer
    ])
    done = switch.run("--json", "top", "interval=100ms", "count=5")
    rates = [json.loads(text)["top"]["ports"][0]["rx_bps"] for text in done.stdout.splitlines()]
    assert rates == [8000, 1_200_000, 1_600_000]
    assert (done.returncode, done.stderr) == (0, "rocesw: gone\n")


@pytest.mark.parametrize("words, cause", [
    ("top interval=1ms", "interval"), ("top count=0", "count"), ("top prot=a", "mean 'port'"),
    ("top a", "KEY=VALUE"), ("metrics file=", "needs a name"), ("metrics --json", "Prometheus"),
])
def test_wrong_keys_are_refused_before_anything_is_sent(switch, words, cause):
    done = switch.run(*words.split())
    assert done.returncode == 2 and cause in done.stderr and switch.requests == []


@pytest.mark.parametrize("ending", ["q", signal.SIGINT, signal.SIGTERM])
def test_top_fits_its_window_and_gives_the_terminal_back(switch, ending):
    switch.replies["top"] = (sample(HOUR_NS + n * 10**9, n * 1000, 40) for n in range(10**6))
    switch.environment["TERM"] = "xterm"
    with Terminal(switch, [program("rocesw"), "top", "interval=1min"], "port39") as terminal:
        terminal.expect("q leaves")
        termios.tcsetwinsize(terminal.master, (10, 40))
        terminal.process.send_signal(signal.SIGWINCH)
        lines = terminal.expect("\x1b[J").removeprefix("\x1b[H").split("\x1b[K\r\n")
        assert len(lines) == 10 and max(map(len, lines)) < 40 and lines[0].startswith(r"a\u001b")
        assert "6 of 40" in lines[1] and lines[-2].split()[:2] == ["port39", "320Kbps"]
        terminal.type(ending) if ending == "q" else terminal.process.send_signal(ending)
        terminal.expect("\x1b[?25h\x1b[?1049l")
        wait_until(lambda: termios.tcgetattr(terminal.master)[3] & termios.ECHO)
        assert terminal.process.wait(PATIENCE_S) == 0


def test_metrics_have_base_units_and_escaped_labels(switch, tmp_path):
    switch.replies["show switch"] = {"switch": {"name": 'a"\\\n', "uptime_ns": 1_500_000_001}}
    switch.replies["show ports"] = {"ports": [
        {"name": "p", "link": "down", "speed_bps": 10**11, "rx_bytes": 2**63 - 1},
        {"name": "q", "link": "up", "speed_bps": None}]}
    text = switch.run("metrics").stdout
    assert [row.replace(r'switch="a\"\\\n"', "") for row in text.splitlines()
            if not row.startswith(("#", "rocesw_build"))] == [
        "rocesw_uptime_seconds{} 1.500000001", 'rocesw_port_up{,port="p"} 0',
        'rocesw_port_up{,port="q"} 1', 'rocesw_port_speed_bytes_per_second{,port="p"} 12500000000',
        f'rocesw_port_receive_bytes_total{{,port="p"}} {2**63 - 1}']

    file = tmp_path / "switch.prom"
    assert switch.run("metrics", f"file={file}").stdout == ""
    switch.replies["show pfc"] = line("failed", error="late")
    assert switch.run("metrics", f"file={file}").returncode == 1
    assert list(tmp_path.iterdir()) == [file] and file.read_text() == text


def test_qps_that_come_in_parts_are_put_in_order(switch):
    rows = [{"source": source, "destination": "10.0.0.1", "qp": qp}
            for source in ("10.0.0.9", "10.0.0.10") for qp in (2, 0xffffff)]
    switch.replies["show qps"] = (line("more", result={"qps": rows[1::2]})
                                  + line("ok", result={"qps": rows[::2]}))
    assert json.loads(switch.run("--json", "show", "qps").stdout) == {"qps": rows}
