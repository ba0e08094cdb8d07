import pytest

from qnx_workbench.workflows.runs.quotes import quote_failure

LUA = "lua: pump.lua:3: attempt to index a nil value\nstack traceback:\n\tpump.lua:3: in main\n\t[C]: in ?\n"
PASSES = "[pass] Error message is right\n" * 300
PYTHON = 'Traceback (most recent call last):\n  File "a.py", line 1\n    fail()\nKeyError: 7\n'


@pytest.mark.parametrize(
    ("stderr", "stdout", "said"),
    [
        ("", "", ""),
        ("", "3 read, 0 errors\n", ""),
        ("no device", "", 'Its last line on stderr: "no device".'),
        (LUA, "", 'On stderr it said: "lua: pump.lua:3: attempt to index a nil value".'),
        (PYTHON, "", 'Its last line on stderr: "KeyError: 7".'),
        ("unknown option -x\nusage: pump [-v]\n  -v  more\n", "", 'On stderr it said: "unknown option -x".'),
        (
            "open /dev/ser1: No such file\nclosing log\nbye\n",
            "",
            'On stderr it said: "open /dev/ser1: No such file", and later: "bye".',
        ),
        (
            "error: retrying\nconnected\n\x1b[31mfatal: bad frame\x1b[0m\n",
            "",
            'Its last line on stderr: "fatal: bad frame".',
        ),
        (
            "cannot map the FIFO\ninit failed\n[debug] error count reset\n",
            "",
            'On stderr it said: "cannot map the FIFO", and later: "[debug] error count reset".',
        ),
        ("", f"{PASSES}[fail] entities\n{PASSES}Pass 600, Fail 1\n", 'On stdout it said: "[fail] entities".'),
        ("", f"{PASSES}2 tests failed\n", 'On stdout it said: "2 tests failed".'),
        (
            "fatal: no bus\n" + "closing\n" * 300,
            "",
            'On stderr it said: "fatal: no bus", and later: "closing".',
        ),
        ("", "one ok\nFAILED: two\nthree ok\n", 'On stdout it said: "FAILED: two".'),
    ],
)
def test_the_line_with_the_error_is_quoted(stderr, stdout, said):
    assert quote_failure(stderr, stdout) == said
