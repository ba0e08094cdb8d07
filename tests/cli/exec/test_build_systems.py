"""`exec` as the wrapper of real build systems, and as the one who starts the workbench."""

import asyncio
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from qnx_workbench.host.sockets import runtime_directory
from tests.cli.exec.conftest import ACTOR
from tests.support.fixtures.processes import end_workbench, workbench_pid
from tests.support.mcp_clients import COMMAND
from tests.support.needs import need
from tests.support.waiting import is_alive, until

CMAKE = """
cmake_minimum_required(VERSION 3.20)
project(tried C CXX)
enable_testing()
include(GoogleTest)
try_run(STATUS BUILT ${CMAKE_BINARY_DIR} ${CMAKE_SOURCE_DIR}/actor.c
    RUN_OUTPUT_VARIABLE SAID ARGS out hi exit 7)
message(STATUS "try_run: ${STATUS} ${SAID}.")
add_executable(actor actor.c)
add_executable(cases cases.cpp)
target_link_libraries(cases gtest gtest_main)
gtest_discover_tests(cases XML_OUTPUT_DIR ${CMAKE_BINARY_DIR}/xml DISCOVERY_TIMEOUT 60)
add_test(NAME data COMMAND actor show ${CMAKE_SOURCE_DIR}/data.txt err e out o)
add_test(NAME skips COMMAND actor exit 77)
add_test(NAME fails COMMAND actor exit 3)
add_test(NAME crashes COMMAND actor crash)
add_test(NAME variables COMMAND actor env)
set_tests_properties(skips PROPERTIES SKIP_RETURN_CODE 77)
set_tests_properties(variables PROPERTIES ENVIRONMENT "OWN=yes;HOME=/nowhere")
"""
CASES = "#include <gtest/gtest.h>\nTEST(Sum, Right) {}\nTEST(Sum, Wrong) { EXPECT_EQ(1, 2); }\n"
MESON = """
project('tried', 'c')
message('ran: ' + meson.get_compiler('c').run('int main(void) { return 7; }').returncode().to_string())
actor = executable('actor', 'actor.c', link_with: shared_library('part', 'part.c'), link_args: '-Wl,-u,part')
test('data', actor, args: ['show', files('data.txt'), 'err', 'e'])
test('skips', actor, args: ['exit', '77'])
test('fails', actor, args: ['exit', '3'])
test('crashes', actor, args: 'crash')
test('variables', actor, args: 'env', env: {'OWN': 'yes'})
"""


@pytest.fixture
def sources(project, monkeypatch):
    shutil.copy(ACTOR, project)
    (project / "data.txt").write_text("data")
    monkeypatch.setenv("HOSTS_OWN", "hidden")
    return project


def count_workbenches():
    return len(list(Path(runtime_directory()).glob("*.sock")))


async def test_as_the_emulator_of_cmake(sources, ssh_target, run, tmp_path):
    (sources / "CMakeLists.txt").write_text(CMAKE)
    (sources / "cases.cpp").write_text(CASES)
    build, emulator = tmp_path / "build", f"-DCMAKE_CROSSCOMPILING_EMULATOR={COMMAND};exec;-t;{ssh_target};--"
    status, out, err = await run(need("cmake"), "-B", build, "-DCMAKE_SYSTEM_NAME=Linux", emulator)
    assert (status, b"try_run: 7 hi." in out) == (0, True), out + err
    assert (await run("cmake", "--build", build))[0] == 0
    _, out, _ = await run("ctest", "-j4", "--output-junit", "junit.xml", cwd=build)
    verdicts = re.findall(r"Test +#\d+: (\S+) \.+[ *]+(\w+(?:: \w+)?)", out.decode())
    assert dict(verdicts) == {
        "Sum.Right": "Passed",
        "Sum.Wrong": "Failed",
        "data": "Passed",
        "skips": "Skipped",
        "fails": "Failed",
        "crashes": "Exception: SegFault",
        "variables": "Passed",
    }
    log = (build / "Testing/Temporary/LastTest.log").read_text()
    assert "\ndataeo\n" in log and "\nOWN=yes\n" in log and "NULL pointer" in log
    assert "hidden" not in log
    assert 'failures="1"' in (build / "xml/Sum.Wrong.xml").read_text()
    assert (count_workbenches(), bool(workbench_pid(sources))) == (1, True)


