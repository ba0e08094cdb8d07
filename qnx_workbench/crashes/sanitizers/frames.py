"""Turns the stacks that a sanitizer printed into frames, and tells the user's code from the rest."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from qnx_workbench.crashes.sanitizers.text import PrintedFrame
from qnx_workbench.debugger.binutils import SourcePlace
from qnx_workbench.debugger.folding import fold, mark_gaps
from qnx_workbench.model.crashes import Frame
from qnx_workbench.model.text import sanitise

MAX_FRAMES = 10
MAX_FUNCTION_CHARACTERS = 200

_SYSTEM_SOURCE = re.compile(
    r"/usr/include/|/include/c\+\+/|/lib/gcc(-cross)?/|-linux-(gnu|musl)/include/|libsanitizer/|compiler-rt/"
    r"|/(libstdc\+\+-v3|libgcc|libgomp|libcxx|libcxxabi)/|(^|/)sysdeps/|/glibc[-\d.]*/"
    r"|(^|/)(asan|lsan|tsan|msan|ubsan|hwasan|sanitizer)_\w+\.(cpp|cc|inc)(\.o)?$"
)
# Distributions record glibc's sources relative to its tree, as a user's build may too.
_GLIBC_SOURCE = re.compile(
    r"(\.\.?/)*(assert|csu|debug|dirent|dlfcn|elf|iconv|include|inet|intl|io|libio|locale|malloc|misc|nptl|nss"
    r"|posix|resolv|rt|signal|stdio-common|stdlib|string|time|wcsmbs)/"
)
_SYSTEM_MODULE = re.compile(
    r"/(lib|lib64|usr/lib|usr/lib64|proc/boot|system)/|(.*/)?(ld[-.q]|linux-vdso|libclang_rt"
    r"|lib(c|m|pthread|gcc_s|stdc\+\+|c\+\+|c\+\+abi|(a|l|t|m|ub|hwa)san)[.-])"
)
# clang links its runtime into the program, where without lines only the name gives it away.
_RUNTIME_FUNCTION = re.compile(
    r"_|(\S+ )?std::|operator (new|delete)|(malloc|calloc|realloc|free|aligned_alloc|posix_memalign"
    r"|mem(cpy|move|set|cmp)|strn?(cpy|cat|len|cmp|dup)|v?(f|s|sn)?printf\w*|pthread_\w+|start_thread"
    r"|clone3?|(asan_)?thread_start)($|\()"
)


@dataclass(frozen=True, kw_only=True)
class Build:
    """What is known of the program beside its report. For a saved report that may be nothing."""

    places: Mapping[tuple[str, int], Sequence[SourcePlace]] = field(default_factory=dict)
    """The places of the frames that were printed without a line, by module and offset."""
    has_source: Callable[[str], bool] = lambda name: False
    """Whether a file of this name was compiled into the user's binaries."""
    folders: Sequence[Path] = ()
    """Where a relative source path may start."""


def read_frames(printed: Sequence[PrintedFrame], build: Build) -> list[Frame]:
    """Returns the frames down to `main`, with inlined calls among them."""
    frames: list[Frame] = []
    for frame in printed:
        places = build.places.get((frame.module or "", frame.offset or 0), ()) if not frame.line else ()
        if not any(place.line for place in places) and (frame.function or not places):
            places = [SourcePlace(frame.function, frame.file, frame.line)]
        frames += [_frame(level, frame, place, build) for level, place in enumerate(places, len(frames))]
    mains = [frame.level for frame in frames if frame.function == "main"]
    frames = frames[: mains[-1] + 1] if mains else frames
    # Beside code with lines, what has none and lies in the same file was linked in.
    with_lines = {frame.library for frame in frames if frame.user_code and frame.line}
    is_linked_in = [not frame.line and frame.library in with_lines for frame in frames]
    return [replace(frame, user_code=False) if is_linked_in[frame.level] else frame for frame in frames]


def user_frame(frames: Sequence[Frame]) -> Frame | None:
    own = [frame for frame in frames if frame.user_code]
    return next((frame for frame in own if frame.line), own[0] if own else None)


def shortened(frames: Sequence[Frame]) -> tuple[Frame, ...]:
    """Keeps MAX_FRAMES frames: the innermost, then the user's, then others. `folded` counts each gap."""
    by_worth = sorted(fold(frames), key=lambda frame: (frame.level > 0, not frame.user_code, frame.level))
    kept = sorted(by_worth[:MAX_FRAMES], key=lambda frame: frame.level)
    return tuple(mark_gaps(kept, len(frames)))


def _frame(level: int, printed: PrintedFrame, place: SourcePlace, build: Build) -> Frame:
    file = place.file if place.line else None
    is_own = _is_user_code(printed.module, place.function, file, build)
    module = PurePosixPath(printed.module).name if printed.module else None
    is_bare = printed.offset is not None and not place.function
    return Frame(
        level=level,
        function=place.function and sanitise(place.function, limit=MAX_FUNCTION_CHARACTERS),
        file=file,
        line=place.line,
        address=printed.address,
        library=module if module and (is_bare or ".so" in module) else None,
        library_offset=f"{printed.offset:#x}" if is_bare else None,
        fullname=_full_name(file, build.folders if is_own else ()) if file else None,
        user_code=is_own,
    )


def _is_user_code(module: str | None, function: str | None, file: str | None, build: Build) -> bool:
    if module and _SYSTEM_MODULE.match(module):
        return False
    if not file:
        return bool(module) and not _RUNTIME_FUNCTION.match(function or "")
    if _SYSTEM_SOURCE.search(file):
        return False
    return not _GLIBC_SOURCE.match(file) or build.has_source(PurePosixPath(file).name)


def _full_name(file: str, folders: Sequence[Path]) -> str | None:
    if os.path.isabs(file):
        return os.path.normpath(file)
    return next((os.path.normpath(root / file) for root in folders if os.path.isfile(root / file)), None)
