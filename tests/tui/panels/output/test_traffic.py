"""The rows of a shim's traffic."""

import pytest

from qnx_workbench.model import events, streams
from qnx_workbench.model.faults import Exchange, ShimStatus
from tests.support.screens import NARROW, WIDE

SENTENCE = '"$GPGGA,123519,4807.038,N,01131.000,E,1,08,0.9,545.4,M,46.9,M,,*47"'
TRAFFIC = [
    Exchange(number=1, op="read", pid=741402, request="", answer=SENTENCE, at_ms=1204.3, returned=67),
    Exchange(number=1, op="service", pid=0, request="", answer="gps was killed"),
    Exchange(
        number=2,
        op="write",
        pid=741402,
        request=SENTENCE,
        answer="ENOSPC",
        action="errno ENOSPC",
        line=1,
        at_ms=86_400_000,
        took_ms=0.42,
    ),
]


@pytest.fixture
def show_traffic(open_rig, host):
    async def show(size):
        screen = await open_rig(size)
        host.streams.get(streams.TRAFFIC, "s").append(TRAFFIC)
        state = {"running": True, "paused": False, "requests": 2, "rules": (), "trace": "gps.jsonl"}
        host.publish(events.ShimChanged(ShimStatus(id="s", target="rig", path="/dev/ser1", **state)))
        await screen.press("F")
        await screen.shows("── gps was killed ──", area="output")
        return screen

    return show


@pytest.mark.parametrize(("size", "columns"), [(WIDE, None), (NARROW, None), (NARROW, 42)])
async def test_a_row_has_its_time_pid_size_and_whole_fault_at_every_width(show_traffic, size, columns):
    screen = await show_traffic(size)
    if columns:
        screen.widget("output").styles.width = columns
        await screen.until(lambda: screen.widget("output").region.width == columns)
    await screen.shows("SECONDS", "1.204 741402 read      67", "86400.0 741402 write", area="output")
    await screen.shows(" line 1: errno ENOSPC ", area="output")


async def test_enter_shows_the_whole_request(show_traffic):
    screen = await show_traffic(NARROW)
    assert SENTENCE not in screen.text
    await screen.press("enter")
    await screen.shows(
        "Output ▸ Request 2", SENTENCE[:40], SENTENCE[-8:], "0.4 ms", "gps.jsonl", area="output"
    )
    await screen.press("escape", "g", "enter")
    await screen.shows("67 bytes", "1.204 s after", area="output")
