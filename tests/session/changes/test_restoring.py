"""Going back to an attempt loses nothing."""

import os
import shutil

import pytest

from qnx_workbench.session.changes.restoring import Restore
from tests.support.fixtures.session import restarted
from tests.support.needs import need
from tests.support.ring import GUTTED, RIGHT, WRONG, attempts_of, ring_text, try_versions, write_ring


@pytest.fixture(autouse=True)
def _gcc():
    need("gcc")


async def restore(person, number):
    seen = (await person("attempt_preview", attempt=number))["seen"]
    return await person("attempt_restore", attempt=number, seen=seen)


async def test_a_restore_keeps_an_edit_that_never_ran_and_tells_the_agent(
    agent, person, workbench, workspace
):
    first, _ = await try_versions(agent, workspace, WRONG, GUTTED)
    mine = ring_text(RIGHT).replace("\n", "\r\n").encode() + b"/* caf\xe9 */"
    (workspace / "ring.c").write_bytes(mine)
    (workspace / "ring.c").chmod(0o640)
    done = await restore(person, attempts_of(workbench)[0].id)
    assert (workspace / "ring.c").read_text() == ring_text(WRONG)
    assert (workspace / "ring.c").stat().st_mode & 0o777 == 0o640
    heard = await agent("session_events")
    assert first["run_id"] in heard["from_human"][0]["text"] and "ring.c" in heard["from_human"][0]["text"]
    assert (await agent("deploy_and_run", target="local", source="ring.c"))["stdout"] == "FAIL sum=16\n"
    await restore(person, done["kept_as"])
    assert (workspace / "ring.c").read_bytes() == mine


async def test_what_was_overwritten_can_be_restored_after_a_restart(host, workspace):
    async with restarted(host) as (workbench, person):
        await try_versions(person, workspace, WRONG)
        write_ring(workspace, RIGHT)
        done = await restore(person, attempts_of(workbench)[0].id)
    async with restarted(host) as (_, person):
        await restore(person, done["kept_as"])
    assert (workspace / "ring.c").read_text() == ring_text(RIGHT)


@pytest.mark.parametrize("is_late", [False, True])
async def test_an_edit_after_the_diff_was_shown_stops_the_restore(
    person, workbench, workspace, monkeypatch, is_late
):
    await try_versions(person, workspace, WRONG, GUTTED)
    number = attempts_of(workbench)[0].id
    seen = (await person("attempt_preview", attempt=number))["seen"]
    if is_late:
        monkeypatch.setattr(Restore, "secure_backup", lambda _: write_ring(workspace, RIGHT))
    else:
        write_ring(workspace, RIGHT)
    assert (await person("attempt_restore", attempt=number, seen=seen))["error"]["code"] == "file_exists"
    assert (workspace / "ring.c").read_text() == ring_text(RIGHT)
    assert not list(workspace.glob(".restoring*"))


async def test_a_project_gets_its_deleted_files_back_and_keeps_its_new_data(person, workbench, workspace):
    need("make")
    (workspace / "tools").mkdir()
    (workspace / "tools/check.sh").write_text("true\n")
    (workspace / "tools/check.sh").chmod(0o755)
    (workspace / "logo.bin").write_bytes(b"\0old")
    (workspace / "Makefile").write_text("ring: $(wildcard *.c)\n\t$(CC) -g -o $@ $^\n")
    await try_versions(person, workspace, WRONG, source=".")
    shutil.rmtree(workspace / "tools")
    for name in ("extra.c", "notes.txt", "logo.bin"):
        (workspace / name).write_text("int extra;\n")
    await try_versions(person, workspace, GUTTED, source=".")
    done = await restore(person, attempts_of(workbench)[0].id)
    assert os.access(workspace / "tools/check.sh", os.X_OK) and not (workspace / "extra.c").exists()
    assert [text.partition(":")[0] for text in done["left_alone"]] == ["logo.bin", "notes.txt"]
    assert (await person("deploy_and_run", target="local", source="."))["stdout"] == "FAIL sum=16\n"
    await restore(person, done["kept_as"])
    assert (workspace / "extra.c").read_text() == "int extra;\n" and not (
        workspace / "tools/check.sh"
    ).exists()


async def test_a_link_that_now_leads_out_of_the_workspace_is_neither_read_nor_written(
    person, workbench, workspace, tmp_path
):
    await try_versions(person, workspace, WRONG)
    (outside := tmp_path / "private").write_text("not for the workbench\n")
    (workspace / "ring.c").unlink()
    (workspace / "ring.c").symlink_to(outside)
    done = await restore(person, attempts_of(workbench)[0].id)
    assert done["left_alone"] == ["ring.c: it is reached through a link"] and "not for" not in str(done)
    assert outside.read_text() == "not for the workbench\n"


async def test_a_link_that_was_turned_elsewhere_is_not_written_through(person, workbench, workspace):
    (workspace / "main.c").write_text('#include "board.h"\nint main(void) { return BOARD; }\n')
    for number, name in enumerate(("a.h", "b.h")):
        (workspace / name).write_text(f"#define BOARD {number}\n")
        (workspace / "board.h").unlink(missing_ok=True)
        (workspace / "board.h").symlink_to(name)
        await person("deploy_and_run", target="local", source="main.c")
    done = await restore(person, attempts_of(workbench)[0].id)
    assert (workspace / "b.h").read_text() == "#define BOARD 1\n"
    assert "board.h: it is reached through a link" in done["left_alone"]


async def test_new_code_that_never_ran_goes_once_even_through_a_linked_folder(person, workbench, workspace):
    need("make")
    (workspace / "common").mkdir()
    (workspace / "common/old.h").write_text("int old;\n")
    (workspace / "inc").symlink_to("common")
    (workspace / "Makefile").write_text("ring: $(wildcard *.c)\n\t$(CC) -g -o $@ $^\n")
    await try_versions(person, workspace, WRONG, source=".")
    for name in ("common/old.h", "common/new.h", "extra.c"):
        (workspace / name).write_text("not C\n")
    done = await restore(person, attempts_of(workbench)[0].id)
    assert [file["path"] for file in done["diff"]["files"]] == ["common/new.h", "common/old.h", "extra.c"]
    assert not done["left_alone"] and (workspace / "inc/old.h").read_text() == "int old;\n"
    assert (await person("deploy_and_run", target="local", source="."))["stdout"] == "FAIL sum=16\n"


async def test_an_agent_cannot_restore(agent):
    assert (
        "no tool attempt_restore" in (await agent("attempt_restore", attempt=1, seen=""))["error"]["message"]
    )
