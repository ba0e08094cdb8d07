"""Saves in the workspace reach the timeline."""

import asyncio
import shutil
import time
from functools import partial
from unittest.mock import Mock

import pytest
from watchfiles import Change

from qnx_workbench.session.changes import saves
from tests.support.needs import need
from tests.support.ring import GUTTED, WRONG, ring_text, try_versions, write_ring
from tests.support.waiting import until


@pytest.fixture
async def saved(workbench, workspace):
    """`await saved()` makes a save of its own, and returns all those that came before it since the last."""
    (workspace / "old.c").write_text("int old;\n")
    workbench.presence.join("lab", "watcher")
    await until(lambda: workbench.saves.is_listening)
    told = []

    def files():
        return [file for save in workbench.timeline.state.saves.values() for file in save.diff.files]

    async def since_last():
        (workspace / (mark := f"mark{len(told)}.c")).write_text("int mark;\n")
        await until(lambda: any(file.path == mark for file in files()))
        fresh = files()[len(told) :]
        told.extend(fresh)
        return sorted(f"{file.path} {file.amount}".strip() for file in fresh if file.path != mark)

    return since_last


async def test_a_save_has_its_diff_even_if_a_run_took_the_file_first(saved, agent, workspace):
    need("gcc")
    await try_versions(agent, workspace, WRONG)
    assert await saved() == ["ring.c +12 -0 (new)"]
    await try_versions(agent, workspace, GUTTED)
    assert await saved() == ["ring.c +1 -1"]


async def test_an_editors_way_of_saving_is_one_save_and_the_same_text_is_none(saved, workspace):
    write_ring(workspace, WRONG)
    await saved()
    for expected in (["ring.c +1 -1"], []):
        (workspace / ".ring.c.swp").write_text("swap")
        (workspace / "ring.c~").write_text("backup")
        (workspace / "ring.c.tmp").write_text(ring_text(GUTTED))
        (workspace / "ring.c.tmp").replace(workspace / "ring.c")
        assert await saved() == expected


async def test_a_file_that_was_never_kept_is_named_without_counts(saved, workspace):
    (workspace / "old.c").write_text("int changed;\n")
    (workspace / "notes.md").write_text("private\n")
    assert await saved() == ["notes.md (new)", "old.c"]
    (workspace / "old.c").unlink()
    assert await saved() == ["old.c +0 -1 (deleted)"]


async def test_hidden_files_and_a_builds_own_are_no_saves(saved, agent, workspace):
    need("make")
    (workspace / "main.c").write_text('#include "word.h"\nint main(void) {}\n')
    (workspace / "Makefile").write_text(
        "app: word.h main.o\n\t$(CC) -o app main.o\nword.h:\n\techo > word.h\n"
    )
    await saved()
    (workspace / ".git").mkdir()
    (workspace / ".git/hook.c").write_text("int hook;\n")
    assert (await agent("build", path=".", target="local"))["ok"]
    assert await saved() == []


async def test_a_folder_that_is_new_or_made_again_is_listened_to(saved, workspace):
    for _ in range(2):
        shutil.rmtree(workspace / "src", ignore_errors=True)
        (workspace / "src/deep").mkdir(parents=True)
        (workspace / "src/deep/a.c").write_text("int a;\n")
        await saved()
        await saved()
        (workspace / "src/deep/a.c").write_text("int b;\n")
        # The listener from before these folders were made may be the first to hear the mark.
        assert await until(saved) == ["src/deep/a.c +1 -1"]


async def test_a_file_that_is_being_written_is_looked_at_when_it_is_whole(workbench, workspace, monkeypatch):
    watcher, path = workbench.saves.afresh(), workspace / "a.c"
    heard = {(Change.modified, str(path))}
    path.write_text("int a;\n")
    await watcher._tell_of(heard)

    path.write_text("")
    monkeypatch.setattr(saves, "QUIET_MS", 3_600_000)
    monkeypatch.setattr(saves, "time", Mock(wraps=time, sleep=lambda _: path.write_text("int b;\n")))
    await watcher._tell_of(heard)
    _, save = workbench.timeline.state.saves.values()
    assert [file.amount for file in save.diff.files] == ["+1 -1"]


async def test_listening_ends_when_it_is_cancelled_though_nothing_is_saved(workbench, workspace, monkeypatch):
    monkeypatch.setattr(saves, "awatch", partial(saves.awatch, rust_timeout=0))
    watcher = workbench.saves.afresh()
    listening = asyncio.create_task(watcher.run())
    await until(lambda: watcher.is_listening)
    listening.cancel()
    try:
        await until(listening.done)
    finally:
        (workspace / "wakes.c").touch()
