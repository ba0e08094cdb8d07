"""The Output panel's Faults tab: a shim's rules and its traffic."""

from collections.abc import Mapping, Sequence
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
from qnx_workbench.tui.text.content import Lines, badge, cell, concat, paragraph, spread, styled
from qnx_workbench.tui.views.rows import empty_state
from qnx_workbench.tui.views.tail import TailView
from qnx_workbench.tui.views.view import neighbour

FAULTS = Section("Faults")
_RULE_HELP = (
    "on open|read|write|devctl|stat|any [nth=N after=N every=N count=N chance=P cmd=C pid=P]\n"
    'do errno NAME | delay MS | short BYTES | eof | corrupt | replace "TEXT"'
)
_REMARKS = ("note", "control", "departure", "truncated")
_SHIM_HELP = {
    "target": "Where the device is.",
    "path": "The device's path on the target, such as /dev/ser1.",
    "scenario": "Rules, such as `on read nth=3 do errno EIO`, or a file of rules. Empty: only record.",
    "trace": "A recorded trace, to replay in place of the driver.",
}


class FaultsView(TailView[Exchange, Exchange]):
    """Shows a shim's rules, and the requests that pass through it."""

    BINDINGS: ClassVar = [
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

    def keep(self, items: Sequence[Exchange]) -> None:
        self.recent.append(items)

    def gap(self, text: str) -> Exchange:
        return Exchange(number=0, op="note", pid=0, request="", answer=text)

    def text_of(self, item: Exchange) -> str:
        if item.op in _REMARKS:
            return f"-- {item.answer} --"
        fault = f" [FAULT line {item.line}: {item.action}]" if item.action else ""
        return f"{item.number} {item.op} pid {item.pid} {item.request} -> {item.answer}{fault}"

    def line_of(self, item: Exchange, width: int) -> Content:
        if item.op in _REMARKS:
            return styled(f"── {item.answer} ──", "$warning")
        fault = [badge(f"line {item.line}: {item.action}", "$error"), styled(" ")] if item.action else []
        return concat(
            cell(item.number, 6, "$muted", right=True),
            *([cell(item.pid, 7, "$muted", right=True)] if width > 70 else []),
            cell(item.op, 6, "$accent"),
            styled(f"{item.request} " if item.request else ""),
            styled("→ ", "$muted"),
            *fault,
            styled(item.answer, "$error" if item.action else ""),
        )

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
        return [*lines, styled("─" * width, "$rule")]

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
            **dict.fromkeys(("add_rule", "pause_faults", "clear_faults", "stop_shim"), is_running),
            **dict.fromkeys(("previous_run", "next_run"), len(self.ui.state.shims) > 1),
        }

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
