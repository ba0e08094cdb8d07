"""Runs a program to its end and explains what happened, or starts it in the background."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Any

from qnx_workbench.crashes.build_warnings import relevant_warning
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.run_results import Explanation, RunResult, RunStarted
from qnx_workbench.model.runs import RunRecord
from qnx_workbench.runs.live import Run
from qnx_workbench.runs.output import END_BYTES
from qnx_workbench.runs.request import RunRequest
from qnx_workbench.targets.runner.frames import RunnerVanished
from qnx_workbench.workflows.capabilities import Capabilities
from qnx_workbench.workflows.runs.group import RunGroup, begin_group
from qnx_workbench.workflows.runs.loader import describe_sdp_libraries
from qnx_workbench.workflows.runs.services import describe_service
from qnx_workbench.workflows.runs.summary import next_step, summarise

MAX_BUILD_WARNINGS = 5
_INEXACT = "The output is not all UTF-8. run_poll gives its exact bytes as base64."


async def run_and_explain(bench: Capabilities, request: RunRequest) -> RunResult:
    """Cancelling this kills the program and its services, and waits until they are gone."""
    async with _begun(bench, request, detached=False) as group:
        explanation = await group.finish()
    record = group.main.record
    assert record.result and record.outcome
    output, limit = group.main.output, request.max_output_kb * 1024
    stdout, stdout_tail = output["stdout"].start_and_end(limit, min(limit, END_BYTES))
    stderr, stderr_tail = output["stderr"].start_and_end(limit, min(limit, END_BYTES))
    last_words = output["stderr"].outline, output["stdout"].outline
    is_inexact = any("\ufffd" in text for text in (stdout, stderr, stdout_tail, stderr_tail) if text)
    return RunResult(
        **_heading(bench, record, request),
        **vars(record.result),
        **vars(explanation),
        summary=summarise(record, explanation, *last_words, await _warning_on_the_crash(explanation, request))
        + _about_sdp_libraries(group),
        outcome=record.outcome,
        stdout=stdout,
        stderr=stderr,
        stdout_tail=stdout_tail,
        stderr_tail=stderr_tail,
        build_id=record.binary.build_id if record.binary else None,
        started_at=record.started_at,
        next_step=next_step(record, explanation),
        note=_INEXACT if is_inexact else None,
    )


async def start_in_background(bench: Capabilities, request: RunRequest) -> RunStarted:
    async with _begun(bench, request, detached=True) as group:
        record = group.main.record
        if record.result and record.result.exec_error:
            hint = "Check the program, its loader and the working directory."
            raise WorkbenchError("runner_failed", summarise(record, Explanation()), hint)
        if record.pid is None and not record.result:
            message = f"The runner on {record.target} ended before the program had begun."
            raise WorkbenchError("runner_failed", message, "Check the target's free space and its link.")
        bench.host.tasks.start(_finish_in_background(group))
    return RunStarted(
        **_heading(bench, record, request),
        summary=f"{record.program} was started as pid {record.pid}, for at most {record.deadline_s:g} s."
        + _about_sdp_libraries(group),
        state="running",
        pid=record.pid,
        runner_pid=record.runner_pid,
        deadline_s=record.deadline_s,
        next_step=f'Follow it with run_poll(target="{record.target}", run_id="{record.run_id}", wait_s=30), '
        "and end it with run_stop.",
        services=tuple(describe_service(each, Explanation()) for each in group.services) or None,
    )


def resume_in_background(bench: Capabilities, main: Run, services: list[Run]) -> None:
    """For a run that an earlier workbench started."""
    bench.host.tasks.start(_finish_in_background(RunGroup(bench, main, services)))


@contextlib.asynccontextmanager
async def _begun(bench: Capabilities, request: RunRequest, *, detached: bool) -> AsyncIterator[RunGroup]:
    async with bench.targets.using(request.target, "a run") as target:
        try:
            group = await begin_group(bench, target, request, detached=detached)
        except RunnerVanished:
            # Something cleaned the scratch directory under a lasting connection.
            bench.native.forget(target)
            group = await begin_group(bench, target, request, detached=detached)
        try:
            yield group
        except BaseException:
            await group.discard()
            raise


async def _finish_in_background(group: RunGroup) -> None:
    try:
        await group.finish()
    except Exception:
        await group.discard()
        raise
    finally:
        # The workbench may be ending. The run goes on, but its shim cannot.
        await group.end_of_shim.aclose()


async def _warning_on_the_crash(explanation: Explanation, request: RunRequest) -> str | None:
    """A warning of the build's that may explain the first crash."""
    caught, children = explanation.caught_signal, explanation.children
    crash = (caught and caught.crash) or explanation.crash or (children[0].crash if children else None)
    if not (crash and request.build and request.build.warning_count):
        return None
    return await asyncio.to_thread(relevant_warning, crash, request.build.diagnostics)


def _about_sdp_libraries(group: RunGroup) -> str:
    return describe_sdp_libraries(each.record for each in (group.main, *group.services))


def _heading(bench: Capabilities, record: RunRecord, request: RunRequest) -> dict[str, Any]:
    diagnostics = request.build.diagnostics if request.build else ()
    warnings = [each for each in diagnostics if each.severity == "warning"]
    shorten = bench.host.workspace.shorten
    return {
        "run_id": record.run_id,
        "target": record.target,
        "binary": record.binary.original if record.binary else None,
        "binary_sha256": record.binary.sha256 if record.binary else record.remote_sha256,
        "remote_path": record.remote_path,
        "remote_binary": record.binary is None,
        "args": record.args,
        "run_as": record.run_as,
        "libraries": tuple(dict.fromkeys(shorten(each.original) for each in record.libraries)) or None,
        "build_warnings": tuple(warnings[:MAX_BUILD_WARNINGS]) or None,
    }
