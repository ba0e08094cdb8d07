"""Reads saved slog2info output of any length."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache, partial

from qnx_workbench.logs.saved_text import UNWRAPPERS, SavedText, Unwrap
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.logs import LogEntry
from qnx_workbench.platforms.qnx.pidin.columns import read_header
from qnx_workbench.platforms.qnx.pidin.commands import PROMPT
from qnx_workbench.platforms.slog2.parsing import NUMBERS, STAMPED, Layout, to_entry

_SAMPLED_LINES = 200
_AMBIGUOUS_WHEN_SQUEEZED = ("code severity", "tid code")
_SET_WITH_PID = re.compile(r"\.\d+$")
_NOT_A_MESSAGE = re.compile(
    r"\s*(?:```|~~~|--$|=~=~=|Script (?:done|started) |Connection to \S+ closed|login:|logout$|\^C$"
    r"|</(?:pre|code)>|Process \d+ \(.*\) (?:terminated|exited) )"
)
_layout = cache(Layout)


@dataclass(frozen=True)
class Dialect:
    """How one file's entries are written."""

    layout: Layout
    unwrap: Unwrap
    indent: str
    has_years: bool


def find_dialect(text: str) -> Dialect | None:
    """Works out how the entries in `text` are written. Returns None if it holds no slog2info output."""
    stamped: list[str] = []
    chosen = UNWRAPPERS[0]
    for unwrap in UNWRAPPERS:
        if len(lines := STAMPED.findall(unwrap(text))) > len(stamped):
            stamped, chosen = lines, unwrap
        if len(stamped) * 2 > text.count("\n"):
            break
    sampled = stamped[:: len(stamped) // _SAMPLED_LINES + 1]
    if sampled and all("\t" in line and not _layout("code", squeezed=True).match(line) for line in sampled):
        # Tabs that stand for padding, or else one between each two words.
        chosen = partial(str.expandtabs, tabsize=8 if "\t\t" in sampled[0] or "\t " in sampled[0] else 1)
        sampled = list(map(chosen, sampled))
    squeezed = not any("   " in line.strip() for line in sampled)
    # The two forms of time come from two commands, whose other flags may differ too.
    dated = [line for line in sampled if line.lstrip()[0].isdigit()]
    undated = [line for line in sampled if not line.lstrip()[0].isdigit()]
    columns = _find_columns(dated, squeezed) | _find_columns(undated, squeezed)
    layout = Layout(
        *(numbers for numbers in NUMBERS if numbers in columns or numbers == "code"), squeezed=squeezed
    )
    headings = [found for found in map(layout.match, sampled) if found]
    # Other logs begin their lines with a time, too.
    if sum(bool(_SET_WITH_PID.search(found[2])) for found in headings) * 2 <= len(sampled):
        return None
    if (
        squeezed
        and columns.intersection(_AMBIGUOUS_WHEN_SQUEEZED)
        and all(found[5] != "0" for found in headings)
    ):
        message = "its blanks were squeezed, so its numbers could be thread and code, or code and severity."
        raise WorkbenchError(
            "unrecognised_file", message, "Save it again as plain text, or with `slog2info -f -s -t`."
        )
    first = headings[0].string
    return Dialect(layout, chosen, first[: len(first) - len(first.lstrip())], has_years=not undated)


def _find_columns(lines: list[str], squeezed: bool) -> set[str]:
    """Returns the keys of NUMBERS that fit many lines. A few may fit only by a number in their message."""
    counts = Counter(
        next((numbers for numbers in NUMBERS if _layout(numbers, squeezed=squeezed).match(line)), "")
        for line in lines
    )
    del counts[""]
    shortest = [numbers for numbers in NUMBERS if numbers in counts][-1:]
    many = max(5, counts.total() // (2 if squeezed else 10))
    return {
        *shortest,
        *(numbers for numbers, count in counts.items() if count >= many or numbers.endswith("name")),
    }


class SavedLog:
    """The entries of a saved log, by cursor. Only an offset for each block of it is held in memory."""

    def __init__(self, text: SavedText, dialect: Dialect) -> None:
        self._text = text
        self._dialect = dialect
        self._offsets = [0]
        self._firsts = [0]
        """For each offset, how many entries begin before it."""
        self._cached_block = lru_cache(maxsize=8)(self._parse_block)

    @property
    def length(self) -> int:
        """The number of entries that have been indexed so far."""
        return self._firsts[-1]

    @property
    def is_indexed(self) -> bool:
        return self._offsets[-1] >= self._text.size

    def index_block(self) -> None:
        lines, end = self._lines(self._offsets[-1])
        self._offsets.append(end)
        self._firsts.append(self.length + self._dialect.layout.count(lines))

    def read(self, cursor: int, limit: int) -> list[LogEntry]:
        entries: list[LogEntry] = []
        block = bisect_right(self._firsts, cursor) - 1
        while len(entries) < limit and block + 1 < len(self._firsts):
            if self._firsts[block + 1] > self._firsts[block]:
                entries += self._cached_block(self._offsets[block])[0][max(0, cursor - self._firsts[block]) :]
            block += 1
        return entries[:limit]

    def __iter__(self) -> Iterator[LogEntry]:
        offset = 0
        while offset < self._text.size:
            entries, offset = self._parse_block(offset)
            yield from entries

    def _lines(self, offset: int) -> tuple[list[str], int]:
        text, end = self._text.read_block(offset)
        lines = self._dialect.unwrap(text).split("\n")
        return [line.removeprefix(self._dialect.indent).rstrip() for line in lines], end

    def _parse_block(self, offset: int) -> tuple[list[LogEntry], int]:
        """Returns the entries that begin in a block, and its end. The last may go on in the next block."""
        layout = self._dialect.layout
        lines, end = self._lines(offset)
        following = self._lines(end)[0] if end < self._text.size else []
        spill = next((at for at, line in enumerate(following) if layout.match(line)), None)
        records = layout.split(lines + following[:spill])
        for index, record in enumerate(records):
            if "\n" in record[-1]:
                last = spill is None and index == len(records) - 1
                records[index] = (*record[:-1], _cut_at_noise(record[-1], ends_the_log=last))
        return list(map(to_entry, records)), end


def _cut_at_noise(message: str, *, ends_the_log: bool) -> str:
    """Cuts a message at a prompt or other foreign line and, at the end of the log, at a blank line."""
    lines = message.split("\n")
    for index, line in enumerate(lines[1:], 1):
        if PROMPT.match(line) or _NOT_A_MESSAGE.match(line) or read_header(line):
            lines, ends_the_log = lines[:index], True
            break
    text = "\n".join(lines)
    return text.partition("\n\n")[0] if ends_the_log else text
