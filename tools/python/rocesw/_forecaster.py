"""Turns the events of one rank's program into forecasts. It is handed the time, in seconds.

Buckets are announced once a forward pass has made them certain, unless that leaves too little
lead. Those, and the collectives that a program calls itself, come from the order of its events,
no further ahead than they need to.
"""

from __future__ import annotations

import collections
from typing import Hashable, NamedTuple

from ._buckets import Used
from ._ledger import Coming, Ledger
from ._link import LARGE_BYTES, Link
from ._model import Model
from ._patterns import Sends
from ._recent import Recent
from ._sequence import Event, Sequence

# Shares of a step.
LEAST_LEAD = 0.2  # the plan always reaches this far past the next event
HORIZON = 0.45  # and this far when it is made
TOLERANCE = 0.03  # a start that has moved by less is not revised
SURPRISE = 0.15  # a launch this far from its forecast is reported

LEAST_ODDS = 0.5
MOST_AHEAD = 2048  # events in a plan
LEAST_TOLERANCE_S = 0.0005
# A plan is not revised for its timing alone until this long has passed, and again for each of its
# transfers. That keeps revisions to about a hundredth of the time, however short a step is.
REST_S = 0.01
REST_PER_TRANSFER_S = 0.001


class Load(NamedTuple):
    """What an event sets off."""

    sends: Sends = ()
    models: tuple[Model, ...] = ()


NOTHING = Load()


def bytes_of(sends: Sends) -> int:
    return sends[0][1] if len(sends) == 1 else sum(size for _, size in sends)


