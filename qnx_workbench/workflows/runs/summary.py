"""Sums a run up in a few sentences, facts first, and says what to do next."""

from collections.abc import Iterator, Sequence

from qnx_workbench.crashes.causes.summary import SANITIZER_STEP
from qnx_workbench.debugger.phases import innermost_own, place_of
from qnx_workbench.faults.report import summarise_faults
from qnx_workbench.model.logs import SEVERITY_NAMES
from qnx_workbench.model.results.runs import (
    CaughtSignal,
    ChildResult,
    ExitReport,
    Explanation,
    RunRecord,
    ServiceResult,
)
from qnx_workbench.model.runs import Trouble
from qnx_workbench.model.sanitizers import SanitizerReport
from qnx_workbench.model.text import counted
from qnx_workbench.runs.live import Run
from qnx_workbench.workflows.runs.host_neutrino import BROKER_LOST, about_host_neutrino
from qnx_workbench.workflows.runs.quotes import quote, quote_failure

_ERROR = SEVERITY_NAMES.index("error")
_NO_MEMORY = ", and meanwhile the kernel ended a process for lack of memory"
_SIGPIPE_STEP = "Ignore SIGPIPE, or pass MSG_NOSIGNAL to send(), and handle EPIPE."
# What a signal means when the program did not ask for it, for those that leave no core.
_MEANINGS = {
    "SIGPIPE": ", which a write gets when the other end of its socket or pipe is closed",
    "SIGALRM": ", which alarm() and timers send, and for which it had no handler",
}


def summarise(
    record: RunRecord,
    explanation: Explanation,
    stderr: str = "",
    stdout: str = "",
    warning: str | None = None,
) -> str:
    """Sums a run up. The streams must include their true ends. `warning` is the compiler's, on the crash."""
    parts = [*_about_the_program(record, explanation, stderr, stdout), warning, record.after_fault]
    parts.append("Ctrl+C at its terminal had sent it SIGINT." if record.interrupted else None)
    if record.stopped_by and record.outcome not in (None, "stopped"):
        parts.append(f"It had been sent a signal by {record.stopped_by}.")
    parts.append(_about_children(explanation.children, explanation.children_omitted, record.pid))
    if any(child.exit_code for child in explanation.children or ()):
        parts.append(quote_failure(stderr, stdout))
    parts.append(_about_leftovers(record))
    if holder := explanation.held_by:
        parts.append(f"It outlived SIGKILL, being REPLY-blocked on {holder.name} (pid {holder.pid}).")
    if explanation.diagnosis:
        parts.append(explanation.diagnosis.summary)
    parts += explanation.probes.notes if explanation.probes else ()
    parts += map(_about_service, explanation.services or ())
    parts.append(explanation.coverage.summary if explanation.coverage else None)
    parts.append(_about_logged_errors(record, explanation))
    if explanation.faults:
        parts.append(summarise_faults(explanation.faults))
    parts += (*(explanation.standing_faults or ()), *about_host_neutrino(record, explanation))
    return " ".join(filter(None, parts))


def trouble_of(run: Run, explanation: Explanation) -> Trouble | None:
    """Returns what a screen must add to an outcome that alone would look like success or a plain stop."""
    record, stderr, stdout = run.record, run.output["stderr"].outline, run.output["stdout"].outline
    caught, result = explanation.caught_signal, record.result
    findings = [report for report in explanation.sanitizer or () if report.is_finding]
    failed = [service for service in explanation.services or () if _about_service(service)]
    if result and result.disconnected:
        return Trouble("link lost", _ending(record, result))
    if result and result.broker_lost:
        return Trouble("broker lost", BROKER_LOST)
    if findings:
        return Trouble(findings[0].kind, _about_sanitizers(findings))
    if caught:
        return Trouble(f"caught {caught.signal_name}", _about_caught(record.program, caught))
    if result and record.outcome in ("stopped", "timeout", "deadlock") and explanation.crash:
        return Trouble(f"crashed {result.signal_name}", explanation.crash.summary)
    if explanation.children:
        label = "child crashed" if explanation.children[0].outcome == "crashed" else "child failed"
        return Trouble(label, _about_children(explanation.children, explanation.children_omitted, record.pid))
    if failed:
        return Trouble("service failed", _about_service(failed[0]))
    if leftovers := _about_leftovers(record):
        return Trouble("left processes", f"{leftovers} To follow them, set wait_for_children.")
    if record.outcome == "exited" and result and result.exit_code and (said := quote_failure(stderr, stdout)):
        return Trouble(None, said)
    return None


def why_service_failed(service: ServiceResult) -> str:
    """Returns the cause from the service's reports or its output, or "" if there is none."""
    if service.sanitizer:
        return _about_sanitizers(service.sanitizer)
    if service.caught_signal:
        return _about_caught(service.name, service.caught_signal)
    if service.crash:
        return service.crash.summary
    children = _about_children(service.children, None, service.pid)
    if service.children and not service.children[0].exit_code:
        return children
    said = quote_failure(service.stderr_tail or service.stderr, service.stdout_tail or service.stdout)
    return f"{children} {said}".strip()


