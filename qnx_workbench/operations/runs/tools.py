"""The tools that run programs."""

from typing import Annotated

from pydantic import Field

from qnx_workbench.model.calls import Plan
from qnx_workbench.model.run_results import RunPoll, RunResult, RunStarted, RunStopped
from qnx_workbench.model.runs import RUN_ID_PATTERN, OutputName
from qnx_workbench.operations.runs.arguments import RunArguments, StartArguments
from qnx_workbench.operations.runs.planning import plan_run, to_request
from qnx_workbench.session.calls.operation import Arguments, Call, Operation, TargetName, WaitSeconds


class _OneRun(Arguments):
    target: TargetName
    run_id: Annotated[str, Field(pattern=RUN_ID_PATTERN)]


class PollArguments(_OneRun):
    stdout_offset: Annotated[int, Field(ge=0)] = 0
    stderr_offset: Annotated[int, Field(ge=0)] = 0
    max_kb: Annotated[int, Field(ge=1, le=1024)] = 64
    wait_s: WaitSeconds = 0


class StopArguments(_OneRun):
    grace_s: Annotated[float, Field(ge=0, le=60)] = 5


async def _run(call: Call, arguments: RunArguments) -> RunResult:
    from qnx_workbench.workflows.runs.run import run_and_explain

    return await run_and_explain(call.bench, await to_request(call, arguments))


async def _plan_start(call: Call, arguments: StartArguments) -> Plan:
    return await plan_run(call, arguments, "Start")


async def _start(call: Call, arguments: StartArguments) -> RunStarted:
    from qnx_workbench.workflows.runs.run import start_in_background

    return await start_in_background(call.bench, await to_request(call, arguments))


async def _plan_poll(call: Call, arguments: PollArguments) -> Plan:
    return Plan(summary=f"Read the output of {arguments.run_id}", risk="read", targets=(arguments.target,))


async def _poll(call: Call, arguments: PollArguments) -> RunPoll:
    from qnx_workbench.workflows.runs.polling import poll_run

    offsets: dict[OutputName, int] = {"stdout": arguments.stdout_offset, "stderr": arguments.stderr_offset}
    target, run_id = arguments.target, arguments.run_id
    return await poll_run(call.bench, target, run_id, offsets, arguments.max_kb * 1024, arguments.wait_s)


async def _plan_stop(call: Call, arguments: StopArguments) -> Plan:
    from qnx_workbench.workflows.runs.polling import find_record

    record = find_record(call.bench, arguments.target, arguments.run_id)
    facts = (
        ("Target", f"{record.target} ({call.bench.targets.address(record.target)})"),
        ("Run", f"{record.run_id}, pid {record.pid}, started by {record.started_by}"),
        ("Signal", f"SIGTERM, then SIGKILL after {arguments.grace_s:g} s"),
    )
    summary = f"Stop {record.program} on {record.target}"
    return Plan(summary=summary, risk="change", targets=(record.target,), facts=facts)


async def _stop(call: Call, arguments: StopArguments) -> RunStopped:
    from qnx_workbench.workflows.runs.polling import stop_run

    return await stop_run(call.bench, arguments.target, arguments.run_id, arguments.grace_s)


OPERATIONS = (
    Operation(
        name="deploy_and_run",
        title="Run",
        description=(
            "Build, upload, run and explain in one call. Give one of: source (file or project; program picks "
            "an executable), binary (on the host), remote_binary (on the target), launch. Returns outcome, "
            "output, logs, `crash` (stacks, locals), `sanitizer`, `diagnosis` (deadlock, loop, leak). "
            "services start first, are awaited until their ready path exists or output is printed, and stop "
            "after. files (workspace paths, or {name there: path}) go into a private working directory; "
            "fetch comes from it."
        ),
        arguments=RunArguments,
        result=RunResult,
        plan=plan_run,
        execute=_run,
        annotation="destructive",
        slow=True,
    ),
    Operation(
        name="run_start",
        title="Start in the background",
        description="Like deploy_and_run, but returns at once and survives a lost link. Then run_poll.",
        arguments=StartArguments,
        result=RunStarted,
        plan=_plan_start,
        execute=_start,
        annotation="destructive",
        slow=True,
    ),
    Operation(
        name="run_poll",
        title="Read a run",
        description=(
            "A run's output from byte offsets (pass back stdout_next and stderr_next), and once it ends its "
            "outcome, crash and diagnosis. wait_s waits for output or the end."
        ),
        arguments=PollArguments,
        result=RunPoll,
        plan=_plan_poll,
        execute=_poll,
        annotation="read_only",
        idempotent=True,
    ),
    Operation(
        name="run_stop",
        title="Stop a run",
        description="End a run and its services: SIGTERM, then SIGKILL after grace_s.",
        arguments=StopArguments,
        result=RunStopped,
        plan=_plan_stop,
        execute=_stop,
        annotation="destructive",
        idempotent=True,
    ),
)
