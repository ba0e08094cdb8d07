"""Works out where a CMake preset builds, and what its build step gets.

CMake applies a preset itself where it can. It cannot build one in another folder than the preset's own.
"""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qnx_workbench.builds.systems.cmake.preset_files import (
    MALFORMED,
    Entries,
    Macros,
    PresetFiles,
    listed,
    project_macros,
    unreadable,
)
from qnx_workbench.model.errors import WorkbenchError, invalid_argument

_COMPILER_VARIABLES = {"CMAKE_TOOLCHAIN_FILE", "CMAKE_C_COMPILER", "CMAKE_CXX_COMPILER", "CC", "CXX"}


@dataclass(frozen=True, kw_only=True)
class Preset:
    name: str
    """Of the configure preset."""
    build_name: str | None
    binary_dir: Path | None
    install_dir: Path | None
    chooses_compiler: bool
    sets_build_type: bool
    digest: str
    """Changes when the configure preset comes to mean something else."""
    environment: Mapping[str, str]
    """Of the build step, like the fields below."""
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
    """A build preset with the configure preset that it names, or else a configure preset alone.

    `environment`, `locate` and `system` describe the place where CMake runs.
    """
    try:
        is_build = name in files.build and not files.build[name].get("hidden")
        step = _inherited(files.build, name) if is_build else {}
        configure_name = step.get("configurePreset", name)
        if configure_name not in files.configure or files.configure[configure_name].get("hidden"):
            raise _absent(files, configure_name)
        entry = _inherited(files.configure, configure_name)
        values = project_macros(Path(locate(files.project)), system) | {
            "generator": entry.get("generator", "")
        }

        def macros_of(preset: dict[str, Any], own: Mapping[str, str | None]) -> Macros:
            names = {"presetName": preset["name"], "fileDir": locate(preset["fileDir"])}
            return Macros(values | names, environment, own)

        configuring = building = macros_of(entry, entry["environment"])
        if step:
            base = entry["environment"] if step.get("inheritConfigureEnvironment", True) else {}
            building = macros_of(step, base | step["environment"])
        cache = {
            key: configuring.expand(str(value["value"] if isinstance(value, dict) else value))
            for key, value in entry["cacheVariables"].items()
            if value is not None
        }
        own_environment = _environment(configuring)
        places = {
            key: configuring.expand(entry.get(key, ""))
            for key in ("binaryDir", "installDir", "toolchainFile")
        }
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
            digest=hashlib.sha256(meaning.encode()).hexdigest(),
            environment=_environment(building),
            targets=tuple(map(building.expand, listed(step.get("targets")))),
            configuration=str(step.get("configuration", "")) or None,
            jobs=int(step.get("jobs", 0)) or None,
            switches=("--clean-first",) * bool(step.get("cleanFirst"))
            + ("--verbose",) * bool(step.get("verbose")),
            native_options=tuple(map(building.expand, listed(step.get("nativeToolOptions")))),
        )
    except MALFORMED as error:
        raise unreadable(files.project, error) from error


def _environment(macros: Macros) -> dict[str, str]:
    return {name: macros.expand(value) for name, value in macros.own.items() if value is not None}


def _absent(files: PresetFiles, name: str) -> WorkbenchError:
    shown = [key for key, entry in (files.configure | files.build).items() if not entry.get("hidden")]
    hint = f"Its presets are {', '.join(shown)}." if shown else "Add it to CMakePresets.json."
    return invalid_argument("preset", f"{files.project} has no preset {name!r}", hint)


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
            waiting[:0] = listed(entry.get("inherits"))
    return merged
