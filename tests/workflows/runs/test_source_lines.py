"""The source lines of a crash are those that were compiled, whatever the dates say."""

import json
import os
import shutil
import subprocess
import time

import pytest

from qnx_workbench.debugger.sources import Sources
from qnx_workbench.debugger.symbols import identify
from tests.builds.projects import write
from tests.support.needs import need

FAULT = "    return *nowhere; /* first */"
EDITED = "    return *nowhere; /* later */"
PUMP = f"int pump(int *nowhere)\n{{\n{FAULT}\n}}\n"
MAIN = "int pump(int *);\nint main(void)\n{\n    return pump(0);\n}\n"
MAKEFILE = "app: main.o pump.o\n\t$(CC) -o $@ $^\n"
# With this, not even a build afresh compiles pump.c.
FROZEN = MAKEFILE + "pump.o: ;\n"
LONG_AGO, NEXT_YEAR = 1e9, time.time() + 3e7


@pytest.fixture
def project(workspace):
    return write(workspace, {"main.c": MAIN, "pump.c": PUMP})


@pytest.fixture
def sources(host):
    return Sources(host.workspace, host.locations.session)


@pytest.fixture
def shown(agent, sources, workspace):
    async def shown(file="pump.c", **arguments):
        """The line of the fault, or None with a warning, and whether it is proven."""
        result = await agent("deploy_and_run", target="local", **arguments)
        crash = result["crash"]
        lines = crash["user_frame"].get("source") or ()
        assert lines or "changed since the build" in " ".join(crash["gdb_warnings"])
        build_id = identify(workspace / crash["binary"]).build_id
        text = next((line["text"] for line in lines if line["current"]), None)
        return text, sources.is_proven(build_id, str(workspace / file))

    return shown


def by_hand(project, compiler="gcc", *flags):
    subprocess.run([need(compiler), "-g", *flags, "main.c", "pump.c", "-o", "app"], cwd=project, check=True)


def edit(path, text=None, dated=None):
    """Writes until the file system's clock has moved on from everything that was built."""
    built = max(each.stat().st_ctime_ns for each in path.parent.iterdir())
    text = text or path.read_text().replace(FAULT, EDITED)
    while path.stat().st_ctime_ns <= built:
        path.write_text(text)
    if dated:
        os.utime(path, (dated, dated))


@pytest.mark.parametrize("system", ["sources", "make", "cmake"])
async def test_our_own_build_of_a_source_dated_in_the_future(shown, project, system):
    lists = "cmake_minimum_required(VERSION 3.16)\nproject(app C)\nadd_executable(app main.c pump.c)\n"
    write(project, {"make": {"Makefile": MAKEFILE}, "cmake": {"CMakeLists.txt": lists}}.get(system, {}))
    os.utime(project / "pump.c", (NEXT_YEAR, NEXT_YEAR))
    assert await shown(source=".") == (FAULT, True)


async def test_an_edited_comment_is_shown_though_the_build_id_stays(shown, project):
    assert await shown(source=".") == (FAULT, True)
    edit(project / "pump.c", dated=LONG_AGO)
    assert await shown(source=".") == (EDITED, True)


async def test_an_edit_that_make_overlooks(shown, project):
    write(project, {"Makefile": MAKEFILE})
    assert await shown(source=".") == (FAULT, True)
    write(project, {"Makefile": FROZEN})
    edit(project / "pump.c", dated=LONG_AGO)
    edit(project / "main.c", "\n" + MAIN)
    assert await shown(source=".") == (None, False)


async def test_a_make_that_rebuilds_nothing_vouches_for_nothing(shown, project):
    write(project, {"Makefile": MAKEFILE})
    subprocess.run([need("make"), "CFLAGS=-g"], cwd=project, check=True)
    write(project, {"Makefile": "app: ;\n"})
    edit(project / "pump.c", dated=LONG_AGO)
    assert await shown(source=".") == (None, False)


