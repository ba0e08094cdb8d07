"""Publishes the saves in the workspace as they happen, with their diffs."""

import asyncio
import contextlib
import logging
import math
import os
import time
from collections import deque
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path

from watchfiles import Change, awatch

from qnx_workbench.builds.project.inputs import is_source
from qnx_workbench.builds.project.tree import is_skipped
from qnx_workbench.builds.systems.table import is_code
from qnx_workbench.host.digests import Stamp
from qnx_workbench.model.changes import Diff, FileDiff, Save
from qnx_workbench.model.events import Event, Saved
from qnx_workbench.model.state import SessionState
from qnx_workbench.model.targets import LOCAL
from qnx_workbench.session.changes.attempts import Attempts
from qnx_workbench.session.changes.diffs import Differ, DiffSize
from qnx_workbench.session.changes.store import Listing, Version
from qnx_workbench.session.changes.store_file import SAVES, NotKept

log = logging.getLogger(__name__)

MAX_FOLDERS = 2000
MAX_FILES = 200_000
QUIET_MS = 100
"""An editor's save is several events. They count as one once it has been quiet for this long."""
_OVERLAP_S = 2
_MAX_WAITING_BATCHES = 16
_SIZE = DiffSize(20, 200, 12_000)


class SaveWatcher:
    """Listens to the workspace's folders, but for hidden ones and those of builds."""

    def __init__(
        self,
        attempts: Attempts,
        state: SessionState,
        is_generated: Callable[[str, Stamp], bool],
        publish: Callable[[Event], None],
    ) -> None:
        self.is_listening = False
        self._attempts = attempts
        self._store = attempts.store
        self._state = state
        self._is_generated = is_generated
        self._publish = publish
        self._folders: set[str] = set()
        self._has_new_folders = True
        self._seen: dict[str, Stamp | None] = {}
        """The files that are there, each with its stamp at its last save, if that was seen."""
        self._batches: asyncio.Queue[set[tuple[Change, str]]] = asyncio.Queue(_MAX_WAITING_BATCHES)

    def afresh(self) -> "SaveWatcher":
        """Returns a watcher that has not begun, and shares nothing with this one's last look."""
        return SaveWatcher(self._attempts, self._state, self._is_generated, self._publish)

    async def run(self) -> None:
        roots = list(map(str, self._store.workspace.roots))
        self._seen = dict.fromkeys(await asyncio.to_thread(self._add_folders, roots))
        stops, listened = list[asyncio.Event](), set(self._folders)
        async with asyncio.TaskGroup() as listeners:
            try:
                while self._folders:
                    if self._has_new_folders:
                        # The two overlap, or a save would be lost between them.
                        if stops:
                            asyncio.get_running_loop().call_later(_OVERLAP_S, stops[-1].set)
                        stops = [*(stop for stop in stops if not stop.is_set()), asyncio.Event()]
                        self._has_new_folders = False
                        listeners.create_task(self._listen(stops[-1]))
                        await asyncio.sleep(0)
                        unheard, listened = self._folders - listened, set(self._folders)
                        await self._tell_of({(Change.added, folder) for folder in unheard}, are_known=True)
                    await self._tell_of(await self._batches.get())
            finally:
                # A cancellation alone would wait up to 5 s for each listener's thread.
                for stop in stops:
                    stop.set()

    async def _listen(self, stop: asyncio.Event) -> None:
        self.is_listening = True
        while not stop.is_set() and (folders := list(filter(os.path.isdir, list(self._folders)))):
            batches = awatch(
                *folders,
                watch_filter=None,
                recursive=False,
                step=QUIET_MS,
                stop_event=stop,
                poll_delay_ms=1000,
                ignore_permission_denied=True,
            )
            try:
                async with contextlib.aclosing(batches):
                    async for batch in batches:
                        await self._batches.put(batch)
            except FileNotFoundError:
                await asyncio.sleep(QUIET_MS / 1000)  # A folder went before it was listened to.
            except (OSError, RuntimeError) as error:
                log.warning("Cannot watch the workspace for saves: %s", error)
                return

    async def _tell_of(self, batch: set[tuple[Change, str]], *, are_known: bool = False) -> None:
        """Publishes the saves in a batch. The folders that `are_known` are only looked through again."""
        runs, differ = self._state.runs.values(), Differ(self._store, _SIZE)
        is_running = any(run.state == "running" and run.target == LOCAL for run in runs)

        def look() -> tuple[Diff, float]:
            moved = {path for change, path in batch if change != Change.modified}
            if are_known:
                return self._look_at(
                    {path for folder in moved for path in _list(folder)[1]}, differ, is_running
                )
            if gone := tuple(os.path.join(path, "") for path in moved & self._folders):
                self._folders = {path for path in self._folders if not f"{path}/".startswith(gone)}
            paths = {path for _, path in batch if not os.path.basename(path).startswith(".")}
            return self._look_at({*paths, *self._add_folders(moved)}, differ, is_running)

        if batch:
            diff, at = await asyncio.to_thread(look)
            self._attempts.learn_secrets(differ)
            if diff.files:
                self._publish(Saved(Save(id=max(self._state.saves, default=0) + 1, at=at, diff=diff)))

    def _look_at(self, paths: Collection[str], differ: Differ, is_running: bool) -> tuple[Diff, float]:
        """Returns what was saved, and when. This blocks."""
        stamps = self._stamps_at_rest(paths)
        saved = {path: stamp for path, stamp in stamps.items() if self._counts(path, stamp, is_running)}
        told = dict(sorted(saved.items(), key=lambda item: (not is_code(item[0]), item[0]))[: _SIZE.files])
        try:
            diff = self._diff_of(told, differ)
        except NotKept:
            diff = Diff(tuple(FileDiff(path=self._store.name_of(path)) for path in told))
        for path, stamp in stamps.items():
            if not stamp:
                self._seen.pop(path, None)
            elif len(self._seen) < MAX_FILES:
                self._seen[path] = stamp
        times = [stamp[3] / 1e9 for stamp in saved.values() if stamp]
        return replace(diff, files_omitted=len(saved) - len(told)), min(
            max(times, default=math.inf), time.time()
        )

    def _stamps_at_rest(self, paths: Collection[str]) -> dict[str, Stamp | None]:
        """Returns the files' stamps, after one wait if any has only just changed and may be half written."""
        stamps, quiet_s = {path: self._store.stamp_of(path) for path in paths}, QUIET_MS / 1000
        if any(stamp and abs(time.time() - stamp[3] / 1e9) < quiet_s for stamp in stamps.values()):
            time.sleep(quiet_s)
            return {path: self._store.stamp_of(path) for path in paths}
        return stamps

    def _counts(self, path: str, stamp: Stamp | None, is_running: bool) -> bool:
        """Returns whether a change is a save, and not the work of a build or of a program that is running."""
        if stamp is None:
            return path in self._seen and is_code(path)
        if stamp == self._seen.get(path):
            return False
        return (is_code(path) or not is_running) and is_source(path) and not self._is_generated(path, stamp)

    def _diff_of(self, stamps: dict[str, Stamp | None], differ: Differ) -> Diff:
        before = {path: self._store.version_before(path, stamp) for path, stamp in stamps.items()}
        # Other files are kept only once a run has used them, since they may be anybody's private data.
        kept = {path: stamp for path, stamp in stamps.items() if before[path] or is_code(path)}
        if kept:
            self._store.take(Listing(SAVES, kept, is_whole=False))
        versions: dict[str, tuple[Version | None, Version | None]] = {}
        uncompared = []
        for path, stamp in stamps.items():
            is_new, now = path not in self._seen, self._store.latest_version(SAVES, path)
            old = None if is_new else before[path]
            if path not in kept or not (old or is_new):
                note = "new" if is_new else None if stamp else "deleted"
                uncompared.append(FileDiff(path=self._store.name_of(path), note=note))
            elif (old and old.digest) != (now and now.digest):
                versions[path] = old, now
        return Diff((*differ.of_versions(versions).files, *uncompared))

    def _add_folders(self, paths: Collection[str]) -> list[str]:
        """Adds the folders among `paths` and below them, the shallowest first, and returns their files."""
        workspace, waiting, files = self._store.workspace, deque(map(Path, paths)), list[str]()
        while waiting and len(self._folders) < MAX_FOLDERS and len(files) < MAX_FILES:
            folder = waiting.popleft()
            if os.path.islink(folder) or not (os.path.isdir(folder) and workspace.allows(folder)):
                continue
            if folder in workspace.roots or not is_skipped(folder):
                self._folders.add(str(folder))
                self._has_new_folders = True
                below, own = _list(str(folder))
                waiting += map(Path, below)
                files += own
        return files


def _list(folder: str) -> tuple[list[str], list[str]]:
    """Returns the folders and the files in a folder."""
    _, folders, files = next(os.walk(folder), (folder, [], []))
    return [os.path.join(folder, name) for name in folders], [os.path.join(folder, name) for name in files]
