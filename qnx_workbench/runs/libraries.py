"""Chooses the file for each shared library that a program needs. All but `find_lacking` blocks.

The choice is what the loader would take if the program were run by hand, or else what the linker took.
A target is asked before the program starts which of the SDP's libraries, or of a sanitizer's, it lacks. A
loader's message afterwards could as well be a child's, and running the program again would repeat its work.
"""

import contextlib
import itertools
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from weakref import WeakKeyDictionary

from qnx_workbench.elf.binaries import Dynamic, describe_binary, describe_dynamic, read_symbols
from qnx_workbench.host.files import sha256_of
from qnx_workbench.host.link_records import LinkRecords
from qnx_workbench.host.workspace import Workspace
from qnx_workbench.model.builds import Artifact, Linking
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.platforms.qnx.releases import find_libc
from qnx_workbench.platforms.toolchain import Conventions
from qnx_workbench.targets.target import Target

MAX_SEARCHED_FOLDERS = 5000
MAX_NAMED_COPIES = 5

_ORIGIN = re.compile(r"\$ORIGIN\b|\$\{ORIGIN\}")
MAX_SDP_LIBRARIES = 128
ASK_TIMEOUT_S = 20
_PLAIN_NAME = re.compile(r"\w[\w.+-]{0,200}")
_C_LIBRARY_OR_LOADER = re.compile(r"libc\.so.*|ldqnx.*")
# These belong to the image, and so do not change while a connection lasts.
_READ_ONLY_FOLDERS = ("/proc/boot", "/system/lib")
_ASK = 'cd "$1" 2>/dev/null; export LD_LIBRARY_PATH="$2${3:+:$LD_LIBRARY_PATH}"; shift 3; exec "$@"'
SANITIZER_RUNTIME = re.compile(r"lib(a|ub|t|l|hwa)san\.so[.\d]*")
# Answers as native/locate does. That is static on Linux, where it could not ask the loader.
_LOCATE_ON_LINUX = """
cached=$(PATH=$PATH:/sbin:/usr/sbin; ldconfig -p 2>/dev/null) machine=$(uname -m) IFS=:
for name do
    answer=lacks
    for folder in $LD_LIBRARY_PATH /lib /usr/lib /lib64 /usr/lib64 /lib/$machine-* /usr/lib/$machine-*; do
        [ ! -r "$folder/$name" ] || answer=has
    done
    case $cached in *"\t$name (libc6,"*) answer=has ;; esac
    echo "$answer $name"
done
"""

# A library's name, and whether the login's LD_LIBRARY_PATH was searched for it.
_in_image: WeakKeyDictionary[Target, set[tuple[str, bool]]] = WeakKeyDictionary()


class AmbiguousLibrary(WorkbenchError):
    """The workspace has differing copies of a library, and nothing shows which one was linked."""


@dataclass(frozen=True, kw_only=True)
class Binary:
    """The program or one of its libraries."""

    path: Path
    """Where it was found, which may be a link. $ORIGIN is this path's folder."""
    dynamic: Dynamic
    linking: Linking
    needed_by: "Binary | None" = None

    @property
    def chain(self) -> "list[Binary]":
        """Lists this binary, the one that needs it, and so on up to the program."""
        return [self, *(self.needed_by.chain if self.needed_by else ())]

    @property
    def rpath_owners(self) -> "list[Binary]":
        """Lists the binaries whose RPATH is searched for its needs. Its own RUNPATH turns them all off."""
        return [] if self.dynamic.runpath else self.chain


@dataclass(frozen=True, kw_only=True)
class LibrarySearch:
    """What decides which file a library's name stands for, apart from the binaries themselves."""

    workspace: Workspace
    records: LinkRecords
    conventions: Conventions
    system_folders: Sequence[Path]
    """Where the host keeps the libraries that come with the target's system."""
    library_path: str = ""
    """LD_LIBRARY_PATH, if the call sets it."""
    files: Mapping[str, Path] = field(default_factory=dict)
    """What the call puts in the working directory."""
    has_own_directory: bool
    """False if the call names a `cwd`, which is then not the run's to write in."""


