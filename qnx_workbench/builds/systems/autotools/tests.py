"""Turns what Automake says of its tests into the commands that `make check` would run."""

import os
from collections.abc import Iterator
from pathlib import Path

from qnx_workbench.builds.systems.autotools.checks import FolderOfTests
from qnx_workbench.model.builds import SKIP_STATUS, DeclaredTest


def declared_in(said: FolderOfTests, top: Path) -> Iterator[DeclaredTest]:
    for name, path in said.tests.items():
        argv: tuple[str, ...] = (str(path),)
        # These are the project's own lines of shell, which `make check` runs in the same way.
        if before := f"{said.environment} {said.log_compilers.get(name, '')}".strip():
            argv = ("sh", "-c", f'{before} "$0"', *argv)
        yield DeclaredTest(
            name=os.path.relpath(said.folder / name, top),
            runner="automake",
            argv=argv,
            cwd=str(said.folder),
            env={"srcdir": str(said.source_folder)},
            expects_failure=name in said.expected_failures,
            skip_status=SKIP_STATUS,
        )
