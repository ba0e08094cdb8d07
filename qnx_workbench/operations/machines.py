"""Tools for virtual targets."""

import asyncio
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

from pydantic import Field

from qnx_workbench.elf.binaries import describe_binary
from qnx_workbench.host.context import Host
from qnx_workbench.model.arguments import Arguments
from qnx_workbench.model.calls import Plan, Risk
from qnx_workbench.model.errors import WorkbenchError, invalid_argument
from qnx_workbench.model.results.targets import (
    TAG_PATTERN,
    ConsoleText,
    Destruction,
    StoppedTarget,
    ThrowawayBoot,
    Typed,
)
from qnx_workbench.model.targets import USER_PATTERN, Arch, Os, SnapshotAction, SnapshotResult, TargetInfo
from qnx_workbench.operations.boards import SecretText
from qnx_workbench.operations.other_workspaces import refuse_with_their_runs
from qnx_workbench.operations.targets import with_level
from qnx_workbench.platforms.images import ImageRequest
from qnx_workbench.platforms.qnx.images.directory import RAM_PATTERN
from qnx_workbench.runs.supervisor import Supervisor
from qnx_workbench.session.calls.operation import Call, NamedTarget, Planned, WaitSeconds, operation
from qnx_workbench.session.policy.gate import Gate
from qnx_workbench.targets.machines.fleet import Fleet
from qnx_workbench.targets.registry import Registry
from qnx_workbench.transport.endpoint import Endpoint

BootTimeout = Annotated[float, Field(gt=0, le=900)]
HostPath = Annotated[str, Field(min_length=1, max_length=4096, pattern=r"^[^\x00]*$")]


class Create(NamedTarget):
    os: Os = "qnx"
    arch: Arch = "x86_64"
    ram: str = Field("1G", pattern=RAM_PATTERN)
    cpus: int = Field(2, ge=1, le=4)
    options: list[str] | None = Field(None, max_length=32, description="For mkqnximage, as --data-size=512")
    boot_timeout_s: BootTimeout = 180

    @property
    def request(self) -> ImageRequest:
        options = tuple(self.options or ())
        return ImageRequest(name=self.name, arch=self.arch, ram=self.ram, cpus=self.cpus, options=options)


class Start(NamedTarget):
    boot_timeout_s: BootTimeout = 120


class Destroy(NamedTarget):
    confirm: str = Field(description="The name again")


class SnapshotArguments(NamedTarget):
    action: SnapshotAction
    tag: str | None = Field(None, pattern=TAG_PATTERN)


class Console(NamedTarget):
    cursor: int | None = Field(None, ge=0)
    wait_s: WaitSeconds = 0
    max_kb: int = Field(16, ge=1, le=1024)


class Type(NamedTarget):
    text: str = Field(min_length=1, max_length=4096)


class Adopt(NamedTarget):
    directory: HostPath
    user: str | None = Field(
        None,
        pattern=USER_PATTERN,
        description="Boot it, and log in as this user: qnxuser on the ready-made image",
    )
    password: SecretText | None = Field(None, description="Used once, to install a key")
    key: HostPath | None = Field(None, description="The login's private key")
    passphrase: SecretText | None = Field(None, description="Of that key")
    port: int = Field(22, ge=1, le=65535, description="Of sshd, while the guest is on a bridge")
    boot_timeout_s: BootTimeout = 180


class BootOnce(Arguments):
    binary: HostPath
    template: HostPath | None = Field(None, description="A mkqnximage directory to start from")
    timeout_s: BootTimeout = 60


