"""Whether a program is still printing: the one sign of progress that can be seen from outside."""

import time
from collections import deque

from qnx_workbench.model.runs import OutputName
from qnx_workbench.runs.live import Run

_RECENT_LINES = 12
_RECENT_CHARACTERS = 4096


class OutputActivity:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._sizes = dict.fromkeys(run.output, 0)
        self._grew_at: deque[float] = deque(maxlen=3)
        self._looked_at = 0.0
        self._growing: list[OutputName] = []

    def look(self) -> None:
        self._looked_at = time.monotonic()
        sizes = {name: copy.size for name, copy in self._run.output.items()}
        if growing := [name for name in sizes if sizes[name] > self._sizes[name]]:
            self._sizes, self._growing = sizes, growing
            self._grew_at.append(self._looked_at)

    def is_printing(self) -> bool:
        """Whether, at the last look, it had kept up its pace and was not repeating itself."""
        if len(self._grew_at) < 3:
            return False
        first, _, last = self._grew_at
        streams = (copy for name, copy in self._run.output.items() if name in self._growing)
        return self._looked_at - last < last - first and not all(_repeats(copy.end_text) for copy in streams)


def _repeats(text: str) -> bool:
    """Whether the last lines have each been printed just before, as "waiting..." is by a loop that polls."""
    lines = text[-_RECENT_CHARACTERS:].splitlines()[-_RECENT_LINES:]
    return len(lines) > 2 and all(lines.count(line) > 1 for line in lines[-2:])
