"""Reads and writes the JSON files in which the workbench remembers things. Everything here blocks."""

import json
import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from qnx_workbench.host.files import write_atomically
from qnx_workbench.model.wire import Json

T = TypeVar("T")
V = TypeVar("V")
log = logging.getLogger(__name__)


class UnreadableFile(OSError):
    """A stored file is damaged, or has a `newer_version`. `strerror` says why."""

    def __init__(self, reason: str, newer_version: int | None = None) -> None:
        super().__init__(None, reason)
        self.newer_version = newer_version


@dataclass(frozen=True)
class StoredFormat(Generic[T]):
    """One kind of file: a JSON object with a `version`.

    A missing file is None. A damaged one, or one of a later release, is an `UnreadableFile` if the format
    is `strict`, and else None. A later release's file is never overwritten.
    """

    version: int
    parse: Callable[[Json], T]
    """Makes the value from the fields of this version or an earlier one. It may raise ValueError."""
    strict: bool = False
    max_bytes: int = 64 << 20

    def load(self, path: Path) -> T | None:
        try:
            return self._read(path, self.parse)
        except UnreadableFile as error:
            if self.strict:
                raise
            log.warning("Cannot read %s: %s", path, error.strerror)
            return None

    def save(self, path: Path, fields: Json, *, indent: int | None = None) -> None:
        if not self.is_newer(path):
            text = json.dumps({"version": self.version, **fields}, indent=indent)
            write_atomically(path, f"{text}\n".encode())
        elif self.strict:
            raise UnreadableFile("it is from a newer qnx-workbench")

    def is_newer(self, path: Path) -> bool:
        try:
            self._read(path, dict)
        except UnreadableFile as error:
            return error.newer_version is not None
        return False

    def _read(self, path: Path, parse: Callable[[Json], V]) -> V | None:
        try:
            with path.open("rb") as file:
                fields = json.loads(file.read(self.max_bytes))
            if (version := fields["version"]) <= self.version:
                return parse(fields)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise UnreadableFile(str(error.strerror)) from error
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise UnreadableFile(" ".join(str(error).split())[:200]) from error
        raise UnreadableFile(f"it has format {version}, from a newer qnx-workbench", version)
