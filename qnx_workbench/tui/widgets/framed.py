"""A widget with labels on its border that change often."""

from typing import Self

from textual.content import Content
from textual.geometry import Region
from textual.widget import Widget


class Framed(Widget):
    """Repaints only the border's line for a new label, where Textual would repaint all that it surrounds."""

    ALLOW_SELECT = False

    def __init__(self, id: str) -> None:
        self._relabelled_line: int | None = None
        super().__init__(id=id)
        self.auto_links = False
        self._labels = Content(), Content()

    def label_border(self, title: Content, subtitle: Content) -> None:
        before, self._labels = self._labels, (title, subtitle)
        if not title.is_same(before[0]):
            self._relabelled_line = 0
            self.border_title = title
        if not subtitle.is_same(before[1]):
            self._relabelled_line = self.outer_size.height - 1
            self.border_subtitle = subtitle
        self._relabelled_line = None

    def refresh(
        self, *regions: Region, repaint: bool = True, layout: bool = False, recompose: bool = False
    ) -> Self:
        if self._relabelled_line is not None and self.outer_size:
            regions = (
                Region(0, self._relabelled_line, self.outer_size.width, 1).translate(-self.content_offset),
            )
        return super().refresh(*regions, repaint=repaint, layout=layout, recompose=recompose)
