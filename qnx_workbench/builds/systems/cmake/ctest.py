"""Asks ctest for the tests of a build folder."""

import asyncio
import functools
import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

from qnx_workbench.builds.job import Job
from qnx_workbench.builds.outputs.artifacts import suitable_binary
from qnx_workbench.builds.project.files import read_start
from qnx_workbench.builds.project.tree import MAX_SEARCHED_FOLDERS
from qnx_workbench.builds.systems.cmake.discovery import LISTED_CASE, LISTER
from qnx_workbench.builds.systems.cmake.recipe import CMAKE_CACHE
from qnx_workbench.elf.binaries import is_loadable
from qnx_workbench.model.builds import EACH_CASE, DeclaredTest

TEST_FILE = "CTestTestfile.cmake"
_CMAKE = ("cmake", "ctest")
_LISTING = "qnx-workbench-tests.json"
# A target has no cmake, so the commands of `cmake -E` that tests and fixtures use become POSIX's.
_PORTABLE = {
    **{name: (name,) for name in ("cat", "echo", "false", "rm", "sleep", "touch", "true")},
    **dict.fromkeys(("copy", "copy_if_different"), ("cp",)),
    "compare_files": ("cmp",),
    "copy_directory": ("sh", "-c", 'mkdir -p "$1" && cp -R "$0/." "$1"'),
    "create_symlink": ("ln", "-sf"),
    "make_directory": ("mkdir", "-p"),
    "remove": ("rm", "-f"),
    "remove_directory": ("rm", "-rf"),
    "rename": ("mv",),
}
_SAME_LINES = r"""a=$(tr -d '\r' < "$0" && echo .) && b=$(tr -d '\r' < "$1" && echo .) && [ "$a" = "$b" ]"""


async def list_tests(job: Job, folder: Path, configuration: str | None = None) -> list[DeclaredTest]:
    """Returns the tests of a folder that has been built, in ctest's order."""
    site = job.site
    if not await site.read(folder, TEST_FILE):
        return []
    script = f'ctest --show-only=json-v1 "$@" > CMakeFiles/{_LISTING}'
    cache = await site.read(folder, CMAKE_CACHE)
    has_several = "\nCMAKE_CONFIGURATION_TYPES:" in cache
    chosen = ["-C", configuration or "Debug"] if configuration or has_several else []
    await job.run(["sh", "-c", script, "ctest", *chosen], cwd=folder)
    text = site.with_host_paths(await site.read(folder / "CMakeFiles", _LISTING))

    def read() -> list[DeclaredTest]:
        listing = json.loads(text[text.find("{") :], strict=False)
        rules = (cache, *map(read_start, job.inputs.build_files))
        lines = (line for each in rules for line in each.split("\n") if "CROSSCOMPILING_EMULATOR" in line)
        emulators = " ".join([LISTER, *lines]) if site.toolchain.is_cross else ""
        graph = listing.get("backtraceGraph", {})
        tests = (_read_test(job, test, graph, folder, emulators) for test in listing["tests"])
        programs, inherited = functools.cache(lambda: _programs_in(folder)), site.toolchain.environment
        return [
            replace(test, on_host=True, env={**inherited, **test.env})
            if _is_for_the_host(job, test, programs)
            else test
            for test in tests
        ]

    return await asyncio.to_thread(read)


def excludes_some(job: Job) -> bool:
    """Returns whether a plain build may leave out the program of a test. This blocks."""
    return any("EXCLUDE_FROM_ALL" in read_start(path) for path in job.inputs.build_files)


async def run_by_tests(job: Job, folder: Path, targets: Sequence[str]) -> list[str]:
    """Returns those of a configured folder's targets whose programs its tests name."""
    rules = await job.site.read(folder, f"{TEST_FILE} */**/{TEST_FILE}")
    named = re.findall(r'/([^/"]+?)(?:"|\[\d+\]_include|[-_](?:\w+_)?include)', rules)
    named += re.findall(r'^\s*add_test\(\S+ "([^/"]+)"', rules, re.MULTILINE)
    return sorted(set(targets).intersection(named))


