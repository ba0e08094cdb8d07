"""Compares kept sources and outputs, line by line, within a time and a size. Everything here blocks."""

import codecs
import difflib
import itertools
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from qnx_workbench.builds.project.files import CODE_SUFFIXES, is_library
from qnx_workbench.model.attempts import Attempt
from qnx_workbench.model.changes import Comparison, Diff, FileDiff, alike_at_ends
from qnx_workbench.model.runs import STREAM_NAMES
from qnx_workbench.model.text import without_colours
from qnx_workbench.session.changes.store import UNSHOWN, SourceStore, Version
from qnx_workbench.session.changes.store_file import NotKept
from qnx_workbench.session.secrets.in_sources import SourceMask, is_a_secret_file

CONTEXT_LINES = 3
MAX_LINE_CHARACTERS = 1000
MAX_MATCHING_S = 1
"""Past this, what has not been matched yet counts as replaced. The diff is then longer, and still true."""
NOT_TEXT = "not text, or too large"
_WITHHELD = "not shown, as it may hold secrets"
EXACT = "digest"
"""Beside a kept output's masked streams: the digest of the streams as they were."""
_PRIVATE_KEY = b"PRIVATE KEY-----"

Versions = Mapping[str, tuple[Version | None, Version | None]]
"""For each file that differs, what it was and what it is. None says that it is not there."""


@dataclass(frozen=True)
class DiffSize:
    files: int
    lines: int
    characters: int


FOR_EVENTS = DiffSize(50, 600, 32_000)
FOR_READING = DiffSize(500, 5000, 500_000)


class _PlacesUntil(dict[str, list[int]]):
    """Where each line is in the new text. Past the deadline it finds none, which ends a search at once."""

    def __init__(self, deadline: float, places: Mapping[str, list[int]]) -> None:
        super().__init__(places)
        self._deadline = deadline

    def get(self, line: str, default: Any = None) -> Any:
        return default if time.monotonic() > self._deadline else super().get(line, default)


class _Matcher(difflib.SequenceMatcher[str]):
    """Matches only between the first and the last difference, and gives up at a deadline.

    difflib's time grows with the square of the length.
    """

    def __init__(self, old: list[str], new: list[str], deadline: float) -> None:
        self._alike = start, end = alike_at_ends(old, new)
        super().__init__(None, old[start : len(old) - end], new[start : len(new) - end])
        self.b2j = _PlacesUntil(deadline, self.b2j)  # type: ignore[has-type]

    def get_matching_blocks(self) -> list[difflib.Match]:
        """Returns the blocks by their places in the whole texts."""
        start, end = self._alike
        *inner, last = (
            difflib.Match(a + start, b + start, size) for a, b, size in super().get_matching_blocks()
        )
        return [
            difflib.Match(0, 0, start),
            *inner,
            last._replace(size=end),
            difflib.Match(last.a + end, last.b + end, 0),
        ]


