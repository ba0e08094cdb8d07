"""Finds secrets in text, whole or cut short, in a time that hardly depends on how many there are.

The runner, gdb and the compilers' readers cut text before it can be masked. So the start of a secret counts
where it runs into a cut, and so does its end where it follows one.
"""

import bisect
import itertools
import re
from collections import defaultdict
from collections.abc import Collection, Iterator

MIN_PIECE = 4
"""The least of a secret that counts beside a cut. Less would match ordinary text."""
MIN_PIECE_BY_UNMARKED_CUT = 10
"""The least that counts beside a quote or the like, where a cut is only possible."""
MIN_MIDDLE_PIECE = 6
_WINDOW = 16_384

TextRange = tuple[int, int]

# Each matches where a piece stops. Its group is a marked cut, with the character that the cut may have split.
_CUT_AFTER = re.compile(r"""(?=(\ufffd*["'`]?(?:…|\.\.\.|\n?\[\.\.\.)|", '.{1,4}' <repeats)|["'`\n])""")
# The same for the text before a piece, which is searched backwards.
_CUT_BEFORE = re.compile(r"""(?=(\ufffd*(?:["'`]?\s?(?:…|\]?\.\.\.)|" ,>semit))|["'`\s])""")


class SecretSearch:
    def __init__(self, forms: Collection[str]) -> None:
        self._starts = StartSearch(forms, _CUT_AFTER)
        self._ends = StartSearch([form[::-1] for form in forms], _CUT_BEFORE)
        self._all = "\0".join(forms)

    def find(self, text: str, *, cut_at_edges: bool) -> list[TextRange]:
        """Returns ranges, which may overlap. `cut_at_edges` says that `text` may be part of a longer one."""
        if cut_at_edges and len(core := text.strip("\ufffd")) >= MIN_MIDDLE_PIECE and core in self._all:
            return [(0, len(text))]
        backwards = self._ends.find(text[::-1], cut_at_end=cut_at_edges)
        ends = [(len(text) - end, len(text) - start) for start, end in backwards]
        return [*self._starts.find(text, cut_at_end=cut_at_edges), *ends]


class StartSearch:
    """Finds whole forms and, given a pattern of cuts, the starts of forms that run into one."""

    def __init__(self, forms: Collection[str], cuts: re.Pattern[str] | None = None) -> None:
        self._forms = {form for form in forms if len(form) >= MIN_PIECE}
        self._sorted = sorted(self._forms)
        self._cuts = cuts
        lengths = defaultdict(set)
        for form in self._forms:
            lengths[form[:MIN_PIECE]].add(len(form))
        self._lengths = {opening: sorted(found, reverse=True) for opening, found in lengths.items()}
        self._openings = _pattern_for(lengths)

    def find(self, text: str, *, cut_at_end: bool = False) -> Iterator[TextRange]:
        covered = 0
        for start in self._possible_starts(text):
            lengths = self._lengths.get(text[start : start + MIN_PIECE])
            if not lengths or start + lengths[0] <= covered:
                continue
            candidate = text[start : start + lengths[0]]
            whole = next((length for length in lengths if candidate[:length] in self._forms), 0)
            end = start + min(whole, len(candidate))
            if self._cuts and whole < lengths[0]:
                end = max(end, self._last_cut(text, start, candidate, self._cuts, cut_at_end))
            if end > max(start, covered):
                covered = end
                yield start, end

    def _possible_starts(self, text: str) -> Iterator[int]:
        """Yields where a form may start. It searches in windows, since no other thread runs in a search."""
        for window in range(0, len(text), _WINDOW):
            for opening in self._openings.finditer(text, window, window + _WINDOW + MIN_PIECE - 1):
                yield opening.start()

    def _last_cut(
        self, text: str, start: int, candidate: str, cuts: re.Pattern[str], cut_at_end: bool
    ) -> int:
        """Returns the furthest cut up to which the text from `start` is the start of a form, or else 0."""
        longest = MIN_PIECE + bisect.bisect_left(
            range(MIN_PIECE + 1, len(candidate) + 1), True, key=lambda n: not self._is_start(candidate[:n])
        )
        if cut_at_end and not text[start + longest : start + longest + MIN_PIECE].strip("\ufffd"):
            return start + longest
        # The mark of a cut can itself look like more of the secret, by a quote and three dots at most.
        for length in range(longest, max(MIN_PIECE, longest - 4) - 1, -1):
            cut = cuts.match(text, start + length)
            if cut and (cut[1] or length >= MIN_PIECE_BY_UNMARKED_CUT):
                return start + length
        return 0

    def _is_start(self, piece: str) -> bool:
        index = bisect.bisect_left(self._sorted, piece)
        return index < len(self._sorted) and self._sorted[index].startswith(piece)


def _pattern_for(openings: Collection[str]) -> re.Pattern[str]:
    """Returns a pattern that matches at each opening, and a few other places: one branch a first letter."""
    branches = []
    for first, alike in itertools.groupby(sorted(openings), lambda opening: opening[0]):
        _, *places = (f"[{re.escape(''.join(set(place)))}]" for place in zip(*alike, strict=True))
        branches.append(f"{re.escape(first)}(?={''.join(places)})")
    return re.compile("|".join(branches) or "(?!)")
