"""The one viewer of stacks, for a crash, a live process and a diagnosis: a tree beside the source."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.containers import Container
from textual.widgets import Tree
from textual.widgets.tree import TreeNode

from qnx_workbench.crashes.markdown import as_markdown
from qnx_workbench.model.crashes import CrashReport, Evaluation, Frame, ThreadStack
from qnx_workbench.model.diagnosis import Diagnosis
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.targets import LOCAL
from qnx_workbench.tui.dialogs.simple import Prompt
from qnx_workbench.tui.keys import EDIT, Section
from qnx_workbench.tui.outside import edit
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.text.content import BLANK, Lines, PageLines, at_most, paragraph, styled, wrap
from qnx_workbench.tui.text.findings import (
    code_line,
    diagnosis_lines,
    frame_line,
    is_ours,
    thread_title,
    user_frame,
)
from qnx_workbench.tui.text.source import excerpt
from qnx_workbench.tui.views.stack_nodes import Node, StackTree, value_label, values_of
from qnx_workbench.tui.views.view import TEXT_WIDTH, Document, View, neighbour
from qnx_workbench.tui.widgets.caption import Caption

STACKS = Section("Crashes and stacks")
_MOST_FRAMES = 256
_MOST_THREADS = 200
_MOST_VALUE_LINES = 6
_VALUE_INDENT = 10
_SIDE_BY_SIDE_WIDTH = 130


@dataclass(frozen=True, kw_only=True)
class Stacks:
    """What the viewer shows. The cursor starts on the first thread's own code."""

    head: PageLines
    threads: Sequence[ThreadStack] = ()
    target: str | None = None
    report: CrashReport | None = None
    """With a report, more is read from its core as the person goes."""


def of_crash(report: CrashReport, target: str | None, head: PageLines) -> Stacks:
    def detailed(thread: ThreadStack) -> ThreadStack:
        read = {
            frame.level: frame
            for frame in (report.faulting_frame, report.user_frame)
            if frame and frame.source
        }
        frames = (
            replace(read.get(frame.level, frame), folded=frame.folded)
            for frame in report.frames or thread.frames
        )
        return replace(thread, frames=tuple(frames))

    threads = [detailed(thread) for thread in report.threads if thread.faulting]
    threads += [thread for thread in report.threads if not thread.faulting]
    return Stacks(head=head, threads=threads, target=target, report=report)


def _first_of_ours(nodes: Sequence[TreeNode[Node]]) -> TreeNode[Node] | None:
    return next((node for node in nodes if node.data and node.data.frame and node.data.frame.user_code), None)


class SourcePane(Caption):
    """Tells of its new size, which it gets later than the view around it does."""

    def on_resize(self) -> None:
        self.query_ancestor(StackView).changed()


