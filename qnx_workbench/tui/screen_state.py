"""What every view and flow shares: the session's state, what is selected, and the way to act."""

import asyncio
import contextlib
import contextvars
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeVar

from textual.app import App
from textual.notifications import SeverityLevel
from textual.widget import Widget

from qnx_workbench.host.tasks import BackgroundTasks
from qnx_workbench.model.calls import OPEN_STATES, THE_PERSON, YOU, CallRecord
from qnx_workbench.model.controls import Acknowledge, Control, Select
from qnx_workbench.model.errors import Problem, WorkbenchError
from qnx_workbench.model.results.suites import SuiteState
from qnx_workbench.model.results.sweeps import SweepState
from qnx_workbench.model.runs import RunSummary
from qnx_workbench.model.state import SessionState
from qnx_workbench.model.targets import TargetInfo
from qnx_workbench.model.text import sanitise
from qnx_workbench.model.wire import Json, checked
from qnx_workbench.session.clients.client import Client, SteppingClient, Welcome
from qnx_workbench.tui.dialogs.dialog import Dialog
from qnx_workbench.tui.dialogs.simple import Confirmation
from qnx_workbench.tui.keys import Keymap, Need
from qnx_workbench.tui.widgets.bars import Bar

T = TypeVar("T")
Tab = Literal["run", "build", "faults", "sweep", "console"]
log = logging.getLogger(__name__)
_TOAST_SECONDS = {"information": 4, "warning": 8, "error": 15}
_MOST_MESSAGES = 200
_LAUNCHING_TOOLS = ("build", "deploy_and_run", "run_tests", "watch", "fault_sweep", "rerun_trial")


class Terminal(Protocol):
    def announce(self, waiting: int, *, ring: bool) -> None:
        """Puts the count of requests in the window's title."""

    async def lend_to(
        self, argv: list[str], cwd: str | None = None, *, wait_after: int | None = None
    ) -> None:
        """Runs a program on this terminal. If it exits with `wait_after`, its words stay until Enter."""

    @property
    def is_showing(self) -> bool:
        """False while it is lent, or has stopped reading."""


@dataclass(frozen=True)
class Message:
    """What a toast said. It is kept, since the toast goes."""

    at: float
    text: str
    severity: SeverityLevel
    hint: str | None


