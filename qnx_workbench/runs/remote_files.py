"""Puts a run's files on a target through the runner, and checks those that are there already."""

import asyncio
import contextlib
import os
import posixpath
import struct
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from qnx_workbench.host.activity import report_progress
from qnx_workbench.host.context import Host
from qnx_workbench.model.errors import WorkbenchError, invalid_argument
from qnx_workbench.model.results.runs import DeployedFile
from qnx_workbench.runs.packages import LINK_BY_NAME, Package
from qnx_workbench.runs.worlds import NEUTRINO_MARK, NeutrinoUse
from qnx_workbench.targets.runner.channel import RunnerChannel
from qnx_workbench.targets.runner.frames import RunnerFrame
from qnx_workbench.targets.target import Target

# Sending this much takes less time than asking whether the target has it.
MAX_UNASKED_BYTES = 64 * 1024
SYSTEM_DIRECTORIES = ("/proc/boot", "/bin", "/sbin", "/usr", "/system")
SHELLS = frozenset(
    {"sh", "ksh", "mksh", "pdksh", "bash", "dash", "ash", "zsh", "csh", "tcsh", "fish", "esh", "fesh", "uesh"}
    | {"toybox", "busybox", "toysh"}
)
# qnx-mcp leaves its runner on the targets that it has used.
_RUNNERS = ("qnx-workbench-", "qnx-mcp-run")
_MACHINES = {"x86_64": 62, "aarch64le": 183}
PARALLEL_UPLOADS = 16
MAX_SMALL_BYTES = 128 * 1024
_COPY = """
umask 022
while [ "$#" -gt 1 ]; do
    mkdir -p "${2%/*}" && cp "$1" "$2.$$" && mv -f "$2.$$" "$2" || { rm -f "$2.$$"; exit 1; }
    shift 2
done
"""


async def upload(
    channel: RunnerChannel, remote_path: str, sha256: str, content: bytes | Path, mode: int
) -> None:
    """Uploads a file. The runner checks the digest before naming it, and asks for none that it has."""
    if isinstance(content, Path) and content.stat().st_size <= MAX_UNASKED_BYTES:
        content = content.read_bytes()
    answer = await _put(channel, remote_path, sha256, content, mode)
    if answer.name != "stored":
        # Only the end of a run prunes, and on a full disk none can begin.
        async with channel.command("prune", channel.target.scratch, channel.owner) as pipe:
            await pipe.answer()
        answer = await _put(channel, remote_path, sha256, content, mode)
    if answer.name != "stored":
        hint = (
            f"Check the free space in {channel.target.scratch} on {channel.target.name}, then try again. "
            "Other workspaces' runs stay in its folder `runs` until you remove them."
        )
        raise WorkbenchError("deploy_failed", f"Cannot upload {answer.text}.", hint)


async def _put(
    channel: RunnerChannel, remote_path: str, sha256: str, content: bytes | Path, mode: int
) -> RunnerFrame:
    async with channel.command("put", remote_path, f"{mode:o}", sha256) as pipe:
        if isinstance(content, Path):
            if (answer := await pipe.answer()).name != "send":
                return answer
            content = await asyncio.to_thread(content.read_bytes)
        await pipe.write(content)
        await pipe.close_input()
        answer = await pipe.answer()
        # Bytes that were sent unasked are still asked for first.
        return await pipe.answer() if answer.name == "send" else answer


def check_confined(host: Host, target: Target, path: str, field: str) -> None:
    """Refuses a path outside the workspace and the scratch directory, for an agent on `local`."""
    if not Path(path).resolve().is_relative_to(Path(target.scratch).resolve()):
        host.workspace.resolve(path, field)


def remote_roots(host: Host) -> list[str]:
    return [posixpath.normpath(root) for root in host.configuration.remote_binary_roots if root[0] == "/"]


def check_remote_binary(path: str, roots: list[str]) -> None:
    """Refuses a program outside `roots`, and any that would turn a run into a shell."""
    if not _is_under(path, roots):
        reason = f"is not under {' or '.join(roots) or 'any root'}"
    elif _is_under(path, SYSTEM_DIRECTORIES):
        reason = "is a system program"
    elif posixpath.basename(path) in SHELLS or posixpath.basename(path).startswith(_RUNNERS):
        reason = "is a shell, or can start any command"
    else:
        return
    hint = "Upload your own program with `binary`. QNX_MCP_REMOTE_BINARY_ROOTS says where others may be."
    raise invalid_argument("remote_binary", f"{path} {reason}.", hint, "path_not_allowed")


