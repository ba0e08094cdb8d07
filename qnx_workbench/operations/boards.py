"""The tools that add a board, and that take the secrets which only the person gives."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated

from pydantic import Field

from qnx_workbench.host.context import Host
from qnx_workbench.model.arguments import Arguments
from qnx_workbench.model.calls import Plan
from qnx_workbench.model.errors import WorkbenchError, invalid_argument
from qnx_workbench.model.results.targets import RegisteredTarget, widened
from qnx_workbench.model.targets import FINGERPRINT_PATTERN, USER_PATTERN, Arch, HostKeys, TargetInfo
from qnx_workbench.operations.targets import with_level
from qnx_workbench.session.calls.operation import Call, NamedTarget, Planned, TargetName, operation
from qnx_workbench.session.policy.gate import Gate
from qnx_workbench.targets.addresses import MAX_JUMPS, Destination, check_host, resolve_route
from qnx_workbench.targets.registry import Registry
from qnx_workbench.transport.endpoint import Endpoint

Fingerprint = Annotated[str, Field(pattern=FINGERPRINT_PATTERN)]
SecretText = Annotated[str, Field(max_length=1024, pattern=r"^[^\x00\r\n]*$")]
KeyPath = Annotated[str, Field(max_length=4096, pattern=r"^[^\x00\n]+$")]


class RegisterArguments(NamedTarget):
    host: str
    arch: Arch
    user: str = Field("qnxuser", pattern=USER_PATTERN)
    port: int = Field(22, ge=1, le=65535)
    key: str | None = Field(None, description="A private key's absolute path")
    host_key_fingerprint: Fingerprint | None = Field(None, description="Needed; ask the person")


class AddressArguments(Arguments):
    address: str = Field(max_length=400, description="USER@HOST[:PORT], or an alias from ~/.ssh/config")
    key: KeyPath | None = None
    jump: str | None = Field(None, max_length=1600, description="Jump hosts, as for ssh -J")
    passphrase: SecretText | None = None

    @property
    def destination(self) -> Destination:
        return Destination(address=self.address, jump=self.jump, key=self.key)


class AddArguments(AddressArguments):
    name: TargetName
    fingerprint: Fingerprint | None = Field(None, description="Needed unless ssh accepts new host keys")
    jump_fingerprints: list[Fingerprint] = Field([], max_length=MAX_JUMPS)
    password: SecretText | None = Field(None, description="Used once, to install a key")


class UnlockArguments(NamedTarget):
    passphrase: SecretText


class SudoArguments(NamedTarget):
    enable: bool = True
    password: SecretText | None = Field(None, description="Held in memory, never stored")


@dataclass(frozen=True)
class BoardTools:
    """Adds boards, and takes the passphrases and passwords that they need."""

    host: Host
    targets: Registry
    gate: Gate

    async def plan_register(
        self, call: Call, given: RegisterArguments
    ) -> Planned[tuple[RegisterArguments, Endpoint]]:
        server = self._check_register(call, given)
        return Plan(
            summary=f"Add {server.address} as {given.name}",
            risk="change",
            adds_target=True,
            facts=(
                ("Address", server.address),
                ("Host key", given.host_key_fingerprint or "whichever answers first"),
                ("Logs in with", server.key or "your usual keys and ssh-agent"),
            ),
        ), (given, server)

    @operation("target_register", "Register a board", "additive", plan=plan_register)
    async def register(self, call: Call, resolved: tuple[RegisterArguments, Endpoint]) -> RegisteredTarget:
        """Add a machine over SSH, pinning its host key. It must be in QNX_MCP_SSH_HOSTS."""
        (given, server), registry = resolved, self.targets
        await registry.register(given.name, [server], given.arch, password=None, added_as=None)
        if not self.gate.may_see(call.actor, given.name):
            # It is a machine that the person has hidden under another name.
            registry.forget(given.name)
            hint = "Ask the person to raise its level."
            raise WorkbenchError("target_not_allowed", "Agents may not use that machine.", hint)
        return await self._registered(given.name)

    async def plan_fingerprint(self, call: Call, given: AddressArguments) -> Planned[AddressArguments]:
        # Not `read`, or a watcher could have this machine dial any address.
        return Plan(summary=f"Read the host key of {given.address}", risk="change"), given

    @operation(
        "target_fingerprint", "Show a machine's host key", "additive", plan=plan_fingerprint, for_agents=False
    )
    async def fingerprint(self, call: Call, given: AddressArguments) -> HostKeys:
        """Read the host key that an address presents, to confirm it before adding the board."""
        hops = await self._find_hops(given)
        return await (await self.targets.dialer()).read_host_keys(hops)

    async def plan_add(self, call: Call, given: AddArguments) -> Planned[AddArguments]:
        self.targets.refuse_taken(given.name)
        summary = f"Add {given.address} as {given.name}"
        return Plan(summary=summary, risk="change", adds_target=True), given

    @operation("target_add", "Add a board", "additive", plan=plan_add, for_agents=False)
    async def add(self, call: Call, given: AddArguments) -> RegisteredTarget:
        """Add a board by its SSH address, with the fingerprint that you confirmed."""
        hops, registry = await self._find_hops(given), self.targets
        route = await (await registry.dialer()).pin_route(hops, given.jump_fingerprints, given.fingerprint)
        password, added_as = given.password or None, given.destination
        await registry.register(given.name, route, arch=None, password=password, added_as=added_as)
        return await self._registered(given.name)

    async def plan_unlock(self, call: Call, given: UnlockArguments) -> Planned[UnlockArguments]:
        return Plan(summary=f"Unlock the key of {given.name}", risk="change"), given

    @operation("target_unlock", "Unlock a board's key", "additive", plan=plan_unlock, for_agents=False)
    async def unlock(self, call: Call, given: UnlockArguments) -> TargetInfo:
        """Give the passphrase of a target's key. The key stays open until the workbench ends."""
        registry = self.targets
        dialer = await registry.dialer()
        route = await dialer.current_route(registry.record(given.name))
        await dialer.keyring.unlock(route, given.passphrase)
        return with_level(self.gate, await registry.status(given.name))

    async def plan_sudo(self, call: Call, given: SudoArguments) -> Planned[SudoArguments]:
        summary = f"Turn sudo {'on' if given.enable else 'off'} for {given.name}"
        return Plan(summary=summary, risk="change"), given

    @operation("target_sudo", "Use sudo on a target", "additive", plan=plan_sudo, for_agents=False)
    async def sudo(self, call: Call, given: SudoArguments) -> TargetInfo:
        """Turn sudo on or off for inspection, cores and the shim. Programs never get it."""
        registry = self.targets
        async with registry.lock(given.name, holder="target_sudo"):
            await registry.use_sudo(given.name, enable=given.enable, password=given.password or None)
        return with_level(self.gate, registry.info(given.name))

    def _check_register(self, call: Call, given: RegisterArguments) -> Endpoint:
        host, key = check_host(given.host, "host"), given.key
        if key is not None and (not key.startswith("/") or not key.isprintable() or len(key) > 4096):
            raise invalid_argument("key", "is not an absolute path", "Omit it to use the usual keys.")
        allowed = self.host.configuration.ssh_hosts
        if call.by_agent and not any(fnmatchcase(host, glob.lower()) for glob in allowed):
            hint = (
                "Ask the person to run `qnx-workbench target add`, or to list the host in QNX_MCP_SSH_HOSTS."
            )
            raise WorkbenchError("ssh_host_not_allowed", f"Agents may not register {host}.", hint)
        if not given.host_key_fingerprint and not self.host.configuration.trust_first_use:
            hint = (
                "Pass host_key_fingerprint: `ssh-keygen -lf HOST_KEY.pub` prints it on the target. "
                "QNX_MCP_TRUST_FIRST_USE=1 pins whichever key answers first."
            )
            raise WorkbenchError("host_key_missing", f"Nothing proves which machine {host} is.", hint)
        if key is not None and not Path(key).is_file():
            raise WorkbenchError("ssh_key_missing", f"The key {key} does not exist.", "Name a private key.")
        self.targets.refuse_taken(given.name)
        pins = tuple(filter(None, [given.host_key_fingerprint]))
        return Endpoint(host=host, port=given.port, user=given.user, key=key, host_keys=pins)

    async def _find_hops(self, given: AddressArguments) -> tuple[Endpoint, ...]:
        hops = await resolve_route(self.host, given.destination)
        dialer = await self.targets.dialer()
        if given.passphrase:
            await dialer.keyring.unlock(hops, given.passphrase)
        return hops

    async def _registered(self, name: str) -> RegisteredTarget:
        return widened(with_level(self.gate, await self.targets.status(name)), RegisteredTarget)
