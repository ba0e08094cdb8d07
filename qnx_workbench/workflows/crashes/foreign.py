"""Cores on a target, whoever started the programs that left them."""

import asyncio
import contextlib
import time
from dataclasses import replace
from pathlib import Path

from qnx_workbench.crashes.cores import read_core
from qnx_workbench.crashes.kept_cores import KeptCore
from qnx_workbench.crashes.listing import RemoteCore, list_cores
from qnx_workbench.crashes.query import CrashQuery
from qnx_workbench.crashes.systems import SYSTEMS
from qnx_workbench.host.removal import discard_tree
from qnx_workbench.model.crashes import CoreEntry, CoreListing
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.targets.target import Target
from qnx_workbench.workflows.capabilities import Capabilities
from qnx_workbench.workflows.crashes import reading as crash

MAX_WATCHED_CORES = 5
MAX_UNASKED_BYTES = 128 * 1024 * 1024
MAX_LISTED_CORES = 50
_PASSING_FAULTS = ("target_down", "ssh_failed", "timeout")


async def look_for_cores(bench: Capabilities, name: str) -> None:
    """One pass. Each of the newest cores is announced once, with its report or the reason for none."""
    target = await bench.targets.connect(name)
    _, found = await cores_on(bench, target)
    for core in reversed(found[:MAX_WATCHED_CORES]):
        event = crash.foreign_event(bench, name, core)
        if not core.is_settled or event.id in bench.crashes.announced:
            continue
        try:
            case = await crash.keep_foreign(bench, target, core, MAX_UNASKED_BYTES, with_runner=False)
            if await _is_of_our_run(bench, case):
                await asyncio.to_thread(discard_tree, case.folder)
            else:
                await crash.read_case(bench, case, CrashQuery(), target, event)
        except WorkbenchError as error:
            if error.code in _PASSING_FAULTS:
                raise
            bench.host.publish(replace(event, problem=error.problem))
        if event.id not in bench.crashes.announced:
            bench.crashes.announced.append(event.id)


async def cores_on(bench: Capabilities, target: Target) -> tuple[tuple[str, ...], list[RemoteCore]]:
    """The folders that were searched, and their cores, newest first."""
    if target.kind == "local":
        # The rest of the host is not the workbench's business.
        workspace = bench.host.workspace
        folders = tuple(map(str, workspace.roots))
        found = await list_cores(target.transport, folders)
        return folders, [core for core in found if workspace.allows(Path(core.path))]
    known = bench.crashes.core_folders
    if target not in known:
        known[target] = await SYSTEMS[target.os].core_folders(target.transport, target.platform)
    return known[target], await list_cores(target.elevated or target.transport, known[target])


async def list_crashes(bench: Capabilities, name: str) -> CoreListing:
    """The cores of runs, those that the host keeps, and those on the target, with repeats grouped."""
    cases = [case for case in await asyncio.to_thread(bench.crashes.cases.all) if case.target == name]
    read = {case.core for case in cases} | {case.run_id for case in cases}
    entries = [_entry_of(case) for case in cases]
    entries += [
        CoreEntry(core_path=run.core_path, program=run.program, at=run.started_at, run_id=run.run_id)
        for run in bench.runs.records()
        if run.target == name and run.core_path and run.run_id not in read
    ]
    searched: tuple[str, ...] = ()
    notes = []
    try:
        searched, found = await cores_on(bench, await bench.targets.connect(name))
        entries += [
            CoreEntry(core_path=core.path, program=None, at=time.time() - core.age_s, size=core.size)
            for core in found
            if crash.foreign_event(bench, name, core).id not in read
        ]
    except WorkbenchError as error:
        notes.append(f"The target was not searched: {error.message}")
    groups: dict[object, CoreEntry] = {}
    for index, entry in enumerate(sorted(entries, key=lambda entry: -entry.at)):
        newest = groups.get(entry.signature or index)
        groups[entry.signature or index] = replace(newest, count=newest.count + 1) if newest else entry
    if len(groups) > MAX_LISTED_CORES:
        notes.append(f"These are the newest {MAX_LISTED_CORES} of {len(groups)}.")
    listed = tuple(groups.values())[:MAX_LISTED_CORES]
    return CoreListing(target=name, cores=listed, searched=searched, note=" ".join(notes) or None)


def _entry_of(case: KeptCore) -> CoreEntry:
    return CoreEntry(
        core_path=case.core_path_target or case.core,
        core_path_local=case.core,
        program=case.program,
        at=case.at,
        run_id=case.run_id,
        summary=case.summary,
        signature=case.signature,
    )


async def _is_of_our_run(bench: Capabilities, case: KeptCore) -> bool:
    """dumper writes the cores of our own runs to the same folder, where they stay if they cannot be moved."""
    with contextlib.suppress(WorkbenchError):
        facts = await asyncio.to_thread(read_core, Path(case.core))
        runs = (run for run in bench.runs.records() if run.target == case.target and run.pid == facts.pid)
        return any(Path(run.remote_path).name == facts.program_name for run in runs)
    return False
