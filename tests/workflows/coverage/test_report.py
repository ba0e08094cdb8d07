"""One report from the counts of several processes and folders."""

import os
import subprocess

import pytest

from qnx_workbench.model.builds import BuildResult
from qnx_workbench.model.wire import from_wire
from qnx_workbench.workflows.coverage.counts import counting_environment, fetch_counts
from qnx_workbench.workflows.coverage.gcov import read_output
from qnx_workbench.workflows.coverage.notes import find_notes
from qnx_workbench.workflows.coverage.report import MAX_RANGES, Reporter, ranges_not_run
from tests.builds.projects import write
from tests.support.needs import need

HEADER = """template <class T> T limit(T value)
{
    if (value > 2)
        return 2;
    return value;
}
"""
MAIN = """#include <vector>
#include "limit.h"
int main(int argc, char **)
{
    std::vector<int> all(1);
    if (argc > 9)
        return limit(1.0);
    return limit(argc) - 2;
}
"""


@pytest.mark.qemu
async def test_folders_add_up_with_a_cross_compiler(agent, capabilities, host, workspace, tmp_path):
    need("aarch64-linux-gnu-g++"), need("qemu-aarch64")
    write(workspace, {"a b/main.cpp": MAIN, "a b/limit.h": HEADER})
    made = await agent("build", path="a b/main.cpp", os="linux", arch="aarch64le", variant="coverage")
    build, channel = (
        from_wire(BuildResult, made),
        capabilities.runs.channel(await capabilities.targets.connect("local")),
    )
    for name, arguments in (("one", []), ("two", ["x", "y"]), ("two", ["x", "y"])):
        argv = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", build.artifacts[0].path, *arguments]
        subprocess.run(argv, env=os.environ | counting_environment(str(tmp_path / name)), check=False)
    folders = [tmp_path / "fetched" / name for name in ("one", "two", "none")]
    assert [await fetch_counts(channel, str(tmp_path / into.name), into) for into in folders] == [1, 1, 0]

    lcov = tmp_path / "all.info"
    reporter = Reporter(host, {note: note for note in find_notes(build)}, "linux", build.arch, None)
    coverage = await reporter.report(folders, lcov, {})
    assert [(file.path, file.not_run) for file in coverage.files] == [("a b/main.cpp", "7")]
    assert f"SF:{workspace}/a b/limit.h" in lcov.read_text() and lcov.read_text().count("SF:") == 2
    assert "DA:3,3\nDA:4,2\nDA:5,1\n" in lcov.read_text()

    (counts,) = folders[0].rglob("*.gcda")
    counts.write_bytes(counts.read_bytes()[:8] + b"none" + counts.read_bytes()[12:])
    foreign = await reporter.report(folders[:1], lcov, {})
    assert foreign.lines is None and "have no .gcno file of the same compilation" in foreign.summary


def test_the_text_of_gcc_8(tmp_path):
    """The fields are those in the manual of gcc 8, under `gcov -i`."""
    text = (
        "version:8.3.0\ncwd:/p\nfile:a,b.c\nfunction:3,7,2,gear\nlcount:3,2,0\nlcount:5,0,1\nbranch:5,taken\n"
    )
    (tmp_path / "0.gcno.gcov").write_text(text)
    ((name, counts),) = read_output(tmp_path / "0.gcno.gcov")
    assert (name, dict(counts.lines), counts.functions) == ("/p/a,b.c", {3: 2, 5: 0}, {("gear", 3): 2})


@pytest.mark.parametrize(
    ("lines", "ranges"), [({1: 1}, ""), ({9: 0, 1: 0, 4: 0, 6: 3}, "1-4, 9"), ({2: 0, 3: 1, 4: -1}, "2, 4")]
)
def test_ranges(lines, ranges):
    assert ranges_not_run(lines) == ranges


def test_many_ranges_are_cut_with_a_mark():
    assert ranges_not_run({line: line % 2 for line in range(1000)}).split(", ")[MAX_RANGES:] == ["…"]
