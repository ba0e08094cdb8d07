"""Where a log-like view keeps its lines. Positions count from the first line ever, and never change."""

from collections import OrderedDict
from collections.abc import Sequence
from typing import Generic, TypeVar

from qnx_workbench.model.streams import StreamKind
from qnx_workbench.tui.screen_state import ScreenState

T = TypeVar("T")
_PAGE_ITEMS = 256
# A filter can put each row of the screen on another page.
_MOST_PAGES = 128


class RecentLines(Generic[T]):
    """The end of a live stream, in memory."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._items: list[T] = []
        self.start = 0
        self.end = 0

    def get(self, position: int) -> T | None:
        return self._items[position - self.start] if self.start <= position < self.end else None

    async def read(self, position: int, limit: int) -> Sequence[T]:
        offset = max(0, position - self.start)
        return self._items[offset : offset + limit]

    @property
    def overfull(self) -> bool:
        return len(self._items) >= 2 * self._capacity

    def append(self, items: Sequence[T]) -> None:
        self._items += items
        self.end += len(items)

    def drop_last(self) -> None:
        self._items.pop()
        self.end -= 1

    def trim(self, keep_from: int) -> None:
        """Forgets the oldest lines beyond its capacity, in large steps, but none from `keep_from` on."""
        surplus = min(len(self._items) - self._capacity, keep_from - self.start)
        if surplus > self._capacity // 8:
            del self._items[:surplus]
            self.start += surplus


class PagedLines(Generic[T]):
    """A saved log of any length, of which a few pages are in memory."""

    def __init__(
        self, ui: ScreenState, kind: StreamKind[T], key: str, panel: str, first: Sequence[T]
    ) -> None:
        self._ui = ui
        self._kind = kind
        self._key = key
        self._panel = panel
        self._pages: OrderedDict[int, Sequence[T]] = OrderedDict({0: first[:_PAGE_ITEMS]})
        self._fetching: set[int] = set()
        self.start = 0
        self.end = 0

    def get(self, position: int) -> T | None:
        """Returns a line, or None while its page is being fetched."""
        number, offset = divmod(position, _PAGE_ITEMS)
        page = self._pages.get(number, ())
        if offset < len(page):
            self._pages.move_to_end(number)
            return page[offset]
        if position < self.end and number not in self._fetching:
            self._fetching.add(number)
            self._ui.start(self._fetch(number, offset))
        return None

    async def read(self, position: int, limit: int) -> Sequence[T]:
        return (await self._ui.client.read(self._kind, self._key, position, wait_s=0, limit=limit)).items

    async def _fetch(self, number: int, offset: int) -> None:
        page = self._pages[number] = await self.read(number * _PAGE_ITEMS, _PAGE_ITEMS)
        # A page that came short is not asked for again, or each paint would ask for the next.
        if offset < len(page):
            self._fetching.discard(number)
        while len(self._pages) > _MOST_PAGES:
            self._pages.popitem(last=False)
        self._ui.changed(self._panel)
