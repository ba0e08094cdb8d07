"""Which part of a program's life a stack belongs to. Pure; frames come innermost first.

A phase is named only on a frame that proves it. That `main` is absent proves nothing: it may have ended
in a tail call, or the stack may be cut.
"""

import posixpath
import re
from collections.abc import Collection, Sequence

from qnx_workbench.model.crashes import Frame, Phase

QNX_SIGNAL_STUB = "__signalstub"
"""Calls a handler on QNX. A gdb that can unwind through it gives it the other name below."""
_SIGNAL_FRAMES = ("<signal handler called>", QNX_SIGNAL_STUB)
_GLOBAL_CONSTRUCTOR = re.compile(
    r"_GLOBAL__(sub_)?I_|__static_initialization_and_destruction|__cxx_global_var_init"
)
_RUNS_CONSTRUCTORS = re.compile(r"(__libc_csu_init|call_init|_dl_init|_(pre)?init_array|libc_start_init)$")
_EXIT = re.compile(r"(__GI_)?(quick_)?exit$|__run_exit_handlers$")
_LOADS = re.compile(r"_*dlm?open")
_UNLOADS = re.compile(r"_*dlclose")
_PROCESS_START = re.compile(r"_start$|__libc_start_|libc_start_main")


def phase_of(frames: Sequence[Frame], constructors: Collection[str] = ()) -> Phase | None:
    """Returns the innermost phase on the stack, or None for a program's ordinary course.

    `constructors` names the functions that the program runs before `main`, where the caller knows them.
    """
    in_constructor = False
    for frame in frames:
        if is_signal_frame(frame):
            return "signal_handler"
        if _is_runtime(frame, _EXIT):
            return "exit"
        if _is_runtime(frame, _LOADS):
            return "loading_library"
        if _is_runtime(frame, _UNLOADS):
            return "unloading_library"
        in_constructor |= _is_runtime(frame, _RUNS_CONSTRUCTORS) or builds_globals(frame)
    if any(frame.function == "main" for frame in frames):
        return None
    own = [frame for frame in frames if frame.user_code]
    is_listed = bool(own and own[-1].function in constructors and _reaches_process_start(frames))
    return "before_main" if in_constructor or is_listed or _is_called_by_the_loader(frames) else None


def describe_phase(frames: Sequence[Frame], constructors: Collection[str] = ()) -> str | None:
    """Returns the innermost phase as words to follow a place: "during exit, after main returned"."""
    within = ", in a global's constructor" if any(map(builds_globals, frames)) else ""
    match phase_of(frames, constructors):
        case "signal_handler":
            interrupted = innermost_own(split_at_handler(frames)[1])
            return f"in a signal handler{f' that interrupted {place_of(interrupted)}' if interrupted else ''}"
        case "exit":
            return f"during exit{how_exit_began(frames)}"
        case "before_main":
            return f"before main{within}"
        case "loading_library":
            return f"inside dlopen{within}"
        case "unloading_library":
            return "inside dlclose"
    return None


def split_at_handler(frames: Sequence[Frame]) -> tuple[Sequence[Frame], Sequence[Frame]]:
    """Returns the frames of the innermost signal handler, if any, and the rest of the stack below it."""
    for index, frame in enumerate(frames):
        if is_signal_frame(frame):
            return frames[:index], frames[index + 1 :]
    return (), frames


def is_signal_frame(frame: Frame) -> bool:
    """Whether it is the frame between a handler and what that interrupted."""
    return frame.function in _SIGNAL_FRAMES


def builds_globals(frame: Frame) -> bool:
    """Whether it is the function that a C++ compiler writes to construct a file's globals."""
    return bool(_GLOBAL_CONSTRUCTOR.match(frame.function or ""))


def is_exiting(frames: Sequence[Frame]) -> bool:
    """Whether the thread is inside exit(), whatever it does there."""
    return any(_is_runtime(frame, _EXIT) for frame in frames)


def called_by_exit(frames: Sequence[Frame]) -> Sequence[Frame]:
    """Returns the frames of the destructor or atexit handler that exit() is running."""
    return next((frames[:index] for index, frame in enumerate(frames) if _is_runtime(frame, _EXIT)), ())


def how_exit_began(frames: Sequence[Frame]) -> str:
    """Returns ", after main returned" or ", called from PLACE", or nothing if the stack does not tell."""
    exits = [index for index, frame in enumerate(frames) if _is_runtime(frame, _EXIT)]
    callers = frames[exits[-1] + 1 :] if exits else ()
    if caller := innermost_own(callers):
        return f", called from {place_of(caller)}"
    # Between the start of the process and exit lies at most one unnamed function of the C library.
    has_returned = _reaches_process_start(callers[:2]) and all(frame.function != "main" for frame in callers)
    return ", after main returned" if has_returned else ""


def innermost_own(frames: Sequence[Frame]) -> Frame | None:
    return next((frame for frame in frames if frame.user_code), None)


def address_of(frame: Frame) -> int:
    return int(frame.address or "0", 16)


def place_of(frame: Frame) -> str:
    """Names a frame's place, as in "read_rate at pump.c:20"."""
    return frame.label + (f" at {posixpath.basename(frame.file)}:{frame.line}" if frame.file else "")


def _is_runtime(frame: Frame, names: re.Pattern[str]) -> bool:
    # A static program with no debug information counts its C library as the user's code.
    return not (frame.user_code and frame.line) and bool(names.match(frame.function or ""))


def _reaches_process_start(frames: Sequence[Frame]) -> bool:
    return any(_is_runtime(frame, _PROCESS_START) for frame in frames)


def _is_called_by_the_loader(frames: Sequence[Frame]) -> bool:
    """Whether the stack begins in Linux's loader, which runs the constructors of libraries."""
    known = [frame for frame in frames if frame.function or frame.library]
    return len(known) > 1 and all((frame.library or "").startswith("ld-linux") for frame in known[-2:])
