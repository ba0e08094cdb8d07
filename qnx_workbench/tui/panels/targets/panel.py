"""The Targets panel: every target, and the facts and load of the one under the cursor."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.content import Content
from textual.widgets import OptionList

from qnx_workbench.model.targets import OpenedFile, TargetInfo
from qnx_workbench.tui.flows import targets as flows
from qnx_workbench.tui.following import show_saved_file
from qnx_workbench.tui.keys import MOVES, Section
from qnx_workbench.tui.panels.panel import Panel
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.text.content import BLANK, Lines, cell, concat, is_same, joined, spread, styled, wrap
from qnx_workbench.tui.text.names import shorten
from qnx_workbench.tui.text.sparklines import sparkline
from qnx_workbench.tui.text.words import LEVEL_STYLES, OS_NAMES, size
from qnx_workbench.tui.views.files import FileBrowser
from qnx_workbench.tui.views.rows import empty_state
from qnx_workbench.tui.views.sampling import Sampling
from qnx_workbench.tui.views.view import TEXT_WIDTH, View
from qnx_workbench.tui.widgets.caption import Caption

TARGETS = Section("Targets")
_FIGURE_WIDTH = 10
_MEMORY_HEIGHT = 3 / 7
"""How high the most free memory is drawn, so that a steady level is no solid block."""
_LEAST_MEMORY_SCALE = 0.05
"""The share of free memory that its sparkline spans at least, so that noise looks flat."""


class TargetList(OptionList, inherit_bindings=False):
    BINDINGS = MOVES

    def action_up(self) -> None:
        self.highlighted = max(0, (self.highlighted or 0) - 1)

    def action_down(self) -> None:
        self.highlighted = (self.highlighted or 0) + 1

    def action_top(self) -> None:
        self.action_first()

    def action_bottom(self) -> None:
        self.action_last()


class TargetsView(View):
    BINDINGS: ClassVar = [
        TARGETS.key("select_target", "enter", "Select", "Look at this target"),
        TARGETS.key("target_menu", "o", "Actions", "Start, stop, snapshots, sudo and more", "control"),
        TARGETS.key("add_board", "+", "Add board", "Add a board over SSH", "control"),
        TARGETS.key("new_machine", "n", "New VM", "Create a virtual target", "control"),
        TARGETS.key("browse", "l", "Files", "Browse the target's files", "control"),
    ]
    can_filter = True

    def __init__(self, ui: ScreenState, sampling: Sampling) -> None:
        super().__init__(ui)
        self._sampling = sampling
        self._selected: str | None = None
        self._targets: list[TargetInfo] = []
        self._rows: Lines = []
        self._facts = Caption()
        self.focus_target = self._list = TargetList(compact=True)

    def compose(self) -> ComposeResult:
        return [self._list, self._facts]

    def on_resize(self) -> None:
        self.draw_at_new_size()

    @property
    def current(self) -> TargetInfo | None:
        at = self._list.highlighted
        return self._targets[at] if at is not None and at < len(self._targets) else None

    def catch_up(self) -> None:
        self._sampling.catch_up()
        if not self._list.is_mounted:
            return
        wanted = self.current.name if self.current else None
        self._targets = [
            info
            for info in self.ui.state.targets.values()
            if not self.filter or self.filter.matches(info.name)
        ]
        names = [info.name for info in self._targets]
        if self._selected != self.ui.target and self.ui.target in names:
            wanted = self._selected = self.ui.target
        if not is_same(rows := self._list_rows(self.size.width - 1), self._rows):
            self._rows = rows
            self._list.set_options(rows)
        self._list.highlighted = (names.index(wanted) if wanted in names else 0) if names else None

    def _list_rows(self, width: int) -> Lines:
        states = [self._sampling.link_state(info) for info in self._targets]
        room = max(6, width - 3 - max(map(len, states), default=0))
        short, rows = shorten((info.name for info in self._targets), room), []
        for info, state in zip(self._targets, states, strict=True):
            chosen = info.name == self.ui.target
            name = styled("● " if chosen else "  ", "$accent") + styled(
                short[info.name], "bold" if chosen else ""
            )
            rows.append(spread(name, state, max(width, 20)))
        return rows

    def redraw(self) -> None:
        width = self.size.width - 1
        if target := self.current:
            facts = [part for line in self._describe(target, width) for part in wrap(line, width)]
            self._facts.show([styled("─" * width, "$rule"), *facts])
        elif self.filter:
            self._facts.show(empty_state(width, "No target matches.", "Esc clears the filter."))
        else:
            self._facts.show(empty_state(width, "No targets." if self.ui.welcome else "Starting…"))

    def _describe(self, target: TargetInfo, width: int) -> Lines:
        view = self._sampling.view if target.name == self.ui.target else None
        said = view.facts if view and view.facts else target
        system = " ".join(filter(None, (OS_NAMES[target.os], (said.release or "").partition("-")[0])))
        lines = [
            joined(
                [styled(system, "bold"), styled(" ".join(filter(None, (target.arch, said.board))), "$muted")],
                " ",
            )
        ]
        problem = view.problem if view else target.problem
        if problem and target.state not in ("stopped", "booting"):
            lines.append(styled(problem.message, "$error"))
            if problem.needs == "passphrase":
                lines.append(styled(f"Press {self.ui.key('target_menu')} to unlock it.", "$muted"))
        elif view:
            lines += self._load(width)
        if said.free_bytes is not None and not (view and view.free_bytes is not None):
            lines.append(_fact("free", styled(size(said.free_bytes) or "")))
        if level := self.ui.state.policy.levels.get(target.name):
            taken = styled(", taken" if target.name in self.ui.state.policy.taken else "", "$warning bold")
            lines.append(_fact("agent", styled(level, LEVEL_STYLES[level]) + taken))
        if target.kind != "local":
            lines += _link_lines(
                target, view.latency_ms if view and view.latency_ms is not None else target.latency_ms
            )
        if said.dumper_running is False:
            lines.append(styled("no dumper, so no cores", "$warning"))
        note = f"saved {target.file_kind}" if isinstance(target, OpenedFile) else target.note
        return list(filter(None, [*lines, styled(note or "", "$muted")]))

    def _load(self, width: int) -> Lines:
        """Returns CPU and free memory, each as its latest figure and a sparkline."""
        bars, lines = max(4, width - _FIGURE_WIDTH - 6), []
        loads, free = list(self._sampling.cpu_percents), list(self._sampling.free_bytes)[-bars:]
        if loads and loads[-1] is not None:
            figure = cell(f"{loads[-1]:.0f}%", _FIGURE_WIDTH - 1)
            lines.append(_fact("cpu", figure + sparkline(loads, 0, 100, bars, "$accent")))
        if free and free[-1] is not None:
            known = [value for value in free if value is not None]
            low = min(*known, max(known) * (1 - _LEAST_MEMORY_SCALE))
            drawn = sparkline(free, low, low + (max(known) - low) / _MEMORY_HEIGHT, bars, "$success")
            lines.append(_fact("free", cell(size(int(free[-1])), _FIGURE_WIDTH - 1) + drawn))
        return lines

    def note(self) -> Content:
        total = len(self.ui.state.targets)
        return (
            styled(f"/{self.filter.text}  {len(self._targets)} of {total}", "$accent")
            if self.filter
            else BLANK
        )

    def selection_target(self) -> str | None:
        return self.current.name if self.current else None

    def selection(self) -> str | None:
        return (
            "\n".join(line.plain for line in self._describe(self.current, TEXT_WIDTH // 4))
            if self.current
            else None
        )

    def has_contents(self) -> bool:
        return self.current is not None

    def conditions(self) -> Mapping[str, object]:
        return dict.fromkeys(("select_target", "target_menu", "browse"), self.current is not None)

    def on_option_list_option_selected(self) -> None:
        self.action_select_target()

    def action_select_target(self) -> None:
        if target := self.current:
            self.ui.select_target(target.name)
            show_saved_file(self.ui)
            self.ui.tell_selection(f"the target {target.name}", target.name)

    def action_target_menu(self) -> None:
        if target := self.current:
            self.ui.start(flows.target_menu(self.ui, target))

    def action_browse(self) -> None:
        if target := self.current:
            self.ui.enter("output", FileBrowser(self.ui, target))

    def action_add_board(self) -> None:
        self.ui.start(flows.add_board(self.ui))

    def action_new_machine(self) -> None:
        self.ui.start(flows.new_machine(self.ui))


def _fact(label: str, value: Content) -> Content:
    return concat(cell(label, 5, "$muted"), value)


def _link_lines(target: TargetInfo, latency_ms: float | None) -> Lines:
    lines = []
    if latency_ms is not None:
        lines.append(_fact("link", styled(f"{latency_ms:.0f} ms" if latency_ms >= 1 else "under 1 ms")))
    if host := target.host or target.ip:
        port = f":{target.port}" if target.port not in (None, 22) else ""
        lines.append(styled(f"{target.login_user}@{host}{port}" if target.login_user else host, "$muted"))
    return lines + ([_fact("sudo", styled("on", "$warning"))] if target.sudo else [])


class TargetsPanel(Panel):
    NAME = "targets"
    PLACE = "top"
    HELP = "The boards and virtual targets. Threads, Log and the console show the one that is selected."
    VIEWS = (TargetsView, FileBrowser)

    def make_views(self, sampling: Sampling) -> Sequence[View]:
        return [TargetsView(self.ui, sampling)]
