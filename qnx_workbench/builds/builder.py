"""Builds a user's code, and says what came of it."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from qnx_workbench.builds.diagnostics.hint_facts import HintFacts
from qnx_workbench.builds.diagnostics.hints import template_use, with_hint
from qnx_workbench.builds.diagnostics.parsing import describe
from qnx_workbench.builds.job import Job, StepFailed
from qnx_workbench.builds.outputs.artifacts import (
    MAX_ARTIFACTS,
    describe_artifacts,
    describe_outdated,
    of_another_release,
)
from qnx_workbench.builds.project.compilations import find_objects, note_edits
from qnx_workbench.builds.project.inputs import find_inputs
from qnx_workbench.builds.sites.choose import choose_site
from qnx_workbench.builds.systems.cmake.build import build_with_cmake
from qnx_workbench.builds.systems.make.build import build_with_make
from qnx_workbench.builds.systems.sources import build_sources
from qnx_workbench.builds.systems.table import CMakeRecipe, MakeRecipe, Recipe, SourceRecipe, make_recipe
from qnx_workbench.host.activity import report_progress
from qnx_workbench.host.context import Host
from qnx_workbench.model.builds import Artifact, BuildRequest, BuildResult, Compilation, Diagnostic
from qnx_workbench.model.errors import Problem, WorkbenchError
from qnx_workbench.model.events import BuildChanged
from qnx_workbench.model.targets import Arch, Os
from qnx_workbench.platforms.toolchain import Toolchain
from qnx_workbench.targets.target import Target

__all__ = ["BuildRequest", "Builder"]

MAX_DIAGNOSTICS = 100


class Builder:
    def __init__(self, host: Host) -> None:
        self._host = host

    async def build(
        self,
        request: BuildRequest,
        *,
        os: Os,
        arch: Arch,
        target: Target | None = None,
        release: str | None = None,
        on_built: Callable[[BuildResult, Compilation], None] | None = None,
    ) -> BuildResult:
        """`target` compiles if the host cannot. A failure's `partial` is the result so far.

        `on_built` is called in a thread, after a success.
        """
        workspace = self._host.workspace
        recipe = await asyncio.to_thread(make_recipe, workspace, request, self._host.environment)
        path = workspace.shorten(workspace.resolve(request.path, "path"))
        self._host.publish(BuildChanged(path, time.time()))
        result, problem = None, None
        try:
            site = await choose_site(self._host, os, arch, target, release)
            report_progress(f"Building {path} for {site.toolchain.title}")
            job = Job(self._host, site, await asyncio.to_thread(find_inputs, workspace, recipe))
            result = await _carry_out(job, recipe, request.timeout_s)
            if on_built:
                compilation = await asyncio.to_thread(_compilation, job, recipe)
                await asyncio.to_thread(on_built, result, compilation)
            return result
        except WorkbenchError as error:
            result, problem = error.partial if isinstance(error.partial, BuildResult) else None, error.problem
            raise
        except asyncio.CancelledError:
            problem = Problem("cancelled", "The build was stopped.")
            raise
        except Exception as error:
            problem = Problem("internal_error", f"The build broke off: {error!r}")
            raise
        finally:
            self._host.publish(BuildChanged(path, time.time(), result, problem))


async def _carry_out(job: Job, recipe: Recipe, timeout_s: float) -> BuildResult:
    started = time.monotonic()
    binaries: list[Path] = []
    failure: Exception | None = None
    try:
        async with asyncio.timeout(timeout_s):
            binaries = await _run_system(job, recipe)
    except (StepFailed, TimeoutError) as error:
        failure = error
    except OSError as error:
        message = f"The build cannot use {error.filename or 'its folder'}: {error.strerror}."
        hint = "Check permissions and free space, or name another place in `output` or `build_dir`."
        raise WorkbenchError("build_failed", message, hint) from error
    finally:
        job.compilation = await asyncio.to_thread(note_edits, job.compilation, job.host.locations.cache)
    old = {each.path for each in job.outdated}
    binaries = [each for each in binaries if str(each.resolve()) not in old]
    made = await asyncio.to_thread(describe_artifacts, job.host.workspace, binaries)
    facts = await asyncio.to_thread(_gather_facts, job, recipe)
    result = await asyncio.to_thread(_summarise, job, facts, made, time.monotonic() - started)
    if isinstance(failure, TimeoutError):
        message = f"The build was stopped after {timeout_s:g} s."
        hint = "Raise `timeout_s`. make and CMake carry on from where they were."
        raise WorkbenchError("timeout", message, hint, partial=result)
    if failure:
        raise _failed(facts, result)
    if made and not result.artifacts and not old:
        raise _mismatch(job, max(made, key=lambda each: each.is_program), result)
    built = [Path(each.path) for each in result.artifacts]
    other = await asyncio.to_thread(of_another_release, built, job.site.toolchain)
    if other and len(other) == len(built):
        raise _wrong_release(job, *other.popitem(), result)
    result = replace(
        result, artifacts=tuple(each for each in result.artifacts if Path(each.path) not in other)
    )
    return replace(result, warning=_warning(job, result))


async def _run_system(job: Job, recipe: Recipe) -> list[Path]:
    if isinstance(recipe, MakeRecipe):
        return await build_with_make(job, recipe)
    if isinstance(recipe, CMakeRecipe):
        return await build_with_cmake(job, recipe)
    return await build_sources(job, recipe)


def _compilation(job: Job, recipe: Recipe) -> Compilation:
    objects = [
        str(path) for path in (*job.inputs.files, *job.inputs.libraries) if path.suffix in (".o", ".a")
    ]
    if isinstance(recipe, SourceRecipe):
        return replace(job.compilation, sources=frozenset(map(str, recipe.sources)), objects=tuple(objects))
    if job.site.target_name:
        return replace(job.compilation, may_have_stale_headers=isinstance(recipe, MakeRecipe))
    objects += find_objects([job.build_folder] if job.build_folder else job.inputs.folders)
    return replace(job.compilation, objects=tuple(dict.fromkeys(objects)))


def _gather_facts(job: Job, recipe: Recipe) -> HintFacts:
    toolchain = job.site.toolchain
    systems: dict[type, str] = {MakeRecipe: "make", CMakeRecipe: "cmake"}
    found = [each for command in job.commands for each in command.diagnostics(toolchain.licence_statuses)]
    return HintFacts(
        conventions=toolchain.conventions,
        system=systems.get(type(recipe), toolchain.conventions.compiler_system),
        argv=job.commands[-1].argv if job.commands else (),
        output=job.commands[-1].output if job.commands else "",
        diagnostics=sorted(found, key=_rank),
        workspace=job.host.workspace,
        directory=recipe.directory,
        inputs=job.inputs.files,
    )


def _summarise(job: Job, facts: HintFacts, made: list[Artifact], duration_s: float) -> BuildResult:
    toolchain, found = job.site.toolchain, facts.diagnostics
    return BuildResult(
        system=facts.system,
        os=toolchain.os,
        arch=toolchain.arch,
        built_on=job.site.target_name,
        directory=str(facts.directory),
        duration_s=round(duration_s, 3),
        error_count=sum(each.severity == "error" for each in found),
        warning_count=sum(each.severity == "warning" for each in found),
        diagnostics=tuple(with_hint(each, facts) for each in found[:MAX_DIAGNOSTICS]),
        artifacts=_suitable(made, toolchain),
        steps=tuple(each.as_step() for each in job.commands),
        outdated=tuple(job.outdated[:MAX_ARTIFACTS]) or None,
    )


def _suitable(made: list[Artifact], toolchain: Toolchain) -> tuple[Artifact, ...]:
    """Leaves out tools that a cross build made for the host, and what earlier builds left."""
    suitable = tuple(each for each in made if each.suits(toolchain.os, toolchain.arch))
    # A library does not say which system it is for, so the programs beside it decide.
    programs = [each for each in made if each.is_program and each.arch == toolchain.arch]
    return () if programs and not any(each in suitable for each in programs) else suitable


def _rank(diagnostic: Diagnostic) -> tuple[bool, bool]:
    """Errors first, and last among them a missing command or file, since builds often carry on after one."""
    is_error = diagnostic.severity == "error"
    is_absence = diagnostic.source == "toolchain" and diagnostic.message.endswith(
        ("not found", "or directory")
    )
    return not is_error, is_error and is_absence


def _failed(facts: HintFacts, result: BuildResult) -> WorkbenchError:
    first = result.diagnostics[0]
    said = describe(replace(first, file=first.file and facts.short(first.file)))
    if use := template_use(first, facts):
        said = f"{facts.short(use.file or '')}:{use.line} uses a template that fails at {said}"
    more = f" (and {result.error_count - 1} more)" if result.error_count > 1 else ""
    hint = first.hint or "Correct the first error, and build again."
    return WorkbenchError("build_failed", f"The build failed: {said}{more}", hint, partial=result)


def _mismatch(job: Job, artifact: Artifact, result: BuildResult) -> WorkbenchError:
    system = {True: "QNX ", False: "Linux ", None: ""}[artifact.qnx]
    message = (
        f"The build was for {job.site.toolchain.title}, but {job.host.workspace.shorten(artifact.path)} "
        f"is for {system}{artifact.arch or 'another architecture'}."
    )
    hint = "The project chooses its own compiler. Have it use $(CC), or name the `target` that it builds for."
    return WorkbenchError("arch_mismatch", message, hint, partial=result)


def _wrong_release(job: Job, binary: Path, release: str | None, result: BuildResult) -> WorkbenchError:
    message = (
        f"The build was for QNX {job.site.toolchain.release}, "
        f"but {job.host.workspace.shorten(binary)} is for QNX {release}."
    )
    hint = "The project or its build folder names another SDP's compiler. Use $(CC), or another `build_dir`."
    return WorkbenchError("arch_mismatch", message, hint, partial=result)


def _warning(job: Job, result: BuildResult) -> str | None:
    warnings = []
    fresh_names = {Path(each.path).name for each in result.artifacts}
    if old := [each for each in job.outdated if Path(each.path).name not in fresh_names]:
        warnings.append(describe_outdated(old[0], result.directory))
    elif not result.artifacts:
        warnings.append("The build made no executable or shared library.")
    if result.artifacts and not any(each.debug_info for each in result.artifacts):
        warnings.append("There is no debug information, so a crash will show no source lines. Add -g.")
    if len(result.artifacts) >= MAX_ARTIFACTS:
        warnings.append(f"Only the first {MAX_ARTIFACTS} binaries are listed. Build the goal that you need.")
    if result.error_count + result.warning_count > MAX_DIAGNOSTICS:
        warnings.append(f"Only the first {MAX_DIAGNOSTICS} diagnostics are listed.")
    return " ".join(warnings) or None
