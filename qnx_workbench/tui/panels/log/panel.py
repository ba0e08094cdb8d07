"""The Log panel: the selected target's slog2 entries."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from textual.content import Content

from qnx_workbench.model.logs import SEVERITY_NAMES, LogEntry, LogMark
from qnx_workbench.model.streams import LOG, Batch
from qnx_workbench.tui.dialogs.simple import TextDialog
from qnx_workbench.tui.keys import Section
from qnx_workbench.tui.panels.panel import Panel
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.text.content import BLANK, Lines, labelled, paragraph
from qnx_workbench.tui.text.log_entries import entry_line, entry_text, process_width
from qnx_workbench.tui.text.names import shorten
from qnx_workbench.tui.views.rows import empty_state
from qnx_workbench.tui.views.sampling import Sampling
from qnx_workbench.tui.views.scrollback import PagedLines
from qnx_workbench.tui.views.tail import TailView
from qnx_workbench.tui.views.view import View, neighbour

Item = LogEntry | LogMark
LOG_KEYS = Section("Log")
_ERROR = SEVERITY_NAMES.index("error")
_THRESHOLDS = (None, 5, 3, 2)
_MOST_LONG_NAMES = 100


class LogView(TailView[Item, Item]):
    BINDINGS: ClassVar = [
        LOG_KEYS.key("severity", "v", "Severity", "Raise the least severity shown"),
        LOG_KEYS.key("only_process", "p", "Process", "Show only this line's process, or all again"),
        LOG_KEYS.key("read_entry", "enter", "", "Show the whole entry"),
    ]
    kind = LOG
    wrap_indent = 13
    _least: int | None = None
    _process: str | None = None

    def __init__(self, ui: ScreenState) -> None:
        super().__init__(ui, "log")
        self._long_names: set[str] = set()

    def reset(self) -> None:
        super().reset()
        self.has_entries = False
        """Whether it holds more than the marks of runs."""

    def stream_key(self) -> str | None:
        return self.ui.target

    def take(self, batch: Batch[Item]) -> int | None:
        end = batch.end
        self.has_entries = self.has_entries or bool(end) or any(map(self.is_news, batch.items))
        if end is None or self.feed.key is None:
            return super().take(batch)
        if self.lines is self.recent:
            self.lines = PagedLines(self.ui, LOG, self.feed.key, "log", batch.items)
            self.following = False
            self.refilter()
        if end != self.lines.end:
            self.lines.end = end
            self.changed()
        return self.lines.end

    def keep(self, items: Sequence[Item]) -> None:
        self.recent.append(items)

    def gap(self, text: str) -> Item:
        return LogMark(mark="gap", text=text)

    def text_of(self, item: Item) -> str:
        return entry_text(item)

    def line_of(self, item: Item, width: int) -> Content:
        if isinstance(item, LogMark) or len(item.process) <= (room := process_width(width)):
            return entry_line(item, width)
        if item.process not in self._long_names and len(self._long_names) < _MOST_LONG_NAMES:
            self._long_names.add(item.process)
            # The rows above may have been cut where this name differs from theirs.
            self.changed()
        return entry_line(item, width, shorten({*self._long_names, item.process}, room)[item.process])

    def is_news(self, item: Item) -> bool:
        return isinstance(item, LogEntry) or item.mark in ("gap", "restart")

    def is_error(self, item: Item) -> bool:
        return isinstance(item, LogEntry) and item.severity is not None and item.severity <= _ERROR

    def filters(self) -> list[str]:
        severity = [] if self._least is None else [f"{SEVERITY_NAMES[self._least]}+"]
        return [*severity, *([self._process] if self._process else []), *super().filters()]

    def passes(self, item: Item) -> bool:
        if isinstance(item, LogMark):
            # A filter must not hide that lines are missing.
            return self.filter is None or item.mark == "gap" or super().passes(item)
        if self._least is not None and item.severity is not None and item.severity > self._least:
            return False
        return self._process in (None, item.process) and super().passes(item)

    def clear_filters(self) -> None:
        self._least = self._process = None
        super().clear_filters()

    def conditions(self) -> Mapping[str, object]:
        has_lines = self.lines.end > 0
        own = {
            "severity": has_lines,
            "only_process": has_lines,
            "read_entry": isinstance(self.current, LogEntry),
        }
        return {**super().conditions(), **own}

    def action_severity(self) -> None:
        self._least = neighbour(_THRESHOLDS, self._least, 1)
        self.refilter()

    def action_only_process(self) -> None:
        current = self.current
        self._process = current.process if isinstance(current, LogEntry) and not self._process else None
        self.refilter()

    def action_read_entry(self) -> None:
        if not isinstance(entry := self.current, LogEntry):
            return
        facts = [
            ("time", entry.time_iso),
            ("severity", entry.severity_name),
            ("process", entry.process),
            ("pid", entry.pid),
            ("thread", entry.thread),
            ("buffer", f"{entry.buffer_set} / {entry.buffer}"),
            ("code", entry.code),
        ]
        page = TextDialog(
            "Log entry", lambda width: [*labelled(facts, width), BLANK, *paragraph(entry.message, width)]
        )
        self.ui.start(self.ui.ask(page))

    def before_any_line(self, width: int) -> Lines:
        target = self.ui.target_info
        if target is None or not self.feed.answered:
            return empty_state(width, "Loading…")
        if not self.ui.live:
            return empty_state(width, f"No log was recorded for {target.name}.")
        step = "What programs write with slog2c() or slog2f() appears here."
        return empty_state(width, f"No log entries from {target.name} yet.", step)


class LogPanel(Panel):
    NAME = "log"
    HELP = "The selected target's slog2 entries, with marks for runs, gaps and restarts."
    VIEWS = (LogView,)

    def make_views(self, sampling: Sampling) -> Sequence[View]:
        self._log = LogView(self.ui)
        self._is_first_screen_due = True
        return [self._log]

    def catch_up(self) -> None:
        super().catch_up()
        if self._is_first_screen_due and (self._log.feed.answered or self._log.feed.problem):
            self._is_first_screen_due = False
            self.call_after_refresh(self.ui.client.first_screen_painted)

    def why_empty(self) -> str | None:
        if problem := self._log.feed.problem:
            return None if self._log.has_entries else problem.message
        return None if self._log.has_entries else "no entries"
