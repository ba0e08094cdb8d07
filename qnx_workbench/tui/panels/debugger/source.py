"""The source of the frame in view, with a cursor, the current line and a gutter for breakpoints."""

from collections.abc import Mapping, Sequence

from textual.content import Content

from qnx_workbench.model.crashes import Frame, SourceLine
from qnx_workbench.model.debugging import Breakpoint
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.text.content import Lines, concat, fit, styled
from qnx_workbench.tui.text.source import highlighted
from qnx_workbench.tui.views.rows import RowsView, empty_state

_HIGHLIGHTED_AT_ONCE = 100


class SourceRows(RowsView):
    """Its rows are numbered as the file's lines."""

    def __init__(self, ui: ScreenState) -> None:
        super().__init__(ui)
        self.has_keys = True
        self.frame: Frame | None = None
        self.is_current = True
        """Whether the program still stands at that frame's line."""
        self.breakpoints: Mapping[int, Breakpoint] = {}
        self.why_none = ""
        self._lines: Sequence[SourceLine] = ()
        self._is_centred = True

    def present(self, frame: Frame | None, lines: Sequence[SourceLine]) -> None:
        self.frame, self._lines = frame, lines

    def go_to_current(self) -> None:
        self.cursor, self._is_centred = (self.frame and self.frame.line) or self.cursor, False

    @property
    def is_active(self) -> bool:
        return super().is_active and self.has_keys

    def bounds(self) -> range:
        return range(self._lines[0].line, self._lines[-1].line + 1) if self._lines else range(0)

    def draw(self, width: int, height: int) -> Lines:
        # A line near the edge would hide what comes next, so it is then brought to the middle.
        margin = min(3, height // 3)
        if not self._is_centred and self.cursor not in range(self._top + margin, self._top + height - margin):
            self._top = max(self.bounds().start, self.cursor - height // 2)
        self._top, self._is_centred = max(self._top, self.bounds().start), True
        return super().draw(width, height)

    def row(self, index: int, width: int) -> Lines:
        chunk, at = divmod(index - self._lines[0].line, _HIGHLIGHTED_AT_ONCE)
        lines = self._lines[chunk * _HIGHLIGHTED_AT_ONCE : (chunk + 1) * _HIGHLIGHTED_AT_ONCE]
        code = highlighted(tuple(line.text for line in lines))[at]
        is_here = self.frame is not None and self.frame.line == index
        style = "$warning bold" if is_here and self.is_current else "$muted"
        arrow = ("▶" if self.is_current else "▷") if is_here else " "
        number = styled(f"{arrow} {index:>{len(str(self._lines[-1].line))}}  ", style)
        code = code.stylize("bold") if is_here and self.is_current else code
        return [fit(concat(_mark(self.breakpoints.get(index)), number, code), width)]

    def empty(self, width: int) -> Lines:
        return empty_state(width, self.why_none)


def _mark(point: Breakpoint | None) -> Content:
    return styled(" " if point is None else "◆" if point.when else "●", "$error bold")
