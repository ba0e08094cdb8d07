"""Autotools as a build system."""

import re
import shlex
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from pathlib import Path

from qnx_workbench.builds.diagnostics.hint_facts import LinkAdvice
from qnx_workbench.builds.flags import FlagChecker, rendered
from qnx_workbench.builds.job import Job
from qnx_workbench.builds.project.files import read_start
from qnx_workbench.builds.project.inputs import FileTest, Inputs, paths_read_by, project_inputs
from qnx_workbench.builds.project.tree import OUTPUT_FOLDER, walk_files
from qnx_workbench.builds.systems.autotools.build import build_with_autotools
from qnx_workbench.builds.systems.autotools.checks import list_tests
from qnx_workbench.builds.systems.autotools.generating import written_names
from qnx_workbench.builds.systems.autotools.recipe import (
    AUTOCONF_FILES,
    CONFIG_STATUS,
    CONFIGURE,
    MAKEFILE_AM,
    RECORD,
    AutotoolsRecipe,
    check_settings,
)
from qnx_workbench.builds.systems.autotools.tests import declared_in
from qnx_workbench.builds.systems.configuring import choose_folder
from qnx_workbench.builds.systems.make import makefiles
from qnx_workbench.builds.systems.make.recipe import check_arguments
from qnx_workbench.builds.systems.protocol import BuildSystem
from qnx_workbench.host.workspace import Workspace
from qnx_workbench.model.builds import BuildRequest, DeclaredTest
from qnx_workbench.model.errors import invalid_argument

_GENERATED = re.compile(r"^# Generated (automatically using|by GNU) [Aa]utoconf", re.MULTILINE)
_SOURCE_FOLDER = re.compile(r"^(?:ac_given_)?srcdir='?(.*?)'?$", re.MULTILINE)
_RUN_BY_AUTOMAKE = re.compile(
    r"\b(?:\w*(?:LINK|COMPILER?|LOG_DRIVER|TESTS_ENVIRONMENT)|LIBTOOL|(?:CC|CXX)LD|INSTALL\w*|AUTO\w+|ACLOCAL)\b"
)


