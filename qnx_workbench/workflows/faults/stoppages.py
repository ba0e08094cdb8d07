"""Judges a trial that crashed, or that was still running at its deadline."""

from collections.abc import Sequence

from qnx_workbench.faults.traces import TraceRecord, describe_answer
from qnx_workbench.model.crashes import Frame, ThreadStack
from qnx_workbench.model.diagnosis import LEAKS
from qnx_workbench.model.results.runs import Explanation, RunResult, ServiceResult
from qnx_workbench.model.runs import Outcome
from qnx_workbench.workflows.faults.findings import Finding
from qnx_workbench.workflows.faults.trial_runs import Observed

STUCK_US = 500_000
"""A request that has waited this long at the end of a run is where its thread hangs."""
SPINNING_REQUESTS = 1000


def find_crash(run: RunResult, clean: RunResult) -> Finding | None:
    found = run.explanation
    if run.outcome == "crashed" and not (found.caught_signal or found.sanitizer):
        frames: Sequence[Frame] = found.crash.frames if found.crash else ()
        return Finding(
            "crashed", found.crash.summary if found.crash else run.summary, _own_places(frames)[:1], frames
        )
    # What the clean run had too is not the fault's doing.
    usual = set(map(_own_places, _crashes_in(clean)))
    for frames in (frames for frames in _crashes_in(run) if _own_places(frames) not in usual):
        return Finding("crashed", run.summary, _own_places(frames)[:1], frames)
    return None


def _crashes_in(run: RunResult) -> list[Sequence[Frame]]:
    """Lists the stack of each sanitizer finding, fatal handled fault and crash, in any of its processes."""
    stacks: list[Sequence[Frame]] = []
    services = run.explanation.services or ()
    processes: list[tuple[Outcome | None, Explanation | ServiceResult]] = [(run.outcome, run.explanation)]
    for outcome, process in [*processes, *((service.outcome, service) for service in services)]:
        caught = process.caught_signal
        stacks += [report.frames for report in process.sanitizer or () if report.is_finding]
        crashes = [caught.crash] if caught and caught.in_handler else []
        crashes += [process.crash] if outcome == "crashed" else []
        crashes += [child.crash for child in process.children or () if not child.exit_code]
        stacks += [crash.frames if crash else () for crash in crashes]
    return stacks


def _own_places(frames: Sequence[Frame]) -> tuple[tuple[str | None, int | None], ...]:
    return tuple((frame.function, frame.line) for frame in frames if frame.user_code)


def _since_fault(observed: Observed) -> list[TraceRecord]:
    """Returns the requests that were not over when the fault came. Each shim has a clock of its own."""
    requests = []
    for recording in observed.recordings.values():
        began_us = recording.fault["at_us"] if recording.fault else 0
        requests += [each for each in recording.requests if each["at_us"] + each["took_us"] >= began_us]
    return requests


def _stuck_request(observed: Observed) -> TraceRecord | None:
    """Returns the request that a thread never came back from. Taking stacks wakes it, after the deadline."""
    deadline_us = observed.timeout_s * 1e6
    for request in _since_fault(observed):
        began_us = request["at_us"]
        has_lasted = began_us + request["took_us"] >= deadline_us and request["took_us"] >= STUCK_US
        has_woken = began_us + request.get("woke_us", deadline_us) < deadline_us
        if has_lasted and not has_woken and "timeout_ms" not in request:
            return request
    return None


def is_in_a_request(observed: Observed) -> bool:
    """Whether it hung in a call that awaits the driver's reply, and not in a poll."""
    stuck = _stuck_request(observed) if observed.has_hung else None
    return bool(stuck and stuck["op"] != "poll")


def _is_busy(observed: Observed) -> bool:
    diagnosis = observed.run.explanation.diagnosis
    has_loop = diagnosis and any(finding.kind == "busy_loop" for finding in diagnosis.findings)
    return bool(has_loop) or not all(recording.is_whole for recording in observed.recordings.values())


