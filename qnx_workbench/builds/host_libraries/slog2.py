"""Gives a Linux build the workbench's slog2."""

import asyncio
from dataclasses import dataclass, field

from qnx_workbench.builds.job import Job
from qnx_workbench.builds.locks import exclusively
from qnx_workbench.builds.native_cache import cache_key
from qnx_workbench.host.files import make_private_directory
from qnx_workbench.host.locations import shipped

_FLAGS = ("-O2", "-fPIC")


@dataclass(frozen=True)
class Slog2:
    """What a build needs to find the workbench's slog2. It is empty where the system has its own."""

    include_flags: tuple[str, ...] = ()
    library_flags: tuple[str, ...] = ()
    environment: dict[str, str] = field(default_factory=dict)
    """The same paths for a project that sets its own flags. Cross linkers ignore it."""


async def provide_slog2(job: Job) -> Slog2:
    """Gives a Linux build <sys/slog2.h> and -lslog2, compiled once, so that QNX programs build unchanged."""
    site, toolchain = job.site, job.site.toolchain
    if toolchain.conventions.has_slog2:
        return Slog2()
    sources = shipped("native") / "slog2"
    files = sorted(sources.rglob("*.[ch]"))
    key = await asyncio.to_thread(cache_key, site, files, _FLAGS)
    folder = make_private_directory(job.host.locations.cache / "native" / f"slog2-{key}")
    headers, libraries = site.path(sources), site.path(folder)
    async with exclusively(job.host, str(folder)):
        await site.send(files)
        if not await site.read(folder, "ready"):
            earlier = len(job.commands)
            flags = (*_FLAGS, f"-I{headers}", "-c", site.path(sources / "slog2.c"))
            await job.run([*toolchain.cc, *flags, "-o", "slog2.o"], cwd=folder)
            await job.run([toolchain.ar, "rcs", "libslog2.a", "slog2.o"], cwd=folder)
            await site.write(folder / "ready", "1\n")
            # They are the caller's business only when they fail.
            del job.commands[earlier:]
    search = dict.fromkeys(("C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "CMAKE_INCLUDE_PATH"), headers)
    search |= dict.fromkeys(("LIBRARY_PATH", "CMAKE_LIBRARY_PATH"), libraries)
    environment = {name: f"{site.variable(name)}:{path}".lstrip(":") for name, path in search.items()}
    return Slog2(("-isystem", headers), (f"-L{libraries}",), environment)
