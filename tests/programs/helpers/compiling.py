"""Builds users' C files against the finished build, with warnings as errors."""

import functools
import shlex
import subprocess
from pathlib import Path

from conftest import BUILD, ROOT

LAB = "tools/lab/rocesw-lab"


def output_of(*command):
    return subprocess.check_output(command, cwd=BUILD, text=True)


def build_forecast_client(source, folder):
    """Built as a user would, against what `meson install` installs into `folder`."""
    output_of("meson", "install", "--no-rebuild", "--quiet", "--destdir", folder)
    [description] = folder.rglob("rocesw-forecast.pc")
    flags = output_of("pkg-config", f"--define-variable=prefix={folder}/usr/local", "--cflags",
                      "--libs", description)
    output_of("cc", "-Wall", "-Wextra", "-Werror", source, *shlex.split(flags),
              f"-Wl,-rpath,{description.parents[1]}", "-o", folder / source.stem)
    return folder / source.stem


def compile_in_tree(source, folder):
    """With the release's flags, as a file that its user has added to the tree. Gives the object."""
    dpdk = shlex.split(output_of("pkg-config", "--cflags", "libdpdk").replace("-I", "-isystem"))
    output_of("cc", "-std=c11", "-O3", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Wshadow",
              "-Wstrict-prototypes", "-Wmissing-prototypes", "-Wformat=2", "-Wvla", "-Werror",
              f"-I{ROOT}", *dpdk, "-c", source, "-o", folder / f"{source.name}.o")
    return folder / f"{source.name}.o"


@functools.lru_cache(maxsize=None)
def lab_link_command():
    return shlex.split(output_of("ninja", "-t", "commands", "-s", LAB))


def link_lab(program, objects, without):
    """Links as rocesw-lab is linked, with `objects` and less those whose path `without` picks."""
    words = []
    for word in lab_link_command():
        # Meson's archives are thin: their members are files of the build.
        members = output_of("ar", "t", word).split() if word.endswith(".a") else [word]
        kept = [each for each in members if not (each.endswith(".o") and without(Path(each)))]
        words += [word] if kept == members else kept
    at = words.index("-o")
    output_of(*words[:at], "-o", program, *objects, *words[at + 2:])
    return program
