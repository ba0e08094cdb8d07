"""Reads CMake's preset files, to learn where a preset builds and what its build step gets. It blocks.

CMake applies a preset itself where it can. It cannot build one in another folder than the preset's own.
"""

import hashlib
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
_MALFORMED = (TypeError, KeyError, AttributeError, ValueError, RecursionError)
_PLACES = ("binaryDir", "installDir", "toolchainFile")
_SWITCHES = {"cleanFirst": "--clean-first", "verbose": "--verbose"}
_COMPILER_VARIABLES = {"CMAKE_TOOLCHAIN_FILE", "CMAKE_C_COMPILER", "CMAKE_CXX_COMPILER", "CC", "CXX"}

Entries = dict[str, dict[str, Any]]


@dataclass
class PresetFiles:
    """The entries of a project's preset files and of those that they include. Each entry gains `fileDir`."""

    project: Path
    configure: Entries = field(default_factory=dict)
    build: Entries = field(default_factory=dict)
    paths: list[Path] = field(default_factory=list)
    unread: list[Path] = field(default_factory=list)
    """The files that are included, but are absent or may not be read."""


@dataclass(frozen=True)
class _Macros:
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

    def environment(self) -> dict[str, str]:
        return {name: self.expand(value) for name, value in self.own.items() if value is not None}


def _project_macros(project: Path, system: str = "Linux") -> dict[str, str]:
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
                for entry in document.get(kind, ()):
                    entries[entry["name"]] = entry | {"fileDir": path.parent}
            macros = _Macros(_project_macros(project) | {"fileDir": str(path.parent)}, environment)
            for name in _listed(document.get("include")):
                included = Path(os.path.normpath(path.parent / macros.expand(name)))
                if included not in waiting and len(waiting) < MAX_PRESET_FILES:
                    waiting.append(included)
        except (OSError, *_MALFORMED) as error:
            raise _unreadable(path, error) from error
    return found


def _load(path: Path) -> Any:
    if path.stat().st_size > MAX_PRESET_BYTES:
        raise ValueError(f"it is over {MAX_PRESET_BYTES} bytes")
    text = _COMMENT.sub(lambda found: found[1] or "", path.read_text("utf-8-sig"))
    document = json.loads(text)
    if document.get("version", 0) < _VERSION_WITH_OWN_FILE_DIR:
        return document
    return json.loads(text.replace("${fileDir}", json.dumps(str(path.parent))[1:-1]))


def _unreadable(where: Path, error: Exception) -> WorkbenchError:
    cause = str(error) if isinstance(error, OSError | ValueError) else f"{type(error).__name__}: {error}"
    hint = "Correct the file. `cmake --list-presets` checks it."
    return invalid_argument("preset", f"cannot read the presets in {where}: {cause}", hint)


def _listed(value: Any) -> list[str]:
    return [value] if isinstance(value, str) else list(value or ())


@dataclass(frozen=True, kw_only=True)
class Preset:
    """A configure preset, and the build preset that names it if there is one, with macros expanded."""

    name: str
    build_name: str | None
    binary_dir: Path | None
    install_dir: Path | None
    chooses_compiler: bool
    sets_build_type: bool
    project_include: str
    """Its CMAKE_PROJECT_INCLUDE, which a variant needs too."""
    digest: str
    """It changes when the configure preset comes to mean something else."""
    environment: Mapping[str, str]
    """This field and those below it are for the build step."""
    targets: tuple[str, ...]
    configuration: str | None
    jobs: int | None
    switches: tuple[str, ...]
    native_options: tuple[str, ...]


def choose_preset(
    files: PresetFiles,
    name: str,
    environment: Mapping[str, str],
    locate: Callable[[Path], str] = str,
    system: str = "Linux",
) -> Preset:
    """Finds the build preset called `name`, or else the configure preset.

    `environment`, `locate` and `system` describe the place where CMake runs.
    """
    try:
        is_build = name in files.build and not files.build[name].get("hidden")
        step = _inherited(files.build, name) if is_build else {}
        configure_name = step.get("configurePreset", name)
        if configure_name not in files.configure or files.configure[configure_name].get("hidden"):
            shown = [key for key, entry in (files.configure | files.build).items() if not entry.get("hidden")]
            hint = f"Its presets are {', '.join(shown)}." if shown else "Add it to CMakePresets.json."
            raise invalid_argument("preset", f"{files.project} has no preset {configure_name!r}", hint)
        entry = _inherited(files.configure, configure_name)
        values = _project_macros(Path(locate(files.project)), system)
        values["generator"] = entry.get("generator", "")

        def macros_of(preset: dict[str, Any], own: Mapping[str, str | None]) -> _Macros:
            names = {"presetName": preset["name"], "fileDir": locate(preset["fileDir"])}
            return _Macros(values | names, environment, own)

        configuring = building = macros_of(entry, entry["environment"])
        if step:
            base = entry["environment"] if step.get("inheritConfigureEnvironment", True) else {}
            building = macros_of(step, base | step["environment"])
        cache = {
            key: configuring.expand(str(value["value"] if isinstance(value, dict) else value))
            for key, value in entry["cacheVariables"].items()
            if value is not None
        }
        own_environment = configuring.environment()
        places = {key: configuring.expand(entry.get(key, "")) for key in _PLACES}
        install_dir = places["installDir"] or cache.get("CMAKE_INSTALL_PREFIX")
        meaning = json.dumps([entry, cache, own_environment, places], default=str)
        variables = {*cache, *own_environment}
        return Preset(
            name=configure_name,
            build_name=name if is_build else None,
            binary_dir=(files.project / places["binaryDir"]).resolve() if places["binaryDir"] else None,
            install_dir=files.project / install_dir if install_dir else None,
            chooses_compiler=bool(places["toolchainFile"] or variables & _COMPILER_VARIABLES),
            sets_build_type="CMAKE_BUILD_TYPE" in variables or "Multi-Config" in values["generator"],
            project_include=cache.get("CMAKE_PROJECT_INCLUDE", ""),
            digest=hashlib.sha256(meaning.encode()).hexdigest(),
            environment=building.environment(),
            targets=tuple(map(building.expand, _listed(step.get("targets")))),
            configuration=str(step.get("configuration", "")) or None,
            jobs=int(step.get("jobs", 0)) or None,
            switches=tuple(switch for key, switch in _SWITCHES.items() if step.get(key)),
            native_options=tuple(map(building.expand, _listed(step.get("nativeToolOptions")))),
        )
    except _MALFORMED as error:
        raise _unreadable(files.project, error) from error


def _inherited(entries: Entries, name: str) -> dict[str, Any]:
    """The entry with its ancestors' fields. The nearest and first-named ancestor wins."""
    merged: dict[str, Any] = {"cacheVariables": {}, "environment": {}}
    waiting, seen = [name], set()
    while waiting:
        if (current := waiting.pop(0)) not in seen:
            seen.add(current)
            entry = entries[current]
            tables = {key: (entry.get(key) or {}) | merged[key] for key in ("cacheVariables", "environment")}
            merged = entry | merged | tables
            waiting[:0] = _listed(entry.get("inherits"))
    return merged
