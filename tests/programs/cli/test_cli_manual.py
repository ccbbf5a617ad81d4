"""The manual pages and bash completion that the build makes."""

import re
import subprocess

import pytest

from conftest import BUILD, program

PAGES = {"rocesw.1": "rocesw --help --all", "roceswd.8": "roceswd --help",
         "rocesw-gen.1": "rocesw-gen --help", "rocesw-lab.1": "rocesw-lab sweep --help",
         "rocesw-agent.8": "rocesw-agent --help", "rocesw.ini.5": "roceswd --reference"}


def words_of(text):
    return set(re.findall(r"[-\w]*\w", text))


@pytest.mark.parametrize("page", PAGES)
def test_a_page_is_sound_and_loses_no_word(page):
    name, *arguments = PAGES[page].split()
    said = subprocess.check_output([program(name), *arguments], text=True)
    shown = subprocess.run(["groff", "-man", "-ww", "-Tutf8", "-P-cbou", "-rLL=2000n",
                            BUILD / "tools/manual" / page], capture_output=True, encoding="utf-8")
    assert (shown.returncode, shown.stderr) == (0, "")
    assert words_of(said) - words_of(shown.stdout) <= {"usage", "Usage", "Key", "Meaning", "Policy",
                                                       "What"}


@pytest.mark.parametrize("line, offered", [
    ("roceswd --c", "--check --config"),
    ("rocesw-gen --path", "--path-mtu"),
    ("rocesw-lab sw", "sweep"),
    ("rocesw-lab sweep --va", "--vary"),
    ("rocesw-lab run --va", ""),
])
def test_bash_completes_the_other_programs(line, offered):
    name, *words = line.split()
    script = (f'. "$0"; COMP_WORDS=({line}); COMP_CWORD={len(words)}; '
              f'_{name.replace("-", "_")} {name} {words[-1]}; echo "${{COMPREPLY[@]}}"')
    output = subprocess.check_output(["bash", "-c", script, BUILD / "tools/manual" / name])
    assert output.decode().strip() == offered
