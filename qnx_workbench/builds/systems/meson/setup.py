"""Configures a Meson build folder, unless it already has the settings that a call wants."""

import asyncio
import json
import re
import shlex
from collections.abc import Mapping
from typing import Any

from qnx_workbench.builds.flags import for_language, rendered
from qnx_workbench.builds.host_libraries.slog2 import provide_slog2
from qnx_workbench.builds.job import Job
from qnx_workbench.builds.project.files import fingerprint, read_start
from qnx_workbench.builds.systems.configuring import Record, digest_of, has_other_objects, ignore_in_git
from qnx_workbench.builds.systems.meson.machine_file import MACHINE_FILE, machine_text, own_flags
from qnx_workbench.builds.systems.meson.recipe import (
    PRIVATE_FOLDER,
    RECORD,
    RULE_FILES,
    MesonRecipe,
)
from qnx_workbench.builds.systems.meson_tests import INFO_FOLDER
from qnx_workbench.host.activity import report_progress
from qnx_workbench.model.builds import Variant

# Meson's own options, since a project can see those, and its checks of the compiler run without them.
# clang leaves a sanitizer's symbols undefined in a shared library.
_OPTIONS_OF_VARIANTS: dict[Variant | None, dict[str, str]] = {
    None: {},
    "debug": {"b_ndebug": "false"},
    "release": {"buildtype": "debugoptimized", "b_ndebug": "true"},
    "asan": {"b_sanitize": "address", "b_lundef": "false"},
    "ubsan": {"b_sanitize": "undefined", "b_lundef": "false"},
    "tsan": {"b_sanitize": "thread", "b_lundef": "false"},
    "coverage": {"b_coverage": "true"},
}


async def introspect(job: Job, subject: str) -> list[dict[str, Any]]:
    """Returns what Meson wrote of the job's folder, with the host's paths: `targets`, `tests` and so on."""
    assert job.folder
    text = await job.site.read(job.folder / INFO_FOLDER, f"intro-{subject}.json")
    entries: list[dict[str, Any]] = json.loads(job.site.with_host_paths(text) or "[]")
    return entries


async def set_up(job: Job, recipe: MesonRecipe, environment: Mapping[str, str]) -> None:
    """Configures the workbench's folder afresh if the call, the toolchain or the rules have changed."""
    site, folder = job.site, job.folder
    assert folder
    flags = own_flags(job, await provide_slog2(job))
    machine = machine_text(job, flags, has_own_packages=recipe.arguments.sets("pkg_config_path"))
    argv = ["meson", "setup", "--wrap-mode=nodownload", "--backend=ninja"]
    argv += [f"--{'cross' if site.toolchain.gnu else 'native'}-file={site.path(folder / MACHINE_FILE)}"]
    if own := recipe.machine_file:
        is_cross = site.toolchain.gnu or re.search(r"^\[host_machine\]", read_start(own), re.MULTILINE)
        argv += [f"--{'cross' if is_cross else 'native'}-file={site.path(own)}"]
    chooses_type = any(map(recipe.arguments.sets, ("buildtype", "debug", "optimization")))
    options = ({} if chooses_type else {"buildtype": "debug"}) | _options(job, recipe, flags)
    argv += [f"-D{name}={value}" for name, value in (options | _OPTIONS_OF_VARIANTS[recipe.variant]).items()]
    argv += [site.path(folder), site.path(recipe.directory)]
    # Meson reads a project's default options, and a machine file, only in a new folder.
    rules = await asyncio.to_thread(digest_of, job, RULE_FILES)
    wanted = {"argv": argv, "machine": machine, "rules": rules, "own": own and fingerprint(str(own))}
    record = Record(job, folder / RECORD)
    if await record.load() == wanted and await site.read(folder / INFO_FOLDER, "meson-info.json"):
        return
    await record.save({})
    await ignore_in_git(job, folder)
    await site.remove(folder / PRIVATE_FOLDER)
    await site.write(folder / MACHINE_FILE, machine)
    report_progress(f"Configuring {job.host.workspace.shorten(folder)}")
    await job.run(argv, cwd=recipe.directory, env=environment)
    await record.save(wanted)


async def update_kept(job: Job, recipe: MesonRecipe, environment: Mapping[str, str]) -> None:
    """Gives a folder that somebody else configured the call's options. It loses none of its own."""
    folder = job.folder
    assert folder
    current = {option["name"]: option["value"] for option in await introspect(job, "buildoptions")}
    options = _options(
        job, recipe, {name: words for name, words in current.items() if name.endswith("_args")}
    )
    if current.get("wrap_mode") != "nodownload" and any(path.endswith(".wrap") for path in job.inputs.stamps):
        options["wrap_mode"] = "nodownload"
    if changed := [
        f"-D{name}={value}" for name, value in options.items() if value != _text(current.get(name))
    ]:
        # If the folder is the workbench's own, its next build must not take these for its settings.
        await job.site.remove(folder / RECORD)
        argv = ["meson", "configure", *changed, str(folder)]
        await job.run(argv, cwd=recipe.directory, env=environment)
    if await has_other_objects(job):
        await job.run(["ninja", "-t", "clean"], cwd=folder, env=environment)


def _options(job: Job, recipe: MesonRecipe, flags: Mapping[str, list[str]]) -> dict[str, str]:
    """Returns the call's options. Its flags follow `flags`, since an option replaces the value before it."""
    locate = job.site.path
    options = dict(variable.render(locate).split("=", 1) for variable in recipe.arguments.variables)
    cflags, ldflags = rendered(recipe.cflags, locate), rendered(recipe.ldflags, locate)
    for language in ("c", "cpp"):
        given = {"args": for_language(cflags, cxx=language == "cpp"), "link_args": ldflags}
        for kind, words in given.items():
            name = f"{language}_{kind}"
            if added := [*shlex.split(options.get(name, "")), *words]:
                before, after = shlex.join(flags.get(name, ())), shlex.join(added)
                options[name] = before if before.endswith(after) else f"{before} {after}".strip()
    return options


def _text(value: object) -> str:
    """Returns a value of Meson's as a call would write it."""
    if isinstance(value, list):
        return shlex.join(value)
    return str(value).lower() if isinstance(value, bool) else str(value)
