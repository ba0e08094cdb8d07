import os
import shutil
import subprocess
import time
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from textual import events

from qnx_workbench.model.diagnosis import Finding
from qnx_workbench.model.errors import Problem
from qnx_workbench.model.streams import THREADS
from qnx_workbench.model.threads import Process, SystemSample, WaitsFor
from qnx_workbench.tui.panels.threads.rows import SORT_KEYS, as_tree, workspace_pids
from qnx_workbench.tui.text.findings import finding_line
from tests.support import listings
from tests.support.scenes import live_view, thread

SERVER = thread(20, 1, "driver", "RUNNING", cpu_percent=38.0)
CLIENT = thread(30, 1, "fusion", "REPLY", waits_for=WaitsFor(20))
INIT = thread(1, 1, "init")


@pytest.fixture
def feed(host):
    return lambda *threads, **more: host.streams.get(THREADS, "rig").append([live_view(*threads, **more)])


async def test_a_real_deadlock_is_flagged_drawn_and_walked(screen, start_waits):
    pid = start_waits("ring", 3)
    await screen.press("z", "/", *f"^{pid} ", "enter")
    await screen.shows("DEADLOCK  confirmed", "CYCLE held by")
    await screen.press("G", "o")
    await screen.points_at("MUTEX", "threads")
    await screen.press("i")
    await screen.shows("waits for a mutex held by", "ring 3", "descriptors", "memory")
    await screen.press("escape", "w")
    await screen.shows("DEADLOCK (confirmed)", "┌─▶")


async def test_a_stock_qnx_listing_fills_threads(qnx_userland, stock_qnx, open_screen):
    qnx_userland.serve("pidin.txt", listings.listing(*listings.SYSTEM, *listings.CROSSED_LOCKS))
    screen = await open_screen()
    await screen.press("1", "/", *"stock", "enter", "enter")
    await screen.shows("stock QNX up", "mixer", "CYCLE", "devc-pty (12290)", "link ")


async def test_tree_sort_filter_and_blocker(rig, feed):
    feed(INIT, SERVER, CLIENT, parents={20: 1, 30: 1})
    await rig.shows("├ driver", "└ fusion", "driver (20)", "3 threads")
    await rig.press("t", "s")
    await rig.points_at("driver", "threads")
    await rig.press("/", *"!RUNNING|init", "enter")
    await rig.shows("1 of 3")
    await rig.points_at("fusion", "threads")
    await rig.press("/", "ctrl+u", *"fusion", "enter", "o")
    await rig.points_at("RUNNING", "threads")
    await rig.click("NAME")
    await rig.shows("NAME▾")
    await rig.press("/", *"zzz")
    await rig.shows("No thread matches /zzz")


async def test_the_cursor_keeps_its_thread_and_changes_are_marked(rig, feed):
    feed(INIT, SERVER, CLIENT)
    await rig.shows("fusion")
    await rig.press("G")
    feed(thread(2, 1, "fresh"), thread(3, 1, "fresher"), SERVER, thread(30, 1, "fusion", "READY"))
    await rig.shows("+   2 fresh", "-   1 init", "ended")
    await rig.points_at("~  30 fusion", "threads")
    await rig.press("enter")
    await rig.shows("No stack: ", "REPLY (", "→ READY (")


async def test_hold_keeps_the_rows_while_sampling_goes_on(rig, feed):
    feed(SERVER)
    await rig.shows("driver")
    await rig.press("space")
    feed(SERVER, CLIENT)
    await rig.until(lambda: len(rig.app.main.sampling.threads) == 2)
    await rig.press("down")
    await rig.shows("HELD", "1 thread ")
    await rig.press("space")
    await rig.shows("fusion", "LIVE")


async def test_stale_rows_stay_with_their_age_and_the_reason(rig, feed):
    feed(SERVER, at=time.time() - 600, problem=Problem("ssh_failed", "The link is down.", "Check the cable."))
    await rig.shows("STALE 10 min old", "The link is down. Check the cable.", "driver", "rig Linux down")
    await rig.shows("The link is down.", area="targets")


async def test_what_was_not_seen_is_never_called_healthy(rig, feed):
    feed(SERVER, unseen=("12 processes of other users",))
    await rig.shows("not all seen")
    await rig.press("w")
    await rig.shows("that could be", "Not seen: 12 processes")


async def test_a_hidden_owner_is_no_all_clear(rig, feed):
    feed(SERVER, replace(SERVER, tid=9, state="MUTEX?", blocked_on="41aa10"))
    await rig.shows("MUTEX?")
    await rig.press("w")
    await rig.shows("A deadlock cannot be ruled out")
    assert "No deadlock" not in rig.text


