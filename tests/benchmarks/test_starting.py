"""How soon the screen paints, and how soon the bridge answers."""

import asyncio
import json
import statistics
import subprocess
import sys
import time

from tests.support.mcp_clients import COMMAND

EMPTY_APP = "from textual.app import App; from textual.widgets import Label\n" + (
    "class Empty(App):\n    def compose(self): yield Label('Targets')\nEmpty().run()"
)
CLIENT = {
    "protocolVersion": "2025-11-25",
    "capabilities": {},
    "clientInfo": {"name": "capabilities", "version": "1"},
}
INITIALIZE = (
    json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": CLIENT}).encode() + b"\n"
)


def medians(pairs):
    """The first pair only warms the caches."""
    ours, theirs = map(statistics.median, zip(*pairs[1:], strict=True))
    return ours / theirs, f"{ours * 1000:.0f} ms and {theirs * 1000:.0f} ms, medians of {len(pairs) - 1}"


async def test_first_paint(terminal, report):
    async def seconds(command, *arguments):
        started = time.monotonic()
        screen = terminal(*arguments, command=command)
        while b"Targets" not in screen.raw:
            assert screen.process.poll() is None, screen.text
            await asyncio.sleep(0.001)
        took = time.monotonic() - started
        screen.process.kill()
        await screen.ended()
        return took

    ratio, detail = medians(
        [(await seconds(COMMAND), await seconds(sys.executable, "-c", EMPTY_APP)) for _ in range(12)]
    )
    report("Launch to first paint", "an empty Textual app", ratio, 2, detail)


async def test_bridge_start(serve, project, report):
    await serve()

    def bridge():
        started = time.monotonic()
        with subprocess.Popen(
            [COMMAND, "mcp"], cwd=project, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        ) as process:
            process.stdin.write(INITIALIZE)
            process.stdin.flush()
            assert b"serverInfo" in process.stdout.readline()
            return time.monotonic() - started

    def nothing():
        started = time.monotonic()
        subprocess.run([sys.executable, "-c", "pass"], check=True)
        return time.monotonic() - started

    ratio, detail = medians([(bridge(), nothing()) for _ in range(41)])
    report("`mcp` start to its `initialize` reply", "`python -c pass`", ratio, 2, detail)
