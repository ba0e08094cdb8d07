"""Gives a Makefile that was written for qcc a `qcc` and a `q++` that compile for the build's platform.

A Makefile can put -V in any variable, recipe or included file. Only the final command line shows them all.
"""

import asyncio
import hashlib
import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from qnx_workbench.builds.job import Job
from qnx_workbench.builds.systems.make.platforms import QCC_NAMES, MakePlatforms
from qnx_workbench.host.files import write_atomically

_BODY = Path(__file__).with_suffix(".sh")


async def provide_wrapper(job: Job, platforms: MakePlatforms, flags: Sequence[str]) -> str:
    """Puts the scripts at the site and returns their folder there. They pass `flags` before all others."""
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
        words = [*own, *flags, *toolchain.conventions.thread_flags]
        lines.append(f'{function}() {{ exec {shlex.join(words)} "$@"; }}')
    body = "\n".join([*lines, await asyncio.to_thread(_BODY.read_text)])
    folder = job.host.locations.cache / "make" / f"qcc-{hashlib.sha256(os.fsencode(body)).hexdigest()[:12]}"
    there = site.path(folder)
    for name in QCC_NAMES:
        text = f"#!/bin/sh\nfolder={shlex.quote(there)}\nname={name}\n{body}"
        if not os.access(folder / name, os.X_OK):
            await asyncio.to_thread(write_atomically, folder / name, os.fsencode(text))
            (folder / name).chmod(0o700)
    await site.send([folder / name for name in QCC_NAMES])
    return there
