import json
import subprocess

import pytest

from qnx_workbench.builds.systems.meson.system import Meson
from tests.builds.projects import SOURCES, names, output_of, programs, write
from tests.support.needs import need

PROJECT = SOURCES | {
    "meson.build": """\
project('demo', 'c', default_options: ['buildtype=release'])
configure_file(input: 'version.h.in', output: 'version.h', configuration: {'LABEL': get_option('label')})
subdir('lib')
executable('app', 'app/main.c', dependencies: answer, install: true)
executable('spare', 'app/main.c', dependencies: answer, build_by_default: false)
""",
    "meson_options.txt": "option('label', type: 'string', value: 'plain')\n",
    "version.h.in": '#define VERSION "@LABEL@"\n',
    "lib/meson.build": """\
library = shared_library('answer', 'answer.c', version: '1.2.3')
answer = declare_dependency(link_with: library, include_directories: '.')
""",
}


@pytest.fixture
def project(workspace):
    need("meson")
    return write(workspace / "my project", PROJECT)


async def test_a_project_is_configured_once_and_again_when_its_options_change(agent, project):
    folder = project / "build-linux-x86_64-meson"
    given = {"cache": {"label": "two words"}, "cflags": ["-DEXTRA=5"], "ldflags": ["-lm"]}
    first = await agent("build", path="my project", **given)
    assert (first["system"], names(first)) == ("meson", ["app", "libanswer.so.1.2.3"])
    assert (output_of(first), programs(first)[0]["debug_info"]) == ("two words 42 5\n", True)
    assert (folder / ".gitignore").read_text() == "*\n"
    assert "-DEXTRA=5" in json.loads((folder / "compile_commands.json").read_text())[0]["command"]
    spare = await agent("build", path="my project", make_args=["spare"], **given)
    assert names(spare) == ["libanswer.so.1.2.3", "spare"]
    assert [step["argv"][0] for step in spare["steps"]] == ["ninja"]
    plain = await agent("build", path="my project", make_args=["install"])
    assert output_of(plain) == "plain 42 0\n"
    assert (folder / "stage/usr/local/bin/app").is_file()
    ran = await agent("deploy_and_run", target="local", source="my project")
    assert ran["stdout"] == "plain 42 0\n"


async def test_qnx_gets_a_cross_file_with_the_sdps_own_gcc(agent, project, sdp):
    need("aarch64-linux-gnu-gcc")
    write(
        project, {"lib/meson.build": PROJECT["lib/meson.build"] + "assert(host_machine.system() == 'qnx')\n"}
    )
    (program,) = programs(await agent("build", path="my project", arch="aarch64le"))
    assert (program["path"], program["qnx"]) == (str(project / "build-qnx-aarch64le-meson/app"), True)
    assert any(call[0] == "ntoaarch64-gcc" and call[-1].endswith("main.c") for call in sdp.calls())


async def test_a_configured_folder_keeps_its_settings(agent, workspace, project):
    setup = ["meson", "setup", "-Dlabel=mine", "-Dc_args=-DKEPT", workspace / "mine", project]
    subprocess.run(setup, capture_output=True, check=True)
    assert Meson().programs(workspace / "mine") == [workspace / "mine/app"]
    assert output_of(await agent("build", path="mine")) == "mine 42 0\n"
    result = await agent("build", path="my project", build_dir="../mine", cflags=["-DEXTRA=1"])
    assert output_of(result) == "mine 42 1\n"
    assert "-DKEPT -DEXTRA=1" in (workspace / "mine/compile_commands.json").read_text()
    need("aarch64-linux-gnu-gcc")
    error = (await agent("build", path="mine", arch="aarch64le"))["error"]
    assert (error["code"], error["message"]) == (
        "arch_mismatch",
        "mine is not configured for Linux aarch64le.",
    )
    assert "already configured" in (await agent("build", path="mine", variant="asan"))["error"]["message"]


async def test_errors_from_meson_and_from_the_compiler_have_places(agent, project):
    write(project, {"lib/meson.build": "\ndependency('nowhere', method: 'pkg-config')\n"})
    error = (await agent("build", path="my project"))["diagnostics"][0]
    assert (error["file"], error["line"]) == (str(project / "lib/meson.build"), 2)
    assert "nowhere" in error["message"]
    root = "#include <math.h>\nint main(void) { volatile double x = 2; return cbrt(x); }\n"
    write(project, PROJECT | {"app/main.c": root})
    result = await agent("build", path="my project")
    assert result["diagnostics"][0]["file"] == str(project / "app/main.c")
    assert "find_library('m')" in result["error"]["hint"]


async def test_a_subproject_is_not_downloaded(agent, workspace, tmp_path):
    origin = write(tmp_path / "origin", {"meson.build": "project('part')\n"})
    commit = "git init -q && git add . && git -c user.name=a -c user.email=a commit -qm a"
    subprocess.run(commit, shell=True, cwd=origin, check=True)
    wrap = f"[wrap-git]\nurl = {origin}\nrevision = head\n"
    write(workspace, {"meson.build": "project('p')\nsubproject('part')\n", "subprojects/part.wrap": wrap})
    error = (await agent("build", path="."))["error"]
    assert "downloading is disabled" in error["message"] and "meson subprojects download" in error["hint"]
    assert not (workspace / "subprojects/part").exists()


@pytest.mark.parametrize(
    "fields",
    [
        {"cache": {"wrap_mode": "default"}},
        {"cache": {"part:c_args": "-fplugin=x.so"}},
        {"cache": {"build.c_link_args": "-B/tmp"}},
        {"cache": {"label": "a,/etc/passwd"}},
        {"cache": {"label": "$(id)"}},
        {"cache": {"-Dlabel": "a"}},
        {"make_args": ["-C", "lib"]},
        {"build_dir": "lib"},
        {"build_dir": "."},
        {"path": "my project/lib"},
    ],
)
async def test_what_meson_may_not_be_asked_is_refused(agent, project, fields):
    error = (await agent("build", **{"path": "my project"} | fields))["error"]
    assert (
        error["code"] in ("invalid_argument", "path_not_allowed") and next(iter(fields)) in error["message"]
    )
    assert not list(project.rglob("meson-private"))


async def test_the_projects_own_cross_file_adds_to_the_generated_one(agent, project):
    need("aarch64-linux-gnu-gcc")
    check = "assert(meson.get_external_property('board') == 'pi')\n"
    files = {"pi.ini": "[properties]\nboard = 'pi'\n", "meson.build": PROJECT["meson.build"] + check}
    write(project, files)
    result = await agent("build", path="my project", arch="aarch64le", toolchain_file="pi.ini")
    assert programs(result)[0]["arch"] == "aarch64le"
