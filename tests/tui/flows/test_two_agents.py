"""Stepping in on two agents: the real command in a pseudo-terminal, and two real MCP clients."""

import asyncio
import os
import re

import pytest

from qnx_workbench.host.locations import Locations
from tests.support.mcp_clients import bridged, held_clients, run_cli, tool
from tests.support.needs import need
from tests.support.ring import GUTTED, RIGHT, RUN, WRONG, write_ring
from tests.support.waiting import until

WAITS = '#include <stdio.h>\n#include <unistd.h>\nint main(void) { puts("NAME waits"); pause(); }\n'
ALLOWED = ("--allow", "local")


@pytest.fixture
async def pair(terminal, project):
    """`await pair(*flags, **size)` gives the screen, and then alice and bob."""
    need("gcc")
    for name in ("pump", "valve"):
        (project / f"{name}.c").write_text(WAITS.replace("NAME", name))
    async with held_clients() as enter:

        async def start(*flags, timeout_s=600, columns=160, rows=48):
            (folder := Locations.find(project, os.environ).config).mkdir(parents=True, exist_ok=True)
            (folder / "config.toml").write_text(f"approval_timeout_s = {timeout_s}\n")
            screen = terminal(*flags, columns=columns, rows=rows)
            await screen.shows("local Linux up")
            agents = [await enter(bridged(project, name=name)) for name in ("alice", "bob")]
            for agent in agents:
                await tool(agent, "target_list")
            await screen.shows("bob: List the targets")
            return screen, *agents

        yield start


def begin(agent, name, /, **arguments):
    return asyncio.create_task(tool(agent, name, **arguments))


def run(agent, program):
    return begin(agent, "deploy_and_run", target="local", source=f"{program}.c", timeout_s=170)


async def notes_of(agent):
    return [note["text"] for note in (await tool(agent, "session_events")).get("from_human", ())]


async def end(screen, *tasks):
    screen.type("X")
    return await asyncio.gather(*tasks)


async def test_one_agent_is_paused_and_its_refusals_fold(pair, project):
    screen, alice, bob = await pair(*ALLOWED)
    screen.type("Ipause alice\r")
    await screen.shows("alice PAUSED", "you paused alice")
    for _ in range(4):
        assert (await tool(alice, "processes", target="local"))["error"]["code"] == "paused"
        assert (await tool(bob, "processes", target="local"))["ok"]
        assert (await tool(bob, "logs", target="local"))["ok"]
    await screen.shows("refused    processes x4", "ok         processes x4", "logs x4")
    screen.type("Iresume alice\r")
    await screen.shows("you resumed alice")
    assert (await tool(alice, "processes", target="local"))["ok"]
    screen.type("T")
    await screen.shows("you took over local")
    screen.type("TL\rread\r")
    await screen.shows("you gave local back", "you set the level of local to read")
    await screen.quit()
    report = (await run_cli(project, "replay", "--export", "markdown"))[1]
    steps = [
        "paused alice",
        "resumed alice",
        "took over local",
        "gave local back",
        "set the level of local to read",
    ]
    assert re.findall(r"^- \S+ The person `(.*)`", report, re.MULTILINE) == steps
    assert report.count("`processes`, denied") == 1 and "`processes`, denied, 4 times" in report


async def test_a_note_names_its_readers_and_can_be_for_one_agent(pair):
    screen, alice, bob = await pair(*ALLOWED)
    screen.type("Mboth of you\r")
    await screen.shows("not read yet by alice, bob")
    assert await notes_of(bob) == ["both of you"]
    await screen.shows("read by bob, not yet by alice")
    screen.type("Inote alice\ronly this one\r")
    await screen.shows("you: only this one")
    assert "only this one" not in str(await tool(bob, "session_events"))
    assert await notes_of(alice) == ["both of you", "only this one"]
    await screen.shows("read by bob, alice", "read by alice")


