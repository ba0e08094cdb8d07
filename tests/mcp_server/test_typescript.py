"""The TypeScript SDK's client, and the MCP conformance suite."""

import asyncio
import contextlib
import json
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.support.mcp_clients import COMMAND, http_token
from tests.support.needs import lacking, need

pytestmark = pytest.mark.node
FOLDER = Path(__file__).with_name("typescript")
# The suite's other scenarios expect its own fixture tools, or optional features.
SCENARIOS = (
    "server-initialize",
    "ping",
    "tools-list",
    "resources-list",
    "prompts-list",
    "server-sse-multiple-streams",
    "dns-rebinding-protection",
)


async def node(*arguments, cwd):
    if not (FOLDER / "node_modules").is_dir():
        lacking("the TypeScript SDK is not installed; `make test` installs it")
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        need("node"), *arguments, cwd=cwd, stdout=pipe, stderr=pipe
    )
    out, err = await process.communicate()
    assert process.returncode == 0, (out + err).decode()
    return out.decode()


@pytest.mark.parametrize("transport", ["bridge", "http"])
async def test_results_and_every_tools_errors_pass_the_typescript_client(transport, serve, project):
    (project / "crash.c").write_text("int main(void) { return *(volatile int *)0; }\n")
    server = await serve("--allow", "local", "--http", "0")
    where = {"url": server.url, "token": http_token(project)} if transport == "http" else {"command": COMMAND}
    calls = [{"name": "deploy_and_run", "arguments": {"target": "local", "source": "crash.c"}}]
    job = json.dumps(where | {"cwd": str(project), "calls": calls})
    crashed, *refused = json.loads(await node(FOLDER / "client.js", job, cwd=project))
    assert crashed["crash"]["signal_name"] == "SIGSEGV"
    assert [each["error"]["code"] for each in refused] == ["invalid_argument"] * 32


async def test_a_busy_client_can_use_its_http_connection_again(serve, project):
    server = await serve("--http", "0")
    # Past uvicorn's own 5 s. A blocked client sees neither its idle timer nor a close.
    job = {
        "url": server.url,
        "token": http_token(project),
        "calls": [{"name": "target_list"}],
        "busy_ms": 5500,
    }
    listed, *_ = json.loads(await node(FOLDER / "client.js", json.dumps(job), cwd=project))
    assert listed["ok"]


async def test_the_generic_conformance_scenarios_pass(serve, project, tmp_path):
    server = await serve("--http", "0")
    async with adding_token(server.url, http_token(project)) as url:
        for scenario in SCENARIOS:
            suite = ["--import", FOLDER / "older_node.js", FOLDER / "node_modules/.bin/conformance"]
            report = await node(*suite, "server", "--url", url, "--scenario", scenario, cwd=tmp_path)
            assert " 0 failed" in report and "Passed: 0/" not in report, report


@contextlib.asynccontextmanager
async def adding_token(url, token):
    """The suite has no option for a bearer token, so a relay adds it."""
    port = urlsplit(url).port

    async def copy(reader, writer, change):
        with contextlib.suppress(ConnectionError), contextlib.closing(writer):
            while data := await reader.read(1 << 16):
                writer.write(change(data))

    def to_server(data):
        data = data.replace(b" HTTP/1.1\r\n", f" HTTP/1.1\r\nAuthorization: Bearer {token}\r\n".encode())
        # The suite derives its good Origin from the address that it was given.
        return data.replace(f"127.0.0.1:{relay_port}".encode(), f"127.0.0.1:{port}".encode())

    async def relay(reader, writer):
        from_server, server = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(copy(reader, server, to_server), copy(from_server, writer, bytes))

    async with await asyncio.start_server(relay, "127.0.0.1", 0) as listener:
        relay_port = listener.sockets[0].getsockname()[1]
        yield f"http://127.0.0.1:{relay_port}/mcp"
