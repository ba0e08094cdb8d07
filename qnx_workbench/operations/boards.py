"""Adding a board, by an agent or by the person, and the secrets that only the person gives."""

from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated

from pydantic import Field

from qnx_workbench.model.calls import Plan
from qnx_workbench.model.errors import WorkbenchError, invalid_argument
from qnx_workbench.model.targets import (
    FINGERPRINT_PATTERN,
    USER_PATTERN,
    Arch,
    HostKeys,
    RegisteredTarget,
    TargetInfo,
)
from qnx_workbench.operations.targets import NameArguments, with_level
from qnx_workbench.session.calls.operation import Arguments, Call, Operation, TargetName
from qnx_workbench.targets.addresses import MAX_JUMPS, Destination, check_host, resolve_route
from qnx_workbench.transport.endpoint import Endpoint

Fingerprint = Annotated[str, Field(pattern=FINGERPRINT_PATTERN)]
SecretText = Annotated[str, Field(max_length=1024, pattern=r"^[^\x00\r\n]*$")]
KeyPath = Annotated[str, Field(max_length=4096, pattern=r"^[^\x00\n]+$")]


async def _registered(call: Call, name: str) -> RegisteredTarget:
    return RegisteredTarget(**vars(with_level(call, await call.bench.targets.status(name))))


class RegisterArguments(Arguments):
    name: TargetName
    host: str
    arch: Arch
    user: str = Field("qnxuser", pattern=USER_PATTERN)
    port: int = Field(22, ge=1, le=65535)
    key: str | None = Field(None, description="A private key's absolute path")
    host_key_fingerprint: Fingerprint | None = Field(None, description="Needed; ask the person")


def _check_register(call: Call, arguments: RegisterArguments) -> Endpoint:
    host, key = check_host(arguments.host, "host"), arguments.key
    if key is not None and (not key.startswith("/") or not key.isprintable() or len(key) > 4096):
        raise invalid_argument("key", "is not an absolute path", "Omit it to use the usual keys.")
    allowed = (*call.host.globs("QNX_MCP_SSH_HOSTS"), *call.host.configuration.ssh_hosts)
    if call.by_agent and not any(fnmatchcase(host, glob.lower()) for glob in allowed):
        hint = "Ask the person to run `qnx-workbench target add`, or to list the host in QNX_MCP_SSH_HOSTS."
        raise WorkbenchError("ssh_host_not_allowed", f"Agents may not register {host}.", hint)
    if not arguments.host_key_fingerprint and not call.bench.targets.trusts_first_use:
        hint = (
            "Pass host_key_fingerprint: `ssh-keygen -lf HOST_KEY.pub` prints it on the target. "
            "QNX_MCP_TRUST_FIRST_USE=1 pins whichever key answers first."
        )
        raise WorkbenchError("host_key_missing", f"Nothing proves which machine {host} is.", hint)
    if key is not None and not Path(key).is_file():
        raise WorkbenchError("ssh_key_missing", f"The key {key} does not exist.", "Name a private key.")
    call.bench.targets.refuse_taken(arguments.name)
    pins = tuple(filter(None, [arguments.host_key_fingerprint]))
    return Endpoint(host=host, port=arguments.port, user=arguments.user, key=key, host_keys=pins)


async def _plan_register(call: Call, arguments: RegisterArguments) -> Plan:
    server = _check_register(call, arguments)
    return Plan(
        summary=f"Add {server.address} as {arguments.name}",
        risk="change",
        targets=(arguments.name,),
        adds_target=True,
        facts=(
            ("Address", server.address),
            ("Host key", arguments.host_key_fingerprint or "whichever answers first"),
            ("Logs in with", server.key or "your usual keys and ssh-agent"),
        ),
    )


async def _register(call: Call, arguments: RegisterArguments) -> RegisteredTarget:
    registry = call.bench.targets
    await registry.dialer()
    from qnx_workbench.targets.registration import register

    await register(
        call.host, registry, arguments.name, [_check_register(call, arguments)], arch=arguments.arch
    )
    if not call.may_see(arguments.name):
        # It is a machine that the person has hidden under another name.
        registry.forget(arguments.name)
        hint = "Ask the person to raise its level."
        raise WorkbenchError("target_not_allowed", "Agents may not use that machine.", hint)
    return await _registered(call, arguments.name)


class AddressArguments(Arguments):
    address: str = Field(max_length=400, description="USER@HOST[:PORT], or an alias from ~/.ssh/config")
    key: KeyPath | None = None
    jump: str | None = Field(None, max_length=1600, description="Jump hosts, as for ssh -J")
    passphrase: SecretText | None = None


async def _find_hops(call: Call, arguments: AddressArguments) -> tuple[Endpoint, ...]:
    hops = await resolve_route(call.host, _destination(arguments))
    dialer = await call.bench.targets.dialer()
    if arguments.passphrase:
        await dialer.keyring.unlock(hops, arguments.passphrase)
    return hops


