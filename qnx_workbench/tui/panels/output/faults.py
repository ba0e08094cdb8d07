"""The Output panel's Faults tab: a shim's rules and its traffic."""

from collections.abc import Sequence

from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.faults import Exchange, ShimStatus
from qnx_workbench.model.streams import TRAFFIC
from qnx_workbench.model.text import counted
from qnx_workbench.tui.dialogs.simple import Prompt
from qnx_workbench.tui.flows.operations import FormText, fill_and_call
from qnx_workbench.tui.kit.lines import Line, Span, cell, paragraph, spread
from qnx_workbench.tui.kit.view import Handler, neighbour
from qnx_workbench.tui.views.tail import TailView

_RULE_HELP = (
    "on open|read|write|devctl|stat|any [nth=N after=N every=N count=N chance=P cmd=C pid=P]\n"
    'do errno NAME | delay MS | short BYTES | eof | corrupt | replace "TEXT"'
)
_REMARKS = ("note", "control", "departure", "truncated")
_SHIM_HELP = {
    "target": "Where the device is.",
    "path": "The device's path on the target, such as /dev/ser1.",
    "scenario": "A rule, such as `on read nth=3 do errno EIO`, or a file of rules. Empty: only record.",
    "trace": "A recorded trace, to replay in place of the driver.",
}


class FaultsView(TailView[Exchange, Exchange]):
    """Shows a shim's rules, and the requests that pass through it."""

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

    def line_of(self, item: Exchange, width: int) -> Line:
        if item.op in _REMARKS:
            return [Span(f"── {item.answer} ──", "warning")]
        fault = [Span(f" line {item.line}: {item.action} ", "error badge"), Span(" ")] if item.action else []
        return [
            cell(item.number, 6, "muted", right=True),
            *([cell(item.pid, 7, "muted", right=True)] if width > 70 else []),
            cell(item.op, 6, "accent"),
            Span(f"{item.request} " if item.request else ""),
            Span("→ ", "muted"),
            *fault,
            Span(item.answer, "error" if item.action else ""),
        ]

    def is_error(self, item: Exchange) -> bool:
        return item.action is not None or item.op == "departure"

    def above(self, width: int, height: int) -> list[Line]:
        if not (shim := self.shim):
            return []
        state = Span("PAUSED", "warning bold") if shim.paused else Span("ACTIVE", "ok bold")
        counts = [Span(f" {counted(shim.requests, 'request')}  ", "muted")]
        counts.append(state if shim.running else Span("ended"))
        lines = [spread([Span(shim.path, "bold"), Span(f" on {shim.target}", "muted")], counts, width)]
        if problem := shim.problem:
            lines += paragraph(problem, width, "error")[:2]
        room = max(1, height // 3)
        for rule in shim.rules[:room]:
            hits = [Span(f" {counted(rule.hits, 'hit')}", "error bold" if rule.hits else "muted")]
            text = [Span(f"line {rule.line:<3}", "muted"), Span(rule.text, "info")]
            lines.append(spread(text, hits, width))
        if more := len(shim.rules[room:]):
            lines.append([Span(f"and {counted(more, 'more rule')}; zoom to see them", "muted")])
        if not shim.rules:
            lines.append([Span("No rules: every request passes untouched.", "muted")])
        return [*lines, [Span("─" * width, "border")]]

    def note(self) -> Line:
        shims = list(self.ui.state.shims)
        if len(shims) < 2 or self.ui.shim_id not in shims:
            return super().note()
        return super().note() or [Span(f"shim {shims.index(self.ui.shim_id) + 1} of {len(shims)}", "muted")]

    async def _act(self, shim: ShimStatus, action: str, **more: str) -> None:
        await self.ui.call("faults", {"action": action, "target": shim.target, "path": shim.path, **more})

    async def _add_rule(self, shim: ShimStatus) -> None:
        rule: str | None = "on read "
        title, problem = f"Add a rule to {shim.path}", ""
        while rule := await self.ui.ask(Prompt(title, _RULE_HELP, rule or "", problem=problem)):
            try:
                await self._act(shim, "add", scenario=rule)
                return
            except WorkbenchError as error:
                problem = f"{error.message} {error.hint}"

    async def _start(self) -> None:
        text = FormText("Put a shim in front of a device", _SHIM_HELP, "path", hidden=("action",))
        await fill_and_call(self.ui, "faults", {"action": "start", "target": self.ui.target}, text)

    def _step(self, by: int) -> None:
        self.ui.shim_id = neighbour(list(self.ui.state.shims), self.ui.shim_id, by)

    def actions(self) -> dict[str, Handler]:
        actions: dict[str, Handler] = {}
        if (shim := self.shim) and shim.running:
            actions = {
                "add_rule": lambda: self._add_rule(shim),
                "pause_faults": lambda: self._act(shim, "resume" if shim.paused else "pause"),
                "clear_faults": lambda: self._act(shim, "clear"),
                "stop_shim": lambda: self._act(shim, "stop"),
            }
        if len(self.ui.state.shims) > 1:
            actions |= {"previous_run": lambda: self._step(-1), "next_run": lambda: self._step(1)}
        return actions | {"start_shim": self._start} | super().actions()

    def before_any_line(self, width: int) -> list[Line]:
        if self.shim:
            return self.say_empty(width, "No requests yet.", f"Run a program that opens {self.shim.path}.")
        step = f"Press {self.ui.key('start_shim')} to put one in front of a device, and inject faults."
        return self.say_empty(width, "No shim is running.", self.if_in_control(step))
