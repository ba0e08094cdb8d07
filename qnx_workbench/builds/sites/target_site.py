"""Builds on the target, in a mirror of the host's folders.

A host path is the mirror's root followed by that path, so paths translate by adding or removing a prefix.
"""

import asyncio
import contextlib
import filecmp
import hashlib
import json
import os
import secrets
import socket
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from qnx_workbench.builds.locks import exclusively
from qnx_workbench.builds.project.files import fingerprint, is_library
from qnx_workbench.builds.sites.site import PLAIN_MESSAGES, Site, Transcript
from qnx_workbench.elf.binaries import is_loadable
from qnx_workbench.host.activity import report_progress
from qnx_workbench.host.context import Host
from qnx_workbench.host.files import discard_tree
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.platforms.toolchain import Toolchain
from qnx_workbench.targets.target import Target

MAX_SENT_FILES = 20_000
MAX_SENT_BYTES = 512 * 1024 * 1024
MAX_FETCHED_BINARIES = 200
MAX_BINARY_BYTES = 256 * 1024 * 1024
_PARALLEL_UPLOADS = 3
_NAMES_PER_COMMAND = 100
_MANIFEST = Path("/manifest-1.json")
_NOT_FOUND = 127

_CXX_BESIDE = {"cc": "c++", "gcc": "g++", "clang": "clang++", "qcc": "q++"}
# The compiler records the real path, and /tmp is a link on QNX.
_PROBE = """
mirror=$1
shift
for name in "$@"; do command -v "$name" >/dev/null 2>&1 && echo "$name"; done
mkdir -p "$mirror" && cd "$mirror" && pwd -P
"""
# sshd gives each command a process group. End of input means that the workbench has gone or given up.
_RUN = """
mkdir -p "$1" && cd "$1" || exit 126
shift
exec 3<&0
(read -r _ <&3; trap '' TERM; kill -s TERM 0; sleep 2; kill -s KILL 0) >/dev/null 2>&1 &
watcher=$!
env "$@" </dev/null 3<&- 2>&1
status=$?
kill -s KILL "$watcher"
exit "$status"
"""
_WRITE = 'mkdir -p "${1%/*}" && cat > "$1.new" && mv -f "$1.new" "$1"'
_BACKDATE = 'touch -t 197001020000 "$@" || true'
_READ = 'cd "$1" 2>/dev/null && for name in $2; do [ -f "$name" ] && cat "./$name"; done; exit 0'
_FIND_BINARIES = r"""
find "$@" -name CMakeFiles -prune -o \( -type f -o -type l \) \( -perm -100 -o -name '*.so*' \) -print
"""


@dataclass(frozen=True)
class Compilers:
    cc: tuple[str, ...]
    cxx: tuple[str, ...] | None
    mirror: str


async def probe_compilers(host: Host, target: Target) -> Compilers | None:
    """Finds the target's own compilers, if it has any, and makes the mirror's root."""
    # Two hosts that share a board must not share a mirror.
    owner = hashlib.sha256(os.fsencode(f"{socket.gethostname()}:{host.locations.cache}")).hexdigest()[:8]
    wanted = (*_CXX_BESIDE, *_CXX_BESIDE.values())
    mirror = f"{target.scratch}/build-{owner}"
    result = await target.transport.run(["sh", "-c", _PROBE, "sh", mirror, *wanted])
    names = result.text.splitlines()
    cc = next((name for name in _CXX_BESIDE if name in names), None)
    if cc is None:
        return None
    if not result.ok:
        message = f"Cannot make a folder to build in on {target.name}: {result.complaint}"
        raise WorkbenchError("remote_failed", message, f"Check that {target.scratch} is on a writable disk.")
    cxx = _CXX_BESIDE[cc]
    return Compilers((cc,), (cxx,) if cxx in names else None, mirror=names[-1])


