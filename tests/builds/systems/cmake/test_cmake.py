import json
import subprocess

import pytest

from tests.builds.projects import CMAKE_PROJECT, HELLO, names, output_of, programs, write
from tests.support.needs import need

PRESETS = {
    "version": 3,
    "configurePresets": [
        {"name": "base", "hidden": True, "binaryDir": "${sourceDir}/out/${presetName}", "generator": "Ninja"},
        {"name": "dev", "inherits": "base", "cacheVariables": {"LABEL": "preset"}},
    ],
    "buildPresets": [{"name": "only-library", "configurePreset": "dev", "targets": "answer"}],
}
LOGGING_PROJECT = {
    "CMakeLists.txt": "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nadd_executable(p p.c)\n"
    "target_link_libraries(p slog2)\n",
    "p.c": '#include <sys/slog2.h>\nint main(void) { slog2c(0, 0, SLOG2_INFO, "x"); }\n',
}


@pytest.fixture
def project(workspace):
    need("cmake")
    return write(workspace / "my project", CMAKE_PROJECT)


async def test_a_project_is_configured_once_and_reports_progress(agent, workbench, project):
    progress = []
    first = await workbench.call(
        agent.actor, "build", {"path": "my project"}, lambda step: progress.append(step.text)
    )
    assert names(first) == ["app", "libanswer.so.1.2.3"]
    assert (output_of(first), programs(first)[0]["debug_info"]) == ("plain 42 0\n", True)
    assert "Configuring my project/build-linux-x86_64" in progress
    assert any("%]" in line for line in progress)
    second = await agent("build", path="my project", make_args=["--target", "install"])
    assert [step["argv"][1] for step in second["steps"]] == ["--build"]
    assert (project / "build-linux-x86_64/stage/usr/local/bin/app").is_file()


async def test_variables_and_flags_last_only_while_the_call_sets_them(agent, project):
    given = {"cache": {"LABEL": "two words"}, "cflags": ["-DEXTRA=5"], "ldflags": ["-lm", "-Wl,-z,now"]}
    assert output_of(await agent("build", path="my project", **given)) == "two words 42 5\n"
    assert output_of(await agent("build", path="my project")) == "plain 42 0\n"


@pytest.mark.parametrize("arch", ["x86_64", "aarch64le"])
async def test_qnx_gets_a_generated_toolchain_file(agent, project, sdp, arch):
    need("aarch64-linux-gnu-gcc")
    (program,) = programs(await agent("build", path="my project", arch=arch))
    assert (program["path"], program["qnx"]) == (str(project / f"build-qnx-{arch}/app"), True)
    assert any(f"-Vgcc_nto{arch}" in call and call[-1].endswith("main.c") for call in sdp.calls())


async def test_find_library_looks_in_the_sdps_folder_for_the_architecture(agent, workspace, sdp):
    lists = LOGGING_PROJECT["CMakeLists.txt"].replace(
        "target_link_libraries(p slog2)", "find_library(LOG slog2 REQUIRED)\ntarget_link_libraries(p ${LOG})"
    )
    write(workspace, LOGGING_PROJECT | {"CMakeLists.txt": lists})
    assert programs(await agent("build", path=".", arch="x86_64"))[0]["qnx"]
    cache = (workspace / "build-qnx-x86_64/CMakeCache.txt").read_text()
    assert f"LOG:FILEPATH={sdp.target_dir}/x86_64/usr/lib/libslog2.a" in cache


@pytest.mark.parametrize("arch", ["x86_64", "aarch64le"])
async def test_linux_projects_find_slog2(agent, workspace, arch):
    need("aarch64-linux-gnu-gcc")
    write(workspace, LOGGING_PROJECT)
    assert programs(await agent("build", path=".", arch=arch))[0]["arch"] == arch


async def test_a_preset_builds_where_it_says(agent, project):
    need("ninja")
    write(project, {"CMakePresets.json": "\ufeff" + json.dumps(PRESETS)})
    assert names(await agent("build", path="my project", preset="only-library")) == ["libanswer.so.1.2.3"]
    result = await agent("build", path="my project", preset="dev")
    assert (output_of(result), programs(result)[0]["path"]) == ("preset 42 0\n", str(project / "out/dev/app"))
    error = (await agent("build", path="my project", preset="base"))["error"]
    assert error["hint"] == "Its presets are dev, only-library."


async def test_a_preset_for_the_host_keeps_its_folder_when_cross_compiling(agent, project, sdp):
    need("ninja")
    write(project, {"CMakePresets.json": json.dumps(PRESETS)})
    result = await agent("build", path="my project", preset="dev")
    assert programs(result)[0]["qnx"] and output_of(result) == "preset 42 0\n"
    assert not (project / "out").exists()


