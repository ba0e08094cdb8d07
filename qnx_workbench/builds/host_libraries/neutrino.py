"""Compiles native/neutrino once for each toolchain, and says how a build system uses it."""

import asyncio
import contextlib
import shlex
from pathlib import Path

from qnx_workbench.builds.host_libraries.provided import IMPLIED_LIBRARIES, include_folders
from qnx_workbench.builds.job import HostNeutrino, Job, StepFailed
from qnx_workbench.builds.locks import exclusively
from qnx_workbench.builds.native_cache import cache_key
from qnx_workbench.host.activity import report_progress
from qnx_workbench.host.files import make_private_directory
from qnx_workbench.host.locations import shipped

_FLAGS = ("-O2", "-fPIC", "-DNEUTRINO_LIBRARY")
_MACROS_OF_QNX = ("-D__QNX__=800", "-D__QNXNTO__")
_LAUNCHER = Path(__file__).with_name("launcher.sh")
# QNX 7's gcc lets several files define one variable.
_COMMON = "-fcommon"
_OLD_C = "int *number(void) { return undeclared(); }\n"
_OLD_C_WARNINGS = (
    *("implicit-function-declaration", "implicit-int", "int-conversion"),
    "incompatible-function-pointer-types",
)
# The first suits gcc 13 and clang 15, the second later releases of gcc, and the third those of clang.
_OLD_C_CHOICES = ((), ("-fpermissive",), tuple(f"-Wno-error={name}" for name in _OLD_C_WARNINGS))
_USUAL_COMPILERS = ("gcc", "cc", "g++", "c++", "clang", "clang++")
_INSTALL = """
mkdir -p bin cross && chmod -R u+x with-neutrino cross || exit
for name in $1; do printf '!<arch>\\n' > "lib$name.a" || exit; done
for name in $2; do ! command -v "$name" >/dev/null || ln -sf ../with-neutrino "bin/$name" || exit; done
"""


async def provide_neutrino(job: Job, *, as_qnx: bool) -> HostNeutrino:
    """Puts the headers, the archive and the compilers' wrappers at the job's site.

    With `as_qnx`, the project gets the macros by which it recognises QNX.
    """
    site, macros = job.site, _MACROS_OF_QNX if as_qnx else ()
    folders = [
        *include_folders(),
        shipped("native") / "neutrino/library",
        shipped("native") / "neutrino/shared",
    ]
    files = await asyncio.to_thread(sorted, (path for folder in folders for path in folder.rglob("*.[ch]")))
    launcher = await asyncio.to_thread(_LAUNCHER.read_text)
    headers = [f"-isystem{site.path(folder)}" for folder in include_folders()]
    facts = (
        *_FLAGS,
        *headers,
        *IMPLIED_LIBRARIES,
        *(site.toolchain.cxx or ()),
        launcher,
        _INSTALL,
        _COMMON,
        *macros,
    )
    key = await asyncio.to_thread(cache_key, site, files, facts)
    folder = make_private_directory(job.host.locations.cache / "native" / f"neutrino-{key}")

    def library(old_c_flags: tuple[str, ...]) -> HostNeutrino:
        return HostNeutrino(
            key=key,
            folder=site.path(folder),
            # The macro has a build tool that compares commands compile again when the headers change.
            compile_flags=(*headers, *macros, f"-D__NEUTRINO_HEADERS=0x{key}"),
            c_flags=old_c_flags,
            link_flags=(f"-L{site.path(folder)}", "-lhost-neutrino", "-pthread", "-lrt"),
        )

    async with exclusively(job.host, str(folder)):
        await site.send(files, folders=folders)
        if ready := await site.read(folder, "ready"):
            return library(tuple(ready.split()))
        report_progress(f"Building QNX's message passing for {site.toolchain.title}, once")
        earlier = len(job.commands)
        sources = [path for path in files if path.suffix == ".c"]
        await job.run([*site.toolchain.cc, *_FLAGS, *headers, "-c", *map(site.path, sources)], cwd=folder)
        objects = [f"{source.stem}.o" for source in sources]
        await job.run([site.toolchain.ar, "rcs", "libhost-neutrino.a", *objects], cwd=folder)
        provided = library((_COMMON, *await _find_old_c_flags(job, folder)))
        await _install_wrappers(job, folder, provided, launcher)
        await site.write(folder / "ready", " ".join(provided.c_flags) + "\n")
        # They are the caller's business only when they fail.
        del job.commands[earlier:]
    return provided


async def _find_old_c_flags(job: Job, folder: Path) -> tuple[str, ...]:
    """Returns the flags under which the compiler only warns of what QNX's gcc 8 and 12 only warn of."""
    await job.site.write(folder / "old.c", _OLD_C)
    for flags in _OLD_C_CHOICES:
        with contextlib.suppress(StepFailed):
            await job.run([*job.site.toolchain.cc, *flags, "-fsyntax-only", "old.c"], cwd=folder)
            return flags
    return ()


async def _install_wrappers(job: Job, folder: Path, library: HostNeutrino, launcher: str) -> None:
    """Writes the launcher, its links under compilers' names, and an empty archive for each library."""
    site, toolchain = job.site, job.site.toolchain
    lines = [
        "#!/bin/sh",
        f"folder={shlex.quote(library.folder)}",
        # They come last, so that a project's own folders are searched first.
        f'run_compiler() {{ exec "$@" {shlex.join(library.compile_flags)}; }}',
        f'with_old_c() {{ "$@" {shlex.join(library.c_flags)}; }}',
        f'with_library() {{ "$@" {shlex.join(library.link_flags)}; }}',
    ]
    await site.write(folder / "with-neutrino", "\n".join([*lines, launcher]))
    drivers = {"gcc": toolchain.cc, "cc": toolchain.cc, "g++": toolchain.cxx, "c++": toolchain.cxx}
    for name, driver in drivers.items():
        if driver and toolchain.is_cross:
            command = shlex.join([*library.wrap(driver), "-g"])
            await site.write(folder / "cross" / name, f'#!/bin/sh\nexec {command} "$@"\n')
    own = [Path(driver[0]).name for driver in (toolchain.cc, toolchain.cxx) if driver]
    names = dict.fromkeys((*own, *(() if toolchain.is_cross else _USUAL_COMPILERS)))
    await job.run(["sh", "-c", _INSTALL, "sh", " ".join(IMPLIED_LIBRARIES), " ".join(names)], cwd=folder)
