"""`qnx-workbench target`: adding, listing and removing targets, as the person."""

import asyncio
import os
from typing import Any

import click

from qnx_workbench.cli import calling
from qnx_workbench.cli.calling import call_once, call_tool, joined, read_answer
from qnx_workbench.cli.commands.target_machines import COMMANDS
from qnx_workbench.cli.common import echo, finish, finish_as, workspace_and_json, workspace_root
from qnx_workbench.cli.target_text import describe_host_key, describe_target, tabulate_targets
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.results.targets import UnregisteredTarget
from qnx_workbench.model.targets import ActionResult, HostKey, HostKeys, TargetInfo, TargetList
from qnx_workbench.model.wire import Json, from_wire
from qnx_workbench.targets.records import check_name, name_taken


@click.group("target", commands=COMMANDS)
def command() -> None:
    """Add, list and remove boards and virtual targets."""


def _agrees(question: str) -> bool:
    return read_answer(f"{question} [y/N]").strip().lower() in ("y", "yes")


def _confirm_host_key(key: HostKey) -> str:
    echo(describe_host_key(key), err=True)
    if not _agrees("Trust this key?"):
        hint = "Answer y once you have compared it, or pass it with --fingerprint."
        raise WorkbenchError("host_key_missing", f"The host key of {key.address} was not confirmed.", hint)
    return key.fingerprint


def _fingerprint_to_pin(key: HostKey) -> str | None:
    """Returns the key to insist on, or None for a new host that ssh would trust on first use."""
    if not key.trusted_by_ssh:
        return _confirm_host_key(key)
    known = key.known_hosts == "matches"
    reason = "Your known_hosts vouches for it" if known else "Your SSH configuration accepts new host keys"
    echo(f"{key.address} presents the host key {key.fingerprint}. {reason}.", err=True)
    return key.fingerprint if known else None


@command.command()
@click.argument("name")
@click.argument("address", required=False)
@click.option(
    "--fingerprint", metavar="SHA256:...", help="The host key to insist on, so that nothing is asked."
)
@click.option("--key", "-i", metavar="FILE", help="The private key. Default: those that ssh would try.")
@click.option("--jump", "-J", metavar="HOSTS", help="Jump hosts, as for ssh -J.")
@click.option("--port", "-p", type=click.IntRange(1, 65535), metavar="PORT", help="The same as ADDRESS:PORT.")
@workspace_and_json
def add(name: str, address: str | None, fingerprint: str | None, port: int | None, **arguments: Any) -> None:
    """Add a board. ADDRESS is USER@HOST[:PORT], or an alias from ~/.ssh/config. Default: NAME.

    Shows its host key for you to confirm, unless ssh trusts it. If it takes none of your keys, asks for the
    password once and installs one.
    """
    check_name(name)
    address = address or name
    arguments["address"] = f"{address}:{port}" if port else address
    arguments["key"] = os.path.abspath(os.path.expanduser(key)) if (key := arguments["key"]) else None

    async def confirm_and_add() -> Json:
        async with joined(workspace_root()) as client:
            listing = await client.call_for(TargetList, "target_list", {})
            if any(info.name == name for info in listing.targets):
                raise name_taken(name)
            if not (pinned := fingerprint):
                shown = await call_tool(client, "target_fingerprint", arguments, calling.FOR_PASSPHRASE)
                seen = from_wire(HostKeys, shown)
                arguments["jump_fingerprints"] = [
                    hop.fingerprint if hop.trusted_by_ssh else _confirm_host_key(hop) for hop in seen.jumps
                ]
                pinned = _fingerprint_to_pin(seen)
            arguments.update(fingerprint=pinned, name=name)
            return await call_tool(client, "target_add", arguments, calling.FOR_FIRST_LOGIN)

    result = asyncio.run(confirm_and_add())
    added = f"Added. `qnx-workbench selftest {name}` tries everything on it."
    if "passphrase" in arguments:
        added += "\nThe passphrase is not stored. Give the key to ssh-add, so that it is not needed again."
    finish_as(TargetInfo, lambda info: f"{describe_target(info)}\n{added}", result)


@command.command("list")
@workspace_and_json
def list_targets() -> None:
    """List the targets, without contacting them."""
    finish_as(TargetList, tabulate_targets, call_once("target_list", {}))


@command.command()
@click.argument("name")
@workspace_and_json
def status(name: str) -> None:
    """Probe a target's link and system."""
    finish_as(TargetInfo, describe_target, call_once("target_status", {"name": name}))


@command.command()
@click.argument("name")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@workspace_and_json
def remove(name: str, yes: bool) -> None:
    """Forget a board and its host keys. The machine is not touched."""
    if not yes and not _agrees(f"Forget {name}?"):
        raise WorkbenchError("cancelled", f"{name} was kept.", "Answer y, or pass --yes.")
    result = call_once("target_unregister", {"name": name, "confirm": name})
    finish_as(UnregisteredTarget, lambda done: done.detail, result)


@command.command()
@click.argument("name")
@click.option("--off", is_flag=True, help="Stop using sudo, and forget its password.")
@workspace_and_json
def sudo(name: str, off: bool) -> None:
    """Use sudo for inspection, cores and the shim.

    A password is held in the running workbench's memory, and never stored: start the workbench first.
    """
    arguments = {"name": name, "enable": not off}
    result = call_once("target_sudo", arguments, {**calling.FOR_PASSPHRASE, "password": "Password for sudo"})
    said = f"sudo is {'off' if off else 'on'} for {name}."
    if "password" in arguments:
        said += " The password lasts while this workspace's workbench runs; if none does, it is gone now."
    finish(result, said)


@command.command()
@click.argument("name")
@workspace_and_json
def unlock(name: str) -> None:
    """Give the running workbench the passphrase of a target's key."""
    arguments = {"name": name, "passphrase": read_answer("Passphrase", secret=True)}
    finish_as(TargetInfo, describe_target, call_once("target_unlock", arguments))


@command.command()
@click.argument("name")
@click.argument("action")
@workspace_and_json
def action(name: str, action: str) -> None:
    """Run a fixed command that config.toml names for a target."""
    result = call_once("target_action", {"name": name, "action": action})
    finish_as(ActionResult, lambda done: f"{done.stdout}{done.stderr}".rstrip() or "Done.", result)
