"""Kept sources, and their diffs."""

import contextlib
import itertools
import os
import random
import sqlite3
import subprocess
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qnx_workbench.host.digests import stamp_at
from qnx_workbench.host.workspace import Workspace
from qnx_workbench.session.changes import diffs
from qnx_workbench.session.changes.diffs import FOR_READING, Differ
from qnx_workbench.session.changes.store import Listing, SourceStore
from qnx_workbench.session.changes.store_file import STORE_NAME, NotKept
from tests.support.needs import need


@pytest.fixture
def open_store(tmp_path):
    (root := tmp_path / "sources").mkdir()
    with contextlib.ExitStack() as stores:

        def start(quota_mb=64):
            store = SourceStore(tmp_path / "state", Workspace((root,), ()), quota_mb)
            return stores.enter_context(contextlib.closing(store))

        yield start


def take(store, files):
    """Writes or, for None, removes the files, and takes a snapshot of the folder."""
    root = store.workspace.root
    for name, text in files.items():
        (root / name).unlink() if text is None else (root / name).write_text(text)
    return store.take(Listing(".", {str(path): stamp_at(path) for path in root.iterdir()}))


def diff_of(store, first, second, size=FOR_READING):
    return Differ(store, size).of_snapshots({".": first.id}, {".": second.id})


def test_every_snapshot_reads_back_whatever_came_between(open_store):
    store, chance, history, files = open_store(), random.Random(15), [], {}
    for _ in range(40):
        names = chance.sample(["a.c", "b.c", "c.h", "d.txt"], 2)
        step = {name: chance.choice(["one\n", "two\n", "", *[None] * (name in files)]) for name in names}
        files = {name: text for name, text in (files | step).items() if text is not None}
        store = open_store() if chance.random() < 0.2 else store
        history.append((take(store, step), files))
    for _ in range(200):
        (first, old), (second, new) = chance.choices(history, k=2)
        found = {
            os.path.basename(path): tuple(version and store.text_of(version).decode() for version in pair)
            for path, pair in store.differences(first.id, second.id).items()
        }
        assert found == {
            name: (old.get(name), new.get(name)) for name in old | new if old.get(name) != new.get(name)
        }
        assert (first.fingerprint == second.fingerprint) == (old == new)


def test_two_edits_of_one_size_within_a_tick_of_the_clock_are_both_seen(open_store, monkeypatch):
    monkeypatch.setattr("qnx_workbench.session.changes.store.is_settled", lambda stamp: False)
    store = open_store()
    first, path = take(store, {"a.c": "1\n"}), store.workspace.root / "a.c"
    stamp = stamp_at(path)
    path.write_text("2\n")
    assert diff_of(store, first, store.take(Listing(".", {str(path): stamp}))).files[0].hunks.endswith("+2")


def test_a_name_that_is_not_unicode_is_kept(open_store):
    store, name = open_store(), os.fsdecode(b"caf\xe9.c")
    assert diff_of(store, take(store, {name: "1\n"}), take(store, {name: "2\n"})).files[0].path == name


def test_the_store_stays_within_its_share_of_the_quota_and_the_oldest_go_first(open_store, tmp_path):
    store, chance = open_store(quota_mb=8), random.Random(15)
    snapshots = []
    for number in range(60):
        snapshots.append(take(store, {"a.c": chance.randbytes(60_000).hex() + "\n"}))
        store.keep_output(f"r-{number}", {"stdout": chance.randbytes(30_000).hex(), "stderr": ""})
        if number == 1:
            store.mark_as_backup([snapshots[1].id])
        assert (tmp_path / "state" / STORE_NAME).stat().st_size <= 1 << 20
        assert sum(path.stat().st_size for path in (tmp_path / "state").iterdir()) <= 1.5 * (1 << 20)
    assert diff_of(store, snapshots[0], snapshots[-1]).problem == "the earlier sources are no longer kept"
    assert diff_of(store, snapshots[-2], snapshots[-1]).files[0].added == 1
    assert diff_of(store, snapshots[1], snapshots[-1]).files[0].added == 1
    assert store.output_of("r-59") and not store.output_of("r-0")


def test_a_project_that_is_too_large_still_has_its_changed_files_named(open_store):
    store, chance = open_store(quota_mb=8), random.Random(15)
    first = take(store, {f"{number:02}.c": chance.randbytes(100_000).hex() for number in range(20)})
    second = take(store, {f"{number:02}.c": "" for number in range(20)})
    notes = [file.note for file in diff_of(store, first, second).files]
    assert len(notes) == 20 and set(notes) == {None, "not text, or too large"}


def test_a_store_from_a_newer_release_is_left_as_it_is(open_store, tmp_path):
    (path := tmp_path / "state" / STORE_NAME).parent.mkdir()
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 99")
    before = path.read_bytes()
    with pytest.raises(NotKept, match="newer qnx-workbench"):
        take(open_store(), {"a.c": "1\n"})
    assert path.read_bytes() == before


def test_a_large_change_does_not_push_a_small_one_out(open_store):
    store = open_store()
    first = take(store, {"a.c": "", "z.c": "sum == 28\n"})
    second = take(store, {"a.c": "filler\n" * 20_000, "z.c": "1\n"})
    large, small = diff_of(store, first, second, diffs.FOR_EVENTS).files
    assert (large.added, large.lines_omitted > 19_000, small.hunks.endswith("-sum == 28\n+1")) == (
        20_000,
        True,
        True,
    )


def test_one_search_for_a_match_does_not_outlast_the_deadline(open_store, monkeypatch):
    """A clock that moves on each time it is read shows that the search itself reads it."""
    store, chance, ticks = open_store(), random.Random(15), itertools.count()
    texts = ["".join(f"{chance.randrange(150)}\n" for _ in range(3000)) for _ in range(2)]
    first, second = (take(store, {"a.csv": text}) for text in texts)
    monkeypatch.setattr(
        diffs, "time", SimpleNamespace(monotonic=lambda: next(ticks) * diffs.MAX_MATCHING_S / 100)
    )
    assert diff_of(store, first, second).files[0].added > 2980


def test_slow_work_before_a_diff_leaves_its_time_for_matching(open_store, monkeypatch):
    store, clock = open_store(), SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(diffs, "time", clock)
    differ = Differ(store)
    first, second = (take(store, {"a.c": f"{end}\nb\nc\nd\n{end}\n"}) for end in "12")
    clock.monotonic = lambda: 60
    assert differ.of_snapshots({".": first.id}, {".": second.id}).files[0].added == 2


_LINES = st.lists(st.sampled_from(["", "a", "b", "--c", "++d", "@@ e", "\tf", "g\x0ch"]), max_size=25)


@pytest.mark.parametrize("seconds", [diffs.MAX_MATCHING_S, -1])
def test_patch_turns_the_old_file_into_the_new_even_when_time_has_run_out(
    open_store, tmp_path, monkeypatch, seconds
):
    monkeypatch.setattr(diffs, "MAX_MATCHING_S", seconds)
    store = open_store()

    @settings(max_examples=40, derandomize=True, deadline=None, database=None)
    @given(_LINES, _LINES)
    def check(old, new):
        old, new = ("".join(f"{line}\n" for line in lines) for lines in (old, new))
        diff = diff_of(store, take(store, {"a.c": old}), take(store, {"a.c": new}))
        (tmp_path / "a.c").write_text(old)
        for file in diff.files:
            patch = f"--- a/a.c\n+++ b/a.c\n{file.hunks}\n"
            subprocess.run([need("git"), "apply", "-"], input=patch, text=True, cwd=tmp_path, check=True)
        assert (tmp_path / "a.c").read_text() == new

    check()
