"""What a call may ask of a configure script."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass

from qnx_workbench.builds.flags import Flag, FlagChecker
from qnx_workbench.builds.systems.arguments import BuildVariable, ToolArguments, flags_variable
from qnx_workbench.builds.systems.configuring import ConfiguredRecipe, check_value
from qnx_workbench.model.errors import invalid_argument

CONFIGURE, CONFIG_STATUS, MAKEFILE_AM = "configure", "config.status", "Makefile.am"
AUTOCONF_FILES = ("configure.ac", "configure.in")
RECORD = "qnx-workbench-configure.json"

_SWITCH = re.compile(r"--\w[\w.+-]*", re.ASCII)
_WITHOUT_DASHES = re.compile(r"(enable|disable|with|without)-.*|prefix")
_PATHS = re.compile(r"--(exec[-_])?prefix|PKG_CONFIG_PATH")
_FLAGS = re.compile(r"(\w*_)?(C|CXX|CPP|LD)FLAGS|(\w*_)?LIBS", re.ASCII)
# The answer to a check, which a cross build cannot always run. Other answers are programs and commands.
_ANSWER = re.compile(r"(?!lt_|\w*_cv_(prog|path|env)_)[a-z]\w*_cv_\w+", re.ASCII)
# configure takes any start of these names too.
_OF_THE_WORKBENCH = ("--host", "--build", "--srcdir", "--cache-file", "--no-create", "--help", "--version")


@dataclass(frozen=True, kw_only=True)
class AutotoolsRecipe(ConfiguredRecipe):
    arguments: ToolArguments
    """What the call asks of make."""
    settings: tuple[BuildVariable, ...]
    """The switches and variables for configure."""
    is_generated: bool
    """Autoconf makes the script, so it knows --host and takes variables as arguments."""
    is_automake: bool
    is_in_place: bool
    """The project can only be configured in its own folder."""

    def sets(self, name: str) -> bool:
        return any(setting.name == name for setting in self.settings)


def check_settings(cache: Mapping[str, str], checker: FlagChecker) -> tuple[BuildVariable, ...]:
    return tuple(_setting(name, value, checker) for name, value in cache.items())


def _setting(name: str, value: str, checker: FlagChecker) -> BuildVariable:
    name = f"--{name}" if _WITHOUT_DASHES.fullmatch(name) else name
    if _FLAGS.fullmatch(name):
        return flags_variable(name, value, checker)
    if _PATHS.fullmatch(name):
        paths = (Flag("", checker.path(item)) for item in value.split(os.pathsep))
        return BuildVariable(name, tuple(paths), os.pathsep.join)
    if _ANSWER.fullmatch(name) and re.fullmatch(r"\w[\w.-]*", value, re.ASCII):
        return BuildVariable(name, (Flag(value),))
    if not _SWITCH.fullmatch(name) or any(own.startswith(name) for own in _OF_THE_WORKBENCH):
        hint = (
            'Give switches such as {"--enable-x": ""} or {"--with-y": "VALUE"}, flags such as CFLAGS, LIBS '
            "or NAME_CFLAGS, PKG_CONFIG_PATH, or a check's answer such as ac_cv_func_fork. "
            "`target` chooses the compiler."
        )
        raise invalid_argument("cache", f"{name[:200]!r} is not allowed", hint)
    # configure refuses a value for a switch that turns something off.
    is_bare = not value or (value == "yes" and name.startswith(("--disable-", "--without-")))
    return BuildVariable(name, () if is_bare else (check_value(name, value, checker),))
