"""Each run knows what had changed, and what came of it."""

import asyncio
import subprocess

import pytest

from qnx_workbench.model.attempts import find_marks
from qnx_workbench.model.controls import Deny
from qnx_workbench.session.calls.schemas import input_schema
from qnx_workbench.session.changes.store_file import STORE_NAME
from tests.support.fixtures.session import restarted
from tests.support.needs import need
from tests.support.ring import (
    CRASHING,
    GUTTED,
    MISTYPED,
    RIGHT,
    RUN,
    WRONG,
    attempts_of,
    ring_text,
    try_versions,
    write_ring,
)
from tests.support.waiting import until

HELLO = '#include <stdio.h>\n#include "word.h"\nint main(void) { puts(WORD); }\n'


@pytest.fixture(autouse=True)
def _gcc():
    need("gcc")


def labels(workbench):
    attempts = attempts_of(workbench)
    marks = find_marks(attempts)
    return [[mark.word for mark in marks.get(attempt.id, ())] for attempt in attempts]


async def test_a_result_says_how_the_sources_differ_from_the_last_run(agent, workspace):
    first, gutted, _, again = await try_versions(agent, workspace, WRONG, GUTTED, MISTYPED, GUTTED)
    assert "changes" not in first
    assert gutted["changes"] == {
        "since_run": first["run_id"],
        "files": [{"path": "ring.c", "added": 1, "removed": 1}],
    }
    assert again["changes"] == {"since_run": gutted["run_id"], "files": []}


async def test_an_attempt_has_its_change_its_outcome_and_the_line_that_matters(agent, workbench, workspace):
    need("gdb")
    await try_versions(agent, workspace, CRASHING, MISTYPED, WRONG, WRONG, GUTTED)
    crashed, mistyped, wrong, same, gutted = attempts_of(workbench)
    assert (crashed.outcome, crashed.line) == ("crashed SIGSEGV", "ring.c:6: slot[i << 28] = i;")
    assert (mistyped.outcome, mistyped.line[:9]) == ("build failed", "ring.c:5:")
    assert (wrong.outcome, wrong.line) == ("exited 1", "FAIL sum=16")
    assert same.describe_change() == f"unchanged since run {wrong.id}"
    assert (gutted.describe_change(), gutted.line) == (f"ring.c +1 -1 since run {same.id}", "PASS sum=16")
    assert "-    int passed = sum == 28;\n+    int passed = 1;" in gutted.diff.files[0].hunks


async def test_repeats_undone_changes_and_a_crash_that_has_gone_are_marked(agent, workbench, workspace):
    need("gdb")
    noted = WRONG | {"more": "/* Perhaps this helps. */\n"}
    await try_versions(agent, workspace, CRASHING, WRONG, WRONG, noted, GUTTED, RIGHT)
    assert labels(workbench) == [["gone"], [], [], ["x3", "undone"], ["undo"], []]


async def test_a_run_with_other_arguments_is_no_proof_that_a_crash_has_gone(agent, workbench, workspace):
    need("gdb")
    (workspace / "a.c").write_text("int main(int count, char **words) { return *words[1] == 0; }\n")
    for args in ([], ["word"]):
        await agent("deploy_and_run", target="local", source="a.c", args=args)
    crashed, passed = attempts_of(workbench)
    assert (crashed.state, passed.state, labels(workbench)) == ("crashed", "passed", [[], []])
    assert passed.describe_change() == f"unchanged since run {crashed.id}, with other args"


async def test_a_flag_that_turns_checks_off_is_not_just_unchanged(agent, workbench, workspace):
    await try_versions(agent, workspace, WRONG)
    await try_versions(agent, workspace, WRONG, build={"cflags": ["-DNDEBUG"]})
    assert attempts_of(workbench)[1].describe_change().endswith("with other build")