class StackView(View):
    BINDINGS: ClassVar = [
        STACKS.key("expand", "enter", "Expand", "Open or close a frame or a variable"),
        STACKS.key("previous_thread", "[", "", "Previous thread"),
        STACKS.key("next_thread", "]", "Thread", "Next thread"),
        STACKS.key("evaluate", "=", "Evaluate", "Evaluate an expression in this frame of a core", "host"),
        STACKS.key("read_summary", "i", "Summary", "Read the whole summary, where it is cut", gives_way=True),
        EDIT,
    ]

    def __init__(self, ui: ScreenState, title: str = "", stacks: Stacks | None = None) -> None:
        super().__init__(ui)
        self.title = title
        self.stacks = stacks or Stacks(head=lambda width: [])
        self.focus_target = self.nodes = StackTree()
        self._head, self._source = Caption("head"), SourcePane("source")
        self._presented: Stacks | None = None
        self._place = ""
        self._is_head_cut = False

    def compose(self) -> ComposeResult:
        return [self._head, Container(self.nodes, self._source)]

    def on_resize(self) -> None:
        self.set_class(self.size.width >= _SIDE_BY_SIDE_WIDTH, "-wide")
        self.draw_at_new_size()

    @property
    def current(self) -> Node | None:
        return self.nodes.cursor_node.data if self.nodes.cursor_node and self.stacks.threads else None

    def catch_up(self) -> None:
        if self._presented is not self.stacks and self.nodes.is_mounted:
            self._presented = stacks = self.stacks
            self.nodes.clear()
            self.set_class(not stacks.threads, "-empty")
            can_read = stacks.report is not None
            for thread in stacks.threads[:_MOST_THREADS]:
                frames = self.nodes.add_stack(thread, with_code=not can_read, can_read=can_read)
                if thread is stacks.threads[0]:
                    self._start_on(frames)

    def _start_on(self, frames: Sequence[TreeNode[Node]]) -> None:
        first = _first_of_ours(frames) or (frames[0] if frames else self.nodes.root.children[0])
        first.expand()
        self.nodes.go_to(first)

    def redraw(self) -> None:
        width, height = self.size
        if width and self._presented is self.stacks:
            head = self.stacks.head(width - 1)
            if more := len(self.stacks.threads[_MOST_THREADS:]):
                head.insert(1, styled(f"{more:,} more threads are not listed.", "$warning"))
            room = self.head_room(width - 1, height) if self.stacks.threads else height
            self._is_head_cut = len(head) > room
            self._head.show(at_most(head, room, width - 1))
            self._draw_source()

    def head_room(self, width: int, height: int) -> int:
        """Returns how many lines may stand over the stacks."""
        return max(3, height // 4)

    def _top_of(self, thread: ThreadStack) -> TreeNode[Node]:
        return next(top for top in self.nodes.root.children if top.data and top.data.thread is thread)

    def _frame_node(self) -> TreeNode[Node] | None:
        """Returns the frame whose source is shown: the cursor's, or else its thread's own innermost."""
        node = self.nodes.cursor_node if self.current else None
        while node and node.data and node.data.value:
            node = node.parent
        if node and node.data and not node.data.frame:
            return _first_of_ours(list(self._top_of(node.data.thread).children))
        return node

    def _draw_source(self) -> None:
        node, (width, height) = self._frame_node(), self._source.size
        frame = node.data.frame if node and node.data else None
        place = ((frame.fullname or frame.file) if frame else None) or ""
        place = place.removeprefix(f"{self.ui.workspace}/")
        if (place := place if len(place) < width - 4 else f"…{place[6 - width :]}") != self._place:
            self._place, self._source.border_title = place, styled(f" {place} " if place else "")
        value = self._whole_value(width)[: height // 2 + 1]
        lines = excerpt(frame.source, width, height - len(value)) if frame and frame.source else []
        if node and frame and not frame.source:
            self._read_soon(node)
            advice = " Build with -g for lines and locals." if frame.user_code and not frame.file else ""
            lines = [
                *wrap(frame_line(frame), width, 2),
                *paragraph(f"No source to show.{advice}", width, "$muted"),
            ]
        self._source.show([*lines, *[BLANK] * height][: height - len(value)] + value)

    def _whole_value(self, width: int) -> Lines:
        """Returns the value under the cursor, wrapped, if the tree has cut it."""
        label = value_label(self.current.value) if self.current and self.current.value else BLANK
        is_cut = label.cell_length > self.nodes.size.width - _VALUE_INDENT
        return [BLANK, *wrap(label, width, 2, most=_MOST_VALUE_LINES)] if label and is_cut else []

    def _read_soon(self, node: TreeNode[Node]) -> None:
        """Has a frame's source and locals read from the core, once."""
        data = node.data
        if (
            data
            and data.frame
            and data.frame.file
            and self.stacks.report
            and not (data.is_read or self.ui.why_not("host"))
        ):
            data.is_read = True
            self.ui.start(self._read(node))

    async def _read(self, node: TreeNode[Node], expression: str = "") -> Sequence[Evaluation]:
        """Gives a frame's node what it lacks, and returns the value of `expression` in that frame."""
        data, report = node.data, self.stacks.report
        if not (data and data.frame and report):
            return ()
        if why := self.ui.why_not("host"):
            raise WorkbenchError("unsupported", "The report holds no more, and the core cannot be read.", why)
        where = {
            "target": self.stacks.target or LOCAL,
            "core_path": report.core_path_local,
            "max_frames": _MOST_FRAMES,
        }
        place = {"thread": data.thread.id, "frame": data.frame.level}
        asked = {"expressions": [expression], "members": True} if expression else {}
        read = await self.ui.client.call_for(CrashReport, "get_crash", where | place | asked)
        if read.selected_frame and not data.value and report is self.stacks.report:
            if data.frame.locals is None:
                self.nodes.add_values(node, values_of(read.selected_frame, True))
            data.frame = read.selected_frame
        self.changed()
        return read.values or ()

    async def _read_members(self, node: TreeNode[Node], value: Evaluation) -> None:
        members = value.members
        if not members:
            found = (await self._read(node, value.expression))[0]
            members = found.members or (
                Evaluation(expression="", name="members", error=found.error or "none"),
            )
        self.nodes.add_values(node, members)

    def action_expand(self) -> None:
        if (node := self.nodes.cursor_node) and (data := node.data):
            self.ui.tell_selection(self.attachment() or "", self.selection_target())
            if node.allow_expand:
                node.toggle()
            if data.value and node.is_expanded and not data.is_read:
                data.is_read = True
                self.ui.start(self._read_members(node, data.value))
            elif data.frame and not data.value and data.frame.locals is None:
                self._read_soon(node)

    def on_tree_node_selected(self, event: Tree.NodeSelected[Node]) -> None:
        self.action_expand()

    def on_tree_node_highlighted(self) -> None:
        self.changed()

    def _step_thread(self, by: int) -> None:
        here = self._top_of(self.current.thread) if self.current else None
        self.nodes.go_to(neighbour(list(self.nodes.root.children), here, by))

    def action_previous_thread(self) -> None:
        self._step_thread(-1)

    def action_next_thread(self) -> None:
        self._step_thread(1)

    def action_read_summary(self) -> None:
        if self.panel:
            self.ui.enter(self.panel, Document(self.ui, "Summary", self.stacks.head))

    def action_evaluate(self) -> None:
        async def evaluate(node: TreeNode[Node], frame: Frame) -> None:
            about = f"In {frame_line(frame).plain}. It is read from the core: no function is called."
            if expression := await self.ui.ask(Prompt("Evaluate", about)):
                stacks, values = self.stacks, await self._read(node, expression)
                if values and stacks is self.stacks:
                    node.allow_expand = True
                    self.nodes.add_values(node, values)
                    self.nodes.go_to(node.children[-1])

        if (node := self._frame_node()) and node.data and node.data.frame:
            self.ui.start(evaluate(node, node.data.frame))

    def own_frame(self) -> Frame | None:
        """Returns the cursor's frame, or for a library's, the frame of ours that led to it."""
        if not (current := self.current):
            return None
        level = current.frame.level if current.frame else 0
        callers = (frame for frame in current.thread.frames if frame.level >= level and is_ours(frame))
        return next(
            callers,
            user_frame(current.thread) or (current.frame if current.frame and current.frame.file else None),
        )

    def action_edit(self) -> None:
        if frame := self.own_frame():
            self.ui.start(
                edit(self.ui, Path(self.ui.workspace, frame.fullname or frame.file or ""), frame.line)
            )

    def conditions(self) -> Mapping[str, object]:
        several = len(self.stacks.threads) > 1
        return {
            "expand": self.current is not None,
            "previous_thread": several,
            "next_thread": several,
            "evaluate": self.stacks.report is not None and self._frame_node() is not None,
            "read_summary": self._is_head_cut,
            "edit": self.own_frame() is not None,
        }

    def has_contents(self) -> bool:
        return bool(self.stacks.threads)

    def selection_target(self) -> str | None:
        return self.stacks.target

    def selection(self) -> str | None:
        if self.stacks.report:
            return as_markdown(self.stacks.report)
        lines = [line.plain for line in self.stacks.head(TEXT_WIDTH)]
        for thread in self.stacks.threads:
            lines += ["", thread_title(thread), *(frame_line(frame).plain for frame in thread.frames)]
        return "\n".join(lines)

    def attachment(self) -> str | None:
        if not (node := self.current):
            return self.selection()
        lines = [thread_title(node.thread)]
        if node.frame:
            lines += [
                frame_line(node.frame).plain,
                *([code_line(node.frame).plain] if node.frame.source else []),
            ]
        if node.value:
            lines.append(f"{node.value.expression} = {node.value.value}")
        return "\n".join(lines)


def diagnosis_view(ui: ScreenState, title: str, diagnosis: Diagnosis, target: str | None) -> View:
    """Returns a diagnosis in the viewer of stacks, its causes first, or as a page if it has no stacks."""
    if not diagnosis.stacks:
        return Document(ui, title, lambda width: diagnosis_lines(diagnosis, width))
    causes = {(cause.pid, cause.tid) for finding in diagnosis.findings for cause in finding.threads}
    threads = sorted(diagnosis.stacks, key=lambda stack: (stack.pid, stack.tid) not in causes)

    def head(width: int) -> Lines:
        return list(filter(None, diagnosis_lines(replace(diagnosis, stacks=None), width))) or paragraph(
            title, width
        )

    return StackView(ui, title, Stacks(head=head, threads=threads, target=target))
