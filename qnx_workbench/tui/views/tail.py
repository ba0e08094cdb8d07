"""A view of a stream's lines: follow and hold, filter, search, next error, ranges."""

import asyncio
from abc import abstractmethod
from array import array
from bisect import bisect_left
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from typing import ClassVar, Generic, TypeVar

from textual.content import Content

from qnx_workbench.model.streams import Batch, StreamKind
from qnx_workbench.model.text import MAX_LINE_CHARACTERS, sanitise
from qnx_workbench.tui.keys import HOLD, Section
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.text.content import BLANK, Lines, joined, styled, wrap
from qnx_workbench.tui.text.query import Query, parse_query
from qnx_workbench.tui.text.words import explained
from qnx_workbench.tui.views.feed import Feed
from qnx_workbench.tui.views.rows import RowsView, empty_state
from qnx_workbench.tui.views.scrollback import PagedLines, RecentLines
from qnx_workbench.tui.widgets.bars import PromptBar

LINES = Section("Log and output", shares_with=("Log", "Output", "Faults"))
S = TypeVar("S")
T = TypeVar("T")
# Between two chunks, keys and agents get their turn.
_SCAN_ITEMS = 1000
_MOST_SELECTED = 2000
_MOST_WRAPPED_LINES = 40
_MOST_IN_BADGE = 999


