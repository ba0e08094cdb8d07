"""Asks an Automake project for its tests, and makes them without running them."""

import os
from dataclasses import dataclass
from pathlib import Path

from qnx_workbench.builds.job import Job
from qnx_workbench.builds.systems.autotools.generating import NO_REGENERATION
from qnx_workbench.builds.systems.autotools.recipe import AutotoolsRecipe

MAKE_TESTS = "qnx-workbench-tests"
_LIST_TESTS = "qnx-workbench-list"
_MARK = "qnx-workbench:"
_ASKED = ("srcdir", "TESTS", "XFAIL_TESTS", "check_PROGRAMS", "AM_TESTS_ENVIRONMENT", "TESTS_ENVIRONMENT")
_QUESTIONS = " ".join(f"$(info {_MARK}{name}=$({name}))" for name in ("CURDIR", *_ASKED))
_FOR_TESTS = " ".join(
    f"$(check_{kind})" for kind in ("LTLIBRARIES", "LIBRARIES", "PROGRAMS", "SCRIPTS", "DATA")
)


def _in_each_folder(goal: str, action: str) -> str:
    """Returns an option that gives every Makefile a goal, since make hands --eval on to those that it runs.

    The order is Automake's: a folder comes after those below it, unless SUBDIRS lists it as `.`.
    """
    folders = "$(SUBDIRS) $(if $(filter .,$(SUBDIRS)),,.)"
    loop = f'for each in {folders}; do if [ "$$each" = . ]; then {action}; else $(MAKE) -C "$$each" $@; fi'
    return f"--eval={goal}: ; +@{loop} || exit; done"


RULE_TO_MAKE_TESTS = _in_each_folder(MAKE_TESTS, f"$(MAKE) Makefile {_FOR_TESTS} $(TESTS)")
"""An option for make, after which MAKE_TESTS is a goal. `make check TESTS=` would still run check-local."""


@dataclass(frozen=True, kw_only=True)
class FolderOfTests:
    """What one Makefile says of its tests. Paths are the host's."""

    folder: Path
    """Where the tests run."""
    source_folder: Path
    """Automake gives it to each test as the variable `srcdir`."""
    tests: dict[str, Path]
    """TESTS, in order: each name with its script or its program, which is never libtool's wrapper."""
    expected_failures: frozenset[str]
    """The names in XFAIL_TESTS."""
    programs: tuple[Path, ...]
    """check_PROGRAMS, some of which only a script runs."""
    environment: str
    """AM_TESTS_ENVIRONMENT and TESTS_ENVIRONMENT: shell text that goes before each test's command."""
    log_compilers: dict[str, str]
    """For the names that are not run directly, the shell text that runs them: LOG_COMPILER and its flags."""


async def list_tests(job: Job, recipe: AutotoolsRecipe) -> list[FolderOfTests]:
    """Returns the folders that have tests, after a build. Without Automake there are none.

    A test passes with status 0, is skipped with 77, and has a hard error with 99.
    """
    assert job.folder
    if not recipe.is_automake:
        return []
    runners = f"$(info {_MARK}$(name)=$($(name)) $(AM_$(name:COMPILER=FLAGS)) $($(name:COMPILER=FLAGS)))"
    questions = f"{_QUESTIONS} $(foreach name,$(filter %LOG_COMPILER,$(.VARIABLES)),{runners}) :"
    variables = [variable.render(job.site.path) for variable in recipe.arguments.variables]
    argv = ["make", "-C", job.site.path(job.folder), _in_each_folder(_LIST_TESTS, questions), _LIST_TESTS]
    output = job.site.with_host_paths(await job.ask(*argv, *NO_REGENERATION, *variables))
    answers: list[dict[str, str]] = []
    for line in (line for line in output.split("\n") if line.startswith(_MARK)):
        name, _, value = line.removeprefix(_MARK).partition("=")
        if name == "CURDIR":
            answers.append({})
        answers[-1][name] = value.strip()
    return [_read_folder(answer) for answer in answers if answer["TESTS"] or answer["check_PROGRAMS"]]


def _read_folder(answer: dict[str, str]) -> FolderOfTests:
    folder, names, programs = (
        Path(answer["CURDIR"]),
        answer["TESTS"].split(),
        answer["check_PROGRAMS"].split(),
    )
    source_folder = Path(os.path.normpath(folder / answer["srcdir"]))

    def locate(name: str) -> Path:
        made = Path(os.path.normpath(folder / name))
        places = (made.parent / ".libs" / made.name, made, Path(os.path.normpath(source_folder / name)))
        return next(filter(Path.is_file, places), made)

    def log_compiler(name: str) -> str:
        by_extension = f"{Path(name).suffix[1:].upper()}_LOG_COMPILER"
        return answer.get(by_extension, answer.get("LOG_COMPILER", ""))

    return FolderOfTests(
        folder=folder,
        source_folder=source_folder,
        tests={name: locate(name) for name in names},
        expected_failures=frozenset(answer["XFAIL_TESTS"].split()),
        programs=tuple(map(locate, programs)),
        environment=f"{answer['AM_TESTS_ENVIRONMENT']} {answer['TESTS_ENVIRONMENT']}".strip(),
        log_compilers={name: log_compiler(name) for name in names if log_compiler(name)},
    )