def next_step(record: RunRecord, explanation: Explanation) -> str | None:
    result = record.result
    if record.state == "lost":
        return "Start it again with run_start. If only its files were deleted, it runs on until its deadline."
    if result and result.disconnected:
        return "Check the link with target_status. A run from run_start survives a lost link."
    if holder := explanation.held_by:
        stop = f'process_stop(target="{record.target}", pid={holder.pid})'
        return f"Make {holder.name} reply, or stop it with {stop}."
    steps = [*_steps_for_crashes(record.target, record.run_id, explanation)]
    for service in () if steps else explanation.services or ():
        steps += _steps_for_crashes(record.target, service.run_id, service)
    if explanation.diagnosis and explanation.diagnosis.next_step and not explanation.crash:
        steps.append(explanation.diagnosis.next_step)
    if _about_leftovers(record):
        steps.append("To follow a daemon or other children to their end, pass wait_for_children=true.")
    if result and result.signal_name == "SIGPIPE" and not explanation.crash:
        steps.append(_SIGPIPE_STEP)
    if result and not steps and (result.stdout_truncated or result.stderr_truncated):
        steps.append(
            "The output was cut, and its start and end were kept. To read the middle, use run_start "
            "with a larger max_output_kb, and then run_poll."
        )
    return " ".join(steps) or None


def _steps_for_crashes(target: str, run_id: str, failed: Explanation | ServiceResult) -> Iterator[str]:
    """Yields the steps for the failure that came first: a handled fault, a crash, or a child's crash."""
    child = next(iter(failed.children or ()), None)
    caught = failed.caught_signal
    holders: list[Explanation | ServiceResult | CaughtSignal | ChildResult] = [failed, *filter(None, [child])]
    if caught:
        holders.insert(0 if caught.in_handler else 1, caught)
    first = next((holder for holder in holders if holder.crash or holder.crash_error), None)
    if first and first.crash_error:
        if first.crash_error.hint and not failed.sanitizer:
            yield first.crash_error.hint
    elif first and first.crash:
        if first.crash.next_step and not failed.sanitizer:
            yield first.crash.next_step
            if isinstance(failed, ServiceResult) and SANITIZER_STEP in first.crash.next_step:
                yield f"Give that as the `build` of the service {failed.name}."
        pid = f", pid={child.pid}" if child and first is child else ""
        call = f'get_crash(target="{target}", run_id="{run_id}"{pid}, expressions=[...])'
        yield f"For other frames or values: {call}."


def _about_the_program(
    record: RunRecord, explanation: Explanation, stderr: str, stdout: str
) -> Iterator[str]:
    name, result, caught = record.program, record.result, explanation.caught_signal
    if record.state == "lost":
        yield f"{name} is lost: its runner ended without a result, as it does when the target reboots."
        yield record.remains or "Whether any of its processes is left could not be seen."
    elif not result:
        yield f"{name} is running as pid {record.pid}."
    elif reports := explanation.sanitizer:
        # The sanitizer's own abort is no cause, and says less than its report.
        is_its_abort = result.signal_name == "SIGABRT" and _was_aborted_by_sanitizer(explanation)
        yield f"{name}: {_about_sanitizers(reports)}"
        if is_its_abort:
            yield f"The sanitizer ended it with SIGABRT after {_took(result)}."
        else:
            yield _crash_or_ending(record, result, explanation)
    elif caught and caught.in_handler:
        yield _about_caught(name, caught)
        yield _about_the_handler(record, result, explanation)
    else:
        yield _crash_or_ending(record, result, explanation)
        if record.outcome == "exited" and result.exit_code:
            yield quote_failure(stderr, stdout)
        if caught:
            yield f"Earlier, {_about_caught(name, caught)}"


def _crash_or_ending(record: RunRecord, result: ExitReport, explanation: Explanation) -> str:
    ending = _ending(record, result, explanation)
    if record.outcome in ("crashed", "killed"):
        return explanation.crash.summary if explanation.crash else ending
    if explanation.crash:
        return f"{ending} Before it could be ended, it crashed: {explanation.crash.summary}"
    if explanation.crash_error:
        return f"{ending} Before it could be ended, it got {result.signal_name}."
    return ending


def _was_aborted_by_sanitizer(explanation: Explanation) -> bool:
    if not explanation.crash:
        return True
    names = (f"{frame.function} {frame.library}" for frame in explanation.crash.frames if not frame.user_code)
    return any("san.so" in name or "__sanitizer" in name for name in names)


