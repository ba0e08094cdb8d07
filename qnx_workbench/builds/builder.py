"""Builds a user's code, and says what came of it."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from qnx_workbench.builds.approval import ApprovalChecks, ApprovedBuild, BuildSpan, find_covered
from qnx_workbench.builds.clangd.database import publish_commands
from qnx_workbench.builds.diagnostics.hint_facts import HintFacts
from qnx_workbench.builds.diagnostics.hints import template_use, with_hint
from qnx_workbench.builds.diagnostics.parsing import describe
from qnx_workbench.builds.host_libraries.provided import read_provided
from qnx_workbench.builds.job import Job, StepFailed
from qnx_workbench.builds.locks import exclusively
from qnx_workbench.builds.neutrino_choice import build_as_needed
from qnx_workbench.builds.outputs.artifacts import (
    MAX_ARTIFACTS,
    describe_artifacts,
    describe_outdated,
    of_another_release,
)
from qnx_workbench.builds.outputs.variant_check import keep_to_variant
from qnx_workbench.builds.programs import remember_programs
from qnx_workbench.builds.project.inputs import Inputs
from qnx_workbench.builds.sites.choose import choose_site
from qnx_workbench.builds.systems.protocol import Recipe
from qnx_workbench.builds.systems.table import find_inputs, make_recipe
from qnx_workbench.builds.variants import variant_flags
from qnx_workbench.debugger.sources import Sources
from qnx_workbench.host.activity import current_activity, report_progress
from qnx_workbench.host.context import Host
from qnx_workbench.host.digests import InputsChanged
from qnx_workbench.host.tasks import in_thread_to_the_end
from qnx_workbench.model.builds import Artifact, BuildRequest, BuildResult, DeclaredTest, Diagnostic
from qnx_workbench.model.errors import Problem, WorkbenchError
from qnx_workbench.model.events import BuildChanged
from qnx_workbench.model.targets import Arch, Os
from qnx_workbench.platforms.toolchain import Toolchain
from qnx_workbench.targets.target import Target

MAX_DIAGNOSTICS = 100

WhileLocked = Callable[[BuildResult, Callable[[Path], bool]], None]
"""Gets a build's result, and a test of whether the build made a file. It runs in a thread."""


@dataclass(frozen=True)
class PlannedBuild:
    """A checked request, and what it could read if the person was asked. `name` is its path, for display."""

    name: str
    request: BuildRequest
    recipe: Recipe
    approved: ApprovedBuild | None = None
    recording: Callable[[Inputs], AbstractAsyncContextManager[None]] | None = None
    """Gets what it is about to read. It is entered before the build and left after it, under its lock."""
    on_tests: Callable[[list[DeclaredTest]], None] | None = None
    """Gets the tests that the project declares, once the build has gone well."""

    @property
    def sent_files(self) -> int:
        """How many files a target that compiles would get. They are counted only for a card."""
        return len(self.approved.covered.inputs.stamps) if self.approved else 0

    @property
    def inputs(self) -> dict[str, str]:
        return {self.name: self.approved.digest} if self.approved else {}


