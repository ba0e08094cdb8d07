"""Remembers which build wrote each file in a make project, which make itself does not know. It blocks."""

import hashlib
import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from qnx_workbench.builds.outputs.outdated import ProductStamp
from qnx_workbench.host.stored import StoredFormat

_FORMAT = StoredFormat(2, lambda fields: fields if fields["version"] == 2 else {})
_KEPT_MAKERS = 32


class Maker(NamedTuple):
    """A kind of build. Two builds with the same settings can use each other's objects."""

    settings: str
    """The QNX release or `None`, a colon, and a digest of the compiler and the variables.

    If the build uses native/neutrino or is a variant, a plus sign and its `additions` follow.
    """
    goals: str

    @classmethod
    def of(
        cls, release: str | None, settings: Iterable[str], goals: Iterable[str], additions: str = ""
    ) -> "Maker":
        return cls(f"{release}:{_digest(*settings)}{additions and '+'}{additions}", " ".join(goals))

    @property
    def additions(self) -> str:
        """The library's key and the variant's suffix: what the user's own make never has."""
        return self.settings.partition("+")[2]

    def is_for_another_release(self, release: str) -> bool:
        return self.settings.partition(":")[0] not in (release, "None")


class History:
    """What earlier builds of one folder did, at one site. It is a cache, so it may be empty."""

    def __init__(self, cache: Path, target_name: str | None, directory: Path) -> None:
        self._path = cache / "make" / f"{_digest(str(target_name), str(directory))}.json"
        stored = _FORMAT.load(self._path) or {}
        self._made: dict[str, list[Any]] = stored.get("made", {})
        """For each file: its date and size, and its maker's settings and goals."""
        self._untouched: dict[str, list[str]] = stored.get("untouched", {})
        self._target_settings: str | None = stored.get("target_settings")
        self._target_goals: list[str] | None = stored.get("target_goals")
        """The goals built afresh on the target since its settings changed, or None if they never did."""
        self.outside_outputs = set(map(Path, stored.get("outside_outputs", ())))
        self.is_unfinished: bool = stored.get("is_unfinished", False)
        """The workbench was killed during a build, so any file may be that build's."""

    def maker_of(self, path: Path, stamp: ProductStamp) -> Maker | None:
        """The build that wrote this version of the file, or None if somebody else did."""
        record = self._made.get(str(path))
        return Maker(*record[2:]) if record and tuple(record[:2]) == stamp else None

    def note_written(
        self, maker: Maker, written: Iterable[Path], stamps: Mapping[Path, ProductStamp]
    ) -> None:
        """Records `maker` for the `written` files, and forgets the files that `stamps` no longer has."""
        self._made = {name: record for name, record in self._made.items() if Path(name) in stamps}
        self._made |= {str(path): [*stamps[path], *maker] for path in written}

    def untouched_by(self, maker: Maker) -> set[Path]:
        """The files that `maker` did not write when it last built everything afresh."""
        return set(map(Path, self._untouched.get(" ".join(maker), ())))

    def note_untouched(self, maker: Maker, paths: Collection[Path]) -> None:
        self._untouched.pop(" ".join(maker), None)
        self._untouched[" ".join(maker)] = sorted(map(str, paths))
        self._untouched = dict(list(self._untouched.items())[-_KEPT_MAKERS:])

    def switch_target_to(self, maker: Maker) -> bool:
        """Records the settings that the target now builds with, and returns whether it must build afresh."""
        if self._target_settings not in (None, maker.settings):
            self._target_goals = []
        self._target_settings = maker.settings
        self.save()
        return self._target_goals is not None and maker.goals not in self._target_goals

    def note_afresh_on_target(self, maker: Maker) -> None:
        if self._target_goals is not None:
            self._target_goals.append(maker.goals)

    def save(self) -> None:
        document = {
            "made": self._made,
            "untouched": self._untouched,
            "outside_outputs": sorted(map(str, filter(os.path.exists, self.outside_outputs))),
            "is_unfinished": self.is_unfinished,
            "target_settings": self._target_settings,
            "target_goals": self._target_goals,
        }
        _FORMAT.save(self._path, document)


def _digest(*words: str) -> str:
    return hashlib.sha256(os.fsencode("\0".join(words))).hexdigest()[:16]
