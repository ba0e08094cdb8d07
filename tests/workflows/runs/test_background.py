import json
import os
import signal
from pathlib import Path

from qnx_workbench.runs.records import load_records
from tests.support.fixtures.processes import end_workbench
from tests.support.mcp_clients import bridged, tool
from tests.support.programs import MAIN_LINE, copy_example, poll_to_the_end, run_program, write_program
from tests.support.waiting import is_alive, until

IN_TWO_PARTS = 'puts("before"); while (access(argv[1], F_OK)) usleep(1000); puts("after"); abort();'


async def test_cursors_are_exact_and_split_no_character(agent, workspace):
    body = 'for (int i = 0; i < 1000; i++) fputs("\\xe2\\x82\\xac", stdout); return 0;'
    started = await run_program(agent, workspace, body, tool="run_start")
    run = {"target": "local", "run_id": started["run_id"]}
    assert (await poll_to_the_end(agent, started))["result"]["exit_code"] == 0
    first = await agent("run_poll", **run, max_kb=1)
    assert (first["stdout"], first["stdout_next"], first["more_output"]) == ("€" * 341, 1023, True)
    rest = await agent("run_poll", **run, stdout_offset=1023)
    assert (rest["stdout"], rest["stdout_next"], rest["more_output"]) == ("€" * 659, 3000, False)
    assert (await agent("run_poll", **run, stdout_offset=3001))["error"]["code"] == "invalid_argument"
    assert (await agent("run_poll", target="local", run_id="r-" + "0" * 12))["error"][
        "code"
    ] == "invalid_argument"


async def test_a_stop_asks_first_then_kills_and_ends_the_services(agent, workspace):
    before = 'void polite(int number) { puts("asked"); }'
    body = 'signal(SIGTERM, polite); puts("up"); for (;;) pause();'
    services = [{"source": write_program(workspace, "pause();", "idle")}]
    started = await run_program(agent, workspace, body, before=before, tool="run_start", services=services)
    run = {"target": "local", "run_id": started["run_id"]}
    assert (await agent("run_poll", **run, wait_s=60))["stdout"] == "up\n"
    stopped = await agent("run_stop", **run, grace_s=1)
    assert (stopped["was_running"], stopped["acknowledged"], stopped["outcome"]) == (True, True, "stopped")
    assert stopped["result"]["signal_name"] == "SIGKILL"
    assert not is_alive(started["pid"]) and not is_alive(started["services"][0]["pid"])
    assert (await agent("run_poll", **run))["stdout"] == "up\nasked\n"
    assert (await agent("run_stop", **run))["was_running"] is False


async def test_a_run_survives_a_dropped_link(agent, workspace, sshd, ssh_target):
    go = sshd.tmp / "go"
    started = await run_program(
        agent, workspace, IN_TWO_PARTS, tool="run_start", target=ssh_target, args=[str(go)]
    )
    await agent("run_poll", target=ssh_target, run_id=started["run_id"], wait_s=60)
    sshd.cut()
    go.touch()
    last = await poll_to_the_end(agent, started)
    assert (last["everything"], last["outcome"]) == ("before\nafter\n", "crashed")
    assert last["crash"]["user_frame"]["line"] == MAIN_LINE


async def test_a_run_whose_runner_is_gone_is_lost(agent, workspace):
    started = await run_program(agent, workspace, 'puts("up"); pause();', tool="run_start")
    await agent("run_poll", target="local", run_id=started["run_id"], wait_s=60)
    os.kill(started["runner_pid"], signal.SIGKILL)
    last = await poll_to_the_end(agent, started)
    assert (last["state"], last["alive"], last["everything"]) == ("lost", False, "up\n")


async def test_only_background_runs_survive_a_killed_workbench(project):
    go, pid_file = project / "go", project / "pid"
    one_shot = write_program(project, 'dprintf(creat(argv[1], 0600), "%d\\n", getpid()); pause();', "once")
    async with bridged(project, "--allow", "*") as client:
        hung = await tool(
            client, "run_start", target="local", source=copy_example(project, "deadlock"), timeout_s=6
        )
        source = write_program(project, IN_TWO_PARTS)
        started = await tool(client, "run_start", target="local", source=source, args=[str(go)])
        await tool(
            client, "deploy_and_run", target="local", source=one_shot, args=[str(pid_file)], background=True
        )
        pid = int(await until(lambda: pid_file.exists() and pid_file.read_text()))
        await end_workbench(project, signal.SIGKILL)
    await until(lambda: not is_alive(pid))
    assert is_alive(started["pid"])
    await until(lambda: not is_alive(hung["pid"]))
    async with bridged(project, "--allow", "*") as client:

        async def call(name, **arguments):
            return await tool(client, name, **arguments)

        assert (await call("run_poll", target="local", run_id=started["run_id"]))["alive"]
        go.touch()
        last = await poll_to_the_end(call, started)
        assert (last["everything"], last["crash"]["signal_name"]) == ("before\nafter\n", "SIGABRT")
        # Nobody saw its deadline, and still it explains itself.
        last = await poll_to_the_end(call, hung)
        assert last["outcome"] == "timeout" and "plan_route at deadlock.c" in last["summary"]


async def test_a_record_from_a_newer_version_is_left_alone(agent, capabilities, workspace):
    result = await run_program(agent, workspace, "return 0;")
    record = capabilities.runs.record(result["run_id"])
    path = Path(record.directory, "run.json")
    await until(path.exists)
    assert load_records(path.parent.parent) == [record]
    path.write_text(newer := json.dumps(json.loads(path.read_text()) | {"version": 2}))
    assert (load_records(path.parent.parent), path.read_text()) == ([], newer)
