"""Remembers which tests of each project did not pass when they last ran, for `failed_only`. It blocks."""

import contextlib
import threading
from collections.abc import Collection, Iterable
from pathlib import Path

from qnx_workbench.host.stored import StoredFormat
from qnx_workbench.model.results.suites import CaseResult

MAX_PROJECTS = 50
MAX_NAMES = 20_000
_FORMAT = StoredFormat(
    1, lambda fields: {name: list(map(str, its)) for name, its in fields["failed"].items()}
)


class LastFailures:
    def __init__(self, session: Path) -> None:
        self._path = session / "failed-tests.json"
        self._lock = threading.Lock()

    def of(self, project: str) -> set[str] | None:
        """Returns the full names of the cases, or None if the project's tests have never run."""
        stored = _FORMAT.load(self._path) or {}
        return set(stored[project]) if project in stored else None

    def update(self, project: str, cases: Iterable[CaseResult], settled: Collection[str]) -> None:
        """Notes new verdicts. `settled` are the names that ran again or are gone, so their old ones go."""
        with self._lock, contextlib.suppress(OSError):
            stored = _FORMAT.load(self._path) or {}
            names = [name for name in stored.pop(project, ()) if name not in settled]
            stored[project] = [*(case.full_name for case in cases if case.is_bad), *names][:MAX_NAMES]
            _FORMAT.save(self._path, {"failed": dict(list(stored.items())[-MAX_PROJECTS:])})
