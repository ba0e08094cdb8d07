"""The Log panel: the selected target's slog2 entries."""

from collections.abc import Sequence

from qnx_workbench.model.logs import SEVERITY_NAMES, LogEntry, LogMark
from qnx_workbench.model.streams import LOG, Batch
from qnx_workbench.tui.dialogs.simple import TextDialog
from qnx_workbench.tui.kit.lines import Line, Span, cell, labelled, paragraph
from qnx_workbench.tui.kit.view import Handler, neighbour
from qnx_workbench.tui.views.scrollback import PagedLines
from qnx_workbench.tui.views.tail import TailView

Item = LogEntry | LogMark
_ERROR = SEVERITY_NAMES.index("error")
_SEVERITIES: dict[int | None, tuple[str, str, str]] = {
    0: ("SHUT", "error badge", "error bold"),
    1: ("CRIT", "error badge", "error bold"),
    2: ("ERROR", "error bold", "error"),
    3: ("WARN", "warning bold", "warning"),
    4: ("NOTE", "accent", ""),
    5: ("INFO", "info", ""),
    6: ("DBG1", "muted", "muted"),
    7: ("DBG2", "muted", "muted"),
}
_UNKNOWN = ("-", "muted", "")
_THRESHOLDS = (None, 5, 3, 2)


class LogView(TailView[Item, Item]):
    """Shows and filters the selected target's log."""

    kind = LOG
    area = "log"
    wrap_indent = 13
    _least: int | None = None
    _process: str | None = None

    def stream_key(self) -> str | None:
        return self.ui.target

    def take(self, batch: Batch[Item]) -> int | None:
        end = batch.end
        if end is None or self.feed.key is None:
            return super().take(batch)
        if self.lines is self.recent:
            self.lines = PagedLines(self.ui, LOG, self.feed.key, self.area, batch.items)
            self.following = False
            self.refilter()
        if end != self.lines.end:
            self.lines.end = end
            self.ui.changed(self.area)
        return self.lines.end

    def keep(self, items: Sequence[Item]) -> None:
        self.recent.append(items)

    def gap(self, text: str) -> Item:
        return LogMark(mark="gap", text=text)

    def text_of(self, item: Item) -> str:
        if isinstance(item, LogMark):
            return f"-- {item.text} --"
        severity = _SEVERITIES.get(item.severity, _UNKNOWN)[0]
        return f"{item.time_iso} {severity} {item.process}.{item.pid or ''} {item.buffer} {item.message}"

    def line_of(self, item: Item, width: int) -> Line:
        if isinstance(item, LogMark):
            style = "warning" if item.mark in ("gap", "restart") else "special"
            return [Span(f"── {'began: ' * (item.mark == 'run_began')}{item.text} ──", style)]
        word, word_style, message_style = _SEVERITIES.get(item.severity, _UNKNOWN)
        # The time is by the target's clock, as slog2info would print it.
        line = [cell(item.time_iso[11:23], 12, "muted"), Span(word.ljust(5), word_style), Span(" ")]
        line.append(cell(item.process, 12 if width < 90 else 16, "accent"))
        if width > 130:
            line += [cell(item.pid, 8, "muted", right=True), cell(item.buffer, 12, "muted")]
        return [*line, Span(item.message, message_style)]

    def is_error(self, item: Item) -> bool:
        return isinstance(item, LogEntry) and item.severity is not None and item.severity <= _ERROR

    def filters(self) -> list[str]:
        severity = [] if self._least is None else [f"{SEVERITY_NAMES[self._least]}+"]
        return [*severity, *([self._process] if self._process else []), *super().filters()]

    def passes(self, item: Item) -> bool:
        if isinstance(item, LogMark):
            # A filter must not hide that lines are missing.
            return self.query is None or item.mark == "gap" or super().passes(item)
        if self._least is not None and item.severity is not None and item.severity > self._least:
            return False
        return self._process in (None, item.process) and super().passes(item)

    def clear_filters(self) -> None:
        self._least = self._process = None
        super().clear_filters()

    def _raise_severity(self) -> None:
        self._least = neighbour(_THRESHOLDS, self._least, 1)
        self.refilter()

    def _only_process(self) -> None:
        current = self.current
        self._process = current.process if isinstance(current, LogEntry) and not self._process else None
        self.refilter()

    async def _read_entry(self, entry: LogEntry) -> None:
        facts = [
            ("time", entry.time_iso),
            ("severity", entry.severity_name),
            ("process", entry.process),
            ("pid", entry.pid),
            ("thread", entry.thread),
            ("buffer", f"{entry.buffer_set} / {entry.buffer}"),
            ("code", entry.code),
        ]
        page = TextDialog("Log entry", lambda w: [*labelled(facts, w), [], *paragraph(entry.message, w)])
        await self.ui.ask(page)

    def actions(self) -> dict[str, Handler]:
        actions = super().actions()
        if self.lines.end:
            actions |= {"severity": self._raise_severity, "only_process": self._only_process}
        if isinstance(entry := self.current, LogEntry):
            actions["read_entry"] = lambda: self._read_entry(entry)
        return actions

    def before_any_line(self, width: int) -> list[Line]:
        target = self.ui.target_info
        if target is None or not self.feed.answered:
            return self.say_empty(width, "Loading…")
        if not self.ui.live:
            return self.say_empty(width, f"No log was recorded for {target.name}.")
        step = "What programs write with slog2c() or slog2f() appears here."
        return self.say_empty(width, f"No log entries from {target.name} yet.", step)
