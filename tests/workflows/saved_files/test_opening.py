import bz2
import gzip
import re

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from qnx_workbench.host import text_files
from qnx_workbench.logs import saved_text
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.streams import LOG, THREADS
from qnx_workbench.session.clients.saved_files import CaptureClient
from qnx_workbench.workflows.saved_files.opening import read_capture
from tests.support.fixtures.userland import log_line
from tests.support.listings import CROSSED_LOCKS, HEADER, SYSTEM, ids, listing
from tests.support.waiting import until

THREAD_TEXT = listing(*SYSTEM, *CROSSED_LOCKS)
MESSAGES = ["primed", "stalled:\n  at 40 rpm", "7  strokes, 21 °C"]
LOG_TEXT = "".join(log_line(1800000000 + at, each, severity=at) for at, each in enumerate(MESSAGES))


def each_line(form):
    return lambda text: "".join(
        form.format(line, number) + "\n" for number, line in enumerate(text.splitlines(), 1)
    )


WAYS = {
    "plain": lambda text: text,
    "no last newline": str.rstrip,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr cr lf": lambda text: text.replace("\n", "\r\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-32": lambda text: f"\ufeff{text}".encode("utf-32-be"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "bzip2 of utf-16": lambda text: bz2.compress(text.encode("utf-16")),
    "indented": each_line("    {}"),
    "indented by a tab": each_line("\t{}"),
    "quoted": each_line("> > {}"),
    "grep -n": each_line("{1}:{0}"),
    "grep -H": each_line("rig/out.txt:{0}"),
    "cat -n": each_line("{1:6}\t{0}"),
    "serial clock": each_line("[2027-01-15 08:00:{1:02}.120] {0}"),
    "coloured": lambda text: re.sub("(mixer|pump)", "\x1b[01;31m\x1b[K\\1\x1b[m\x1b[K", text),
    "no-break spaces": lambda text: text.replace(" ", "\xa0"),
    "prompts": lambda text: f"login: root\nqnxuser@rig:~$ cmd | more\n{text}# uptime\n 3 days\n# ",
    "serial noise": lambda text: b"\xfe\x00\x80U-Boot\r\n# x\x08y\r\n" + text.encode() + b"\0# ",
    "markdown": lambda text: f"It hangs again:\n\n```\n{text}```\n\nAny idea?\n",
    "chat": lambda text: f"```{text.rstrip()}```",
    "tracker": lambda text: f"{{code:none}}{text.rstrip()}{{code}}\r\n",
    "mail": lambda text: f"Hello,\n\n{text}\nThanks for looking.\n",
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("header", [True, False], ids=["header", "no header"])
def test_threads_however_they_were_saved(opened, way, header):
    capture = opened(WAYS[way](THREAD_TEXT if header else THREAD_TEXT.partition("\n")[2]))
    assert capture.kind == "pidin"
    assert capture.sample.threads == opened(THREAD_TEXT, "plain").sample.threads
    assert [ids(each.threads) for each in capture.diagnosis.findings] == [[(41007, 2), (41007, 3)]]
    assert capture.diagnosis.unseen == ()


@pytest.mark.parametrize("way", WAYS)
def test_a_log_however_it_was_saved(opened, way):
    capture = opened(WAYS[way](LOG_TEXT))
    assert capture.kind == "slog2"
    assert [(each.severity, each.pid, each.message) for each in capture.log] == [
        (at, 4107, message) for at, message in enumerate(MESSAGES)
    ]


def test_squeezed_blanks_and_tabs(opened):
    for blank in " \t":
        assert len(opened(re.sub(" +", blank, THREAD_TEXT)).sample.threads) == 8
        entry = next(iter(opened(re.sub(" +", blank, LOG_TEXT)).log))
        assert (entry.thread, entry.severity, entry.message) == (1, 0, "primed")


def test_a_message_that_begins_with_a_number_is_no_column(opened):
    lines = [
        f"Mar 03 10:00:0{at}.000      pump.4107        main      0  {text}\n"
        for at, text in enumerate(["5  a", "b"])
    ]
    capture = opened("".join(lines))
    assert [(each.severity, each.message) for each in capture.log] == [(None, "5  a"), (None, "b")]
    assert next(iter(capture.log)).time_iso == "XXXX-03-03T10:00:00.000"
    assert "no year" in capture.note


@pytest.mark.parametrize("between", ["", "# sleep 1; pidin\n"])
@pytest.mark.parametrize("text", [THREAD_TEXT, THREAD_TEXT.partition("\n")[2]], ids=["header", "no header"])
def test_three_snapshots_confirm(opened, text, between):
    capture = opened(between.join([text] * 3))
    assert (capture.snapshots, len(capture.sample.threads)) == (3, 8)
    assert [each.certainty for each in capture.diagnosis.findings] == ["confirmed"]


def test_a_deadlock_that_the_last_snapshot_lacks_is_over(opened):
    assert opened(THREAD_TEXT + listing(*SYSTEM)).diagnosis.findings == ()


def test_a_session_of_several_commands_makes_one_picture(opened):
    capture = opened(
        f"# pidin\n{THREAD_TEXT}# pidin -p ksh\n{listing('20483 1 proc/boot/ksh 10r SIGSUSPEND')}"
        f"# pidin arg\n     pid Arguments\n   41007 mixer --fast\n# slog2info -f -s -t\n{LOG_TEXT}# "
    )
    assert [each.certainty for each in capture.diagnosis.findings] == ["possible"]
    assert [each.state for each in capture.sample.threads if each.pid == 20483] == ["SIGSUSPEND"]
    assert capture.sample.processes[-1].args == "mixer --fast"
    assert [each.message for each in capture.log] == MESSAGES


def test_an_excerpt_and_a_garbled_row_are_owned_up_to(opened):
    unseen = opened(listing(*CROSSED_LOCKS) + "   41007   4 opt/pl~~~\n").diagnosis.unseen
    assert "excerpt" in unseen[0]
    assert unseen[1] == "1 line began like rows but could not be read: 5."


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("Shopping: 2 3 eggs", "no line of it"),
        (bytes(range(32)) * 20, "not text"),
        (b"\x89PNG\r\n", "a picture"),
        (gzip.compress(b"\x89PNG\r\n"), "a picture"),
        (gzip.compress(THREAD_TEXT.encode())[:60], "cut short"),
        ("  77|axle  |bin/axle|axle -v\n", "no header"),
        ("  7  1 bin/axle 10r REPLY    7\n  7  2 bin/axle 10r CONDVAR   0\n", "not Blocked"),
        (f"{HEADER}\n 7 1 ~~~\n", "do not fit the header"),
        ("Mar 03 10:00:00.000 pump.41 main 1 3 up\n", "squeezed"),
        ("Mar 03 10:00:00.000      gateway    dhcp    12  lease renewed\n", "no line of it"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 25 else "",
)
def test_anything_else_is_refused_with_the_cause(opened, content, cause):
    with pytest.raises(WorkbenchError, match=cause) as refusal:
        opened(content)
    assert refusal.value.code == "unrecognised_file" and refusal.value.hint


@pytest.mark.parametrize("encoding", ["UTF-16LE", "UTF-16BE"])
def test_utf_16_with_no_mark_is_refused_with_the_command_that_converts_it(opened, encoding):
    with pytest.raises(WorkbenchError, match="UTF-16 with no byte-order mark") as refusal:
        opened(LOG_TEXT.encode(encoding))
    assert f"iconv -f {encoding} -t UTF-8" in refusal.value.hint


def test_files_past_the_limits_are_refused(opened, tmp_path, monkeypatch):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(saved_text.MAX_FILE_BYTES + 1)
    with pytest.raises(WorkbenchError, match="limit is 1024 MiB"):
        read_capture(tmp_path / "huge")
    with (tmp_path / "huge").open("w") as file:
        file.write(THREAD_TEXT * 400)
        file.truncate(33 << 20)
    with pytest.raises(WorkbenchError, match="limit is 32 MiB"):
        read_capture(tmp_path / "huge")
    monkeypatch.setattr(text_files, "MAX_UNPACKED_BYTES", 1 << 20)
    with pytest.raises(WorkbenchError, match="once unpacked"):
        opened(gzip.compress(LOG_TEXT.encode() * 10_000))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from([THREAD_TEXT, LOG_TEXT, ""]),
    st.integers(0, 700),
    st.integers(0, 40),
    st.binary(max_size=12),
)
def test_a_damaged_file_opens_or_is_refused(opened, text, at, removed, added):
    try:
        capture = opened(text.encode()[:at] + added + text.encode()[at + removed :])
    except WorkbenchError as error:
        assert error.code == "unrecognised_file"
    else:
        assert capture.sample or list(capture.log)


async def test_the_screen_reads_a_long_log_at_any_cursor(opened, capabilities):
    messages = [f"stroke {number}" + "\n  and more" * (number % 7) for number in range(6000)]
    log = opened("".join(log_line(9, each) for each in messages), "long.log")
    client = CaptureClient(
        capabilities.host, capabilities.core_reader.reopen, [log, opened(THREAD_TEXT, "pidin.txt")]
    )
    await client.connect()

    async def length():
        return (await client.read(LOG, "long.log", 0, wait_s=0, limit=1)).end

    async def is_indexed():
        return await length() == 6000

    assert 0 < await length() < 6000
    client.first_screen_painted()
    await until(is_indexed)
    for cursor in (0, 441, 5990):
        batch = await client.read(LOG, "long.log", cursor, limit=2000)
        assert [each.message for each in batch.items] == messages[cursor : cursor + 2000]
    (view,) = (await client.read(THREADS, "pidin.txt", 0)).items
    assert view.findings[0].kind == "deadlock"
    assert (await client.call("process_stop", {"target": "pidin.txt"}))["error"]["code"] == "unsupported"
