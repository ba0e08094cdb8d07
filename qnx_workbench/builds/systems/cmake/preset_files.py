"""Reads CMake's preset files, with those that they include, and expands their macros. It blocks."""

import json
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from qnx_workbench.model.errors import WorkbenchError, invalid_argument

PRESET_FILES = ("CMakePresets.json", "CMakeUserPresets.json")
MAX_PRESET_FILES = 32
MAX_PRESET_BYTES = 1024 * 1024
# Many CMake releases take comments in presets.
_COMMENT = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_MACRO = re.compile(r"\$(p?env|)\{([^}]+)\}")
# Before it, ${fileDir} is that of the preset in use, even in what the preset inherits.
_VERSION_WITH_OWN_FILE_DIR = 12
MALFORMED = (TypeError, KeyError, AttributeError, ValueError, RecursionError)

Entries = dict[str, dict[str, Any]]


@dataclass
class PresetFiles:
    project: Path
    configure: Entries = field(default_factory=dict)
    build: Entries = field(default_factory=dict)
    """Each entry of either kind gains `fileDir`."""
    paths: list[Path] = field(default_factory=list)
    unread: list[Path] = field(default_factory=list)
    """Included, but absent or out of bounds."""


@dataclass(frozen=True)
class Macros:
    values: Mapping[str, str]
    inherited: Mapping[str, str]
    """The environment that CMake starts with."""
    own: Mapping[str, str | None] = field(default_factory=dict)
    """The preset's environment, not yet expanded."""

    def expand(self, text: str) -> str:
        def value(found: re.Match[str]) -> str:
            kind, name = found.groups()
            if kind == "env" and (own := self.own.get(name)) is not None:
                return self.expand(own)
            return self.inherited.get(name, "") if kind else self.values.get(name, found[0])

        if len(expanded := _MACRO.sub(value, text)) > MAX_PRESET_BYTES:
            raise ValueError(f"a value is over {MAX_PRESET_BYTES} bytes")
        return expanded


def project_macros(project: Path, system: str = "Linux") -> dict[str, str]:
    return {
        "sourceDir": str(project),
        "sourceParentDir": str(project.parent),
        "sourceDirName": project.name,
        "hostSystemName": system,
        "dollar": "$",
        "pathListSep": ":",
    }


def read_preset_files(
    project: Path, environment: Mapping[str, str], may_read: Callable[[Path], bool]
) -> PresetFiles:
    found = PresetFiles(project)
    waiting = [project / name for name in PRESET_FILES if (project / name).is_file()]
    for path in waiting:
        if not (may_read(path) and path.is_file()):
            found.unread.append(path)
            continue
        found.paths.append(path)
        try:
            document = _load(path)
            for kind, entries in (("configurePresets", found.configure), ("buildPresets", found.build)):
                entries |= {
                    entry["name"]: entry | {"fileDir": path.parent} for entry in document.get(kind, ())
                }
            macros = Macros(project_macros(project) | {"fileDir": str(path.parent)}, environment)
            for name in listed(document.get("include")):
                included = Path(os.path.normpath(path.parent / macros.expand(name)))
                if included not in waiting and len(waiting) < MAX_PRESET_FILES:
                    waiting.append(included)
        except (OSError, *MALFORMED) as error:
            raise unreadable(path, error) from error
    return found


def _load(path: Path) -> Any:
    if path.stat().st_size > MAX_PRESET_BYTES:
        raise ValueError(f"it is over {MAX_PRESET_BYTES} bytes")
    text = _COMMENT.sub(lambda found: found[1] or "", path.read_text("utf-8-sig"))
    document = json.loads(text)
    if document.get("version", 0) < _VERSION_WITH_OWN_FILE_DIR:
        return document
    return json.loads(text.replace("${fileDir}", json.dumps(str(path.parent))[1:-1]))


def unreadable(where: Path, error: Exception) -> WorkbenchError:
    cause = str(error) if isinstance(error, OSError | ValueError) else f"{type(error).__name__}: {error}"
    hint = "Correct the file. `cmake --list-presets` checks it."
    return invalid_argument("preset", f"cannot read the presets in {where}: {cause}", hint)


def listed(value: Any) -> list[str]:
    return [value] if isinstance(value, str) else list(value or ())
