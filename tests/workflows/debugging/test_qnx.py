"""The QNX path against stand-ins that fail a test for any command that QNX's gdb would not take."""

import asyncio
import contextlib
import functools
import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from qnx_workbench.debugger.expressions import refusal_without_guard
from tests.support.fixtures.debugging import debuggers_of, place_in, place_of, tracer_of
from tests.support.fixtures.sdp import write_launcher
from tests.support.fixtures.ssh import ARCH
from tests.support.needs import need
from tests.support.programs import run_program
from tests.support.waiting import until


async def probe_average(agent, workspace, target):
    probes = [{"at": place_in(workspace, "average.c", "divide"), "expressions": ["count"]}]
    return await agent("deploy_and_run", target=target, source="average.c", probes=probes)


def counts_in(result):
    assert result["ok"], result
    return [hit["values"]["count"] for hit in result["probes"]["hits"]]


async def test_the_order_of_commands(agent, workspace, qnx_debug_target, qnx_debugger):
    tick, wait = (place_in(workspace, "counter.c", mark) for mark in ("tick", "wait"))
    started = await agent("run_start", target=qnx_debug_target, source="counter.c", breakpoints=[wait])
    run = {"target": qnx_debug_target, "run_id": started["run_id"]}
    assert (place_of(started["stop"]), started["stop"]["thread"]) == (wait, 1)
    await agent("debug", **run, action="continue", wait_s=0.1)
    assert (
        place_of((await agent("debug", **run, action="continue", breakpoints=[tick], wait_s=50))["stop"])
        == tick
    )
    await agent("debug", **run, action="detach")
    steps = ("-gdb-set sysroot", "-gdb-set solib", "-file-", "-target-", "-break-", "-exec-", "SIGINT")
    order = [" ".join(line.split()[:2]) for line in qnx_debugger.lines if line.startswith(steps)]
    assert [step for step in order if step != "-gdb-set solib-search-path"] == [
        "-gdb-set sysroot",
        "-file-exec-and-symbols program",
        "-target-select qnx",
        f"-target-attach {started['pid']}",
        "-break-insert --source",
        "-exec-continue",
        "-exec-continue",
        "SIGINT",
        "-break-delete 1",
        "-break-insert --source",
        "-exec-continue",
        "-target-detach",
    ]
    assert order[1] == "-gdb-set solib-search-path"
    assert (await agent("run_stop", **run))["result"]["signal_name"] == "SIGTERM"


async def test_the_stand_in_notices_a_wrong_order(sdp, qnx_debugger):
    qnx_debugger.launch_gdb_as(gdb := sdp.bin / "gdb", "sdp")
    commands = "-gdb-set mi-async on\n-target-select qnx link\n-break-insert main\n"
    subprocess.run(
        [gdb, "-nx", "-i=mi2"],
        input=commands,
        text=True,
        capture_output=True,
        env=os.environ | {"QNX_TARGET": "/"},
    )
    await until(lambda: sum(line.startswith("BREACH") for line in qnx_debugger.lines) == 3)
    qnx_debugger.log.write_text("")


async def test_arguments_input_and_streams_stay_the_runs_own(agent, workspace, qnx_debug_target):
    """pdebug, if it started the program, would lose an empty argument and mix the streams."""
    body = 'printf("[%s][%s]%s", argv[1], argv[2], getenv("QNX_WORKBENCH_GATE") ? "!" : "");'
    body += "fputc(getchar(), stderr);"
    given = {"args": ["", ">x"], "stdin": "i", "probes": [{"at": "main", "expressions": ["argc"]}]}
    result = await run_program(agent, workspace, body, target=qnx_debug_target, **given)
    assert (result["stdout"], result["stderr"], result["probes"]["hits"][0]["values"]) == (
        "[][>x]",
        "i",
        {"argc": "3"},
    )


async def test_a_crash_goes_to_dumper(agent, workspace, qnx_debug_target):
    body = "*(volatile int *)0 = 1;"
    result = await run_program(agent, workspace, body, target=qnx_debug_target, probes=[{"at": "main"}])
    assert (result["probes"]["ended"], result["dumper"]) == ("signal", "notified")
    assert result["crash"]["user_frame"]["function"] == "main"


async def test_a_running_program_is_attached_to_and_outlives_a_cut_link(
    agent, workspace, qnx_debug_target, qnx_target_sshd
):
    tick = place_in(workspace, "counter.c", "tick")
    started = await agent(
        "run_start", target=qnx_debug_target, source="counter.c", env={"STANDIN_DEBUGGED": "1"}
    )
    run = {"target": qnx_debug_target, "run_id": started["run_id"]}
    await agent("run_poll", **run, wait_s=20)
    attached = await agent("debug", **run, action="attach", breakpoints=[tick])
    assert attached["stop"]["frames"][-1]["function"] == "main" and attached["stop"]["frames"][-1]["source"]
    qnx_target_sshd.cut()
    os.kill(started["pid"], 10)

    async def has_answered():
        return "right" in (await agent("run_poll", **run))["stdout"]

    await until(has_answered)
    await agent("run_stop", **run)


