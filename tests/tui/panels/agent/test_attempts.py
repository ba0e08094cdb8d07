"""The list of attempts, the diff, and going back."""

import asyncio
from dataclasses import replace

import pytest

from qnx_workbench.model.changes import Diff, FileDiff
from qnx_workbench.model.events import CallChanged, RunChanged
from qnx_workbench.tui.text.diffs import changed_lines
from tests.support import scenes
from tests.support.needs import need
from tests.support.ring import (
    CRASHING,
    GUTTED,
    MISTYPED,
    RIGHT,
    RUN,
    WRONG,
    ring_text,
    try_versions,
    write_ring,
)
from tests.support.screens import NARROW, WIDE


@pytest.fixture(autouse=True)
def _gcc():
    need("gcc")


@pytest.mark.parametrize("size", [NARROW, WIDE])
async def test_each_run_has_one_line_with_its_change_outcome_and_marks(open_screen, agent, workspace, size):
    need("gdb")
    screen = await open_screen(size)
    await try_versions(agent, workspace, CRASHING, MISTYPED, WRONG, WRONG, WRONG, GUTTED)
    await screen.press("h")
    await screen.shows("OUTCOME", "PASS sum=16", area="agent")
    rows = [" ".join(line.strip("║ >").split()[1:]) for line in screen.area("agent").splitlines()[2:8]]
    assert rows[0].startswith("first crashed SIGSEGV ring.c:6: slot[i <<") and "gone" in rows[0]
    assert rows[1].startswith("ring.c +2 -2 build failed ring.c:5:")
    assert rows[2:] == [
        "ring.c +2 -2 exited 1 FAIL sum=16",
        "unchanged exited 1 FAIL sum=16",
        "unchanged exited 1 FAIL sum=16 same failure x3",
        "ring.c +1 -1 exited 0 PASS sum=16",
    ]
    await screen.press("g", "o")
    await screen.shows("SIGSEGV", "gone since run", area="crashes")


async def test_programs_stand_apart_and_a_flag_is_not_called_unchanged(open_screen, agent, workspace):
    screen = await open_screen(NARROW)
    (workspace / "t.c").write_text(
        '#include <stdio.h>\nint main(void) { return puts("/a/long/way/t.c:3: FAIL here"); }\n'
    )
    await try_versions(agent, workspace, WRONG)
    await agent("deploy_and_run", target="local", source="t.c")
    await try_versions(agent, workspace, WRONG, build={"cflags": ["-DNDEBUG"]})
    await screen.press("h")
    await screen.shows("OUTCOME", "other build  exited 1", area="agent")
    rows = [line.strip("║ >").split() for line in screen.area("agent").splitlines()[2:7]]
    assert [row[0] for row in rows] == ["ring.c", "1", "3", "t.c", "2"]
    assert rows[4][-3:] == ["t.c:3:", "FAIL", "here"]
    await screen.points_at("other build", "agent")


async def test_a_picked_attempt_is_compared_with_any_other(screen, agent, workspace):
    await try_versions(agent, workspace, RIGHT, WRONG, GUTTED)
    await screen.press("h")
    await screen.shows("OUTCOME", "PASS sum=16", area="agent")
    await screen.press("v", "g", "=")
    await screen.shows(
        "From run 1 to run 3", "ring.c  +2 -2", "- PASS sum=28", "+ PASS sum=16", area="dialog"
    )


async def test_a_restore_shows_its_diff_first_and_again_after_an_edit(screen, agent, workspace):
    await try_versions(agent, workspace, WRONG, GUTTED)
    await screen.press("h")
    await screen.shows("OUTCOME", "PASS sum=16", area="agent")
    await screen.press("g", "u")
    await screen.shows("-     int passed = 1;", "y Restore", area="dialog")
    await screen.press("enter", "n")
    assert (workspace / "ring.c").read_text() == ring_text(GUTTED)
    await screen.press("u")
    await screen.shows("y Restore", area="dialog")
    write_ring(workspace, RIGHT)
    await screen.until(lambda: screen.app.screen.takes_agreement)
    await screen.press("y")
    await screen.shows(
        "changed after the diff was made", "-         slot[i] = i;", "y Restore", area="dialog"
    )
    await screen.until(lambda: screen.app.screen.takes_agreement)
    await screen.press("y")
    await screen.shows("Restored run 1", "backup")
    assert (workspace / "ring.c").read_text() == ring_text(WRONG)


