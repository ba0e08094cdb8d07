import asyncio
import json
import os
import shlex
import stat
import sys
import tomllib
from dataclasses import replace
from pathlib import Path

import httpx2
import mcp
import pytest
from mcp.client.oauth import BearerAuth

from qnx_workbench.cli.commands.serve import until_idle
from qnx_workbench.cli.hosting import host_workbench
from qnx_workbench.cli.main import SUMMARIES, command
from qnx_workbench.host.sockets import socket_path
from qnx_workbench.model.events import RunChanged
from qnx_workbench.session.clients.remote import RemoteClient
from tests.support import scenes
from tests.support.fixtures.processes import workbench_pid
from tests.support.mcp_clients import COMMAND, run_cli, tool
from tests.support.needs import need


async def test_call_is_gated_and_leaves_no_workbench_running(project, ran):
    status, out, _ = await run_cli(project, "call", "build", '{"path": "."}')
    assert (status, json.loads(out)["error"]["code"], ran.exists()) == (1, "target_not_allowed", False)
    status, out, _ = await run_cli(project, "call", "build", "-", "--allow", "local", stdin=b'{"path": "."}')
    assert (status, json.loads(out)["ok"], ran.exists()) == (0, True, True)
    assert workbench_pid(project) is None


async def test_a_call_finds_the_run_that_the_call_before_it_made(project):
    async def call(name, **arguments):
        given = json.dumps({"target": "local", **arguments})
        return json.loads((await run_cli(project, "call", name, given, "--allow", "local"))[1])

    (project / "unit.c").write_text('#include <stdlib.h>\nint main(void) { return getenv("NO_UNIT")[2]; }\n')
    run_id = (await call("deploy_and_run", source="unit.c"))["run_id"]
    for name, selector in [
        ("get_crash", {"run_id": run_id}),
        ("get_crash", {}),
        ("run_poll", {"run_id": run_id}),
    ]:
        assert workbench_pid(project) is None
        result = await call(name, **selector)
        assert (result.get("error"), result["run_id"]) == (None, run_id)
        assert result.get("crash", result)["user_frame"]["line"] == 2


async def test_calls_started_together_all_succeed(project):
    results = await asyncio.gather(
        *(run_cli(project, "call", "target_list", "--allow", "local") for _ in range(4))
    )
    assert [status for status, _, _ in results] == [0] * 4


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["call", "build", "{not json"], "are not JSON"),
        (["call", "biuld"], "Did you mean build?"),
        (["watch"], "No workbench is running"),
        (["replay"], "no past session"),
        ([], "needs a terminal"),
        (["--workspace", "absent"], "does not exist"),
    ],
)
async def test_bad_input_gets_words_and_no_traceback(project, arguments, expected):
    status, out, err = await run_cli(project, *arguments)
    assert status != 0
    assert expected in out + err
    assert "Traceback" not in out + err


@pytest.mark.parametrize("arguments", [["mcp"], ["call", "target_list"], ["serve"]])
async def test_a_configuration_error_reaches_whoever_starts_the_workbench(project, arguments):
    (folder := Path.home() / ".config/qnx-workbench").mkdir(parents=True)
    (folder / "config.toml").write_text("version = 1\nalow = []\n")
    status, out, err = await run_cli(project, *arguments)
    assert status == 1
    assert "config.toml, line 2" in out + err


async def test_one_workbench_holds_a_workspace_on_a_private_socket(serve, project):
    await serve()
    status, _, err = await run_cli(project, "serve")
    assert (status, "already running" in err) == (1, True)
    path = Path(socket_path(str(project)))
    assert (stat.S_IMODE(path.stat().st_mode), stat.S_IMODE(path.parent.stat().st_mode)) == (0o600, 0o700)


async def test_a_module_in_the_workspace_is_never_imported(project):
    for name in ("click", "json", "qnx_workbench"):
        (project / f"{name}.py").write_text("open('imported', 'w')")
    assert (await run_cli(project, "call", "target_list"))[0] == 0
    assert not (project / "imported").exists()


async def test_a_workbench_is_idle_only_with_no_client(project):
    async with host_workbench(str(project), (), None) as hosted:
        client = RemoteClient(str(project), "person")
        await client.connect()
        idle = asyncio.create_task(until_idle(hosted, 0.05))
        await client.call("session_events", {"wait_s": 0.3})
        assert not idle.done()
        await client.aclose()
        await idle


