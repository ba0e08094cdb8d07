"""Bulk data, which screens read by cursor and not one event at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

from qnx_workbench.model.faults import Exchange
from qnx_workbench.model.logs import LogEntry, LogMark
from qnx_workbench.model.runs import OutputChunk
from qnx_workbench.model.threads import LiveView

T = TypeVar("T")
StreamName = Literal["threads", "log", "output", "console", "traffic"]


@dataclass(frozen=True)
class StreamKind(Generic[T]):
    name: StreamName
    item_type: Any
    capacity: int
    """How many items stay in memory."""


# The key of these three is a target's name.
THREADS: StreamKind[LiveView] = StreamKind("threads", LiveView, 1)
LOG: StreamKind[LogEntry | LogMark] = StreamKind("log", LogEntry | LogMark, 100_000)
CONSOLE: StreamKind[str] = StreamKind("console", str, 4096)
OUTPUT: StreamKind[OutputChunk] = StreamKind("output", OutputChunk, 4096)
TRAFFIC: StreamKind[Exchange] = StreamKind("traffic", Exchange, 10_000)

_KINDS: tuple[StreamKind[Any], ...] = (THREADS, LOG, CONSOLE, OUTPUT, TRAFFIC)
STREAM_KINDS = {kind.name: kind for kind in _KINDS}


@dataclass(frozen=True)
class Batch(Generic[T]):
    """Items of a stream. `cursor` is where to read next; `dropped` counts those that were already gone."""

    items: Sequence[T]
    cursor: int
    dropped: int = 0
    end: int | None = None
    """For a saved log, which is read at any cursor and never held: its length so far."""
