"""Which virtual targets there are."""

import asyncio
import contextlib
import os
from dataclasses import replace
from pathlib import Path

from qnx_workbench.host.activity import report_progress
from qnx_workbench.host.context import Host
from qnx_workbench.host.files import make_private_directory, remove_tree, write_atomically
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.results.targets import Destruction
from qnx_workbench.model.targets import Os
from qnx_workbench.platforms.images import BuildLog, ImageRequest
from qnx_workbench.platforms.systems import SYSTEMS
from qnx_workbench.targets import discovery, guests
from qnx_workbench.targets.guests import MachineFolder
from qnx_workbench.targets.machines import qemu
from qnx_workbench.targets.machines.console import ConsoleLog
from qnx_workbench.targets.machines.machine import Machine
from qnx_workbench.targets.machines.readiness import is_refusal
from qnx_workbench.targets.records import TargetRecord
from qnx_workbench.targets.registry import Registry

LOG_IN_ERRORS = 2000
MAX_FAILURE_LOGS = 20


class Inventory:
    """Creates, adopts and destroys virtual targets. The caller holds the target's lock."""

    def __init__(self, host: Host, registry: Registry) -> None:
        self._host = host
        self._registry = registry

    def image_directory(self, name: str) -> Path:
        return self._host.locations.targets.resolve() / name

    def deletable_directory(self, record: TargetRecord) -> Path | None:
        """Returns the image's directory, if it lies directly inside the targets directory."""
        directory = Path(record.directory or "")
        inside = directory.parent == self._host.locations.targets.resolve() and directory.name[0] != "."
        return directory if inside and not directory.is_symlink() else None

    async def check_request(self, os: Os, request: ImageRequest) -> None:
        """Refuses what cannot be created, with no effects."""
        self._require_free(request.name)
        directory = self.image_directory(request.name)
        if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
            hint = "Choose another name, or move that away."
            raise WorkbenchError("target_exists", f"{directory} exists, and is not empty.", hint)
        await SYSTEMS[os].images.check(self._host, request)
        for tool in (qemu.EMULATORS[request.arch], "qemu-img"):
            qemu.find_tool(self._host, tool)
        qemu.accelerators(self._host, request.arch)
        await asyncio.to_thread((await self._registry.dialer()).keyring.key_for_image)

    async def create(self, os: Os, request: ImageRequest, boot_timeout_s: float) -> tuple[str, ...]:
        """Builds an image and boots it. Returns notes for the person."""
        name = request.name
        await self.check_request(os, request)
        folder, log = await self._fresh_folder(name), BuildLog()
        try:
            with folder.booting():
                notes = await self._build(os, request, folder, log)
                notes += await Machine(self._host, self._registry, name).start(boot_timeout_s)
        except BaseException as error:
            details = await self._abandon(name, folder, log)
            if isinstance(error, OSError):
                message, hint = f"Cannot write the image: {error}.", "Free some disk space."
                raise WorkbenchError("config_error", message, hint, details=details) from error
            if isinstance(error, WorkbenchError):
                error.details = {**(error.details or {}), **details}
                error.hint += f" The log is {details['log_path']}."
            raise
        return notes

    async def adopt(
        self, name: str, directory: Path, key: Path | None, bridged_port: int, user: str | None
    ) -> TargetRecord:
        record = discovery.describe_image(self._host, name, directory, bridged_port=bridged_port)
        known = self._registry.find(name)
        # The same image may be adopted again, after a rebuild or to name its user, its key or its port.
        if known and known.directory == str(directory) and known.os == record.os:
            machine = {**known.machine, **record.machine}
            record = replace(
                record,
                host=known.host,
                port=known.port,
                user=known.user,
                key=known.key,
                sudo=known.sudo,
                machine=machine,
            )
        else:
            self._require_free(name)
            await self._fresh_folder(name)
        if other := self._target_with_image(directory, besides=name):
            raise WorkbenchError("target_exists", f"{directory} is the target {other}.", "Use that name.")
        if key and not key.is_file():
            raise WorkbenchError("ssh_key_missing", f"{key} does not exist.", "Name the login's private key.")
        if user:
            record = replace(record, user=user, machine={**record.machine, guests.PINS_FIRST_KEY: True})
        workspace = str(self._host.workspace.root)
        self._registry.save(replace(record, key=str(key) if key else record.key, workspace=workspace))
        return self._registry.record(name)

    async def log_in(self, machine: Machine, password: str | None, timeout_s: float) -> tuple[str, ...]:
        """Boots an adopted image if it is stopped, and logs in, installing a key if need be. Returns notes.

        After a refusal the guest stays up, for another try.
        """
        registry, dialer = self._registry, await self._registry.dialer()
        try:
            await dialer.keyring.public_key(machine.record.key)
        except WorkbenchError:
            if machine.record.key:
                raise
            key = await asyncio.to_thread(dialer.keyring.create_key, machine.folder.login_key)
            registry.save(replace(machine.record, key=str(key)))
        if password is None:
            return await machine.start(timeout_s)
        try:
            # sshd penalises each refusal, so a guest that is up is asked only once.
            if guests.find_qemu(machine.record):
                await self._raise_if_refused(machine.name)
            return await machine.start(timeout_s)
        except WorkbenchError as error:
            if not is_refusal(error):
                raise
        await dialer.install_key((), machine.record.route[-1], machine.name, password)
        await registry.disconnect(machine.name)
        # The key must be on the disk even if the guest is then powered off.
        await (await registry.connect(machine.name)).transport.run(["sync"])
        return (f"A key was installed for {machine.record.user}.",)

    async def destroy(self, machine: Machine) -> Destruction:
        name, record = machine.name, machine.record
        if directory := self.deletable_directory(record):
            was_running = await machine.power_off()
            await _delete(directory)
            detail = f"Deleted {directory}."
        else:
            was_running = await machine.stop()
            # What it wrote since its first snapshot is in the overlay, and belongs to the image.
            if not machine.snapshots.is_outdated():
                for snapshot in await machine.snapshots.list():
                    await machine.delete(snapshot.tag)
            detail = f"Forgot {name}. {record.directory} stays: it is outside the targets directory."
        await self._forget(name)
        return Destruction(name=name, destroyed=True, was_running=was_running, detail=detail)

    async def _raise_if_refused(self, name: str) -> None:
        try:
            await self._registry.connect(name)
        except WorkbenchError as error:
            if is_refusal(error):
                raise

    def _require_free(self, name: str) -> None:
        if self._registry.find(name):
            hint = "Choose another name. target_start starts that one."
            raise WorkbenchError("target_exists", f"There is a target named {name} already.", hint)

    def _target_with_image(self, directory: Path, *, besides: str) -> str | None:
        for name in self._registry.names():
            with contextlib.suppress(WorkbenchError):
                if name != besides and self._registry.record(name).directory == str(directory):
                    return name
        return None

    async def _fresh_folder(self, name: str) -> MachineFolder:
        folder = MachineFolder.named(self._host.locations.targets, name)
        await _delete(folder.path)
        return folder

    async def _build(
        self, os: Os, request: ImageRequest, folder: MachineFolder, log: BuildLog
    ) -> tuple[str, ...]:
        directory = self.image_directory(request.name)
        keyring = (await self._registry.dialer()).keyring
        key = await asyncio.to_thread(lambda: keyring.key_for_image() or keyring.create_key(folder.login_key))
        record = TargetRecord(
            name=request.name,
            kind="qemu",
            os=os,
            arch=request.arch,
            key=str(key),
            host_key_policy="image",
            workspace=str(self._host.workspace.root),
            directory=str(directory),
            ram=request.ram,
            cpus=request.cpus,
            machine={"folder": str(folder.path)},
        )
        # Saved first, so that target_destroy can clear up after a workbench that was killed here.
        self._registry.save(record)
        report_progress(f"Building the image of {request.name}")
        make_private_directory(directory)
        image = await SYSTEMS[os].images.build(self._host, directory, request, Path(f"{key}.pub"), log)
        self._registry.save(replace(record, host_keys=image.host_keys, mac=image.mac, release=image.release))
        return (*image.notes, *([f"Its login key is {key}."] if key == folder.login_key else []))

    async def _abandon(self, name: str, folder: MachineFolder, log: BuildLog) -> dict[str, str]:
        """Removes all of a failed creation but its log. Returns details for the error."""
        running = self._registry.find(name) and await Machine(self._host, self._registry, name).power_off()
        text = log.text + "".join(ConsoleLog(file).tail() for file in (folder.qemu_log, folder.console_log))
        await _delete(directory := self.image_directory(name))
        await self._forget(name)
        path = self._host.locations.state / "failed-targets" / f"{name}.log"
        with contextlib.suppress(OSError):
            write_atomically(path, text.encode())
            for old in sorted(path.parent.glob("*.log"), key=os.path.getmtime)[:-MAX_FAILURE_LOGS]:
                old.unlink()
        cleanup = f"{'Stopped QEMU and deleted' if running else 'Deleted'} {directory}."
        return {"cleanup": cleanup, "log": log.text[-LOG_IN_ERRORS:], "log_path": str(path)}

    async def _forget(self, name: str) -> None:
        await self._fresh_folder(name)
        discovery.DiscoveredTargets(self._host).hide_image(name)
        self._registry.forget(name)


async def _delete(directory: Path) -> None:
    try:
        await asyncio.to_thread(remove_tree, directory)
    except OSError as error:
        hint = "Unmount what is in it, correct its permissions, or delete it yourself. Then try again."
        message = f"Cannot delete {directory}: {error.strerror or error}."
        raise WorkbenchError("config_error", message, hint) from error
