"""The list of the selected target's threads, and what each waits for."""

import time
from collections.abc import Hashable, Mapping, Sequence
from typing import ClassVar

from textual.content import Content

from qnx_workbench.model.crashes import Frame
from qnx_workbench.model.diagnosis import Finding
from qnx_workbench.model.targets import LOCAL
from qnx_workbench.model.text import counted
from qnx_workbench.model.threads import LiveView, SystemSample, Thread
from qnx_workbench.tui.flows.debugging import attach
from qnx_workbench.tui.flows.targets import send_signal
from qnx_workbench.tui.keys import HOLD
from qnx_workbench.tui.panels.threads.detail import DETAILS, SIGNAL, THREADS, ThreadDetail, ThreadStacks
from qnx_workbench.tui.panels.threads.first_steps import first_steps
from qnx_workbench.tui.panels.threads.rows import (
    SORT_KEYS,
    Memory,
    ThreadRow,
    as_tree,
    in_order,
    workspace_pids,
)
from qnx_workbench.tui.panels.threads.table import ThreadTable
from qnx_workbench.tui.panels.threads.waits import wait_graph
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.text.content import BLANK, Lines, joined, on_click, styled, wrap
from qnx_workbench.tui.text.findings import code_line, finding_line, user_frame
from qnx_workbench.tui.text.words import age, explained, priority_of
from qnx_workbench.tui.views.rows import KeyedView, empty_state
from qnx_workbench.tui.views.sampling import Sampling, ThreadKey
from qnx_workbench.tui.views.view import Document, neighbour
from qnx_workbench.waits.describe import Names, describe_wait
from qnx_workbench.waits.phrases import tell_wait

_FLAGS = {
    "deadlock": "CYCLE",
    "all_blocked": "STUCK",
    "priority_inversion": "INVERSION",
    "unanswered_request": "UNANSWERED",
    "busy_loop": "SPIN",
    "descriptor_leak": "LEAK",
    "memory_leak": "GROWS",
}
_MOST_FINDING_LINES = 3
_NOTHING = SystemSample(taken_at=0, threads=())


