"""The timeline, and stepping in."""

import asyncio
from dataclasses import replace

import pytest

from qnx_workbench.model.diagnosis import Diagnosis
from qnx_workbench.model.events import CallChanged, CrashDetected, RunChanged
from qnx_workbench.model.state import SessionState
from qnx_workbench.model.streams import LOG
from qnx_workbench.session.calls.active_call import abridge
from qnx_workbench.tui.panels.agent.outcomes import state_word
from tests.support import scenes
from tests.support.screens import NARROW


async def test_a_call_shows_its_client_commands_and_result(screen, agent, ran):
    await agent("build", path=".")
    await screen.shows("build", "agent:", "ok", area="agent")
    await screen.press("6", "z", "enter")
    await screen.shows("Arguments", "path: .", "Commands", "$ make", "Result")
    await screen.press("enter")
    await screen.shows("╔═ 4 Output", "build ok  .")


async def test_repeated_reads_fold(screen, agent):
    for _ in range(3):
        await agent("target_list")
    await screen.shows("target_list x3", area="agent")


async def test_the_list_is_held_while_it_is_read_and_follows_again_once_it_is_left(open_screen, agent):
    screen = await open_screen(NARROW)
    for tool in ("target_list", "programs", "target_list"):
        await agent(tool)
    await screen.press("6", "g")
    await screen.shows("later, G goes there")
    await screen.press("2")
    await agent("processes", target="local")
    await screen.shows("processes", area="agent")


async def test_the_saved_calls_hold_no_secret(screen, agent, workspace):
    await agent("deploy_and_run", target="local", binary="absent", env={"API_TOKEN": "Zq7Kx2Wv9J"})
    await screen.shows("deploy_and_run", area="agent")
    await screen.press("6", "ctrl+s", "ctrl+u", *"calls.txt", "enter")
    await screen.shows("Saved")
    saved = (workspace / "calls.txt").read_text()
    assert "API_TOKEN" in saved and "Zq7Kx2Wv9J" not in saved


async def test_x_cancels_the_selected_call(screen, agent, ran, workspace):
    (workspace / "hold").touch()
    call = asyncio.create_task(agent("build", path="."))
    await screen.shows("running    build", area="agent")
    await screen.press("6", "x")
    assert (await call)["error"]["code"] == "cancelled" and not ran.exists()


async def test_pause_level_and_take_reach_the_gate(screen, asker, workbench):
    await screen.press("P")
    await screen.shows("PAUSED", area="header")
    assert (await asker("target_list"))["error"]["code"] == "paused"
    await screen.press("P", "T")
    await screen.shows("TAKEN")
    assert workbench.timeline.state.policy.taken == ("local",)
    await screen.press("T", "L", "enter", *"none", "enter")
    await screen.shows("level: none")
    assert (await asker("processes", target="local"))["error"]["code"] == "target_not_allowed"


async def test_a_note_carries_the_marked_log_lines(rig, host, agent):
    host.streams.get(LOG, "rig").append([scenes.entry(f"line {n}") for n in range(5)])
    await rig.shows("line 4")
    await rig.press("3", "up", "V", "up", "M")
    await rig.shows("Attached:")
    await rig.type("look here")
    await rig.shows("not read yet")
    note = str((await agent("target_list"))["from_human"])
    assert "look here" in note and "line 2" in note and "line 3" in note and "line 4" not in note
    await rig.shows("read by agent")


async def test_follow_mode_turns_to_the_agents_work_only_while_it_is_on_and_leaves_the_keys(rig, host):
    rig.ui.select_target("local")
    host.publish(CallChanged(scenes.call(90, "logs", "Read the log", state="running")))
    await rig.until(lambda: (rig.ui.target, rig.ui.in_use) == ("rig", "log"))
    host.publish(RunChanged(scenes.run(call_id=90)))
    await rig.shows("$ pump")
    assert (rig.ui.in_use, rig.ui.focus) == ("output", "threads")
    await rig.press("f")
    host.publish(scenes.crash())
    await rig.shows("header->length")
    assert (rig.ui.in_use, rig.ui.focus) == ("output", "threads")
    await rig.press("6", "o")
    await rig.shows("╔═ 5 Crashes", "header->length")


async def test_a_watcher_sees_all_and_reaches_no_file_editor_or_control(
    open_screen, host, workspace, asker, ran
):
    owner, watcher = await open_screen(), await open_screen(mode="watching")
    await owner.shows("1 watcher")
    host.publish(scenes.crash())
    host.publish(CrashDetected("x", 0, None, "other"))
    call = asyncio.create_task(asker("build", path="."))
    await watcher.shows("WATCHING", "The person in control decides")
    watcher.ui.crash_id = scenes.crash().id
    await watcher.press("5")
    await watcher.shows("header->length")
    before = set(workspace.iterdir())
    for key in ("a", "o", "ctrl+s", "=", "r", "d", "W", "P", "X", "M", "L", "T"):
        watcher.ui.clear_toasts()
        watcher.ui.messages.clear()
        await watcher.press(key)
        assert "only watches" in watcher.ui.messages[0].text, key
        assert not watcher.ui.is_asking and not watcher.ui.reviewing
    await watcher.press(":", *"file_get")
    await watcher.shows("No matches found")
    assert set(workspace.iterdir()) == before and not call.done()
    call.cancel()


async def test_quitting_asks_while_a_call_runs(screen, agent, ran, workspace):
    (workspace / "hold").touch()
    call = asyncio.create_task(agent("build", path="."))
    await screen.shows("running    build")
    await screen.press("q")
    await screen.shows("Quitting cancels 1 call")
    await screen.press("enter", "n")
    await screen.hides("Quit?")
    (workspace / "hold").unlink()
    assert (await call)["ok"] and screen.app.is_running


async def test_who_joins_and_leaves_is_in_the_timeline_of_a_late_screen(open_screen, workbench):
    actor = workbench.presence.join("agent", "agent")
    workbench.presence.rename(actor, "codex")
    workbench.presence.join("lab", "watcher")
    workbench.presence.leave(workbench.presence.join("call", "agent", identity="call"))
    workbench.leave(actor)
    screen = await open_screen()
    await screen.press("6")
    await screen.shows("joined     codex", "joined     lab (watcher)", "left       codex", area="agent")
    assert (screen.text.count("joined"), screen.text.count("left  ")) == (2, 1)


async def test_a_diagnosis_closes_when_output_follows_another_run(screen, host):
    diagnosis = Diagnosis(summary="It waits for nothing.", findings=(), unseen=())
    host.publish(RunChanged(replace(scenes.run(), state="finished", outcome="timeout", diagnosis=diagnosis)))
    await screen.shows("timed out")
    await screen.press("4", "enter")
    await screen.shows("Output ▸ Diagnosis")
    screen.ui.touched_at = float("-inf")
    host.publish(RunChanged(scenes.run("r-000000000002", "successor")))
    await screen.shows("$ successor", area="output")


@pytest.mark.parametrize(
    ("result", "word"),
    [
        ({"failures": [{}] * 50}, "20+ bugs"),
        ({"failures": [{}] * 3}, "3 bugs"),
        ({"untried": 40}, "partial"),
    ],
)
def test_a_sweeps_state_claims_no_more_than_it_knows(result, word):
    call = scenes.call(1, "fault_sweep", "Sweep", result=abridge(result))
    assert state_word(SessionState(), call)[0] == word
