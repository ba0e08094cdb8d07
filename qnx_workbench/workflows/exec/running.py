"""Takes one `exec` from its request to its status. cli/exec/streams.py lists the frames that it sends."""

import asyncio
import contextlib
import secrets
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from weakref import WeakKeyDictionary

from qnx_workbench.builds.native import NativePrograms
from qnx_workbench.faults.shims import Shims
from qnx_workbench.host.context import Host
from qnx_workbench.host.files import discard_tree
from qnx_workbench.host.tasks import in_thread_to_the_end
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.results.runs import Explanation
from qnx_workbench.model.targets import LOCAL
from qnx_workbench.model.text import list_some
from qnx_workbench.runs.exact import EXACT_ORDERS
from qnx_workbench.runs.kept_binaries import KeptBinaries
from qnx_workbench.runs.live import Run
from qnx_workbench.runs.options import RunOptions
from qnx_workbench.runs.supervisor import Supervisor
from qnx_workbench.runs.trees.tree import Tree, TreeCommand
from qnx_workbench.targets.registry import Registry
from qnx_workbench.targets.runner.frames import RunnerFrame, RunnerVanished
from qnx_workbench.targets.target import Target
from qnx_workbench.workflows.exec.contents import ContentsChooser
from qnx_workbench.workflows.exec.endings import describe_crash, is_worth_showing, status_of
from qnx_workbench.workflows.exec.mirror import Mirror
from qnx_workbench.workflows.exec.paths import HostPaths, find_host_paths
from qnx_workbench.workflows.exec.request import ExecRequest
from qnx_workbench.workflows.runs.evidence import RunFailures
from qnx_workbench.workflows.runs.preparing import FOLDER, RunPreparer
from qnx_workbench.workflows.runs.summary import trouble_of

DEADLINE_S = 7 * 24 * 3600
"""The test runner has the real deadline."""
MAX_AT_ONCE = 32
"""On one target. Each takes two of the 128 commands that a runner's channel carries."""
KEPT_COPIES = 16
MAX_SENDINGS = 5
_OPTIONS = RunOptions().model_copy(update={"timeout_s": DEADLINE_S})


@dataclass
class Execution:
    """One `exec`, as its command's connection and the workflow share it."""

    request: ExecRequest
    send: Callable[[RunnerFrame], None]
    run: Run | None = None
    is_abandoned: bool = False
    """Whether the command has gone."""

    async def abandon(self) -> None:
        """Kills the program, or keeps it from starting. A crash is still explained, for the screen."""
        self.is_abandoned = True
        if self.run:
            await self.run.order_stop("cancelled")

    async def obey(self, order: RunnerFrame) -> None:
        if self.run and self.run.ended and order.name == "signal":
            # Only our own work is left to interrupt. The order's number is the host's for that signal.
            self.send(RunnerFrame("killed", order.number))
        elif self.run and order.name in EXACT_ORDERS:
            await self.run.exact.order(order)


