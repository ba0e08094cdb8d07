"""What a build would do, for the request card."""

import asyncio
from collections.abc import Mapping

from qnx_workbench.builds.project.inputs import Inputs
from qnx_workbench.builds.sites.choose import host_can_build
from qnx_workbench.builds.systems.protocol import Recipe
from qnx_workbench.builds.systems.table import find_inputs, make_recipe
from qnx_workbench.host.workspace import Workspace
from qnx_workbench.model.builds import BuildRequest
from qnx_workbench.workflows.capabilities import Capabilities

Facts = tuple[tuple[str, str], ...]


def inspect_request(
    workspace: Workspace, request: BuildRequest, environment: Mapping[str, str] | None = None
) -> tuple[Recipe, Inputs]:
    """Checks a request, and finds the files that its build may read. It blocks."""
    recipe = make_recipe(workspace, request, environment)
    return recipe, find_inputs(workspace, recipe)


async def describe_build(
    bench: Capabilities, request: BuildRequest, target: str | None
) -> tuple[Facts, dict[str, str]]:
    """The card's rows, and a digest of what the build reads. It needs no connection."""
    workspace = bench.host.workspace
    recipe, inputs = await asyncio.to_thread(inspect_request, workspace, request, bench.host.environment)
    facts = [(label, text) for label, text in recipe.system.describe(recipe, workspace).items() if text]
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
