"""Works out from link commands which shared libraries the linker took, and records it. It blocks."""

import contextlib
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from qnx_workbench.builds.job import Job
from qnx_workbench.builds.outputs.artifacts import MAX_ARTIFACTS
from qnx_workbench.builds.project.tree import STAGE_FOLDER
from qnx_workbench.elf.binaries import describe_binary, describe_dynamic
from qnx_workbench.host.link_records import LinkRecords
from qnx_workbench.model.builds import Artifact, Linking
from qnx_workbench.model.errors import WorkbenchError

MAX_COMMAND_CHARACTERS = 200_000

_DIRECTORY_CHANGE = re.compile(r"g?make(?:\[\d+\])?: (Entering|Leaving) directory [`'](.*)'")
_LINKER = re.compile(r"(.*[/-])?(\w*cc|\w+\+\+|clang|ld(\.\w+)?)(-[\d.]+)?", re.IGNORECASE)
_SHARED_LIBRARY = re.compile(r"[^-].*\.so(\.\d+)*")
# The shell or the compiler would have added words that the echo does not show.
_UNEXPANDED = re.compile(r"`|\$(?!\{?ORIGIN)|^@|\*")
_SHELL_SEPARATORS = {"&&", "||", ";", "|", "(", ")", "&"}


@dataclass(frozen=True)
class LinkCommand:
    words: Sequence[str]
    """Empty for a command that cannot be found out."""
    directory: Path
    """What its relative paths start from."""


def record_links(
    job: Job, binaries: Iterable[Path], commands: Mapping[Path, LinkCommand], folders: Sequence[Path] = ()
) -> dict[Path, list[str]]:
    """Records how `binaries` were linked, and returns what those with no known command need.

    `commands` is by the real path of the output. `folders` are those of the project and of its build.
    """
    toolchain, records = job.site.toolchain, LinkRecords(job.host.locations.cache)
    described = {path: _describe(job, path) for path in binaries if job.host.workspace.allows(path)}
    made = {path: artifact for path, artifact in described.items() if artifact}
    stages = [folder / STAGE_FOLDER for folder in folders]
    libraries = [
        str(path)
        for path, artifact in made.items()
        if not artifact.is_program and not any(map(path.is_relative_to, stages))
    ]
    real = {path.resolve(): artifact for path, artifact in made.items()}
    known = {path for path, command in commands.items() if command.words}
    # A copy was linked as its original was.
    by_build_id = {artifact.build_id: commands[path] for path, artifact in real.items() if path in known}
    needs = {path: describe_dynamic(path).needed for path in real}
    of_the_build: dict[str, Any] = {
        "build_folders": tuple(map(str, folders)),
        "built_libraries": tuple(sorted(libraries[:MAX_ARTIFACTS])),
        "linked_names": tuple(sorted({name for needed in needs.values() for name in needed})),
    }
    unexplained = {}
    for path, artifact in real.items():
        needed = needs[path]
        original = None if path in known or not artifact.build_id else by_build_id.get(artifact.build_id)
        if command := original or commands.get(path):
            linking = _read_command(job, command, needed)
        elif not (linking := records.load(path) or Linking()).directory:
            unexplained[path] = [name for name in needed if not toolchain.conventions.is_runtime(name)]
        if artifact.is_program and folders:
            linking = replace(linking, **of_the_build)
        records.save(path, linking)
    records.prune()
    return unexplained


def find_link_commands(output: str, directory: Path, binaries: Iterable[Path]) -> dict[Path, LinkCommand]:
    """The commands that made any of `binaries`, among those that make echoed when run in `directory`."""
    real = {path.resolve() for path in binaries}
    found: dict[Path, LinkCommand | None] = {}
    for words, likely in _echoed_commands(output, directory):
        option, after = next((pair for pair in _with_next(words) if pair[0].startswith("-o")), ("", ""))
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
    commands: list[list[str]] = [[]]
    try:
        for word in lexer:
            if word in _SHELL_SEPARATORS:
                commands.append([])
            else:
                commands[-1].append(word)
    except ValueError:  # An open quote: this is some program's message.
        return []
    return list(filter(None, commands))


def _read_command(job: Job, command: LinkCommand, needed: Sequence[str]) -> Linking:
    words = [part for word in command.words for part in re.sub(r"^-Wl,", "", word).split(",")]
    values = {
        option: [
            word.removeprefix(option) or after for word, after in _with_next(words) if word[:2] == option
        ]
        for option in ("-L", "-l")
    }
    names = [*values["-L"], *filter(None, job.site.variable("LIBRARY_PATH").split(":"))]
    folders = [Path(os.path.realpath(command.directory / name)) for name in names]
    files = {word: command.directory / word for word in words if _SHARED_LIBRARY.fullmatch(word)}
    for word, after in _with_next(words):
        if word in ("-o", "-h", "-soname", "--soname"):
            files.pop(after, None)
    # The compiler driver adds libraries of its own, such as -lstdc++, and -L applies to those too.
    searched = [name[1:] if name.startswith(":") else f"lib{name}.so" for name in values["-l"]]
    searched += [name.partition(".so")[0] + ".so" for name in needed if "/" not in name]
    taken: dict[str, str] = {}
    is_complete = bool(words) and not any(map(_UNEXPANDED.search, words))
    for name in searched:
        holders = [folder / name for folder in folders if (folder / name).is_file()]
        if suitable := next((path for path in holders if _describe(job, path)), None):
            files.setdefault(name, suitable)
        elif holders:  # Perhaps a linker script, which can name any file.
            is_complete = False
    for name, path in files.items():
        if _describe(job, path):
            taken.setdefault(describe_dynamic(path).soname or name, str(path.resolve()))
    for word, after in _with_next(words):
        if found := re.fullmatch(r"--?rpath-link(?:=(.*))?", word):
            folders += [command.directory / name for name in (found[1] or after).split(":")]
    return Linking(
        directory=str(command.directory),
        taken=taken,
        is_complete=is_complete,
        searched_folders=tuple(map(str, folders)),
    )


def _with_next(words: Sequence[str]) -> Iterator[tuple[str, str]]:
    return zip(words, [*words[1:], ""], strict=False)


def _describe(job: Job, path: Path) -> Artifact | None:
    """None for what is no binary of the build's platform."""
    with contextlib.suppress(WorkbenchError):
        artifact, _ = describe_binary(path), describe_dynamic(path)
        if artifact.suits(job.site.toolchain.os, job.site.toolchain.arch):
            return artifact
    return None