def _ending(record: RunRecord, result: ExitReport, explanation: Explanation | None = None) -> str:
    name, took = record.program, _took(result)
    if result.disconnected:
        why = "".join(f" {warning.error}" for warning in result.warnings if warning.call == "link")
        return f"Contact with {name} was lost after {took}, so its end was not seen.{why}"
    match record.outcome:
        case "exec_failed":
            return f"{name} did not start: {result.exec_error}."
        case "timeout":
            status = "" if result.exit_code is None else f" Its first process exited with {result.exit_code}."
            return f"{name} timed out after {record.deadline_s:g} s.{status}"
        case "stopped" if result.runner_stopped_by:
            return f"{name} was ended after {took}, because its runner got {result.runner_stopped_by}."
        case "stopped" | "deadlock":
            return (
                f"{name} was stopped{f' by {record.stopped_by}' if record.stopped_by else ''} after {took}."
            )
        case "crashed":
            why = explanation.crash_error.message if explanation and explanation.crash_error else ""
            return f"{name} crashed with {result.signal_name} after {took}. {why}".rstrip()
        case "killed":
            meaning = _NO_MEMORY if result.out_of_memory else _MEANINGS.get(result.signal_name or "", "")
            return f"{name} was killed by {result.signal_name} after {took}{meaning}."
    return f"{name} exited with status {result.exit_code} after {took}."


def _took(result: ExitReport) -> str:
    return f"{result.duration_ms} ms" if result.duration_ms < 1000 else f"{result.duration_ms / 1000:.1f} s"


def _about_caught(name: str, caught: CaughtSignal) -> str:
    fault = caught.crash.summary if caught.crash else f"{name} got {caught.signal_name}."
    if caught.count > 1:
        return f"{fault} Its own handler took {caught.count} faults, of which this was the last."
    return fault if caught.in_handler else f"{fault} Its own handler took that, and it went on."


def _about_the_handler(record: RunRecord, result: ExitReport, explanation: Explanation) -> str:
    """Says how a run ended whose signal handler never returned."""
    if record.outcome != "crashed":
        exited = f"It exited with status {result.exit_code}."
        ending = exited if record.outcome == "exited" else _ending(record, result)
        return f"Its own handler took the signal and did not return. {ending}"
    own = innermost_own(explanation.crash.frames if explanation.crash else ())
    place = f" in {place_of(own)}" if own and own.file else ""
    did = "aborted" if result.signal_name == "SIGABRT" else f"crashed with {result.signal_name}"
    return f"Its own handler took the signal, and then it {did}{place}."


def _about_sanitizers(reports: Sequence[SanitizerReport]) -> str:
    others = len(reports) - 1 + (reports[-1].reports_omitted or 0)
    return reports[0].summary + (f" `sanitizer` has {counted(others, 'more report')}." if others else "")


def _about_children(children: Sequence[ChildResult] | None, omitted: int | None, pid: int | None) -> str:
    if not children:
        return ""
    first, count = children[0], len(children) + (omitted or 0)
    did = "failed" if any(child.exit_code or child.outcome == "killed" for child in children) else "crashed"
    if first.exit_code:
        cause = f"{first.program} went on as a daemon, and exited with status {first.exit_code}."
    elif first.crash:
        cause = first.crash.summary
    else:
        cause = f"{first.program} got {first.signal_name or 'a signal that dumps core'}."
    if first.outcome == "exited" and not first.exit_code:
        cause += " Its own handler took the signal, and ended it."
    if count > 1:
        return f"{count} of its child processes {did}. The first was pid {first.pid}: {cause}"
    who = "It had become a daemon, and" if first.pid == pid else f"Its child process {first.pid}"
    return f"{who} {did}: {cause}"


def _about_leftovers(record: RunRecord) -> str:
    count = record.result.left_running if record.result and record.outcome == "exited" else None
    if not count:
        return ""
    what = "a process that was" if count == 1 else f"{count} processes that were"
    return f"It detached, or left children behind: the end of the run killed {what} still running."


def _about_service(service: ServiceResult) -> str:
    who, cause = f"The service {service.name}", why_service_failed(service)
    if service.outcome == "crashed":
        return f"{who} crashed: {cause if service.crash or service.sanitizer else f'{service.signal_name}.'}"
    if service.sanitizer or service.caught_signal or service.children:
        return f"{who} failed. {cause}"
    if service.stopped_by:
        return f"{who} was stopped or signalled by {service.stopped_by}."
    if service.outcome in ("killed", "exec_failed") or (service.outcome == "exited" and service.exit_code):
        return f"{who} ended early ({service.signal_name or service.exit_code}). {cause}".rstrip()
    return ""


def _about_logged_errors(record: RunRecord, explanation: Explanation) -> str:
    entries = explanation.logs or ()
    errors = [entry for entry in entries if entry.severity is not None and entry.severity <= _ERROR]
    if not errors:
        return ""
    first = next((entry for entry in errors if entry.pid == record.pid), errors[0])
    more = f", and {len(errors) - 1} more" if len(errors) > 1 else ""
    return f"{first.process} logged an error: {quote(first.message)}{more}."
