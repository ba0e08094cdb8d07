"""The one tree on a target that all of a workspace's execs share, and the way back from it."""

import asyncio
import contextlib
import os
import secrets
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from os.path import isdir, isfile
from pathlib import Path

from qnx_workbench.host.context import Host
from qnx_workbench.host.digests import Stamp, stamp_at
from qnx_workbench.host.workspace import Workspace
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.runs.supervisor import Supervisor
from qnx_workbench.runs.trees.sending import ROOT, TreeFile, date_of
from qnx_workbench.runs.trees.tree import OTHER_LIBRARIES, Tree, TreeContents, open_tree, tree_folder
from qnx_workbench.targets.runner.frames import RunnerFrame
from qnx_workbench.targets.target import Target
from qnx_workbench.workflows.crashes.fetching import fetch_core
from qnx_workbench.workflows.exec.paths import HostPaths

NAME = "exec"
MAX_RETURNED_FILES = 5000
MAX_RETURNED_BYTES = 1024 * 1024 * 1024
PARALLEL_FETCHES = 4

Known = dict[Path, tuple[int, int] | None]
"""Each path that came from the host or went back to it, with a file's date and size in the mirror."""


@dataclass(frozen=True, slots=True)
class Entry:
    """A file or a folder in the mirror."""

    date: int
    size: int
    mode: int = 0
    """Zero for a folder."""


