"""Shares a suite among its targets. One that drops out leaves its work to the others."""

import asyncio
import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from qnx_workbench.builds.native import NativePrograms
from qnx_workbench.host.context import Host
from qnx_workbench.host.tasks import in_thread_to_the_end
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.results.suites import CaseResult
from qnx_workbench.model.targets import Arch, Os
from qnx_workbench.model.text import counted, list_some
from qnx_workbench.runs.trees.tree import Tree, open_tree
from qnx_workbench.suites.plan import Entry, Group, choose, choose_named, with_needs
from qnx_workbench.suites.queue import Queue
from qnx_workbench.targets.registry import Registry
from qnx_workbench.targets.runner.frames import RunnerVanished
from qnx_workbench.targets.target import Target
from qnx_workbench.transport.protocol import together
from qnx_workbench.workflows.coverage.counts import fetch_counts
from qnx_workbench.workflows.coverage.notes import fetch_notes
from qnx_workbench.workflows.suites.causes import Places
from qnx_workbench.workflows.suites.commands import COUNTS, Commands
from qnx_workbench.workflows.suites.judging import Judge, result_of
from qnx_workbench.workflows.suites.listing import REPORTS, Lister
from qnx_workbench.workflows.suites.preparing import PreparedSuite
from qnx_workbench.workflows.suites.processes import LONGEST_SUITE_S, Processes, TargetLost
from qnx_workbench.workflows.suites.verdicts import Verdicts
from qnx_workbench.workflows.suites.worker import Worker


