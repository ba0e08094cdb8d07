"""Walks the table of operations, through every front end, under every condition that must stop a change."""

import asyncio
import contextlib
import shutil
from dataclasses import replace

import mcp
import pytest
from mcp.client.oauth import BearerAuth

from qnx_workbench.cli.hosting import host_workbench
from qnx_workbench.model.controls import Approve, Deny, SetLevel, SetPaused
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.session.clients.local import LocalClient
from qnx_workbench.session.clients.remote import RemoteClient
from qnx_workbench.targets.records import TargetRecord
from tests.support.mcp_clients import bridged, http_token, tool
from tests.support.sshd import make_key

LOCAL, BOARD, VM = {"target": "local"}, {"target": "board"}, {"name": "vm"}
RUN = LOCAL | {"source": "wait.c"}
# Written by hand, so that an operation which calls itself a read when it is not is caught.
READS = {
    *(
        "environment_check",
        "target_list",
        "target_status",
        "target_console",
        "processes",
        "logs",
        "file_list",
    ),
    *("get_crash", "run_poll", "operation", "ask_human", "session_events"),
}


def changes(run_id):
    """A call that would work, for each way in which a tool changes something."""
    return [
        ("build", {"path": "wait.c"}),
        ("deploy_and_run", RUN),
        ("deploy_and_run", LOCAL | {"binary": "true"}),
        ("deploy_and_run", RUN | {"background": True}),
        ("run_start", RUN),
        ("run_stop", LOCAL | {"run_id": run_id}),
        ("debug", LOCAL | {"run_id": run_id, "action": "attach"}),
        ("diagnose", LOCAL | {"stacks": True, "name": "wait"}),
        ("faults", LOCAL | {"action": "start", "path": "/dev/zero"}),
        ("fault_sweep", RUN | {"path": "/dev/zero"}),
        ("run_tests", BOARD | {"source": "wait.c"}),
        ("file_put", BOARD | {"local_path": "wait.c", "remote_path": "/tmp/copy"}),
        ("file_get", BOARD | {"remote_path": "/tmp/copy", "local_path": "copy"}),
        ("process_stop", BOARD | {"pid": 4242}),
        ("target_action", {"name": "board", "action": "restart"}),
        (
            "target_register",
            {
                "name": "new",
                "host": "127.0.0.1",
                "arch": "x86_64",
                "host_key_fingerprint": "SHA256:" + "A" * 43,
            },
        ),
        ("target_unregister", {"name": "board", "confirm": "board"}),
        ("target_create", {"name": "new", "os": "linux"}),
        ("target_start", VM),
        ("target_stop", VM),
        ("target_destroy", VM | {"confirm": "vm"}),
        ("target_snapshot", VM | {"action": "save"}),
    ]


@pytest.fixture
async def stage(project, tmp_path, monkeypatch):
    """A workbench in which an operation that gets past the gate only notes that it did."""
    (settings := tmp_path / "home/.config/qnx-workbench").mkdir(parents=True)
    (settings / "config.toml").write_text('[actions.board]\nrestart = ["true"]\n')
    make_key(tmp_path / "key")
    monkeypatch.setenv("QNX_MCP_SSH_HOSTS", "127.0.0.1")
    monkeypatch.setenv("QNX_MCP_SSH_KEY", str(tmp_path / "key"))
    (project / "wait.c").write_text("#include <unistd.h>\nint main(void) { pause(); }\n")
    shutil.copy("/bin/true", project)
    async with contextlib.AsyncExitStack() as stack:
        hosted = await stack.enter_async_context(host_workbench(str(project), (), 0))
        workbench, executed = hosted.workbench, []
        for name, kind in (("board", "ssh"), ("vm", "qemu")):
            own = {
                "os": "linux",
                "arch": "x86_64",
                "workspace": str(project),
                "directory": str(tmp_path / name),
            }
            hosted.capabilities.targets.save(
                TargetRecord(name=name, kind=kind, machine={"folder": own["directory"]}, **own)
            )
        screen = LocalClient(workbench)
        await screen.connect()
        run_id = (await screen.call("run_start", RUN))["run_id"]
        stack.push_async_callback(screen.call, "run_stop", LOCAL | {"run_id": run_id})

        async def note(tools, call, resolved):
            executed.append(call.id)
            raise WorkbenchError("unsupported", "Executed.", "")

        stack.callback(setattr, workbench.dispatcher, "operations", workbench.dispatcher.operations)
        workbench.dispatcher.operations = {
            name: replace(each, execute=note) for name, each in workbench.dispatcher.operations.items()
        }

        ends = {
            "stdio": bridged(project),
            "http": mcp.Client(hosted.http_url, auth=BearerAuth(http_token(project))),
        }
        for kind in ("call", "watch:colleague"):
            ends[kind] = RemoteClient(str(project), kind)
            await ends[kind].connect()
            stack.push_async_callback(ends[kind].aclose)
        yield workbench, screen, executed, ends, run_id


async def test_no_change_runs_unless_the_gate_lets_it(stage):
    workbench, screen, executed, ends, run_id = stage
    calls = changes(run_id)
    assert {name for name, _ in calls} | READS == set(workbench.dispatcher.operations_for("agent"))
    others = [
        (name, {})
        for name in workbench.dispatcher.operations
        if name not in workbench.dispatcher.operations_for("agent")
    ]

    async with ends["stdio"] as stdio, ends["http"] as http:
        agents = [
            lambda name, arguments: tool(stdio, name, **arguments),
            lambda name, arguments: tool(http, name, **arguments),
            ends["call"].call,
        ]

        async def codes(front_ends, attempts=calls):
            found = set()
            for call in front_ends:
                for name, arguments in attempts:
                    result = await call(name, arguments)
                    if result["ok"]:
                        result = await asyncio.shield(
                            workbench.background.find(result["id"], screen.actor).result
                        )
                    found.add(result["error"]["code"])
            return found

        async def set_levels(level):
            for name in ("local", "board", "vm"):
                await screen.control(SetLevel(name, level))

        async def deny_everything():
            async for _ in screen.updates():
                for request in workbench.timeline.state.waiting:
                    with contextlib.suppress(WorkbenchError):
                        await screen.control(Deny(request.id))

        denying = asyncio.create_task(deny_everything())
        assert await codes(agents) == {"denied"}
        denying.cancel()

        workbench.approvals.timeout_s = 0.01
        assert await codes(agents) == {"approval_expired"}

        workbench.gate.allow(["local", "board", "vm"])
        for level in ("none", "read"):
            await set_levels(level)
            assert await codes(agents) == {"target_not_allowed"}
        await set_levels(None)

        workbench.gate.allow(["*"])
        await screen.control(SetPaused(True))
        assert await codes(agents) == {"paused"}
        await screen.control(SetPaused(False))

        assert await codes([ends["watch:colleague"].call]) == {"denied"}
        assert await codes(agents, others) == {"invalid_argument"}
        for control in (Approve(1, 0), SetLevel("local", "auto")):
            with pytest.raises(WorkbenchError, match="watches"):
                await ends["call"].control(control)
        assert executed == []

        # The same calls do get through when they may.
        assert await codes(agents) == {"unsupported"}
        assert len(executed) == len(calls) * len(agents)
