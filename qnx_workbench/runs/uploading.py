"""Puts a package's files on a target, and checks that the loader will take them."""

import asyncio
import contextlib
import os
import posixpath
from collections.abc import Collection, Mapping
from pathlib import Path

from qnx_workbench.host.activity import report_progress
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.run_results import DeployedFile
from qnx_workbench.runs import remote_files
from qnx_workbench.runs.packages import LINK_BY_NAME, Package
from qnx_workbench.targets.runner.channel import RunnerChannel

PARALLEL_UPLOADS = 16
MAX_SMALL_BYTES = 128 * 1024
_COPY = """
umask 022
while [ "$#" -gt 1 ]; do
    mkdir -p "${2%/*}" && cp "$1" "$2.$$" && mv -f "$2.$$" "$2" || { rm -f "$2.$$"; exit 1; }
    shift 2
done
"""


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


def working_files(package: Package, directory: str, taken: Collection[str]) -> dict[str, DeployedFile]:
    """The package's files for a working directory, but for those that would clash with the paths `taken`."""

    def clashes(path: str) -> bool:
        return any(f"{path}/".startswith(f"{other}/") or other.startswith(f"{path}/") for other in taken)

    paths = {posixpath.normpath(f"{directory}/{name}"): file for name, file in package.working_files.items()}
    return {path: file for path, file in paths.items() if not clashes(path)}


async def check_loader_paths(channel: RunnerChannel, package: Package) -> None:
    """Raises if the target's loader would take another file than the package's, or find none."""
    expected = package.searched_first | package.needed_by_path
    for path, file in expected.items():
        digest = await _digest_on_target(channel, path)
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


async def _digest_on_target(channel: RunnerChannel, path: str) -> str | None:
    async with channel.command("describe", path) as pipe:
        answer = await pipe.answer()
        return answer.fields()["sha256"] if answer.name == "file" else None


async def _upload_together(channel: RunnerChannel, files: Mapping[str, DeployedFile]) -> None:
    waiting = iter(files.items())
    # Large files that shared a slow link would time out together.
    one_large = asyncio.Lock()

    async def upload_in_turn() -> None:
        for path, file in waiting:
            report_progress(f"Uploading {file.name} to {channel.target.name}")
            async with one_large if _size(file) > MAX_SMALL_BYTES else contextlib.nullcontext():
                await remote_files.upload(channel, path, file.sha256, Path(file.snapshot), 0o755)

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(min(PARALLEL_UPLOADS, len(files))):
                group.create_task(upload_in_turn())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
