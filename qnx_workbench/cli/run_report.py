"""A run's result as text for a terminal."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePath

from qnx_workbench.debugger.tables import tabulate
from qnx_workbench.model.builds import Diagnostic
from qnx_workbench.model.crashes import CrashReport, Frame, ThreadStack
from qnx_workbench.model.diagnosis import Diagnosis
from qnx_workbench.model.results.runs import Explanation, RunResult, ServiceResult
from qnx_workbench.model.runs import Coverage
from qnx_workbench.model.text import counted

MAX_FRAMES = 12
MAX_SERVICE_LINES = 10
_WARNING = 3


def did_well(run: RunResult) -> bool:
    """Whether it exited with 0, and nothing was found against it, its children or its services."""
    found = run.explanation
    findings = found.diagnosis.findings if found.diagnosis else ()
    return (
        (run.outcome, run.ending.exit_code) == ("exited", 0)
        and not (run.ending.left_running or _has_report(found))
        and not any(finding.certainty == "confirmed" for finding in findings)
        and not any(_has_report(service) or service.outcome == "crashed" for service in found.services or ())
    )


def _has_report(process: Explanation | ServiceResult) -> bool:
    return bool(process.children or process.sanitizer or process.caught_signal)


def render_run(run: RunResult) -> str:
    """Returns all but the program's own output. The summary comes last, where the eye is."""
    found, ending = run.explanation, run.ending
    lines = [*render_diagnostics(run.deployment.build_warnings or ())]
    lines += [f"library: {path}" for path in run.deployment.libraries or ()]
    for entry in found.logs or ():
        if entry.severity is not None and entry.severity <= _WARNING:
            lines.append(f"slog2 {entry.severity_name}: {entry.process}: {entry.message}")
    for service in found.services or ():
        said = f"{service.stdout_tail or service.stdout}{service.stderr_tail or service.stderr}".splitlines()
        shown = ["…"] * (len(said) > MAX_SERVICE_LINES) + said[-MAX_SERVICE_LINES:]
        lines += [f"service {service.name}: {service.outcome}", *(f"  | {line}" for line in shown)]
        lines += _failures(service)
    lines += [*_failures(found), *(render_diagnosis(found.diagnosis) if found.diagnosis else ())]
    for titles, rows in tabulate(found.probes.hits if found.probes else ()):
        widths = [max(map(len, column)) for column in zip(titles, *rows, strict=True)]
        lines += ["  ".join(map(str.ljust, row, widths)).rstrip() for row in (titles, *rows)]
    if faults := found.faults:
        lines += [f"injected: line {fault.line}: {fault.op} {fault.action}" for fault in faults.injected]
        lines += [f"note: {note}" for note in faults.notes or ()]
    for file in found.fetched or ():
        lines.append(f"fetched {file.path}: {file.local_path or (file.error and file.error.message)}")
    lines += render_coverage(found.coverage) if found.coverage else ()
    lines += [f"warning: {step.error}" for step in ending.warnings if step.error not in run.summary]
    if ending.stdout_truncated or ending.stderr_truncated:
        lines.append("warning: The output was long. To keep all of it, raise --max-output-kb.")
    lines.append(f"{'ok' if did_well(run) else 'FAILED'}: {run.summary}")
    return "\n".join([*lines, *filter(None, _advice(run))])


def _advice(run: RunResult) -> Iterator[str | None]:
    """Yields the parts of `next_step` that are of use at a terminal, where no tool is called by hand."""
    found = run.explanation
    if not found.sanitizer:
        yield found.crash_error.hint if found.crash_error else None
        yield found.crash.next_step if found.crash else None
    yield found.diagnosis.next_step if found.diagnosis else None
    if run.ending.left_running and run.outcome == "exited":
        yield "To follow a daemon or other children to their end, pass --wait-for-children."


def _failures(process: Explanation | ServiceResult) -> Iterator[str]:
    """Yields the crashes of a program or a service, in the order in which they can cause one another."""
    for child in process.children or ():
        yield f"child {child.pid} ({child.program}): {child.signal_name or child.outcome}"
        yield from render_crash(child.crash)
    yield from render_crash(process.caught_signal.crash if process.caught_signal else None)
    yield from render_crash(process.crash)
    yield from (f"{report.tool}: {report.summary}" for report in (process.sanitizer or ())[1:])


def render_diagnosis(diagnosis: Diagnosis) -> Iterator[str]:
    """Yields what the summary lacks. Threads that have one stack share its lines."""
    groups: dict[tuple[str, ...], list[ThreadStack]] = {}
    for stack in diagnosis.stacks or ():
        groups.setdefault(tuple(_frames(stack.frames)), []).append(stack)
    for frames, (first, *others) in groups.items():
        title = f"Thread {first.id}" + (f" {first.name}" if first.name else "")
        title += f" of pid {first.pid}" if first.pid else ""
        yield title + (f", and {len(others)} more like it" if others else "")
        yield from frames
    yield from (f"also: {finding.summary}" for finding in diagnosis.findings[1:])
    yield from (f"not seen: {unseen}" for unseen in diagnosis.unseen)


def render_diagnostics(diagnostics: Iterable[Diagnostic]) -> Iterator[str]:
    """Yields lines in the compiler's layout, which editors can follow."""
    for found in diagnostics:
        place = ":".join(str(part) for part in (found.file, found.line, found.column) if part)
        yield f"{f'{place}: ' if place else ''}{found.severity}: {found.message}"
        if found.hint:
            yield f"  hint: {found.hint}"


def render_coverage(coverage: Coverage) -> Iterator[str]:
    """Yields what the summary lacks: each file's lines that did not run, and where the LCOV file is."""
    for file in coverage.files or ():
        share = f"{file.lines - file.lines_run:,} of {counted(file.lines, 'line')}"
        yield f"not run: {file.path}:{file.not_run} ({share})"
    if coverage.files_omitted:
        yield f"not run: lines of {counted(coverage.files_omitted, 'more file')}"
    if coverage.lcov:
        yield f"LCOV file: {coverage.lcov}"


def render_crash(crash: CrashReport | None) -> Iterator[str]:
    if not crash:
        return
    yield f"{crash.signal_name} in thread {crash.faulting_thread_id}"
    yield from _frames(crash.frames)
    if frame := crash.user_frame:
        yield from (f"  {'>' if at.current else ' '} {at.line:4} | {at.text}" for at in frame.source or ())
        yield from (f"  {variable.name} = {variable.value}" for variable in frame.locals or ())
    yield from (f"warning: {warning}" for warning in crash.gdb_warnings)


def _frames(frames: Sequence[Frame]) -> Iterator[str]:
    for frame in frames[:MAX_FRAMES]:
        place = f"at {PurePath(frame.file).name}:{frame.line}" if frame.file else ""
        name, library = frame.function or frame.address, f"in {frame.library}" if frame.library else ""
        if frame.library_offset:
            name, library = f"{frame.library}+{frame.library_offset}", "(no symbols)"
        yield f"  #{frame.level} {name} {place or library}".rstrip()
        if frame.folded:
            yield f"  … {frame.folded} more frames of the same recursion"
