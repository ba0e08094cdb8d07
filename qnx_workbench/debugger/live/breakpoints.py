"""Places breakpoints and watchpoints, and keeps what gdb says of each: where it is, and how often it hit."""

import re
from dataclasses import dataclass, field
from typing import Any, Literal

from qnx_workbench.debugger.expressions import evaluating, parse_integer
from qnx_workbench.debugger.live.places import read_place
from qnx_workbench.debugger.live.process import Halt, Process
from qnx_workbench.debugger.live.watched_frames import WatchedFrame, mark_frame, was_unwound
from qnx_workbench.debugger.mi import GdbEvent, quote
from qnx_workbench.model.debugging import Breakpoint, Trigger

MAX_WATCHED_BYTES = 32


@dataclass(eq=False)
class Point:
    """One trigger in gdb. It has no `number` once it is not there."""

    trigger: Trigger
    number: str | None = None
    record: dict[str, Any] = field(default_factory=dict)
    problem: str | None = None
    """Why it is pending, or why it is not there."""
    seen: int = 0
    caveat: str | None = None
    """What may surprise about one that is set."""
    was_set: bool = False
    """It stays true for one that is pending again, since its library was unloaded."""
    frame: WatchedFrame | None = None
    """For a watch on a frame's variable."""
    has_frame_ended: bool = False

    @property
    def hits(self) -> int:
        return int(self.record.get("times", 0))

    @property
    def location(self) -> dict[str, Any]:
        """The first of the places that it stands for, as a template or an inlined function has several."""
        return self.locations[0]

    @property
    def locations(self) -> list[dict[str, Any]]:
        return self.record.get("locations") or [self.record]

    @property
    def is_pending(self) -> bool:
        return "pending" in self.record

    def describe(self) -> Breakpoint:
        trigger, line = self.trigger, int(self.location.get("line", 0)) or None
        asked = read_place(trigger.at).line if trigger.at else None
        state: Literal["set", "moved", "pending", "failed"] = "set"
        note = self.caveat
        if self.is_pending and self.was_set:
            state = "pending"
        elif self.is_pending:
            state, note = "pending", f"{trigger.at} is pending, in case a library brings it: {self.problem}"
        elif self.problem and not self.number:
            state, note = "failed", f"{trigger.label.replace('the watch', 'The watch', 1)} {self.problem}"
        elif asked and line and line != asked:
            function = f", in {self.location['func']}" if "func" in self.location else ""
            state, note = "moved", f"{trigger.at} has no code, so it moved to line {line}{function}."
        return Breakpoint(
            at=trigger.at,
            when=trigger.when,
            watch=trigger.watch,
            state=state,
            line=line,
            hits=self.hits,
            note=note,
            fullname=self.location.get("fullname"),
        )


