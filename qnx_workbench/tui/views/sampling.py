"""The selected target's latest sample, and what changed since the ones before."""

from collections import deque

from textual.content import Content

from qnx_workbench.model.errors import Problem
from qnx_workbench.model.streams import THREADS, Batch
from qnx_workbench.model.targets import TargetInfo
from qnx_workbench.model.threads import LiveView, SystemSample, Thread
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.text.content import styled
from qnx_workbench.tui.views.feed import Feed

ThreadKey = tuple[int, int]
_HISTORY_STATES = 8
_MARK_SAMPLES = 2
_MOST_DEPARTED = 200
_MOST_LOADS = 160
_MOST_SIZES = 30


class Sampling:
    """Reads the `threads` stream once, for the Threads and Targets panels and the header."""

    def __init__(self, ui: ScreenState) -> None:
        self._ui = ui
        self.feed = Feed(ui, THREADS, "threads", self._take)
        self._reset()

    def _reset(self) -> None:
        self.view: LiveView | None = None
        self.threads: dict[ThreadKey, Thread] = {}
        self._history: dict[ThreadKey, tuple[tuple[float, str], ...]] = {}
        self._marks: dict[ThreadKey, tuple[str, int]] = {}
        self.departed: tuple[Thread, ...] = ()
        self._count = 0
        self.memory: dict[int, tuple[int, ...]] = {}
        """Each process's latest sizes, oldest first."""
        self.cpu_percents: deque[float | None] = deque(maxlen=_MOST_LOADS)
        self.free_bytes: deque[float | None] = deque(maxlen=_MOST_LOADS)

    def catch_up(self) -> None:
        if self.feed.point_at(self._ui.target):
            self._reset()

    @property
    def sample(self) -> SystemSample | None:
        return self.view.sample if self.view else None

    @property
    def problem(self) -> Problem | None:
        return self.feed.problem or (self.view.problem if self.view else None)

    def link_state(self, target: TargetInfo) -> Content:
        ui = self._ui
        view = self.view if target.name == ui.target else None
        if ui.lost or not ui.live:
            return styled("unknown" if ui.lost else "saved", "$muted")
        if target.state in ("stopped", "booting"):
            return styled(target.state, "$muted" if target.state == "stopped" else "$warning")
        if self.problem if view else (target.state == "unreachable" or target.problem):
            return styled("down", "$error bold")
        is_up = view or target.state == "running" or target.ssh == "ok"
        return styled("up", "$success") if is_up else styled("idle", "$muted")

    def marks(self) -> dict[ThreadKey, str]:
        """Returns + for a new thread, - for one that has left, ~ for a new state."""
        return {key: mark for key, (mark, _) in self._marks.items()}

    def history(self, key: ThreadKey) -> tuple[tuple[float, str], ...]:
        """Returns when each of a thread's last states was first seen, or nothing if it has had only one."""
        return self._history.get(key, ())

    def _take(self, batch: Batch[LiveView]) -> None:
        if not batch.items:
            return
        before, self.view = self.sample, batch.items[-1]
        if self.sample and (before is None or self.sample.taken_at != before.taken_at or not before.taken_at):
            self._compare(self.sample, before)
            self.memory = {
                process.pid: (*self.memory.get(process.pid, ()), process.data_bytes)[-_MOST_SIZES:]
                for process in self.sample.processes
                if process.data_bytes
            }
            self.cpu_percents.append(self.view.cpu_percent)
            self.free_bytes.append(self.view.free_bytes)
        self._ui.changed("targets")

    def _compare(self, sample: SystemSample, before: SystemSample | None) -> None:
        old, self.threads = self.threads, {(thread.pid, thread.tid): thread for thread in sample.threads}
        self._count += 1
        self._marks = {key: mark for key, mark in self._marks.items() if mark[1] > self._count}
        if before is None:
            return
        until = self._count + _MARK_SAMPLES
        for key, thread in self.threads.items():
            was = old.pop(key, None)
            if was is None:
                self._marks[key] = ("+", until)
            elif was is not thread and was.state != thread.state:
                self._marks.setdefault(key, ("~", self._count + 1))
                earlier = self._history.get(key) or ((before.taken_at, was.state),)
                self._history[key] = (*earlier, (sample.taken_at, thread.state))[-_HISTORY_STATES:]
        for key in old:
            self._history.pop(key, None)
            self._marks[key] = ("-", self._count + 1)
        self.departed = tuple(old.values())[:_MOST_DEPARTED]
