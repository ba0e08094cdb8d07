"""Builds the workbench's own C code on first use, caches it, and uploads its programs to targets."""

import asyncio
import contextlib
import os
import secrets
from collections.abc import Iterator
from pathlib import Path
from weakref import WeakKeyDictionary

from qnx_workbench.builds.diagnostics.hints import LICENCE_HINT
from qnx_workbench.builds.diagnostics.parsing import LICENCE_FAILURE, describe
from qnx_workbench.builds.job import Job, StepFailed
from qnx_workbench.builds.locks import exclusively
from qnx_workbench.builds.native_cache import cache_key
from qnx_workbench.builds.sites.choose import choose_site
from qnx_workbench.host.activity import report_progress
from qnx_workbench.host.context import Host
from qnx_workbench.host.files import make_private_directory, sha256_of
from qnx_workbench.host.locations import shipped
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.targets import Arch, Os
from qnx_workbench.platforms.toolchain import Toolchain
from qnx_workbench.targets.target import NativeProgram, Target

COMPILE_TIMEOUT_S = 600
_FLAGS = ("-O2", "-Wall", "-Wextra")
_OS_SUFFIXES = ("_linux", "_qnx")
_BROKER_FILES = (
    "neutrino/broker/**/*.[ch]",
    "neutrino/shared/*.[ch]",
    "neutrino/include/**/*.h",
    "shim/linux/fuse_abi_linux.h",
)
_RELAY_FILES = ("relay/*.[ch]", "runner/base/*.[ch]", "runner/platform/procfs_linux.[ch]")
_HAS_SIZE = 'test -x "$1" && wc -c < "$1"'


class NativePrograms:
    """Provides the programs under native/, such as the runner and the shim, on the host and on targets."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._uploaded: WeakKeyDictionary[Target, dict[str, str]] = WeakKeyDictionary()
        self._uploading: WeakKeyDictionary[Target, asyncio.Lock] = WeakKeyDictionary()

    async def ensure(self, target: Target, name: NativeProgram) -> str:
        """Returns the program's path on the target, and builds and uploads it once for each connection."""
        uploaded = self._uploaded.setdefault(target, {})
        if name not in uploaded:
            program = await self.compile(name, target.os, target.arch, target)
            async with self._uploading.setdefault(target, asyncio.Lock()):
                if name not in uploaded:
                    uploaded[name] = await _upload(program, target)
        return uploaded[name]

    def forget(self, target: Target) -> None:
        """Makes the next `ensure` check the target again. Call it when a program has vanished from there."""
        self._uploaded.pop(target, None)

    async def compile(
        self,
        name: NativeProgram,
        os: Os,
        arch: Arch,
        target: Target | None = None,
        release: str | None = None,
    ) -> Path:
        """Returns the program's path in the host's cache. `target` builds it if the host has no compiler."""
        site = await choose_site(self._host, os, arch, target, release)
        files = await asyncio.to_thread(source_files, name, os)
        key = await asyncio.to_thread(cache_key, site, files, _FLAGS)
        program = self._host.locations.cache / "native" / f"{os}-{arch}-{key}" / f"qnx-workbench-{name}"
        if program.is_file():
            return program
        try:
            async with asyncio.timeout(COMPILE_TIMEOUT_S), exclusively(self._host, str(program)):
                if not program.is_file():
                    report_progress(f"Building the {name} for {site.toolchain.title}, once")
                    await _build(Job(self._host, site), name, files, program)
        except TimeoutError as error:
            message = f"Building the {name} took over {COMPILE_TIMEOUT_S} s."
            raise WorkbenchError("timeout", message, "Check that the compiler works, then retry.") from error
        return program


def source_files(program: str, os: Os) -> list[Path]:
    """Returns a program's sources and headers, without those whose names end in another system's suffix."""
    other_systems = tuple(suffix for suffix in _OS_SUFFIXES if suffix != f"_{os}")
    native = shipped("native")
    if program == "broker":
        found = (path for pattern in _BROKER_FILES for path in native.glob(pattern))
        return sorted(found) if os == "linux" else []
    patterns = _RELAY_FILES if program == "relay" else (f"{program}/**/*.[ch]",)
    files = (path for pattern in patterns for path in native.glob(pattern))
    return sorted(path for path in files if not path.stem.endswith(other_systems))


def _attempts(name: NativeProgram, toolchain: Toolchain, sources: list[str]) -> Iterator[list[str]]:
    """Yields the compiler's inputs to try in turn, from the fullest program to the plainest."""
    # On Linux the preloaded library names no C library, so that it serves glibc's and musl's programs alike.
    shared = ("-shared", "-fPIC", *(["-nostdlib"] if toolchain.os == "linux" else []))
    for link_flags in [shared] if name == "preload" else toolchain.conventions.native_link_choices:
        yield [*sources, *link_flags, *(["-lsocket"] if (name, toolchain.os) == ("relay", "qnx") else [])]
        # The source for dumper was written from QNX's documents, so a real SDP may refuse it.
        if (rest := [source for source in sources if not source.endswith("/dumper_qnx.c")]) != sources:
            yield ["-DWITHOUT_DUMPER", *rest, *link_flags]


async def _build(job: Job, name: NativeProgram, files: list[Path], program: Path) -> None:
    site, toolchain, conventions = job.site, job.site.toolchain, job.site.toolchain.conventions
    staging = make_private_directory(program.parent / f"new-{secrets.token_hex(4)}")
    output = staging / program.name
    flags = (*_FLAGS, *conventions.native_flags, *conventions.thread_flags, "-o", site.path(output))
    if name == "broker":
        flags += ("-DNEUTRINO_LIBRARY", "-isystem", site.path(shipped("native") / "neutrino/include"))
    try:
        await site.send(files)
        for inputs in _attempts(name, toolchain, [site.path(path) for path in files if path.suffix == ".c"]):
            with contextlib.suppress(StepFailed):
                await job.run([*toolchain.cc, *flags, *inputs], cwd=staging)
                await site.fetch([output])
                return os.replace(output, program)
            if job.commands[-1].exit_code in toolchain.licence_statuses:
                break
    finally:
        await site.remove(staging)
    last = job.commands[-1]
    first = next(said for said in last.diagnostics(toolchain.licence_statuses) if said.severity == "error")
    message = f"{program.name} did not compile for {toolchain.title}: {describe(first)}"
    usual = "Check that the compiler builds a small C program. If it does, report this error."
    hint = first.hint or (LICENCE_HINT if LICENCE_FAILURE.search(last.output) else usual)
    raise WorkbenchError("build_failed", message, hint, details={"output": last.as_step().output})


async def _upload(program: Path, target: Target) -> str:
    digest = await asyncio.to_thread(sha256_of, program)
    remote = f"{target.scratch}/bin/{program.name}-{digest[:16]}"
    # An upload is renamed into place, so a wrong size means that power failed before it was on disk.
    present = await target.transport.run(["sh", "-c", _HAS_SIZE, "sh", remote])
    if present.text.strip() != str(program.stat().st_size):
        report_progress(f"Uploading {program.name} to {target.name}")
        await target.transport.put(program, remote, mode=0o755)
    return remote
