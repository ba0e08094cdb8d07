import pytest
from rich.color import Color

from qnx_workbench.host.locations import shipped
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.tui.keys import Keymap
from qnx_workbench.tui.screen.main_screen import every_action
from qnx_workbench.tui.themes import ROLES, read_theme
from tests.docs.key_reference import key_reference
from tests.support.needs import PROJECT


def styles(screen):
    return [segment.style for strip in screen.strips for segment in strip]


def backgrounds(screen):
    return {style.bgcolor.name for style in styles(screen) if style and style.bgcolor}


def contrast(*colours):
    """As WCAG 2 defines it."""

    def luminance(colour):
        linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in colour.normalized]
        return sum(weight * part for weight, part in zip((0.2126, 0.7152, 0.0722), linear, strict=True))

    low, high = sorted(luminance(Color.parse(each).triplet) for each in colours)
    return (high + 0.05) / (low + 0.05)


@pytest.mark.parametrize(
    ("name", "least"), [("dark", 4), ("light", 4), ("neutrino", 4), ("high-contrast", 7)]
)
def test_shipped_themes_are_readable(name, least):
    colours = read_theme(shipped("themes") / f"{name}.toml").colours
    for ink in ROLES[ROLES.index("text") :]:
        for paper in ("background", "bar", "selection"):
            assert contrast(colours[ink], colours[paper]) >= least, (ink, paper)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"", "version is missing"),
        (b"version = 2", "version is missing or unknown"),
        (b'version = 1\n[colours]\nacent = "#000000"', "line 3: unknown role acent"),
        (b'version = 1\n[colours]\n\nok = "green"', "line 4: ok cannot be 'green'"),
        (b'version = 1\nbase = "mine"', "line 2: there is no base mine"),
        (b"version = 1\n[colors]", "line 2: unknown key colors"),
        (b"version = 1\ncolours = 3", "not a table"),
        (b"version = \n", "line 1"),
        ("version = 1".encode("utf-16"), "Cannot read"),
    ],
)
def test_a_bad_theme_names_its_file_line_and_fix(tmp_path, text, message):
    (path := tmp_path / "mine.toml").write_bytes(text)
    with pytest.raises(WorkbenchError, match=message) as caught:
        read_theme(path)
    assert str(path) in caught.value.message and caught.value.hint


async def test_a_users_theme_is_reloaded_on_save_and_a_bad_save_is_survived(open_screen, host):
    path = host.locations.config / "themes" / "mine.toml"
    path.parent.mkdir(parents=True)
    path.write_bytes(b'\xef\xbb\xbfversion = 1\r\nbase = "light"\r\n[colours]\r\nbackground = "#123456"\r\n')
    screen = await open_screen(theme="mine")
    await screen.until(lambda: "#123456" in backgrounds(screen))
    path.write_text('version = 1\n[colours]\nbackground = "#654321"\n')
    await screen.until(lambda: "#654321" in backgrounds(screen))
    path.write_text("version = ")
    await screen.shows("mine.toml", area="toast")
    assert "#654321" in backgrounds(screen)
    await screen.press("ctrl+t", *"high", "enter")
    await screen.until(lambda: "#000000" in backgrounds(screen))


async def test_no_color_leaves_attributes_only(open_screen, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    screen = await open_screen()
    await screen.press("P")
    await screen.shows("PAUSED")
    used = [style for style in styles(screen) if style]
    assert all(
        colour is None or colour.is_default for style in used for colour in (style.color, style.bgcolor)
    )
    assert any(style.reverse for style in used)


async def test_a_moved_key_works_and_is_shown(open_screen):
    screen = await open_screen(keys={"zoom": "f5", "quit": "Q"})
    await screen.shows("quit is fixed")
    await screen.press("z", "?")
    await screen.shows("Help: keys")
    await screen.press("pagedown")
    await screen.shows("F5 ", "1 Targets ─")
    await screen.press("escape", "f5")
    await screen.hides("1 Targets ─")


@pytest.mark.parametrize(
    ("overrides", "problem"),
    [
        ({"rnu": "f5"}, "Did you mean run"),
        ({"run": "y"}, "taken by approve"),
        ({"run": "ctl+r"}, "names no key"),
    ],
)
def test_a_bad_key_is_explained_and_left_out(overrides, problem):
    keymap = Keymap(every_action(), overrides)
    assert problem in keymap.problems[0] and keymap.first("run") == "r"


async def test_two_keys_can_be_swapped(open_screen, workspace):
    (workspace / "tiny.c").write_text("int main(void) {}")
    screen = await open_screen(keys={"run": "b", "build": "r"})
    await screen.shows("b Run", "r Build")
    await screen.press("b")
    await screen.shows("Build and run on local")
    await screen.press("escape", "r")
    await screen.shows("Build for local")
    assert not screen.ui.messages


async def test_a_users_key_wins_over_one_that_a_later_version_added(open_screen):
    screen = await open_screen(keys={"zoom": "$"})
    await screen.shows("$ Zoom")
    await screen.press("$")
    await screen.hides("1 Targets ─")
    assert not screen.ui.messages and "Shell" not in screen.text


def test_every_action_that_a_release_let_users_move_still_can_be():
    released = """
        next_panel previous_panel run run_again deploy build watch stop show_run show_build show_faults
        show_console zoom theme palette note level take grants follow_agent clients up down page_up page_down
        top bottom filter hold copy save select_target target_menu add_board new_machine browse inspect
        blocker wait_graph sort reverse whole_host tree signal search next_match previous_match next_error
        previous_error wrap mark severity only_process read_entry previous_run next_run explain type edit
        add_rule pause_faults clear_faults start_shim stop_shim expand previous_thread next_thread evaluate
        choose_crash open_call related cancel open_file parent go_to download upload step_back step_on
        step_first step_last
    """
    assert [name for name in released.split() if Keymap(every_action(), {name: "f9"}).problems] == []


def test_the_key_reference_is_current():
    assert (PROJECT / "docs/keys.md").read_text() == key_reference()
