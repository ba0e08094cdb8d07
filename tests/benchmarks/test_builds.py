"""Planning and running an unchanged make project of 90,000 files, beside `find` reading each one's date."""

import asyncio
import resource
import statistics
import subprocess
import time

from qnx_workbench.model.builds import BuildRequest
from tests.builds.projects import HELLO, write
from tests.support.needs import need

FOLDERS, FILES_IN_EACH = 900, 100
TURNS = 5


def make_project(folder):
    """A third of its files are sources, a third headers, and a third neither."""
    for part in range(FOLDERS):
        names = (f"f{n}.{('c', 'h', 'txt')[n % 3]}" for n in range(FILES_IN_EACH))
        text = f'#include "f1.h"\n#include <stdio.h>\nint part{part};\n'
        write(folder / f"part{part}", dict.fromkeys(names, text))
    write(folder, {"Makefile": "app: main.c\n\t$(CC) -g -o $@ main.c\n", "main.c": HELLO})


def cpu_s():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


async def seconds_for(work):
    began = cpu_s()
    await work()
    return cpu_s() - began


async def test_a_large_unchanged_project(capabilities, agent, workspace, report):
    need("make")
    make_project(workspace / "big")

    async def find():
        argv = [need("find"), workspace / "big", "-printf", r"%p %i %s %T@ %C@\n"]
        await asyncio.to_thread(subprocess.run, argv, stdout=subprocess.DEVNULL, check=True)

    async def plan(for_card):
        planned, _ = await capabilities.builds.plan(BuildRequest(path="big"), "local", for_card=for_card)
        assert bool(planned.inputs) == for_card

    async def run():
        assert (await agent("deploy_and_run", target="local", source="big"))["stdout"] == "hello\n"

    # Where find takes 0.2 s, the goals are 0.6 s for a card and 2.4 s for a run.
    for name, work, goal in (
        ("Plan a build for a card", lambda: plan(True), 3),
        ("Plan a build that needs no card", lambda: plan(False), 0.1),
        ("Build and run", run, 12),
    ):
        first = await seconds_for(work)
        turns = [(await seconds_for(work), await seconds_for(find)) for _ in range(TURNS)]
        ours, theirs = map(statistics.median, zip(*turns, strict=True))
        detail = f"{ours:.3f} s and {theirs:.3f} s of CPU, medians of {TURNS}; the first took {first:.3f} s"
        unchanged = f"{name}, with {FOLDERS * FILES_IN_EACH:,} unchanged files"
        report(unchanged, "find -printf of their dates", ours / theirs, goal, detail)
