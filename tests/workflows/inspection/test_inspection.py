"""processes, diagnose and logs, on `local` and on the QNX stand-in behind sshd."""

import asyncio
import os
from pathlib import Path

import pytest

from qnx_workbench.model.diagnosis import ThreadId
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.logs import LogEntry
from qnx_workbench.model.streams import LOG, THREADS
from qnx_workbench.waits.findings import find
from qnx_workbench.workflows.inspection import monitors
from tests.support.fixtures.userland import log_line
from tests.support.fixtures.waits import WAITS_SOURCE
from tests.support.listings import CROSSED_LOCKS, SYSTEM, listing
from tests.support.live_views import first, views
from tests.support.needs import recorded
from tests.support.programs import run_program
from tests.support.waiting import until

BOOT = log_line(1, "booted", process="devb_sdmmc.90", buffer="slog")
STORY = (
    BOOT
    + log_line(50, "Low flow\n  at inlet", severity=3)
    + log_line(50, "stalled", severity=2)
    + log_line(98, "retrying")
)


@pytest.fixture
def quick_polls(monkeypatch):
    monkeypatch.setattr(monitors, "PERIOD_S", 0.1)


def messages(result):
    return [each["message"] for each in result["entries"]]


@pytest.mark.parametrize("size", [2, 3])
async def test_a_real_deadlock_is_flagged_within_three_samples_and_named_in_one_call(
    capabilities, workbench, person, start_waits, size
):
    pid = start_waits("ring", size)

    async def locked():
        listed = await person("processes", target="local", pid=pid)
        return listed["processes"][0]["thread_states"] == {"JOIN": 1, "MUTEX": size}

    await until(locked)
    result = await person("diagnose", target="local", pid=pid)
    (finding,) = result["findings"]
    assert (finding["kind"], finding["certainty"], len(finding["threads"])) == ("deadlock", "confirmed", size)
    assert finding["waiting"] == [{"pid": pid, "tid": pid}]
    assert result["summary"].startswith(f"Deadlock in known-waits ({pid}): taker")
    assert result["processes"][0]["descriptor_count"] >= 3

    def is_confirmed(view):
        return any(each.certainty == "confirmed" and each.threads[0].pid == pid for each in view.findings)

    await first(views(workbench, "local"), is_confirmed)
    assert len(capabilities.monitors.history(await capabilities.targets.connect("local"))) == 3


@pytest.mark.parametrize(
    ("mode", "kind", "words"), [("spin", "busy_loop", "spin"), ("leak", "descriptor_leak", "/dev/zero")]
)
async def test_a_real_spin_and_a_real_leak(person, start_waits, mode, kind, words):
    result = await person("diagnose", target="local", pid=start_waits(mode))
    assert [each["kind"] for each in result["findings"]] == [kind]
    assert words in result["summary"]


async def test_the_hosts_own_work_is_no_alarm_on_screen(capabilities, workbench, start_waits):
    pid = start_waits("spin")
    local = await capabilities.targets.connect("local")
    view = await first(
        views(workbench, "local"), lambda _: find(capabilities.monitors.history(local), pids=[pid])
    )
    assert "busy_loop" not in [each.kind for each in view.findings]


async def test_on_local_an_agent_reaches_only_what_the_workbench_started(
    agent, person, start_waits, workspace
):
    stranger = start_waits("ring", 2)
    (workspace / "waits.c").write_text(WAITS_SOURCE.read_text())
    run = await agent("run_start", target="local", source="waits.c", args=["ring", "2"])
    try:
        listed = await agent("processes", target="local")
        assert [each["pid"] for each in listed["processes"]] == [run["pid"]]
        assert (await agent("diagnose", target="local", pid=stranger))["error"]["code"] == "process_not_found"
        assert (await person("processes", target="local", pid=os.getpid()))["returned"] == 1
        result = await agent("diagnose", target="local", stacks=True)
        assert [each["threads"][0]["pid"] for each in result["findings"]] == [run["pid"]]
        assert "take_two at waits.c:" in result["summary"]
        assert any("did not start" in each for each in result["unseen"])
    finally:
        await agent("run_stop", target="local", run_id=run["run_id"])


async def test_recorded_listings_fill_the_panels_and_answer_the_tools(
    workbench, agent, stock_qnx, qnx_userland
):
    log = recorded("slog2info/qnx8-epoch-tid-severity.txt").read_text()
    threads = recorded("pidin/qnx8-qemu-send-reply-cycle.txt").read_text()
    qnx_userland.serve("pidin.txt", threads)
    qnx_userland.serve("slog2info.txt", log)
    qnx_userland.serve("info.txt", recorded("pidin-info/qnx8-qemu-tcg.txt").read_text())

    view = await first(views(workbench, stock_qnx), lambda view: view.sample)
    assert len(view.sample.threads) == len(threads.splitlines()) - 1
    assert [each.pid for each in view.findings[0].threads] == [638996, 638997]
    assert (view.facts.release, view.facts.free_bytes) == ("8.0.0", 873 << 20) and view.latency_ms > 0
    assert [each.pid for each in (await workbench.read(LOG, stock_qnx, 0, 30, 10)).items] == [282643, 835586]

    listed = await agent("processes", target=stock_qnx, name="LOOP", include_threads=True)
    assert [each["threads"][0]["blocked_on"] for each in listed["processes"]] == [
        "638997",
        "638996",
        "638997",
    ]
    assert messages(await agent("logs", target=stock_qnx, min_severity="notice")) == ["usbdi disconnect"]


