import pytest
from hypothesis import given
from hypothesis import strategies as st

from qnx_workbench.debugger import expressions
from qnx_workbench.debugger.mi import quote
from qnx_workbench.model.errors import WorkbenchError
from tests.crashes.making import build, dump, report_on

HARMFUL = [
    'system("touch MARK")',
    "abort()",
    "abort ()",
    "'abort'()",
    "(abort)()",
    "((void (*)(void)) abort)()",
    '$_shell("touch MARK")',
    "($_shell)(job->name)",
    "$_as_string(1) ; shell touch MARK",
    "1\nshell touch MARK",
    '1"\n-interpreter-exec console "shell touch MARK',
    "1\rshell touch MARK",
    "`touch MARK`",
    "shell touch MARK",
    "!touch MARK",
    "dump value MARK job",
    "attempts = 5",
    "attempts++",
    "attempts <<= 1",
    "$pc = 0",
    "$new = 1",
    "samples@100000000",
    "--thread 1",
    "",
]


async def test_values_are_read_in_the_chosen_thread_and_frame(capabilities, crashed):
    binary, core = crashed
    wanted = {
        "job->name[1]": "117 'u'",
        "attempts == 10 && scale >= 2": "1",
        "-samples[2]": "-4",
        "sizeof(struct job)": "32",
        "(long) (job->gain * 2)": "3",
        "samples[1]@2": "{1, 4}",
        "per_thread": "7",
        "$_siginfo.si_signo": "11",
    }
    report = await report_on(capabilities, core, binary, expressions=(*wanted, "absent"))
    assert {value.expression: value.value for value in report.values[:-1]} == wanted
    assert "No symbol" in report.values[-1].error

    main = report.threads[1]
    level = main.frames[-1].level
    other = await report_on(capabilities, core, binary, thread=main.id, frame=level, expressions=("argc",))
    assert (other.selected_frame.function, other.values[0].value, other.values[0].type) == (
        "main",
        "2",
        "int",
    )
    assert other.user_frame == report.user_frame


@pytest.mark.parametrize("choice", [{"thread": "1"}, {"frame": 99}])
async def test_an_absent_thread_or_frame_is_named(capabilities, crashed, choice):
    with pytest.raises(WorkbenchError) as raised:
        await report_on(capabilities, crashed[1], crashed[0], **choice)
    assert raised.value.details["errors"][0]["field"] in choice


async def test_members_can_be_followed(capabilities, workspace):
    binary = build(workspace, "thrower.cpp")
    core = dump(binary)
    [this] = (await report_on(capabilities, core, binary, expressions=("this",), members=True)).values
    assert [(member.name, member.value, member.expandable) for member in this.members] == [
        ("limit", "100", False)
    ]
    [limit] = (await report_on(capabilities, core, binary, expressions=(this.members[0].expression,))).values
    assert limit.value == "100"


@pytest.mark.parametrize("with_filter", [True, False])
async def test_no_expression_has_an_effect(capabilities, crashed, tmp_path, monkeypatch, with_filter):
    """gdb's own settings and the quoting hold even without our filter, but for gdb's $ names."""
    binary, core = crashed
    harmful = [text.replace("MARK", str(tmp_path / "mark")) for text in HARMFUL]
    if not with_filter:
        monkeypatch.setattr(expressions, "refusal", lambda expression: None)
        harmful = [text for text in harmful if "$" not in text]
    before = core.stat().st_mtime_ns, binary.stat().st_mtime_ns
    report = await report_on(capabilities, core, binary, expressions=(*harmful, "attempts"))
    assert [value.expression for value in report.values[:-1] if not value.error] == []
    assert report.values[-1].value == "10"
    assert not (tmp_path / "mark").exists()
    assert (core.stat().st_mtime_ns, binary.stat().st_mtime_ns) == before


@given(st.text(st.characters(exclude_categories=["Cs"])))
def test_quoting_keeps_any_text_in_one_argument(text):
    inside = quote(text)[1:-1]
    assert inside.isprintable() and '"' not in inside
    assert inside.encode().decode("unicode_escape").encode("latin-1").decode() == text
