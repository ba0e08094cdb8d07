"""Talks to a running QEMU in its machine protocol, which is one JSON object a line."""

import asyncio
import json
from typing import Any

from qnx_workbench.host.activity import note_command
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.targets.guests import MONITOR_SOCKET, MachineFolder

MAX_REPLY_BYTES = 1024 * 1024


async def execute(folder: MachineFolder, command: str, *, timeout_s: float = 10, **arguments: str) -> Any:
    """Runs a command on a connection of its own, since QEMU serves one client at a time."""
    name = folder.path.name
    try:
        async with asyncio.timeout(timeout_s):
            with folder.socket_address(MONITOR_SOCKET) as address:
                reader, writer = await asyncio.open_unix_connection(address, limit=MAX_REPLY_BYTES)
            try:
                await _exchange(reader, writer, {"execute": "qmp_capabilities"})
                reply = await _exchange(reader, writer, {"execute": command, "arguments": arguments})
            finally:
                writer.close()
    except TimeoutError as error:
        message = f"The QEMU of {name} did not answer in {timeout_s:g} s."
        raise WorkbenchError("timeout", message, "Try again, or stop and start the target.") from error
    except (OSError, ValueError) as error:
        message = f"The QEMU of {name} has gone."
        raise WorkbenchError("target_down", message, "Start it again with target_start.") from error
    if "error" in reply:
        raise _refused(command, reply["error"]["desc"])
    return reply["return"]


async def execute_on_snapshot(folder: MachineFolder, command: str, tag: str, *, timeout_s: float) -> None:
    """Runs `savevm` or `delvm`. They exist only in the human monitor, where any answer is a complaint."""
    note_command("qemu", [command, tag])
    line = {"command-line": f"{command} {tag}"}
    if complaint := await execute(folder, "human-monitor-command", timeout_s=timeout_s, **line):
        raise _refused(command, complaint.strip())


async def _exchange(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, request: object) -> Any:
    writer.write(json.dumps(request).encode() + b"\n")
    while True:
        # The greeting and events come between the answers.
        message = json.loads(await reader.readline())
        if "return" in message or "error" in message:
            return message


def _refused(command: str, reason: str) -> WorkbenchError:
    hint = "Check the free disk space. If that is not it, stop and start the target."
    return WorkbenchError("remote_failed", f"QEMU refused {command}: {reason}", hint)