async def test_a_timeout_of_ctest_ends_the_program_and_spares_the_workbench(
    project, actor, ssh_target, start
):
    """ctest kills a test with all its descendants, and this test is the one that starts the workbench."""
    wrapped = f'add_test(hangs "{COMMAND}" exec -t {ssh_target} "{actor}" hang)\n'
    (project / "CTestTestfile.cmake").write_text(wrapped)
    (project / ".git").mkdir()
    served = set()
    # A try that is killed before the program starts leaves the runner built for the next.
    for _ in range(20):
        out, _ = await (await start(need("ctest"), "-V", "--timeout", "3")).communicate()
        served |= {workbench_pid(project)} - {None}
        if found := re.search(rb"pids (\d+) (\d+)", out):
            break
    assert b"Timeout" in out and found
    await until(lambda: not any(is_alive(int(pid)) for pid in found.groups()))
    assert served == {workbench_pid(project)}


async def test_as_the_wrapper_of_meson(sources, there, run, tmp_path):
    (sources / "meson.build").write_text(MESON)
    (sources / "part.c").write_text("int part(void) { return 0; }\n")
    (tmp_path / "cross.ini").write_text(
        f"[binaries]\nc = 'gcc'\nexe_wrapper = {list(there)}\n[properties]\nneeds_exe_wrapper = true\n"
        "[host_machine]\nsystem = 'linux'\ncpu_family = 'x86_64'\ncpu = 'x86_64'\nendian = 'little'\n"
    )
    build = tmp_path / "build"
    status, out, err = await run(need("meson"), "setup", build, "--cross-file", tmp_path / "cross.ini")
    assert (status, b"ran: 7" in out) == (0, True), out + err
    await run("meson", "test", "-C", build)
    lines = (build / "meson-logs/testlog.json").read_text().splitlines()
    results = {re.split("[: ]", each["name"])[-1]: each for each in map(json.loads, lines)}
    assert {name: (each["result"], each["returncode"]) for name, each in results.items()} == {
        "data": ("OK", 0),
        "skips": ("SKIP", 77),
        "fails": ("FAIL", 3),
        "crashes": ("FAIL", -signal.SIGSEGV),
        "variables": ("OK", 0),
    }
    assert [results["data"][name].strip() for name in ("stdout", "stderr")] == ["data", "e"]
    variables = results["variables"]["stdout"]
    assert "\nOWN=yes\n" in variables and "MALLOC_PERTURB_=" in variables and "hidden" not in variables
    assert count_workbenches() == 1


async def test_programs_of_no_project_share_one_workbench(built_actor, run, start, tmp_path):
    stray = f"{runtime_directory()}-exec"
    folders = [tmp_path / name for name in "abcd"]
    for folder in folders:
        folder.mkdir()
        shutil.copy(built_actor, folder)
    try:
        first = {"GTEST_FILTER": "first"}
        together = (run(COMMAND, "exec", "./actor", "exit", "5", cwd=folder, env=first) for folder in folders)
        assert await asyncio.gather(*together) == [(5, b"", b"")] * 4
        assert count_workbenches() == 1
        _, out, _ = await run(COMMAND, "exec", "./actor", "env", cwd=folders[0])
        assert b"PWD=" in out and b"GTEST_FILTER" not in out

        process = await start(COMMAND, "exec", "./actor", "hang", cwd=folders[0])
        pids = [int(word) for word in (await process.stdout.readline()).split()[1:]]
        os.kill(workbench_pid(stray), signal.SIGKILL)
        _, err = await process.communicate()
        assert (process.returncode, b"The workbench ended" in err) == (125, True)
        await until(lambda: not any(map(is_alive, pids)))
    finally:
        await end_workbench(stray)


async def test_under_bazel_it_starts_no_workbench(actor, run):
    env = {"TEST_SRCDIR": "/runfiles", "TEST_TARGET": "//:t"}
    status, _, err = await run(COMMAND, "exec", actor, env=env)
    assert (status, b"qnx-workbench serve" in err, count_workbenches()) == (125, True, 0)


async def test_on_a_qnx_target(listening, qnx_target, sdp, run, start, workspace):
    sdp.qcc(workspace, "-g", ACTOR, "-o", "actor")
    wrapped = COMMAND, "exec", "-t", qnx_target, "./actor"
    assert await run(*wrapped, "cat", "err", "e", "exit", "9", given=b"\0in") == (9, b"\0in", b"e")
    status, _, err = await run(*wrapped, "crash")
    assert (status, b"#0 fall" in err) == (-signal.SIGSEGV, True), err
    process = await start(*wrapped, "hang")
    pids = [int(word) for word in (await process.stdout.readline()).split()[1:]]
    process.kill()
    await until(lambda: not any(map(is_alive, pids)))


def test_the_client_imports_nothing_slow():
    code = "import sys, qnx_workbench.cli.entry, qnx_workbench.cli.exec.client; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "qnx_workbench.cli.exec.client" in loaded
    assert loaded.isdisjoint({"asyncio", "click", "dataclasses", "json", "pydantic", "socket", "subprocess"})
