"""Reads a DistributedDataParallel into a Model, and changes nothing that it computes.

It uses no communication hook: a module can have only one, and even the default one rounds
differently from none. Gradients are timed by hooks on their accumulators, which are not saved or
copied with the parameters.
"""

from __future__ import annotations

import logging
import time
from typing import Any, Callable

from ._buckets import Bucket, Used
from ._graph import Tracer
from ._model import Model
from ._patterns import Group, sends

log = logging.getLogger("rocesw")

USE_FLAG_BYTES = 4  # for each parameter, where ranks tell each other which ones they used


def stamper(stamps: list[tuple[int, float]], parameter: int) -> Callable[[Any, Any], None]:
    def stamp(_inputs: Any, _outputs: Any) -> None:
        stamps.append((parameter, time.monotonic()))
    return stamp


class Adapter:
    """Holds no reference to the module, nor to its process group."""

    def __init__(self) -> None:
        self.model = Model()
        self.tracer = Tracer()
        self.version: object = None
        self.searches = False  # for unused parameters, in every pass
        self.numbers: dict[Any, int] = {}  # of the accumulators
        self.hooks: dict[int, Any] = {}
        self.hooked: frozenset[int] = frozenset()

    def refresh(self, ddp: Any, group: Group) -> None:
        """Reads the buckets, if they may have changed. Gradients must be enabled."""
        rebuilt = getattr(ddp, "_has_rebuilt_buckets", False)
        version = rebuilt, id(ddp.reducer), group, ddp.static_graph
        if version == self.version:
            return
        self.version = version
        self.searches = ddp.find_unused_parameters and not ddp.static_graph
        self.unhook()
        try:
            layout = self.read_layout(ddp, group)
        except Exception as error:
            log.warning("rocesw: cannot read a model's buckets, and will not forecast them: %s",
                        error)
            layout = []
        self.model.buckets.arrange(layout, rebuilt or self.searches)

    def read_layout(self, ddp: Any, group: Group) -> list[Bucket]:
        hook = ddp._get_ddp_logging_data().get("comm_hook", "")
        if hook and "BuiltinCommHookType" not in hook:
            return []  # it is Python, so its collectives are seen as it calls them
        places = {id(parameter): place for place, parameter in enumerate(ddp.parameters())}
        optional = self.searches and getattr(ddp, "skip_all_reduce_unused_params", False)
        self.numbers = {}
        layout = []
        for bucket in ddp.reducer._get_zeros_like_grad_buckets():
            members = {parameter.expand_as(parameter).grad_fn.next_functions[0][0]:
                       places.setdefault(id(parameter), len(places))
                       for parameter in bucket.parameters()}
            self.numbers.update(members)
            buffer = bucket.buffer()
            item = 2 if "FP16" in hook else buffer.element_size()
            layout.append(Bucket(frozenset(members.values()),
                                 sends(group, "all_reduce", (buffer.numel() * item,), item),
                                 optional))
        if self.searches:
            size = len(self.numbers) * USE_FLAG_BYTES
            layout.append(Bucket(frozenset(), sends(group, "all_reduce", (size,), USE_FLAG_BYTES)))
        return layout

    def used(self, outputs: list[Any]) -> Used:
        """DDP demands that a pass uses every parameter, or always the same, unless it searches."""
        if not (self.searches and self.tracer.affordable):
            return None
        numbers = self.numbers
        return frozenset([numbers[leaf] for leaf in self.tracer.leaves(outputs) if leaf in numbers])

    def hook(self) -> None:
        watched = self.model.buckets.watched
        if watched is self.hooked:
            return
        self.hooked = watched
        for accumulator, number in self.numbers.items():
            if number not in watched:
                if number in self.hooks:
                    self.hooks.pop(number).remove()
            elif number not in self.hooks:
                self.hooks[number] = accumulator.register_hook(stamper(self.model.stamps, number))

    def unhook(self) -> None:
        self.hooked = frozenset()
        while self.hooks:
            self.hooks.popitem()[1].remove()

    def release(self) -> None:
        """Lets go of the parameters, which their accumulators keep in memory."""
        self.unhook()
        self.numbers = {}
        self.model.armed, self.model.odds = False, 0.0
