"""Turns gdb's halt into the stop that callers get: the place, its source and its locals."""

from collections.abc import Sequence
from dataclasses import replace

from qnx_workbench.debugger.expressions import shorten
from qnx_workbench.debugger.live.breakpoints import Point
from qnx_workbench.debugger.live.process import MAX_CELL_CHARACTERS, Halt
from qnx_workbench.model.debugging import Stop, StopReason
from qnx_workbench.workflows.debugging.attachment import Attachment


async def read_stop(attachment: Attachment, halt: Halt, reason: StopReason, points: Sequence[Point]) -> Stop:
    process, stops = attachment.process, attachment.stops
    if reason != "attached" and halt.thread in process.threads:
        tid = await process.tid(halt.thread)
    else:
        # After an attach gdb names any thread, and after a failed command none. The main one may have ended.
        await process.learn_threads()
        tid = process.pid if process.pid in process.numbers else min(process.numbers, default=1)
    frames, warnings = await stops.in_detail(tid, await stops.frames(tid))
    warnings += attachment.symbols.take_warnings()
    if halt.problem and halt.kind != "paused":
        what = "Its condition could not be tested" if halt.kind == "hit" else "It could not go on"
        warnings.insert(0, f"{what}: {halt.problem}")
    stop = Stop(
        reason=reason,
        thread=tid,
        frames=tuple(frames),
        signal_name=halt.signal if reason == "signal" else None,
        returned=shorten(halt.fields.get("return-value"), MAX_CELL_CHARACTERS),
        note=" ".join(dict.fromkeys(warnings)) or None,
    )
    if frames and (watch := next((point for point in points if point.trigger.watch), None)):
        write = await stops.write(halt, watch, frames)
        by = f"{write.place}, in {write.via}" if write.via else write.place
        by += f", or at the same moment by {' or '.join(write.also)}" if write.also else ""
        stop = replace(stop, watch=watch.trigger.watch, old=write.old, new=write.new, written_at=by)
    return stop


async def look_at(attachment: Attachment, stop: Stop, thread: int | None, level: int | None) -> Stop:
    """Returns the same stop, seen from another thread or frame."""
    if thread in (None, stop.thread) and level is None:
        return stop
    tid = thread or stop.thread
    frames, warnings = await attachment.stops.in_detail(tid, await attachment.stops.frames(tid), level)
    seen = stop if tid == stop.thread else Stop(reason=stop.reason, thread=tid, frames=())
    return replace(seen, frames=tuple(frames), note=" ".join(warnings) or None)