class TailView(RowsView, Generic[S, T]):
    """Shows a stream of `S` as lines of `T`."""

    BINDINGS: ClassVar = [
        HOLD,
        LINES.key("search", "ctrl+f", "Search", "Search, keeping the lines around"),
        LINES.key("next_match", "n", "", "Next match"),
        LINES.key("previous_match", "N", "", "Previous match"),
        LINES.key("next_error", "e", "Error", "Next error"),
        LINES.key("previous_error", "E", "", "Previous error"),
        LINES.key("wrap", "w", "", "Wrap long lines, or cut them"),
        LINES.key("mark", "V", "", "Start or drop a range of lines, to copy or to attach"),
    ]
    can_filter = True
    follows = True
    capacity = 100_000
    wraps = False
    wrap_indent = 2
    kind: StreamKind[S]

    def __init__(self, ui: ScreenState, panel: str = "output") -> None:
        super().__init__(ui)
        self.feed = Feed(ui, self.kind, panel, self.take)
        self._search: Query | None = None
        self._scan: asyncio.Task[None] | None = None
        self._seek: asyncio.Task[None] | None = None
        self._scanned = 0
        self._range_start: int | None = None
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
    def line_of(self, item: T, width: int) -> Content: ...

    @abstractmethod
    def is_error(self, item: T) -> bool: ...

    def lines_under(self, item: T, width: int) -> Lines:
        """Returns what must be seen of an item, and does not fit in its line."""
        return []

    def filters(self) -> list[str]:
        """Returns the filters in force, in words."""
        return [f"/{self.filter.text}"] if self.filter else []

    def passes(self, item: T) -> bool:
        return self.filter is None or self.filter.matches(self.text_of(item))

    def reset(self) -> None:
        self.recent: RecentLines[T] = RecentLines(self.capacity)
        self.lines: RecentLines[T] | PagedLines[T] = self.recent
        self.cursor, self.following = 0, True
        self.seen_end = 0
        self._missed = 0
        self._matches: array[int] | None = None
        self.refilter()

    def catch_up(self) -> None:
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
        self.recent.trim(self.recent.end if self.following else self.at - _SCAN_ITEMS)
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
    def at(self) -> int:
        """The position in the stream of the line under the cursor."""
        return self._position_of(self.bounds().stop - 1 if self.following else self.cursor)

    @property
    def current(self) -> T | None:
        return self.lines.get(self.at)

    def row(self, index: int, width: int) -> Lines:
        item = self.lines.get(self._position_of(index))
        if item is None:
            return [styled("…", "$muted")]
        line = self.line_of(item, width)[: 2 * MAX_LINE_CHARACTERS]
        if (query := self._search or self.filter) and not query.inverted:
            line = line.highlight_regex(query.pattern, style="$warning bold reverse")
        lines = wrap(line, width, self.wrap_indent, most=_MOST_WRAPPED_LINES) if self.wraps else [line]
        return lines + self.lines_under(item, width)

    def draw(self, width: int, height: int) -> Lines:
        if self.following:
            self.seen_end = self.lines.end
        return super().draw(width, height)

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
        position = self.at
        for task in (self._scan, self._seek):
            if task:
                task.cancel()
        self._scan = None
        self._range_start = None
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
            self.changed()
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
                    return
            self.ui.say(f"No {what} {'below' if step > 0 else 'above'} this line.")

        if self._seek:
            self._seek.cancel()
        # From the end there is only one way to look.
        start = (self.lines.end, -1) if self.following else (self.at, step)
        self._seek = self.ui.start(seek(*start))

    def _find_match(self, step: int) -> None:
        if query := self._search:
            self._find(f"match for {query.text}", lambda item: query.matches(self.text_of(item)), step)

    async def _ask_search(self) -> None:
        def preview(text: str) -> None:
            self._search = parse_query(text)
            self.changed()

        if await self.ui.ask_in_footer(PromptBar("Search", "", preview)) is None:
            self._search = None
        self._find_match(1)

    def action_hold(self) -> None:
        if self.following:
            self.go_to(self.bounds().stop)
        else:
            self.action_bottom()

    def action_mark(self) -> None:
        if self.following:
            self.action_hold()
        self._range_start = self.cursor if self._range_start is None else None

    def action_bottom(self) -> None:
        super().action_bottom()
        self.following = self._range_start is None

    def action_wrap(self) -> None:
        self.wraps = not self.wraps

    def undo(self) -> None:
        if self._range_start is not None:
            self._range_start = None
        elif self._search:
            self._search = None
        else:
            self.clear_filters()

    def clear_filters(self) -> None:
        self.filter_by("")

    def _marked(self) -> range:
        cursor = self.bounds().stop - 1 if self.following else self.cursor
        anchor = cursor if self._range_start is None else self._range_start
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

    def action_search(self) -> None:
        self.ui.start(self._ask_search())

    def action_next_match(self) -> None:
        self._find_match(1)

    def action_previous_match(self) -> None:
        self._find_match(-1)

    def action_next_error(self) -> None:
        self._find("error", self.is_error, 1)

    def action_previous_error(self) -> None:
        self._find("error", self.is_error, -1)

    def can_undo(self) -> bool:
        return bool(self._search or self.filters()) or self._range_start is not None

    def conditions(self) -> Mapping[str, object]:
        has_lines = self.has_contents()
        return {
            **dict.fromkeys(("search", "next_error", "previous_error", "wrap", "mark"), has_lines),
            **dict.fromkeys(("next_match", "previous_match"), self._search is not None),
            "hold": has_lines and self.lines is self.recent,
        }

    def status(self) -> Content:
        if not self.lines.end or self.lines is not self.recent:
            return BLANK
        return styled("FOLLOW", "$success") if self.following else styled("HELD", "$warning bold")

    def note(self) -> Content:
        parts: list[Content] = []
        total = self.lines.end - self.lines.start
        if self._range_start is not None:
            parts.append(styled(f"{len(self._marked()):,} marked", "$accent"))
        if self._search:
            keys = f"{self.ui.key('next_match')}/{self.ui.key('previous_match')}"
            parts.append(styled(f"search {self._search.text}: {keys}", "$accent"))
        if filters := self.filters():
            so_far = " so far" if self.lines.end - self._scanned > 10 * _SCAN_ITEMS else ""
            count = f"  {len(self.bounds()):,} of {total:,}{so_far}"
            parts.append(styled(" ".join(filters), "$accent") + styled(count))
        if self.lines is not self.recent:
            parts.append(styled(f"line {min(self.at + 1, total):,} of {total:,}", "$muted"))
        elif not self.following and (new := self.lines.end - self.seen_end + self._missed):
            parts.append(styled(f"+{new:,} new, {self.ui.key('bottom')} to follow", "$warning"))
        return joined(parts)

    def is_news(self, item: T) -> bool:
        """Whether the line counts in the mark on its tab."""
        return True

    def badge(self) -> Content:
        unseen = range(self.seen_end, self.lines.end)[-_MOST_IN_BADGE:] if self.lines is self.recent else ()
        new = sum(item is None or self.is_news(item) for item in map(self.recent.get, unseen))
        return styled(f"+{new}" if new else "", "$info")

    def empty(self, width: int) -> Lines:
        if self.feed.problem:
            return explained(self.feed.problem, width)
        if not self.lines.end:
            return self.before_any_line(width)
        return empty_state(width, f"No line matches {' '.join(self.filters())}.", "Esc clears the filter.")

    @abstractmethod
    def before_any_line(self, width: int) -> Lines: ...
