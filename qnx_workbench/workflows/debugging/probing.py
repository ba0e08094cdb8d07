"""Runs probes: at each hit it reads the values and resumes, and in the end it gives the table."""

import asyncio
import posixpath
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

from qnx_workbench.debugger.cpp_names import shorten_name
from qnx_workbench.debugger.live.breakpoints import Point
from qnx_workbench.debugger.live.places import read_place
from qnx_workbench.debugger.live.process import Halt
from qnx_workbench.debugger.live.stops import FRAMES_TO_THE_WRITER
from qnx_workbench.debugger.live.symbols import NO_LINES
from qnx_workbench.debugger.mi import console
from qnx_workbench.model.debugging import Probe, ProbeHit, ProbeResults, ProbesEnded, Trigger, error_in
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.text import counted
from qnx_workbench.workflows.debugging.attachment import Attachment
from qnx_workbench.workflows.debugging.debuggers import Debuggers
from qnx_workbench.workflows.debugging.routes import Subject

MAX_HELD_S = 300
"""How long probes may keep a program stopped, in all."""
MAX_TABLE_CHARACTERS = 1024 * 1024
MAX_INLINED_FRAMES = 8


@dataclass
class _Placed:
    probe: Probe
    point: Point
    """Its breakpoint or, once a watch has begun, its watchpoint."""
    rows: int = 0
    moved: str | None = None
    failure: str | None = None

    @property
    def awaits_start(self) -> bool:
        return bool(self.probe.watch) and not self.point.trigger.watch


