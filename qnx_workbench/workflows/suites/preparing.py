"""Builds a project, finds its tests, and copies their programs before another build can change them."""

import contextlib
import os
import re
import secrets
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path

from qnx_workbench.builds.outputs.artifacts import describe_outdated
from qnx_workbench.builds.project.files import is_library
from qnx_workbench.builds.systems.make.program_goals import NAMED_AS_A_TEST
from qnx_workbench.elf.binaries import is_loadable
from qnx_workbench.host.context import Host
from qnx_workbench.host.files import discard_tree
from qnx_workbench.host.tasks import in_thread_to_the_end
from qnx_workbench.host.workspace import Workspace
from qnx_workbench.model.builds import SKIP_STATUS, BuildResult, DeclaredTest
from qnx_workbench.model.errors import WorkbenchError, invalid_argument
from qnx_workbench.model.text import counted, list_some
from qnx_workbench.runs.input_files import expand_files
from qnx_workbench.runs.kept_binaries import KeptBinaries, KeptBinary
from qnx_workbench.runs.libraries import LibrarySearch
from qnx_workbench.runs.packages import ProgramFiles
from qnx_workbench.runs.prepared import as_deploy_failure
from qnx_workbench.runs.trees.data import Command, Data, choose_data, named_paths
from qnx_workbench.runs.trees.sending import TreeFile
from qnx_workbench.runs.trees.tree import TreeContents
from qnx_workbench.suites.frameworks.protocol import Framework
from qnx_workbench.suites.frameworks.table import framework_of
from qnx_workbench.workflows.building import find_release
from qnx_workbench.workflows.coverage.notes import (
    copy_notes,
    copy_other_notes,
    find_notes,
)
from qnx_workbench.workflows.runs.preparing import FOLDER, RunPreparer
from qnx_workbench.workflows.suites.request import SuiteRequest

MAX_NAMED_FILES = 20_000


@dataclass(kw_only=True)
class PreparedSuite:
    """The tests of one call, and all that they need. `folder` has the host's copies."""

    request: SuiteRequest
    project: Path
    folder: Path
    build: BuildResult | None = None
    tests: list[DeclaredTest] = field(default_factory=list)
    programs: dict[Path, ProgramFiles] = field(default_factory=dict)
    frameworks: dict[str, Framework | None] = field(default_factory=dict)
    files: dict[Path, TreeFile] = field(default_factory=dict)
    data: Data = field(default_factory=Data)
    warnings: list[str] = field(default_factory=list)

    @property
    def notes(self) -> Path:
        """The folder with the notes of its objects, if they count for coverage."""
        return self.folder / "notes"

    @property
    def counts_lines(self) -> bool:
        return bool(self.build and self.build.variant == "coverage") or self.notes.is_dir()

    @property
    def runnable(self) -> list[DeclaredTest]:
        """The tests that are to run on a target."""
        return [test for test in self.tests if not (test.problem or test.disabled or test.on_host)]

    @property
    def binaries(self) -> list[KeptBinary]:
        return [file for program in self.programs.values() for file in program.binaries]

    def contents(self, root: Path) -> TreeContents:
        link = root if self.data.compiled_in else None
        return TreeContents(
            programs=self.programs, files=self.files, folders=self.data.folders, copies=self.folder, link=link
        )


