"""Keys that are typed ahead of a screen that is slow to come, or that closes."""

import asyncio

from textual import events

from qnx_workbench.tui.dialogs.form import Form
from qnx_workbench.tui.screen import key_order


async def test_text_for_a_dialog_that_never_came_is_not_taken_for_commands(screen, monkeypatch):
    await screen.press("2")
    with monkeypatch.context() as patch:
        patch.setattr(key_order, "_MOST_SETTLING_S", 0)
        screen.ui.pending.append(asyncio.get_running_loop().create_future())
        for key in "Mline3":
            screen.app.key_order.add(events.Key(key, key))
        await screen.app.key_order.waiting.join()
    await screen.shows("The screen was busy", "dropped", area="toast")
    assert screen.ui.focus == "threads" and not screen.ui.is_asking
    await screen.press("3")
    assert screen.ui.focus == "log"


async def test_quitting_while_a_form_opens_is_no_failure(screen, caplog):
    schema = {"properties": {"path": {"type": "string"}}, "required": ["path"]}
    with screen.app._context():
        opening = screen.app.push_screen(Form("A form", schema, {}))
        screen.app.exit()
        await opening
    assert "The screen failed" not in caplog.text
