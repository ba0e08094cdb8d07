"""Files as an earlier release stored them. Never regenerate these: add a folder for a new version."""

import contextlib
import json
import shutil
import sqlite3
from pathlib import Path

import pytest

from qnx_workbench.crashes.kept_cores import KeptCores
from qnx_workbench.debugger.sources import Sources
from qnx_workbench.faults.report import report_trace
from qnx_workbench.host.configuration import load_configuration
from qnx_workbench.logs.archive import Archive
from qnx_workbench.model.state import SessionState
from qnx_workbench.model.streams import OUTPUT
from qnx_workbench.model.wire import to_wire
from qnx_workbench.operations.table import open_workbench
from qnx_workbench.runs import records
from qnx_workbench.session.changes.diffs import Differ
from qnx_workbench.session.changes.store import SourceStore
from qnx_workbench.session.changes.store_file import STORE_NAME
from qnx_workbench.session.clients.replay import ReplayClient
from qnx_workbench.session.journal import codec
from qnx_workbench.session.journal.history import load_history
from qnx_workbench.targets.records import RecordStore
from qnx_workbench.tui.themes import read_theme
from qnx_workbench.workflows.runs.launches import load_launches
from tests.support.waiting import until

STORED = Path(__file__).with_name("version-1")
STORED_SESSION = "/home/dev/.local/state/qnx-workbench/workspaces/f98759293750066d"
CRASHED_RUN, CRASHED_BUILD_ID = "r-5e225f9be4b9", "3f1c9f5d6e3773f573b27057aef782aa95ae096e"


async def test_a_workbench_opens_what_version_1_stored(capabilities, host):
    records, journal = host.locations.targets / ".workbench", host.locations.session / "journal.sqlite"
    for folder, name in ((records, "board.json"), (host.locations.session, "restraints.json")):
        folder.mkdir(parents=True)
        shutil.copy(STORED / name, folder)
    with contextlib.closing(sqlite3.connect(journal)) as database:
        database.executescript((STORED / "journal.sql").read_text())

    async with open_workbench(capabilities) as workbench:
        workbench.gate.allow(["*"])
        live = workbench.timeline.state
        assert (live.policy.paused, live.policy.levels["board"]) == (True, "read")
        assert (live.targets["board"].host, live.targets["board"].os) == ("board.example", "qnx")

    history, past = load_history(journal, 1), SessionState()
    for each in history.events:
        past.apply(each.event)
    assert [(call.tool, call.state) for call in past.calls.values()] == [
        ("deploy_and_run", "ok"),
        ("ask_human", "ok"),
    ]
    ((run_id, crash),) = past.crashes.items()
    assert (crash.report.signal_name, crash.report.user_frame.line) == ("SIGSEGV", 2)
    assert (past.notes[1].text, past.questions[2].answer) == ("try crash.c", "no")
    output = await ReplayClient(journal, history).read(OUTPUT, run_id, 0)
    assert [chunk.text for chunk in output.items] == ["reading\n"]


@pytest.mark.parametrize("name", ["board", "inner", "vm"])
def test_version_1_target_records_open_with_every_field(name, tmp_path):
    """`inner` is behind a jump host, and `vm` is a virtual target with a snapshot."""
    (tmp_path / ".workbench").mkdir()
    stored = Path(shutil.copy(STORED / f"{name}.json", tmp_path / ".workbench"))
    record = RecordStore(tmp_path).load(name)
    assert holds({"version": 1, **to_wire(record)}, json.loads(stored.read_text()))


def test_a_version_1_trace_is_read():
    assert "1 fault" in report_trace(STORED / "trace.jsonl").summary


@pytest.fixture
def stored_state(host):
    """The runs, kept core's record, sources and log archive of version 1, moved to this workspace."""
    shutil.copytree(STORED / "state", host.locations.session)
    for path in host.locations.session.rglob("*.json"):
        path.write_text(path.read_text().replace(STORED_SESSION, str(host.locations.session)))
    return host.locations.session


