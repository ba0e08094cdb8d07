"""Files on targets."""

from dataclasses import dataclass
from typing import Literal

EntryType = Literal["file", "dir", "symlink", "char", "block", "fifo", "socket", "other"]
Verification = Literal["sha256", "md5", "read_back"]


@dataclass(frozen=True, slots=True, kw_only=True)
class FileSent:
    target: str
    local_path: str
    remote_path: str
    size: int
    sha256: str
    mode: str
    replaced: bool
    verified_by: Verification


@dataclass(frozen=True, slots=True, kw_only=True)
class FileFetched:
    target: str
    remote_path: str
    local_path: str
    size: int
    sha256: str
    mode: str | None
    verified_by: Verification
    text: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class FileEntry:
    name: str
    type: EntryType
    size: int | None
    mode: str | None
    mtime: int | None
    mtime_iso: str | None
    link_target: str | None = None
    error: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class FileListing:
    target: str
    path: str
    real_path: str
    real_path_verified: bool
    complete: bool
    total_entries: int
    returned: int
    truncated: bool
    entries: tuple[FileEntry, ...]
    note: str | None = None
