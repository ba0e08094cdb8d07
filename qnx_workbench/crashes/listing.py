"""The cores that lie on a target, found with its stock shell and `stat`."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.transport.protocol import Transport

MAX_LISTING_BYTES = 256 * 1024
_SETTLED_AFTER_S = 2

# dumper's names, then the kernel's usual ones.
_LIST = r"""
date +%s
for folder in "$@"; do
  case $folder in "~"*) folder=$HOME${folder#"~"};; esac
  for file in "$folder"/*.core "$folder"/*.core.gz "$folder"/core "$folder"/core[.-]*[0-9]; do
    if [ -f "$file" ]; then stat -L -c '%s %Y %n' "$file"; fi
  done
done
"""
_STAT = """date +%s; if [ -f "$1" ]; then stat -L -c '%s %Y %n' "$1"; fi"""
_ROW = re.compile(rb"^(\d+) (\d+) (/.*)$", re.M)


@dataclass(frozen=True, slots=True, kw_only=True)
class RemoteCore:
    path: str
    size: int
    modified: int
    age_s: int
    """Its age by the target's own clock, which may be far from the host's."""

    @property
    def is_settled(self) -> bool:
        """Whether its writer has most likely finished."""
        return abs(self.age_s) >= _SETTLED_AFTER_S


async def list_cores(transport: Transport, folders: Sequence[str]) -> list[RemoteCore]:
    """Lists the cores in these folders of the target, the newest first."""
    return sorted(set(await _run(transport, _LIST, folders)), key=lambda core: (core.age_s, core.path))


async def find_core(transport: Transport, path: str) -> RemoteCore:
    for core in await _run(transport, _STAT, [path]):
        if core.path == path:
            return core
    hint = "get_crash with list=true shows the target's cores."
    raise WorkbenchError("core_not_found", f"There is no file {path} that this login can see.", hint)


async def _run(transport: Transport, script: str, arguments: Sequence[str]) -> list[RemoteCore]:
    result = await transport.run(["sh", "-c", script, "sh", *arguments], max_output=MAX_LISTING_BYTES)
    clock = re.search(rb"^\d+$", result.stdout, re.M)
    if clock is None or result.exit_code == 127:
        hint = (
            "The target needs sh, date and stat. Copy the core with file_get, and use `qnx-workbench open`."
        )
        raise WorkbenchError("remote_failed", f"Cannot look for cores: {result.complaint}", hint)
    return [
        RemoteCore(path=os.fsdecode(path), size=int(size), modified=int(at), age_s=int(clock[0]) - int(at))
        for size, at, path in _ROW.findall(result.stdout.rpartition(b"\n")[0])
    ]
