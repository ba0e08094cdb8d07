"""Builds plainly, or with native/neutrino if the project turns out to need QNX's headers or names."""

import asyncio
from dataclasses import replace
from pathlib import Path

from qnx_workbench.builds.host_libraries.decisions import Decision
from qnx_workbench.builds.host_libraries.neutrino import provide_neutrino
from qnx_workbench.builds.host_libraries.signs import Sign, find_guarded, find_sign, is_still_missing
from qnx_workbench.builds.job import Job, StepFailed
from qnx_workbench.builds.systems.protocol import Recipe
from qnx_workbench.builds.systems.table import find_inputs, shell_outputs


async def build_as_needed(job: Job, recipe: Recipe) -> list[Path]:
    """Runs the recipe's build system, and leaves in `job` only the attempt that counts.

    Only the compiler knows which files and which branches of an #if it reads, so the plain build is the test.
    """
    if job.site.toolchain.conventions.has_neutrino:
        return await recipe.system.build(job, recipe)
    decision = Decision(job, recipe.system.describe(recipe, job.host.workspace))
    if not (sign := await asyncio.to_thread(decision.recall)):
        try:
            binaries = await recipe.system.build(job, recipe)
        except StepFailed:
            if not (sign := await find_sign(job, [], has_failed=True)):
                raise
        else:
            if not (sign := await find_sign(job, binaries, has_failed=False)):
                return binaries
        await asyncio.to_thread(decision.remember, sign)
        await asyncio.to_thread(_discard_attempt, job, recipe)
    return await _build_with_neutrino(job, recipe, decision, sign)


async def _build_with_neutrino(job: Job, recipe: Recipe, decision: Decision, sign: Sign) -> list[Path]:
    job.neutrino = await provide_neutrino(job, as_qnx=sign.as_qnx)
    try:
        return await recipe.system.build(job, recipe)
    except StepFailed:
        if sign.as_qnx or not (guarded := await asyncio.to_thread(find_guarded, job)):
            if await asyncio.to_thread(is_still_missing, job, sign):
                await asyncio.to_thread(decision.forget)
            raise
    await asyncio.to_thread(decision.remember, guarded)
    await asyncio.to_thread(_discard_attempt, job, recipe)
    return await _build_with_neutrino(job, recipe, decision, guarded)


def _discard_attempt(job: Job, recipe: Recipe) -> None:
    """Forgets what the commands so far said, but not what they wrote. This blocks."""
    job.outputs.update(*(shell_outputs(command.output) for command in job.commands))
    job.commands, job.outdated = [], []
    # The sources stay as they were approved.
    now = find_inputs(job.host.workspace, recipe)
    job.inputs = replace(job.inputs, products=now.products | now.libraries)
