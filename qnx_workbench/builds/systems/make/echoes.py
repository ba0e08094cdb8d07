"""Reads the commands that make echoed, to learn what it linked and how. It blocks."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise
from pathlib import Path

from qnx_workbench.builds.outputs.linking import LinkCommand

MAX_COMMAND_CHARACTERS = 200_000

_DIRECTORY_CHANGE = re.compile(r"g?make(?:\[\d+\])?: (Entering|Leaving) directory [`'](.*)'")
_LINKER = re.compile(r"(.*[/-])?(\w*cc|\w+\+\+|clang|ld(\.\w+)?)(-[\d.]+)?", re.IGNORECASE)
_SHELL_SEPARATORS = {"&&", "||", ";", "|", "(", ")", "&"}


def find_link_commands(output: str, directory: Path, binaries: Iterable[Path]) -> dict[Path, LinkCommand]:
    """The commands that made any of `binaries`, among those that make echoed when run in `directory`."""
    real = {path.resolve() for path in binaries}
    found: dict[Path, LinkCommand | None] = {}
    for words, likely in _echoed_commands(output, directory):
        option, after = next((pair for pair in pairwise([*words, ""]) if pair[0].startswith("-o")), ("", ""))
        name = option[2:] or after
        if not name or "-c" in words or not any(map(_LINKER.fullmatch, words[: words.index(option)])):
            continue
        # A make that does not name its folder is placed by where its output is.
        suffix = "/" + os.path.normpath(name)
        holders = [Path(str(path).removesuffix(suffix)) for path in real if str(path).endswith(suffix)]
        for folder in (*likely, *(holders if len(holders) == 1 else ())):
            if (made := Path(os.path.realpath(folder / name))) in real:
                # Two commands for one file mean that one of them ran in a folder that make did not name.
                command = LinkCommand(words, folder)
                found[made] = command if found.get(made, command) == command else None
                break
    return {path: command for path, command in found.items() if command}


def _echoed_commands(output: str, directory: Path) -> Iterator[tuple[list[str], list[Path]]]:
    """Each command, with the folders that it may have run in, the likeliest first."""
    entered = [directory]
    for line in output.replace("\\\n", " ").replace("\0", "").split("\n"):
        if change := _DIRECTORY_CHANGE.fullmatch(line):
            if change[1] == "Entering":
                entered.insert(0, Path(change[2]))
            elif Path(change[2]) in entered[:-1]:
                entered.remove(Path(change[2]))
        elif " -o" in line and len(line) <= MAX_COMMAND_CHARACTERS:
            folders = list(entered)
            for words in _split_commands(line):
                if words[0] == "cd":
                    folders = [folder / words[-1] for folder in folders]
                else:
                    yield words, folders


def _split_commands(line: str) -> list[list[str]]:
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        return [list(words) for is_gap, words in groupby(lexer, _SHELL_SEPARATORS.__contains__) if not is_gap]
    except ValueError:  # An open quote: this is some program's message.
        return []