class ThreadsView(KeyedView[ThreadRow]):
    BINDINGS: ClassVar = [
        THREADS.key(
            "inspect", "enter", "Stack", "Show the thread's stack with its source, or else its details"
        ),
        DETAILS,
        THREADS.key("blocker", "o", "Blocker", "Go to what this thread waits for"),
        THREADS.key("wait_graph", "w", "Waits", "Draw who waits for whom"),
        THREADS.key("whole_host", "H", "Host", "On local, show every process, or only the workspace's"),
        THREADS.key("sort", "s", "Sort", "Sort by the next column"),
        THREADS.key("reverse", "S", "", "Reverse the order"),
        THREADS.key("tree", "t", "", "Show a tree of processes, or a flat list"),
        THREADS.key(
            "attach", "A", "Attach", "Attach the debugger to this process", "control", gives_way=True
        ),
        SIGNAL,
        HOLD,
    ]
    can_filter = True
    highlights_whole_row = False

    def __init__(self, ui: ScreenState, sampling: Sampling) -> None:
        super().__init__(ui)
        self._sampling = sampling
        self._column, self._reverse, self._as_tree = "pid", False, True
        self._held = False
        self._whole_host = False
        self._own_pids: set[int] = set()
        self._findings: Sequence[Finding] = ()
        self._steered = False
        """Whether the person has moved the cursor. Until then, it stays on the first row."""
        self._shown: LiveView | None = None
        self._sample = _NOTHING
        self._names = Names(_NOTHING)
        self._marks: dict[ThreadKey, str] = {}
        self._memory: Memory = {}
        self._departed: tuple[Thread, ...] = ()
        self._flags: dict[ThreadKey, Content] = {}
        self._places: dict[tuple[int | None, int | None], Frame | None] = {}
        self._columns = ThreadTable((), self._names, {}, 0)
        self._ordered_for: object = None

    def identity(self, row: ThreadRow) -> Hashable:
        return row[0].pid, row[0].tid

    def catch_up(self) -> None:
        self._sampling.catch_up()
        view = self._sampling.view
        if view is None:
            self._held = self._steered = False
        if view is not self._shown and not self._held:
            self._shown, self._ordered_for = view, None
            self._sample = self._sampling.sample or _NOTHING
            self._names, self._memory = Names(self._sample), self._sampling.memory
            self._marks, self._departed = self._sampling.marks(), self._sampling.departed
            self._places = {
                (stack.pid, stack.tid): user_frame(stack) for stack in (view.stacks if view else ())
            }
        wanted = (self._column, self._reverse, self._as_tree, self._narrowed, self.filter)
        if wanted != self._ordered_for:
            self._ordered_for = wanted
            self._order()

    @property
    def _narrowed(self) -> bool:
        """Whether only the workspace's processes are shown, as on `local` until the person asks for more."""
        return self.ui.target == LOCAL and not (self._whole_host or self.filter)

    def _in_scope(self, started: list[int]) -> tuple[list[Thread], Sequence[Finding]]:
        threads = [*self._sample.threads, *self._departed]
        findings = self._shown.findings if self._shown else ()
        if not self._narrowed:
            return threads, findings
        own = workspace_pids(self._sample, findings, self.ui.workspace, started)
        # A program whose run has just ended is still to be shown as leaving.
        pids, self._own_pids = own | self._own_pids, own
        own_findings = [found for found in findings if any(cause.pid in pids for cause in found.threads)]
        return [thread for thread in threads if thread.pid in pids], own_findings

    def _order(self) -> None:
        runs = (run for run in self.ui.state.runs.values() if run.target == self.ui.target)
        started = [run.pid for run in runs if run.pid and run.state == "running"]
        threads, findings = self._in_scope(started)
        self._findings = findings
        self._flags = {}
        for finding in reversed(findings):
            sure = finding.certainty == "confirmed"
            flag = styled(
                f"{_FLAGS[finding.kind]}{'' if sure else '?'} ", "$error bold" if sure else "$warning bold"
            )
            self._flags |= {(cause.pid, cause.tid): flag for cause in finding.threads}
        if query := self.filter:
            threads = [thread for thread in threads if query.matches(self._text_of(thread))]
        if self._as_tree:
            first = [named.pid for finding in findings for named in (*finding.threads, *finding.waiting)]
            parents = {process.pid: process.ppid for process in self._sample.processes}
            self.set_rows(
                as_tree(threads, parents, first + started, self._column, self._reverse, self._memory)
            )
        else:
            threads = in_order(threads, self._column, self._reverse, self._memory)
            self.set_rows([(thread, "") for thread in threads])

    def set_rows(self, rows: Sequence[ThreadRow]) -> None:
        if self._steered:
            super().set_rows(rows)
        else:
            self.rows, self.cursor = rows, 0

    def go_to(self, index: int) -> None:
        self._steered = True
        super().go_to(index)

    def filter_by(self, text: str) -> None:
        super().filter_by(text)
        self._steered = self._steered and not text

    def _text_of(self, thread: Thread) -> str:
        wait = describe_wait(thread, self._names)
        return f"{thread.pid} {thread.name} {thread.thread_name or ''} {thread.tid} {thread.state} {wait}"

    def _table(self, width: int) -> ThreadTable:
        if self._columns.rows is not self.rows or self._columns.width != width:
            self._columns = ThreadTable(self.rows, self._names, self._memory, width)
        return self._columns

    def above(self, width: int, height: int) -> Lines:
        if self._sample is _NOTHING:
            return []
        lines: Lines = []
        if problem := self._sampling.problem:
            lines += wrap(
                styled(problem.message, "$error") + styled(f" {problem.hint or ''}", "$muted"), width, most=2
            )
        if self._narrowed and not self.rows:
            return lines
        if (findings := self._findings[:2]) and height > 5:
            room = max(1, min(_MOST_FINDING_LINES, height // 5 // len(findings)))
            for finding in findings:
                lines += wrap(on_click(finding_line(finding), "wait_graph"), width, 1, most=room)
        return [*lines, self._table(width - 2).titles(self._column, self._reverse)]

    def row(self, index: int, width: int) -> Lines:
        thread = self.rows[index][0]
        key = thread.pid, thread.tid
        line = self._table(width).line(
            self.rows[index], mark := self._marks.get(key, " "), self._flags.get(key, BLANK)
        )
        if mark == "-" or self._sampling.problem:
            return [line.stylize("$muted")]
        frame = self._places.get(key)
        return [line, styled("      ↳ ", "$muted") + code_line(frame)] if frame else [line]

    def selection(self) -> str | None:
        if not (row := self.current):
            return None
        thread = row[0]
        who, frame = self._names.thread(thread.pid, thread.tid), self._places.get((thread.pid, thread.tid))
        place = f", at {code_line(frame).plain}" if frame else ""
        return (
            f"{who}, priority {priority_of(thread)}, {thread.state}: {tell_wait(thread, self._names)}{place}"
        )

    def ticks(self) -> bool:
        return self._sampling.problem is not None

    def status(self) -> Content:
        if self._sample is _NOTHING or not self._shown:
            return BLANK
        if self._sampling.problem:
            latest = self._sampling.sample or self._sample
            return styled(f"STALE {age(time.time() - latest.taken_at)} old", "$error bold")
        if self._held:
            return styled("HELD", "$warning bold")
        if not self.ui.live or self._shown.period_s is None:
            return styled("SAVED", "$muted")
        return styled(f"LIVE {self._shown.period_s:.2g} s", "$success")

    def note(self) -> Content:
        if self._sample is _NOTHING:
            return BLANK
        total = len(self._sample.threads)
        count = styled(counted(total, "thread"), "$muted")
        if self.filter:
            count = styled(f"/{self.filter.text}", "$accent") + styled(
                f"  {len(self.rows):,} of {total:,}", "$muted"
            )
        elif self._narrowed:
            # Without the host's total, which changes with every sample.
            own = f"{counted(len(self.rows), 'thread')} of this workspace, " if self.rows else ""
            count = styled(f"{own}{self.ui.key('whole_host')} for all", "$muted", "whole_host")
        unseen = f"not all seen ({self.ui.key('wait_graph')})" if self._sample.unseen else ""
        return joined([styled(unseen, "$warning", "wait_graph"), count])

    def badge(self) -> Content:
        return styled(f"!{len(self._findings)}", "$error bold") if self._findings else BLANK

    def empty(self, width: int) -> Lines:
        if self.filter and self._sample.threads:
            return empty_state(width, f"No thread matches /{self.filter.text}.", "Esc clears the filter.")
        if problem := self._sampling.problem:
            return [] if self._sample.threads else explained(problem, width)
        if self._narrowed and (self._sample.threads or self.ui.live):
            return self._nothing_runs(width)
        if self._sampling.feed.answered and not self.ui.live:
            return empty_state(width, f"No threads were recorded for {self.ui.target}.")
        return empty_state(
            width, f"Reading the threads of {self.ui.target}…" if self.ui.target else "Loading…"
        )

    def _nothing_runs(self, width: int) -> Lines:
        if not self.ui.live:
            return empty_state(width, "None of the workspace's programs was running.")
        state = "None of this workspace's programs is running." if self._sample.threads else "Looking…"
        return first_steps(self.ui, state, width, self.size.height)

    def conditions(self) -> Mapping[str, object]:
        has_sample = self._sample is not _NOTHING
        return {
            **dict.fromkeys(
                ("inspect", "details", "blocker", "attach", "signal", "sort", "reverse", "tree", "hold"),
                bool(self.rows),
            ),
            "wait_graph": has_sample,
            "whole_host": has_sample and self.ui.target == LOCAL,
        }

    def _open(self, kind: type[ThreadStacks | ThreadDetail]) -> None:
        if row := self.current:
            self._steered = True
            self.ui.tell_selection(self.selection() or "", self.ui.target)
            self.ui.enter("threads", kind(self.ui, self._sampling, row[0]))

    def action_inspect(self) -> None:
        has_stack = self.current and self.identity(self.current) in self._places
        self._open(ThreadStacks if has_stack or not self.ui.why_not("control") else ThreadDetail)

    def action_details(self) -> None:
        self._open(ThreadDetail)

    def action_attach(self) -> None:
        if row := self.current:
            self.ui.start(attach(self.ui, row[0].pid, row[0].name))

    def action_signal(self) -> None:
        if row := self.current:
            self.ui.start(send_signal(self.ui, row[0].pid, row[0].name))

    def action_blocker(self) -> None:
        if not (awaited := self.current and self.current[0].waits_for):
            self.ui.say("This thread waits for no other thread or process.")
            return
        found = (
            one for one in self._sample.threads if one.pid == awaited.pid and awaited.tid in (None, one.tid)
        )
        if not (blocker := next(found, None)):
            self.ui.say(f"{self._names.process(awaited.pid)} is not in this listing.", "warning")
        elif not self.select((blocker.pid, blocker.tid)):
            self.filter_by("")
            self._whole_host |= self.ui.target == LOCAL and blocker.pid not in self._own_pids
            self.catch_up()
            self.select((blocker.pid, blocker.tid))

    def action_wait_graph(self) -> None:
        def page(width: int) -> Lines:
            return wait_graph(
                self._sampling, list(self._findings), self._own_pids if self._narrowed else None, width
            )

        self._held = False
        self.ui.enter("threads", Document(self.ui, "Waits", page))

    def action_sort_by(self, column: str) -> None:
        self._reverse = column == self._column and not self._reverse
        self._column, self._steered = column, False

    def action_sort(self) -> None:
        self.action_sort_by(neighbour(list(SORT_KEYS), self._column, 1))

    def action_reverse(self) -> None:
        self.action_sort_by(self._column)

    def action_hold(self) -> None:
        self._held = not self._held

    def action_whole_host(self) -> None:
        self._whole_host = not self._whole_host

    def action_tree(self) -> None:
        self._as_tree = not self._as_tree