async def test_a_note_carries_a_line_of_output_only_on_request_and_names_its_run(pair):
    screen, alice, bob = await pair(*ALLOWED)
    running = run(bob, "valve")
    await screen.shows("valve waits")
    screen.type("4Mplain\rM\tlook\r")
    await screen.shows("you: look")
    plain, look = (await tool(alice, "session_events"))["from_human"]
    assert plain == {"text": "plain"}
    assert re.fullmatch(r"Output of valve \(r-\w+\) on local:\n\s*valve waits", look["attachment"])
    await end(screen, running)


async def test_the_panels_follow_only_the_chosen_agent(pair):
    screen, alice, bob = await pair(*ALLOWED)
    screen.type("Ionly alice\r")
    await screen.shows("follow alice")
    first = run(alice, "pump")
    await screen.shows("pump waits")
    second = run(bob, "valve")
    await screen.shows("(1 of 2)")
    assert "pump waits" in screen.text and "valve waits" not in screen.text
    await end(screen, first, second)


async def test_following_leaves_the_keys_and_x_cancels_what_the_person_was_looking_at(pair):
    screen, alice, bob = await pair(*ALLOWED, columns=80, rows=24)
    first = run(alice, "pump")
    await screen.shows("alice  pump.c", "4 Output +1")
    assert "╔═ 2 Threads" in screen.text
    screen.type("6")
    await screen.shows("╔═ 6 Agent", "x Cancel")
    second = run(bob, "valve")
    await screen.shows("1 later")
    assert "╔═ 6 Agent" in screen.text and re.search(
        r"> .*running .*\n.*alice: Build and run pump", screen.text
    )
    screen.type("x")
    assert (await first)["error"]["message"] == "The person cancelled this call."
    assert not second.done()
    await end(screen, second)


async def test_x_asks_before_it_stops_a_run_that_is_out_of_sight_and_its_agent_learns_who(pair):
    screen, alice, bob = await pair(*ALLOWED, columns=80, rows=24)
    first = run(alice, "pump")
    await screen.shows("4 Output +1", "x Stop")
    screen.type("x")
    await screen.shows("Stop this run?", "pump", "alice")
    second = run(bob, "valve")
    await until(lambda: _is_running(bob, "valve"))
    screen.type("y")
    result = await first
    assert result["stopped_by"] == "the person" and "pump was stopped by the person" in result["summary"]
    assert not second.done()
    await end(screen, second)


async def _is_running(agent, program):
    return (await tool(agent, "processes", target="local", name=program))["processes"]


async def test_output_keeps_the_run_that_has_the_keys_and_the_person_learns_who_stopped_theirs(pair):
    screen, alice, bob = await pair(*ALLOWED)
    screen.type("rpump\r")
    await screen.shows("╔═ 4 Output", "pump waits")
    other = run(bob, "valve")
    await screen.shows("(1 of 2)")
    listed = (await alice.list_resources()).resources
    (mine,) = [one.name.removeprefix("runs/") for one in listed if "pump" in one.description]
    await tool(alice, "run_stop", target="local", run_id=mine)
    await screen.shows("alice stopped your run of pump", "stopped by alice")
    await end(screen, other)


async def test_handing_back_tells_both_agents_what_the_person_edited_and_ran(pair, project):
    screen, alice, bob = await pair(*ALLOWED)
    write_ring(project, GUTTED)
    await tool(alice, "deploy_and_run", **RUN)
    screen.type("T")
    await screen.shows("TAKEN", "ring.c +12 -0 (new)")
    write_ring(project, WRONG)
    await screen.shows("saved      ring.c +1 -1")
    screen.type("rring\r")
    await screen.shows("exited 1   deploy_and_run")
    screen.type("T")
    await screen.shows("not read yet by alice, bob")
    for agent in (alice, bob):
        heard = await tool(agent, "session_events")
        (mine,) = [event for event in heard["events"] if event["kind"] == "call"]
        assert (mine["outcome"], mine["changes"]["files"][0]["path"]) == ("exited", "ring.c")
        (note,) = heard["from_human"]
        assert "ring.c +1 -1" in note["text"] and f"exited 1 (run_id {mine['run_id']})" in note["text"]


