from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from qnx_workbench.platforms.slog2.parsing import LIVE, NUMBERS, Layout, to_entry
from qnx_workbench.platforms.slog2.rings import LogDump, find_news
from tests.support.fixtures.userland import log_line


def parse(text, layout=LIVE):
    return [to_entry(each) for each in layout.split(text.split("\n"))]


class Reader:
    def __init__(self):
        self.position = {}

    async def __call__(self, *lines, link="first", clock=0):
        dump = LogDump("".join(lines).encode(), LIVE, link, target_time=0, clock_offset=clock)
        news = await find_news(dump, self.position)
        self.position = news.position
        return [each.mark for each in news.marks] + [each.message for each in news.entries]


def test_every_field():
    (entry,) = parse(
        "1800000000.042    gate.keeper.5120..2     door*   3     77  2  12  left\n 4.5 volts at 3 pins\n"
    )
    assert (entry.time, entry.time_iso) == (1800000000.042, "2027-01-15T08:00:00.042Z")
    assert (entry.process, entry.pid, entry.buffer_set) == ("gate.keeper", 5120, "gate.keeper.5120..2")
    assert (entry.buffer, entry.thread, entry.code, entry.severity_name) == ("door", 3, 77, "error")
    assert entry.message == "12  left\n 4.5 volts at 3 pins"


def test_odd_names_and_empty_messages():
    entries = parse(
        "7.001  console  out  1  0  5\n7.002  my app.44  rx log*  1  0  5  a\n7.003  b.9  12  1  0  5  c"
    )
    assert [(each.process, each.pid, each.buffer, each.message) for each in entries] == [
        ("console", None, "out", ""),
        ("my app", 44, "rx log", "a"),
        ("b", 9, "12", "c"),
    ]


async def test_equal_entries_count_separately_and_the_star_does_not_count():
    read, tick = Reader(), log_line(9, "tick")
    assert await read(log_line(8, "up").replace("main ", "main*"), tick) == ["up", "tick"]
    assert await read(tick.replace("main ", "main*"), tick, tick) == ["tick", "tick"]
    assert await read(tick, tick, tick) == []


async def test_a_clock_that_steps_back_loses_nothing():
    read = Reader()
    await read(log_line(5000, "before"))
    assert await read(log_line(3, "after"), log_line(5000, "before"), clock=-4997) == ["after"]


async def test_an_overwritten_buffer_is_a_gap_and_a_deleted_one_is_not():
    read, other = Reader(), log_line(1, "other", process="fan.9")
    await read(other, log_line(2, "a"), log_line(3, "b"))
    assert await read(log_line(3, "b"), log_line(4, "c")) == ["c"]
    assert await read(other, log_line(8, "y"), log_line(9, "z")) == ["gap", "y", "z"]


async def test_a_reboot_that_logs_the_same_lines_again():
    read, boot = Reader(), log_line(1, "booting")
    await read(boot, log_line(400, "last words"))
    assert await read(boot, log_line(400, "last words"), log_line(401, "login"), link="second") == ["login"]
    assert await read(boot, link="third", clock=-400) == ["restart", "booting"]


@given(st.lists(st.tuples(st.integers(0, 9), st.lists(st.integers(0, 3), max_size=6)), max_size=8))
async def test_a_ring_is_read_once_with_every_loss_marked(steps):
    read, written, kept = Reader(), [log_line(0, "0")], []
    kept += await read(*written)
    for second, burst in steps:
        written += [log_line(second + step, len(written) + at) for at, step in enumerate(burst)]
        kept += await read(*written[-4:])
    numbers = [int(each) for each in kept if each != "gap"]
    assert numbers == sorted(set(numbers)) and numbers[-1] == len(written) - 1
    assert all("gap" in pair or int(pair[1]) == int(pair[0]) + 1 for pair in pairwise(kept))


WORDS = [
    "9999999999.999",
    "1.000",
    "Feb 31 99:99:99.000",
    "a.1",
    "a.٣",
    "b*",
    "0",
    "7",
    "SLOG2_X",
    " ",
    "\n",
    "\n",
]


@given(st.lists(st.sampled_from(WORDS) | st.text(max_size=3), max_size=40).map(" ".join), st.booleans())
def test_no_text_makes_the_parser_raise_or_miscount(text, squeezed):
    layout = Layout(*NUMBERS, squeezed=squeezed)
    assert len(parse(text, layout)) == layout.count(text.split("\n"))
