"""Scenarios and traces, as the host and the engine read them."""

import gzip
import json
import re
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qnx_workbench.faults.report import report_trace
from qnx_workbench.faults.rules import COMMANDS, CONDITIONS, ERRORS, OPERATIONS
from qnx_workbench.faults.scenario import check_scenario, read_scenario
from qnx_workbench.faults.traces import read_exchanges
from qnx_workbench.model.errors import WorkbenchError
from tests.support.fixtures.shim import SANITISED, SHIM, STRICT, shim_sources
from tests.support.mcp_clients import run_cli
from tests.support.needs import need

HERE = Path(__file__).parent
SCENARIO, TRACE = HERE / "samples/every_action.faults", HERE / "samples/version1.jsonl"
# Names that are one error on Linux.
SAME_NUMBER = {"EWOULDBLOCK": "EAGAIN", "EOPNOTSUPP": "ENOTSUP"}
MISTAKES = {
    "on raed do eof": (4, "Did you mean read?"),
    "ON read do eof": (1, "Did you mean on?"),
    "on read nht=3 do eof": (9, "Did you mean nth?"),
    "on read nth = 3 do eof": (9, "no spaces"),
    "on read nth=0 do eof": (9, "from 1"),
    "on read nth=1 nth=2 do eof": (15, "Keep one"),
    "on read chance=50% do eof": (9, "fraction"),
    "on read cmd=1 do eof": (9, "on devctl"),
    "on devctl cmd=TCGET do errno EIO": (11, "Did you mean TCGETS?"),
    "on open do hangup": (12, "Use one of errno, delay, kill"),
    "on read do corrupt 0": (20, "corrupt 3"),
    "on read do kill": (16, "kill sensor"),
    "on read do freeze sensor 1s": (26, "freeze sensor 1500"),
    "on read eof": (9, "A rule reads"),
    "on read do errno 5": (18, "numbers differ"),
    "on read do errno eio": (18, "Did you mean EIO?"),
    "on open do errno ENOSYS": (18, "ENXIO"),
    "on write do eof": (13, "Use one of errno, delay, short"),
    "on read do delay 1.5s": (18, "delay 1500"),
    "on read do short 0": (18, "use eof"),
    "on read do replace \u201cx\u201d": (20, "U+201C"),
    'on read do replace "é" x': (24, "one action"),
    'on read do replace "\\q"': (20, "escapes"),
}


def host_view(text):
    """In the words of the engine's `lint`."""
    check = check_scenario(text)
    if check.errors:
        return check.errors[0].line, check.errors[0].column
    lines = [f"seed {check.seed}"]
    for rule in check.rules:
        conditions = "".join(
            f" {name}={(name == 'cmd' and rule.command) or rule.conditions[name]}"
            for name in CONDITIONS
            if name in rule.conditions
        )
        argument = (
            rule.argument.hex()
            if rule.action == "replace"
            else SAME_NUMBER.get(rule.argument, rule.argument or 0)
        )
        lines.append(f"{rule.line}: {rule.op}{conditions} {rule.action} {argument}")
    return lines


@pytest.fixture(scope="module")
def engine_view(compiled):
    shim = compiled("musl-shim", need("musl-gcc"), "-static", "-O2", *STRICT, *shim_sources())

    def view(text):
        run = subprocess.run([shim, "lint", "/dev/stdin"], input=text.encode(), capture_output=True)
        place = re.search(rb":(\d+):(\d+): ", run.stderr)
        return (int(place[1]), int(place[2])) if run.returncode else run.stdout.decode().splitlines()

    return view


@pytest.mark.parametrize("line", MISTAKES)
def test_a_mistake_has_its_place_and_a_suggestion(engine_view, line):
    (problem,) = check_scenario(f"seed 1\n{line}\n").problems
    column, advice = MISTAKES[line]
    assert (problem.line, problem.column) == (2, column) == engine_view(f"seed 1\n{line}\n")
    assert advice in problem.suggestion


