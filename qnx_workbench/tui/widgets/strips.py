"""What the Line API widgets share: lines of `Content` as strips, and selecting their text with the mouse."""

from collections.abc import Sequence

from rich.segment import Segment
from textual.cache import LRUCache
from textual.content import Content
from textual.geometry import Region
from textual.selection import Selection
from textual.strip import Strip
from textual.style import Style
from textual.widget import Widget

from qnx_workbench.tui.text.content import fit


def segments_of(widget: Widget, line: Content, base: Style) -> list[Segment]:
    """Returns a line with the theme's variables resolved."""
    parts = line.render(base, end="", parse_style=lambda style: _parse(widget, style))
    return [Segment(text, style.rich_style) for text, style in parts if text]


def _parse(widget: Widget, style: str | Style) -> Style:
    return widget.app.stylesheet.parse_style(style)


class LineWidget(Widget):
    """Shows `self.shown`, of which only the lines in view are ever styled."""

    def __init__(self) -> None:
        super().__init__()
        self.auto_links = False
        self.shown: Sequence[Content] = ()
        self._strips: LRUCache[object, Strip] = LRUCache(256)
        self._is_painting = False

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._strips.clear()

    def render_lines(self, crop: Region) -> list[Strip]:
        self._is_painting = True
        try:
            return super().render_lines(crop)
        finally:
            self._is_painting = False

    def render_line(self, y: int) -> Strip:
        y += self.scroll_offset.y
        line, width = (
            self.shown[y] if y < len(self.shown) else Content(),
            self.scrollable_content_region.width,
        )
        if (selection := self.text_selection) and (span := selection.get_span(y)):
            line = line.stylize("reverse", span[0], None if span[1] < 0 else span[1])
        key = (line.plain, *line.spans, width)
        if (strip := self._strips.get(key)) is None:
            strip = self._strips[key] = Strip(segments_of(self, fit(line, width), self.visual_style), width)
        # Textual needs the offsets only to find the character under the mouse, and they are slow to paint.
        return strip if self._is_painting else strip.apply_offsets(0, y)

    def text_between(self, y: int, start: int, end: int | None) -> str:
        """Returns a part of a line, without what is only drawn around its text."""
        return self.shown[y].plain[start:end]

    def get_selection(self, selection: Selection) -> tuple[str, str] | None:
        spans = ((y, selection.get_span(y)) for y in range(len(self.shown)))
        parts = (self.text_between(y, span[0], None if span[1] < 0 else span[1]) for y, span in spans if span)
        return "\n".join(part.rstrip() for part in parts), "\n"

    def selection_updated(self, selection: Selection | None) -> None:
        self.refresh()
