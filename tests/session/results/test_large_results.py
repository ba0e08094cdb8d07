"""Real programs with too much to say. Each result fits, and what it left out can be had."""

import base64
import json

from qnx_workbench.model.controls import LeaveNote, Select
from qnx_workbench.targets.records import TargetRecord
from tests.contract.shapes import breaches
from tests.support.fixtures.results import omission, parse_call
from tests.support.programs import MAIN_LINE, write_program

LOCAL = {"target": "local"}
IDLE = "static void *idle(void *unused) { for (;;) pause(); }"
THREADS = """
    pthread_attr_t small; pthread_attr_init(&small); pthread_attr_setstacksize(&small, 1 << 15);
    for (int count = 0; count < 2000; count++) { pthread_t thread; pthread_create(&thread, &small, idle, 0); }
"""
CHATTER = """
    setvbuf(stdout, 0, _IOFBF, 1 << 16);
    for (int line = 0; line < 100000; line++) printf("line %d of é\\n", line);
    fflush(stdout);
    for (int line = 0; line < 3000; line++) fprintf(stderr, "warning %d\\n", line);
"""
LINES = "".join(f"line {line} of é\n" for line in range(100_000))
LOGGING = """
    slog2_buffer_t log; slog2_buffer_set_config_t set = {1, "pump", SLOG2_INFO, {{"main", 1}}};
    slog2_register(&set, &log, 0);
    for (int entry = 0; entry < 240; entry++)
        slog2f(log, 0, SLOG2_ERROR, "%d %0*d", entry, entry % 40 ? 90 : 4000, 0);
"""


def numbers_in(entries):
    return [int(each["message"].split()[0]) for each in entries]


async def test_a_crash_among_two_thousand_threads_and_megabytes_of_output(
    agent_in, person_at_screen, project
):
    source = write_program(project, f"{THREADS} {CHATTER} return *(volatile int *)0;", before=IDLE)
    for agent in [await agent_in("brief"), await agent_in("full")]:
        await person_at_screen.control(LeaveNote("Do not touch the pump."))
        run = await agent("deploy_and_run", **LOCAL, source=source)
        order = list(run)
        assert order[:3] == ["ok", "from_human", "summary"]
        assert order.index("crash") < order.index("next_step") < order.index("stderr") < order.index("stdout")
        assert run["crash"]["frames"][0]["line"] == MAIN_LINE
        assert max(len(each.get("same_stack", ())) for each in run["crash"]["threads"]) > 30
        assert run["stderr_tail"].endswith("warning 2998\nwarning 2999\n")
        assert (run["stdout_truncated"], run["stdout_bytes"]) == (True, len(LINES.encode()))
        assert LINES.endswith(run.get("stdout_tail", ""))
        page = await agent.follow(omission(run, "stdout"))
        assert len(page["stdout"]) > 500
        assert LINES.startswith(run["stdout"] + page["stdout"])
        if agent.form == "full":
            assert breaches(run, "deploy_and_run") == []

        report = await agent("get_crash", **LOCAL, run_id=run["run_id"])
        assert report["signal_name"] == "SIGSEGV"
        for kind in ("crashes", "runs"):
            read = await agent.client.read_resource(f"qnx-workbench://{kind}/{run['run_id']}")
            assert len(read.contents[0].text) <= (8_000 if agent.form == "brief" else 40_000)
            for each in json.loads(read.contents[0].text).get("omitted", ()):
                assert (await agent.follow(each))["ok"]
        assert json.loads(read.contents[0].text)["output_truncated"]


async def test_a_live_program_with_two_thousand_threads(agent_in, project):
    source = write_program(project, f'{THREADS} puts("up"); pause();', before=IDLE)
    brief, full = await agent_in("brief"), await agent_in("full")
    started = await full("run_start", **LOCAL, source=source)
    await full("run_poll", **LOCAL, run_id=started["run_id"], wait_s=60)
    for agent in (brief, full):
        listed = await agent("processes", **LOCAL, include_threads=True)
        [process] = listed["processes"]
        assert (process["thread_count"], 10 < len(process["threads"]) < 2001) == (2001, True)
        assert (await agent("diagnose", **LOCAL, pid=started["pid"]))["summary"]
    first = await full.follow(omission(listed, "processes"))
    [threads] = [
        each for each in [first, await full.follow(first["omitted"][0])] if "threads" in each["part"]
    ]
    rest = await full.pages(threads["omitted"][0])
    assert len({each["tid"] for page in (threads["value"], *rest) for each in page}) == 2001
    assert (await brief("run_stop", **LOCAL, run_id=started["run_id"]))["outcome"] == "stopped"


