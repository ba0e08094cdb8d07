"""What a run's summary and next step take from its build and its crash."""

import shutil

from tests.crashes.making import PROGRAMS
from tests.support.programs import run_program


async def test_the_summary_names_the_warning_that_explains_the_crash(agent, workspace):
    shutil.copy(PROGRAMS / "no-return.cpp", workspace)
    build = {"cflags": ["-g", "-O2", "-Wall"]}
    summary = (await agent("deploy_and_run", target="local", source="no-return.cpp", build=build))["summary"]
    assert "in scale_all, where it crashed: no return statement" in summary and "overflow" not in summary


async def test_after_a_corrupted_heap_the_proposed_build_finds_the_write(agent, workspace):
    body = "char *name = malloc(24), *next = malloc(24); memset(name, 65, 40 * argc); free(next);"
    assert "-fsanitize=address" in (await run_program(agent, workspace, body))["next_step"]
    again = await run_program(agent, workspace, body, build={"cflags": ["-g", "-fsanitize=address"]})
    assert again["sanitizer"][0]["kind"] == "heap-buffer-overflow" and "-fsanitize" not in again["next_step"]