@pytest.mark.parametrize("text", ["", "{", "[]", '{"configurePresets": [{"name": "dev", "inherits": "x"}]}'])
async def test_damaged_presets_are_refused(agent, project, text):
    write(project, {"CMakePresets.json": text})
    assert (await agent("build", path="my project", preset="dev"))["error"]["code"] == "invalid_argument"


async def test_the_projects_own_toolchain_file_is_used(agent, project, sdp):
    settings = "set(CMAKE_SYSTEM_NAME QNX)\nset(CMAKE_C_COMPILER $ENV{QNX_HOST}/usr/bin/qcc)\n"
    write(project, {"cmake/qnx.cmake": settings + 'set(CMAKE_C_FLAGS_INIT "-Vgcc_ntox86_64 -DEXTRA=9")\n'})
    result = await agent("build", path="my project", toolchain_file="cmake/qnx.cmake")
    assert programs(result)[0]["qnx"] and output_of(result) == "plain 42 9\n"


async def test_a_configured_folder_keeps_its_settings(agent, workspace, project, sdp):
    subprocess.run(["cmake", "-S", project, "-B", workspace / "mine", "-DLABEL=mine"], capture_output=True)
    assert output_of(await agent("build", path="mine", os="linux")) == "mine 42 0\n"
    result = await agent("build", path="my project", build_dir="../mine", os="linux", cflags=["-DEXTRA=1"])
    assert output_of(result) == "mine 42 1\n"
    assert (await agent("build", path="mine", os="qnx"))["error"]["code"] == "arch_mismatch"


async def test_errors_from_cmake_and_from_the_compiler_have_places(agent, project):
    lists = CMAKE_PROJECT["lib/CMakeLists.txt"]
    write(project, {"lib/CMakeLists.txt": "\nfind_package(Nowhere REQUIRED)\n"})
    error = (await agent("build", path="my project"))["diagnostics"][0]
    assert (error["file"], error["line"]) == (str(project / "lib/CMakeLists.txt"), 2)
    assert "FindNowhere.cmake" in error["message"]
    root = "#include <math.h>\n" + HELLO.replace("return 0", "volatile double x = 2; return cbrt(x)")
    write(project, {"lib/CMakeLists.txt": lists, "app/main.c": root})
    result = await agent("build", path="my project")
    assert result["diagnostics"][0]["file"] == str(project / "app/main.c")
    assert result["error"]["hint"] == "Link with -lm: add m to target_link_libraries()."


async def test_a_licence_failure_shows_through_cmakes_compiler_test(agent, project, sdp, monkeypatch):
    monkeypatch.setenv("STANDIN_QCC_UNLICENSED", "1")
    assert "~/.qnx/license" in (await agent("build", path="my project"))["error"]["hint"]
    monkeypatch.delenv("STANDIN_QCC_UNLICENSED")
    assert programs(await agent("build", path="my project"))


async def test_a_cxx_project_with_threads_builds_with_qxx(agent, workspace, sdp):
    need("g++")
    lists = """\
cmake_minimum_required(VERSION 3.16)
project(p CXX)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/bin)
find_package(Threads REQUIRED)
add_library(parts STATIC parts.cpp)
add_executable(p p.cpp)
target_link_libraries(p parts Threads::Threads)
"""
    write(
        workspace,
        {"CMakeLists.txt": lists, "parts.cpp": "int n;", "p.cpp": "extern int n; int main() { return n; }"},
    )
    (program,) = programs(await agent("build", path=".", cache={"CMAKE_CXX_STANDARD": "17"}))
    assert (program["path"], program["qnx"]) == (str(workspace / "bin/p"), True)
    assert any(call[:2] == ["q++", "-Vgcc_ntox86_64_cxx"] for call in sdp.calls())


async def test_a_switch_whose_name_ends_in_flags_is_no_list_of_flags(agent, workspace):
    write(workspace, CMAKE_PROJECT)
    assert programs(await agent("build", path=".", cache={"ENABLE_STRICT_FLAGS": "OFF"}))


async def test_a_lone_flag_with_a_space_keeps_its_quotes(agent, workspace):
    lists = "project(p C)\nadd_executable(app a.c)\n"
    write(workspace, {"CMakeLists.txt": lists, "a.c": '#include "n.h"\n' + HELLO, "my headers/n.h": ""})
    assert output_of(await agent("build", path=".", cflags=["-Imy headers"])) == "hello\n"
