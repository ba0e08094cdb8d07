"""The coverage of a run, of its services and of its libraries."""

import os
import subprocess
from pathlib import Path

import pytest

from qnx_workbench.cli.run_report import render_run
from qnx_workbench.model.results.runs import RunResult
from qnx_workbench.model.wire import from_wire
from qnx_workbench.session.results.brief import Brief
from tests.builds.projects import write
from tests.support.needs import need
from tests.support.programs import poll_to_the_end

COVERAGE = {"variant": "coverage"}
MAIN = """#include <stdlib.h>
#include <unistd.h>
int gear(int speed);
int main(int argc, char **argv)
{
    if (argc > 1 && *argv[1] == 'a')
        abort();
    if (argc > 1 && *argv[1] == 'q')
        _exit(0);
    return gear(argc);
}
"""
GEAR = """int gear(int speed)
{
    if (speed > 1) {
        speed++;

        return speed;
    }
    return 0;
}
"""
SERVER = """#include <signal.h>
#include <stdio.h>
#include <unistd.h>
static void end(int number) {}
int main(int argc, char **argv)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGTERM);
    if (argc > 1)
        sigprocmask(SIG_BLOCK, &set, 0);
    puts("up");
    fflush(stdout);
    return argc > 1 ? sigwait(&set, &argc) : pause();
}
"""
CMAKE = """cmake_minimum_required(VERSION 3.13)
project(p C)
add_library(gear SHARED gear.c)
add_library(spare STATIC spare.c)
add_executable(main main.c)
add_executable(server server.c)
target_link_libraries(main gear)
"""
SOURCES = {"source": "p/main.c", "build": COVERAGE | {"sources": ["gear.c"]}}


@pytest.fixture(autouse=True)
def sources(workspace):
    spare = "int spare(void)\n{\n    return 1;\n}\n"
    write(workspace, {"p/main.c": MAIN, "p/gear.c": GEAR, "p/server.c": SERVER, "p/spare.c": spare})


def not_run(result):
    assert "files" in result.get("coverage", ()), result
    return {file["path"]: file["not_run"] for file in result["coverage"]["files"]}


async def test_each_run_has_its_own_lines(agent, workspace, tmp_path):
    need("genhtml")
    first = await agent("deploy_and_run", target="local", **SOURCES)
    assert not_run(first) == {"p/gear.c": "4-6", "p/main.c": "7, 9"}
    assert first["summary"].endswith("Coverage: 7 of 11 lines ran (63.6%).")
    said = subprocess.run(
        ["genhtml", "-o", tmp_path / "html", first["coverage"]["lcov"]], capture_output=True, text=True
    )
    assert (said.returncode, said.stderr) == (0, "") and "(7 of 11 lines)" in said.stdout
    assert "not run: p/gear.c:4-6 (2 of 5 lines)" in render_run(from_wire(RunResult, first))
    assert Brief(str(workspace), {}).of(first)["coverage"] == {
        "lines": 11,
        "lines_run": 7,
        "files": [{"path": "p/gear.c", "not_run": "4-6"}, {"path": "p/main.c", "not_run": "7, 9"}],
        "lcov": first["coverage"]["lcov"],
    }
    again = await agent("deploy_and_run", target="local", binary=first["binary"], args=["x"])
    assert not_run(again) == {"p/gear.c": "8", "p/main.c": "7, 9"}
    assert not list(workspace.rglob("*.gcda"))


@pytest.mark.parametrize(("argument", "said"), [("a", "main was ended by SIGABRT"), ("q", "_exit()")])
async def test_a_program_that_writes_no_counts_has_no_figure(agent, argument, said):
    result = await agent("deploy_and_run", target="local", args=[argument], **SOURCES)
    assert list(result["coverage"]) == ["missing"] and said in result["coverage"]["missing"][0]
    assert "There is no coverage." in result["summary"] and "%" not in result["summary"]


