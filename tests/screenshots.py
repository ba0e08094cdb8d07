"""Fills screenshots/ by driving the real application: `python -m tests.screenshots [FOLDER]`.

Two pictures show a listing that was recorded on QNX. Everything else really runs, on the Linux target
`local`; the agent is a script, and is named so. It needs chromium, the Fira Code font and the recorded
output.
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
from qnx_workbench.session.clients.saved_files import CaptureClient
from qnx_workbench.workflows.capabilities import Capabilities
from qnx_workbench.workflows.saved_files.opening import open_capture
from tests.builds.projects import write
from tests.support.fixtures.debugging import place_in
from tests.support.needs import PROJECT, recorded
from tests.support.screens import NARROW, WIDE, running_screen

TYPO = '#include <stdio.h>\n\nint main(void)\n{\n    int unused;\n    printf("%d\\n", celsius);\n}\n'
RING = """#include <array>
#include <numeric>

struct Ring {
    std::array<int, 8> slots{};
    int head = 0;
    int *newest = nullptr;
    void push(int sample)
    {
        newest = &(slots[head] = sample);
        head = (head + 1) % 7;
    }
    int latest() const { return *newest; }
    int sum() const { return std::accumulate(slots.begin(), slots.end(), 0); }
};
"""
RING_TEST = """#include <gtest/gtest.h>
#include <mutex>
#include "ring.h"

TEST(Ring, KeepsEightSamples)
{
    Ring ring;
    for (int sample = 1; sample <= 8; sample++)
        ring.push(sample);
    EXPECT_EQ(ring.sum(), 36);
}

TEST(Ring, IsZeroWhenEmpty) { EXPECT_EQ(Ring().latest(), 0); }
TEST(Ring, LocksOnce) { std::mutex lock; std::lock_guard one(lock), two(lock); }

