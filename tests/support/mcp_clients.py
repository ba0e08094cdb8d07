"""Real MCP clients, and the real command."""

import asyncio
import contextlib
import json
import os
import sys
from pathlib import Path

import mcp
from mcp import StdioServerParameters, types
from mcp.client.oauth import BearerAuth

from qnx_workbench.host import claims
from qnx_workbench.host.locations import Locations

COMMAND = str(Path(sys.executable).with_name("qnx-workbench"))


def bridged(workspace, *flags, mode="legacy", name="test-agent", command=COMMAND):
    """An MCP client that starts `qnx-workbench mcp`, as an editor does."""
    server = StdioServerParameters(
        command=command, args=["mcp", *flags], cwd=str(workspace), env=dict(os.environ)
    )
    return mcp.Client(server, mode=mode, client_info=types.Implementation(name=name, version="1"))


def over_http(url, workspace, mode="legacy"):
    return mcp.Client(url, mode=mode, auth=BearerAuth(http_token(workspace)))


@contextlib.asynccontextmanager
async def held_clients():
    """Gives `await enter(client)`. Each client lives in its own task, so it wraps no failure in a group."""
    holders, done = [], asyncio.Event()

    async def enter(client):
        connected = asyncio.get_running_loop().create_future()

        async def hold():
            async with client as entered:
                connected.set_result(entered)
                await done.wait()

        holders.append(holder := asyncio.create_task(hold()))
        await asyncio.wait([connected, holder], return_when=asyncio.FIRST_COMPLETED)
        return holder.result() if holder.done() else connected.result()

    yield enter
    done.set()
    await asyncio.gather(*holders)


async def tool(client, name, /, **arguments):
    result = await client.call_tool(name, arguments)
    assert result.is_error == (not result.structured_content["ok"])
    assert json.loads(result.content[0].text) == result.structured_content
    return result.structured_content


async def start_cli(workspace, *arguments):
    pipe = asyncio.subprocess.PIPE
    return await asyncio.create_subprocess_exec(COMMAND, *arguments, cwd=workspace, stdout=pipe, stderr=pipe)


async def run_cli(workspace, *arguments, stdin=b"", command=COMMAND):
    """Exit status, standard output and standard error."""
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        command, *arguments, cwd=workspace, stdin=pipe, stdout=pipe, stderr=pipe
    )
    out, err = await process.communicate(stdin)
    return process.returncode, out.decode(), err.decode()


def http_token(workspace):
    return claims.http_token(Locations.find(workspace, os.environ))
