"""QNX programs on Linux targets: their worlds, their waits, and what their results say."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from qnx_workbench.workflows.checks.selftest_checks import SelftestContext
from qnx_workbench.workflows.runs.host_neutrino import LOGIC_ONLY
from tests.support.fixtures.session import restarted
from tests.support.fixtures.shim import read_trace
from tests.support.needs import PROJECT, need
from tests.support.programs import copy_case, line_with, poll_to_the_end, run_program, write_program
from tests.support.waiting import executable_of, processes_naming, until

pytestmark = pytest.mark.slow

QNX = "\n#include <sys/dispatch.h>\n"
SERVER = {"program": "server", "ready": {"name": "counter", "timeout_s": 120}}
DEVICE = {"program": "device", "ready": {"path": "/dev/counter", "timeout_s": 120}}
SUBSCRIBER = {"program": "client", "args": ["subscribe"], "ready": {"output": "total 6"}}


@pytest.fixture
def example(workspace):
    """`example(program, *services)` gives the arguments of a run of the example."""
    need("make")
    shutil.copytree(PROJECT / "native/examples/messages", workspace / "messages")
    shutil.copy(PROJECT / "tests/native/programs/read_file.c", workspace)

    def arguments(program, *services, target="local"):
        main = {"source": program} if program.endswith(".c") else {"source": "messages", "program": program}
        return {"target": target, **main, "services": [{"source": "messages"} | each for each in services]}

    return arguments


def write_qnx(workspace, name, body):
    source = write_program(workspace, body, name)
    (workspace / source).write_text((workspace / source).read_text().replace("\n", QNX, 1))
    return source


def place(workspace, source, text):
    return f"{Path(source).name}:{line_with(workspace, source, text)}"


def brokers(run_id):
    return [pid for pid in processes_naming(f"{run_id}\0--") if "broker" in (executable_of(pid) or "")]


async def test_a_client_and_its_server_run_unchanged_and_the_result_says_how(agent, example):
    result = await agent("deploy_and_run", **example("client", SERVER))
    assert (result["stdout"], result["host_neutrino"]) == ("total 1\ntotal 3\ntotal 6\n", True)
    assert result["summary"].endswith(LOGIC_ONLY)
    await until(lambda: not brokers(result["run_id"]))


async def test_another_program_gets_no_world(agent, workspace):
    result = await run_program(agent, workspace, 'return getenv("QNX_WORKBENCH_WORLD") != NULL;')
    assert result["exit_code"] == 0 and "host_neutrino" not in result and "QNX" not in result["summary"]


async def test_a_deadlock_between_two_services_is_explained_in_one_call(
    agent, example, workspace, ssh_target
):
    arguments = example(write_program(workspace, "pause();"), SERVER, SUBSCRIBER, target=ssh_target)
    result = await agent("deploy_and_run", **arguments, stop_on_deadlock=True)
    finding = result["diagnosis"]["findings"][0]
    assert (result["outcome"], finding["kind"], finding["certainty"]) == ("deadlock", "deadlock", "confirmed")
    server, client = (f"{service['name']} ({service['pid']})" for service in result["services"])
    sending = place(workspace, "messages/server.c", "MsgSend(")
    replying = place(workspace, "messages/client.c", "return MsgSend(")
    assert f"{server} waits for {client} to receive (MsgSend to channel 1, " in result["summary"]
    message = '(MsgSend to "counter", type 0x0201, 8 bytes)'
    assert (
        f"{client} waits for a reply from {server} {message}, in subscribe at {replying}" in result["summary"]
    )
    assert f"in tell_channel at {sending}" in result["summary"]


async def deadlock_through_the_device(agent, example, workspace, target, **more):
    arguments = example("read_file.c", SERVER, DEVICE | {"args": ["subscribe"]}, target=target)
    result = await agent("deploy_and_run", **arguments, args=["/dev/counter"], stop_on_deadlock=True, **more)
    assert (result["outcome"], result["group_clean"]) == ("deadlock", True), result["summary"]
    assert result["diagnosis"]["findings"][0]["certainty"] == "confirmed"
    opening = place(workspace, "messages/server.c", "open(")
    assert f"to receive (open /dev/counter), in tell_path at {opening}" in result["summary"]
    assert f"in ask at {place(workspace, 'messages/device.c', 'MsgSend(')}" in result["summary"]
    device = f"device ({result['services'][1]['pid']})"
    assert f"waits for a reply from {device} (read /dev/counter), in main at read_file.c" in result["summary"]
    return result


@pytest.mark.parametrize(
    "more", [{}, {"faults": {"path": "/dev/counter"}}], ids=["direct", "behind the shim"]
)
async def test_a_deadlock_through_a_resource_manager_is_too(agent, example, workspace, fuse, more):
    result = await deadlock_through_the_device(agent, example, workspace, "local", **more)
    await until(lambda: not brokers(result["run_id"]))


@pytest.mark.timeout(600)
async def test_in_a_guest_an_ordinary_user_has_all_of_it_and_leaves_nothing(
    agent, capabilities, example, workspace, guest_user_target
):
    context = SelftestContext(capabilities, guest_user_target, "linux", "x86_64")
    assert (await context.check_messages()).startswith("all ")
    faults = {"path": "/dev/counter"}
    await deadlock_through_the_device(
        agent, example, workspace, guest_user_target, faults=faults, timeout_s=120
    )
    driver = copy_case(workspace, "memory_driver.c")
    paths = ["/top/file", "/etc/file", "/tmp/file"]
    service = {"source": driver, "args": ["serve", *paths], "ready": {"path": paths[-1], "timeout_s": 120}}
    script = f"echo one > {paths[0]}; cat {' '.join(paths[1:])}"
    result = await run_program(
        agent, workspace, f'return system("{script}");', target=guest_user_target, services=[service]
    )
    assert result["stdout"] == "one\none\n", result
    target = await capabilities.targets.connect(guest_user_target)
    left = f"grep -l broker /proc/[0-9]*/comm; grep ^world /proc/[0-9]*/mounts; ls -d {' '.join(paths)} /top"

    async def is_clean():
        return not (await target.transport.run(["sh", "-c", left])).stdout

    await until(is_clean)


async def test_threads_shows_each_state_with_its_peer_and_a_killed_server_frees_its_client(agent, example):
    started = await agent("run_start", **example("client", SERVER), args=["subscribe"])
    server = started["services"][0]["pid"]

    async def rows():
        listing = {"target": "local", "include_threads": True}
        lists = [await agent("processes", **listing, pid=pid) for pid in (server, started["pid"])]
        found = [listed["processes"][0]["threads"][0] for listed in lists]
        return [row["state"] for row in found] == ["SEND", "REPLY"] and found

    sending, replying = await until(rows)
    assert (sending["waits_for"], replying["waits_for"]) == ({"pid": started["pid"]}, {"pid": server})
    assert (replying["blocked_on"], replying["message"]) == (
        str(server),
        'MsgSend to "counter", type 0x0201, 8 bytes',
    )
    os.kill(server, signal.SIGKILL)
    poll = await poll_to_the_end(agent, started)
    assert (poll["result"]["exit_code"], poll["host_neutrino"]) == (1, True)
    assert [(lost["server_pid"], lost["state"]) for lost in poll["result"]["in_flight"]] == [
        (server, "REPLY")
    ]


async def test_a_server_that_crashes_names_the_message_in_flight(agent, workspace):
    receive = 'short message[8]; ChannelCreate(0); puts("ready"); MsgReceive(1, message, sizeof message, 0);'
    server = write_qnx(workspace, "server", f"{receive} return *(volatile int *)0;")
    send = "short type = 0x777; MsgSend(ConnectAttach(0, atoi(argv[1] + 2), 1, 0, 0), &type, 2, 0, 0);"
    send += "return errno;"
    services = [{"source": server, "ready": {"output": "ready"}}]
    client = {"source": write_qnx(workspace, "client", send), "args": ["-p${pid:server}"]}
    result = await agent("deploy_and_run", target="local", **client, services=services)
    pid = result["services"][0]["pid"]
    assert (result["exit_code"], result["args"]) == (3, [f"-p{pid}"]), "ESRCH"
    told = f"server ({pid}) had received, and not answered, this from client ({result['pid']}): "
    assert f"{told}MsgSend to channel 1, type 0x0777, 2 bytes." in result["summary"]
    assert "The service server crashed" in result["summary"]


async def test_an_unanswered_request_is_found_with_both_lines(agent, workspace):
    forget = (
        'int chid = name_attach(0, "deaf", 0)->chid; for (char m[32];;) MsgReceive(chid, m, sizeof m, 0);'
    )
    services = [{"source": write_qnx(workspace, "server", forget), "ready": {"name": "deaf"}}]
    client = write_qnx(workspace, "client", 'MsgSend(name_open("deaf", 0), "a", 1, 0, 0);')
    result = await agent("deploy_and_run", target="local", source=client, services=services, timeout_s=1)
    assert result["diagnosis"]["findings"][0]["kind"] == "unanswered_request"
    assert '(MsgSend to "deaf", 1 byte), in main at client.c:' in result["summary"]
    lines = {
        (frame["file"] or "")[-8:] for stack in result["diagnosis"]["stacks"] for frame in stack["frames"]
    }
    assert {"server.c", "client.c"} <= lines


async def test_a_timeout_that_the_server_ignores_is_named(agent, workspace):
    ignore = (
        'int chid = name_attach(0, "deaf", 0)->chid; for (char m[32];;) MsgReceive(chid, m, sizeof m, 0);'
    )
    services = [{"source": write_qnx(workspace, "server", ignore), "ready": {"name": "deaf"}}]
    send = """int coid = name_open("deaf", 0);
    TimerTimeout(CLOCK_MONOTONIC, _NTO_TIMEOUT_REPLY, 0, &(uint64_t){1000000}, 0);
    MsgSend(coid, "a", 1, 0, 0);"""
    client = write_qnx(workspace, "client", send)
    result = await agent("deploy_and_run", target="local", source=client, services=services, timeout_s=1)
    assert "it timed out, and the server left its _PULSE_CODE_UNBLOCK unanswered" in result["summary"]


async def test_a_world_is_one_runs_own_and_outlasts_the_workbench(host, example, workspace, tmp_path):
    wait = f'while (access("{tmp_path}/go", F_OK)) delay(10); return name_open("counter", 0) == -1;'
    async with restarted(host) as (_, person):
        started = await person("run_start", **example(write_qnx(workspace, "late", wait), SERVER))
        other = await person("deploy_and_run", **example("client"))
        assert (other["exit_code"], other["stderr"]) == (1, "client: Bad file descriptor\n")
    async with restarted(host) as (_, person):
        (tmp_path / "go").touch()
        poll = await poll_to_the_end(person, started)
    assert (poll["result"]["exit_code"], poll["host_neutrino"]) == (0, True)
    await until(lambda: not brokers(started["run_id"]))


async def test_a_broker_that_dies_is_the_workbenchs_failure(agent, workspace):
    wait = 'char pulse[32]; ChannelCreate(0); puts("waiting"); MsgReceive(1, pulse, sizeof pulse, 0);'
    started = await agent("run_start", target="local", source=write_qnx(workspace, "waiter", wait))
    await agent("run_poll", target="local", run_id=started["run_id"], wait_s=30)
    os.kill(*brokers(started["run_id"]), signal.SIGKILL)
    poll = await poll_to_the_end(agent, started)
    assert poll["result"]["broker_lost"] and "through no fault of the program's" in poll["summary"]


async def test_the_shim_matches_a_command_and_covers_a_restarted_driver(agent, workspace, fuse):
    source = copy_case(workspace, "memory_driver.c")
    driver = {"source": source, "args": ["serve", "/dev/file"], "ready": {"path": "/dev/file"}}
    faults = {"path": "/dev/file", "scenario": "on devctl cmd=0x40040502 do errno EIO"}
    asking = {
        "target": "local",
        "source": source,
        "args": ["ask", "/dev/file", "add", "count", "restart", "add", "count"],
    }
    live = await agent("deploy_and_run", **asking, services=[driver], faults=faults)
    assert live["stdout"].splitlines() == [
        "42",
        "Input/output error",
        "No such process",
        "42",
        "Input/output error",
    ]
    assert live["faults"]["injected_count"] == 2
    first = next(record for record in read_trace(live["faults"]["trace"]) if record.get("op") == "devctl")
    assert first["cmd"] == 0xC0040501
    again = await agent(
        "deploy_and_run", **asking, faults={"path": "/dev/file", "replay": live["faults"]["trace"]}
    )
    assert again["stdout"] == live["stdout"]


async def test_calls_that_have_no_effect_are_named(agent, workspace):
    result = await agent(
        "deploy_and_run",
        target="local",
        source=write_qnx(workspace, "pin", "return ThreadCtl(_NTO_TCTL_RUNMASK, (void *)1);"),
    )
    assert result["exit_code"] == 0 and result["summary"].endswith("are accepted and have no effect.")


async def test_a_program_on_the_target_or_among_the_files_gets_a_world(person, workspace, monkeypatch):
    built = await person(
        "build", target="local", path=write_qnx(workspace, "helper", "return ChannelCreate(0) + 4;")
    )
    helper = shutil.copy(built["artifacts"][0]["path"], workspace / "helper")
    monkeypatch.setenv("QNX_MCP_REMOTE_BINARY_ROOTS", str(workspace))
    there = await person("deploy_and_run", target="local", remote_binary=str(helper))
    spawned = await run_program(person, workspace, 'execl("./helper", "helper", NULL);', files=["helper"])
    assert [(run["exit_code"], run["host_neutrino"]) for run in (there, spawned)] == [(5, True)] * 2


@pytest.mark.parametrize(
    ("change", "code", "said"),
    [
        (
            {"args": ["${pid:sever}"]},
            "invalid_argument",
            "${pid:sever} names no service that starts before it",
        ),
        ({"services": [SERVER | {"args": ["${pid:server}"]}]}, "invalid_argument", "services.0.args"),
        ({"services": [SERVER | {"ready": {"name": "/dev/x"}}]}, "invalid_argument", "is not a name"),
        (
            {"services": [SERVER | {"ready": {"name": "count", "timeout_s": 0.2}}]},
            "deploy_failed",
            "did not attach the name 'count' within 0.2 s",
        ),
    ],
)
async def test_a_wrong_name_is_told(agent, example, change, code, said):
    error = (await agent("deploy_and_run", **example("client", SERVER) | change))["error"]
    assert error["code"] == code and said in error["message"]


async def test_on_qnx_a_service_has_its_pid_and_its_name_is_a_path(agent, workspace, qnx_target):
    service = {"source": write_program(workspace, "pause();", "service")}
    printing = {"target": qnx_target, "services": [service, service], "args": ["${pid:service-2}"]}
    result = await run_program(agent, workspace, "puts(argv[1]);", **printing)
    assert result["stdout"] == f"{result['services'][1]['pid']}\n" and "host_neutrino" not in result
    named = service | {"ready": {"name": "absent", "timeout_s": 0.2}}
    refused = await agent("deploy_and_run", target=qnx_target, source="program.c", services=[named])
    assert "did not attach the name 'absent'" in refused["error"]["message"]