class LibraryFinder:
    """Finds the host's file for each library that one program needs, and gathers warnings about them."""

    def __init__(self, program: Path, artifact: Artifact, dynamic: Dynamic, around: LibrarySearch) -> None:
        self.warnings: list[str] = []
        self._arch = artifact.arch
        self._libc = find_libc(dynamic.needed)
        self._around = around
        self._workspace = around.workspace
        self._short = around.workspace.shorten
        linking = around.records.load(program) or Linking()
        self.program = Binary(path=program, dynamic=dynamic, linking=linking)

    def binary(self, path: Path, dynamic: Dynamic, needed_by: Binary) -> Binary:
        linking = self._around.records.load(path.resolve()) or Linking()
        return Binary(path=path, dynamic=dynamic, linking=linking, needed_by=needed_by)

    def find(self, name: str, user: Binary) -> Path | None:
        """Returns the workspace's file for `user`'s need of `name`, or None to leave it to the target."""
        conventions = self._around.conventions
        if conventions.is_c_library(name):
            return None
        if "/" in name:
            paths = [self._linked(name, user), *(base / name for base in self._bases(user))]
            found = self._first_suitable(filter(None, paths))
            return found if found and self._workspace.allows(found) else None
        loaded, linked = self.loader_choice(name, user), self._linked(name, user)
        proven = next((path for path in (loaded, linked) if path and self._workspace.allows(path)), None)
        if conventions.is_runtime(name):
            # Beside a C library it is part of a copy of the target's system.
            return None if proven is None or any(proven.parent.glob("libc.so*")) else proven
        if proven is None:
            return self._unproven(name, user, loaded or linked)
        if linked and identity(linked) != identity(proven) and not self._asked_for(name):
            self.warnings.append(
                f"{user.path.name} was linked with {self._short(linked)}, but its run path leads to "
                f"{self._short(proven)}, which was deployed."
            )
        return proven

    def loader_choice(self, name: str, user: Binary) -> Path | None:
        """Returns the file that the run paths and the call's LD_LIBRARY_PATH lead to on the host."""
        owners = user.rpath_owners
        first = (path for owner in owners for path in self._along(owner.dynamic.rpath, name, owner))
        last = self._along(user.dynamic.runpath, name, user)
        return self._first_suitable(first) or self._asked_for(name) or self._first_suitable(last)

    def is_the_systems(self, name: str) -> bool:
        return self._around.conventions.is_runtime(name) or bool(self.system_copy(name))

    def belongs_to_the_loader(self, name: str) -> bool:
        """Returns whether only the target's own copy fits. On QNX, libm is a library like any other."""
        conventions = self._around.conventions
        return bool(_C_LIBRARY_OR_LOADER.fullmatch(name)) or (
            conventions.os == "linux" and conventions.is_c_library(name)
        )

    def system_copy(self, name: str) -> Path | None:
        return self._first_suitable(folder / name for folder in self._around.system_folders)

    def _asked_for(self, name: str) -> Path | None:
        entries = filter(None, self._around.library_path.split(":"))
        paths = (os.path.normpath(os.path.join(entry, name)) for entry in entries)
        return self._first_suitable(
            self._workspace.root / self._around.files.get(path, path) for path in paths
        )

    def _along(self, run_path: Sequence[str], name: str, owner: Binary) -> Iterator[Path]:
        for entry in run_path:
            folder = _ORIGIN.sub(lambda _: str(owner.path.parent), entry)
            yield from (Path(os.path.realpath(base / folder)) / name for base in self._bases(owner))

    def _bases(self, user: Binary) -> list[Path]:
        """Lists the folders from which somebody would run the program by hand."""
        linked_in = [Path(owner.linking.directory) for owner in user.chain if owner.linking.directory]
        above = [folder for folder in self.program.path.parents if self._workspace.allows(folder)]
        return list(dict.fromkeys([*linked_in, *above, self._workspace.root]))

    def _linked(self, name: str, user: Binary) -> Path | None:
        links = [user.linking] if user.linking.is_complete else [owner.linking for owner in user.chain]
        return self._first_suitable(Path(made.taken[name]) for made in links if name in made.taken)

    def _unproven(self, name: str, user: Binary, outside: Path | None) -> Path | None:
        """Decides when no run path or link leads into the workspace. `outside` is where one leads instead."""
        copies = self._copies(name)
        system = outside or self.system_copy(name)
        if system and (same := [path for path in copies if identity(path) == identity(system)]):
            return same[0]
        if outside or user.linking.is_complete or (system and not _lacks_symbols(system, copies, user)):
            self._warn_of_leaving_out(name, user, copies, outside)
            return None
        likely = [Path(folder) for owner in user.chain for folder in owner.linking.searched_folders]
        likely += [user.path.resolve().parent] if user.needed_by else []
        nearby = [path for path in copies if any(path.parent == folder.resolve() for folder in likely)]
        builds = distinct_builds(nearby or copies)
        if len(builds) > 1:
            raise self._ambiguous(name, user, builds)
        return builds[0] if builds else None

    def _warn_of_leaving_out(self, name: str, user: Binary, copies: list[Path], outside: Path | None) -> None:
        if copies:
            folder = self._short(copies[0].parent)
            self.warnings.append(
                f"{self._short(copies[0])} was not deployed: {user.path.name} takes {name} from "
                f"{outside.parent if outside else 'the system'}. "
                f"To run with that copy, set LD_LIBRARY_PATH to {folder} in `env`."
            )
        elif outside and not self.system_copy(name) and str(outside.parent) not in _run_paths(user):
            self.warnings.append(
                f"{outside} was not deployed, since it is hidden or outside the workspace. "
                "If the target lacks it, copy it into the workspace."
            )

    def _ambiguous(self, name: str, user: Binary, builds: list[Path]) -> AmbiguousLibrary:
        listed = ", ".join(self._short(path) for path in builds[:MAX_NAMED_COPIES])
        message = (
            f"{user.path.name} needs {name}. The workspace has {len(builds)} that differ, and nothing shows "
            f"which was linked: {listed}{', and more' if len(builds) > MAX_NAMED_COPIES else ''}."
        )
        example = f'{{"LD_LIBRARY_PATH": "{self._short(builds[0].parent)}"}}'
        hint = f"Name the right folder in `env`, such as {example}, or link with -Wl,-rpath."
        return AmbiguousLibrary("deploy_failed", message, hint)

    def _copies(self, name: str) -> list[Path]:
        """Lists the workspace's files that have `name` as their name or their soname."""
        stem = name.partition(".so")[0]
        similar = (path for path in self._workspace_libraries if path.name.partition(".so")[0] == stem)
        suitable = (path for path in similar if self._workspace.allows(path) and self._suits(path))
        return [path for path in suitable if name in (path.name, describe_dynamic(path).soname)]

    @cached_property
    def _workspace_libraries(self) -> list[Path]:
        found = set(map(Path, self.program.linking.built_libraries))
        walks = map(os.walk, (self.program.path.parent, *self._workspace.roots))
        for folder, folders, files in itertools.islice(itertools.chain(*walks), MAX_SEARCHED_FOLDERS):
            folders[:] = [name for name in folders if not name.startswith(".")]
            found.update(Path(folder, file) for file in files if ".so" in file)
        return sorted(found)

    def _first_suitable(self, paths: Iterable[Path]) -> Path | None:
        return next(filter(self._suits, paths), None)

    def _suits(self, path: Path) -> bool:
        with contextlib.suppress(WorkbenchError, OSError):
            libc = find_libc(describe_dynamic(path).needed)
            is_of_another_release = libc and self._libc and libc != self._libc
            return describe_binary(path).arch == self._arch and not is_of_another_release
        return False


