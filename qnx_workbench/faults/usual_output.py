"""Tells a fault's effect on a program's output from what differs between its clean runs anyway."""

import difflib
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import reduce
from itertools import count
from operator import and_, or_

from qnx_workbench.model.text import sanitise

_NUMBER = re.compile(r"0x[0-9a-fA-F]+|\b(?=[a-f]*\d)[0-9a-f]{8,}\b|\d+(?:\.\d+)?")
_ALIKE = 0.6
_MAX_COMPARED = 200


def _shape(line: str) -> str:
    return _NUMBER.sub("#", line)


def _numbers_by_place(lines: Sequence[str]) -> dict[tuple[str, int], list[str]]:
    places = defaultdict(list)
    for line in lines:
        for index, number in enumerate(_NUMBER.findall(line)):
            places[_shape(line), index].append(number)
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
        self.varies = len(set(outputs)) > 1

    def difference(self, output: str) -> str | None:
        """Says how `output` differs from the clean runs', or returns None when it does not."""
        lines = output.splitlines()
        masked = list(map(self._mask, lines))
        extra = Counter(masked) - self._always
        for line, key in zip(lines, masked, strict=True):
            if key in extra and not self._resembles_occasional_line(key):
                return f"it printed: {sanitise(line, limit=200)}"
        if missing := self._always - Counter(masked):
            return f"it did not print: {sanitise(next(iter(missing)), limit=200)}"
        return "it printed its lines in another order" if self._ordered and masked != self._first else None

    def _mask(self, line: str) -> str:
        shape, indexes = _shape(line), count()
        return _NUMBER.sub(lambda found: "#" if (shape, next(indexes)) in self._varying else found[0], line)

    def _resembles_occasional_line(self, line: str) -> bool:
        candidates = [seen[:200] for seen in list(self._sometimes)[:_MAX_COMPARED]]
        return line in self._sometimes or bool(difflib.get_close_matches(line[:200], candidates, 1, _ALIKE))
