"""Each call runs from its own copies of what it built, whatever other builds do."""

import asyncio
import errno

import pytest

from tests.builds.projects import write
from tests.operations.runs.words import RULE, SERVICE, USES_LIBRARY, program
from tests.support.fixtures.session import caller
from tests.support.needs import need

FLAGGED = {
    "make": lambda value: {"source": "p", "build": {"make_args": [f"CFLAGS=-DV={value}"]}},
    "cmake": lambda value: {"source": "p", "build": {"system": "cmake", "cflags": [f"-DV={value}"]}},
    "one output": lambda value: {"source": "p/one.c", "build": {"cflags": [f"-DV={value}"], "output": "one"}},
}


@pytest.mark.parametrize("system", FLAGGED)
async def test_sixteen_agents_that_build_one_project_with_different_flags_each_run_their_own(
    workbench, workspace, system
):
    need("cmake" if system == "cmake" else "make")
    prints = '#include <stdio.h>\n{} int main(void) {{ printf("%d %d", V, part()); return 0; }}\n'
    part = "int part(void) { return V; }\n"
    makefile = (
        "app: main.c libpart.so\n\t$(CC) $(CFLAGS) -o $@ main.c -L. -lpart\n"
        "libpart.so: part.c\n\t$(CC) $(CFLAGS) -shared -fPIC -o $@ part.c\n"
    )
    lists = (
        "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nadd_library(part SHARED part.c)\n"
        "add_executable(app main.c)\ntarget_link_libraries(app part)\n"
    )
    files = {"main.c": prints.format("int part(void);"), "part.c": part, "one.c": prints.format(part)}
    write(
        workspace / "p", files | ({"CMakeLists.txt": lists} if system == "cmake" else {"Makefile": makefile})
    )
    write(workspace, {"service.c": SERVICE})
    workbench.gate.allow(["*"])
    agents = [caller(workbench, workbench.presence.join(f"agent {n}", "agent")) for n in range(16)]
    service = {"source": "service.c", "build": {"cflags": []}}
    results = await asyncio.gather(
        *(
            agent("deploy_and_run", target="local", services=[service], **FLAGGED[system](n))
            for n, agent in enumerate(agents)
        )
    )
    assert [result.get("stdout", result) for result in results] == [f"{n} {n}" for n in range(16)]


async def test_a_program_is_not_pruned_before_its_call_has_copied_it(
    capabilities, agent, workspace, monkeypatch
):
    monkeypatch.setattr("qnx_workbench.builds.systems.sources.KEPT_OUTPUTS", 1)
    write(workspace, {"a.c": '#include <stdio.h>\nint main(void) { printf("%d", V); return 0; }\n'})
    runs = (
        agent("deploy_and_run", target="local", source="a.c", build={"cflags": [f"-DV={n}"]})
        for n in range(12)
    )
    assert [result.get("stdout", result) for result in await asyncio.gather(*runs)] == list(
        map(str, range(12))
    )
    assert not list(capabilities.host.locations.session.glob("preparing/*"))


@pytest.mark.parametrize("is_asked", [False, True])
async def test_a_program_gets_the_library_that_its_services_build_has_just_made(
    person, ask, approve, workspace, is_asked
):
    need("make")
    driver = (
        "all: libword.so driver\n"
        "libword.so: word.c\n\t$(CC) -shared -fPIC $(CPPFLAGS) -o $@ word.c\n"
        "driver: driver.c\n\t$(CC) -o $@ driver.c\n"
    )
    word = "#define TEXT(x) #x\n#define OF(x) TEXT(x)\nconst char *word(void) { return OF(W); }\n"
    write(workspace / "d", {"Makefile": driver, "word.c": word, "driver.c": SERVICE})
    write(workspace / "p", {"Makefile": RULE.format("-L../d -lword"), "main.c": USES_LIBRARY})
    assert (await person("build", path="d", target="local"))["ok"]
    for word in ("one", "two"):
        service = {"source": "d", "build": {"make_args": [f"CPPFLAGS=-DW={word}"]}}
        arguments = {"target": "local", "source": "p", "services": [service]}
        if is_asked:
            task, request = await ask("deploy_and_run", **arguments)
            await approve(request)
        else:
            task = person("deploy_and_run", **arguments)
        assert (await asyncio.wait_for(task, 60))["stdout"] == f"{word}\n"


async def test_a_state_folder_without_hard_links_gets_copies(person, workspace, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EOPNOTSUPP, "Operation not supported")

    program(workspace, "word")
    assert (await person("deploy_and_run", target="local", binary="prog"))["ok"]
    monkeypatch.setattr("os.link", refuse)
    assert (await person("deploy_and_run", target="local", binary="prog"))["stdout"] == "word\n"
