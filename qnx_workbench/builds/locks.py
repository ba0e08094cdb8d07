"""Lets one build at a time work in one place, across tasks and workbenches."""

import asyncio
import fcntl
import hashlib
import itertools
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from qnx_workbench.host.activity import report_progress
from qnx_workbench.host.context import Host
from qnx_workbench.host.files import make_private_directory

_RETRY_S = 0.05


@asynccontextmanager
async def exclusively(host: Host, place: str) -> AsyncIterator[None]:
    """Locks `place`, waiting for as long as the caller's deadline allows. A holder that dies releases it."""
    name = hashlib.sha256(os.fsencode(place)).hexdigest()[:16]
    folder = make_private_directory(host.locations.cache / "build-locks")
    descriptor = os.open(folder / name, os.O_CREAT | os.O_RDWR, 0o600)
    try:
        for attempt in itertools.count():
            with suppress(BlockingIOError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            if not attempt:
                report_progress(f"Waiting for another build of {place}")
            await asyncio.sleep(_RETRY_S)
        yield
    finally:
        os.close(descriptor)
