"""`qnx-workbench faults`: check scenarios, explain traces, and sweep for unhandled faults."""

import os
import shlex
import sys
from pathlib import Path
from typing import Any

import click

from qnx_workbench.cli.calling import call_once
from qnx_workbench.cli.commands.run import name_program, variant_option
from qnx_workbench.cli.common import echo, finish, finish_as, json_option, workspace_and_json, workspace_root
from qnx_workbench.faults.report import report_trace
from qnx_workbench.faults.scenario import check_scenario, read_scenario
from qnx_workbench.faults.sweeps.accepted import with_lines
from qnx_workbench.faults.sweeps.junit import as_junit
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.faults import ShimPath
from qnx_workbench.model.results.sweeps import FAILURES, SweepResult
from qnx_workbench.model.targets import LOCAL
from qnx_workbench.model.text import counted
from qnx_workbench.model.wire import Json, from_wire, to_wire

MAX_REPORTED = 100_000
_target_option = click.option("-t", "--target", default=LOCAL, show_default=True, help="Which target.")


@click.group()
def command() -> None:
    """Make devices fail, and find the faults that go unhandled."""


@command.command()
@click.argument("file", type=click.Path(path_type=Path))
@json_option
def lint(file: Path) -> None:
    """Check a scenario. Exits with 1 on an error; rules that can never act are warnings."""
    text = read_scenario(file)
    check, lines = check_scenario(text), text.split("\n")

    rows = []
    for problem in check.problems:
        rows.append(f"{file}:{problem.line}:{problem.column}: {problem.severity}: {problem.message}")
        if len(line := lines[problem.line - 1].replace("\t", " ")) <= 200:
            rows += [f"    {line}", f"    {' ' * (problem.column - 1)}^"]
        rows.append(f"    {problem.suggestion}")
    errors, warnings = len(check.errors), len(check.problems) - len(check.errors)
    totals = (counted(len(check.rules), "rule"), counted(errors, "error"), counted(warnings, "warning"))
    result = {"ok": not check.errors, "rules": len(check.rules), "problems": to_wire(check.problems)}
    finish(result, "\n".join([*rows, f"{', '.join(totals)}."]))


@command.command()
@click.argument("trace", type=click.Path(path_type=Path))
@json_option
def report(trace: Path) -> None:
    """List a trace's faults, each with its scenario line."""
    found = report_trace(trace, MAX_REPORTED)
    rows = [found.summary]
    for fault in found.injected:
        asked = f"{fault.op} {fault.request}".strip()
        rows += [f"request {fault.number}: {asked} -> {fault.answer}", f"    line {fault.line}: {fault.rule}"]
    if left_out := found.injected_count - len(found.injected):
        rows.append(f"… and {left_out} more.")
    rows += [f"departure: {departure}" for departure in found.departures or ()]
    rows += [f"note: {note}" for note in found.notes or ()]
    finish({"ok": True} | to_wire(found), "\n".join(rows))


