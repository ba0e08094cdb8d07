"""Saved files on the screen."""

from dataclasses import replace

from qnx_workbench.session.clients.saved_files import CaptureClient
from qnx_workbench.workflows.saved_files.contents import SavedFile
from tests.support import scenes


async def test_each_core_shows_its_own_crash_whatever_its_name(open_screen, host, workspace):
    paths = [workspace / name for name in ("old.core", "core", "other/core")]
    crashes = [replace(scenes.crash(str(path)), program=f"program{n}") for n, path in enumerate(paths)]
    files = [
        SavedFile(path=path, kind="core", crash=crash.report)
        for path, crash in zip(paths, crashes, strict=True)
    ]
    screen = await open_screen(client=CaptureClient(host, None, files, crashes))
    await screen.shows("program0", area="crashes")
    await screen.shows("saved core", area="targets")
    for program in ("program1", "program2"):
        await screen.press("1", "down", "enter")
        await screen.shows(program, area="crashes")