class SuitePreparer:
    def __init__(self, host: Host, runs: RunPreparer) -> None:
        self._host = host
        self._runs = runs
        self._binaries = KeptBinaries()
        self._last_copies: Path | None = None

    @contextlib.asynccontextmanager
    async def prepare(self, request: SuiteRequest) -> AsyncIterator[PreparedSuite]:
        """Raises `no_tests` if there are none, and InputsChanged for what was not approved."""
        target, folder = request.targets[0], self._host.locations.session / FOLDER / secrets.token_hex(6)
        release = await find_release(self._host, self._runs.targets, target)
        search = await self._runs.library_search(target, release)
        project = request.build.recipe.directory if request.build else self._host.workspace.root
        suite, declared = PreparedSuite(request=request, project=project, folder=folder), list[DeclaredTest]()

        def gather(build: BuildResult | None, made: Callable[[Path], bool]) -> None:
            suite.build = build
            with as_deploy_failure(folder):
                self._gather(suite, declared, search)

        try:
            if build := request.build:
                build = replace(
                    build, recipe=replace(build.recipe, with_tests=True), on_tests=declared.extend
                )
                await self._runs.builds.for_target(build, target, while_locked=gather)
            else:
                await in_thread_to_the_end(lambda: gather(None, bool))
            record = self._runs.targets.record(target)
            self._runs.analyser.warm_up(record.os, record.arch or "x86_64", release)
            yield suite
        finally:
            # While the last copies exist, a program that has not changed costs the next call only a link.
            earlier, self._last_copies = self._last_copies, folder
            if earlier:
                await in_thread_to_the_end(lambda: discard_tree(earlier))

    async def aclose(self) -> None:
        if last := self._last_copies:
            await in_thread_to_the_end(lambda: discard_tree(last))

    def _gather(self, suite: PreparedSuite, declared: list[DeclaredTest], search: LibrarySearch) -> None:
        request, workspace = suite.request, self._host.workspace
        suite.tests = [_as_asked(test, request, workspace) for test in _choose_tests(suite, declared)]
        commands = [
            Command(Path(test.cwd), (*test.argv, *test.env.values(), *test.required_files))
            for test in suite.runnable
        ]
        data = suite.data = choose_data(workspace, suite.project, commands)
        named = expand_files(workspace, request.files, MAX_NAMED_FILES)
        # A link's place is the one that the call named.
        places = {
            workspace.root / at if (workspace.root / at).exists() else path: path
            for at, path in named.items()
        }
        suite.files = {path: TreeFile.of(path) for path in (*data.files, *places)}
        self._copy_programs(suite, search)
        if approved := request.approved:
            # A build's approval covers its own sources, and what it makes of them.
            checked = {
                path: suite.files[at].sha256 for at, path in places.items() if path in approved.digests
            }
            if not suite.build:
                checked |= {file.original: file.sha256 for file in suite.binaries}
                checked |= {path: file.sha256 for path, file in suite.files.items()}
            for path, sha256 in checked.items():
                approved.check(path, sha256)
        if data.left_out:
            which = f"{counted(len(data.left_out), 'file')}, such as {workspace.shorten(data.left_out[0])},"
            suite.warnings.append(f"{which} did not fit among the data that is sent unasked.")
        if suite.build and suite.build.variant == "coverage":
            copy_notes(find_notes(suite.build), suite.notes)
        copy_other_notes((file.copy for file in suite.binaries), suite.notes)

    def _copy_programs(self, suite: PreparedSuite, search: LibrarySearch) -> None:
        build, runnable = suite.build, suite.runnable
        test_of = {Path(test.argv[0]): test for test in reversed(runnable)}
        old = {Path(binary.path): binary for binary in (build.outdated if build else None) or ()}
        for path in suite.data.programs:
            if build and (outdated := old.get(path.resolve())):
                if path not in test_of and not any(
                    path in programs_of(self._host, suite, test) for test in runnable
                ):
                    continue
                message = f"{describe_outdated(outdated, build.directory)} Its tests were not run."
                raise WorkbenchError("build_failed", message, "Name its goal in `make_args`.", partial=build)
            test = test_of.get(path, runnable[0])
            around = replace(search, library_path=test.env.get("LD_LIBRARY_PATH", ""))
            try:
                files = ProgramFiles(
                    self._binaries, around, path, list(test.argv), suite.folder / secrets.token_hex(6)
                )
            except WorkbenchError:
                if path in test_of:
                    raise
                continue
            # A program that is merely mentioned may be a tool for the host.
            if path in test_of or not build or files.program.artifact.suits(build.os or "linux", build.arch):
                suite.programs[path] = files
                if path in test_of:
                    suite.frameworks[str(path)] = framework_of(files.program.copy)
                suite.warnings += files.finder.warnings
                for file in files.binaries:
                    self._runs.sources.keep(file.original)