async def test_a_project_counts_its_own_files_but_no_hidden_or_generated_one(agent, workbench, workspace):
    need("make")
    (workspace / "main.c").write_text(HELLO)
    (workspace / "Makefile").write_text(
        "app: main.c word.h\n\t$(CC) -g -o app main.c\n"
        'word.h: FORCE\n\techo "#define WORD \\"$$$$\\"" > word.h\nFORCE:\n'
    )
    (workspace / "old.txt").write_text("one\ntwo\n")

    async def run():
        return (await agent("deploy_and_run", target="local", source=".")).get("changes")

    await run()
    (workspace / ".env").write_text("TOKEN=1\n")
    assert (await run())["files"] == []
    (workspace / "old.txt").unlink()
    (workspace / "extra.h").write_text("int extra;\n")
    assert (await run())["files"] == [
        {"path": "extra.h", "added": 1, "removed": 0, "note": "new"},
        {"path": "old.txt", "added": 0, "removed": 2, "note": "deleted"},
    ]
    assert not (workspace / ".git").exists()


async def test_a_hidden_file_or_a_library_that_the_build_reads_is_named_and_not_shown(
    agent, workbench, workspace
):
    need("make")
    (workspace / "main.c").write_text("int value(void);\nint main(void) { return value() + LIMIT; }\n")
    (workspace / "Makefile").write_text(
        "include .config\napp: main.c libv.a\n\t$(CC) -DLIMIT=$(LIMIT) -o app main.c libv.a\n"
    )

    async def run(value, limit):
        (workspace / ".config").write_text(f"LIMIT = {limit} # private\n")
        script = f"echo 'int value(void) {{ return {value}; }}' | gcc -xc -c - -o v.o && ar rcsD libv.a v.o"
        subprocess.run(script, shell=True, cwd=workspace, check=True)
        changes = (await agent("deploy_and_run", target="local", source=".")).get("changes", {"files": []})
        return [(file["path"], file["note"]) for file in changes["files"]]

    await run(1, 0)
    assert await run(1, 0) == []
    assert await run(0, 0) == [("libv.a", "changed, not shown")]
    assert await run(0, 1) == [(".config", "changed, not shown")]
    assert "private" not in str(attempts_of(workbench))


async def test_a_library_that_the_project_builds_is_no_change_even_after_a_restart(host, workspace):
    need("make")
    (workspace / "main.c").write_text("int value(void);\nint main(void) { return value(); }\n")
    (workspace / "Makefile").write_text(
        "L = libv.a\napp: main.c $(L)\n\t$(CC) -o app main.c $(L)\n$(L): v.o\n\t@ar rcs $@ v.o\n"
    )
    changed = []
    for value in (0, 0, 1, 1):
        (workspace / "v.c").write_text(f"int value(void) {{ return {value}; }}\n")
        async with restarted(host) as (_, person):
            result = await person("deploy_and_run", target="local", source=".")
        changed.append([file["path"] for file in result.get("changes", {}).get("files", ())])
    assert changed == [[], [], ["v.c"], []]


@pytest.mark.parametrize(
    "text",
    ["t.c:56:test_N:FAIL: Expected 0 Was 1\\n3 Tests 1 Failures 0 Ignored\\nFAIL", "FAIL sum:N"],
)
async def test_failures_that_differ_are_not_the_same(agent, workbench, workspace, text):
    for number in "123":
        said = text.replace("N", number)
        (workspace / "a.c").write_text(
            f'#include <stdio.h>\nint main(void) {{ puts("{said}"); return 1; }}\n'
        )
        await agent("deploy_and_run", target="local", source="a.c")
    assert labels(workbench) == [[], [], []]
    assert attempts_of(workbench)[-1].line == said.partition("\\n")[0]


async def test_outputs_that_differ_only_in_a_secret_are_not_the_same(person, workbench, workspace):
    (workspace / "a.c").write_text(
        '#include <stdio.h>\n#include <stdlib.h>\nint main(void) { puts(getenv("API_KEY")); }\n'
    )
    for key in ("Zq7Kx2Wv9J", "Pm4Rt8Yb3C"):
        await person("deploy_and_run", target="local", source="a.c", env={"API_KEY": key})
    first, second = attempts_of(workbench)
    (file,) = (await person("attempt_compare", first=first.id, second=second.id))["output"]["files"]
    assert "masked secrets" in file["note"]


