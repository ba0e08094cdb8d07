"""What a run's summary and next step take from its build and its crash."""

import json
import re
import shutil

from tests.crashes.making import PROGRAMS
from tests.support.programs import run_program, write_program


async def test_the_summary_names_the_warning_that_explains_the_crash(agent, workspace):
    shutil.copy(PROGRAMS / "no-return.cpp", workspace)
    build = {"cflags": ["-g", "-O2", "-Wall"]}
    summary = (await agent("deploy_and_run", target="local", source="no-return.cpp", build=build))["summary"]
    assert "in scale_all, where it crashed: no return statement" in summary and "overflow" not in summary


async def test_after_a_corrupted_heap_the_proposed_build_finds_the_write(agent, workspace):
    body = "char *name = malloc(24), *next = malloc(24); memset(name, 65, 40 * argc); free(next);"
    assert 'build={"variant": "asan"}' in (await run_program(agent, workspace, body))["next_step"]
    again = await run_program(agent, workspace, body, build={"variant": "asan"})
    assert again["sanitizer"][0]["kind"] == "heap-buffer-overflow" and "asan" not in again["next_step"]


async def test_the_call_in_a_next_step_works_as_it_is_written(agent, workspace):
    result = await run_program(agent, workspace, "if (!fork()) abort(); wait(0);")
    written = re.search(r"get_crash\((.*), expressions=", result["next_step"])[1]
    arguments = {name: json.loads(value) for name, value in (part.split("=") for part in written.split(", "))}
    assert (await agent("get_crash", **arguments, expressions=["argc"]))["values"][0]["value"] == "1"


async def test_a_service_takes_the_proposed_build_as_its_own(agent, workspace):
    (project := workspace / "driver").mkdir()
    body = "char *name = malloc(24), *next = malloc(24); memset(name, 65, 40 * argc); free(next);"
    write_program(project, body, "driver")
    (project / "Makefile").write_text("CFLAGS = -g\ndriver: driver.c\n")
    service = {"source": "driver", "ready": {"output": "never"}}
    service["build"] = {"make_args": ["CFLAGS=-g -fsanitize=address", "LDFLAGS=-fsanitize=address"]}
    run = {"target": "local", "source": write_program(workspace, "")}
    assert (
        "heap-buffer-overflow"
        in (await agent("deploy_and_run", **run, services=[service]))["error"]["message"]
    )


async def test_an_idle_server_is_not_accused(agent, workspace):
    body = "int epoll_create(int), epoll_wait(int, void *, int, int); char event[64];"
    result = await run_program(
        agent, workspace, f"{body} epoll_wait(epoll_create(1), event, 1, 3600000);", timeout_s=1
    )
    assert "If it is a server, start it with run_start" in result["next_step"]


async def test_files_that_a_program_keeps_on_purpose_are_no_confirmed_leak(agent, workspace):
    result = await run_program(agent, workspace, "for (int i = 0; i < 60; i++) { tmpfile(); usleep(25000); }")
    assert [finding["certainty"] for finding in result["diagnosis"]["findings"]] == ["possible"]
