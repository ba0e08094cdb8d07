"""Brings a core from its target to the host. Through the runner it travels without its zeros."""

import asyncio
import hashlib
import os
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import replace
from pathlib import Path

from qnx_workbench.crashes import cores
from qnx_workbench.crashes.kept_cores import KeptCore
from qnx_workbench.host.activity import report_progress
from qnx_workbench.host.files import make_private_directory, sha256_of
from qnx_workbench.host.tasks import within
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.targets.runner.channel import RunnerChannel
from qnx_workbench.targets.runner.frames import PROTOCOL_VERSION, RunnerFrame, read_frame, skip_to_greeting
from qnx_workbench.targets.target import Target
from qnx_workbench.targets.transfers import get_file
from qnx_workbench.workflows.crashes.reading import as_copy_failure

DEFAULT_MAX_BYTES = cores.DEFAULT_MAX_CORE_MB << 20
STALL_TIMEOUT_S = 60
# Up to this size a core shares the runs' channel, which saves a shell's start. A larger one would hold up
# their output, and needs the flow control of a channel of its own.
MAX_SHARED_BYTES = 16 * 1024 * 1024
_RAISE_LIMIT = "Call get_crash with a higher max_core_mb."
_TRY_AGAIN = "Check the link and the free space on both sides, then call get_crash."


async def fetch_kept(
    target: Target, shared: RunnerChannel | None, kept: KeptCore, max_bytes: int, *, with_runner: bool = True
) -> KeptCore:
    """Fetches a core to its place. Without the runner it travels with its zeros, but nothing is uploaded."""
    assert kept.core_path_target
    remote, local = kept.core_path_target, Path(kept.core)
    digest: str | None
    report_progress("Fetching the core")
    try:
        with as_copy_failure():
            make_private_directory(local.parent)
            if with_runner:
                digest = await fetch_core(target, shared, remote, local, max_bytes=max_bytes)
            else:
                digest = (await get_file(target, remote, local, overwrite=True, max_bytes=max_bytes)).sha256
                local.chmod(0o600)
            if await asyncio.to_thread(cores.decompress, local, local, max_bytes):
                digest = None
    except WorkbenchError as error:
        local.unlink(missing_ok=True)
        if error.code == "file_too_large":
            raise cores.too_large(remote, max_bytes) from error
        if error.code == "file_not_found":
            raise _not_found(f"{remote} is no longer on the target.") from error
        raise
    return replace(kept, core_sha256=digest)


async def fetch_core(
    target: Target, shared: RunnerChannel | None, remote_path: str, local: Path, *, max_bytes: int
) -> str:
    """Fetches a core into an existing folder, and returns its SHA-256. `shared` is the runs' open channel.

    Raises `core_not_found`, `core_too_large` or `copy_failed`.
    """
    partial = local.with_name(f".part-{secrets.token_hex(4)}")
    try:
        try:
            runner = await target.native("runner")
        except WorkbenchError:
            await _copy_plainly(target, remote_path, partial, max_bytes)
        else:
            await _copy_packed(target, shared, runner, remote_path, partial, max_bytes)
        digest = await asyncio.to_thread(sha256_of, partial)
        os.replace(partial, local)
        return digest
    except OSError as error:
        reason = error.strerror or "the transfer stalled"
        raise WorkbenchError("copy_failed", f"Cannot fetch {remote_path}: {reason}.", _TRY_AGAIN) from error
    finally:
        partial.unlink(missing_ok=True)


async def _copy_plainly(target: Target, remote_path: str, local: Path, max_bytes: int) -> None:
    try:
        await (target.elevated or target.transport).get(remote_path, local, max_bytes=max_bytes)
    except WorkbenchError as error:
        if error.code == "file_too_large":
            raise WorkbenchError("core_too_large", error.message, _RAISE_LIMIT) from error
        raise _not_found(error.message) if error.code == "file_not_found" else error from None


async def _copy_packed(
    target: Target, shared: RunnerChannel | None, runner: str, remote_path: str, local: Path, max_bytes: int
) -> None:
    last = None
    if shared:
        limit = min(max_bytes, MAX_SHARED_BYTES)
        async with shared.command("pack", remote_path, str(limit)) as pipe:
            await pipe.answer()
            last = await _unpack(pipe.read, local, limit)
    if last is None or last.name in ("too_large", "error"):
        argv = [runner, "pack", remote_path, str(max_bytes)]
        async with (target.elevated or target.transport).open(argv) as channel:
            async with asyncio.timeout(STALL_TIMEOUT_S):
                await skip_to_greeting(channel.stdout, RunnerFrame("hello", PROTOCOL_VERSION))
            last = await _unpack(lambda: read_frame(channel.stdout), local, max_bytes)
    if last.name == "missing":
        raise _not_found(f"{last.text}.")
    if last.name == "too_large":
        message = f"{remote_path} has {last.number} bytes; the limit is {max_bytes}."
        raise WorkbenchError("core_too_large", message, _RAISE_LIMIT)
    if last.name != "packed":
        raise WorkbenchError("copy_failed", f"Cannot fetch {remote_path}: {last.text}.", _TRY_AGAIN)


async def _unpack(
    read: Callable[[], Awaitable[RunnerFrame | None]], local: Path, max_bytes: int
) -> RunnerFrame:
    """Writes the pieces, and returns the frame that ended them."""
    digest, end = hashlib.sha256(), 0
    with open(local, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        while True:
            frame = await within(read(), STALL_TIMEOUT_S) or RunnerFrame("error", 0, b"it broke off")
            if frame.name != "piece" or not end <= frame.number <= max_bytes - len(frame.data):
                break
            end = frame.number + len(frame.data)
            digest.update(b"%d\n%b" % (frame.number, frame.data))
            file.seek(frame.number)
            file.write(frame.data)
        if frame.name not in ("piece", "packed"):
            return frame
        if frame.data != digest.hexdigest().encode() or not end <= frame.number <= max_bytes:
            problem = b"what arrived does not have the size and SHA-256 of what was sent"
            return RunnerFrame("error", 0, problem)
        file.truncate(frame.number)
    return frame


def _not_found(message: str) -> WorkbenchError:
    hint = "A target keeps the cores of its last 20 runs at most. Run the program again."
    return WorkbenchError("core_not_found", message, hint)