class Mirror:
    """Remembers what the mirror holds, to tell what a program wrote and what the host no longer has."""

    def __init__(self, host: Host, runs: Supervisor) -> None:
        self._host = host
        self._runs = runs
        self._known: Known | None = None
        self._returned: dict[Path, Stamp | None] = {}
        self._users = 0
        self._link: contextlib.AsyncExitStack | None = None
        """Holds the link for paths that are compiled in, until the last user has left."""
        self._updating = asyncio.Lock()

    @contextlib.asynccontextmanager
    async def holding(
        self, target: Target, contents: TreeContents, workspace: Workspace
    ) -> AsyncIterator[Tree]:
        """Gives the tree with `contents` in it, and without what has gone from the host."""
        host = replace(self._host, workspace=workspace)
        async with contextlib.AsyncExitStack() as held:
            opening, tree = partial(open_tree, host, self._runs, target, NAME, exact=False), None
            async with self._updating:
                if self._known is None:
                    found = await self._list(target, [Path("/")])
                    self._known = dict.fromkeys(found) | _versions(found)
                known, is_busy = dict(self._known), self._users > 0
                self._users += 1
                held.push_async_callback(self._leave)
                change = await asyncio.to_thread(self._as_change, contents, known, is_busy)
                if contents.link and not self._link:
                    link, only_link = contextlib.AsyncExitStack(), _only_link(contents)
                    await link.enter_async_context(opening(only_link))
                    self._link = link
                # One at a time, so that tests which start together send their program once.
                if change.files or change.gone or not _has_programs(known, change):
                    self._note(change, tree := await held.enter_async_context(opening(change)))
            if not tree:
                self._note(change, tree := await held.enter_async_context(opening(change)))
            yield tree

    def _note(self, change: TreeContents, tree: Tree) -> None:
        assert self._known is not None
        for path in change.gone:
            self._known.pop(path, None)
        self._known |= dict.fromkeys((*change.folders, *(path.parent for path in tree.files)))
        self._known |= {path: (file.date, file.size) for path, file in tree.files.items()}

    async def _leave(self) -> None:
        self._users -= 1
        if not self._users:
            self._returned.clear()
            link, self._link = self._link, None
            if link:
                await link.aclose()

    def _as_change(self, contents: TreeContents, known: Known, is_busy: bool) -> TreeContents:
        """Adds what to remove. While others run, only the host's changes go, or theirs would be undone."""

        def is_there(path: Path, file: TreeFile) -> bool:
            return known.get(path) == (file.date, file.size) or self._returned.get(path, ()) == stamp_at(path)

        files = {
            path: file for path, file in contents.files.items() if not (is_busy and is_there(path, file))
        }
        lacking = (path for path, is_file in known.items() if not (isfile if is_file else isdir)(path))
        gone = [path for path in lacking if not path.is_relative_to(OTHER_LIBRARIES)]
        return replace(contents, files=files, gone=gone, link=None)

    async def bring_back(self, tree: Tree, paths: HostPaths) -> None:
        """Copies to the host the files that were written at or below the named paths."""
        assert self._known is not None
        found = await self._list(tree.target, paths.named) if paths.named else {}
        written = [path for path, now in _versions(found).items() if self._known.get(path) != now]
        if (
            len(written) > MAX_RETURNED_FILES
            or sum(found[path].size for path in written) > MAX_RETURNED_BYTES
        ):
            message = f"The program wrote over {MAX_RETURNED_FILES} files or 1 GB, so none was brought back."
            raise WorkbenchError("file_too_large", message, f"They are in {tree.path(Path('/'))}.")
        for folder in (path for path in found if not found[path].mode and paths.workspace.allows(path)):
            # One that is known and missing has been removed from the host meanwhile.
            if folder not in self._known:
                with contextlib.suppress(OSError):
                    folder.mkdir(parents=True, exist_ok=True)
                    self._known[folder] = None
        waiting = iter(written)

        async def fetch_in_turn() -> None:
            for path in waiting:
                # The target names these, and a link on the host may lead anywhere.
                if paths.workspace.allows(path) and (isfile(path) or not os.path.exists(path)):
                    await self._fetch(tree, path, found[path])

        async with asyncio.TaskGroup() as group:
            for _ in range(min(PARALLEL_FETCHES, len(written))):
                group.create_task(fetch_in_turn())

    async def _fetch(self, tree: Tree, path: Path, entry: Entry) -> None:
        assert self._known is not None
        real = path.resolve()
        fresh = real.with_name(f".new-{secrets.token_hex(4)}")
        try:
            real.parent.mkdir(parents=True, exist_ok=True)
            shared = tree.stager.channel
            digest = await fetch_core(
                tree.target, shared, tree.path(path), fresh, max_bytes=MAX_RETURNED_BYTES
            )
            # Dated by its digest, it is a copy that we sent, and the host's may be newer.
            if date_of(digest) != entry.date:
                fresh.chmod((real.stat().st_mode if real.exists() else entry.mode) & 0o777)
                fresh.replace(real)
                self._known[path], self._returned[path] = (entry.date, entry.size), stamp_at(path)
        except (OSError, WorkbenchError) as error:
            # Another program may have removed it meanwhile.
            if not (isinstance(error, WorkbenchError) and error.code == "core_not_found"):
                reason = error.message if isinstance(error, WorkbenchError) else f"{error.strerror}."
                hint = "Check the link, the folder's permissions and the free space."
                raise WorkbenchError("copy_failed", f"{path} was not brought back: {reason}", hint) from error
        finally:
            with contextlib.suppress(OSError):
                fresh.unlink()

    async def _list(self, target: Target, paths: Sequence[Path]) -> dict[Path, Entry]:
        """Returns what the mirror holds at and below `paths`."""
        root, found = f"{tree_folder(self._host, self._runs, target, NAME)}/{ROOT}", {}
        order = RunnerFrame.of("list", (("path", f".{path}".rstrip("/")) for path in paths))
        async with self._runs.channel(target).command("list", root) as pipe:
            await pipe.write(order.encode())
            while (answer := await pipe.answer()).name == "entry":
                date, size, mode, name = os.fsdecode(answer.data).split(" ", 3)
                path = Path(os.path.normpath(name[1:] or "/"))
                if path.name and any(path.is_relative_to(asked) for asked in paths):
                    found[path] = Entry(int(date), int(size), int(mode, 8))
        if answer.name != "listed":
            raise WorkbenchError("file_too_large", f"{root} has too many files.", "Remove it on the target.")
        return found


def _versions(found: dict[Path, Entry]) -> dict[Path, tuple[int, int]]:
    return {path: (entry.date, entry.size) for path, entry in found.items() if entry.mode}


def _has_programs(known: Known, contents: TreeContents) -> bool:
    kept = ((path, files.program) for path, files in contents.programs.items())
    return all((known.get(path) or [0])[0] == date_of(program.sha256) for path, program in kept)


def _only_link(contents: TreeContents) -> TreeContents:
    return replace(contents, programs={}, files={}, folders=())
