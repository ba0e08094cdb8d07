"""The line over the panels: the mode, the work in hand, and the agents."""

import shlex
from pathlib import PurePath

from textual.content import Content

from qnx_workbench.model.calls import BUILDS
from qnx_workbench.model.text import counted
from qnx_workbench.tui.flows.restarting import program_of
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.text.content import badge, concat, joined, spread, styled
from qnx_workbench.tui.text.endings import build_state
from qnx_workbench.tui.text.words import LEVEL_STYLES, OS_NAMES
from qnx_workbench.tui.views.sampling import Sampling

_MOST_NAME_CHARACTERS = 24
Ranked = tuple[int, Content]
"""Parts of a higher rank give way first on a narrow screen."""


def header_line(ui: ScreenState, sampling: Sampling, waiting: int, banner: str | None, width: int) -> Content:
    left = [(4, styled("qnx-workbench", "$accent bold")), *_mode(ui, banner), *_work(ui, sampling)]
    right = [] if ui.lost else _agents(ui, waiting)
    for rank in range(6, -1, -1):
        ends = [joined((part for own, part in parts if own <= rank), "   ") for parts in (left, right)]
        if ends[0].cell_length + ends[1].cell_length + 2 <= width:
            break
    return spread(ends[0], ends[1].pad_left(1), width)


def _mode(ui: ScreenState, banner: str | None) -> list[Ranked]:
    word, _, rest = (banner or "").partition(": ")
    parts: list[Ranked] = [(0, badge(word, "$special")), (4, styled(rest, "$special"))] if word else []
    if ui.lost:
        parts.append((0, badge("DISCONNECTED", "$error")))
    if welcome := ui.welcome:
        if welcome.mode == "watching":
            parts.append((0, badge("WATCHING, read-only", "$info")))
        elif ui.replay:
            parts.append((0, badge("REPLAY {} of {}".format(*ui.replay.position), "$info")))
        elif welcome.mode == "replay":
            parts.append((0, badge("SAVED FILES", "$info")))
        parts.append((6, styled(PurePath(welcome.workspace).name, "$muted")))
    return parts


def _work(ui: ScreenState, sampling: Sampling) -> list[Ranked]:
    parts: list[Ranked] = []
    if target := ui.target_info:
        name, system = (
            styled(target.name, "bold", "show_targets"),
            styled(f" {OS_NAMES[target.os]} ", "$muted"),
        )
        parts.append((1, concat(name, system, sampling.link_state(target))))
    if build := ui.state.build:
        parts.append((3, build_state(build, "show_build")))
    if ui.watching:
        program = shlex.join(program_of(ui.watched).values())[-_MOST_NAME_CHARACTERS:]
        parts.append((2, badge(f"RERUN ON SAVE {program}", "$success", "watch")))
    if any(shim.running and not shim.paused and shim.rules for shim in ui.state.shims.values()):
        parts.append((2, badge("FAULTS ON", "$error", "show_faults")))
    return parts


def _agents(ui: ScreenState, waiting: int) -> list[Ranked]:
    policy = ui.state.policy
    parts: list[Ranked] = []
    if ui.live:
        agents = ui.agents
        who = (
            agents[0][:_MOST_NAME_CHARACTERS]
            if len(agents) == 1
            else f"{len(agents)} connected"
            if agents
            else "none"
        )
        parts.append(
            (
                2 if agents else 3,
                styled("agent: ", "$muted", "clients")
                + styled(who, "$accent" if agents else "$muted", "clients"),
            )
        )
        if watchers := sum(client.role == "watcher" for client in ui.state.clients):
            parts.append((2, styled(counted(watchers, "watcher"), "$info bold", "clients")))
    for rank, label, subject in (
        (3 if policy.grants else 2, "level", ui.target or ""),
        (5, "builds", BUILDS),
    ):
        if level := policy.levels.get(subject):
            parts.append(
                (rank, styled(f"{label}: ", "$muted", "level") + styled(level, LEVEL_STYLES[level], "level"))
            )
    if policy.grants:
        parts.append((1, styled(counted(len(policy.grants), "grant"), "$special", "grants")))
    if ui.target in policy.taken:
        parts.append((1, badge("TAKEN", "$special", "take")))
    if policy.paused:
        parts.append((0, badge("PAUSED", "$warning", "resume")))
    elif paused := policy.paused_agents:
        who = paused[0][:_MOST_NAME_CHARACTERS] if len(paused) == 1 else counted(len(paused), "agent")
        parts.append((0, badge(f"{who} PAUSED", "$warning", "clients")))
    if ui.live and (missed := ui.state.attention.missed):
        parts.append((0, badge(f"{len(missed)} MISSED ({ui.key('missed')})", "$error", "missed")))
    if waiting:
        parts.append((0, badge(f"{waiting} WAITING (a)", "$warning", "review")))
    return parts
