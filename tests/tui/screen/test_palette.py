"""The help, the palette, and forms made from schemas."""

from textual import events

from qnx_workbench.tui.dialogs.form import Form
from qnx_workbench.tui.flows.operations import fill_and_call
from tests.builds.projects import write
from tests.support.screens import NARROW
from tests.support.sshd import make_key

SCHEMA = {
    "properties": {
        "name": {"type": "string"},
        "count": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
        "args": {"type": "array", "items": {"type": "string"}},
        "env": {"type": "object", "additionalProperties": {"type": "string"}},
        "mode": {"enum": ["fast", "slow"], "default": "fast"},
        "force": {"type": "boolean", "default": False},
        "faults": {"$ref": "#/$defs/Faults"},
        "password": {"type": "string"},
    },
    "required": ["name"],
    "$defs": {"Faults": {"type": "object", "properties": {"path": {"type": "string"}}}},
}


async def opened(screen, values=None, schema=SCHEMA):
    answer = screen.ui.start(ask(screen, schema, values or {}, answers := []))
    await screen.shows("Next field")
    return answer, answers


async def ask(screen, schema, values, answers):
    answers.append(await screen.ui.ask(Form("A form", schema, values)))


async def test_a_form_gives_typed_arguments_and_hides_secrets(screen):
    asking, answers = await opened(screen)
    entries = (["7"], ["3"], "a 'b c'", "X=1=2", ["right"], [" "], "hunter2", ["enter"])
    await screen.press(*(key for entry in entries for key in (*entry, "tab")), *"/d")
    await screen.shows("/d", "•••••••")
    assert "hunter2" not in screen.text
    await screen.press("enter")
    await asking
    assert answers == [
        {
            "name": "7",
            "count": 3,
            "args": ["a", "b c"],
            "env": {"X": "1=2"},
            "mode": "slow",
            "force": True,
            "faults": {"path": "/d"},
            "password": "hunter2",
        }
    ]


async def test_a_form_names_the_field_that_it_cannot_read(screen):
    asking, answers = await opened(screen, {"env": {"A": "b c"}})
    await screen.press("enter")
    await screen.shows("name is needed")
    await screen.press("x", "tab", *"NaN", "shift+tab", "enter")
    await screen.shows("count cannot be read. Write a whole number.")
    await screen.press("ctrl+u", "enter")
    await asking
    assert answers == [{"name": "x", "env": {"A": "b c"}}]


async def test_a_form_says_that_a_quote_is_open(screen):
    asking, _ = await opened(screen, {"name": "x"})
    await screen.press("tab", "tab", *"'open", "enter")
    await screen.shows("args has a quote that is not closed.")
    await screen.press("escape")
    await asking


async def test_a_form_comes_back_at_a_scenario_that_is_wrong(screen, workspace):
    write(workspace, {"pump.c": "int main(void) { return 0; }", "sensor": ""})
    faults = {"path": str(workspace / "sensor"), "scenario": "on reed do errno EIO"}
    values = {"target": "local", "source": "pump.c", "faults": faults}
    screen.ui.start(fill_and_call(screen.ui, "deploy_and_run", values, None))
    await screen.shows("Next field")
    await screen.press("enter")
    await screen.shows("line 1, column", area="dialog")
    await screen.press("§")
    await screen.shows("errno EIO§")
    await screen.press("escape")


async def test_folded_values_come_back_as_they_were_given(screen):
    (run,) = (operation for operation in screen.ui.welcome.operations if operation.name == "deploy_and_run")
    given = {
        "target": "local",
        "args": ["", "two\nlines", "\x1b[2J"],
        "files": ["rate=5.cfg"],
        "fetch": [],
        "cwd": "",
        "stdin": "one\ntwo\n",
        "build": {"cache": {"A": "b c"}, "cflags": ["-O2"]},
        "services": [
            {"source": "a.c", "ready": {"output": "up"}},
            {"binary": "b", "build": {"timeout_s": 0.5}},
        ],
        "tty": False,
    }
    asking, answers = await opened(screen, given, run.input_schema)
    await screen.press("enter")
    await asking
    assert answers == [given]


async def test_every_operation_opens_as_a_form_that_fits_a_small_screen(open_screen, workbench):
    screen = await open_screen(NARROW)
    operations = screen.ui.welcome.operations
    tools = {name for name, each in workbench.dispatcher.operations_for("person").items() if each.in_timeline}
    tools -= {name for name in tools if workbench.dispatcher.operations[name].while_paused}
    assert tools <= {each.name for each in operations}
    # These are no forms: the shell takes the terminal, and a restore begins in the list of attempts.
    for operation in (one for one in operations if one.name not in ("target_shell", "attempt_restore")):
        await screen.press(":", *operation.name, "enter")
        await screen.shows(f"({operation.name})", "Esc Cancel", area="dialog")
        await screen.press("escape")


async def test_a_tool_is_called_from_the_palette_and_a_refusal_brings_the_form_back(screen):
    await screen.press("ctrl+p", *"file_list", "enter", *"relative", "enter")
    await screen.shows("absolute", "relative", area="dialog")
    await screen.press("escape", ":", *"target_status", "enter", "enter")
    await screen.shows("local (local)", "free of", area="threads")


async def test_a_form_comes_back_at_the_secret_that_its_tool_needs(screen, workspace):
    write(workspace, {"image/local/options": "OPT_ARCH='x86_64'\n"})
    make_key(workspace / "key", passphrase="open sesame")
    fields = (*"vm", "tab", *"image", "tab", *"qnxuser", "tab", "tab", *"key")
    await screen.press(":", *"target_adopt", "enter", *fields, "enter")
    await screen.shows("Type the passphrase.", area="dialog")
    await screen.press(*"open sesame", "enter")
    await screen.shows("The image of vm lacks", area="dialog")


async def test_the_palette_reaches_another_panels_action(screen):
    await screen.press(":", *"add a board", "enter")
    await screen.shows("address*", area="dialog")


async def test_help_starts_with_the_focused_panel(open_screen):
    screen = await open_screen(NARROW)
    await screen.press("1", "?")
    await screen.shows("Here: Targets", "Add a board over SSH")
    await screen.press("G")
    await screen.shows("Replay")
    await screen.press("escape", "escape")
    await screen.hides("Help: keys")
    assert screen.app.is_running


async def test_the_mouse_changes_tabs_and_uses_the_footer(open_screen):
    screen = await open_screen(NARROW)
    await screen.click("5 Crashes")
    await screen.shows("No crashes.")
    await screen.click("Help")
    await screen.click("Close")
    await screen.hides("Help: keys")


async def test_a_double_click_in_the_palette_chooses_once(screen):
    await screen.press(":", *"whole screen")
    place = await screen.place_of("Give the panel")
    for kind in (events.MouseDown, events.MouseUp) * 2:
        await screen.mouse(kind, *place)
    await screen.until(lambda: screen.ui.zoomed)
