"""The `target` commands for virtual targets."""

import asyncio
import os
import sys
from typing import Any, get_args

import click

from qnx_workbench.cli.calling import FOR_FIRST_LOGIN, Prompts, call_once, joined
from qnx_workbench.cli.common import echo, finish, finish_as, wants_json, workspace_and_json, workspace_root
from qnx_workbench.cli.target_text import describe_machine, describe_snapshots
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.results.targets import ConsoleText, Destruction, StoppedTarget, ThrowawayBoot
from qnx_workbench.model.streams import CONSOLE
from qnx_workbench.model.targets import Arch, Os, SnapshotAction, SnapshotResult, TargetInfo
from qnx_workbench.model.wire import Json, checked, from_wire, partial_of
from qnx_workbench.platforms.images import plain_text
from qnx_workbench.session.clients.client import Client

timeout_option = click.option(
    "--timeout", "boot_timeout_s", type=float, metavar="SECONDS", help="How long the boot may take."
)


def _call(tool: str, arguments: Json, prompts: Prompts | None = None) -> Json:
    """Does `call_once`. If the call fails, prints the end of the console, so that it precedes the error."""
    try:
        return call_once(tool, arguments, prompts)
    except WorkbenchError as error:
        boot = partial_of(ThrowawayBoot, error)
        if not wants_json() and (text := (error.details or {}).get("console") or (boot and boot.console)):
            echo("\n".join(f"│ {line}" for line in text.splitlines()[-15:]), err=True)
        raise


@click.command()
@click.argument("name")
@click.option("--os", type=click.Choice(get_args(Os)), help="Default: qnx. A Linux guest needs no SDP.")
@click.option("--arch", type=click.Choice(get_args(Arch)), help="Default: x86_64.")
@click.option("--ram", metavar="SIZE", help="Such as 512M. Default: 1G.")
@click.option("--cpus", type=int, help="1 to 4. Default: 2.")
@click.option("--option", "options", multiple=True, metavar="--KEY=VALUE", help="For mkqnximage. Repeatable.")
@timeout_option
@workspace_and_json
def create(options: tuple[str, ...], **given: Any) -> None:
    """Build an image and boot it in QEMU."""
    finish_as(TargetInfo, describe_machine, _call("target_create", given | {"options": options or None}))


@click.command()
@click.argument("name")
@timeout_option
@workspace_and_json
def start(**given: Any) -> None:
    """Boot a virtual target."""
    finish_as(TargetInfo, describe_machine, _call("target_start", given))


@click.command()
@click.argument("name")
@click.argument("directory", type=click.Path(exists=True, file_okay=False, resolve_path=True))
@click.option("--user", help="Boot it, and log in as this user. The SDP's ready-made image has qnxuser.")
@click.option(
    "--key", type=click.Path(exists=True, dir_okay=False, resolve_path=True), help="The login's key."
)
@click.option("--port", type=int, help="Of sshd, while the guest is on a bridge. Default: 22.")
@timeout_option
@workspace_and_json
def adopt(**given: Any) -> None:
    """Make an existing mkqnximage directory a target.

    The login is root. With --user, if the guest takes none of your keys, asks for the password once and
    installs one.
    """
    finish_as(TargetInfo, describe_machine, _call("target_adopt", given, FOR_FIRST_LOGIN))


@click.command()
@click.argument("name")
@workspace_and_json
def stop(name: str) -> None:
    """Power off a virtual target."""
    said = {True: f"{name} is stopped.", False: f"{name} was not running."}
    finish_as(StoppedTarget, lambda info: said[info.was_running], _call("target_stop", {"name": name}))


@click.command()
@click.argument("name")
@click.option("--confirm", metavar="NAME", help="The name again. Asked for when left out.")
@workspace_and_json
def destroy(name: str, confirm: str | None) -> None:
    """Stop a virtual target and delete its image."""
    if confirm is None and sys.stdin.isatty():
        confirm = click.prompt("Its image and snapshots will be lost. Type its name", err=True)
    result = _call("target_destroy", {"name": name, "confirm": confirm or ""})
    finish_as(Destruction, lambda done: done.detail, result)


@click.command()
@click.argument("name")
@click.argument("action", type=click.Choice(get_args(SnapshotAction)))
@click.argument("tag", required=False)
@workspace_and_json
def snapshot(**given: Any) -> None:
    """Save, restore, list or delete a virtual target's snapshots."""
    finish_as(SnapshotResult, describe_snapshots, _call("target_snapshot", given))


@click.command()
@click.argument("name")
@click.option("--attach", is_flag=True, help="Keep printing, and send each line of input. Ctrl+C leaves.")
@workspace_and_json
def console(name: str, attach: bool) -> None:
    """Show a virtual target's serial console."""
    if attach:
        asyncio.run(_attach(name))
    else:
        finish_as(ConsoleText, lambda shown: shown.text, _call("target_console", {"name": name}))


async def _attach(name: str) -> None:
    async with joined(workspace_root()) as client:
        checked(await client.call("target_console", {"name": name, "max_kb": 1}))
        typing = asyncio.create_task(_send_input(client, name))
        cursor = 0
        while True:
            # Once the input has ended, a quiet second ends the command.
            last = typing.done()
            batch = await client.read(CONSOLE, name, cursor, wait_s=1)
            cursor = batch.cursor
            echo(plain_text("".join(batch.items).encode()), nl=False)
            if last and not batch.items:
                return typing.result()


async def _send_input(client: Client, name: str) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    while True:
        try:
            loop.add_reader(0, ready.set)
            await ready.wait()
        except PermissionError:  # A regular file is always ready, and cannot be polled.
            pass
        finally:
            loop.remove_reader(0)
            ready.clear()
        if not (line := os.read(0, 1024)):
            return
        text = line.decode(errors="replace").replace("\n", "\r")
        checked(await client.call("console_type", {"name": name, "text": text}))


@click.command("boot-once")
@click.argument("binary", type=click.Path(exists=True, dir_okay=False, resolve_path=True))
@click.option(
    "--template",
    type=click.Path(exists=True, file_okay=False, resolve_path=True),
    help="A mkqnximage directory to start from. It is not changed.",
)
@click.option("--timeout", "timeout_s", type=float, metavar="SECONDS", help="For the guest. Default: 60.")
@workspace_and_json
def boot_once(**given: Any) -> None:
    """Run one program in a throwaway guest. It has no network. Exits with the program's status."""
    result = _call("boot_once", given)
    boot = from_wire(ThrowawayBoot, result)
    finish(result, boot.output.removesuffix("\n"))
    if boot.exit_code and not wants_json():
        echo(f"The program exited with {boot.exit_code}.", err=True)
        # ksh reports a signal as 256 plus its number.
        sys.exit(min(boot.exit_code, 255))


COMMANDS: tuple[click.Command, ...] = (create, adopt, start, stop, destroy, snapshot, console, boot_once)