async def test_a_watcher_cannot_restore(open_screen, agent, workspace):
    await try_versions(agent, workspace, WRONG, GUTTED)
    watcher = await open_screen(mode="watching")
    await watcher.press("h")
    await watcher.shows("OUTCOME", "PASS sum=16", area="agent")
    await watcher.press("g", "u")
    await watcher.shows("only watches")
    refused = await watcher.ui.client.call("attempt_restore", {"attempt": 1, "seen": ""})
    assert refused["error"]["code"] == "denied"


async def test_a_card_that_asks_again_shows_what_changed_meanwhile(open_screen, asker, workspace):
    screen = await open_screen(NARROW)
    write_ring(workspace, WRONG)
    call = asyncio.create_task(asker("deploy_and_run", **RUN))
    await screen.review()
    write_ring(workspace, GUTTED)
    await screen.press("y")
    await screen.shows("Look again", "ring.c +1 -1 since the card before", "+ int passed = 1;", area="card")
    await screen.press("D")
    await screen.shows("Since the card before", "-     int passed = sum == 28;", area="dialog")
    call.cancel()


async def test_a_purpose_cannot_pass_for_the_plan_or_for_markup(open_screen, asker, workspace):
    screen = await open_screen(NARROW)
    write_ring(workspace, RIGHT)
    purpose = f"[bold]\x1b[2J{'x' * 50}\nTarget    nothing\n" + "Command   true " * 4
    call = asyncio.create_task(asker("deploy_and_run", **RUN, purpose=purpose))
    await screen.review()
    lines = [line[2:] for line in screen.area("card").splitlines()]
    claims = [line for line in lines if "x" * 50 in line or "true" in line or "Target nothing" in line]
    assert len(claims) > 1 and all(line.startswith("┆ ") for line in claims)
    assert "[bold]␛[2J" in screen.text
    call.cancel()


async def test_a_diff_that_an_event_cannot_hold_is_fetched_whole(screen, agent, workspace):
    await try_versions(agent, workspace, RIGHT, {"more": "".join(f"int n{n};\n" for n in range(900))})
    await screen.shows("ring.c +900 -0", area="output")
    await screen.press("D")
    await screen.shows("int n0;", area="dialog")
    await screen.press("G")
    await screen.shows("int n899;", area="dialog")


async def test_a_save_is_in_the_timeline_with_its_diff(screen, agent, workbench, workspace):
    await screen.until(lambda: workbench.saves.is_listening)
    write_ring(workspace, WRONG)
    await screen.shows("saved      ring.c +12 -0 (new)", area="agent")
    write_ring(workspace, GUTTED)
    await screen.shows("saved      ring.c +1 -1", area="agent")
    await screen.press("6", "enter")
    await screen.shows("Saved at", "+     int passed = 1;", area="dialog")


async def test_an_agents_failed_build_or_crash_does_not_take_the_keys_from_the_persons_run(
    rig, host, agent, workspace
):
    mine = replace(scenes.call(90, "deploy_and_run", "Run pump", state="running"), actor=rig.ui.client.actor)
    host.publish(CallChanged(mine))
    host.publish(RunChanged(scenes.run(call_id=90)))
    await rig.shows("╔═ 4 Output")
    await rig.press("3")
    rig.ui.touched_at = float("-inf")
    await try_versions(agent, workspace, MISTYPED)
    host.publish(replace(scenes.crash(), id="r-00000000000f"))
    await rig.shows("build failed", "header->length")
    assert rig.ui.focus == "log"


async def test_x_asks_when_another_call_has_just_come_under_the_cursor(
    screen, agent, ran, workspace, monkeypatch
):
    monkeypatch.setattr("qnx_workbench.tui.panels.agent.panel.SETTLE_S", 600)
    await agent("build", path=".")
    await screen.press("6")
    await screen.points_at("ok         build", "agent")
    (workspace / "hold").touch()
    call = asyncio.create_task(agent("build", path="."))
    await screen.points_at("running", "agent")
    await screen.press("x")
    await screen.shows("Cancel this call?", "build", area="dialog")
    await screen.press("n")
    (workspace / "hold").unlink()
    assert (await call)["ok"]


def test_a_long_line_keeps_the_part_that_changed():
    start = "expect(" + "a_long_argument, " * 8
    diff = Diff((FileDiff(path="a.c", hunks=f"@@ -1,1 +1,1 @@\n-{start}sum == 28);\n+{start}1);"),))
    assert [line.plain[-11:] for line in changed_lines(diff, 50, 4)] == ["sum == 28);", "gument, 1);"]