def is_patient(observed: Observed, *, has_reported: bool) -> bool:
    """Whether a run that did not end neither spins, nor is stuck in a call to the device or on itself.

    A program may wait in epoll for a timer too. The shim then sees one endless wait, but the program speaks.
    """
    diagnosis, stuck = observed.run.explanation.diagnosis, _stuck_request(observed)
    has_finding = diagnosis and any(finding.kind not in LEAKS for finding in diagnosis.findings)
    is_stuck = stuck and not (stuck["op"] == "poll" and has_reported)
    return observed.has_hung and not (has_finding or _is_busy(observed) or is_stuck)


def keeps_trying(observed: Observed) -> bool:
    """Whether a run that did not end was still coming back from its calls to the device, or was going to."""
    deadline_us = observed.timeout_s * 1e6
    return not _stuck_request(observed) and any(
        (request["op"] == "poll" and "ready" not in request)
        or deadline_us / 2 < request["at_us"] < deadline_us
        for request in _since_fault(observed)
    )


def is_resting(observed: Observed) -> bool:
    """Whether the program was found asleep or in epoll, where it waits without asking the device."""
    diagnosis, pid = observed.run.explanation.diagnosis, observed.run.ending.pid
    innermost = (
        stack.frames[0].label
        for stack in (diagnosis and diagnosis.stacks) or ()
        if stack.pid == pid and stack.frames
    )
    return any("epoll" in call or "sleep" in call for call in innermost)


def own_timeout_s(observed: Observed) -> float:
    """Returns the longest time limit that the program gave a wait for the device, as far as that was seen."""
    return float(max((request.get("timeout_ms", 0) for request in _since_fault(observed)), default=0) / 1000)


def explain_hang(observed: Observed) -> Finding:
    run, stuck = observed.run, _stuck_request(observed)
    diagnosis = run.explanation.diagnosis
    summary = "" if run.outcome == "deadlock" else f"Still running after {observed.timeout_s:g} s."
    stacks, findings = (diagnosis.stacks or (), diagnosis.findings) if diagnosis else ((), ())
    suspects = [(stuck["pid"], stuck.get("tid"))] if stuck else []
    suspects += [(thread.pid, thread.tid) for finding in findings for thread in finding.threads]
    of_suspects = (stack for suspect in suspects for stack in stacks if (stack.pid, stack.tid) == suspect)
    stack = next(of_suspects, None) or next((each for each in stacks if each.pid == run.ending.pid), None)
    frames = stack.frames if stack else ()
    if stuck:
        summary += f" {_name(stuck, stack)} never came back from its {stuck['op']}{_place(frames)}."
    elif _is_busy(observed) and len(spun := _since_fault(observed)) > SPINNING_REQUESTS:
        last = f"{spun[-1]['op']}: {describe_answer(spun[-1])}"
        summary += (
            f" It spins{_place(frames)}, with over {SPINNING_REQUESTS} requests. The last was a {last}."
        )
    elif diagnosis:
        summary += f" {diagnosis.summary}"
    is_certain = not stuck and any(finding.is_stuck_for_good for finding in findings)
    # A loop is caught at another line each time.
    is_loop = not (stuck or is_certain) and (_is_busy(observed) or keeps_trying(observed))
    # A thread that waits for another may be caught at any of its waits.
    places = _own_places(frames)[:1]
    sign = "loop" if is_loop else places if stuck else tuple(function for function, _ in places)
    return Finding("hung", summary.strip(), sign, frames, is_certain)


def _name(request: TraceRecord, stack: ThreadStack | None) -> str:
    name = f" ({stack.name})" if stack and stack.name and stack.tid == request.get("tid") else ""
    return f"Thread {request.get('tid')}{name}"


def _place(frames: Sequence[Frame]) -> str:
    own = next((frame for frame in frames if frame.user_code and frame.function), None)
    return f", in {own.function}" if own else ""
