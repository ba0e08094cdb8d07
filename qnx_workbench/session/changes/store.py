"""Keeps sources by their content, as snapshots of scopes, and reads them back. Everything here blocks."""

import contextlib
import hashlib
import json
import os
import sqlite3
import stat
import threading
import time
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from qnx_workbench.builds.project.files import CODE_SUFFIXES
from qnx_workbench.host.digests import Stamp, is_settled, stamp_at
from qnx_workbench.host.workspace import Workspace
from qnx_workbench.session.changes.store_file import HOLDS_AT, STORE_NAME, NotKept, open_store, shrink

SHARE_OF_QUOTA = 1 / 8
MAX_FILE_BYTES = 4 * 1024 * 1024
MAX_SCOPES_IN_MEMORY = 16
UNSHOWN = "(unshown) "
"""Begins the name of a scope whose files are only told apart, and never kept: libraries and hidden files."""


class Version(NamedTuple):
    """One state of a file."""

    digest: bytes
    mode: int


class Snapshot(NamedTuple):
    id: int
    fingerprint: int
    """Equal for two snapshots of the same files with the same content."""


@dataclass(frozen=True)
class Listing:
    """The files of a scope as they are now, by their full paths. A stamp of None says that one has gone."""

    scope: str
    stamps: Mapping[str, Stamp | None]
    is_whole: bool = True
    """If so, the scope's other files are looked up again. If not, they count as unchanged."""
    folders: Collection[str] = ()
    copies: Mapping[str, str] = field(default_factory=dict)
    """For a file that is read from a copy: that copy's path. The stamp is then the copy's too."""
    is_generated: Callable[[str, Stamp], bool] = lambda path, stamp: False
    """Whether a build wrote this version of a file, which is then passed over."""
    rereads: bool = False
    """Read every file, even if its stamp is as it was."""


@dataclass
class _Latest:
    """A scope's latest snapshot. A file's stamp is None if it has to be read again."""

    id: int = 0
    fingerprint: int = 0
    digests: dict[str, bytes] = field(default_factory=dict)
    stamps: dict[str, Stamp | None] = field(default_factory=dict)


