"""Where each part of the screen goes. Pure, so that every size can be checked."""

from dataclasses import dataclass
from typing import Literal, get_args

from textual.geometry import Region

Panel = Literal["targets", "threads", "log", "output", "crashes", "agent"]
Tab = Literal["run", "build", "faults", "console"]
Area = Literal["header", "tabs", Panel, "card", "footer", "toast", "dialog"]
"""Later ones lie on top."""

PANELS: tuple[Panel, ...] = get_args(Panel)
TABS: tuple[Tab, ...] = get_args(Tab)
AREAS: tuple[Area, ...] = get_args(Area)
GRID_SIZE = (160, 40)
LEAST_SIZE = (60, 16)
_TARGETS_WIDTH = 28
_AGENT_STRIP_HEIGHT = 4
_LEAST_PANEL_HEIGHT = 5


@dataclass(frozen=True, kw_only=True)
class Wishes:
    """What the screen's state asks of the layout."""

    focus: Panel
    zoomed: bool = False
    card_height: int = 0
    reviewing: bool = False
    has_calls: bool = False
    has_crash: bool = False
    wide_output: bool = False
    """Output shows something that needs more room than a program's lines."""


def too_small(width: int, height: int) -> bool:
    return width < LEAST_SIZE[0] or height < LEAST_SIZE[1]


def is_grid(width: int, height: int, zoomed: bool) -> bool:
    return width >= GRID_SIZE[0] and height >= GRID_SIZE[1] and not zoomed


def card_width(width: int, height: int, zoomed: bool) -> int:
    return width * 13 // 40 if is_grid(width, height, zoomed) else width


def arrange(width: int, height: int, wishes: Wishes) -> dict[Area, Region]:
    bars: dict[Area, Region] = {"header": Region(0, 0, width, 1), "footer": Region(0, height - 1, width, 1)}
    body = Region(0, 1, width, height - 2)
    if is_grid(width, height, wishes.zoomed):
        return bars | _grid(body, card_width(width, height, False), wishes)
    return bars | _tabs(body, wishes)


def _grid(body: Region, side_width: int, wishes: Wishes) -> dict[Area, Region]:
    left, side = body.split_vertical(-side_width)
    tall_bottom = wishes.has_crash or wishes.wide_output
    top_share, log_share = (28, 20) if tall_bottom else (38, 28)
    if wishes.focus == "log" and tall_bottom:
        log_share = 34
    elif wishes.focus in ("targets", "threads") and tall_bottom:
        top_share, log_share = 38, 16
    top, rest = left.split_horizontal(left.height * top_share // 100)
    log, bottom = rest.split_horizontal(left.height * log_share // 100)
    targets, threads = top.split_vertical(_TARGETS_WIDTH)
    crash_leads = wishes.has_crash and wishes.focus != "output"
    output_share = 42 if crash_leads else 50 if wishes.has_crash and not wishes.wide_output else 68
    output, crashes = bottom.split_vertical(bottom.width * output_share // 100)
    places: dict[Area, Region] = {"targets": targets, "threads": threads, "log": log, "output": output}
    places |= {"crashes": crashes, "agent": side}
    if wishes.card_height:
        # The card takes room from the timeline only, so that nothing else moves under the person.
        most = side.height - _LEAST_PANEL_HEIGHT if wishes.reviewing else side.height // 2
        places["agent"], places["card"] = side.split_horizontal(-min(wishes.card_height, most))
    return places


def _tabs(body: Region, wishes: Wishes) -> dict[Area, Region]:
    places: dict[Area, Region] = {}
    places["tabs"], body = body.split_horizontal(1)
    if wishes.card_height:
        most = body.height if wishes.reviewing else body.height // 2
        body, places["card"] = body.split_horizontal(-min(wishes.card_height, most))
        if body.height < 3:
            return places | {"card": places["card"].union(body)}
    strip_fits = body.height >= _AGENT_STRIP_HEIGHT + 2 * _LEAST_PANEL_HEIGHT
    if wishes.has_calls and wishes.focus != "agent" and strip_fits and not wishes.zoomed:
        body, places["agent"] = body.split_horizontal(-_AGENT_STRIP_HEIGHT)
    return places | {wishes.focus: body}


def centre(width: int, height: int, within: Region) -> Region:
    """Places a dialog high up, so that a list can narrow without its top moving."""
    width, height = min(width, within.width), min(height, within.height)
    y = within.y + min(within.height // 5, within.height - height)
    return Region(within.x + (within.width - width) // 2, y, width, height)
