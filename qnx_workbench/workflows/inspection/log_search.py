"""Answers `logs` from the log that the host keeps."""

import time
from bisect import bisect_left
from dataclasses import replace

from qnx_workbench.logs.keeper import LogKeeper
from qnx_workbench.logs.query import LogFilter, Matches
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.logs import LogMark, LogPage, PlacedMark
from qnx_workbench.targets.registry import Registry
from qnx_workbench.workflows.inspection.monitors import Monitors

MAX_MARKS = 50
_WAIT_PERIOD_S = 0.25
# `date +%s` gives whole seconds.
_CLOCK_GRAIN_S = 2
_LINK_DOWN = ("target_down", "ssh_failed", "timeout")


async def search_log(
    targets: Registry,
    monitors: Monitors,
    name: str,
    wanted: LogFilter,
    *,
    limit: int,
    since_s: float | None = None,
    cursor: int | None = None,
    wait_s: float = 0,
) -> LogPage:
    """Returns the last `limit` matches or, after a cursor, the first, so that a follower misses none."""
    deadline = time.monotonic() + wait_s
    targets.record(name)
    keeper = monitors.keep_log(name)
    matches, notes = Matches(), []
    stale = await _refresh(targets, name, keeper)
    if since_s is not None:
        now = keeper.target_time
        wanted = replace(wanted, between=(now - since_s, now + wait_s + _CLOCK_GRAIN_S))
    position = cursor or 0
    if position > keeper.stream.end:
        notes.append("The cursor is from a log that is no longer kept, so this starts from the oldest entry.")
        position = 0
    while True:
        batch = keeper.stream.read(position)
        first = batch.cursor - len(batch.items)
        if batch.dropped and (cursor is not None or position):
            lost = LogMark(mark="gap", text=f"{batch.dropped} lines after the cursor are no longer held.")
            matches.marks.append((first, lost))
        await matches.add(batch.items, first, wanted)
        position = batch.cursor
        if matches.entries or time.monotonic() >= deadline:
            break
        await keeper.stream.follow(position, min(_WAIT_PERIOD_S, deadline - time.monotonic()), 1)
        stale = await _refresh(targets, name, keeper)
    if stale:
        notes.append(f"The target cannot be read now, so this is what the host had kept. {stale.message}")

    truncated = len(matches.entries) > limit
    chosen = matches.entries[-limit:] if cursor is None else matches.entries[:limit]
    if truncated and cursor is not None:
        position = chosen[-1][0] + 1
    cursors = [at for at, _ in chosen]
    # A mark just before the first entry still belongs to it.
    start = matches.entries[-limit - 1][0] if truncated and cursor is None else 0
    marks = [
        PlacedMark(mark=mark.mark, text=mark.text, run_id=mark.run_id, before=bisect_left(cursors, at))
        for at, mark in matches.marks
        if start <= at < position and (mark.mark in ("gap", "restart") or wanted.is_empty)
    ]
    return LogPage(
        target=name,
        target_time=None if stale else int(keeper.target_time),
        total_entries=matches.total_entries,
        matched=len(matches.entries),
        returned=len(chosen),
        truncated=truncated,
        source_truncated=keeper.truncated,
        cursor=position,
        entries=tuple(entry for _, entry in chosen),
        marks=tuple(marks[-MAX_MARKS:]) or None,
        note=" ".join(notes) or None,
    )


async def _refresh(targets: Registry, name: str, keeper: LogKeeper) -> WorkbenchError | None:
    """Reads new entries. A lost link is returned, and raised only if the host has kept no log to show."""
    await keeper.restore()
    try:
        async with targets.using(name, "logs") as target:
            await keeper.read(target.platform)
    except WorkbenchError as error:
        if error.code not in _LINK_DOWN or not keeper.stream.end:
            raise
        return error
    return None
