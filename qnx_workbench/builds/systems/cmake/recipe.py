"""What a call may ask of CMake."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from qnx_workbench.builds.flags import Flag, FlagChecker
from qnx_workbench.builds.systems import arguments
from qnx_workbench.builds.systems.arguments import BuildVariable, ToolArguments
from qnx_workbench.builds.systems.protocol import Recipe
from qnx_workbench.model.errors import invalid_argument

CMAKE_LISTS, CMAKE_CACHE = "CMakeLists.txt", "CMakeCache.txt"

_SWITCHES = ("--clean-first", "-v", "--verbose")
_WORDS = re.compile(r"[\w+=,.:@% /-]*", re.ASCII)
_CACHE_NAME = re.compile(r"([A-Za-z_][\w.+-]*)(:(BOOL|STRING|PATH|FILEPATH))?", re.ASCII)
_CACHE_FLAGS = re.compile(r"\w*FLAGS(_[A-Z]+)?")
_CACHE_PATHS = re.compile(r"CMAKE_((INSTALL_|STAGING_)PREFIX|(PREFIX|FIND_ROOT)_PATH|\w+_OUTPUT_DIRECTORY)")
# CMake's other variables name programs to run and scripts to include.
_CACHE_SETTINGS = re.compile(
    r"CMAKE_(BUILD_TYPE|CONFIGURATION_TYPES|SYSTEM_PROCESSOR|(C|CXX)_(STANDARD|STANDARD_REQUIRED|EXTENSIONS)"
    r"|POSITION_INDEPENDENT_CODE|EXPORT_COMPILE_COMMANDS|VERBOSE_MAKEFILE|INTERPROCEDURAL_OPTIMIZATION"
    r"|UNITY_BUILD|COMPILE_WARNING_AS_ERROR|POLICY_\w+|DISABLE_FIND_PACKAGE_\w+|SKIP_\w*RPATH|INSTALL_\w+DIR)"
)


@dataclass(frozen=True, kw_only=True)
class CMakeRecipe(Recipe):
    build_dir: Path | None
    """None leaves the choice to the preset or to the workbench."""
    arguments: ToolArguments
    cflags: tuple[Flag, ...]
    ldflags: tuple[Flag, ...]
    preset: str | None
    preset_files: tuple[Path, ...]
    toolchain_file: Path | None

    @property
    def configuration(self) -> str | None:
        options = self.arguments.options
        return options[options.index("--config") + 1] if "--config" in options else None


def check_arguments(words: Sequence[str], cache: Mapping[str, str], checker: FlagChecker) -> ToolArguments:
    options, goals = [], []
    remaining = arguments.with_job_counts(words)
    for word in remaining:
        name, _, value = word.partition("=")
        if word in _SWITCHES or arguments.JOBS.fullmatch(word):
            options.append(word)
        elif name == "--config" and arguments.is_goal(value := value or next(remaining, "")):
            options += [name, value]
        elif name in ("--target", "-t") and arguments.is_goal(value := value or next(remaining, "")):
            goals.append(value)
        elif arguments.is_goal(word):
            goals.append(word)
        else:
            hint = "Give --target NAME, -j N, --config NAME, --clean-first or -v. Variables go in `cache`."
            raise invalid_argument("make_args", f"{word[:200]!r} is not allowed", hint)
    variables = tuple(_cache_variable(name, value, checker) for name, value in cache.items())
    return ToolArguments(tuple(options), tuple(goals), variables)


def _cache_variable(typed_name: str, value: str, checker: FlagChecker) -> BuildVariable:
    if not (found := _CACHE_NAME.fullmatch(typed_name)):
        raise invalid_argument("cache", f"{typed_name[:200]!r} is no variable", "Write NAME or NAME:TYPE.")
    name = found[1]
    is_switch = value.upper() in ("ON", "OFF", "TRUE", "FALSE", "YES", "NO", "1", "0")
    if _CACHE_FLAGS.fullmatch(name) and not is_switch:
        return arguments.flags_variable(typed_name, value, checker)
    is_path = _CACHE_PATHS.fullmatch(name)
    if name.startswith("CMAKE_") and not (is_path or _CACHE_SETTINGS.fullmatch(name)):
        hint = "Use `toolchain_file` or `preset` for compilers and tools, or set it in CMakeLists.txt."
        raise invalid_argument("cache", f"{name} is not allowed", hint)
    parts = []
    for item in value.split(";"):
        if is_path or item.startswith(("/", "./")) or ".." in item.split("/"):
            parts.append(Flag("", checker.path(item)))
        elif _WORDS.fullmatch(item):
            parts.append(Flag(item))
        else:
            hint = "Use letters, digits, spaces and +=,.:@%-/ or set it in a preset."
            raise invalid_argument("cache", f"{name} cannot be {value[:200]!r}", hint)
    return BuildVariable(typed_name, tuple(parts))
