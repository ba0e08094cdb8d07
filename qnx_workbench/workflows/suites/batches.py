"""Runs the cases of one program in as few processes as their crashes and hangs allow."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, takewhile

from qnx_workbench.model.results.suites import CaseResult
from qnx_workbench.suites.assertions import find_assertions
from qnx_workbench.suites.frameworks.protocol import Case, Reader, Verdict
from qnx_workbench.suites.plan import Entry, Group
from qnx_workbench.workflows.suites.judging import Judge, arguments_for_only, result_of
from qnx_workbench.workflows.suites.listing import REPORTS, fetch_report, new_report_name
from qnx_workbench.workflows.suites.processes import Listener, Process, Processes, TargetLost

MAX_CHECKED_ALONE = 50
"""How many failures of one program are run again alone, to see whether an earlier case caused them."""
_ALL_SKIPPED = 4
"""Catch2's status when every case was skipped."""


@dataclass
class _Batch:
    """What one process has come to."""

    entries: dict[Case, Entry]
    reader: Reader
    results: dict[Entry, CaseResult] = field(default_factory=dict)
    """In the order in which the cases ran."""
    unexplained: list[Verdict] = field(default_factory=list)


@dataclass
class CaseRunner:
    """Runs cases for one worker."""

    processes: Processes
    judge: Judge
    world: str | None

    async def run(self, group: Group, waiting: deque[Entry]) -> None:
        """Gives a verdict to the group's entries at the start of `waiting`, and removes each that has one."""
        verdicts = self.judge.verdicts
        while wanted := self._leading(group, waiting):
            batch = await self._start(group, wanted, waiting)
            ran, unrecorded = list(batch.results), set(waiting)
            for entry, case in batch.results.items():
                if entry in unrecorded:
                    verdicts.record(entry, await self._checked(entry, case, ran[: ran.index(entry)]))
                    waiting.remove(entry)
            for entry in () if ran else batch.entries.values():
                message = "Its program ended without beginning it."
                verdicts.record(
                    entry,
                    await self.judge.completed(entry, result_of(entry, "not_run", message, "not_started")),
                )
                waiting.remove(entry)

    def _leading(self, group: Group, waiting: deque[Entry]) -> list[Entry]:
        """Returns the entries for one process: the first, up to another group's or one that is not to run."""

        def is_due(entry: Entry) -> bool:
            return entry.group is group and not (entry.is_disabled or self.judge.verdicts.has_hung(entry))

        is_alone = group.is_isolated or self.judge.commands.suite.request.isolate
        return list(islice(takewhile(is_due, waiting), 1 if is_alone else None))

    async def _start(self, group: Group, wanted: Sequence[Entry], waiting: deque[Entry] | None) -> _Batch:
        """Runs one process. With `waiting`, passes are recorded at once, and failures get their evidence."""
        judge, framework, report = self.judge, group.framework, new_report_name()
        assert framework and group.arguments
        entries = {entry.case: entry for entry in wanted if entry.case}
        args, taken = framework.select(group.arguments, list(entries), group.listed)
        batch, tree = (
            _Batch({case: entries[case] for case in taken}, framework.reader(taken)),
            judge.commands.tree,
        )
        command = await judge.commands.of(
            group.test, [*args, *framework.reporting(tree.path(REPORTS / report))]
        )

        def listen(text: str) -> bool:
            before, ended = batch.reader.current, batch.reader.feed(text)
            self._take(batch, ended, waiting)
            if (current := batch.reader.current) is not before or ended:
                judge.verdicts.note_running(
                    id(self), batch.entries[current].name if current else None, tree.target.name
                )
            return bool(ended) or current is not before

        try:
            async with self.processes.start(tree, command, self.world) as process:
                takes_stacks = waiting is not None and judge.verdicts.has_turns_left
                await process.follow(
                    judge.commands.suite.request.limit_of(group.test), listen, takes_stacks=takes_stacks
                )
                if process.status is not None and not (batch.results or batch.reader.current):
                    text = await fetch_report(judge.commands, report)
                    self._take(
                        batch, list(framework.read_report(text, process.text("stdout"), taken)), waiting
                    )
                await self._conclude(group, batch, process, listen, is_recorded=waiting is not None)
        except TargetLost as lost:
            lost.during = batch.entries[batch.reader.current] if batch.reader.current else None
            # What failed before the link did has still failed.
            await self._explain_failures(batch, None)
            for entry in batch.results:
                if waiting and entry in waiting:
                    judge.verdicts.record(entry, batch.results[entry])
                    waiting.remove(entry)
            raise
        finally:
            judge.verdicts.note_running(id(self), None, tree.target.name)
        return batch

    def _take(self, batch: _Batch, ended: Sequence[Verdict], waiting: deque[Entry] | None) -> None:
        for verdict in ended:
            entry = batch.entries[verdict.case]
            case = replace(result_of(entry, verdict.outcome or "failed"), duration_ms=verdict.duration_ms)
            if verdict.outcome == "skipped":
                case = replace(case, message=next((one.message for one in verdict.assertions), None) or None)
            elif verdict.outcome == "failed":
                batch.unexplained.append(verdict)
            batch.results[entry] = case
            if waiting is not None and not case.is_bad:
                self.judge.verdicts.record(entry, case)
                waiting.remove(entry)

    async def _conclude(
        self, group: Group, batch: _Batch, process: Process, listen: Listener, *, is_recorded: bool
    ) -> None:
        """Completes the failures, and lays the way in which the process ended on a case or on the program."""
        judge, stdout = self.judge, process.run.output["stdout"]
        is_blind = stdout.size > len(stdout.head)
        if is_blind and len(batch.entries) == 1 and not process.hang:
            listen(f"\n{stdout.end_text}\n")
        elif is_blind and len(batch.entries) > 1:
            return await self._after_flood(group, batch, process)
        has_died, unfinished = await judge.has_died(process), batch.reader.unfinished()
        if not is_recorded:
            if unfinished:
                batch.results[batch.entries[unfinished.case]] = result_of(
                    batch.entries[unfinished.case], "failed"
                )
            return None
        await self._explain_failures(batch, process)
        if unfinished:
            entry = batch.entries[unfinished.case]
            status = await self._status_of_exit(entry, process) if has_died else process.status
            if status is None:
                case = await judge.of_death(entry, process, result_of(entry, "failed"))
            else:
                case = _exited(entry, unfinished, status)
            output = "\n".join([unfinished.output.rstrip(), process.run.output["stderr"].end_text])
            batch.results[entry] = await judge.completed(entry, case, process, unfinished.assertions, output)
        elif has_died or not self._is_status_explained(group, batch, process):
            await self._blame_program(group, batch, process, has_died=has_died)
        return None

    async def _status_of_exit(self, entry: Entry, crashed: Process) -> int | None:
        """Returns the status with which a case calls exit(), if only the framework made a crash of that."""
        framework, commands = entry.group.framework, self.judge.commands
        if not (framework and framework.crashes_in_exit and crashed.run.record.outcome == "crashed"):
            return None
        command = await commands.of(entry.test, arguments_for_only(entry))
        async with self.processes.start(commands.tree, command, self.world) as process:
            await process.follow(commands.suite.request.limit_of(entry.test), takes_stacks=False)
            has_ended = framework.ends and framework.ends.search(process.text("stdout"))
            return None if has_ended or await self.judge.has_died(process) else process.status

    async def _explain_failures(self, batch: _Batch, process: Process | None) -> None:
        # The two streams arrive apart, so stderr is known to be a case's own only if that ran alone.
        stderr = process.run.output["stderr"].end_text if process and len(batch.entries) == 1 else ""
        while batch.unexplained:
            verdict = batch.unexplained.pop(0)
            entry, output = batch.entries[verdict.case], f"{verdict.output.rstrip()}\n{stderr}"
            batch.results[entry] = await self.judge.completed(
                entry, batch.results[entry], process, verdict.assertions, output
            )

    async def _after_flood(self, group: Group, batch: _Batch, process: Process) -> None:
        """Keeps the verdicts from before the output was cut. The other cases are run again."""
        await self._explain_failures(batch, process)
        if not batch.results:
            group.is_isolated = True
            batch.entries = {}

    def _is_status_explained(self, group: Group, batch: _Batch, process: Process) -> bool:
        outcomes = {case.outcome for case in batch.results.values()}
        are_skipped = outcomes == {"skipped"} and process.status in (_ALL_SKIPPED, group.test.skip_status)
        if process.status == group.test.skip_status and not outcomes:
            self._take(batch, [Verdict(case, "skipped") for case in batch.entries], None)
            return True
        return process.status == 0 or "failed" in outcomes or are_skipped

    async def _blame_program(self, group: Group, batch: _Batch, process: Process, *, has_died: bool) -> None:
        """Records a failure before, between or after the cases, such as that of a suite's set-up."""
        judge, reader = self.judge, batch.reader
        case = result_of(group, "failed", f"It exited with status {process.status}.")
        case = await judge.of_death(group, process, case) if has_died else case
        case = replace(case, message=f"Outside any case: {case.message}")
        stderr = process.run.output["stderr"].end_text
        assertions = find_assertions(reader.between + reader.text)
        judge.verdicts.record(group, await judge.completed(group, case, process, assertions, stderr))

    async def _checked(self, entry: Entry, case: CaseResult, earlier: Sequence[Entry]) -> CaseResult:
        """Runs a failed case again alone, if the cases before it in its process may be the cause."""
        group, verdicts = entry.group, self.judge.verdicts
        is_doubted = case.outcome == "crashed" or (group.is_joined and case.outcome in ("failed", "timeout"))
        if (
            not (earlier and is_doubted)
            or verdicts.has_failed(entry)
            or group.checked_alone >= MAX_CHECKED_ALONE
        ):
            return case
        group.checked_alone += 1
        alone = (await self._start(group, [entry], None)).results.get(entry)
        if not alone or alone.is_bad:
            return case
        if group.is_joined and self.judge.commands.suite.request.repeat == 1:
            again = (await self._start(group, [*earlier, entry], None)).results.get(entry)
            if again and again.is_bad:
                # The project's own runner gives each case a process, so this is its verdict.
                group.is_isolated = True
                verdicts.warnings.append(
                    f"{entry.name} passes alone, as ctest runs it, but fails after earlier cases."
                )
                return alone
        note = "It passed when it was run again alone, so an earlier case or chance is the cause."
        return replace(case, message=f"{case.message}\n{note}")


def _exited(entry: Entry, unfinished: Verdict, status: int) -> CaseResult:
    """Judges a case that called exit(). With status 0, that proves neither a pass nor a failure."""
    if status == entry.test.skip_status:
        return result_of(entry, "skipped")
    message = f"It ended its program with status {status} before it had finished."
    if status or unfinished.assertions:
        return result_of(entry, "failed", message)
    return result_of(entry, "not_run", message, "exited")
