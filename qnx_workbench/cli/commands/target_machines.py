"""The `target` commands for virtual targets."""

import asyncio
import os
import sys
import time
from collections.abc import Callable
from typing import Any, get_args

import click

from qnx_workbench.cli.common import (
    as_person,
    call_showing_progress,
    echo,
    finish,
    json_option,
    workspace_option,
)
from qnx_workbench.model.machines import SnapshotAction
from qnx_workbench.model.streams import CONSOLE
from qnx_workbench.model.targets import Arch, Os
from qnx_workbench.model.wire import Json, error_of
from qnx_workbench.session.clients.client import Client

timeout_option = click.option(
    "--timeout", "boot_timeout_s", type=float, metavar="SECONDS", help="How long the boot may take."
)


def _call(
    tool: str, render: Callable[[Json], str | None], workspace: str | None, as_json: bool, **arguments: Any
) -> Json:
    async def call() -> Json:
        async with as_person(workspace) as client:
            given = {name: value for name, value in arguments.items() if value is not None}
            return await call_showing_progress(client, tool, given)

    return report(asyncio.run(call()), as_json, render)


def report(result: Json, as_json: bool, render: Callable[[Json], str | None]) -> Json:
    """Prints the result, or the error under the end of the console."""
    details = result.get("error", {}).get("details") or {}
    if not as_json and (console := details.get("console") or (result.get("error") and result.get("console"))):
        echo("\n".join(f"│ {line}" for line in console.splitlines()[-15:]), err=True)
    finish(result, as_json, render)
    return result


def render_machine(info: Json) -> str:
    line = (
        f"{info['name']} is {info['state']}: {info['os']} {info['arch']}, {info['ram']}, {info['cpus']} CPUs"
    )
    if info.get("ssh") == "ok":
        line += f", at {info['login_user']}@{info['host']}:{info['port']}"
    problem = info["ssh"]["message"] if isinstance(info.get("ssh"), dict) else None
    return "\n".join(filter(None, [f"{line}.", problem, info.get("note")]))


@click.command()
@click.argument("name")
@click.option("--os", type=click.Choice(get_args(Os)), help="Default: qnx. A Linux guest needs no SDP.")
@click.option("--arch", type=click.Choice(get_args(Arch)), help="Default: x86_64.")
@click.option("--ram", metavar="SIZE", help="Such as 512M. Default: 1G.")
@click.option("--cpus", type=int, help="1 to 4. Default: 2.")
@click.option("--option", "options", multiple=True, metavar="--KEY=VALUE", help="For mkqnximage. Repeatable.")
@timeout_option
@workspace_option
@json_option
def create(options: tuple[str, ...], **given: Any) -> None:
    """Build an image and boot it in QEMU."""
    _call("target_create", render_machine, options=list(options) or None, **given)


@click.command()
@click.argument("name")
@timeout_option
@workspace_option
@json_option
def start(**given: Any) -> None:
    """Boot a virtual target."""
    _call("target_start", render_machine, **given)


@click.command()
@click.argument("name")
@workspace_option
@json_option
def stop(**given: Any) -> None:
    """Power off a virtual target."""

    def render(result: Json) -> str:
        return f"{result['name']} {'is stopped' if result['was_running'] else 'was not running'}."

    _call("target_stop", render, **given)


@click.command()
@click.argument("name")
@click.option("--confirm", metavar="NAME", help="The name again. Asked for when left out.")
@workspace_option
@json_option
def destroy(name: str, confirm: str | None, **given: Any) -> None:
    """Stop a virtual target and delete its image."""
    if confirm is None and sys.stdin.isatty():
        confirm = click.prompt("Its image and snapshots will be lost. Type its name", err=True)
    _call("target_destroy", lambda result: result["detail"], name=name, confirm=confirm or "", **given)


def _render_snapshots(result: Json) -> str:
    done = {"save": "Saved", "restore": "Restored", "delete": "Deleted"}.get(result["action"])
    if done:
        return f"{done} {result['tag']}. {result.get('note', '')}".strip()
    rows = (
        f"{time.strftime('%Y-%m-%d %H:%M:%S', time.localtime(each['saved_at']))}"
        f"  {each['size'] // 2**20:5} MiB  {each['tag']}"
        for each in result["snapshots"]
    )
    return "\n".join(rows) or f"{result['name']} has no snapshots."


@click.command()
@click.argument("name")
@click.argument("action", type=click.Choice(get_args(SnapshotAction)))
@click.argument("tag", required=False)
@workspace_option
@json_option
def snapshot(**given: Any) -> None:
    """Save, restore, list or delete a virtual target's snapshots."""
    _call("target_snapshot", _render_snapshots, **given)


@click.command()
@click.argument("name")
@click.option("--attach", is_flag=True, help="Keep printing, and send each line of input. Ctrl+C leaves.")
@workspace_option
@json_option
def console(name: str, attach: bool, workspace: str | None, as_json: bool) -> None:
    """Show a virtual target's serial console."""
    if attach:
        asyncio.run(_attach(workspace, name))
    else:
        _call("target_console", lambda result: result["text"], workspace, as_json, name=name)


async def _attach(workspace: str | None, name: str) -> None:
    from qnx_workbench.platforms.images import plain_text

    async with as_person(workspace) as client:
        await _require(client, "target_console", name=name, max_kb=1)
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
        await _require(
            client, "console_type", name=name, text=line.decode(errors="replace").replace("\n", "\r")
        )


async def _require(client: Client, tool: str, **arguments: Any) -> None:
    if not (result := await client.call(tool, arguments))["ok"]:
        raise error_of(result)


@click.command("boot-once")
@click.argument("binary", type=click.Path(exists=True, dir_okay=False, resolve_path=True))
@click.option(
    "--template",
    type=click.Path(exists=True, file_okay=False, resolve_path=True),
    help="A mkqnximage directory to start from. It is not changed.",
)
@click.option("--timeout", "timeout_s", type=float, metavar="SECONDS", help="For the guest. Default: 60.")
@workspace_option
@json_option
def boot_once(**given: Any) -> None:
    """Run one program in a throwaway guest. It has no network. Exits with the program's status."""
    status = _call("boot_once", lambda result: result["output"].removesuffix("\n"), **given)["exit_code"]
    if status and not given["as_json"]:
        echo(f"The program exited with {status}.", err=True)
        # ksh reports a signal as 256 plus its number.
        sys.exit(min(status, 255))


COMMANDS: tuple[click.Command, ...] = (create, start, stop, destroy, snapshot, console, boot_once)
