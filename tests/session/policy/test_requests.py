"""A request does not expire while the person reads it, and one that expired unseen is remembered."""

import asyncio

import pytest

from qnx_workbench.model.controls import (
    Acknowledge,
    Answer,
    Cancel,
    Deny,
    SetPaused,
    SetReading,
    StopAll,
)
from qnx_workbench.session.policy import requests
from tests.support.fixtures.session import caller
from tests.support.waiting import until

BUILD = {"path": "."}


@pytest.fixture
def state(workbench):
    return workbench.timeline.state


@pytest.fixture
def reads_at_once(workbench, screen_client):
    """The person turns to each request as it appears, and its time is over in a moment."""
    workbench.approvals.timeout_s = 0.01
    open_request = workbench.requests.open

    def open_and_read(*arguments):
        request = open_request(*arguments)
        workbench.control(screen_client.actor, SetReading(request.id))
        return request

    workbench.requests.open = open_and_read


@pytest.fixture
async def kept(reads_at_once, asker, ran, state):
    """A request whose client could not be kept waiting."""
    error = (await asker("build", **BUILD))["error"]
    assert (error["code"], error["details"]) == ("approval_expired", {"still_reading": True})
    (request,) = state.waiting
    return request


async def outlasts_its_time(workbench, task):
    """Returns whether a call still waits after a later request, with as much time, has expired."""
    other = caller(workbench, workbench.presence.join("other", "agent"))
    del workbench.requests.open
    assert (await other("build", **BUILD))["error"]["code"] == "approval_expired"
    return not task.done()


async def test_a_client_that_hears_of_progress_is_kept_waiting(
    reads_at_once, workbench, asker, ran, state, approve
):
    task = asyncio.create_task(workbench.call(asker.actor, "build", BUILD, lambda progress: None))
    (request,) = await until(lambda: state.waiting)
    assert await outlasts_its_time(workbench, task)
    await approve(request)
    assert (await task)["ok"] and ran.exists()


async def test_it_expires_once_it_is_put_aside_and_was_not_missed(
    reads_at_once, workbench, asker, ran, state, screen_client
):
    task = asyncio.create_task(workbench.call(asker.actor, "build", BUILD, lambda progress: None))
    await until(lambda: state.waiting)
    await screen_client.control(SetReading(None))
    assert (await task)["error"]["code"] == "approval_expired"
    assert not (state.waiting or state.attention.missed)


async def test_no_client_is_kept_waiting_for_ever(reads_at_once, workbench, asker, ran, state, monkeypatch):
    monkeypatch.setattr(requests, "MAX_HELD_S", 0.01)
    result = await workbench.call(asker.actor, "build", BUILD, lambda progress: None)
    assert result["error"]["details"] == {"still_reading": True}


async def test_an_approval_applies_to_the_identical_retry_and_only_once(kept, approve, asker, ran, state):
    await approve(kept)
    assert not (state.waiting or ran.exists())
    result = await asker("build", **BUILD, purpose="Worded otherwise")
    assert result["ok"] and ran.exists() and "I approved call" in result["from_human"][0]["text"]
    assert (await asker("build", **BUILD))["error"]["code"] == "approval_expired"


async def test_a_denial_reaches_the_retry_with_its_words(kept, screen_client, asker, ran):
    await screen_client.control(Deny(kept.id, "not now"))
    assert (await asker("build", **BUILD))["error"]["details"] == {"message": "not now"}


async def test_a_retry_before_the_decision_carries_on_the_same_request(
    kept, workbench, ask, asker, approve, ran, state
):
    workbench.approvals.timeout_s = 60
    task = asyncio.create_task(asker("build", **BUILD))
    await until(lambda: state.waiting[0].id != kept.id)
    assert [request.request_id for request in state.waiting] == [kept.id]
    await approve(kept)
    assert (await task)["ok"]


@pytest.mark.parametrize("difference", ["arguments", "file", "agent", "pause", "stop all", "time"])
async def test_a_kept_approval_passes_nothing_else(
    kept, workbench, approve, asker, ran, screen_client, monkeypatch, difference
):
    if difference == "time":
        monkeypatch.setattr(requests, "KEPT_S", 0)
    await approve(kept)
    arguments = BUILD | ({"make_args": ["all"]} if difference == "arguments" else {})
    if difference == "file":
        (ran.parent / "Makefile").write_text("all:\n\ttouch ran\n")
    elif difference == "agent":
        asker = caller(workbench, workbench.presence.join("helper", "agent"))
    elif difference in ("pause", "stop all"):
        await screen_client.control(SetPaused(True) if difference == "pause" else StopAll())
        await screen_client.control(SetPaused(False))
    assert (await asker("build", **arguments))["error"]["code"] == "approval_expired" and not ran.exists()


async def test_a_request_that_its_client_gives_up_is_kept_but_not_one_that_the_person_cancels(
    ask, asker, ran, state, screen_client, approve
):
    task, request = await ask("build", **BUILD)
    await screen_client.control(SetReading(request.id))
    await screen_client.control(Cancel(request.id))
    await task
    assert not state.waiting
    task, request = await ask("build", **BUILD)
    await screen_client.control(SetReading(request.id))
    task.cancel()
    await until(lambda: state.calls[request.id].state == "cancelled")
    await approve(state.waiting[0])
    assert not ran.exists() and (await asker("build", **BUILD))["ok"]


async def test_a_retry_with_an_edit_shows_what_changed_since_the_card_that_was_read(kept, asker, ran, state):
    (ran.parent / "Makefile").write_text("all:\n\ttouch ran\n")
    await asker("build", **BUILD)
    (request,) = state.waiting
    assert state.attempts[request.id].meanwhile.describe() == "Makefile +1 -1"


async def test_a_kept_request_goes_with_its_agent(kept, workbench, asker, state):
    workbench.leave(asker.actor)
    assert not state.waiting


async def test_an_answer_that_comes_late_reaches_the_agent(reads_at_once, asker, state, screen_client):
    question = {"question": "Which one?", "timeout_s": 0.01}
    assert (await asker("ask_human", **question))["error"]["details"] == {"still_reading": True}
    (asked,) = state.questions.values()
    assert asked.open and not state.waiting
    await screen_client.control(Answer(asked.id, "the ring"))
    result = await asker("ask_human", **question)
    assert result["answer"] == "the ring" and result["from_human"] == [{"text": 'On "Which one?": the ring'}]


async def test_what_expired_unseen_counts_once_until_it_is_looked_at(
    workbench, asker, ran, state, screen_client, ask
):
    workbench.approvals.timeout_s = 0.01
    for _ in range(3):
        await asker("build", **BUILD)
    await asker("ask_human", question="There?", timeout_s=0.01)
    build, question = state.attention.missed
    assert (state.calls[build].tool, state.calls[question].tool) == ("build", "ask_human")
    await screen_client.control(Acknowledge((question,)))
    assert state.attention.missed == (build,)
    workbench.approvals.timeout_s = 60
    task, request = await ask("build", **BUILD)
    await screen_client.control(SetReading(request.id))
    assert state.attention.missed == ()
    task.cancel()
