"""file_list, with a shell and `stat` alone. No file name holds a slash, so slashes part the names."""

import heapq
import os
import re
import stat
from datetime import UTC, datetime

from qnx_workbench.model.errors import WorkbenchError, invalid_argument
from qnx_workbench.model.results.files import EntryType, FileEntry, FileListing
from qnx_workbench.targets.target import Target
from qnx_workbench.transport.copying import shell

LIST_TIMEOUT_S = 30
_NOT_FOUND, _NOT_A_DIRECTORY = 3, 4

# In ksh printf is a program, so a huge directory does not fit in one call of it.
_NAMES = f"""
[ -e "$1" ] || {{ ls -dL "$1" >&2; exit {_NOT_FOUND}; }}
[ -d "$1" ] || exit {_NOT_A_DIRECTORY}
cd -P "$1" || exit 1
[ -r . ] || {{ echo "Permission denied" >&2; exit 1; }}
[ "$PWD" -ef "$1" ] && verified=yes
printf '%s\\0%s\\0' "$PWD" "$verified"
for pattern in '*' '.*'; do
  set -- $pattern
  [ $# -gt 1 ] || [ -e "./$1" ] || [ -L "./$1" ] || continue
  printf '%s/' "$@" 2>/dev/null || for name; do printf '%s/' "$name"; done
done
"""

_DETAILS = """
cd -P "$1" || exit 1; shift
stat -c '%f %s %Y %n/' "$@"
for name; do
  if [ -L "$name" ]; then printf '\\0%s' "symlink$name/$(readlink "$name")"
  elif ! command -v stat >/dev/null; then
    if [ -d "$name" ]; then printf '\\0%s' "dir$name/"
    elif [ -f "$name" ]; then printf '\\0%s' "file$name/"
    fi
  fi
done
"""

_STATUS = re.compile(rb"([0-9a-f]+) ([0-9]+) (-?[0-9]+) \./([^/]*)/\n")
_TESTED = re.compile(rb"\0(symlink|dir|file)\./([^/]*)/([^\0]*)")
_TESTED_TYPES: dict[bytes, EntryType] = {b"symlink": "symlink", b"dir": "dir", b"file": "file"}
# QNX gives these the same numbers. Its named special files, such as shared memory, count as `other`.
_TYPES: dict[int, EntryType] = {
    stat.S_IFREG: "file",
    stat.S_IFDIR: "dir",
    stat.S_IFLNK: "symlink",
    stat.S_IFCHR: "char",
    stat.S_IFBLK: "block",
    stat.S_IFIFO: "fifo",
    stat.S_IFSOCK: "socket",
}


async def list_directory(target: Target, path: str, max_entries: int) -> FileListing:
    result = await target.transport.run(shell(_NAMES, path), timeout_s=LIST_TIMEOUT_S)
    if result.exit_code == _NOT_FOUND and "denied" not in result.complaint:
        raise WorkbenchError("file_not_found", f"{path} does not exist on {target.name}.", "List its parent.")
    if result.exit_code == _NOT_A_DIRECTORY:
        raise invalid_argument("path", f"{path} is not a directory", "List its parent, or use file_get.")
    if not result.ok or result.stdout.count(b"\0") != 2:
        hint = "Check that the login may read it."
        raise WorkbenchError("remote_failed", f"Cannot list {path}: {result.complaint}", hint)
    real_path, verified, joined = result.stdout.split(b"\0")
    names = set(joined.split(b"/")[:-1]) - {b".", b".."}
    entries = await _describe(target, path, heapq.nsmallest(max_entries, names))
    note = None
    if result.truncated:
        note = "The directory has more than 8 MiB of names, and only those were counted."
    elif len(names) > len(entries):
        note = f"These are the first {len(entries)} of {len(names)} names. max_entries goes up to 1000."
    return FileListing(
        target=target.name,
        path=path,
        real_path=os.fsdecode(real_path),
        real_path_verified=verified == b"yes",
        complete=not result.truncated,
        total_entries=len(names),
        returned=len(entries),
        truncated=len(names) > len(entries),
        entries=entries,
        note=note,
    )


async def _describe(target: Target, path: str, names: list[bytes]) -> tuple[FileEntry, ...]:
    if not names:
        return ()
    argv = shell(_DETAILS, path, *(os.fsdecode(b"./" + name) for name in names))
    result = await target.transport.run(argv, timeout_s=LIST_TIMEOUT_S)
    statuses = {found[4]: found for found in _STATUS.finditer(result.stdout.partition(b"\0")[0])}
    tested = {found[2]: found for found in _TESTED.finditer(result.stdout)}
    failure = "stat gave nothing for it" if statuses else f"stat failed: {result.complaint[-100:]}"
    return tuple(_entry(name, statuses.get(name), tested.get(name), failure) for name in names)


def _entry(
    name: bytes, status: re.Match[bytes] | None, tested: re.Match[bytes] | None, failure: str
) -> FileEntry:
    kind: EntryType = _TESTED_TYPES[tested[1]] if tested else "other"
    mode = int(status[1], 16) & 0xFFFF if status else None
    return FileEntry(
        name=os.fsdecode(name),
        type=kind if mode is None else _TYPES.get(stat.S_IFMT(mode), "other"),
        size=int(status[2]) if status else None,
        mode=None if mode is None else f"{stat.S_IMODE(mode):04o}",
        mtime=int(status[3]) if status else None,
        mtime_iso=_iso(int(status[3])) if status else None,
        link_target=os.fsdecode(tested[3]) or None if tested else None,
        error=None if status else failure,
    )


def _iso(seconds: int) -> str | None:
    try:
        return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    except (OverflowError, ValueError, OSError):
        return None
