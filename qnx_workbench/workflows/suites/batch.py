"""Runs some cases of a program in one process, and says what came of each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from qnx_workbench.model.results.suites import CaseResult
from qnx_workbench.suites.assertions import find_assertions
from qnx_workbench.suites.frameworks.protocol import Case, Framework, Verdict
from qnx_workbench.suites.plan import Entry, Group
from qnx_workbench.workflows.suites.judging import Judge, arguments_for_only, result_of
from qnx_workbench.workflows.suites.listing import REPORTS, fetch_report, new_report_name
from qnx_workbench.workflows.suites.processes import Process, Processes, TargetLost

_ALL_SKIPPED = 4
"""Catch2's status when every case was skipped."""


@dataclass
class Batch:
    """One process, and its results in the order in which the cases ran.

    `on_pass` hears at once of each case that passes or is skipped. Without it the batch is only a trial, and
    its failures get no evidence.
    """

    processes: Processes
    judge: Judge
    world: str | None
    group: Group
    wanted: Sequence[Entry]
    on_pass: Callable[[Entry, CaseResult], None] | None = None
    results: dict[Entry, CaseResult] = field(default_factory=dict)
    outside: CaseResult | None = None
    """A failure before, between or after the cases, such as that of a suite's set-up."""
    must_split: bool = False
    """True if the cases can be judged only with a process each."""
    was_silenced: bool = False
    """True if verdicts had to be taken from the program's report, since its output lacked them."""
    _failed: list[Verdict] = field(default_factory=list)

    def __post_init__(self) -> None:
        group, entries = self.group, {entry.case: entry for entry in self.wanted if entry.case}
        assert group.framework and group.arguments
        self._framework: Framework = group.framework
        self._args, taken = group.framework.select(group.arguments, list(entries), group.listed)
        self.entries: dict[Case, Entry] = {case: entries[case] for case in taken}
        self._reader = group.framework.reader(taken)

    async def run(self) -> "Batch":
        """After TargetLost, `results` has what was known by then."""
        commands, verdicts, report = self.judge.commands, self.judge.verdicts, new_report_name()
        args = [*self._args, *self._framework.reporting(commands.tree.path(REPORTS / report))]
        command, limit_s = (
            await commands.of(self.group.test, args),
            commands.suite.request.limit_of(self.group.test),
        )
        try:
            async with self.processes.start(commands.tree, command, self.world) as process:
                await process.follow(
                    limit_s, self._listen, takes_stacks=bool(self.on_pass) and verdicts.has_turns_left
                )
                await self._conclude(process, report)
        except TargetLost as lost:
            lost.during = self.entries[self._reader.current] if self._reader.current else None
            await self._explain_failures(None)
            raise
        finally:
            verdicts.note_running(id(self), None, commands.tree.target.name)
        return self

    def _listen(self, text: str) -> bool:
        before, ended = self._reader.current, self._reader.feed(text)
        self._take(ended)
        if has_moved := bool(ended) or self._reader.current is not before:
            name = self.entries[self._reader.current].name if self._reader.current else None
            self.judge.verdicts.note_running(id(self), name, self.judge.commands.tree.target.name)
        return has_moved

    def _take(self, ended: Sequence[Verdict]) -> None:
        for verdict in ended:
            entry = self.entries[verdict.case]
            case = replace(result_of(entry, verdict.outcome or "failed"), duration_ms=verdict.duration_ms)
            if verdict.outcome == "skipped":
                case = replace(case, message=next((one.message for one in verdict.assertions), None) or None)
            elif verdict.outcome == "failed":
                self._failed.append(verdict)
            self.results[entry] = case
            if self.on_pass and not case.is_bad:
                self.on_pass(entry, case)

    async def _conclude(self, process: Process, report: str) -> None:
        """Completes the failures, and lays the way in which the process ended on a case or on the program."""
        stdout, is_alone = process.run.output["stdout"], len(self.entries) == 1
        if stdout.size > len(stdout.head) and not is_alone:
            # The verdicts from before the output was cut hold. The other cases are run again.
            self.must_split = not self.results
            return await self._explain_failures(process)
        if stdout.size > len(stdout.head) and not process.hang:
            self._listen(f"\n{stdout.end_text}\n")
        has_died, unfinished = await self.judge.has_died(process), self._reader.unfinished()
        is_silent = not (self.results or unfinished) and self._framework.is_silenced(process.text("stdout"))
        if (is_silent or unfinished) and process.status is not None and await self._take_report(report):
            is_silent, unfinished = False, None
        if is_silent and not is_alone:
            self.must_split = True
            return None
        await self._explain_failures(process)
        if unfinished := unfinished or (Verdict(next(iter(self.entries)), None) if is_silent else None):
            return await self._blame_case(unfinished, process, has_died=has_died)
        if process.status is not None and process.status == self.group.test.skip_status and not self.results:
            return self._take([Verdict(case, "skipped") for case in self.entries])
        if has_died or self._has_failed_outside(process):
            await self._blame_program(process, has_died=has_died)
        return None

    async def _take_report(self, name: str) -> bool:
        """Takes the verdicts that the output lacks from a report, which only a program that finished has."""
        if self._framework.has_report:
            cases = [case for case, entry in self.entries.items() if entry not in self.results]
            reported = list(self._framework.read_report(await fetch_report(self.judge.commands, name), cases))
            self._take(reported)
            self.was_silenced = bool(reported)
        return self.was_silenced

    async def _explain_failures(self, process: Process | None) -> None:
        # The two streams arrive apart, so stderr is known to be a case's own only if that ran alone.
        stderr = process.run.output["stderr"].end_text if process and len(self.entries) == 1 else ""
        while self._failed and self.on_pass:
            verdict = self._failed.pop(0)
            entry, output = self.entries[verdict.case], f"{verdict.output.rstrip()}\n{stderr}"
            self.results[entry] = await self.judge.completed(
                entry, self.results[entry], process, verdict.assertions, output
            )

    async def _blame_case(self, unfinished: Verdict, process: Process, *, has_died: bool) -> None:
        entry = self.entries[unfinished.case]
        case = self.results[entry] = result_of(entry, "failed")
        if self.on_pass:
            status = await self._status_of_exit(entry, process) if has_died else process.status
            case = (
                await self.judge.of_death(entry, process, case)
                if status is None
                else _exited(entry, unfinished, status)
            )
            output = "\n".join([unfinished.output.rstrip(), process.run.output["stderr"].end_text])
            self.results[entry] = await self.judge.completed(
                entry, case, process, unfinished.assertions, output
            )

    async def _status_of_exit(self, entry: Entry, crashed: Process) -> int | None:
        """Returns the status with which a case calls exit(), if only the framework made a crash of that."""
        framework, commands = self._framework, self.judge.commands
        if not (framework.crashes_in_exit and crashed.run.record.outcome == "crashed"):
            return None
        command = await commands.of(entry.test, arguments_for_only(entry))
        async with self.processes.start(commands.tree, command, self.world) as process:
            await process.follow(commands.suite.request.limit_of(entry.test), takes_stacks=False)
            has_ended = framework.ends and framework.ends.search(process.text("stdout"))
            return None if has_ended or await self.judge.has_died(process) else process.status

    def _has_failed_outside(self, process: Process) -> bool:
        outcomes = {case.outcome for case in self.results.values()}
        if outcomes == {"skipped"} and process.status in (_ALL_SKIPPED, self.group.test.skip_status):
            return False
        # Without its marks, all that a program printed seems to lie outside its cases.
        text = "" if self.was_silenced else self._reader.between + self._reader.text
        said = self._framework.failures_outside(text)
        return process.status != 0 and ("failed" not in outcomes or bool(said))

    async def _blame_program(self, process: Process, *, has_died: bool) -> None:
        """Under ctest, such a failure is that of each case whose own process has it."""
        judge, group, first = self.judge, self.group, next(iter(self.entries.values()))
        if group.is_joined and len(self.entries) > 1 and not process.hang:
            self.must_split = True
            return
        is_own = group.is_joined and len(self.entries) == 1
        subject: Entry | Group = first if is_own else group
        case = result_of(subject, "failed", f"It exited with status {process.status}.")
        if self.on_pass and not (is_own and first in self.results and self.results[first].is_bad):
            case = await judge.of_death(subject, process, case) if has_died else case
            text = self._reader.between + self._reader.text
            assertions = self._framework.failures_outside(text) or find_assertions(text)
            case = replace(case, message=f"Outside any case: {case.message}")
            case = await judge.completed(
                subject, case, process, assertions, process.run.output["stderr"].end_text
            )
        if not is_own:
            self.outside = case
        elif first not in self.results or not self.results[first].is_bad:
            self.results[first] = case


def _exited(entry: Entry, unfinished: Verdict, status: int) -> CaseResult:
    """Judges a case that called exit(). With status 0, that proves neither a pass nor a failure."""
    if status == entry.test.skip_status:
        return result_of(entry, "skipped")
    message = f"It ended its program with status {status} before it had finished."
    if status or unfinished.assertions:
        return result_of(entry, "failed", message)
    return result_of(entry, "not_run", message, "exited")