class Builder:
    """Takes a request through its build system, on the host or on a target, and publishes how it went."""

    def __init__(self, host: Host, sources: Sources) -> None:
        self._host = host
        self._sources = sources
        self._checks = ApprovalChecks()
        self.is_generated = self._checks.is_generated

    def plan(self, request: BuildRequest, *, for_card: bool = False) -> PlannedBuild:
        """Checks a request. It reads the project's files only `for_card`. This blocks."""
        workspace = self._host.workspace
        recipe = make_recipe(workspace, request, self._host.environment)
        name = workspace.shorten(workspace.resolve(request.path, "path"))
        approved = self._checks.approve(recipe, find_covered(workspace, recipe)) if for_card else None
        return PlannedBuild(name, request, recipe, approved)

    async def build(
        self,
        planned: PlannedBuild,
        *,
        os: Os,
        arch: Arch,
        target: Target | None = None,
        release: str | None = None,
        while_locked: WhileLocked | None = None,
    ) -> BuildResult:
        """Builds for `os` and `arch`, on `target` if need be. An error's `partial` is the result so far."""
        call_id = activity.call_id if (activity := current_activity.get()) else None
        self._host.publish(BuildChanged(planned.name, time.time(), call_id=call_id))
        result, problem = None, None
        try:
            job = Job(self._host, await choose_site(self._host, os, arch, target, release))
            job.variant = variant_flags(planned.recipe.variant, job.site.toolchain)
            report_progress(f"Building {planned.name} for {job.site.toolchain.title}")
            async with job.held:
                result, span = await self._build_locked(job, planned)
                paths = [artifact.path for artifact in result.artifacts]
                for path in paths:
                    await asyncio.to_thread(self._sources.keep, Path(path), job.compilation)
                if while_locked:
                    made = partial(span.has_made, [*job.inputs.libraries, *paths])
                    await in_thread_to_the_end(partial(while_locked, result, made))
            return result
        except WorkbenchError as error:
            if not result:  # Otherwise the build went well, and its caller failed.
                result = error.partial if isinstance(error.partial, BuildResult) else None
                problem = error.problem
            raise
        except (asyncio.CancelledError, InputsChanged) as error:
            problem = Problem("cancelled", f"{error}." if error.args else "The build was stopped.")
            raise
        except Exception as error:
            problem = Problem("internal_error", f"The build broke off: {error!r}")
            raise
        finally:
            self._host.publish(BuildChanged(planned.name, time.time(), result, problem, call_id))

    async def _build_locked(self, job: Job, planned: PlannedBuild) -> tuple[BuildResult, BuildSpan]:
        """Takes the lock, and builds between two checks of the approval."""
        recipe, approved, workspace = planned.recipe, planned.approved, self._host.workspace
        started, binaries, span, before = time.monotonic(), [], None, None
        failure: Exception | None = None
        try:
            async with asyncio.timeout(planned.request.timeout_s):
                job.folder = job.build_dir = await recipe.system.folder(job, recipe)
                if job.folder:
                    await job.held.enter_async_context(exclusively(self._host, str(job.folder)))
                if approved:
                    before = await asyncio.to_thread(find_covered, workspace, recipe)
                    await asyncio.to_thread(self._checks.check_before, approved, before)
                    job.inputs = before.inputs
                else:
                    job.inputs = await asyncio.to_thread(find_inputs, workspace, recipe)
                if planned.recording:
                    await job.held.enter_async_context(planned.recording(job.inputs))
                span = await asyncio.to_thread(self._checks.begin, job)
                await job.begin()
                binaries = await build_as_needed(job, recipe)
                if planned.on_tests:
                    planned.on_tests(await recipe.system.tests(job, recipe))
        except (StepFailed, TimeoutError) as error:
            failure = error
        except OSError as error:
            message = f"The build cannot use {error.filename or 'its folder'}: {error.strerror}."
            hint = "Check permissions and free space, or name another place in `output` or `build_dir`."
            raise WorkbenchError("build_failed", message, hint) from error
        finally:
            if span:
                await in_thread_to_the_end(partial(span.end, job))
            await asyncio.to_thread(job.note_edits)
        result = None
        if not isinstance(failure, TimeoutError):
            await publish_commands(job, recipe.directory)
        try:
            result = await asyncio.to_thread(_conclude, job, planned, binaries, failure, started)
        finally:
            await asyncio.to_thread(
                remember_programs, self._host, planned.request, recipe, result, job.build_dir
            )
        assert span
        if approved and before:
            after = await asyncio.to_thread(find_covered, workspace, recipe)
            await asyncio.to_thread(self._checks.check_after, recipe, approved, before, after)
        return result, span


def _conclude(
    job: Job, planned: PlannedBuild, binaries: list[Path], failure: Exception | None, started: float
) -> BuildResult:
    """Returns the result of a build that has ended, or raises its failure. This blocks."""
    recipe, toolchain = planned.recipe, job.site.toolchain
    old = {binary.path for binary in job.outdated}
    made = describe_artifacts(job.host.workspace, (new for new in binaries if str(new.resolve()) not in old))
    found = [said for command in job.commands for said in command.diagnostics(toolchain.licence_statuses)]
    found.sort(key=_rank)
    provided = read_provided() if job.neutrino and found else None
    facts = HintFacts(
        conventions=toolchain.conventions,
        workspace=job.host.workspace,
        directory=recipe.directory,
        link_advice=recipe.system.link_advice,
        argv=job.commands[-1].argv if job.commands else (),
        output=job.commands[-1].output if job.commands else "",
        diagnostics=found,
        inputs=job.inputs,
        host_headers=provided.headers if provided else (),
        host_names=provided.names if provided else {},
    )
    result = BuildResult(
        system=recipe.system.name or toolchain.conventions.compiler_system,
        os=toolchain.os,
        arch=toolchain.arch,
        built_on=job.site.target_name,
        directory=str(recipe.directory),
        duration_s=round(time.monotonic() - started, 3),
        error_count=sum(diagnostic.severity == "error" for diagnostic in found),
        warning_count=sum(diagnostic.severity == "warning" for diagnostic in found),
        diagnostics=tuple(with_hint(diagnostic, facts) for diagnostic in found[:MAX_DIAGNOSTICS]),
        artifacts=_suitable(made, toolchain),
        steps=tuple(command.as_step() for command in job.commands),
        outdated=tuple(job.outdated[:MAX_ARTIFACTS]) or None,
        host_neutrino=bool(job.neutrino) or None,
        variant=recipe.variant,
        build_dir=str(job.build_dir) if job.build_dir else None,
    )
    if isinstance(failure, TimeoutError):
        message = f"The build was stopped after {planned.request.timeout_s:g} s."
        hint = "Raise `timeout_s`. A project's build carries on from where it was."
        raise WorkbenchError("timeout", message, hint, partial=result)
    if failure:
        raise _failed(facts, result, recipe.note)
    if made and not result.artifacts and not old:
        raise _mismatch(job, max(made, key=lambda artifact: artifact.is_program), result)
    result = _without_other_releases(job, result)
    result = keep_to_variant(result)
    return replace(result, warning=_warning(job, result, recipe.note))


