"""Finds the user's own source line in a program's output, such as `example.cpp:8: Failure`."""

import os
import re
from collections.abc import Iterable
from functools import cache
from itertools import islice
from pathlib import Path, PurePath

PLACE = re.compile(r"(?<![\w./+@~-])([\w./+@~-]+\.[A-Za-z]\w{0,3})(?::|\(|, line )(\d{1,7})\b")
_MOST_FOLDERS = 20_000


def find_place(texts: Iterable[str], workspace: Path) -> tuple[list[Path], int] | None:
    """Returns the files and the line of the first place that is in the workspace. It blocks."""

    @cache
    def files_called(name: str) -> list[Path]:
        found = []
        for folder, folders, files in islice(os.walk(workspace), _MOST_FOLDERS):
            folders[:] = sorted(inner for inner in folders if not inner.startswith("."))
            found += [Path(folder, name)] if name in files else []
        return found

    for printed, line in (place for text in texts for place in PLACE.findall(text)):
        path = Path(os.path.normpath(workspace / printed))
        if path.is_relative_to(workspace) and os.path.isfile(path):
            return [path], int(line)
        # The path may be relative to a build folder, or be that of a copy on a target.
        if not os.path.isfile(path) and (files := files_called(path.name)):
            shared = {file: _shared_ending(file, PurePath(printed)) for file in files}
            return [file for file in files if shared[file] == max(shared.values())], int(line)
    return None


def _shared_ending(first: PurePath, second: PurePath) -> int:
    pairs = zip(reversed(first.parts), reversed(second.parts), strict=False)
    return next((count for count, (one, other) in enumerate(pairs) if one != other), len(second.parts))
