"""Findings, diagnoses and frames, as lines."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath

from textual.content import Content

from qnx_workbench.model.crashes import CrashReport, Frame, ThreadStack
from qnx_workbench.model.diagnosis import NOT_CONFIRMED, Diagnosis, Finding
from qnx_workbench.tui.text.content import (
    BLANK,
    Lines,
    badge,
    concat,
    heading,
    joined,
    labelled,
    paragraph,
    styled,
    wrap,
)
from qnx_workbench.tui.text.source import code_of

_MOST_NAME_CHARACTERS = 48


def finding_name(finding: Finding) -> str:
    kind = finding.kind.replace("_", " ")
    return kind if finding.certainty == "confirmed" else f"{finding.certainty} {kind}"


def finding_line(finding: Finding) -> Content:
    style = "$error" if finding.certainty == "confirmed" else "$warning"
    kind = finding.kind.replace("_", " ")
    # The badge names the kind, and a narrow panel has no room to say it twice.
    rest = re.sub(f"^({kind.capitalize()}|Probable {kind})(?= (in|between|through) )", "", finding.summary)
    said = styled(f": {rest}" if rest == finding.summary else rest)
    return concat(badge(kind.upper(), style), styled(f" {finding.certainty}", style), said)


def is_ours(frame: Frame) -> bool:
    return frame.user_code and bool(frame.file)


def user_frame(stack: ThreadStack) -> Frame | None:
    """Returns the innermost frame in the user's own code."""
    return next(filter(is_ours, stack.frames), None)


def place_of(frame: Frame) -> str:
    if frame.file:
        return f"{PurePosixPath(frame.file).name}:{frame.line}"
    if frame.library and not frame.library_offset:
        return PurePosixPath(frame.library).name
    return "" if frame.function else "(no symbols)"


def function_name(frame: Frame) -> str:
    """Returns a frame's function. A long one loses its template arguments, which would hide its place."""
    name = frame.label
    while len(name) > _MOST_NAME_CHARACTERS and (shorter := re.sub(r"<[^<>]*>", "\0", name)) != name:
        name = shorter
    return name.replace("\0", "<…>")


def frame_line(frame: Frame) -> Content:
    ours = is_ours(frame)
    name = styled(function_name(frame), "bold" if ours else "$muted")
    return concat(
        styled(f"#{frame.level} ", "$muted"),
        name,
        styled(f"  {place_of(frame)}", "$info" if ours else "$muted"),
    )


def code_line(frame: Frame) -> Content:
    """Returns a frame's place, its line of code and its function."""
    return joined(
        [styled(place_of(frame), "$info"), code_of(frame), styled(f"in {function_name(frame)}", "$muted")]
    )


def thread_title(stack: ThreadStack) -> str:
    name = f" {stack.name}" if stack.name else ""
    tid = "" if stack.tid is None or str(stack.tid) == stack.id else f" (tid {stack.tid})"
    return f"Thread {stack.id}{name}{tid}"


def diagnosis_lines(diagnosis: Diagnosis, width: int) -> Lines:
    """Returns the findings, the line that each thread is at, the next step and what was not seen."""
    parts = [wrap(finding_line(finding), width, 2) for finding in diagnosis.findings]
    # The summary repeats the first finding and counts the others, and may add to that.
    first = diagnosis.findings[0].summary if diagnosis.findings else ""
    said = diagnosis.summary.removeprefix(NOT_CONFIRMED).replace(first, "")
    if rest := re.sub(r" ?[\d,]+ more findings?\.", "", said).strip():
        parts.append(paragraph(rest, width, "" if first else "bold"))
    if diagnosis.next_step:
        parts.append(next_step_lines(diagnosis.next_step, width))
    parts += [unseen_lines([unseen], width) for unseen in diagnosis.unseen]
    lines = [line for part in parts for line in (BLANK, *part)][1:]
    for stack in diagnosis.stacks or ():
        lines += heading(thread_title(stack) + (f" of pid {stack.pid}" if stack.pid else ""))
        frame = user_frame(stack)
        lines += wrap(code_line(frame), width, 2) if frame else map(frame_line, stack.frames[:1])
    return lines


def next_step_lines(step: str | None, width: int) -> Lines:
    return wrap(styled("Next: ", "$accent") + styled(step), width, 2) if step else []


def unseen_lines(unseen: Iterable[str], width: int) -> Lines:
    label = styled("Not seen: ", "$warning")
    return [line for text in unseen for line in wrap(label + styled(text, "$muted"), width, 2)]


def crash_page(report: CrashReport, width: int) -> Lines:
    values = [(value.expression, value.error or value.value) for value in report.values or ()]
    return [
        *paragraph(report.summary, width),
        *labelled(values, width),
        *next_step_lines(report.next_step, width),
    ]
