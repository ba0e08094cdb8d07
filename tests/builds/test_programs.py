"""What the run key offers."""

import pytest

from tests.builds.projects import CMAKE_PROJECT, HELLO, MAKE_PROJECT, write

LINK = "\n\t$(CC) main.c -o $@\n"
NAMED_BY_VARIABLES = {
    "set": {
        "CMakeLists.txt": 'project(p C)\nset(A one CACHE STRING "Its name (short)") # set(A no)\n'
        'add_executable("${A}" main.c)\nSET(B two)\nadd_executable(${B} main.c)\n'
    },
    "foreach": {
        "CMakeLists.txt": "project(p C)\nset(ALL\n  one\n)\nlist(APPEND ALL two)\n"
        "foreach(each ${ALL})\n  add_executable(${each} main.c)\nendforeach()\n"
    },
    "foreach in": {
        "CMakeLists.txt": "project(p C)\nset(ALL ne)\nforeach(each IN LISTS ALL)\n"
        "  add_executable(o${each} main.c)\nendforeach()\n"
        "foreach(each IN ITEMS two)\n  add_executable(${each} main.c)\nendforeach()\n"
    },
    "branches": {
        "CMakeLists.txt": "project(p C)\nif((A OR B) AND C)\n  set(N one)\nelse()\n  set(N two)\nendif()\n"
        "add_executable(${N} main.c)\nset(M no)\nset(M one)\nadd_executable(${M} main.c)\n"
    },
    "subfolders": {
        "CMakeLists.txt": "project(two C)\nadd_subdirectory(a)\nadd_subdirectory(b)\n",
        "a/CMakeLists.txt": "project(one C)\nadd_executable(${PROJECT_NAME} ../main.c)\n",
        "b/CMakeLists.txt": "add_executable(${PROJECT_NAME} ../main.c)\nadd_executable(t::t ALIAS two)\n",
    },
    "make": {
        "Makefile": f"A = one # the first\nB := t$(C)\nC = wo\nall: $(A) two\n$(A): main.c{LINK}two:{LINK}"
    },
    "make, by its name": {
        "Makefile": "ALL = one two\nA ?= one\nB = two\nall: $(ALL)\n"
        "$(A):\n\t$(CC) main.c -o $(A)\n${B}:\n\t$(CC) -o ${B} main.c\n"
    },
}


async def offered(person):
    return {program["label"]: program["arguments"] for program in (await person("programs"))["programs"]}


async def test_programs_lists_projects_and_sources_with_a_main(person, agent, workspace):
    write(workspace / "c", CMAKE_PROJECT | {"tools/CMakeLists.txt": "add_executable(${PROJECT_NAME} t.c)\n"})
    write(workspace / "m", MAKE_PROJECT)
    files = {"a.cpp": "int\nmain (int, char **) {}", "no_main.c": "int domain();", ".hidden/b.c": HELLO}
    write(workspace, files | {"out/CMakeCache.txt": "", "out/probe.c": HELLO})
    assert [
        (program["label"], program["arguments"]) for program in (await person("programs"))["programs"]
    ] == [
        ("c/ app", {"source": "c", "program": "app"}),
        ("c/ demo", {"source": "c", "program": "demo"}),
        ("m/", {"source": "m"}),
        *((name, {"source": name}) for name in ("a.cpp", "c/app/main.c", "m/app/main.c")),
    ]
    assert not (await agent("programs"))["ok"]


@pytest.mark.parametrize("files", NAMED_BY_VARIABLES.values(), ids=NAMED_BY_VARIABLES)
async def test_programs_that_variables_name_are_offered_and_run(person, workspace, files):
    write(workspace / "p", files | {"main.c": HELLO})
    programs = await offered(person)
    assert list(programs) == ["p/ one", "p/ two", "p/main.c"]
    assert (await person("deploy_and_run", target="local", **programs["p/ two"]))["stdout"] == "hello\n"


@pytest.mark.parametrize(
    "files",
    [
        {
            "CMakeLists.txt": "set(name no)\nadd_executable(one a.c)\nadd_executable(two a.c)\n"
            "function(add name)\n  add_executable(${name} a.c)\nendfunction()\n"
        },
        {"Makefile": f"ifdef X\nN = a\nelse\nN = b\nendif\none:{LINK}two:{LINK}$(N):{LINK}$(O)/a.o:{LINK}"},
    ],
    ids=["cmake", "make"],
)
async def test_the_project_stands_for_a_program_that_only_a_build_can_name(person, workspace, files):
    write(workspace / "p", files)
    assert list(await offered(person)) == ["p/ one", "p/ two", "p/"]


@pytest.mark.parametrize("start", ["int API_CDECL main(", 'extern "C" int main(', "signed int main("])
async def test_a_main_with_more_words_before_it_is_offered(person, workspace, start):
    write(workspace, {"a.cpp": start + ") {}", "b.c": "int f(void) {\n  return main();\n}"})
    assert list(await offered(person)) == ["a.cpp"]
