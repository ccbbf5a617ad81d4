"""One process's forecasting: takes what the wrappers saw, in PyTorch's terms, to the forecaster."""

from __future__ import annotations

import functools
import time
import weakref
from typing import Any, Hashable, Mapping, Sequence

from . import _nccl
from ._calls import Method, read_call, read_coalesced
from ._ddp import Adapter
from ._forecaster import Forecaster
from ._graph import Reader, Tracer
from ._ledger import Ledger
from ._patterns import Group
from ._peers import Peers, own_address
from ._settings import Settings
from ._wire import Outlet

KEPT_WORKS = 64
BLOCKED_S = 0.0002  # a shorter wait found its collective already over


class Session:
    """Lasts as long as the default process group does."""

    def __init__(self, torch: Any, settings: Settings) -> None:
        self.torch = torch
        self.c10d = torch.distributed.distributed_c10d
        world = torch.distributed.group.WORLD
        self.world = weakref.ref(world)
        self.reader = Reader(torch)
        self.tracer = Tracer()
        self.outlet = Outlet(settings)
        self.peers = Peers(world.rank(), functools.partial(own_address, settings),
                           self.c10d._get_default_store)
        self.ledger = Ledger(self.peers.reachable, bool(settings.record))
        self.forecaster = Forecaster(self.ledger)
        self.groups: weakref.WeakKeyDictionary[Any, dict[bool, Group | None]] = \
            weakref.WeakKeyDictionary()
        self.adapters: dict[weakref.ref[Any], Adapter] = {}
        self.works: dict[int, float] = {}  # launch times, by the id of the handle
        self.model_ran = False  # since the last backward pass

    def group(self, process_group: Any, on_cpu: bool) -> Group | None:
        """None unless it is gloo's, and was made by torch.distributed, which knows its members."""
        known = self.groups.get(process_group)
        if known is None:
            known = self.groups[process_group] = {}
        if on_cpu not in known:
            try:
                ranks = [self.c10d.get_global_rank(process_group, rank)
                         for rank in range(process_group.size())]
                backend = str(self.c10d.get_backend(process_group)).lower()
            except (RuntimeError, ValueError):
                known[on_cpu] = None
            else:
                mixed = backend == "undefined" or "cpu:gloo" in backend
                if backend != "gloo" and not (mixed and on_cpu):
                    _nccl.leave_to_plugin("nccl" if backend == "undefined" else backend)
                    known[on_cpu] = None
                    return None
                known[on_cpu] = Group(ranks, process_group.rank())
                for neighbour in {1, len(ranks) - 1} - {0, len(ranks)}:  # asked for in good time
                    self.peers.reachable(ranks[(process_group.rank() + neighbour) % len(ranks)])
        return known[on_cpu]

    def called(self, method: Method, args: Sequence[Any], keywords: Mapping[str, Any], work: Any,
               began: float) -> None:
        tensors = self.reader.tensors(args[1:2])
        group = self.group(args[0], not tensors or tensors[0].is_cpu)
        if group is None:
            return
        sends = read_call(self.reader, method, group, args[1:], keywords)
        self.works.pop(id(work), None)
        if self.forecaster.call((method.op, group, self.reader.site()), sends, True, began):
            self.works[id(work)] = began
            if len(self.works) > KEPT_WORKS:
                del self.works[next(iter(self.works))]

    def waited(self, work: Any, began: float) -> None:
        now = time.monotonic()
        self.forecaster.link.ended(self.works.pop(id(work), 0.0),
                                   now if now - began > BLOCKED_S else None)

    def broadcasting(self, process_group: Any, tensors: Sequence[Any], buffer_size: int,
                     src: int = 0) -> None:
        group = self.group(process_group, not tensors or tensors[0].is_cpu)
        if group is not None:
            self.forecaster.call(("buffers", group, len(tensors)),
                                 read_coalesced(group, tensors, buffer_size, src), False,
                                 time.monotonic())

    def forward(self, ddp: Any, inputs: Any) -> Adapter | None:
        """Returns the module's adapter if the end of this pass is to be reported."""
        adapter = self.adapters.get(weakref.ref(ddp)) or self.adopt(ddp)
        mode, scale = "no_grad", 1
        if self.torch.is_grad_enabled():
            mode = "sync" if ddp.require_backward_grad_sync else "no_sync"
            group = self.group(ddp.process_group, ddp.device_type == "cpu")
            if group is None:
                return None
            adapter.refresh(ddp, group)
            self.model_ran = True
        if mode == "sync":
            scale = sum([tensor.numel() for tensor in self.reader.tensors(inputs)]) or 1
        self.forecaster.forward(adapter.model, self.reader.site(), mode, ddp.module.training, scale,
                                time.monotonic())
        return adapter if mode == "sync" else None

    def adopt(self, ddp: Any) -> Adapter:
        for gone in [module for module in self.adapters if module() is None]:
            self.forecaster.models.remove(self.adapters.pop(gone).model)
        adapter = self.adapters[weakref.ref(ddp)] = Adapter()
        weakref.finalize(ddp, adapter.release).atexit = False
        self.forecaster.models.append(adapter.model)
        return adapter

    def forwarded(self, adapter: Adapter, outputs: Any) -> None:
        used = adapter.used(self.reader.tensors(outputs)) if adapter.searches else None
        self.forecaster.forwarded(adapter.model, used, time.monotonic())
        adapter.hook()

    def backward(self, roots: Any) -> None:
        reached: Hashable = None
        if not self.model_ran and self.tracer.affordable:
            leaves = [getattr(leaf, "variable", None)
                      for leaf in self.tracer.leaves(self.reader.tensors(roots))]
            reached = frozenset([id(leaf) for leaf in leaves
                                 if isinstance(leaf, self.torch.nn.Parameter)])
        self.model_ran = False
        self.forecaster.backward(self.reader.site(), reached, time.monotonic())

    def backward_ended(self) -> None:
        self.forecaster.backward_ended(time.monotonic())

    def flush(self) -> None:
        notes, self.ledger.notes = self.ledger.notes, []
        if notes and self.peers.own is not None:
            self.outlet.tell(notes, self.peers.own, self.peers.addresses)

    def close(self) -> None:
        try:
            for adapter in self.adapters.values():
                adapter.release()
            self.ledger.update({}, 0.0, 0.0)
            self.flush()
        finally:
            self.peers.close()
            self.outlet.close()
