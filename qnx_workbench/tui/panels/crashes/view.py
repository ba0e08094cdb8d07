"""The Crashes panel: one crash at a time, as a tree of threads, frames and variables."""

from collections.abc import AsyncIterator, Hashable
from pathlib import Path

from qnx_workbench.crashes.markdown import as_markdown
from qnx_workbench.model.crashes import Frame, ThreadStack
from qnx_workbench.model.events import CrashDetected
from qnx_workbench.model.state import SessionState
from qnx_workbench.model.text import counted, sanitise
from qnx_workbench.tui.dialogs.picker import Option, Picker
from qnx_workbench.tui.dialogs.simple import Prompt
from qnx_workbench.tui.flows.host import edit
from qnx_workbench.tui.kit.lines import Line, Span, at_most, joined, paragraph, plain, wrap
from qnx_workbench.tui.kit.view import Handler
from qnx_workbench.tui.kit.words import clock, explained, program_name
from qnx_workbench.tui.panels.crashes.tree import CrashTree, Node
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.views.findings import frame_line, source_excerpt, source_line, thread_title
from qnx_workbench.tui.views.view import KeyedView

_MOST_VALUE_LINES = 6
_ROWS_ABOVE_THE_FAULT = 3


def grouped(state: SessionState) -> list[list[CrashDetected]]:
    """Returns the crashes with their repeats, the group with the latest crash first."""
    groups: dict[object, list[CrashDetected]] = {}
    for crash in reversed(state.crashes.values()):
        signature = crash.report.signature if crash.report else None
        groups.setdefault((crash.target, signature) if signature else crash.id, []).append(crash)
    return list(groups.values())


