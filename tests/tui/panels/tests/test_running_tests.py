"""Running tests from the real screen."""

from tests.builds.projects import write
from tests.support.small_suite import write_small_suite


async def test_one_key_runs_the_tests_and_a_failure_is_debugged_mended_and_replayed(live, terminal, project):
    write_small_suite(project)
    live.type("J")
    await live.shows("╔═ 8 Tests", "FAILED", "1 failed, 1 crashed, 1 passed, 1 skipped", "the limit is 2")
    await live.shows("▶ 11 ")
    live.type("V")
    await live.shows("Tests ▸ Result", "crashed  null  checks.c:15")
    live.type("\x1b")
    await live.hides("Tests ▸ Result")
    live.type("S")
    await live.shows("╔═ 7 Debugger", "STOPPED", "limit = 2")
    live.type("e")
    await live.shows("exited 1")

    live.type("8n3\r")
    await live.shows("failed 3 of 3 runs", "(2 of 2)")
    write(project, {"limit.txt": "3\n"})
    live.type("[e")
    await live.shows("FAILED   1 crashed, 1 passed ", "(3 of 3)", "╔═ 8 Tests")
    live.type("\r")
    await live.shows("╔═ 5 Crashes", "SIGSEGV")
    await live.quit()

    replay = terminal("replay", columns=80, rows=24)
    await replay.shows("REPLAY", "8 Tests", "1 crashed, 1 passed ", "return *argv[argc];")
    replay.type("<")
    await replay.shows("1 failed, 1 crashed, 1 passed, 1 skipped", "the limit is 2")
