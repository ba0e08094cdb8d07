"""What the run key offers."""

import subprocess

import pytest

from qnx_workbench.builds.programs import find_programs
from qnx_workbench.host.context import Host
from tests.builds.projects import CMAKE_PROJECT, HELLO, MAKE_PROJECT, write
from tests.support.needs import need

LISTS = """\
cmake_minimum_required(VERSION 3.15)
project(p C)
file(WRITE ${CMAKE_BINARY_DIR}/ran "")
option(FUZZ "" OFF)
if(FUZZ)
  add_executable(fuzzer main.c)
endif()
function(add name)
  add_executable(test_${name} main.c)
endfunction()
add(a)
add(b)
set_target_properties(test_b PROPERTIES OUTPUT_NAME renamed)
"""
MAKEFILE = """\
X := $(shell touch ran)
all: one a/t b/t
one a/t b/t extra: main.c
\tmkdir -p $(@D) && $(CC) -Wl,-rpath,$@ -o $@ main.c
"""


async def offered(person):
    return {program["label"]: program["arguments"] for program in (await person("programs"))["programs"]}


async def test_before_a_build_a_project_stands_for_its_programs_and_nothing_is_run(person, agent, workspace):
    write(workspace / "c", CMAKE_PROJECT | {"CMakeLists.txt": LISTS})
    write(workspace / "m", MAKE_PROJECT | {"Makefile": MAKEFILE})
    files = {"a.cpp": "int\nmain (int, char **) {}", "no_main.c": "int domain();", ".hidden/b.c": HELLO}
    write(workspace, files | {"out/CMakeCache.txt": "", "out/probe.c": HELLO})
    assert (await person("programs"))["programs"] == [
        {"label": "c/", "kind": "project", "arguments": {"source": "c"}, "needs_build": True},
        {"label": "m/", "kind": "project", "arguments": {"source": "m"}, "needs_build": True},
        {"label": "a.cpp", "kind": "source", "arguments": {"source": "a.cpp"}},
    ]
    assert not list(workspace.rglob("ran")) and not (await agent("programs"))["ok"]


async def test_cmakes_programs_are_those_that_it_configured(person, workspace, host):
    need("cmake")
    write(workspace / "p", {"CMakeLists.txt": LISTS, "main.c": "not C"})
    assert not (await person("build", path="p", target="local"))["ok"]
    programs = await offered(person)
    assert list(programs) == ["p/ renamed", "p/ test_a"]
    write(workspace / "p", {"main.c": HELLO})
    assert (await person("deploy_and_run", target="local", **programs["p/ renamed"]))["stdout"] == "hello\n"

    # A listed program is run without this option, and so this one would not be built.
    assert (await person("build", path="p", target="local", cache={"FUZZ": "ON"}))["ok"]
    restarted = Host.load(workspace, host.environment)
    assert [program.label for program in find_programs(restarted)] == ["p/ renamed", "p/ test_a"]
    write(workspace / "p", {"CMakeLists.txt": LISTS + "add(c)\n"})
    assert list(await offered(person)) == ["p/ renamed", "p/ test_a", "p/"]


async def test_a_folder_that_the_user_configured_has_its_own_programs(person, workspace):
    need("cmake")
    query = "out/debug/.cmake/api/v1/query/client-editor/codemodel-v2"
    write(workspace / "p", {"CMakeLists.txt": LISTS, "main.c": HELLO, query: ""})
    subprocess.run(
        ["cmake", "-Bout/debug", "-DFUZZ=ON"], cwd=workspace / "p", check=True, capture_output=True
    )
    programs = await offered(person)
    assert list(programs) == ["p/", *(f"p/out/debug/ {name}" for name in ("fuzzer", "renamed", "test_a"))]
    assert (await person("deploy_and_run", target="local", **programs["p/out/debug/ fuzzer"]))[
        "exit_code"
    ] == 0


async def test_makes_programs_are_those_that_it_built(person, workspace):
    need("make")
    write(workspace / "p", {"Makefile": MAKEFILE, "main.c": HELLO})
    assert (await person("build", path="p", target="local"))["ok"]
    programs = await offered(person)
    assert list(programs) == ["p/ a/t", "p/ b/t", "p/ one"]
    assert (await person("deploy_and_run", target="local", **programs["p/ b/t"]))["stdout"] == "hello\n"


async def test_the_sources_of_a_project_that_makes_no_program_are_offered(person, workspace):
    need("make")
    rules = "libx.so: x.c\n\t$(CC) -shared -o $@ x.c\n"
    write(workspace / "p", {"Makefile": rules, "x.c": "int x;\n", "example.c": HELLO})
    assert (await person("build", path="p", target="local"))["ok"]
    assert list(await offered(person)) == ["p/example.c"]


@pytest.mark.parametrize("start", ["int API_CDECL main(", 'extern "C" int main(', "signed int main("])
async def test_a_main_with_more_words_before_it_is_offered(person, workspace, start):
    write(workspace, {"a.cpp": start + ") {}", "b.c": "int f(void) {\n  return main();\n}"})
    assert list(await offered(person)) == ["a.cpp"]
