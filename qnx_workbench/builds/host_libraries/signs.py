"""Finds the sign, in a plain Linux build that has ended, that the project needs native/neutrino."""

import asyncio
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from qnx_workbench.builds.diagnostics.missing import Missing, find_missing
from qnx_workbench.builds.host_libraries.mentions import find_definitions, guards_by_line
from qnx_workbench.builds.host_libraries.provided import (
    QNX_LIBRARIES,
    Provided,
    declared_names,
    read_provided,
)
from qnx_workbench.builds.job import Job
from qnx_workbench.builds.outputs.artifacts import suitable_binary
from qnx_workbench.builds.outputs.outdated import Edits
from qnx_workbench.builds.project.files import SOURCE_SUFFIXES, read_start
from qnx_workbench.debugger.line_tables import read_units
from qnx_workbench.elf.binaries import read_symbols
from qnx_workbench.model.builds import Diagnostic

MAX_READ_ERRORS = 500
MAX_SOUGHT_NAMES = 3

_OF_QNX_TOOLS = re.compile(r"^[^#\n]*(\bqcc\b|\bq\+\+|gcc_nto|\bqconfig\.mk)", re.MULTILINE)
_QNX_MACRO = re.compile(r"\b__QNX(NTO)?__\b")
_COMPILER = re.compile(r"^[ \t]*(?:CC|CXX)[ \t]*[:?]?=[ \t]*([^\s$]\S*)", re.MULTILINE)
# QNX's <stdlib.h> has them, but a program that lacks them has more likely forgotten to define them.
_EVERYBODYS_NAMES = {"min", "max"}
# They take a null id, a priority without privilege, or a name with slashes.
_LENIENT_CALLS = (
    *("pthread_create", "pthread_setschedparam", "pthread_setschedprio", "sched_setscheduler"),
    *("sem_open", "mq_open", "shm_open"),
)


@dataclass(frozen=True)
class Sign:
    """A header, a name or a library that the project uses as only QNX allows."""

    word: str
    missing: Missing | None = None
    """What the plain build said of it. The library has not helped if a build with it says the same."""
    as_qnx: bool = False
    """The project builds only where it finds QNX's macros."""


async def find_sign(job: Job, binaries: Sequence[Path], *, has_failed: bool) -> Sign | None:
    """Returns the firmest sign, if there is one. A build that made its binaries is not asked for errors."""
    errors = await asyncio.to_thread(_errors, job) if has_failed or not binaries else []
    if missing := await asyncio.to_thread(_missing, errors):
        provided = await asyncio.to_thread(read_provided)
        if found := await asyncio.to_thread(_qnx_file, job, missing, provided) or await _qnx_name(
            job, missing, provided
        ):
            return Sign(found.word, found)
    if refusal := await asyncio.to_thread(_refusal_of_linux, errors):
        return refusal
    is_passed = await asyncio.to_thread(_passes_null_thread, job, binaries, errors)
    return Sign("pthread_create") if is_passed else await asyncio.to_thread(_lenient_call, job, binaries)


def find_guarded(job: Job) -> Sign | None:
    """Returns what a failed build with the library lacked because it lies under #ifdef __QNX__. It blocks."""
    errors = _errors(job)
    for missing in list(dict.fromkeys(_missing(errors)))[:MAX_SOUGHT_NAMES]:
        places = find_definitions(job.inputs, missing.word, ()) if missing.kind == "name" else ()
        if any(_QNX_MACRO.search(guard) for place in places for guard in place.guards):
            return Sign(missing.word, missing, as_qnx=True)
    return _refusal_of_linux(errors)


def _refusal_of_linux(errors: list[Diagnostic]) -> Sign | None:
    """Returns a sign for an #error that stops every build but QNX's."""
    for error in (error for error in errors[:MAX_READ_ERRORS] if error.message.startswith("#error")):
        lines = list(guards_by_line(read_start(Path(error.file or ""))))[(error.line or 1) - 1 :]
        if lines and any(map(_QNX_MACRO.search, lines[0][1][-1:])):
            return Sign("#error", as_qnx=True)
    return None


def is_still_missing(job: Job, sign: Sign) -> bool:
    """Whether the job's commands lacked the sign's word once more. It blocks."""
    return sign.missing in _missing(_errors(job))


def _missing(errors: list[Diagnostic]) -> list[Missing]:
    return list(filter(None, map(find_missing, errors[:MAX_READ_ERRORS])))


def _errors(job: Job) -> list[Diagnostic]:
    found = (said for command in job.commands for said in command.diagnostics(range(0)))
    return [said for said in found if said.severity == "error"]


