"""What the text of a Makefile says that a build must respect. It blocks."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from qnx_workbench.builds.recipe import MAKEFILE_NAMES, read_start
from qnx_workbench.platforms.elf import is_loadable

MAX_KEPT_FILES = 100

_DRIVER = re.compile(r".*(cc|\+\+|clang|QCC)(-[\d.]+)?")
_CHOOSES_PLATFORM = re.compile(r"-V|-Y|-lang-c|-Wc,|--sysroot|--target|-target")
_RULE = re.compile(r"^([\w+./-]+)[ \t]*:(?![:=])([^\n;=]*)((?:;.*)?\n(?:\t.*\n)*)", re.MULTILINE)


def assigned_words(makefile: str, name: str) -> list[str]:
    """The words of the variable's first assignment, and of what is always added to it."""
    text = makefile.replace("\\\n", " ")
    first = re.search(rf"^(?:export +)?{name}[ \t]*[:?]*=[ \t]*([^#\n]*)", text, re.MULTILINE)
    words, depth = first[1].split() if first else [], 0
    for line in text.split("\n"):
        depth += bool(re.match(r" *ifn?(eq|def)\b", line)) - bool(re.match(r" *endif\b", line))
        if not depth and (added := re.match(rf"{name}[ \t]*\+=([^#]*)", line)):
            words += added[1].split()
    return words


def driver_of(words: list[str]) -> str | None:
    """The word that names a compiler. A launcher such as ccache or distcc may come before it."""
    leading = words[: next((index for index, word in enumerate(words) if word[0] == "-"), len(words))]
    return next(filter(_DRIVER.fullmatch, reversed(leading)), None)


def flags_of(words: list[str], makefile: str) -> list[str]:
    """The words after the compiler, in make's syntax, but for those that choose its platform."""
    driver = driver_of(words)
    start = (
        words.index(driver) + 1
        if driver
        else next((i for i, w in enumerate(words) if w[0] == "-"), len(words))
    )
    flags, is_value = [], False
    for word in words[start:]:
        values = (
            value for name in re.findall(r"\$[({](\w+)", word) for value in assigned_words(makefile, name)
        )
        if not (is_value or any(map(_CHOOSES_PLATFORM.match, (word, *values)))):
            flags.append(word)
        is_value = word in ("-V", "-Y", "--sysroot", "--target", "-target")
    return flags


def files_to_keep(build_files: Iterable[Path]) -> Iterator[tuple[Path, str]]:
    """Files that a rule makes once for the user to edit, such as a config.h copied from a template.

    Each comes as the folder of its Makefile, and its name there.
    """
    for makefile in (path for path in build_files if path.name in MAKEFILE_NAMES or path.suffix == ".mk"):
        for name, prerequisites, recipe in _RULE.findall(read_start(makefile) + "\n"):
            path = makefile.parent / name
            is_made_once = not prerequisites.strip() or re.search(r"[\s;@](cp|\$\(CP\)) ", recipe)
            is_text = path.is_file() and path.suffix not in (".o", ".a") and not is_loadable(path)
            if recipe.strip() and is_made_once and is_text:
                yield makefile.parent, name
