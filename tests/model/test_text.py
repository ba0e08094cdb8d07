import unicodedata

from hypothesis import given
from hypothesis import strategies as st

from qnx_workbench.model.text import ESCAPE, counted, list_some, sanitise, without_colours


@given(st.text(st.characters(exclude_categories=()) | st.sampled_from("\x1b\x9b\u202e\u2028\r\n\t\x7f")))
def test_no_control_character_survives(text):
    clean = sanitise(text)
    assert not any(unicodedata.category(each) in ("Cc", "Cs", "Zl", "Zp") for each in clean)
    assert "\u202e" not in clean


def test_what_was_there_stays_visible():
    assert sanitise("\x1b]52;c;x\x07[/dev/ser1]\u202e") == "␛]52;c;x␇[/dev/ser1]<U+202E>"
    assert sanitise("a\nb\r", multiline=True) == "a\nb␍"
    assert sanitise("x" * 20, limit=5) == "xxxx…"


def test_escapes():
    text = "\x1b[01;31m\x1b[Kred\x1b[m \x1b]0;title\x07\x1b[2J\x1b(Bplain"
    assert ESCAPE.sub("", text) == "red plain"
    assert without_colours(text) == "red \x1b]0;title\x07\x1b[2J\x1b(Bplain"


def test_counts_and_lists():
    assert [counted(number, "line") for number in (0, 1, 2000)] == ["0 lines", "1 line", "2,000 lines"]
    assert counted(2000, "process", "processes", grouped=False) == "2000 processes"
    assert [list_some(["a", "b", "c"], most) for most in (2, 3)] == ["a, b, and 1 more", "a, b, c"]
