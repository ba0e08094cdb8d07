import json
import os
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from qnx_workbench.builds.job import Job
from qnx_workbench.builds.sites.choose import choose_site
from qnx_workbench.builds.systems.autotools.checks import list_tests
from qnx_workbench.builds.systems.table import find_inputs, make_recipe
from qnx_workbench.model.builds import BuildRequest
from tests.builds.projects import HELLO, SOURCES, names, output_of, programs, write
from tests.support.needs import need

CONFIGURE_AC = """\
AC_INIT([demo], [1])
AM_INIT_AUTOMAKE([foreign subdir-objects])
AC_PROG_CC
AC_ARG_WITH([label], [], [label=$withval], [label=plain])
AC_DEFINE_UNQUOTED([VERSION_LABEL], ["$label"], [A label])
AC_CONFIG_HEADERS([version.h])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
"""
PLAIN = SOURCES | {
    "configure.ac": CONFIGURE_AC,
    "app/main.c": SOURCES["app/main.c"].replace("VERSION", "VERSION_LABEL"),
    "Makefile.am": "bin_PROGRAMS = demo\ndemo_SOURCES = app/main.c lib/answer.c\n"
    "AM_CPPFLAGS = -I$(srcdir)/lib\n",
}
WITH_LIBTOOL = PLAIN | {
    "configure.ac": CONFIGURE_AC.replace("[Makefile])", "[Makefile lib/Makefile t/Makefile])\nLT_INIT"),
    "Makefile.am": "SUBDIRS = lib . t\nbin_PROGRAMS = demo\ndemo_SOURCES = app/main.c\n"
    "demo_CFLAGS = -Wall\ndemo_LDADD = lib/libanswer.la\nAM_CPPFLAGS = -I$(srcdir)/lib\n",
    "lib/Makefile.am": "lib_LTLIBRARIES = libanswer.la\nlibanswer_la_SOURCES = answer.c\n",
    "t/Makefile.am": """\
check_PROGRAMS = good bad
LDADD = ../lib/libanswer.la
TESTS = good bad script.sh
XFAIL_TESTS = bad
TEST_EXTENSIONS = .sh
SH_LOG_COMPILER = sh
AM_SH_LOG_FLAGS = -e
AM_TESTS_ENVIRONMENT = MODE='a b'; export MODE;
check-local:
\ttouch ran
""",
    "t/good.c": "int answer(void);\nint main(void) { return answer() != 42; }\n",
    "t/bad.c": "int main(void) { return 1; }\n",
    "t/script.sh": "true\n",
}
BY_HAND = {
    "configure": """\
#!/bin/sh
for word; do case $word in --with-label=*) label=${word#*=} ;; *) echo "no $word"; exit 1 ;; esac; done
echo "#define LABEL \\"${label:-plain}\\"" > label.h
printf 'CC = %s\\nCFLAGS = %s\\na: a.c\\n' "$CC" "$CFLAGS" > Makefile
""",
    "a.c": '#include "label.h"\n' + HELLO.replace('"hello"', "LABEL"),
}


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    """The plain project as its release would be, with its configure script."""
    folder = write(tmp_path_factory.mktemp("release"), PLAIN)
    subprocess.run([need("autoreconf"), "--install"], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture
def project(generated, workspace):
    return shutil.copytree(generated, workspace / "my project")


def programs_run(result):
    return [step["argv"][0] for step in result["steps"]]


async def test_a_libtool_project_runs_from_its_templates_and_lists_its_tests(agent, host, workspace):
    need("libtoolize")
    project = write(workspace / "demo", WITH_LIBTOOL)
    folder = project / "build-linux-x86_64-autotools"
    ran = await agent("deploy_and_run", target="local", source="demo")
    assert ran["stdout"] == "plain 42 0\n"
    assert [Path(path).parent.name for path in ran["libraries"]] == [".libs"]
    assert (folder / ".gitignore").read_text() == "*\n" and not (project / "Makefile").exists()

    recipe = replace(make_recipe(host.workspace, BuildRequest(path="demo")), with_tests=True)
    site = await choose_site(host, "linux", "x86_64", None)
    job = Job(host, site, find_inputs(host.workspace, recipe), folder=folder)
    made = await recipe.system.build(job, recipe)
    (listed,) = await list_tests(job, recipe)
    files = {
        "good": folder / "t/.libs/good",
        "bad": folder / "t/.libs/bad",
        "script.sh": project / "t/script.sh",
    }
    assert (listed.folder, listed.source_folder, listed.tests) == (folder / "t", project / "t", files)
    assert (listed.expected_failures, listed.log_compilers) == ({"bad"}, {"script.sh": "sh -e"})
    assert listed.environment == "MODE='a b'; export MODE;"
    assert set(listed.programs) <= set(made) and not [*folder.glob("t/*.log"), *folder.glob("t/ran")]

    again = await agent("build", path="demo", make_args=["install"])
    assert (names(again), programs_run(again)) == (["demo", "libanswer.so.0.0.0"], ["make"])
    entries = json.loads((workspace / "compile_commands.json").read_text())
    (answer,) = (entry for entry in entries if entry["file"] == str(project / "lib/answer.c"))
    assert answer["directory"] == str(folder / "lib") and "-DHAVE_CONFIG_H" in answer["arguments"]
    assert str(project / "app/main.c") in (folder / "compile_commands.json").read_text()
    assert (folder / "stage/usr/local/bin/demo").is_file()


async def test_settings_last_only_while_the_call_gives_them(agent, project):
    # As after a checkout, which may write a template a moment after its product.
    os.utime(project / "configure.ac", (0, (project / "Makefile.in").stat().st_mtime + 1))
    given = {"cache": {"--with-label": "mine", "--enable-typo": ""}, "cflags": ["-DEXTRA=5"]}
    first = await agent("build", path="my project", **given)
    assert (first["system"], output_of(first), programs_run(first)) == (
        "autotools",
        "mine 42 5\n",
        ["sh", "make"],
    )
    assert "--enable-typo" in first["diagnostics"][0]["message"]
    write(project, {"Makefile.am": PLAIN["Makefile.am"] + "AM_CFLAGS = -DEXTRA=7\n"})
    assert output_of(await agent("build", path="my project")) == "plain 42 7\n"
    write(project, {"lib/answer.c": "int answer(void) { return 43; }\n"})
    os.utime(project / "lib/answer.c", (1e9, 1e9))
    assert output_of(await agent("build", path="my project")) == "plain 43 7\n"
    write(project, {"lib/answer.c": "\nint answer(void) { return none; }\n"})
    error = (await agent("build", path="my project"))["diagnostics"][0]
    assert (error["file"], error["line"]) == (str(project / "lib/answer.c"), 2)


async def test_qnx_is_the_host_of_a_cross_build_and_its_licence_shows(agent, project, sdp, monkeypatch):
    need("aarch64-linux-gnu-gcc")
    monkeypatch.setenv("STANDIN_QCC_UNLICENSED", "1")
    assert "~/.qnx/license" in (await agent("build", path="my project", arch="aarch64le"))["error"]["hint"]
    monkeypatch.delenv("STANDIN_QCC_UNLICENSED")
    result = await agent("build", path="my project", arch="aarch64le")
    assert [(program["qnx"], program["arch"]) for program in programs(result)] == [(True, "aarch64le")]
    assert "--host=aarch64-unknown-nto-qnx8.0.0" in result["steps"][0]["argv"]


async def test_a_tree_that_is_configured_in_place_keeps_its_settings(agent, project):
    subprocess.run(["./configure", "--with-label=mine"], cwd=project, check=True, capture_output=True)
    result = await agent("build", path="my project")
    assert (output_of(result), programs(result)[0]["path"]) == ("mine 42 0\n", str(project / "demo"))
    assert "make distclean" in (await agent("build", path="my project", variant="asan"))["error"]["hint"]


async def test_a_script_written_by_hand_runs_in_place_and_again_for_other_settings(agent, workspace):
    write(workspace, BY_HAND)
    assert output_of(await agent("build", path=".", cache={"with-label": "mine"})) == "mine\n"
    result = await agent("build", path=".")
    assert (result["system"], output_of(result)) == ("autotools", "plain\n")
    assert programs_run(await agent("build", path=".")) == ["make"]


@pytest.mark.parametrize(
    "cache",
    [
        {"CC": "gcc"},
        {"--ho": "arm-none-eabi"},
        {"--with-x": "$(id)"},
        {"--with-x": "/etc"},
        {"--prefix": "../../.."},
        {"CFLAGS": "-fplugin=x.so"},
        {"ac_cv_prog_CC": "other"},
        {"lt_cv_sys_global_symbol_pipe": "other"},
    ],
)
async def test_a_setting_may_name_no_program_and_no_path_outside(agent, workspace, cache):
    write(workspace, BY_HAND)
    error = (await agent("build", path=".", cache=cache))["error"]
    assert error["code"] in ("invalid_argument", "path_not_allowed") and "cache" in error["message"]
    assert not (workspace / "Makefile").exists()


async def test_a_part_of_a_project_and_windows_line_endings_are_named(agent, workspace):
    write(workspace / "demo", WITH_LIBTOOL)
    assert (
        "part of the autotools project in demo" in (await agent("build", path="demo/t"))["error"]["message"]
    )
    (workspace / "demo/configure.ac").write_bytes(CONFIGURE_AC.replace("\n", "\r\n").encode())
    assert "Windows line endings" in (await agent("build", path="demo"))["error"]["message"]


@pytest.mark.parametrize("name", ["demo_LINK", "TOOL"])
async def test_a_variable_of_make_may_not_choose_a_program_in_any_folder(agent, workspace, name):
    top = "demo_LINK = $(LINK)\nTOOL = true\n"
    write(workspace, PLAIN | {"Makefile.am": top, "lib/Makefile.am": "all-local:\n\t$(TOOL)\n"})
    error = (await agent("build", path=".", make_args=[f"{name}=other"]))["error"]
    assert "chooses what make runs" in error["message"]
