"""Works out the variables and the environment that have make build for the wanted platform."""

import asyncio
import hashlib
import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from qnx_workbench.builds.host_libraries.slog2 import provide_slog2
from qnx_workbench.builds.job import Job
from qnx_workbench.builds.project.files import digest_together, fingerprint
from qnx_workbench.builds.project.tree import STAGE_FOLDER
from qnx_workbench.builds.systems.cmake.discovery import wrap_cmake
from qnx_workbench.builds.systems.make import makefiles
from qnx_workbench.builds.systems.make.makefiles import QCC_NAMES, MakePlatforms, read_platforms
from qnx_workbench.builds.systems.make.recipe import MakeRecipe
from qnx_workbench.builds.systems.make.variant import VariantWrappers, provide_wrappers, recursive_options
from qnx_workbench.host.files import provide_script
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.platforms.qnx.sdp import require_sdp
from qnx_workbench.platforms.toolchain import cpu_name

_HOLDS_PATH_OF_QCC = re.compile(r"^(?:export +)?(\w+)[ \t]*[:?]*=[ \t]*\S*/(?:qcc|q\+\+|QCC)(?!\S)", re.M)
_NAMES_A_DRIVER = re.compile(r"\b(CC|CXX)\b|\$[({](COMPILE|LINK)\.")
_WRAPPER = Path(__file__).with_name("qcc_wrapper.sh")


@dataclass(frozen=True)
class Invocation:
    """How one build runs make."""

    recipe: MakeRecipe
    variables: list[str]
    environment: dict[str, str]
    rules: str
    """The text of every makefile that make may read."""
    platforms: MakePlatforms | None = None
    """None where the project chooses its own compiler."""
    wrappers: VariantWrappers | None = None

    async def run(self, job: Job, *options: str) -> str:
        argv = ["make", *options, *self.variables, *self._staging(job), *self.recipe.arguments.goals]
        return await job.run(argv, cwd=self.recipe.directory, env=self.environment)

    def settings(self, job: Job) -> list[str]:
        """What the objects depend on, apart from what make can see. It blocks."""
        variables = [word for word in self.variables if not word.startswith(("V=", "VERBOSE="))]
        settings = [job.site.toolchain.title, self.environment.get("CC", ""), *variables]
        # Objects on a target cannot be compared with their headers from here.
        if job.site.target_name and not re.search(r"-MM?D?\b", self.rules):
            headers = (path for path in job.inputs.files if path.suffix.startswith((".h", ".i")))
            settings.append(digest_together({str(path): fingerprint(str(path)) for path in headers}))
        return settings

    def _staging(self, job: Job) -> list[str]:
        """The variables that keep `install` from writing into the SDP or the system."""
        arguments = self.recipe.arguments
        if not any("install" in goal for goal in arguments.goals):
            return []
        stage = job.site.path(self.recipe.directory / STAGE_FOLDER)
        if not self.recipe.is_recursive:
            return [] if arguments.sets("DESTDIR") or arguments.sets("PREFIX") else [f"DESTDIR={stage}"]
        root = f"INSTALL_ROOT_{job.site.toolchain.conventions.recursive_make_os}"
        return ["USE_INSTALL_ROOT=1", *([] if arguments.sets(root) else [f"{root}={stage}"])]