class Breakpoints:
    """The breakpoints and watchpoints of one process."""

    def __init__(self, process: Process) -> None:
        self._process = process
        self._points: dict[str, Point] = {}
        self._created: dict[str, Any] = {}
        self._untried: list[Point] = []
        """The watches that the processor has not yet been asked to hold."""
        process.listeners.append(self._on_event)

    async def place(self, trigger: Trigger) -> Point:
        """Places a breakpoint. One that gdb cannot place is returned all the same, with its problem."""
        point = Point(trigger)
        if trigger.when and (reason := self._process.refusal(trigger.when)):
            point.problem = f"was not set: {reason}"
            return point
        condition = f"-c {quote(trigger.when)} " if trigger.when else ""
        options = f"{condition}{read_place(trigger.at or '').options}"
        (reply,) = await self._process.ask(f"-break-insert {options}")
        if reply.error and re.match(r"No source file|Function .* not defined|No symbol table", reply.error):
            point.problem = reply.error.partition("  ")[0]
            (reply,) = await self._process.ask(f"-break-insert -f {options}")
        if reply.error:
            point.problem = f"was not set: {reply.error}"
        else:
            self._keep(point, reply.fields["bkpt"])
        return point

    async def watch(self, trigger: Trigger, number: int, level: int) -> Point:
        """Watches the memory that the expression names in this frame, by whatever name it is written."""
        point, expression, options = Point(trigger), trigger.watch or "", f"--thread {number} --frame {level}"
        if reason := self._process.refusal(expression):
            point.problem = f"was not set: {reason}"
            return point
        size, address = await self._process.ask(
            *(
                evaluating(text, options)
                for text in (f"sizeof({expression})", f"(unsigned long) &({expression})")
            )
        )
        if error := size.error or address.error:
            point.problem = f"was not set: {error}"
        elif (count := parse_integer(size.fields["value"]) or 0) > MAX_WATCHED_BYTES:
            point.problem = (
                f"was not set: it has {count} bytes, and a processor watches few. Name one member."
            )
        else:
            # The brackets keep gdb from finding one of its own keywords at the end.
            command = quote(f"watch -location ({expression})")
            (reply,) = await self._process.ask(f"-interpreter-exec {options} console {command}")
            if reply.error:
                point.problem = f"was not set: {reply.error}"
                return point
            self._keep(point, self._created)
            if point.record.get("type") != "hw watchpoint":
                await self.remove(
                    point, problem="was not set: the processor cannot watch it. Name a smaller part."
                )
                return point
            self._untried.append(point)
            point.frame = await mark_frame(self._process, number, parse_integer(address.fields["value"]) or 0)
        return point

    async def remove(self, *points: Point, problem: str | None = None) -> None:
        numbers: list[str] = []
        for point in (point for point in points if point.number):
            numbers += filter(None, (point.number, point.frame.breakpoint if point.frame else None))
            del self._points[point.number or ""]
            point.number, point.frame = None, None
            point.problem = problem or (point.problem if point.is_pending else None)
        if numbers and not self._process.has_exited:
            await self._process.ask(f"-break-delete {' '.join(numbers)}")

    async def take_hits(self, halt: Halt) -> list[Point]:
        """Returns the points that a stop is for. gdb names only one, so their counts tell.

        A watch whose frame has returned is removed: its memory now belongs to whatever is called next.
        """
        self._untried.clear()
        hit = [point for point in self._points.values() if point.hits > point.seen]
        for point in hit:
            point.seen = point.hits
            if point.frame and await was_unwound(self._process, point.frame):
                point.has_frame_ended = True
        hit = [point for point in hit if not point.has_frame_ended]
        named = halt.fields.get("bkptno")
        if halt.kind == "hit" and halt.problem and named in self._points and self._points[named] not in hit:
            hit.append(self._points[named])
        ended = [point for point in self._points.values() if point.has_frame_ended]
        await self.remove(*ended, problem="ended when its function returned.")
        return hit if halt.kind == "hit" else []

    async def drop_refused_watch(self, problem: str) -> bool:
        """Removes the newest watch if a resume failed for its sake. Only then is it put in the processor."""
        untried = [point for point in self._untried if point.number]
        if untried and "watchpoint" in problem:
            await self.remove(
                untried[-1], problem="was not set: the processor has no room for it, or watches nothing."
            )
            return True
        return False

    def _keep(self, point: Point, record: dict[str, Any]) -> None:
        point.number, point.record, point.was_set = record["number"], record, "pending" not in record
        self._points[record["number"]] = point

    def _on_event(self, event: GdbEvent) -> None:
        if not event.name.startswith("breakpoint-") or not isinstance(
            record := event.fields.get("bkpt"), dict
        ):
            return
        if event.name == "breakpoint-created":
            self._created = record
        for point in self._points.values():
            if record["number"] == point.number:
                point.record = record
                point.was_set |= not point.is_pending
            elif point.frame and record["number"] == point.frame.breakpoint and int(record.get("times", 0)):
                point.has_frame_ended = True
