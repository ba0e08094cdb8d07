"""A program that is older than its sources is built again or refused, and no other is."""

import os
import subprocess

import pytest

from tests.builds.projects import names, write
from tests.support.needs import need

MAIN = '#include <stdio.h>\n#include "n.h"\nint main(void) { printf("%d", N); }\n'
OTHER = '#include <stdio.h>\nint main(void) { printf("other"); }\n'
USER = '#include <stdio.h>\nint part(void);\nint main(void) { printf("%d", part()); }\n'
LISTS = "cmake_minimum_required(VERSION 3.16)\nproject(p C)\n"


@pytest.fixture
def run(agent):
    need("make")

    async def run(source=".", **arguments):
        """What the program prints, or the error."""
        result = await agent("deploy_and_run", target="local", source=source, **arguments)
        return result["stdout"] if result["ok"] else result["error"]

    return run


def define(number):
    return f"#define N {number}\n"


def part(number):
    return f"int part(void) {{ return {number}; }}\n"


@pytest.mark.parametrize(
    "makefile",
    [
        "app: app.c\n",
        "app: app.o\n",
        "app: app.c\n\t$(CC) -s -o $@ app.c\n",
        "app:\n\t$(CC) -o $@ app.c\n",
        "app: .obj/x.o\n\t$(CC) -o $@ $^\n.obj/x.o:\n\tmkdir -p .obj; $(CC) -c -o $@ app.c\n",
        "CC = qcc -Vgcc_ntox86_64\napp: app.o\n",
    ],
    ids=["direct", "an object", "stripped", "no prerequisites", "an object with none", "qcc"],
)
async def test_a_header_that_the_makefile_omits(run, agent, workspace, makefile):
    write(
        workspace, {"Makefile": makefile, "app.c": MAIN, "n.h": '#include "inc/m.h"\n', "inc/m.h": define(1)}
    )
    assert await run() == "1"
    write(workspace, {"inc/m.h": define(2)})
    assert await run() == "2"
    (step,) = (await agent("build", path=".", target="local"))["steps"]
    assert "up to date" in step["output"]


async def test_an_old_object_is_not_linked_into_a_new_program(run, workspace):
    files = {"app.c": USER, "part.c": '#include "n.h"\n' + part("N"), "n.h": define(1)}
    write(workspace, files | {"Makefile": "app: app.o part.o\n"})
    assert await run() == "1"
    write(workspace, {"n.h": define(2), "app.c": "\n" + USER})
    assert await run() == "2"


@pytest.mark.parametrize(
    "rules",
    [{"Makefile": "app: app.o\napp.o: n.h\n"}, {"CMakeLists.txt": LISTS + "add_executable(app app.c)\n"}],
)
async def test_a_file_that_was_put_back_with_an_old_date(run, workspace, rules):
    need("cmake")
    write(workspace, rules | {"app.c": MAIN, "n.h": define(1), "saved": define(2)})
    assert await run() == "1"
    os.replace(workspace / "saved", workspace / "n.h")
    assert await run() == "2"


@pytest.mark.parametrize(
    "rules",
    [
        {"Makefile": "all: a/app\nb/tool: b/main.c\n\t$(CC) -o $@ $<\na/app: a/main.c\n\t$(CC) -o $@ $<\n"},
        {
            "CMakeLists.txt": LISTS + "add_executable(app a/main.c)\n"
            "add_executable(tool EXCLUDE_FROM_ALL b/main.c)\n"
        },
    ],
    ids=["make", "cmake"],
)
async def test_a_program_that_the_goal_leaves_out(run, agent, workspace, rules):
    need("cmake")
    goal = {"make_args": ["b/tool" if "Makefile" in rules else "tool"]}
    write(workspace, rules | {"a/main.c": OTHER, "b/main.c": MAIN, "b/n.h": define(1)})
    assert await run(program="tool", build=goal) == "1"
    write(workspace, {"a/main.c": "\n" + OTHER})
    assert await run(program="tool") == "1"
    write(workspace, {"b/n.h": define(2)})
    error = await run(program="tool")
    assert "tool is older than b/n.h" in error["message"] and "`make_args`" in error["hint"]
    assert await run(program="app") == "other"
    assert (await run())["hint"] == "Set `program` to one of: app, tool."
    built = await agent("build", path=".", target="local")
    assert names(built) == ["app"] and "tool is older" in built["warning"] and len(built["steps"]) == 1
    assert await run(program="tool", build=goal) == "2"


