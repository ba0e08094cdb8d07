"""One virtual target's QEMU."""

import asyncio
import contextlib
import time
from dataclasses import astuple, replace
from pathlib import Path

from qnx_workbench.host.activity import report_progress
from qnx_workbench.host.commands import run_command
from qnx_workbench.host.configuration import ACCELERATOR_VARIABLE
from qnx_workbench.host.context import Host
from qnx_workbench.model.errors import WorkbenchError, invalid_argument
from qnx_workbench.model.targets import Snapshot
from qnx_workbench.platforms.qnx.images.directory import CONSOLE_FILE
from qnx_workbench.platforms.systems import SYSTEMS
from qnx_workbench.targets.guests import MachineFolder, end_qemu, find_qemu, stopped, with_image_keys
from qnx_workbench.targets.machines import qemu, qmp
from qnx_workbench.targets.machines.console import ConsoleLog
from qnx_workbench.targets.machines.qemu import Processor, hardware_of
from qnx_workbench.targets.machines.readiness import BootFailure, Readiness
from qnx_workbench.targets.machines.snapshots import MAX_SNAPSHOTS, SnapshotFile
from qnx_workbench.targets.records import TargetRecord
from qnx_workbench.targets.registry import Registry

SYNC_TIMEOUT_S = 5
RESUME_TIMEOUT_S = 120
CLOCK_TOLERANCE_S = 2


