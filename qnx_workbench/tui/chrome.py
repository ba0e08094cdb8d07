"""The lines around the panels: header, tabs, footer and toasts."""

from collections.abc import Iterable
from pathlib import PurePath

from qnx_workbench.model.calls import BUILDS
from qnx_workbench.model.text import counted
from qnx_workbench.tui.keys import ACTIONS
from qnx_workbench.tui.kit.layout import PANELS
from qnx_workbench.tui.kit.lines import Line, Span, joined, paragraph, restyle, spread, width_of
from qnx_workbench.tui.kit.words import LEVEL_STYLES, OS_NAMES
from qnx_workbench.tui.panels.frames import Panels
from qnx_workbench.tui.panels.output.build import build_state
from qnx_workbench.tui.panels.targets.view import link_state
from qnx_workbench.tui.screen_state import ScreenState

_ALWAYS_IN_FOOTER = ("palette", "help", "quit")
_MOST_TOAST_LINES = 8
Ranked = tuple[int, Line]
"""Parts of a higher rank give way first on a narrow screen."""


def header(ui: ScreenState, panels: Panels, waiting: int, banner: str | None, width: int) -> Line:
    left = [(4, [Span("qnx-workbench", "accent bold")]), *_mode(ui, banner), *_work(ui, panels)]
    right = _agents(ui, waiting)
    for rank in range(6, -1, -1):
        ends = [joined((line for own, line in parts if own <= rank), "   ") for parts in (left, right)]
        if width_of(ends[0] + ends[1]) + 4 <= width:
            break
    return restyle(spread([Span(" "), *ends[0]], [Span(" "), *ends[1], Span(" ")], width), "bar")


def _mode(ui: ScreenState, banner: str | None) -> list[Ranked]:
    word, _, rest = (banner or "").partition(": ")
    parts: list[Ranked] = [(0, [Span(f" {word} ", "special badge")])] if word else []
    parts += [(4, [Span(rest, "special")])] if rest else []
    if ui.lost:
        parts.append((0, [Span(" DISCONNECTED ", "error badge")]))
    if welcome := ui.welcome:
        if welcome.mode == "watching":
            parts.append((0, [Span(" WATCHING, read-only ", "info badge")]))
        elif ui.replay:
            parts.append((0, [Span(" REPLAY {} of {} ".format(*ui.replay.position), "info badge")]))
        elif welcome.mode == "replay":
            parts.append((0, [Span(" SAVED FILES ", "info badge")]))
        parts.append((6, [Span(PurePath(welcome.workspace).name, "muted")]))
    return parts


def _work(ui: ScreenState, panels: Panels) -> list[Ranked]:
    parts: list[Ranked] = []
    if target := ui.target_info:
        name = [Span(target.name, "bold", "show_targets"), Span(f" {OS_NAMES[target.os]} ", "muted")]
        parts.append((1, [*name, link_state(ui, panels.sampling, target)]))
    if build := ui.state.build:
        parts.append((3, [build_state(build)._replace(action="show_build")]))
    if ui.watching:
        parts.append((2, [Span(" RERUN ON SAVE ", "ok badge", "watch")]))
    if any(shim.running and not shim.paused and shim.rules for shim in ui.state.shims.values()):
        parts.append((2, [Span(" FAULTS ON ", "error badge", "show_faults")]))
    return parts


def _agents(ui: ScreenState, waiting: int) -> list[Ranked]:
    policy = ui.state.policy
    parts: list[Ranked] = []
    if ui.lost:
        return []
    if ui.live:
        agents = [client.name for client in ui.state.clients if client.role == "agent"]
        who = agents[0][:24] if len(agents) == 1 else f"{len(agents)} connected" if agents else "none"
        style = "accent" if agents else "muted"
        parts.append((3, [Span("agent: ", "muted", "clients"), Span(who, style, "clients")]))
        if watchers := sum(client.role == "watcher" for client in ui.state.clients):
            parts.append((1, [Span(counted(watchers, "watcher"), "info bold", "clients")]))
    for rank, label, subject in ((2, "level", ui.target or ""), (5, "builds", BUILDS)):
        if level := policy.levels.get(subject):
            line = [Span(f"{label}: ", "muted", "level"), Span(level, LEVEL_STYLES[level], "level")]
            parts.append((rank, line))
    if policy.grants:
        parts.append((3, [Span(counted(len(policy.grants), "grant"), "special", "grants")]))
    if ui.target in policy.taken:
        parts.append((1, [Span(" TAKEN ", "special badge", "take")]))
    if policy.paused:
        parts.append((0, [Span(" PAUSED ", "warning badge", "pause")]))
    if waiting:
        parts.append((0, [Span(f" {waiting} WAITING (a) ", "warning badge", "review")]))
    return parts


def tabs(ui: ScreenState, panels: Panels, width: int) -> Line:
    def line(gap: str, letters: int) -> Line:
        parts = []
        for number, panel in enumerate(PANELS, 1):
            if panel == ui.focus:
                parts.append([Span(f"[{number} {panel.title()}]", "accent bold")])
            else:
                badge = panels.root(panel).badge()
                name = f"{number} {panel.title()[:letters]}{' ' if badge else ''}"
                parts.append([Span(name, "muted", f"show_{panel}"), *badge])
        return [Span(" "), *joined(parts, gap)]

    return next((form for form in (line("  ", 9), line(" ", 9)) if width_of(form) <= width), line(" ", 3))


def footer(ui: ScreenState, available: Iterable[str], width: int) -> Line:
    """Returns the keys that apply now, for as far as they fit."""
    names = list(available)
    relabelled = {"pause": "Resume"} if ui.state.policy.paused else {}
    relabelled |= {"deny": "Decline"} if "answer" in names else {}

    def hint(name: str) -> Line:
        label = relabelled.get(name, ACTIONS[name].label)
        return [Span(ui.key(name), "accent bold", name), Span(f" {label}", "", name)]

    right = [*joined(map(hint, _ALWAYS_IN_FOOTER[width < 100 :])), Span(" ")]
    left, room = [Span(" ")], width - width_of(right) - 1
    for name in names:
        action = ACTIONS.get(name)
        if action and action.label and name not in _ALWAYS_IN_FOOTER and not ui.why_not(action.needs):
            part = [*hint(name), Span("  ")]
            if (room := room - width_of(part)) < 0:
                break
            left += part
    return restyle(spread(left, right, width), "bar")


def toasts(ui: ScreenState, width: int) -> list[Line]:
    lines: list[Line] = []
    for toast in ui.toasts:
        hint = paragraph(toast.hint, width, "muted") if toast.hint else []
        lines += [*paragraph(toast.text, width, f"{toast.style} bold")[: _MOST_TOAST_LINES // 2], *hint]
    return lines[-_MOST_TOAST_LINES:]
