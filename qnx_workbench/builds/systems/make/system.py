"""make as a build system: a plain Makefile, or QNX's recursive make."""

import os
import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from qnx_workbench.builds.diagnostics.hint_facts import LinkAdvice
from qnx_workbench.builds.flags import FlagChecker
from qnx_workbench.builds.job import Job
from qnx_workbench.builds.project.files import is_or_holds
from qnx_workbench.builds.project.inputs import FileTest, Inputs, paths_read_by, project_inputs
from qnx_workbench.builds.systems.make import makefiles
from qnx_workbench.builds.systems.make.build import build_with_make
from qnx_workbench.builds.systems.make.recipe import MakeRecipe, check_arguments
from qnx_workbench.builds.systems.protocol import BuildSystem
from qnx_workbench.host.workspace import Workspace
from qnx_workbench.model.builds import BuildRequest
from qnx_workbench.model.errors import invalid_argument


class Make(BuildSystem[MakeRecipe]):
    title = name = "make"
    request_fields = ("make_args",)
    instead_of: Mapping[str, str] = {
        "cflags": 'Write make_args=["CFLAGS=..."].',
        "ldflags": 'Write make_args=["LDFLAGS=..."] or ["LDLIBS=..."].',
    }
    build_files = (*makefiles.NAMES, ".mk")
    link_advice = LinkAdvice(
        add_library="Add -l{0} to the Makefile's link line, after the objects.",
        use_cxx_driver="Link with the C++ driver, $(CXX).",
    )

    def detect(self, path: Path) -> bool:
        return is_or_holds(path, makefiles.NAMES)

    def check(
        self, request: BuildRequest, path: Path, workspace: Workspace, env: Mapping[str, str]
    ) -> MakeRecipe:
        directory = path if path.is_dir() else path.parent
        if not (makefile := makefiles.find_makefile(directory)):
            raise invalid_argument("system", f"{directory} has no Makefile", "Leave `system` out.")
        checker = FlagChecker(workspace, directory, "make_args", through_shell=True)
        return MakeRecipe(
            system=self,
            directory=directory,
            makefile=makefile,
            arguments=check_arguments(request.make_args or (), makefiles.usual_goals(makefile), checker),
            is_recursive=makefiles.is_qnx_recursive(makefile),
        )

    def inputs(self, recipe: MakeRecipe, workspace: Workspace, is_build_file: FileTest) -> Inputs:
        # In recursive make, the sources lie beside the nearest common.mk.
        folders = (recipe.directory, *recipe.directory.parents) if recipe.is_recursive else ()
        tops = [folder for folder in folders if os.path.isfile(folder / "common.mk")]
        roots = [*tops[:1], recipe.directory, *paths_read_by(recipe.arguments.flags)]
        return project_inputs(workspace, roots, is_build_file)

    def outputs(self, rules: str, files: Collection[str]) -> Iterable[str]:
        return makefiles.outputs(rules, files)

    def describe(self, recipe: MakeRecipe, workspace: Workspace) -> dict[str, str]:
        arguments = recipe.arguments
        words = ["make", "-C", workspace.shorten(recipe.directory), *arguments.options]
        words += [variable.render(workspace.shorten) for variable in arguments.variables]
        return {"Build": shlex.join([*words, *arguments.goals])}

    def programs(self, path: Path, files: Sequence[Path]) -> list[str]:
        makefile = makefiles.find_makefile(path)
        return makefiles.linked_programs(makefile) if makefile else []

    async def folder(self, job: Job, recipe: MakeRecipe) -> Path:
        return recipe.directory

    async def build(self, job: Job, recipe: MakeRecipe) -> list[Path]:
        return await build_with_make(job, recipe)
