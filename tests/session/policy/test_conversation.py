import asyncio

from qnx_workbench.model.controls import Answer, LeaveNote, Select, SetLevel, SetPaused
from tests.support.fixtures.session import caller
from tests.support.waiting import until


async def test_a_note_reaches_each_agent_once(agent, asker, screen_client, workbench):
    await screen_client.control(LeaveNote("look at tid 3", "MUTEX held by tid 1", "local"))
    for each in (agent, asker):
        assert (await each("target_list"))["from_human"] == [
            {"text": "look at tid 3", "attachment": "MUTEX held by tid 1"}
        ]
        assert "from_human" not in await each("target_list")
    assert workbench.timeline.state.notes[1].delivered_to == ("agent", "helper")


async def test_a_note_left_early_reaches_the_first_agent_even_in_a_failure(screen_client, workbench):
    await screen_client.control(LeaveNote("hello"))
    late = caller(workbench, workbench.presence.join("late", "agent"))
    assert (await late("no_such_tool"))["from_human"] == [{"text": "hello"}]


async def test_an_attachment_from_a_hidden_target_is_withheld(agent, screen_client):
    await screen_client.control(SetLevel("local", "none"))
    await screen_client.control(LeaveNote("see this", "a private line", "local"))
    assert (await agent("target_list"))["from_human"] == [{"text": "see this"}]


async def test_a_question_is_answered_declined_or_expires(agent, screen_client, workbench):
    async def asked(answer):
        task = asyncio.create_task(agent("ask_human", question="Which board?", choices=["a", "b"]))
        (question,) = await until(lambda: [q for q in workbench.timeline.state.questions.values() if q.open])
        assert question.choices == ("a", "b")
        await screen_client.control(Answer(question.id, answer))
        return await task

    assert (await asked("the red one"))["answer"] == "the red one"
    assert (await asked(None))["error"]["code"] == "denied"
    assert (await agent("ask_human", question="?", timeout_s=0.01))["error"]["code"] == "approval_expired"
    assert not any(each.open for each in workbench.timeline.state.questions.values())


async def test_a_question_with_no_screen_fails_at_once(agent):
    assert "No screen" in (await agent("ask_human", question="?"))["error"]["message"]


async def test_a_paused_agent_can_wait_for_what_the_person_does(agent, screen_client, ran):
    await screen_client.control(SetPaused(True))
    first = await agent("session_events")
    waiting = asyncio.create_task(agent("session_events", cursor=first["cursor"], wait_s=60))
    await screen_client.control(SetPaused(False))
    resumed = await waiting
    assert [each["text"] for each in resumed["events"]] == ["resumed the agents"]

    await screen_client.control(Select("thread 7 of sensord", "local"))
    await screen_client.call("build", {"path": "."})
    later = await agent("session_events", cursor=resumed["cursor"])
    assert [each["kind"] for each in later["events"]] == ["selection", "call"]


async def test_a_background_call_is_followed_and_cancelled_only_by_its_agent(agent, asker, workspace, ran):
    (workspace / "hold").touch()
    started = await agent("build", path=".", background=True)
    assert started["state"] == "running"
    assert (await asker("operation", id=started["id"], cancel=True))["error"]["code"] == "invalid_argument"
    (workspace / "hold").unlink()
    followed = await agent("operation", id=started["id"], wait_s=60)
    assert (followed["state"], followed["result"]["system"]) == ("ok", "make")

    (workspace / "hold").touch()
    started = await agent("build", path=".", background=True)
    assert (await agent("operation", id=started["id"], cancel=True))["state"] == "cancelled"


async def test_a_background_call_with_a_bad_argument_fails_at_once(agent):
    result = await agent("build", paht=".", background=True)
    assert "Did you mean path?" in result["error"]["hint"]
    assert {"field": "paht", "problem": "unknown argument"} in result["error"]["details"]["errors"]


async def test_two_agents_never_share_a_name_or_take_the_persons(workbench):
    names = [workbench.presence.join(name, "agent").name for name in ("codex", "codex", "you")]
    assert names == ["codex", "codex (2)", "you (2)"]
