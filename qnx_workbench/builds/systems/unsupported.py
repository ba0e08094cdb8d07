"""Recognises projects of build systems that the workbench does not run. It blocks."""

from fnmatch import fnmatchcase
from pathlib import Path

from qnx_workbench.model.errors import invalid_argument

_PROJECT_FILES = {
    "Meson": ("meson.build",),
    "Autotools": ("configure.ac", "configure.in", "configure", "Makefile.am", "Makefile.in"),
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


def refuse_other_system(path: Path, shown_as: str, supported: list[str]) -> None:
    """Raises if `path` is another build system's project file, or a folder that holds one.

    Its sources might well compile without the project's flags, and would then be another program.
    """
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    for system, patterns in _PROJECT_FILES.items():
        for pattern in patterns:
            for file in (entry for entry in files if fnmatchcase(entry.name, pattern) and entry.is_file()):
                subject = f"{shown_as} has {file.name}, which" if path.is_dir() else shown_as
                hint = (
                    f"The workbench builds with {' and '.join(supported)}. Build this project yourself, and "
                    "pass the program as `binary`. To compile its sources without its flags, set `system` to "
                    '"gcc" or list them in `sources`.'
                )
                raise invalid_argument("path", f"{subject} is a project file of {system}", hint)
