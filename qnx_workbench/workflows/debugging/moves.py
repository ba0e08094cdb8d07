"""Turns a caller's move, such as a step, into a command of gdb's."""

from collections.abc import Mapping
from dataclasses import dataclass

from qnx_workbench.debugger.phases import innermost_own
from qnx_workbench.model.debugging import DebugSession, Motion


@dataclass(frozen=True, kw_only=True)
class Move:
    motion: Motion
    count: int = 1
    thread: int | None = None
    frame: int | None = None
    to: str | None = None


def first_command(move: Move, view: DebugSession, numbers: Mapping[int, int]) -> tuple[str, bool]:
    """Returns the first command of a move, and whether the later ones are the same.

    `numbers` has gdb's number for each tid.
    """
    stop = view.stop
    if move.motion == "continue" or not stop:
        return "-exec-continue", True
    tid = move.thread or stop.thread
    thread = f"--thread {numbers.get(tid, 1)}"
    stack = next((each.frames for each in view.threads if each.tid == tid), ())
    own = innermost_own(stop.frames if tid == stop.thread else stack)
    if move.motion == "finish":
        level = move.frame if move.frame is not None else own.level if own else 0
        return f"-exec-finish {thread} --frame {level}", False
    # From inside a library, as after a pause, a step leads back to the user's own code.
    if level := move.frame or (own.level if own else 0):
        return f"-exec-finish {thread} --frame {level - 1}", False
    return f"-exec-{move.motion} {thread}", True
