"""file_put and file_get: verified, atomic, and never replacing a file unasked."""

import asyncio
import contextlib
import hashlib
import os
import posixpath
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from qnx_workbench.host.activity import report_progress
from qnx_workbench.host.commands import CommandResult
from qnx_workbench.host.digests import ApprovedFiles
from qnx_workbench.model.errors import WorkbenchError, invalid_argument
from qnx_workbench.model.results.files import FileFetched, FileSent, Verification
from qnx_workbench.targets.paths import own_directory
from qnx_workbench.targets.target import Target
from qnx_workbench.transport import copying

MAX_TEXT_BYTES = 64 * 1024
BASE_TIMEOUT_S = 60
SLOWEST_BYTES_PER_S = 256 * 1024
_SYMLINK, _OWN, _EXISTS, _NOT_A_FILE = 10, 11, 12, 13

# QNX images are known to have openssl and md5sum, but not sha256sum.
_DIGEST = "digest() { sha256sum || openssl dgst -sha256 || md5sum; } 2>/dev/null"

# Each directory is entered in turn and its real path compared, so a link swapped in meanwhile is noticed,
# and the rest works in the directory that was checked, whatever happens to its name.
_INSTALL = f"""
rest=$2 name=$3 size=$4 mode=$5 overwrite=$6 sha256=$7 md5=$8 scratch=$9
{_DIGEST}
own() {{ [ "$1" -ef "$scratch" ] || {{ [ "$1" = ./qnx-mcp ] && [ . -ef /tmp ]; }}; }}
cd -P "$1" || exit 1
while [ -n "$rest" ]; do
  step=${{rest%%/*}} rest=${{rest#*/}}; expected=${{PWD%/}}/$step
  [ -L "./$step" ] && {{ echo "$expected"; exit {_SYMLINK}; }}
  own "./$step" && exit {_OWN}
  [ -d "./$step" ] || mkdir "./$step" || [ -d "./$step" ] || {{ echo "$PWD"; exit 1; }}
  cd -P "./$step" || exit 1
  [ "$PWD" = "$expected" ] || {{ echo "$expected"; exit {_SYMLINK}; }}
done
check() {{
  [ -L "./$name" ] && {{ echo "$PWD/$name"; exit {_SYMLINK}; }}
  own "./$name" && exit {_OWN}
  [ -e "./$name" ] || return 0
  [ -f "./$name" ] || exit {_NOT_A_FILE}
  [ "$overwrite" = yes ] || exit {_EXISTS}
  echo replaced
}}
check > /dev/null
{copying.RECEIVE}
case $(digest < "$part") in
  *"$sha256"*) echo sha256;;
  *"$md5"*) echo md5;;
  "") ;;
  *) echo "the copy's digest differs from the source's" >&2; exit 1;;
esac
chmod "$mode" "$part" || exit 1
# Unlike mv, ln never replaces a file. Some file systems have no links.
check
[ "$overwrite" = yes ] || {{ ln "$part" "./$name" 2>/dev/null && exit 0; check; }}
mv -f "$part" "./$name"
"""

# A log may have grown since it was read, so the digest of its first $2 bytes is given too.
_DESCRIBE = f"""
{_DIGEST}
echo "mode $(stat -L -c %a "$1")"
whole=$(digest < "$1"); echo "$whole"
case $whole in *"$3"*|"") ;; *) head -c "$2" "$1" | digest;; esac
"""


@dataclass(frozen=True, slots=True)
class _Digests:
    size: int
    sha256: str
    md5: str


def refuse_large(path: Path, max_bytes: int) -> None:
    with copying.opened(path) as file:
        if (size := os.fstat(file.fileno()).st_size) > max_bytes:
            raise copying.too_large(str(path), size, max_bytes, "Raise max_mb, up to 1024.")


def refuse_existing(path: Path, *, overwrite: bool) -> None:
    if path.exists() and not path.is_file():
        problem = f"{path} is a directory or a special file."
        raise invalid_argument("local_path", problem, "Name the file to write.", "path_not_allowed")
    if path.exists() and not overwrite:
        raise _exists(str(path))


async def put_file(
    target: Target,
    local: Path,
    remote: str,
    *,
    root: str,
    mode: str,
    overwrite: bool,
    approved: ApprovedFiles | None = None,
) -> FileSent:
    """Writes `remote`, which lies below `root`."""
    directory, name = posixpath.split(remote.removeprefix(root).lstrip("/"))
    with copying.opened(local) as file:
        source = await asyncio.to_thread(_digest, file)
        if approved:
            approved.check(local, source.sha256)
        report_progress(f"Sending {source.size} bytes to {target.name}")
        argv = copying.shell(
            _INSTALL,
            *(root, f"{directory}/".lstrip("/"), name, str(source.size), mode, "yes" if overwrite else "no"),
            *(source.sha256, source.md5, target.scratch),
        )
        result = await copying.send(target.transport, argv, file, _timeout_s(source.size))
    if not result.ok:
        raise _refusal(result, remote)
    said = result.text.split()
    verified_by: Verification = "sha256" if "sha256" in said else "md5" if "md5" in said else "read_back"
    if verified_by == "read_back" and await _read_again(target, remote, source.size) != source:
        raise WorkbenchError("copy_failed", f"{remote} reads back differently.", "Send it again.")
    return FileSent(
        target=target.name,
        local_path=str(local),
        remote_path=remote,
        size=source.size,
        sha256=source.sha256,
        mode=mode,
        replaced="replaced" in said,
        verified_by=verified_by,
    )


