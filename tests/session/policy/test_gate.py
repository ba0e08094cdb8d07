import asyncio
from dataclasses import replace

import pytest

from qnx_workbench.model.calls import BUILDS
from qnx_workbench.model.controls import (
    Approve,
    Cancel,
    Deny,
    Revoke,
    SetLevel,
    SetPaused,
    StopAll,
    TakeTarget,
)
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.operations.table import open_workbench
from qnx_workbench.session.clients.local import LocalClient
from qnx_workbench.workflows.capabilities import Capabilities
from tests.support.fixtures.session import caller
from tests.support.waiting import is_alive, until


def code(result):
    return result["error"]["code"] if not result["ok"] else "ok"


async def test_with_no_screen_and_no_allow_list_an_agent_may_do_nothing(asker, ran):
    assert code(await asker("build", path=".")) == "target_not_allowed"
    refused = await asker("processes", target="local")
    assert code(refused) == "target_not_allowed"
    assert "--allow local" in refused["error"]["hint"]
    assert (await asker("target_list"))["targets"] == []
    assert not ran.exists()


async def test_reads_need_no_approval(asker, screen_client):
    assert (await asker("processes", target="local"))["ok"]


async def test_an_approved_call_runs_and_says_who_decided(ask, screen_client, workbench, ran):
    task, request = await ask("build", path=".")
    assert not ran.exists()
    await screen_client.control(Approve(request.id, request.revision))
    assert (await task)["ok"]
    assert ran.exists()
    record = workbench.timeline.state.calls[request.id]
    assert record.decision.startswith("approved by you")
    assert any("make" in command for command in record.commands)


async def test_a_denied_call_runs_nothing_and_carries_the_message(ask, screen_client, ran):
    task, request = await ask("build", path=".")
    await screen_client.control(Deny(request.id, "not on my laptop"))
    result = await task
    assert code(result) == "denied"
    assert "not on my laptop" in result["error"]["message"]
    assert not ran.exists()


async def test_a_source_that_changed_while_waiting_asks_again(ask, screen_client, workbench, workspace):
    (workspace / "a.c").write_text("int main(void) { return 0; }")
    task, request = await ask("build", path="a.c")
    (workspace / "a.c").write_text("int main(void) { return 1; }")
    await screen_client.control(Approve(request.id, request.revision))
    state = workbench.timeline.state
    again = await until(lambda: [each for each in state.waiting if each.revision > request.revision])
    with pytest.raises(WorkbenchError, match="has changed"):
        await screen_client.control(Approve(request.id, request.revision))
    await screen_client.control(Approve(request.id, again[0].revision))
    assert (await task)["ok"]


async def test_a_grant_covers_one_tool_for_one_agent_until_revoked(ask, asker, screen_client, workbench, ran):
    task, request = await ask("build", path=".")
    await screen_client.control(Approve(request.id, request.revision, for_session=True))
    assert (await task)["ok"]
    assert (await asker("build", path="."))["ok"]
    assert workbench.timeline.state.calls[request.id + 1].decision == "allowed by your grant"

    other, _ = await ask("build", caller(workbench, workbench.presence.join("other", "agent")), path=".")
    other.cancel()
    await until(lambda: not workbench.timeline.state.waiting)

    (grant,) = workbench.timeline.state.policy.grants
    await screen_client.control(Revoke(grant))
    again, _ = await ask("build", path=".")
    again.cancel()


async def test_a_call_that_destroys_data_cannot_be_granted(ask, screen_client, ssh_target):
    task, request = await ask("target_unregister", name=ssh_target, confirm=ssh_target)
    with pytest.raises(WorkbenchError, match="destroys data"):
        await screen_client.control(Approve(request.id, request.revision, for_session=True))
    await screen_client.control(Deny(request.id))
    assert code(await task) == "denied"


async def test_losing_the_last_screen_denies_what_waits(ask, screen_client, workbench, ran):
    second = LocalClient(workbench)
    await second.connect()
    task, _ = await ask("build", path=".")
    await screen_client.aclose()
    await asyncio.sleep(0)
    assert workbench.timeline.state.waiting
    await second.aclose()
    assert code(await task) == "denied"
    assert not ran.exists()


