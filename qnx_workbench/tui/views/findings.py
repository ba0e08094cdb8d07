"""Findings, diagnoses and stacks, as lines."""

import re
from pathlib import PurePosixPath

from qnx_workbench.model.crashes import Frame, SourceLine, ThreadStack
from qnx_workbench.model.diagnosis import NOT_CONFIRMED, Diagnosis, Finding
from qnx_workbench.tui.kit.lines import Line, Span, heading, paragraph, wrap


def finding_name(finding: Finding) -> str:
    kind = finding.kind.replace("_", " ")
    return kind if finding.certainty == "confirmed" else f"{finding.certainty} {kind}"


def finding_line(finding: Finding) -> Line:
    style = "error" if finding.certainty == "confirmed" else "warning"
    kind = finding.kind.replace("_", " ")
    # The badge names the kind, and a narrow panel has no room to say it twice.
    rest = re.sub(f"^({kind.capitalize()}|Probable {kind})(?= (in|between|through) )", "", finding.summary)
    return [
        Span(f" {kind.upper()} ", f"{style} badge"),
        Span(f" {finding.certainty}", style),
        Span(f": {rest}" if rest == finding.summary else rest),
    ]


def place_of(frame: Frame) -> str:
    if frame.file:
        return f"{PurePosixPath(frame.file).name}:{frame.line}"
    if frame.library and not frame.library_offset:
        return PurePosixPath(frame.library).name
    return "" if frame.function else "(no symbols)"


def frame_line(frame: Frame) -> Line:
    ours = frame.user_code and bool(frame.file)
    return [
        Span(f"#{frame.level} ", "muted"),
        Span(frame.label, "bold" if ours else "muted"),
        Span(f"  {place_of(frame)}", "info" if ours else "muted"),
    ]


def source_line(source: SourceLine) -> Line:
    if source.current:
        return [Span(f"▶{source.line:>5}  ", "error bold"), Span(source.text, "warning bold")]
    return [Span(f"{source.line:>6}  ", "muted"), Span(source.text)]


def source_excerpt(frame: Frame, context: int, width: int) -> list[Line]:
    """Returns the source around a frame. Its own line is wrapped, and the others are cut."""
    lines: list[Line] = []
    for source in frame.source or ():
        if abs(source.line - (frame.line or 0)) <= context:
            line = source_line(source)
            lines += wrap(line, width, 12, most=3) if source.current else [line]
    return lines


def thread_title(stack: ThreadStack) -> str:
    name = f" {stack.name}" if stack.name else ""
    tid = "" if stack.tid is None or str(stack.tid) == stack.id else f" (tid {stack.tid})"
    return f"Thread {stack.id}{name}{tid}"


def diagnosis_lines(diagnosis: Diagnosis, width: int) -> list[Line]:
    lines: list[Line] = []
    for finding in diagnosis.findings:
        lines += [*([[]] if lines else []), *wrap(finding_line(finding), width, 2)]
    # The summary repeats the first finding, and may add to it.
    first = diagnosis.findings[0].summary if diagnosis.findings else ""
    if rest := diagnosis.summary.removeprefix(NOT_CONFIRMED).replace(first, "").strip():
        lines += [*([[]] if lines else []), *paragraph(rest, width, "" if first else "bold")]
    if diagnosis.next_step:
        lines += [[], *wrap([Span("Next: ", "accent"), Span(diagnosis.next_step)], width, 2)]
    for unseen in diagnosis.unseen:
        lines += [[], *wrap([Span("Not seen: ", "warning"), Span(unseen, "muted")], width, 2)]
    for stack in diagnosis.stacks or ():
        lines += heading(thread_title(stack) + (f" of pid {stack.pid}" if stack.pid else ""))
        for frame in stack.frames:
            lines.append(frame_line(frame))
            lines += [source_line(source) for source in frame.source or () if source.current]
    return lines