def identity(library: Path) -> str:
    """Returns a key that is the same for a library and for its stripped or installed copies."""
    return describe_binary(library).build_id or sha256_of(library)


def distinct_builds(libraries: Iterable[Path]) -> list[Path]:
    """Returns one file for each build among `libraries`, preferring one with debug information."""
    found: dict[str, Path] = {}
    for path in sorted(libraries, key=lambda path: not describe_binary(path).debug_info):
        found.setdefault(identity(path), path)
    return list(found.values())


def _run_paths(user: Binary) -> list[str]:
    entries = [*user.dynamic.runpath, *(entry for owner in user.chain for entry in owner.dynamic.rpath)]
    return [os.path.realpath(entry) for entry in entries if os.path.isabs(entry)]


def _lacks_symbols(system: Path, copies: list[Path], user: Binary) -> bool:
    """Returns whether only a copy has a symbol that `user` needs, which shows that the copy was linked."""
    if not copies:
        return False
    unmet = read_symbols(user.path)[1] - read_symbols(system)[0]
    return any(unmet & read_symbols(path)[0] for path in copies)


def find_in_sdp(finder: LibraryFinder, names: Iterable[str], provided: Collection[str]) -> dict[str, Path]:
    """Returns the SDP's or the host's files for `names` and what those need, except the `provided`."""
    found: dict[str, Path] = {}
    wanted = list(names)
    for name in wanted:
        is_deployable = _PLAIN_NAME.fullmatch(name) and not finder.belongs_to_the_loader(name)
        is_new = name not in found and name not in provided and len(found) < MAX_SDP_LIBRARIES
        if is_deployable and is_new and (path := finder.system_copy(name)):
            found[name] = path
            wanted += describe_dynamic(path).needed
    return found


async def find_lacking(
    target: Target, names: Iterable[str], run_path: Sequence[str], library_path: str, cwd: str | None
) -> list[str]:
    """Asks the target which of `names` its loader would not find. The list is empty if it cannot say.

    `library_path` is the call's LD_LIBRARY_PATH, which replaces the login's.
    """
    inherits = not library_path
    known = _in_image.setdefault(target, set())
    asked = [name for name in names if (name, inherits) not in known]
    answer = ""
    if asked:
        folders = ":".join(filter(None, [*run_path, library_path]))
        settings = [cwd or target.scratch, folders, "inherits" if inherits else ""]
        # The program may well run without an answer. If it does not, its summary names the library.
        with contextlib.suppress(WorkbenchError):
            locate = (
                [await target.native("locate")]
                if target.system.has_sdp
                else ["sh", "-c", _LOCATE_ON_LINUX, "sh"]
            )
            argv = ["sh", "-c", _ASK, "sh", *settings, *locate, *asked]
            answer = (await target.transport.run(argv, timeout_s=ASK_TIMEOUT_S)).text
    lines = set(answer.splitlines())
    if not (run_path or library_path):
        in_image = (name for name in asked for path in _READ_ONLY_FOLDERS if f"has {name} {path}" in lines)
        known.update((name, inherits) for name in in_image)
    return [name for name in asked if f"lacks {name}" in lines]
