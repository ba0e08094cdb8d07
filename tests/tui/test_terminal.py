"""The real command in a pseudo-terminal."""

import signal
import subprocess
import sys

import pytest

from tests.support.needs import need
from tests.support.waiting import is_alive, until


def test_the_screen_imports_nothing_heavy_before_its_first_paint():
    script = "import sys, qnx_workbench.tui.app; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout
    assert not {"pydantic", "mcp", "asyncssh", "elftools", "watchfiles", "tomlkit"} & set(loaded.split())


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGINT])
async def test_a_signal_restores_the_terminal(terminal, ending):
    screen = terminal()
    await screen.shows("local Linux")
    screen.process.send_signal(ending)
    assert await screen.ended() == 0
    await until(lambda: screen.restored)


async def test_closing_the_terminal_ends_the_screen(terminal):
    screen = terminal()
    await screen.shows("local Linux")
    screen.hang_up()
    assert await screen.ended() == 0


async def test_the_editor_gets_the_terminal_and_gives_it_back(terminal, project, monkeypatch):
    need("gcc")
    (project / "typo.c").write_text("int main(void) {\n  return celsius;\n}\n")
    editor = project.parent / "editor"
    editor.write_text(
        '#!/bin/sh\necho $$ > "$2.pid"\necho "editing $1"\nread line\necho "$line" > "$2.typed"\n'
    )
    editor.chmod(0o755)
    monkeypatch.setenv("VISUAL", str(editor))
    screen = terminal()
    await screen.shows("local Linux")
    screen.type("btypo\r")
    await screen.shows("undeclared")
    screen.type("o")
    await until(lambda: b"editing +2" in screen.raw)
    screen.type("quiet words\n")
    await until(lambda: not screen.restored)
    screen.type("1")
    await screen.shows("╔═ 1 Targets", "undeclared")
    assert (project / "typo.c.typed").read_text() == "quiet words\n"

    screen.type("4o")
    await until(lambda: screen.raw.count(b"editing +2") == 2)
    editor_pid = int((project / "typo.c.pid").read_text())
    screen.process.send_signal(signal.SIGTERM)
    assert await screen.ended() == 0
    await until(lambda: screen.restored and not is_alive(editor_pid))