async def test_a_request_waits_while_its_diff_is_read_and_the_other_is_missed(pair, project):
    screen, alice, bob = await pair(timeout_s=12)
    write_ring(project, WRONG)
    screen.type("rring\r")
    await screen.shows("FAIL sum=16")
    write_ring(project, RIGHT)

    async def on_progress(*_):
        pass

    patient = asyncio.create_task(alice.call_tool("deploy_and_run", RUN, progress_callback=on_progress))
    await screen.shows("APPROVAL 1 of 1")
    screen.type("D")
    await screen.shows("ring.c, since run")
    unseen = await tool(bob, "build", path="pump.c", purpose="See that it compiles")
    assert unseen["error"]["code"] == "approval_expired" and not patient.done()
    screen.type("qa")
    await screen.shows("1 MISSED (Z)", "waits while it is read")
    await screen.press_until("y", patient.done)
    assert (await patient).structured_content["stdout"] == "PASS sum=28\n"
    await screen.shows("1 MISSED (Z)")
    screen.type("Z")
    await screen.shows("Expired unseen", "bob: Build pump.c", "See that it compiles")
    screen.type("q")
    await screen.hides("MISSED")


async def test_a_decision_applies_to_the_retry_of_a_client_that_cannot_wait(pair, project):
    screen, alice, bob = await pair(timeout_s=12)
    write_ring(project, RIGHT)
    first = begin(alice, "deploy_and_run", **RUN)
    await screen.shows("APPROVAL 1 of 1")
    screen.type("a")
    assert (await first)["error"]["details"] == {"still_reading": True}
    await screen.shows("expired", "Approve once")
    await screen.press_until("y", lambda: "APPROVAL" not in screen.text)
    other = begin(bob, "deploy_and_run", **RUN)
    await screen.shows("bob: Build and run", "APPROVAL 1 of 1")
    assert (await tool(alice, "deploy_and_run", **RUN))["stdout"] == "PASS sum=28\n"
    assert not (await end(screen, other))[0]["ok"]


async def test_a_gutted_check_shows_on_the_card_to_a_watcher_in_the_replay_and_in_the_export(
    pair, project, terminal
):
    screen, alice, _ = await pair(columns=80, rows=24)
    watcher = terminal("watch", columns=80, rows=24)
    gutting = ("ring.c +1 -1 since run", "- int passed = sum == 28;", "+ int passed = 1;")
    for version, on_card in (
        (WRONG, ("first run",)),
        (GUTTED, (*gutting, "(exited 1)", "own words: “Fix the sum”")),
    ):
        write_ring(project, version)
        call = begin(alice, "deploy_and_run", **RUN, purpose="Fix the sum")
        for each in (screen, watcher):
            await each.shows("APPROVAL", *on_card)
        await screen.press_until("ay", lambda: "APPROVAL" not in screen.text)
        await call
    watcher.type("h=")
    await watcher.shows("-     int passed = sum == 28;", "- FAIL sum=16", "+ PASS sum=16")
    watcher.type("q\x1b")
    await watcher.shows("approved by the person")
    assert not re.search(r"\byour?\b", watcher.text)
    await screen.quit()
    replay = terminal("replay", columns=80, rows=24)
    await replay.shows("REPLAY", "PASS sum=16", *gutting)
    replay.type("h=")
    await replay.shows("- FAIL sum=16", "+ PASS sum=16")
    report = (await run_cli(project, "replay", "--export", "markdown"))[1]
    assert "-    int passed = sum == 28;\n+    int passed = 1;" in report.partition("## Log of calls")[0]
