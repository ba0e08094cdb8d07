"""Tells a fault's effect on a program's output from what differs between its clean runs anyway."""

import difflib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import count
from operator import and_, or_

_NUMBER = re.compile(r"0x[0-9a-fA-F]+|\b(?=[a-f]*\d)[0-9a-f]{8,}\b|(?:(?<![\w.])-)?\d+(?:\.\d+)?")
# Clean runs follow each other so quickly that these may not have changed between them.
_TIME = re.compile(
    r"\b\d{4}-\d\d-\d\d|\b\d\d?:\d\d:\d\d(?:[.,]\d+)?|\b[12]\d{9}(?:\d{3})?\b(?:\.\d+)?"
    r"|\b(?i:took|elapsed|after|in|for|time|uptime|duration)\W{1,3}[\d.]+ ?(?:[mnuµ]?s|secs?|seconds?)\b"
)
_COUNTED = (
    r"(?i:errors|failures|failed|retries|retry|attempts?|tries|timeouts|dropped|discarded|skipped|rejected"
    r"|lost|bad|damaged|re-?(?:syncs|sends|opens|connects)|reads|writes|polls|calls)"
)
# A count of trouble or of attempts is the program's report, and no reading.
_COUNT = re.compile(rf"(?<![\w.])\d+ {_COUNTED}\b|{_COUNTED}\W{{1,3}}\d+(?![\w]|\.\d)")
_NOISE = re.compile(f"{_TIME.pattern}|{_COUNT.pattern}")
_REPORT = re.compile(
    r"\b(err|fail|fault|cannot|can't|could ?n|unable|invalid|denied|refus|unexpected|missing|bad\b|warn"
    r"|retr[iy]|again|attempt|timed? ?out|drop|discard|skip|ignor|reject|lost|re-?open|re-?connect"
    r"|re-?sync|interrupt|short|partial|incomplete|truncat|stale|disconnect|hang ?up|hung|unplug|gone\b|eof\b"
    r"|end of|corrupt|damag|mismatch|silen|waiting|unavailable|busy\b|giving up|not? \w"
    r"|re-?sen[dt]|(reads|writes|polls|calls)\b)",
    re.IGNORECASE,
)
_ALIKE = 0.6
_MAX_COMPARED = 200


def _without_noise(line: str) -> str:
    return _NOISE.sub(lambda found: _NUMBER.sub("#", found[0]), line)


def shape_of(line: str) -> str:
    return _NUMBER.sub("#", _without_noise(line))


def is_report(line: str) -> bool:
    """Whether a line has words of trouble, as that of a program that handles a fault may."""
    return bool(_REPORT.search(line[:500].replace("_", " ")))


def _numbers_by_place(lines: Iterable[str]) -> dict[tuple[str, int], list[str]]:
    places = defaultdict(list)
    for line in lines:
        shape = shape_of(line)
        for index, number in enumerate(_NUMBER.findall(_without_noise(line))):
            places[shape, index].append(number)
    return {place: sorted(numbers) for place, numbers in places.items()}


class UsualOutput:
    """What a program's clean runs print, apart from the numbers and lines that vary between them."""

    def __init__(self, outputs: Sequence[str]) -> None:
        runs = [output.splitlines() for output in outputs]
        numbers = [_numbers_by_place(lines) for lines in runs]
        places = {place for found in numbers for place in found}
        self._varying = {
            place for place in places if any(run.get(place) != numbers[0].get(place) for run in numbers)
        }
        masked = [list(map(self._mask, lines)) for lines in runs]
        self._first = masked[0]
        self._ordered = all(lines == masked[0] for lines in masked)
        self._always = reduce(and_, map(Counter, masked))
        self._sometimes = reduce(or_, map(Counter, masked)) - self._always
        self._counts = {found[0] for output in outputs for found in _COUNT.finditer(output)}
        self._kinds = {shape_of(line) for lines in runs for line in lines}
        self.shapes = reduce(and_, (Counter(map(shape_of, lines)) for lines in runs))
        """How often every clean run prints each line, whatever its numbers."""

    @property
    def not_compared(self) -> list[str]:
        """The lines that differ between the clean runs, with # for each number."""
        return sorted({shape for shape, _ in self._varying} | set(map(shape_of, self._sometimes)))

    def extra(self, output: str, references: Sequence[str] = ()) -> list[str]:
        """Returns the lines that neither the clean runs nor the `references` print, or not as often."""
        printed = (Counter(map(self._mask, reference.splitlines())) for reference in references)
        left, found = reduce(or_, printed, self._always.copy()), list[str]()
        for line in output.splitlines():
            left[key := self._mask(line)] -= 1
            if left[key] < 0 and len(found) < _MAX_COMPARED and not self._resembles_occasional_line(key):
                found.append(line)
        return found

    def is_new(self, line: str) -> bool:
        """Whether no clean run prints such a line, with any numbers."""
        return shape_of(line) not in self._kinds

    def changed_counts(self, output: str) -> list[str]:
        """Returns each count of trouble, such as `2 dropped`, that has risen from 0 or 1 in the clean runs.

        A larger number there is more likely a setting, or a count of calls.
        """
        small = {shape_of(text) for text in self._counts if int(re.sub(r"\D", "", text)[:9]) <= 1}
        counts = (found[0] for found in _COUNT.finditer(output) if found[0] not in self._counts)
        return [text for text in counts if shape_of(text) in small]

    def missing(self, output: str, references: Sequence[str] = ()) -> Counter[str]:
        """Counts the lines that the clean runs and all `references` print and `output` lacks, by shape."""
        printed = (Counter(map(shape_of, reference.splitlines())) for reference in references)
        return reduce(and_, printed, self.shapes) - Counter(map(shape_of, output.splitlines()))

    def is_reordered(self, output: str) -> bool:
        masked = list(map(self._mask, output.splitlines()))
        return self._ordered and masked != self._first and Counter(masked) == self._always

    def _mask(self, line: str) -> str:
        shape, indexes = shape_of(line), count()
        return _NUMBER.sub(
            lambda found: "#" if (shape, next(indexes)) in self._varying else found[0], _without_noise(line)
        )

    def _resembles_occasional_line(self, line: str) -> bool:
        candidates = [seen[:200] for seen in list(self._sometimes)[:_MAX_COMPARED]]
        return line in self._sometimes or bool(difflib.get_close_matches(line[:200], candidates, 1, _ALIKE))


def has_only_known_numbers(line: str, outputs: Iterable[str]) -> bool:
    """Whether each of a line's numbers stands at the same place in some line of `outputs`."""
    known = _numbers_by_place(other for output in outputs for other in output.splitlines())
    numbers = _numbers_by_place([line])
    return bool(numbers) and all(number in known.get(place, ()) for place, (number,) in numbers.items())
