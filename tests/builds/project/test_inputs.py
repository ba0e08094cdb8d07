"""What an approval covers."""

import os

import pytest

from qnx_workbench.model.builds import BuildRequest
from tests.builds.projects import HELLO, write


@pytest.fixture
def digest(capabilities):
    async def of(path, **fields):
        return (await capabilities.builds.plan(BuildRequest(path=path, **fields), "local", for_card=True))[
            0
        ].inputs

    return of


async def test_a_sources_digest_follows_its_includes_only(digest, workspace):
    write(
        workspace,
        {"a.c": '#include "a.h"\n', "a.h": '// CR\r#include <b.h>\r#include "a.h"\n', "inc/b.h": "1"},
    )
    before = await digest("a.c", cflags=["-Iinc"])
    write(workspace, {"other.c": "", "inc/c.h": ""})
    assert await digest("a.c", cflags=["-Iinc"]) == before
    write(workspace, {"inc/b.h": "2"})
    assert await digest("a.c", cflags=["-Iinc"]) != before


async def test_a_projects_digest_covers_scripts_and_neighbours_but_not_outputs(agent, digest, workspace):
    makefile = "a: a.o\na.o: a.c ../common/n.h\n"
    write(workspace, {"p/Makefile": makefile, "p/a.c": HELLO, "p/generate": "", "common/n.h": ""})
    (workspace / "p/loop").symlink_to(".")
    os.mkfifo(workspace / "p/pipe.c")
    seen = [await digest("p")]
    assert (await agent("build", path="p"))["ok"]
    assert await digest("p") == seen[0]
    for name in ("p/generate", "common/n.h", "p/new.c"):
        write(workspace, {name: "edited"})
        seen.append(await digest("p"))
        assert seen[-1] not in seen[:-1]


async def test_the_card_shows_flags_and_where_sources_would_go(capabilities, workspace, sshd, register_sshd):
    write(workspace, {"my a.c": HELLO})
    request = BuildRequest(path="my a.c", ldflags=("-Llib", "-lm"))
    _, facts = await capabilities.builds.plan(request, register_sshd(sshd, os="qnx"), for_card=True)
    assert dict(facts) == {
        "Build": "'my a.c'",
        "Flags": "-g -O0 -Wall -Llib -lm",
        "Built on": "board, which is sent 1 file",
    }


@pytest.mark.parametrize(
    ("fields", "rows"),
    [
        (
            {"path": "m", "make_args": ("all", "-k", "CFLAGS=-Iinc -O2")},
            {"Build": "make -C m -k 'CFLAGS=-Im/inc -O2' all"},
        ),
        (
            {
                "path": "c",
                "make_args": ("app", "-v"),
                "cache": {"A": "1"},
                "build_dir": "out",
                "cflags": ("-O2",),
            },
            {"Build": "cmake -S c -DA=1 -B c/out", "Goals": "app -v", "Flags": "-O2"},
        ),
    ],
)
async def test_the_card_shows_a_projects_command(capabilities, workspace, fields, rows):
    write(workspace, {"m/Makefile": "", "c/CMakeLists.txt": "", "c/Makefile": ""})
    _, facts = await capabilities.builds.plan(BuildRequest(**fields), "local", for_card=True)
    assert dict(facts) == rows


async def test_a_digest_follows_the_build_files_of_another_system_in_the_project(digest, workspace):
    write(workspace, {"p/Makefile": "", "p/part/CMakeLists.txt": "include(../../n.cmake)", "n.cmake": ""})
    before = await digest("p")
    write(workspace, {"n.cmake": "edited"})
    assert await digest("p") != before