class Machine:
    """Starts and stops a virtual target, and saves and restores it. The caller holds its lock."""

    def __init__(self, host: Host, registry: Registry, name: str) -> None:
        self._host = host
        self._registry = registry
        self.name = name
        if self.record.kind != "qemu":
            hint = "This is for virtual targets. target_unregister removes a board."
            raise WorkbenchError("target_kind_unsupported", f"{name} is not a virtual target.", hint)
        self.folder = MachineFolder.of(self.record)
        self.snapshots = SnapshotFile(host, self.record)

    @property
    def record(self) -> TargetRecord:
        return self._registry.record(self.name)

    @property
    def console(self) -> ConsoleLog:
        running = find_qemu(record := self.record)
        foreign = running and not running.ours
        return ConsoleLog(Path(record.directory or "") / CONSOLE_FILE if foreign else self.folder.console_log)

    async def start(self, timeout_s: float) -> tuple[str, ...]:
        """Boots the guest, and returns notes. One that fails is left running, so its console can be used."""
        if find_qemu(self.record):
            await Readiness(self._registry, self.record, self.console, since=None, kvm=False).wait(timeout_s)
            return ()
        record = self._bootable()
        assert record.arch
        with self.folder.booting():
            overlay, notes = await self.snapshots.prepare_for_boot()
            processors = await qemu.choose_processors(self._host, record.arch, hardware_of(record))
            # What failed before is not tried again.
            if (known := record.machine.get("processor")) and Processor(*known) in processors:
                processors = processors[processors.index(Processor(*known)) :]
            for processor in processors:
                try:
                    await self._boot(processor, overlay, timeout_s)
                    break
                except BootFailure as failure:
                    if not failure.blames_cpu or processor == processors[-1]:
                        raise
                    notes += (f"KVM with -cpu {processor.cpu} was given up: {failure.message}",)
                    await end_qemu(self.record)
        # Emulation counts as a finding only when KVM was tried, and not when it was merely unavailable.
        self._remember("processor", astuple(processor) if len(processors) > 1 else known)
        return notes

    async def stop(self) -> bool:
        """Flushes the guest's disk and powers it off. Returns False if it was not running."""
        record = self.record
        if find_qemu(record) and hardware_of(record).disk:
            with contextlib.suppress(WorkbenchError, TimeoutError):
                async with asyncio.timeout(SYNC_TIMEOUT_S):
                    await (await self._registry.connect(self.name)).transport.run(["sync"])
        was_running = await self.power_off()
        await self.snapshots.merge_if_empty()
        return was_running

    async def power_off(self) -> bool:
        await self._registry.disconnect(self.name)
        was_running = await end_qemu(self.record)
        await self._registry.disconnect(self.name)
        return was_running

    def require_own_qemu(self) -> None:
        if not (running := find_qemu(self.record)):
            raise stopped(self.name)
        if not running.ours:
            message = f"{self.name} was started by mkqnximage, whose QEMU takes no commands from here."
            raise WorkbenchError("unsupported", message, "Stop it, and start it with target_start.")

    async def save(self, tag: str | None) -> str:
        self.require_own_qemu()
        taken = [snapshot.tag for snapshot in await self.snapshots.list()]
        tag = tag or next(
            free for number in range(len(taken) + 1, 99) if (free := f"snapshot-{number}") not in taken
        )
        if tag in taken:
            message = f"{self.name} has a snapshot named {tag} already."
            raise WorkbenchError("file_exists", message, "Delete that one first, or choose another tag.")
        if len(taken) >= MAX_SNAPSHOTS:
            raise invalid_argument("tag", f"{self.name} has {MAX_SNAPSHOTS} snapshots", "Delete one first.")
        # A board such as `pc` means another machine in each release of QEMU, so the exact one is kept.
        board = await qmp.execute(self.folder, "qom-get", path="/machine", property="type")
        _, accelerator, cpu = self.record.machine["running_on"]
        earlier = self.record.machine.get("saved_on", {})
        saved_on = {kept: earlier[kept] for kept in taken if kept in earlier}
        self._remember("saved_on", saved_on | {tag: (board.removesuffix("-machine"), accelerator, cpu)})
        await self._registry.disconnect(self.name)
        report_progress(f"Saving {tag}")
        await self.snapshots.save(tag)
        return tag

    async def find_snapshot(self, tag: str | None) -> Snapshot:
        """Returns the snapshot with `tag`, or with no tag the newest."""
        saved = await self.snapshots.list()
        if matching := [snapshot for snapshot in saved if tag in (None, snapshot.tag)]:
            return matching[-1]
        hint = f"It has {', '.join(snapshot.tag for snapshot in saved)}." if saved else "Save one first."
        message = f"{self.name} has no snapshot{f' {tag}' if tag else ''}."
        raise WorkbenchError("file_not_found", message, hint)

    async def delete(self, tag: str | None) -> str:
        tag = (await self.find_snapshot(tag)).tag
        if running := find_qemu(self.record):
            self.require_own_qemu()
        await self.snapshots.delete(tag, running=bool(running))
        return tag

    async def restore(self, tag: str | None) -> str:
        """Restores a snapshot in a new QEMU. Loading it in place would hang other workbenches' links."""
        tag = (await self.find_snapshot(tag)).tag
        if find_qemu(self.record):
            self.require_own_qemu()
        record = self._bootable()
        if self.snapshots.is_outdated():
            message = f"The disk of {self.name} has changed since {tag} was saved."
            raise WorkbenchError("unsupported", message, "Start the target, and save a new snapshot.")
        processor = Processor(*record.machine.get("saved_on", {}).get(tag) or record.machine["running_on"])
        if record.arch and processor.accelerator not in (*qemu.accelerators(self._host, record.arch), "tcg"):
            hint = f"Make /dev/kvm usable, and leave {ACCELERATOR_VARIABLE} unset."
            raise WorkbenchError("unsupported", f"{tag} was saved under KVM, and loads only there.", hint)
        with self.folder.booting():
            await self.power_off()
            await self._boot(processor, self.folder.snapshots, RESUME_TIMEOUT_S, tag)
        return tag

    async def set_clock(self) -> str | None:
        """Sets the guest's clock to the host's. Returns a note if it cannot."""
        target = await self._registry.connect(self.name)

        async def is_right() -> bool:
            earliest = time.time() - CLOCK_TOLERANCE_S
            said = (await target.transport.run(["date", "+%s"])).text.strip()
            return said.isdecimal() and earliest <= int(said) <= time.time() + CLOCK_TOLERANCE_S

        if target.uid != 0 and not target.elevated:
            note = f"Only root can set the guest's clock. See `qnx-workbench target sudo {self.name}`."
            return None if await is_right() else note
        commands = SYSTEMS[self.record.os].images.clock_commands
        for attempt in range(len(commands(0))):
            if await is_right():
                return None
            await (target.elevated or target.transport).run(commands(time.time())[attempt])
        return None if await is_right() else "The guest's clock could not be set: use `date` on its console."

    def _remember(self, key: str, value: object) -> None:
        record = self.record
        self._registry.save(replace(record, machine={**record.machine, key: value}))

    def _bootable(self) -> TargetRecord:
        record = self.record
        hardware = hardware_of(record)
        for path in filter(None, (hardware.kernel, hardware.initrd, hardware.disk)):
            if not path.is_file():
                hint = (
                    "Rebuild the image with `mkqnximage --clean`, or destroy the target and create it again."
                )
                raise WorkbenchError("file_not_found", f"The image of {self.name} lacks {path}.", hint)
        return record

    async def _boot(
        self, processor: Processor, overlay: Path | None, timeout_s: float, tag: str | None = None
    ) -> None:
        since, kvm = None if tag else self.console.end, processor.accelerator == "kvm"
        report_progress(f"Booting {self.name} ({'KVM' if kvm else 'emulated'})")
        try:
            await self._launch(processor, overlay, tag)
        except BootFailure as failure:
            # Another program took the port after it was chosen.
            if "host forwarding rule" not in failure.message:
                raise
            await self._launch(processor, overlay, tag)
        await Readiness(self._registry, self.record, self.console, since=since, kvm=kvm).wait(timeout_s)

    async def _launch(self, processor: Processor, overlay: Path | None, tag: str | None) -> None:
        record = self.record
        assert record.arch and record.ram and record.cpus
        port = qemu.choose_port(record.machine.get("forwarded_port"))
        hardware, ram, cpus = hardware_of(record), record.ram, record.cpus
        argv = [
            qemu.find_tool(self._host, qemu.EMULATORS[record.arch]),
            *qemu.machine_arguments(
                hardware, processor, ram=ram, cpus=cpus, ssh_port=port, mac=record.mac, overlay=overlay
            ),
            *(["-loadvm", tag] if tag else []),
            *qemu.daemon_arguments(self.folder),
        ]
        machine = {**record.machine, "forwarded_port": port, "running_on": astuple(processor)}
        self._registry.save(with_image_keys(replace(record, host=qemu.LOOPBACK, port=port, machine=machine)))
        self.console.trim()
        self.folder.qemu_log.unlink(missing_ok=True)
        result = await run_command(
            argv, timeout_s=qemu.QEMU_TIMEOUT_S, cwd=self.folder.path, env=self._host.environment
        )
        if not result.ok:
            said = result.complaint or ConsoleLog(self.folder.qemu_log).tail(limit=500).strip() or "no answer"
            locked = '"write" lock' in said
            hint = (
                "Another QEMU has the disk: end it." if locked else "Check `ram`, and `qnx-workbench doctor`."
            )
            failure = BootFailure("target_down", f"QEMU did not start {self.name}: {said}", hint)
            failure.blames_cpu = not locked
            raise failure
