"""Works out from link commands which shared libraries the linker took, and records it. It blocks."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

from qnx_workbench.builds.job import Job
from qnx_workbench.builds.outputs.artifacts import MAX_ARTIFACTS, suitable_binary
from qnx_workbench.builds.project.tree import STAGE_FOLDER
from qnx_workbench.elf.binaries import describe_dynamic
from qnx_workbench.host.link_records import LinkRecords
from qnx_workbench.model.builds import Linking

_SHARED_LIBRARY = re.compile(r"[^-].*\.so(\.\d+)*")
# The shell or the compiler would have added words that the echo does not show.
_UNEXPANDED = re.compile(r"`|\$(?!\{?ORIGIN)|^@|\*")


@dataclass(frozen=True)
class LinkCommand:
    words: Sequence[str]
    """It is empty for a command that cannot be found out."""
    directory: Path
    """The folder that its relative paths start from."""


def record_links(
    job: Job, binaries: Iterable[Path], commands: Mapping[Path, LinkCommand], folders: Sequence[Path] = ()
) -> dict[Path, list[str]]:
    """Records how `binaries` were linked, and returns what those with no known command need.

    `commands` is by the real path of the output. `folders` are those of the project and of its build.
    """
    toolchain, records = job.site.toolchain, LinkRecords(job.host.locations.cache)
    allowed = filter(job.host.workspace.allows, binaries)
    made = {path: artifact for path in allowed if (artifact := suitable_binary(path, toolchain))}
    stages = [folder / STAGE_FOLDER for folder in folders]
    unstaged = (path for path in made if not any(map(path.is_relative_to, stages)))
    libraries = [str(path) for path in unstaged if not made[path].is_program]
    real = {path.resolve(): artifact for path, artifact in made.items()}
    known = {path for path, command in commands.items() if command.words}
    # A copy was linked as its original was.
    by_build_id = {artifact.build_id: commands[path] for path, artifact in real.items() if path in known}
    needs = {path: describe_dynamic(path).needed for path in real}
    built_libraries = tuple(sorted(libraries[:MAX_ARTIFACTS]))
    linked_names = tuple(sorted({name for needed in needs.values() for name in needed}))
    unexplained = {}
    for path, artifact in real.items():
        needed = needs[path]
        original = None if path in known or not artifact.build_id else by_build_id.get(artifact.build_id)
        if command := original or commands.get(path):
            linking = _read_command(job, command, needed)
        elif not (linking := records.load(path) or Linking()).directory:
            unexplained[path] = [name for name in needed if not toolchain.conventions.is_runtime(name)]
        if artifact.is_program and folders:
            linking = replace(
                linking,
                build_folders=tuple(map(str, folders)),
                built_libraries=built_libraries,
                linked_names=linked_names,
            )
        records.save(path, linking)
    records.prune()
    return unexplained


def _read_command(job: Job, command: LinkCommand, needed: Sequence[str]) -> Linking:
    words = [part for word in command.words for part in re.sub(r"^-Wl,", "", word).split(",")]
    toolchain = job.site.toolchain
    names = [*_values_of("-L", words), *filter(None, job.site.variable("LIBRARY_PATH").split(":"))]
    folders = [Path(os.path.realpath(command.directory / name)) for name in names]
    files = {word: command.directory / word for word in words if _SHARED_LIBRARY.fullmatch(word)}
    for word, after in pairwise([*words, ""]):
        if word in ("-o", "-h", "-soname", "--soname"):
            files.pop(after, None)
    # The compiler driver adds libraries of its own, such as -lstdc++, and -L applies to those too.
    searched = [name[1:] if name.startswith(":") else f"lib{name}.so" for name in _values_of("-l", words)]
    searched += [name.partition(".so")[0] + ".so" for name in needed if "/" not in name]
    taken: dict[str, str] = {}
    is_complete = bool(words) and not any(map(_UNEXPANDED.search, words))
    for name in searched:
        holders = [folder / name for folder in folders if (folder / name).is_file()]
        if suitable := next((path for path in holders if suitable_binary(path, toolchain)), None):
            files.setdefault(name, suitable)
        elif holders:  # Perhaps a linker script, which can name any file.
            is_complete = False
    for name, path in files.items():
        if suitable_binary(path, toolchain):
            taken.setdefault(describe_dynamic(path).soname or name, str(path.resolve()))
    for word, after in pairwise([*words, ""]):
        if found := re.fullmatch(r"--?rpath-link(?:=(.*))?", word):
            folders += [command.directory / name for name in (found[1] or after).split(":")]
    directory, places = str(command.directory), tuple(map(str, folders))
    return Linking(directory=directory, taken=taken, is_complete=is_complete, searched_folders=places)


def _values_of(option: str, words: Sequence[str]) -> list[str]:
    pairs = pairwise([*words, ""])
    return [word.removeprefix(option) or after for word, after in pairs if word.startswith(option)]
