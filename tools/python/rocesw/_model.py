"""A model whose gradients are exchanged in buckets: where it is in its pass, and what will follow.

An adapter for a kind of parallelism gives it a layout, and reports its forward passes and the
times of its gradients. One that launches its collectives from Python needs no adapter.
"""

from __future__ import annotations

from typing import Hashable, Iterator

from ._buckets import Buckets, Used
from ._patterns import Sends
from ._recent import Recent
from ._sequence import learnt


class Model:
    def __init__(self) -> None:
        self.buckets = Buckets()
        self.stamps: list[tuple[int, float]] = []  # (parameter, time), as gradients come
        self.passes = 0  # that have exchanged gradients
        self.armed = False  # the next gradients will be exchanged
        self.odds = 0.0  # that they are about to come
        self.used: Used = None
        self.scale = 1.0
        self.began: float | None = None  # the backward pass
        self.backward_at = 0.0
        self.forward_site: Hashable = None
        self.forward_began = self.forward_ended = 0.0
        self.forward_cost = Recent()
        self.pause = Recent()  # between the two passes
        self.lead = Recent()  # from the forward pass to the first bucket
        self.followed: dict[Hashable, float] = {}  # the odds of gradients after a forward call
        self.missed_by: set[Hashable] = set()  # backward calls that did not reach this model

    def forward(self, site: Hashable, exchanges: bool, training: bool, scale: float,
                now: float) -> None:
        self.learn_outcome(False)
        self.odds = 0.0
        if exchanges:
            self.armed = True
            self.forward_site = site
            self.odds = self.followed.setdefault(site, 0.95 if training else 0.3)
            self.scale = scale
            self.forward_began = self.forward_ended = now
            self.backward_at = now + self.forward_cost.value * scale + self.pause.value

    def forwarded(self, used: Used, now: float) -> None:
        self.used = used
        self.buckets.note(used)
        self.forward_ended = now
        self.backward_at = now + self.pause.value

    def backward(self, site: Hashable, now: float) -> bool:
        """Returns whether this call is expected to exchange the model's gradients."""
        self.stamps.clear()
        self.began = now
        if not self.armed or site in self.missed_by:
            return False
        self.odds, self.backward_at = 1.0, now
        return True

    def finish(self, site: Hashable) -> list[tuple[Hashable, float, Sends]]:
        """Ends a backward pass, and returns the buckets that it sent."""
        stamps = sorted(dict(self.stamps).items(), key=lambda stamp: stamp[1])
        self.stamps.clear()
        began, self.began = self.began, None
        if not self.armed:
            return []
        if not stamps:
            if self.backward_at == began:
                self.odds = 0.0
            self.missed_by.add(site)
            return []
        began = stamps[0][1] if began is None else began
        times = self.buckets.ready(stamps)
        sent = list(self.transfers(self.passes, 0.0, times))
        self.buckets.learn(stamps, began, self.scale)
        self.forward_cost.add((self.forward_ended - self.forward_began) / self.scale)
        self.pause.add(began - self.forward_ended)
        self.lead.add(times[0] - self.forward_began)
        self.learn_outcome(True)
        self.missed_by.discard(site)
        self.passes += 1
        self.armed, self.odds = False, 0.0
        return sent

    def learn_outcome(self, followed: bool) -> None:
        site, self.forward_site = self.forward_site, None
        if site is not None:
            self.followed[site] = learnt(self.followed[site], followed)

    def expect(self, number: int, backward_at: float) -> Iterator[tuple[Hashable, float, Sends]]:
        """The buckets of a pass, each with its name and the time when it will be ready."""
        times = self.buckets.expect(self.used, self.scale, self.forward_ended - self.forward_began)
        return self.transfers(number, backward_at, times)

    def transfers(self, number: int, origin: float,
                  times: list[float]) -> Iterator[tuple[Hashable, float, Sends]]:
        for index, (bucket, time) in enumerate(zip(self.buckets.layout, times)):
            if bucket.sends and not (bucket.optional and self.used is not None
                                     and self.used.isdisjoint(bucket.parameters)):
                yield (self, number, index), origin + time, bucket.sends