class CrashesView(KeyedView[Node]):
    """Shows one crash's threads, frames and variables, and reads more on request."""

    highlights_whole_row = False

    def __init__(self, ui: ScreenState) -> None:
        super().__init__(ui)
        self._crash: CrashDetected | None = None
        self._tree: CrashTree | None = None
        self._seen: set[str] = set()
        self._context = 2

    def key_of(self, row: Node) -> Hashable:
        return row.key

    def update(self) -> None:
        crash = self.ui.state.crashes.get(self.ui.crash_id or "")
        if crash is not self._crash:
            self._crash = crash
            self._tree = CrashTree(self.ui, crash.target, crash.report) if crash and crash.report else None
            self.rows, self.cursor = self._tree.nodes() if self._tree else [], 0
            self.scroll_to_cursor()
            if self._tree and self.select(self._tree.first_key) and self.cursor > _ROWS_ABOVE_THE_FAULT:
                # Under a long run of library frames, its source and locals would be out of sight.
                self.scroll_to_cursor()

    def _rebuild(self) -> None:
        self.set_rows(self._tree.nodes() if self._tree else [])
        self.ui.changed("crashes")

    def draw(self, width: int, height: int, focused: bool) -> list[Line]:
        self._seen = (self._seen | {self.ui.crash_id or ""}) & self.ui.state.crashes.keys()
        self._context = 1 if height < 20 else 2 if height < 36 else 4
        return super().draw(width, height, focused)

    def above(self, width: int, height: int) -> list[Line]:
        if not (crash := self._crash):
            return []
        report = crash.report
        repeats = next(len(group) for group in grouped(self.ui.state) if crash in group)
        head = [
            Span(f" {report.signal_name or 'CORE'} " if report else " NO REPORT ", "error badge"),
            Span(f" {program_name(crash.program)}", "bold"),
            Span(f" x{repeats}" if repeats > 1 else "", "warning bold"),
            Span((f" on {crash.target}" if crash.target else "") + f"  {clock(crash.at)}", "muted"),
        ]
        if report is None:
            return [head]
        return [head, *at_most(paragraph(report.summary, width), max(2, height // 4), width)]

    def row(self, index: int, width: int) -> list[Line]:
        node = self.rows[index]
        if node.frame is None:
            faulted = [Span("  faulted", "error bold")] if node.thread.faulting else []
            return [[Span(thread_title(node.thread), "accent bold"), *faulted]]
        fold = Span("  " * node.depth + ("▾ " if node.opened else "▸ " if node.can_open else "  "), "muted")
        if value := node.value:
            shown = Span(value.error, "error") if value.error else Span(value.value or "?")
            kind = Span(f"  {value.type}" if value.type else "", "muted")
            line = [fold, Span(value.name or value.expression, "special"), Span(" = ", "muted"), shown, kind]
            indent = 2 * node.depth + 4
            return wrap(line, width, indent)[:_MOST_VALUE_LINES] if index == self.cursor else [line]
        lines = [[fold, *frame_line(node.frame)]]
        if node.opened:
            lines += source_excerpt(node.frame, self._context, width)
        if folded := node.frame.folded:
            lines.append([Span(f"  ⋮ {counted(folded, 'frame')} of recursion folded", "muted italic")])
        return lines

    def _unseen(self) -> int:
        return len(self.ui.state.crashes.keys() - self._seen)

    def status(self) -> Line:
        groups = len(grouped(self.ui.state))
        new = [Span(f"{self._unseen()} new", "error bold", "choose_crash")] if self._unseen() else []
        return joined([new, [Span(f"{groups} kinds", "muted", "choose_crash")] if groups > 1 else []])

    def badge(self) -> Line:
        return [Span(f"!{self._unseen()}", "error bold")] if self._unseen() else []

    def note(self) -> Line:
        if not (self._crash and (report := self._crash.report)):
            return []
        if not report.provenance.verified:
            return [Span("UNVERIFIED: the binary was not matched", "warning bold")]
        return [Span("build ID matches" if report.provenance.build_id_match else "verified", "ok")]

    def empty(self, width: int) -> list[Line]:
        if not self._crash:
            step = "A crash opens here, on the line that faulted."
            return self.say_empty(width, "No crashes in this session.", step)
        problem = self._crash.problem
        return explained(problem, width) if problem else self.say_empty(width, "The core holds no threads.")

    def selection_target(self) -> str | None:
        return self._crash.target if self._crash else None

    def selection(self) -> str | None:
        if not (self._crash and self._crash.report):
            return self._crash.problem.message if self._crash and self._crash.problem else None
        return as_markdown(self._crash.report)

    def attachment(self) -> str | None:
        if not (self._crash and (node := self.current)):
            return super().attachment()
        lines = [f"Crash {self._crash.id}, {thread_title(node.thread)}"]
        if node.frame:
            lines.append(plain(frame_line(node.frame)))
            lines += [plain(source_line(source)) for source in node.frame.source or () if source.current]
        if node.value:
            lines.append(f"{node.value.expression} = {node.value.value}")
        return "\n".join(lines)

    async def contents(self) -> AsyncIterator[str]:
        yield sanitise(self.selection() or "", limit=None, multiline=True)

    async def _expand(self, tree: CrashTree, node: Node) -> None:
        self.ui.tell_selection(self.attachment() or "", self.selection_target())
        tree.toggle(node)
        self._rebuild()
        await tree.load(node)
        self._rebuild()

    async def _evaluate(self, tree: CrashTree, thread: ThreadStack, frame: Frame) -> None:
        about = f"In {plain(frame_line(frame))}. It is read from the core: no function is called."
        if expression := await self.ui.ask(Prompt("Evaluate", about)):
            key = await tree.evaluate(thread, frame, expression)
            self._rebuild()
            self.select(key)

    def _step_thread(self, by: int, node: Node) -> None:
        heads = [index for index, row in enumerate(self.rows) if row.frame is None]
        at = next(n for n, index in enumerate(heads) if self.rows[index].thread.id == node.thread.id)
        self.go_to(heads[(at + by) % len(heads)])
        self.scroll_to_cursor()

    async def _choose(self) -> None:
        options = []
        for latest, *earlier in grouped(self.ui.state):
            why = latest.report.summary if latest.report else latest.problem.message if latest.problem else ""
            times = f" x{len(earlier) + 1}" if earlier else ""
            label = f"{clock(latest.at)} {program_name(latest.program)}{times}"
            options.append(Option(latest.id, label, why))
        if chosen := await self.ui.ask(Picker("Crashes", options)):
            self.ui.crash_id = chosen
            self._seen |= self.ui.state.crashes.keys()

    def actions(self) -> dict[str, Handler]:
        actions: dict[str, Handler] = {}
        if (tree := self._tree) and (node := self.current):
            actions = {
                "expand": lambda: self._expand(tree, node),
                "previous_thread": lambda: self._step_thread(-1, node),
                "next_thread": lambda: self._step_thread(1, node),
            }
            if frame := node.frame:
                actions["evaluate"] = lambda: self._evaluate(tree, node.thread, frame)
                if path := frame.fullname or frame.file:
                    folder = self.ui.welcome.workspace if self.ui.welcome else "."
                    actions["edit"] = lambda: edit(self.ui, Path(folder, path), frame.line)
        if len(self.ui.state.crashes) > 1:
            actions["choose_crash"] = self._choose
        return actions | super().actions()