def _suitable(made: list[Artifact], toolchain: Toolchain) -> tuple[Artifact, ...]:
    """Leaves out tools that a cross build made for the host, and what earlier builds left."""
    suitable = tuple(artifact for artifact in made if artifact.suits(toolchain.os, toolchain.arch))
    # A library does not say which system it is for, so the programs beside it decide.
    programs = {artifact for artifact in made if artifact.is_program and artifact.arch == toolchain.arch}
    return () if programs and programs.isdisjoint(suitable) else suitable


def _without_other_releases(job: Job, result: BuildResult) -> BuildResult:
    """Leaves out the binaries for another QNX release, and raises if that is all of them."""
    other = of_another_release((Path(artifact.path) for artifact in result.artifacts), job.site.toolchain)
    kept = tuple(artifact for artifact in result.artifacts if Path(artifact.path) not in other)
    if kept or not other:
        return replace(result, artifacts=kept)
    binary, release = other.popitem()
    message = (
        f"The build was for QNX {job.site.toolchain.release}, "
        f"but {job.host.workspace.shorten(binary)} is for QNX {release}."
    )
    hint = "The project or its build folder names another SDP's compiler. Use $(CC), or another `build_dir`."
    raise WorkbenchError("arch_mismatch", message, hint, partial=result)


def _rank(diagnostic: Diagnostic) -> tuple[bool, bool]:
    """Sorts errors first. A missing command or file is their last, as builds often carry on after one."""
    is_error = diagnostic.severity == "error"
    is_absence = diagnostic.message.endswith(("not found", "or directory"))
    return not is_error, is_error and is_absence and diagnostic.source == "toolchain"


def _failed(facts: HintFacts, result: BuildResult, note: str | None) -> WorkbenchError:
    first = result.diagnostics[0]
    said = describe(replace(first, file=first.file and facts.short(first.file)))
    if use := template_use(first, facts):
        said = f"{facts.short(use.file or '')}:{use.line} uses a template that fails at {said}"
    more = f" (and {result.error_count - 1} more)" if result.error_count > 1 else ""
    hint = " ".join(filter(None, (note, first.hint))) or "Correct the first error, and build again."
    return WorkbenchError("build_failed", f"The build failed: {said}{more}", hint, partial=result)


def _mismatch(job: Job, artifact: Artifact, result: BuildResult) -> WorkbenchError:
    system = {True: "QNX ", False: "Linux ", None: ""}[artifact.qnx]
    message = (
        f"The build was for {job.site.toolchain.title}, but {job.host.workspace.shorten(artifact.path)} "
        f"is for {system}{artifact.arch or 'another architecture'}."
    )
    hint = "The project chooses its own compiler. Have it use $(CC), or name the `target` that it builds for."
    return WorkbenchError("arch_mismatch", message, hint, partial=result)


def _warning(job: Job, result: BuildResult, note: str | None) -> str | None:
    warnings = list(filter(None, (note, result.warning)))
    fresh_names = {Path(artifact.path).name for artifact in result.artifacts}
    if old := [binary for binary in job.outdated if Path(binary.path).name not in fresh_names]:
        warnings.append(describe_outdated(old[0], result.directory))
    elif not result.artifacts:
        warnings.append("The build made no executable or shared library.")
    if result.artifacts and not any(artifact.debug_info for artifact in result.artifacts):
        warnings.append("There is no debug information, so a crash will show no source lines. Add -g.")
    if len(result.artifacts) >= MAX_ARTIFACTS:
        warnings.append(f"Only the first {MAX_ARTIFACTS} binaries are listed. Build the goal that you need.")
    if result.error_count + result.warning_count > MAX_DIAGNOSTICS:
        warnings.append(f"Only the first {MAX_DIAGNOSTICS} diagnostics are listed.")
    return " ".join(warnings) or None
