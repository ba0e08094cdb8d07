"""Takes tasks from a suite's queue, and runs them on one target."""

import asyncio
import contextlib
import secrets
from collections import deque
from dataclasses import dataclass, replace
from pathlib import Path

from qnx_workbench.host.commands import run_command
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.results.suites import CaseResult
from qnx_workbench.model.text import without_colours
from qnx_workbench.suites.assertions import find_assertions
from qnx_workbench.suites.plan import Entry, with_needs
from qnx_workbench.suites.queue import Queue, Task
from qnx_workbench.suites.whole import Judgement
from qnx_workbench.suites.whole import judge as judge_whole
from qnx_workbench.workflows.suites.cases import CaseRunner
from qnx_workbench.workflows.suites.judging import Judge, result_of
from qnx_workbench.workflows.suites.processes import Process, Processes, TargetLost

MAX_SEARCHED_CHARACTERS = 256 * 1024


@dataclass(frozen=True)
class Worker:
    processes: Processes
    judge: Judge

    async def work(self, queue: Queue) -> None:
        """Returns when the queue is empty. Raises TargetLost, after handing back what it had taken."""
        target = self.judge.commands.tree.target
        while task := await queue.take(target.name, names_must_differ=bool(target.system.dumper)):
            whole = list(task.entries)
            try:
                await self._run(task)
            except TargetLost as lost:
                first = task.entries[0] if task.entries and not task.entries[0].case else None
                self._blame(lost.during or first, task)
                if task.is_chain:
                    # Another target needs its own fixtures, and what the earlier tests left.
                    needed = with_needs(whole, task.entries)
                    task.entries = deque(entry for entry in whole if entry in needed)
                raise
            finally:
                queue.release(task)

    def _blame(self, entry: Entry | None, task: Task) -> None:
        """Notes the test that was running as a target went. After a second, no third gets to run it."""
        verdicts = self.judge.verdicts
        if entry and entry in task.entries:
            verdicts.lost_during.setdefault(entry, []).append(self.judge.commands.tree.target.name)
            if len(lost := verdicts.lost_during[entry]) > 1:
                message = f"The links to {' and '.join(lost)} were each lost while it ran."
                verdicts.record(entry, result_of(entry, "not_run", message, "link_lost"))
                task.entries.remove(entry)

    async def _run(self, task: Task) -> None:
        verdicts, waiting, failed_fixtures = self.judge.verdicts, task.entries, set[str]()
        world = f"r-{secrets.token_hex(6)}" if task.is_chain else None
        async with contextlib.AsyncExitStack() as daemons:
            while waiting:
                entry = waiting[0]
                if verdicts.has_hung(entry):  # Each repeat would only cost its whole limit again.
                    waiting.popleft()
                    continue
                if case := await self._without_running(entry, failed_fixtures):
                    case = await self.judge.completed(entry, case)
                elif entry.case:
                    await CaseRunner(self.processes, self.judge, world, entry.group, waiting).run()
                    continue
                elif entry.test.on_host:
                    case = await self._run_on_host(entry)
                else:
                    case = await self._run_whole(entry, world, daemons)
                verdicts.record(waiting.popleft(), case)
                failed_fixtures.update(entry.test.sets_up if case.is_bad else ())

    async def _without_running(self, entry: Entry, failed_fixtures: set[str]) -> CaseResult | None:
        if entry.is_disabled:
            return result_of(entry, "skipped", "It is disabled.")
        if failed := failed_fixtures.intersection(entry.test.fixtures):
            return result_of(
                entry, "not_run", f"The set-up of its fixture {min(failed)} failed.", "fixture_failed"
            )
        problem = await self.judge.commands.problem_of(entry.test)
        return result_of(entry, "not_run", problem, "not_started") if problem else None

    async def _run_whole(
        self, entry: Entry, world: str | None, daemons: contextlib.AsyncExitStack
    ) -> CaseResult:
        """Runs a test as it is declared. A daemon that a fixture starts lasts until `daemons` is closed."""
        commands, verdicts, test = self.judge.commands, self.judge.verdicts, entry.test
        command, target = await commands.of(test, test.argv[1:]), commands.tree.target.name
        verdicts.note_running(id(self), entry.name, target)
        async with contextlib.AsyncExitStack() as ending:
            ending.callback(verdicts.note_running, id(self), None, target)
            starting = self.processes.start(
                commands.tree, command, world, may_leave_daemons=bool(test.sets_up)
            )
            process = await (daemons if test.sets_up else ending).enter_async_context(starting)
            await process.follow(commands.suite.request.limit_of(test), takes_stacks=verdicts.has_turns_left)
            return await self._judge_whole(entry, process)

    async def _run_on_host(self, entry: Entry) -> CaseResult:
        test, limit_s = entry.test, self.judge.commands.suite.request.limit_of(entry.test)
        try:
            said = await run_command(test.argv, cwd=Path(test.cwd), env=test.env, timeout_s=limit_s)
        except WorkbenchError as error:
            return result_of(entry, "not_run", error.message, "not_started")
        self.judge.verdicts.warnings.append(
            f"{entry.name} checks the build with CMake, and so ran on the host."
        )
        stderr = said.stderr.decode(errors="replace")
        if said.exit_code is None:
            judged = Judgement("timeout", f"It was still running on the host after {limit_s:g} s.")
        else:
            judged = judge_whole(test, None, said.exit_code, said.text, stderr, is_cut=said.truncated)
        case = replace(
            result_of(entry, judged.outcome, judged.message, judged.reason),
            duration_ms=round(said.duration_s * 1000),
        )
        return await self.judge.completed(entry, case, output=f"{said.text}{stderr}") if case.is_bad else case

    async def _judge_whole(self, entry: Entry, process: Process) -> CaseResult:
        judge, test, record = self.judge, entry.test, process.run.record
        stdout, stderr = process.text("stdout"), process.text("stderr")
        case = replace(
            result_of(entry, "failed"), duration_ms=record.result.duration_ms if record.result else None
        )
        if record.result and record.result.exec_error:
            case = replace(
                case,
                outcome="not_run",
                reason="not_started",
                message=f"It could not start: {record.result.exec_error}.",
            )
        elif process.status is not None and (test.expects_failure or not await judge.has_died(process)):
            judged = await asyncio.to_thread(
                judge_whole,
                test,
                entry.group.framework,
                process.status,
                stdout,
                stderr,
                is_cut=process.is_cut,
            )
            case = replace(case, outcome=judged.outcome, message=judged.message, reason=judged.reason)
            if case.outcome == "failed" and record.failures and not entry.group.framework:
                case = await judge.of_death(entry, process, case)
        # ctest calls a crash a failure even of a test that should fail. Meson and Automake do not.
        elif test.expects_failure and test.runner != "ctest" and record.outcome in ("crashed", "killed"):
            case = replace(case, outcome="passed")
        else:
            case = await judge.of_death(entry, process, case)
        if not case.is_bad:
            return case
        output = "\n".join(filter(None, (stdout.rstrip(), stderr)))
        searched = (
            output
            if len(output) < 2 * MAX_SEARCHED_CHARACTERS
            else output[:MAX_SEARCHED_CHARACTERS] + output[-MAX_SEARCHED_CHARACTERS:]
        )
        assertions = (
            []
            if test.expects_failure
            else await asyncio.to_thread(find_assertions, without_colours(searched))
        )
        return await judge.completed(entry, case, process, assertions, output)
