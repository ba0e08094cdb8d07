"""The Threads panel: every thread of the selected target, and what it waits for."""

import time
from collections.abc import Hashable, Sequence
from functools import partial

from qnx_workbench.model.diagnosis import Finding
from qnx_workbench.model.targets import LOCAL
from qnx_workbench.model.text import counted
from qnx_workbench.model.threads import LiveView, SystemSample, Thread
from qnx_workbench.tui.flows.targets import send_signal
from qnx_workbench.tui.kit.lines import Line, Span, cell, joined, restyle, wrap
from qnx_workbench.tui.kit.view import Handler, neighbour
from qnx_workbench.tui.kit.words import age, explained
from qnx_workbench.tui.panels.threads.detail import STATE_STYLES, ThreadDetail, priority_of, wait_graph
from qnx_workbench.tui.panels.threads.rows import SORT_KEYS, ThreadRow, as_tree, workspace_pids
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.views.findings import finding_line
from qnx_workbench.tui.views.sampling import Sampling, ThreadKey
from qnx_workbench.tui.views.view import Document, KeyedView
from qnx_workbench.waits.describe import Names, describe_wait
from qnx_workbench.waits.phrases import tell_wait

_MARK_STYLES = {"+": "ok bold", "-": "error", "~": "muted"}
_FLAGS = {
    "deadlock": "CYCLE",
    "all_blocked": "STUCK",
    "priority_inversion": "INVERSION",
    "unanswered_request": "UNANSWERED",
    "busy_loop": "SPIN",
    "descriptor_leak": "LEAK",
}
_MOST_FINDING_LINES = 3
_NOTHING = SystemSample(taken_at=0, threads=())


