"""Parts of a request card that many tools share."""

import asyncio
import time
from collections.abc import Iterable
from pathlib import Path

from qnx_workbench.host.digests import ApprovedFiles, digest_of
from qnx_workbench.host.workspace import Workspace
from qnx_workbench.session.calls.operation import Call
from qnx_workbench.targets.registry import Registry

Facts = tuple[tuple[str, str], ...]


def target_row(targets: Registry, name: str) -> tuple[str, str]:
    return "Target", f"{name} ({targets.address(name)})"


async def approve_files(call: Call, paths: Iterable[Path]) -> ApprovedFiles | None:
    """Hashes the files behind a card. A call that shows no card gets None, and nothing is read."""
    if not call.shows_card:
        return None
    at_ns = time.time_ns()
    return ApprovedFiles(at_ns, await asyncio.to_thread(lambda: {path: digest_of(path) for path in paths}))


def inputs_of(workspace: Workspace, approved: ApprovedFiles | None) -> dict[str, str]:
    """Returns the digests as a plan's `inputs`."""
    return {workspace.shorten(path): sha256 for path, sha256 in approved.digests.items()} if approved else {}
