"""Reading diffs, comparing two attempts, and going back to one."""

import asyncio
import contextlib
from collections.abc import Coroutine
from typing import Any

from qnx_workbench.model.attempts import Attempt
from qnx_workbench.model.calls import CallRecord, Question
from qnx_workbench.model.changes import Comparison, Diff, Restoration, Save
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.tui.dialogs.diff import DiffDialog
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.text.diffs import CodeLine, code_lines, has_diff, remark
from qnx_workbench.tui.text.words import clock, own_words
from qnx_workbench.tui.views.view import View

_HEADING = "bold reverse"


async def _show(ui: ScreenState, dialog: DiffDialog, page: Coroutine[Any, Any, list[CodeLine]]) -> bool:
    filling = ui.start(dialog.fill(page))
    try:
        return bool(await ui.ask(dialog))
    finally:
        filling.cancel()


async def _compared(ui: ScreenState, first: int, second: int) -> Comparison:
    return await ui.client.call_for(Comparison, "attempt_compare", {"first": first, "second": second})


async def show_diff_in_view(ui: ScreenState, request: CallRecord | Question | None, view: View) -> None:
    """Shows the card's diff, or else that of the panel's attempt or save, of Output's run, or the latest."""
    on_card = ui.state.attempts.get(request.id) if isinstance(request, CallRecord) else None
    in_panel = view.change()
    tried = (attempt for attempt in reversed(ui.state.attempts.values()) if attempt.was_tried)
    # A row that the person went to comes before a card that they have not turned to.
    is_chosen = in_panel and not ui.reviewing and ui.focus == "agent" and view.is_selection_chosen
    shown = in_panel if is_chosen else on_card
    if not (shown or ui.reviewing):
        shown = in_panel or ui.state.attempt_of(ui.run_id) or next(tried, None)
    if isinstance(shown, Save):
        await show_save(ui, shown)
    elif shown:
        await show_change(ui, shown)
    else:
        ui.say("There is no diff to show.")


async def show_change(ui: ScreenState, attempt: Attempt) -> None:
    """Shows how an attempt's sources differ from those of the one before."""

    if not has_diff(attempt):
        why = attempt.describe_change() or "nothing to compare with"
        ui.say("There is no diff to show.", hint=f"#{attempt.id} {attempt.program}: {why}.")
        return

    async def page() -> list[CodeLine]:
        diff = attempt.diff
        if diff and diff.is_cut and attempt.since_id:
            # An event holds only so much. If the rest is not to be had, the page says what is left out.
            with contextlib.suppress(WorkbenchError):
                whole = (await _compared(ui, attempt.since_id, attempt.id)).sources
                diff = diff if whole.problem else whole
        return await asyncio.to_thread(lambda: _change_page(attempt, diff))

    title = f"#{attempt.id} {attempt.program}" + (f", since {attempt.since}" if attempt.since else "")
    ui.reading = next((call.request_id for call in ui.state.waiting if call.id == attempt.id), None)
    ui.changed(None)
    try:
        await _show(ui, DiffDialog(title), page())
    finally:
        ui.reading = None


def _change_page(attempt: Attempt, diff: Diff | None) -> list[CodeLine]:
    page = remark(f"{own_words(attempt.purpose)}\n", "italic") if attempt.purpose else []
    if attempt.meanwhile:
        page += [*remark(" Since the card before ", _HEADING), *code_lines(attempt.meanwhile)]
        page += [*remark(""), *remark(f" Since {attempt.since} ", _HEADING)] if diff else []
    return page + (code_lines(diff) if diff else [])


async def show_save(ui: ScreenState, save: Save) -> None:
    await _show(
        ui, DiffDialog(f"Saved at {clock(save.at)}"), asyncio.to_thread(lambda: code_lines(save.diff))
    )


async def compare(ui: ScreenState, first: Attempt, second: Attempt) -> None:
    async def page() -> list[CodeLine]:
        found = await _compared(ui, first.id, second.id)
        return await asyncio.to_thread(
            lambda: [
                *remark(f"- {first.name}: {first.outcome}", "$error"),
                *remark(f"+ {second.name}: {second.outcome}\n", "$success"),
                *remark(" Sources ", _HEADING),
                *code_lines(found.sources),
                *remark(""),
                *remark(" Output ", _HEADING),
                *code_lines(found.output, is_code=False),
            ]
        )

    await _show(ui, DiffDialog(f"From {first.name} to {second.name}"), page())


async def restore(ui: ScreenState, attempt: Attempt) -> None:
    """Shows what going back would change, and does it if the person agrees. A later edit shows it again."""
    warning = ""
    while seen := await _agreed_restore(ui, attempt, warning):
        try:
            done = await ui.client.call_for(
                Restoration, "attempt_restore", {"attempt": attempt.id, "seen": seen}
            )
        except WorkbenchError as error:
            if error.code != "file_exists":
                raise
            warning = f"{error.message} This is the diff now.\n"
            await ui.until(lambda: not (ui.is_asking or ui.reviewing))
            continue
        hint = f"What it replaced is backup {done.kept_as} in this list. The agents are told."
        ui.say(f"Restored {attempt.name}: {done.diff.describe()}.", hint=hint)
        return


async def _agreed_restore(ui: ScreenState, attempt: Attempt, warning: str) -> str | None:
    dialog, seen = DiffDialog(f"Restore the sources of {attempt.name}?", yes="Restore"), []

    async def page() -> list[CodeLine]:
        planned = await ui.client.call_for(Restoration, "attempt_preview", {"attempt": attempt.id})
        lines = remark(warning, "$error bold") if warning else []
        lines += [line for text in planned.left_alone for line in remark(f"Left alone, {text}", "$warning")]
        if not planned.diff.files:
            return [*lines, *remark("There is nothing to restore.")]
        lines += remark("Your files change like this. What they hold now is kept first.\n")
        lines += await asyncio.to_thread(lambda: code_lines(planned.diff))
        seen.append(planned.seen)
        dialog.offer_agreement()
        return lines

    return seen[0] if await _show(ui, dialog, page()) else None