async def plan_invocation(job: Job, recipe: MakeRecipe) -> Invocation:
    site, toolchain = job.site, job.site.toolchain
    slog2 = await provide_slog2(job)
    own_rules, rules = await asyncio.to_thread(makefiles.read_rules, recipe.makefile, job.inputs)
    given = [variable.render(site.path) for variable in recipe.arguments.variables]
    environment = dict(slog2.environment)
    if recipe.is_recursive:
        environment |= await _recursive_environment(job)
    if discovering := await wrap_cmake(job):
        environment["PATH"] = f"{discovering}:{await _search_path(job, environment)}"
    if wrappers := await provide_wrappers(job):
        environment["PATH"] = f"{wrappers.search_path}:{await _search_path(job, environment)}"
    if recipe.is_recursive:
        lists = {"OSLIST": toolchain.conventions.recursive_make_os, "CPULIST": cpu_name(toolchain.arch)}
        given += [f"{name}={value}" for name, value in lists.items() if not recipe.arguments.sets(name)]
        options, variables = recursive_options(job.variant, rules)
        environment = await _with_wrapped_compilers(job, environment | options)
        return Invocation(recipe, given + variables, environment, rules, wrappers=wrappers)
    # configure has chosen the compiler, and -B would run configure again.
    if (recipe.directory / "config.status").exists():
        environment = await _with_wrapped_compilers(job, environment)
        return Invocation(recipe, given, environment, rules, wrappers=wrappers)
    platforms = await asyncio.to_thread(read_platforms, recipe, rules, toolchain, job.inputs.stamps)
    flags = ["-g", *site.path_flags, *(slog2.library_flags if toolchain.is_cross else ())]
    # Beside $(CC) or qcc, a recipe's own gcc makes a tool for the host.
    is_only_gcc = toolchain.is_cross and not (platforms.uses_qcc or _NAMES_A_DRIVER.search(rules))
    environment = await _with_wrapped_compilers(job, environment, replaces_host_compilers=is_only_gcc)
    environment |= {"AR": toolchain.ar}
    drivers = {"CC": [*_wrapped(job, wrappers, toolchain.cc), *flags]}
    drivers["CXX"] = [*_wrapped(job, wrappers, toolchain.cxx), *flags] if toolchain.cxx else []
    names = ["CC", "CXX", "LD"]
    if platforms.uses_qcc:
        folder = await _provide_wrapper(job, platforms, wrappers, flags)
        drivers = {"CC": [f"{folder}/qcc"], "CXX": [f"{folder}/q++"]}
        environment |= {name: shlex.join(driver) for name, driver in drivers.items()}
        environment["PATH"] = f"{folder}:{await _search_path(job, environment)}"
        names += sorted({*_HOLDS_PATH_OF_QCC.findall(own_rules)} - {*names})
        names = [name for name in names if not _finds_wrapper(rules, name)]
    variables = _compiler_variables(own_rules, names, drivers)
    chosen = platforms.variables | _own_folder(job, recipe, platforms, rules)
    variables += [f"{name}={value}" for name, value in chosen.items()]
    variables += [word for word in given if word.partition("=")[0] not in platforms.variables]
    return Invocation(recipe, variables, environment, rules, platforms, wrappers)


def _wrapped(job: Job, wrappers: VariantWrappers | None, driver: Sequence[str]) -> Sequence[str]:
    driver = job.neutrino.wrap(driver) if job.neutrino else driver
    return wrappers.wrap(driver) if wrappers else driver


def _own_folder(job: Job, recipe: MakeRecipe, platforms: MakePlatforms, rules: str) -> dict[str, str]:
    """Returns what gives a variant its own folder in a Makefile of QNX's IDE."""
    name = platforms.variables.get("CONFIG_NAME") or " ".join(makefiles.assigned_words(rules, "CONFIG_NAME"))
    is_free = name and platforms.folder_name and not recipe.arguments.sets("CONFIG_NAME")
    return {"CONFIG_NAME": name + job.variant.suffix} if is_free and job.variant.suffix else {}


async def _with_wrapped_compilers(
    job: Job, environment: dict[str, str], *, replaces_host_compilers: bool = False
) -> dict[str, str]:
    """Returns a copy of `environment` in which a compiler that is run by its name uses the job's library."""
    if not job.neutrino:
        return dict(environment)
    wrappers = job.neutrino.search_path(replaces_host_compilers=replaces_host_compilers)
    return environment | {"PATH": f"{wrappers}:{await _search_path(job, environment)}"}


