"""Brings a core from its target to the place where the host keeps it."""

import asyncio
from dataclasses import replace
from pathlib import Path

from qnx_workbench.crashes import cores
from qnx_workbench.crashes.kept_cores import KeptCore
from qnx_workbench.host.activity import report_progress
from qnx_workbench.host.files import make_private_directory
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.runs.cores import fetch_core
from qnx_workbench.targets.runner.channel import RunnerChannel
from qnx_workbench.targets.target import Target
from qnx_workbench.targets.transfers import get_file
from qnx_workbench.workflows.crashes.reading import as_copy_failure

DEFAULT_MAX_BYTES = cores.DEFAULT_MAX_CORE_MB << 20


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
            hint = "A target keeps the cores of its last 20 runs at most. Run the program again."
            raise WorkbenchError("core_not_found", f"{remote} is no longer on the target.", hint) from error
        raise
    return replace(kept, core_sha256=digest)
