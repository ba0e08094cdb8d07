"""`qnx-workbench target`: adding, listing and removing targets, as the person."""

import asyncio
import os
import sys
from collections.abc import Callable
from typing import Any

import click

from qnx_workbench.cli.commands.target_machines import COMMANDS, render_machine, report, timeout_option
from qnx_workbench.cli.common import (
    as_person,
    call_showing_progress,
    echo,
    finish,
    json_option,
    workspace_option,
)
from qnx_workbench.cli.target_text import describe_host_key, describe_target, tabulate_targets
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.text import sanitise
from qnx_workbench.model.wire import Json
from qnx_workbench.session.clients.client import Client
from qnx_workbench.targets.records import check_name, name_taken

MAX_PROMPTS = 4

name_argument = click.argument("name")


@click.group("target")
def command() -> None:
    """Add, list and remove boards and virtual targets."""


for each in COMMANDS:
    command.add_command(each)


def _read_answer(question: str, *, secret: bool = False) -> str | None:
    """None when there is nobody to ask. A script may pipe the answers in, one a line."""
    if sys.stdin.isatty():
        answer: str = click.prompt(sanitise(question), "", hide_input=secret, show_default=False, err=True)
        return answer
    line = sys.stdin.readline()
    # A script cannot know whether a host key will be asked about, so its yes may be left over.
    while secret and line.strip().lower() in ("y", "yes"):
        line = sys.stdin.readline()
    return line.rstrip("\r\n") if line else None


def _agrees(question: str) -> bool:
    return (_read_answer(f"{question} [y/N]") or "").strip().lower() in ("y", "yes")


async def _call_asking(
    client: Client, tool: str, arguments: dict[str, Any], password_for: str | None
) -> Json:
    """Calls again with each passphrase or password that the tool turns out to need."""
    questions = {"passphrase": "Passphrase", "password": password_for}
    result = await call_showing_progress(client, tool, arguments)
    for _ in range(MAX_PROMPTS):
        error = result.get("error", {})
        needs = (error.get("details") or {}).get("needs", "")
        if not (question := questions.get(needs)):
            break
        echo(error["message"], err=True)
        if not (secret := _read_answer(question, secret=True)):
            break
        arguments[needs] = secret
        result = await call_showing_progress(client, tool, arguments)
    return result


def _perform(
    workspace: str | None, as_json: bool, render: Callable[[Json], str], tool: str, **arguments: Any
) -> None:
    async def perform() -> Json:
        async with as_person(workspace) as client:
            return await call_showing_progress(client, tool, arguments)

    finish(asyncio.run(perform()), as_json, render)


def _confirm_host_key(key: Json) -> str:
    echo(describe_host_key(key), err=True)
    if not _agrees("Trust this key?"):
        hint = "Answer y once you have compared it, or pass it with --fingerprint."
        raise WorkbenchError("host_key_missing", f"The host key of {key['address']} was not confirmed.", hint)
    return str(key["fingerprint"])


def _fingerprint_to_pin(key: Json) -> str | None:
    """None for a new host that ssh is set to accept, which is then recorded as trusted on first use."""
    if not key["trusted_by_ssh"]:
        return _confirm_host_key(key)
    known = key["known_hosts"] == "matches"
    reason = "Your known_hosts vouches for it" if known else "Your SSH configuration accepts new host keys"
    echo(f"{key['address']} presents the host key {key['fingerprint']}. {reason}.", err=True)
    return str(key["fingerprint"]) if known else None


@command.command()
@name_argument
@click.argument("address", required=False)
@click.option(
    "--fingerprint", metavar="SHA256:...", help="The host key to insist on, so that nothing is asked."
)
@click.option("--key", "-i", metavar="FILE", help="The private key. Default: those that ssh would try.")
@click.option("--jump", "-J", metavar="HOSTS", help="Jump hosts, as for ssh -J.")
@click.option("--port", "-p", type=click.IntRange(1, 65535), metavar="PORT", help="The same as ADDRESS:PORT.")
@workspace_option
@json_option
def add(
    name: str,
    address: str | None,
    fingerprint: str | None,
    key: str | None,
    jump: str | None,
    port: int | None,
    workspace: str | None,
    as_json: bool,
) -> None:
    """Add a board. ADDRESS is USER@HOST[:PORT], or an alias from ~/.ssh/config. Default: NAME.

    Shows its host key for you to confirm, unless ssh trusts it. If it takes none of your keys, asks for the
    password once and installs one.
    """
    check_name(name)
    address = address or name
    arguments: dict[str, Any] = {"address": f"{address}:{port}" if port else address, "jump": jump}
    arguments["key"] = os.path.abspath(os.path.expanduser(key)) if key else None

    async def perform() -> Json:
        async with as_person(workspace) as client:
            taken = [each["name"] for each in (await client.call("target_list", {})).get("targets", ())]
            if name in taken:
                raise name_taken(name)
            confirmed: dict[str, Any] = {"fingerprint": fingerprint}
            if not fingerprint:
                seen = await _call_asking(client, "target_fingerprint", arguments, None)
                if not seen["ok"]:
                    return seen
                confirmed["jump_fingerprints"] = [
                    hop["fingerprint"] if hop["trusted_by_ssh"] else _confirm_host_key(hop)
                    for hop in seen["jumps"]
                ]
                confirmed["fingerprint"] = _fingerprint_to_pin(seen)
            arguments.update(confirmed, name=name)
            return await _call_asking(client, "target_add", arguments, "Password, used once to install a key")

    def render(info: Json) -> str:
        lines = [describe_target(info), f"Added. `qnx-workbench selftest {name}` tries everything on it."]
        if "passphrase" in arguments:
            lines.append(
                "The passphrase is not stored. Give the key to ssh-add, so that it is not needed again."
            )
        return "\n".join(lines)

    finish(asyncio.run(perform()), as_json, render)


