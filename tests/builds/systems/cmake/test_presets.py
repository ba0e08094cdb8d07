"""Presets give what `cmake --preset` and `cmake --build --preset` give."""

import json
import subprocess

import pytest

from qnx_workbench.builds.systems.cmake.presets import choose_preset, read_preset_files
from qnx_workbench.builds.systems.table import find_inputs, make_recipe
from qnx_workbench.model.builds import BuildRequest
from tests.builds.projects import names, output_of, programs, write
from tests.support.needs import need

PROJECT = {
    "CMakeLists.txt": """\
cmake_minimum_required(VERSION 3.16)
project(p C)
add_executable(app app.c)
add_executable(second app.c)
set_target_properties(second PROPERTIES EXCLUDE_FROM_ALL TRUE)
add_compile_definitions(SAID="${LABEL} $<CONFIG>")
add_custom_target(seen ALL sh ${PROJECT_SOURCE_DIR}/see.sh ${PROJECT_SOURCE_DIR}/seen.log)
install(TARGETS app DESTINATION bin)
""",
    "app.c": '#include <stdio.h>\nint main(void) { printf("%s", SAID); }\n',
    "see.sh": 'env | grep ^MY_ | sort > "$1"\n',
}
BASE = {"name": "base", "hidden": True, "generator": "Ninja", "binaryDir": "${sourceDir}/out/${presetName}"}
DEV = {"name": "dev", "inherits": "base", "cacheVariables": {"LABEL": "dev"}}


@pytest.fixture
def project(workspace):
    need("cmake")
    need("ninja")
    return write(workspace / "my project", PROJECT)


def presets(configure=(), build=(), version=4, **more):
    return json.dumps({"version": version, "configurePresets": configure, "buildPresets": build, **more})


def by_hand(project, configure, build):
    for argv in (["--preset", configure], ["--build", "--preset", build]):
        subprocess.run(["cmake", *argv], cwd=project, check=True, capture_output=True)


@pytest.mark.parametrize("inherits", [True, False])
async def test_the_build_step_gets_the_presets_environment(
    agent, project, environment, sdp, monkeypatch, inherits
):
    monkeypatch.setenv("MY_OUTER", "outer")
    monkeypatch.setenv("MY_UNSET", "kept")
    base = {
        "MY_SDK": "${sourceDir}/$env{MY_NAME}",
        "MY_NAME": "${presetName}-${generator}-${dollar}",
        "MY_OUTER": "$penv{MY_OUTER}:more",
        "MY_FILE": "${fileDir}",
        "MY_UNSET": "base",
    }
    dev = DEV | {"environment": {"MY_UNSET": None}}
    step = {"name": "b", "configurePreset": "dev", "inheritConfigureEnvironment": inherits}
    step["environment"] = {"MY_OWN": "$env{MY_SDK}+$env{MY_UNSET}", "PATH": "${sourceDir}:$penv{PATH}"}
    files = {"cm/base.json": presets([BASE | {"environment": base}])}
    write(project, files | {"CMakePresets.json": presets([dev], [step], include=["cm/base.json"])})
    by_hand(project, "dev", "b")
    expected = (project / "seen.log").read_text()
    assert "MY_OWN=" in expected and ("MY_SDK=" in expected) == inherits
    for os in ("linux", "qnx"):
        (project / "seen.log").unlink()
        assert programs(await agent("build", path="my project", preset="b", os=os))
        assert (project / "seen.log").read_text() == expected


async def test_a_configure_preset_alone_builds_with_its_environment(agent, project, environment, monkeypatch):
    monkeypatch.setenv("WHERE", "there")
    dev = DEV | {"environment": {"MY_SDK": "$penv{WHERE}"}, "binaryDir": "out/$env{MY_SDK}"}
    write(project, {"CMakePresets.json": presets([BASE, dev])})
    assert (
        programs(await agent("build", path="my project", preset="dev"))[0]["path"]
        == f"{project}/out/there/app"
    )
    assert (project / "seen.log").read_text() == "MY_SDK=there\n"


