"""Collects the coverage of a program and its services."""

import asyncio
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from qnx_workbench.host.context import Host
from qnx_workbench.host.files import discard_tree
from qnx_workbench.model.builds import BuildResult
from qnx_workbench.model.errors import Problem, WorkbenchError
from qnx_workbench.model.results.runs import RunRecord
from qnx_workbench.model.runs import Coverage
from qnx_workbench.runs.prepared import PreparedRun, as_deploy_failure
from qnx_workbench.runs.staging import Staged
from qnx_workbench.targets.runner.channel import RunnerChannel
from qnx_workbench.workflows.coverage.counts import (
    PREFIX_VARIABLE,
    admit_user,
    counting_environment,
    fetch_counts,
)
from qnx_workbench.workflows.coverage.notes import (
    copy_notes,
    copy_other_notes,
    fetch_notes,
    find_notes,
    list_copies,
    notes_named_by,
)
from qnx_workbench.workflows.coverage.report import Reporter

# In the main program's folder on the host, until the run has been reported on.
_NOTES, _COUNTS = "coverage-notes", "coverage-counts"
LCOV_NAME = "coverage.info"


def keep_notes_of_build(prepared: PreparedRun, build: BuildResult) -> None:
    """Copies the notes of a coverage build. Call this under that build's lock. It blocks."""
    if build.variant == "coverage":
        prepared.counted_builds.append(build)
        prepared.notes.mkdir(parents=True, exist_ok=True)
        copy_notes(find_notes(build), prepared.notes)


def keep_other_notes(prepared: PreparedRun) -> None:
    """Copies the notes of programs and libraries that were built for coverage in another way. This blocks."""
    binaries = (file.copy for kept in prepared.programs.values() for file in kept.binaries)
    copy_other_notes(binaries, prepared.notes)


async def with_counting(staged: Staged, prepared: PreparedRun) -> Staged:
    """Has a program of a coverage run count into a new folder. The run's own folder gets the notes."""
    record, notes = staged.record, Path(staged.record.directory, _NOTES)
    if not prepared.notes.is_dir():
        return staged
    if not record.service_of:
        with as_deploy_failure(Path(record.directory)):
            await asyncio.to_thread(shutil.copytree, prepared.notes, notes)
            for build in filter(lambda build: build.built_on, prepared.counted_builds):
                await fetch_notes(staged.stager.channel, build, notes)
    if _has_own_prefix(record):
        return staged
    if record.run_as:
        await admit_user(staged.stager.channel.target, _remote_counts(record), record.run_as)
    variables = counting_environment(_remote_counts(record)).items()
    return replace(
        staged, fields=(*staged.fields, *(("env", f"{name}={value}") for name, value in variables))
    )


async def collect_coverage(
    host: Host, channel: RunnerChannel | None, records: Sequence[RunRecord]
) -> Coverage | None:
    """Reports on a program, which comes first, and its services. `channel` is None after a lost link."""
    main = records[0]
    notes, counts = Path(main.directory, _NOTES), Path(main.directory, _COUNTS)
    if not notes.is_dir():
        return None
    try:
        if not channel:
            return Coverage(missing=("The end of the run was not seen, so its counts were not fetched.",))
        lost: dict[str, list[Path]] = {}
        for record in records:
            binaries = [Path(file.snapshot) for file in (record.binary, *record.libraries) if file]
            fetched = await fetch_counts(channel, _remote_counts(record), counts / record.run_id)
            has_counters = bool(await asyncio.to_thread(notes_named_by, binaries))
            if has_counters and (why := _why_lost(record, fetched)):
                lost[why] = binaries
        if not (lost or counts.exists()):
            hint = "Check that the project passes the variant's flags to its compiler."
            raise WorkbenchError("build_failed", f"{main.program} was compiled without counters.", hint)
        copies = await asyncio.to_thread(list_copies, notes)
        reporter = Reporter(host, copies, main.os, main.arch, channel.target.release)
        return await reporter.report([counts], Path(main.directory, LCOV_NAME), lost)
    except WorkbenchError as error:
        return Coverage(error=error.problem)
    except OSError as error:
        message = f"Cannot keep the counts in {counts}: {error.strerror}."
        return Coverage(error=Problem("copy_failed", message, "Free some space."))
    finally:
        # A workbench that is ending leaves a background run's notes for the next one.
        if not ((task := asyncio.current_task()) and task.cancelling()):
            await asyncio.to_thread(discard_tree, notes)
        await asyncio.to_thread(discard_tree, counts)


def _remote_counts(record: RunRecord) -> str:
    return f"{record.remote_directory}/counts"


def _has_own_prefix(record: RunRecord) -> bool:
    return any(setting.startswith(f"{PREFIX_VARIABLE}=") for setting in record.env)


def _why_lost(record: RunRecord, fetched: int) -> str | None:
    """Says why some or all of a program's counts are missing. Only exit() writes them."""
    name, result = record.label or record.program, record.result
    if _has_own_prefix(record):
        return f"{name} wrote its counts to the {PREFIX_VARIABLE} of its `env`."
    if result and result.exec_error:
        return f"{name} did not start."
    if result and result.signal_name:
        step = (
            " Have it exit on that signal." if record.service_of and result.signal_name == "SIGTERM" else ""
        )
        return f"{name} was ended by {result.signal_name}, and so wrote no counts.{step}"
    if not fetched:
        return f"{name} wrote no counts, as happens with _exit() or a full disk."
    failed = any(not (failure.exit_code or record.is_caught(failure)) for failure in record.failures)
    if failed or (result and result.left_running):
        return f"A child of {name} crashed or was killed, and so wrote no counts."
    return None
