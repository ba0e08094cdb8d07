"""Tells widgets of each new size that a layout gives them."""

from weakref import WeakKeyDictionary

from textual.events import Resize
from textual.geometry import Size
from textual.screen import Screen
from textual.widget import Widget


def announce_sizes(screen: Screen[None]) -> None:
    """Sends `Resize` after every layout of `screen`, to the widgets whose size it changed.

    Textual sends none if something asked for a size between a change of style and the layout, since it
    then compares the new layout with itself. Where it does send one, the second does no harm.
    """
    told: WeakKeyDictionary[Widget, Size] = WeakKeyDictionary()

    def announce(_: object) -> None:
        for widget in screen.walk_children(Widget):
            if (size := widget.outer_size) != told.get(widget, Size()):
                told[widget] = size
                widget.post_message(Resize(size, widget.virtual_size, widget.container_size))

    screen.screen_layout_refresh_signal.subscribe(screen, announce, immediate=True)