async def examine_remote_binary(
    channel: RunnerChannel, path: str, roots: list[str]
) -> tuple[str, str, NeutrinoUse]:
    """Checks that a program on the target may be run. Returns its real path, its SHA-256 and its use."""
    check_remote_binary(path, roots)
    async with channel.command("describe", path) as pipe:
        answer = await pipe.answer()
        if answer.name != "file":
            raise WorkbenchError("file_not_found", f"{answer.text}.", "Find the program with file_list.")
        facts, header = answer.fields(), (await pipe.answer()).data
    # A root may itself be a link, as /tmp is on a stock QNX image.
    script = 'file=$1; shift; for root; do (cd "$root" 2>/dev/null && pwd -P); done'
    # On Linux, the status tells whether the program has the workbench's own library of QNX's calls.
    script += f"; grep -qF '{NEUTRINO_MARK}' \"$file\"" if channel.target.os == "linux" else "; false"
    said = await channel.target.transport.run(["sh", "-c", script, "sh", facts["real_path"], *roots])
    check_remote_binary(facts["real_path"], [*roots, *said.text.splitlines()])
    if len(header) < 20 or not header.startswith(b"\x7fELF"):
        raise WorkbenchError("not_a_qnx_binary", f"{path} is not an ELF program.", "Scripts cannot be run.")
    if struct.unpack_from("<H", header, 18)[0] != _MACHINES[channel.target.arch]:
        raise WorkbenchError("arch_mismatch", f"{path} is not for {channel.target.arch}.", "Rebuild it.")
    return facts["real_path"], facts["sha256"], NeutrinoUse.SERVED if said.ok else NeutrinoUse.NONE


def _is_under(path: str, folders: list[str] | tuple[str, ...]) -> bool:
    return any(PurePosixPath(path).is_relative_to(folder) for folder in folders)


async def upload_files(channel: RunnerChannel, files: Mapping[str, DeployedFile]) -> None:
    """Puts each file at its path. A large one that has several places travels only once."""
    copies = {path: file for path, file in files.items() if path != file.remote_path}
    if sum(map(_size, copies.values())) > MAX_SMALL_BYTES:
        await _upload_together(channel, {path: file for path, file in files.items() if path not in copies})
        pairs = (word for path, file in copies.items() for word in (file.remote_path, path))
        # The target may lack cp, or the file that it would copy.
        is_copied = (await channel.target.transport.run(["sh", "-c", _COPY, "sh", *pairs])).ok
        files = {} if is_copied else copies
    await _upload_together(channel, files)


async def check_loader_paths(channel: RunnerChannel, package: Package) -> None:
    """Raises if the target's loader would take another file than the package's, or find none."""
    expected = package.searched_first | package.needed_by_path
    for path, file in expected.items():
        async with channel.command("describe", path) as pipe:
            answer = await pipe.answer()
        digest = answer.fields()["sha256"] if answer.name == "file" else None
        if digest == file.sha256 or (digest is None and path not in package.needed_by_path):
            continue
        target, program = channel.target.name, package.binary.name
        if path in package.needed_by_path:
            message = f"{program} loads {path} by that very path, and {target} does not have that file there."
            raise WorkbenchError("deploy_failed", message, LINK_BY_NAME)
        message = f"The RPATH of {program} makes {target} load {path}, which differs from {file.original}."
        hint = "Replace or remove that copy, or link with -Wl,--enable-new-dtags."
        raise WorkbenchError("deploy_failed", message, hint)


def _size(file: DeployedFile) -> int:
    return os.path.getsize(file.snapshot)


async def _upload_together(channel: RunnerChannel, files: Mapping[str, DeployedFile]) -> None:
    waiting = iter(files.items())
    # Large files that shared a slow link would time out together.
    one_large = asyncio.Lock()

    async def upload_in_turn() -> None:
        for path, file in waiting:
            report_progress(f"Uploading {file.name} to {channel.target.name}")
            async with one_large if _size(file) > MAX_SMALL_BYTES else contextlib.nullcontext():
                await upload(channel, path, file.sha256, Path(file.snapshot), 0o755)

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(min(PARALLEL_UPLOADS, len(files))):
                group.create_task(upload_in_turn())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