@pytest.mark.parametrize("refused", ["^$", r"%\d|%z", r"%\d|%[zhU]"], ids=["wide", "observed", "oldest"])
async def test_pidin_formats_fall_back(agent, stock_qnx, qnx_userland, refused):
    qnx_userland.serve("refused", refused)
    qnx_userland.serve("pidin.txt", listing(*SYSTEM, *CROSSED_LOCKS))
    (process,) = (await agent("processes", target=stock_qnx, pid=41007, include_threads=True))["processes"]
    assert (process["name"], process["thread_states"]) == ("mixer", {"JOIN": 1, "MUTEX": 2})
    assert process["threads"][1]["waits_for"] == {"pid": 41007, "tid": 3}


async def test_diagnose_as_an_ordinary_user_says_what_it_missed(
    agent, sshd_factory, register_sshd, qnx_userland
):
    target = register_sshd(sshd_factory(user="non-root", path=[qnx_userland.directory]), os="qnx")
    qnx_userland.serve("pidin.txt", listing(*SYSTEM))
    qnx_userland.serve("slog2info.txt", STORY)
    qnx_userland.set_clock(100)
    result = await agent("diagnose", target=target)
    assert result["findings"] == [] and "Not everything could be seen" in result["summary"]
    assert "not root" in result["unseen"][0]
    assert [each["message"] for each in result["recent_errors"]] == ["stalled"]


async def test_an_image_without_the_tools(agent, stock_qnx, qnx_userland):
    qnx_userland.serve("slog2info.txt", STORY)
    qnx_userland.serve("no-flags", "")
    assert len((await agent("logs", target=stock_qnx))["entries"]) == 4
    for tool, program in (("processes", "pidin"), ("logs", "slog2info")):
        (qnx_userland.directory / program).unlink()
        error = (await agent(tool, target=stock_qnx))["error"]
        assert error["code"] == "tool_missing" and program in error["hint"]


async def test_log_filters(agent, stock_qnx, qnx_userland):
    qnx_userland.serve("slog2info.txt", STORY)
    qnx_userland.set_clock(100)
    for arguments, expected in [
        ({"buffer": "slog"}, ["booted"]),
        ({"process": "DEVB-sd"}, ["booted"]),
        ({"process": "90"}, ["booted"]),
        ({"contains": "AT INLET"}, ["Low flow\n  at inlet"]),
        ({"min_severity": "error"}, ["stalled"]),
        ({"since_s": 10}, ["retrying"]),
        ({"limit": 2}, ["stalled", "retrying"]),
    ]:
        result = await agent("logs", target=stock_qnx, **arguments)
        assert messages(result) == expected, arguments
    assert (result["total_entries"], result["matched"], result["truncated"], result["target_time"]) == (
        4,
        4,
        True,
        100,
    )


async def test_a_cursor_misses_nothing_and_wait_s_waits_for_a_match(agent, stock_qnx, qnx_userland):
    qnx_userland.serve("slog2info.txt", STORY)
    page = await agent("logs", target=stock_qnx, cursor=0, limit=3)
    page = await agent("logs", target=stock_qnx, cursor=page["cursor"])
    assert messages(page) == ["retrying"]
    waiting = asyncio.create_task(
        agent("logs", target=stock_qnx, cursor=page["cursor"], contains="primed", wait_s=60)
    )
    qnx_userland.serve("slog2info.txt", STORY + log_line(99, "other"))
    assert messages(await agent("logs", target=stock_qnx, limit=1)) == ["other"] and not waiting.done()
    qnx_userland.serve("slog2info.txt", BOOT + log_line(140, "primed"))
    page = await waiting
    assert messages(page) == ["primed"]
    assert [(each["mark"], each["before"]) for each in page["marks"]] == [("gap", 0)]


async def test_the_log_outlasts_a_crash_and_a_reboot(agent, stock_qnx, qnx_userland, qnx_sshd):
    qnx_userland.serve("slog2info.txt", STORY)
    qnx_userland.set_clock(100)
    before = messages(await agent("logs", target=stock_qnx))
    qnx_sshd.stop()
    kept = await agent("logs", target=stock_qnx)
    assert messages(kept) == before and "cannot be read now" in kept["note"]
    qnx_userland.serve("slog2info.txt", BOOT)
    qnx_userland.set_clock(5)
    qnx_sshd.start()
    after = await agent("logs", target=stock_qnx)
    assert messages(after) == [*before, "booted"]
    assert [(each["mark"], each["before"]) for each in after["marks"]] == [("restart", 4)]


