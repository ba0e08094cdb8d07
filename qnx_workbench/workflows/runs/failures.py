"""What failed in a run: its crash, a handled fault, crashed children and sanitizer findings."""

from dataclasses import dataclass, replace

from qnx_workbench.host.context import Host
from qnx_workbench.model.crashes import CrashReport
from qnx_workbench.model.errors import Problem, WorkbenchError
from qnx_workbench.model.run_results import CaughtSignal, ChildResult, Explanation, ProcessFailure, RunRecord
from qnx_workbench.model.runs import Outcome
from qnx_workbench.platforms.systems import SYSTEMS
from qnx_workbench.runs.live import Run
from qnx_workbench.runs.output import join_pieces
from qnx_workbench.workflows.crashes.of_runs import RunCores, program_of
from qnx_workbench.workflows.runs.sanitizers import read_sanitizer_reports


@dataclass(frozen=True)
class RunFailures:
    """Gathers the reports on all that failed in a run."""

    host: Host
    cores: RunCores

    async def explain(self, run: Run) -> Explanation:
        """Explains a run that has ended."""
        record, stderr = run.record, run.output["stderr"]
        explanation = Explanation(children_omitted=record.failures_omitted or None)
        if run.excerpts:
            reports = await read_sanitizer_reports(
                self.host, record, join_pieces([*run.excerpts, stderr.tail])
            )
            explanation = replace(explanation, sanitizer=reports or None)
        if _has_own_report(record):
            crash, problem = await self._report(run, None)
            explanation = replace(explanation, crash=crash, crash_error=problem)
        caught = record.caught
        # A program that went on after a fault, and then was told to stop, has not failed.
        if caught and (caught.in_handler or record.outcome != "stopped"):
            crash, problem = await self._report(run, caught)
            caught_signal = CaughtSignal(
                signal_name=caught.signal_name,
                count=caught.handled,
                in_handler=caught.in_handler,
                crash=crash,
                crash_error=problem,
            )
            explanation = replace(explanation, caught_signal=caught_signal)
        await self._explain_new_children(run)
        return replace(explanation, children=tuple(run.children) or None)

    async def follow_children(self, run: Run) -> None:
        """Reports on each child as it crashes, since a server may outlive its workers by hours."""
        while not run.ended:
            await run.wait_until(lambda: run.ended or _unexplained(run), None)
            if not run.ended:
                await self._explain_new_children(run)

    async def _explain_new_children(self, run: Run) -> None:
        async with run.explaining:
            for failure in _unexplained(run):
                crash, problem = (None, None) if failure.exit_code else await self._report(run, failure)
                run.children.append(_describe_child(run.record, failure, crash, problem))
                run.notify()

    async def _report(
        self, run: Run, failure: ProcessFailure | None
    ) -> tuple[CrashReport | None, Problem | None]:
        try:
            return await self.cores.report(run.record, failure, stderr=run.output["stderr"].end_text), None
        except WorkbenchError as error:
            return error.partial if isinstance(error.partial, CrashReport) else None, error.problem


def _has_own_report(record: RunRecord) -> bool:
    """Whether it crashed, even while it was being stopped, or left a core of SIGPIPE that shows the write."""
    result = record.result
    if record.outcome == "crashed" or not result:
        return record.outcome == "crashed"
    was_hung = record.outcome in ("timeout", "deadlock") or record.service_of
    was_aborted_for_stacks = SYSTEMS[record.os].dumper and was_hung and result.signal_name == "SIGABRT"
    return bool(result.core_expected or record.core_path) and not was_aborted_for_stacks


def _unexplained(run: Run) -> list[ProcessFailure]:
    record = run.record
    return [failure for failure in record.failures if not record.is_caught(failure)][len(run.children) :]


def _outcome_of(failure: ProcessFailure) -> Outcome:
    if failure.handled or failure.exit_code:
        return "exited"
    return "killed" if failure.signal_name == "SIGPIPE" else "crashed"


def _describe_child(
    record: RunRecord, failure: ProcessFailure, crash: CrashReport | None, problem: Problem | None
) -> ChildResult:
    return ChildResult(
        pid=failure.pid,
        program=(crash and crash.program) or program_of(record, failure),
        outcome=_outcome_of(failure),
        exit_code=failure.exit_code,
        # dumper says which process it dumped, and only the core says why.
        signal_name=failure.signal_name or (crash.signal_name if crash else None),
        crash=crash,
        crash_error=problem,
    )
