"""Finds the goals that make a Makefile's test programs, and that run none of them.

A goal such as `check` would run them on the host, and the first goal seldom brings them up to date.
"""

import asyncio
import contextlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from qnx_workbench.builds.job import Job, StepFailed
from qnx_workbench.builds.project.files import OBJECT_SUFFIXES, SOURCE_SUFFIXES, is_library
from qnx_workbench.builds.project.tree import binaries_under
from qnx_workbench.builds.systems.arguments import is_goal
from qnx_workbench.builds.systems.make.invocation import Invocation

NAMED_AS_A_TEST = re.compile(
    r"(?<![a-z])(?:unit|self)?(test|check|spec)s?(?![a-z])|[a-z]Tests?\b|(?<![a-z])Test"
)
_RUNS_TESTS = ("check", "test", "tests")
_NO_GOAL = "qnx-workbench-no-goal"
_RULE = re.compile(
    r"^(?<!# Not a target:\n)([^\s#:=%][^\s:=%]*)::?(?!=)([^=\n]*)\n((?:[#\t].*\n)*)", re.MULTILINE
)
_LINKS = re.compile(r"^\t.*(\s-o\s*\S|\$[({]LINK\.)", re.MULTILINE)


@dataclass(frozen=True)
class _Rule:
    prerequisites: list[str]
    text: str


async def with_test_goals(job: Job, make: Invocation) -> Invocation:
    """Returns an invocation that also makes the test programs. make prints its own rules for that."""
    arguments = make.recipe.arguments

    def with_goals(*goals: str) -> Invocation:
        return replace(make, recipe=replace(make.recipe, arguments=replace(arguments, goals=goals)))

    with contextlib.suppress(StepFailed):
        await with_goals(_NO_GOAL).run(job, "-pqr")
    printed = job.commands.pop().output
    found = await asyncio.to_thread(list, _test_programs(job, make, printed))
    first = arguments.goals or re.findall(r"^\.DEFAULT_GOAL := (\S+)$", printed, re.MULTILINE)[-1:]
    # A first goal that runs the tests is left out, since they are about to run on the target.
    own = [goal for goal in first if arguments.goals or goal not in _RUNS_TESTS]
    return with_goals(*dict.fromkeys([*own, *filter(is_goal, found)])) if found and first else make


def _test_programs(job: Job, make: Invocation, printed: str) -> Iterator[str]:
    directory, files = make.recipe.directory, printed.rpartition("\n# Files\n")[2]
    rules = {
        name: _Rule(needed.replace("|", " ").split(), text) for name, needed, text in _RULE.findall(files)
    }
    patterns = re.findall(r"^([^\s#:=]*)%([^\s.:=]*):(?!=).*\n(?:#.*\n)*\t", printed, re.MULTILINE)

    def is_linked(name: str) -> bool:
        if is_library(name) or name.endswith((*OBJECT_SUFFIXES, *SOURCE_SUFFIXES, ".h")):
            return False
        rule = rules.get(name, _Rule([], ""))
        if "Phony target" in rule.text or "\t" in rule.text:
            return "Phony target" not in rule.text and bool(_LINKS.search(rule.text))
        has_parts = any(part.endswith((*OBJECT_SUFFIXES, *SOURCE_SUFFIXES)) for part in rule.prerequisites)
        has_pattern = any(
            name.startswith(start) and name.endswith(end) for start, end in patterns if start or end
        )
        return (
            has_parts or has_pattern or any((directory / f"{name}{end}").is_file() for end in SOURCE_SUFFIXES)
        )

    wanted = [goal for goal in _RUNS_TESTS if goal in rules]
    for name in wanted:
        if not is_linked(name):
            wanted += [part for part in rules.get(name, _Rule([], "")).prerequisites if part not in wanted]
    made = (os.path.relpath(path, directory) for path in binaries_under(job.host.workspace, [directory]))
    # What a test only may be is built only if somebody has built it before.
    existing = (name for name in made if NAMED_AS_A_TEST.search(name) and (name in rules or "/" not in name))
    yield from filter(is_linked, dict.fromkeys((*wanted, *existing)))
