"""Runs autoreconf when a project's configure script is missing or old, and names what that writes."""

import asyncio
import re
from collections.abc import Iterator, Mapping
from typing import Any

from qnx_workbench.builds.job import Job
from qnx_workbench.builds.systems.autotools.recipe import AUTOCONF_FILES, CONFIGURE, AutotoolsRecipe
from qnx_workbench.builds.systems.configuring import digest_of
from qnx_workbench.host.activity import report_progress

# A checkout or an archive writes a template and its product in either order.
_CHECKOUT_NS = 2 * 10**9
_TEMPLATES = (*(f"/{name}" for name in AUTOCONF_FILES), ".am", ".m4")
_PRODUCTS = (f"/{CONFIGURE}", "/Makefile.in", "/aclocal.m4")
_WRITTEN = (
    "configure aclocal.m4 Makefile.in config.h.in INSTALL COPYING ar-lib compile config.guess config.sub "
    "depcomp install-sh ltmain.sh mdate-sh missing py-compile tap-driver.sh test-driver texinfo.tex ylwrap "
    "libtool.m4 ltoptions.m4 ltsugar.m4 ltversion.m4 lt~obsolete.m4 "
    # These appear only in a tree that was configured in place.
    "Makefile config.status libtool stamp-h1"
)
_CONFIGURED = re.compile(r"\bA[CM]_(CONFIG_HEADERS?|CONFIG_FILES|OUTPUT)\(\s*\[?([^\],)]*)")

NO_REGENERATION = ("ACLOCAL=:", "AUTOCONF=:", "AUTOHEADER=:", "AUTOMAKE=:")
"""Keeps make from running these by the files' dates, which a checkout or a copy to a target mixes up."""


def written_names(configure_ac: str) -> Iterator[str]:
    """Yields the names of what autoreconf and configure write for this text of configure.ac."""
    yield _WRITTEN
    for macro, files in _CONFIGURED.findall(configure_ac):
        for name, _, template in (word.partition(":") for word in files.split()):
            yield f"{name} {template or name + '.in'}" if "HEADER" in macro else name


def digests(job: Job) -> dict[str, str]:
    """Returns a digest of the templates, and one of configure and what else they make. It blocks."""
    return {"templates": digest_of(job, _TEMPLATES), "products": digest_of(job, _PRODUCTS)}


async def generate(job: Job, recipe: AutotoolsRecipe, before: Mapping[str, Any]) -> bool:
    """Runs autoreconf if need be, and returns whether it did. `before` has the last build's `digests`."""
    for options in (runs := await asyncio.to_thread(_runs, job, recipe, before)):
        report_progress(f"Generating {job.host.workspace.shorten(recipe.directory / CONFIGURE)}")
        await job.run(["autoreconf", options], cwd=recipe.directory)
    return bool(runs)


def _runs(job: Job, recipe: AutotoolsRecipe, before: Mapping[str, Any]) -> list[str]:
    """Returns the option for each run. Both in one would write over the project's INSTALL and scripts."""
    directory, stamps = recipe.directory, job.inputs.stamps
    if not (recipe.is_generated and any((directory / name).is_file() for name in AUTOCONF_FILES)):
        return []
    needed = [CONFIGURE, *(["Makefile.in"] if recipe.is_automake else [])]
    if not all((directory / name).is_file() for name in needed):
        return ["--install"]
    own = {path: stamp for path, stamp in stamps.items() if path.startswith(f"{directory}/")}
    templates = [own[path] for path in own if path.endswith(_TEMPLATES) and not path.endswith(_PRODUCTS)]
    made_at = max((own[path][2] for path in own if path.endswith(_PRODUCTS)), default=0)
    dated_at, changed_at = (max((stamp[index] for stamp in templates), default=0) for index in (2, 3))
    now = digests(job)
    if before.get("products") != now["products"]:
        return ["--install"] if dated_at > made_at + _CHECKOUT_NS else []
    if before.get("templates") == now["templates"] or changed_at <= made_at:
        return []
    return ["--install"] if dated_at > made_at else ["--install", "--force"]
