"""A crash's threads, frames and variables, of which more is read from the core as they are opened."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from qnx_workbench.model.crashes import CrashReport, Evaluation, Frame, ThreadStack, Variable
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.targets import LOCAL
from qnx_workbench.tui.screen_state import ScreenState

NodeKey = tuple[object, ...]
_MOST_FRAMES = 256


@dataclass(frozen=True)
class Node:
    """A thread, one of its frames, or a value in that frame."""

    key: NodeKey
    thread: ThreadStack
    frame: Frame | None = None
    value: Evaluation | None = None
    depth: int = 0
    opened: bool = False
    can_open: bool = False


def _of_local(local: Variable) -> Evaluation:
    text = local.value or ""
    has_parts = local.value is None or "{" in text or (text.startswith(("0x", "@0x")) and text != "0x0")
    return Evaluation(expression=local.name, type=local.type, value=local.value, expandable=has_parts)


class CrashTree:
    """Keeps which nodes are open, and what has been read for them."""

    def __init__(self, ui: ScreenState, target: str | None, report: CrashReport) -> None:
        self._ui = ui
        self._where = {"target": target or LOCAL, "core_path": report.core_path_local}
        threads = sorted(report.threads, key=lambda thread: not thread.faulting)
        self._threads = [
            replace(thread, frames=report.frames) if thread.faulting and report.frames else thread
            for thread in threads
        ]
        self._detailed: dict[NodeKey, Frame] = {}
        self._children: dict[NodeKey, list[Evaluation]] = {}
        self._evaluated: dict[NodeKey, list[Evaluation]] = {}
        self._opened: set[NodeKey] = {(thread.id,) for thread in threads}
        self.first_key: NodeKey = ()
        if threads and (frame := report.user_frame or report.faulting_frame):
            self.first_key = (threads[0].id, frame.level)
            self._opened.add(self.first_key)
            if frame.source or frame.locals:
                self._detailed[self.first_key] = frame

    def nodes(self) -> list[Node]:
        nodes = []
        for thread in self._threads:
            nodes.append(Node((thread.id,), thread, can_open=True))
            for brief in thread.frames if (thread.id,) in self._opened else ():
                key = (thread.id, brief.level)
                frame = replace(self._detailed.get(key, brief), folded=brief.folded)
                node = Node(key, thread, frame, opened=key in self._opened, can_open=frame.file is not None)
                values = [*map(_of_local, frame.locals or ()), *self._evaluated.get(key, ())]
                nodes += [node, *self._under(node, values)]
        return nodes

    def _under(self, parent: Node, values: list[Evaluation]) -> Iterator[Node]:
        for number, value in enumerate(values if parent.opened else ()):
            key = (*parent.key, number)
            opened = key in self._opened
            can_open = bool(value.expandable or value.members)
            node = Node(key, parent.thread, parent.frame, value, parent.depth + 1, opened, can_open)
            yield node
            yield from self._under(node, self._children.get(key, []))

    def toggle(self, node: Node) -> None:
        if node.can_open or node.opened:
            self._opened ^= {node.key}

    async def load(self, node: Node) -> None:
        """Reads what an opened node still lacks."""
        if node.frame is None or node.key not in self._opened:
            return
        if node.value is None and node.frame.locals is None:
            await self._read(node.thread, node.frame)
        elif node.value is not None and node.key not in self._children:
            found = (await self._read(node.thread, node.frame, node.value.expression))[0]
            nothing = Evaluation(expression="", name="members", error=found.error or "none")
            self._children[node.key] = list(found.members or [nothing])

    async def evaluate(self, thread: ThreadStack, frame: Frame, expression: str) -> NodeKey:
        """Adds the value under its frame, and returns its key."""
        found = (await self._read(thread, frame, expression))[0]
        key = (thread.id, frame.level)
        self._evaluated.setdefault(key, []).append(found)
        self._opened.add(key)
        return (*key, len(self._detailed.get(key, frame).locals or ()) + len(self._evaluated[key]) - 1)

    async def _read(self, thread: ThreadStack, frame: Frame, expression: str = "") -> Sequence[Evaluation]:
        """Reads a frame's source and locals from the core, and returns the value of `expression` in it."""
        if why := self._ui.why_not("host"):
            raise WorkbenchError("unsupported", "The report holds no more, and the core cannot be read.", why)
        asked = {"expressions": [expression], "members": True} if expression else {}
        place = {"thread": thread.id, "frame": frame.level, "max_frames": _MOST_FRAMES}
        report = await self._ui.client.call_for(CrashReport, "get_crash", self._where | place | asked)
        if report.selected_frame:
            self._detailed.setdefault((thread.id, frame.level), report.selected_frame)
        return report.values or ()
