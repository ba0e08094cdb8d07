"""Chooses the files that commands may read, since no build system lists a test's data. It blocks.

They are what a command names, what its programs and scripts mention, and what lies in the folders where it
works. Source code, build products, hidden files and keys stay on the host unless a command names them.
"""

import glob
import os
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from qnx_workbench.elf.binaries import is_loadable, read_constants
from qnx_workbench.host.digests import once_per_version, stamp_at
from qnx_workbench.host.workspace import Workspace

MAX_FOUND_FILES = 5000
MAX_FOUND_BYTES = 64 * 1024 * 1024
MAX_LOOKED_AT = 100_000
MAX_SCRIPT_BYTES = 1024 * 1024

_CODE = re.compile(r".*\.(c|cc|cpp|cxx|c\+\+|C|h|hh|hpp|hxx|inl|ipp|tpp|s|S|rs)")
_PRODUCT = re.compile(
    r".*\.(o|obj|a|d|lo|la|gch|pch|gcno|gcda|cmake|ninja|mk|am|trs|rlib|rmeta|so(\.\d+)*)"
    r"|(GNU)?[Mm]akefile(\.in)?|CMake(Cache|Lists)\.txt|compile_commands\.json|meson\.build|libtool"
    r"|config\.(log|status)|qnx-workbench[.-].*|DartConfiguration\.tcl"
)
_KEY = re.compile(
    r".*\.(pem|key|p12|pfx|jks|kdbx|env)|id_(rsa|dsa|ecdsa|ed25519).*|.*(secret|credential).*", re.I
)
_TOOL_FOLDER = re.compile(
    r"\..*|CMakeFiles|Testing|_deps|meson-(private|logs|info|uninstalled)|.*\.p|node_modules|__pycache__"
    r"|autom4te\.cache|build-(workbench|(qnx|linux).*)"
)
_MARKS_OF_A_BUILD = ("CMakeCache.txt", "build.ninja", "config.status", "pyvenv.cfg", "CACHEDIR.TAG")
_WORD_STARTS, _WORD_ENDS = r"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))", r"(?![a-z])"
_DATA_FOLDER = re.compile(
    rf"{_WORD_STARTS}(?i:(test)?(data|fixture|input|resource|sample|corpus|golden|expected)s?){_WORD_ENDS}"
)
_TEST_FOLDER = re.compile(rf"{_WORD_STARTS}(?i:(unit|self)?test(s|ing|data|cases|suite)?){_WORD_ENDS}")
_CONSTANT = re.compile(rb"(?<![^\0])[\w./+%@ \x80-\xff-]{2,255}(?=\0)")
_WORD = re.compile(rb"[\w./+@-]{2,255}")
_VARIABLE_FOLDER = re.compile(rb'(\$\w+|[)}])"?/')
_CONVERSION = re.compile(r"%[\d.]*l*[a-z]")
_SEPARATOR = re.compile(r"[\s=:;,'\"]+")


@dataclass(frozen=True)
class Command:
    """What one command shows of its needs. `texts` are its words and the values of its variables."""

    cwd: Path
    texts: Sequence[str]


@dataclass
class Data:
    """What commands need. Paths are as the commands reach them, which may be through links."""

    files: dict[Path, None] = field(default_factory=dict)
    folders: set[Path] = field(default_factory=set)
    programs: dict[Path, None] = field(default_factory=dict)
    """The executables that they name or mention, in the order in which they were met."""
    left_out: list[Path] = field(default_factory=list)
    """What was found beyond MAX_FOUND_FILES or MAX_FOUND_BYTES."""
    compiled_in: dict[Path, Path] = field(default_factory=dict)
    """For a program or a script, an absolute path of the host's that it holds, and that names data."""


def choose_data(
    workspace: Workspace, project: Path, commands: Iterable[Command], whole: Iterable[Path] = ()
) -> Data:
    """Returns what the commands need. The workspace's roots count as tops of projects, but for `whole`."""
    chooser = _Chooser(workspace, {project, *workspace.roots}.difference(whole))
    for command in commands:
        chooser.add(command)
    return chooser.finish()


def named_paths(workspace: Workspace, command: Command) -> list[Path]:
    """Returns the workspace's files and folders that a command names, whole or as in `--input=PATH`."""
    words = (
        word for text in command.texts for word in (text, text.partition("=")[2], *_SEPARATOR.split(text))
    )
    # Of a glob, which a shell on the target expands, the folder counts.
    starts = (os.path.dirname(word.partition("*")[0]) if "*" in word else word for word in words)
    paths = (Path(os.path.normpath(command.cwd / word)) for word in dict.fromkeys(starts) if word)
    return [path for path in dict.fromkeys(paths) if os.path.exists(path) and workspace.allows(path)]


