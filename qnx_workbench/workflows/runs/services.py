"""The programs that a run needs: started first, awaited, and stopped afterwards."""

import asyncio
import posixpath
from collections.abc import Sequence

from qnx_workbench.host.activity import report_progress
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.run_results import Explanation, ServiceResult
from qnx_workbench.runs.endings import STOP_FOR_SERVICE
from qnx_workbench.runs.live import Run
from qnx_workbench.runs.request import ProgramRequest
from qnx_workbench.targets.runner.channel import RunnerChannel

STOP_GRACE_S = 2
MAX_SHOWN_BYTES = 8192
SHOWN_START_BYTES = 1024


async def await_ready(channel: RunnerChannel, run: Run, service: ProgramRequest) -> str | None:
    """Why it is not ready, or None."""
    report_progress(f"Waiting for {run.record.program}")

    def has_spoken() -> bool:
        return run.heard or not service.ready_output

    probe = asyncio.ensure_future(_await_path(channel, run, service.ready_path))
    probe.add_done_callback(lambda _: run.notify())
    try:
        await run.wait_until(lambda: run.ended or (has_spoken() and probe.done()), service.ready_timeout_s)
        found = probe.done() and probe.result()
    finally:
        probe.cancel()
    # One that only sets things up may have exited, having given its sign.
    did_well = run.record.result and run.record.result.exit_code == 0 and not run.record.failures
    if has_spoken() and found and (not run.ended or did_well):
        return None
    if run.ended:
        return "ended before it was ready"
    sign = f"create {service.ready_path}" if has_spoken() else f"print {service.ready_output!r}"
    return f"did not {sign} within {service.ready_timeout_s:g} s"


async def stop_services(services: Sequence[Run]) -> None:
    """The last one first, since it may use the others."""
    for run in reversed(services):
        if not run.ended and not await run.stop(STOP_FOR_SERVICE, "SIGTERM", STOP_GRACE_S):
            run.end_unseen("The target did not answer.")


def describe_service(run: Run, explanation: Explanation) -> ServiceResult:
    """With its output or, if that is long, the start and the end of it. run_poll has the rest."""
    record, result = run.record, run.record.result
    (stdout, stdout_tail), (stderr, stderr_tail) = (
        copy.start_and_end(
            MAX_SHOWN_BYTES if copy.size <= MAX_SHOWN_BYTES else SHOWN_START_BYTES, MAX_SHOWN_BYTES
        )
        for copy in run.output.values()
    )
    return ServiceResult(
        name=record.program,
        run_id=record.run_id,
        pid=record.pid,
        outcome=record.outcome,
        stdout=stdout,
        stderr=stderr or (result and result.exec_error) or "",
        exit_code=result.exit_code if result else None,
        signal_name=result.signal_name if result else None,
        crash=explanation.crash,
        crash_error=explanation.crash_error,
        caught_signal=explanation.caught_signal,
        children=explanation.children,
        sanitizer=explanation.sanitizer,
        stdout_tail=stdout_tail,
        stderr_tail=stderr_tail,
        stdout_bytes=None if stdout_tail is None else run.output["stdout"].size,
        stderr_bytes=None if stderr_tail is None else run.output["stderr"].size,
        stdout_truncated=stdout_tail is not None or None,
        stderr_truncated=stderr_tail is not None or None,
    )


async def _await_path(channel: RunnerChannel, run: Run, path: str | None) -> bool:
    if path is None:
        return True
    try:
        async with channel.command("await", posixpath.join(run.record.working_directory, path)) as pipe:
            return await pipe.read() is not None
    except WorkbenchError:
        return False
