"""The tools that run programs."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from qnx_workbench.model.calls import THE_PERSON, YOU, Plan
from qnx_workbench.model.results.runs import RunPoll, RunResult, RunStarted, RunStopped, RunTyped
from qnx_workbench.model.runs import RUN_ID_PATTERN, OutputName
from qnx_workbench.operations.cards import target_row
from qnx_workbench.operations.runs.arguments import RunArguments, StartArguments
from qnx_workbench.operations.runs.attempts import RunRecorder
from qnx_workbench.operations.runs.planning import RunPlanner
from qnx_workbench.runs.keyboard import MAX_TYPED_CHARACTERS, type_at
from qnx_workbench.runs.supervisor import Supervisor
from qnx_workbench.session.calls.operation import Call, OnTarget, Planned, WaitSeconds, operation
from qnx_workbench.session.last_run import LastRunKeeper
from qnx_workbench.session.policy.presence import Presence
from qnx_workbench.targets.registry import Registry
from qnx_workbench.workflows.runs.polling import find_record, poll_run, stop_run
from qnx_workbench.workflows.runs.preparing import PlannedRun
from qnx_workbench.workflows.runs.run import RunWorkflow

_GivenAndPlanned = tuple[RunArguments, PlannedRun]


class _OneRun(OnTarget):
    run_id: Annotated[str, Field(pattern=RUN_ID_PATTERN)]


class PollArguments(_OneRun):
    stdout_offset: Annotated[int, Field(ge=0)] = 0
    stderr_offset: Annotated[int, Field(ge=0)] = 0
    max_kb: Annotated[int, Field(ge=1, le=1024)] = 64
    wait_s: WaitSeconds = 0


class StopArguments(_OneRun):
    grace_s: Annotated[float, Field(ge=0, le=60)] = 5


class TypeArguments(_OneRun):
    text: Annotated[str, Field(min_length=1, max_length=MAX_TYPED_CHARACTERS)]


@dataclass(frozen=True)
class RunTools:
    """The tools that run, follow and stop programs."""

    targets: Registry
    runs: Supervisor
    planner: RunPlanner
    recorder: RunRecorder
    running: RunWorkflow
    last: LastRunKeeper
    presence: Presence

    async def plan_run(self, call: Call, given: RunArguments) -> Planned[_GivenAndPlanned]:
        plan, planned = await self.planner.plan(call, given, "Run")
        return plan, (given, planned)

    async def preview(self, call: Call, resolved: _GivenAndPlanned) -> None:
        await self.recorder.propose(call, resolved[1])

    @operation("deploy_and_run", "Run", "destructive", plan=plan_run, preview=preview, slow=True)
    async def run(self, call: Call, resolved: _GivenAndPlanned) -> RunResult:
        """Build, upload, run and explain in one call. Give one of: source (file or project; program picks an
        executable), binary (on the host), remote_binary (on the target), launch. Returns outcome, output,
        logs, `crash` (stacks, locals), `sanitizer`, `diagnosis` (deadlock, loop, leak). services start first,
        are awaited until ready (path, attached name, port, output), and stop after; args take ${pid:SERVICE}.
        files (paths or globs, or {name there: path}) go into a private working directory; fetch comes from
        it. For a wrong value, probes give a table of expressions at each hit of `at`, or with `watch` each
        change of a variable from `at` on and the line that made it.
        """
        given, planned = resolved
        await self.last.remember(call, given)
        async with self.recorder.prepare(call, planned) as prepared:
            return await self.recorder.ended(call, await self.running.run_and_explain(prepared))

    async def plan_start(self, call: Call, given: StartArguments) -> Planned[_GivenAndPlanned]:
        plan, planned = await self.planner.plan(call, given, "Start")
        return plan, (given, planned)

    @operation(
        "run_start", "Start in the background", "destructive", plan=plan_start, preview=preview, slow=True
    )
    async def start(self, call: Call, resolved: _GivenAndPlanned) -> RunStarted:
        """Like deploy_and_run, but returns at once and survives a lost link. Then run_poll. With breakpoints,
        it returns at the first stop. Then debug.
        """
        given, planned = resolved
        await self.last.remember(call, given, background=True)
        async with self.recorder.prepare(call, planned) as prepared:
            holds = self.presence.is_screen(call.actor)
            started = await self.running.start_in_background(prepared, call.actor, holds_debugger=holds)
            return await self.recorder.started(call, started)

    async def plan_poll(self, call: Call, given: PollArguments) -> Planned[PollArguments]:
        self.targets.record(given.target)  # An unknown target is the error to report, whatever the run.
        return Plan(summary=f"Read the output of {given.run_id}", risk="read"), given

    @operation("run_poll", "Read a run", "read_only", plan=plan_poll, idempotent=True)
    async def poll(self, call: Call, given: PollArguments) -> RunPoll:
        """A run's output from byte offsets (pass back stdout_next and stderr_next), and once it ends its
        outcome, crash and diagnosis. wait_s waits for output or the end.
        """
        offsets: dict[OutputName, int] = {"stdout": given.stdout_offset, "stderr": given.stderr_offset}
        return await poll_run(
            self.runs, given.target, given.run_id, offsets, given.max_kb * 1024, given.wait_s
        )

    async def plan_stop(self, call: Call, given: StopArguments) -> Planned[StopArguments]:
        target = target_row(self.targets, given.target)
        record = find_record(self.runs, given.target, given.run_id)
        starter = THE_PERSON if record.started_by == YOU else record.started_by
        facts = (
            target,
            ("Run", f"{record.run_id}, pid {record.pid}, started by {starter}"),
            ("Signal", f"SIGTERM, then SIGKILL after {given.grace_s:g} s"),
        )
        summary = f"Stop {record.program} on {record.target}"
        return Plan(summary=summary, risk="change", facts=facts), given

    @operation("run_stop", "Stop a run", "destructive", plan=plan_stop, idempotent=True)
    async def stop(self, call: Call, given: StopArguments) -> RunStopped:
        """End a run and its services: SIGTERM, then SIGKILL after grace_s."""
        return await stop_run(self.runs, given.target, given.run_id, given.grace_s, call.actor)

    async def plan_type(self, call: Call, given: TypeArguments) -> Planned[TypeArguments]:
        record = find_record(self.runs, given.target, given.run_id)
        return Plan(summary=f"Type at {record.program} on {record.target}", risk="change"), given

    @operation(
        "run_type", "Type at a program", "destructive", plan=plan_type, for_agents=False, in_timeline=False
    )
    async def type_keys(self, call: Call, given: TypeArguments) -> RunTyped:
        """Send keys to the terminal of an interactive run. A carriage return is Enter."""
        keys = given.text.encode(errors="replace")
        await type_at(self.runs, given.run_id, keys)
        return RunTyped(run_id=given.run_id, bytes=len(keys))
