"""Files on a target, through the runner: uploads, and programs that are there already."""

import asyncio
import posixpath
import struct
from pathlib import Path, PurePosixPath

from qnx_workbench.host.context import Host
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.targets.runner.channel import Pipe, RunnerChannel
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


async def upload(
    channel: RunnerChannel, remote_path: str, sha256: str, content: bytes | Path, mode: int
) -> None:
    """The runner checks the digest before the file gets its name, and asks for no file that it has."""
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
            if (answer := await pipe.answer()).name == "send":
                await _send(pipe, await asyncio.to_thread(content.read_bytes))
        else:
            await _send(pipe, content)
            answer = await pipe.answer()
        return await pipe.answer() if answer.name == "send" else answer


async def _send(pipe: Pipe, data: bytes) -> None:
    await pipe.write(data)
    await pipe.close_input()


def check_confined(host: Host, target: Target, path: str, field: str) -> None:
    """What an agent may name on `local`."""
    if not Path(path).resolve().is_relative_to(Path(target.scratch).resolve()):
        host.workspace.resolve(path, field)


def remote_roots(host: Host) -> list[str]:
    return [posixpath.normpath(root) for root in host.configuration.remote_binary_roots if root[0] == "/"]


def check_remote_binary(path: str, roots: list[str]) -> None:
    """Refuses what would make a run a shell."""
    if not _is_under(path, roots):
        reason = f"is not under {' or '.join(roots) or 'any root'}"
    elif _is_under(path, SYSTEM_DIRECTORIES):
        reason = "is a system program"
    elif posixpath.basename(path) in SHELLS or posixpath.basename(path).startswith(_RUNNERS):
        reason = "is a shell, or can start any command"
    else:
        return
    hint = "Upload your own program with `binary`. QNX_MCP_REMOTE_BINARY_ROOTS says where others may be."
    raise WorkbenchError("path_not_allowed", f"remote_binary: {path} {reason}.", hint)


async def examine_remote_binary(channel: RunnerChannel, path: str, roots: list[str]) -> tuple[str, str]:
    """Its real path and its SHA-256, if it may be run."""
    check_remote_binary(path, roots)
    async with channel.command("describe", path) as pipe:
        answer = await pipe.answer()
        if answer.name != "file":
            raise WorkbenchError("file_not_found", f"{answer.text}.", "Find the program with file_list.")
        facts, header = answer.fields(), (await pipe.answer()).data
    # A root may itself be a link, as /tmp is on a stock QNX image.
    script = 'for root; do (cd "$root" 2>/dev/null && pwd -P); done'
    real_roots = await channel.target.transport.run(["sh", "-c", script, "sh", *roots])
    check_remote_binary(facts["real_path"], [*roots, *real_roots.text.splitlines()])
    if len(header) < 20 or not header.startswith(b"\x7fELF"):
        raise WorkbenchError("not_a_qnx_binary", f"{path} is not an ELF program.", "Scripts cannot be run.")
    if struct.unpack_from("<H", header, 18)[0] != _MACHINES[channel.target.arch]:
        raise WorkbenchError("arch_mismatch", f"{path} is not for {channel.target.arch}.", "Rebuild it.")
    return facts["real_path"], facts["sha256"]


def _is_under(path: str, folders: list[str] | tuple[str, ...]) -> bool:
    return any(PurePosixPath(path).is_relative_to(folder) for folder in folders)