class Forecaster:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.sequence: Sequence[Load] = Sequence()
        self.link = Link()
        self.models: list[Model] = []
        self.calls: dict[int, int] = {}  # by site
        self.steps = Recent()
        self.step_began: float | None = None
        self.has_sent = False  # in this step
        self.backward_site: Hashable = None
        self.syncing: tuple[Model, ...] = ()
        self.expected: collections.deque[float] = collections.deque()  # the plan's events' times
        self.planned_until = 0.0
        self.rested_at = 0.0

    def step(self) -> float:
        """From one backward pass to the next that has traffic between; else the events' cycle."""
        return self.steps.value or self.sequence.period()

    def call(self, site: Hashable, sends: Sends, timed: bool, now: float) -> bool:
        """A collective has been launched. Returns whether `link` wants to hear of its end."""
        event = Event(site, sends, Load(sends), now)
        size = bytes_of(sends)
        timed = timed and size >= LARGE_BYTES
        if sends:
            self.has_sent = True
            count = self.calls[event.site] = self.calls.get(event.site, 0) + 1
            start, end = self.link.schedule([(now, size)])[0] if timed else (now, now)
            self.ledger.launched((event.site, count), Coming(sends, start, end - start, 1.0),
                                 max(SURPRISE * self.step(), LEAST_TOLERANCE_S))
            if timed:
                self.link.launch(size, now)
        self.advance(event)
        return timed

    def forward(self, model: Model, site: Hashable, mode: str, training: bool, scale: float,
                now: float) -> None:
        """`mode` is "sync" if the gradients of this pass will be exchanged."""
        if model.stamps:  # from a backward pass that was not reported
            self.finish(model, None)
        was_due, scaled = model.odds >= LEAST_ODDS, scale != model.scale
        site = model, site, mode, training
        model.forward(site, mode == "sync", training, scale, now)
        is_due = model.odds >= LEAST_ODDS
        announced = (model, model.passes, 0) in self.ledger.entries
        settled = model.buckets.final and not model.buckets.unsettled and not scaled
        self.advance(Event(site, None, NOTHING, now),
                     was_due or is_due and not (announced and settled))

    def forwarded(self, model: Model, used: Used, now: float) -> None:
        """Ends a forward pass in the mode "sync"."""
        other = used != model.used or not model.passes
        model.forwarded(used, now)
        if other:
            self.plan(now)

    def backward(self, site: Hashable, reached: Hashable, now: float) -> None:
        """`reached` stands for the parameters that will get gradients, where no model says so."""
        unforeseen = any(model.armed and model.odds < LEAST_ODDS for model in self.models)
        self.syncing = tuple([model for model in self.models if model.backward(site, now)])
        self.backward_site = site
        self.advance(Event((site, self.syncing), reached, Load((), self.syncing), now), unforeseen,
                     tuple([(model.used, model.scale) for model in self.syncing]) or None)

    def backward_ended(self, now: float) -> None:
        synced = tuple([model for model in self.models if self.finish(model, now)])
        if self.has_sent or self.step_began is None:
            if self.step_began is not None:
                self.steps.add(now - self.step_began)
            self.step_began, self.has_sent = now, False
        self.advance(Event(("ended", self.backward_site, synced), None, NOTHING, now),
                     synced != self.syncing)

    def finish(self, model: Model, end: float | None) -> bool:
        passes = model.passes
        sent = model.finish(self.backward_site)
        demands = [(ready, bytes_of(sends)) for _, ready, sends in sent]
        if end is not None:
            self.link.learn(demands, end)
        if self.ledger.recording:
            for (key, _, sends), (start, stop) in zip(sent, self.link.schedule(demands)):
                self.ledger.launched(key, Coming(sends, start, stop - start, 1.0), None)
        else:
            for key, _, _ in sent:
                self.ledger.entries.pop(key, None)
        self.has_sent |= bool(sent)
        return model.passes > passes

    def advance(self, event: Event[Load], changed: bool = False, variant: Hashable = None) -> None:
        """Takes an event, and plans again unless the last plan still holds."""
        now, expected = event.time, self.expected
        if self.sequence.add(event, variant) and not changed and len(expected) > 1:
            step = self.step()
            drift = now - expected.popleft()
            if expected[0] + LEAST_LEAD * step <= self.planned_until and (
                    now < self.rested_at or abs(drift) <= TOLERANCE * step):
                return
        self.plan(now)

    def plan(self, now: float) -> None:
        step = self.step()
        ready: list[tuple[float, int, Hashable, Sends, float]] = []
        due = {model for model in self.models if model.odds >= LEAST_ODDS}
        for model in due:
            running = model.began == model.backward_at
            origin = model.backward_at if running else max(model.backward_at, now)
            for key, time, sends in model.expect(model.passes, origin):
                ready.append((time, len(ready), key, sends, model.odds))
        self.look_ahead(ready, due, now, step)
        ready.sort()
        spans = self.link.schedule([(item[0], bytes_of(item[3])) for item in ready])
        self.ledger.update({key: Coming(sends, start, end - start, odds)
                            for (_, _, key, sends, odds), (start, end) in zip(ready, spans)},
                           now, max(TOLERANCE * step, LEAST_TOLERANCE_S))
        self.rested_at = now + REST_S + REST_PER_TRANSFER_S * len(ready)

    def look_ahead(self, ready: list[tuple[float, int, Hashable, Sends, float]], due: set[Model],
                   now: float, step: float) -> None:
        """Adds to `ready` what the order of events foretells, but for the passes that are `due`."""
        expected = self.expected
        expected.clear()
        calls: dict[int, int] = {}
        passes = {model: model.passes + (model.began == model.backward_at) for model in due}
        for event, time, odds in self.sequence.ahead():
            if not expected:
                self.planned_until = max(time, now) + HORIZON * step
            if odds < LEAST_ODDS or len(expected) >= MOST_AHEAD:
                break
            expected.append(time)
            if time > self.planned_until:
                break
            sends, models = event.load
            if sends:
                count = calls.setdefault(event.site, self.calls.get(event.site, 0))
                calls[event.site] = count + 1
                ready.append((max(time, now), len(ready), (event.site, count + 1), sends, odds))
            for model in models:
                number = passes.get(model, model.passes)
                passes[model] = number + 1
                if model.lead.value < LEAST_LEAD * step and (
                        model not in due or number > model.passes):
                    for key, at, sends in model.expect(number, max(time, now)):
                        ready.append((at, len(ready), key, sends, odds))
