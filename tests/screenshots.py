"""Fills screenshots/ by driving the real application: `python -m tests.screenshots [FOLDER]`.

Everything shown really runs, on the Linux target `local`; the agent is a script, and is named so.
It needs chromium and the Fira Code font. Under `unshare -rpf --mount-proc`, no stranger's deadlock shows.
"""

import asyncio
import contextlib
import os
import re
import shutil
import struct
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

from qnx_workbench.host.context import Host
from qnx_workbench.host.locations import shipped
from qnx_workbench.operations.table import open_workbench
from qnx_workbench.session.clients.local import LocalClient
from qnx_workbench.workflows.capabilities import Capabilities
from tests.support.needs import PROJECT
from tests.support.screens import NARROW, WIDE, running_screen

TYPO = '#include <stdio.h>\n\nint main(void)\n{\n    int unused;\n    printf("%d\\n", celsius);\n}\n'


def to_png(svg, path):
    # The fonts that Textual names are on a CDN; the installed ones serve.
    svg = re.sub(r"@font-face\s*{[^}]*}", "", svg).replace(
        "<style>", "<style>text{font-variant-ligatures:none}"
    )
    width, height = (round(float(each)) for each in re.search(r'viewBox="0 0 (\S+) (\S+)"', svg).groups())
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder, "page.html")
        style = f"body{{margin:0}}svg{{display:block;width:{width}px}}"
        page.write_text(f'<meta charset="utf-8"><style>{style}</style>{svg}')
        options = ["--headless", "--no-sandbox", "--hide-scrollbars", "--default-background-color=00000000"]
        output = [f"--user-data-dir={folder}", f"--window-size={width},{height + 90}", f"--screenshot={path}"]
        subprocess.run(["chromium", *options, *output, page], check=True, capture_output=True, timeout=120)
    crop(path, height)


def crop(path, height):
    """Chromium draws the page only in a window that is taller than it."""
    data, chunks, at = path.read_bytes(), [], 8
    while at < len(data):
        (size,) = struct.unpack_from(">I", data, at)
        chunks.append((data[at + 4 : at + 8], data[at + 8 : at + 8 + size]))
        at += size + 12
    header = chunks[0][1]
    rows = zlib.decompress(b"".join(body for kind, body in chunks if kind == b"IDAT"))
    kept = zlib.compress(rows[: len(rows) // int.from_bytes(header[4:8]) * height], 9)
    parts = (b"IHDR" + header[:4] + height.to_bytes(4) + header[8:], b"IDAT" + kept, b"IEND")
    path.write_bytes(
        data[:8] + b"".join((len(p) - 4).to_bytes(4) + p + zlib.crc32(p).to_bytes(4) for p in parts)
    )


class Studio:
    def __init__(self, workbench):
        self.workbench = workbench
        self.actor = workbench.presence.join("scripted agent", "agent")
        self.pictures = {}

    def call(self, tool, **arguments):
        return asyncio.create_task(self.workbench.call(self.actor, tool, arguments))

    def screen(self, size=WIDE, **settings):
        return running_screen(LocalClient(self.workbench), Path("no-themes"), size, **settings)

    async def shoot(self, screen, name, *expected):
        await screen.shows(*expected)
        await screen.pause()
        self.pictures[name] = screen.app.export_screenshot(title="qnx-workbench, on the Linux target local")

    async def approved(self, screen, tool, **arguments):
        call = self.call(tool, **arguments)
        await screen.review()
        await screen.press("y")
        return call


async def crash_and_deadlock(studio):
    async with studio.screen() as screen:
        await studio.shoot(screen, "start", "LIVE", "No crashes")
        await studio.call("target_list")
        await (await studio.approved(screen, "deploy_and_run", target="local", source="crash.c"))
        await screen.shows("SIGSEGV", area="crashes")
        stuck = await (await studio.approved(screen, "run_start", target="local", source="deadlock.c"))
        await screen.shows("DEADLOCK  confirmed")
        await studio.call("diagnose", target="local", name="deadlock")
        await screen.press("M", "tab", *"Fix the crash first, then the lock order.", "enter", "5", "escape")
        asking = studio.call("run_stop", target="local", run_id=stuck["run_id"])
        await screen.review()
        await studio.shoot(screen, "workbench", "Approve once", "CYCLE")
        async with studio.screen(NARROW, theme="light") as small:
            await small.review()
            await studio.shoot(small, "request-80x24", "Approve once", "CYCLE")
        async with studio.screen((100, 24), theme="neutrino") as graph:
            await screen.press("n")
            await asking
            await graph.shows("CYCLE")
            await graph.press("w")
            await studio.shoot(graph, "wait-graph", "DEADLOCK (confirmed)")
        async with studio.screen(NARROW, theme="high-contrast") as small:
            await small.press("5")
            await studio.shoot(small, "crash-80x24", "read_sensor")
        await screen.press("x")
        await screen.shows("stopped", area="output")


async def faults_and_builds(studio):
    async with studio.screen() as screen:
        await screen.press("b", *"typo", "enter")
        await screen.shows("undeclared")
        await screen.press(":", *"run")
        await studio.shoot(screen, "palette", "run_start")
        await screen.press("escape")
        studio.workbench.gate.allow(["local"])
        device = studio.workbench.host.workspace.root / "sensor"
        device.write_text("".join(f"{21 + n / 10:+06.1f} C intake\n" for n in range(40)))
        scenario = "on read nth=3 do short 6\non read nth=5 do delay 300\non read nth=8 do errno EIO"
        await studio.call("faults", action="start", target="local", path=str(device), scenario=scenario)
        arguments = [f"if={device}", "of=/dev/null", "bs=16", "count=12"]
        await studio.call("deploy_and_run", target="local", binary="dd", args=arguments)
        await screen.press("F")
        await screen.until(lambda: screen.text.count("1 hit") == 3)
        await studio.shoot(screen, "faults", "errno EIO", "line 3:")
        await studio.call("faults", action="stop", target="local", path=str(device))


async def take_pictures(home, scenes=(crash_and_deadlock, faults_and_builds)):
    project = home / "examples"
    shutil.copytree(shipped("native") / "examples", project)
    shutil.copy(shutil.which("dd"), project)
    (project / "typo.c").write_text(TYPO)
    for name in [name for name in os.environ if name.startswith(("QNX", "XDG_", "NO_COLOR"))]:
        del os.environ[name]
    os.environ.update(HOME=str(home), TMPDIR=str(home), XDG_RUNTIME_DIR=str(home))
    async with (
        contextlib.aclosing(Capabilities(Host.load(project))) as capabilities,
        open_workbench(capabilities) as workbench,
    ):
        studio = Studio(workbench)
        for scene in scenes:
            await scene(studio)
        return studio.pictures


def main():
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else PROJECT / "screenshots").resolve()
    folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="wb") as home:
        for name, svg in asyncio.run(take_pictures(Path(home))).items():
            to_png(svg, folder / f"{name}.png")


if __name__ == "__main__":
    main()
