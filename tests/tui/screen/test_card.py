"""Requests and questions, decided on the real screen by a real gate."""

import asyncio

import pytest

from qnx_workbench.model.events import CallChanged
from qnx_workbench.tui.screen import card
from tests.support import scenes
from tests.support.fixtures.session import caller
from tests.support.screens import NARROW, WIDE


@pytest.fixture
def build(asker, ran):
    return lambda: asyncio.create_task(asker("build", path="."))


@pytest.mark.parametrize("size", [WIDE, NARROW])
async def test_a_request_takes_no_focus_and_runs_only_after_review(open_screen, build, ran, size):
    screen = await open_screen(size)
    call = build()
    await screen.shows("APPROVAL 1 of 1", "1 WAITING (a)", "helper", "denied in")
    assert "╔═ 2 Threads" in screen.text
    await screen.card_settles()
    await screen.press("y", "A")
    await screen.review()
    await screen.press("enter")
    assert screen.ui.state.waiting and not call.done()
    await screen.press("y")
    assert (await call)["ok"] and ran.exists()
    await screen.hides("APPROVAL")


async def test_an_approval_is_ignored_while_the_card_is_fresh(screen, build, monkeypatch):
    monkeypatch.setattr(card, "SETTLE_S", 1000)
    call = build()
    await screen.shows("APPROVAL")
    await screen.press("a", "y")
    await screen.shows("only just appeared")
    await screen.press("n")
    assert (await call)["error"]["code"] == "denied"


async def test_a_message_typed_ahead_reaches_the_agent_whole(screen, build, ran):
    call = build()
    await screen.shows("APPROVAL")
    await screen.type("amnot yet, Please: quit X")
    error = (await call)["error"]
    assert error["code"] == "denied" and "not yet, Please: quit X" in error["message"]
    assert not ran.exists() and not screen.ui.state.policy.paused


async def test_each_request_needs_its_own_review(screen, build):
    first, second = build(), build()
    await screen.shows("APPROVAL 1 of 2")
    await screen.review()
    await screen.press("y", "y")
    await screen.shows("APPROVAL 1 of 1", "to review")
    await screen.press("a", "n")
    assert sorted([(await first)["ok"], (await second)["ok"]]) == [False, True]


async def test_pasted_text_is_never_keys(screen, build):
    call = build()
    await screen.review()
    await screen.paste("y")
    await screen.press("n")
    assert (await call)["error"]["code"] == "denied"


async def test_a_grant_is_confirmed_listed_and_revoked(screen, build):
    call = build()
    await screen.review()
    await screen.press("A")
    await screen.shows("Allow for this session?", "on     builds")
    await screen.press("y")
    assert (await call)["ok"] and (await build())["ok"]
    await screen.shows("1 grant")
    await screen.press("U", "enter")
    await screen.hides("1 grant")
    call = build()
    await screen.shows("APPROVAL")
    await screen.press("X")
    assert not (await call)["ok"]
    await screen.shows("PAUSED")


async def test_a_long_destructive_request_can_be_read_to_its_end(open_screen, host):
    screen = await open_screen(NARROW)
    facts = (("runs", "word " * 600 + "first\nsecond THE-END"),)
    host.publish(
        CallChanged(scenes.call(90, "file_put", "Replace", risk="destroy", facts=facts, state="waiting"))
    )
    await screen.shows("DESTRUCTIVE", "more lines")
    await screen.press("a", "G")
    await screen.shows("first␊second", "THE-END", "never allowed for the session")
    assert "Allow for session" not in screen.text
    await screen.press("A", "P")
    await screen.shows("Agents are paused", "APPROVAL", "THE-END", "↑ 30 lines above")
    assert not screen.ui.is_asking


async def test_the_mouse_reviews_and_approves(screen, build):
    call = build()
    await screen.click("to review")
    await screen.shows("Approve once")
    # The buttons' own rule is about time.
    await asyncio.sleep(card.SETTLE_S)
    await screen.card_settles()
    await screen.click("Approve once")
    assert (await call)["ok"]