class _Chooser:
    def __init__(self, workspace: Workspace, tops: set[Path]) -> None:
        self._workspace = workspace
        self._tops = tops
        self._data = Data()
        self._mentioned: dict[Path, None] = {}
        self._searched: dict[Path, None] = {}
        self._read: set[tuple[Path, Path]] = set()

    def add(self, command: Command) -> None:
        named = named_paths(self._workspace, command)
        files = [path for path in named if path.is_file()]
        self._data.folders.add(command.cwd)
        for path in files:
            (self._data.programs if _is_program(path) else self._data.files)[path] = None
        self._searched |= dict.fromkeys([*filter(Path.is_dir, named), command.cwd])
        self._searched |= dict.fromkeys(path.parent for path in files if not _is_program(path))
        # A script often changes to its own folder, or to that of an argument.
        bases = dict.fromkeys([command.cwd, *(path.parent for path in files)])
        for path in files:  # The list grows by the scripts and programs that are mentioned.
            for base in {**bases, path.parent: None}:
                if (path, base) not in self._read and len(self._read) < MAX_LOOKED_AT:
                    self._read.add((path, base))
                    files += [found for found in self._follow_mentions(path, base) if found.is_file()]

    def finish(self) -> Data:
        data, room, count = self._data, MAX_FOUND_BYTES, 0
        for path in islice(dict.fromkeys((*self._mentioned, *self._walk())), MAX_LOOKED_AT):
            if path in data.files or not self._is_data(path) or not (stamp := stamp_at(path)):
                continue
            if stamp[1] > room or count >= MAX_FOUND_FILES:
                data.left_out.append(path)
            else:
                data.files[path], room, count = None, room - stamp[1], count + 1
        return data

    def _follow_mentions(self, file: Path, base: Path) -> Iterator[Path]:
        """Takes and yields what a program or a script mentions."""
        texts = _mentions(str(file), stamp) if (stamp := stamp_at(file)) else ()
        near = {".", "..", *next(os.walk(base), ("", [], []))[1]} if texts else set()
        for text in texts:
            if text[0] == "/" and not text.startswith(tuple(map(str, self._workspace.roots))):
                continue
            if text[0] != "/" and "/" in text and text.partition("/")[0] not in near:
                continue
            for path in _matches(base, text):
                if self._workspace.allows(path) and self._take_mentioned(path):
                    yield path
                    if text[0] == "/":
                        self._data.compiled_in.setdefault(file, path)

    def _take_mentioned(self, path: Path) -> bool:
        if path.is_dir():
            self._searched[path] = None
        elif _is_program(path):
            self._data.programs[path] = None
        elif self._is_data(path):
            self._mentioned[path] = None
        else:
            return False
        return True

    def _walk(self) -> Iterator[Path]:
        """Yields the files of the searched folders, the nearest first.

        The top of a project holds much besides data, so only its folders for tests and data are searched.
        """
        waiting, seen = deque(filter(self._workspace.allows, self._searched)), set[Path]()
        while waiting and len(seen) < MAX_LOOKED_AT:
            if (real := (folder := waiting.popleft()).resolve()) in seen:
                continue
            seen.add(real)
            _, folders, files = next(os.walk(folder), ("", [], []))
            if folder in self._tops and folder.name not in ("test", "tests"):
                folders, files = (
                    [name for name in folders if _TEST_FOLDER.search(name) or _DATA_FOLDER.search(name)],
                    [],
                )
            self._data.folders.add(folder)
            yield from (folder / name for name in sorted(files))
            waiting += filter(self._may_hold_data, (folder / name for name in sorted(folders)))

    def _may_hold_data(self, folder: Path) -> bool:
        is_built = any(os.path.exists(folder / name) for name in _MARKS_OF_A_BUILD)
        return not (_TOOL_FOLDER.fullmatch(folder.name) or is_built) and self._workspace.allows(folder)

    def _is_data(self, path: Path) -> bool:
        name, folder = path.name, self._workspace.shorten(path.parent)
        if _PRODUCT.fullmatch(name) or (_CODE.fullmatch(name) and not _DATA_FOLDER.search(path.parent.name)):
            return False
        if _KEY.fullmatch(name) and not (_TEST_FOLDER.search(folder) or path in self._mentioned):
            return False
        return self._workspace.allows(path) and os.access(path, os.R_OK) and not _is_program(path)


def _matches(base: Path, text: str) -> list[Path]:
    """Returns what a text may name from `base`. A conversion of printf stands for any part of a name."""
    if "%" not in text:
        return [Path(os.path.normpath(base / text))] if os.path.exists(f"{base / text}") else []
    pattern = _CONVERSION.sub("*", glob.escape(text))
    if not re.search(r"\w", pattern) or pattern.count("*") > 2:
        return []
    return [
        Path(os.path.normpath(base / found)) for found in islice(glob.iglob(pattern, root_dir=base), 1000)
    ]


def _is_program(path: Path) -> bool:
    return os.access(path, os.X_OK) and ".so" not in path.suffixes and is_loadable(path)


@once_per_version
def _mentions(path: str) -> tuple[str, ...]:
    """Returns the texts in a program or a script that could be paths."""
    if is_loadable(Path(path)):
        found = _CONSTANT.findall(read_constants(Path(path)))
    elif os.access(path, os.R_OK):
        with open(path, "rb") as file:
            text = file.read(MAX_SCRIPT_BYTES)
        is_script = text.startswith(b"#!") or path.endswith((".sh", ".py", ".cmake"))
        # A variable at the start of a path is most often the script's own folder.
        found = _WORD.findall(_VARIABLE_FOLDER.sub(b" ", text)) if is_script else []
    else:
        found = []
    return tuple(os.fsdecode(text) for text in dict.fromkeys(found) if text.strip(b"./"))