@command.command()
@click.argument("source")
@click.argument("args", nargs=-1)
@click.option(
    "--path",
    required=True,
    multiple=True,
    metavar="DEVICE",
    help="Its path on the target. Repeatable.",
)
@_target_option
@click.option("--program", help="Which of a project's executables.")
@variant_option
@click.option(
    "--service",
    multiple=True,
    metavar="'PROGRAM ARG...'",
    help="Start this for each run, and wait until DEVICE exists. Repeatable; the last is the driver.",
)
@click.option("--budget", "budget_s", type=float, metavar="SECONDS", help="How long to try. Default: 120.")
@click.option(
    "--hang-after", "hang_after_s", type=float, metavar="SECONDS", help="When a run counts as hung."
)
@click.option("--stop-after", type=int, metavar="N", help="End each run after N requests, if it never ends.")
@click.option("--real-writes", is_flag=True, help="Let altered and cut-off writes reach the real driver.")
@click.option("--scenario", metavar="RULE", help="Make only this trial.")
@click.option(
    "--accepted", type=click.Path(dir_okay=False, path_type=Path), help="A file of bugs that are known."
)
@click.option("--accept", is_flag=True, help="Add the bugs that are found to that file.")
@click.option("--junit", type=click.Path(dir_okay=False, path_type=Path), help="Also write JUnit XML here.")
@workspace_and_json
def sweep(
    source: str, junit: Path | None, accepted: Path | None, accept: bool, variant: str | None, **options: Any
) -> None:
    """Find the faults that a program does not handle.

    Tries each fault at each distinct request that it makes to a device. SOURCE is as for `run`.
    Exits with 1 if it finds a bug that is not accepted, or could judge no trial.
    """
    root, paths = Path(workspace_root()), list(options["path"])
    if accept and not accepted:
        raise click.UsageError("--accept needs the file to add to: give --accepted FILE.")
    for file, option in ((junit, "--junit"), (accepted if accept else None, "--accepted")):
        if file and not os.access(file.parent, os.W_OK):
            raise click.BadParameter(f"cannot write in {file.parent}", param_hint=option)
    services = [_read_service(root, text) for text in options.pop("service")]
    if services:
        services[-1]["ready"] = {"path": paths[0]}
    given = options | {
        "args": list(options["args"]),
        "services": services,
        "path": paths if paths[1:] else paths[0],
    }
    given["build"] = {"variant": variant} if variant else None
    given["accepted"] = os.path.abspath(accepted) if accepted and (accepted.exists() or not accept) else None
    given = {name: value for name, value in given.items() if value is not False and value not in (None, [])}
    result = call_once("fault_sweep", name_program(root, source) | given)
    swept = from_wire(SweepResult, result)
    text = _render_sweep(swept)
    try:
        if junit:
            junit.write_bytes(as_junit(swept, f"faults of {', '.join(paths)}"))
        if accept and accepted:
            accepted.write_bytes(with_lines(accepted, [trial.accept or "" for trial in swept.failures]))
            text += f"\n{accepted} now accepts {counted(len(swept.failures), 'more bug')}."
    except OSError as error:
        echo(text, err=True)
        message = f"Cannot write {error.filename}: {error.strerror}."
        raise WorkbenchError("copy_failed", message, "Choose another file.") from error
    finish(result, text)
    has_judged = swept.failures or swept.accepted or swept.handled or swept.survived
    sys.exit(1 if (swept.failures and not accept) or not has_judged else 0)


def _read_service(root: Path, text: str) -> Json:
    try:
        name, *args = shlex.split(text)
    except ValueError as error:
        raise click.BadParameter(f"{text!r} is not a command", param_hint="--service") from error
    is_a_file = bool(set(name) & set("./"))
    return (name_program(root, name) if is_a_file else {"program": name}) | {"args": args}


def _render_sweep(swept: SweepResult) -> str:
    rows = []
    for trial in swept.failures:
        where = f"  # {trial.path}" if trial.path else ""
        rows += [f"{FAILURES[trial.verdict]}  {trial.scenario}{where}", f"    {trial.summary}"]
        rows += [f"      {frame}" for frame in trial.stack or ()]
        rows.append(f"    Met in {counted(trial.trials or 1, 'trial')}. Its run is {trial.run_id}.")
    rows += [
        f"accepted  {line}" for trial in swept.accepted or () for line in (trial.accept or "").split("\n")
    ]
    rows += [f"service  {service.scenario}: {service.verdict}" for service in swept.services or ()]
    return "\n".join([*rows, *(f"note: {note}" for note in swept.notes or ()), swept.summary])


@command.command()
@_target_option
@workspace_and_json
def shim(target: str) -> None:
    """Put the shim on a target, for use by hand. Prints its path there."""
    finish_as(ShimPath, lambda shim: shim.path, call_once("shim_path", {"target": target}))
