"""The last step before the terminal: no control character gets past it, whichever widget drew it."""

from rich.segment import Segment
from textual.color import Color
from textual.filter import LineFilter

from qnx_workbench.model.text import sanitise


class Sanitising(LineFilter):
    """Our own text is sanitised when it is made. This is for Textual's widgets, such as an input's value."""

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        if all(segment.text.isprintable() for segment in segments):
            return segments
        return [Segment(sanitise(text, limit=None), style) for text, style, _ in segments]