async def test_paging_gives_every_byte_of_binary_and_multibyte_output(fitted, project):
    body = """
        for (int count = 0; count < 20000; count++) putchar(count % 256);
        for (int count = 0; count < 3000; count++) fputs("é語😀", stderr);
    """
    run = await fitted("deploy_and_run", **LOCAL, source=write_program(project, body))
    assert parse_call(omission(run, "stderr")["call"])[1]["stderr_offset"] == len(run["stderr"].encode())
    streams, page = {"stdout": b"", "stderr": b""}, {"more_output": True}
    while page["more_output"]:
        offsets = {f"{name}_offset": page.get(f"{name}_next", 0) for name in streams}
        page = await fitted("run_poll", **LOCAL, run_id=run["run_id"], **offsets)
        assert "stderr_base64" not in page
        for name in streams:
            exact = page.get(f"{name}_base64")
            streams[name] += base64.b64decode(exact) if exact else page.get(name, "").encode()
            assert page[f"{name}_next"] == len(streams[name])
    assert streams == {
        "stdout": bytes(each % 256 for each in range(20000)),
        "stderr": "é語😀".encode() * 3000,
    }


async def test_a_call_that_gives_a_size_gets_it(fitted, person_at_screen, project):
    source = write_program(project, f"{LOGGING} {CHATTER.replace('100000', '20000')}")
    await person_at_screen.control(LeaveNote("Careful."))
    run = await fitted.ask("deploy_and_run", **LOCAL, source=source, max_output_kb=512)
    assert (run["stdout"] == LINES[: LINES.index("line 20000 ")], run["from_human"]) == (
        True,
        [{"text": "Careful."}],
    )
    page = await fitted.ask("run_poll", **LOCAL, run_id=run["run_id"], max_kb=100)
    assert 102_399 <= len(page["stdout"].encode()) <= 102_400
    logged = await fitted.ask("logs", **LOCAL, process="pump", limit=240)
    assert numbers_in(logged["entries"]) == list(range(240))


async def test_the_log_keeps_its_end_and_a_follower_misses_nothing(fitted, project):
    await fitted("deploy_and_run", **LOCAL, source=write_program(project, LOGGING))
    last = await fitted("logs", **LOCAL)
    kept = numbers_in(last["entries"])
    assert (kept, last["returned"], last["truncated"]) == (list(range(240 - len(kept), 240)), len(kept), True)
    assert [(each["mark"], each["before"]) for each in last["marks"]] == [("run_ended", len(kept))]
    assert omission(last, "entries")["count"] == 200 - len(kept)

    followed, page = [], {"cursor": 0, "truncated": True}
    while page.get("truncated"):
        page = await fitted("logs", **LOCAL, cursor=page["cursor"])
        followed += page["entries"]
    assert numbers_in(followed) == list(range(240))
    assert len(followed[40]["message"]) == 4003


async def test_the_errors_of_a_build_come_before_its_warnings_and_all_can_be_read(fitted, agent_in, project):
    unused = [f"void before_{number}(void) {{ int unused_{number}; }}" for number in range(100)]
    wrong = [f"int wrong_{number}(void) {{ return missing_{number}; }}" for number in range(300)]
    (project / "bad.c").write_text("\n".join([*unused, *wrong]))
    failed = await fitted("build", path="bad.c")
    assert list(failed).index("error") < list(failed).index("diagnostics")
    assert (failed["error_count"], "missing_0" in json.dumps(failed["diagnostics"])) == (300, True)
    if fitted.form == "full":
        assert breaches(failed, "build") == []
    rest = [each for page in await fitted.pages(omission(failed, "diagnostics")) for each in page]
    uncut = await (await agent_in("uncut")).ask("build", path="bad.c")
    assert len(failed["diagnostics"]) < len(uncut["diagnostics"])
    lines = {each["line"] for each in (*failed["diagnostics"], *rest)}
    assert lines == {each["line"] for each in uncut["diagnostics"]}


async def test_a_listing_and_a_file_are_completed_by_the_calls_that_they_name(fitted, project):
    (folder := project / "many").mkdir()
    names = [f"{number:03}-{'x' * 200}" for number in range(250)]
    for name in names:
        (folder / name).touch()
    listing = await fitted("file_list", **LOCAL, path=str(folder))
    assert (listing["returned"], listing["truncated"]) == (len(listing["entries"]), True)
    assert f"first {listing['returned']} of 250" in listing["note"]
    pages = [listing["entries"], *await fitted.pages(omission(listing, "entries"))]
    assert [each["name"] for page in pages for each in page] == names[:200]
    assert (await fitted.ask("file_list", **LOCAL, path=str(folder), max_entries=250))["returned"] == 250

    (project / "big.txt").write_text(text := LINES[:60_000])
    fetched = await fitted("file_get", **LOCAL, remote_path=str(project / "big.txt"))
    start = fetched["text"].partition("[… ")[0]
    assert "".join([start, *await fitted.pages(omission(fetched, "text"))]) == text