@dataclass(frozen=True)
class Execs:
    """Runs the programs of `exec` commands. Screens and records get only those that crash."""

    host: Host
    targets: Registry
    native: NativePrograms
    runs: Supervisor
    shims: Shims
    preparer: RunPreparer
    failures: RunFailures
    _mirrors: WeakKeyDictionary[Target, Mirror] = field(default_factory=WeakKeyDictionary)
    _turns: dict[str, asyncio.Semaphore] = field(
        default_factory=lambda: defaultdict(lambda: asyncio.Semaphore(MAX_AT_ONCE))
    )
    _binaries: KeptBinaries = field(default_factory=KeptBinaries)
    _copies: deque[Path] = field(default_factory=deque)
    """The folders of the latest copies of programs. While one lasts, the next copy costs only a link."""

    async def perform(self, execution: Execution) -> None:
        """Runs the program, and sends its status last. Cancelling this kills it, and waits for that."""
        request = execution.request
        name = self.targets.record(request.target or self._only_target()).name
        paths = await asyncio.to_thread(
            find_host_paths, self.host.workspace, self.host.locations.home, request
        )
        async with self._turns[name], self.targets.using(name, "exec") as target:
            try:
                await self._perform_on(target, execution, paths)
            except RunnerVanished:
                if execution.run:
                    raise
                # Something cleaned the scratch directory under a lasting connection.
                self.native.forget(target)
                await self._perform_on(target, execution, paths)

    async def aclose(self) -> None:
        await self._remove_copies(0)

    def _only_target(self) -> str:
        if (names := self.targets.names()) == [LOCAL]:
            return LOCAL
        hint = f"Name one with -t, or in QNX_WORKBENCH_TARGET: {list_some(names, 8)}."
        raise WorkbenchError("invalid_argument", "There are several targets, and none was named.", hint)

    async def _perform_on(self, target: Target, execution: Execution, paths: HostPaths) -> None:
        mirror = self._mirrors.setdefault(target, Mirror(self.host, self.runs))
        async with self._deployed(target, mirror, execution.request, paths) as tree:
            if execution.is_abandoned:
                return
            run = execution.run = await self._start(tree, execution.request, paths)
            try:
                if execution.is_abandoned:
                    await execution.abandon()
                await _pass_events(run, execution.send)
                explanation = await self._conclude(run)
            except BaseException:
                await self.runs.discard(run)
                raise
            status = status_of(run.record)
            if crash := describe_crash(run, explanation):
                execution.send(RunnerFrame("note", 0, tree.with_host_paths(crash).encode()))
            await mirror.bring_back(tree, paths)
            execution.send(RunnerFrame("read", run.exact.input_read))
            execution.send(status)

    @contextlib.asynccontextmanager
    async def _deployed(
        self, target: Target, mirror: Mirror, request: ExecRequest, paths: HostPaths
    ) -> AsyncIterator[Tree]:
        around = await self.preparer.library_search(target.name, target.release)
        chooser = ContentsChooser(request, paths, target, self._binaries, around)
        copies = self.host.locations.session / FOLDER / secrets.token_hex(6)
        try:
            contents = await in_thread_to_the_end(lambda: chooser.choose(self.host.workspace.root, copies))
            async with contextlib.AsyncExitStack() as held:
                for tries_left in reversed(range(MAX_SENDINGS)):
                    try:
                        holding = mirror.holding(target, contents, paths.for_libraries)
                        tree = await held.enter_async_context(holding)
                        break
                    except WorkbenchError:
                        failed, contents = contents, await asyncio.to_thread(chooser.as_now, contents)
                        if not tries_left or contents.files == failed.files:
                            raise
                yield replace(tree, roots=paths.rewritten)
        finally:
            self._copies.append(copies)
            await self._remove_copies(KEPT_COPIES)

    async def _remove_copies(self, kept: int) -> None:
        while len(self._copies) > kept:
            await asyncio.to_thread(discard_tree, self._copies.popleft())

    async def _start(self, tree: Tree, request: ExecRequest, paths: HostPaths) -> Run:
        folders = ":".join(
            tree.path(path) for path in request.library_folders if path in paths.library_folders
        )
        command = TreeCommand(
            argv=[str(request.program), *request.args],
            cwd=request.cwd,
            env={"LD_LIBRARY_PATH": folders, **request.env},
            others=list(tree.packages),
        )
        staged = await tree.stage(command, _OPTIONS)
        # Of two fields of one name, the runner takes the first.
        staged = replace(staged, fields=(("exact", True), *request.streams, *staged.fields))
        return await tree.start(staged, self.shims.launcher(tree.target.name))

    async def _conclude(self, run: Run) -> Explanation:
        if not is_worth_showing(run):
            self.runs.conclude(run, Explanation())
            return Explanation()
        run.show()
        for file in (*filter(None, [run.record.binary]), *run.record.libraries):
            await asyncio.to_thread(self.preparer.sources.keep, Path(file.original))
        explanation = await self.failures.explain(run)
        self.runs.conclude(run, explanation, trouble_of(run, explanation))
        return explanation


async def _pass_events(run: Run, send: Callable[[RunnerFrame], None]) -> None:
    """Sends the command all that the runner says of the program's streams, until the run has ended."""
    events = run.exact.events
    send(RunnerFrame("started"))
    while events or not run.ended:
        await run.wait_until(lambda: events or run.ended, None)
        while events:
            send(events.popleft())
