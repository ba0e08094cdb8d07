"""Names the project that some sources belong to, so that they do not pass for loose files. It blocks.

They might well compile without the project's flags, and would then be another program.
"""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from qnx_workbench.builds.project.files import SOURCE_SUFFIXES, read_start
from qnx_workbench.builds.systems.make.makefiles import find_makefile
from qnx_workbench.host.workspace import Workspace
from qnx_workbench.model.errors import invalid_argument

_FILES_OF_UNKNOWN_SYSTEMS = {
    "autotools, but there is no configure script": ("Makefile.in",),
    "Bazel": ("BUILD.bazel", "MODULE.bazel", "WORKSPACE.bazel", "BUILD", "WORKSPACE"),
    "SCons": ("[Ss][Cc]onstruct", "SConscript"),
    "Cargo": ("Cargo.toml",),
    "qmake": ("*.pro",),
    "Qbs": ("*.qbs",),
    "GN": ("BUILD.gn",),
    "GYP": ("*.gyp",),
    "Ninja": ("build.ninja",),
    "Waf": ("wscript",),
    "Xmake": ("xmake.lua",),
    "Premake": ("premake[45].lua",),
    "Buck": ("BUCK",),
    "B2": ("Jamfile*", "Jamroot*"),
    "Tup": ("Tupfile",),
    "Zig": ("build.zig",),
    "Conan": ("conanfile.py",),
    "PlatformIO": ("platformio.ini",),
    "Android's build": ("Android.bp", "Android.mk"),
    "Visual Studio": ("*.vcxproj", "*.sln"),
    "Momentics or Eclipse": (".cproject",),
    "make, under a name that make does not look for": ("[Mm]akefile[._-]*", "MAKEFILE", "*.mk", "*.mak"),
    "CMake, but CMake reads only the name CMakeLists.txt": ("[Cc][Mm]ake[Ll]ist*.txt",),
}
_FILES_OF_KNOWN_SYSTEMS = {"Meson": ("meson.build",), "autotools": ("Makefile.am", "configure.ac")}
# These take whatever lies below them, and name none of it.
_OWNS_EVERY_SOURCE = (".cproject", "platformio.ini")


class ProjectFile(NamedTuple):
    path: Path
    system: str


def find_unknown_project(path: Path) -> ProjectFile | None:
    """Returns the project file that `path` is or holds, if the workbench does not know its system."""
    return next(_project_files(path, _FILES_OF_UNKNOWN_SYSTEMS), None)


def find_owner(folder: Path, sources: Collection[str], workspace: Workspace) -> ProjectFile | None:
    """Returns the nearest project file that names one of the `sources` in `folder`.

    The search ends at a project of make or CMake, which takes in the files of other systems below it.
    """
    for above in filter(workspace.allows, (folder, *folder.parents) if sources else ()):
        if find_makefile(above) or (above / "CMakeLists.txt").is_file():
            return None
        names = [os.path.relpath(folder / name, above) for name in sources]
        for found in _project_files(above, _FILES_OF_KNOWN_SYSTEMS | _FILES_OF_UNKNOWN_SYSTEMS):
            if found.path.name in _OWNS_EVERY_SOURCE or _names_any(read_start(found.path), names):
                return found
    return None


def refuse_other_project(path: Path, workspace: Workspace, supported: Sequence[str]) -> None:
    """Raises for a project of an unknown system, and for a folder whose sources belong to one above it."""
    short, is_folder = workspace.shorten, path.is_dir()
    if found := find_unknown_project(path):
        subject = f"{short(path)} has {found.path.name}, which" if is_folder else short(path)
        problem = f"{subject} is a project file of {found.system}"
    elif is_folder and (found := find_owner(path, _sources_in(path), workspace)):
        problem = (
            f"the sources in {short(path)} belong to {short(found.path)}, a project file of {found.system}"
        )
    else:
        return
    first = (
        f"The workbench builds with {', '.join(supported)}. Build this project yourself, and pass the "
        "program as `binary`."
    )
    if found.system in _FILES_OF_KNOWN_SYSTEMS:
        first = "Name the project's top folder, and choose with `program`."
    loosely = 'To compile its sources without its flags, set `system` to "gcc" or list them in `sources`.'
    raise invalid_argument("path", problem, f"{first} {loosely}")


def note_for_source(source: Path, workspace: Workspace) -> str | None:
    """Returns what to say when one source of a project is compiled alone, as a call may ask."""
    if not (found := find_owner(source.parent, [source.name], workspace)):
        return None
    is_known = found.system in _FILES_OF_KNOWN_SYSTEMS
    advice = "Name the project's top folder" if is_known else "Build the project yourself, and pass `binary`"
    return (
        f"{workspace.shorten(source)} was compiled alone, without the flags of "
        f"{workspace.shorten(found.path)}, a project file of {found.system}. {advice}."
    )


def _project_files(path: Path, systems: Mapping[str, Sequence[str]]) -> Iterator[ProjectFile]:
    files = sorted(path.glob("*")) if path.is_dir() else [path]
    for system, patterns in systems.items():
        for pattern in patterns:
            matches = (file for file in files if fnmatchcase(file.name, pattern) and file.is_file())
            yield from (ProjectFile(file, system) for file in matches)


def _sources_in(folder: Path) -> list[str]:
    return [file.name for file in folder.iterdir() if file.suffix in SOURCE_SUFFIXES]


def _names_any(rules: str, paths: Sequence[str]) -> bool:
    """Whether a word of `rules` is one of these paths, or a pattern for one, perhaps after a variable."""
    words = re.findall(r"(?<![\w.*+/\\-])[\w.*+/\\-]+", re.sub(r"\$+[({]?\w+[)}]?/", "", rules))
    named = {os.path.normpath(word.replace("\\", "/")) for word in words if word.endswith(SOURCE_SUFFIXES)}
    patterns = [word.replace("**/", "*") for word in named if "*" in word]
    return any(path in named or any(fnmatchcase(path, pattern) for pattern in patterns) for path in paths)
