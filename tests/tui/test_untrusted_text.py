"""One set of awkward strings through every panel, title, toast, palette entry and card."""

import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from qnx_workbench.model import events, streams
from qnx_workbench.model.attempts import Attempt
from qnx_workbench.model.builds import BuildResult, Diagnostic
from qnx_workbench.model.calls import Actor, Attention, Note, Question, Step
from qnx_workbench.model.changes import Diff, FileDiff, Save
from qnx_workbench.model.crashes import SourceLine
from qnx_workbench.model.debugging import Breakpoint, DebugSession, Stop
from qnx_workbench.model.diagnosis import Diagnosis, Finding, ThreadId
from qnx_workbench.model.errors import Problem
from qnx_workbench.model.faults import Exchange, RuleHits, ShimStatus
from qnx_workbench.model.logs import LogMark
from qnx_workbench.model.results.suites import CaseResult, RunningCase
from qnx_workbench.model.results.sweeps import SweepState, Trial
from qnx_workbench.model.runs import OutputChunk
from qnx_workbench.model.text import sanitise
from qnx_workbench.session.clients.client import OperationInfo
from qnx_workbench.tui.text.content import concat, fit, styled, wrap
from qnx_workbench.tui.text.program_output import LineSplitter, as_typed, coloured
from qnx_workbench.tui.text.query import parse_query
from tests.support import scenes
from tests.support.screens import NARROW, WIDE

MARK = "[/dev/ser1]"
AWKWARD = (
    f"{MARK}\x1b]52;c;eA==\x07\x1bc\x9b2J\u202e\x00\r\udcff\t[@click=app.quit]x[/] buf[i] [/ "
    "漢字 e\u0301 \u2028\n\x1b[31m" + "w" * 1500
)
CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e\u2028\udcff]")


def fill_every_view(host, text):
    finding = Finding(kind="busy_loop", certainty="possible", summary=text, threads=(ThreadId(1, 1),))
    threads = scenes.thread(1, 1, text, text, thread_name=text, blocked_on=text, policy=text)
    host.streams.get(streams.THREADS, "rig").append(
        [scenes.live_view(threads, findings=(finding,), unseen=(text,))]
    )
    host.streams.get(streams.LOG, "rig").append([LogMark(mark="gap", text=text), scenes.entry(text, 2, text)])
    host.streams.get(streams.CONSOLE, "rig").append([f"{MARK}\n{text[:200]}\n{MARK}"])
    ended = {"state": "finished", "outcome": "timeout", "after_fault": text}
    run = scenes.run(program=text, args=(text,), started_by=text, **ended)
    host.streams.get(streams.OUTPUT, run.run_id).append([OutputChunk(stream="stderr", text=text[:200])])
    exchange = Exchange(number=1, op=text, pid=1, request=text, answer=text, action=text, line=1)
    host.streams.get(streams.TRAFFIC, "s").append([exchange])
    rules = (RuleHits(line=1, text=text, hits=1),)
    found = Diagnostic(
        file=text, line=1, column=1, severity="error", message=text, option=text, source="linker"
    )
    counts = {"duration_s": 1, "error_count": 1, "warning_count": 0, "artifacts": (), "steps": ()}
    built = BuildResult(system=text, arch="x86_64", directory=text, diagnostics=(found,), **counts)
    told = {
        "arguments": {text: text},
        "commands": (text,),
        "decision": text,
        "purpose": text,
        "result": {text: [{text: text}]},
    }
    problem = Problem("timeout", text, text)
    line = text.replace("\n", "")
    diff = Diff((FileDiff(path=text, added=1, removed=1, hunks=f"@@ -1,1 +1,1 @@\n-{line}\n+{line}x"),))
    attempt = Attempt(
        id=80,
        at=0,
        actor=Actor("a9", text, "agent"),
        kind="run",
        state="failed",
        args=(text,),
        diff=diff,
        meanwhile=diff,
        **dict.fromkeys(("program", "purpose", "since", "ending", "line"), text),
    )
    frames = scenes.crash(text=text).report.frames
    session = DebugSession(
        id="d-1",
        at=0,
        pid=1,
        run_id=None,
        state="stopped",
        stops=1,
        stop=Stop(reason="watchpoint", thread=1, frames=frames, watch=text, old=text, new=text, note=text),
        listing=(SourceLine(line=frames[0].line, text=text, current=True),),
        values={text: text},
        breakpoints=(Breakpoint(at=text, when=text, state="pending", note=text, by=text),),
        **dict.fromkeys(("target", "program", "summary", "by"), text),
    )
    said = dict.fromkeys(("name", "program", "file", "message", "output", "target"), text)
    going = {"phase": "running", "ended_at": None, "running": (RunningCase(name=text, target=text, since=0),)}
    suite = scenes.suite(
        [CaseResult(outcome="failed", line=1, **said)],
        name=text,
        targets=(text, text),
        started_by=text,
        **going,
    )
    trial = Trial(
        verdict="hung",
        stack=(text,),
        also=(text,),
        **dict.fromkeys(("scenario", "summary", "path", "accept"), text),
    )
    sweep = SweepState(
        id=70,
        paths=(text,),
        started_at=0,
        ended_at=1,
        failures=(trial,),
        reruns=(replace(trial, verdict="handled"),),
        notes=(text,),
        problem=problem,
        **dict.fromkeys(("target", "program", "summary"), text),
    )
    for event in (
        events.SweepChanged(sweep),
        events.SuiteChanged(suite),
        events.DebugChanged(session),
        events.TargetChanged(
            replace(scenes.RIG, kind="qemu", board=text, release=text, host=text, note=text)
        ),
        events.RunChanged(
            replace(run, diagnosis=Diagnosis(summary=text, findings=(finding,), unseen=(text,)))
        ),
        events.BuildChanged(text, 0, built, problem),
        events.ShimChanged(
            ShimStatus(id="s", target=text, path=text, running=True, paused=False, requests=1, rules=rules)
        ),
        replace(scenes.crash(text=text), program=text),
        events.NoteChanged(Note(id=1, at=0, text=text, attachment=text, to=(text,))),
        events.Saved(Save(id=1, at=0, diff=diff)),
        events.SteppedIn(Step(id=1, at=0, word="paused", text=text)),
        events.AttemptChanged(attempt),
        events.AttentionChanged(Attention(missed=(80,))),
        events.CallChanged(scenes.call(80, text, text, name=text, state="failed", error=problem, **told)),
        events.ClientsChanged((Actor("a9", text, "agent"),)),
    ):
        host.publish(event)


