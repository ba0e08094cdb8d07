import pytest
from rich.color import Color

from qnx_workbench.host.locations import shipped
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.tui.keys import Keymap
from qnx_workbench.tui.kit.themes import ROLES, read_theme
from tests.docs.key_reference import key_reference
from tests.support.needs import PROJECT


def styles(screen):
    return [segment.style for strip in screen.app.screen._compositor.render_strips() for segment in strip]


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
    await screen.shows("F5 ", "1 Targets ─")
    await screen.press("escape", "f5")
    await screen.shows("[2 Threads]")


@pytest.mark.parametrize(
    ("overrides", "problem"),
    [
        ({"rnu": "f5"}, "Did you mean run"),
        ({"run": "y"}, "taken by approve"),
        ({"run": "ctl+r"}, "names no key"),
    ],
)
def test_a_bad_key_is_explained_and_left_out(overrides, problem):
    keymap = Keymap(overrides)
    assert problem in keymap.problems[0] and keymap.first("run") == "r"


def test_two_keys_can_be_swapped():
    keymap = Keymap({"run": "b", "build": "r"})
    assert not keymap.problems and keymap.find("b", ["build", "run"]) == "run"


def test_the_key_reference_is_current():
    assert (PROJECT / "docs/keys.md").read_text() == key_reference()
