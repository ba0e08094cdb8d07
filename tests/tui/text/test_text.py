"""Names, source, places and the pages of results."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qnx_workbench.tui.panels.output.places import find_place
from qnx_workbench.tui.text.names import shorten
from qnx_workbench.tui.text.source import highlighted
from qnx_workbench.tui.views.results import read_result
from tests.support.programs import copy_example


@given(
    st.text("ab_", max_size=30),
    st.lists(st.text("xyz01", min_size=1, max_size=4), unique=True),
    st.text("cd", max_size=20),
    st.integers(10, 30),
)
def test_names_that_differ_in_one_place_still_differ_when_cut(start, middles, end, width):
    short = shorten((start + middle + end for middle in middles), width)
    assert len(set(short.values())) == len(middles)
    assert all(len(cut) <= width and (cut == name or len(name) > width) for name, cut in short.items())


@given(st.lists(st.text(st.sampled_from('a /*"\\#\t\x1b[漢'), max_size=12), max_size=6))
def test_highlighting_keeps_every_line_and_its_text(lines):
    shown = [line.plain for line in highlighted(tuple(lines))]
    assert shown == [line.expandtabs(4).replace("\x1b", "␛") for line in lines]


def test_an_excerpt_that_begins_inside_a_comment_is_coloured_as_one():
    comment, code = highlighted(("return what it is */", "return 1;"))
    assert "$muted italic" in str(comment.spans) and "$special" not in str(comment.spans)
    assert "$special" in str(code.spans)


@pytest.mark.parametrize(
    ("printed", "files", "line"),
    [
        ("src/ring.c:12: check failed", ["src/ring.c"], 12),
        ("prog: ring.c:7: main: Assertion `x' failed.", ["src/ring.c", "test/ring.c"], 7),
        ("    #1 0x55 in push /tmp/elsewhere/test/ring.c:31:5", ["test/ring.c"], 31),
        ("In function main -- src/ring.c:9 x != 0 -- assertion failed", ["src/ring.c"], 9),
        ("C:\\work\\test\\only.cpp(40): error", ["test/only.cpp"], 40),
        ("listening on example.org:8080 since 12:30", None, None),
        ("../../../etc/ld.so.conf:1: outside", None, None),
    ],
)
def test_a_place_in_output_is_found_in_the_workspace(tmp_path, printed, files, line):
    for name in ("src/ring.c", "test/ring.c", "test/only.cpp", ".git/ring.c"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert find_place([printed], tmp_path) == (files and ([tmp_path / name for name in files], line))


async def test_each_tools_real_result_is_read_into_its_own_page(person, workspace):
    local, source = {"target": "local"}, copy_example(workspace, "crash")
    crashed = await person("deploy_and_run", source=source, **local)
    calls = [
        ("target_list", {}, "NAME   KIND"),
        ("target_status", {"name": "local"}, " free of "),
        ("build", {"path": source}, "0 errors, 0 warnings"),
        ("processes", local, "processes on local"),
        ("diagnose", {"pid": os.getpid(), **local}, "the main thread"),
        ("logs", local, "WARN  sensors"),
        ("get_crash", {"run_id": crashed["run_id"], "expressions": ["name[0]"], **local}, "name[0]  101"),
        ("get_crash", {"list": True, **local}, "TIMES"),
        ("file_list", {"path": str(workspace), **local}, "file  0644"),
        ("file_get", {"remote_path": str(workspace / source), **local}, "#include <sys/slog2.h>"),
        ("environment_check", {}, "CHECK"),
        ("run_poll", {"run_id": crashed["run_id"], **local}, "coolant"),
    ]
    for tool, arguments, expected in calls:
        result = await person(tool, **arguments)
        assert "error" not in result, result
        value, page = await read_result(tool, result)
        assert isinstance(value, dict) == (tool == "run_poll"), tool
        assert expected in "\n".join(line.plain for line in page(100)), tool
        assert all(line.cell_length <= 60 for line in page(60)[1:]), tool
