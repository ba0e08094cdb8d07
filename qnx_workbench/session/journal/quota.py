"""Keeps a workspace's state within its quota, giving up bulky data before history.

History is the journal and the records, reports and output of runs. Bulky data is cores, traces, fetched
files and logs. It has whatever room history leaves, and a share that a long history cannot take from it.
"""

import asyncio
import contextlib
import logging
import os
import sqlite3
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from qnx_workbench.host.context import Host
from qnx_workbench.host.files import discard_tree
from qnx_workbench.model.calls import OPEN_STATES, Actor, CallRecord, Plan
from qnx_workbench.model.events import CallChanged
from qnx_workbench.model.state import SessionState
from qnx_workbench.session.journal.file import JOURNAL_NAME
from qnx_workbench.session.journal.writer import Journal

log = logging.getLogger(__name__)

FIRST_CHECK_S = 3
PERIOD_S = 30
SHARE_OF_BULK = 0.25
UNREAD_CORE_S = 300
"""How long a core that has no report yet is left alone."""
MAX_NAMED = 10
_WORKBENCH = Actor("workbench", "workbench", "person")
_MIB = 1024 * 1024
_HISTORY_FOLDERS = ("runs", "crashes")
_BULK_FOLDERS = ("traces", "fetched", "logs")


@dataclass(frozen=True, order=True)
class Stored:
    """Something that is kept or removed as a whole."""

    changed_at: float
    size: int
    paths: tuple[Path, ...]
    """Several where they are links to one file, as the programs of several runs are."""


@dataclass(frozen=True)
class StoredData:
    """A workspace's state, divided into history and bulky data. Each list has the oldest first."""

    history: list[Stored]
    """The folders of runs and crashes. Their sizes leave out their bulky files."""
    bulk: list[Stored]
    working: list[Stored]
    """The workbench's own files, which it removes itself."""


def take_inventory(folder: Path, *, bulky_from: int) -> StoredData:
    """Measures the state, and blocks. Cores are bulky, and so are a run's files of `bulky_from` bytes."""
    history = []
    bulky_files: dict[int, Stored] = {}
    counted: set[int] = set()
    entries = [_files_of(path) for kind in _HISTORY_FOLDERS for path in (folder / kind).glob("*")]
    # A file that several runs share is freed with the newest of them.
    for files in sorted(filter(None, entries), key=_changed_at, reverse=True):
        size = 0
        for path, status in files.items():
            if path.name == "core" or (_size_of(status) >= bulky_from and not _is_record(path)):
                links = bulky_files[status.st_ino].paths if status.st_ino in bulky_files else ()
                bulky_files[status.st_ino] = Stored(status.st_mtime, _size_of(status), (*links, path))
            elif status.st_ino not in counted:
                counted.add(status.st_ino)
                size += _size_of(status)
        history.append(Stored(_changed_at(files), size, (next(iter(files)),)))
    bulk = list(bulky_files.values())
    bulk += [_measure(path) for kind in _BULK_FOLDERS for path in (folder / kind).glob("*")]
    working = [
        _measure(path)
        for path in folder.glob("*")
        if path.name not in _HISTORY_FOLDERS + _BULK_FOLDERS and not path.name.startswith(JOURNAL_NAME)
    ]
    return StoredData(sorted(history), sorted(bulk), sorted(working))


def journal_size(folder: Path) -> int:
    return sum(_measure(path).size for path in folder.glob(f"{JOURNAL_NAME}*"))


def _is_record(path: Path) -> bool:
    return path.suffix == ".json" or path.name.startswith(("stdout", "stderr"))


def _measure(path: Path) -> Stored:
    files = _files_of(path)
    return Stored(_changed_at(files), sum(map(_size_of, files.values())), (path,))


def _files_of(path: Path) -> dict[Path, os.stat_result]:
    """Returns the status of `path`, and then of each file below it."""
    files = {}
    for file in (path, *(Path(root, name) for root, _, names in os.walk(path) for name in names)):
        with contextlib.suppress(FileNotFoundError):
            files[file] = file.lstat()
    return files


def _changed_at(files: dict[Path, os.stat_result]) -> float:
    return max((status.st_mtime for status in files.values()), default=0)


def _size_of(status: os.stat_result) -> int:
    """Returns the bytes in use on disk, since cores are sparse."""
    return status.st_blocks * 512