@pytest.mark.parametrize(
    ("keys", "answer"),
    [
        (["down", "enter"], "right"),
        ([*"else", "enter", *"both", "enter"], "both"),
        ([*"Neither", "enter"], "Neither"),
    ],
)
async def test_a_question_takes_a_choice_or_free_text(screen, asker, keys, answer):
    asking = asyncio.create_task(asker("ask_human", question="Which wheel?", choices=["left", "right"]))
    await screen.shows("QUESTION", "Which wheel?", "• right")
    await screen.press("a", "enter", *keys)
    assert (await asking)["answer"] == answer


async def test_a_question_hides_no_approval_and_none_displaces_what_is_being_read(screen, asker, build):
    asking = asyncio.create_task(asker("ask_human", question="Which wheel?"))
    await screen.shows("QUESTION 1 of 1")
    await screen.press("a")
    call = build()
    await screen.shows("QUESTION 2 of 2")
    await screen.press("escape")
    await screen.shows("APPROVAL 1 of 2")
    await screen.press("a", "a")
    await screen.shows("QUESTION 2 of 2")
    await screen.press("a", "n")
    assert (await call)["error"]["code"] == "denied" and not asking.done()
    await screen.shows("QUESTION 1 of 1")
    await screen.press("a", "n")
    await asking


async def test_no_grant_is_offered_for_a_name_that_clients_share(screen, workbench, ran):
    script = caller(workbench, workbench.presence.join("call", "agent", identity="call"))
    call = asyncio.create_task(script("build", path="."))
    await screen.review()
    await screen.shows("no session to allow it for", area="card")
    assert "Allow for session" not in screen.text
    await screen.press("A", "y")
    assert (await call)["ok"] and not screen.ui.state.policy.grants


async def is_still_waiting(screen, call):
    """Denies the request, which shows that nothing approved it before."""
    await screen.press("escape", "a", "n")
    return (await call).get("error", {}).get("code") == "denied"


async def test_a_card_under_a_dialog_must_first_be_seen(open_screen, build, monkeypatch):
    screen = await open_screen(NARROW)
    call = build()
    await screen.card_settles()
    await screen.press("?")
    monkeypatch.setattr(card, "SETTLE_S", 0)
    assert not screen.app.main.card.is_settled
    monkeypatch.setattr(card, "SETTLE_S", 1000)
    await screen.press("escape", "a", "y")
    assert await is_still_waiting(screen, call)


async def test_a_card_that_a_tiny_terminal_hides_cannot_be_approved(screen, build, monkeypatch):
    monkeypatch.setattr(card, "SETTLE_S", 0)
    call = build()
    await screen.card_settles()
    await screen.pilot.resize_terminal(59, 20)
    await screen.shows("60x16")
    await screen.press("a", "y")
    assert await is_still_waiting(screen, call)


async def test_a_double_click_that_slips_approves_nothing(open_screen, build, monkeypatch):
    screen = await open_screen(NARROW)
    call = build()
    await screen.card_settles()
    monkeypatch.setattr(card, "SETTLE_S", 1000)
    monkeypatch.setattr(card.RequestCard, "is_settled", True)
    await screen.click("Press")
    await screen.click("Approve once")
    assert await is_still_waiting(screen, call)


async def test_the_palette_approves_nothing(screen, build):
    call = build()
    await screen.review()
    await screen.press(":", *"approve this call", "enter")
    await screen.shows("No matches found")
    await screen.press("escape")
    assert await is_still_waiting(screen, call)


async def test_a_long_question_can_be_read_to_its_end_while_it_is_answered(open_screen, asker):
    screen = await open_screen(NARROW)
    asking = asyncio.create_task(asker("ask_human", question="A fact.\n" * 15 + "So which?"))
    await screen.shows("QUESTION")
    await screen.press("a", "enter")
    await screen.shows("A fact.", area="dialog")
    await screen.press("pagedown")
    await screen.shows("So which?", area="dialog")
    await screen.type("this")
    assert (await asking)["answer"] == "this"