@given(
    st.dictionaries(st.integers(1, 12), st.integers(0, 12)),
    st.lists(st.integers(1, 12)),
    st.sampled_from(list(SORT_KEYS)),
)
def test_the_tree_has_every_thread_once_whatever_the_parents(parents, first, column):
    threads = [thread(pid, tid, "p") for pid in parents for tid in (1, 2)]
    rows = as_tree(threads, parents, first, column, False)
    assert sorted((row.pid, row.tid) for row, _ in rows) == sorted((each.pid, each.tid) for each in threads)


async def test_local_shows_the_workspaces_programs_and_not_a_strangers_deadlock(
    screen, start_waits, workspace
):
    await screen.shows("None of this workspace's programs is running", "H for all", area="threads")
    ours = subprocess.Popen([shutil.copy(shutil.which("sleep"), workspace / "dozer"), "600"])
    try:
        start_waits("ring", 2)
        await screen.press("z")
        await screen.until(lambda: screen.app.main.sampling.view.findings)
        await screen.shows("dozer", "1 thread of this workspace", area="threads")
        assert f" {os.getpid()} " not in screen.area("threads") and "DEADLOCK" not in screen.text
        await screen.press("H")
        await screen.shows("CYCLE", area="threads")
        await screen.until(lambda: os.getpid() in {row.pid for row, _ in screen.view("threads").rows})
    finally:
        ours.kill()
        ours.wait()


def test_a_workspaces_processes_are_its_runs_and_executables_with_their_descendants():
    paths = {
        1: "/sbin/init",
        2: "/w/app",
        3: "/bin/sh",
        4: "/w/.venv/bin/ruff",
        5: "/w2/app",
        6: None,
        7: None,
    }
    blank = dict.fromkeys(("uid", "args", "code_bytes", "data_bytes"))
    processes = tuple(
        Process(pid=pid, ppid={3: 2, 7: 6}.get(pid, 1), name="p", path=path, **blank)
        for pid, path in paths.items()
    )
    sample = SystemSample(taken_at=1, threads=(), processes=processes)
    assert workspace_pids(sample, (), "/w", started=[6]) == {2, 3, 6, 7}


def test_a_branch_goes_on_past_its_siblings_children():
    threads = [thread(pid, 1, "p") for pid in range(1, 6)]
    rows = as_tree(threads, {2: 1, 3: 2, 4: 1, 5: 4}, (), "pid", False)
    assert [branch for _, branch in rows] == ["", "├ ", "│└ ", "└ ", " └ "]


@pytest.mark.parametrize(
    ("kind", "summary", "shown"),
    [
        ("deadlock", "Deadlock in pump (7): stuck.", " DEADLOCK  possible in pump (7): stuck."),
        ("busy_loop", "Busy loop or long sum.", " BUSY LOOP  possible: Busy loop or long sum."),
    ],
)
def test_a_findings_kind_is_dropped_from_its_text_only_where_the_rest_reads_on(kind, summary, shown):
    assert finding_line(Finding(kind=kind, certainty="possible", summary=summary, threads=())).plain == shown


async def test_under_a_selection_keys_mean_the_rows_that_are_shown(rig, feed):
    feed(thread(11, 1, "oldproc"))
    x, y = await rig.place_of("oldproc")
    for kind, column in ((events.MouseDown, x), (events.MouseMove, x + 4), (events.MouseUp, x + 4)):
        await rig.mouse(kind, column, y)
    await rig.shows("HELD while text is selected")
    feed(thread(12, 1, "newproc"))
    await rig.until(lambda: (12, 1) in rig.app.main.sampling.threads)
    await rig.press("K")
    await rig.shows("Signal oldproc (11)")


async def test_memory_has_its_trend_and_can_be_sorted_by(rig, host):
    for step in range(1, 5):
        view = live_view(INIT, SERVER, CLIENT, at=time.time() + step)
        sizes = {1: 788 << 10, 20: (9 - step) << 20, 30: (40 + 2 * step) << 20}
        processes = tuple(replace(one, data_bytes=sizes[one.pid]) for one in view.sample.processes)
        host.streams.get(THREADS, "rig").append(
            [replace(view, sample=replace(view.sample, processes=processes))]
        )
        await rig.shows(f"{40 + 2 * step}M")
    await rig.shows("788K ", "5.0M↓", "48M↑", "▁▃▆█")
    await rig.press("t", "s", "s")
    await rig.points_at("fusion", "threads")
