"""Names the cached builds of the workbench's own C code."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from qnx_workbench.builds.sites.site import Site
from qnx_workbench.host.files import sha256_of
from qnx_workbench.host.locations import shipped


def cache_key(site: Site, files: Sequence[Path], flags: Sequence[str]) -> str:
    """Returns a digest that changes with `files`, which are under native/, `flags` and the compiler."""
    toolchain = site.toolchain
    compiler = Path(toolchain.cc[0])
    installed = compiler.stat().st_mtime_ns if site.target_name is None else site.target_name
    contents = [(str(path.relative_to(shipped("native"))), sha256_of(path)) for path in files]
    facts = (toolchain.cc, installed, toolchain.release, flags, toolchain.conventions.native_flags, contents)
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]
