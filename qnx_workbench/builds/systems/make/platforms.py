"""Which platform a Makefile builds for by itself, and how to have it build for another. It blocks."""

import platform
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from qnx_workbench.builds.project.files import SOURCE_SUFFIXES
from qnx_workbench.builds.systems.make.makefiles import assigned_words, assignments, driver_of, lines_of
from qnx_workbench.builds.systems.make.recipe import MakeRecipe
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.targets import Arch
from qnx_workbench.platforms.toolchain import Toolchain, cpu_name

QCC_NAMES = ("qcc", "q++", "QCC")
PLATFORM_NAME = re.compile(r"(?:linux-)?(?:x86_64|aarch64le)")

_QCC = re.compile(r"(?<![\w.-])(qcc|q\+\+|QCC)(?![\w.-])|gcc_nto")
_CROSS_PREFIX = re.compile(r"\bnto(x86|aarch|arm|\$)\S*-|\b(aarch64|arm\w*|x86_64)(-[\w.]+){2,3}-")
_VARIANT = re.compile(r"gcc_nto(?:\$[({](\w+)[)}]|(\S*?))(?:_cxx|_gpp)?(?![^\s\"',;)])")
_ASSIGNED = re.compile(r" *(?:(?:export|override) +)*(\w+)[ \t]*[:?+]*=")


@dataclass(frozen=True, kw_only=True)
class MakePlatforms:
    """What a Makefile's text says about compilers and platforms, seen from one build's toolchain."""

    uses_qcc: bool
    names_version: bool
    builds_each_arch: bool
    """It has rules for this architecture and for another, side by side, so each -V must stay."""
    is_own: bool
    """The user's own `make` builds for the same platform as this build."""
    variables: dict[str, str]
    """What selects the platform, as PLATFORM does in the Makefiles of QNX's IDE."""
    folder_name: str | None
    """What those variables put in the name of an output folder."""


def read_platforms(
    recipe: MakeRecipe, rules: str, toolchain: Toolchain, files: Iterable[str]
) -> MakePlatforms:
    """Reads the platforms from `rules`, the text of the Makefiles. `files` are the project's."""
    uses_qcc = bool(_QCC.search(rules))
    names = dict.fromkeys(name for name, _ in _VARIANT.findall(rules) if name)
    holders = _holders_by_arch(rules)
    archs = {*holders, *(value.strip() for name in names for value in assignments(rules, name) or [""])}
    others = set().union(*(held for arch, held in holders.items() if arch != toolchain.arch))
    if toolchain.os == "qnx":
        drivers = (driver_of(value.split()) for name in ("CC", "CXX") for value in assignments(rules, name))
        is_qcc = uses_qcc and all(Path(driver).name in QCC_NAMES for driver in drivers if driver)
        default = set() if re.search(r"(?<![\w,-])-V", rules) else {"x86_64"}
        is_own = is_qcc and (archs or default) == {toolchain.arch}
    else:
        is_native = cpu_name(toolchain.arch) == platform.machine()
        is_own = is_native and not uses_qcc and not _CROSS_PREFIX.search(rules)
    own = holders.get(toolchain.arch, set())
    variables, folder_name = _selection(recipe, rules, toolchain, list(names), files)
    return MakePlatforms(
        uses_qcc=uses_qcc,
        names_version=bool(re.search(r"[\d)}],gcc_nto", rules)),
        builds_each_arch=bool(own and others) and own.isdisjoint(others),
        is_own=is_own,
        variables=variables,
        folder_name=folder_name,
    )


def _holders_by_arch(rules: str) -> dict[str, set[str]]:
    """For each architecture that is spelt out, the variables in use, or the recipes, that hold it."""
    holders: dict[str, set[str]] = {}
    for line, is_conditional in lines_of(rules):
        for arch in (arch for name, arch in _VARIANT.findall(line) if not name):
            assigned = _ASSIGNED.match(line)
            # Variables such as CFLAGS serve every rule, and the branches of a condition exclude each other.
            is_general = is_conditional or (
                assigned and re.fullmatch(r"CC|CXX|LD|(C|CXX|CPP|LD)FLAGS", assigned[1])
            )
            if is_general or not assigned or re.search(rf"\$[({{]{assigned[1]}\b", rules):
                holder = "" if is_general else assigned[1] if assigned else line
                holders.setdefault(arch, set()).add(holder)
    return holders


def _selection(
    recipe: MakeRecipe, rules: str, toolchain: Toolchain, names: list[str], files: Iterable[str]
) -> tuple[dict[str, str], str | None]:
    """The values for the variables `names`, which select the platform, and the output folder's name."""
    given = {variable.name: variable.render().partition("=")[2] for variable in recipe.arguments.variables}
    for name in names:
        if given.get(name) in get_args(Arch) and given[name] != toolchain.arch:
            message = f"make_args has {name}={given[name]}, but the build is for {toolchain.title}."
            hint = f"Leave {name} out. `target` or `arch` sets it."
            raise WorkbenchError("arch_mismatch", message, hint)
    names = [name for name in names if given.get(name, toolchain.arch) == toolchain.arch]
    if not names:
        return {}, None
    if toolchain.os == "qnx":
        return dict.fromkeys(names, toolchain.arch), toolchain.arch
    linux_name = f"linux-{toolchain.arch}"
    if not any(_chooses_inputs(recipe, rules, name, files) for name in names):
        return dict.fromkeys(names, linux_name), linux_name
    variables: dict[str, str] = dict.fromkeys(names, toolchain.arch)
    configuration = " ".join(assigned_words(rules, "CONFIG_NAME"))
    renamed = re.sub(rf"\$[({{]({'|'.join(names)})[)}}]", linux_name, configuration)
    if renamed == configuration:
        return variables, None
    return variables | {"CONFIG_NAME": renamed}, linux_name


def _chooses_inputs(recipe: MakeRecipe, rules: str, name: str, files: Iterable[str]) -> bool:
    """Whether the variable also selects flags or sources, so that it must hold an architecture's name."""
    used = rf"\$[({{]{name}[)}}]"
    tested = rf"^ *((else +)?ifn?eq|-?include(?!.*\.d\b))\b.*{used}|\$[({{](\w*|(filter|findstring).*){used}"
    if re.search(tested, rules, re.MULTILINE):
        return True
    code = (path for path in files if path.endswith((*SOURCE_SUFFIXES, ".h", ".hpp")))
    inside = (path.partition(f"{recipe.directory}/")[2] for path in code)
    return any(PLATFORM_NAME.search(path) for path in inside if not path.startswith("build/"))
