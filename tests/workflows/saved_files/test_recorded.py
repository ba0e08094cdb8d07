"""Output recorded on real QNX systems."""

import contextlib
import re

import pytest

from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.platforms.qnx.pidin.columns import Columns
from qnx_workbench.workflows.saved_files.opening import read_capture
from tests.support.listings import ids
from tests.support.needs import recorded

FINDINGS = {
    "qnx8-mutex-abba.txt": ("deadlock", [(204820, 2), (204820, 3)], [(204820, 1)]),
    "qnx8-qemu-send-deadlock.txt": ("deadlock", [(180241, 1), (180242, 1)], []),
    "qnx8-p-two-processes.txt": ("deadlock", [(180241, 1), (180242, 1)], []),
    "qnx8-qemu-send-reply-cycle.txt": ("deadlock", [(638996, 1), (638997, 1)], [(679958, 1)]),
    "qnx8-mutex-inversion.txt": (
        "priority_inversion",
        [(204820, 4), (204820, 2), (204820, 3)],
        [(204820, 1)],
    ),
    "qnx8-priority-starvation.txt": ("priority_inversion", [(204822, 1), (204820, 1), (204821, 1)], []),
}
NOT_LISTINGS = {"qnx8-bad-shorthand.txt": "error message", "qnx8-pipe-separated.txt": "no header"}
OTHER_PROGRAMS = {
    "sloginfo": "sloginfo",
    "top-hogs": "top or hogs",
    "traceprinter": "traceprinter",
    "use": "use -i",
    "gdb": "gdb",
}


def captures(pattern):
    paths = [each for each in sorted(recorded().glob(pattern)) if each.name not in NOT_LISTINGS]
    assert paths
    for path in paths:
        with contextlib.closing(read_capture(path)) as capture:
            yield path, capture


def test_pidin_loses_no_row_and_yields_exactly_the_known_findings():
    found = {}
    for path, capture in captures("pidin*/*"):
        if path.parent.name == "pidin-info":
            continue
        rows = re.findall(r"^ *(?:\d+ |\S+ +\d+-\d+ )", path.read_text(), re.M)
        assert len(capture.sample.threads or capture.sample.processes) == len(rows), path
        assert not [each for each in capture.diagnosis.unseen if "could not be read" in each], path
        for each in capture.diagnosis.findings:
            assert path.name not in found
            found[path.name] = (each.kind, ids(each.threads), ids(each.waiting))
    assert found == FINDINGS


def test_pidin_keeps_each_rows_own_words():
    for path, capture in captures("pidin/*"):
        rows = [line.split(None, 5) for line in path.read_text().splitlines() if "STATE" not in line]
        letters = {"FIFO": "f", "RR": "r"}
        assert [
            (f"{each.priority}{letters.get(each.policy, each.policy)}", each.state, each.blocked_on or "")
            for each in capture.sample.threads
        ] == [(row[3], row[4], "".join(row[5:]).strip()) for row in rows], path


def test_descriptors_and_separated_columns():
    ((_, capture),) = captures("pidin-other/qnx8-fds.txt")
    assert [each.fd for each in capture.sample.processes[0].descriptors] == [0, 1, 2, 4, 5, 0, 1]
    columns = Columns(("pid", "name", "name", "Arguments"), "|")
    rows = map(columns.split, recorded("pidin-format/qnx8-pipe-separated.txt").read_text().splitlines())
    assert [row["Arguments"] for row in rows] == ["/tmp/sleeplink 300", "sleep 300"]


def test_system_facts():
    for path, capture in captures("pidin-info/*"):
        assert capture.facts.cpu_count == path.read_text().count("Processor"), path
        assert 1 << 29 < capture.facts.free_bytes < capture.facts.total_bytes, path
    for path, capture in captures("uname/*"):
        words = path.read_text().split()
        assert (capture.facts.release, capture.facts.board, capture.facts.machine) == (words[2], *words[4:])


def test_slog2info_loses_no_entry():
    for path, capture in captures("slog2info/*"):
        for line, entry in zip(path.read_text().splitlines(), capture.log, strict=True):
            heading = line.rstrip().removesuffix(entry.message).replace("*", " ").split()
            severity = f"SLOG2_{entry.severity_name}".upper() if "SLOG2_" in line else entry.severity
            fields = (entry.buffer_set, entry.buffer or None, entry.thread, entry.code, severity)
            expected = [str(each) for each in fields if each is not None]
            assert heading[1 if line[0].isdigit() else 3 :] == expected, line
            assert (entry.severity is None) == ("default" in path.name)
            assert (entry.thread is None) != line[0].isdigit()


def test_other_output_is_named_and_not_misread():
    causes = [
        (path, cause) for folder, cause in OTHER_PROGRAMS.items() for path in recorded(folder).iterdir()
    ]
    causes += [(next(recorded().glob(f"*/{name}")), cause) for name, cause in NOT_LISTINGS.items()]
    causes += [(path, "no line of it") for path in recorded("boot").iterdir()]
    for path, cause in causes:
        with pytest.raises(WorkbenchError, match=f": .*{cause}"):
            read_capture(path)
