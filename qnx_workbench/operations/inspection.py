"""The tools that look into a live target."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from qnx_workbench.logs.query import LogFilter
from qnx_workbench.model.calls import Plan
from qnx_workbench.model.logs import SEVERITY_NAMES, LogPage
from qnx_workbench.model.results.inspection import LiveDiagnosis, ProcessList, ProcessStacks
from qnx_workbench.model.threads import Process
from qnx_workbench.operations.cards import target_row
from qnx_workbench.runs.supervisor import Supervisor
from qnx_workbench.session.calls.operation import Call, OnTarget, Planned, WaitSeconds, operation
from qnx_workbench.targets.registry import Registry
from qnx_workbench.workflows.inspection.diagnose import LiveDiagnoser
from qnx_workbench.workflows.inspection.log_search import search_log
from qnx_workbench.workflows.inspection.monitors import Monitors
from qnx_workbench.workflows.inspection.processes import describe_process, list_processes

LogSeverity = Literal["shutdown", "critical", "error", "warning", "notice", "info", "debug1", "debug2"]


class _Selection(OnTarget):
    name: str | None = Field(None, description="Part of a name or path")
    pid: int | None = None

    @property
    def subject(self) -> str:
        chosen = [*([self.name] if self.name else []), *([] if self.pid is None else [f"pid {self.pid}"])]
        return f"{', '.join(chosen)} on {self.target}" if chosen else self.target


class ProcessesArguments(_Selection):
    include_threads: bool = False


class DiagnoseArguments(_Selection):
    stacks: bool = Field(False, description="Also take stacks, which pauses the processes briefly")


class DetailArguments(OnTarget):
    pid: Annotated[int, Field(ge=1)]


class StacksArguments(DetailArguments):
    tid: Annotated[int, Field(ge=1)] | None = Field(None, description="A thread that must be among them")


class LogsArguments(OnTarget):
    buffer: str | None = None
    process: str | None = Field(None, description="A pid, or part of a name")
    since_s: Annotated[float, Field(gt=0)] | None = None
    min_severity: LogSeverity | None = None
    contains: str | None = None
    limit: Annotated[int, Field(ge=1, le=5000)] = 200
    cursor: Annotated[int, Field(ge=0)] | None = None
    wait_s: WaitSeconds = 0


@dataclass(frozen=True)
class InspectionTools:
    """Reads a live target's processes, threads and log, and diagnoses a hang."""

    targets: Registry
    runs: Supervisor
    monitors: Monitors
    diagnoser: LiveDiagnoser

    async def plan_processes(self, call: Call, given: ProcessesArguments) -> Planned[ProcessesArguments]:
        return Plan(summary=f"List processes: {given.subject}", risk="read"), given

    @operation("processes", "List processes", "read_only", plan=plan_processes, idempotent=True)
    async def processes(self, call: Call, given: ProcessesArguments) -> ProcessList:
        """A target's processes and thread states. For a hang, use diagnose."""
        return await list_processes(
            self.targets,
            self.runs,
            given.target,
            name=given.name,
            pid=given.pid,
            include_threads=given.include_threads,
            by_agent=call.by_agent,
        )

    async def plan_diagnose(self, call: Call, given: DiagnoseArguments) -> Planned[DiagnoseArguments]:
        summary = f"Diagnose {given.subject}"
        if not given.stacks:
            return Plan(summary=summary, risk="read"), given
        facts = (
            target_row(self.targets, given.target),
            ("Effect", "Pauses the processes concerned while their stacks are taken"),
        )
        return Plan(summary=f"{summary}, with stacks", risk="change", facts=facts), given

    @operation("diagnose", "Diagnose a hang", "additive", plan=plan_diagnose)
    async def diagnose(self, call: Call, given: DiagnoseArguments) -> LiveDiagnosis:
        """Why a live system or process hangs: deadlocks, priority inversions, unanswered requests, all
        threads blocked, busy loops and descriptor leaks, with recent errors. Read `unseen` before concluding.
        """
        return await self.diagnoser.diagnose_live(
            given.target,
            pid=given.pid,
            name=given.name,
            stacks=given.stacks,
            by_agent=call.by_agent,
        )

    async def plan_logs(self, call: Call, given: LogsArguments) -> Planned[LogsArguments]:
        return Plan(summary=f"Read the log of {given.target}", risk="read"), given

    @operation("logs", "Read the log", "read_only", plan=plan_logs, idempotent=True)
    async def logs(self, call: Call, given: LogsArguments) -> LogPage:
        """The last slog2 entries that match, kept across crashes and reboots. Pass a result's cursor for what
        follows it; wait_s waits for a match.
        """
        wanted = LogFilter(
            buffer=given.buffer,
            process=given.process,
            contains=given.contains,
            least_severe=SEVERITY_NAMES.index(given.min_severity) if given.min_severity else None,
        )
        return await search_log(
            self.targets,
            self.monitors,
            given.target,
            wanted,
            limit=given.limit,
            since_s=given.since_s,
            cursor=given.cursor,
            wait_s=given.wait_s,
        )

    async def plan_detail(self, call: Call, given: DetailArguments) -> Planned[DetailArguments]:
        return Plan(summary=f"Describe pid {given.pid}", risk="read"), given

    @operation(
        "process_detail",
        "Describe a process",
        "read_only",
        plan=plan_detail,
        idempotent=True,
        for_agents=False,
        for_watchers=True,
        in_timeline=False,
    )
    async def detail(self, call: Call, given: DetailArguments) -> Process:
        """One process's arguments, memory and descriptors."""
        return await describe_process(self.targets, given.target, given.pid)

    async def plan_stacks(self, call: Call, given: StacksArguments) -> Planned[StacksArguments]:
        return Plan(summary=f"Take the stacks of pid {given.pid}", risk="change"), given

    @operation(
        "thread_stacks",
        "Show a process's stacks",
        "additive",
        plan=plan_stacks,
        for_agents=False,
        in_timeline=False,
    )
    async def thread_stacks(self, call: Call, given: StacksArguments) -> ProcessStacks:
        """The stacks of one process's threads, with source and locals. It pauses the process briefly."""
        return await self.diagnoser.read_stacks(given.target, given.pid, given.tid)