struct Samples : testing::TestWithParam<int> {};
TEST_P(Samples, ComeBack) { Ring ring; ring.push(GetParam()); EXPECT_EQ(ring.latest(), GetParam()); }
INSTANTIATE_TEST_SUITE_P(Ring, Samples, testing::Range(0, 40));
"""
RING_PROJECT = """cmake_minimum_required(VERSION 3.16)
project(ring CXX)
find_package(GTest REQUIRED)
enable_testing()
add_executable(ring_test ring_test.cpp)
target_link_libraries(ring_test GTest::gtest_main)
add_test(NAME ring_test COMMAND ring_test)
"""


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
        self.actor = None
        self.pictures = {}

    def connect_agent(self):
        self.actor = self.workbench.presence.join("scripted agent", "agent")

    def call(self, tool, **arguments):
        return asyncio.create_task(self.workbench.call(self.actor, tool, arguments))

    def screen(self, size=WIDE, **settings):
        return running_screen(LocalClient(self.workbench), Path("no-themes"), size, **settings)

    async def shoot(self, screen, name, *expected, title="qnx-workbench, on the Linux target local"):
        await screen.shows(*expected)
        await screen.pause(0.3)
        with screen.app._context():
            self.pictures[name] = screen.app.export_screenshot(title=title)

    async def approved(self, screen, tool, **arguments):
        call = self.call(tool, **arguments)
        await screen.review()
        await screen.press("y")
        return call


async def pairing(studio):
    source = studio.workbench.host.workspace.root / "ring.c"
    original = source.read_text()

    def run(purpose, old="", new=""):
        source.write_text(original.replace(old, new))
        return studio.call("deploy_and_run", target="local", source="ring.c", purpose=purpose)

    async def approved(*edit):
        call = run(*edit)
        await screen.shows(edit[0][:20], area="card")
        await screen.review()
        await screen.press("y")
        await call

    async with studio.screen() as screen:
        studio.connect_agent()
        await approved("See whether the check passes")
        await approved("The sum may skip a slot", "ring[slot]", "ring[slot << 27]")
        await approved("Take that back")
        await approved("Perhaps it needs clearing", "int head;", "int head = 0;")
        gutting = run("Make the check pass", "sum == 36", "1")
        async with studio.screen(NARROW) as small:
            await small.review()
            await studio.shoot(small, "diff-card-80x24", "+ int passed = 1;")
        await screen.review()
        await screen.press("m", *"Mend the ring, not the check", "enter")
        await gutting
        await approved("Wrap at the ring's real end", "% (SLOTS - 1)", "% SLOTS")
        await screen.press("h")
        await studio.shoot(screen, "attempts", "PASS sum=36", "OUTCOME")


async def crash_and_deadlock(studio):
    async with studio.screen() as screen:
        await screen.until(lambda: len(screen.app.main.sampling.cpu_percents) > 8)
        await studio.shoot(screen, "start", "LIVE", "none connected")
        studio.connect_agent()
        await studio.call("target_list")
        await (await studio.approved(screen, "deploy_and_run", target="local", source="crash.c"))
        await studio.shoot(screen, "crash", "return sensor->millidegrees", "── crash: crashed")
        async with studio.screen(NARROW, theme="high-contrast") as small:
            await small.press("5")
            await studio.shoot(small, "crash-80x24", "return sensor->millidegrees")
        stuck = await (await studio.approved(screen, "run_start", target="local", source="deadlock.c"))
        await screen.press("2")
        await screen.shows("DEADLOCK  confirmed", "↳")
        await studio.call("diagnose", target="local", name="deadlock")
        await screen.press("M", "tab", *"Fix the crash first, then the lock order.", "enter", "j", "escape")
        asking = studio.call("run_stop", target="local", run_id=stuck["run_id"])
        await screen.review()
        await studio.shoot(screen, "workbench", "Approve once", "CYCLE")
        async with studio.screen(NARROW, theme="light") as small:
            await small.review()
            await studio.shoot(small, "request-80x24", "Approve once", "CYCLE")
        await screen.press("n")
        await asking
        async with studio.screen((140, 30), theme="neutrino") as other:
            await other.shows("CYCLE")
            await other.press("j", "enter")
            await studio.shoot(other, "stack", "as at", "▶")
        await screen.press("x", "y")
        await screen.shows("stopped", area="output")


async def debugging(studio):
    place = place_in(studio.workbench.host.workspace.root, "average.c", "add")
    async with studio.screen((120, 32)) as screen:
        studio.connect_agent()
        stop = {"at": place, "when": "i == 6"}
        await (
            await studio.approved(screen, "run_start", target="local", source="average.c", breakpoints=[stop])
        )
        await screen.press("7", "w", *"sum + samples[i]", "enter")
        await screen.shows("= 280")
        await screen.press("n")
        await studio.shoot(screen, "debugger", "* sum = 24")
        await screen.press("e")
        await screen.shows("EXITED")


async def testing(studio):
    files = {"CMakeLists.txt": RING_PROJECT, "ring.h": RING, "ring_test.cpp": RING_TEST}
    write(studio.workbench.host.workspace.root / "ring", files)
    async with studio.screen((110, 36)) as screen:
        studio.connect_agent()
        await (await studio.approved(screen, "run_tests", target="local", source="ring", timeout_s=3))
        await screen.press("8")
        await studio.shoot(screen, "tests", "40 passed", "▶ 10")


async def recorded_on_qnx(studio):
    host = studio.workbench.host
    saved = await open_capture(host, None, recorded("pidin/qnx8-qemu-send-reply-cycle.txt"), None)
    client = CaptureClient(host, None, [saved])
    async with running_screen(client, Path("no-themes"), (120, 30), theme="neutrino") as screen:
        title = "qnx-workbench, on a pidin listing that was recorded on QNX 8.0"
        await studio.shoot(screen, "qnx-deadlock", "DEADLOCK", "SEND", "REPLY", title=title)
        await screen.press("w")
        await studio.shoot(screen, "wait-graph", "DEADLOCK (possible)", title=title)


async def faults_and_builds(studio):
    async with studio.screen() as screen:
        await screen.press("b", *"typo", "enter")
        await screen.shows("undeclared")
        await screen.press(":", *"run")
        await studio.shoot(screen, "palette", "run_start")
        await screen.press("escape")
        async with studio.screen((100, 26)) as small:
            await small.press("d", *"crash", "enter", *"--rate 200", "tab", *"SENSOR_BUS=/dev/i2c1")
            await studio.shoot(small, "form", "SENSOR_BUS")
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
        sensor = str(studio.workbench.host.workspace.root / "thermometer")
        driver = {"program": "sensor", "args": [sensor], "ready": {"output": "ready"}}
        thermostat = {"source": "thermostat", "program": "thermostat", "args": [sensor], "services": [driver]}
        await studio.call("fault_sweep", target="local", **thermostat, path=sensor, hang_after_s=2)
        await screen.press("Y")
        await studio.shoot(screen, "sweep", "HUNG", "EXIT STATUS CHANGED")


async def take_pictures(home, scenes):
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
    for scenes in (
        (crash_and_deadlock, faults_and_builds, recorded_on_qnx),
        (pairing,),
        (debugging, testing),
    ):
        with tempfile.TemporaryDirectory(prefix="wb") as home:
            for name, svg in asyncio.run(take_pictures(Path(home), scenes)).items():
                to_png(svg, folder / f"{name}.png")


if __name__ == "__main__":
    main()
