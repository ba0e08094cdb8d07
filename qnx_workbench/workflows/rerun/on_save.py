"""Builds and runs a program, or its tests, again whenever one of its files is saved."""

import asyncio
import contextlib
import math
import os
import time
from collections import deque
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from watchfiles import awatch

from qnx_workbench.builds.project.files import CODE_SUFFIXES
from qnx_workbench.builds.project.tree import walk_files
from qnx_workbench.builds.systems.table import find_inputs, is_build_file, make_recipe, named_outputs
from qnx_workbench.host.context import Host
from qnx_workbench.host.digests import Stamp, stamp_at
from qnx_workbench.host.workspace import Workspace
from qnx_workbench.model.arguments import as_list
from qnx_workbench.model.builds import BuildRequest
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.events import BuildChanged, Event
from qnx_workbench.model.wire import from_wire
from qnx_workbench.runs.input_files import name_files
from qnx_workbench.workflows.runs.launches import LAUNCH_FILE

QUIET_MS = 40
"""An editor's save is several events. They count as one once it has been quiet for this long."""
MAX_GATHERING_MS = 400
REWRITES_TO_IGNORE = 8
_FIRST_LOOK_MS = 300
_CLOCK_TICK_S = 0.01
_LAST_WRITES_S = 0.25
"""What a cycle has printed may reach a file this much later, as through `tee`."""

Cycle = Callable[[], Awaitable[object]]


@dataclass(frozen=True)
class Scope:
    """The files whose saving runs a program again, as they are now."""

    stamps: Mapping[Path, Stamp]
    folders: frozenset[Path]
    """The folders in which to listen for changes."""
    output_names: frozenset[str] = frozenset()
    """The names of the files that a build rule says it writes."""
    builds_a_project: bool = False
    data: frozenset[Path] = frozenset()
    """Those of the files that are neither code nor named in the arguments, and that a run may write too."""


def find_scope(
    workspace: Workspace, arguments: Mapping[str, Any], data_except: Collection[Path] | None = None
) -> Scope:
    """Finds the files behind deploy_and_run's `arguments`, also of what cannot be built. This blocks."""
    try:
        return _scope_of(workspace, arguments, data_except)
    except (TypeError, AttributeError):
        # A launch with a value of the wrong type. The run reports it, and saving the file may mend it.
        return _scope_of(workspace, {}, data_except)


def _scope_of(
    workspace: Workspace, arguments: Mapping[str, Any], data_except: Collection[Path] | None
) -> Scope:
    programs = [arguments, *(arguments.get("services") or ())]
    sources = {program["source"] for program in programs if program.get("source")}
    builds = [(source, _shared_options(source, arguments)) for source in sources]
    own = (
        (service.get("source") or arguments.get("source"), service.get("build")) for service in programs[1:]
    )
    builds += [(source, options) for source, options in own if source and options]
    files = [workspace.root / LAUNCH_FILE, *(workspace.root / source for source in sources)]
    folders: list[Path] = []
    data: set[Path] = set()
    for source, options in builds:
        with contextlib.suppress(WorkbenchError, ValidationError):
            given = {key: value for key, value in options.items() if value is not None}
            inputs = find_inputs(
                workspace, make_recipe(workspace, from_wire(BuildRequest, given | {"path": source}))
            )
            folders += inputs.folders
            # A project's other files count only on request, since its programs may write among them.
            code = (path for path in inputs.files if is_build_file(path) or path.suffix in CODE_SUFFIXES)
            files += code if inputs.folders else inputs.files
            data.update(() if data_except is None else inputs.files)
    outputs = named_outputs(files)
    # Beside a project, a named binary is most likely what that project links.
    files += _named_files(workspace, arguments, [] if folders else programs)
    # An editor keeps what is not saved yet under a name such as #a.c#.
    data = {path for path in data.difference(files) if not path.name.startswith("#")}
    watched = {*files, *data}.difference(data_except or ())
    stamps = {path: stamp for path in watched if (stamp := stamp_at(path))}
    listened = (*folders, *files, *{path.parent for path in watched})
    return Scope(stamps, frozenset(filter(os.path.isdir, listened)), outputs, bool(folders), frozenset(data))


