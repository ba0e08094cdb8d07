import pytest

from qnx_workbench.model.logs import LogMark
from qnx_workbench.model.streams import LOG
from qnx_workbench.session.clients.saved_files import CaptureClient
from qnx_workbench.tui.panels.log.panel import LogView
from qnx_workbench.workflows.saved_files.opening import open_capture
from tests.support.fixtures.userland import log_line
from tests.support.scenes import entry
from tests.support.screens import NARROW


@pytest.fixture
def write(host):
    return lambda *items: host.streams.get(LOG, "rig").append(items)


def numbered(first, end):
    return [entry(f"line {number}.") for number in range(first, end)]


async def test_hold_counts_what_arrives_and_g_follows(rig, write):
    write(*numbered(0, 100))
    await rig.shows("line 99.", "FOLLOW", area="log")
    await rig.press("3", "up")
    write(*numbered(100, 228))
    await rig.shows("HELD", "+128 new, G to follow", area="log")
    await rig.points_at("line 98.", "log")
    await rig.press("G")
    await rig.shows("line 227.", "FOLLOW", area="log")


async def test_filters_by_severity_process_and_text_keep_the_gaps(rig, write):
    gap = LogMark(mark="gap", text="some were lost")
    write(entry("calm"), entry("odd", 3), gap, entry("broken", 2, "valve"), entry("chatter", 6))
    await rig.shows("ERROR valve", "chatter")
    await rig.press("3", "v", "v")
    await rig.shows("warning+  3 of 5")
    await rig.press("p")
    await rig.shows("warning+ valve  2 of 5")
    await rig.press("escape", "/", *"CALM")
    await rig.shows("1 of 5", "some were lost")
    await rig.press("ctrl+u", *"calm", "enter")
    write(entry("calm again"), entry("noise"))
    await rig.shows("/calm  3 of 7", "calm again")


async def test_search_and_next_error_move_through_a_long_log(rig, write):
    write(
        entry("first needle"), *numbered(0, 2500), entry("bad", 2), entry("second needle"), *numbered(0, 2500)
    )
    await rig.shows("line 2499.")
    await rig.until(lambda: rig.view("log").lines.end == 5003)
    await rig.press("3", "ctrl+f", *"needle", "enter")
    await rig.points_at("second needle", "log")
    await rig.press("N")
    await rig.points_at("first needle", "log")
    await rig.press("e")
    await rig.points_at("bad", "log")
    await rig.press("e")
    await rig.shows("No error below this line")


async def test_copy_and_save_give_plain_text_and_overwrite_nothing(rig, write, workspace):
    write(entry("keep \x1b[2J this"), entry("other"), entry("keep that"))
    (workspace / "taken.txt").write_text("mine")
    await rig.shows("keep that")
    await rig.press("3", "g", "c")
    assert rig.app.clipboard.endswith("keep ␛[2J this")
    await rig.press("/", *"keep", "enter")
    await rig.shows("2 of 3")
    await rig.press("ctrl+s", "ctrl+u", *"taken.txt", "enter")
    await rig.shows("File exists")
    await rig.press("ctrl+u", *"new.txt", "enter")
    await rig.shows("Saved")
    saved = (workspace / "new.txt").read_text().splitlines()
    assert [line.split(" main ")[1] for line in saved] == ["keep ␛[2J this", "keep that"]
    assert (workspace / "taken.txt").read_text() == "mine"


async def test_lines_that_the_stream_dropped_are_counted(rig, write):
    write(entry("before"))
    await rig.shows("before")
    await rig.press("3", "space")
    write(*[entry("flood")] * (LOG.capacity + 312))
    await rig.shows("312 dropped")


async def test_a_flood_never_evicts_a_held_line_and_the_loss_is_marked(open_rig, write, monkeypatch):
    monkeypatch.setattr(LogView, "capacity", 50)
    screen = await open_rig()
    write(entry("the one"))
    await screen.shows("the one")
    await screen.press("3", "space")
    for round_ in range(1, 4):
        write(*numbered(0, 100))
        await screen.shows(f"+{round_}00 new", "the one")
    await screen.press("G")
    await screen.shows("200 lines passed while the view was held")


async def test_a_saved_log_is_paged_and_never_held_whole(open_screen, capabilities, workspace):
    path = workspace / "long.log"
    path.write_text(
        "".join(log_line(1000 + n, f"line {n}.", severity=2 if n == 7000 else 5) for n in range(20_000))
    )
    saved = await open_capture(capabilities.host, None, path, None)
    screen = await open_screen(
        NARROW, client=CaptureClient(capabilities.host, capabilities.core_reader.reopen, [saved])
    )
    await screen.shows("╔═ 3 Log", "line 0.", "of 20,000")
    await screen.press("G")
    await screen.shows("line 19999.")
    await screen.press("E")
    await screen.points_at("line 7000.", "log")
    await screen.press("/", *r"line 1234\.", "enter")
    await screen.shows("line 1234.", "1 of 20,000")
    view = screen.view("log")
    assert view.recent.end == 0 and sum(map(len, view.lines._pages.values())) < 3000


async def test_the_tab_counts_entries_and_not_the_marks_of_runs(open_rig, write):
    rig = await open_rig(NARROW)
    write(LogMark(mark="run_began", text="pump"), *numbered(0, 2), LogMark(mark="run_ended", text="pump"))
    await rig.shows("3 Log +2")
