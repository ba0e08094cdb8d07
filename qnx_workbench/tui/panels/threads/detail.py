"""What opens from Threads: one thread in full, and the wait graph."""

from collections import defaultdict
from collections.abc import Collection

from qnx_workbench.model.errors import Problem, WorkbenchError
from qnx_workbench.model.text import counted
from qnx_workbench.model.threads import OWNER_HIDDEN, Process, SystemSample, Thread
from qnx_workbench.tui.flows.targets import send_signal
from qnx_workbench.tui.kit.lines import Line, Span, cell, heading, labelled, paragraph, wrap
from qnx_workbench.tui.kit.view import Handler
from qnx_workbench.tui.kit.words import clock, explained, size
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.views.sampling import Sampling
from qnx_workbench.tui.views.view import Document
from qnx_workbench.waits.describe import Names
from qnx_workbench.waits.drawing import MAX_DRAWN_FINDINGS, draw_findings
from qnx_workbench.waits.phrases import tell_wait
from qnx_workbench.waits.unseen import awaiting_unknown_owners

STATE_STYLES = {
    "RUNNING": "ok bold", "READY": "ok", "MUTEX": "warning", OWNER_HIDDEN: "warning", "JOIN": "special",
    "SEND": "warning", "REPLY": "info", "SEM": "special", "STOPPED": "error", "DEAD": "error",
}  # fmt: skip
_POLICY_LETTERS = {"FIFO": "f", "RR": "r", "OTHER": "o", "SPORADIC": "s"}
_MOST_AWAITED = 40
_MOST_WAITERS = 8
_MOST_DESCRIPTORS = 500


def priority_of(thread: Thread) -> str:
    """Returns the priority and its policy's letter, as pidin writes them."""
    policy = thread.policy or ""
    return "" if thread.priority is None else f"{thread.priority}{_POLICY_LETTERS.get(policy, policy)}"


class ThreadDetail(Document):
    """Shows one thread in full, with its process."""

    def __init__(self, ui: ScreenState, sampling: Sampling, thread: Thread) -> None:
        super().__init__(ui, thread.name, self._page_of)
        self._sampling = sampling
        self._thread = thread
        processes = sampling.sample.processes if sampling.sample else ()
        self._process = next((process for process in processes if process.pid == thread.pid), None)
        self._problem: Problem | None = None
        self._loading = ui.live
        if ui.live:
            ui.start(self._load())

    async def _load(self) -> None:
        arguments = {"target": self.ui.target, "pid": self._thread.pid}
        try:
            self._process = await self.ui.client.call_for(Process, "process_detail", arguments)
        except WorkbenchError as error:
            self._problem = error.problem
        self._loading = False
        self.ui.changed("threads")

    def actions(self) -> dict[str, Handler]:
        thread = self._thread
        return {"signal": lambda: send_signal(self.ui, thread.pid, thread.name)} | super().actions()

    def _page_of(self, width: int) -> list[Line]:
        key = self._thread.pid, self._thread.tid
        alive = self._sampling.threads.get(key)
        thread = self._thread = alive or self._thread
        names = Names(self._sampling.sample or SystemSample(taken_at=0, threads=(thread,)))
        doing = tell_wait(thread, names) if alive else "has ended"
        lines = wrap([Span(names.thread(*key), "bold"), Span(f" {doing}")], width)
        history = " → ".join(f"{state} ({clock(at)})" for at, state in self._sampling.history(key))
        load = None if thread.cpu_percent is None else f"{thread.cpu_percent:.1f}%"
        facts: list[tuple[str, object]] = [("priority", priority_of(thread)), ("cpu", load)]
        facts.append(("history", history or f"{thread.state} in every sample so far"))
        if process := self._process:
            sizes = (("code", size(process.code_bytes)), ("data", size(process.data_bytes)))
            facts += [("program", process.path), ("arguments", process.args)]
            facts += [("parent", names.process(process.ppid) if process.ppid else None), ("uid", process.uid)]
            facts.append(("memory", ", ".join(f"{amount} {kind}" for kind, amount in sizes if amount)))
        return [*lines, *labelled(facts, width), *self._descriptors(names, width)]

    def _descriptors(self, names: Names, width: int) -> list[Line]:
        descriptors = self._process.descriptors if self._process else None
        if self._problem:
            return [*heading("Descriptors"), *explained(self._problem, width)]
        if descriptors is None:
            return [*heading("Descriptors"), [Span("Loading…" if self._loading else "Not seen.", "muted")]]
        lines = heading(counted(len(descriptors), "descriptor"))
        for held in descriptors[:_MOST_DESCRIPTORS]:
            server = f"  served by {names.process(held.server_pid)}" if held.server_pid else ""
            number = f"{held.fd}{'s' if held.side_channel else ''}"
            lines.append([cell(number, 5, "muted", right=True), Span(held.path or ""), Span(server, "muted")])
        if len(descriptors) > _MOST_DESCRIPTORS:
            lines.append([Span(f"and {len(descriptors) - _MOST_DESCRIPTORS:,} more", "muted")])
        return lines


