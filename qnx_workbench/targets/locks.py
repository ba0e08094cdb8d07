"""Locks on targets that hold across workbenches. The kernel frees those of a workbench that dies."""

import asyncio
import contextlib
import fcntl
import os
import secrets
import time
from collections.abc import AsyncIterator, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

from qnx_workbench.host.activity import current_activity, report_progress
from qnx_workbench.host.files import make_private_directory
from qnx_workbench.model.errors import WorkbenchError

LOCK_WAIT_S = 120.0
_RETRY_S = 0.05

# What holds a target exclusively may go on to use it, so its inner steps must not wait for it.
_held_exclusively: ContextVar[frozenset[Path]] = ContextVar("held_exclusively", default=frozenset())


@contextlib.asynccontextmanager
async def hold(folder: Path, *, exclusive: bool, holder: str, wait_s: float) -> AsyncIterator[None]:
    """Holds the target whose lock files are in `folder`.

    A waiting exclusive holder keeps nobody out, so a run can still be inspected and stopped meanwhile.
    """
    before = _held_exclusively.get()
    if folder in before:
        yield
        return
    with contextlib.ExitStack() as files:
        files.enter_context(await _acquire(folder, fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH, wait_s))
        # With a full disk the lock still holds; only the holder's name is missing.
        with contextlib.suppress(OSError):
            files.enter_context(_signed(folder, holder))
        if exclusive:
            _held_exclusively.set(before | {folder})
            files.callback(_held_exclusively.set, before)
        yield


def remove(folder: Path) -> None:
    """Removes the lock of a target that is gone, unless somebody holds it."""
    with contextlib.suppress(OSError), (folder / "lock").open("rb") as file:
        if _has_locked(file, fcntl.LOCK_EX):
            (folder / "lock").unlink()
            folder.rmdir()


def _open_locked(folder: Path, mode: int) -> BinaryIO | None:
    try:
        file = (make_private_directory(folder) / "lock").open("ab")
    except (FileNotFoundError, FileExistsError):
        return None  # The folder was removed just now.
    except OSError as error:
        hint = "Free some space, or point QNX_MCP_TARGETS_DIR at a writable directory."
        raise WorkbenchError("config_error", f"Cannot lock {folder}: {error.strerror}.", hint) from error
    if _has_locked(file, mode):
        return file
    file.close()
    return None


def _has_locked(file: BinaryIO, mode: int) -> bool:
    """Tries to lock `file`. That fails too if it was removed meanwhile, as it then keeps nobody out."""
    return _try_lock(file.fileno(), mode) and os.fstat(file.fileno()).st_nlink > 0


async def _acquire(folder: Path, mode: int, wait_s: float) -> BinaryIO:
    deadline = time.monotonic() + wait_s
    announced = False
    while not (file := _open_locked(folder, mode)):
        if time.monotonic() >= deadline:
            holders = _holders(folder)
            message = f"{folder.name} is in use by {', '.join(holders)}."
            hint = "Wait for that to end, or stop it, and try again."
            raise WorkbenchError("target_busy", message, hint, details={"holders": holders})
        if not announced:
            report_progress(f"Waiting for {folder.name}, which is in use by {', '.join(_holders(folder))}")
            announced = True
        await asyncio.sleep(_RETRY_S)
    return file


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextlib.contextmanager
def _signed(folder: Path, holder: str) -> Iterator[None]:
    """Leaves the holder's name in a file, locked so that a dead holder's can be told from a live one's."""
    activity = current_activity.get()
    caller = f"{activity.actor_name}, " if activity else ""
    path = folder / f"{secrets.token_hex(6)}.holder"
    try:
        with path.open("xb", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.write(f"{holder} ({caller}workbench pid {os.getpid()})".encode(errors="replace"))
            yield
    finally:
        path.unlink(missing_ok=True)


def _holders(folder: Path) -> list[str]:
    names, paths = [], []
    with contextlib.suppress(FileNotFoundError):
        paths = list(folder.glob("*.holder"))
    for path in paths:
        with contextlib.suppress(OSError), path.open("rb") as file:
            name = file.read(300).decode(errors="replace")
            if name and _try_lock(file.fileno(), fcntl.LOCK_SH):
                path.unlink()
            elif name:
                names.append(name)
    return sorted(names) or ["another workbench"]
