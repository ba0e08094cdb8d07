"""The host's own compiler and gdb, or those for the other architecture."""

import platform
from pathlib import Path

from qnx_workbench.host.context import Host
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.targets import Arch
from qnx_workbench.platforms.linux.build_advice import ADVICE, SYMBOL_LIBRARIES
from qnx_workbench.platforms.toolchain import (
    GNU_PROGRAMS,
    Conventions,
    Debugger,
    GnuTools,
    Toolbox,
    Toolchain,
    cpu_name,
)

_COMPILERS = (("gcc", "g++"), ("cc", "c++"), ("clang", "clang++"))

CONVENTIONS = Conventions(
    os="linux",
    title="Linux",
    compiler_system="gcc",
    thread_flags=("-pthread",),
    # A core is tied to its binary by the build ID, which not every distribution adds by default.
    link_flags=("-Wl,--build-id",),
    has_slog2=False,
    has_neutrino=False,
    native_flags=(),
    # Static, to run in a guest that has no C library, or an older one.
    native_link_choices=(("-static",), ()),
    # It names no C library, so that it serves programs of glibc and of musl alike.
    preload_flags=("-nostdlib",),
    recursive_make_os="linux",
    c_libraries=r"ld-(linux|musl).*|libc(\.musl-\w+)?\.so.*|lib(m\.so\.6|dl\.so\.2|rt\.so\.1|pthread\.so\.0)",
    runtime_libraries=r"lib(gcc_s|stdc\+\+|c\+\+|(a|ub|t|l|hwa)san)\.so\.\d+",
    symbol_libraries=SYMBOL_LIBRARIES,
    advice=ADVICE,
    cxx_library="libstdc++",
    feature_macro="_DEFAULT_SOURCE",
)


async def find_library_folders(host: Host, arch: Arch, release: str | None = None) -> tuple[Path, ...]:
    triplet = f"{cpu_name(arch)}-linux-gnu"
    folders = ("/usr/local/lib", "/usr/local/lib64", f"/usr/lib/{triplet}", f"/lib/{triplet}")
    return tuple(map(Path, (*folders, f"/usr/{triplet}/lib", "/usr/lib64", "/usr/lib", "/lib")))


async def find_toolchain(host: Host, arch: Arch, release: str | None = None) -> Toolchain:
    cpu = cpu_name(arch)
    prefix = "" if cpu == platform.machine() else f"{cpu}-linux-gnu-"
    for c_name, cxx_name in _COMPILERS:
        if cc := host.which(prefix + c_name):
            cxx = host.which(prefix + cxx_name)
            settings = {"CMAKE_SYSTEM_NAME": "Linux", "CMAKE_SYSTEM_PROCESSOR": cpu, "CMAKE_C_COMPILER": cc}
            return Toolchain(
                conventions=CONVENTIONS,
                arch=arch,
                cc=(cc,),
                cxx=(cxx,) if cxx else None,
                ar=host.which(f"{prefix}ar") or "ar",
                environment=dict(host.environment),
                cmake_settings=settings | {"CMAKE_CXX_COMPILER": cxx or prefix + cxx_name} if prefix else {},
                gnu=_gnu_tools(host, prefix.removesuffix("-")) if prefix else None,
            )
    suffix = prefix and f"-{cpu.replace('_', '-')}-linux-gnu"
    message = f"This host has no C compiler for Linux {arch}: {prefix}gcc is not on PATH."
    hint = f"Install it. On Debian and Ubuntu: sudo apt install gcc{suffix} g++{suffix}"
    raise WorkbenchError("tool_missing", message, hint)


def _gnu_tools(host: Host, triplet: str) -> GnuTools:
    folders = (f"/usr/lib/{triplet}", f"/usr/{triplet}/lib", "/usr/share")
    return GnuTools(
        triplet=triplet,
        programs={name: path for name in GNU_PROGRAMS if (path := host.which(f"{triplet}-{name}"))},
        package_folders=tuple(Path(folder, "pkgconfig") for folder in folders),
    )


async def find_toolbox(host: Host, arch: Arch, release: str | None = None) -> Toolbox:
    cpu = cpu_name(arch)
    is_native = cpu == platform.machine()
    names = ("gdb", "gdb-multiarch") if is_native else ("gdb-multiarch", f"{cpu}-linux-gnu-gdb")
    found = tuple(
        Debugger(program, host.environment, "linux") for program in map(host.which, names) if program
    )
    return Toolbox(found[:1], (Path(f"/usr/{cpu}-linux-gnu/lib"),), (Path("/usr/lib/debug"),))
