"""What a call may ask of Meson."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from qnx_workbench.builds.flags import FlagChecker
from qnx_workbench.builds.systems import arguments
from qnx_workbench.builds.systems.arguments import BuildVariable, ToolArguments
from qnx_workbench.builds.systems.configuring import ConfiguredRecipe, check_value
from qnx_workbench.model.errors import invalid_argument

MESON_BUILD = "meson.build"
RULE_FILES = (MESON_BUILD, "meson_options.txt", "meson.options", ".wrap")
PRIVATE_FOLDER = "meson-private"
RECORD = "qnx-workbench-meson.json"

_OPTION = re.compile(r"(?:\w[\w.+-]*:)?(?:build\.)?(\w[\w.-]*)", re.ASCII)
_PATHS = ("prefix", "pkg_config_path", "cmake_prefix_path", "b_thinlto_cache_dir")
_REFUSED = {
    "wrap_mode": "The workbench downloads nothing. Run `meson subprojects download` yourself.",
    "backend": "The workbench builds with Ninja.",
    "genvslite": "The workbench builds with Ninja.",
}


@dataclass(frozen=True, kw_only=True)
class MesonRecipe(ConfiguredRecipe):
    arguments: ToolArguments
    """Ninja's options, the goals, and Meson's options as the variables."""
    machine_file: Path | None
    """The project's own cross file or native file."""


def check_arguments(words: Sequence[str], cache: Mapping[str, str], checker: FlagChecker) -> ToolArguments:
    options, goals = [], []
    for word in arguments.with_job_counts(words):
        if arguments.JOBS.fullmatch(word):
            options.append(word)
        elif word in ("-v", "--verbose", "-k"):
            options.append("-k0" if word == "-k" else "-v")
        elif arguments.is_goal(word):
            goals.append(word)
        else:
            hint = "Give the names of targets, -j N, -k or -v. Meson's options go in `cache`."
            raise invalid_argument("make_args", f"{word[:200]!r} is not allowed", hint)
    variables = tuple(_option(name, value, checker) for name, value in cache.items())
    return ToolArguments(tuple(options), tuple(goals), variables)


def _option(full_name: str, value: str, checker: FlagChecker) -> BuildVariable:
    if not (found := _OPTION.fullmatch(full_name)):
        hint = "Write NAME or SUBPROJECT:NAME, with no -D."
        raise invalid_argument("cache", f"{full_name[:200]!r} is no option", hint)
    name = found[1].replace("-", "_")
    if hint := _REFUSED.get(name, ""):
        raise invalid_argument("cache", f"{name} is not allowed", hint)
    # A project's own option may be handed to the compiler too.
    if name.lower().endswith(("_args", "flags")) and value not in ("true", "false"):
        return arguments.flags_variable(full_name, value, checker)
    items = value.split(",") if value else ()
    parts = (check_value(name, item, checker, is_path=name in _PATHS) for item in items)
    return BuildVariable(full_name, tuple(parts), ",".join)