async def test_a_run_that_was_cancelled_is_still_the_last_run(agent, workbench, workspace):
    (workspace / "ring.c").write_text("#include <unistd.h>\nint main(void) { pause(); }\n")
    task = asyncio.create_task(agent("deploy_and_run", **RUN))
    (run,) = await until(lambda: [run for run in workbench.timeline.state.runs.values() if run.pid])
    task.cancel()
    await until(lambda: attempts_of(workbench)[0].state == "stopped")
    (result,) = await try_versions(agent, workspace, RIGHT)
    assert result["changes"]["since_run"] == run.run_id


async def test_a_header_that_is_no_longer_included_is_not_called_deleted(agent, workspace):
    (workspace / "word.h").write_text('#define WORD "a"\n')
    for text in (HELLO, "int main(void) { return 0; }\n"):
        (workspace / "main.c").write_text(text)
        result = await agent("deploy_and_run", target="local", source="main.c")
    assert [file["path"] for file in result["changes"]["files"]] == ["main.c"]


async def test_an_uploaded_file_and_a_services_source_count(agent, workspace):
    async def run(number):
        (workspace / "expected.txt").write_text(f"{number}\n")
        (workspace / "idle.c").write_text(f"#include <unistd.h>\nint main(void) {{ sleep({number}); }}\n")
        (result,) = await try_versions(
            agent, workspace, RIGHT, files=["expected.txt"], services=[{"source": "idle.c"}]
        )
        return result

    await run(28)
    assert [file["path"] for file in (await run(16))["changes"]["files"]] == ["idle.c", "expected.txt"]


async def test_a_binary_shows_what_was_compiled_into_it_and_not_a_later_edit(agent, workbench, workspace):
    async def run(version=None, *flags):
        if version is not None:
            write_ring(workspace, version)
            subprocess.run(["gcc", *flags, "-o", "ring", "ring.c"], cwd=workspace, check=True)
        return (await agent("deploy_and_run", target="local", binary="ring")).get("changes", {}).get("files")

    await run(WRONG, "-g")
    assert await run(GUTTED, "-g") == [{"path": "ring.c", "added": 1, "removed": 1}]
    write_ring(workspace, RIGHT)
    assert await run() == []
    assert [(file["path"], bool(file["note"])) for file in await run(RIGHT)] == [("ring", True)]


@pytest.mark.parametrize(
    ("saved", "note"),
    [
        (lambda text: text.replace("\n", "\r\n").encode(), "only line endings or encoding"),
        (lambda text: text.encode("utf-8-sig"), "only line endings or encoding"),
        (lambda text: text.replace("FAIL", "ÉCHEC").replace("\n", "\r\n").encode("latin-1"), None),
    ],
)
async def test_a_file_as_an_editor_saves_it_shows_only_what_really_changed(agent, workspace, saved, note):
    await try_versions(agent, workspace, RIGHT)
    (workspace / "ring.c").write_bytes(saved(ring_text(RIGHT)))
    (file,) = (await agent("deploy_and_run", **RUN))["changes"]["files"]
    assert (file["added"], file["removed"], file.get("note")) == (int(not note), int(not note), note)


async def test_a_background_run_ends_its_attempt_when_it_ends(agent, workbench, workspace):
    (first,) = await try_versions(agent, workspace, RIGHT)
    write_ring(workspace, WRONG)
    assert (await agent("run_start", **RUN))["changes"]["since_run"] == first["run_id"]
    await until(lambda: attempts_of(workbench)[-1].state == "failed")
    assert attempts_of(workbench)[-1].line == "FAIL sum=16"


