"""Makes the result of a case from what its process did."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace

from qnx_workbench.model.results.suites import CaseOutcome, CaseResult, NoVerdict
from qnx_workbench.suites.frameworks.protocol import Assertion
from qnx_workbench.suites.plan import Entry, Group
from qnx_workbench.workflows.suites import causes
from qnx_workbench.workflows.suites.commands import Commands
from qnx_workbench.workflows.suites.processes import Process
from qnx_workbench.workflows.suites.verdicts import Verdicts


def result_of(
    subject: Entry | Group, outcome: CaseOutcome, message: str | None = None, reason: NoVerdict | None = None
) -> CaseResult:
    """Returns a result that has the place where the case or the test is declared."""
    case = subject.case if isinstance(subject, Entry) else None
    declared = case if case and case.file else subject.test
    return CaseResult(
        name=subject.name,
        program=subject.program if isinstance(subject, Entry) else None,
        outcome=outcome,
        file=declared.file,
        line=declared.line,
        message=message,
        reason=reason,
    )


@dataclass(frozen=True)
class Judge:
    """Completes the results of one target."""

    commands: Commands
    verdicts: Verdicts
    places: causes.Places

    async def has_died(self, process: Process) -> bool:
        """Returns whether something other than its status speaks against a process that has ended."""
        record = process.run.record
        is_reported = any(report.is_finding for report in (await process.read_sanitizers()).sanitizer or ())
        return process.status is None or is_reported or bool(record.caught and record.caught.in_handler)

    async def of_death(self, subject: Entry | Group, process: Process, case: CaseResult) -> CaseResult:
        """Explains the crash, the hang or the report with which a process ended."""
        run = process.run
        if run.record.stopped_by or (run.record.outcome == "stopped" and not process.hang):
            who = run.record.stopped_by or "whoever started it"
            return replace(
                case, outcome="not_run", reason="stopped", message=f"Its process was stopped by {who}."
            )
        if self.verdicts.has_failed(subject):
            return replace(case, outcome="failed")  # Only the first failure's evidence is kept.
        in_depth = not process.explanation.sanitizer and self.verdicts.may_explain()
        explanation = await process.explain(in_depth=in_depth, with_children=self._is_plain(subject))
        if process.hang and not (explanation.children or explanation.sanitizer):
            limit_s = (
                self.commands.suite.request.limit_of(subject.test) if process.hang == "timeout" else None
            )
            return causes.with_hang(case, explanation.diagnosis, limit_s)
        said = process.run.output["stderr"].outline, process.run.output["stdout"].outline
        return causes.with_ending(
            case, run.record, explanation, said if self._is_plain(subject) else said[:1]
        )

    async def completed(
        self,
        subject: Entry | Group,
        case: CaseResult,
        process: Process | None = None,
        assertions: Sequence[Assertion] = (),
        output: str = "",
    ) -> CaseResult:
        """Adds what a case printed, and where its evidence is. A place that `case` has from a stack stays."""
        tree, suite = self.commands.tree, self.commands.suite
        said = causes.with_assertions(case, assertions, output) if assertions or output else case
        if case.crash or case.diagnosis or case.sanitizer:
            # A check that failed before a crash is worth a mention, but the crash leads.
            earlier = causes.with_assertions(replace(case, message=None), assertions, "").message
            is_new = earlier and earlier not in (case.message or "") and not self._is_plain(subject)
            message = (
                f"{case.message}\nBefore that, a check had failed: {earlier}" if is_new else case.message
            )
            said = replace(case, message=message, output=None if case.sanitizer else said.output)
        if said.file:
            said = replace(said, file=await self._find(said.file, subject))
        if not said.is_bad:
            return said
        if process and not self.verdicts.has_failed(subject):
            process.run.show()
        return replace(
            said,
            message=said.message and tree.with_host_paths(said.message),
            output=said.output and tree.with_host_paths(said.output),
            target=tree.target.name if len(suite.request.targets) > 1 or process else None,
            run_id=process.run.id if process and process.run.is_shown else None,
            command=self.commands.for_debugger(subject.test, arguments_for_only(subject))
            if subject.test.argv
            else None,
        )

    async def _find(self, name: str, subject: Entry | Group) -> str:
        program = next(iter(subject.test.argv), "")
        name = self.commands.tree.with_host_paths(name)
        return await asyncio.to_thread(self.places.find, name, program)

    def _is_plain(self, subject: Entry | Group) -> bool:
        return (subject.group if isinstance(subject, Entry) else subject).framework is None


def arguments_for_only(subject: Entry | Group) -> Sequence[str]:
    """Returns the arguments that run only this case."""
    if isinstance(subject, Entry) and subject.case and (group := subject.group).framework and group.arguments:
        return group.framework.select(group.arguments, [subject.case], group.listed)[0]
    return subject.test.argv[1:]