@pytest.mark.parametrize("size", [WIDE, NARROW])
async def test_awkward_text_stays_text_everywhere(open_rig, host, size, caplog):
    screen = await open_rig(size, banner=AWKWARD[:20])
    await screen.press("f", "escape")
    fill_every_view(host, AWKWARD)
    await screen.until(lambda: screen.ui.state.clients[0].name == AWKWARD)
    operation = OperationInfo(
        name=AWKWARD,
        title=AWKWARD,
        description=AWKWARD,
        read_only=True,
        input_schema={"properties": {AWKWARD: {"description": AWKWARD, "default": AWKWARD}}},
    )
    screen.ui.welcome = replace(screen.ui.welcome, operations=(operation,))

    async def check(area, *keys, showing=MARK):
        await screen.press(*keys)
        await screen.shows(showing, area=area)
        assert not CONTROLS.search(screen.text), (area, keys)
        assert {strip.cell_length for strip in screen.strips} == {size[0]}

    await check("targets", "1")
    await check("threads", "2")
    await check("threads", "enter", showing=f"Threads ▸ {MARK}")
    await check("threads", "escape", "w", showing="BUSY LOOP")
    await check("log", "3")
    await check("dialog", "enter")
    await check("output", "escape", "O")
    await check("output", "enter", showing="Diagnosis")
    for tab, title in zip("BFC", ("build failed", "ACTIVE", "serial line"), strict=True):
        await check("output", tab, showing=title)
        await check("output")
    await check("output", "F", "enter", showing="Output ▸ Request 1")
    await check("output", "Y", showing="HUNG, now handled")
    await check("output", "i", showing=f"HUNG  {MARK}")
    await check("output", "escape", "V", showing="Output ▸ Summary")
    await check("crashes", "5")
    await check("dialog", "M")
    await check("debugger", "escape", "7")
    await check("tests", "8", showing=f"failed    {MARK}")
    await check("tests", "enter", showing=f"Tests ▸ {MARK}")
    await check("agent", "escape", "6")
    await check("dialog", "Z")
    await check("dialog", "escape", "I")
    await check("agent", "escape", "h", showing="OUTCOME")
    await check("dialog", "enter", showing="own words")
    await check("agent", "escape", "escape", "enter", showing=f"#80 {MARK}")
    await check("dialog", ":", *"/dev/ser1")
    await check("dialog", "enter", showing="Next field")
    await screen.press("escape")
    screen.ui.say(AWKWARD, "error", AWKWARD[:60])
    await check("toast")
    asked = Question(
        id=95, actor=Actor("a9", AWKWARD, "agent"), question=AWKWARD, choices=(AWKWARD,), expires_at=0
    )
    host.publish(events.QuestionChanged(asked))
    await check("card")
    host.publish(
        events.CallChanged(scenes.call(90, AWKWARD, AWKWARD, facts=((AWKWARD, AWKWARD),), state="waiting"))
    )
    await check("card", showing=f"#90 {MARK[:8]}")
    assert not [record for record in caplog.records if record.name.startswith("qnx_workbench.tui")]


TEXTS = st.text(st.sampled_from("ab  漢\x1b\n\t[\u202e\u0301"), max_size=80)


@given(st.lists(TEXTS, max_size=4), st.integers(4, 40), st.integers(0, 10))
def test_wrapping_loses_nothing_and_fits(texts, width, indent):
    lines = [line.plain for line in wrap(concat(*map(styled, texts)), width, indent)]
    assert all(cell_len(line) <= width for line in lines)
    assert "".join(lines).replace(" ", "") == "".join(map(sanitise, texts)).replace(" ", "")


@given(st.lists(TEXTS, max_size=4), st.integers(0, 40))
def test_a_fitted_line_has_exactly_its_width(texts, width):
    assert cell_len(fit(concat(*map(styled, texts)), width).plain) == width


def test_output_keeps_colour_and_nothing_else():
    first, second = LineSplitter().split("a\x1b[1;31mb\x1b[8m\nc\x1b[0m\x1b[2Jd\x1b[38;5;31me\n", "stdout")
    assert coloured(first).is_same(styled("a") + styled("b", "$error bold"))
    assert coloured(second).is_same(styled("c", "$error bold") + styled("␛[2Jde"))


def test_a_console_line_is_what_a_terminal_would_leave():
    assert as_typed("# lx\b \bs\x1b[6n") == "# ls"
    assert as_typed("10%\r\x1b[K\x1b[1mdone\x1b[0m") == "done"


@pytest.mark.parametrize("typed", ["(a+)+$", "a*a*a*a*a*b", "buf[", "a{99999999999}", "[[x]"])
def test_a_costly_or_broken_pattern_is_plain_text(typed):
    query = parse_query(typed)
    assert query.matches(f"see {typed} here") and not query.matches("a" * 200)
