"""The keys that work in every panel, and the way to any action by its name."""

import time
from collections.abc import Iterator
from functools import partial
from typing import ClassVar

from textual.binding import Binding
from textual.dom import DOMNode

from qnx_workbench.session.clients.client import OperationInfo
from qnx_workbench.tui import outside
from qnx_workbench.tui.appearance import Appearance
from qnx_workbench.tui.dialogs.picker import Option
from qnx_workbench.tui.flows import steering
from qnx_workbench.tui.flows.attempts import show_diff_in_view
from qnx_workbench.tui.flows.launching import Launcher
from qnx_workbench.tui.flows.operations import call_from_palette
from qnx_workbench.tui.flows.quitting import quit_screen
from qnx_workbench.tui.flows.stopping import stop, what_stops
from qnx_workbench.tui.flows.testing import run_project
from qnx_workbench.tui.keys import AGENTS, EVERYWHERE, MOVING, Action, Section, actions_of
from qnx_workbench.tui.panels.agent.attempts import AttemptsView
from qnx_workbench.tui.panels.panel import Panel
from qnx_workbench.tui.panels.registry import PANELS
from qnx_workbench.tui.screen.card import RequestCard
from qnx_workbench.tui.screen.help import help_dialog, messages_dialog
from qnx_workbench.tui.screen.palette import Command, Palette
from qnx_workbench.tui.screen.panel_screen import PanelScreen
from qnx_workbench.tui.screen_state import ScreenState, Tab
from qnx_workbench.tui.views.view import neighbour

REPLAY = Section("Replay", is_general=True)
_FIXED_NUMBERS = 6
"""A user may have bound a later number to something else."""
_NAVIGATING = [
    *(
        EVERYWHERE.key(
            f"show_{panel.NAME}",
            str(number),
            "",
            f"Go to {panel.NAME.title()}",
            fixed=number <= _FIXED_NUMBERS,
            gives_way=number > _FIXED_NUMBERS,
            runs=f"go({panel.NAME!r})",
        )
        for number, panel in enumerate(PANELS, 1)
    ),
    EVERYWHERE.key("next_panel", "tab", "", "Go to the next panel", runs="go_round(1)"),
    EVERYWHERE.key("previous_panel", "shift+tab", "", "Go to the previous panel", runs="go_round(-1)"),
    EVERYWHERE.key("show_run", "O", "", "Show the run's output", runs="go('output', 'run')"),
    EVERYWHERE.key("show_build", "B", "", "Show the build and its diagnostics", runs="go('output', 'build')"),
    EVERYWHERE.key(
        "show_faults", "F", "", "Show device faults and their traffic", runs="go('output', 'faults')"
    ),
    EVERYWHERE.key(
        "show_sweep", "Y", "", "Show a fault sweep's verdicts", gives_way=True, runs="go('output', 'sweep')"
    ),
    EVERYWHERE.key(
        "show_console", "C", "", "Show the virtual target's serial console", runs="go('output', 'console')"
    ),
    EVERYWHERE.key("zoom", "z", "Zoom", "Give the panel the whole screen, or give it back"),
    EVERYWHERE.key("messages", "!", "", "Read the toasts again, in full", gives_way=True),
    EVERYWHERE.key("theme", "ctrl+t", "", "Choose a theme"),
    EVERYWHERE.key("palette", ": ctrl+p", "Commands", "Search every action and operation"),
    EVERYWHERE.key("help", "? f1", "Help", "Show the keys", fixed=True),
    EVERYWHERE.key(
        "quit", "q ctrl+q ctrl+c", "Quit", "Quit. With text selected, Ctrl+C copies it", fixed=True
    ),
]
_WORKING = [
    EVERYWHERE.key(
        "stop", "x", "Stop", "Stop the run, the tests or the sweep, or your own call in flight", "control"
    ),
    EVERYWHERE.key("run", "r", "Run", "Pick a program, then build and run it", "control"),
    EVERYWHERE.key(
        "run_again", "R", "Restart", "Stop the last program, then build and run it again", "control"
    ),
    EVERYWHERE.key("deploy", "d", "", "Deploy and run with arguments and options", "control"),
    EVERYWHERE.key("build", "b", "Build", "Pick a program and build it", "control"),
    EVERYWHERE.key("test", "J", "Test", "Build the project and run its tests", "control", gives_way=True),
    EVERYWHERE.key("watch", "W", "", "Rebuild and rerun on every save, or stop doing so", "control"),
    EVERYWHERE.key(
        "shell", "$", "Shell", "Leave the screen for a shell on the target", "control", gives_way=True
    ),
    AGENTS.key("note", "M", "", "Leave a note for the agent, with the selection attached", "control"),
    AGENTS.key("level", "L", "", "Set what agents may do on a target, or with builds", "control"),
    AGENTS.key("take", "T", "", "Take the target for yourself, or give it back", "control"),
    AGENTS.key("grants", "U", "", "List the grants of this session, and revoke one", "control"),
    AGENTS.key("follow_agent", "f", "", "Let the panels follow what the agent works on, or not"),
    AGENTS.key("clients", "I", "", "Show who is connected; pause, follow or write to one agent"),
]
_READING = [
    AGENTS.key("diff", "D", "", "Show the diff of the request, or of the run in view", gives_way=True),
    AGENTS.key(
        "attempts", "h", "", "List the attempts: each run, with its change and its outcome", gives_way=True
    ),
    AGENTS.key("missed", "Z", "", "Show the requests and questions that expired unseen", gives_way=True),
]
_STEPPING = [
    REPLAY.key("step_back", ",", "Previous call", "Step one call back", runs="step(-1)"),
    REPLAY.key("step_on", ".", "Next call", "Step one call on", runs="step(1)"),
    REPLAY.key("step_first", "<", "", "Go to the session's start", runs=f"step({-(10**9)})"),
    REPLAY.key("step_last", ">", "", "Go to the session's end", runs=f"step({10**9})"),
]


