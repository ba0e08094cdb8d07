import json

from tests.support.fixtures.userland import log_line
from tests.support.listings import CROSSED_LOCKS, listing
from tests.support.mcp_clients import COMMAND, run_cli


async def test_json_for_a_listing_on_standard_input(project):
    status, out, _ = await run_cli(
        project, "open", "-", "--json", stdin=listing(*CROSSED_LOCKS).encode("utf-16")
    )
    result = json.loads(out)
    assert (status, result["ok"], result["kind"], result["findings"][0]["kind"]) == (
        0,
        True,
        "pidin",
        "deadlock",
    )
    assert result["threads"][1] == {
        "pid": 41007,
        "tid": 2,
        "name": "mixer",
        "thread_name": None,
        "priority": 10,
        "policy": "RR",
        "state": "MUTEX",
        "blocked_on": "(0x51c0de2040) 41007-03 #0",
        "waits_for": {"pid": 41007, "tid": 3},
    }


async def test_several_files_make_one_object_and_a_bad_one_fails_the_command(project):
    (project / "log").write_text("".join(log_line(9, number) for number in range(2500)))
    (project / "notes").write_text("hello")
    status, out, _ = await run_cli(project, "open", "log", "notes", "absent", "--json")
    log, notes, absent = json.loads(out)["files"]
    assert [each["message"] for each in log["entries"]] == [str(number) for number in range(2500)]
    assert (status, notes["error"]["code"], absent["error"]["code"]) == (
        1,
        "unrecognised_file",
        "file_not_found",
    )


async def test_away_from_a_terminal_it_prints_the_findings_and_no_escapes(project):
    (project / "a\x1b[2J").write_text(listing(*CROSSED_LOCKS).replace("mixer", "mi\x9bxr"))
    status, out, _ = await run_cli(project, "open", "a\x1b[2J")
    assert status == 0 and "DEADLOCK (possible)" in out
    assert "\x1b" not in out and "\x9b" not in out


async def test_a_piped_paste_fills_the_panels_and_keys_still_work(project, terminal):
    (project / "paste").write_text(
        listing(*CROSSED_LOCKS) + "# slog2info\n" + log_line(9, "valve [/dev/ser1] stuck")
    )
    screen = terminal("-c", 'cat paste | "$0" open -', COMMAND, command="sh")
    await screen.shows("DEADLOCK", "mixer", "held by thread 3")
    screen.type("3")
    await screen.shows("valve [/dev/ser1] stuck")
    screen.type("q")
    assert await screen.ended() == 0


async def test_a_core_opens_as_json_and_on_screen(project, person, terminal):
    (project / "null.c").write_text("int main(void) {\n    volatile int *gauge = 0;\n    return *gauge;\n}\n")
    crash = (await person("deploy_and_run", target="local", source="null.c"))["crash"]
    arguments = ("open", crash["core_path_local"], "--binary", crash["binary"])
    result = json.loads((await run_cli(project, *arguments, "--json"))[1])
    assert (result["kind"], result["signal_name"], result["user_frame"]["line"]) == ("core", "SIGSEGV", 3)
    await terminal(*arguments).shows("SIGSEGV", "null.c:3", "Linux")