@command.command("list")
@workspace_option
@json_option
def list_targets(workspace: str | None, as_json: bool) -> None:
    """List the targets, without contacting them."""
    _perform(workspace, as_json, tabulate_targets, "target_list")


@command.command()
@name_argument
@workspace_option
@json_option
def status(name: str, workspace: str | None, as_json: bool) -> None:
    """Probe a target's link and system."""
    _perform(workspace, as_json, describe_target, "target_status", name=name)


@command.command()
@name_argument
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@workspace_option
@json_option
def remove(name: str, yes: bool, workspace: str | None, as_json: bool) -> None:
    """Forget a board and its host keys. The machine is not touched."""
    if not yes and not _agrees(f"Forget {name}?"):
        raise WorkbenchError("cancelled", f"{name} was kept.", "Answer y, or pass --yes.")
    _perform(
        workspace, as_json, lambda done: str(done["detail"]), "target_unregister", name=name, confirm=name
    )


@command.command()
@name_argument
@click.option("--off", is_flag=True, help="Stop using sudo, and forget its password.")
@workspace_option
@json_option
def sudo(name: str, off: bool, workspace: str | None, as_json: bool) -> None:
    """Use sudo for inspection, cores and the shim.

    A password is held in the running workbench's memory, and never stored: start the workbench first.
    """
    arguments = {"name": name, "enable": not off}

    async def perform() -> Json:
        async with as_person(workspace) as client:
            return await _call_asking(client, "target_sudo", arguments, "Password for sudo")

    def render(_: Json) -> str:
        said = f"sudo is {'off' if off else 'on'} for {name}."
        if "password" in arguments:
            said += " The password lasts while this workspace's workbench runs; if none does, it is gone now."
        return said

    finish(asyncio.run(perform()), as_json, render)


@command.command()
@name_argument
@workspace_option
@json_option
def unlock(name: str, workspace: str | None, as_json: bool) -> None:
    """Give the running workbench the passphrase of a target's key."""
    passphrase = _read_answer("Passphrase", secret=True) or ""
    _perform(workspace, as_json, describe_target, "target_unlock", name=name, passphrase=passphrase)


@command.command()
@name_argument
@click.argument("action")
@workspace_option
@json_option
def action(name: str, action: str, workspace: str | None, as_json: bool) -> None:
    """Run a fixed command that config.toml names for a target."""

    def render(done: Json) -> str:
        return f"{done['stdout']}{done['stderr']}".rstrip() or "Done."

    _perform(workspace, as_json, render, "target_action", name=name, action=action)


@command.command()
@name_argument
@click.argument("directory", type=click.Path(exists=True, file_okay=False, resolve_path=True))
@click.option("--user", help="Boot it, and log in as this user. The SDP's ready-made image has qnxuser.")
@click.option(
    "--key", type=click.Path(exists=True, dir_okay=False, resolve_path=True), help="The login's key."
)
@click.option("--port", type=int, help="Of sshd, while the guest is on a bridge. Default: 22.")
@timeout_option
@workspace_option
@json_option
def adopt(workspace: str | None, as_json: bool, **given: Any) -> None:
    """Make an existing mkqnximage directory a target.

    The login is root. With --user, if the guest takes none of your keys, asks for the password once and
    installs one.
    """
    arguments = {name: value for name, value in given.items() if value is not None}

    async def perform() -> Json:
        async with as_person(workspace) as client:
            return await _call_asking(
                client, "target_adopt", arguments, "Password, used once to install a key"
            )

    report(asyncio.run(perform()), as_json, render_machine)