async def test_a_header_that_the_makefile_does_not_know_of(shown, project):
    write(project, {"Makefile": MAKEFILE, "pump.h": PUMP, "pump.c": '#include "pump.h"\n'})
    assert await shown("pump.h", source=".") == (FAULT, True)
    write(project, {"Makefile": FROZEN})
    edit(project / "pump.h")
    edit(project / "main.c", "\n" + MAIN)
    assert await shown("pump.h", source=".") == (None, False)


async def test_an_object_of_an_earlier_build_keeps_its_lines(shown, agent, project):
    write(project, {"Makefile": MAKEFILE})
    await agent("build", path=".")
    edit(project / "main.c", "\n" + MAIN)
    assert await shown(source=".") == (FAULT, True)


@pytest.fixture
def saving_compiler(tmp_path, monkeypatch):
    """A gcc during whose run on pump.c that file is saved, once: after the reading, before the writing."""
    script = f"""#!/bin/sh
{need("gcc")} "$@" || exit
case "$*" in *pump.c*) ;; *) exit 0;; esac
grep -q first pump.c || exit 0
sed -i s/first/later/ pump.c
while [ "$1" != -o ]; do shift; done
until [ -n "$(find "$2" -newermc pump.c)" ]; do touch "$2"; done
"""
    write(tmp_path, {"bin/gcc": script})
    (tmp_path / "bin/gcc").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")


async def test_an_edit_during_a_direct_build(shown, project, environment, saving_compiler):
    assert await shown(source=".") == (None, False)


async def test_an_edit_during_make_stays_in_doubt(shown, project, environment, saving_compiler):
    write(project, {"Makefile": MAKEFILE})
    assert await shown(source=".") == (EDITED, False)
    edit(project / "main.c", "\n" + MAIN)
    assert await shown(source=".") == (EDITED, False)


async def test_a_checksum_outweighs_every_date(shown, project):
    by_hand(project, "clang", "-gdwarf-5")
    edit(project / "pump.c", dated=LONG_AGO)
    shutil.copy(project / "app", project / "copy")
    assert await shown(binary="copy") == (None, False)
    edit(project / "pump.c", PUMP, dated=NEXT_YEAR)
    assert await shown(binary="copy") == (FAULT, True)


@pytest.mark.parametrize("dwarf", ["-gdwarf-4", "-gdwarf-5"])
async def test_a_copy_made_after_an_edit_that_moved_lines(shown, project, dwarf):
    by_hand(project, "gcc", dwarf)
    edit(project / "pump.c", "/* Pumps. */\n" + PUMP)
    shutil.copy(project / "app", project / "copy")
    assert await shown(binary="copy") == (None, False)


async def test_an_edit_with_an_old_date_is_not_forgiven_for_a_later_copy(shown, project):
    by_hand(project)
    edit(project / "pump.c", dated=LONG_AGO)
    assert await shown(binary="app") == (None, False)
    shutil.copy(project / "app", project / "copy")
    assert await shown(binary="copy") == (None, False)


async def test_lines_that_only_dates_vouch_for_are_unproven(shown, project):
    os.utime(project / "pump.c", (NEXT_YEAR, NEXT_YEAR))
    by_hand(project)
    assert await shown(binary="app") == (FAULT, False)


async def test_a_tree_that_was_unpacked_with_its_dates_keeps_its_lines(shown, project):
    by_hand(project)
    os.utime(project / "app", (LONG_AGO + 60, LONG_AGO + 60))
    edit(project / "pump.c", PUMP, dated=LONG_AGO)
    assert await shown(binary="app") == (FAULT, False)


async def test_our_own_build_mends_what_version_1_kept(shown, agent, project, host):
    await agent("build", path=".")
    (folder,) = (host.locations.session / "crashes").glob("sources-*")
    for copy in folder.iterdir():
        copy.write_text("wrong\n" * 9)
    (folder / "index.json").write_text(json.dumps({"version": 1, "left_out": []}))
    assert await shown(source=".") == (FAULT, True)