@pytest.mark.parametrize("doing", ["running", "stopped"])
async def test_a_breakpoint_goes_with_the_pdebug_that_set_it(agent, workspace, host, qnx_debug_target, doing):
    """The program passes the breakpoint's place again once its debugger is gone."""
    wait, folder = place_in(workspace, "counter.c", "wait"), host.locations.state / "gdb"
    started = await agent("run_start", target=qnx_debug_target, source="counter.c", breakpoints=[wait])
    run, pid = {"target": qnx_debug_target, "run_id": started["run_id"]}, started["pid"]
    if doing == "running":
        await agent("debug", **run, action="continue", wait_s=0.1)
        await until(lambda: "(sleeping)" in Path(f"/proc/{pid}/status").read_text())
    for gdb in [each for each, kind in debuggers_of(pid, folder).items() if kind == "gdb"]:
        with contextlib.suppress(ProcessLookupError):
            os.kill(gdb, signal.SIGKILL)
    await until(lambda: not debuggers_of(pid, folder))

    async def has_answered(times):
        polled = await agent("run_poll", **run)
        assert polled["alive"], polled["summary"]
        return polled["stdout"].count("right") == times

    for times in (1, 2):
        os.kill(pid, signal.SIGUSR1)
        await until(functools.partial(has_answered, times))
    assert not tracer_of(pid)
    assert (await agent("run_stop", **run))["result"]["signal_name"] == "SIGTERM"


async def test_with_no_pdebug_on_the_target_the_sdps_is_uploaded(
    agent, workspace, qnx_debug_target, qnx_userland, sdp, tmp_path
):
    own = tmp_path / "own-target"
    shutil.copytree(sdp.target_dir, own, symlinks=True)
    (own / ARCH / "usr/bin").mkdir()
    shutil.move(qnx_userland.directory / "pdebug", own / ARCH / "usr/bin")
    sdp.script.write_text(f"{sdp.script.read_text()}export QNX_TARGET={own}\n")
    assert counts_in(await probe_average(agent, workspace, qnx_debug_target)) == ["10"]


async def test_with_no_pdebug_at_all_a_qconn_that_runs_is_used(
    agent, workspace, qnx_debug_target, qnx_userland, tmp_path
):
    pdebug = shutil.move(qnx_userland.directory / "pdebug", tmp_path)
    failed = await probe_average(agent, workspace, qnx_debug_target)
    assert failed["error"]["code"] == "tool_missing" and "needs pdebug" in failed["error"]["hint"]

    qconn = shutil.copy(need("tail"), tmp_path / "qconn")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        argv = [qconn, "-F", "/dev/null", f"port={listener.getsockname()[1]}"]
        # The stand-in pidin lists it by this variable. The test itself answers for it.
        listed = subprocess.Popen(argv, env={"PATH": os.fspath(qnx_userland)}, stderr=subprocess.DEVNULL)
        try:
            probing = asyncio.create_task(probe_average(agent, workspace, qnx_debug_target))
            listener.settimeout(60)
            with (await asyncio.to_thread(listener.accept))[0] as connection:
                connection.sendall(b"QCONN\r\n")
                server = await asyncio.create_subprocess_exec(
                    pdebug, "-", stdin=connection, stdout=connection
                )
            assert counts_in(await probing) == ["10"]
            await server.wait()
        finally:
            listed.kill()
            listed.wait()


async def test_with_no_sdp_the_boards_own_gdb_is_used(
    agent, workspace, tmp_path, sdp_root, qnx_userland, qnx_debugger, sshd_factory, register_sshd
):
    settings = (f"QNX_HOST={sdp_root}", f"QNX_TARGET={sdp_root}")
    write_launcher(tmp_path / "image/cc", "env", *settings, sdp_root / "host/linux/x86_64/usr/bin/qcc")
    qnx_debugger.launch_gdb_as(tmp_path / "image/gdb", "board")
    pi = register_sshd(sshd_factory(path=[tmp_path / "image", qnx_userland]), "pi", os="qnx")
    assert counts_in(await probe_average(agent, workspace, pi)) == ["10"]

    started = await run_program(
        agent, workspace, "int n = 4; for (;;) sleep(1);", target=pi, tool="run_start", breakpoints=["main"]
    )
    run = {"target": pi, "run_id": started["run_id"]}
    assert "int n = 4" in str(started["stop"]["frames"][0]["source"])
    await agent("debug", **run, action="continue", wait_s=0.1)
    paused = await agent("debug", **run, action="pause", expressions=["n"])
    assert (paused["stop"]["reason"], paused["values"]) == ("paused", {"n": "4"})
    assert (await agent("run_stop", **run))["outcome"] == "stopped"


@pytest.mark.parametrize(
    ("expression", "in_c", "in_cpp"),
    [
        ("job.limit", True, True),
        ("i >= 5 && job.state != 0", True, True),
        ("items[i]", True, False),
        ("*job", True, False),
        ("a == b", True, False),
        ("(*handler)(1)", False, False),
        ("table[0](1)", False, False),
        ("items.size()", False, False),
    ],
)
def test_what_a_gdb_without_the_guard_on_calls_is_given(expression, in_c, in_cpp):
    allowed = [not refusal_without_guard(expression, is_cpp=is_cpp) for is_cpp in (False, True)]
    assert allowed == [in_c, in_cpp]