def _destination(arguments: AddressArguments) -> Destination:
    return Destination(address=arguments.address, jump=arguments.jump, key=arguments.key)


async def _plan_fingerprint(call: Call, arguments: AddressArguments) -> Plan:
    # Not `read`, or a watcher could have this machine dial any address.
    return Plan(summary=f"Read the host key of {arguments.address}", risk="change")


async def _fingerprint(call: Call, arguments: AddressArguments) -> HostKeys:
    hops = await _find_hops(call, arguments)
    from qnx_workbench.targets.registration import read_host_keys

    return await read_host_keys(await call.bench.targets.dialer(), hops)


class AddArguments(AddressArguments):
    name: TargetName
    fingerprint: Fingerprint | None = Field(None, description="Needed unless ssh accepts new host keys")
    jump_fingerprints: list[Fingerprint] = Field([], max_length=MAX_JUMPS)
    password: SecretText | None = Field(None, description="Used once, to install a key")


async def _plan_add(call: Call, arguments: AddArguments) -> Plan:
    call.bench.targets.refuse_taken(arguments.name)
    summary = f"Add {arguments.address} as {arguments.name}"
    return Plan(summary=summary, risk="change", targets=(arguments.name,), adds_target=True)


async def _add(call: Call, arguments: AddArguments) -> RegisteredTarget:
    hops, registry = await _find_hops(call, arguments), call.bench.targets
    from qnx_workbench.targets.registration import pin_route, register

    route = await pin_route(await registry.dialer(), hops, arguments.jump_fingerprints, arguments.fingerprint)
    password, added_as = arguments.password or None, _destination(arguments)
    await register(call.host, registry, arguments.name, route, password=password, added_as=added_as)
    return await _registered(call, arguments.name)


class UnlockArguments(NameArguments):
    passphrase: SecretText


async def _plan_unlock(call: Call, arguments: UnlockArguments) -> Plan:
    return Plan(summary=f"Unlock the key of {arguments.name}", risk="change", targets=(arguments.name,))


async def _unlock(call: Call, arguments: UnlockArguments) -> TargetInfo:
    registry = call.bench.targets
    dialer = await registry.dialer()
    from qnx_workbench.targets.following import current_route

    route = await current_route(call.host, registry.record(arguments.name))
    await dialer.keyring.unlock(route, arguments.passphrase)
    return with_level(call, await registry.status(arguments.name))


class SudoArguments(NameArguments):
    enable: bool = True
    password: SecretText | None = Field(None, description="Held in memory, never stored")


async def _plan_sudo(call: Call, arguments: SudoArguments) -> Plan:
    summary = f"Turn sudo {'on' if arguments.enable else 'off'} for {arguments.name}"
    return Plan(summary=summary, risk="change", targets=(arguments.name,))


async def _sudo(call: Call, arguments: SudoArguments) -> TargetInfo:
    registry = call.bench.targets
    async with registry.lock(arguments.name, holder="target_sudo"):
        await registry.use_sudo(arguments.name, enable=arguments.enable, password=arguments.password or None)
    return with_level(call, registry.info(arguments.name))


OPERATIONS = (
    Operation(
        name="target_register",
        title="Register a board",
        description="Add a machine over SSH, pinning its host key. It must be in QNX_MCP_SSH_HOSTS.",
        arguments=RegisterArguments,
        result=RegisteredTarget,
        plan=_plan_register,
        execute=_register,
        annotation="additive",
        target_field="name",
    ),
    Operation(
        name="target_fingerprint",
        title="Show a machine's host key",
        description="Read the host key that an address presents, to confirm it before adding the board.",
        arguments=AddressArguments,
        result=HostKeys,
        plan=_plan_fingerprint,
        execute=_fingerprint,
        annotation="additive",
        for_agents=False,
        target_field=None,
    ),
    Operation(
        name="target_add",
        title="Add a board",
        description="Add a board by its SSH address, with the fingerprint that you confirmed.",
        arguments=AddArguments,
        result=RegisteredTarget,
        plan=_plan_add,
        execute=_add,
        annotation="additive",
        for_agents=False,
        target_field="name",
    ),
    Operation(
        name="target_unlock",
        title="Unlock a board's key",
        description="Give the passphrase of a target's key. The key stays open until the workbench ends.",
        arguments=UnlockArguments,
        result=TargetInfo,
        plan=_plan_unlock,
        execute=_unlock,
        annotation="additive",
        for_agents=False,
        target_field="name",
    ),
    Operation(
        name="target_sudo",
        title="Use sudo on a target",
        description="Turn sudo on or off for inspection, cores and the shim. Programs never get it.",
        arguments=SudoArguments,
        result=TargetInfo,
        plan=_plan_sudo,
        execute=_sudo,
        annotation="additive",
        for_agents=False,
        target_field="name",
    ),
)