async def test_only_the_program_whose_source_changed_is_built_again(agent, workspace):
    files = {"server.c": MAIN, "pulse_server.c": OTHER, "n.h": define(1), "spare.c": OTHER}
    write(workspace, files | {"Makefile": "all: server pulse_server\n"})
    await agent("build", path=".")
    write(workspace, {"n.h": define(2), "spare.c": "\n"})
    built = await agent("build", path=".")
    assert names(built) == ["pulse_server", "server"]
    assert [("pulse_server" in step["output"], "server.c" in step["output"]) for step in built["steps"]] == [
        (False, True)
    ]


async def test_a_header_that_an_if_leaves_out_refuses_nothing(run, workspace):
    need("cmake")
    source = '#ifdef __QNX__\n#include "n.h"\n#endif\n' + OTHER
    write(workspace, {"CMakeLists.txt": LISTS + "add_executable(app app.c)\n", "app.c": source, "n.h": ""})
    assert await run() == "other"
    write(workspace, {"n.h": define(2)})
    assert await run() == "other"


@pytest.mark.parametrize(
    "makefile",
    [
        "app: app.c part.c\n\t-$(CC) -o $@ $^\n",
        "app: app.c part.o\n\t$(CC) -o $@ $^\npart.o: part.c\n\t$(CC) -c part.c || true\n",
    ],
)
async def test_an_error_that_the_makefile_passes_over(run, workspace, makefile):
    write(workspace, {"Makefile": makefile, "app.c": USER, "part.c": part(1)})
    assert await run() == "1"
    write(workspace, {"part.c": part("missing"), "app.c": "\n" + USER})
    for _ in range(2):
        error = await run()
        assert "older than" in error["message"] and "after an error" in error["hint"]
    write(workspace, {"part.c": part(2)})
    assert await run() == "2"


async def test_a_dry_run_runs_no_old_program(run, workspace):
    write(workspace, {"Makefile": "app: app.c\n", "app.c": MAIN, "n.h": define(1)})
    assert await run() == "1"
    write(workspace, {"app.c": OTHER})
    assert "app is older than app.c" in (await run(build={"make_args": ["-n"]}))["message"]


@pytest.mark.parametrize(
    "rule", ["libpart.a: part.o\n\t$(AR) rcs $@ $^\n", "libpart.so: part.c\n\t$(CC) -shared -o $@ $^\n"]
)
async def test_a_library_of_a_project_beside_it(run, agent, workspace, rule):
    library = rule.partition(":")[0]
    makefile = f"app: app.c ../lib/{library}\n\t$(CC) -o $@ app.c -L../lib -lpart\n"
    write(
        workspace, {"app/Makefile": makefile, "app/app.c": USER, "lib/Makefile": rule, "lib/part.c": part(1)}
    )
    await agent("build", path="lib")
    assert await run("app") == "1"
    write(workspace, {"lib/part.c": part(2)})
    error = await run("app")
    assert f"app uses ../lib/{library}, which is older than ../lib/part.c" in error["message"]
    await agent("build", path="lib")
    assert await run("app") == "2"


async def test_a_tree_that_was_built_by_hand_is_not_built_again(agent, workspace):
    write(workspace, {"Makefile": "app: app.o\n", "app.c": OTHER})
    subprocess.run([need("make")], cwd=workspace, check=True)
    (step,) = (await agent("build", path="."))["steps"]
    assert "up to date" in step["output"]


async def test_cleaning_away_a_library_whose_source_has_changed(agent, workspace):
    makefile = "libpart.so: part.c\n\t$(CC) -shared -o $@ $<\nclean:\n\trm libpart.so\n"
    write(workspace, {"Makefile": makefile, "part.c": part(1)})
    assert names(await agent("build", path=".")) == ["libpart.so"]
    write(workspace, {"part.c": part(2)})
    assert names(await agent("build", path=".", make_args=["clean"])) == []
