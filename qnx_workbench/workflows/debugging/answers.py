"""Makes a caller's answer from a session: the stop, and what is new to that caller since its last call."""

from dataclasses import dataclass, field, replace

from qnx_workbench.model.calls import Actor
from qnx_workbench.model.debugging import Stop
from qnx_workbench.model.results.debugging import DebugResult
from qnx_workbench.model.runs import STREAM_NAMES, OutputName, gap_mark
from qnx_workbench.runs.live import Run
from qnx_workbench.workflows.debugging import wording
from qnx_workbench.workflows.debugging.session import Session

MAX_NEW_OUTPUT_BYTES = 2048
MAX_TOLD_DEEDS = 10
ENDING_WAIT_S = 15
CONCLUDING_WAIT_S = 30


@dataclass
class Seen:
    """How far one caller has been told."""

    deed: int = 0
    offsets: dict[OutputName, int] = field(default_factory=lambda: dict.fromkeys(STREAM_NAMES, 0))
    breakpoints: object = None


async def await_run(session: Session) -> Run | None:
    """Returns the session's run once it has been explained, if the session ended with the run's own end."""
    run = session.subject.run
    if not (run and session.view.is_over and run.record.pid == session.subject.pid):
        return None
    if session.ended_because in ("exited", "deadline", "stopped") or session.view.state == "exited":
        await run.wait_until(lambda: run.ended, ENDING_WAIT_S)
    elif session.ended_because == "signal":
        # A handler of its own may take the signal, and it then goes on.
        await run.wait_until(lambda: run.ended or run.record.caught, ENDING_WAIT_S / 3)
    return run if run.ended and await run.wait_until(lambda: run.concluded, CONCLUDING_WAIT_S) else None


async def answer(
    session: Session,
    caller: Actor,
    seen: Seen,
    stop: Stop | None = None,
    values: dict[str, str] | None = None,
) -> DebugResult:
    """`stop` and `values` are those that the caller asked for, besides the session's own."""
    output = await _new_output(session, seen)
    view, subject = session.view, session.subject
    is_stopped = view.state == "stopped"
    deeds = [text for number, actor, text in session.deeds if number > seen.deed and actor != caller.id]
    seen.deed = session.deeds[-1][0] if session.deeds else 0
    placed = [replace(point, hits=0) for point in view.breakpoints]
    are_new, seen.breakpoints = placed != seen.breakpoints, placed
    points = tuple(
        replace(each, by=None) if each.by == caller.public_name else each for each in view.breakpoints
    )
    summary = [view.summary]
    if stop and stop is not view.stop:
        summary.append(f"Shown is thread {stop.thread}, in {wording.where(stop)}.")
    summary += [point.note for point in points if point.note and (are_new or not is_stopped)]
    if deeds:
        summary.append(f"Since your last call, {deeds[-1]}.")
    if view.is_held_by_person and caller.role != "person":
        summary.append("The person has the controls.")
    stop = (stop or view.stop) if is_stopped else None
    return DebugResult(
        summary=" ".join(summary),
        target=view.target,
        run_id=view.run_id,
        pid=subject.pid,
        state=view.state,
        meanwhile=tuple(deeds[-MAX_TOLD_DEEDS:]) or None,
        stop=stop,
        values={**(view.values or {}), **(values or {})} or None if stop else None,
        breakpoints=points if are_new and points and not view.is_over else None,
        threads=tuple(each for each in view.threads if each.tid != stop.thread) or None if stop else None,
        stdout=output.get("stdout"),
        stderr=output.get("stderr"),
        next_step=_next_step(session) if caller.role == "agent" else None,
    )


def _next_step(session: Session) -> str | None:
    view = session.view
    if view.is_held_by_person:
        return 'Wait for the controls with action="inspect" and wait_s.'
    if view.state == "running":
        return 'Wait longer with action="continue", or stop it with action="pause".'
    if view.state == "stopped" and view.stop and view.stop.signal_name and view.run_id:
        return 'Look around with action="inspect". Continuing gives the crash report.'
    return None


async def _new_output(session: Session, seen: Seen) -> dict[OutputName, str]:
    """Returns the end of what the run has printed since the caller's last call."""
    if not (run := session.subject.run):
        return {}
    await run.catch_up()
    texts = {}
    for name, copy in run.output.items():
        new = copy.tail.since(max(seen.offsets[name], copy.size - MAX_NEW_OUTPUT_BYTES)).from_a_character()
        skipped, seen.offsets[name] = new.offset - seen.offsets[name], copy.size
        if new.data:
            texts[name] = (gap_mark(skipped).lstrip() if skipped else "") + new.data.decode(errors="replace")
    return texts
