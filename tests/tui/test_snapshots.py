"""The main screens, cell by cell, in two themes and two sizes.

After a deliberate change, UPDATE_SNAPSHOTS=1 rewrites the snapshots. Each holds the screen's text, then a
letter for the style of each cell, then what the letters stand for.
"""

import difflib
import os
import re
import string
from pathlib import Path

import pytest
from rich.style import Style

from tests.support import scenes
from tests.support.screens import NARROW, WIDE
from tests.support.waiting import until

SNAPSHOTS = Path(__file__).with_name("snapshots")


def snapshot_of(screen):
    letters, rows = {}, []
    for strip in screen.strips:
        row = ""
        for segment in strip:
            style = segment.style or Style()
            # A blank cell shows only its background.
            for character in segment.text:
                shown = Style(bgcolor=style.bgcolor) if character == " " and not style.reverse else style
                row += letters.setdefault(str(shown), string.ascii_letters[len(letters) % 52])
        rows.append(row)
    text = re.sub(r"\d{4}-\d\d-\d\d|\d\d:\d\d:\d\d", lambda time: re.sub(r"\d", "0", time[0]), screen.text)
    return (
        "\n".join([text, "", *rows, "", *(f"{letter} {style}" for style, letter in letters.items())]) + "\n"
    )


async def matches_snapshot(screen, name):
    path = SNAPSHOTS / f"{name}.txt"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        await screen.pause(1)
        path.write_text(snapshot_of(screen))
    kept = path.read_text().splitlines()
    await until(
        lambda: snapshot_of(screen).splitlines() == kept,
        describe=lambda: "\n".join(difflib.unified_diff(kept, snapshot_of(screen).splitlines(), name, n=0)),
    )


@pytest.mark.parametrize("theme", ["dark", "light"])
@pytest.mark.parametrize("size", [WIDE, NARROW])
async def test_the_main_screens_match_their_snapshots(open_rig, host, workspace, size, theme):
    (workspace / "pump.c").write_text("int main(void) {}\n")
    screen = await open_rig(size, theme=theme)
    name = "{}x{}-{}".format(*size, theme)
    await matches_snapshot(screen, f"{name}-empty")
    await screen.press("d", "enter")
    await matches_snapshot(screen, f"{name}-form")
    await screen.press("escape")
    scenes.fill(host)
    await screen.shows("APPROVAL")
    await screen.press("5")
    await matches_snapshot(screen, f"{name}-crash")
    await screen.press("2", "a")
    await matches_snapshot(screen, f"{name}-review")
