"""A crash's threads, frames and variables, of which more is read from the core as they are opened."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from qnx_workbench.model.crashes import CrashReport, Frame, ThreadStack, Variable
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.targets import LOCAL
from qnx_workbench.model.wire import Json, from_wire
from qnx_workbench.tui.screen_state import ScreenState

NodeKey = tuple[object, ...]
_MOST_FRAMES = 256


@dataclass(frozen=True)
class Value:
    name: str
    expression: str
    type: str | None
    value: str | None
    error: str | None = None
    expandable: bool = False


@dataclass(frozen=True)
class Node:
    """A thread, one of its frames, or a value in that frame."""

    key: NodeKey
    thread: ThreadStack
    frame: Frame | None = None
    value: Value | None = None
    depth: int = 0
    opened: bool = False
    can_open: bool = False


def _of_local(local: Variable) -> Value:
    text = local.value or ""
    has_parts = local.value is None or "{" in text or (text.startswith(("0x", "@0x")) and text != "0x0")
    return Value(local.name, local.name, local.type, local.value, expandable=has_parts)


def _of_evaluation(found: Mapping[str, Any]) -> Value:
    expandable = bool(found.get("expandable") or found.get("members"))
    name = found.get("name") or found["expression"]
    return Value(
        name, found["expression"], found.get("type"), found.get("value"), found.get("error"), expandable
    )


class CrashTree:
    def __init__(self, ui: ScreenState, target: str | None, report: CrashReport) -> None:
        self._ui = ui
        self._where = {"target": target or LOCAL, "core_path": report.core_path_local}
        threads = sorted(report.threads, key=lambda thread: not thread.faulting)
        self._threads = [
            replace(t, frames=report.frames) if t.faulting and report.frames else t for t in threads
        ]
        self._detailed: dict[NodeKey, Frame] = {}
        self._children: dict[NodeKey, list[Value]] = {}
        self._evaluated: dict[NodeKey, list[Value]] = {}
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

    def _under(self, parent: Node, values: list[Value]) -> Iterator[Node]:
        for number, value in enumerate(values if parent.opened else ()):
            key = (*parent.key, number)
            opened = key in self._opened
            node = Node(key, parent.thread, parent.frame, value, parent.depth + 1, opened, value.expandable)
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
            found = (await self._read(node.thread, node.frame, node.value.expression))["values"][0]
            nothing = Value("members", "", None, None, found.get("error") or "none")
            self._children[node.key] = [*map(_of_evaluation, found.get("members") or ())] or [nothing]

    async def evaluate(self, thread: ThreadStack, frame: Frame, expression: str) -> NodeKey:
        """Adds the value under its frame, and gives its key."""
        found = (await self._read(thread, frame, expression))["values"][0]
        key = (thread.id, frame.level)
        self._evaluated.setdefault(key, []).append(_of_evaluation(found))
        self._opened.add(key)
        return (*key, len(self._detailed.get(key, frame).locals or ()) + len(self._evaluated[key]) - 1)

    async def _read(self, thread: ThreadStack, frame: Frame, expression: str | None = None) -> Json:
        if reason := self._ui.why_not("host"):
            raise WorkbenchError(
                "unsupported", "The report holds no more, and the core cannot be read.", reason
            )
        asked = {"expressions": [expression], "members": True} if expression else {}
        place = {"thread": thread.id, "frame": frame.level, "max_frames": _MOST_FRAMES}
        result = await self._ui.call("get_crash", self._where | place | asked)
        if selected := result.get("selected_frame"):
            self._detailed.setdefault((thread.id, frame.level), from_wire(Frame, selected))
        return result
