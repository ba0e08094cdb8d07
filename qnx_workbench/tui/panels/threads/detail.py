"""What opens from a thread: its stack, and its details."""

from collections.abc import Sequence
from typing import ClassVar

from textual.content import Content

from qnx_workbench.model.crashes import ThreadStack
from qnx_workbench.model.errors import Problem, WorkbenchError
from qnx_workbench.model.results.inspection import ProcessStacks
from qnx_workbench.model.text import counted
from qnx_workbench.model.threads import Process, SystemSample, Thread
from qnx_workbench.tui.flows.targets import send_signal
from qnx_workbench.tui.keys import Section
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.text.content import Lines, cell, concat, heading, labelled, paragraph, styled, wrap
from qnx_workbench.tui.text.findings import unseen_lines
from qnx_workbench.tui.text.words import clock, explained, priority_of, size
from qnx_workbench.tui.views.sampling import Sampling
from qnx_workbench.tui.views.stacks import Stacks, StackView
from qnx_workbench.tui.views.view import Document
from qnx_workbench.waits.describe import Names
from qnx_workbench.waits.phrases import tell_wait

THREADS = Section("Threads")
DETAILS = THREADS.key(
    "details", "i", "Details", "Show arguments, memory, descriptors and state history", gives_way=True
)
SIGNAL = THREADS.key("signal", "K", "", "Send the process a signal, after confirming", "control")
_MOST_DESCRIPTORS = 500


def _names(sampling: Sampling, thread: Thread) -> Names:
    return Names(sampling.sample or SystemSample(taken_at=0, threads=(thread,)))


def _what_it_does(sampling: Sampling, thread: Thread) -> Content:
    alive, names = sampling.threads.get((thread.pid, thread.tid)), _names(sampling, thread)
    doing = tell_wait(alive, names) if alive else "has ended"
    return styled(names.thread(thread.pid, thread.tid), "bold") + styled(f" {doing}")


class ThreadStacks(StackView):
    """Shows a thread's stack, then those of its process and of the rest of its deadlock."""

    BINDINGS: ClassVar = [DETAILS, SIGNAL]

    def __init__(self, ui: ScreenState, sampling: Sampling, thread: Thread) -> None:
        super().__init__(ui, thread.name)
        self._sampling = sampling
        self._thread = thread
        self._does = _what_it_does(sampling, thread)
        self._taken_at = sampling.sample.taken_at if sampling.sample else 0
        self._known = sampling.view.stacks if sampling.view else ()
        findings = sampling.view.findings if sampling.view else ()
        self._causes = {(cause.pid, cause.tid) for finding in findings for cause in finding.threads}
        self._is_reading = ui.why_not("control") is None
        self._present([stack for stack in self._known if stack.pid == thread.pid], ())
        if self._is_reading:
            ui.start(self._read_stacks())

    def _present(self, own: Sequence[ThreadStack], unseen: Sequence[str]) -> None:
        self._unseen = unseen

        def head(width: int) -> Lines:
            return [*wrap(self._does, width, most=2), *unseen_lines(unseen, width)]

        others = [stack for stack in self._known if own and stack.pid != self._thread.pid]
        ranked = sorted([*own, *others], key=lambda stack: (stack.pid, stack.tid) not in self._causes)
        chosen = self._thread.pid, self._thread.tid
        threads = sorted(ranked, key=lambda stack: (stack.pid, stack.tid) != chosen)
        self.stacks = Stacks(head=head, threads=threads, target=self.ui.target)

    async def _read_stacks(self) -> None:
        arguments = {"target": self.ui.target, "pid": self._thread.pid, "tid": self._thread.tid}
        try:
            read = await self.ui.client.call_for(ProcessStacks, "thread_stacks", arguments)
        except WorkbenchError as error:
            read = ProcessStacks((), (f"{error.message} {error.hint}",))
        self._is_reading = False
        pages = self.ui.opened.get("threads", [])
        if any(stack.tid == self._thread.tid for stack in read.stacks):
            self._present(read.stacks, read.unseen)
        elif self in pages and not self.stacks.threads:
            why = " ".join(read.unseen) or "The thread has ended."
            pages[pages.index(self)] = ThreadDetail(self.ui, self._sampling, self._thread, f"No stack: {why}")
        self.changed()

    def status(self) -> Content:
        if self._is_reading:
            return styled("reading the stacks…", "$warning")
        return styled(f"as at {clock(self._taken_at)}", "$muted")

    def action_details(self) -> None:
        self.ui.enter("threads", ThreadDetail(self.ui, self._sampling, self._thread, unseen=self._unseen))

    def action_signal(self) -> None:
        self.ui.start(send_signal(self.ui, self._thread.pid, self._thread.name))


class ThreadDetail(Document):
    """Shows one thread in full, with its process.

    `remark` says why this stands in for its stack, and `unseen` what its stack could not see.
    """

    BINDINGS: ClassVar = [SIGNAL]

    def __init__(
        self,
        ui: ScreenState,
        sampling: Sampling,
        thread: Thread,
        remark: str = "",
        unseen: Sequence[str] = (),
    ) -> None:
        super().__init__(ui, thread.name, self._page_of)
        self._sampling = sampling
        self._thread = thread
        self._remark = remark
        self._unseen = unseen
        processes = sampling.sample.processes if sampling.sample else ()
        self._process = next((process for process in processes if process.pid == thread.pid), None)
        self._problem: Problem | None = None
        self._is_reading = ui.live
        if ui.live:
            ui.start(self._load())

    async def _load(self) -> None:
        arguments = {"target": self.ui.target, "pid": self._thread.pid}
        try:
            self._process = await self.ui.client.call_for(Process, "process_detail", arguments)
        except WorkbenchError as error:
            self._problem = error.problem
        self._is_reading = False
        self.changed()

    def action_signal(self) -> None:
        self.ui.start(send_signal(self.ui, self._thread.pid, self._thread.name))

    def _page_of(self, width: int) -> Lines:
        key = self._thread.pid, self._thread.tid
        thread = self._thread = self._sampling.threads.get(key, self._thread)
        names = _names(self._sampling, thread)
        lines = wrap(_what_it_does(self._sampling, thread), width)
        lines += paragraph(self._remark, width, "$warning") if self._remark else []
        lines += unseen_lines(self._unseen, width)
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

    def _descriptors(self, names: Names, width: int) -> Lines:
        descriptors = self._process.descriptors if self._process else None
        if self._problem:
            return [*heading("Descriptors"), *explained(self._problem, width)]
        if descriptors is None:
            return [
                *heading("Descriptors"),
                styled("Loading…" if self._is_reading else "Not seen.", "$muted"),
            ]
        lines = heading(counted(len(descriptors), "descriptor"))
        for held in descriptors[:_MOST_DESCRIPTORS]:
            server = f"  served by {names.process(held.server_pid)}" if held.server_pid else ""
            number = cell(f"{held.fd}{'s' if held.side_channel else ''}", 5, "$muted", right=True)
            lines.append(concat(number, styled(held.path or ""), styled(server, "$muted")))
        if len(descriptors) > _MOST_DESCRIPTORS:
            lines.append(styled(f"and {len(descriptors) - _MOST_DESCRIPTORS:,} more", "$muted"))
        return lines
