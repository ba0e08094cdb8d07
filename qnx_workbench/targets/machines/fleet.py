"""The virtual targets of one workbench."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterable
from dataclasses import replace
from pathlib import Path

from qnx_workbench.host.context import Host
from qnx_workbench.host.tasks import within
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.results.targets import ConsoleText, Destruction, StoppedTarget, ThrowawayBoot
from qnx_workbench.model.streams import CONSOLE
from qnx_workbench.model.targets import Arch, Os, SnapshotAction, SnapshotResult, TargetInfo
from qnx_workbench.platforms.images import ImageRequest
from qnx_workbench.platforms.systems import SYSTEMS
from qnx_workbench.targets.guests import MachineFolder, machine_state, may_pin_first_key, wait_for_exit
from qnx_workbench.targets.machines.console import ConsoleLog, type_at_console
from qnx_workbench.targets.machines.inventory import Inventory
from qnx_workbench.targets.machines.machine import Machine
from qnx_workbench.targets.machines.throwaway import Throwaway
from qnx_workbench.targets.registry import Registry

TRIM_PERIOD_S = 10


class Fleet:
    """Locks a virtual target for each change to it, and tells the screens of the change."""

    def __init__(self, host: Host, registry: Registry) -> None:
        self._host = host
        self._registry = registry
        self.inventory = Inventory(host, registry)
        self._watchers: dict[str, asyncio.Task[None]] = {}
        self._feeders: dict[str, tuple[Path, asyncio.Task[None]]] = {}

    def machine(self, name: str) -> Machine:
        return Machine(self._host, self._registry, name)

    async def create(self, os: Os, request: ImageRequest, boot_timeout_s: float) -> TargetInfo:
        async with self._registry.lock(request.name, exclusive=True, holder="target_create"):
            notes = await self.inventory.create(os, request, boot_timeout_s)
            self._watch(request.name)
            return await self._describe(request.name, notes)

    async def adopt(
        self,
        name: str,
        directory: Path,
        *,
        key: Path | None,
        bridged_port: int,
        user: str | None,
        password: str | None,
        boot_timeout_s: float,
    ) -> TargetInfo:
        """Makes a mkqnximage directory a target. With a `user` or a `password` it also boots and logs in."""
        async with self._registry.lock(name, exclusive=True, holder="target adopt"):
            record = await self.inventory.adopt(name, directory, key, bridged_port, user)
            if user or password:
                try:
                    notes = await self.inventory.log_in(self.machine(name), password, boot_timeout_s)
                finally:
                    self._watch(name)
                return await self._describe(name, notes)
            if record.host_keys or may_pin_first_key(record):
                return await self._describe(name)
        note = "The image has no host keys. --user or QNX_MCP_TRUST_FIRST_USE=1 pins the first one seen."
        return replace(self._registry.info(name), note=note)

    async def start(self, name: str, boot_timeout_s: float) -> TargetInfo:
        # Starting what runs already changes nothing, so it need not wait for that target's runs.
        running = machine_state(self.machine(name).record)[0] == "running"
        if running and (info := await self._registry.status(name)).ssh == "ok":
            return info
        async with self._changing(name, "target_start") as machine:
            notes = await machine.start(boot_timeout_s)
            return await self._describe(name, notes)

    async def stop(self, name: str) -> StoppedTarget:
        async with self._changing(name, "target_stop") as machine:
            was_running = await machine.stop()
        return StoppedTarget(info=self._registry.info(name), was_running=was_running)

    async def destroy(self, name: str) -> Destruction:
        async with self._changing(name, "target_destroy") as machine:
            destruction = await self.inventory.destroy(machine)
        if name in self._feeders:
            self._feeders.pop(name)[1].cancel()
        return destruction

    async def snapshot(self, name: str, action: SnapshotAction, tag: str | None) -> SnapshotResult:
        note = None
        if action != "list":
            async with self._changing(name, f"target_snapshot {action}") as machine:
                act = {"save": machine.save, "restore": machine.restore, "delete": machine.delete}[action]
                tag = await act(tag)
                note = None if action == "delete" else await machine.set_clock()
        saved = await self.machine(name).snapshots.list()
        return SnapshotResult(name=name, action=action, tag=tag, snapshots=saved, note=note)

    async def read_console(self, name: str, cursor: int | None, *, limit: int, wait_s: float) -> ConsoleText:
        self._watch(name)
        return await self.machine(name).console.page(name, cursor, limit=limit, wait_s=wait_s)

    async def follow_console(self, name: str) -> None:
        """Keeps the target's CONSOLE stream fed from now on."""
        console = self.machine(name).console
        path, feeder = self._feeders.get(name, (None, None))
        if path != console.path:
            if feeder:
                feeder.cancel()
            feeder = self._host.tasks.start(console.feed(lambda: self._host.streams.get(CONSOLE, name)))
            self._feeders[name] = (console.path, feeder)
        self._watch(name)

    async def type_at_console(self, name: str, data: bytes) -> None:
        machine = self.machine(name)
        machine.require_own_qemu()
        await type_at_console(machine.folder, data)

    async def boot_once(
        self,
        program: Path,
        *,
        os: Os,
        arch: Arch,
        template: Path | None = None,
        sha256: str | None = None,
        timeout_s: float = 60,
    ) -> ThrowawayBoot:
        """Runs `program`, which must still have `sha256`, in a throwaway guest."""
        boot = Throwaway(self._host, SYSTEMS[os].images, arch, template)
        return await boot.run(program, sha256, timeout_s)

    async def aclose(self) -> None:
        for task in (*self._watchers.values(), *(feeder for _, feeder in self._feeders.values())):
            task.cancel()

    @contextlib.asynccontextmanager
    async def _changing(self, name: str, holder: str) -> AsyncIterator[Machine]:
        self.machine(name)
        async with self._registry.lock(name, exclusive=True, holder=holder):
            if watcher := self._watchers.pop(name, None):
                watcher.cancel()
            try:
                yield self.machine(name)
            finally:
                self._registry.announce(name)
                with contextlib.suppress(WorkbenchError):
                    self._watch(name)

    def _watch(self, name: str) -> None:
        """Tells the screens when the target's QEMU ends, and meanwhile keeps its console's log small."""
        record = self.machine(name).record

        async def watch() -> None:
            while True:
                ConsoleLog(MachineFolder.of(record).console_log).trim()
                with contextlib.suppress(TimeoutError):
                    await within(wait_for_exit(record), TRIM_PERIOD_S)
                    break
            self._registry.announce(name)

        if machine_state(record)[1] and (name not in self._watchers or self._watchers[name].done()):
            self._watchers[name] = self._host.tasks.start(watch())

    async def _describe(self, name: str, notes: Iterable[str] = ()) -> TargetInfo:
        info = await self._registry.status(name)
        return replace(info, note=" ".join(filter(None, [*notes, info.note])) or None)