async def _search_path(job: Job, environment: dict[str, str]) -> str:
    return environment.get("PATH") or job.site.variable("PATH") or await job.ask("sh", "-c", 'echo "$PATH"')


def _finds_wrapper(rules: str, name: str) -> bool:
    """Whether the variable always calls qcc by its bare name. It can then stay, with all its conditions."""
    programs = {value.partition(" ")[0] for value in makefiles.assignments(rules, name)}
    return bool(programs) and programs <= set(QCC_NAMES) and not makefiles.assignments(rules, "PATH")


def _compiler_variables(rules: str, names: list[str], drivers: dict[str, list[str]]) -> list[str]:
    """Assigns the compilers for the command line, since a Makefile's own CC wins over the environment."""
    variables = []
    for name in names:
        own = makefiles.assigned_words(rules, name)
        named = makefiles.driver_of(own)
        driver = drivers["CXX" if name == "CXX" or re.search(r"\+\+|QCC$", named or "") else "CC"]
        if driver and (name != "LD" or named):
            ours = shlex.join(driver).replace("$", "$$")
            variables.append(" ".join([f"{name}={ours}", *makefiles.flags_of(own, rules)]))
    return variables


async def _recursive_environment(job: Job) -> dict[str, str]:
    """Leads make to the SDP's rules, which Linux variants need too. A target that compiles has its own."""
    if job.site.target_name:
        return {}
    try:
        sdp = await require_sdp(job.host, job.site.toolchain.release)
    except WorkbenchError as error:
        message = f"This project uses QNX recursive make, whose rules come with the SDP. {error.message}"
        hint = "Install the SDP, or list the files in `sources`."
        raise WorkbenchError(error.code, message, hint) from error
    flags = sdp.environment.get("MAKEFLAGS", "")
    rules = "-I" + str(sdp.target_dir / "usr/include").replace(" ", r"\ ")
    return {**sdp.environment, "LC_ALL": "C", "MAKEFLAGS": flags if rules in flags else f"{rules} {flags}"}


async def _provide_wrapper(
    job: Job, platforms: MakePlatforms, wrappers: VariantWrappers | None, flags: Sequence[str]
) -> str:
    """Puts a `qcc` and a `q++` for this platform at the site, and returns their folder. They add `flags`.

    A Makefile can put -V in any variable, recipe or included file. Only the final command shows them all.
    """
    site, toolchain = job.site, job.site.toolchain
    is_qcc = Path(toolchain.cc[0]).name == "qcc"
    listing = await job.ask(toolchain.cc[0], "-V") if is_qcc and platforms.names_version else ""
    values = {
        "os": toolchain.os,
        "arch": toolchain.arch,
        "is_qcc": "1" * is_qcc,
        "keeps_arch": "1" * platforms.builds_each_arch,
        "versions": " ".join(sorted(set(re.findall(r"(\d[\d.]*),gcc_nto", listing)))),
    }
    lines = [f"{name}={shlex.quote(value)}" for name, value in values.items()]
    for function, driver in (("run_cc", toolchain.cc), ("run_cxx", toolchain.cxx or ("c++",))):
        own = [word for word in driver if not word.startswith("-V")]
        words = [*_wrapped(job, wrappers, own), *flags, *toolchain.conventions.thread_flags]
        lines.append(f'{function}() {{ exec {shlex.join(words)} "$@"; }}')
    body = "\n".join([*lines, await asyncio.to_thread(_WRAPPER.read_text)])
    folder = job.host.locations.cache / "make" / f"qcc-{hashlib.sha256(os.fsencode(body)).hexdigest()[:12]}"
    there = site.path(folder)
    for name in QCC_NAMES:
        text = f"#!/bin/sh\nfolder={shlex.quote(there)}\nname={name}\n{body}"
        await asyncio.to_thread(provide_script, folder / name, text)
    await site.send([folder / name for name in QCC_NAMES])
    return there