def holds(whole, part):
    """Whether everything in `part` is in `whole`, which may have gained fields."""
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


def test_version_1_runs_open_with_every_field(stored_state):
    runs = records.load_records(stored_state / "runs")
    assert sorted((run.program, run.outcome) for run in runs) == [
        ("pump", "crashed"),
        ("stuck", "deadlock"),
        ("valve", "stopped"),
    ]
    for run in runs:
        for name, opened in (("run.json", run), ("explanation.json", records.load_explanation(run))):
            if (path := Path(run.directory, name)).exists():
                assert holds({"version": 1, **to_wire(opened)}, json.loads(path.read_text())), path


async def test_a_version_1_run_is_polled(stored_state, agent):
    async def poll():
        result = await agent("run_poll", target="local", run_id=CRASHED_RUN)
        return result if result["ok"] else None

    result = await until(poll)
    assert (result["stdout"], result["crash"]["user_frame"]["line"]) == ("priming\n", 11)
    assert [(each["name"], each["stdout"]) for each in result["services"]] == [("valve", "open\n")]


def test_a_version_1_core_record_opens_with_its_sources(stored_state, host):
    (case,) = KeptCores(stored_state).all()
    assert holds(to_wire(case), {k: v for k, v in _case_file(stored_state).items() if v is not None})
    assert case.summary.startswith("pump died of SIGSEGV in main at pump.c:11")
    lines = Sources(host.workspace, stored_state).around(CRASHED_BUILD_ID, "/home/dev/project/pump.c", 11)
    assert [each.text for each in lines if each.current] == ["    return *rate;"]


def _case_file(state):
    return json.loads((state / "runs" / CRASHED_RUN / "crash/case.json").read_text())


def test_a_version_1_log_archive_opens(stored_state):
    restored = Archive(stored_state / "logs", "local").restore(100)
    began, entry, *others = restored.items
    assert (began.mark, entry.process, entry.code, entry.message) == ("run_began", "pump", 7, "no settings")
    assert [each.mark for each in others] == ["run_ended", "run_began", "run_ended"]


def test_every_event_of_a_version_1_export_is_read_and_written_alike():
    header, *events = map(json.loads, (STORED / "export.jsonl").read_text().splitlines())
    assert (header["format"], header["version"]) == ("qnx-workbench-session", 1)
    assert {"CallChanged", "RunChanged", "CrashDetected"} <= {each["type"] for each in events}
    for each in events:
        assert holds(codec.encode(codec.decode_event(each))["data"], each["data"]), each["number"]


def test_version_1_settings_open(host, workspace):
    configuration = load_configuration(STORED / "config.toml")
    assert (configuration.quota_mb, list(configuration.allow)) == (512, ["vm-*"])
    shutil.copy(STORED / "qnx-workbench.toml", workspace)
    assert load_launches(host.workspace) == {"pump": {"source": "pump.c", "args": ["--rate", "3"]}}
    assert read_theme(STORED / "theme.toml").colours


def test_version_1_kept_sources_open(host, workspace):
    host.locations.session.mkdir(parents=True)
    with contextlib.closing(sqlite3.connect(host.locations.session / STORE_NAME)) as database:
        database.executescript((STORED / "sources.sql").read_text())
        first, second = (number for (number,) in database.execute("SELECT id FROM snapshots ORDER BY id"))
    with contextlib.closing(SourceStore(host.locations.session, host.workspace, 64)) as store:
        (file,) = Differ(store).of_snapshots({"pump.c": first}, {"pump.c": second}).files
        assert (file.path, file.hunks) == ("pump.c", "@@ -1,1 +1,1 @@\n-int rate = 3;\n+int rate = 4;")
        assert store.output_of("r-000000000001") == {"stdout": "priming\n", "stderr": ""}


async def test_a_version_1_last_run_opens(person, host):
    stored = Path(shutil.copy(STORED / "last-run.json", host.locations.session))
    assert holds({"version": 1, **await person("last_run")}, json.loads(stored.read_text()))