@dataclass(frozen=True)
class MachineTools:
    """Creates, starts, saves and destroys virtual targets, and reaches their consoles."""

    host: Host
    targets: Registry
    machines: Fleet
    runs: Supervisor
    gate: Gate

    async def plan_create(self, call: Call, given: Create) -> Planned[Create]:
        if int(given.ram[:-1]) == 0:
            raise invalid_argument("ram", "cannot be 0", "Write a size such as 512M or 1G.")
        await self.machines.inventory.check_request(given.os, given.request)
        facts = (
            ("target", given.name),
            ("machine", f"{given.os} {given.arch}, {given.ram} of memory, {given.cpus} CPUs"),
            ("image", str(self.machines.inventory.image_directory(given.name))),
            *((("options", " ".join(given.options)),) if given.options else ()),
        )
        summary = f"Create and boot {given.name}"
        return Plan(summary=summary, risk="change", adds_target=True, facts=facts), given

    @operation("target_create", "Create a virtual target", "additive", plan=plan_create, slow=True)
    async def create(self, call: Call, given: Create) -> TargetInfo:
        """Build an image and boot it in QEMU until a login works. os=linux needs no QNX SDP."""
        created = await self.machines.create(given.os, given.request, given.boot_timeout_s)
        return with_level(self.gate, created)

    async def plan_start(self, call: Call, given: Start) -> Planned[Start]:
        return self._plan_on(given.name, f"Start {given.name}", "change"), given

    @operation(
        "target_start", "Start a virtual target", "additive", plan=plan_start, idempotent=True, slow=True
    )
    async def start(self, call: Call, given: Start) -> TargetInfo:
        """Boot a virtual target until a login works. A failure says why, from the console."""
        return with_level(self.gate, await self.machines.start(given.name, given.boot_timeout_s))

    async def plan_stop(self, call: Call, given: NamedTarget) -> Planned[NamedTarget]:
        effect = ("effect", "Its programs end, and what is only in its memory is lost")
        return self._plan_on(given.name, f"Stop {given.name}", "change", effect), given

    @operation("target_stop", "Stop a virtual target", "destructive", plan=plan_stop, idempotent=True)
    async def stop(self, call: Call, given: NamedTarget) -> StoppedTarget:
        """Power off a virtual target. Its disk and snapshots stay."""
        stopped = await self.machines.stop(given.name)
        return replace(stopped, info=with_level(self.gate, stopped.info))

    async def plan_destroy(self, call: Call, given: Destroy) -> Planned[Destroy]:
        if given.confirm != given.name:
            raise invalid_argument("confirm", "must equal name", f"To destroy it, pass confirm={given.name}.")
        fleet = self.machines
        deletes = fleet.inventory.deletable_directory(fleet.machine(given.name).record)
        effect = (
            "Deletes the image and its snapshots" if deletes else "Deletes its snapshots; the image stays"
        )
        return self._plan_on(given.name, f"Destroy {given.name}", "destroy", ("effect", effect)), given

    @operation(
        "target_destroy", "Destroy a virtual target", "destructive", plan=plan_destroy, idempotent=True
    )
    async def destroy(self, call: Call, given: Destroy) -> Destruction:
        """Stop a virtual target and delete its image and snapshots."""
        return await self.machines.destroy(given.name)

    async def plan_snapshot(self, call: Call, given: SnapshotArguments) -> Planned[SnapshotArguments]:
        name = given.name
        if given.action == "list":
            return self._plan_on(name, f"List the snapshots of {name}", "read"), given
        if given.action == "save":
            # Each restore would bring them back to life, with output that has been read already.
            if any(run.record.detached for run in self.runs.running_on(name)):
                self.runs.refuse_with_runs(name)
            tag = ("tag", given.tag or "the next free")
            return self._plan_on(name, f"Save a snapshot of {name}", "change", tag), given
        if given.action == "delete" and given.tag is None:
            raise invalid_argument("tag", "is needed to delete a snapshot", "The action `list` shows them.")
        snapshot = await self.machines.machine(name).find_snapshot(given.tag)
        given = given.model_copy(update={"tag": snapshot.tag})  # A later one must not take its place.
        saved = ("saved", time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(snapshot.saved_at)))
        if given.action == "delete":
            return self._plan_on(
                name, f"Delete the snapshot {snapshot.tag} of {name}", "destroy", saved
            ), given
        effect = ("effect", "Everything since then is lost, in memory and on disk")
        return self._plan_on(name, f"Restore {name} to {snapshot.tag}", "destroy", saved, effect), given

    @operation(
        "target_snapshot", "Snapshots of a virtual target", "destructive", plan=plan_snapshot, slow=True
    )
    async def snapshot(self, call: Call, given: SnapshotArguments) -> SnapshotResult:
        """Save or restore a virtual target's memory and disk. Restore defaults to the newest."""
        if given.action == "save":
            await refuse_with_their_runs(self.host, self.targets, given.name)
        return await self.machines.snapshot(given.name, given.action, given.tag)

    async def plan_console(self, call: Call, given: Console) -> Planned[Console]:
        return self._plan_on(given.name, f"Read the console of {given.name}", "read"), given

    @operation("target_console", "Read the serial console", "read_only", plan=plan_console, idempotent=True)
    async def console(self, call: Call, given: Console) -> ConsoleText:
        """A virtual target's serial console, which needs no network: its end, or from a cursor."""
        return await self.machines.read_console(
            given.name, given.cursor, limit=given.max_kb * 1024, wait_s=given.wait_s
        )

    async def plan_type(self, call: Call, given: Type) -> Planned[Type]:
        return self._plan_on(given.name, f"Type at the console of {given.name}", "change"), given

    @operation(
        "console_type",
        "Type at the serial console",
        "destructive",
        plan=plan_type,
        for_agents=False,
        in_timeline=False,
    )
    async def type_keys(self, call: Call, given: Type) -> Typed:
        """Send keys to a virtual target's serial console. A carriage return is Enter."""
        data = given.text.encode(errors="replace")
        await self.machines.type_at_console(given.name, data)
        return Typed(name=given.name, bytes=len(data))

    async def plan_adopt(self, call: Call, given: Adopt) -> Planned[Adopt]:
        facts = (("target", given.name), ("image", str(self._persons_path(given.directory))))
        return Plan(summary=f"Adopt {given.name}", risk="change", adds_target=True, facts=facts), given

    @operation(
        "target_adopt",
        "Adopt a mkqnximage directory",
        "additive",
        plan=plan_adopt,
        slow=True,
        for_agents=False,
    )
    async def adopt(self, call: Call, given: Adopt) -> TargetInfo:
        """Make an existing mkqnximage directory a target, running or not."""
        key = self._persons_path(given.key) if given.key else None
        directory = self._persons_path(given.directory)
        if given.passphrase:
            stored = self.targets.find(given.name)
            keyring = (await self.targets.dialer()).keyring
            path = str(key) if key else stored.key if stored else None
            await keyring.unlock([Endpoint(host=given.name, user="", key=path)], given.passphrase)
        return await self.machines.adopt(
            given.name,
            directory,
            key=key,
            bridged_port=given.port,
            user=given.user,
            password=given.password or None,
            boot_timeout_s=given.boot_timeout_s,
        )

    async def plan_boot_once(self, call: Call, given: BootOnce) -> Planned[BootOnce]:
        binary = self._persons_path(given.binary)
        if not binary.is_file():
            raise WorkbenchError("file_not_found", f"{binary} is not a file.", "Name a built program.")
        return Plan(
            summary=f"Boot a throwaway guest to run {binary.name}",
            risk="change",
            builds=True,
            facts=(("program", str(binary)), *((("template", given.template),) if given.template else ())),
        ), given

    @operation(
        "boot_once",
        "Run a program in a throwaway guest",
        "additive",
        plan=plan_boot_once,
        slow=True,
        for_agents=False,
    )
    async def boot_once(self, call: Call, given: BootOnce) -> ThrowawayBoot:
        """Put one program in an image, boot it with no network, and read its output and status."""
        binary = self._persons_path(given.binary)
        artifact = await asyncio.to_thread(describe_binary, binary)
        if artifact.arch is None:
            message = f"{binary} is for neither x86_64 nor aarch64."
            raise WorkbenchError("arch_mismatch", message, "Build it for one of them.")
        # A static program names no loader, and then a template is what says QNX.
        is_qnx = bool(given.template) if artifact.qnx is None else artifact.qnx
        return await self.machines.boot_once(
            binary,
            os="qnx" if is_qnx else "linux",
            arch=artifact.arch,
            template=self._persons_path(given.template) if given.template else None,
            timeout_s=given.timeout_s,
        )

    def _plan_on(self, name: str, summary: str, risk: Risk, *facts: tuple[str, str]) -> Plan:
        directory = self.machines.machine(name).record.directory or ""
        rows = (("target", name), ("image", directory), *facts)
        return Plan(summary=summary, risk=risk, facts=rows)

    def _persons_path(self, path: str) -> Path:
        """Resolves a path outside the workspace too, since images live anywhere and only the person asks."""
        return (self.host.workspace.root / Path(path).expanduser()).resolve()
