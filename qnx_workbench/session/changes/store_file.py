"""The SQLite format of kept sources, and how it is kept within a size. Everything here blocks.

A *scope* is a set of files, such as one project's. A *snapshot* is a scope at one moment, and its id is that
moment in microseconds. A row of `versions` holds for the snapshots from `since` to just before `until`, so a
snapshot costs only what has changed.
"""

import contextlib
import sqlite3
from pathlib import Path

from qnx_workbench.host.files import make_private_directory

STORE_NAME = "sources.sqlite"
STORE_VERSION = 1
SAVES = "(saves)"
"""The scope of the files that were saved between runs. Its snapshots are the first to go."""

_SCHEMA = f"""
PRAGMA auto_vacuum = INCREMENTAL;
BEGIN;
-- `folders` are those in which every file was listed. `is_backup` marks what a restore overwrote.
CREATE TABLE snapshots (
    id INTEGER PRIMARY KEY, scope TEXT NOT NULL, folders TEXT NOT NULL, is_backup INTEGER NOT NULL DEFAULT 0);
CREATE TABLE versions (
    path BLOB NOT NULL, scope TEXT NOT NULL, since INTEGER NOT NULL, until INTEGER, digest BLOB NOT NULL,
    mode INTEGER NOT NULL, stamp TEXT NOT NULL, PRIMARY KEY (path, scope, since)) WITHOUT ROWID;
CREATE INDEX versions_by_start ON versions (since);
CREATE INDEX versions_by_end ON versions (until) WHERE until IS NOT NULL;
CREATE TABLE texts (digest BLOB PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE outputs (run_id TEXT NOT NULL UNIQUE, data BLOB NOT NULL);
PRAGMA user_version = {STORE_VERSION};
COMMIT;
"""
HOLDS_AT = "since <= {0} AND (until IS NULL OR until > {0})"
_DROP_OLDEST = f"""
BEGIN;
DELETE FROM snapshots WHERE id IN (
    SELECT id FROM snapshots AS one
    ORDER BY id = (SELECT max(id) FROM snapshots WHERE scope = one.scope), is_backup, scope != '{SAVES}', id
    LIMIT 1 + (SELECT count(*) / 8 FROM snapshots));
DELETE FROM versions WHERE NOT EXISTS (
    SELECT 1 FROM snapshots WHERE snapshots.scope = versions.scope AND {HOLDS_AT.format("id")});
DELETE FROM texts WHERE digest NOT IN (SELECT digest FROM versions);
COMMIT;
"""
_OUTPUTS_SHARE = 1 / 4


class NotKept(Exception):
    """Sources cannot be kept or read. Its text says why."""


def open_store(path: Path) -> sqlite3.Connection:
    make_private_directory(path.parent)
    path.touch(0o600)
    with contextlib.ExitStack() as on_failure:
        database = sqlite3.connect(path, timeout=10, check_same_thread=False)
        on_failure.callback(database.close)
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version > STORE_VERSION:
            raise NotKept(f"{STORE_NAME} in the state folder is from a newer qnx-workbench")
        database.executescript("" if version else _SCHEMA)
        database.executescript(
            """PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
            PRAGMA wal_autocheckpoint = 64; PRAGMA journal_size_limit = 65536;"""
        )
        on_failure.pop_all()
    return database


def shrink(database: sqlite3.Connection, max_bytes: float) -> bool:
    """Drops the oldest outputs and snapshots until the file fits. Returns whether a snapshot went."""

    def one(query: str) -> int:
        return int(database.execute(query).fetchone()[0] or 0)

    has_dropped = False
    while one("PRAGMA page_count") * one("PRAGMA page_size") > max_bytes:
        has_snapshots = one("SELECT count(*) FROM snapshots")
        if one("SELECT sum(length(data)) FROM outputs") > (
            max_bytes * _OUTPUTS_SHARE if has_snapshots else 0
        ):
            quarter = "SELECT (3 * min(rowid) + max(rowid)) / 4 FROM outputs"
            database.executescript(f"DELETE FROM outputs WHERE rowid <= ({quarter})")
        elif has_snapshots:
            database.executescript(_DROP_OLDEST)
            has_dropped = True
        else:
            break
        database.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE);")
    return has_dropped
