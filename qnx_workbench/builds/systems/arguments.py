"""The goals, options and variables that a call may give to make and CMake."""

import os
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from qnx_workbench.builds.flags import Flag, FlagChecker, rendered
from qnx_workbench.model.errors import invalid_argument

MAX_JOBS = 256

_GOAL = re.compile(r"\w[\w+./-]*", re.ASCII)
_JOBS = re.compile(r"(?:-j|--jobs=?|--parallel=?)(\d*)", re.ASCII)
_WORDS = re.compile(r"[\w+=,.:@% -]*", re.ASCII)

_MAKE_SWITCHES = ("-k", "-s", "-B", "-n", "-w", "--keep-going", "--silent", "--always-make", "--dry-run")
_MAKE_FLAGS = ("CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "LDLIBS", "CCFLAGS")
_MAKE_PATHS = ("PREFIX", "DESTDIR", "INSTALL_ROOT_nto")
_MAKE_WORDS = (
    *("V", "VERBOSE", "DEBUG", "BUILD_PROFILE", "PLATFORM"),
    *("CPULIST", "OSLIST", "VARIANTLIST", "EXCLUDE_VARIANTLIST", "USE_INSTALL_ROOT"),
)
_CMAKE_SWITCHES = ("--clean-first", "-v", "--verbose")

_CACHE_NAME = re.compile(r"([A-Za-z_][\w.+-]*)(:(BOOL|STRING|PATH|FILEPATH))?", re.ASCII)
_CACHE_FLAGS = re.compile(r"\w*FLAGS(_[A-Z]+)?")
_CACHE_PATHS = re.compile(r"CMAKE_((INSTALL_|STAGING_)PREFIX|(PREFIX|FIND_ROOT)_PATH|\w+_OUTPUT_DIRECTORY)")
# CMake's other variables name programs to run and scripts to include.
_CACHE_SETTINGS = re.compile(
    r"CMAKE_(BUILD_TYPE|CONFIGURATION_TYPES|SYSTEM_PROCESSOR|(C|CXX)_(STANDARD|STANDARD_REQUIRED|EXTENSIONS)"
    r"|POSITION_INDEPENDENT_CODE|EXPORT_COMPILE_COMMANDS|VERBOSE_MAKEFILE|INTERPROCEDURAL_OPTIMIZATION"
    r"|UNITY_BUILD|COMPILE_WARNING_AS_ERROR|POLICY_\w+|DISABLE_FIND_PACKAGE_\w+|SKIP_\w*RPATH|INSTALL_\w+DIR)"
)


@dataclass(frozen=True)
class BuildVariable:
    name: str
    parts: tuple[Flag, ...]
    join: Callable[[list[str]], str] = ";".join

    def render(self, locate: Callable[[Path], str] = str) -> str:
        return f"{self.name}={self.join(rendered(self.parts, locate))}"


@dataclass(frozen=True)
class ToolArguments:
    options: tuple[str, ...] = ()
    goals: tuple[str, ...] = ()
    variables: tuple[BuildVariable, ...] = ()

    def sets(self, name: str) -> bool:
        return any(variable.name.partition(":")[0] == name for variable in self.variables)


def check_make_arguments(words: Sequence[str], checker: FlagChecker) -> ToolArguments:
    options, goals, variables = [], [], []
    for word in _with_job_counts(words):
        name, is_assignment, value = word.partition("=")
        if word in _MAKE_SWITCHES or _JOBS.fullmatch(word):
            options.append(word)
        elif is_assignment and name in _MAKE_FLAGS:
            variables.append(_flags_variable(name, value, checker))
        elif is_assignment and name in _MAKE_PATHS:
            variables.append(BuildVariable(name, (Flag("", checker.path(value)),)))
        elif is_assignment and name in _MAKE_WORDS and re.fullmatch(r"[\w ]*", value, re.ASCII):
            variables.append(BuildVariable(name, (Flag(value),)))
        elif _is_goal(word):
            goals.append(word)
        else:
            names = ", ".join((*_MAKE_FLAGS, *_MAKE_PATHS, *_MAKE_WORDS))
            hint = f"Give goals, -j N, -k, -s, -B, -n, -w, or NAME=VALUE for {names}."
            raise invalid_argument("make_args", f"{word[:200]!r} is not allowed", hint)
    return ToolArguments(tuple(options), tuple(goals), tuple(variables))


def check_cmake_arguments(
    words: Sequence[str], cache: Mapping[str, str], checker: FlagChecker
) -> ToolArguments:
    options, goals = [], []
    remaining = _with_job_counts(words)
    for word in remaining:
        name, _, value = word.partition("=")
        if word in _CMAKE_SWITCHES or _JOBS.fullmatch(word):
            options.append(word)
        elif name == "--config" and _is_goal(value := value or next(remaining, "")):
            options += [name, value]
        elif name in ("--target", "-t") and _is_goal(value := value or next(remaining, "")):
            goals.append(value)
        elif _is_goal(word):
            goals.append(word)
        else:
            hint = "Give --target NAME, -j N, --config NAME, --clean-first or -v. Variables go in `cache`."
            raise invalid_argument("make_args", f"{word[:200]!r} is not allowed", hint)
    in_cache = replace(checker, field="cache")
    variables = tuple(_cache_variable(name, value, in_cache) for name, value in cache.items())
    return ToolArguments(tuple(options), tuple(goals), variables)


def _is_goal(word: str) -> bool:
    return bool(_GOAL.fullmatch(word)) and ".." not in word


def _with_job_counts(words: Sequence[str]) -> Iterator[str]:
    """`words`, with each way to ask for jobs written as -jN. A bare -j would start jobs without limit."""
    remaining = list(words)
    while remaining:
        word = remaining.pop(0)
        if jobs := _JOBS.fullmatch(word):
            has_next = not jobs[1] and remaining and re.fullmatch(r"[0-9]+", remaining[0])
            count = (remaining.pop(0) if has_next else jobs[1]) or str(default_jobs())
            if len(count) > 3 or not 1 <= int(count) <= MAX_JOBS:
                raise invalid_argument("make_args", f"asks for {count[:20]} jobs", f"Use 1 to {MAX_JOBS}.")
            word = f"-j{count}"
        yield word


def default_jobs() -> int:
    return min(os.cpu_count() or 1, MAX_JOBS)


def _flags_variable(name: str, value: str, checker: FlagChecker) -> BuildVariable:
    try:
        words = shlex.split(value)
    except ValueError as error:
        raise invalid_argument(checker.field, f"{name}: {error}", "Close the quote.") from error
    return BuildVariable(name, checker.check(words), shlex.join)


def _cache_variable(typed_name: str, value: str, checker: FlagChecker) -> BuildVariable:
    found = _CACHE_NAME.fullmatch(typed_name)
    if not found:
        raise invalid_argument("cache", f"{typed_name[:200]!r} is no variable", "Write NAME or NAME:TYPE.")
    name, items = found[1], value.split(";")
    is_switch = value.upper() in ("ON", "OFF", "TRUE", "FALSE", "YES", "NO", "1", "0")
    if _CACHE_FLAGS.fullmatch(name) and not is_switch:
        return _flags_variable(typed_name, value, checker)
    is_path = _CACHE_PATHS.fullmatch(name)
    if name.startswith("CMAKE_") and not (is_path or _CACHE_SETTINGS.fullmatch(name)):
        hint = "Use `toolchain_file` or `preset` for compilers and tools, or set it in CMakeLists.txt."
        raise invalid_argument("cache", f"{name} is not allowed", hint)
    parts = []
    for item in items:
        if is_path or item.startswith(("/", "./")) or ".." in item.split("/"):
            parts.append(Flag("", checker.path(item)))
        elif all(map(_WORDS.fullmatch, item.split("/"))):
            parts.append(Flag(item))
        else:
            hint = "Use letters, digits, spaces and +=,.:@%-/ or set it in a preset."
            raise invalid_argument("cache", f"{name} cannot be {value[:200]!r}", hint)
    return BuildVariable(typed_name, tuple(parts))