def _read_test(
    job: Job, test: dict[str, Any], graph: dict[str, Any], folder: Path, emulators: str
) -> DeclaredTest:
    said = {entry["name"]: entry["value"] for entry in test.get("properties", ())}
    argv = list(test.get("command", ()))
    if argv and (os.path.basename(argv[0]) in emulators or os.path.basename(argv[0]).startswith("qemu-")):
        programs = (at for at, word in enumerate(argv) if suitable_binary(Path(word), job.site.toolchain))
        argv = argv[next(programs, 0) :]
    node = graph["nodes"][test["backtrace"]] if "backtrace" in test else {}
    # Many projects declare their tests through a function, and the place that calls it says more.
    while "parent" in node and "line" in graph["nodes"][node["parent"]]:
        node = graph["nodes"][node["parent"]]
    declared = DeclaredTest(
        name=LISTED_CASE.sub(EACH_CASE, test["name"]),
        runner="ctest",
        argv=tuple(_with_own_selection(argv) if LISTED_CASE.search(test["name"]) else argv),
        cwd=os.path.normpath(folder / said.get("WORKING_DIRECTORY", "")),
        env=_environment(said.get("ENVIRONMENT", ()), said.get("ENVIRONMENT_MODIFICATION", ())),
        timeout_s=float(said.get("TIMEOUT", 0)) or None,
        labels=tuple(said.get("LABELS", ())),
        disabled=bool(said.get("DISABLED")),
        expects_failure=bool(said.get("WILL_FAIL")),
        skip_status=said.get("SKIP_RETURN_CODE"),
        pass_patterns=tuple(said.get("PASS_REGULAR_EXPRESSION", ())),
        fail_patterns=tuple(said.get("FAIL_REGULAR_EXPRESSION", ())),
        skip_patterns=tuple(said.get("SKIP_REGULAR_EXPRESSION", ())),
        required_files=tuple(said.get("REQUIRED_FILES", ())),
        is_serial=bool(said.get("RUN_SERIAL")),
        locks=tuple(said.get("RESOURCE_LOCK", ())),
        after=tuple(LISTED_CASE.sub(EACH_CASE, name) for name in said.get("DEPENDS", ())),
        fixtures=tuple(said.get("FIXTURES_REQUIRED", ())),
        sets_up=tuple(said.get("FIXTURES_SETUP", ())),
        cleans_up=tuple(said.get("FIXTURES_CLEANUP", ())),
        file=graph["files"][node["file"]] if "line" in node else None,
        line=node.get("line"),
        problem=None if argv else "ctest cannot find its program.",
    )
    return _without_cmake(declared)


def _is_for_the_host(job: Job, test: DeclaredTest, programs: Callable[[], set[str]]) -> bool:
    """Returns whether a test has CMake build or check something, and has nothing to do with the target.

    `programs` gives the names of those in the build folder, which neither it nor its script may use.
    """
    is_cmake = test.argv and os.path.basename(test.argv[0]) in _CMAKE and "-E" not in test.argv
    if job.site.target_name or not is_cmake or test.sets_up or test.cleans_up or test.after:
        return False
    scripts = [read_start(Path(test.cwd, name)) for option, name in pairwise(test.argv) if option == "-P"]
    return not scripts or programs().isdisjoint(re.findall(r"[\w.+-]+", " ".join([*test.argv, *scripts])))


def _programs_in(folder: Path) -> set[str]:
    walk = (found for found in islice(os.walk(folder), MAX_SEARCHED_FOLDERS) if "/CMakeFiles" not in found[0])
    paths = (Path(place, name) for place, _, names in walk for name in names if ".so" not in name)
    return {path.name for path in paths if os.access(path, os.X_OK) and is_loadable(path)}


def _with_own_selection(argv: Sequence[str]) -> Iterator[str]:
    """Replaces the one case that a cross build listed by the words that chose the real ones."""
    for word in argv:
        if not (found := LISTED_CASE.search(word)):
            yield from [word] if word != "--gtest_also_run_disabled_tests" else []
        elif word.endswith(found[0]):
            yield from os.fsdecode(bytes.fromhex(found[1])).split("\0")[:-1]


def _environment(settings: Sequence[str], changes: Sequence[str]) -> dict[str, str]:
    given = dict(setting.partition("=")[::2] for setting in settings)
    env = dict(given)
    for name, _, change in (change.partition("=") for change in changes):
        operation, _, value = change.partition(":")
        separator = {"string": "", "path": ":", "cmake": ";"}.get(operation.partition("_")[0])
        if separator is not None:
            parts = [env.get(name, ""), value]
            env[name] = separator.join(filter(None, parts if operation.endswith("append") else parts[::-1]))
        elif operation == "set" or (operation == "reset" and name in given):
            env[name] = value if operation == "set" else given[name]
        else:
            env.pop(name, None)
    return env


def _without_cmake(test: DeclaredTest) -> DeclaredTest:
    if not test.argv or os.path.basename(test.argv[0]) not in _CMAKE:
        return test
    match test.argv[1:]:
        case ("-E", "env", *words):
            settings = []
            while words and ("=" in words[0] or words[0] == "--"):
                settings.append(words.pop(0))
            env = {**test.env, **_environment([word for word in settings if word[0] != "-"], ())}
            if unset := re.findall(r"--unset=(\w+)", " ".join(settings)):
                words = ["sh", "-c", f'unset {" ".join(unset)}; exec "$0" "$@"', *words]
            return _without_cmake(replace(test, argv=tuple(words), env=env))
        case ("-E", "chdir", folder, *words):
            cwd = os.path.normpath(Path(test.cwd, folder))
            return _without_cmake(replace(test, argv=tuple(words), cwd=cwd))
        case ("-E", "compare_files", "--ignore-eol", *files):
            return replace(test, argv=("sh", "-c", _SAME_LINES, *files))
        case ("-E", "copy" | "copy_if_different", original, copy):
            return replace(
                test, argv=("sh", "-c", 'mkdir -p "$(dirname "$1")" && cp "$0" "$1"', original, copy)
            )
        case ("-E", command, *words) if command in _PORTABLE:
            return replace(test, argv=(*_PORTABLE[command], *words))
    return test
