"""The Python SDK's client, in both protocol eras, over the bridge and over HTTP."""

import asyncio
import json
import signal
import sys

import httpx2
import mcp
import pytest
from mcp.client.oauth import BearerAuth

from qnx_workbench.session.clients.remote import RemoteClient
from tests.contract.promises import ARGUMENTS
from tests.support.fixtures.processes import end_workbench
from tests.support.mcp_clients import bridged, http_token, tool
from tests.support.needs import PROJECT
from tests.support.waiting import is_alive, until

CRASH = "int main(void) { return *(volatile int *)0; }\n"
WAITS = r"""#include <stdio.h>
#include <unistd.h>
int main(int count, char **words) {
    FILE *file = fopen(words[1], "w");
    fprintf(file, "%d\n", getpid());
    fclose(file);
    pause();
}
"""


@pytest.fixture(params=["bridge-legacy", "bridge-auto", "http-legacy", "http-auto"])
async def connect(request, serve, project):
    transport, mode = request.param.split("-")
    server = await serve("--allow", "local", "--http", "0")
    if transport == "bridge":
        return lambda: bridged(project, mode=mode)
    return lambda: mcp.Client(server.url, mode=mode, auth=BearerAuth(http_token(project)))


async def start_waiting_program(client, project):
    (project / "waits.c").write_text(WAITS)
    pid_file = project / "pid"
    task = asyncio.create_task(
        tool(client, "deploy_and_run", target="local", source="waits.c", args=[str(pid_file)], timeout_s=600)
    )
    await until(lambda: pid_file.exists() and pid_file.read_text().endswith("\n"))
    return task, int(pid_file.read_text())


async def test_a_whole_session(connect, project):
    (project / "crash.c").write_text(CRASH)
    async with connect() as client:
        tools = {each.name: each for each in (await client.list_tools()).tools}
        assert tools["logs"].annotations.read_only_hint
        assert tools["deploy_and_run"].annotations.destructive_hint

        progress = []

        async def on_progress(_count, _total, message):
            progress.append(message)

        arguments = {"target": "local", "source": "crash.c"}
        result = (
            await client.call_tool("deploy_and_run", arguments, progress_callback=on_progress)
        ).structured_content
        assert result["crash"]["user_frame"]["line"] == 1
        assert progress

        refused = await tool(client, "logs", target="local", limit="many")
        assert refused["error"]["details"]["errors"][0]["field"] == "limit"

        uris = {str(each.uri) for each in (await client.list_resources()).resources}
        crash = f"qnx-workbench://crashes/{result['run_id']}"
        assert uris == {crash, f"qnx-workbench://runs/{result['run_id']}", "qnx-workbench://logs/local"}
        read = {uri: json.loads((await client.read_resource(uri)).contents[0].text) for uri in uris}
        assert read[crash]["signal_name"] == "SIGSEGV"
        prompt = await client.get_prompt("debug_hang", {"source": "a.c"})
        assert "a.c" in prompt.messages[0].content.text

        task, pid = await start_waiting_program(client, project)
        task.cancel()
        await until(lambda: not is_alive(pid))


async def test_the_default_tools_fit_in_32_kb(project):
    async with bridged(project) as client:
        tools = (await client.list_tools()).tools
    listed = [
        {"name": each.name, "description": each.description, "inputSchema": each.input_schema}
        for each in tools
    ]
    assert {each.name for each in tools} == ARGUMENTS.keys()
    assert len(json.dumps(listed).encode()) <= 32_000


async def test_a_hidden_targets_resources_do_not_exist(serve, project):
    (project / "crash.c").write_text(CRASH)
    await serve()
    person = RemoteClient(str(project), "person")
    await person.connect()
    run_id = (await person.call("deploy_and_run", {"target": "local", "source": "crash.c"}))["run_id"]
    await person.aclose()
    async with bridged(project) as client:
        assert (await client.list_resources()).resources == []
        with pytest.raises(mcp.MCPError, match="no resource"):
            await client.read_resource(f"qnx-workbench://crashes/{run_id}")


@pytest.mark.parametrize("mode", ["legacy", "auto"])
@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=["quits", "is killed"])
async def test_the_bridge_outlives_the_workbench(project, mode, how):
    async with bridged(project, "--allow", "local", mode=mode) as client:
        task, pid = await start_waiting_program(client, project)
        await end_workbench(project, how)
        error = (await task)["error"]
        assert (error["code"], "workbench" in error["message"]) == ("cancelled", True)
        await until(lambda: not is_alive(pid))
        assert (await tool(client, "target_list"))["targets"][0]["name"] == "local"


@pytest.mark.parametrize("transport", ["bridge", "http"])
async def test_a_killed_client_leaves_no_process(transport, serve, project):
    server = await serve("--allow", "local", "--http", "0")
    (project / "waits.c").write_text(WAITS)
    pid_file = project / "pid"
    arguments = {"target": "local", "source": "waits.c", "args": [str(pid_file)], "timeout_s": 600}
    script = ["-m", "tests.mcp_server.calling_client"]
    where = [server.url, http_token(project)] if transport == "http" else [str(project)]
    client = await asyncio.create_subprocess_exec(
        sys.executable, *script, json.dumps(arguments), *where, cwd=PROJECT
    )
    await until(lambda: pid_file.exists() and pid_file.read_text().endswith("\n"))
    client.kill()
    await client.wait()
    await until(lambda: not is_alive(int(pid_file.read_text())))


async def test_http_needs_the_token_and_a_local_host_and_origin(serve, project):
    server = await serve("--http", "0")
    parameters = {
        "protocolVersion": "2025-11-25",
        "capabilities": {},
        "clientInfo": {"name": "t", "version": "1"},
    }
    body = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": parameters}
    good = {"Accept": "application/json, text/event-stream", "Authorization": f"Bearer {http_token(project)}"}
    cases = [
        ({}, 200),
        ({"Authorization": ""}, 401),
        ({"Authorization": "Bearer wrong"}, 401),
        ({"Host": "rebound.example"}, 421),
        ({"Origin": "http://page.example"}, 403),
        ({"Origin": "http://localhost:1"}, 403),
    ]
    async with httpx2.AsyncClient(trust_env=False) as client:
        statuses = [
            (await client.post(server.url, json=body, headers=good | headers)).status_code
            for headers, _ in cases
        ]
    assert statuses == [status for _, status in cases]


async def test_the_first_line_and_an_unknown_tool_both_lead_to_the_main_tool(project):
    """Codex shows a model only the first line of the instructions, until it asks for the tools."""
    async with bridged(project) as client:
        assert "deploy_and_run" in client.instructions.splitlines()[0]
        error = (await tool(client, "deploy_and_rum"))["error"]
    assert (error["code"], error["hint"]) == ("invalid_argument", "Did you mean deploy_and_run?")
