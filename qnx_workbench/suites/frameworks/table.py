"""Lists the frameworks, and tells which one a program is linked with."""

import mmap
from collections.abc import Sequence
from pathlib import Path

from qnx_workbench.suites.frameworks.catch2 import Catch2, Catch2Version2
from qnx_workbench.suites.frameworks.doctest import Doctest
from qnx_workbench.suites.frameworks.googletest import GoogleTest
from qnx_workbench.suites.frameworks.protocol import Framework

FRAMEWORKS: Sequence[Framework] = (GoogleTest(), Catch2Version2(), Catch2(), Doctest())


def framework_of(program: Path) -> Framework | None:
    """Returns the framework whose marks the program holds. This blocks."""
    with program.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        return next((each for each in FRAMEWORKS if any(data.find(mark) >= 0 for mark in each.marks)), None)
