"""Finds out how make compiles each source, and remembers it for the builds that compile only some."""

import asyncio
from collections.abc import Iterable

from qnx_workbench.builds.job import Job
from qnx_workbench.builds.project.files import OBJECT_SUFFIXES, SOURCE_SUFFIXES, short_digest
from qnx_workbench.builds.systems.make.echoed import echoed_entries, list_commands
from qnx_workbench.builds.systems.make.invocation import Invocation
from qnx_workbench.builds.systems.make.rebuilding import Products
from qnx_workbench.elf.binaries import is_loadable
from qnx_workbench.host.stored import StoredFormat
from qnx_workbench.model.builds import CompileCommand

_FORMAT = StoredFormat(1, lambda fields: (str(fields["rules"]), dict(fields["entries"])))


async def find_compile_commands(job: Job, make: Invocation, products: Products) -> list[CompileCommand]:
    """Returns the entries from what make printed, now or earlier, and from a dry run if some lack."""
    path = job.host.locations.cache / "make" / f"commands-{short_digest(make.recipe.directory)}.json"
    sources = {name for name in job.inputs.stamps if name.endswith(SOURCE_SUFFIXES)}
    rules = short_digest([products.maker, make.rules, sorted(sources)])
    stored = await asyncio.to_thread(_FORMAT.load, path)
    known_rules, known = stored or ("", {})
    entries: dict[str, CompileCommand] = dict(known) if rules == known_rules else {}
    entries |= await asyncio.to_thread(_read, job, make, (command.output for command in job.commands))
    # A dry run still runs the lines that name $(MAKE), which must not clean or install a second time.
    may_ask = not job.site.target_name and not any(map(_has_effects, make.recipe.arguments.goals))
    if rules != known_rules and sources - entries.keys() and may_ask:
        made = (path for path in products.relevant() if not products.is_vendors(path))
        compiled = [path for path in made if path.suffix in OBJECT_SUFFIXES or is_loadable(path)]
        job.outputs.update(path.name for path in compiled)
        listing = await list_commands(job, make, compiled)
        entries = await asyncio.to_thread(_read, job, make, [listing]) | entries
    if (rules, entries) != (known_rules, known):
        await asyncio.to_thread(_FORMAT.save, path, {"rules": rules, "entries": entries})
    return list(entries.values())


def _has_effects(goal: str) -> bool:
    return "clean" in goal or "install" in goal


def _read(job: Job, make: Invocation, outputs: Iterable[str]) -> dict[str, CompileCommand]:
    """The variant's flags are added, since make does not print what its wrappers add. This blocks."""
    return echoed_entries(job, outputs, make.recipe.directory, job.variant.compile_flags)
