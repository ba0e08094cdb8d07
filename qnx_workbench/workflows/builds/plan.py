"""What a build would do, for the request card."""

import asyncio
import shlex
from collections.abc import Mapping

from qnx_workbench.builds.flags import rendered
from qnx_workbench.builds.project.inputs import Inputs, find_inputs
from qnx_workbench.builds.sites.choose import host_can_build
from qnx_workbench.builds.systems.table import MakeRecipe, Recipe, SourceRecipe, make_recipe
from qnx_workbench.host.workspace import Workspace
from qnx_workbench.model.builds import BuildRequest
from qnx_workbench.workflows.capabilities import Capabilities

Facts = tuple[tuple[str, str], ...]


def inspect_request(
    workspace: Workspace, request: BuildRequest, environment: Mapping[str, str] | None = None
) -> tuple[Recipe, Inputs]:
    """It blocks."""
    recipe = make_recipe(workspace, request, environment)
    return recipe, find_inputs(workspace, recipe)


async def describe_build(
    bench: Capabilities, request: BuildRequest, target: str | None
) -> tuple[Facts, dict[str, str]]:
    """The card's rows, and a digest of what the build reads. It needs no connection."""
    workspace = bench.host.workspace
    recipe, inputs = await asyncio.to_thread(inspect_request, workspace, request, bench.host.environment)
    facts = _facts(workspace, recipe)
    info = bench.targets.info(target) if target else None
    if (
        info
        and info.kind != "local"
        and info.arch
        and not await host_can_build(bench.host, info.os, info.arch)
    ):
        files = "1 file" if len(inputs.files) == 1 else f"{len(inputs.files)} files"
        facts.append(("Built on", f"{target}, which is sent {files}"))
    path = workspace.shorten(workspace.resolve(request.path, "path"))
    return tuple(facts), {path: await asyncio.to_thread(inputs.digest)}


def _facts(workspace: Workspace, recipe: Recipe) -> list[tuple[str, str]]:
    short = workspace.shorten
    variables = (
        [] if isinstance(recipe, SourceRecipe) else [v.render(short) for v in recipe.settings.variables]
    )
    if isinstance(recipe, MakeRecipe):
        words = ["make", "-C", short(recipe.directory), *recipe.settings.options, *variables]
        return [("Build", shlex.join([*words, *recipe.settings.goals]))]
    flags = rendered((*recipe.cflags, *recipe.ldflags), short)
    if isinstance(recipe, SourceRecipe):
        rows = {
            "Build": shlex.join(map(short, recipe.sources)),
            "Flags": shlex.join(flags),
            "Output": short(recipe.output) if recipe.output else "",
        }
    else:
        words = ["cmake", "-S", short(recipe.directory), *(f"-D{each}" for each in variables)]
        words += ["-B", short(recipe.build_dir)] if recipe.build_dir else []
        words += ["--preset", recipe.preset] if recipe.preset else []
        words += ["--toolchain", short(recipe.toolchain_file)] if recipe.toolchain_file else []
        rows = {
            "Build": shlex.join(words),
            "Goals": shlex.join((*recipe.settings.goals, *recipe.settings.options)),
            "Flags": shlex.join(flags),
        }
    return [(label, text) for label, text in rows.items() if text]