class Autotools(BuildSystem[AutotoolsRecipe]):
    """Runs a project's configure script and then make, in the workbench's own folder where it can."""

    title = name = "autotools"
    request_fields = ("cflags", "ldflags", "make_args", "cache")
    instead_of: Mapping[str, str] = {"build_dir": "Name a folder that you have configured as `path`."}
    project_files = (CONFIGURE, *AUTOCONF_FILES, MAKEFILE_AM)
    build_files = (*AUTOCONF_FILES, ".am")
    link_advice = LinkAdvice(
        add_library="Link with -l{0}: add it to `ldflags`, or to the program's LDADD in Makefile.am.",
        use_cxx_driver="Link with the C++ driver: add AC_PROG_CXX, and a C++ source to the program.",
    )

    def detect(self, path: Path) -> bool:
        if not path.is_dir():
            return super().detect(path)
        if source := _source_of(path):
            is_ours = (path / OUTPUT_FOLDER / RECORD).exists()
            return source != path or is_ours or (path / MAKEFILE_AM).is_file()
        # A Makefile that configure did not write for the workbench is the project's own way in.
        # gnulib's GNUmakefile only leads to the one that configure will write.
        makefile = makefiles.find_makefile(path)
        has_own = makefile and not (makefile.name == "GNUmakefile" and (path / MAKEFILE_AM).is_file())
        return super().detect(path) and (not has_own or (path / OUTPUT_FOLDER / RECORD).exists())

    def check(
        self, request: BuildRequest, path: Path, workspace: Workspace, env: Mapping[str, str]
    ) -> AutotoolsRecipe:
        folder = path if path.is_dir() else path.parent
        source = None if (folder / OUTPUT_FOLDER / RECORD).exists() else _source_of(folder)
        directory = workspace.resolve(str(source), "path") if source else folder
        _check_project(directory, workspace)
        for name in filter(vars(request).get, ("variant", "cache", "cflags", "ldflags") if source else ()):
            problem = f"{workspace.shorten(folder)} is already configured, and keeps its compiler and flags"
            hint = "Run `make distclean` there." if source == folder else "Name the project's folder."
            raise invalid_argument(
                name, problem, f"{hint} The workbench then configures a folder of its own."
            )
        script = read_start(directory / CONFIGURE)
        is_generated = not script or bool(_GENERATED.search(script))
        is_automake = is_generated and (directory / MAKEFILE_AM).is_file()
        template = read_start(directory / "Makefile.in")
        goes_elsewhere = is_automake or (is_generated and bool(re.search(r"@(top_)?srcdir@", template)))
        checker = FlagChecker(workspace, directory, "cache", through_shell=True)
        rules = cache(partial(_read_rules, workspace, directory))
        return AutotoolsRecipe(
            system=self,
            directory=directory,
            build_dir=folder if source or not goes_elsewhere else None,
            is_kept=bool(source),
            arguments=check_arguments(
                request.make_args or (), (), replace(checker, field="make_args"), rules
            ),
            settings=check_settings(request.cache, checker),
            cflags=replace(checker, field="cflags").check(request.cflags or ()),
            ldflags=replace(checker, field="ldflags").check(request.ldflags or ()),
            is_generated=is_generated,
            is_automake=is_automake,
            is_in_place=not (source or goes_elsewhere),
        )

    def inputs(self, recipe: AutotoolsRecipe, workspace: Workspace, is_build_file: FileTest) -> Inputs:
        flags = [flag for setting in recipe.settings if setting.name != "--prefix" for flag in setting.parts]
        flags += [*recipe.arguments.flags, *recipe.cflags, *recipe.ldflags]
        # A folder that somebody else configured has the Makefiles that will run.
        roots = [recipe.directory, *paths_read_by(flags), *filter(None, [recipe.build_dir])]
        by_hand: tuple[str, ...] = () if recipe.is_generated else (f"/{CONFIGURE}",)
        by_hand += () if recipe.is_automake else ("/Makefile.in",)
        return project_inputs(workspace, roots, lambda path: is_build_file(path) or path.endswith(by_hand))

    def outputs(self, rules: str, files: Collection[str]) -> Iterable[str]:
        return written_names(rules) if "AC_INIT" in rules else makefiles.outputs(rules, files)

    def describe(self, recipe: AutotoolsRecipe, workspace: Workspace) -> dict[str, str]:
        short, arguments = workspace.shorten, recipe.arguments
        settings = [setting.render(short) if setting.parts else setting.name for setting in recipe.settings]
        make = [*arguments.options, *(variable.render(short) for variable in arguments.variables)]
        make = ["make", *(["-C", short(recipe.build_dir)] if recipe.build_dir else []), *make]
        steps = [] if recipe.is_kept else [shlex.join([f"{short(recipe.directory)}/{CONFIGURE}", *settings])]
        return {
            "Build": " && ".join([*steps, shlex.join([*make, *arguments.goals])]),
            "Flags": shlex.join(rendered((*recipe.cflags, *recipe.ldflags), short)),
        }

    async def folder(self, job: Job, recipe: AutotoolsRecipe) -> Path:
        return choose_folder(job, recipe, "autotools")

    async def tests(self, job: Job, recipe: AutotoolsRecipe) -> list[DeclaredTest]:
        assert job.folder
        return [test for said in await list_tests(job, recipe) for test in declared_in(said, job.folder)]

    async def build(self, job: Job, recipe: AutotoolsRecipe) -> list[Path]:
        return await build_with_autotools(job, recipe)


def _read_rules(workspace: Workspace, directory: Path) -> str:
    """Returns the rules of every folder, and a recipe for each program that Automake has yet to put there."""
    files = (
        path
        for path in walk_files(workspace, directory)
        if path.name.startswith("Makefile") or path.suffix == ".am"
    )
    rules = "\n".join(map(read_start, islice(files, makefiles.MAX_READ_MAKEFILES)))
    return "\n".join([rules, *(f"\t$({name})" for name in set(_RUN_BY_AUTOMAKE.findall(rules)))])


def _source_of(folder: Path) -> Path | None:
    """Returns the project's folder, if an Autoconf script has configured `folder`."""
    found = _SOURCE_FOLDER.search(read_start(folder / CONFIG_STATUS))
    return (folder / found[1]).resolve() if found else None


def _check_project(directory: Path, workspace: Workspace) -> None:
    """Raises unless `directory` is the top of a project whose scripts a shell can read."""
    names, short = (CONFIGURE, *AUTOCONF_FILES), workspace.shorten
    folders = filter(workspace.allows, (directory, *directory.parents))
    top = next((folder for folder in folders if any((folder / name).is_file() for name in names)), None)
    if top is None:
        hint = "Name the folder that has configure or configure.ac."
        raise invalid_argument("path", f"{short(directory)} has no configure script", hint)
    if top != directory:
        problem = f"{short(directory)} is a part of the autotools project in {short(top)}"
        raise invalid_argument("path", problem, "Name that folder, and choose with `program` or `make_args`.")
    script = next(directory / name for name in names if (directory / name).is_file())
    with script.open("rb") as file:
        if file.readline().endswith(b"\r\n"):
            hint = "Convert the project's files with dos2unix, or check it out with core.autocrlf=false."
            raise invalid_argument("path", f"{short(script)} has Windows line endings", hint)
