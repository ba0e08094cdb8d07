"""Reads and stops a run by its id. Both work from the host's copy, so they answer while the link is down."""

import asyncio
import base64
import time
from pathlib import Path

from qnx_workbench.model.calls import Actor
from qnx_workbench.model.errors import WorkbenchError, invalid_argument
from qnx_workbench.model.results.runs import Explanation, RunPoll, RunRecord, RunStopped
from qnx_workbench.model.runs import OutputName
from qnx_workbench.runs.live import Run
from qnx_workbench.runs.output import OutputPage, read_outline, read_page
from qnx_workbench.runs.supervisor import Supervisor
from qnx_workbench.workflows.runs.summary import next_step, summarise

# How long it may take to explain a run that has ended: to stop its services and read its core.
CONCLUDING_TIMEOUT_S = 45
POLL_TIMEOUT_S = 51
"""All of a poll's waiting but the refill, so that its client, which may allow 60 s, gets an answer."""
REATTACH_TIMEOUT_S = 10
REFILL_TIMEOUT_S = 3
_LINK_LOST = "This is what was known when the link was lost; it is being retried."
_DISK_FULL = (
    "The host's disk has no space. Free some: the rest of the output is then fetched from the target."
)


def find_record(runs: Supervisor, target: str, run_id: str) -> RunRecord:
    record = runs.record(run_id)
    if record.target != target:
        problem = f"there is no run {run_id} on {target}"
        raise invalid_argument("run_id", problem, "Name the run's own target.")
    return record


async def poll_run(
    runs: Supervisor, target: str, run_id: str, offsets: dict[OutputName, int], max_bytes: int, wait_s: float
) -> RunPoll:
    directory = Path(find_record(runs, target, run_id).directory)
    run = runs.live(run_id)
    if run:
        await _await_news(run, offsets, wait_s)
    is_being_explained = bool(run and run.ended and not run.concluded)
    if waiting := runs.unstored(run_id):
        await waiting.wait_until(lambda: waiting.is_stored, REFILL_TIMEOUT_S)
    is_stored = not runs.unstored(run_id)
    record = runs.record(run_id)
    alive = record.state == "running"
    growing = alive or not is_stored

    def read() -> dict[OutputName, OutputPage]:
        return {
            name: read_page(directory / name, offset, max_bytes, growing=growing, with_tail=is_stored)
            for name, offset in offsets.items()
        }

    pages = await asyncio.to_thread(read)
    explanation, summary = await asyncio.to_thread(explain_run, runs, record)
    for name, page in pages.items():
        if page.offset > page.size and not growing:
            problem = f"is past the end of the output, which has {page.size} bytes"
            raise invalid_argument(f"{name}_offset", problem, f"Pass the {name}_next of the last poll.")
    skipped = {name: page.offset - offsets[name] or None for name, page in pages.items()}
    stdout, stderr = pages["stdout"], pages["stderr"]
    more_output = is_being_explained or not is_stored or any(page.has_more for page in pages.values())
    poll_again = "Poll again, with stdout_next and stderr_next as the offsets." if more_output else None
    link_note = f"{_LINK_LOST} {run.link_problem.message}" if alive and run and run.link_problem else None
    return RunPoll(
        stdout=stdout.data.decode(errors="replace"),
        stdout_base64=_unless_text(stdout.data),
        stdout_offset=stdout.offset,
        stdout_next=stdout.next,
        stdout_size=stdout.size,
        stdout_skipped=skipped["stdout"],
        stderr=stderr.data.decode(errors="replace"),
        stderr_base64=_unless_text(stderr.data),
        stderr_offset=stderr.offset,
        stderr_next=stderr.next,
        stderr_size=stderr.size,
        stderr_skipped=skipped["stderr"],
        # A crash report is long, so it comes once, with the last of the output.
        explanation=Explanation() if more_output else explanation,
        summary=summary,
        run_id=run_id,
        target=target,
        host_neutrino=record.host_neutrino or None,
        state=record.state,
        alive=alive,
        pid=record.pid,
        more_output=more_output,
        outcome=record.outcome,
        result=record.result,
        stopped_by=record.stopped_by,
        next_step=poll_again or next_step(record, explanation),
        note=_DISK_FULL if not is_stored else link_note or _cut_note(skipped),
    )


async def stop_run(runs: Supervisor, target: str, run_id: str, grace_s: float, by: Actor) -> RunStopped:
    """Stops a run. For a person, it first takes the stacks of one that is deadlocked."""
    was_running = find_record(runs, target, run_id).state == "running"
    if run := runs.live(run_id):
        if not await run.wait_until(lambda: run.pipe or run.ended, REATTACH_TIMEOUT_S):
            problem = run.link_problem or WorkbenchError("target_down", "The target does not answer.", "")
            hint = f"The run still ends at its deadline. {problem.hint} Then call run_stop again."
            raise WorkbenchError(problem.code, problem.message, hint)
        if by.role == "person":
            await run.allow_last_look()
        run.note_stopper(by)
        if await run.stop("request", "SIGTERM", grace_s):
            await run.wait_until(lambda: run.concluded, CONCLUDING_TIMEOUT_S)
    record = runs.record(run_id)
    explanation, summary = await asyncio.to_thread(explain_run, runs, record)
    unconfirmed = "The runner has not confirmed the stop. Call run_stop again, or run_poll."
    return RunStopped(
        explanation=explanation,
        summary=summary,
        run_id=run_id,
        target=target,
        host_neutrino=record.host_neutrino or None,
        was_running=was_running and record.outcome in (None, "stopped", "timeout"),
        acknowledged=was_running and record.state == "finished",
        state=record.state,
        outcome=record.outcome,
        result=record.result,
        note=unconfirmed if record.state == "running" else None,
    )


async def _await_news(run: Run, offsets: dict[OutputName, int], wait_s: float) -> None:
    children, started = len(run.children), time.monotonic()

    def has_news() -> bool:
        # The first bytes of a character are not news yet.
        has_output = any(run.output[name].has_text_after(offset) for name, offset in offsets.items())
        return has_output or len(run.children) > children

    await run.wait_until(lambda: run.spool_offset or run.link_problem or run.ended, REATTACH_TIMEOUT_S)
    await run.wait_until(lambda: run.ended or has_news(), started + wait_s - time.monotonic())
    await run.wait_until(lambda: not run.ended or run.concluded, started + POLL_TIMEOUT_S - time.monotonic())


def explain_run(runs: Supervisor, record: RunRecord) -> tuple[Explanation, str]:
    """Returns what is known of the run, and its summary. This blocks."""
    run = runs.live(record.run_id)
    explanation = Explanation(children=tuple(run.children) or None) if run else runs.explanation(record)
    has_failed = (record.result and record.result.exit_code) or explanation.children
    outlines = (read_outline(Path(record.directory, name)) for name in ("stderr", "stdout") if has_failed)
    return explanation, summarise(record, explanation, *outlines)


def _unless_text(data: bytes) -> str | None:
    """Returns the bytes as base64 if their text is not exact."""
    return None if data.decode(errors="replace").encode() == data else base64.b64encode(data).decode()


def _cut_note(skipped: dict[OutputName, int | None]) -> str | None:
    cuts = [f"{count} bytes of {name}" for name, count in skipped.items() if count]
    kept = "past max_output_kb, only the latest output is kept"
    return f"{' and '.join(cuts)} were passed over: {kept}." if cuts else None
