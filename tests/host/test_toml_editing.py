"""Setting one table changes nothing else in a file."""

import tomllib

import pytest

from qnx_workbench.host.toml_editing import with_table

PATH = ("launch", "pump")
WRITTEN = """\
# Ours.
version = 1

[launch.pump]   # The usual one.
  source = 'pump.c'
  args = [
    "--rate",  # [launch.other]
    "3",
  ]
  timeout_s   = 5  # Slow board.
  stdin = '''
[launch.valve]
'''

[launch.pump.env]
# Verbose.
LOG = "1"

# The valve alone.
[launch.valve]
source = "valve.c"

[[launch.pump.services]]
program = "a"
# The end."""


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_only_the_keys_that_change_are_written_again(newline):
    values = {"source": "pump.c", "args": ["--rate", "3"], "timeout_s": 9, "env": {"A": "b"}, "tty": True}
    expected = (
        WRITTEN.replace("= 5  #", "= 9  #")
        .replace("  stdin = '''\n[launch.valve]\n'''\n", 'env = {A = "b"}\ntty = true\n')
        .replace('[launch.pump.env]\n# Verbose.\nLOG = "1"\n', "# Verbose.\n")
        .replace('[[launch.pump.services]]\nprogram = "a"\n', "")
    )
    assert with_table(WRITTEN.replace("\n", newline), PATH, values) == expected.replace("\n", newline)


def test_the_same_values_change_no_byte():
    assert with_table(WRITTEN, PATH, tomllib.loads(WRITTEN)["launch"]["pump"]) == WRITTEN


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[launch.pump]",
        "[launch.pump]\nenv.A = 'x'\nenv.B = 'y'\nargs = 3",
        "[launch.pump]\nenv = { A = 'x' } # Note.\nservices = []\n",
        '[ launch . "pump" ]\n"source" = "a"\n',
        "[launch]\npump = { source = 'a' }\nvalve.source = 'b'\n",
        "launch.pump.source = 'a'\nlaunch.pump.tty = true\n",
        "[launch.pump.env]\nA = 'x'\n[launch.valve]\n",
        "[launch.pump.env]\nA = 'x'\n[launch.pump]\n",
    ],
)
def test_a_table_is_set_however_it_was_written(text):
    values = {
        "source": "a b.c",
        "args": ["\x1b[0m\x7f", 'say "hi"\r\n', "C:\\é😀\u2028"],
        "env": {"A": "1", "b.c": ""},
        "services": [{"program": "x", "ready": {"timeout_s": 0.5}, "env": {}}],
    }
    others = tomllib.loads(text).get("launch", {})
    assert tomllib.loads(with_table(text, PATH, values)) == {"launch": others | {"pump": values}}