class Differ:
    """Makes diffs that share the time for matching. `secrets.found` then has the secrets that they masked."""

    def __init__(self, store: SourceStore, size: DiffSize = FOR_EVENTS) -> None:
        self.secrets = SourceMask()
        self._store = store
        self._size = size
        self._with_private_keys: set[str] = set()
        self._matching_left_s: float = MAX_MATCHING_S

    def of_snapshots(self, before: Mapping[str, int], after: Mapping[str, int]) -> Diff:
        """Compares the scopes that both have, and names those that only one has."""
        versions: dict[str, tuple[Version | None, Version | None]] = {}
        unshown: dict[str, tuple[Version | None, Version | None]] = {}
        try:
            for scope in before.keys() & after.keys():
                differences = self._store.differences(before[scope], after[scope])
                (unshown if scope.startswith(UNSHOWN) else versions).update(differences)
            diff = self.of_versions(without_twins(versions))
        except NotKept as reason:
            return Diff(problem=str(reason))
        # A library that comes or goes is nearly always a build's doing.
        unshown = {
            path: pair for path, pair in without_twins(unshown).items() if all(pair) or not is_library(path)
        }
        unmatched = [
            FileDiff(
                path=self._store.name_of(path),
                note=f"{'changed' if old and new else 'new' if new else 'deleted'}, not shown",
            )
            for path, (old, new) in sorted(unshown.items())[: self._size.files]
        ]
        unmatched += [
            FileDiff(path=scope, note="now used too" if scope in after else "no longer used")
            for scope in sorted(before.keys() ^ after.keys())
            if not scope.startswith(UNSHOWN)
        ]
        # A program that was built elsewhere is among its own sources, to show a change that they do not.
        has_text = any(file.note != NOT_TEXT for file in diff.files)
        files = [
            file for file in diff.files if not (has_text and file.path in after and file.note == NOT_TEXT)
        ]
        return replace(diff, files=(*files, *unmatched))

    def of_versions(self, versions: Versions) -> Diff:
        paths = sorted(versions, key=lambda path: (not path.endswith(CODE_SUFFIXES), path))
        files = [self._of_file(path, *versions[path]) for path in paths[: self._size.files]]
        return Diff(self._fitted_and_masked(files), len(paths) - len(files))

    def of_attempts(self, before: Attempt, after: Attempt) -> Comparison:
        lacking = next((attempt for attempt in (before, after) if not attempt.snapshots), None)
        sources = (
            Diff(problem=f"{lacking.name} has no kept sources")
            if lacking
            else self.of_snapshots(before.snapshots, after.snapshots)
        )
        try:
            old, new = map(self._output_of, (before, after))
        except NotKept as reason:
            return Comparison(sources=sources, output=Diff(problem=str(reason)))
        streams = [
            self._of_lines(name, old[name].splitlines(), new[name].splitlines()) for name in STREAM_NAMES
        ]
        output = self._fitted_and_masked([stream for stream in streams if stream.hunks])
        if not output and old.get(EXACT) != new.get(EXACT):
            output = (
                FileDiff(path="output", note="differs only in masked secrets, colours or line endings"),
            )
        return Comparison(sources=sources, output=Diff(output))

    def _output_of(self, attempt: Attempt) -> dict[str, str]:
        if not attempt.run_id or attempt.state == "running":
            raise NotKept(f"{attempt.name} {'has not ended' if attempt.run_id else 'ran no program'}")
        if (streams := self._store.output_of(attempt.run_id)) is None:
            raise NotKept(f"the output of {attempt.name} is not kept")
        return {name: without_colours(text) for name, text in streams.items()}

    def _of_file(self, path: str, old: Version | None, new: Version | None) -> FileDiff:
        name, note = self._store.name_of(path), "new" if old is None else "deleted" if new is None else None
        before, after = (self._store.text_of(version) if version else b"" for version in (old, new))
        if before is None or after is None:
            return FileDiff(path=name, note=f"{note}, {NOT_TEXT}" if note else NOT_TEXT)
        diff = self._of_lines(name, _lines_of(before), _lines_of(after))
        if is_a_secret_file(name):
            return replace(
                diff, hunks="", lines_omitted=0, note=f"{note}, {_WITHHELD}" if note else _WITHHELD
            )
        if _PRIVATE_KEY in before or _PRIVATE_KEY in after:
            self._with_private_keys.add(name)
        return replace(diff, note=note or (None if diff.hunks else "only line endings or encoding"))

    def _of_lines(self, name: str, old: list[str], new: list[str]) -> FileDiff:
        """Returns a file's diff, which is not masked yet."""
        lines = list(self._hunks(old, new))
        shown = [line[: 2 * MAX_LINE_CHARACTERS] for line in lines[: self._size.lines]]
        added, removed = (sum(line[0] == sign for line in lines) for sign in "+-")
        left_out = len(lines) - len(shown)
        return FileDiff(
            path=name, added=added, removed=removed, hunks="\n".join(shown), lines_omitted=left_out
        )

    def _hunks(self, old: list[str], new: list[str]) -> Iterator[str]:
        deadline = time.monotonic() + self._matching_left_s
        groups = list(_Matcher(old, new, deadline).get_grouped_opcodes(CONTEXT_LINES))
        self._matching_left_s = deadline - time.monotonic()
        for group in groups:
            (_, first_old, _, first_new, _), (*_, last_old, _, last_new) = group[0], group[-1]
            yield f"@@ -{_range(first_old, last_old)} +{_range(first_new, last_new)} @@"
            for tag, from_old, to_old, from_new, to_new in group:
                yield from (f"{' ' if tag == 'equal' else '-'}{line}" for line in old[from_old:to_old])
                yield from (f"+{line}" for line in new[from_new:to_new] if tag != "equal")

    def _fitted_and_masked(self, files: Sequence[FileDiff]) -> tuple[FileDiff, ...]:
        """Gives each file a fair share, so that a large change cannot push a small one out of sight."""
        fitted, lines_left, characters_left = list(files), self._size.lines, self._size.characters
        for done, index in enumerate(sorted(range(len(files)), key=lambda index: len(files[index].hunks))):
            file, sharers = files[index], len(files) - done
            lines = file.hunks.split("\n") if file.hunks else []
            ends = itertools.accumulate(len(line) + 1 for line in lines[: lines_left // sharers])
            count = sum(end <= characters_left // sharers for end in ends)
            has_key = file.path in self._with_private_keys
            masked = (
                line[0] + self.secrets.mask(line[1:], file.path, has_private_key=has_key)
                for line in lines[:count]
            )
            hunks = "\n".join(map(_cut, masked))
            fitted[index] = replace(file, hunks=hunks, lines_omitted=file.lines_omitted + len(lines) - count)
            lines_left, characters_left = lines_left - count, characters_left - len(hunks)
        return tuple(fitted)


def without_twins(versions: Versions) -> Versions:
    """Leaves out each path through a link whose real file has the same change."""
    return {
        path: pair
        for path, pair in versions.items()
        if (real := os.path.realpath(path)) == path or versions.get(real) != pair
    }


def _lines_of(data: bytes) -> list[str]:
    return [
        line.decode(errors="backslashreplace") for line in data.removeprefix(codecs.BOM_UTF8).splitlines()
    ]


def _range(first: int, last: int) -> str:
    return f"{first + (last > first)},{last - first}"


def _cut(line: str) -> str:
    return line if len(line) <= MAX_LINE_CHARACTERS else f"{line[:MAX_LINE_CHARACTERS]}… (the line goes on)"