class Prober:
    """The probes of one process. Once they are done it lets go, and the program runs on at full speed."""

    def __init__(self, debuggers: Debuggers, subject: Subject, probes: Sequence[Probe]) -> None:
        self._debuggers = debuggers
        self._subject = subject
        self._probes = probes
        self._placed: list[_Placed] = []
        self._hits: list[ProbeHit] = []
        self.hit_times: list[float] = []
        """When each row was read, by which the tables of several processes are merged."""
        self._room = MAX_TABLE_CHARACTERS
        self._notes: list[str] = []
        self._ended: ProbesEnded | None = None
        self._attachment: Attachment | None = None
        self._closing: asyncio.Task[None] | None = None
        self._hold = debuggers.claim(subject, self.release)

    async def begin(self) -> None:
        """Attaches, places the probes and lets the program start."""
        try:
            attachment = self._attachment = await self._debuggers.attach(self._subject, self._hold)
            points = await attachment.place([Trigger(at=probe.at, when=probe.when) for probe in self._probes])
            self._placed = list(map(_Placed, self._probes, points))
            if self._subject.target.system.debugging.traces_with_runner:
                await attachment.process.ask(console("catch fork"), console("catch vfork"))
        except BaseException:
            await self.release("stopped")
            raise
        self._hold.held_s = 0
        self._debuggers.tasks.start(self._drive(attachment))

    async def release(self, reason: str) -> None:
        self._ended = self._ended or cast(ProbesEnded, reason)
        self._closing = self._closing or self._debuggers.tasks.start(self._close())
        await asyncio.shield(self._closing)

    @property
    def results(self) -> ProbeResults:
        notes = [*map(self._tell, self._placed), *self._notes]
        if attachment := self._attachment:
            notes += [NO_LINES] * (attachment.symbols.lacks_lines and NO_LINES not in "".join(notes))
            if attachment.forks:
                notes.append(f"It forked {counted(attachment.forks, 'time')}, and no child was probed.")
        libraries = self._attachment.symbols.libraries if self._attachment else {}
        if any(posixpath.basename(path).startswith(("libasan", "liblsan")) for path in libraries):
            notes.append("Leaks were not checked, which LeakSanitizer cannot do under a debugger.")
        ended = self._ended or "stopped"
        return ProbeResults(
            hits=tuple(self._hits), ended=ended, held_ms=round(self._hold.held_s * 1000), notes=tuple(notes)
        )

    async def _close(self) -> None:
        try:
            if self._attachment:
                await self._attachment.close()
        finally:
            await self._debuggers.disclaim(self._subject, self._hold)

    async def _drive(self, attachment: Attachment) -> None:
        reason: ProbesEnded = "debugger_lost"
        try:
            reason = await self._until_done(attachment)
        except WorkbenchError as error:
            if not self._ended:
                self._notes.append(f"Probing ended early: {error.message}")
        finally:
            is_lost = reason == "debugger_lost" and not self._ended
            await self.release(reason)
        if is_lost:
            self._notes += filter(None, [await attachment.end_unprotected_run()])

    async def _until_done(self, attachment: Attachment) -> ProbesEnded:
        while any(placed.point.number for placed in self._placed) and self._room > 0:
            if self._hold.held_s > MAX_HELD_S:
                self._notes.append(f"Probing ended after it had held the program for {MAX_HELD_S} s.")
                return "time_limit"
            halt, points = await attachment.advance("-exec-continue")
            if halt.kind == "exited":
                return "exited"
            if halt.kind == "signal":
                self._notes.append(f"Probing ended at its {halt.signal}.")
                return "signal"
            if halt.kind == "exec":
                self._notes.append(f"Probing ended when it ran {halt.fields.get('new-exec')} in its place.")
                return "exec"
            if halt.kind == "failed":
                raise WorkbenchError("gdb_failed", halt.problem or "", "")
            for placed in [placed for placed in self._placed if placed.point in points]:
                await self._take_hit(attachment, placed, halt)
        if self._room <= 0:
            self._notes.append(f"Probing ended when its table had {MAX_TABLE_CHARACTERS >> 20} MiB.")
        is_cut = self._room <= 0 or any(placed.rows >= placed.probe.max_hits for placed in self._placed)
        return "max_hits" if is_cut else "no_probe_left"

    async def _take_hit(self, attachment: Attachment, placed: _Placed, halt: Halt) -> None:
        probe, point = placed.probe, placed.point
        at, level = (probe.at, 0) if point.trigger.watch else await _locate(attachment, point, halt)
        failed: dict[str, str] = {}
        if halt.problem and probe.when and not point.trigger.watch:
            # gdb does not say whose condition it was.
            tested = await attachment.values([probe.when], halt.thread, level)
            failed = tested if error_in(tested[probe.when]) else {}
        if placed.awaits_start:
            placed.failure = halt.problem if failed else None
            if not failed:
                placed.moved = point.describe().note
                await attachment.breakpoints.remove(point)
                placed.point = await attachment.breakpoints.watch(
                    Trigger(watch=probe.watch), halt.thread, level
                )
            return
        hit = ProbeHit(
            at=at,
            thread=await attachment.process.tid(halt.thread),
            values={},
            service=probe.service,
        )
        if probe.watch:
            frames = await attachment.stops.frames(hit.thread, FRAMES_TO_THE_WRITER)
            write = await attachment.stops.write(halt, point, frames)
            function, level = shorten_name(write.frame.label), write.frame.level
            hit = replace(
                hit,
                at=write.place,
                watch=probe.watch,
                old=write.old,
                new=write.new,
                function=function,
                via=write.via,
                also=write.also or None,
            )
        values = await attachment.values(probe.expressions, halt.thread, level)
        self._hits.append(replace(hit, values=failed | values))
        self.hit_times.append(time.monotonic())
        self._room -= len(repr(self._hits[-1]))
        placed.rows += 1
        if placed.rows >= probe.max_hits:
            await attachment.breakpoints.remove(point)

    def _tell(self, placed: _Placed) -> str:
        probe, point = placed.probe, placed.point
        of = f" in {probe.service}" if probe.service else ""
        if point.is_pending and not point.was_set:
            return f"The probe at {probe.at}{of} was never set: {point.problem}"
        described = point.describe()
        if described.state == "failed" and not (placed.rows or point.has_frame_ended):
            return f"{'' if point.trigger.watch else 'The probe at '}{described.note}"
        condition = f" with {probe.when}" if probe.when else ""
        if placed.awaits_start:
            unreached = f"{probe.at} was not reached{condition}."
            why = f"its condition failed: {placed.failure}" if placed.failure else unreached
            told = f"The watch on {probe.watch}{of} never began: {why}"
        elif probe.watch:
            told = f"{probe.watch}{of} changed {counted(placed.rows, 'time')}{self._last_write(probe)}."
        else:
            count = f"hit {counted(placed.rows, 'time')}" if placed.rows else "not reached"
            told = f"{probe.at}{of} was {count}{condition}."
        limit = "That is max_hits, so later ones were not seen." if placed.rows >= probe.max_hits else None
        return " ".join(filter(None, [told, limit, placed.moved, described.note]))

    def _last_write(self, probe: Probe) -> str:
        if not (last := next((hit for hit in reversed(self._hits) if hit.watch == probe.watch), None)):
            return f" from {probe.at} on"
        by = f"{last.via}, called by " if last.via else ""
        told = f", last from {last.old} to {last.new} by {by}{last.function} at {last.at}"
        told += "".join(f" or {other}" for other in last.also or ())
        if shared := sum(bool(hit.also) for hit in self._hits if hit.watch == probe.watch):
            told += (
                f". In {counted(shared, 'row')}, several threads wrote at once, and `also` names the others"
            )
        return told


async def _locate(attachment: Attachment, point: Point, halt: Halt) -> tuple[str, int]:
    """Returns the place that was really hit, and its frame. gdb may stand in a call that is inlined there."""
    at, frames = point.trigger.at or "", [halt.fields.get("frame", {})]
    place, wanted = read_place(at), {(each.get("fullname"), each.get("line")) for each in point.locations}

    def is_wanted(frame: dict[str, str]) -> bool:
        return (frame.get("fullname"), frame.get("line")) in wanted

    if place.line and not is_wanted(frames[0]):
        command = f"-stack-list-frames --thread {halt.thread} 0 {MAX_INLINED_FRAMES}"
        frames += (await attachment.process.ask(command))[0].fields.get("stack", [])
    frame = next(filter(is_wanted, frames), frames[0])
    level, paths = int(frame.get("level", 0)), {path for path, _ in wanted if path}
    if len(paths) > 1 and frame.get("fullname") in paths:
        return f"{posixpath.relpath(frame['fullname'], posixpath.commonpath(paths))}:{frame['line']}", level
    return f"{place.file}:{frame['line']}" if place.line and is_wanted(frame) else at, level