async def test_a_cancelled_call_withdraws_its_request(ask, screen_client, workbench, ran):
    task, request = await ask("build", path=".")
    task.cancel()
    await until(lambda: workbench.timeline.state.calls[request.id].state == "cancelled")
    with pytest.raises(WorkbenchError, match="no longer waits"):
        await screen_client.control(Approve(request.id, request.revision))
    assert not ran.exists()


@pytest.mark.parametrize(
    "stop", [lambda call_id: Cancel(call_id), lambda _: StopAll()], ids=["cancel", "stop all"]
)
async def test_the_person_stops_a_running_call(stop, agent, screen_client, workbench, workspace, ran):
    (workspace / "hold").touch()
    task = asyncio.create_task(agent("build", path="."))
    await until((workspace / "pid").exists)
    await screen_client.control(stop(max(workbench.timeline.state.calls)))
    assert code(await task) == "cancelled"
    await until(lambda: not is_alive(int((workspace / "pid").read_text())))
    assert not ran.exists()


async def test_a_pause_lets_running_calls_finish_and_admits_no_new_one(agent, screen_client, workspace, ran):
    (workspace / "hold").touch()
    task = asyncio.create_task(agent("build", path="."))
    await until((workspace / "pid").exists)
    await screen_client.control(SetPaused(True))
    assert code(await agent("processes", target="local")) == "paused"
    assert (await agent("session_events"))["paused"]
    (workspace / "hold").unlink()
    assert (await task)["ok"]


async def test_changing_the_level_settles_a_waiting_request(ask, screen_client, ran):
    task, _ = await ask("build", path=".")
    await screen_client.control(SetLevel(BUILDS, "read"))
    assert code(await task) == "target_not_allowed"
    await screen_client.control(SetLevel(BUILDS, None))
    task, _ = await ask("build", path=".")
    await screen_client.control(SetLevel(BUILDS, "auto"))
    assert (await task)["ok"]


async def test_an_allow_list_closes_every_other_target(workbench, asker, screen_client):
    workbench.gate.allow(["vm-*"])
    assert code(await asker("processes", target="local")) == "target_not_allowed"
    assert code(await asker("processes", target="vm-1")) == "target_not_found"


async def test_a_taken_target_can_only_be_read(agent, screen_client, workspace):
    (workspace / "a.c").write_text("int main(void) { return 0; }")
    await screen_client.control(TakeTarget("local", True))
    assert code(await agent("deploy_and_run", target="local", source="a.c")) == "target_busy"
    assert (await agent("processes", target="local"))["ok"]
    await screen_client.control(TakeTarget("local", False))
    assert (await agent("deploy_and_run", target="local", source="a.c"))["ok"]


async def test_a_lowered_level_follows_the_machine_not_its_name(
    agent, screen_client, capabilities, ssh_target
):
    await screen_client.control(SetLevel(ssh_target, "none"))
    capabilities.targets.save(replace(capabilities.targets.record(ssh_target), name="alias"))
    assert code(await agent("target_status", name="alias")) == "target_not_allowed"
    assert [each["name"] for each in (await agent("target_list"))["targets"]] == ["local"]
    assert (await agent("session_events"))["events"] == []


async def test_a_pause_and_the_levels_outlast_a_restart(host):
    async with open_workbench(Capabilities(host)) as first:
        first.gate.set_level("local", "read")
        first.gate.set_level(BUILDS, "auto")
        first.gate.set_paused(True)
    async with open_workbench(Capabilities(host)) as second:
        second.gate.allow(["*"])
        policy = second.timeline.state.policy
        assert (policy.paused, policy.levels) == (True, {"local": "read", BUILDS: "auto"})


async def test_nothing_in_the_workspace_can_raise_a_level(host, workspace):
    for name in ("qnx-workbench.toml", "config.toml"):
        (workspace / name).write_text('version = 1\nallow = ["*"]\n')
    async with open_workbench(Capabilities(type(host).load(workspace))) as workbench:
        assert workbench.gate.level("local") == "none"


async def test_a_build_tells_nothing_of_the_workspace_to_an_agent_that_may_do_nothing(asker, workspace):
    (workspace / "CMakeLists.txt").write_text("project(pump C)\n")
    (workspace / "CMakePresets.json").write_text('{"version": 3, "configurePresets": [{"name": "private"}]}')
    for arguments in ({"path": "absent.c"}, {"path": ".", "preset": "other"}):
        result = await asker("build", **arguments)
        assert result["error"]["code"] == "target_not_allowed" and "private" not in str(result)