async def test_a_project_with_a_library_and_a_service(agent, workspace, ssh_target):
    need("cmake")
    write(workspace, {"p/CMakeLists.txt": CMAKE})
    run = {"target": ssh_target, "source": "p", "program": "main", "build": COVERAGE}
    service = {"program": "server", "ready": {"output": "up"}}
    whole = await agent("deploy_and_run", **run, services=[service | {"args": ["exit on SIGTERM"]}])
    assert not_run(whole) == {"p/gear.c": "4-6", "p/main.c": "7, 9", "p/server.c": "4", "p/spare.c": "1-3"}
    assert "missing" not in whole["coverage"]
    killed = await agent("deploy_and_run", **run, services=[service])
    assert not_run(killed).keys() == {"p/gear.c", "p/main.c", "p/spare.c"}
    assert "some counts are missing. server was ended by SIGTERM" in killed["summary"]


async def test_a_background_run_outlasts_the_next_build(agent, workspace):
    need("make")
    write(workspace, {"p/Makefile": "server: server.o\n"})
    run = {"target": "local", "source": "p", "build": COVERAGE}
    started = await agent("run_start", **run, args=["exit on SIGTERM"])
    await agent("run_poll", target="local", run_id=started["run_id"], wait_s=10)
    write(workspace, {"p/server.c": f"{SERVER}int more(void) {{ return 1; }}\n"})
    assert (await agent("build", target="local", path="p", **COVERAGE))["ok"]
    await agent("run_stop", target="local", run_id=started["run_id"])
    assert not_run(await poll_to_the_end(agent, started)) == {"p/server.c": "4"}


async def test_through_the_sdp(agent, qnx_target, workbench):
    result = await agent("deploy_and_run", target=qnx_target, **SOURCES)
    assert not_run(result) == {"p/gear.c": "4-6", "p/main.c": "7, 9"}
    *_, call = workbench.timeline.state.calls.values()
    assert any(f"nto{os.uname().machine}-gcov --json-format" in command for command in call.commands)


async def test_a_target_that_compiles(agent, host, workspace, sshd_factory, register_sshd, tmp_path):
    need("make")
    write(workspace, {"p/Makefile": "main: main.o gear.o\n"})
    (tools := tmp_path / "no-compiler").mkdir()
    (tools / "sh").symlink_to(need("sh"))
    host.environment = {**host.environment, "PATH": str(tools)}
    server = sshd_factory(user="non-root")
    board = register_sshd(server, f"counter-{server.fingerprint.encode().hex()[-16:]}")
    result = await agent("deploy_and_run", target=board, source="p", build=COVERAGE)
    assert result["exit_code"] == 0 and "This host has no gcov" in result["summary"]
    (tools / "gcov").symlink_to(need("gcov"))
    for what in ({"source": "p", "build": COVERAGE}, SOURCES):
        result = await agent("deploy_and_run", target=board, **what)
        assert not_run(result) == {"p/gear.c": "4-6", "p/main.c": "7, 9"}


async def test_as_another_user(agent, sshd, ssh_target, monkeypatch):
    monkeypatch.setenv("QNX_MCP_RUN_AS", "4242:4243")
    sshd.directory.chmod(0o755)
    result = await agent("deploy_and_run", target=ssh_target, cwd="/", **SOURCES)
    if sshd.uid == 0:
        assert not_run(result) == {"p/gear.c": "4-6", "p/main.c": "7, 9"}
    else:
        assert result["error"]["code"] == "config_error"


async def test_clang_and_relative_names(agent, workspace):
    need("clang"), need("llvm-cov")
    (workspace / "p/out").mkdir()
    for name in ("main", "gear"):
        argv = ["clang", "--coverage", "-c", f"{name}.c", "-o", f"out/{name}.o"]
        subprocess.run(argv, cwd=workspace / "p", check=True)
    subprocess.run(["clang", "--coverage", "main.o", "gear.o"], cwd=workspace / "p/out", check=True)
    result = await agent("deploy_and_run", target="local", binary="p/out/a.out")
    assert not_run(result) == {"p/gear.c": "4-6", "p/main.c": "7, 9"}
    assert "FNDA:1,gear\n" in Path(result["coverage"]["lcov"]).read_text()


async def test_the_screen_shows_the_lines(screen, person):
    await person("deploy_and_run", target="local", **SOURCES)
    screen.ui.show("output")
    await screen.shows("Coverage: 7 of 11 lines ran")
    await screen.press("enter")
    await screen.shows("not run: 4-6")