class ThreadsView(KeyedView[ThreadRow]):
    """Lists the selected target's threads, and flags those in a finding."""

    def __init__(self, ui: ScreenState, sampling: Sampling) -> None:
        super().__init__(ui)
        self._sampling = sampling
        self._column, self._reverse, self._tree = "pid", False, True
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
        self._departed: tuple[Thread, ...] = ()
        self._flags: dict[ThreadKey, Span] = {}
        self._digits = 3, 3
        self._ordered_for: object = None

    def key_of(self, row: ThreadRow) -> Hashable:
        return row[0].pid, row[0].tid

    def update(self) -> None:
        self._sampling.update()
        view = self._sampling.view
        if view is None:
            self._held = self._steered = False
        if view is not self._shown and not self._held:
            self._shown, self._ordered_for = view, None
            self._sample = self._sampling.sample or _NOTHING
            self._names = Names(self._sample)
            self._marks, self._departed = self._sampling.marks(), self._sampling.departed
        wanted = (self._column, self._reverse, self._tree, self._narrowed, self.query)
        if wanted != self._ordered_for:
            self._ordered_for = wanted
            self._order()

    @property
    def _narrowed(self) -> bool:
        """Whether only the workspace's processes are shown, as on `local` until the person asks for more."""
        return self.ui.target == LOCAL and not (self._whole_host or self.query)

    def _in_scope(self, started: list[int]) -> tuple[list[Thread], Sequence[Finding]]:
        threads = [*self._sample.threads, *self._departed]
        findings = self._shown.findings if self._shown else ()
        if not (self._narrowed and self.ui.welcome):
            return threads, findings
        own = workspace_pids(self._sample, findings, self.ui.welcome.workspace, started)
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
            word = _FLAGS[finding.kind] + ("" if sure else "?")
            flag = Span(f"{word} ", "error bold" if sure else "warning bold")
            self._flags |= {(cause.pid, cause.tid): flag for cause in finding.threads}
        pid_digits = len(str(max((thread.pid for thread in threads), default=0)))
        tid_digits = len(str(max((thread.tid for thread in threads), default=0)))
        self._digits = max(4, pid_digits), max(3, tid_digits)
        if query := self.query:
            threads = [thread for thread in threads if query.matches(self._text_of(thread))]
        if self._tree:
            first = [named.pid for finding in findings for named in (*finding.threads, *finding.waiting)]
            parents = {process.pid: process.ppid for process in self._sample.processes}
            self.set_rows(as_tree(threads, parents, first + started, self._column, self._reverse))
        else:
            threads.sort(key=SORT_KEYS[self._column], reverse=self._reverse)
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

    def _columns(self, width: int) -> tuple[int, int, int, int, int]:
        """Returns the widths of PID, NAME, TID, PRIO and CPU. PRIO gives way on a narrow screen."""
        pid, tid = self._digits
        return pid, max(14, min(32, (width - pid - tid - 29) * 2 // 5)), tid, 4 if width > 62 else 0, 5

    def above(self, width: int, height: int) -> list[Line]:
        if self._sample is _NOTHING:
            return []
        lines: list[Line] = []
        if problem := self._sampling.problem:
            said = [Span(problem.message, "error"), Span(f" {problem.hint or ''}", "muted")]
            lines += wrap(said, width)[:2]
        if self._narrowed and not self.rows:
            return lines
        if (findings := self._findings[:2]) and height > 5:
            room = max(1, min(_MOST_FINDING_LINES, height // 4 // len(findings)))
            for finding in findings:
                line = [span._replace(action="wait_graph") for span in finding_line(finding)]
                lines += wrap(line, width, 1, most=room) if room > 1 else [line]
        pid, name, tid, priority, cpu = self._columns(width - 2)

        def title(text: str, column: str, size: int, right: bool = False) -> Span:
            current = column == self._column
            text += ("▴" if self._reverse else "▾") if current else ""
            style = "accent bold" if current else "muted bold"
            return cell(text, size, style, right=right)._replace(action=f"sort_{column}")

        titles = [title("PID", "pid", pid, True), title("NAME", "name", name)]
        titles += [cell("TID", tid, "muted bold", right=True)]
        titles += [title("PRI", "priority", priority, True)] if priority else []
        titles += [title("STATE", "state", 11), title("CPU%", "cpu", cpu, True)]
        last = title("BLOCKED ON", "blocked", 11)
        return [*lines, [Span("   "), *titles, last._replace(text=last.text.rstrip())]]

    def row(self, index: int, width: int) -> list[Line]:
        thread, branch = self.rows[index]
        key = thread.pid, thread.tid
        pid, name, tid, priority, cpu = self._columns(width)
        mark, flag = self._marks.get(key, " "), self._flags.get(key)
        own_name = thread.thread_name if thread.thread_name != thread.name else None
        if branch is None:
            label = cell(f"  · {own_name or ''}", name, "muted")
        else:
            label = cell(f"{branch}{thread.name}" + (f":{own_name}" if own_name else ""), name, "bold")
        load = None if thread.cpu_percent is None else f"{thread.cpu_percent:.1f}"
        line = [
            Span(mark, _MARK_STYLES.get(mark, "")),
            cell(thread.pid, pid, "muted", right=True),
            label,
            cell(thread.tid, tid, "muted", right=True),
            *([cell(priority_of(thread), priority, right=True)] if priority else []),
            cell("ended" if mark == "-" else thread.state, 11, STATE_STYLES.get(thread.state, "muted")),
            cell(load, cpu, "warning" if (thread.cpu_percent or 0) >= 1 else "muted", right=True),
            *([flag] if flag else []),
            Span(describe_wait(thread, self._names), "" if thread.waits_for else "muted"),
        ]
        return [restyle(line, "muted") if mark == "-" or self._sampling.problem else line]

    def selection(self) -> str | None:
        if not (row := self.current):
            return None
        thread = row[0]
        who = self._names.thread(thread.pid, thread.tid)
        return f"{who}, priority {priority_of(thread)}, {thread.state}: {tell_wait(thread, self._names)}"

    def ticks(self) -> bool:
        return self._sampling.problem is not None

    def status(self) -> Line:
        if self._sample is _NOTHING or not self._shown:
            return []
        if self._sampling.problem:
            latest = self._sampling.sample or self._sample
            return [Span(f"STALE {age(time.time() - latest.taken_at)} old", "error bold")]
        if self._held:
            return [Span("HELD", "warning bold")]
        if not self.ui.live or self._shown.period_s is None:
            return [Span("SAVED", "muted")]
        return [Span(f"LIVE {self._shown.period_s:.2g} s", "ok")]

    def note(self) -> Line:
        if self._sample is _NOTHING:
            return []
        total = len(self._sample.threads)
        count = [Span(counted(total, "thread"), "muted")]
        if self.query:
            count = [Span(f"/{self.query.text}", "accent"), Span(f"  {len(self.rows):,} of {total:,}")]
        elif self._narrowed:
            text = f"{len(self.rows):,} of {counted(total, 'thread')}, {self.ui.key('whole_host')} for all"
            count = [Span(text, "muted", "whole_host")]
        unseen = Span(f"not all seen ({self.ui.key('wait_graph')})", "warning", "wait_graph")
        return joined([[unseen] if self._sample.unseen else [], count])

    def badge(self) -> Line:
        return [Span(f"!{len(self._findings)}", "error bold")] if self._findings else []

    def empty(self, width: int) -> list[Line]:
        if self.query and self._sample.threads:
            return self.say_empty(width, f"No thread matches /{self.query.text}.", "Esc clears the filter.")
        if problem := self._sampling.problem:
            return [] if self._sample.threads else explained(problem, width)
        if self._narrowed and (self._sample.threads or self.ui.live):
            return self._nothing_runs(width)
        if self._sampling.feed.answered and not self.ui.live:
            return self.say_empty(width, f"No threads were recorded for {self.ui.target}.")
        state = f"Reading the threads of {self.ui.target}…" if self.ui.target else "Loading…"
        return self.say_empty(width, state)

    def _nothing_runs(self, width: int) -> list[Line]:
        if not self.ui.live:
            return self.say_empty(width, "None of the workspace's programs was running.")
        key = self.ui.key
        steps = [
            (key("run"), "Build and run one, and watch its threads here"),
            (f"1 {key('add_board')}", "Add a QNX board, and see all of its threads"),
            (f"1 {key('new_machine')}", "Boot a virtual target"),
        ]
        steps = [] if self.ui.why_not("control") else steps
        steps.append((key("whole_host"), "Show every process of this Linux host"))
        lines = [[Span("  "), cell(keys, 4, "accent bold"), Span(text, "muted")] for keys, text in steps]
        state = "None of this workspace's programs is running." if self._sample.threads else "Looking…"
        return [*self.say_empty(width, state), [], *lines]

    def _go_to_blocker(self, thread: Thread) -> None:
        if not (awaited := thread.waits_for):
            self.ui.say("This thread waits for no other thread or process.")
            return
        found = (
            thread
            for thread in self._sample.threads
            if thread.pid == awaited.pid and awaited.tid in (None, thread.tid)
        )
        if blocker := next(found, None):
            if not self.select((blocker.pid, blocker.tid)):
                self.filter_by("")
                self._whole_host |= self.ui.target == LOCAL and blocker.pid not in self._own_pids
                self.update()
                self.select((blocker.pid, blocker.tid))
        else:
            self.ui.say(f"{self._names.process(awaited.pid)} is not in this listing.", "warning")

    def _inspect(self, thread: Thread) -> None:
        self._steered = True
        self.ui.tell_selection(self.selection() or "", self.ui.target)
        self.ui.enter("threads", ThreadDetail(self.ui, self._sampling, thread))

    def _draw_waits(self) -> None:
        def page(width: int) -> list[Line]:
            return wait_graph(self._sampling, self._own_pids if self._narrowed else None, width)

        self.ui.enter("threads", Document(self.ui, "Waits", page))

    def _sort_by(self, column: str) -> None:
        self._reverse = column == self._column and not self._reverse
        self._column, self._steered = column, False

    def _next_column(self) -> None:
        self._sort_by(neighbour(list(SORT_KEYS), self._column, 1))

    def _toggle_hold(self) -> None:
        self._held = not self._held

    def _toggle_whole_host(self) -> None:
        self._whole_host = not self._whole_host

    def _toggle_tree(self) -> None:
        self._tree = not self._tree

    def actions(self) -> dict[str, Handler]:
        if self._sample is _NOTHING:
            return self.filter_actions()
        actions: dict[str, Handler] = {}
        if row := self.current:
            actions = {
                "inspect": lambda: self._inspect(row[0]),
                "blocker": lambda: self._go_to_blocker(row[0]),
                "signal": lambda: send_signal(self.ui, row[0].pid, row[0].name),
            }
        if self.ui.target == LOCAL:
            actions["whole_host"] = self._toggle_whole_host
        actions |= {"wait_graph": self._draw_waits, **self.filter_actions(), "hold": self._toggle_hold}
        actions |= {"sort": self._next_column, "reverse": lambda: self._sort_by(self._column)}
        actions |= {f"sort_{column}": partial(self._sort_by, column) for column in SORT_KEYS}
        return actions | {"tree": self._toggle_tree} | super().actions()
