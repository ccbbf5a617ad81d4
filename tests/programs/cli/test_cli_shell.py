"""rocesw's shell, on a pipe and on a terminal."""

import os
import pty
import select
import signal
import subprocess
import termios
import time
from pathlib import Path

import pytest

from conftest import ROOT, program
from mock_switch import PATIENCE_S, MockSwitch, line

pytestmark = pytest.mark.sanitized

PROMPT = "rocesw> "


@pytest.fixture
def switch(tmp_path_factory):
    with MockSwitch(tmp_path_factory.mktemp("cli")) as mock:
        mock.replies["show ports"] = {"ports": [{"name": n} for n in ("host1", "host2", "uplink")]}
        mock.replies["show settings"] = {"settings": [
            {"section": "priority 3", "key": "ecn_min", "help": "first mark", "choices": []},
            {"section": "priority 3", "key": "ecn_max", "help": "all marked", "choices": []},
            {"section": "port host1", "key": "trust", "help": "", "choices": ["dscp", "pcp"]},
            {"section": "port host1 priority 3", "key": "alpha", "help": "", "choices": []},
        ]}
        mock.replies["show forecasts"] = {"forecasts": {"jobs": [{"job": "resnet"}]}}
        mock.replies["block x"] = line("invalid", error="no port 'x'")
        mock.replies["clear"] = line("ok", result={}, warnings=["cleared"])
        yield mock


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


class Terminal:
    def __init__(self, switch, command=(), greeting=None):
        self.greeting = greeting
        self.master, slave = pty.openpty()
        termios.tcsetwinsize(slave, (24, 120))
        self.process = subprocess.Popen(
            command or [program("rocesw")], stdin=slave, stdout=slave, stderr=slave,
            env=switch.environment, cwd=switch.environment["HOME"], start_new_session=True,
        )
        os.close(slave)
        self.unread = ""

    def __enter__(self):
        self.expect(self.greeting) if self.greeting else self.prompt()
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.master)

    def expect(self, text):
        """Returns what came before the text."""
        while text not in self.unread:
            assert select.select([self.master], [], [], PATIENCE_S)[0], self.unread
            self.unread += os.read(self.master, 4096).decode()
        before, _, self.unread = self.unread.partition(text)
        return before

    def wait_for_sleep(self):
        """A signal ends a wait only once the wait has begun."""
        def sleeping():
            with open(f"/proc/{self.process.pid}/stat") as stat:
                return stat.read().rpartition(")")[2].split()[0] == "S"
        wait_until(sleeping)

    def prompt(self):
        """Keys sent before the editor has taken over the terminal would be read as a line."""
        before = self.expect(PROMPT)
        wait_until(lambda: not termios.tcgetattr(self.master)[3] & termios.ICANON)
        return before

    def type(self, keys):
        os.write(self.master, keys.encode())

    def enter(self, keys):
        self.type(keys + "\n")
        self.expect("\n")
        return self.prompt()

    def interrupt(self):
        self.wait_for_sleep()
        self.process.send_signal(signal.SIGINT)
        return self.prompt()


def test_piped_commands_are_read_like_a_file(switch):
    script = "\ufeff# it's a note\r\n\r\n  set a 'b=c d'\r\nshow ports --json\nshow ports\nblock a"
    done = switch.run(stdin=script)
    assert (done.returncode, done.stderr) == (0, "")
    assert switch.requests == [["set", "a", "b=c d"]] + [["show", "ports"]] * 2 + [["block", "a"]]
    assert done.stdout.startswith('{"ports"') and done.stdout.splitlines()[1].strip() == "NAME"


def test_a_pipe_goes_on_after_a_failure_unless_told_to_stop(switch):
    script = "block x\nblock 'a\nblock b\nquit\nblock c\n"
    done = switch.run(stdin=script)
    assert done.returncode == 2 and switch.requests == [["block", "x"], ["block", "b"]]
    assert "line 1: no port 'x'" in done.stderr and "line 2: a quote" in done.stderr

    switch.requests.clear()
    assert switch.run("--stop-on-error", stdin=script).returncode == 2
    assert switch.requests == [["block", "x"]]


@pytest.mark.parametrize("tail, words", [("\0", "zero byte"), (" " * (1 << 20), "at most")],
                         ids=["binary", "long"])
def test_a_part_of_a_line_is_never_run(switch, tail, words):
    done = switch.run(stdin=f"clear{tail} macs\n")
    assert done.returncode == 2 and words in done.stderr and switch.requests == []