def _qnx_file(job: Job, missing: list[Missing], provided: Provided) -> Missing | None:
    """Returns the first missing header that the library has, or else the first such library."""

    def is_projects(header: str) -> bool:
        # A name as plain as atomic.h is more likely the project's own, if it has one.
        return "/" not in header and any(path.endswith(f"/{header}") for path in job.inputs.stamps)

    headers = (one for one in missing if one.kind == "header" and one.word in provided.headers)
    libraries = (one for one in missing if one.kind == "library" and one.word in QNX_LIBRARIES)
    return next((one for one in headers if not is_projects(one.word)), None) or next(libraries, None)


async def _qnx_name(job: Job, missing: list[Missing], provided: Provided) -> Missing | None:
    """Returns the first unknown name that the library has and the C library has not.

    QNX's standard headers include more of each other than Linux's do. So a name of the C library's counts
    too, but only in a project that is written for QNX's tools: in any other, an #include was forgotten.
    """
    names = [one for one in missing if one.kind == "name"]
    own = [one for one in names if one.word in provided.names]
    rules = map(read_start, job.inputs.build_files)
    is_for_qnx = bool(names) and await asyncio.to_thread(any, map(_OF_QNX_TOOLS.search, rules))
    if not (own or is_for_qnx):
        return None
    of_libc = await _c_library_names(job, provided) | _EVERYBODYS_NAMES
    found = [one for one in own if one.word not in of_libc]
    found += [one for one in names if is_for_qnx and one.word in of_libc]
    return next(iter(found), None)


async def _c_library_names(job: Job, provided: Provided) -> set[str]:
    """Returns the names in those of the C library's headers that the library builds on."""
    headers = sorted(provided.system_headers)
    text = "".join(f"#if __has_include(<{h}>)\n#include <{h}>\n#endif\n" for h in headers)
    script = 'text=$1; shift; printf %s "$text" | "$@" -D_GNU_SOURCE -E -dD -P -x c - 2>/dev/null'
    preprocessed = await job.ask("sh", "-c", script, "sh", text, *job.site.toolchain.cc)
    return await asyncio.to_thread(set, declared_names(preprocessed))


def _lenient_call(job: Job, binaries: Sequence[Path]) -> Sign | None:
    """Returns a call in which QNX allows more than Linux does, if the project has no compiler but QNX's."""
    compilers = [name for path in job.inputs.build_files for name in _COMPILER.findall(read_start(path))]
    if not compilers or not all(map(_OF_QNX_TOOLS.search, compilers)):
        return None
    suitable = (path for path in binaries if suitable_binary(path, job.site.toolchain))
    called = {name for path in suitable for name in read_symbols(path)[1]}
    return next((Sign(name) for name in _LENIENT_CALLS if name in called), None)


def _passes_null_thread(job: Job, binaries: Sequence[Path], errors: list[Diagnostic]) -> bool:
    """Whether a call of pthread_create(NULL, ...) was compiled. QNX allows that, and glibc crashes."""
    inputs = job.inputs
    calls = {inputs.real_paths.get(path, path): lines for path, lines in inputs.null_threads.items()}
    if not calls:
        return False
    for error in (error for error in errors if error.option and "nonnull" in error.option):
        # gcc names the line of the call, and clang that of the argument.
        if any(error.line in (line, line + 1) for line in calls.get(error.file or "", ())):
            return True
    certain = {path for path in calls if path.endswith(SOURCE_SUFFIXES) and _is_unguarded(path, calls[path])}
    edits = Edits(inputs)
    for binary in (path for path in binaries if suitable_binary(path, job.site.toolchain)):
        if certain and certain.intersection(job.compilation.sources or edits.sources_of(binary)):
            return True
        if any(line in calls[path] for path, line in _compiled_lines(binary, calls.keys() - certain)):
            return True
    return False


def _is_unguarded(path: str, lines: frozenset[int]) -> bool:
    numbered = enumerate(guards_by_line(read_start(Path(path))), 1)
    return any(number in lines and not guards for number, (_, guards) in numbered)


def _compiled_lines(binary: Path, files: set[str]) -> Iterator[tuple[str, int]]:
    """Yields the lines of `files` that have code in the binary, as far as its debug information says."""
    with binary.open("rb") as opened:
        for unit in read_units(opened) if files else ():
            if held := files.intersection(path for path, _ in unit.files):
                places = unit.places()
                yield from ((path, line) for path in held for line, _ in places.get(path, ()))
