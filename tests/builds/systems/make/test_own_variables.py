"""A call sets a Makefile's own variables, but none that chooses a program, and only to text."""

import subprocess

import pytest

from qnx_workbench.builds.systems.table import make_recipe
from qnx_workbench.model.builds import BuildRequest
from qnx_workbench.model.errors import WorkbenchError
from tests.builds.projects import write
from tests.support.needs import need

MAKEFILE = """\
TARGET = app
Q = @
OUT = $(BUILD)
BUILD = .
COMPILER = $(TOOLS)gcc
STAMP := $(shell $(DATE))
include rules.mk
run: $(TARGET)
\t./$(TARGET) $(ARGS)
\t$(Q) $(CHECKER) $(TARGET)
\tcd $(OUT) && NAME=1 ${PACKER} $(TARGET) | /usr/bin/$(FILTER)
\tsh -c "$(SCRIPT)"; echo $$($(LISTER))
\t$(COMPILER) $(DEFS) main.c
clean:
\trm -rf $(OUT)/*
"""
RULES = "ifdef TRACE\nCFLAGS += -DTRACE\nendif\n$(TARGET): main.o\n\t$(CC) -o $@ main.o\n"
MAIN = "int main(void) {\n#ifdef TRACE\nreturn 3;\n#endif\n}\n"


@pytest.fixture
def check(host, workspace):
    write(workspace, {"Makefile": MAKEFILE, "rules.mk": RULES, "main.c": MAIN})
    return lambda word: make_recipe(host.workspace, BuildRequest(path=".", make_args=(word,)))


@pytest.mark.parametrize(
    "word", ["TARGET=x", "TARGET=", "TRACE=1", "ARGS=a b host:80", "DEFS=-DA -O2", "BUILD=out/debug"]
)
def test_text_passes_unchanged(check, word):
    assert [variable.render() for variable in check(word).arguments.variables] == [word]


@pytest.mark.parametrize(
    "name",
    [
        *("CC", "HOST_CC", "SHELL", "MAKEFLAGS", "LD_PRELOAD", "PATH"),
        *("COMPILER", "TOOLS", "DATE", "Q", "CHECKER", "PACKER", "FILTER", "SCRIPT", "LISTER"),
    ],
)
def test_a_variable_that_chooses_a_program_is_refused(check, name):
    with pytest.raises(WorkbenchError, match="chooses what make runs"):
        check(f"{name}=x")


@pytest.mark.parametrize(
    "word",
    [
        *(
            "ARGS=$(shell x)",
            "ARGS=a;b",
            "ARGS=`x`",
            "ARGS=a>b",
            "ARGS=@file",
            "ARGS=a=b",
            "ARGS='a",
            "ARGS=*",
        ),
        *("DEFS=-fplugin=x", "DEFS=a -B/tmp", "TARGET:=x", "TARGET!=x", "TARGET+=x", ".SHELLFLAGS=x"),
        *("BUILD=/", "BUILD=../..", "BUILD=.git", "BUILD=", "TARGET=sh -c x", "TAGRET=x"),
    ],
)
def test_a_value_that_is_more_than_text_or_leaves_the_workspace_is_refused(check, word):
    with pytest.raises(WorkbenchError) as raised:
        check(word)
    assert raised.value.code in ("invalid_argument", "path_not_allowed")


async def test_a_variable_takes_effect_over_the_users_own_objects(check, agent, workspace):
    need("make")
    subprocess.run(["make"], cwd=workspace, check=True, capture_output=True)
    build = {"make_args": ["TARGET=x", "TRACE=1"]}
    result = await agent("deploy_and_run", target="local", source=".", program="x", build=build)
    assert result["exit_code"] == 3
