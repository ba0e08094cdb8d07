"""Numbers the session's events, keeps the state that they build, and feeds the journal and the screens."""

import time
from collections.abc import AsyncIterator, Sequence
from typing import Any

from qnx_workbench.host.streams import Stream
from qnx_workbench.model.events import Event, Update, is_earlier
from qnx_workbench.model.faults import Exchange
from qnx_workbench.model.logs import LogMark
from qnx_workbench.model.onlookers import for_onlookers
from qnx_workbench.model.runs import STREAM_NAMES, OutputChunk
from qnx_workbench.model.state import SessionState
from qnx_workbench.model.streams import THREADS, StreamKind, StreamName
from qnx_workbench.model.threads import LiveView
from qnx_workbench.session.journal.writer import Journal

MAX_BACKLOG = 1000
"""A screen that is further behind gets a snapshot."""
MAX_JOURNALED_ITEMS_A_SECOND = 1000
MAX_JOURNALED_THREADS_A_SECOND = 200

_GAP_LINE = "\n[... too much in this second for the journal ...]\n"
_GAP_MARKS: dict[StreamName, Sequence[Any]] = {
    "log": [LogMark(mark="gap", text="too many lines in this second for the journal")],
    "output": [OutputChunk(stream=name, text=_GAP_LINE) for name in STREAM_NAMES],
    "console": [_GAP_LINE],
    "traffic": [
        Exchange(number=0, op="note", pid=0, request="", answer="too many in this second for the journal")
    ],
}


class Timeline:
    """The session's events in order, with the state that they build."""

    def __init__(self, journal: Journal) -> None:
        self.state = SessionState()
        self._journal = journal
        self._events: Stream[Event] = Stream(MAX_BACKLOG)
        self._samples: dict[str, tuple[int, object, float]] = {}
        self._second = 0
        self._spent: dict[tuple[str, str], int] = {}

    def publish(self, event: Event) -> None:
        self.state.apply(event)
        self._events.append([event])
        if not is_earlier(event):
            self._journal.add_event(self._events.end, event)

    async def updates(
        self, *, with_earlier: bool = False, as_onlooker: bool = False
    ) -> AsyncIterator[Update]:
        """Yields a snapshot and then each change. A screen pulls at its own pace, and delays nobody."""

        def wanted(events: Sequence[Event]) -> tuple[Event, ...]:
            shown = (event for event in events if with_earlier or not is_earlier(event))
            return tuple(map(for_onlookers, shown) if as_onlooker else shown)

        while True:
            cursor = self._events.end
            yield Update(wanted(self.state.as_events()), cursor, snapshot=True)
            while not (batch := await self._events.follow(cursor, 3600)).dropped:
                cursor = batch.cursor
                if events := wanted(batch.items):
                    yield Update(events, cursor)

    def record_items(self, kind: StreamKind[Any], key: str, items: Sequence[Any]) -> None:
        """Keeps as much of a stream as a replay needs, at a bounded cost."""
        kept = (
            self._worth_replaying(key, items[-1]) if kind is THREADS else self._within_rate(kind, key, items)
        )
        if kept:
            self._journal.add_batch(self._events.end, kind.name, key, kept)

    def _worth_replaying(self, target: str, view: LiveView) -> list[LiveView]:
        # A replay steps from event to event, so one sample between two of them is all that it can show.
        verdict = (
            [(found.kind, found.certainty, found.threads) for found in view.findings],
            view.problem is None,
            [(stack.pid, stack.tid) for stack in view.stacks],
        )
        number, last_verdict, due = self._samples.get(target, (-1, None, 0))
        now = time.monotonic()
        if verdict == last_verdict and (number == self._events.end or now < due):
            return []
        size = len(view.sample.threads) if view.sample else 0
        # A frame, or a line of source, takes no more room than a thread.
        size += sum(1 + len(frame.source or ()) for stack in view.stacks for frame in stack.frames)
        self._samples[target] = (self._events.end, verdict, now + size / MAX_JOURNALED_THREADS_A_SECOND)
        return [view]

    def _within_rate(self, kind: StreamKind[Any], key: str, items: Sequence[Any]) -> list[Any]:
        if (second := int(time.monotonic())) != self._second:
            self._second, self._spent = second, {}
        spent = self._spent.get((kind.name, key), 0)
        self._spent[kind.name, key] = spent + len(items)
        kept = list(items[: max(0, MAX_JOURNALED_ITEMS_A_SECOND - spent)])
        if spent <= MAX_JOURNALED_ITEMS_A_SECOND < spent + len(items):
            kept += _GAP_MARKS.get(kind.name, ())
        return kept
