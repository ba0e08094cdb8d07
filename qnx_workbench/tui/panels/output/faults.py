"""The Output panel's Faults tab: a shim's rules and its traffic."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import ClassVar

from textual.content import Content

from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.faults import Exchange, ShimStatus
from qnx_workbench.model.streams import TRAFFIC
from qnx_workbench.model.text import counted
from qnx_workbench.tui.dialogs.simple import LinesPrompt
from qnx_workbench.tui.flows.operations import FormText, fill_and_call
from qnx_workbench.tui.keys import Section
from qnx_workbench.tui.panels.output.run import NEXT_RUN, PREVIOUS_RUN
from qnx_workbench.tui.panels.output.traffic import Columns, as_text, exchange_page
from qnx_workbench.tui.text.content import BLANK, Lines, paragraph, spread, styled
from qnx_workbench.tui.views.rows import empty_state
from qnx_workbench.tui.views.tail import TailView
from qnx_workbench.tui.views.view import Document, neighbour

FAULTS = Section("Faults")
_RULE_HELP = (
    "on open|read|write|devctl|stat|fsync|close|poll|any\n"
    "[nth=N after=N every=N count=N chance=P pid=P cmd=C], where C is a number or a name such as TCGETS\n"
    'do errno NAME | delay MS | short BYTES | eof | corrupt [BYTE] | replace "TEXT" | hangup\n'
    "In a run with services, also: do kill NAME | freeze NAME [MS] | restart NAME"
)
_SHIM_HELP = {
    "target": "Where the device is.",
    "path": "The device's path on the target, such as /dev/ser1.",
    "scenario": "Rules, such as `on read nth=3 do errno EIO`, or a file of rules. Empty: only record.",
    "trace": "A recorded trace, to replay in place of the driver.",
}


class FaultsView(TailView[Exchange, Exchange]):
    """Shows a shim's rules, and the requests that pass through it."""

    BINDINGS: ClassVar = [
        FAULTS.key("read_request", "enter", "Open", "Show the whole request and its answer", gives_way=True),
        FAULTS.key("add_rule", "+", "Add rule", "Add rules to the shim", "control"),
        FAULTS.key("pause_faults", "p", "Pause faults", "Let requests pass untouched, or resume", "control"),
        FAULTS.key("clear_faults", "-", "Clear", "Remove every rule", "control"),
        FAULTS.key("start_shim", "s", "New shim", "Put a shim in front of a device", "control"),
        FAULTS.key("stop_shim", "S", "", "Take the shim away", "control"),
        PREVIOUS_RUN,
        NEXT_RUN,
    ]
    title = "Faults"
    capacity = TRAFFIC.capacity
    kind = TRAFFIC

    @property
    def shim(self) -> ShimStatus | None:
        return self.ui.state.shims.get(self.ui.shim_id or "")

    def stream_key(self) -> str | None:
        return self.ui.shim_id

    def selection_target(self) -> str | None:
        return self.shim.target if self.shim else None

    def reset(self) -> None:
        super().reset()
        self._columns = Columns()

    def keep(self, items: Sequence[Exchange]) -> None:
        self._columns.make_room_for(items)
        self.recent.append(items)

    def gap(self, text: str) -> Exchange:
        return Exchange(number=0, op="note", pid=0, request="", answer=text)

    def text_of(self, item: Exchange) -> str:
        return as_text(item)

    def line_of(self, item: Exchange, width: int) -> Content:
        return self._columns.line(item, width)

    def lines_under(self, item: Exchange, width: int) -> Lines:
        return self._columns.under(item, width)

    def is_error(self, item: Exchange) -> bool:
        return item.action is not None or item.op == "departure"

    def above(self, width: int, height: int) -> Lines:
        if not (shim := self.shim):
            return []
        state = styled("PAUSED", "$warning bold") if shim.paused else styled("ACTIVE", "$success bold")
        counts = styled(f" {counted(shim.requests, 'request')}  ", "$muted")
        counts += state if shim.running else styled("ended")
        lines = [spread(styled(shim.path, "bold") + styled(f" on {shim.target}", "$muted"), counts, width)]
        if problem := shim.problem:
            lines += paragraph(problem, width, "$error")[:2]
        room = max(1, height // 3)
        for rule in shim.rules[:room]:
            hits = styled(f" {counted(rule.hits, 'hit')}", "$error bold" if rule.hits else "$muted")
            text = styled(f"line {rule.line:<3}", "$muted") + styled(rule.text, "$info")
            lines.append(spread(text, hits, width))
        if more := len(shim.rules[room:]):
            lines.append(styled(f"and {counted(more, 'more rule')}; zoom to see them", "$muted"))
        if not shim.rules:
            lines.append(styled("No rules: every request passes untouched.", "$muted"))
        titles = self._columns.titles(width - 2).pad_left(2) if self.lines.end else BLANK
        return [*lines, titles + styled("─" * (width - titles.cell_length), "$rule")]

    def note(self) -> Content:
        shims = list(self.ui.state.shims)
        if len(shims) < 2 or self.ui.shim_id not in shims:
            return super().note()
        return super().note() or styled(f"shim {shims.index(self.ui.shim_id) + 1} of {len(shims)}", "$muted")

    async def _act(self, shim: ShimStatus, action: str, **more: str) -> None:
        await self.ui.call("faults", {"action": action, "target": shim.target, "path": shim.path, **more})

    async def _add_rule(self, shim: ShimStatus) -> None:
        rule: str | None = "on read "
        title, problem = f"Add rules to {shim.path}", ""
        while rule := await self.ui.ask(
            LinesPrompt(title, _RULE_HELP, rule or "", problem=problem, numbered=True)
        ):
            try:
                await self._act(shim, "add", scenario=rule)
                return
            except WorkbenchError as error:
                problem = f"{error.message} {error.hint}"

    def conditions(self) -> Mapping[str, object]:
        is_running = self.shim is not None and self.shim.running
        return {
            **super().conditions(),
            "read_request": self.current,
            **dict.fromkeys(("add_rule", "pause_faults", "clear_faults", "stop_shim"), is_running),
            **dict.fromkeys(("previous_run", "next_run"), len(self.ui.state.shims) > 1),
        }

    def action_read_request(self) -> None:
        if item := self.current:
            page = partial(exchange_page, item, self.shim)
            self.ui.enter("output", Document(self.ui, f"Request {item.number}", page))

    def action_add_rule(self) -> None:
        if self.shim:
            self.ui.start(self._add_rule(self.shim))

    def action_pause_faults(self) -> None:
        if self.shim:
            self.ui.start(self._act(self.shim, "resume" if self.shim.paused else "pause"))

    def action_clear_faults(self) -> None:
        if self.shim:
            self.ui.start(self._act(self.shim, "clear"))

    def action_stop_shim(self) -> None:
        if self.shim:
            self.ui.start(self._act(self.shim, "stop"))

    def action_start_shim(self) -> None:
        text = FormText("Put a shim in front of a device", _SHIM_HELP, "path", hidden=("action",))
        self.ui.start(fill_and_call(self.ui, "faults", {"action": "start", "target": self.ui.target}, text))

    def action_previous_run(self) -> None:
        self.ui.shim_id = neighbour(list(self.ui.state.shims), self.ui.shim_id, -1)

    def action_next_run(self) -> None:
        self.ui.shim_id = neighbour(list(self.ui.state.shims), self.ui.shim_id, 1)

    def before_any_line(self, width: int) -> Lines:
        if self.shim:
            return empty_state(width, "No requests yet.", f"Run a program that opens {self.shim.path}.")
        step = f"Press {self.ui.key('start_shim')} to put one in front of a device, and inject faults."
        return empty_state(width, "No shim is running.", self.if_in_control(step))
