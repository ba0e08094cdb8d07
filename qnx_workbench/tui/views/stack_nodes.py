"""The nodes of a tree of stacks: threads, their frames, runs of library frames, and values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from rich.style import Style
from rich.text import Text
from textual.content import Content
from textual.style import Style as ContentStyle
from textual.widgets import Tree
from textual.widgets.tree import TreeNode

from qnx_workbench.model.crashes import Evaluation, Frame, ThreadStack, Variable
from qnx_workbench.model.text import counted
from qnx_workbench.tui.keys import MOVES
from qnx_workbench.tui.text.content import BLANK, concat, joined, styled
from qnx_workbench.tui.text.findings import frame_line, function_name, is_ours, thread_title
from qnx_workbench.tui.text.source import code_of
from qnx_workbench.tui.widgets.strips import segments_of

_LEAST_FOLDED = 3
_ROWS_UNDER = 4
_MOST_LABEL_CHARACTERS = 300


@dataclass
class Node:
    """What a row stands for. A thread and a run of library frames have no `frame`."""

    label: Content
    thread: ThreadStack
    frame: Frame | None = None
    value: Evaluation | None = None
    is_read: bool = False
    """Whether the core has been asked for what it lacks."""


def thread_label(stack: ThreadStack) -> Content:
    return joined(
        [
            styled(thread_title(stack), "$accent bold"),
            styled("faulted", "$error bold") if stack.faulting else BLANK,
        ]
    )


def value_label(value: Evaluation) -> Content:
    shown = styled(value.error, "$error") if value.error else styled(value.value or "?")
    name = styled(value.name or value.expression, "$special")
    return concat(
        name, styled(" = ", "$muted"), shown, styled(f"  {value.type}" if value.type else "", "$muted")
    )


def has_parts(value: str) -> bool:
    """Whether a value, by the look of it, is a structure, an array or a pointer to something."""
    return "{" in value or (value.startswith(("0x", "@0x")) and value != "0x0")


def values_of(frame: Frame, can_read: bool) -> list[Evaluation]:
    """Returns a frame's locals, those that the compiler made for itself last."""

    def of_local(local: Variable) -> Evaluation:
        expandable = can_read and (local.value is None or has_parts(local.value))
        return Evaluation(expression=local.name, type=local.type, value=local.value, expandable=expandable)

    return [
        of_local(local) for local in sorted(frame.locals or (), key=lambda local: local.name.startswith("__"))
    ]


def _runs_of(frames: Sequence[Frame]) -> Iterator[tuple[bool, list[Frame]]]:
    """Yields the frames in runs, and whether each is to be folded. With none of ours, nothing is."""
    has_ours = any(frame.user_code for frame in frames)
    for ours, members in groupby(frames, key=lambda frame: frame.user_code):
        run = list(members)
        yield has_ours and not ours and len(run) >= _LEAST_FOLDED, run


class StackTree(Tree[Node], inherit_bindings=False):
    """Shows stacks, in the theme's colours."""

    BINDINGS = MOVES
    ICON_NODE, ICON_NODE_EXPANDED = "▸ ", "▾ "

    def __init__(self) -> None:
        super().__init__(Text())
        self.show_root = self.show_guides = self.auto_expand = False
        self.guide_depth = 2

    def add_stack(self, stack: ThreadStack, *, with_code: bool, can_read: bool) -> list[TreeNode[Node]]:
        """Adds a thread, and returns the nodes of its frames."""
        thread = self.root.add(Text(), Node(thread_label(stack), stack), expand=True)
        nodes = []
        for is_folded, run in _runs_of(stack.frames):
            parent = thread
            if is_folded:
                # The frame that our code called says most, as pthread_mutex_lock does.
                called = next((frame for frame in reversed(run) if frame.function), run[-1])
                named = f" in {function_name(called)}" if run[-1] is not stack.frames[-1] else ""
                text = f"#{run[0].level}-{run[-1].level} {counted(len(run), 'library frame')}{named}"
                parent = thread.add(Text(), Node(styled(text, "$muted"), stack))
            for frame in run:
                label = joined([frame_line(frame), code_of(frame) if with_code and is_ours(frame) else BLANK])
                has_locals = bool(frame.locals) or (can_read and frame.file is not None)
                nodes.append(parent.add(Text(), Node(label, stack, frame), allow_expand=has_locals))
                self.add_values(nodes[-1], values_of(frame, can_read))
                if frame.folded:
                    folded = styled(
                        f"⋮ {counted(frame.folded, 'frame')} of recursion folded", "$muted italic"
                    )
                    parent.add_leaf(Text(), Node(folded, stack))
        return nodes

    def add_values(self, parent: TreeNode[Node], values: Sequence[Evaluation]) -> None:
        if not (above := parent.data):
            return
        for value in values:
            node = Node(value_label(value), above.thread, above.frame, value)
            parent.add(Text(), node, allow_expand=bool(value.expandable or value.members))

    def go_to(self, node: TreeNode[Node]) -> None:
        parent = node.parent
        while parent:
            parent.expand()
            parent = parent.parent
        # Reading this gives each node its line.
        if self.last_line >= 0:
            self.move_cursor(node)
            self.call_after_refresh(self._show_cursor)

    def render_label(self, node: TreeNode[Node], base_style: Style, style: Style) -> Text:
        icon = (
            (self.ICON_NODE_EXPANDED if node.is_expanded else self.ICON_NODE) if node.allow_expand else "  "
        )
        label = styled(icon, "$muted") + (node.data.label[:_MOST_LABEL_CHARACTERS] if node.data else BLANK)
        depth, above = 0, node.parent
        while above and not above.is_root:
            depth, above = depth + 1, above.parent
        if (room := self.scrollable_content_region.width - depth * self.guide_depth) > 0:
            label = label.truncate(room, ellipsis=True)
        text = Text.assemble(
            *((part.text, part.style or "") for part in segments_of(self, label, ContentStyle()))
        )
        text.stylize_before(base_style + style)
        return text

    def get_label_width(self, node: TreeNode[Node]) -> int:
        # Nothing scrolls sideways, and Tree would style every label to measure it.
        return 1

    def on_resize(self) -> None:
        self.call_after_refresh(self._show_cursor)

    def _show_cursor(self) -> None:
        """Scrolls as little from the top as shows the cursor and the first rows under it."""
        top = max(0, min(self.cursor_line, self.cursor_line + _ROWS_UNDER - self.size.height))
        self.scroll_to(y=top, animate=False, immediate=True)
        if self.show_vertical_scrollbar:
            # Textual leaves it where it was when it was last hidden.
            self.vertical_scrollbar.position = self.scroll_y

    def action_up(self) -> None:
        self.action_cursor_up()

    def action_down(self) -> None:
        self.action_cursor_down()

    def action_top(self) -> None:
        self.move_cursor_to_line(0)

    def action_bottom(self) -> None:
        self.move_cursor_to_line(self.last_line)
