"""slog2 entries, as lines."""

from textual.content import Content

from qnx_workbench.model.logs import LogEntry, LogMark
from qnx_workbench.tui.text.content import cell, concat, styled

_SEVERITIES: dict[int | None, tuple[str, str, str]] = {
    0: ("SHUT", "$error bold reverse", "$error bold"),
    1: ("CRIT", "$error bold reverse", "$error bold"),
    2: ("ERROR", "$error bold", "$error"),
    3: ("WARN", "$warning bold", "$warning"),
    4: ("NOTE", "$accent", ""),
    5: ("INFO", "$info", ""),
    6: ("DBG1", "$muted", "$muted"),
    7: ("DBG2", "$muted", "$muted"),
}
_UNKNOWN = ("-", "$muted", "")


def process_width(width: int) -> int:
    return 12 if width < 90 else 16


def entry_text(item: LogEntry | LogMark) -> str:
    if isinstance(item, LogMark):
        return f"-- {item.text} --"
    severity = _SEVERITIES.get(item.severity, _UNKNOWN)[0]
    return f"{item.time_iso} {severity} {item.process}.{item.pid or ''} {item.buffer} {item.message}"


def entry_line(item: LogEntry | LogMark, width: int, process: str | None = None) -> Content:
    """Returns an entry as a row. `process` stands for its process's name, where that was shortened."""
    if isinstance(item, LogMark):
        style = "$warning" if item.mark in ("gap", "restart") else "$special"
        return styled(f"── {'began: ' * (item.mark == 'run_began')}{item.text} ──", style)
    word, word_style, message_style = _SEVERITIES.get(item.severity, _UNKNOWN)
    # The time is by the target's clock, as slog2info would print it.
    parts = [cell(item.time_iso[11:23], 12, "$muted"), styled(word.ljust(5), word_style), styled(" ")]
    parts.append(cell(process or item.process, process_width(width), "$accent"))
    if width > 130:
        parts += [cell(item.pid, 8, "$muted", right=True), cell(item.buffer, 12, "$muted")]
    return concat(*parts, styled(item.message, message_style))