async def test_a_workbench_is_not_idle_until_its_run_ends(project):
    async with host_workbench(str(project), (), None) as hosted:
        publish, run = hosted.workbench.host.publish, scenes.run()
        publish(RunChanged(run))
        idle = asyncio.create_task(until_idle(hosted, 0))
        assert not (await asyncio.wait([idle], timeout=0.05))[0]
        publish(RunChanged(replace(run, state="finished")))
        await idle


async def test_every_command_has_help_and_completes(project):
    status, out, _ = await run_cli(project, "--help")
    assert status == 0
    assert all(name in out for name in ("demo", "mcp", "run", "open", "faults", "selftest"))
    script = 'eval "$("$0" completion bash)"; COMP_WORDS=(qnx-workbench connect cu); COMP_CWORD=2; '
    script += '_qnx_workbench_completion "$0"; echo "${COMPREPLY[@]}"'
    shell = await asyncio.create_subprocess_exec(
        need("bash"), "-c", script, COMMAND, stdout=asyncio.subprocess.PIPE
    )
    assert (await shell.communicate())[0] == b"cursor\n"


@pytest.mark.parametrize("name", SUMMARIES)
def test_the_list_of_commands_says_what_each_says_of_itself(name):
    assert command.get_command(None, name).get_short_help_str(200) == SUMMARIES[name]


async def test_progress_is_printed_as_its_text(project):
    need("gcc")
    _, _, err = await run_cli(project, "selftest", "local", "--build-only")
    assert err.startswith("… ") and "Progress(" not in err


def server_in(client, text):
    if client == "claude":
        return json.loads(shlex.split(text)[-1])
    if client == "codex":
        return tomllib.loads(text)["mcp_servers"]["qnx-workbench"]
    return json.loads(text)["mcpServers" if client == "cursor" else "servers"]["qnx-workbench"]


@pytest.mark.parametrize("client", ["claude", "codex", "cursor", "vscode"])
async def test_the_printed_set_up_starts_a_working_server(client, serve, project):
    await serve("--allow", "local")
    server = server_in(client, (await run_cli(project, "connect", client))[1])
    parameters = mcp.StdioServerParameters(
        command=server["command"], args=server["args"], cwd="/", env=dict(os.environ)
    )
    async with mcp.Client(parameters) as session:
        [local] = (await tool(session, "target_list"))["targets"]
    assert (local["name"], "mac" in local) == ("local", False), "the results are brief"


async def test_the_printed_address_serves_brief_results(serve, project):
    port = httpx2.URL((await serve("--allow", "local", "--http", "0")).url).port
    server = server_in("cursor", (await run_cli(project, "connect", "cursor", "--http", str(port)))[1])
    token = server["headers"]["Authorization"].removeprefix("Bearer ")
    async with mcp.Client(server["url"], auth=BearerAuth(token)) as session:
        [local] = (await tool(session, "target_list"))["targets"]
    assert (local["name"], "mac" in local) == ("local", False)


async def test_the_printed_set_up_works_through_ssh(serve, project, sshd_factory, tmp_path):
    await serve("--allow", "local")
    sshd = sshd_factory(env={"XDG_RUNTIME_DIR": os.environ["XDG_RUNTIME_DIR"]})
    (tmp_path / "known").write_text(f"[{sshd.host}]:{sshd.port} {sshd.public_host_key}\n")
    server = server_in(
        "cursor", (await run_cli(project, "connect", "cursor", "--ssh", f"{sshd.user}@{sshd.host}"))[1]
    )
    login = [
        "-F",
        "none",
        "-p",
        str(sshd.port),
        "-i",
        str(sshd.key),
        "-o",
        f"UserKnownHostsFile={tmp_path}/known",
    ]
    async with mcp.Client(
        mcp.StdioServerParameters(command=need(server["command"]), args=login + server["args"])
    ) as session:
        assert (await tool(session, "target_list"))["targets"][0]["name"] == "local"


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("qnx_workbench.cli.bridge", {"click", "asyncio", "json", "qnx_workbench.model"}),
        ("qnx_workbench.cli.main", {"textual", "mcp", "pydantic", "asyncssh"}),
        ("qnx_workbench.tui.app", {"mcp", "pydantic", "asyncssh", "elftools"}),
        ("qnx_workbench.session.workbench", {"textual", "mcp"}),
    ],
)
async def test_slow_libraries_stay_out_of_quick_paths(module, unwanted):
    script = f"import sys; before = set(sys.modules); import {module}; print(*set(sys.modules) - before)"
    python = await asyncio.create_subprocess_exec(
        sys.executable, "-c", script, stdout=asyncio.subprocess.PIPE
    )
    imported = set((await python.communicate())[0].decode().split())
    assert module in imported
    assert not imported & unwanted
