"""A saved slog2info output of any length. Only an offset for each block of it is held in memory."""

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

_VOTERS = 200
_AMBIGUOUS_WHEN_SQUEEZED = ("code severity", "tid code")
_SET_WITH_PID = re.compile(r"\.\d+$")
_NOT_A_MESSAGE = re.compile(
    r"\s*(?:```|~~~|--$|=~=~=|Script (?:done|started) |Connection to \S+ closed|login:|logout$|\^C$"
    r"|</(?:pre|code)>|Process \d+ \(.*\) (?:terminated|exited) )"
)


@dataclass(frozen=True)
class Dialect:
    """How one file's entries are written."""

    layout: Layout
    unwrap: Unwrap
    indent: str
    has_years: bool


def find_dialect(text: str) -> Dialect | None:
    """None if `text` holds no slog2info output."""
    stamped: list[str] = []
    chosen = UNWRAPPERS[0]
    for unwrap in UNWRAPPERS:
        if len(lines := STAMPED.findall(unwrap(text))) > len(stamped):
            stamped, chosen = lines, unwrap
        if len(stamped) * 2 > text.count("\n"):
            break
    voters = stamped[:: len(stamped) // _VOTERS + 1]
    if voters and all("\t" in line and not _layout("code", True).match(line) for line in voters):
        # Tabs that stand for padding, or else one between each two words.
        chosen = partial(str.expandtabs, tabsize=8 if "\t\t" in voters[0] or "\t " in voters[0] else 1)
        voters = list(map(chosen, voters))
    squeezed = not any("   " in line.strip() for line in voters)
    # The two forms of time come from two commands, whose other flags may differ too.
    dated = [line for line in voters if line.lstrip()[0].isdigit()]
    undated = [line for line in voters if not line.lstrip()[0].isdigit()]
    winners = _vote(dated, squeezed) | _vote(undated, squeezed)
    layout = Layout(
        *(numbers for numbers in NUMBERS if numbers in winners or numbers == "code"), squeezed=squeezed
    )
    headings = [found for found in map(layout.match, voters) if found]
    # Other logs begin their lines with a time, too.
    if sum(bool(_SET_WITH_PID.search(found[2])) for found in headings) * 2 <= len(voters):
        return None
    if (
        squeezed
        and winners.intersection(_AMBIGUOUS_WHEN_SQUEEZED)
        and all(found[5] != "0" for found in headings)
    ):
        message = "its blanks were squeezed, so its numbers could be thread and code, or code and severity."
        raise WorkbenchError(
            "unrecognised_file", message, "Save it again as plain text, or with `slog2info -f -s -t`."
        )
    first = headings[0].string
    return Dialect(layout, chosen, first[: len(first) - len(first.lstrip())], has_years=not undated)


@cache
def _layout(numbers: str, squeezed: bool) -> Layout:
    return Layout(numbers, squeezed=squeezed)


def _vote(lines: list[str], squeezed: bool) -> set[str]:
    """A message may begin with a number, so a column is real only if many lines have it."""
    votes = Counter(
        next((numbers for numbers in NUMBERS if _layout(numbers, squeezed).match(line)), "") for line in lines
    )
    del votes[""]
    poorest = [numbers for numbers in NUMBERS if numbers in votes][-1:]
    many = max(5, votes.total() // (2 if squeezed else 10))
    return {
        *poorest,
        *(numbers for numbers, count in votes.items() if count >= many or numbers.endswith("name")),
    }


class SavedLog:
    def __init__(self, text: SavedText, dialect: Dialect) -> None:
        self._text = text
        self._dialect = dialect
        self._offsets = [0]
        self._firsts = [0]
        """For each offset, how many entries begin before it."""
        self._cached_block = lru_cache(maxsize=8)(self._parse_block)

    @property
    def length(self) -> int:
        """The entries indexed so far."""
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
        """The entries that begin in the block. The last may go on in the next."""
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
    """A prompt and what follows it are no part of a message, nor is a paragraph after the last entry."""
    lines = message.split("\n")
    for index, line in enumerate(lines[1:], 1):
        if PROMPT.match(line) or _NOT_A_MESSAGE.match(line) or read_header(line):
            lines, ends_the_log = lines[:index], True
            break
    text = "\n".join(lines)
    return text.partition("\n\n")[0] if ends_the_log else text