@pytest.mark.parametrize("os", ["linux", "qnx"])
async def test_each_of_several_configurations_gives_its_own_program(agent, project, sdp, os):
    cache = {"LABEL": "dev", "CMAKE_DEFAULT_BUILD_TYPE": "RelWithDebInfo"}
    dev = DEV | {"generator": "Ninja Multi-Config", "cacheVariables": cache}
    steps = [{"name": name, "configurePreset": "dev", "configuration": name} for name in ("Debug", "Release")]
    write(project, {"CMakePresets.json": presets([BASE, dev], steps)})
    for preset, options, built in [
        ("Debug", [], "Debug"),
        ("Release", [], "Release"),
        ("dev", [], "RelWithDebInfo"),
        ("Release", ["--config", "Debug"], "Debug"),
    ]:
        result = await agent("build", path="my project", preset=preset, os=os, make_args=options)
        assert output_of(result) == f"dev {built}"


@pytest.mark.parametrize("os", ["linux", "qnx"])
async def test_a_build_presets_targets_and_options(agent, project, sdp, os):
    step = {"name": "b", "configurePreset": "dev", "targets": ["second"], "cleanFirst": True, "jobs": 1}
    step["nativeToolOptions"] = ["-v"]
    write(project, {"CMakePresets.json": presets([BASE, DEV], [step])})
    assert names(await agent("build", path="my project", preset="b", os=os, make_args=["app"])) == ["app"]
    for _ in range(2):
        result = await agent("build", path="my project", preset="b", os=os)
        assert names(result) == ["second"] and "-DSAID" in result["steps"][-1]["output"]


async def test_an_edited_preset_takes_effect_when_cross_compiling(agent, project, sdp):
    for label in ("one", "two"):
        dev = DEV | {"cacheVariables": {"LABEL": label}}
        write(project, {"CMakePresets.json": presets([BASE, dev])})
        assert output_of(await agent("build", path="my project", preset="dev")) == f"{label} Debug"


async def test_a_presets_install_goal_is_staged(agent, project, tmp_path):
    dev = DEV | {"installDir": str(tmp_path / "system")}
    step = {"name": "b", "configurePreset": "dev", "targets": "install"}
    write(project, {"CMakePresets.json": presets([BASE, dev], [step])})
    assert programs(await agent("build", path="my project", preset="b"))
    assert (project / f"out/dev/stage{tmp_path}/system/bin/app").exists() and not (
        tmp_path / "system"
    ).exists()


@pytest.mark.parametrize(
    "include", ["${fileDir}/cm/Linux.json", "cm/${hostSystemName}.json", "$penv{X}/Linux.json"]
)
def test_macros_in_an_include(project, include):
    write(
        project,
        {"CMakePresets.json": presets(version=9, include=[include]), "cm/Linux.json": presets([BASE, DEV])},
    )
    files = read_preset_files(project, {"X": "cm"}, lambda _: True)
    assert choose_preset(files, "dev", {}).binary_dir == project / "out/dev"


async def test_an_include_outside_the_workspace_is_read_by_the_build(agent, project, tmp_path):
    write(project, {"CMakePresets.json": presets([DEV], include=[f"{tmp_path}/sdk/base.json"])})
    error = (await agent("build", path="my project", preset="dev"))["error"]
    assert f"include {tmp_path}/sdk/base.json, which does not exist" in error["message"]
    write(tmp_path, {"sdk/base.json": presets([BASE])})
    assert output_of(await agent("build", path="my project", preset="dev")) == "dev Debug"


def test_an_approval_covers_the_included_presets(host, project):
    include = "${sourceParentDir}/shared/base.json"
    write(project, {"CMakePresets.json": presets([DEV], version=9, include=[include])})
    write(project.parent, {"shared/base.json": presets([BASE])})
    inputs = find_inputs(
        host.workspace, make_recipe(host.workspace, BuildRequest(path="my project", preset="dev"))
    )
    assert project.parent / "shared/base.json" in inputs.files


async def test_variables_that_refer_to_each_other_are_refused(agent, project):
    dev = DEV | {"environment": {"A": "$env{B}", "B": "$env{A}"}}
    write(project, {"CMakePresets.json": presets([BASE, dev])})
    assert (await agent("build", path="my project", preset="dev"))["error"]["code"] == "invalid_argument"