def test_host_and_engine_agree_on_whole_scenarios(engine_view):
    errors = "".join(f"on read do errno {name}\r\n" for name in ERRORS)
    assert len(host_view(errors)) == len(ERRORS) + 1
    assert re.findall(r"NAMED\((E\w+)\)", (SHIM / "base/errors.c").read_text()) == list(ERRORS)
    assert set(re.findall(r'"(\w+)"', (SHIM / "scenarios/names.c").read_text())) == COMMANDS.keys()
    for text in (
        SCENARIO.read_text(),
        "\ufeff" + errors,
        "on read do eof\n" * 257,
        "".join(f"on devctl cmd={name} do errno EIO\n" for name in COMMANDS),
        "#" * 2049,
        "seed 1\nseed 1",
    ):
        assert host_view(text) == engine_view(text)


VALUES = st.sampled_from(
    ["0", "1", "007", "0.5", "1.0", "1.000001", ".5", "0.1234567", "0xFF", "0x", "-1", "٣"]
) | st.sampled_from(["0x1ffffffff", "4294967295", "4294967296", "TCGETS", "DCMD_CHR_TCGETATTR", "TCGET"])
CONDITION = st.builds("{}={}".format, st.sampled_from(CONDITIONS), VALUES | st.just("2") | st.just("1"))
ACTION = st.one_of(
    st.sampled_from(
        ["eof", "corrupt", "errno EIO", "errno ENOSYS", "eof#x", "errno", "hangup", "kill", "restart é"]
    ),
    st.builds("{} {}".format, st.sampled_from(["short", "delay", "corrupt", "freeze x", "kill x"]), VALUES),
    st.builds('replace "{}"'.format, st.text('ab\\"nx0F# é\t', max_size=6)),
)
RULE = st.builds(
    lambda op, conditions, action, tail: f"on {op} {' '.join(conditions)}\tdo {action}{tail}",
    st.sampled_from([*OPERATIONS, "ioctl", "any"]),
    st.lists(CONDITION, max_size=2),
    ACTION,
    st.sampled_from(["", "", " # why", "\r", " x"]),
)


@settings(max_examples=400)
@given(st.lists(RULE | RULE | st.builds("seed {}".format, VALUES) | st.text(max_size=8), max_size=2))
def test_host_and_engine_agree_on_generated_scenarios(engine_view, lines):
    assert host_view("\n".join(lines)) == engine_view("\n".join(lines))


@pytest.mark.parametrize(
    ("first", "second", "dead"),
    [
        ("", "read chance=0", True),
        ("", "read nth=3 every=2", True),
        ("any", "read nth=3", True),
        ("read after=2", "read nth=3", True),
        ("read every=2", "read every=4", True),
        ("read after=3", "read nth=3", False),
        ("read count=1", "read", False),
        ("read pid=4", "read", False),
        ("read", "any", False),
        ("any", "fsync", False),
        ("devctl cmd=TCGETS", "devctl cmd=TCSETS", False),
        ("devctl cmd=TCGETS", "devctl cmd=DCMD_CHR_TCGETATTR", True),
        ("any nth=3", "read nth=3", False),
    ],
)
def test_rules_that_can_never_act(first, second, dead):
    check = check_scenario("\n".join(f"on {each} do errno EIO" for each in (first, second) if each))
    assert [each.severity for each in check.problems] == ["warning"] * dead


