"""Layout, snapshots of the main screens, and what happens when a part fails.

After a deliberate change, UPDATE_SNAPSHOTS=1 rewrites the snapshots.
"""

import os
import re
from itertools import combinations
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qnx_workbench.model import events, streams
from qnx_workbench.model.runs import OutputChunk
from qnx_workbench.model.threads import WaitsFor
from qnx_workbench.tui.kit import layout
from qnx_workbench.tui.panels.log.view import LogView
from tests.support import scenes
from tests.support.screens import NARROW, WIDE

SNAPSHOTS = Path(__file__).with_name("snapshots")
WISHES = st.builds(
    layout.Wishes,
    focus=st.sampled_from(layout.PANELS),
    card_height=st.just(0) | st.integers(4, 90),
    **dict.fromkeys(("zoomed", "reviewing", "has_calls", "has_crash", "wide_output"), st.booleans()),
)


@given(st.integers(60, 300), st.integers(16, 90), WISHES)
def test_the_parts_tile_the_screen_at_every_size(width, height, wishes):
    places = layout.arrange(width, height, wishes)
    assert sum(place.area for place in places.values()) == width * height
    assert not any(first.intersection(second).area for first, second in combinations(places.values(), 2))
    assert ("card" in places) == bool(wishes.card_height)
    assert wishes.focus in places or (wishes.reviewing and wishes.card_height)


def set_the_scene(host):
    threads = (
        scenes.thread(20489, 1, "i2c-drv", "RUNNING", cpu_percent=38.0, priority=21),
        scenes.thread(20489, 2, "i2c-drv", blocked_on="1"),
        scenes.thread(741402, 1, "pump", "MUTEX", waits_for=WaitsFor(741402, 2)),
        scenes.thread(741402, 2, "pump", "REPLY", thread_name="imu", waits_for=WaitsFor(20489)),
    )
    host.streams.get(streams.THREADS, "rig").append([scenes.live_view(*threads, parents={741402: 20489})])
    host.streams.get(streams.LOG, "rig").append([scenes.entry("opened"), scenes.entry("short read", 2)])
    run = scenes.run(state="finished", outcome="crashed", signal_name="SIGSEGV", duration_ms=3100, call_id=1)
    host.streams.get(streams.OUTPUT, run.run_id).append([OutputChunk(stream="stdout", text="sample 1 ok\n")])
    request = {
        "risk": "destroy",
        "state": "waiting",
        "facts": (("Target", "rig"),),
        "arguments": {"pid": 741402},
    }
    for event in (
        events.CallChanged(scenes.call(1, "deploy_and_run", "Run pump", decision="approved by you")),
        events.RunChanged(run),
        scenes.crash(),
        events.CallChanged(scenes.call(2, "process_stop", "Signal pump", **request)),
    ):
        host.publish(event)


async def matches_snapshot(screen, name):
    def steady():
        return re.sub(r"\d\d:\d\d:\d\d", "hh:mm:ss", screen.text) + "\n"

    path = SNAPSHOTS / f"{name}.txt"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        await screen.pilot.pause(0.5)
        path.write_text(steady())
    await screen.until(lambda: steady() == path.read_text(), path.read_text())


@pytest.mark.parametrize("size", [WIDE, NARROW])
async def test_the_main_screens_match_their_snapshots(open_rig, host, size):
    screen = await open_rig(size)
    name = "{}x{}".format(*size)
    await matches_snapshot(screen, f"{name}-empty")
    set_the_scene(host)
    await screen.shows("APPROVAL")
    await screen.press("5")
    await matches_snapshot(screen, f"{name}-crash")
    await screen.press("2", "a")
    await matches_snapshot(screen, f"{name}-review")


async def test_a_tiny_terminal_is_told_the_size_needed_and_recovers(screen):
    await screen.pilot.resize_terminal(40, 10)
    await screen.shows("40x10", "60x16")
    await screen.pilot.resize_terminal(60, 16)
    await screen.shows("[2 Threads]", "6 Age")


@pytest.mark.parametrize("method", ["update", "draw", "actions"])
async def test_one_panels_failure_ends_nothing(agent, screen, monkeypatch, method):
    def fail(*arguments):
        raise RuntimeError("broken on purpose")

    monkeypatch.setattr(LogView, method, fail)
    await screen.press("3", "down")
    await screen.shows("broken on purpose")
    assert (await agent("target_list"))["ok"]
    await screen.press("6")
    await screen.shows("target_list", "╔ 6 Agent")
    monkeypatch.undo()


async def test_a_new_sample_repaints_only_the_row_that_changed(rig, host, monkeypatch):
    def publish(load):
        threads = [scenes.thread(pid, 1, "idle") for pid in range(1, 9)] + [
            scenes.thread(9, 1, "busy", cpu_percent=load)
        ]
        host.streams.get(streams.THREADS, "rig").append([scenes.live_view(*threads)])

    publish(11.0)
    await rig.shows("11.0", "No log entries")
    painted = []
    for area, canvas in rig.app.canvases.items():
        monkeypatch.setattr(
            canvas,
            "render_line",
            lambda y, area=area, draw=canvas.render_line: painted.append((area, y)) or draw(y),
        )
    publish(22.0)
    await rig.shows("22.0")
    assert set(painted) == {("threads", 10)}
