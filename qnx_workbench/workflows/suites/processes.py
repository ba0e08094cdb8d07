"""Runs one process of a suite: follows its output, ends it when a case overruns, and explains its end."""

import asyncio
import codecs
import contextlib
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, replace

from qnx_workbench.faults.shims import Shims
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.results.runs import Explanation
from qnx_workbench.model.runs import OutputName
from qnx_workbench.runs.live import KILL_TIMEOUT_S, Run
from qnx_workbench.runs.options import RunOptions
from qnx_workbench.runs.output import MAX_IN_MEMORY_BYTES
from qnx_workbench.runs.supervisor import Supervisor
from qnx_workbench.runs.trees.tree import Tree, TreeCommand
from qnx_workbench.suites.plan import Entry
from qnx_workbench.targets.runner.channel import silence
from qnx_workbench.workflows.inspection.stacks import Dumps, LiveStacks, dump_and_stop
from qnx_workbench.workflows.runs.evidence import RunFailures
from qnx_workbench.workflows.runs.observer import Observer, WaitOutcome
from qnx_workbench.workflows.runs.summary import trouble_of

LONGEST_SUITE_S = 6 * 3600
_OPTIONS = RunOptions(max_output_kb=MAX_IN_MEMORY_BYTES // 1024, stop_on_deadlock=True)

Listener = Callable[[str], bool]
"""Gets new output, and returns whether a case began or ended in it."""


class TargetLost(Exception):
    """A target can run no more tests. That is no verdict on the one that it was running."""

    def __init__(self, error: WorkbenchError) -> None:
        self.error = error
        self.during: Entry | None = None


@dataclass(frozen=True)
class Processes:
    runs: Supervisor
    shims: Shims
    failures: RunFailures
    stacks: LiveStacks

    @contextlib.asynccontextmanager
    async def start(
        self, tree: Tree, command: TreeCommand, world: str | None = None, *, may_leave_daemons: bool = False
    ) -> AsyncIterator["Process"]:
        """Starts a command, and leaves nothing of it. Processes of one `world` can exchange messages."""
        # The runner's own deadline is only a backstop, since it cannot know when a case begins.
        options = _OPTIONS.model_copy(
            update={"timeout_s": LONGEST_SUITE_S, "wait_for_children": may_leave_daemons}
        )
        staged = await tree.stage(command, options)
        try:
            run = await tree.start(staged, self.shims.launcher(tree.target.name), world)
        except WorkbenchError as error:
            raise TargetLost(error) from error
        process = Process(self, run)
        try:
            yield process
        finally:
            if not run.ended:
                await self.runs.discard(run)
            elif not run.concluded:
                trouble = trouble_of(run, process.explanation) if run.is_shown else None
                self.runs.conclude(run, process.explanation, trouble)


class Process:
    """One process of a suite, from its start."""

    def __init__(self, owner: Processes, run: Run) -> None:
        self.run = run
        self.explanation = Explanation()
        self.hang: WaitOutcome | None = None
        """Why it was ended, if it did not end by itself."""
        self._owner = owner
        self._observer = Observer(run, [])
        self._dumps = Dumps()
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._heard = 0

    @property
    def status(self) -> int | None:
        """The status with which the program exited by itself."""
        result = self.run.record.result
        return None if self.hang else result.exit_code if result else self.run.first_status

    @property
    def is_cut(self) -> bool:
        """Whether it has printed more than is kept."""
        return any(copy.size > len(copy.head) for copy in self.run.output.values())

    def text(self, name: OutputName) -> str:
        """Returns a stream, or else its start and its end."""
        copy = self.run.output[name]
        return "\n".join(filter(None, copy.start_and_end(len(copy.head), MAX_IN_MEMORY_BYTES)))

    async def follow(
        self, limit_s: float, listen: Listener = lambda _: False, *, takes_stacks: bool = True
    ) -> None:
        """Waits for the end. It brings that about after `limit_s` in which no case began or ended."""
        run, stdout = self.run, self.run.output["stdout"]
        observing = asyncio.ensure_future(self._observer.observe())
        observing.add_done_callback(lambda _: run.notify())
        due = time.monotonic() + limit_s

        def is_over() -> bool:
            return observing.done() or run.ended or run.first_status is not None

        try:
            while not is_over():
                await run.wait_until(
                    lambda: is_over() or len(stdout.head) > self._heard, due - time.monotonic()
                )
                if time.monotonic() >= due:
                    await run.catch_up()  # On a slow link, the end of the case may be on its way.
                if listen(self._fresh_text()):
                    due = time.monotonic() + limit_s
                elif time.monotonic() >= due and not is_over():
                    run.at_deadline = True
                    run.notify()
                    await observing
            outcome = observing.result() if observing.done() else "ended"
        finally:
            observing.cancel()
        if outcome != "ended" and not run.ended:
            if not run.at_deadline:
                listen(self._fresh_text())
            await self._end_hang(outcome, takes_stacks=takes_stacks)
        else:
            listen(self._fresh_text() + "\n" * (stdout.size == len(stdout.head)))
        self._raise_if_lost()

    async def explain(self, *, in_depth: bool, with_children: bool) -> Explanation:
        """Shows and keeps the run. `in_depth` also reads its cores, which takes a second or so."""
        run = self.run
        if not run.ended:
            await run.stop("request")
        if not with_children:  # A framework's death tests crash children on purpose.
            run.record = replace(
                run.record, failures=tuple(filter(run.record.is_caught, run.record.failures))
            )
        run.show()
        if in_depth:
            self.explanation = await self._owner.failures.explain(run)
        if self.hang:
            target, dumps = run.target, self._dumps
            stacks = (
                await self._owner.stacks.read(target, dumps, self._observer.suspects())
                if target and dumps.taken
                else ()
            )
            diagnosis = self._observer.explain(hung=True, stacks=stacks, unseen=dumps.missing)
            self.explanation = replace(self.explanation, diagnosis=diagnosis)
        return self.explanation

    async def read_sanitizers(self) -> Explanation:
        """Finds the reports of sanitizers, which fail a test whatever its status."""
        self.explanation = replace(
            self.explanation, sanitizer=await self._owner.failures.sanitizer_reports(self.run)
        )
        return self.explanation

    def _fresh_text(self) -> str:
        head = self.run.output["stdout"].head
        fresh, self._heard = bytes(head[self._heard :]), len(head)
        return self._decoder.decode(fresh)

    async def _end_hang(self, outcome: WaitOutcome, *, takes_stacks: bool) -> None:
        run, self.hang = self.run, outcome
        if takes_stacks and run.target:
            with contextlib.suppress(WorkbenchError):
                self._dumps = await dump_and_stop(run.target, run, [], outcome)
        await run.order_stop(outcome)
        if not await run.wait_until(lambda: run.ended, KILL_TIMEOUT_S + _OPTIONS.core_wait_s):
            run.end_unseen(silence().message)
        elif outcome == "timeout" and run.record.outcome == "stopped" and not run.record.stopped_by:
            run.update(replace(run.record, outcome="timeout"))

    def _raise_if_lost(self) -> None:
        result = self.run.record.result
        if result and (result.disconnected or result.runner_stopped_by):
            reason = self.run.link_problem or WorkbenchError(
                "runner_failed", "The runner on the target stopped answering, or was ended.", silence().hint
            )
            raise TargetLost(reason)