def wait_graph(sampling: Sampling, pids: Collection[int] | None, width: int) -> list[Line]:
    """Draws the findings, and then who waits for whom. `pids` limits only the second part."""
    if not (sampling.view and (sample := sampling.sample)):
        return [[Span("There is no sample yet.", "muted")]]
    lines: list[Line] = []
    drawn = iter(sampling.view.findings[:MAX_DRAWN_FINDINGS])
    for text in draw_findings(sampling.view.findings, sample):
        if text.startswith(" "):
            lines += wrap([Span(text)], width, 8)
        else:
            is_sure = (finding := next(drawn, None)) and finding.certainty == "confirmed"
            lines += [[]] if lines else []
            lines.append([Span(f" {text} ", "error badge" if is_sure else "warning badge")])
    if not lines and awaiting_unknown_owners(sample.threads, Names(sample)):
        text = "A deadlock cannot be ruled out: threads wait for locks whose owners are not shown."
        lines = paragraph(text, width, "warning")
    elif not lines:
        where = "among the threads that could be seen" if sample.unseen else "in the latest samples"
        lines = paragraph(f"No deadlock, inversion, busy loop or leak {where}.", width, "ok")
    for unseen in sample.unseen:
        lines += wrap([Span("Not seen: ", "warning"), Span(unseen, "muted")], width, 2)
    return lines + _waiters(sample, pids, width)


def _waiters(sample: SystemSample, pids: Collection[int] | None, width: int) -> list[Line]:
    names = Names(sample)
    behind: dict[tuple[int, int | None], list[Thread]] = defaultdict(list)
    for thread in sample.threads:
        if thread.waits_for and (pids is None or thread.pid in pids):
            behind[thread.waits_for.pid, thread.waits_for.tid].append(thread)
    lines = heading("Who waits for whom") if behind else []
    for (pid, tid), waiters in sorted(behind.items(), key=lambda pair: -len(pair[1]))[:_MOST_AWAITED]:
        lines.append([Span(names.process(pid) if tid is None else names.thread(pid, tid), "bold")])
        for waiter in waiters[:_MOST_WAITERS]:
            state = cell(waiter.state, 6, STATE_STYLES.get(waiter.state, ""))
            branch = Span(" └◀ " if waiter is waiters[-1] else " ├◀ ", "muted")
            lines += wrap([branch, state, Span(names.thread(waiter.pid, waiter.tid, within=pid))], width, 11)
        if len(waiters) > _MOST_WAITERS:
            lines.append([Span(f" └◀ and {len(waiters) - _MOST_WAITERS:,} more", "muted")])
    if len(behind) > _MOST_AWAITED:
        lines.append([Span(f"and {len(behind) - _MOST_AWAITED:,} more that are waited for", "muted")])
    return lines