class TargetSite(Site):
    """The `Site` on a target. A manifest in the mirror lists what was sent, so only changes are sent."""

    def __init__(self, host: Host, target: Target, toolchain: Toolchain, mirror: str) -> None:
        self.toolchain = toolchain
        self.target_name = target.name
        # qcc hands on only what it is told to.
        through = "-Wc," if toolchain.cc == ("qcc",) else ""
        self.path_flags = (f"{through}-ffile-prefix-map={mirror}/=/",)
        self._host, self._transport, self._mirror = host, target.transport, mirror

    def path(self, path: Path) -> str:
        return f"{self._mirror}{path}"

    def with_host_paths(self, text: str) -> str:
        return text.replace(f"{self._mirror}/", "/")

    def variable(self, name: str) -> str:
        return ""

    async def run(
        self, argv: Sequence[str], *, cwd: Path, env: Mapping[str, str], transcript: Transcript
    ) -> int:
        variables = [f"{name}={value}" for name, value in {**PLAIN_MESSAGES, **env}.items()]
        command = ["sh", "-c", _RUN, "sh", self.path(cwd), *variables, *argv]
        async with self._transport.open(command) as channel:
            await transcript.drain(channel.stdout, channel.stderr)
            status = await channel.wait()
        if status == _NOT_FOUND and transcript.text.startswith("env:"):
            message = f"{self.target_name} must build, since the host cannot, but it has no {argv[0]}."
            hint = f"Install {argv[0]} there, or a compiler on the host."
            raise WorkbenchError("tool_missing", message, hint)
        return status

    async def send(self, files: Iterable[Path], *, folders: Collection[Path] = ()) -> None:
        wanted = await asyncio.to_thread(_fingerprints, list(files))
        async with self._manifest_lock():
            sent = await self._read_manifest()
            changed = [name for name, value in wanted.items() if sent.get(name) != value]
            gone = [name for name in sent if name not in wanted and _is_under(name, folders)]
            if not changed and not gone:
                return
            report_progress(f"Sending {len(changed)} changed files to {self.target_name}")
            # If this is cut short, the manifest must not vouch for what may have been replaced.
            await self.write(_MANIFEST, json.dumps(sent | dict.fromkeys((*changed, *gone), "")))
            await self._for_each('rm -f "$@"', gone)
            await self._upload(changed)
            # A library may be an output of the host's, which the project's rules must make again here.
            libraries = [name for name in changed if name not in sent and is_library(name)]
            await self._for_each(_BACKDATE, libraries)
            kept = {name: sent[name] for name in sent.keys() - set(gone)}
            await self.write(_MANIFEST, json.dumps(kept | wanted))

    async def make_folder(self, folder: Path) -> None:
        await self._shell('mkdir -p "$1"', self.path(folder))

    async def write(self, path: Path, text: str) -> None:
        await self._shell(_WRITE, self.path(path), stdin=os.fsencode(text))

    async def read(self, folder: Path, pattern: str) -> str:
        return await self._shell(_READ, self.path(folder), pattern)

    async def fetch(self, paths: Collection[Path], *, folders: Collection[Path] = ()) -> None:
        candidates = list(paths)
        if folders:
            listing = await self._shell(_FIND_BINARIES, *map(self.path, folders))
            named = (Path(os.path.normpath(line)) for line in self.with_host_paths(listing).splitlines())
            # The listing is the target's word, so it must not lead anywhere else on the host.
            candidates += [path for path in named if _is_under(str(path), folders)]
            candidates = list(filter(self._host.workspace.allows, candidates))
        free = [path for path in dict.fromkeys(candidates) if is_loadable(path) or not os.path.lexists(path)]
        for path in free[:MAX_FETCHED_BINARIES]:
            await self._download(path)
        # Sent back as if new, a library would make everything that uses it out of date.
        if libraries := [path for path in free if is_library(path) and path.is_file()]:
            arrived = await asyncio.to_thread(_fingerprints, libraries)
            async with self._manifest_lock():
                await self.write(_MANIFEST, json.dumps(await self._read_manifest() | arrived))

    async def remove(self, path: Path) -> None:
        if path.is_dir():
            await asyncio.to_thread(discard_tree, path)
        # Often this tidies up after the link has failed, which is the error worth reporting.
        with contextlib.suppress(WorkbenchError):
            await self._shell('rm -rf "$1"', self.path(path))

    def _manifest_lock(self) -> contextlib.AbstractAsyncContextManager[None]:
        return exclusively(self._host, f"{self.target_name}:{self._mirror}")

    async def _for_each(self, script: str, names: list[str]) -> None:
        for start in range(0, len(names), _NAMES_PER_COMMAND):
            await self._shell(script, *map(self.path, map(Path, names[start : start + _NAMES_PER_COMMAND])))

    async def _read_manifest(self) -> dict[str, str]:
        with contextlib.suppress(ValueError):
            manifest = json.loads(await self.read(_MANIFEST.parent, _MANIFEST.name))
            if isinstance(manifest, dict):
                return {name: value for name, value in manifest.items() if os.path.normpath(name) == name}
        return {}

    async def _upload(self, names: list[str]) -> None:
        waiting = iter(map(Path, names))

        async def upload_in_turn() -> None:
            for path in waiting:
                mode = 0o755 if os.access(path, os.X_OK) else 0o644
                await self._transport.put(path.resolve(), self.path(path), mode=mode)

        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(_PARALLEL_UPLOADS):
                    group.create_task(upload_in_turn())
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None

    async def _download(self, path: Path) -> None:
        """Fetches a file and keeps it only if it is a binary, so nothing a person wrote is replaced."""
        path.parent.mkdir(parents=True, exist_ok=True)
        arriving = path.with_name(f".new-{secrets.token_hex(6)}")
        try:
            await self._transport.get(self.path(path), arriving, max_bytes=MAX_BINARY_BYTES)
            is_same = path.is_file() and await asyncio.to_thread(filecmp.cmp, arriving, path, shallow=False)
            # A project's own library, if it comes back unchanged, must keep its mode and its links.
            if is_loadable(arriving) and not is_same:
                arriving.chmod(0o755)
                os.replace(arriving, path)
        except WorkbenchError as error:
            # A build system may name binaries that it was not asked to build.
            if error.code != "file_not_found":
                raise
        finally:
            arriving.unlink(missing_ok=True)

    async def _shell(self, script: str, *arguments: str, stdin: bytes = b"") -> str:
        result = await self._transport.run(["sh", "-c", script, "sh", *arguments], stdin=stdin)
        if not result.ok:
            message = f"Cannot use the build folder on {self.target_name}: {result.complaint}"
            raise WorkbenchError("remote_failed", message, f"Check the free space at {self._mirror}.")
        return os.fsdecode(result.stdout)


def _is_under(name: str, folders: Collection[Path]) -> bool:
    return any(map(Path(name).is_relative_to, folders))


def _fingerprints(files: Collection[Path]) -> dict[str, str]:
    size = sum(path.stat().st_size for path in files)
    if len(files) > MAX_SENT_FILES or size > MAX_SENT_BYTES:
        message = (
            f"The project has {len(files):,} files of {size >> 20:,} MiB. A target builds at most "
            f"{MAX_SENT_FILES:,} files and {MAX_SENT_BYTES >> 20} MiB."
        )
        raise WorkbenchError("file_too_large", message, "Name a smaller folder, or build on the host.")
    return {str(path): fingerprint(str(path)) for path in files}
