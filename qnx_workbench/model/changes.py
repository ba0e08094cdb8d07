"""How sources differ from one moment to another."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath

from qnx_workbench.model.text import counted

MAX_FILES_IN_A_RESULT = 20


@dataclass(frozen=True, slots=True, kw_only=True)
class FileChange:
    path: str
    added: int = 0
    removed: int = 0
    note: str | None = None
    """What the counts leave out, such as that the file is new, or is not text."""

    @property
    def amount(self) -> str:
        counts = f"+{self.added} -{self.removed}" if self.added or self.removed else ""
        return " ".join(filter(None, (counts, self.note and f"({self.note})")))


@dataclass(frozen=True, slots=True, kw_only=True)
class FileDiff(FileChange):
    hunks: str = ""
    """Unified hunks, with their secrets masked."""
    lines_omitted: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Changes:
    """A diff without its text, for agents."""

    since_run: str | None = None
    files: tuple[FileChange, ...]
    files_omitted: int | None = None


@dataclass(frozen=True, slots=True)
class Diff:
    files: tuple[FileDiff, ...] = ()
    files_omitted: int = 0
    problem: str | None = None
    """Why the sources could not be compared. An empty diff then does not mean that they are the same."""

    @property
    def is_cut(self) -> bool:
        return bool(self.files_omitted or any(file.lines_omitted for file in self.files))

    def describe(self, most: int = 3, *, folders: bool = True) -> str:
        """Returns "ring.c +1 -1", naming at `most` so many files."""
        if self.problem:
            return "not compared"
        named = [
            f"{file.path if folders else PurePath(file.path).name} {file.amount}".rstrip()
            for file in self.files[:most]
        ]
        others = len(self.files) - len(named) + self.files_omitted
        return ", ".join([*named, *([counted(others, "more file")] if others else [])]) or "unchanged"

    def as_changes(self, since_run: str | None = None) -> Changes:
        files = tuple(
            FileChange(path=file.path, added=file.added, removed=file.removed, note=file.note)
            for file in self.files[:MAX_FILES_IN_A_RESULT]
        )
        others = len(self.files) - len(files) + self.files_omitted
        return Changes(since_run=since_run, files=files, files_omitted=others or None)


@dataclass(frozen=True, slots=True, kw_only=True)
class Save:
    """Files of the workspace that were saved together. The file system does not say by whom."""

    id: int
    at: float
    diff: Diff


@dataclass(frozen=True, slots=True, kw_only=True)
class Comparison:
    """How the sources and the output of one attempt differ from another's."""

    sources: Diff
    output: Diff


@dataclass(frozen=True, slots=True, kw_only=True)
class Restoration:
    """What going back to an attempt does to the workspace."""

    diff: Diff
    left_alone: tuple[str, ...]
    """The files that differ and stay as they are, each with the reason."""
    seen: str
    """Stands for this diff. A restore names it, and is refused if the files have changed since."""
    kept_as: int | None = None
    """Once it is done: the attempt that holds what was overwritten."""


def alike_at_ends(old: Sequence[str], new: Sequence[str]) -> tuple[int, int]:
    """Returns how many lines, or characters, two texts share at their start, and then at their end."""
    start = _alike_at_start(old, new)
    return start, _alike_at_start(old[start:][::-1], new[start:][::-1])


def _alike_at_start(old: Sequence[str], new: Sequence[str]) -> int:
    differing = (index for index, (one, other) in enumerate(zip(old, new, strict=False)) if one != other)
    return next(differing, min(len(old), len(new)))
