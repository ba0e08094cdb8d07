"""The streams of a run that stands in for a local program, which native/runner/runs/exact.h describes."""

from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from qnx_workbench.targets.runner.frames import RunnerFrame

EXACT_EVENTS = frozenset({"output", "fed", "shut"})
EXACT_ORDERS = frozenset({"input", "shown", "shut", "signal"})


@dataclass
class ExactStreams:
    order: Callable[[RunnerFrame], Awaitable[None]]
    events: deque[RunnerFrame] = field(default_factory=deque)
    """Those not yet passed on. The runner sends at most 3 MB of output that no `shown` has confirmed."""
    input_read: int = 0
    """How much of its input the program took. It is known once the run has ended."""
