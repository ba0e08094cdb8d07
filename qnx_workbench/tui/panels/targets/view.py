"""The Targets panel: every target, and the facts of the one under the cursor."""

from collections.abc import Hashable

from qnx_workbench.model.targets import OpenedFile, TargetInfo
from qnx_workbench.tui.flows import targets as flows
from qnx_workbench.tui.following import show_saved_file
from qnx_workbench.tui.kit.lines import Line, Span, plain, spread, wrap
from qnx_workbench.tui.kit.view import Handler
from qnx_workbench.tui.kit.words import LEVEL_STYLES, OS_NAMES, size
from qnx_workbench.tui.panels.output.files import FileBrowser
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.views.sampling import Sampling
from qnx_workbench.tui.views.view import KeyedView


def link_state(ui: ScreenState, sampling: Sampling, target: TargetInfo) -> Span:
    view = sampling.view if target.name == ui.target else None
    if ui.lost or not ui.live:
        return Span("unknown" if ui.lost else "saved", "muted")
    if target.state in ("stopped", "booting"):
        return Span(target.state, "muted" if target.state == "stopped" else "warning")
    if sampling.problem if view else (target.state == "unreachable" or target.problem):
        return Span("down", "error bold")
    is_up = view or target.state == "running" or target.ssh == "ok"
    return Span("up", "ok") if is_up else Span("idle", "muted")


class TargetsView(KeyedView[TargetInfo]):
    """Lists the targets, with the facts of the one under the cursor."""

    def __init__(self, ui: ScreenState, sampling: Sampling) -> None:
        super().__init__(ui)
        self._sampling = sampling
        self._selected: str | None = None

    def key_of(self, row: TargetInfo) -> Hashable:
        return row.name

    def update(self) -> None:
        self._sampling.update()
        targets = self.ui.state.targets.values()
        self.set_rows([info for info in targets if not self.query or self.query.matches(info.name)])
        if self._selected != self.ui.target and self.select(self.ui.target):
            self._selected = self.ui.target

    def selection_target(self) -> str | None:
        return self.current.name if self.current else None

    def selection(self) -> str | None:
        return "\n".join(map(plain, self._facts(self.current))) if self.current else None

    def row(self, index: int, width: int) -> list[Line]:
        target = self.rows[index]
        chosen = target.name == self.ui.target
        name = [Span("● " if chosen else "  ", "accent"), Span(target.name, "bold" if chosen else "")]
        return [spread(name, [Span(" "), link_state(self.ui, self._sampling, target)], width)]

    def _facts(self, target: TargetInfo) -> list[Line]:
        view = self._sampling.view if target.name == self.ui.target else None
        said = view.facts if view and view.facts else target
        system = " ".join(filter(None, (OS_NAMES[target.os], (said.release or "").partition("-")[0])))
        lines = [[Span(system, "bold")], [Span(" ".join(filter(None, (target.arch, said.board))), "muted")]]
        if target.kind != "local" and (host := target.host or target.ip):
            port = f":{target.port}" if target.port not in (None, 22) else ""
            lines.append([Span(f"{target.login_user}@{host}{port}" if target.login_user else host, "muted")])
        if level := self.ui.state.policy.levels.get(target.name):
            taken = Span(", taken" if target.name in self.ui.state.policy.taken else "", "warning bold")
            lines.append([Span("agent  ", "muted"), Span(level, LEVEL_STYLES[level]), taken])
        if said.free_bytes is not None:
            lines.append([Span("free   ", "muted"), Span(size(said.free_bytes) or "")])
        latency = view.latency_ms if view and view.latency_ms is not None else target.latency_ms
        if latency is not None and target.kind != "local":
            took = f"{latency:.0f} ms" if latency >= 1 else "under 1 ms"
            lines.append([Span("link   ", "muted"), Span(took)])
        if target.sudo:
            lines.append([Span("sudo   ", "muted"), Span("on", "warning")])
        if said.dumper_running is False:
            lines.append([Span("no dumper, so no cores", "warning")])
        problem = view.problem if view else target.problem
        if problem and target.state not in ("stopped", "booting"):
            lines.append([Span(problem.message, "error")])
            if problem.needs == "passphrase":
                lines.append([Span(f"Press {self.ui.key('target_menu')} to unlock it.", "muted")])
        note = f"saved {target.file_kind}" if isinstance(target, OpenedFile) else target.note
        return [line for line in [*lines, [Span(note or "", "muted")]] if line[0].text]

    def below(self, width: int, height: int) -> list[Line]:
        if not (target := self.current):
            return []
        room = height - min(len(self.rows), max(height // 2, 1))
        facts = (part for line in self._facts(target) for part in wrap(line, width))
        return [[Span("─" * width, "border")], *facts][:room] if room > 1 else []

    def note(self) -> Line:
        total = len(self.ui.state.targets)
        return [Span(f"/{self.query.text}  {len(self.rows)} of {total}", "accent")] if self.query else []

    def empty(self, width: int) -> list[Line]:
        if self.query:
            return self.say_empty(width, "No target matches.", "Esc clears the filter.")
        return self.say_empty(width, "No targets." if self.ui.welcome else "Starting…")

    def _choose(self, target: TargetInfo) -> None:
        self.ui.select_target(target.name)
        show_saved_file(self.ui)
        self.ui.tell_selection(f"the target {target.name}", target.name)

    def actions(self) -> dict[str, Handler]:
        actions: dict[str, Handler] = {}
        if target := self.current:
            actions = {
                "select_target": lambda: self._choose(target),
                "target_menu": lambda: flows.target_menu(self.ui, target),
                "browse": lambda: self.ui.enter("output", FileBrowser(self.ui, target)),
            }
        actions["add_board"] = lambda: flows.add_board(self.ui)
        actions["new_machine"] = lambda: flows.new_machine(self.ui)
        return actions | self.filter_actions() | super().actions()