async def test_a_follower_of_the_person_misses_no_event(fitted, person_at_screen):
    selections = [f"{number} {'x' * 900}" for number in range(60)]
    for text in selections:
        await person_at_screen.control(Select(text, "local"))
    page = await fitted("session_events")
    seen = list(page["events"])
    while "omitted" in page:
        page = await fitted.follow(omission(page, "events"))
        seen += page["events"]
    assert [text for text in selections if any(text in each["text"] for each in seen)] == selections
    assert len(seen) == 60


async def test_a_follower_of_a_console_misses_no_line(fitted, hosted, project, tmp_path):
    machines, folder = hosted.capabilities.machines, str(tmp_path / "vm")
    own = {"os": "linux", "arch": "x86_64", "directory": folder, "machine": {"folder": folder}}
    hosted.capabilities.targets.save(TargetRecord(name="vm", kind="qemu", workspace=str(project), **own))
    path = machines.machine("vm").console.path
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text := "".join(f"{line} {'é' * 30}\n" for line in range(600)))
    latest = await fitted("target_console", name="vm")
    assert latest["skipped"] + len(latest["text"].encode()) in range(
        len(text.encode()), len(text.encode()) + 3
    )
    followed, page = "", {"cursor": 0, "more": True}
    while page["more"]:
        page = await fitted("target_console", name="vm", cursor=page["cursor"])
        followed += page["text"]
    assert followed == text


async def test_long_notes_arrive_whole_over_several_results_and_a_short_one_at_once(fitted, person_at_screen):
    notes = [LeaveNote(f"{number} " + "語" * 3000, "attached line\n" * 900, "local") for number in range(3)]
    for note in (*notes, LeaveNote("Stop.")):
        await person_at_screen.control(note)
    failed = await fitted("logs", target="absent")
    assert (failed["from_human"][-1], failed["error"]["code"]) == ({"text": "Stop."}, "target_not_found")
    pieces = latest = failed["from_human"][:-1]
    while more := [each["more"] for each in latest if "more" in each]:
        latest = (await fitted.follow({"call": more[0]}))["from_human"]
        pieces = pieces + latest
    for number, note in enumerate(notes, 1):
        own = [each for each in pieces if each["id"] == number]
        assert "".join(each["text"] for each in own) == note.text
        assert "".join(each.get("attachment", "") for each in own) == note.attachment
    assert "from_human" not in await fitted("target_list")


async def test_reading_a_resource_takes_no_note(fitted, person_at_screen):
    await person_at_screen.control(LeaveNote("Stop."))
    await fitted.client.read_resource("qnx-workbench://logs/local")
    assert (await fitted("target_list"))["from_human"] == [{"text": "Stop."}]


async def test_the_person_gets_everything_in_the_same_order(person_at_screen, project):
    source = write_program(
        project, "for (int count = 0; count < 60000; count++) putchar(65); fflush(0); abort();"
    )
    run = await person_at_screen.call("deploy_and_run", LOCAL | {"source": source})
    assert ("omitted" in run, len(run["stdout"] + run.get("stdout_tail", ""))) == (False, 60000)
    assert list(run).index("crash") < list(run).index("next_step") < list(run).index("stdout")


async def test_a_background_call_fits_and_names_the_output_of_its_services(fitted, agent_in, project):
    flood = 'for (int line = 0; line < 800; line++) printf("line %d\\n", line); puts("ready"); pause();'
    service = {"source": write_program(project, flood, "server"), "ready": {"output": "ready"}}
    run = LOCAL | {"source": write_program(project, "return 0;"), "services": [service] * 8}
    started = await fitted("deploy_and_run", **run, background=True)
    result = (await fitted("operation", id=started["id"], wait_s=60))["result"]
    assert len(result["services"]) == 8
    for position, each in list(enumerate(result["services"]))[-2:]:
        assert (each["stdout_truncated"], each["stdout_tail"][-15:]) == (True, "line 799\nready\n")
        page = await fitted.follow(omission(result, f"services.{position}.stdout"))
        lines = (each["stdout"] + page["stdout"]).splitlines()[:300]
        assert lines == [f"line {line}" for line in range(300)]

    read = {"id": started["id"], "part": "services.1.name"}
    assert (await fitted("operation", **read))["value"] == result["services"][1]["name"]
    assert (
        "has no services.8"
        in (await fitted("operation", **read | {"part": "services.8"}))["error"]["message"]
    )
    stranger = await agent_in("full")
    assert (await stranger("operation", **read))["error"]["code"] == "invalid_argument"
