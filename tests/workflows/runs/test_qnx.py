"""The QNX path against the stand-ins: qcc, the upload, the runner's dumper file, a QNX core, gdb."""

import asyncio
from pathlib import Path

import pytest

from tests.support.programs import MAIN_LINE, copy_example, run_program, write_program
from tests.support.waiting import is_alive, until

NULL = "int mine = argc > 1 ? atoi(argv[1]) : 0; usleep(300000); return *(int *)0 + mine;"
# The stand-in pidin shows a thread that is named after a state as being in it.
BLOCK_ON = """void block(const char *state, const char *file) { char name[16]; int pid = 0; FILE *f;
    while (!(f = fopen(file, "r")) || fscanf(f, "%d", &pid) != 1) usleep(1000);
    snprintf(name, 16, "%s %d", state, pid); pthread_setname_np(pthread_self(), name); pause(); }
void introduce(const char *file) { dprintf(creat(file, 0600), "%d", getpid()); }"""


async def test_from_source_to_backtrace(agent, workspace, sdp, qnx_target, qnx_dumper):
    result = await agent("deploy_and_run", target=qnx_target, source=copy_example(workspace, "crash"))
    assert (result["dumper"], result["dumper_core_path"]) == ("notified", f"{qnx_dumper.cores}/crash.core")
    assert result["core_path"].endswith(f"/runs/{result['run_id']}/core") and not any(
        qnx_dumper.cores.iterdir()
    )
    assert b"QNX\0" in Path(result["core_path"]).read_bytes()[:65536]
    assert (
        result["crash"]["user_frame"]["function"] == "read_sensor"
        and result["crash"]["provenance"]["verified"]
    )
    assert result["logs"][-1]["message"] == "no sensor is named exhaust"
    assert any("crash.c" in " ".join(call) for call in sdp.calls())


@pytest.mark.parametrize(
    ("way", "state"),
    [
        ("forgets-paths", "notified_no_path"),
        ("refuses-clients", "unavailable"),
        ("is-busy", "unavailable"),
        ("compresses", "notified"),
    ],
)
async def test_the_core_is_found_however_dumper_behaves(agent, workspace, qnx_target, qnx_dumper, way, state):
    qnx_dumper.set(way)
    (qnx_dumper.cores / "program.1.core").write_bytes(b"a stale file")
    result = await run_program(agent, workspace, NULL, target=qnx_target)
    assert (result["dumper"], result["crash"]["user_frame"]["line"]) == (state, MAIN_LINE)
    assert any("found by its pid" in each["error"] for each in result["warnings"]) == (state != "notified")


async def test_a_runner_built_without_the_dumper_file_says_so(agent, workspace, sdp, qnx_target):
    real = sdp.root / "host/linux/x86_64/usr/bin/qcc"
    (sdp.bin / "qcc").write_text(f'#!/bin/sh\ncase "$*" in *dumper_qnx.c*) exit 1;; esac\nexec {real} "$@"\n')
    (sdp.bin / "qcc").chmod(0o755)
    result = await run_program(agent, workspace, NULL, target=qnx_target)
    assert result["dumper"] == "unavailable" and "built without" in result["dumper_error"]
    assert result["crash"]["provenance"]["pid_match"]


async def test_with_no_dumper_the_result_says_why_there_is_no_core(agent, workspace, qnx_target, qnx_dumper):
    qnx_dumper.set("running", on=False)
    result = await run_program(agent, workspace, NULL, target=qnx_target, core_wait_s=0)
    assert (result["outcome"], result["crash_error"]["code"]) == ("crashed", "core_not_found")
    assert "dumper is not running" in result["dumper_error"]


async def test_two_crashes_of_one_name_at_once_each_get_their_own_core(agent, workspace, qnx_target):
    binary = (await agent("build", target=qnx_target, path=write_program(workspace, NULL)))["artifacts"][0][
        "path"
    ]
    calls = (agent("deploy_and_run", target=qnx_target, binary=binary, args=[n]) for n in ("11", "22"))
    for expected, result in zip(("11", "22"), await asyncio.gather(*calls), strict=True):
        values = {each["name"]: each["value"] for each in result["crash"]["user_frame"]["locals"]}
        assert (values["mine"], result["crash"]["provenance"]["core_pid"]) == (expected, result["pid"])
    assert (await agent("deploy_and_run", target="local", binary=binary))["error"][
        "code"
    ] == "not_a_qnx_binary"


@pytest.mark.parametrize("can_dump_live", [True, False])
async def test_two_services_that_send_to_each_other(agent, workspace, qnx_target, qnx_dumper, can_dump_live):
    qnx_dumper.set("refuses-live", on=not can_dump_live)
    bodies = {
        "left": 'introduce("left"); block("REPLY", "right");',
        "right": 'introduce("right"); block("SEND", "left");',
    }
    services = [
        {"source": write_program(workspace, body, name, before=BLOCK_ON), "ready": {"path": name}}
        for name, body in bodies.items()
    ]
    client = {"before": BLOCK_ON, "services": services, "stop_on_deadlock": True}
    result = await run_program(agent, workspace, 'block("SEND", "left");', target=qnx_target, **client)
    finding = result["diagnosis"]["findings"][0]
    assert (result["outcome"], finding["waiting"][0]["pid"]) == ("deadlock", result["pid"])
    assert {each["pid"] for each in finding["threads"]} == {each["pid"] for each in result["services"]}
    assert "block at left.c" in result["summary"] and "block at right.c" in result["summary"]
    assert len(result["diagnosis"]["stacks"]) == 3 and "crash" not in result
    assert [each["outcome"] for each in result["services"]] == ["stopped", "stopped"]
    assert result["signal_name"] == ("SIGKILL" if can_dump_live else "SIGABRT")


async def test_a_missing_stack_is_explained(agent, workspace, qnx_target, qnx_dumper):
    qnx_dumper.set("refuses-live")
    body = "signal(SIGABRT, exit); pause();"
    result = await run_program(agent, workspace, body, target=qnx_target, timeout_s=1)
    unseen = " ".join(result["diagnosis"]["unseen"])
    assert (
        result["outcome"] == "timeout" and "Permission denied" in unseen and "handles or blocks it" in unseen
    )


async def test_a_child_in_its_own_session_is_ended_once_a_sample_has_seen_it(agent, workspace, qnx_target):
    body = 'int child = fork(); if (child) printf("%d\\n", child); else setsid(); pause();'
    result = await run_program(agent, workspace, body, target=qnx_target, timeout_s=1)
    assert result["group_clean"] and not is_alive(int(result["stdout"]))


async def test_a_program_that_outlives_sigkill_names_its_server(
    agent, capabilities, workspace, qnx_target, qnx_dumper
):
    server = write_program(workspace, 'introduce("server"); pause();', "server", before=BLOCK_ON)
    arguments = {"before": BLOCK_ON, "services": [{"source": server, "ready": {"path": "server"}}]}
    started = await run_program(
        agent, workspace, 'block("REPLY", "server");', tool="run_start", target=qnx_target, **arguments
    )
    await until(lambda: Path(f"/proc/{started['pid']}/comm").read_text().startswith("REPLY"))
    qnx_dumper.set("holds")
    stopped = await agent("run_stop", target=qnx_target, run_id=started["run_id"], grace_s=0)
    assert stopped["held_by"] == {"pid": started["services"][0]["pid"], "name": "server"}
    assert "outlived SIGKILL" in stopped["summary"] and not stopped["result"]["group_clean"]
