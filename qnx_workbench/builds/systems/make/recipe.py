"""What a call may ask of make."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from qnx_workbench.builds.flags import Flag, FlagChecker
from qnx_workbench.builds.systems import arguments
from qnx_workbench.builds.systems.arguments import BuildVariable, ToolArguments
from qnx_workbench.builds.systems.make.variables import NAME, check_variable
from qnx_workbench.builds.systems.protocol import Recipe
from qnx_workbench.model.errors import invalid_argument

_SWITCHES = ("-k", "-s", "-B", "-n", "-w", "--keep-going", "--silent", "--always-make", "--dry-run")
_FLAGS = ("CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "LDLIBS", "CCFLAGS")
_PATHS = ("PREFIX", "DESTDIR", "INSTALL_ROOT_nto")
_WORDS = (
    *("V", "VERBOSE", "DEBUG", "BUILD_PROFILE", "PLATFORM"),
    *("CPULIST", "OSLIST", "VARIANTLIST", "EXCLUDE_VARIANTLIST", "USE_INSTALL_ROOT"),
)


@dataclass(frozen=True, kw_only=True)
class MakeRecipe(Recipe):
    makefile: Path
    arguments: ToolArguments
    is_recursive: bool
    """The project uses QNX recursive make, whose rules come with the SDP and choose the compiler."""


def check_arguments(
    words: Sequence[str], usual_goals: Sequence[str], checker: FlagChecker, read_rules: Callable[[], str]
) -> ToolArguments:
    options, goals, variables = [], [], []
    for word in arguments.with_job_counts(words):
        name, is_assignment, value = word.partition("=")
        if word in _SWITCHES or arguments.JOBS.fullmatch(word):
            options.append(word)
        elif is_assignment and name in _FLAGS:
            variables.append(arguments.flags_variable(name, value, checker))
        elif is_assignment and name in _PATHS:
            variables.append(BuildVariable(name, (Flag("", checker.path(value)),)))
        elif is_assignment and name in _WORDS and re.fullmatch(r"[\w ]*", value, re.ASCII):
            variables.append(BuildVariable(name, (Flag(value),)))
        elif is_assignment and NAME.fullmatch(name):
            variables.append(check_variable(name, value, read_rules(), checker))
        elif arguments.is_goal(word):
            goals.append(word)
        else:
            hint = "Give goals, -j N, -k, -s, -B, -n, -w, or NAME=VALUE."
            raise invalid_argument("make_args", f"{word[:200]!r} is not allowed", hint)
    return ToolArguments(tuple(options), tuple(goals or usual_goals), tuple(variables))