async def test_polling_keeps_one_login_and_goes_stale_with_the_link(
    workbench, stock_qnx, qnx_userland, qnx_sshd, quick_polls
):
    qnx_userland.serve("pidin.txt", listing(*SYSTEM, *CROSSED_LOCKS))
    qnx_userland.serve("slog2info.txt", STORY)
    screen = views(workbench, stock_qnx)
    good = await first(screen, lambda view: view.findings and view.findings[0].certainty == "confirmed")
    assert qnx_sshd.logins == 1
    for fail, mend in ((qnx_sshd.freeze, qnx_sshd.thaw), (qnx_sshd.stop, qnx_sshd.start)):
        fail()
        stale = await first(screen, lambda view: view.problem)
        assert stale.sample.threads == good.sample.threads
        mend()
        fresh = await first(screen, lambda view: not view.problem)
        assert fresh.sample.taken_at > stale.sample.taken_at
    kept = (await workbench.read(LOG, stock_qnx, 0, 30, 100)).items
    assert len(kept) == 4 and all(isinstance(each, LogEntry) for each in kept)


async def test_polling_slows_when_nobody_looks(capabilities, workbench, quick_polls, monkeypatch):
    monkeypatch.setattr(monitors, "FOLLOWED_FOR_S", 0.01)
    monkeypatch.setattr(monitors, "IDLE_THREADS_PERIOD_S", 0.5)
    stream = workbench.host.streams.get(THREADS, "local")
    capabilities.monitors.start_polling("local")
    await until(lambda: stream.end >= 3)
    *_, earlier, later = capabilities.monitors.history(await capabilities.targets.connect("local"))
    assert stream.read().items[0].period_s == 0.5 <= later.taken_at - earlier.taken_at
    await first(views(workbench, "local"), lambda view: view.period_s == monitors.PERIOD_S)


async def test_the_screen_flags_a_real_deadlock(terminal, start_waits):
    start_waits("ring", 3)
    screen = terminal()
    await screen.shows("H for all")
    screen.type("H")
    await screen.shows("DEADLOCK", "confirmed", "known-waits")


async def test_the_screen_shows_a_recorded_system_and_then_its_age(
    terminal, stock_qnx, qnx_userland, qnx_sshd
):
    qnx_userland.serve("pidin.txt", recorded("pidin/qnx8-qemu-send-deadlock.txt").read_text())
    qnx_userland.serve("slog2info.txt", recorded("slog2info/qnx8-epoch-tid-severity.txt").read_text())
    screen = terminal()
    await screen.shows(stock_qnx)
    screen.type("1j\r")
    await screen.shows("DEADLOCK", "dl (180242)", "usbdi disconnect", "8.0.0")
    qnx_sshd.stop()
    await screen.shows("STALE", "dl (180242)")


async def test_the_panel_flags_a_run_whose_threads_are_all_blocked(workbench, agent, workspace, quick_polls):
    body = "int ends[2]; pipe(ends); fork() ? wait(0) : read(ends[0], ends, 1);"
    run = await run_program(agent, workspace, body, tool="run_start")

    def blocked(view):
        return [each for each in view.findings if ThreadId(run["pid"], run["pid"]) in each.threads]

    try:
        (finding,) = blocked(await first(views(workbench, "local"), blocked))
        assert (finding.kind, finding.certainty, len(finding.threads)) == ("all_blocked", "confirmed", 2)
    finally:
        await agent("run_stop", target="local", run_id=run["run_id"])


async def test_stacks_are_not_read_with_another_binary(agent, capabilities, workspace):
    crash = (await run_program(agent, workspace, "return *(volatile int *)0;"))["crash"]
    core = Path(crash["core_path_local"])
    (stack,) = (await capabilities.analyser.stacks(core, Path(crash["binary"]))).stacks
    assert stack.frames[0].function == "main"
    with pytest.raises(WorkbenchError) as raised:
        await capabilities.analyser.stacks(core, Path("/bin/true"))
    assert raised.value.code == "core_mismatch"


async def test_the_view_has_the_load_and_the_free_memory(workbench, start_waits, quick_polls):
    start_waits("spin")
    view = await first(views(workbench, "local"), lambda view: view.cpu_percent)
    assert view.cpu_percent <= 100 and 0 < view.free_bytes < view.facts.total_bytes


async def test_free_memory_on_qnx_follows_pidin_info(workbench, stock_qnx, qnx_userland, quick_polls):
    qnx_userland.serve("pidin.txt", listing(*SYSTEM))
    screen = views(workbench, stock_qnx)
    await first(screen, lambda view: view.free_bytes == 611 << 20)
    qnx_userland.serve("info.txt", recorded("pidin-info/qnx70-mixed-units.txt").read_text())
    view = await first(screen, lambda view: view.free_bytes == 976 << 20)
    # This pidin gives no threads' times.
    assert view.cpu_percent is None