@pytest.mark.parametrize(
    "save", [lambda text: text.encode("utf-16"), lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")]
)
def test_files_as_windows_saves_them(tmp_path, opened, save):
    (tmp_path / "s").write_bytes(save(SCENARIO.read_text()))
    (tmp_path / "t").write_bytes(gzip.compress(save(TRACE.read_text())))
    assert read_scenario(tmp_path / "s") == SCENARIO.read_text()
    assert list(read_exchanges(tmp_path / "t")) == list(read_exchanges(TRACE))
    assert opened((tmp_path / "t").read_bytes()).kind == "trace"


def test_an_endless_or_overlong_scenario_is_invalid(tmp_path):
    (tmp_path / "bomb").write_bytes(gzip.compress(b"#\n" * (1 << 20)) * 1024)
    (tmp_path / "wide").write_text("#\n" * 40_000, "utf-32")
    for path in (Path("/dev/zero"), tmp_path / "bomb", tmp_path / "wide"):
        (problem,) = check_scenario(read_scenario(path)).errors
        assert problem.message == "a scenario holds at most 65536 bytes"


async def test_a_piped_trace_is_reported_on_and_open_says_why_it_cannot(project):
    status, out, _ = await run_cli(project, "faults", "report", "/dev/stdin", stdin=TRACE.read_bytes())
    assert (status, out) == (await run_cli(project, "faults", "report", TRACE))[:2]
    status, _, err = await run_cli(project, "open", "-", stdin=TRACE.read_bytes())
    assert status == 1 and "a fault trace in a pipe" in err


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ('"version":1', '"version":3', "upgrade"),
        ('"version":1', '"version":"1"', "its version is not a whole number"),
        ('"n":3', '"n":"3"', "line 4"),
        ('"write"', '"WRITE"', "its op"),
        ('{"op":"stat"', "op", "line 6"),
    ],
)
def test_a_damaged_or_newer_trace_is_refused(tmp_path, old, new, complaint):
    (tmp_path / "t").write_text(TRACE.read_text().replace(old, new))
    with pytest.raises(WorkbenchError, match=complaint):
        report_trace(tmp_path / "t")


def test_a_trace_that_was_cut_off_is_read_and_marked(tmp_path):
    (tmp_path / "t").write_text(TRACE.read_text()[:-50])
    report = report_trace(tmp_path / "t")
    assert (report.requests, report.notes) == (5, ("The trace is incomplete: its last line is incomplete.",))


async def test_lint_report_and_open(project):
    (project / "bad").write_text("on read do eof\non read nth=2 do eof\non raed do eof\n")
    status, out, _ = await run_cli(project, "faults", "lint", "bad")
    assert status == 1 and "bad:2:1: warning: this rule can never act" in out and "bad:3:4: error" in out
    assert (await run_cli(project, "faults", "lint", SCENARIO))[:2] == (0, "7 rules, 0 errors, 0 warnings.\n")
    _, out, _ = await run_cli(project, "faults", "report", TRACE)
    assert 'request 2: read 63 bytes -> "temp=2"\n    line 2: on read nth=1 do short 6' in out
    opened = json.loads((await run_cli(project, "open", TRACE, "--json"))[1])
    assert (opened["kind"], [each["line"] for each in opened["injected"]]) == ("trace", [2, 3])


def test_the_engines_parsers_survive_fuzzing(compiled):
    parts = [*SHIM.glob("base/*.c"), *SHIM.glob("scenarios/*.c"), SHIM / "traces/replay.c"]
    fuzz = compiled("fuzz", need("gcc"), *STRICT, *SANITISED, f"-I{SHIM}", HERE / "programs/fuzz.c", *parts)
    rounds, *valid = map(
        int, subprocess.run([fuzz, SCENARIO, TRACE], check=True, stdout=subprocess.PIPE).stdout.split()
    )
    assert all(rounds / 20 < each < rounds * 0.9 for each in valid), "both outcomes must be well explored"


@pytest.mark.qemu
def test_the_aarch64_build_reads_scenarios_alike(compiled):
    shim = compiled(
        "arm-shim", need("aarch64-linux-gnu-gcc"), "-static", "-std=c11", *STRICT, *shim_sources()
    )
    run = subprocess.run([need("qemu-aarch64"), shim, "lint", SCENARIO], capture_output=True, text=True)
    assert run.stdout.splitlines() == host_view(SCENARIO.read_text())
