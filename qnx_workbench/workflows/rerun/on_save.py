"""Watch mode: save a file, and the program is built and run again."""

import asyncio
import contextlib
import math
import time
from collections import deque
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from watchfiles import awatch

from qnx_workbench.host.context import Host
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.events import BuildChanged, Event
from qnx_workbench.workflows.rerun.scope import Scope, find_scope

QUIET_MS = 40
"""An editor's save is several events. They count as one once it has been quiet for this long."""
MAX_GATHERING_MS = 400
REWRITES_TO_IGNORE = 8
_FIRST_LOOK_MS = 300
_CLOCK_TICK_S = 0.01

Cycle = Callable[[], Coroutine[Any, Any, object]]


async def rerun_on_save(
    host: Host, arguments: Callable[[], Mapping[str, Any]], cycle: Cycle, say: Callable[[str], None]
) -> None:
    """Runs `cycle` now and after each save, until cancelled. A cycle that a save outdates is cancelled.

    `arguments` gives those of deploy_and_run, and may block. `host` must publish the cycle's builds.
    """
    rerunner = _Rerunner(host, arguments, cycle, say)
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
class _Build:
    began: float
    ended: float = math.inf
    written: set[Path] = field(default_factory=set)


class _OwnOutputs:
    """Tells a build's writes from a person's, since the file system does not say who wrote.

    A file written during a build is the build's if it is new, or a rule names it as an output, or many
    builds in a row have changed it. One that is saved while nothing builds is the person's again.
    """

    def __init__(self) -> None:
        self.paths: set[Path] = set()
        self._builds: deque[_Build] = deque(maxlen=REWRITES_TO_IGNORE)

    def on_event(self, event: Event) -> None:
        if not isinstance(event, BuildChanged):
            return
        if not (event.result or event.problem):
            self._builds.append(_Build(event.at - _CLOCK_TICK_S))
        elif running := [build for build in self._builds if build.ended == math.inf]:
            running[0].ended = event.at

    def saved_by_hand(self, scope: Scope, earlier: Scope) -> list[Path]:
        changed = scope.changes_since(earlier)
        for path in changed:
            at = scope.stamps[path][3] / 1e9 if path in scope.stamps else time.time()
            build = next((past for past in reversed(self._builds) if past.began <= at <= past.ended), None)
            if build is None or not scope.builds_a_project:
                self.paths.discard(path)
                continue
            build.written.add(path)
            rewrites = sum(path in past.written for past in self._builds)
            if (
                path not in earlier.stamps
                or path.name in scope.output_names
                or rewrites == REWRITES_TO_IGNORE
            ):
                self.paths.add(path)
        return sorted(changed - self.paths)


class _Rerunner:
    def __init__(
        self, host: Host, arguments: Callable[[], Mapping[str, Any]], cycle: Cycle, say: Callable[[str], None]
    ) -> None:
        self.outputs = _OwnOutputs()
        self._workspace = host.workspace
        self._arguments = arguments
        self._cycle = cycle
        self._say = say
        self._task: asyncio.Task[None] | None = None
        self._scope = Scope({}, frozenset())

    async def run(self) -> None:
        self._scope = await asyncio.to_thread(lambda: find_scope(self._workspace, self._arguments()))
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
        """Until the folders change. An event only prompts a look at the files, so none can be missed."""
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
            self._scope = await asyncio.to_thread(lambda: find_scope(self._workspace, self._arguments()))
        except WorkbenchError as error:
            self._say(f"{error.message} {error.hint}")
            return
        ignored = set(self.outputs.paths)
        saved = self.outputs.saved_by_hand(self._scope, earlier)
        for path in sorted((self.outputs.paths - ignored).intersection(earlier.stamps)):
            self._say(f"Ignoring {self._workspace.shorten(path)}, which the build writes")
        if saved:
            others = f" and {len(saved) - 1} more" if len(saved) > 1 else ""
            self._say(f"{self._workspace.shorten(saved[0])}{others} changed")
            await self.stop_cycle()
            self._task = asyncio.create_task(self._run_cycle())

    async def _run_cycle(self) -> None:
        try:
            await self._cycle()
        except WorkbenchError as error:
            self._say(f"{error.message} {error.hint}")
        self._say("Waiting for a save")