def _shared_options(source: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    is_main = arguments.get("source") in (None, source)
    return {
        **(arguments.get("build") or {}),
        **dict.fromkeys(() if is_main else ("sources", "output", "build_dir")),
    }


def _named_files(
    workspace: Workspace, arguments: Mapping[str, Any], programs: list[Mapping[str, Any]]
) -> Iterator[Path]:
    uploads = arguments.get("files") or ()
    names = [*(uploads.values() if isinstance(uploads, dict) else uploads)]
    names += [program.get("binary") for program in programs]
    scenarios = (each.get("scenario") for each in as_list(arguments.get("faults") or None))
    for name in filter(None, (*names, *scenarios)):
        with contextlib.suppress(WorkbenchError):
            for _, path in name_files(workspace, [name]):
                yield from walk_files(workspace, path) if os.path.isdir(path) else [path]


async def rerun_on_save(
    host: Host,
    arguments: Callable[[], Mapping[str, Any]],
    cycle: Cycle,
    say: Callable[[str], None],
    *,
    data_except: Collection[Path] | None = None,
) -> None:
    """Runs `cycle` now and after each save, until cancelled. A cycle that a save outdates is cancelled.

    `arguments` gives those of deploy_and_run, and may block. `host` must publish the cycle's builds.
    With `data_except`, a project's data counts as well as its code, except for those files.
    """
    rerunner = _Rerunner(
        host.workspace, lambda: find_scope(host.workspace, arguments(), data_except), cycle, say
    )
    host.listeners.append(rerunner.outputs.on_event)
    try:
        await rerunner.run()
    except OSError as error:
        hint = "Raise fs.inotify.max_user_watches, or set WATCHFILES_FORCE_POLLING=1."
        raise WorkbenchError("unsupported", f"Cannot watch the project's files: {error}", hint) from error
    finally:
        host.listeners.remove(rerunner.outputs.on_event)
        await rerunner.stop_cycle()


@dataclass
class _Work:
    """A build, or a whole cycle."""

    began: float
    ended: float = math.inf
    written: set[Path] = field(default_factory=set)


class _OwnOutputs:
    """Tells a build's writes from a person's, since the file system does not say who wrote.

    A file written during a build is the build's if it is new, or a rule names it as an output, or many
    builds in a row have changed it. One that is saved while nothing builds is the person's again.
    Data is judged so over whole cycles. A change to it during a build starts none, as it is yet to be sent.
    """

    def __init__(self) -> None:
        self.paths: set[Path] = set()
        self.cycles: deque[_Work] = deque(maxlen=REWRITES_TO_IGNORE)
        self._builds: deque[_Work] = deque(maxlen=REWRITES_TO_IGNORE)

    def on_event(self, event: Event) -> None:
        if not isinstance(event, BuildChanged):
            return
        if not (event.result or event.problem):
            self._builds.append(_Work(event.at - _CLOCK_TICK_S))
        elif running := [build for build in self._builds if build.ended == math.inf]:
            running[0].ended = event.at

    def saved_by_hand(self, scope: Scope, earlier: Scope) -> list[Path]:
        changed = {path for path, _ in scope.stamps.items() ^ earlier.stamps.items()}
        for path in list(changed):
            at = scope.stamps[path][3] / 1e9 if path in scope.stamps else time.time()
            is_data = path in scope.data or path in earlier.data
            works = self.cycles if is_data else self._builds
            if is_data and _going_on(self._builds, at):
                changed.remove(path)
            elif (work := _going_on(works, at)) is None or not scope.builds_a_project:
                self.paths.discard(path)
            else:
                work.written.add(path)
                is_rewritten = sum(path in past.written for past in works) == REWRITES_TO_IGNORE
                if path not in earlier.stamps or path.name in scope.output_names or is_rewritten:
                    self.paths.add(path)
        return sorted(changed - self.paths)


def _going_on(works: deque[_Work], at: float) -> _Work | None:
    return next((past for past in reversed(works) if past.began <= at <= past.ended), None)


@dataclass
class _Rerunner:
    workspace: Workspace
    find_scope: Callable[[], Scope]
    cycle: Cycle
    say: Callable[[str], None]
    outputs: _OwnOutputs = field(default_factory=_OwnOutputs)
    _task: asyncio.Task[None] | None = None
    _scope: Scope = field(init=False)

    async def run(self) -> None:
        self._scope = await asyncio.to_thread(self.find_scope)
        self._task = asyncio.create_task(self._run_cycle())
        while True:
            # A folder may go between finding it and listening to it.
            with contextlib.suppress(FileNotFoundError):
                await self._listen(self._scope.folders)
            await self._look()

    async def stop_cycle(self) -> None:
        if task := self._task:
            if not task.cancelling():
                task.cancel()
            await asyncio.wait([task])

    async def _listen(self, folders: frozenset[Path]) -> None:
        """Listens until the set of folders changes. An event only prompts a look, so no save is missed."""
        if not folders:
            raise WorkbenchError("file_not_found", "The workspace has gone.", "Restore it, and watch again.")
        events = awatch(
            *folders,
            watch_filter=None,
            recursive=False,
            step=QUIET_MS,
            debounce=MAX_GATHERING_MS,
            rust_timeout=_FIRST_LOOK_MS,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        )
        has_looked = False
        async with contextlib.aclosing(events):
            async for changes in events:
                if self._task and self._task.done() and not self._task.cancelled():
                    self._task.result()
                if changes or not has_looked:
                    has_looked = True
                    await self._look()
                if self._scope.folders != folders:
                    return

    async def _look(self) -> None:
        earlier = self._scope
        try:
            self._scope = await asyncio.to_thread(self.find_scope)
        except WorkbenchError as error:
            self.say(f"{error.message} {error.hint}")
            return
        ignored = set(self.outputs.paths)
        saved = self.outputs.saved_by_hand(self._scope, earlier)
        for path in sorted((self.outputs.paths - ignored).intersection(earlier.stamps)):
            writer = "run" if path in earlier.data else "build"
            self.say(f"Ignoring {self.workspace.shorten(path)}, which the {writer} writes")
        if saved:
            others = f" and {len(saved) - 1} more" if len(saved) > 1 else ""
            self.say(f"{self.workspace.shorten(saved[0])}{others} changed")
            await self.stop_cycle()
            self._task = asyncio.create_task(self._run_cycle())

    async def _run_cycle(self) -> None:
        self.outputs.cycles.append(work := _Work(time.time() - _CLOCK_TICK_S))
        try:
            await self.cycle()
        except WorkbenchError as error:
            self.say(f"{error.message} {error.hint}")
        finally:
            work.ended = time.time() + _LAST_WRITES_S
        self.say("Waiting for a save")
