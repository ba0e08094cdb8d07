"""Turns a request into what would be built, with every path and flag checked. No effects; it blocks."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from qnx_workbench.builds.flags import Flag, FlagChecker
from qnx_workbench.builds.systems.arguments import ToolArguments, check_cmake_arguments, check_make_arguments
from qnx_workbench.builds.systems.cmake.preset_files import read_preset_files
from qnx_workbench.builds.systems.cmake.presets import choose_preset
from qnx_workbench.builds.systems.unsupported import refuse_other_system
from qnx_workbench.host.workspace import Workspace
from qnx_workbench.model.builds import BuildRequest
from qnx_workbench.model.errors import WorkbenchError, invalid_argument

C_SUFFIXES = (".c", ".s", ".S")
CXX_SUFFIXES = (".cc", ".cpp", ".cxx", ".c++", ".C")
SOURCE_SUFFIXES = (*C_SUFFIXES, *CXX_SUFFIXES)
MAKEFILE_NAMES = ("GNUmakefile", "makefile", "Makefile")
CMAKE_LISTS, CMAKE_CACHE = "CMakeLists.txt", "CMakeCache.txt"
MAX_SOURCES = 1000
MAX_SCANNED_BYTES = 2 * 1024 * 1024
DEFAULT_CFLAGS = ("-g", "-O0", "-Wall")

_FIELDS_OF = {
    "source files": {"sources", "output", "cflags", "ldflags"},
    "make": {"make_args"},
    "CMake": {"cflags", "ldflags", "make_args", "preset", "toolchain_file", "cache", "build_dir"},
}
_MISPLACED_HINTS = {
    ("make", "cflags"): 'Write make_args=["CFLAGS=..."].',
    ("make", "ldflags"): 'Write make_args=["LDFLAGS=..."] or ["LDLIBS=..."].',
}


@dataclass(frozen=True, kw_only=True)
class SourceRecipe:
    directory: Path
    name: str
    sources: tuple[Path, ...]
    output: Path | None
    cflags: tuple[Flag, ...]
    ldflags: tuple[Flag, ...]


@dataclass(frozen=True, kw_only=True)
class MakeRecipe:
    directory: Path
    makefile: Path
    settings: ToolArguments
    is_recursive: bool
    """QNX recursive make, whose rules come with the SDP and choose the compiler."""


@dataclass(frozen=True, kw_only=True)
class CMakeRecipe:
    directory: Path
    build_dir: Path | None
    """None leaves the choice to the preset or to the workbench."""
    settings: ToolArguments
    cflags: tuple[Flag, ...]
    ldflags: tuple[Flag, ...]
    preset: str | None
    preset_files: tuple[Path, ...]
    toolchain_file: Path | None


Recipe = SourceRecipe | MakeRecipe | CMakeRecipe


def read_start(path: Path) -> str:
    """The start of a text file, or nothing if it cannot be read. A FIFO is never opened."""
    try:
        if not path.is_file():
            return ""
        with path.open("rb") as file:
            text = os.fsdecode(file.read(MAX_SCANNED_BYTES)).removeprefix("\ufeff")
        return text.replace("\r\n", "\n").replace("\r", "\n")
    except OSError:
        return ""


def find_makefile(directory: Path) -> Path | None:
    return next((directory / name for name in MAKEFILE_NAMES if (directory / name).is_file()), None)


def make_recipe(
    workspace: Workspace, request: BuildRequest, environment: Mapping[str, str] | None = None
) -> Recipe:
    """`environment` is for the names of files that CMake's presets include."""
    path = workspace.resolve(request.path, "path")
    try:
        if not path.exists():
            hint = f"Name a C or C++ file, or a project's folder, under {workspace.root}."
            raise invalid_argument("path", f"{request.path} does not exist", hint)
        directory = path if path.is_dir() else path.parent
        system = _choose_system(request, path)
        _refuse_misplaced_fields(request, system)
        checker = FlagChecker(workspace, directory, "make_args", through_shell=system != "source files")
        if system == "source files":
            return _source_recipe(request, path, checker)
        if system == "make":
            return _make_recipe(request, checker)
        return _cmake_recipe(request, checker, environment or {})
    except OSError as error:
        problem = f"cannot read {error.filename}: {error.strerror}"
        raise invalid_argument("path", problem, "Check the name and its permissions.") from error


def _choose_system(request: BuildRequest, path: Path) -> str:
    if request.system != "auto":
        return {"make": "make", "cmake": "CMake"}.get(request.system, "source files")
    if path.name in (CMAKE_LISTS, CMAKE_CACHE, *MAKEFILE_NAMES) and path.is_file():
        return "make" if path.name in MAKEFILE_NAMES else "CMake"
    if request.sources or (path.suffix in SOURCE_SUFFIXES and path.is_file()):
        return "source files"
    if (path / CMAKE_LISTS).is_file() or (path / CMAKE_CACHE).is_file():
        return "CMake"
    if find_makefile(path):
        return "make"
    refuse_other_system(path, request.path)
    return "source files"


def _refuse_misplaced_fields(request: BuildRequest, system: str) -> None:
    for name in sorted(set().union(*_FIELDS_OF.values()) - _FIELDS_OF[system]):
        if getattr(request, name):
            hint = _MISPLACED_HINTS.get((system, name), "Leave it out, or choose another `system`.")
            raise invalid_argument(name, f"does not apply to a build with {system}", hint)


