"""Only NCCL knows its peers and bytes, so its traffic is left to rocesw's profiler plug-in."""

from __future__ import annotations

import ctypes
import functools
import logging
import os
from typing import Mapping

from . import _settings

PLUGIN = "libnccl-profiler-rocesw.so"
VARIABLE = "NCCL_PROFILER_PLUGIN"


def set_up_plugin(given: Mapping[str, object]) -> None:
    """Hands it the settings, and names it to NCCL if it is installed and no other is named."""
    for name in _settings.HELP:
        if given.get(name) is not None:
            os.environ[_settings.variable(name)] = _settings.text_of(given, name)
    try:
        ctypes.CDLL(PLUGIN)
    except OSError:
        return
    os.environ.setdefault(VARIABLE, PLUGIN)


@functools.lru_cache(maxsize=None)
def leave_to_plugin(backend: str) -> None:
    """Warns, once for each backend, if nothing will forecast its traffic."""
    named = os.environ.get(VARIABLE, "")
    if "nccl" not in backend:
        cause = "only gloo and NCCL are known"
    elif not named:
        cause = f"{PLUGIN} is not installed; install it, or give its path in {VARIABLE}"
    elif "rocesw" not in named:
        cause = f"{VARIABLE} names another plug-in than {PLUGIN}"
    else:
        return
    logging.getLogger("rocesw").warning("rocesw: the traffic of the backend %s is not forecast: %s",
                                        backend, cause)