async def get_file(
    target: Target, remote: str, local: Path, *, overwrite: bool, max_bytes: int
) -> FileFetched:
    report_progress(f"Fetching {remote} from {target.name}")
    with copying.draft_beside(local) as file:
        await copying.receive(target.transport, remote, file, max_bytes, _timeout_s(max_bytes))
        copy = await asyncio.to_thread(_digest, file)
        argv = copying.shell(_DESCRIBE, remote, str(copy.size), copy.sha256)
        described = (await target.transport.run(argv, timeout_s=_timeout_s(copy.size))).text
        verified_by = await _verify(target, remote, copy, described, max_bytes)
        found = re.match(r"mode ([0-7]{1,4})\n", described)
        text = None
        with contextlib.suppress(UnicodeDecodeError):
            text = file.read(MAX_TEXT_BYTES).decode() if copy.size <= MAX_TEXT_BYTES else None
        # Never setuid, and never writable by others, whatever the target says.
        os.fchmod(file.fileno(), int(found[1], 8) & 0o755 | 0o600 if found else 0o600)
        _rename(file.name, local, overwrite)
    return FileFetched(
        target=target.name,
        remote_path=remote,
        local_path=str(local),
        size=copy.size,
        sha256=copy.sha256,
        mode=found[1].zfill(4) if found else None,
        verified_by=verified_by,
        text=text,
    )


async def _verify(
    target: Target, remote: str, copy: _Digests, described: str, max_bytes: int
) -> Verification:
    if copy.sha256 in described:
        return "sha256"
    if copy.md5 in described:
        return "md5"
    if not re.search("[0-9a-f]{32}", described) and await _read_again(target, remote, max_bytes) == copy:
        return "read_back"
    hint = "Fetch it again once nothing is rewriting it. A file that is new at each read cannot be verified."
    raise WorkbenchError("copy_failed", f"{remote} changed while it was being copied.", hint)


async def _read_again(target: Target, remote: str, max_bytes: int) -> _Digests:
    with tempfile.TemporaryFile() as file:
        await copying.receive(target.transport, remote, file, max_bytes, _timeout_s(max_bytes))
        return await asyncio.to_thread(_digest, file)


def _digest(file: IO[bytes]) -> _Digests:
    sha256, md5 = hashlib.sha256(), hashlib.md5(usedforsecurity=False)
    file.seek(0)
    while chunk := file.read(1 << 20):
        sha256.update(chunk)
        md5.update(chunk)
    size = file.tell()
    file.seek(0)
    return _Digests(size, sha256.hexdigest(), md5.hexdigest())


def _rename(draft: str, local: Path, overwrite: bool) -> None:
    if not overwrite:
        try:
            return os.link(draft, local)
        except OSError:  # It exists by now, or this file system has no links.
            refuse_existing(local, overwrite=False)
    return os.replace(draft, local)


def _timeout_s(size: int) -> float:
    return BASE_TIMEOUT_S + size // SLOWEST_BYTES_PER_S


def _exists(path: str) -> WorkbenchError:
    return WorkbenchError("file_exists", f"{path} already exists.", "Choose another name, or set overwrite.")


def _refusal(result: CommandResult, remote: str) -> WorkbenchError:
    where = result.text.strip().rpartition("\n")[2]
    if result.exit_code == _SYMLINK:
        problem = f"{where or remote} is a symbolic link."
        return invalid_argument(
            "remote_path", problem, "Give the real path; file_list shows it.", "path_not_allowed"
        )
    if result.exit_code == _OWN:
        return own_directory(remote)
    if result.exit_code == _EXISTS:
        return _exists(remote)
    if result.exit_code == _NOT_A_FILE:
        problem = f"{remote} is a directory or a special file."
        return invalid_argument(
            "remote_path", problem, "Give the whole path of the file to write.", "path_not_allowed"
        )
    hint = "Nothing was replaced. Check the directory's permissions and the free space on the target."
    if where == "/dev/shmem":
        hint = "On this target /tmp is /dev/shmem, which has no directories. Use /tmp/NAME, or /data."
    return WorkbenchError("copy_failed", f"Cannot write {remote}: {result.complaint}", hint)
