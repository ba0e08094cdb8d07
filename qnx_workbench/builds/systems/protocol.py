"""What a build system must provide. To add one, implement `BuildSystem` and list it in `table.SYSTEMS`."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeVar

from qnx_workbench.builds.diagnostics.hint_facts import LinkAdvice
from qnx_workbench.builds.job import Job
from qnx_workbench.builds.project.inputs import FileTest, Inputs
from qnx_workbench.host.workspace import Workspace
from qnx_workbench.model.builds import BuildRequest, DeclaredTest, System, Variant

MAX_NESTED_VARIABLES = 5
UNKNOWN = "%"
"""Stands for a part of a name that only a build can tell."""
PLAIN_WORDS = r"(?:[\w./+%\" \t-]|\$[({]\w+[)}])+"
"""Names that may hold variables, but no call of a function, whose arguments need not be among its results."""


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """A request whose paths and flags have been checked. Each system adds the fields that it needs."""

    system: "BuildSystem[Any]"
    directory: Path
    variant: Variant | None = None
    """`make_recipe` sets it for every system. `variants.variant_flags` gives what the build must add."""
    note: str | None = None
    """Something to say of the build, in its warning or in the hint of its failure."""
    with_tests: bool = False
    """Also make the programs of its tests, but run none of them."""


R = TypeVar("R", bound=Recipe)


class BuildSystem(Protocol[R]):
    """One way to build a project. Only the async methods have effects, and the others block."""

    title: str
    name: System | None = None
    """Its `system` in a request and in a result. None for plain sources, which go by the compiler's name."""
    request_fields: tuple[str, ...]
    """The fields of a request that it takes, besides `path`, `system`, `variant` and `timeout_s`."""
    instead_of: Mapping[str, str] = {}
    """What to write in place of a field that it does not take."""
    project_files: tuple[str, ...] = ()
    """The names that mark a folder as one of its projects."""
    build_files: tuple[str, ...] = ()
    """The names and suffixes of the files that hold its rules."""
    link_advice: LinkAdvice | None = None

    def detect(self, path: Path) -> bool:
        """Whether this file or folder is one that it builds."""
        names = self.project_files
        return path.name in names if path.is_file() else any((path / name).is_file() for name in names)

    def check(self, request: BuildRequest, path: Path, workspace: Workspace, env: Mapping[str, str]) -> R:
        """Turns a request, whose real `path` exists, into a recipe. Raises for what is not allowed."""

    def inputs(self, recipe: R, workspace: Workspace, is_build_file: FileTest) -> Inputs:
        """The files that the build may read. `is_build_file` knows every system, as one may run another."""

    def outputs(self, rules: str, files: Collection[str]) -> Iterable[str]:
        """Texts whose words name what one of its build files says it writes. `files` are the project's."""
        return ()

    def describe(self, recipe: R, workspace: Workspace) -> dict[str, str]:
        """The rows of the approval card, by their labels. An empty one is not shown."""

    def programs(self, folder: Path) -> list[Path]:
        """The executables that a configured folder lists, read without running anything.

        A system need not have this. The programs of a build that has ended are remembered for every system.
        """
        return []

    async def folder(self, job: Job, recipe: R) -> Path | None:
        """The folder that the build needs to itself, and that is locked for it. None if it needs none."""
        return recipe.directory

    async def build(self, job: Job, recipe: R) -> list[Path]:
        """Runs the commands through `job`, and returns the binaries once they are on the host."""

    async def tests(self, job: Job, recipe: R) -> list[DeclaredTest]:
        """The tests that the project declares, after a build `with_tests`."""
        return []


def expand(words: str, variables: Mapping[str, str]) -> str:
    """Replaces each variable by its value, or by UNKNOWN if that is not known."""
    for _ in range(MAX_NESTED_VARIABLES):
        words = re.sub(
            r"\$[({](\w+)[)}]", lambda found: variables.get(found[1], UNKNOWN).strip(), words[:10_000]
        )
    return words