class MainScreen(PanelScreen):
    BINDINGS: ClassVar = [
        Binding("ctrl+c", "copy_selected", show=False),
        *_WORKING,
        *_READING,
        AGENTS.key("review", "a", "Review", "Review the oldest request or question", "control", fixed=True),
        AGENTS.key("pause", "P", "Pause", "Pause the agents", "control", fixed=True),
        AGENTS.key("resume", "P", "Resume", "Let the agents resume", "control", fixed=True),
        AGENTS.key(
            "stop_all", "X", "", "Stop all: pause, deny requests, cancel calls", "control", fixed=True
        ),
        *_STEPPING,
        *_NAVIGATING,
        Binding("a", "no_request", show=False),
        Binding("escape", "clear_toasts", show=False),
    ]

    def __init__(self, ui: ScreenState, appearance: Appearance, banner: str | None) -> None:
        super().__init__(ui, banner)
        self._appearance = appearance
        self._launcher = Launcher(ui)

    def conditions(self) -> dict[str, object]:
        ui = self.ui
        may_work = not ui.reviewing and (ui.live or ui.welcome is None)
        return {
            **dict.fromkeys((action.action for action in _WORKING), may_work),
            "stop": may_work and what_stops(ui),
            "missed": ui.live and not ui.reviewing and ui.state.attention.missed,
            "review": self.card.request is not None and not ui.reviewing,
            "no_request": not ui.reviewing,
            "pause": ui.live and not ui.state.policy.paused,
            "resume": ui.live and ui.state.policy.paused,
            "stop_all": ui.live,
            "step": ui.replay is not None,
            "copy_selected": bool(self.selections),
        }

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self.ui.bar is None and bool(self.conditions().get(action, True))

    def applying(self, start: DOMNode) -> Iterator[tuple[DOMNode, Action]]:
        """Yields the actions that apply with the focus on `start`, nearest first, with their widgets."""
        for node in start.ancestors_with_self:
            for action in actions_of(type(node)).values():
                if node.check_action(action.action.partition("(")[0], ()):
                    yield node, action

    async def perform(self, name: str) -> None:
        """Performs an action by its name, going first to the panel that has it."""
        self.frames.draw_if_due()
        places = [
            (self.ui.focus, self.focus_target),
            *((panel.NAME, panel.focus_target) for panel in self.panels.values()),
        ]
        for panel, start in places if self.ui.bar is None else ():
            for node, action in self.applying(start):
                if action.name == name:
                    if start is not self.focus_target:
                        self.ui.show(panel)
                    await self.app.run_action(action.action, node)
                    self.frames.draw_if_due()
                    return

    def _commands(self) -> list[Option[Command]]:
        ui, starts = self.ui, [self.focus_target, *(panel.focus_target for panel in self.panels.values())]
        actions = {action.name: action for start in starts for _, action in self.applying(start)}
        options: list[Option[Command]] = []
        for name, action in actions.items():
            # Enter chooses here, and must never approve.
            if action.section != MOVING and name not in ("palette", "approve", "grant"):
                label = ("" if action.section.is_general else f"{action.section.title}: ") + action.tooltip
                detail = "not on this screen" if ui.why_not(action.needs) else ""
                options.append(Option((ui.key(name), partial(self.perform, name)), label, detail))
        for tool in ui.welcome.operations if ui.welcome and not ui.why_not("control") else ():
            options.append(Option(("tool", partial(self._call, tool)), tool.name, tool.title))
        return options

    def _call(self, tool: OperationInfo) -> None:
        if tool.name == "target_shell":
            self.action_shell()
        elif tool.name == "attempt_restore":
            self.action_attempts()
        else:
            self.ui.start(call_from_palette(self.ui, tool))

    @property
    def _target(self) -> str | None:
        """The target that a key is about: in Targets, the one under the cursor."""
        return (
            self.panels["targets"].view.selection_target() if self.ui.focus == "targets" else self.ui.target
        )

    def action_go(self, panel: str, tab: Tab | None = None) -> None:
        self.ui.touched_at = time.monotonic()
        self.ui.show(panel, tab)

    def action_go_round(self, by: int) -> None:
        self.action_go(neighbour(list(self.panels), self.ui.focus, by))

    def action_zoom(self) -> None:
        self.ui.zoomed = not self.ui.zoomed

    def action_step(self, calls: int) -> None:
        if self.ui.replay:
            self.ui.start(self.ui.replay.step(calls))

    def action_run(self) -> None:
        self.ui.start(self._launcher.run())

    def action_run_again(self) -> None:
        self.ui.start(self._launcher.restart())

    def action_deploy(self) -> None:
        self.ui.start(self._launcher.deploy())

    def action_build(self) -> None:
        self.ui.start(self._launcher.build())

    def action_test(self) -> None:
        self.ui.start(run_project(self.ui))

    def action_watch(self) -> None:
        self.ui.start(self._launcher.toggle_watch())

    def action_stop(self) -> None:
        if what := what_stops(self.ui):
            self.ui.start(stop(self.ui, what))

    def action_shell(self) -> None:
        if self._target:
            self.ui.start(outside.open_shell(self.ui, self._target))

    def action_review(self) -> None:
        self.ui.reviewing = True

    def action_no_request(self) -> None:
        missed = (
            f"{self.ui.key('missed')} shows what expired unseen." if self.ui.state.attention.missed else None
        )
        self.ui.say("No request is waiting.", hint=missed)

    def action_missed(self) -> None:
        self.ui.start(steering.show_missed(self.ui))

    def action_attempts(self) -> None:
        pages = self.ui.opened.get("agent", [])
        self.ui.opened["agent"] = [page for page in pages if isinstance(page, AttemptsView)] or [
            AttemptsView(self.ui)
        ]
        self.action_go("agent")

    def action_diff(self) -> None:
        self.ui.start(show_diff_in_view(self.ui, self.card.request, self.panels[self.ui.focus].view))

    def action_pause(self) -> None:
        self.ui.start(steering.set_paused(self.ui, True))

    def action_resume(self) -> None:
        self.ui.start(steering.set_paused(self.ui, False))

    def action_stop_all(self) -> None:
        self.ui.start(steering.stop_all(self.ui))

    def _selected(self) -> steering.Selected:
        view, by_mouse = self.panels[self.ui.focus].view, self.get_selected_text()
        if (text := by_mouse or view.attachment()) and (origin := view.origin()):
            text = f"{origin}\n{text}"
        return steering.Selected(text, view.selection_target(), bool(by_mouse) or view.is_selection_chosen)

    def action_note(self) -> None:
        self.ui.start(steering.leave_note(self.ui, self._selected()))

    def action_level(self) -> None:
        self.ui.start(steering.set_level(self.ui, self._target))

    def action_take(self) -> None:
        self.ui.start(steering.toggle_taken(self.ui, self._target))

    def action_grants(self) -> None:
        self.ui.start(steering.review_grants(self.ui))

    def action_follow_agent(self) -> None:
        steering.toggle_following(self.ui)

    def action_clients(self) -> None:
        self.ui.start(steering.show_clients(self.ui, self._selected()))

    def action_copy_selected(self) -> None:
        outside.copy(self.ui, self.get_selected_text())

    def action_clear_toasts(self) -> None:
        self.ui.clear_toasts()

    def action_messages(self) -> None:
        self.ui.start(self.ui.ask(messages_dialog(self.ui)))

    def action_theme(self) -> None:
        self.ui.start(self._appearance.choose())

    def action_palette(self) -> None:
        self.ui.pending.append(self.app.push_screen(Palette(self._commands())))

    def action_help(self) -> None:
        ui, panel = self.ui, self.panels[self.ui.focus]
        here = [action for _, action in self.applying(self.focus_target) if not action.section.is_general]
        place, about = (
            ("the request", "It runs only if you approve it.")
            if ui.reviewing
            else (panel.NAME.title(), panel.HELP)
        )
        ui.start(ui.ask(help_dialog(ui, place, about, here)))

    def action_quit(self) -> None:
        self.ui.start(quit_screen(self.ui))


def every_action() -> dict[str, Action]:
    """Returns the actions of the screen, the card and each panel's views, those of one section together."""
    views = (view for panel in PANELS for view in panel.VIEWS)
    actions = actions_of(MainScreen, RequestCard, Panel, *views, *PANELS)
    sections = list(dict.fromkeys(action.section for action in actions.values()))
    return dict(
        sorted(actions.items(), key=lambda item: (item[1].section == REPLAY, sections.index(item[1].section)))
    )