@dataclass
class Sharing:
    """One suite on its targets. The first that is ready lists the cases, and all take from one queue."""

    host: Host
    targets: Registry
    native: NativePrograms
    processes: Processes
    lister: Lister
    suite: PreparedSuite
    verdicts: Verdicts
    failed_before: set[str]
    took_part: list[str] = field(default_factory=list)
    dropped: dict[str, WorkbenchError] = field(default_factory=dict)
    uncounted: list[str] = field(default_factory=list)
    """A sentence for each target whose coverage counts could not be fetched."""
    uploaded_files: int = 0
    platform: tuple[Os, Arch, str | None] | None = None
    _groups: Sequence[Group] = ()
    _chosen: set[Entry] = field(default_factory=set)
    _queue: Queue | None = None
    _planning: asyncio.Lock = field(default_factory=asyncio.Lock)

    def __post_init__(self) -> None:
        build = self.suite.build
        folders = [Path(build.build_dir)] if build and build.build_dir else []
        self._places = Places(self.host.workspace, [*folders, self.suite.project])

    async def run(self, tree_name: str) -> None:
        """Gives every chosen entry a result. Raises if no target got as far as listing the cases."""
        tasks = {
            name: asyncio.ensure_future(self._serve(name, tree_name)) for name in self.suite.request.targets
        }
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(LONGEST_SUITE_S):
                    await self._await_enough(tasks)
        finally:
            for task in tasks.values():
                task.cancel()
            await asyncio.wait(tasks.values())
        if not self._queue:
            raise next(iter(self.dropped.values()))
        is_lost = len(self.dropped) == len(tasks)
        why = (
            next(reversed(self.dropped.values())).message
            if is_lost
            else f"The tests took over {LONGEST_SUITE_S} s."
        )

        def unrun(entry: Entry) -> CaseResult:
            message = (
                f"It was running when this happened: {why}" if entry in self.verdicts.lost_during else why
            )
            return result_of(entry, "not_run", message, "link_lost" if is_lost else "stopped")

        self.verdicts.settle_rest(unrun)
        self._check_totals()
        await in_thread_to_the_end(lambda: self.verdicts.find_files(self._places))

    @property
    def about_targets(self) -> list[str]:
        """Sentences on the targets that did less than their share."""
        said = [
            f"{name} dropped out: {error.message}"
            if name in self.took_part
            else f"{name} took no part: {error.message}"
            for name, error in self.dropped.items()
        ]
        late = [name for name in self.suite.request.targets if name not in (*self.took_part, *self.dropped)]
        return said + [f"{name} was not ready before the others had finished." for name in late]

    def settled_names(self) -> set[str]:
        """Returns the names among `failed_before` that have run again, or that no longer exist."""
        idle = (entry for group in self._groups for entry in group.entries if entry not in self._chosen)
        waiting = {name for entry in idle for name in (entry.full_name, entry.group.name)}
        known = {entry.full_name for entry in self._chosen} | {entry.group.name for entry in self._chosen}
        return (known if self.suite.request.program else self.failed_before) - waiting

    async def _await_enough(self, tasks: dict[str, asyncio.Task[None]]) -> None:
        """Waits until the work is done, and not for a target that is still being reached."""
        pending = set(tasks.values())
        while pending:
            done, pending = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
            if self._queue and self._queue.is_done:
                pending &= {tasks[name] for name in self.took_part}

    async def _serve(self, name: str, tree_name: str) -> None:
        request = self.suite.request
        try:
            async with self.targets.using(name, "tests") as target, contextlib.AsyncExitStack() as stack:
                tree = await self._open(stack, target, tree_name)
                commands = await Commands.on(tree, self.suite)
                async with self._planning:
                    queue = self._queue = self._queue or await self._plan(commands)
                self.took_part.append(name)
                self.platform = target.os, target.arch, target.release
                judge = Judge(commands, self.verdicts, self._places)
                await together(*(Worker(self.processes, judge).work(queue) for _ in range(request.jobs)))
                await self._fetch_counts(tree)
        except TargetLost as lost:
            self._drop(name, lost.error)
        except WorkbenchError as error:
            if error.code == "no_tests":
                raise
            self._drop(name, error)

    async def _open(self, stack: contextlib.AsyncExitStack, target: Target, name: str) -> Tree:
        suite, workspace = self.suite, self.host.workspace
        contents = suite.contents(workspace.root)
        contents = replace(contents, folders=[*contents.folders, REPORTS])

        async def opened() -> Tree:
            return await stack.enter_async_context(
                open_tree(self.host, self.processes.runs, target, name, contents, exact=True)
            )

        try:
            tree = await opened()
        except RunnerVanished:  # Something cleaned the scratch directory under a lasting connection.
            self.native.forget(target)
            tree = await opened()
        self.uploaded_files += tree.sent.files
        if problem := tree.sent.link_problem:
            program, path = next(iter(suite.data.compiled_in.items()))
            suite.warnings.append(
                f"{program.name} uses the host's path {path}, which cannot be made there: {problem}."
            )
        return tree

    async def _plan(self, commands: Commands) -> Queue:
        request, groups = self.suite.request, await self.lister.groups(commands)
        entries = [entry for group in groups for entry in group.entries]
        among = list(choose_named(entries, self.failed_before)) if request.failed_only else entries
        if not (chosen := choose(among, request.filter) if request.filter else set(among)):
            which = "those that failed last time" if request.failed_only else counted(len(entries), "test")
            asked = (
                f"The filter {' '.join(request.filter)} matches none of {which}"
                if request.filter
                else f"None of {which} exists now"
            )
            hint = f"Among the tests are {list_some([entry.name for entry in entries], 8)}."
            raise WorkbenchError("no_tests", f"{asked}. Nothing was run.", hint)
        self._groups, self._chosen = groups, with_needs(entries, chosen)
        self.verdicts.begin([entry for entry in entries if entry in self._chosen])
        return Queue(
            groups, self._chosen, request.repeat, (len(request.targets) - len(self.dropped)) * request.jobs
        )

    def _drop(self, name: str, error: WorkbenchError) -> None:
        self.dropped[name] = error
        if self._queue:
            self._queue.workers = max(self._queue.workers - self.suite.request.jobs, 1)
        if name in self.took_part:
            self.uncounted.append(f"The counts on {name} were lost with its link.")

    async def _fetch_counts(self, tree: Tree) -> None:
        if self.suite.counts_lines:
            try:
                if (build := self.suite.build) and build.built_on == tree.target.name:
                    await fetch_notes(tree.stager.channel, build, self.suite.notes)
                await fetch_counts(
                    tree.stager.channel, tree.path(COUNTS), self.suite.folder / "counts" / tree.target.name
                )
            except WorkbenchError as error:
                self.uncounted.append(error.message)

    def _check_totals(self) -> None:
        """Fails a program whose cases together took longer than the project allows the whole of it."""
        for group in self._groups:
            limit_s, test = group.test.timeout_s, group.test
            if (
                not limit_s
                or group.is_joined
                or not group.arguments
                or (test.has_usual_timeout and self.suite.request.timeout_s)
            ):
                continue
            if (total_s := self.verdicts.duration_s(group.entries)) > limit_s:
                message = f"Its cases took {total_s:.1f} s together, and the project allows it {limit_s:g} s."
                self.verdicts.record(group, result_of(group, "timeout", message))
