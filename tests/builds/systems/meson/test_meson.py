import json
import subprocess

import pytest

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
