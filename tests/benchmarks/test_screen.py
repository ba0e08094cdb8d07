"""The real screen in a pseudo-terminal: its cost when idle, and how it answers under load."""

import asyncio
import contextlib
import json
import os
import random
import shutil
import statistics
import time
from pathlib import Path

import pytest

from qnx_workbench.host.locations import Locations
from tests.support.mcp_clients import bridged, tool
from tests.support.needs import need
from tests.support.sshd import descendants
from tests.support.waiting import until

LINES_A_SECOND = 50_000
SAMPLES = 400
IDLE_S = 30


@pytest.fixture
async def screen(terminal, project):
    shutil.copy(Path(__file__).with_name("load.c"), project)
    screen = terminal("--allow", "local")
    await screen.shows("local", "auto", "LIVE")
    return screen


@contextlib.asynccontextmanager
async def load(client, screen, threads, lines_a_second):
    run = await tool(
        client, "run_start", target="local", source="load.c", args=[str(threads), str(lines_a_second)]
    )
    try:
        await screen.shows("loaded")
        yield run
    finally:
        await tool(client, "run_stop", target="local", run_id=run["run_id"], grace_s=0)


def cpu_seconds(pids):
    """With the children that they have reaped."""
    ticks = 0
    for pid in pids:
        with contextlib.suppress(OSError):
            ticks += sum(map(int, Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def p99(samples):
    return statistics.quantiles(samples, n=100)[98] * 1000


@pytest.mark.parametrize(("threads", "reach"), [(150, 3), (5000, 1.2)])
async def test_idle_cpu(screen, terminal, project, report, threads, reach):
    async with bridged(project) as client, load(client, screen, threads, 0) as run:
        top = terminal("-H", "-d", "1", command=need("top"))
        await top.shows("Threads:")
        await asyncio.sleep(5)

        def spent():
            ours = {screen.process.pid, *descendants(screen.process.pid), run["runner_pid"]}
            return cpu_seconds(ours), cpu_seconds([top.process.pid])

        before = spent()
        await asyncio.sleep(IDLE_S)
        ours, theirs = ((after - start) / IDLE_S * 100 for after, start in zip(spent(), before, strict=True))
        await screen.shows("LIVE", "load")
    detail = f"{ours:.2f}% and {theirs:.2f}% of a core over {IDLE_S} s, with the scanner and the runner"
    report(
        f"CPU of an idle screen showing {threads:,} threads", "`top -H -d 1`", ours / theirs, reach, detail
    )


async def key_to_paint(screen):
    """Types into the Agent panel's filter, and waits for that character, which nothing else draws."""
    pauses, took = random.Random(1), []
    for _ in range(SAMPLES):
        seen, started = len(screen.raw), time.monotonic()
        screen.type("§")
        while screen.raw.find("§".encode(), seen) < 0:
            assert time.monotonic() - started < 10, screen.text
            await screen.next_output()
        took.append(time.monotonic() - started)
        screen.type("\x7f")
        await asyncio.sleep(pauses.uniform(0.03, 0.06))
    return p99(took)


async def read_only_call(client):
    pauses, took = random.Random(2), []
    for _ in range(SAMPLES):
        started = time.monotonic()
        await client.call_tool("target_list", {})
        took.append(time.monotonic() - started)
        await asyncio.sleep(pauses.uniform(0.01, 0.03))
    return p99(took)


def check_log(project):
    """How many lines and gaps the host kept. Every jump in the numbers must be marked."""
    folder = Locations.find(project, os.environ).session / "logs"
    last, marked, lines, gaps = None, False, 0, 0
    for path in sorted(folder.glob("local.*.jsonl"), key=lambda each: int(each.suffixes[0][1:])):
        for item in (
            item for line in path.read_text().split("\n")[:-1] for item in json.loads(line)["items"]
        ):
            if item[0] == "gap":
                marked, gaps = True, gaps + 1
            elif "at stroke" in item[-1]:
                number = int(item[-1].split()[-1])
                assert last is None or marked or number == last + 1
                last, marked, lines = number, False, lines + 1
    return lines, gaps


async def test_answers_under_load(screen, project, report):
    async with bridged(project) as client:
        await tool(client, "target_list")
        await screen.shows("target_list")
        screen.type("6/")
        await screen.shows("Filter")
        # What the start leaves to do would make the idle figure worse, and so the ratio better.
        await asyncio.sleep(5)
        idle = await key_to_paint(screen), await read_only_call(client)
        async with load(client, screen, 5000, LINES_A_SECOND):
            await until(lambda: b"at stroke" in screen.raw)
            loaded = await key_to_paint(screen), await read_only_call(client)
    lines, gaps = check_log(project)
    assert lines > LINES_A_SECOND * 10
    works = (
        ("key to paint", 4, f"; {gaps} gaps in the last {lines:,} lines"),
        ("a read-only MCP call", 10, ""),
    )
    for (work, reach, more), before, after in zip(works, idle, loaded, strict=True):
        detail = f"{after:.1f} ms and {before:.1f} ms, of {SAMPLES}{more}"
        report(
            f"p99 of {work} at 50,000 log lines a second and 5,000 threads",
            "the same when idle",
            after / before,
            reach,
            detail,
        )
