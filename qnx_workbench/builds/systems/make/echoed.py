"""Reads the commands that make prints, and has it print those that it kept to itself."""

import contextlib
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

from qnx_workbench.builds.clangd.commands import entries_of, without_substitutions
from qnx_workbench.builds.job import Job, StepFailed
from qnx_workbench.builds.systems.make.invocation import Invocation
from qnx_workbench.host.dates import date_back, restore_date
from qnx_workbench.model.builds import CompileCommand

MAX_COMMAND_CHARACTERS = 200_000

_DIRECTORY_CHANGE = re.compile(r"g?make(?:\[\d+\])?: (Entering|Leaving) directory [`'](.*)'")
_SHELL_SEPARATORS = {"&&", "||", ";", "|", "(", ")", "&"}


async def list_commands(job: Job, make: Invocation, products: Iterable[Path]) -> str:
    """Asks how make would make `products`, which a quiet Makefile, or one with nothing to do, has not shown.

    They are dated back during a dry run. With -B, even a dry run would write included makefiles afresh.
    """
    with contextlib.ExitStack() as undo, contextlib.suppress(StepFailed):
        for product in filter(date_back, products):
            undo.callback(restore_date, product)
        await make.run(job, "-n", "-w")
    return job.commands.pop().output


def echoed_commands(output: str, directory: Path) -> Iterator[tuple[list[str], list[Path]]]:
    """Each command that may compile or link, with the folders that it may have run in, likeliest first."""
    entered = [directory]
    for line in output.replace("\\\n", " ").replace("\0", "").split("\n"):
        if change := _DIRECTORY_CHANGE.fullmatch(line):
            if change[1] == "Entering":
                entered.insert(0, Path(change[2]))
            elif Path(change[2]) in entered[:-1]:
                entered.remove(Path(change[2]))
        elif (" -o" in line or " -c" in line) and len(line) <= MAX_COMMAND_CHARACTERS:
            folders = list(entered)
            for words in _split_commands(line):
                if words[0] == "cd":
                    folders = [folder / words[-1] for folder in folders]
                else:
                    yield words, folders


def echoed_entries(
    job: Job, outputs: Iterable[str], directory: Path, flags: Sequence[str] = ()
) -> dict[str, CompileCommand]:
    """Returns the last command for each source, with `flags` and those of QNX's calls added. This blocks."""
    added = [*flags, *(job.neutrino.compile_flags if job.neutrino else ())]
    commands = (one for text in outputs for one in echoed_commands(without_substitutions(text), directory))
    found = (entries_of([*words, *added], folders, job.site.toolchain) for words, folders in commands)
    return {entry["file"]: entry for entries in found for entry in entries}


def _split_commands(line: str) -> list[list[str]]:
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        return [list(words) for is_gap, words in groupby(lexer, _SHELL_SEPARATORS.__contains__) if not is_gap]
    except ValueError:  # An open quote: this is some program's message.
        return []
