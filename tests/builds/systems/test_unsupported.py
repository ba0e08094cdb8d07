import pytest

from tests.builds.projects import HELLO, output_of, write


@pytest.mark.parametrize(
    ("project_file", "system"),
    [
        ("Makefile.in", "autotools"),
        ("BUILD.bazel", "Bazel"),
        ("SConstruct", "SCons"),
        ("Cargo.toml", "Cargo"),
        ("meter.pro", "qmake"),
        (".cproject", "Momentics"),
        ("Makefile.qnx", "make"),
        ("CmakeLists.txt", "only the name CMakeLists.txt"),
    ],
)
async def test_another_systems_project_is_named_and_not_compiled(agent, workspace, project_file, system):
    write(workspace, {"meter/a.c": HELLO, f"meter/{project_file}": ""})
    error = (await agent("deploy_and_run", target="local", source="meter"))["error"]
    assert error["code"] == "invalid_argument"
    assert project_file in error["message"] and system in error["message"] and "`binary`" in error["hint"]
    assert not (workspace / "build-workbench").exists()


async def test_the_project_file_itself_is_named_too(agent, workspace):
    write(workspace, {"a.c": HELLO, "BUILD.bazel": ""})
    assert "Bazel" in (await agent("build", path="BUILD.bazel"))["error"]["message"]


async def test_its_sources_are_compiled_when_the_call_asks_for_that(agent, workspace):
    write(workspace, {"a.c": HELLO, "BUILD.bazel": ""})
    for asking in ({"path": ".", "system": "gcc"}, {"path": ".", "sources": ["a.c"]}, {"path": "a.c"}):
        assert output_of(await agent("build", **asking)) == "hello\n"


async def test_a_makefile_beside_it_is_used_and_a_folder_of_that_name_is_no_project(agent, workspace):
    write(workspace, {"made/a.c": HELLO, "made/configure.ac": "", "made/Makefile": "a: a.c\n"})
    write(workspace, {"loose/a.c": HELLO, "loose/BUILD/notes": ""})
    assert [(await agent("build", path=path))["system"] for path in ("made", "loose")] == ["make", "gcc"]


@pytest.mark.parametrize(
    ("project_file", "text", "system"),
    [
        ("BUILD.bazel", 'cc_binary(srcs = glob(["src/**/*.c"]))', "Bazel"),
        ("meter.pro", "SOURCES += $$PWD/src/a.c", "qmake"),
        ("meter.vcxproj", '<ClCompile Include="src\\a.c" />', "Visual Studio"),
        (".cproject", "", "Momentics"),
        ("meson.build", "executable('a', 'src/a.c')", "Meson"),
        ("Makefile.am", "a_SOURCES = src/a.c", "autotools"),
    ],
)
async def test_a_folder_of_its_sources_is_named_and_one_of_them_says_so(
    agent, workspace, project_file, text, system
):
    write(workspace / "meter", {"src/a.c": HELLO, project_file: text})
    message = (await agent("build", path="meter/src"))["error"]["message"]
    assert f"meter/{project_file}" in message and system in message
    assert (
        f"without the flags of meter/{project_file}"
        in (await agent("build", path="meter/src/a.c"))["warning"]
    )


async def test_the_failure_of_one_source_names_its_project_and_a_stranger_is_left_alone(agent, workspace):
    files = {"a.c": '#include "config.h"\n', "SConstruct": "Program('a.c')", "try/a.c": HELLO}
    write(workspace, files)
    assert "SConstruct" in (await agent("build", path="a.c"))["error"]["hint"]
    for path in ("try", "try/a.c"):
        result = await agent("build", path=path, os="linux")
        assert (output_of(result), result.get("warning")) == ("hello\n", None)


async def test_the_picker_offers_a_project_in_place_of_its_sources(person, agent, workspace):
    files = {"meter/BUILD": 'srcs = ["a.c", "b.c"]', "meter/a.c": HELLO, "meter/b.c": HELLO, "try.c": HELLO}
    write(workspace, files | {"old/configure": "#!/bin/sh\n", "old/a.c": HELLO})
    offered = {program["label"]: program["arguments"] for program in (await person("programs"))["programs"]}
    assert list(offered) == ["old/", "try.c", "meter/BUILD (cannot be built here)"]
    refused = await agent("deploy_and_run", target="local", **offered["meter/BUILD (cannot be built here)"])
    assert "Bazel" in refused["error"]["message"]
