"""Tells rocesw switches what a PyTorch job is about to send: `import rocesw; rocesw.enable()`.

The two functions here are the whole interface. Modules whose names begin with `_` may change.
"""

from __future__ import annotations

import importlib
import logging
import os
from typing import Iterable

from . import _nccl, _patches, _settings

__all__ = ["enable", "disable"]
__version__ = "0.1.0"

_observer: _patches.Observer | None = None


def enable(*, switches: str | Iterable[str] | None = None,
           key_file: str | os.PathLike[str] | None = None, job: str | None = None,
           priority: int | None = None, address: str | None = None,
           record: str | os.PathLike[str] | None = None) -> bool:
    """Starts forecasting in this process, before or after the model and its group are made.

    An argument that is left out is read from its variable, such as ROCESW_KEY_FILE. If forecasts
    cannot start, the logger "rocesw" gets a warning with the cause, and the result is False.

    switches: addresses, each with or without a port: "10.0.1.1, [fd00::1]:4792"
    key_file: holds the secret that the switches have too
    job: the name in `show forecasts`; by default the script's
    priority: of the job's traffic, from 0 to 7; by default unknown
    address: this rank's address in the fabric, or its interface
    record: a file to which forecasts and transfers are added, for the lab to replay
    """
    global _observer
    try:
        given = dict(switches=switches, key_file=key_file, job=job, priority=priority,
                     address=address, record=record)
        settings = _settings.read(given)
        if settings.switches:
            _nccl.set_up_plugin(given)
        if _observer is None:
            _observer = _patches.Observer(importlib.import_module("torch"))
        _observer.start(settings)
    except Exception as error:
        logging.getLogger("rocesw").warning("rocesw: forecasts were not started: %s", error)
        return False
    return True


def disable() -> None:
    """Withdraws this process's forecasts and makes no more. It also happens at exit."""
    if _observer is not None:
        _observer.stop()
