"""Names the cached builds of the workbench's own C code."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

from qnx_workbench.builds.sites.site import Site
from qnx_workbench.host.files import sha256_of


def cache_key(site: Site, files: Sequence[Path], flags: Sequence[str]) -> str:
    """Returns a digest that changes with `files`, `flags` and the compiler. It blocks."""
    toolchain = site.toolchain
    compiler = Path(toolchain.cc[0])
    installed = compiler.stat().st_mtime_ns if site.target_name is None else site.target_name
    top = os.path.commonpath(files)
    contents = [(os.path.relpath(path, top), sha256_of(path)) for path in files]
    facts = (toolchain.cc, installed, toolchain.release, flags, toolchain.conventions.native_flags, contents)
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]
