"""Shows a session: how it stands, the source of a frame, and a tree that is read as the person goes."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.containers import Container
from textual.content import Content
from textual.widgets import Tree
from textual.widgets.tree import TreeNode

from qnx_workbench.model.calls import THE_PERSON
from qnx_workbench.model.crashes import Evaluation, Frame, SourceLine
from qnx_workbench.model.debugging import DebugSession
from qnx_workbench.model.results.debugging import DebugReading
from qnx_workbench.tui.keys import Section
from qnx_workbench.tui.panels.debugger.source import SourceRows
from qnx_workbench.tui.panels.debugger.tree import SessionTree, path_of
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.text.content import BLANK, at_most, badge, fit, joined, paragraph, styled
from qnx_workbench.tui.text.findings import frame_line
from qnx_workbench.tui.text.words import program_name
from qnx_workbench.tui.views.stack_nodes import Node, values_of
from qnx_workbench.tui.views.view import View, neighbour
from qnx_workbench.tui.widgets.caption import Caption

DEBUGGER = Section("Debugger")
_SIDE_BY_SIDE_WIDTH = 100
_STATE_STYLES = {"stopped": "$warning", "running": "$success", "exited": "$muted", "detached": "$muted"}


class SessionLook(View):
    """All of the view that needs no control, and so is the same for a watcher and in a replay."""

    BINDINGS: ClassVar = [
        DEBUGGER.key(
            "other_side", "v left right", "Tree", "Move between the source and the tree", gives_way=True
        ),
        DEBUGGER.key(
            "debug_previous_thread", "[", "", "Previous thread", gives_way=True, runs="turn_thread(-1)"
        ),
        DEBUGGER.key("debug_next_thread", "]", "", "Next thread", gives_way=True, runs="turn_thread(1)"),
    ]

    def __init__(self, ui: ScreenState) -> None:
        super().__init__(ui)
        self.session: DebugSession | None = None
        self.source, self.nodes, self._head = SourceRows(ui), SessionTree(), Caption("head")
        self.focus_target = self.source
        self._stacks: dict[int, Sequence[Frame]] = {}
        self._files: dict[str, Sequence[SourceLine]] = {}
        self._asked: set[object] = set()
        self._opened: set[object] = set()
        self._frame: Frame | None = None

    def compose(self) -> ComposeResult:
        return [self._head, Container(self.source, self.nodes)]

    def on_resize(self) -> None:
        self.set_class(self.size.width >= _SIDE_BY_SIDE_WIDTH, "-wide")
        self.draw_at_new_size()

    @property
    def can_read(self) -> bool:
        return bool(self.session and self.session.state == "stopped" and not self.ui.why_not("control"))

    @property
    def frame_node(self) -> TreeNode[Node] | None:
        """The node of the frame that the tree's cursor is in, if it is in one."""
        node = self.nodes.cursor_node
        while node and node.data and node.data.value:
            node = node.parent
        return node if node and node.data and node.data.frame else None

    def catch_up(self) -> None:
        self.source.panel = self.panel
        session, before = self.ui.state.debugged.get(self.ui.debug_id or ""), self.session
        if session is before or not self.nodes.is_mounted:
            return
        self.session = session
        if session and before and session.id != before.id:
            self._files, self._opened = {}, set()
        if session:
            self._present(is_new_stop=not before or (session.id, session.stops) != (before.id, before.stops))

    def _present(self, *, is_new_stop: bool) -> None:
        assert self.session
        cursor = self.nodes.cursor_node and path_of(self.nodes.cursor_node)
        if is_new_stop:
            self._stacks, self._asked = {}, set()
        here = self.nodes.present(self.session, self._stacks, can_read=self.can_read)
        if here:
            here.expand()
        rows = list(self.nodes.walk())
        kept = None if is_new_stop else next((row for row in rows if path_of(row) == cursor), None)
        if start := kept or here or next(iter(rows), None):
            self.nodes.go_to(start)
        self._reopen(rows)
        if is_new_stop:
            self._frame = self.session.stop.frame if self.session.stop else None
            self._show_frame(self._frame, moves_cursor=True)

    def _reopen(self, rows: Sequence[TreeNode[Node]]) -> None:
        """Opens the values that were open at the last stop."""
        for row in rows:
            if row.data and row.data.value and row.allow_expand and path_of(row) in self._opened:
                row.expand()
                self.ui.start(self._read_members(row))

    def _show_frame(self, frame: Frame | None, *, moves_cursor: bool) -> None:
        session, self._frame = self.session, frame
        path = frame.fullname if frame else None
        is_the_stops = session and session.stop and session.stop.frame and session.stop.frame.fullname == path
        near = session.listing if session and is_the_stops else (frame.source if frame else None) or ()
        lines = self._files.get(path or "") or near
        self.source.present(frame, lines if frame and any(each.line == frame.line for each in lines) else ())
        if moves_cursor:
            self.source.go_to_current()

    def redraw(self) -> None:
        if not (session := self.session) or not self.size.width:
            return
        if (node := self.frame_node) and node.data and node.data.frame:
            frame, shown = node.data.frame, self._frame
            if not shown or (frame.address, frame.level) != (shown.address, shown.level):
                self._show_frame(frame, moves_cursor=True)
            if frame.file and self.can_read and (frame.locals is None or frame.fullname not in self._files):
                self._once((node.data.thread.id, frame.level), node)
        path, source = self._frame.fullname if self._frame else None, self.source
        source.breakpoints = {
            each.line: each for each in session.breakpoints if each.line and each.fullname == path
        }
        source.is_current = session.state == "stopped"
        source.why_none = f"{frame_line(self._frame).plain}: no source to show." if self._frame else ""
        title = (path or "").removeprefix(f"{self.ui.workspace}/")
        source.border_title = styled(f" {title[-self.size.width // 3 :]} " if title else "")
        width = self.size.width - 1
        head = at_most(paragraph(session.summary, width), max(1, min(3, self.size.height // 6)), width)
        if session.values and not self.has_class("-wide"):
            # The tree is then too short to keep them in view.
            watched = (
                styled(name, "$special") + styled(f" = {text}") for name, text in session.values.items()
            )
            head.append(fit(joined(watched), width))
        self._head.show(head)
        source.redraw()

    def _once(self, key: object, node: TreeNode[Node]) -> None:
        if key not in self._asked:
            self._asked.add(key)
            self.ui.start(self._read_frame(node))

    async def read(self, node: TreeNode[Node], **asked: object) -> DebugReading:
        """Asks about a node's thread and frame. The answer is empty if the program has moved meanwhile."""
        session, data = self.session, node.data
        if not (session and data and self.can_read):
            return DebugReading()
        where = {"session": session.id, "thread": data.thread.tid, "frame": data.frame and data.frame.level}
        reading = await self.ui.client.call_for(DebugReading, "debug_read", where | asked)
        self.changed()
        is_same_stop = self.session and (self.session.id, self.session.stops) == (session.id, session.stops)
        return reading if is_same_stop else DebugReading()

    async def _read_frame(self, node: TreeNode[Node]) -> None:
        if (frame := (await self.read(node)).frame) and (data := node.data) and data.frame:
            self._files[frame.fullname or ""] = frame.source or ()
            if data.frame.locals is None:
                self.nodes.add_values(node, values_of(frame, True))
            data.frame = frame
            if self._frame and self._frame.fullname == frame.fullname:
                self._show_frame(self._frame, moves_cursor=False)

    async def _read_members(self, node: TreeNode[Node]) -> None:
        if not (node.data and (value := node.data.value)) or node.children:
            return
        found: Evaluation | None = (
            value if value.members else (await self.read(node, expression=value.expression)).value
        )
        if found and not node.children:
            none = Evaluation(expression="", name="members", error=found.error or "none")
            self.nodes.add_values(node, found.members or [none])
            self._reopen(list(node.children))

    async def _read_thread(self, node: TreeNode[Node]) -> None:
        if (frames := (await self.read(node)).frames) and node.data and (tid := node.data.thread.tid):
            self._stacks[tid] = frames
            self._present(is_new_stop=False)
            rows = (
                row for row in self.nodes.walk() if row.data and row.data.thread.tid == tid and row.data.frame
            )
            if own := next(
                (row for row in rows if row.data and row.data.frame and row.data.frame.locals is not None),
                None,
            ):
                own.expand()
                self.nodes.go_to(own)

    def toggle_node(self) -> None:
        if not (node := self.nodes.cursor_node) or not (data := node.data):
            return
        if node.allow_expand:
            node.toggle()
        if data.value:
            (self._opened.add if node.is_expanded else self._opened.discard)(path_of(node))
            self.ui.start(self._read_members(node))
        elif data.thread.tid and not data.frame and not node.children:
            self.ui.start(self._read_thread(node))

    def on_tree_node_selected(self, event: Tree.NodeSelected[Node]) -> None:
        self.toggle_node()

    def on_tree_node_highlighted(self) -> None:
        self.changed()

    def on_mouse_down(self, event: events.MouseDown) -> None:
        self._give_keys(to_source=self.source.region.contains_point(event.screen_offset))

    def _give_keys(self, *, to_source: bool) -> None:
        self.source.has_keys = to_source
        self.focus_target = self.source if to_source else self.nodes
        self.ui.changed(None)

    def action_other_side(self) -> None:
        self._give_keys(to_source=not self.source.has_keys)

    def action_turn_thread(self, by: int) -> None:
        tops = [
            top for top in self.nodes.root.children if top.data and top.data.thread.tid and not top.data.frame
        ]
        here = self.nodes.cursor_node and self.nodes.cursor_node.data
        current = next(
            (top for top in tops if here and top.data and top.data.thread.id == here.thread.id), None
        )
        self.nodes.go_to(top := neighbour(tops, current, by))
        self.ui.start(self._read_thread(top))

    def conditions(self) -> Mapping[str, object]:
        session = self.session
        return {"other_side": session, "turn_thread": session and len(session.threads) > 1}

    def status(self) -> Content:
        if not (session := self.session):
            return BLANK
        name = styled(f"{program_name(session.program)} on {session.target}", "$foreground bold")
        return joined([badge(session.state.upper(), _STATE_STYLES[session.state]), name])

    def note(self) -> Content:
        if not (session := self.session) or session.is_over:
            return BLANK
        if not session.is_held_by_person:
            moved = (
                f"moved by {self.ui.person if session.by == THE_PERSON else session.by}" if session.by else ""
            )
            return joined([styled(moved, "$muted"), styled("agents have the controls", "$info")], "; ")
        if self.ui.person == THE_PERSON:
            return styled("the person has the controls", "$warning")
        hint = f", {self.ui.key('controls')} hands them over" if self.ui.live else ""
        return styled(f"you have the controls{hint}", "$warning", "controls")

    def badge(self) -> Content:
        return styled("‖", "$warning bold") if self.session and self.session.state == "stopped" else BLANK

    def has_contents(self) -> bool:
        return self.session is not None

    def selection_target(self) -> str | None:
        return self.session.target if self.session else None

    def selection(self) -> str | None:
        if not self.session:
            return None
        node = self.nodes.cursor_node
        row = node.data.label.plain if node and node.data else None
        chosen = self.source.selection() if self.source.has_keys else row
        return "\n".join(filter(None, [self.session.summary, chosen]))
