"""Words why a case did not pass, and finds the line of the project at which that happened."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from qnx_workbench.elf.binaries import read_source_paths
from qnx_workbench.host.workspace import Workspace
from qnx_workbench.model.crashes import CrashReport, Frame
from qnx_workbench.model.diagnosis import Diagnosis, ThreadId
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.results.runs import Explanation, RunRecord
from qnx_workbench.model.results.suites import CaseResult
from qnx_workbench.model.text import without_colours
from qnx_workbench.suites.frameworks.protocol import Assertion
from qnx_workbench.workflows.runs.summary import summarise

MAX_ASSERTIONS = 3
MAX_MESSAGE_CHARACTERS = 1200
MAX_OUTPUT_CHARACTERS = 600
_OF_A_FRAMEWORK = re.compile(
    r"(^|/)(catch\.hpp|catch_amalgamated\.\w+|doctest\.h|unity\.c|(gtest|gmock)(-[\w-]+|_main)?\.(cc|h))$"
)
_FRAMEWORK_CALLS = re.compile(r"(\w+ )?(testing|Catch|doctest)::|RUN_ALL_TESTS")


class Places:
    """Finds the workspace's file for a name that a test printed, which is as its compiler was given it."""

    def __init__(self, workspace: Workspace, folders: Sequence[Path]) -> None:
        self._workspace = workspace
        self._folders = folders
        self.find = cache(self._find)

    def _find(self, name: str, program: str) -> str:
        """This blocks if the name is not from one of the usual folders."""
        folders = (*Path(program).parents[:1], *self._folders, *Path(program).parents, self._workspace.root)
        found = next(filter(os.path.isfile, (os.path.normpath(folder / name) for folder in folders)), None)
        if not found and self._workspace.allows(Path(program)) and os.access(program, os.R_OK):
            # What a test prints may have run into the name, or a space may have cut it.
            ending = re.sub(r"^(\.\.?/)+", "", name)
            with suppress(WorkbenchError):
                sources = sorted(map(str, read_source_paths(Path(program))))
                fitting = [path for path in sources if path.endswith(ending) or name.endswith(path)]
                fitting = fitting or [path for path in sources if name.endswith(os.path.basename(path))]
                fitting.sort(key=lambda path: (path.endswith(f"/{ending}"), len(os.path.basename(path))))
                found = fitting[-1] if fitting else None
        return self._workspace.shorten(found or name)


def with_assertions(case: CaseResult, assertions: Sequence[Assertion], output: str) -> CaseResult:
    """Leads a case's message with its first failed checks, and adds the end of its own output."""
    assertions = [one for one in assertions if one.message] or assertions
    first = next((one for one in assertions if one.file), None)
    said = [
        one.message
        if one is first or not one.file
        else f"{os.path.basename(one.file)}:{one.line}: {one.message}"
        for one in assertions[:MAX_ASSERTIONS]
    ]
    if more := len(assertions) - len(said):
        said.append(f"And {more} more.")
    message = _cut(without_colours("\n".join(filter(None, [*said, case.message]))), MAX_MESSAGE_CHARACTERS)
    output = without_colours(output).strip()
    if len(output) > MAX_OUTPUT_CHARACTERS:
        output = "…" + output[-MAX_OUTPUT_CHARACTERS:]
    is_said = output in message or (len(assertions) == 1 and output.endswith(said[0]) and "\n" not in output)
    case = replace(case, message=message or None, output=None if is_said else output)
    return replace(case, file=first.file, line=first.line) if first else case


def with_ending(
    case: CaseResult, record: RunRecord, explanation: Explanation, said: Sequence[str]
) -> CaseResult:
    """Gives a case the crash, report or signal that ended its process. `said` is stderr, then stdout."""
    caught, child = explanation.caught_signal, next(iter(explanation.children or ()), None)
    crash = (caught and caught.crash) or explanation.crash or (child and child.crash) or None
    reports = tuple(report for report in explanation.sanitizer or () if report.is_finding)
    if reports:
        case = replace(case, outcome="failed", message=reports[0].summary, sanitizer=reports[:1])
        return _at(case, [reports[0].user_frame, *reports[0].frames])
    if crash:
        is_own = crash.pid in (None, record.pid)
        crash_id = record.run_id if is_own else f"{record.run_id}/crash-{crash.pid}"
        case = replace(
            case, outcome="crashed", message=crash.summary, crash=_without_framework(crash), crash_id=crash_id
        )
        return _at(case, [crash.user_frame, *crash.frames])
    message = summarise(record, explanation, *said)
    has_died = record.result is not None and record.result.signaled
    return replace(case, outcome="crashed" if has_died or child or caught else "failed", message=message)


def with_hang(case: CaseResult, diagnosis: Diagnosis | None, limit_s: float | None) -> CaseResult:
    """Gives a case its diagnosis. `limit_s` is None if it was ended early, being stuck for good."""
    said = (
        f"It was still running after {limit_s:g} s."
        if limit_s
        else "It was stuck for good, and so was ended."
    )
    case = replace(case, outcome="timeout", message=f"{said} {diagnosis.summary}" if diagnosis else said)
    if not diagnosis:
        return case
    involved = {thread for finding in diagnosis.findings for thread in finding.threads}
    stacks = [replace(stack, frames=_own_frames(stack.frames)) for stack in diagnosis.stacks or ()]
    # The advice of a diagnosis speaks of a run's arguments.
    case = replace(case, diagnosis=replace(diagnosis, next_step=None, stacks=tuple(stacks) or None))
    stacks.sort(key=lambda stack: (ThreadId(stack.pid or 0, stack.tid or 0) not in involved, stack.tid or 0))
    return _at(case, (frame for stack in stacks for frame in stack.frames))


def _at(case: CaseResult, frames: Iterable[Frame | None]) -> CaseResult:
    own = (
        frame
        for frame in frames
        if frame and frame.user_code and frame.line and not _is_the_frameworks(frame)
    )
    frame = next(own, None)
    return replace(case, file=frame.fullname or frame.file, line=frame.line) if frame else case


def _is_the_frameworks(frame: Frame) -> bool:
    return bool(
        _OF_A_FRAMEWORK.search(frame.fullname or frame.file or "") or _FRAMEWORK_CALLS.match(frame.label)
    )


def _own_frames(frames: Sequence[Frame]) -> tuple[Frame, ...]:
    """Leaves out the frames by which a framework called the case. They are the same for every case."""
    has_begun = False
    for index, frame in enumerate(frames):
        if has_begun and _is_the_frameworks(frame):
            return tuple(frames[:index])
        has_begun |= frame.user_code and not _is_the_frameworks(frame)
    return tuple(frames)


def _without_framework(crash: CrashReport) -> CrashReport:
    threads = tuple(replace(thread, frames=_own_frames(thread.frames)) for thread in crash.threads)
    return replace(crash, frames=_own_frames(crash.frames), threads=threads)


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most * 2 // 3]}…{text[-most // 3 :]}"
