"""The columns of the table of threads, sized to the names that it holds."""

from collections.abc import Sequence

from textual.content import Content

from qnx_workbench.model.threads import Thread
from qnx_workbench.tui.panels.threads.memory import SIZE_CELLS, memory_cells
from qnx_workbench.tui.panels.threads.rows import Memory, ThreadRow
from qnx_workbench.tui.text.content import BLANK, cell, concat, on_click, styled
from qnx_workbench.tui.text.names import shorten
from qnx_workbench.tui.text.words import STATE_STYLES, priority_of
from qnx_workbench.waits.describe import Names, describe_wait

_MARK_STYLES = {"+": "$success bold", "-": "$error", "~": "$muted"}
_FURTHER_ROW = "  · "
_PRIORITY, _CPU, _LEAST_NAME, _LEAST_WAIT = 4, 5, 12, 24
_TREND_BARS, _LEAST_WIDTH_FOR_TREND, _LEAST_WIDTH_FOR_MEMORY = 10, 96, 68
_LEAST_NAME_BESIDE_MEMORY = 16


def _name_of(row: ThreadRow) -> tuple[str, str]:
    """Returns what leads a row's name, and the name."""
    thread, branch = row
    own = thread.thread_name if thread.thread_name != thread.name else None
    if branch is None:
        return _FURTHER_ROW, own or ""
    return branch, f"{thread.name}:{own}" if own else thread.name


class ThreadTable:
    def __init__(self, rows: Sequence[ThreadRow], names: Names, memory: Memory, width: int) -> None:
        self.rows = rows
        self.width = width
        self._names = names
        self._pid = max(4, len(str(max((thread.pid for thread, _ in rows), default=0))))
        self._tid = max(3, len(str(max((thread.tid for thread, _ in rows), default=0))))
        self._state = min(11, max([6, *map(len, {thread.state for thread, _ in rows})]))
        self._has_priority = width > 62
        fixed = self._pid + self._tid + self._state + _CPU + 6 + (_PRIORITY + 1) * self._has_priority
        labels = set(map(_name_of, rows))
        longest = max((len(lead) + len(name) for lead, name in labels), default=0)
        spare = width - fixed - _LEAST_WAIT - SIZE_CELLS - 2
        names_fit = min(longest, _LEAST_NAME_BESIDE_MEMORY) <= max(_LEAST_NAME, spare)
        self._memory = memory if width >= _LEAST_WIDTH_FOR_MEMORY and names_fit else {}
        self._bars = _TREND_BARS if self._memory and width >= _LEAST_WIDTH_FOR_TREND else 0
        fixed += len(self._memory_of(None))
        self._name = max(_LEAST_NAME, min(longest, width - fixed - _LEAST_WAIT, width // 3))
        self._wait = width - fixed - self._name
        self._all_names = {name for _, name in labels}
        self._short: dict[int, dict[str, str]] = {}

    def _memory_of(self, pid: int | None) -> Content:
        return memory_cells(self._memory.get(pid or 0, ()), self._bars) if self._memory else BLANK

    def _cut(self, name: str, room: int) -> str:
        if len(name) <= room:
            return name
        if room not in self._short:
            self._short[room] = shorten(self._all_names, room)
        return self._short[room].get(name, name)

    def titles(self, sorted_by: str, reverse: bool) -> Content:
        def title(text: str, column: str, size: int, right: bool = False) -> Content:
            current = column == sorted_by
            text = text.rstrip() + ("▴" if reverse else "▾") if current else text
            style = "$accent bold" if current else "$muted bold"
            return on_click(cell(text, size, style, right=right), f"sort_by({column!r})")

        titles = [title("PID", "pid", self._pid, True), title("NAME", "name", self._name)]
        titles += [cell("TID", self._tid, "$muted bold", right=True)]
        titles += [title("PRI", "priority", _PRIORITY, True)] if self._has_priority else []
        titles += [title("STATE", "state", self._state), title("CPU%", "cpu", _CPU, True)]
        titles += [title("MEM ", "memory", SIZE_CELLS + 1, True)] if self._memory else []
        titles += [cell("TREND", self._bars, "$muted bold")] if self._bars else []
        return concat(styled("   "), *titles, title("BLOCKED ON", "blocked", 11))

    def line(self, row: ThreadRow, mark: str, flag: Content) -> Content:
        thread, (lead, name) = row[0], _name_of(row)
        load = None if thread.cpu_percent is None else f"{thread.cpu_percent:.1f}"
        return concat(
            styled(mark, _MARK_STYLES.get(mark, "")),
            cell(thread.pid, self._pid, "$muted", right=True),
            cell(
                lead + self._cut(name, self._name - len(lead)), self._name, "" if row[1] is None else "bold"
            ),
            cell(thread.tid, self._tid, "$muted", right=True),
            *([cell(priority_of(thread), _PRIORITY, right=True)] if self._has_priority else []),
            cell(
                "ended" if mark == "-" else thread.state,
                self._state,
                STATE_STYLES.get(thread.state, "$muted"),
            ),
            cell(load, _CPU, "$warning" if (thread.cpu_percent or 0) >= 1 else "$muted", right=True),
            self._memory_of(None if row[1] is None else thread.pid),
            flag,
            styled(self._blocker(thread, self._wait - len(flag)), "" if thread.waits_for else "$muted"),
        )

    def _blocker(self, thread: Thread, room: int) -> str:
        """Returns what a thread waits for, by number where the name would be cut, since names are alike."""
        told, awaited = describe_wait(thread, self._names), thread.waits_for
        if len(told) <= room or awaited is None:
            return told
        if awaited.tid is None:
            return f"pid {awaited.pid} {self._names.process(awaited.pid).rpartition(' (')[0]}"
        process = "" if awaited.pid == thread.pid else f" of pid {awaited.pid}"
        return f"{'' if thread.state == 'JOIN' else 'held by '}tid {awaited.tid}{process}"
