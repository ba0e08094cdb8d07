"""Reads what a build must know from the text of a Makefile, without running make. It blocks."""

import fnmatch
import itertools
import os
import platform
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from qnx_workbench.builds.project.files import SOURCE_SUFFIXES, read_start
from qnx_workbench.builds.project.inputs import Inputs
from qnx_workbench.builds.systems.make.recipe import MakeRecipe
from qnx_workbench.builds.systems.protocol import PLAIN_WORDS, expand
from qnx_workbench.elf.binaries import is_loadable
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.targets import Arch
from qnx_workbench.platforms.toolchain import Toolchain, cpu_name

NAMES = ("GNUmakefile", "makefile", "Makefile")
MAX_KEPT_FILES = 100
MAX_READ_MAKEFILES = 1000

_DRIVER = re.compile(r".*(cc|\+\+|clang|QCC)(-[\d.]+)?")
_CHOOSES_PLATFORM = re.compile(r"--sysroot|--target|-target")
_INCLUDE = re.compile(r" *[-s]?include[ \t]+(.*)")
_REFERENCE = re.compile(r"\$[({][^(){}]*[)}]")
_RULE = re.compile(r"^([\w+./-]+)[ \t]*:(?![:=])([^\n;=]*)((?:;.*)?\n(?:\t.*\n)*)", re.MULTILINE)
_RULE_WITH_RECIPE = re.compile(rf"^(?!\t)({PLAIN_WORDS}):(?!:?=)(.*)(?:; *\S|\n(?:#.*\n|\n)*\t)", re.M)
_MAKES_A_FOLDER = re.compile(
    rf"^(?!\t)({PLAIN_WORDS}):[^\n=;]*(?:;|\n\t)[@ \t]*mkdir +[^-\s]\S*\s*$(?!\n\t)", re.M
)
_PLAIN_ASSIGNMENT = re.compile(rf"^(\w+)[ \t]*[:?]*=({PLAIN_WORDS})$", re.MULTILINE)
_QNX_RULES = re.compile(
    r"^\s*-?include\b.*\b(recurse|qconfig|qtargets)\.mk|^\s*QRECURSE\b|^\s*include\s+\$\(QCONFIG\)", re.M
)
QCC_NAMES = ("qcc", "q++", "QCC")
PLATFORM_NAME = re.compile(r"(?:linux-)?(?:x86_64|aarch64le)")

_QCC = re.compile(r"(?<![\w.-])(qcc|q\+\+|QCC)(?![\w.-])|gcc_nto")
_CROSS_PREFIX = re.compile(r"\bnto(x86|aarch|arm|\$)\S*-|\b(aarch64|arm\w*|x86_64)(-[\w.]+){2,3}-")
_VARIANT = re.compile(r"gcc_nto(?:\$[({](\w+)[)}]|(\S*?))(?:_cxx|_gpp)?(?![^\s\"',;)])")
_ASSIGNED = re.compile(r" *(?:(?:export|override) +)*(\w+)[ \t]*[:?+]*=")


def find_makefile(directory: Path) -> Path | None:
    return next((directory / name for name in NAMES if (directory / name).is_file()), None)


def is_qnx_recursive(makefile: Path) -> bool:
    text = read_start(makefile)
    # A leaf of such a project only includes a common.mk some folders up.
    if common := re.search(r"^\s*include\s+((\.\./)*common\.mk)", text, re.MULTILINE):
        text += "\n" + read_start(makefile.parent / common[1])
    return bool(_QNX_RULES.search(text))


def usual_goals(makefile: Path) -> tuple[str, ...]:
    """`all` for a Makefile of QNX's IDE. The IDE names that goal, so the first rule may make only a part."""
    text, signs = read_start(makefile), (r"^BUILD_PROFILE[ \t]*[?:]*=", r"gcc_nto", r"^all[ \t]*:(?!=)")
    is_of_the_ide = all(re.search(sign, text, re.MULTILINE) for sign in signs)
    return ("all",) if is_of_the_ide and not re.search(r"^\.DEFAULT_GOAL\b", text, re.MULTILINE) else ()


def outputs(rules: str, files: Collection[str]) -> Iterator[str]:
    """The targets of the rules that have a recipe. %.h: %.txt gives one for each such file."""
    rules = rules.replace("\\\n", " ")
    variables = dict(_PLAIN_ASSIGNMENT.findall(rules))
    for targets, prerequisites in _RULE_WITH_RECIPE.findall(rules):
        source = re.search(r"%(\.\w+)", prerequisites)
        suffixes = (source[1],) if source and source[1] not in SOURCE_SUFFIXES else ()
        stems = [Path(path).stem for path in files if path.endswith(suffixes)] if suffixes else []
        yield from (expand(targets, variables).replace("%", stem) for stem in ("%", *stems))


def _read_without_comments(makefile: Path) -> str:
    """The text, with continued lines joined and comments removed."""
    return re.sub(r"(?<!\\)#.*", "", read_start(makefile).replace("\\\n", " "))


