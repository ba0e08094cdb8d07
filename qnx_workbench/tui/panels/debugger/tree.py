"""A session as a tree: its watches, its threads with their frames and locals, and its breakpoints."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from rich.text import Text
from textual.content import Content
from textual.widgets.tree import TreeNode

from qnx_workbench.model.crashes import Evaluation, Frame, ThreadStack
from qnx_workbench.model.debugging import Breakpoint, DebugSession, error_in
from qnx_workbench.model.text import counted
from qnx_workbench.tui.text.content import joined, styled
from qnx_workbench.tui.views.stack_nodes import Node, StackTree, has_parts, value_label

_NO_THREAD = ThreadStack(id="", target_id="", name=None, state=None, faulting=False, frames=())


def _watched(expression: str, text: str) -> Evaluation:
    if error := error_in(text):
        return Evaluation(expression=expression, error=error)
    return Evaluation(expression=expression, value=text or "…", expandable=has_parts(text))


def _breakpoint_label(point: Breakpoint) -> Content:
    state = {"set": "", "moved": f"moved to line {point.line}"}.get(point.state, point.state)
    said = joined([styled(counted(point.hits, "hit")), styled(f"by {point.by}" if point.by else "")], ", ")
    return joined(
        [styled("● ", "$error") + styled(point.label), styled(state, "$warning"), said.stylize("$muted")]
    )


class SessionTree(StackTree):
    """It is built afresh at each stop. Values that changed since the last one are marked."""

    def __init__(self) -> None:
        super().__init__()
        self.watches: dict[TreeNode[Node], str] = {}
        self.breakpoints: dict[TreeNode[Node], Breakpoint] = {}
        self._stop_number: object = None
        self._values: dict[tuple[str | None, str], str | None] = {}
        self._earlier_values: Mapping[tuple[str | None, str], str | None] = {}

    def present(
        self, session: DebugSession, stacks: Mapping[int, Sequence[Frame]], *, can_read: bool
    ) -> TreeNode[Node] | None:
        """Returns the node of the frame that it stopped in. `stacks` are those that have been read since."""
        if (session.id, session.stops) != self._stop_number:
            self._stop_number, self._earlier_values, self._values = (
                (session.id, session.stops),
                self._values,
                {},
            )
        self.clear()
        self.watches, self.breakpoints, stop, here = {}, {}, session.stop, None
        threads = sorted(session.threads, key=lambda thread: not stop or thread.tid != stop.thread)
        if session.values:
            above = Node(
                styled("Watches", "$accent bold"),
                threads[0] if threads else _NO_THREAD,
                stop.frame if stop else None,
            )
            parent = self.root.add(Text(), above, expand=True)
            self.add_values(parent, [_watched(*pair) for pair in session.values.items()])
            self.watches = dict(zip(parent.children, session.values, strict=True))
        for thread in threads if stop else ():
            is_first = thread is threads[0]
            frames = stacks.get(thread.tid or 0) or (stop.frames if stop and is_first else thread.frames)
            nodes = self.add_stack(replace(thread, frames=tuple(frames)), with_code=False, can_read=can_read)
            if not frames:
                self.root.children[-1].collapse()
            if is_first:
                here = next(
                    (
                        node
                        for node in nodes
                        if node.data and node.data.frame and node.data.frame.locals is not None
                    ),
                    None,
                )
        if session.breakpoints:
            parent = self.root.add(
                Text(), Node(styled("Breakpoints", "$accent bold"), _NO_THREAD), expand=True
            )
            for point in session.breakpoints:
                self.breakpoints[parent.add_leaf(Text(), Node(_breakpoint_label(point), _NO_THREAD))] = point
        return here

    def add_values(self, parent: TreeNode[Node], values: Sequence[Evaluation]) -> None:
        super().add_values(parent, values)
        for node in parent.children[len(parent.children) - len(values) :]:
            if node.data and (value := node.data.value):
                key = path_of(node)
                self._values[key] = value.value
                if self._earlier_values.get(key, value.value) != value.value:
                    node.data.label = styled("* ", "$warning bold") + value_label(value).stylize("bold")

    def walk(self, node: TreeNode[Node] | None = None) -> Iterator[TreeNode[Node]]:
        for child in (node or self.root).children:
            yield child
            yield from self.walk(child)


def path_of(node: TreeNode[Node]) -> tuple[str | None, str]:
    """Names a row in a way that holds from one stop to the next: by its function, and the values above it."""
    data, names = node.data, []
    while node.data and node.data.value and node.parent:
        names.append(node.data.value.name or node.data.value.expression)
        node = node.parent
    is_under_frame = node.data and node.data.frame and not (node.parent and node.parent.is_root)
    top = node.data.label.plain if node.data and not is_under_frame else ""
    owner = f"{data.thread.id} {data.frame.label}" if data and data.frame else None
    return owner, ".".join([top, *reversed(names)])
