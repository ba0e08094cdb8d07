"""Says what came of an attempt: how it ended, the line that matters, and what makes two failures the same."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import PurePath
from typing import NamedTuple

from qnx_workbench.model.attempts import AttemptState
from qnx_workbench.model.calls import CallRecord
from qnx_workbench.model.crashes import CrashReport
from qnx_workbench.model.results.runs import Explanation, RunRecord
from qnx_workbench.model.results.suites import SuiteResult
from qnx_workbench.session.secrets.in_sources import SourceMask
from qnx_workbench.workflows.runs.quotes import error_lines, telling_line

MAX_LINE_CHARACTERS = 300
# What differs between two runs that fail in the same way: addresses, times, pids and a source's line numbers.
_INCIDENTAL = re.compile(
    r"0x[0-9a-f]{6,}|\d+:\d\d:\d\d(\.\d+)?|\b[\d.]+ ?[mun]?s\b"
    r"|\b(pid|tid|thread|process)\W{1,2}\d+|\.(c|cc|cpp|cxx|h|hpp)(:\d+)+",
    re.IGNORECASE,
)


class Outcome(NamedTuple):
    state: AttemptState
    ending: str
    line: str = ""
    signature: str | None = None


def outcome_of_run(record: RunRecord, explanation: Explanation, output: Mapping[str, str]) -> Outcome:
    run = record.summary
    others = (explanation.caught_signal, *(explanation.children or ()), *(explanation.services or ()))
    crashes = (explanation.crash, *(other.crash for other in others if other))
    if crash := next(filter(None, crashes), None):
        return Outcome("crashed", run.ending, *_about_crash(crash))
    if run.disconnected or run.outcome is None:
        return Outcome("unknown", run.ending)
    is_troubled = run.trouble is not None and run.trouble.label is not None
    has_passed = run.outcome == "exited" and run.exit_code == 0 and not is_troubled
    line = telling_line(
        output["stderr"], output["stdout"], has_failed=not has_passed and run.outcome != "stopped"
    )
    if run.trouble and is_troubled:
        line = run.trouble.text
    elif run.diagnosis and not has_passed:
        line = run.diagnosis.summary
    elif record.result and record.result.exec_error:
        line = record.result.exec_error
    line = line[:MAX_LINE_CHARACTERS]
    if has_passed or (run.outcome == "stopped" and not is_troubled):
        return Outcome("passed" if has_passed else "stopped", run.ending, line)
    return Outcome(
        "crashed" if run.outcome == "crashed" else "failed",
        run.ending,
        line,
        _signature(run.ending, line, *error_lines(output["stderr"]), *error_lines(output["stdout"])),
    )


def outcome_of_suite(result: SuiteResult) -> Outcome:
    if result.outcome == "passed" or not result.failures:
        return Outcome("passed" if result.outcome == "passed" else "unknown", result.counts.text)
    first, failures = result.failures[0], [f"{case.full_name} {case.message}" for case in result.failures]
    line = " ".join(f"{first.name}: {first.message}".split())[:MAX_LINE_CHARACTERS]
    return Outcome(
        "failed" if result.outcome == "failed" else "unknown", result.counts.text, line, _signature(*failures)
    )


def _about_crash(crash: CrashReport) -> tuple[str, str]:
    """Returns the line at which it crashed, and a signature that outlasts an edit above that line."""
    frame = crash.user_frame or crash.faulting_frame
    code = next((line.text.strip() for line in frame.source or () if line.current), "") if frame else ""
    if not (frame and frame.file and code):
        return crash.summary[:MAX_LINE_CHARACTERS], _signature(crash.signature or crash.summary)
    line = f"{PurePath(frame.file).name}:{frame.line}: {SourceMask().mask(code, frame.file)}"
    return line[:MAX_LINE_CHARACTERS], _signature(f"{crash.signal_name} {frame.function} {code}")


def outcome_of_error(call: CallRecord, *, has_begun: bool) -> Outcome:
    """Returns the outcome of a call that ended without a run's result."""
    if (error := call.error) is None:
        return Outcome("passed", "ok") if call.state == "ok" else Outcome("failed", "failed")
    if error.code == "denied" and call.decision:
        return Outcome(
            "denied", "denied", str((error.details or {}).get("message", ""))[:MAX_LINE_CHARACTERS]
        )
    if not has_begun or call.state in ("denied", "expired"):
        return Outcome("not_run", call.state)
    if call.state == "cancelled":
        return Outcome("stopped", "cancelled")
    line = error.message.removeprefix("The build failed: ")[:MAX_LINE_CHARACTERS]
    ending = "build failed" if error.code == "build_failed" else "did not start"
    return Outcome("not_built", ending, line, _signature(ending, line))


def _signature(*texts: str) -> str:
    return hashlib.sha256(_INCIDENTAL.sub("", "\n".join(texts)).encode(errors="replace")).hexdigest()[:16]
