"""Finds in a binary on the host the source lines that a sanitizer could not print."""

import asyncio
from collections.abc import Collection, Sequence
from pathlib import Path

from qnx_workbench.crashes.sanitizers.frames import Build
from qnx_workbench.crashes.sanitizers.reports import as_reports
from qnx_workbench.crashes.sanitizers.text import PrintedReport
from qnx_workbench.debugger.binutils import SourcePlace, places_at
from qnx_workbench.elf.binaries import describe_binary
from qnx_workbench.host.context import Host
from qnx_workbench.model.sanitizers import SanitizerReport

MAX_LOOKED_UP_ADDRESSES = 4096


async def look_up(
    host: Host, binary: Path, names: Collection[str], build_id: str | None, printed: Sequence[PrintedReport]
) -> dict[tuple[str, int], list[SourcePlace]]:
    """Finds the places of frames that have no line and lie in `binary`, which the target knew by `names`."""

    def wanted() -> list[tuple[str, int]]:
        frames = (frame for report in printed for stack in report.stacks for frame in stack.frames)
        keys = (
            (frame.module, frame.offset)
            for frame in frames
            if frame.module and frame.offset is not None and not frame.line
            if frame.module.rpartition("/")[2] in names and frame.build_id in (None, build_id)
        )
        return list(dict.fromkeys(keys))[:MAX_LOOKED_UP_ADDRESSES]

    keys = await asyncio.to_thread(wanted)
    found = await places_at(host, binary, {offset for _, offset in keys})
    return {(module, offset): found[offset] for module, offset in keys if offset in found}


async def explain_saved_reports(
    host: Host, printed: Sequence[PrintedReport], binary: Path | None
) -> tuple[SanitizerReport, ...]:
    """Explains reports from a file, whose binary is known only if the user names it."""
    places = {}
    if binary:
        build_id = (await asyncio.to_thread(describe_binary, binary)).build_id
        places = await look_up(host, binary, [binary.name], build_id, printed)
    return await asyncio.to_thread(as_reports, printed, Build(places=places, folders=host.workspace.roots))
