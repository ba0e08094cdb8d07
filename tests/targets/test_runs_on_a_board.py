"""What the link and the locks mean for a run."""

import asyncio

import pytest

from qnx_workbench.host.context import Host
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.operations.other_workspaces import refuse_with_their_runs
from qnx_workbench.workflows.capabilities import Capabilities
from tests.support.needs import need
from tests.support.waiting import is_alive, until


@pytest.fixture
def waiter(workspace):
    need("gcc")
    (workspace / "wait.c").write_text(
        "#include <unistd.h>\nint main(int argc, char **argv) { if (!argv[1]) pause(); return 0; }\n"
    )
    return "wait.c"


async def test_a_cut_link_ends_a_run_clearly_and_the_next_one_works(
    agent, capabilities, ssh_target, sshd, waiter
):
    run = asyncio.create_task(agent("deploy_and_run", target=ssh_target, source=waiter, timeout_s=600))
    (pid,) = await until(lambda: capabilities.runs.started_pids(ssh_target), timeout_s=150)
    assert (await agent("file_list", target=ssh_target, path="/"))["ok"]

    sshd.cut()

    result = await run
    assert result["disconnected"] if result["ok"] else result["error"]["code"] == "target_down"
    await until(lambda: not is_alive(pid))
    assert (await agent("deploy_and_run", target=ssh_target, source=waiter, args=["x"]))["exit_code"] == 0


async def test_a_board_with_a_background_run_is_not_forgotten(agent, ssh_target, waiter):
    started = await agent("run_start", target=ssh_target, source=waiter)

    error = (await agent("target_unregister", name=ssh_target, confirm=ssh_target))["error"]
    await agent("run_stop", target=ssh_target, run_id=started["run_id"])

    assert (error["code"], started["run_id"] in error["message"]) == ("target_busy", True)
    assert (await agent("target_unregister", name=ssh_target, confirm=ssh_target))["ok"]


async def test_on_local_an_agent_may_signal_its_own_run(agent, waiter):
    started = await agent("run_start", target="local", source=waiter)

    stopped = await agent("process_stop", target="local", pid=started["pid"], grace_s=60)

    assert (stopped["signal_sent"], stopped["exited"]) == (True, True)


async def test_a_snapshot_is_refused_for_another_workspaces_run_only_while_that_runs(
    agent, host, ssh_target, waiter, tmp_path
):
    started = await agent("run_start", target=ssh_target, source=waiter)
    (elsewhere := tmp_path / "elsewhere").mkdir()
    other = Capabilities(Host.load(elsewhere, host.environment))
    record = host.locations.session / "runs" / started["run_id"] / "run.json"
    while_running = record.read_bytes()
    try:
        with pytest.raises(WorkbenchError, match=started["run_id"]):
            await refuse_with_their_runs(other.host, other.targets, ssh_target)
        await agent("run_stop", target=ssh_target, run_id=started["run_id"])
        await until(lambda: not is_alive(started["runner_pid"]))
        record.write_bytes(while_running)  # As when its workbench had ended first.
        await refuse_with_their_runs(other.host, other.targets, ssh_target)
    finally:
        await other.aclose()
