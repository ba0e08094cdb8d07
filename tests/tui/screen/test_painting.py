"""What is painted at odd sizes, how much is, and what happens when a part fails."""

from itertools import combinations

import pytest

from qnx_workbench.model import streams
from qnx_workbench.tui.panels.log.panel import LogView
from qnx_workbench.tui.widgets.strips import LineWidget
from tests.support import scenes
from tests.support.screens import NARROW


async def test_a_tiny_terminal_is_told_the_size_needed_and_recovers(screen):
    await screen.pilot.resize_terminal(40, 10)
    await screen.shows("40x10", "60x16")
    await screen.pilot.resize_terminal(60, 16)
    await screen.shows("╔═ 2 Threads", "6 Age")


@pytest.mark.parametrize("method", ["catch_up", "draw", "conditions", "action_down"])
async def test_one_panels_failure_ends_nothing(agent, screen, monkeypatch, method):
    def fail(*arguments):
        raise RuntimeError("broken on purpose")

    monkeypatch.setattr(LogView, method, fail)
    await screen.press("3", "down")
    await screen.shows("broken on purpose")
    assert (await agent("target_list"))["ok"]
    await screen.press("6")
    await screen.shows("target_list", "╔═ 6 Agent")
    monkeypatch.undo()


async def test_a_new_sample_repaints_only_the_row_that_changed(rig, host, monkeypatch):
    def publish(load):
        threads = [scenes.thread(pid, 1, "idle") for pid in range(1, 9)] + [
            scenes.thread(9, 1, "busy", cpu_percent=load)
        ]
        host.streams.get(streams.THREADS, "rig").append([scenes.live_view(*threads)])

    publish(11.0)
    await rig.shows("11.0", "no entries")
    await rig.pause()
    painted = []
    render_line = LineWidget.render_line
    monkeypatch.setattr(
        LineWidget, "render_line", lambda self, y: painted.append((self, y)) or render_line(self, y)
    )
    publish(22.0)
    await rig.shows("22.0")
    assert set(painted) == {(rig.view("threads"), 9)}


@pytest.mark.parametrize("size", [(60, 16), (80, 24), (159, 50), (160, 40), (230, 70)])
async def test_the_panels_and_the_card_tile_the_screen(open_rig, host, size):
    screen = await open_rig(size)
    scenes.fill(host)
    await screen.shows("APPROVAL")
    main = screen.app.main

    def tiles():
        places = [part.region for part in (*main.panels.values(), main.card) if part.region]
        overlap = any(first.intersection(second).area for first, second in combinations(places, 2))
        return not overlap and sum(place.area for place in places) == main.query_one("Body").region.area

    for key in "123456zaz":
        await screen.press(key)
        await screen.pause()
        await screen.until(tiles, f"whole tiles after {key}")
        await screen.shows(
            "y  Approve once" if screen.ui.reviewing else f"╔═ {main.panels[screen.ui.focus].label}"
        )


async def test_a_failed_panel_is_tried_again_with_escape(screen, monkeypatch):
    monkeypatch.setattr(LogView, "draw", lambda *_: int("broken on purpose"))
    await screen.press("3")
    await screen.shows("This panel failed", area="log")
    monkeypatch.undo()
    await screen.press("escape")
    await screen.shows("No log entries from local yet.", area="log")


async def test_a_panel_that_comes_back_shows_what_arrived_while_it_was_hidden(open_rig, host):
    rig = await open_rig(NARROW)
    await rig.press("3")
    await rig.shows("No log entries from rig yet.")
    await rig.press("5")
    await rig.shows("No crashes.")
    host.streams.get(streams.LOG, "rig").append([scenes.entry("came meanwhile")])
    await rig.shows("3 Log +1")
    rig.ui.show("log")
    await rig.shows("came meanwhile")