def _source_recipe(request: BuildRequest, path: Path, checker: FlagChecker) -> SourceRecipe:
    workspace, directory = checker.workspace, checker.base
    names = request.sources or ()
    if path.is_dir() and not names:
        found = (each for each in sorted(path.iterdir()) if each.suffix in SOURCE_SUFFIXES)
        names = tuple(each.name for each in found if not each.name.startswith("."))
    if not 0 < len(names) + (not path.is_dir()) <= MAX_SOURCES:
        problem = f"over {MAX_SOURCES} sources" if names else "no CMakeLists.txt, Makefile or C or C++ file"
        hint = "Name a source file, a project's folder, or the files in `sources`."
        raise invalid_argument("path", f"{request.path} has {problem}", hint)
    sources = [] if path.is_dir() else [_checked_source(path, "path")]
    sources += [_checked_source(workspace.resolve(n, "sources", base=directory), "sources") for n in names]
    cflags = DEFAULT_CFLAGS if request.cflags is None else request.cflags
    unique = tuple(dict.fromkeys(sources))
    return SourceRecipe(
        directory=directory,
        name=directory.name if path.is_dir() and len(unique) > 1 else unique[0].stem,
        sources=unique,
        output=_checked_output(workspace, request.output, directory) if request.output else None,
        cflags=replace(checker, field="cflags").check(cflags),
        ldflags=replace(checker, field="ldflags").check(request.ldflags or ()),
    )


def _checked_source(path: Path, field: str) -> Path:
    if not path.is_file():
        raise invalid_argument(field, f"{path} is not a file", "Check its spelling.")
    if path.suffix not in SOURCE_SUFFIXES:
        hint = f"Sources end in {', '.join(SOURCE_SUFFIXES)}. A built program goes in `binary`."
        raise invalid_argument(field, f"{path.name} is not a C or C++ source", hint)
    return path


def _checked_output(workspace: Workspace, text: str, directory: Path) -> Path:
    output = workspace.resolve(text, "output", base=directory)
    if output.exists() and not read_start(output).startswith("\x7fELF"):
        hint = "Name a new file, or an earlier build's."
        raise WorkbenchError("file_exists", f"output: {output} exists and is not a binary.", hint)
    return output


def _make_recipe(request: BuildRequest, checker: FlagChecker) -> MakeRecipe:
    makefile = find_makefile(checker.base)
    if makefile is None:
        raise invalid_argument("system", f"{checker.base} has no Makefile", "Leave `system` out.")
    text = read_start(makefile)
    includes_qnx_rules = re.search(
        r"^\s*-?include\b.*\b(recurse|qconfig|qtargets)\.mk|^\s*QRECURSE\b|^\s*include\s+\$\(QCONFIG\)",
        text + "\n" + _common_rules(makefile),
        re.MULTILINE,
    )
    settings = check_make_arguments(request.make_args or (), checker)
    return MakeRecipe(
        directory=checker.base,
        makefile=makefile,
        settings=replace(settings, goals=settings.goals or _usual_goals(text)),
        is_recursive=bool(includes_qnx_rules),
    )


def _usual_goals(makefile: str) -> tuple[str, ...]:
    """`all` for a Makefile of QNX's IDE. The IDE names that goal, so the first rule may make only a part."""
    signs = (r"^BUILD_PROFILE[ \t]*[?:]*=", r"gcc_nto", r"^all[ \t]*:(?!=)")
    is_of_the_ide = all(re.search(sign, makefile, re.MULTILINE) for sign in signs)
    return ("all",) if is_of_the_ide and not re.search(r"^\.DEFAULT_GOAL\b", makefile, re.MULTILINE) else ()


def _common_rules(makefile: Path) -> str:
    """A leaf of a recursive project only includes a common.mk some folders up."""
    found = re.search(r"^\s*include\s+((\.\./)*common\.mk)", read_start(makefile), re.MULTILINE)
    return read_start(makefile.parent / found[1]) if found else ""


def _cmake_recipe(request: BuildRequest, checker: FlagChecker, environment: Mapping[str, str]) -> CMakeRecipe:
    workspace, directory = checker.workspace, checker.base
    build_dir = (
        workspace.resolve(request.build_dir, "build_dir", base=directory) if request.build_dir else None
    )
    if build_dir is None and (directory / CMAKE_CACHE).is_file():
        home = re.search(r"^CMAKE_HOME_DIRECTORY:\w+=(.+)$", read_start(directory / CMAKE_CACHE), re.M)
        build_dir, directory = directory, workspace.resolve(home[1], "path") if home else directory
    if not (directory / CMAKE_LISTS).is_file():
        hint = "Name the project's folder, or a build folder that CMake has configured."
        raise invalid_argument("path", f"{directory} has no {CMAKE_LISTS}", hint)
    toolchain_file = None
    if request.toolchain_file:
        toolchain_file = workspace.resolve(request.toolchain_file, "toolchain_file", base=directory)
        if not toolchain_file.is_file():
            raise invalid_argument("toolchain_file", f"{toolchain_file} is not a file", "Check its spelling.")
    presets = read_preset_files(directory, environment, workspace.allows) if request.preset else None
    # Only the build may read a file outside the workspace, or one that the SDP's variables lead to.
    if request.preset and presets and not presets.unread:
        choose_preset(presets, request.preset, environment)
    return CMakeRecipe(
        directory=directory,
        build_dir=build_dir,
        settings=check_cmake_arguments(request.make_args or (), request.cache, checker),
        cflags=replace(checker, field="cflags").check(request.cflags or ()),
        ldflags=replace(checker, field="ldflags").check(request.ldflags or ()),
        preset=request.preset or None,
        preset_files=tuple(presets.paths) if presets else (),
        toolchain_file=toolchain_file,
    )
