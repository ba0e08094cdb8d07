"""What keeping and comparing sources adds to a run of a make project of 10,000 files."""

import itertools
import statistics
import time

from qnx_workbench.session.changes.store_file import STORE_NAME
from tests.builds.projects import HELLO, write
from tests.support.needs import need

FOLDERS, FILES_IN_EACH = 100, 100
TURNS = 15
LINES = "".join(f"int line{n}(void) {{ return {n}; }}\n" for n in range(100))


async def test_one_edited_file_in_a_large_project(agent, workbench, host, workspace, report, monkeypatch):
    need("make")
    for part in range(FOLDERS):
        write(
            workspace / f"big/part{part}",
            {f"f{n}.c": f"/* {part} {n} */\n{LINES}" for n in range(FILES_IN_EACH)},
        )
    write(workspace / "big", {"Makefile": "app: main.c\n\t$(CC) -g -o $@ main.c\n", "main.c": HELLO})
    edits = itertools.count()

    async def run(*, edited):
        # The program does not use this file, so that no compiler runs and the diff is all that is added.
        if edited:
            (workspace / "big/part50/f50.c").write_text(f"{LINES}int edit = {next(edits)};\n")
        began = time.perf_counter()
        result = await agent("deploy_and_run", target="local", source="big")
        return time.perf_counter() - began, result.get("changes", {}).get("files")

    async def run_keeping_nothing():
        async def nothing(*arguments):
            pass

        with monkeypatch.context() as patch:
            patch.setattr(workbench.attempts, "add_sources", nothing)
            return await run(edited=False)

    first, _ = await run(edited=False)
    turns = [
        (await run(edited=True), await run(edited=False), await run_keeping_nothing()) for _ in range(TURNS)
    ]
    assert all(len(changed[1]) == 1 and same[1] == [] for changed, same, _ in turns)
    edited, unchanged, bare = (
        statistics.median(seconds for seconds, _ in each) for each in zip(*turns, strict=True)
    )
    size = sum(path.stat().st_size for path in host.locations.session.glob(f"{STORE_NAME}*")) / 2**20
    work = f"Run a project of {FOLDERS * FILES_IN_EACH:,} files with one edited, and its diff"
    detail = f"{edited:.3f} s and {unchanged:.3f} s, medians of {TURNS}"
    detail += f"; the first run took {first:.1f} s and kept {size:.0f} MiB"
    report(work, "The same run, unchanged", edited / unchanged, 1.2, detail)
    report(
        work, "An unchanged run that keeps no sources", edited / bare, 1.2, f"{edited:.3f} s and {bare:.3f} s"
    )