def programs_of(host: Host, suite: PreparedSuite, test: DeclaredTest) -> list[Path]:
    """Returns the programs that a test's command names. This blocks."""
    named = named_paths(host.workspace, Command(Path(test.cwd), (*test.argv, *test.env.values())))
    return [path for path in named if path in suite.data.programs]


def _choose_tests(suite: PreparedSuite, declared: Sequence[DeclaredTest]) -> Sequence[DeclaredTest]:
    """Returns the declared tests, or else the programs that are plainly tests."""
    request, build = suite.request, suite.build
    if not build:
        return _as_tests(request.binaries, suite.project)
    programs = [Path(artifact.path) for artifact in build.artifacts if artifact.is_program]
    # One that the build left too old must be refused, and not be passed over.
    programs += [Path(old.path) for old in build.outdated or () if not is_library(old.path)]
    if pattern := request.program:

        def is_named(path: str) -> bool:
            return fnmatchcase(path, f"*/{pattern}")

        own = [test for test in declared if test.argv and is_named(test.argv[0])]
        others = [
            path
            for path in programs
            if is_named(str(path)) and not any(test.argv[0] == str(path) for test in own)
        ]
        if not (own or others):
            hint = f"It made {list_some([path.name for path in programs], 20) or 'none'}."
            raise invalid_argument("program", f"the build made no program like {pattern}", hint)
        fixtures = {name for test in own for name in test.fixtures}
        needed = [test for test in declared if test in own or fixtures & {*test.sets_up, *test.cleans_up}]
        return [*needed, *_as_tests(others, suite.project)]
    if declared:
        return declared
    # In a project that could have declared its tests, a name is no evidence.
    goes_by_name = build.system not in ("cmake", "meson")
    is_one_file = request.build is not None and (suite.project / Path(request.build.name).name).is_file()
    chosen = [
        path
        for path in programs
        if is_one_file
        or framework_of(path)
        or (goes_by_name and NAMED_AS_A_TEST.search(os.path.relpath(path, suite.project)))
    ]
    if not chosen:
        made = list_some([path.name for path in programs], 10)
        message = (
            f"{request.name} declares no tests, and none of its programs looks like one. Nothing was run."
        )
        hint = "Turn its tests on in `build`, with an option in `cache` or a goal in `make_args`."
        raise WorkbenchError(
            "no_tests", message, hint + f" Or choose with `program` among {made}." * bool(made)
        )
    return _as_tests(chosen, suite.project)


def _as_tests(programs: Sequence[Path], project: Path) -> list[DeclaredTest]:
    """Makes a test of each program. It works where it was made, unless that is a build folder of ours."""
    are_distinct = len({path.name for path in programs}) == len(programs)
    return [
        DeclaredTest(
            name=path.name if are_distinct else os.path.relpath(path, project),
            argv=(str(path),),
            cwd=str(path.parent if _has_own_rules(path.parent) else project),
            skip_status=SKIP_STATUS,
        )
        for path in programs
    ]


def _has_own_rules(folder: Path) -> bool:
    return (folder / "Makefile").is_file() and not re.match(r"nto|[ao]\b|x86_64|aarch64", folder.name)


def _as_asked(test: DeclaredTest, request: SuiteRequest, workspace: Workspace) -> DeclaredTest:
    """Adds the call's arguments and variables."""
    if not test.argv:
        return replace(test, problem=test.problem or "It has no command.")
    first = os.path.normpath(Path(test.cwd, test.argv[0])) if "/" in test.argv[0] else test.argv[0]
    is_program = (
        workspace.allows(Path(first))
        and is_loadable(Path(first))
        and not (test.sets_up or test.cleans_up or test.on_host)
    )
    argv = (first, *test.argv[1:], *(request.args if is_program else ()))
    return replace(test, argv=argv, env={**test.env, **request.env})