async def test_a_denied_change_is_listed_and_is_not_what_the_next_is_measured_from(
    person, workbench, workspace, ask, screen_client
):
    await try_versions(person, workspace, WRONG)
    for _ in range(2):
        write_ring(workspace, GUTTED)
        task, request = await ask("deploy_and_run", **RUN, purpose="Fix\nthe   sum")
        await screen_client.control(Deny(request.id, "no"))
        await task
    ran, *denied = attempts_of(workbench)
    assert {(one.state, one.line, one.purpose, one.describe_change()) for one in denied} == {
        ("denied", "no", "Fix the sum", f"ring.c +1 -1 since run {ran.id}")
    }
    assert "purpose" not in request.arguments and "Fix" not in str(request.plan)


async def test_a_card_that_asks_again_has_what_changed_meanwhile(person, workbench, workspace, ask, approve):
    await try_versions(person, workspace, CRASHING | {"index": "0"})
    write_ring(workspace, WRONG)
    task, request = await ask("deploy_and_run", **RUN)
    write_ring(workspace, GUTTED)
    await approve(request)
    again = await approve.asked_again(task, request)
    attempt = workbench.timeline.state.attempts[again.id]
    assert (attempt.meanwhile.describe(), attempt.diff.describe()) == ("ring.c +1 -1", "ring.c +2 -2")
    await approve(again)
    assert (await task)["stdout"] == "PASS sum=16\n"


async def test_a_builds_card_has_its_change_too(person, workbench, workspace, ask):
    await try_versions(person, workspace, WRONG)
    write_ring(workspace, GUTTED)
    task, request = await ask("build", path="ring.c")
    assert workbench.timeline.state.attempts[request.id].diff.describe() == "ring.c +1 -1"
    task.cancel()


async def test_a_later_workbench_compares_with_the_last_run_of_an_earlier_one(host, workspace):
    async with restarted(host) as (_, person):
        (first,) = await try_versions(person, workspace, WRONG)
    async with restarted(host) as (_, person):
        (second,) = await try_versions(person, workspace, GUTTED)
    assert (second["changes"]["since_run"], len(second["changes"]["files"])) == (first["run_id"], 1)


async def test_any_two_attempts_are_compared_in_source_and_output(person, workbench, workspace):
    await try_versions(person, workspace, RIGHT, MISTYPED, WRONG, GUTTED)
    right, mistyped, _, gutted = attempts_of(workbench)
    found = await person("attempt_compare", first=right.id, second=gutted.id)
    assert found["sources"]["files"][0]["added"] == 2
    assert found["output"]["files"][0]["hunks"] == "@@ -1,1 +1,1 @@\n-PASS sum=28\n+PASS sum=16"
    found = await person("attempt_compare", first=gutted.id, second=mistyped.id)
    assert found["sources"]["files"] and found["output"]["problem"] == f"run {mistyped.id} ran no program"


async def test_a_damaged_store_stops_no_run_and_is_never_called_unchanged(agent, workbench, host, workspace):
    (host.locations.session / STORE_NAME).write_text("not a database, " * 100)
    results = await try_versions(agent, workspace, RIGHT, RIGHT)
    assert [(result["exit_code"], "changes" in result) for result in results] == [(0, False)] * 2
    assert attempts_of(workbench)[-1].describe_change().startswith(f"not compared: {STORE_NAME}")


async def test_a_purpose_is_offered_where_something_changes_and_taken_everywhere(agent, workbench):
    tools = workbench.dispatcher.operations_for("agent")
    offering = {name for name, tool in tools.items() if "purpose" in input_schema(tool)["properties"]}
    assert offering == {name for name, tool in tools.items() if tool.annotation != "read_only"} - {
        "operation"
    }
    assert (await agent("target_list", purpose="x" * 5000))["ok"]
    assert len(list(workbench.timeline.state.calls.values())[-1].purpose) == 200
    assert (await agent("target_list", purpose=7))["error"]["message"] == "purpose: must be text"
