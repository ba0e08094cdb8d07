"""The requests that pass through a shim, as rows, as plain text and in full."""

from collections.abc import Sequence

from textual.content import Content

from qnx_workbench.model.faults import Exchange, ShimStatus
from qnx_workbench.model.text import counted
from qnx_workbench.tui.text.content import BLANK, Lines, badge, cell, concat, joined, labelled, styled, wrap

REMARKS = ("note", "control", "departure", "truncated", "service")
"""The values of `op` that are no requests."""
_TIME_WIDTH = 7
_OP_WIDTH = 6
_LEAST_WIDTH_FOR_NUMBERS = 60


def _seconds(at_ms: float | None) -> str:
    """Returns a time in seconds, with as many decimals as its column holds."""
    if at_ms is None:
        return ""
    seconds = at_ms / 1000
    return f"{seconds:.{3 if seconds < 999 else 1 if seconds < 99_999 else 0}f}"


def _fault(item: Exchange) -> Content:
    if not item.action:
        return BLANK
    return badge(f"line {item.line}: {item.action}" if item.line else item.action, "$error")


class Columns:
    """Lines up requests. The columns of figures grow with what they hold, so that none is cut."""

    def __init__(self) -> None:
        self._number, self._pid, self._bytes = 4, len("PID"), len("BYTES")

    def make_room_for(self, items: Sequence[Exchange]) -> None:
        if items:
            self._number = max(self._number, len(str(max(item.number for item in items))))
            self._pid = max(self._pid, len(str(max(item.pid for item in items))))
            self._bytes = max(self._bytes, len(str(max(item.returned or 0 for item in items))))

    def _cells(self, number: object, at: str, pid: object, op: str, moved: object, width: int) -> Content:
        return concat(
            cell(number, self._number, "$muted", right=True) if width >= _LEAST_WIDTH_FOR_NUMBERS else BLANK,
            cell(at, _TIME_WIDTH, "$muted", right=True),
            cell(pid, self._pid, "$muted", right=True),
            cell(op, _OP_WIDTH, "$accent"),
            cell(moved, self._bytes, right=True),
        )

    def _lead(self, item: Exchange, width: int) -> Content:
        return self._cells(item.number, _seconds(item.at_ms), item.pid, item.op, item.returned, width)

    def titles(self, width: int) -> Content:
        return styled(self._cells("#", "SECONDS", "PID", "OP", "BYTES", width).plain, "$muted bold")

    def _has_room_for_fault(self, item: Exchange, width: int) -> bool:
        return self._lead(item, width).cell_length + _fault(item).cell_length <= width

    def line(self, item: Exchange, width: int) -> Content:
        """Returns a request's row. Its fault stands before its data, which may be of any length."""
        if item.op in REMARKS:
            return styled(f"── {item.answer} ──", "$warning")
        parts = [
            _fault(item) if item.action and self._has_room_for_fault(item, width) else BLANK,
            styled(item.request),
            styled("→", "$muted"),
            styled(item.answer, "$error" if item.action else ""),
        ]
        return self._lead(item, width) + joined(parts, " ")

    def under(self, item: Exchange, width: int) -> Lines:
        """Returns the lines of a fault for which its row has no room."""
        if not item.action or self._has_room_for_fault(item, width):
            return []
        return [line.pad_left(2) for line in wrap(_fault(item), width - 2, most=2)]


def as_text(item: Exchange) -> str:
    if item.op in REMARKS:
        return f"-- {item.answer} --"
    at = "" if item.at_ms is None else f" at {_seconds(item.at_ms)} s"
    moved = "" if item.returned is None else f" [{counted(item.returned, 'byte')}]"
    fault = f" [FAULT line {item.line}: {item.action}]" if item.action else ""
    return f"{item.number} {item.op} pid {item.pid} {item.request} -> {item.answer}{moved}{at}{fault}"


def exchange_page(item: Exchange, shim: ShimStatus | None, width: int) -> Lines:
    if item.op in REMARKS:
        return labelled([(item.op, item.answer)], width)
    facts = [
        ("request", f"{item.op} {item.request}"),
        ("answer", item.answer),
        ("returned", None if item.returned is None else counted(item.returned, "byte")),
        ("fault", _fault(item).plain.strip()),
        ("arrived", None if item.at_ms is None else f"{_seconds(item.at_ms)} s after the shim's start"),
        ("took", None if item.took_ms is None else f"{item.took_ms:,.1f} ms"),
        ("pid", item.pid),
        ("path", shim and f"{shim.path} on {shim.target}"),
        ("trace", shim and shim.trace),
    ]
    return labelled(facts, width)