def read_rules(makefile: Path, inputs: Inputs) -> tuple[str, str]:
    """Two texts: the Makefile with what it certainly includes, and with all that it may include or run.

    Neither has comments. Only files among `inputs` are read.
    """

    def text_of(path: Path, read: set[Path], *, is_certain: bool) -> str:
        if path in read or len(read) >= MAX_READ_MAKEFILES:
            return ""
        read.add(path)
        text, lines = _read_without_comments(path), []
        for line, is_conditional in lines_of(text):
            if not (is_certain and is_conditional and path != makefile):
                lines.append(line)
            for name in _included_by(line):
                found = _matching(path.parent, name, inputs.stamps)
                if not is_certain or (len(found) == 1 and not is_conditional):
                    lines += [text_of(included, read, is_certain=is_certain) for included in found]
        return "\n".join(lines)

    read: set[Path] = set()
    texts = [text_of(makefile, read, is_certain=False)]
    if re.search(r"\$[({]MAKE[)}]|\bg?make\b", texts[0]):
        texts += [text_of(path, read, is_certain=False) for path in filter(_is_makefile, inputs.build_files)]
    return text_of(makefile, set(), is_certain=True), "\n".join(texts)


def lines_of(rules: str) -> Iterator[tuple[str, bool]]:
    """Each line, and whether it belongs to a condition."""
    depth = 0
    for line in rules.split("\n"):
        depth += bool(re.match(r" *ifn?(eq|def)\b", line))
        yield line, depth > 0
        depth -= bool(re.match(r" *endif\b", line))


def _included_by(line: str) -> list[str]:
    """The names after `include`, with a wildcard for each variable."""
    found = _INCLUDE.match(line)
    return _REFERENCE.sub("*", found[1]).split() if found else []


def _matching(folder: Path, pattern: str, files: Collection[str]) -> list[Path]:
    if "*" not in pattern and (exact := os.path.normpath(folder / pattern)) in files:
        return [Path(exact)]
    name = pattern.rpartition("/")[2]
    likely = fnmatch.filter(files, f"*/{name}") if name.strip("*") else []
    return [path for path in map(Path, likely) if fnmatch.fnmatchcase(path.name, name)]


def _is_makefile(path: Path) -> bool:
    return path.name in NAMES or path.suffix == ".mk"


def assignments(makefile: str, name: str) -> list[str]:
    """Each value that the variable is given, in whichever branch."""
    return re.findall(rf"^ *(?:(?:export|override) +)*{name}[ \t]*[:?]*=[ \t]*(.*)", makefile, re.MULTILINE)


def assigned_words(makefile: str, name: str) -> list[str]:
    """The words of the variable's first assignment, and of what is always added to it."""
    words = next(iter(assignments(makefile, name)), "").split()
    for line, is_conditional in lines_of(makefile):
        if not is_conditional and (added := re.match(rf"{name}[ \t]*\+=([^#]*)", line)):
            words += added[1].split()
    return words


def driver_of(words: list[str]) -> str | None:
    """The word that names a compiler. A launcher such as ccache or distcc may come before it."""
    return next(filter(_DRIVER.fullmatch, reversed(_before_flags(words))), None)


def _before_flags(words: list[str]) -> list[str]:
    return list(itertools.takewhile(lambda word: word[0] != "-", words))


def flags_of(words: list[str], makefile: str) -> list[str]:
    """The words after the compiler, in make's syntax, but for those that tie gcc or clang to a platform."""
    driver = driver_of(words)
    start = words.index(driver) + 1 if driver else len(_before_flags(words))
    flags, is_value = [], False
    for word in words[start:]:
        names = re.findall(r"\$[({](\w+)", word)
        values = (value for name in names for value in assigned_words(makefile, name))
        if not (is_value or any(map(_CHOOSES_PLATFORM.match, (word, *values)))):
            flags.append(word)
        is_value = word in ("--sysroot", "--target", "-target")
    return flags


def files_to_keep(build_files: Iterable[Path]) -> Iterator[tuple[Path, str]]:
    """Files that a rule makes once for the user to edit, such as a config.h copied from a template.

    Each comes as the folder of its Makefile, and its name there.
    """
    for makefile in filter(_is_makefile, build_files):
        for name, prerequisites, recipe in _RULE.findall(read_start(makefile) + "\n"):
            path = makefile.parent / name
            is_made_once = not prerequisites.strip() or re.search(r"[\s;@](cp|\$\(CP\)) ", recipe)
            is_text = path.is_file() and path.suffix not in (".o", ".a") and not is_loadable(path)
            if recipe.strip() and is_made_once and is_text:
                yield makefile.parent, name


def folders_to_keep(build_files: Iterable[Path]) -> Iterator[tuple[Path, str]]:
    """Folders that exist, and whose rule would fail if it ran again. They come as in `files_to_keep`."""
    for makefile in filter(_is_makefile, build_files):
        text = _read_without_comments(makefile) + "\n"
        variables = dict(_PLAIN_ASSIGNMENT.findall(text))
        names = (
            name for targets in _MAKES_A_FOLDER.findall(text) for name in expand(targets, variables).split()
        )
        yield from ((makefile.parent, name) for name in names if (makefile.parent / name).is_dir())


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