class ScreenState:
    """One screen's copy of the session, with its focus and selections."""

    def __init__(self, app: App[None], terminal: Terminal, client: Client, keymap: Keymap) -> None:
        self.app = app
        self.terminal = terminal
        self.client = client
        self.keymap = keymap
        self.state = SessionState()
        self.welcome: Welcome | None = None
        self.lost: Problem | None = None
        self.tasks = BackgroundTasks()
        self.context = contextvars.copy_context()
        """What tasks run in. Once the app runs it is the app's own, by which widgets find it."""
        self.revision = 0
        """Rises whenever `state` changes."""
        self.epoch = 0
        """Rises when a replay goes back, so that streams are read afresh."""

        self.focus = "threads"
        """The panel that has the keys, unless a card, bar or dialog has them."""
        self.in_use = "threads"
        """The panel that gets the most room."""
        self.zoomed = False
        self.reviewing = False
        """Whether the request card has the keys."""
        self.bar: Bar | None = None
        self.in_grid = True
        self.reading: int | None = None
        """The request whose diff is open."""
        self.follows_agent = True
        self.followed: str | None = None
        """The name of the one agent that the panels follow, if not all."""
        self.touched_at = float("-inf")
        """When the person last worked in a panel."""
        self.watching: asyncio.Task[None] | None = None
        """The call that reruns a program on every save."""
        self.watched: Json = {}
        """Its arguments."""
        self.output_tab: Tab = "run"
        self.target: str | None = None
        self.wanted_target: str | None = None
        self.run_id: str | None = None
        self.run_replaced_at = float("-inf")
        """Until when the run that somebody else's has replaced in Output was running."""
        self.crash_id: str | None = None
        self.debug_id: str | None = None
        self.suite_id: int | None = None
        self.sweep_id: int | None = None
        self.shim_id: str | None = None
        self.opened: dict[str, list[Widget]] = {}
        """For each panel, the views that were entered from it."""
        self.run_pages: list[Widget] = []
        """Those that close when Output moves to another run."""
        self.pending: list[Awaitable[object]] = []
        """What the next key waits for, such as widgets on their way to the screen."""
        self.messages: deque[Message] = deque(maxlen=_MOST_MESSAGES)
        self.on_changed: Callable[[str | None], None] = lambda panel: None
        self._changed = asyncio.Event()
        self._toast_until = 0.0

    def changed(self, panel: str | None) -> None:
        """Asks for a panel to be drawn soon; None stands for all of them."""
        self._changed.set()
        self.on_changed(panel)

    @property
    def replay(self) -> SteppingClient | None:
        return self.client if self.welcome and isinstance(self.client, SteppingClient) else None

    @property
    def open_calls(self) -> list[CallRecord]:
        """The open calls that began on this screen, by the events so far."""
        me = self.welcome.actor_id if self.welcome else None
        return [
            call for call in self.state.calls.values() if call.actor.id == me and call.state in OPEN_STATES
        ]

    @property
    def launches(self) -> list[CallRecord]:
        """The builds and runs among them."""
        return [call for call in self.open_calls if call.tool in _LAUNCHING_TOOLS]

    @property
    def run(self) -> RunSummary | None:
        return self.state.runs.get(self.run_id or "")

    @property
    def suite(self) -> SuiteState | None:
        return self.state.suites.get(self.suite_id or 0)

    def is_of_a_suite(self, run_id: str | None) -> bool:
        """Whether a run is a test's process, which Tests shows as a case."""
        return (run := self.state.runs.get(run_id or "")) is not None and run.call_id in self.state.suites

    @property
    def sweep(self) -> SweepState | None:
        return self.state.sweeps.get(self.sweep_id or 0)

    def sweep_of(self, call_id: int | None) -> SweepState | None:
        """Returns the sweep that a call made, or of which it ran a trial again."""
        call = self.state.calls.get(call_id or 0)
        named = call.arguments.get("sweep") if call and call.tool == "rerun_trial" else call_id
        return self.state.sweeps.get(named) if isinstance(named, int) else None

    def call_at_work_on(self, sweep: SweepState) -> CallRecord | None:
        calls = (call for call in self.state.calls.values() if call.state in OPEN_STATES)
        return next((call for call in calls if self.sweep_of(call.id) is sweep), None)

    def is_of_a_sweep(self, run_id: str | None) -> bool:
        """Whether a run is a trial, which the Sweep tab shows as a row."""
        return (run := self.state.runs.get(run_id or "")) is not None and bool(self.sweep_of(run.call_id))

    @property
    def live(self) -> bool:
        return self.welcome is not None and self.welcome.mode != "replay"

    @property
    def person(self) -> str:
        """What this screen calls the person in control."""
        return THE_PERSON if self.welcome and self.welcome.mode == "watching" else YOU

    @property
    def agents(self) -> list[str]:
        return [client.name for client in self.state.clients if client.role == "agent"]

    @property
    def workspace(self) -> str:
        return self.welcome.workspace if self.welcome else "."

    @property
    def target_info(self) -> TargetInfo | None:
        return self.state.targets.get(self.target or "")

    @property
    def is_asking(self) -> bool:
        """Whether a dialog or a bar has the keys."""
        return self.bar is not None or len(self.app.screen_stack) > 1

    def why_not(self, need: Need) -> str | None:
        """Returns the reason why this screen lacks `need`, if it does."""
        if need == "nothing":
            return None
        if self.welcome is None:
            return "The workbench is not connected yet."
        if self.welcome.mode == "watching":
            return "This screen only watches. Run qnx-workbench in the workspace for control."
        if need == "control" and self.welcome.mode == "replay":
            return "This is a recording, so nothing can be changed."
        return None

    def key(self, action: str) -> str:
        return self.keymap.first(action)

    def show(self, panel: str, tab: Tab | None = None) -> None:
        self.focus, self.in_use, self.reviewing = panel, panel, False
        if tab:
            self.turn_output(tab)
        self.changed(None)

    def show_run(self, run_id: str) -> None:
        """Goes to a run's crash, or else to its output."""
        self.run_id = run_id
        self.turn_output("run")
        if run_id in self.state.crashes:
            self.crash_id = run_id
        self.show("crashes" if run_id in self.state.crashes else "output")

    def select_target(self, name: str | None) -> None:
        if name != self.target:
            self.target = name
            self.opened.pop("threads", None)
            self.changed(None)

    def want_target(self, name: str) -> None:
        """Selects a target that is being added, as soon as it is there."""
        self.wanted_target = None if name in self.state.targets else name
        self.select_target(self.target if self.wanted_target else name)

    def turn_output(self, tab: Tab) -> None:
        self.output_tab = tab
        self.opened.pop("output", None)

    def enter(self, panel: str, view: Widget) -> None:
        self.opened.setdefault(panel, []).append(view)
        self.show(panel)

    def say(self, text: str, severity: SeverityLevel = "information", hint: str | None = None) -> None:
        """Shows a toast, and keeps its text."""
        last, seconds = self.messages[-1] if self.messages else None, _TOAST_SECONDS[severity]
        if last is None or last.text != text or time.monotonic() > self._toast_until:
            self.messages.append(Message(time.time(), text, severity, hint))
            self._toast_until = time.monotonic() + seconds
            said = " ".join(f"{text}  {hint or ''}".strip().splitlines())
            self.app.notify(sanitise(said), severity=severity, timeout=seconds, markup=False)

    def clear_toasts(self) -> None:
        self._toast_until = 0
        self.app.clear_notifications()

    def complain(self, error: Exception) -> None:
        if isinstance(error, WorkbenchError):
            self.say(error.message, "error", error.hint)
        else:
            log.error("The screen failed", exc_info=error)
            hint = "The workbench goes on. Please report this, with its log."
            self.say(f"The screen failed: {error!r}", "error", hint)

    def start(self, work: Coroutine[Any, Any, object]) -> asyncio.Task[None]:
        """Runs `work` beside the screen. Its failure is shown, and ends nothing else."""

        async def guarded() -> None:
            try:
                await work
            except Exception as error:
                self.complain(error)

        task = self.tasks.start(guarded(), self.context.copy())
        # A task that is cancelled before it starts never awaits `work`.
        task.add_done_callback(lambda _: work.close())
        return task

    @contextlib.contextmanager
    def keys_held(self) -> Iterator[None]:
        """Makes the keys that follow wait, since they may be meant for a dialog that is about to open."""
        self.pending.append(released := asyncio.get_running_loop().create_future())
        try:
            yield
        finally:
            if not released.done():
                released.set_result(None)

    async def ask(self, dialog: Dialog[T]) -> T | None:
        """Shows a dialog and returns its answer, or None when the person leaves it."""
        self.pending.append(self.app.push_screen(dialog))
        try:
            return await dialog.answer
        finally:
            if self.app.is_running:
                dialog.finish(None)
                self.changed(None)

    async def ask_in_footer(self, bar: Bar) -> str | None:
        self.bar = bar
        self.changed(None)
        try:
            return await bar.answer
        finally:
            self.bar = None
            self.changed(None)

    async def ask_when_free(self, dialog: Dialog[T]) -> T | None:
        """Asks once no dialog or card has the keys, which a question after a slow call must not take."""
        await self.until(lambda: not (self.is_asking or self.reviewing))
        return await self.ask(dialog)

    async def until(self, condition: Callable[[], bool]) -> None:
        """Waits until something about this state is true."""
        while not condition():
            self._changed.clear()
            await self._changed.wait()

    async def call(self, tool: str, arguments: Mapping[str, Any]) -> Json:
        """Makes a call, and raises its error if it fails. `client.call_for` gives a typed result."""
        return checked(await self.client.call(tool, arguments))

    async def call_asking_to_replace(
        self, kind: type[T], tool: str, arguments: Json, exists: str = ""
    ) -> T | None:
        """Makes a call, and again with `overwrite` if the person agrees. `exists` words the question."""
        try:
            return await self.client.call_for(kind, tool, arguments)
        except WorkbenchError as error:
            if error.code != "file_exists":
                raise
            question = Confirmation("Replace it?", exists or error.message, yes="Replace")
        if not await self.ask_when_free(question):
            return None
        return await self.client.call_for(kind, tool, arguments | {"overwrite": True})

    def control(self, control: Control) -> None:
        self.start(self.client.control(control))

    def acknowledge(self, call_ids: tuple[int, ...]) -> None:
        """Takes calls that expired unseen out of the header, now that the person has looked at them."""
        if self.live and self.why_not("control") is None:
            self.control(Acknowledge(call_ids))

    def tell_selection(self, description: str, target: str | None) -> None:
        """Lets agents that read `session_events` see what the person looks at."""
        if self.live and self.why_not("control") is None:
            self.control(Select(description, target))
