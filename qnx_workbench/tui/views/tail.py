"""A view of a stream's lines: follow and hold, filter, search, next error, ranges."""

import asyncio
from abc import abstractmethod
from array import array
from bisect import bisect_left
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Generic, TypeVar

from qnx_workbench.model.streams import Batch, StreamKind
from qnx_workbench.model.text import sanitise
from qnx_workbench.tui.dialogs.simple import InlinePrompt
from qnx_workbench.tui.kit.layout import Panel
from qnx_workbench.tui.kit.lines import Line, Span, highlight, joined, wrap
from qnx_workbench.tui.kit.query import Query, parse_query
from qnx_workbench.tui.kit.view import Handler
from qnx_workbench.tui.kit.words import explained
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.views.feed import Feed
from qnx_workbench.tui.views.scrollback import PagedLines, RecentLines
from qnx_workbench.tui.views.view import PanelView

S = TypeVar("S")
T = TypeVar("T")
# Between two chunks, keys and agents get their turn.
_SCAN_ITEMS = 1000
_MOST_SELECTED = 2000
_MOST_WRAPPED_LINES = 40


class TailView(PanelView, Generic[S, T]):
    """Shows a stream of `S` as lines of `T`."""

    follows = True
    capacity = 100_000
    wraps = False
    wrap_indent = 2
    area: Panel = "output"
    kind: StreamKind[S]

    def __init__(self, ui: ScreenState) -> None:
        super().__init__(ui)
        self.feed = Feed(ui, self.kind, self.area, self.take)
        self._search: Query | None = None
        self._scan: asyncio.Task[None] | None = None
        self._seek: asyncio.Task[None] | None = None
        self._scanned = 0
        self._anchor: int | None = None
        self._wanted: int | None = None
        """The position that the cursor goes back to, once a new filter has got that far."""
        self.reset()

    @abstractmethod
    def stream_key(self) -> str | None: ...

    @abstractmethod
    def keep(self, items: Sequence[S]) -> None:
        """Adds the lines of these items to `recent`."""

    @abstractmethod
    def gap(self, text: str) -> T: ...

    @abstractmethod
    def text_of(self, item: T) -> str: ...

    @abstractmethod
    def line_of(self, item: T, width: int) -> Line: ...

    @abstractmethod
    def is_error(self, item: T) -> bool: ...

    def filters(self) -> list[str]:
        """Returns the filters in force, in words."""
        return [f"/{self.query.text}"] if self.query else []

    def passes(self, item: T) -> bool:
        return self.query is None or self.query.matches(self.text_of(item))

    def reset(self) -> None:
        self.recent: RecentLines[T] = RecentLines(self.capacity)
        self.lines: RecentLines[T] | PagedLines[T] = self.recent
        self.cursor, self.following = 0, True
        self.seen_end = 0
        self._missed = 0
        self._matches: array[int] | None = None
        self.refilter()

    def update(self) -> None:
        if self.feed.point_at(self.stream_key()):
            self.reset()
        if self.following and self._missed:
            self.recent.append([self.gap(f"{self._missed:,} lines passed while the view was held")])
            self._missed = 0
        unscanned = self._matches is not None and self._scanned < self.lines.end
        if unscanned and (self._scan is None or self._scan.done()):
            self._scan = self.ui.start(self._scan_on())

    def take(self, batch: Batch[S]) -> int | None:
        if self.recent.overfull and not self.following:
            # What the person holds is never evicted, so past the bound it is the new lines that go.
            self._missed += batch.dropped + len(batch.items)
            return None
        if lost := batch.dropped + self._missed:
            self.recent.append([self.gap(f"{lost:,} dropped")])
            self._missed = 0
        self.keep(batch.items)
        self.recent.trim(self.recent.end if self.following else self.position - _SCAN_ITEMS)
        return None

    def take_back_last(self) -> None:
        self.recent.drop_last()
        self._scanned = min(self._scanned, self.recent.end)
        if self._matches and self._matches[-1] == self.recent.end:
            self._matches.pop()

    def bounds(self) -> range:
        if self._matches is None:
            return range(self.lines.start, self.lines.end)
        return range(bisect_left(self._matches, self.lines.start), len(self._matches))

    def _position_of(self, index: int) -> int:
        if self._matches is None:
            return index
        return self._matches[index] if 0 <= index < len(self._matches) else self.lines.end

    def _index_of(self, position: int) -> int:
        return position if self._matches is None else bisect_left(self._matches, position)

    @property
    def position(self) -> int:
        return self._position_of(self.bounds().stop - 1 if self.following else self.cursor)

    @property
    def current(self) -> T | None:
        return self.lines.get(self.position)

    def row(self, index: int, width: int) -> list[Line]:
        item = self.lines.get(self._position_of(index))
        if item is None:
            return [[Span("…", "muted")]]
        line = self.line_of(item, width)
        if (query := self._search or self.query) and not query.inverted:
            line = highlight(line, query.pattern)
        return wrap(line, width, self.wrap_indent)[:_MOST_WRAPPED_LINES] if self.wraps else [line]

    def draw(self, width: int, height: int, focused: bool) -> list[Line]:
        if self.following:
            self.seen_end = self.lines.end
        return super().draw(width, height, focused)

    def go_to(self, index: int) -> None:
        self._wanted = None
        super().go_to(index)

    def move(self, rows: int) -> None:
        if self.following:
            self.cursor = self.bounds().stop - 1
        super().move(rows)

    def filter_by(self, text: str) -> None:
        super().filter_by(text)
        self.refilter()

    def refilter(self) -> None:
        position = self.position
        for task in (self._scan, self._seek):
            if task:
                task.cancel()
        self._scan = None
        self._anchor = None
        self._scanned = self.lines.start
        self._matches = array("q") if self.filters() else None
        self._wanted = position
        self.cursor = self._index_of(position)

    async def _scan_on(self) -> None:
        while (matches := self._matches) is not None:
            first = max(self._scanned, self.lines.start)
            if not (items := await self.lines.read(first, _SCAN_ITEMS)):
                self._scanned = self.lines.end
                return
            if self.following and len(matches) > 2 * self.capacity:
                del matches[: self.bounds().start]
            matches.extend(first + index for index, item in enumerate(items) if self.passes(item))
            self._scanned = first + len(items)
            if self._wanted is not None:
                self.cursor = self._index_of(self._wanted)
            self.ui.changed(self.area)
            await asyncio.sleep(0)

    async def _walk(self, after: int, step: int) -> AsyncIterator[list[tuple[int, T]]]:
        """Yields chunks of the lines beyond `after`, in the direction of `step`, up to where they end now."""
        lines, end = self.lines, self.lines.end
        while lines.start <= (position := max(after + 1, lines.start) if step > 0 else after - 1) < end:
            first = position if step > 0 else max(self.lines.start, position + 1 - _SCAN_ITEMS)
            items = await self.lines.read(first, _SCAN_ITEMS if step > 0 else position + 1 - first)
            if not items:
                return
            chunk = list(enumerate(items, first))[::step]
            yield chunk
            after = chunk[-1][0]
            await asyncio.sleep(0)

    def _find(self, what: str, wanted: Callable[[T], bool], step: int) -> None:
        async def seek(after: int, step: int) -> None:
            async for chunk in self._walk(after, step):
                found = next((at for at, item in chunk if wanted(item) and self.passes(item)), None)
                if found is not None:
                    self.go_to(self._index_of(found))
                    self.ui.changed(self.area)
                    return
            self.ui.say(f"No {what} {'below' if step > 0 else 'above'} this line.")

        if self._seek:
            self._seek.cancel()
        # From the end there is only one way to look.
        start = (self.lines.end, -1) if self.following else (self.position, step)
        self._seek = self.ui.start(seek(*start))

    def _find_match(self, step: int) -> None:
        if query := self._search:
            self._find(f"match for {query.text}", lambda item: query.matches(self.text_of(item)), step)

    async def _ask_search(self) -> None:
        def preview(text: str) -> None:
            self._search = parse_query(text)

        if await self.ui.ask(InlinePrompt("Search", "", preview)) is None:
            self._search = None
        self._find_match(1)

    def _hold(self) -> None:
        if self.following:
            self.go_to(self.bounds().stop)
        else:
            self.go_to_end()

    def _mark(self) -> None:
        if self.following:
            self._hold()
        self._anchor = self.cursor if self._anchor is None else None

    def go_to_end(self) -> None:
        super().go_to_end()
        self.following = self._anchor is None

    def _toggle_wrap(self) -> None:
        self.wraps = not self.wraps

    def _back(self) -> None:
        if self._anchor is not None:
            self._anchor = None
        elif self._search:
            self._search = None
        else:
            self.clear_filters()

    def clear_filters(self) -> None:
        self.filter_by("")

    def _marked(self) -> range:
        cursor = self.bounds().stop - 1 if self.following else self.cursor
        anchor = cursor if self._anchor is None else self._anchor
        return range(min(anchor, cursor), max(anchor, cursor) + 1)

    def is_marked(self, index: int) -> bool:
        return not self.following and index in self._marked()

    def selection(self) -> str | None:
        marked = self._marked()
        items = (self.lines.get(self._position_of(index)) for index in marked[:_MOST_SELECTED])
        lines = [self.text_of(item) for item in items if item is not None]
        if lines and len(lines) < len(marked):
            lines.append(f"({len(marked) - len(lines):,} more lines were left out: save the view to get all)")
        return "\n".join(lines) or None

    async def contents(self) -> AsyncIterator[str]:
        async for chunk in self._walk(-1, 1):
            kept = (self.text_of(item) for _, item in chunk if self.passes(item))
            yield "".join(sanitise(text, limit=None, multiline=True) + "\n" for text in kept)

    def actions(self) -> dict[str, Handler]:
        actions: dict[str, Handler] = {"filter": self.ask_filter}
        if self.bounds() and self.lines is self.recent:
            actions["hold"] = self._hold
        if self.bounds():
            actions |= {
                "search": self._ask_search,
                "next_error": lambda: self._find("error", self.is_error, 1),
                "previous_error": lambda: self._find("error", self.is_error, -1),
                "wrap": self._toggle_wrap,
                "mark": self._mark,
            }
        if self._search:
            actions["next_match"] = lambda: self._find_match(1)
            actions["previous_match"] = lambda: self._find_match(-1)
        if self._search or self.filters() or self._anchor is not None:
            actions["back"] = self._back
        return actions | super().actions()

    def status(self) -> Line:
        if not self.lines.end or self.lines is not self.recent:
            return []
        return [Span("FOLLOW", "ok")] if self.following else [Span("HELD", "warning bold")]

    def note(self) -> Line:
        parts: list[Line] = []
        total = self.lines.end - self.lines.start
        if self._anchor is not None:
            parts.append([Span(f"{len(self._marked()):,} marked", "accent")])
        if self._search:
            keys = f"{self.ui.key('next_match')}/{self.ui.key('previous_match')}"
            parts.append([Span(f"search {self._search.text}: {keys}", "accent")])
        if filters := self.filters():
            so_far = " so far" if self.lines.end - self._scanned > 10 * _SCAN_ITEMS else ""
            count = f"  {len(self.bounds()):,} of {total:,}{so_far}"
            parts.append([Span(" ".join(filters), "accent"), Span(count)])
        if self.lines is not self.recent:
            parts.append([Span(f"line {min(self.position + 1, total):,} of {total:,}", "muted")])
        elif not self.following and (new := self.lines.end - self.seen_end + self._missed):
            parts.append([Span(f"+{new:,} new, {self.ui.key('bottom')} to follow", "warning")])
        return joined(parts)

    def badge(self) -> Line:
        new = self.lines.end - self.seen_end
        return [Span(f"+{min(new, 999)}", "info")] if new > 0 and self.lines is self.recent else []

    def empty(self, width: int) -> list[Line]:
        if self.feed.problem:
            return explained(self.feed.problem, width)
        if not self.lines.end:
            return self.before_any_line(width)
        return self.say_empty(width, f"No line matches {' '.join(self.filters())}.", "Esc clears the filter.")

    @abstractmethod
    def before_any_line(self, width: int) -> list[Line]: ...
