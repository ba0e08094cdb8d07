"""Reads a configured folder's targets from CMake's file API."""

import contextlib
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from qnx_workbench.builds.project.files import read_start
from qnx_workbench.builds.sites.site import Site
from qnx_workbench.builds.systems.cmake.recipe import CMAKE_CACHE

FILE_API = Path(".cmake/api/v1")
BINARY_TYPES = ("EXECUTABLE", "SHARED_LIBRARY", "MODULE_LIBRARY")
_NAMES_PER_READ = 500

CMakeTarget = dict[str, Any]


def reported_programs(build_dir: Path) -> list[Path]:
    """Returns the executables of the last reply, to a query of ours or of an editor's. This blocks."""
    replies = build_dir / FILE_API / "reply"
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        model = max(replies.glob("codemodel-v2-*.json"), key=lambda path: path.stat().st_mtime_ns)
        listed = json.loads(read_start(model))["configurations"][0]["targets"]
        targets = [json.loads(read_start(replies / Path(entry["jsonFile"]).name)) for entry in listed]
        return binaries_of([target for target in targets if target["type"] == "EXECUTABLE"], build_dir)
    return []


async def read_targets(
    site: Site, build_dir: Path, configuration: str | None, types: Sequence[str] = BINARY_TYPES
) -> list[CMakeTarget]:
    """The targets that make a binary in `configuration`, or in the default one where there are several."""
    replies = build_dir / FILE_API / "reply"
    models = _documents(await site.read(replies, "codemodel-v2-*.json"))
    configurations: list[dict[str, Any]] = next((model["configurations"] for model in models), [])
    if len(configurations) > 1 and not configuration:
        cache = await site.read(build_dir, CMAKE_CACHE)
        default = re.search(r"^CMAKE_DEFAULT_BUILD_TYPE:\w+=(.+)", cache, re.MULTILINE)
        configuration = default[1] if default else None
    built = [entry for entry in configurations if entry["name"] == configuration] or configurations[:1]
    names = [target["jsonFile"] for entry in built for target in entry["targets"]]
    text = ""
    for start in range(0, len(names), _NAMES_PER_READ):
        patterns = (re.sub(r"[^\w.+-]", "?", name) for name in names[start : start + _NAMES_PER_READ])
        text += await site.read(replies, " ".join(patterns))
    targets = _documents(site.with_host_paths(text))
    return [target for target in targets if target.get("type") in types]


def binaries_of(targets: list[CMakeTarget], build_dir: Path, goals: Sequence[str] = ()) -> list[Path]:
    """The files that the targets make. If every goal is a target, other executables are left out."""
    if goals and {target["name"] for target in targets}.issuperset(goals):
        targets = [target for target in targets if target["name"] in goals or target["type"] != "EXECUTABLE"]
    return [build_dir / artifact["path"] for target in targets for artifact in target.get("artifacts", ())]


def _documents(text: str) -> Iterator[dict[str, Any]]:
    decoder, position = json.JSONDecoder(), 0
    while (position := text.find("{", position)) >= 0:
        try:
            document, position = decoder.raw_decode(text, position)
        except ValueError:
            return
        yield document