class SourceStore:
    """The kept sources and outputs of one workspace. Any thread may use it."""

    def __init__(self, folder: Path, workspace: Workspace, quota_mb: float) -> None:
        self.workspace = workspace
        self._path = folder / STORE_NAME
        self._prefix = os.path.join(workspace.root, "")
        self._max_bytes = quota_mb * 1024 * 1024 * SHARE_OF_QUOTA
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        self._latest: dict[str, _Latest] = {}

    def name_of(self, path: str) -> str:
        """Returns a path as people see it: relative, if it is under the workspace's first root."""
        return path.removeprefix(self._prefix)

    def take(self, listing: Listing) -> Snapshot:
        """Keeps the files that have changed, and returns the scope's snapshot, which may be its last one."""
        with self._database() as database:
            latest = self._latest.pop(listing.scope, None) or self._load(database, listing.scope)
            known = dict.fromkeys(latest.stamps) if listing.rereads else latest.stamps
            changed = {path: now for path, now in listing.stamps.items() if not now or known.get(path) != now}
            look_up = stamp_at if listing.scope.startswith(UNSHOWN) else self.stamp_of
            for path in known.keys() - listing.stamps.keys() if listing.is_whole else ():
                if path in latest.digests and (not (now := look_up(path)) or now != known[path]):
                    changed[path] = now
            if changed or not latest.id:
                with database:
                    self._record(database, listing, latest, changed)
            # If that failed, the scope is read from the file again.
            self._latest = dict([*self._latest.items(), (listing.scope, latest)][-MAX_SCOPES_IN_MEMORY:])
            if changed and self._shrink(database) and not self._exists(database, latest.id):
                raise NotKept("the sources do not fit in an eighth of quota_mb")
            return Snapshot(latest.id, latest.fingerprint)

    def excuse(self, scope: str, was_built: Callable[[str, Stamp], bool]) -> None:
        """Has the files that a build has just written count as unchanged, also for a later workbench."""
        update = "UPDATE versions SET stamp = ? WHERE path = ? AND scope = ? AND until IS NULL"
        with self._database() as database, database:
            latest = self._latest.get(scope) or self._load(database, scope)
            for path, known in latest.stamps.items():
                if (now := stamp_at(path)) and now != known and was_built(path, now):
                    database.execute(update, (_as_text(now), self._key(path), _plain(scope)))
                    latest.stamps[path] = now

    def stamp_of(self, path: str) -> Stamp | None:
        """Returns the stamp of a file that no scan has vouched for. A link may have taken its place."""
        return stamp_at(path) if self.workspace.allows(Path(path)) else None

    def differences(self, first: int, second: int) -> dict[str, tuple[Version | None, Version | None]]:
        """Returns each file that differs between two snapshots of a scope, as it is in each."""
        low, high = sorted((first, second))
        with self._database() as database:
            if not (self._exists(database, low) and self._exists(database, high)):
                raise NotKept("the earlier sources are no longer kept")
            before, after = (
                self._versions(database, at, f"{edge} > {low} AND {edge} <= {high}")
                for at, edge in ((low, "until"), (high, "since"))
            )
        before, after = (before, after) if first <= second else (after, before)
        pairs = {path: (before.get(path), after.get(path)) for path in before.keys() | after.keys()}
        return {
            path: (old, new) for path, (old, new) in pairs.items() if not (old and new and old[0] == new[0])
        }

    def files_of(self, snapshot: int) -> tuple[list[str], list[str]]:
        """Returns a snapshot's files, and the folders of which it has every file."""
        with self._database() as database:
            row = database.execute("SELECT folders FROM snapshots WHERE id = ?", (snapshot,)).fetchone()
            if row is None:
                raise NotKept("those sources are no longer kept")
            return list(self._versions(database, snapshot)), json.loads(row[0])

    def version_before(self, path: str, stamp: Stamp | None) -> Version | None:
        """Returns the latest version of a file that any scope has, other than the one with `stamp`."""
        query = "SELECT digest, mode FROM versions WHERE path = ? AND stamp NOT LIKE ? ORDER BY since DESC"
        with self._database() as database:
            row = database.execute(
                query, (self._key(path), f"{_as_text(stamp)}%" if stamp else "")
            ).fetchone()
        return row and Version(*row)

    def latest_version(self, scope: str, path: str) -> Version | None:
        query = "SELECT digest, mode FROM versions WHERE path = ? AND scope = ? AND until IS NULL"
        with self._database() as database:
            row = database.execute(query, (self._key(path), scope)).fetchone()
        return row and Version(*row)

    def text_of(self, version: Version) -> bytes | None:
        """Returns a version's content, or None if it is not text or was too large to keep."""
        return self._read("SELECT data FROM texts WHERE digest = ?", version.digest)

    def mark_as_backup(self, snapshots: Collection[int]) -> None:
        """Makes these the last old snapshots to go, and returns once they are on the disk."""
        with self._database() as database:
            with database:
                rows = [(snapshot,) for snapshot in snapshots]
                database.executemany("UPDATE snapshots SET is_backup = 1 WHERE id = ?", rows)
            database.execute("PRAGMA wal_checkpoint(FULL)")

    def keep_output(self, run_id: str, streams: Mapping[str, str]) -> None:
        data = zlib.compress(json.dumps(streams).encode(), 1)
        with self._database() as database:
            with database:
                database.execute("INSERT OR REPLACE INTO outputs VALUES (?, ?)", (run_id, data))
            self._shrink(database)

    def output_of(self, run_id: str) -> dict[str, str] | None:
        data = self._read("SELECT data FROM outputs WHERE run_id = ?", run_id)
        return None if data is None else dict(json.loads(data))

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
                self._connection = None

    def _read(self, query: str, key: bytes | str) -> bytes | None:
        with self._database() as database:
            row = database.execute(query, (key,)).fetchone()
            return None if row is None else zlib.decompress(row[0])

    def _record(
        self,
        database: sqlite3.Connection,
        listing: Listing,
        latest: _Latest,
        changed: dict[str, Stamp | None],
    ) -> None:
        (newest,) = database.execute("SELECT coalesce(max(id), 0) FROM snapshots").fetchone()
        now, room, is_new = max(time.time_ns() // 1000, newest + 1), self._max_bytes / 2, not latest.id
        current = "WHERE path = ? AND scope = ? AND until IS NULL"
        keeps_text = not listing.scope.startswith(UNSHOWN)
        # Code goes first, so that data takes only the room that is left.
        for path in sorted(changed, key=lambda path: not path.endswith(CODE_SUFFIXES)):
            stamp, old, row = (
                changed[path],
                latest.digests.get(path),
                (self._key(path), _plain(listing.scope)),
            )
            if stamp and listing.is_generated(path, stamp):
                latest.stamps[path] = stamp
                continue
            version = None
            if stamp:
                # Another write within the clock's tick could leave the stamp as it is.
                is_sure = is_settled(stamp)
                latest.stamps[path], noted = stamp if is_sure else None, _as_text(stamp) + "?" * (not is_sure)
                version, used = _keep_file(database, listing.copies.get(path, path), stamp, room, keeps_text)
                room -= used
                if version.digest == old:
                    database.execute(
                        f"UPDATE versions SET stamp = ? {current} AND stamp != ?", (noted, *row, noted)
                    )
                    continue
            else:
                latest.stamps.pop(path, None)
            if old:
                database.execute(f"UPDATE versions SET until = ? {current}", (now, *row))
                latest.fingerprint ^= _mark_of(row[0], latest.digests.pop(path))
            if version:
                insert = "INSERT INTO versions VALUES (?, ?, ?, NULL, ?, ?, ?)"
                database.execute(insert, (*row, now, *version, noted))
                latest.digests[path] = version.digest
                latest.fingerprint ^= _mark_of(row[0], version.digest)
            is_new |= bool(old or version)
        if is_new:
            snapshot = (now, _plain(listing.scope), json.dumps(list(listing.folders)))
            database.execute("INSERT INTO snapshots (id, scope, folders) VALUES (?, ?, ?)", snapshot)
            latest.id = now

    def _load(self, database: sqlite3.Connection, scope: str) -> _Latest:
        query = "SELECT coalesce(max(id), 0) FROM snapshots WHERE scope = ?"
        latest = _Latest(*database.execute(query, (_plain(scope),)).fetchone())
        query = "SELECT path, digest, stamp FROM versions WHERE scope = ? AND until IS NULL"
        for key, digest, stamp in database.execute(query, (_plain(scope),)) if latest.id else ():
            path = self._path_of(key)
            latest.digests[path], latest.stamps[path] = digest, _as_stamp(stamp)
            latest.fingerprint ^= _mark_of(key, digest)
        return latest

    def _versions(self, database: sqlite3.Connection, snapshot: int, also: str = "1") -> dict[str, Version]:
        query = f"""SELECT path, digest, mode FROM versions WHERE {also} AND {HOLDS_AT.format(snapshot)}
            AND scope = (SELECT scope FROM snapshots WHERE id = {snapshot})"""
        return {self._path_of(key): Version(digest, mode) for key, digest, mode in database.execute(query)}

    def _exists(self, database: sqlite3.Connection, snapshot: int) -> bool:
        return database.execute("SELECT 1 FROM snapshots WHERE id = ?", (snapshot,)).fetchone() is not None

    def _shrink(self, database: sqlite3.Connection) -> bool:
        if has_dropped := shrink(database, self._max_bytes):
            self._latest.clear()
        return has_dropped

    def _key(self, path: str) -> bytes:
        return os.fsencode(self.name_of(path))

    def _path_of(self, key: bytes) -> str:
        return os.path.join(self._prefix, os.fsdecode(key))

    @contextlib.contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                self._connection = self._connection or open_store(self._path)
                yield self._connection
            except (OSError, sqlite3.Error, zlib.error) as error:
                if self._connection:
                    self._connection.rollback()
                reason = error.strerror if isinstance(error, OSError) else error
                raise NotKept(f"{STORE_NAME} in the state folder: {reason}") from error


def _keep_file(
    database: sqlite3.Connection, path: str, stamp: Stamp, room: float, keeps_text: bool
) -> tuple[Version, int]:
    """Keeps a file if it is text and fits in `room`. Returns its version, and how much room it used.

    A file that is not read is known by its size and date. Code is always read, so that it is never
    called changed for its date alone.
    """
    data, mode = None, 0o644
    if stamp[1] <= (MAX_FILE_BYTES if path.endswith(CODE_SUFFIXES) else min(room, MAX_FILE_BYTES)):
        # It must not wait for a FIFO that has taken the file's place.
        with contextlib.suppress(OSError), open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            data, mode = file.read(2 * MAX_FILE_BYTES), stat.S_IMODE(os.fstat(file.fileno()).st_mode)
    if data is None:
        return Version(digest_of(f"unread {stamp[1:3]}".encode()), mode), 0
    version = Version(digest_of(data), mode)
    is_known = database.execute("SELECT 1 FROM texts WHERE digest = ?", version[:1]).fetchone()
    if is_known or b"\0" in data or not keeps_text:
        return version, 0
    if len(packed := zlib.compress(data, 1)) <= room:
        database.execute("INSERT INTO texts VALUES (?, ?)", (version.digest, packed))
        return version, len(packed)
    return version, 0


def digest_of(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=20).digest()


def _mark_of(key: bytes, digest: bytes) -> int:
    return int.from_bytes(digest_of(digest + key)[:12])


def _plain(scope: str) -> str:
    """Returns a name that SQLite takes, since a file's name need not be Unicode."""
    return scope.encode(errors="backslashreplace").decode()


def _as_text(stamp: Stamp) -> str:
    return " ".join(map(str, stamp))


def _as_stamp(text: str) -> Stamp | None:
    if text.endswith("?"):
        return None
    inode, size, modified, changed = map(int, text.split())
    return inode, size, modified, changed
