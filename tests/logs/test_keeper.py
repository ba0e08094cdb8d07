import asyncio
import json
import time

import pytest

from qnx_workbench.host.streams import Streams
from qnx_workbench.logs import archive
from qnx_workbench.logs.keeper import LogKeeper
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.logs import LogEntry, LogMark
from qnx_workbench.platforms.protocol import LogReading
from qnx_workbench.platforms.slog2.parsing import LIVE, to_entry
from tests.support.fixtures.userland import log_line


class Source:
    """A target's log, whose position is a count."""

    def __init__(self, *messages):
        self.entries = []
        self.write(*messages, ago=60)

    def write(self, *messages, ago=0):
        self.entries += map(to_entry, LIVE.split(log_line(time.time() - ago, each)[:-1] for each in messages))

    async def read_log(self, after=None):
        entries = tuple(self.entries[after["count"] if after else 0 :])
        return LogReading(entries=entries, target_time=time.time(), position={"count": len(self.entries)})


def told(keeper):
    return [each.message if isinstance(each, LogEntry) else each.mark for each in keeper.stream.read().items]


async def restarted(host, keeper):
    await keeper.aclose()
    host.streams = Streams()
    return LogKeeper(host, "rig")


async def test_the_mark_of_a_last_run_is_kept_for_the_next_workbench(host):
    keeper = LogKeeper(host, "rig")
    await keeper.read(Source("old"))
    keeper.mark(LogMark(mark="run_ended", text="pump"))
    keeper = await restarted(host, keeper)
    await keeper.restore()
    assert told(keeper) == ["old", "run_ended"]


async def test_marks_stand_where_the_run_began_and_ended(host):
    keeper, source = LogKeeper(host, "rig"), Source("old")
    keeper.mark(LogMark(mark="run_began", text="pump"))
    source.write("during")
    keeper.mark(LogMark(mark="run_ended", text="pump"))
    await keeper.read(source)
    await keeper.aclose()
    assert told(keeper) == ["old", "run_began", "during", "run_ended"]


async def test_the_log_outlasts_the_workbench_with_its_cursors(host, monkeypatch):
    monkeypatch.setattr(archive, "SEGMENT_BYTES", 1)
    monkeypatch.setattr(archive, "MAX_SEGMENTS", 2)
    keeper, source = LogKeeper(host, "rig"), Source()
    for message in "abcd":
        source.write(message)
        await keeper.read(source)
        keeper = await restarted(host, keeper)
    await keeper.read(source)
    assert (told(keeper), keeper.stream.end) == (["c", "d"], 4)
    assert keeper.stream.read().items == source.entries[2:]
    assert {each.stat().st_mode & 0o777 for each in (host.locations.session / "logs").iterdir()} == {0o600}


async def test_a_kill_between_a_batch_and_its_position_repeats_nothing(host):
    keeper, source = LogKeeper(host, "rig"), Source("a")
    await keeper.read(source)
    keeper = await restarted(host, keeper)
    source.write("b")
    with (host.locations.session / "logs/rig.000000.jsonl").open("ab") as file:
        file.write(archive.encode(source.entries[1:], 1) + b'{"version": 1, "fir')
    await keeper.read(source)
    keeper = await restarted(host, keeper)
    await keeper.restore()
    assert told(keeper) == ["a", "b"]


async def test_a_cancelled_reading_loses_and_repeats_nothing(host):
    keeper, source = LogKeeper(host, "rig"), Source(*range(3500))
    reading = asyncio.create_task(keeper.read(source))
    await keeper.stream.follow(0, 30)
    reading.cancel()
    await keeper.read(source)
    await keeper.aclose()
    assert told(keeper) == [str(each) for each in range(3500)]


async def test_a_disk_that_fails_leaves_the_live_log_whole_and_a_gap_on_disk(host):
    host.locations.session.mkdir(parents=True)
    (obstacle := host.locations.session / "logs").touch()
    keeper, source = LogKeeper(host, "rig"), Source("a")
    await keeper.read(source)
    await keeper.aclose()
    obstacle.unlink()
    source.write("b")
    await keeper.read(source)
    assert told(keeper) == ["a", "b"]
    keeper = await restarted(host, keeper)
    await keeper.restore()
    assert told(keeper) == ["gap", "b"]


async def test_a_newer_format_is_refused_untouched(host):
    (host.locations.session / "logs").mkdir(parents=True)
    (path := host.locations.session / "logs/rig.000000.jsonl").write_text(
        text := json.dumps({"version": 2}) + "\nx"
    )
    with pytest.raises(WorkbenchError, match="newer release"):
        await LogKeeper(host, "rig").read(Source("a"))
    assert path.read_text() == text
