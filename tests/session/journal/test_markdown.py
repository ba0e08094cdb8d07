"""The report of a session."""

from dataclasses import replace

from markdown_it import MarkdownIt

from qnx_workbench.model import events
from qnx_workbench.model.controls import Deny, LeaveNote
from qnx_workbench.model.results.sweeps import SweepState, Trial
from qnx_workbench.session.journal.history import load_history
from qnx_workbench.session.journal.markdown import as_markdown_lines
from tests.support import scenes
from tests.support.needs import need
from tests.support.ring import GUTTED, RIGHT, RUN, WRONG, write_ring

ODD = "``` </details><script>[a](b) ` *x*\n# Heading"


async def report_of(workbench):
    await workbench.journal.flush()
    return "\n".join(as_markdown_lines(load_history(workbench.journal.path, None, workbench_running=True)))


async def test_the_report_tells_the_story_before_the_log(
    workbench, workspace, asker, ask, approve, screen_client
):
    need("gcc")
    for version, purpose in ((WRONG, "See it fail"), (GUTTED, "Make it pass"), (RIGHT, "Mend the index")):
        write_ring(workspace, version)
        task, request = await ask("deploy_and_run", **RUN, purpose=purpose)
        await (
            screen_client.control(Deny(request.id, "you gutted it"))
            if version is GUTTED
            else approve(request)
        )
        await task
        for _ in range(10):
            await asker("target_list")
    _, *sections = (await report_of(workbench)).split("\n## ")
    wanted, attempts, decisions, ending, log = sections
    assert [section.partition("\n")[0] for section in sections] == [
        "What was wanted", "Attempts", "Decisions", "How it ended", "Log of calls"
    ]  # fmt: skip
    assert "own words" in wanted and wanted.index("See it fail") < wanted.index("Mend the index")
    assert (
        attempts.index("FAIL sum=16") < attempts.index("+    int passed = 1;") < attempts.index("PASS sum=28")
    )
    assert (
        "denied by the person: you gutted it" in decisions and decisions.count("approved by the person") == 2
    )
    assert "after 2 attempts: `exited 0`" in ending and "+        slot[i] = i;" in ending
    assert "<details>" in log and log.count("`target_list`") == log.count("10 times") == 3


async def test_nothing_from_outside_becomes_markup(workbench, workspace, ask, screen_client, person):
    need("gcc")
    write_ring(workspace, RIGHT)
    await person("deploy_and_run", **RUN)
    write_ring(workspace, {"more": f"/* {ODD} */\n"})
    task, request = await ask("deploy_and_run", **RUN, purpose=ODD, args=[ODD])
    await screen_client.control(Deny(request.id, ODD))
    await screen_client.control(LeaveNote(ODD, ODD))
    await task
    page = MarkdownIt().render(await report_of(workbench))
    assert page.count("&lt;script&gt;") > 5
    assert [page.count(tag) for tag in ("<script", "<a ", "<em>", "<h1>", "</details>")] == [0, 0, 0, 1, 1]


async def test_a_sweep_is_reported_as_it_ended_and_a_crash_names_its_fault(workbench, host, person):
    await person("target_list")
    bug = Trial(
        scenario="on read do eof", verdict="data_lost", summary=ODD, trials=2, also=(ODD,), accept="a1"
    )
    begun = SweepState(id=7, target="rig", program=ODD, paths=(ODD,), started_at=0)
    ended = replace(
        begun,
        ended_at=1,
        done=4,
        planned=5,
        failures=(bug,),
        accepted=(Trial(scenario=ODD, verdict="hung", summary="It sleeps."),),
        others=(Trial(scenario="on open do errno EIO", verdict="not_judged", summary=""),),
        reruns=(Trial(scenario=bug.scenario, verdict="handled", summary=""),),
    )
    crashed = scenes.run(state="finished", outcome="crashed", after_fault="Before it, line 1 acted.")
    for event in (*map(events.SweepChanged, (begun, ended)), events.RunChanged(crashed), scenes.crash()):
        host.publish(event)
    report = await report_of(workbench)
    sweeps, crashes = report.partition("## Sweeps")[2].split("## Crashes")
    assert sweeps.count("### Call 7") == 1 and "trials: 4 of 5\n" in sweeps
    assert "Bug: DATA LOST, with `on read do eof`." in sweeps and "accept: a1" in sweeps
    assert "Accepted: HUNG" in sweeps and "Run again: handled, with `on read do eof`." in sweeps
    assert "not judged: on open do errno EIO" in sweeps
    assert "Before it, line 1 acted." in crashes
    page = MarkdownIt().render(report)
    assert [page.count(tag) for tag in ("<script", "<a ", "<h1>", "</details>")] == [0, 0, 1, 2]
