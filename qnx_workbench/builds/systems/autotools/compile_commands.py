"""Reads from make's output how each source is compiled, and keeps that for builds that compile only some."""

import asyncio
import json
import re
from pathlib import Path

from qnx_workbench.builds.clangd.commands import read_database
from qnx_workbench.builds.clangd.database import DATABASE
from qnx_workbench.builds.job import Job
from qnx_workbench.builds.systems.make.echoed import echoed_entries
from qnx_workbench.model.builds import CompileCommand

# How Automake finds a source that may lie in the build folder or in the project's.
_SOURCE_FOLDER = re.compile(r"`test -f '[^']*' \|\| echo '([^']*)'`")


async def note_compile_commands(job: Job, folder: Path, *, is_kept: bool) -> None:
    """Gives the job its entries. Only a folder of the workbench's own gets a file of them."""
    earlier = "" if is_kept else job.site.with_host_paths(await job.site.read(folder, DATABASE))
    job.compile_commands = await asyncio.to_thread(_merge, job, folder, earlier)
    if not is_kept and (text := json.dumps(job.compile_commands, indent=1)) != earlier:
        await job.site.write(folder / DATABASE, text)


def _merge(job: Job, folder: Path, earlier: str) -> list[CompileCommand]:
    known = {entry["file"]: entry for entry in read_database(earlier, job.site.toolchain)}
    outputs = (_SOURCE_FOLDER.sub(r"\1", ran.output) for ran in job.commands if ran.argv[0] == "make")
    return list((known | echoed_entries(job, outputs, folder)).values())
