"""Times, sizes and states, as people read them."""

import json
import time
from pathlib import PurePosixPath

from qnx_workbench.model.errors import Problem
from qnx_workbench.model.text import size_of
from qnx_workbench.model.threads import OWNER_HIDDEN, Thread
from qnx_workbench.tui.text.content import Lines, paragraph

OS_NAMES = {"qnx": "QNX", "linux": "Linux"}
LEVEL_STYLES = {"none": "$muted", "read": "$info", "ask": "$warning", "auto": "$special"}
STATE_STYLES = {
    "RUNNING": "$success bold", "READY": "$success", "MUTEX": "$warning", OWNER_HIDDEN: "$warning",
    "JOIN": "$special", "SEND": "$warning", "REPLY": "$info", "SEM": "$special", "STOPPED": "$error",
    "DEAD": "$error",
}  # fmt: skip
_POLICY_LETTERS = {"FIFO": "f", "RR": "r", "OTHER": "o", "SPORADIC": "s"}


def priority_of(thread: Thread) -> str:
    """Returns the priority and its policy's letter, as pidin writes them."""
    policy = thread.policy or ""
    return "" if thread.priority is None else f"{thread.priority}{_POLICY_LETTERS.get(policy, policy)}"


def clock(moment: float) -> str:
    return time.strftime("%H:%M:%S", time.localtime(moment))


def day_and_clock(moment: float) -> str:
    """Returns the time, with the date unless it is today's."""
    is_today = time.localtime(moment)[:3] == time.localtime()[:3]
    return clock(moment) if is_today else time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment))


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{max(seconds, 0) * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 60 else stopwatch(seconds)


def stopwatch(seconds: float) -> str:
    minutes, rest = divmod(int(max(seconds, 0)), 60)
    return f"{minutes}:{rest:02}" if minutes < 60 else f"{minutes // 60}:{minutes % 60:02}:{rest:02}"


def age(seconds: float) -> str:
    for size, unit in ((86400, "d"), (3600, "h"), (60, "min")):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"


def size(count: int | None) -> str | None:
    return None if count is None else size_of(count)


def as_text(value: object) -> str:
    return value if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False, default=str)


def program_name(path: str) -> str:
    return PurePosixPath(path).name or path


def explained(problem: Problem, width: int) -> Lines:
    hint = paragraph(problem.hint, width, "$muted") if problem.hint else []
    return [*paragraph(problem.message, width, "$error"), *hint]


def own_words(purpose: str) -> str:
    """Returns a call's purpose, marked so that nobody takes it for the workbench's word."""
    return f"In its own words: “{purpose}”"


def on_one_line(text: str) -> str:
    return text.strip("\n").replace("\n", " / ")
