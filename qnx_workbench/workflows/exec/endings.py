"""Turns the end of a run into the status of the `exec` command, and its crash into a few lines."""

import signal
from pathlib import PurePath

from qnx_workbench.model.crashes import Frame
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.results.runs import Explanation, RunRecord
from qnx_workbench.model.text import sanitise
from qnx_workbench.runs.live import Run
from qnx_workbench.targets.runner.frames import RunnerFrame
from qnx_workbench.workflows.runs.summary import summarise

MAX_FRAMES = 8


def is_worth_showing(run: Run) -> bool:
    """Returns whether it crashed, or a sanitizer failed it. A test runner reports the plain failures."""
    result = run.record.result
    return run.record.outcome == "crashed" or bool(result and result.exit_code and run.excerpts)


def status_of(record: RunRecord) -> RunnerFrame:
    """Returns the frame `exit` or `killed`. Raises if the program did not come to an end of its own."""
    result = record.result
    assert result
    if record.outcome == "exited" and result.exit_code is not None:
        return RunnerFrame("exit", result.exit_code)
    if record.outcome not in ("crashed", "killed"):
        hint = f"Check {record.target} with `qnx-workbench target status {record.target}`, then try again."
        if record.outcome == "exec_failed":
            hint = "Check that the program was built for this target, and that it is executable."
        raise WorkbenchError("runner_failed", summarise(record, Explanation()), hint)
    if named := signal.Signals.__members__.get(result.signal_name or ""):
        return RunnerFrame("killed", named.value)
    # Linux's real-time signals have only numbers, and QNX has some, such as SIGEMT, that the host lacks.
    return RunnerFrame("killed", result.signal if record.os == "linux" and result.signal else signal.SIGABRT)


def describe_crash(run: Run, explanation: Explanation) -> str:
    """Returns the lines to add to standard error, or "" unless the program crashed."""
    record, crash = run.record, explanation.crash
    if record.outcome != "crashed":
        return ""
    cause = summarise(record, Explanation(crash=crash, crash_error=explanation.crash_error))
    lines = [
        f"qnx-workbench exec: {cause}",
        *map(_describe_frame, crash.frames[:MAX_FRAMES] if crash else ()),
    ]
    is_mid_line = run.output["stderr"].tail.data[-1:] not in (b"", b"\n")
    return "\n" * is_mid_line + "".join(f"{sanitise(line)}\n" for line in lines)


def _describe_frame(frame: Frame) -> str:
    place = f"at {frame.file}:{frame.line}" if frame.user_code and frame.file else ""
    library = f"in {PurePath(frame.library).name}" if frame.library else ""
    return f"  #{frame.level} {frame.function or frame.address} {place or library}".rstrip()
