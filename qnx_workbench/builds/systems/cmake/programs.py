"""Reads the names of a CMake project's executables from its text, without running CMake. It blocks."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice, product, takewhile
from pathlib import Path

from qnx_workbench.builds.project.files import read_start
from qnx_workbench.builds.systems.protocol import UNKNOWN

MAX_WORDS = 200
MAX_WORD_CHARACTERS = 255

_COMMAND = re.compile(
    r"^[ \t]*(if|endif|project|set|list|foreach|function|macro|add_executable)[ \t]*"
    r'\(((?:"[^"]*"|[^()"])*+)',
    re.MULTILINE | re.IGNORECASE,
)
_VARIABLE = re.compile(r"\$\{(\w+)\}")

Variables = dict[str, list[str]]


def executable_names(lists: Iterable[Path]) -> Iterator[str]:
    """Yields what each add_executable() names. `lists` are the CMakeLists.txt files, parents first."""
    scopes: dict[Path, Variables] = {}
    for path in lists:
        inherited = next((scopes[folder] for folder in path.parents if folder in scopes), {})
        variables = scopes[path.parent] = dict(inherited)
        conditions = 0
        for command, text in _COMMAND.findall(re.sub(r"#.*", "", read_start(path))):
            first, *rest = re.findall(r'[^\s";]+', text) or [""]
            match command.lower(), rest:
                case "add_executable", _ if {"ALIAS", "IMPORTED"}.isdisjoint(rest[:1]):
                    yield from _expanded([first], variables)
                case "if" | "endif" as word, _:
                    conditions += 1 if word == "if" else -1
                case "project", _:
                    variables["PROJECT_NAME"] = _expanded([first], variables)
                case "list", [name, *words] if first == "APPEND":
                    variables[name] = [*variables.get(name, ()), *_expanded(words, variables)]
                case "foreach", ["IN", "LISTS", *names]:
                    variables[first] = _expanded((f"${{{name}}}" for name in names), variables)
                case "foreach", ["RANGE", *_]:
                    variables.pop(first, None)
                case ("foreach", ["IN", "ITEMS", *words]) | ("foreach" | "set", words):
                    values = takewhile(lambda word: word not in ("CACHE", "PARENT_SCOPE"), words)
                    # Which branch is taken is not known, so the value from before may still hold.
                    before = variables.get(first, []) if conditions and command.lower() == "set" else []
                    variables[first] = _expanded([*before, *values], variables)
                case "function" | "macro", parameters:
                    variables.update((name, [UNKNOWN]) for name in parameters)


def _expanded(words: Iterable[str], variables: Variables) -> list[str]:
    """Returns each word once for every value of the variables in it."""

    def forms(word: str) -> Iterator[str]:
        parts = enumerate(_VARIABLE.split(word))
        choices = [variables.get(part, [UNKNOWN]) or [""] if index % 2 else [part] for index, part in parts]
        return ("".join(chosen)[:MAX_WORD_CHARACTERS] for chosen in islice(product(*choices), MAX_WORDS))

    return list(islice((form for word in words for form in forms(word) if form), MAX_WORDS))
