"""The main job: an agent runs a crashing program while a person watches and decides."""

import asyncio
import shutil

from tests.support.mcp_clients import tool
from tests.support.needs import PROJECT

SOURCE = PROJECT / "native/examples/crash.c"


def prepare(project):
    shutil.copy(SOURCE, project)


async def request(client, screen, target="local"):
    """Starts the call, and opens its card."""
    call = asyncio.create_task(tool(client, "deploy_and_run", target=target, source="crash.c"))
    await screen.shows("APPROVAL", "crash.c")
    screen.type("a")
    await screen.shows("Approve once")
    return call


async def play(client, screen, target="local"):
    call = await request(client, screen, target)
    await screen.press_until("y", lambda: "APPROVAL" not in screen.text)
    result = await call

    assert (result["outcome"], result["signal_name"]) == ("crashed", "SIGSEGV"), result
    frame = result["crash"]["user_frame"]
    (line,) = [each["text"] for each in frame["source"] if each["current"]]
    assert line == SOURCE.read_text().splitlines()[frame["line"] - 1]
    assert "->" in line
    assert len(result["crash"]["threads"]) > 1
    assert frame["locals"]
    await screen.shows("crashed")
    screen.type("5")
    await screen.shows("SIGSEGV", frame["function"], f"crash.c:{frame['line']}", line.strip()[:30])
    return result
