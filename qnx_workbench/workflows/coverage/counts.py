"""Has programs write their counts into a folder on a target, and fetches that folder."""

import asyncio
import os
from pathlib import Path, PurePosixPath

from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.results.runs import RunAs
from qnx_workbench.targets.runner.channel import RunnerChannel
from qnx_workbench.targets.target import Target

COUNTS_SUFFIX = ".gcda"
PREFIX_VARIABLE = "GCOV_PREFIX"
MAX_FETCHED_BYTES = 256 * 1024 * 1024


def counting_environment(folder: str) -> dict[str, str]:
    """Returns the variables that make a program add its counts to `folder`, and not to the build's.

    The program creates the folder when it exits. Processes that share a folder add up.
    """
    return {PREFIX_VARIABLE: folder, "GCOV_PREFIX_STRIP": "0"}


async def admit_user(target: Target, folder: str, user: RunAs) -> None:
    """Creates `folder` for programs that run as another user, who could not create it."""
    script = 'umask 022; mkdir -p "$1" && chown "$2" "$1"'
    said = await target.transport.run(["sh", "-c", script, "sh", folder, f"{user.uid}:{user.gid}"])
    if not said.ok:
        message = f"Cannot make a folder for the coverage counts: {said.complaint}"
        raise WorkbenchError("deploy_failed", message, f"Check the free space in {target.scratch}.")


async def fetch_counts(channel: RunnerChannel, folder: str, into: Path) -> int:
    """Copies the counts below `folder` into a new folder on the host, and returns how many files they are."""
    return await fetch_files(channel, folder, COUNTS_SUFFIX, into)


async def fetch_files(channel: RunnerChannel, folder: str, suffix: str, into: Path) -> int:
    """Copies the files with this suffix from below `folder`, which need not exist, and counts them."""
    files: dict[PurePosixPath, bytearray] = {}
    content, size = bytearray(), 0
    async with channel.command("gather", folder, suffix, str(MAX_FETCHED_BYTES)) as pipe:
        while (frame := await pipe.answer()).name != "gathered":
            size += len(frame.data)
            if frame.name == "error" or size > 2 * MAX_FETCHED_BYTES:
                message = f"Cannot fetch the files in {folder}: {frame.text[:300]}."
                raise WorkbenchError("copy_failed", message, "Run it again.")
            if frame.name == "file":
                # The name is the target's word, so it must not lead out of the folder.
                name = os.path.normpath(f"/./{os.fsdecode(frame.data)}")[1:]
                content = files[PurePosixPath(name)] = bytearray()
            else:
                content += frame.data
    await asyncio.to_thread(_write_files, files, into)
    return len(files)


def _write_files(files: dict[PurePosixPath, bytearray], into: Path) -> None:
    for name, content in files.items():
        (into / name).parent.mkdir(parents=True, exist_ok=True)
        (into / name).write_bytes(content)
