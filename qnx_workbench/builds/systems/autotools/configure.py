"""Runs a configure script for the job's platform, unless its last run was the same."""

import asyncio
import os
import platform
import re
import shlex
from dataclasses import replace

from qnx_workbench.builds.flags import for_language, rendered
from qnx_workbench.builds.host_libraries.slog2 import provide_slog2
from qnx_workbench.builds.job import Job, StepFailed
from qnx_workbench.builds.project.tree import OUTPUT_FOLDER
from qnx_workbench.builds.systems import configuring
from qnx_workbench.builds.systems.autotools import generating
from qnx_workbench.builds.systems.autotools.recipe import CONFIGURE, RECORD, AutotoolsRecipe
from qnx_workbench.host.activity import report_progress

_MAX_QUOTED_LINES = 20
_PLACE_OF_AN_ERROR = re.compile(r"^configure: error: in [`'].*':\n", re.MULTILINE)
_TEST_OF_A_COMPILER = re.compile(
    r"checking whether the \S+ compiler works\nconfigure:\d+: .*\n((?:(?!configure:).*\n)+)"
)


def record_of(job: Job, recipe: AutotoolsRecipe) -> configuring.Record:
    assert job.folder
    return configuring.Record(job, job.folder / (OUTPUT_FOLDER if recipe.is_in_place else "") / RECORD)


async def configure(job: Job, recipe: AutotoolsRecipe, environment: dict[str, str]) -> bool:
    """Configures the job's folder, and returns whether that was needed. A folder of our own starts empty.

    make compiles nothing again for a change of flags, whether in the call or in the project's rules.
    """
    site, folder, record = job.site, job.folder, record_of(job, recipe)
    assert folder
    argv, variables = await _command(job, recipe)
    before = await record.load()
    of_make = [given.render() for given in recipe.arguments.variables if given.name not in ("V", "DESTDIR")]
    wanted: dict[str, object] = {"argv": argv, "variables": variables, "of_make": of_make}
    wanted |= await asyncio.to_thread(_state, job, recipe)
    if wanted.items() <= before.items():
        return False
    if await generating.generate(job, recipe, before):
        now = await asyncio.to_thread(recipe.system.inputs, recipe, job.host.workspace, lambda _: False)
        wanted |= await asyncio.to_thread(_state, replace(job, inputs=now), recipe)
    if not recipe.is_in_place:
        await site.remove(folder)
    await record.save(before | {"argv": None})
    await configuring.ignore_in_git(job, record.path.parent)
    report_progress(f"Configuring {job.host.workspace.shorten(folder)}")
    try:
        await job.run(argv, cwd=folder, env=environment | variables)
    except StepFailed:
        await _explain_failure(job)
        raise
    ran = job.commands[-1]
    ran.output = ran.output.replace("configure: WARNING: unrecognized", "configure: warning: unrecognized")
    await record.save(wanted | {"written": before.get("written", [])})
    return True


def _state(job: Job, recipe: AutotoolsRecipe) -> dict[str, str]:
    """Returns digests of the files whose change calls for a new start. It blocks."""
    state = generating.digests(job)
    # Objects on a target cannot be compared with their headers from here.
    if job.site.target_name and not (recipe.is_automake or recipe.is_in_place):
        state["headers"] = configuring.digest_of(job, (".h", ".hh", ".hpp", ".hxx", ".inc", ".inl"))
    return state


async def _command(job: Job, recipe: AutotoolsRecipe) -> tuple[list[str], dict[str, str]]:
    """Returns the command and its environment. A hand-written script takes variables only from there."""
    site, script = job.site, recipe.directory / CONFIGURE
    assert job.folder
    # Automake refuses a space in the path by which the script is called.
    argv = [f"{os.path.relpath(recipe.directory, job.folder)}/{CONFIGURE}"]
    argv = argv if os.access(script, os.X_OK) and not recipe.is_generated else ["sh", *argv]
    if recipe.is_generated and (gnu := site.toolchain.gnu):
        argv += [f"--build={platform.machine()}-linux-gnu", f"--host={gnu.triplet}"]
    variables = await _variables(job, recipe)
    for setting in recipe.settings:
        if setting.name.startswith("--"):
            argv.append(setting.render(site.path) if setting.parts else setting.name)
        else:
            variables.setdefault(setting.name, setting.render(site.path).partition("=")[2])
    if recipe.is_generated:
        return [*argv, *(f"{name}={value}" for name, value in variables.items())], {}
    return argv, variables


async def _variables(job: Job, recipe: AutotoolsRecipe) -> dict[str, str]:
    site, toolchain = job.site, job.site.toolchain
    slog2, variant = await provide_slog2(job), configuring.flags_of_variant(job, recipe)
    drivers = configuring.compilers(job)
    variables = {"CC": " ".join(drivers["c"]), "CXX": " ".join(drivers.get("cpp", ()))}
    if gnu := toolchain.gnu:
        variables["AR"] = toolchain.ar
        variables |= {name.upper(): path for name, path in gnu.programs.items() if name not in ("gcc", "g++")}
        folders, sysroot = configuring.package_search(gnu, has_own=recipe.sets("PKG_CONFIG_PATH"))
        variables |= {"PKG_CONFIG_LIBDIR": os.pathsep.join(folders), "PKG_CONFIG_SYSROOT_DIR": sysroot}
    cflags, ldflags = rendered(recipe.cflags, site.path), rendered(recipe.ldflags, site.path)
    # LDFLAGS come before the objects, where a library would be dropped as not needed.
    libraries = [flag for flag in ldflags if flag.startswith("-l") or flag.endswith((".a", ".so"))]
    options = [flag for flag in ldflags if flag not in libraries]
    added = {
        "CFLAGS": [*site.path_flags, *for_language(cflags, cxx=False), *variant.compile_flags],
        "CXXFLAGS": [*site.path_flags, *for_language(cflags, cxx=True), *variant.compile_flags],
        "LDFLAGS": [*options, *slog2.library_flags, *toolchain.conventions.link_flags, *variant.link_flags],
        "LIBS": [*libraries, *variant.libraries],
    }
    given = {setting.name: setting.render(site.path).partition("=")[2] for setting in recipe.settings}
    for name, words in added.items():
        debugging = "-g" if name in ("CFLAGS", "CXXFLAGS") else ""
        parts = (debugging, given.get(name, site.variable(name)), shlex.join(words))
        variables[name] = " ".join(filter(None, parts))
    return {name: value for name, value in variables.items() if value}


async def _explain_failure(job: Job) -> None:
    """Puts what the compiler said in the output, when configure says only that it does not work."""
    assert job.folder
    failed = job.commands[-1]
    failed.output = _PLACE_OF_AN_ERROR.sub("", failed.output)
    if "compiler cannot create executables" in failed.output:
        log = job.site.with_host_paths(await job.site.read(job.folder, "config.log"))
        said = "".join(_TEST_OF_A_COMPILER.findall(log)).split("\n")[:_MAX_QUOTED_LINES]
        before, _, after = failed.output.rpartition("configure: error: ")
        failed.output = "\n".join([before, *said, f"configure: error: {after}"])