async def keep_within_quota(host: Host, journal: Journal, state: SessionState) -> None:
    await asyncio.sleep(FIRST_CHECK_S)
    while True:
        try:
            await enforce_quota(host, journal, state)
        except (OSError, sqlite3.Error):
            log.exception("Cannot keep to the quota")
        await asyncio.sleep(PERIOD_S)


async def enforce_quota(host: Host, journal: Journal, state: SessionState) -> None:
    folder, quota = host.locations.session, host.configuration.quota_mb * _MIB
    share = int(quota * SHARE_OF_BULK)
    inventory = await asyncio.to_thread(take_inventory, folder, bulky_from=share)
    history = journal_size(folder) + sum(stored.size for stored in inventory.history)
    room = max(quota - history, share)

    def is_free(stored: Stored) -> bool:
        return not any(_in_use(path, stored.changed_at, folder, state) for path in stored.paths)

    # What cannot fit takes nothing else's place, even while it is in use and must stay.
    bulk = sum(stored.size for stored in (*inventory.bulk, *inventory.working) if stored.size <= room)
    to_tell = []
    for stored in inventory.bulk:
        fits = stored.size <= room
        if (not fits or bulk > room) and is_free(stored):
            await asyncio.to_thread(_remove, stored)
            bulk -= stored.size if fits else 0
            if not fits or stored.paths[0].name == "core":
                to_tell.append(stored)
    if to_tell:
        _tell_the_person(host, journal, to_tell)
    await _shorten_history(journal, inventory.history, history + min(bulk, room) - quota, is_free)


async def _shorten_history(
    journal: Journal, folders: list[Stored], excess: int, is_free: Callable[[Stored], bool]
) -> None:
    journal_can_shrink = True
    while excess > 0 and (folders or journal_can_shrink):
        if journal_can_shrink and (not folders or await journal.oldest_time() < folders[0].changed_at):
            before = journal_size(journal.path.parent)
            journal_can_shrink = await journal.drop_oldest()
            excess -= before - journal_size(journal.path.parent)
        elif is_free(oldest := folders.pop(0)):
            await asyncio.to_thread(_remove, oldest)
            excess -= oldest.size


def _in_use(path: Path, changed_at: float, folder: Path, state: SessionState) -> bool:
    """Whether a live run, a core's reader, a running shim or an unfinished call may need `path`."""
    kind, name, *inside = path.relative_to(folder).parts
    # Watching is one endless call, which needs nothing of the runs that it has finished with.
    calls = {
        call.id: call for call in state.calls.values() if call.state in OPEN_STATES and call.tool != "watch"
    }
    if inside and any(call.tool == "get_crash" for call in calls.values()):
        return True
    is_unread = path.name == "core" and not path.with_name("case.json").exists()
    if is_unread and time.time() - changed_at < UNREAD_CORE_S:
        return True
    if run := state.runs.get(name):
        return run.state == "running" or run.call_id in calls
    traces = (Path(shim.trace) for shim in state.shims.values() if shim.running and shim.trace)
    if any(trace.is_relative_to(path) for trace in traces):
        return True
    changing = (call for call in calls.values() if not (call.plan and call.plan.risk == "read"))
    return kind != "logs" and any(call.started_at <= changed_at for call in changing)


def _remove(stored: Stored) -> None:
    for path in stored.paths:
        log.info("The quota removes %s", path)
        discard_tree(path)


def _tell_the_person(host: Host, journal: Journal, removed: Sequence[Stored]) -> None:
    """Lists what was removed in the timeline, which the screen, the replay and the exports all show."""
    names = [
        f"{stored.paths[0].relative_to(host.locations.session)} ({stored.size / _MIB:.1f} MiB)"
        for stored in removed[:MAX_NAMED]
    ]
    more = f" and {len(removed) - MAX_NAMED} more" if len(removed) > MAX_NAMED else ""
    summary = f"No room in the quota of {host.configuration.quota_mb} MiB: removed {', '.join(names)}{more}."
    next_step = f"Raise quota_mb in {host.locations.config / 'config.toml'} to keep more."
    if any(stored.paths[0].name == "core" for stored in removed):
        next_step += " A core's report is kept, and get_crash fetches it again while its target has it."
    now = time.time()
    notice = CallRecord(
        id=journal.next_call_id(),
        actor=_WORKBENCH,
        tool="quota",
        arguments={},
        state="ok",
        started_at=now,
        ended_at=now,
        plan=Plan(summary=summary, risk="destroy"),
        result={"ok": True, "summary": summary, "next_step": next_step},
    )
    host.publish(CallChanged(notice))