@pytest.mark.parametrize("keys, command", [
    ("sh\tqu\tu\t", "show queues uplink"),
    ("BL\th\t2", "block host2"),
    ("cl\t\t", "clear macs"),
    ("set pr\t\te\ti\t1KB ecn_ma\t2KB", "set priority 3 ecn_min=1KB ecn_max=2KB"),
    ("set po\t\tt\tp\t", "set port host1 trust=pcp"),
    ("set port host1 p\t\t\t1", "set port host1 priority 3 alpha=1"),
    ("fo\ta\tso\t10.0.1.2 b\t1MB", "forecast add source=10.0.1.2 bytes=1MB"),
    ("fo\tc\t\t7", "forecast cancel resnet 7"),
    ("-a show pf\t", "show pfc"),
    ("block é\t", "block é"),
    ("top po\tu\tcou\t1", "top uplink"),
    ("top port=host1,u\t", "top host1,uplink"),
    ("tune start me\tg\tcont\ty\t", "tune start method=grid continuous=yes"),
    ("show ports --js\t", "show ports"),
    ("pin a b u\t", "pin a b uplink"),
    ("sou\tmy\ta\t", "block sourced"),
])
@pytest.mark.parametrize("in_bash", [False, True])
def test_tab_completes(switch, keys, command, in_bash):
    folder = Path(switch.path).parent
    (folder / "my files").mkdir()
    (folder / "my files/a$(b)'s.txt").write_text("block sourced")
    (folder / "rc").write_text(f"PS1='{PROMPT}'; PATH='{Path(program('rocesw')).parent}'\n"
                               f". '{ROOT}/tools/manual/rocesw.bash'\n")
    with Terminal(switch, ["bash", "--rcfile", "rc", "-i"] * in_bash) as terminal:
        terminal.enter("rocesw " * in_bash + keys)
        wait_until(lambda: switch.requests[-1:] == [command.split()])


def test_bash_completes_a_socket_and_then_asks_that_switch(switch):
    def complete(line, word):
        return switch.run("--complete", line, word, ROCESW_SOCKET="/nowhere").stdout.splitlines()

    assert complete("rocesw -s ~/mo", "~/mo") == ["~/mock.sock "]
    assert complete(f"rocesw -s {switch.path} why h", "h") == ["host1 ", "host2 "]
    assert complete("rocesw why h", "h") == complete("rocesw clear # ", "") == []


def test_source_runs_files_however_they_were_saved(switch, tmp_path):
    outer, inner = tmp_path / "outer", tmp_path / "in ner"
    inner.write_text("block 'a #b' # it's c\r\nblock x\r\nexit\r\nblock never", "utf-16")
    outer.write_text(f"\ufeff# note\n\nSOURCE '{inner}'\nsource {outer}.no\nblock last")
    done = switch.run("source", str(outer))
    assert switch.requests == [["block", "a #b"], ["block", "x"], ["block", "last"]]
    first, second = done.stderr.splitlines()
    assert (done.returncode, first) == (2, f"rocesw: {inner}:2: no port 'x'")
    assert second.startswith(f"rocesw: {outer}:4: {outer}.no")

    switch.requests.clear()
    assert switch.run("-e", "source", str(outer)).returncode == 2
    assert switch.requests[-1] == ["block", "x"]


def test_a_bare_tilde_is_the_home_folder(switch):
    lines = "block ~/a\nblock k=~/a\nblock '~/a'\nblock a~/b\nblock a\\ ~/b\n"
    subprocess.run([program("rocesw")], input=lines, text=True, check=True,
                   env={**switch.environment, "HOME": "/it's me"})
    assert [words[1] for words in switch.requests] == [
        "/it's me/a", "k=/it's me/a", "~/a", "a~/b", "a ~/b"]


def test_source_refuses_loops_depth_and_binary_files(switch, tmp_path):
    for depth in range(20):
        (tmp_path / str(depth)).write_text(f"source {tmp_path}/{depth + 1}\n" * 2 + "block a")
    (tmp_path / "loop").write_text(f"source {tmp_path}/./loop\nblock a")
    (tmp_path / "binary").write_bytes(b"block a\nclear\0 macs")
    for name, words in [("0", "/15:1: files nest at most 16"), ("loop", "already running"),
                        ("binary", "binary"), (".", "directory")]:
        done = switch.run("source", str(tmp_path / name))
        assert done.returncode == 2 and words in done.stderr and done.stderr.count("\n") == 1
    assert switch.requests == []


def test_tab_lists_the_candidates_with_their_help(switch):
    with Terminal(switch) as terminal:
        terminal.type("set priority 3 ecn_m\t")
        listing = terminal.prompt()
    assert "ecn_min= first mark ecn_max= all marked" in " ".join(listing.split())


def test_the_shell_works_without_a_switch(switch):
    os.unlink(switch.path)
    with Terminal(switch) as terminal:
        assert "no switch is running" in terminal.enter("block \ta")
        assert "show ports [PORT]" in terminal.enter("help")
        terminal.type("exit\n")
        assert terminal.process.wait(PATIENCE_S) == 0


def test_history_outlives_the_shell(switch):
    for keys in ("clear", "\x10"):
        with Terminal(switch) as terminal:
            assert "cleared" in terminal.enter(keys)
            terminal.type("\x04")
            assert terminal.process.wait(PATIENCE_S) == 0


def test_an_interrupt_ends_the_line_or_the_wait_and_not_the_shell(switch):
    switch.replies["clear macs"] = None
    with Terminal(switch) as terminal:
        terminal.type("block a")
        terminal.expect("block a")
        terminal.interrupt()
        terminal.type("clear macs\n")
        wait_until(lambda: switch.requests)
        assert "interrupted" in terminal.interrupt()
        assert "cleared" in terminal.enter("clear")
    assert switch.requests == [["clear", "macs"], ["clear"]]
