"""Says less about stacks: equal ones are given once, and runs of library frames become one frame."""

import itertools
from typing import Any

from qnx_workbench.model.wire import Json

_OWN = ("id", "target_id", "tid", "name", "frames")
_PLACE = ("function", "file", "line", "library", "library_offset")


def is_list_of(value: Any, *names: str) -> bool:
    """Whether `value` is a list of objects that all have these fields."""
    if not value or not isinstance(value, list):
        return False
    return all(isinstance(item, dict) and all(name in item for name in names) for item in value)


def group_stacks(stacks: list[Json], chosen: str | None) -> list[Json]:
    """Keeps the first thread with each stack, which names the others in `same_stack`, and `chosen`."""
    groups: dict[object, list[Json]] = {}
    for stack in stacks:
        apart = stack["id"] if stack.get("faulting") or stack["id"] == chosen else None
        facts = repr([value for name, value in stack.items() if name not in _OWN])
        groups.setdefault((apart, facts, *map(_place_of, stack["frames"])), []).append(stack)
    return [
        first | {"same_stack": [other["id"] for other in others]} if others else first
        for first, *others in groups.values()
    ]


def _place_of(frame: Json) -> tuple[Any, ...]:
    return (*map(frame.get, _PLACE), None if frame.get("line") else frame.get("address"))


def fold_library_frames(frames: list[Json], *, keep_innermost: bool) -> list[Json]:
    """Replaces each run of library frames by its outermost named one, which the user's code called."""
    if all(map(_is_library, frames)):
        return frames
    folded = frames[:1] if keep_innermost else []
    for is_library, group in itertools.groupby(frames[len(folded) :], _is_library):
        run = list(group)
        if not is_library or len(run) == 1:
            folded += run
        elif run[-1] is frames[-1]:
            # These only started the thread.
            folded.append({"level": run[0]["level"], "library_frames": len(run)})
        else:
            called = next((frame for frame in reversed(run) if frame.get("function")), run[-1])
            folded.append(called | {"library_frames": len(run)})
    return folded


def _is_library(frame: Json) -> bool:
    """Whether a frame is a library's. One with no library or file is of a program built without -g."""
    return not frame.get("user_code") and bool(frame.get("library") or frame.get("file"))
