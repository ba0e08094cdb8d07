"""Where each waiting thread is in the user's code, from its stack."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import takewhile

from qnx_workbench.debugger.phases import describe_phase, innermost_own, phase_of, place_of, split_at_handler
from qnx_workbench.model.crashes import Frame, ThreadStack
from qnx_workbench.waits.describe import Place
from qnx_workbench.waits.graph import Key

MAX_NAME_CHARACTERS = 60
_INNERMOST_ARGUMENTS = re.compile(r"<[^<>]*>|(?<!operator)\((?!anonymous )[^()]*\)")


def find_places(stacks: Iterable[ThreadStack]) -> dict[Key, Place]:
    return {(stack.pid, stack.tid): _place(stack.frames) for stack in stacks if stack.pid and stack.tid}


def _place(stack: Sequence[Frame]) -> Place:
    frames = [
        replace(frame, function=_shorten(frame.function)) if frame.function else frame for frame in stack
    ]
    handler, rest = split_at_handler(frames)
    current = handler or rest
    own = innermost_own(current)
    calls = [call.function for call in takewhile(lambda frame: frame is not own, current) if call.function]
    return Place(
        line=place_of(own) if own and (own.function or own.file) else None,
        phase=describe_phase(frames),
        # With no frame of the user's, the outermost are only how every thread begins.
        calls=tuple(reversed(calls if own else calls[:2])),
        in_handler=phase_of(frames) == "signal_handler",
    )


def _shorten(function: str) -> str:
    """Leaves out the arguments of templates and functions, which can fill a page."""
    while not function.startswith("<") and (shorter := _INNERMOST_ARGUMENTS.sub("", function)) != function:
        function = shorter
    return function if len(function) <= MAX_NAME_CHARACTERS else f"…{function[-MAX_NAME_CHARACTERS:]}"
