"""Checks the goals, job counts and variables that a call gives to a build tool, where the tools agree."""

import os
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from qnx_workbench.builds.flags import Flag, FlagChecker, rendered
from qnx_workbench.model.errors import invalid_argument

MAX_JOBS = 256
DEFAULT_JOBS = min(os.cpu_count() or 1, MAX_JOBS)
JOBS = re.compile(r"(?:-j|--jobs=?|--parallel=?)(\d*)", re.ASCII)

_GOAL = re.compile(r"\w[\w+./-]*", re.ASCII)


@dataclass(frozen=True)
class BuildVariable:
    name: str
    parts: tuple[Flag, ...]
    join: Callable[[list[str]], str] = ";".join

    def render(self, locate: Callable[[Path], str] = str) -> str:
        return f"{self.name}={self.join(rendered(self.parts, locate))}"


@dataclass(frozen=True)
class ToolArguments:
    """What a call asks of a build tool, once it has been checked."""

    options: tuple[str, ...]
    goals: tuple[str, ...]
    variables: tuple[BuildVariable, ...]

    @property
    def flags(self) -> list[Flag]:
        return [flag for variable in self.variables for flag in variable.parts]

    def sets(self, name: str) -> bool:
        return any(variable.name.partition(":")[0] == name for variable in self.variables)


def is_goal(word: str) -> bool:
    return bool(_GOAL.fullmatch(word)) and ".." not in word


def with_job_counts(words: Sequence[str]) -> Iterator[str]:
    """`words`, with each way to ask for jobs written as -jN. A bare -j would start jobs without limit."""
    remaining = list(words)
    while remaining:
        word = remaining.pop(0)
        if jobs := JOBS.fullmatch(word):
            has_next = not jobs[1] and remaining and re.fullmatch(r"[0-9]+", remaining[0])
            count = (remaining.pop(0) if has_next else jobs[1]) or str(DEFAULT_JOBS)
            if len(count) > 3 or not 1 <= int(count) <= MAX_JOBS:
                raise invalid_argument("make_args", f"asks for {count[:20]} jobs", f"Use 1 to {MAX_JOBS}.")
            word = f"-j{count}"
        yield word


def flags_variable(name: str, value: str, checker: FlagChecker) -> BuildVariable:
    """Checks a variable such as CFLAGS, whose value a shell will split into flags."""
    try:
        words = shlex.split(value)
    except ValueError as error:
        raise invalid_argument(checker.field, f"{name}: {error}", "Close the quote.") from error
    return BuildVariable(name, checker.check(words), shlex.join)
