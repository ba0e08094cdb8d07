"""What holds for both Meson and autotools."""

import shutil
import subprocess

import pytest

from qnx_workbench.host.digests import InputsChanged
from qnx_workbench.model.builds import BuildRequest
from tests.builds.projects import QNX_PROGRAM, output_of, write
from tests.support.needs import need

RULES = {
    "meson": {
        "meson.build": "project('p', 'c')\nslog2 = meson.get_compiler('c').find_library('slog2')\n"
        "executable('app', 'main.c', dependencies: slog2)\n"
    },
    "autotools": {
        "configure.ac": "AC_INIT([p], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\n"
        "AC_CONFIG_HEADERS([c.h])\n"
        "AC_CHECK_LIB([slog2], [slog2c], [], [AC_MSG_ERROR([no slog2])])\nAC_CONFIG_FILES([Makefile])\n"
        "AC_OUTPUT\n",
        "Makefile.am": "bin_PROGRAMS = app\napp_SOURCES = main.c\n",
    },
}
SAYS_ITS_VARIANT = """\
#include <stdio.h>
#include <sys/slog2.h>
int main(int count, char **words) {
    if (count > 1) slog2c(0, 0, SLOG2_INFO, words[1]);
#if defined __SANITIZE_ADDRESS__
    puts("asan");
#elif defined NDEBUG && defined __OPTIMIZE__
    puts("release");
#else
    puts("plain");
#endif
}
"""


@pytest.fixture(params=RULES)
def system(request, workspace):
    need("meson" if request.param == "meson" else "automake")
    write(workspace / "p", RULES[request.param] | {"main.c": SAYS_ITS_VARIANT})
    return request.param


async def test_each_variant_has_a_folder_and_what_a_build_writes_is_no_change(
    capabilities, workspace, system
):
    async def plan(variant):
        return (await capabilities.builds.plan(BuildRequest(path="p", variant=variant), None, for_card=True))[
            0
        ]

    waiting = {variant: await plan(variant) for variant in ("release", "asan")}
    for variant, planned in waiting.items():
        (program,) = (await capabilities.builder.build(planned, os="linux", arch="x86_64")).artifacts
        assert program.path == str(workspace / f"p/build-linux-x86_64-{system}-{variant}/app")
        assert subprocess.check_output([program.path], text=True) == f"{variant}\n"
    assert (await plan("asan")).inputs == planned.inputs
    name, text = next(iter(RULES[system].items()))
    write(workspace / "p", {name: f"{text}\n"})
    with pytest.raises(InputsChanged, match=f"{name} changed after"):
        await capabilities.builder.build(planned, os="linux", arch="x86_64")


@pytest.mark.slow
async def test_a_qnx_program_gets_message_passing_on_linux(agent, workspace, system):
    write(workspace, {"p/main.c": QNX_PROGRAM})
    result = await agent("build", path="p")
    assert (output_of(result), result["host_neutrino"]) == ("0 qnx\n", True)


async def test_a_target_builds_when_the_host_has_no_compiler(
    agent, workspace, host, sshd_factory, register_sshd, tmp_path, system
):
    server, tools = sshd_factory(user="non-root"), tmp_path / "no-compiler"
    tools.mkdir()
    (tools / "sh").symlink_to(shutil.which("sh"))
    host.environment = {**host.environment, "PATH": str(tools)}
    # The shared cache knows a target's compiler by the target's name, so each test's has its own.
    board = register_sshd(server, f"builder-{server.fingerprint.encode().hex()[-16:]}")
    result = await agent("build", path="p", target=board)
    assert (result["built_on"], output_of(result)) == (board, "plain\n")
    write(workspace, {"p/main.c": "\n#warning look\n" + SAYS_ITS_VARIANT.replace("plain", "edited")})
    result = await agent("build", path="p", target=board)
    assert (output_of(result), len(result["steps"])) == ("edited\n", 1)
    assert [(said["file"], said["line"]) for said in result["diagnostics"]] == [
        (str(workspace / "p/main.c"), 2)
    ]
