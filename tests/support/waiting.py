"""Waiting for conditions."""

import asyncio
import contextlib
import inspect
import time
from pathlib import Path


async def until(condition, timeout_s=60, describe=None):
    """The first true value of `condition`, which may be async."""
    deadline = time.monotonic() + timeout_s
    while True:
        value = condition()
        if inspect.isawaitable(value):
            value = await value
        if value:
            return value
        if time.monotonic() > deadline:
            raise AssertionError(f"not true within {timeout_s} s\n{describe() if describe else condition}")
        await asyncio.sleep(0.02)


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[0] not in b"ZX"
    except (FileNotFoundError, ProcessLookupError):
        return False


def executable_of(pid):
    with contextlib.suppress(OSError):
        return str(Path(f"/proc/{pid}/exe").readlink())
    return None


def processes_naming(text):
    found = []
    for each in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            found += [int(each.name)] * (text.encode() in (each / "cmdline").read_bytes())
    return found
