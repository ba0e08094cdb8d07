"""Finds and reads the cores on a target, whoever started the programs that left them."""

import asyncio
import contextlib
import os
import posixpath
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from weakref import WeakKeyDictionary

from qnx_workbench.crashes.cores import read_core, too_large
from qnx_workbench.crashes.kept_cores import KeptCore
from qnx_workbench.crashes.listing import RemoteCore, list_cores
from qnx_workbench.crashes.query import CrashQuery
from qnx_workbench.host.context import Host
from qnx_workbench.host.files import discard_tree
from qnx_workbench.model.crashes import CoreEntry, CoreListing
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.events import CrashDetected
from qnx_workbench.runs.supervisor import Supervisor
from qnx_workbench.targets.registry import Registry
from qnx_workbench.targets.target import Target
from qnx_workbench.workflows.crashes.fetching import fetch_kept
from qnx_workbench.workflows.crashes.reading import CoreReader

MAX_ANNOUNCED_CORES = 5
MAX_UNASKED_BYTES = 128 * 1024 * 1024
MAX_LISTED_CORES = 50
_PASSING_FAULTS = ("target_down", "ssh_failed", "timeout")


@dataclass(frozen=True)
class ForeignCores:
    """Finds, fetches and announces the cores that lie on a target and belong to none of our runs."""

    host: Host
    targets: Registry
    runs: Supervisor
    reader: CoreReader
    _folders: WeakKeyDictionary[Target, tuple[str, ...]] = field(default_factory=WeakKeyDictionary)

    async def announce_new(self, name: str) -> None:
        """Announces each of a target's newest cores once, with its report or the reason for none."""
        target = await self.targets.connect(name)
        _, found = await self.cores_on(target)
        for core in reversed(found[:MAX_ANNOUNCED_CORES]):
            event = self.event_of(name, core)
            if not core.is_settled or event.id in self.reader.announced:
                continue
            try:
                kept = await self.keep(target, core, MAX_UNASKED_BYTES, with_runner=False)
                if await self._is_of_our_run(kept):
                    await asyncio.to_thread(discard_tree, kept.folder)
                else:
                    await self.reader.read(kept, CrashQuery(), target, event)
            except WorkbenchError as error:
                if error.code in _PASSING_FAULTS:
                    raise
                self.host.publish(replace(event, problem=error.problem))
            if event.id not in self.reader.announced:
                self.reader.announced.append(event.id)

    async def cores_on(self, target: Target) -> tuple[tuple[str, ...], list[RemoteCore]]:
        """Returns the folders that were searched, and their cores, newest first."""
        if target.kind == "local":
            # The rest of the host is not the workbench's business.
            workspace = self.host.workspace
            folders = tuple(map(str, workspace.roots))
            found = await list_cores(target.transport, folders)
            return folders, [core for core in found if workspace.allows(Path(core.path))]
        known = self._folders
        if target not in known:
            known[target] = await target.system.find_core_folders(target.transport, target.platform)
        return known[target], await list_cores(target.elevated or target.transport, known[target])

    async def list_crashes(self, name: str) -> CoreListing:
        """Lists the cores of runs, of the host and on the target, with repeats grouped."""
        all_kept = [kept for kept in await asyncio.to_thread(self.reader.kept.all) if kept.target == name]
        read = {kept.core for kept in all_kept} | {kept.run_id for kept in all_kept}
        entries = [_entry_of(kept) for kept in all_kept]
        entries += [
            CoreEntry(core_path=run.core_path, program=run.program, at=run.started_at, run_id=run.run_id)
            for run in self.runs.records()
            if run.target == name and run.core_path and run.run_id not in read
        ]
        searched: tuple[str, ...] = ()
        notes = []
        try:
            searched, found = await self.cores_on(await self.targets.connect(name))
            entries += [
                CoreEntry(core_path=core.path, program=None, at=time.time() - core.age_s, size=core.size)
                for core in found
                if self.event_of(name, core).id not in read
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

    async def keep(
        self, target: Target, core: RemoteCore, max_bytes: int, *, with_runner: bool = True
    ) -> KeptCore:
        """Keeps a core that no run of ours left. It is fetched unless the host has it."""
        folder = self._folder_of(target.name, core)
        stored = await asyncio.to_thread(self.reader.kept.load, folder)
        if stored and os.path.isfile(stored.core):
            return stored
        if core.size > max_bytes:
            raise too_large(core.path, max_bytes)
        kept = KeptCore(
            folder=str(folder),
            core=str(folder / "core"),
            at=time.time() - max(core.age_s, 0),
            target=target.name,
            core_path_target=core.path,
        )
        # A core belongs to its program's user.
        target = replace(target, transport=target.elevated or target.transport)
        return await fetch_kept(target, None, kept, max_bytes, with_runner=with_runner)

    def event_of(self, target: str, core: RemoteCore) -> CrashDetected:
        kept_at, at = self._folder_of(target, core) / "core", time.time() - max(core.age_s, 0)
        return CrashDetected(str(kept_at), at, target, posixpath.basename(core.path))

    def _folder_of(self, target: str, core: RemoteCore) -> Path:
        """Returns where a core is kept. dumper reuses names, so the path alone does not identify it."""
        return self.reader.kept.folder_for(target, core.path, core.size, core.modified)

    async def _is_of_our_run(self, kept: KeptCore) -> bool:
        """Returns whether one of our runs left it. One that cannot be moved stays in dumper's folder."""
        with contextlib.suppress(WorkbenchError):
            facts = await asyncio.to_thread(read_core, Path(kept.core))
            runs = (run for run in self.runs.records() if run.target == kept.target and run.pid == facts.pid)
            return any(Path(run.remote_path).name == facts.program_name for run in runs)
        return False


def _entry_of(kept: KeptCore) -> CoreEntry:
    return CoreEntry(
        core_path=kept.core_path_target or kept.core,
        core_path_local=kept.core,
        program=kept.program,
        at=kept.at,
        run_id=kept.run_id,
        summary=kept.summary,
        signature=kept.signature,
    )
