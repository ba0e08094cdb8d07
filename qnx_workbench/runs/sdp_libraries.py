"""Finds the SDP's libraries that a program needs and its QNX target lacks.

The target is asked before the program starts. A loader's message afterwards could as well be a child's, and
running the program again would then repeat its work.
"""

import contextlib
import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from weakref import WeakKeyDictionary

from qnx_workbench.elf.binaries import describe_dynamic
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.runs.libraries import LibraryFinder
from qnx_workbench.targets.target import Target

MAX_LIBRARIES = 128
ASK_TIMEOUT_S = 20
_PLAIN_NAME = re.compile(r"\w[\w.+-]{0,200}")
_C_LIBRARY_OR_LOADER = re.compile(r"libc\.so.*|ldqnx.*")
# These belong to the image, and so do not change while a connection lasts.
_READ_ONLY_FOLDERS = ("/proc/boot", "/system/lib")
_ASK = 'cd "$1" 2>/dev/null; export LD_LIBRARY_PATH="$2${3:+:$LD_LIBRARY_PATH}"; shift 3; exec "$@"'

# A library's name, and whether the login's LD_LIBRARY_PATH was searched for it.
_in_image: WeakKeyDictionary[Target, set[tuple[str, bool]]] = WeakKeyDictionary()


def find_in_sdp(finder: LibraryFinder, names: Iterable[str], provided: Collection[str]) -> dict[str, Path]:
    """The SDP's files for `names`, and for what those need in turn, but for the `provided`. It blocks."""
    found: dict[str, Path] = {}
    wanted = list(names)
    for name in wanted:
        is_deployable = _PLAIN_NAME.fullmatch(name) and not _C_LIBRARY_OR_LOADER.fullmatch(name)
        is_new = name not in found and name not in provided and len(found) < MAX_LIBRARIES
        if is_deployable and is_new and (path := finder.system_copy(name)):
            found[name] = path
            wanted += describe_dynamic(path).needed
    return found


async def find_lacking(
    target: Target,
    names: Iterable[str],
    *,
    run_path: Sequence[str],
    library_path: str | None,
    cwd: str | None,
) -> list[str]:
    """Those of `names` that the loader would not find. None if the target cannot say.

    `library_path` is the call's LD_LIBRARY_PATH, which replaces the login's.
    """
    inherits = library_path is None
    known = _in_image.setdefault(target, set())
    asked = [name for name in names if (name, inherits) not in known]
    answer = ""
    if asked:
        folders = ":".join(filter(None, [*run_path, library_path]))
        settings = [cwd or target.scratch, folders, "inherits" if inherits else ""]
        # The program may well run without an answer. If it does not, its summary names the library.
        with contextlib.suppress(WorkbenchError):
            argv = ["sh", "-c", _ASK, "sh", *settings, await target.native("locate"), *asked]
            answer = (await target.transport.run(argv, timeout_s=ASK_TIMEOUT_S)).text
    lines = set(answer.splitlines())
    if not (run_path or library_path):
        in_image = (name for name in asked for path in _READ_ONLY_FOLDERS if f"has {name} {path}" in lines)
        known.update((name, inherits) for name in in_image)
    return [name for name in asked if f"lacks {name}" in lines]
