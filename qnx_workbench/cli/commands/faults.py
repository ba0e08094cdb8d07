"""`qnx-workbench faults`: check scenarios, explain traces, and sweep for unhandled faults."""

import asyncio
import os
import shlex
import sys
from pathlib import Path
from typing import Any

import click

from qnx_workbench.cli.commands.run import name_program
from qnx_workbench.cli.common import (
    as_person,
    call_showing_progress,
    echo,
    finish,
    json_option,
    workspace_option,
)
from qnx_workbench.faults.junit import as_junit
from qnx_workbench.faults.report import report_trace
from qnx_workbench.faults.scenario import check_scenario, read_scenario
from qnx_workbench.host.sockets import choose_workspace
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.faults import SweepResult
from qnx_workbench.model.targets import LOCAL
from qnx_workbench.model.text import counted
from qnx_workbench.model.wire import Json, from_wire, to_wire

MAX_REPORTED = 100_000
_HEADINGS = {
    "crashed": "CRASHED",
    "hung": "HUNG",
    "exit_changed": "EXIT STATUS CHANGED",
    "output_changed": "OUTPUT CHANGED",
}
_target_option = click.option("-t", "--target", default=LOCAL, show_default=True, help="Which target.")


@click.group()
def command() -> None:
    """Make devices fail, and find the faults that go unhandled."""


@command.command()
@click.argument("file", type=click.Path(path_type=Path))
@json_option
def lint(file: Path, as_json: bool) -> None:
    """Check a scenario. Exits with 1 on an error; rules that can never act are warnings."""
    text = read_scenario(file)
    check, lines = check_scenario(text), text.split("\n")

    def render(_: Json) -> str:
        rows = []
        for each in check.problems:
            rows.append(f"{file}:{each.line}:{each.column}: {each.severity}: {each.message}")
            if len(line := lines[each.line - 1].replace("\t", " ")) <= 200:
                rows += [f"    {line}", f"    {' ' * (each.column - 1)}^"]
            rows.append(f"    {each.suggestion}")
        errors, warnings = len(check.errors), len(check.problems) - len(check.errors)
        totals = (counted(len(check.rules), "rule"), counted(errors, "error"), counted(warnings, "warning"))
        return "\n".join([*rows, f"{', '.join(totals)}."])

    result = {"ok": not check.errors, "rules": len(check.rules), "problems": to_wire(check.problems)}
    finish(result, as_json, render)


@command.command()
@click.argument("trace", type=click.Path(path_type=Path))
@json_option
def report(trace: Path, as_json: bool) -> None:
    """List a trace's faults, each with its scenario line."""
    finish({"ok": True} | to_wire(report_trace(trace, MAX_REPORTED)), as_json, _render_report)


def _render_report(result: Json) -> str:
    rows = [result["summary"]]
    for fault in result["injected"]:
        asked = f"{fault['op']} {fault['request']}".strip()
        rows.append(f"request {fault['number']}: {asked} -> {fault['answer']}")
        rows.append(f"    line {fault['line']}: {fault['rule']}")
    if left_out := result["injected_count"] - len(result["injected"]):
        rows.append(f"… and {left_out} more.")
    rows += [f"departure: {each}" for each in result.get("departures", ())]
    return "\n".join([*rows, *(f"note: {each}" for each in result.get("notes", ()))])


@command.command()
@click.argument("source")
@click.argument("args", nargs=-1)
@click.option("--path", required=True, metavar="DEVICE", help="The device's path on the target.")
@_target_option
@click.option("--program", help="Which of a project's executables.")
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
@click.option("--junit", type=click.Path(dir_okay=False, path_type=Path), help="Also write JUnit XML here.")
@workspace_option
@json_option
def sweep(source: str, workspace: str | None, as_json: bool, junit: Path | None, **options: Any) -> None:
    """Find the faults that a program does not handle.

    Tries each fault at each distinct request that it makes to a device. SOURCE is as for `run`.
    Exits with 1 if any fault was not survived, or none was tried.
    """
    root = Path(choose_workspace(workspace))
    if junit and not os.access(junit.parent, os.W_OK):
        raise click.BadParameter(f"cannot write in {junit.parent}", param_hint="--junit")
    services = [_read_service(root, each) for each in options.pop("service")]
    if services:
        services[-1]["ready"] = {"path": options["path"]}
    given = options | {"args": list(options["args"]), "services": services}
    arguments = name_program(root, source) | {
        key: value for key, value in given.items() if value not in (None, [])
    }
    result = asyncio.run(_call(root, "fault_sweep", arguments))
    if junit and result["ok"]:
        try:
            junit.write_bytes(as_junit(from_wire(SweepResult, result), f"faults of {options['path']}"))
        except OSError as error:
            echo(_render_sweep(result), err=True)
            message = f"Cannot write {junit}: {error.strerror}."
            raise WorkbenchError("copy_failed", message, "Choose another file.") from error
    finish(result, as_json, _render_sweep)
    sys.exit(1 if result["failures"] or not result["survived"] else 0)


def _read_service(root: Path, text: str) -> Json:
    try:
        name, *args = shlex.split(text)
    except ValueError as error:
        raise click.BadParameter(f"{text!r} is not a command", param_hint="--service") from error
    is_a_file = bool(set(name) & set("./"))
    return (name_program(root, name) if is_a_file else {"program": name}) | {"args": args}


def _render_sweep(result: Json) -> str:
    rows = []
    for trial in result["failures"]:
        rows += [f"{_HEADINGS[trial['verdict']]}  {trial['scenario']}", f"    {trial['summary']}"]
        rows += [f"      {frame}" for frame in trial.get("stack", ())]
    return "\n".join([*rows, *(f"note: {each}" for each in result.get("notes", ())), result["summary"]])


@command.command()
@_target_option
@workspace_option
@json_option
def shim(target: str, workspace: str | None, as_json: bool) -> None:
    """Put the shim on a target, for use by hand. Prints its path there."""
    result = asyncio.run(_call(Path(choose_workspace(workspace)), "shim_path", {"target": target}))
    finish(result, as_json, lambda answer: str(answer["path"]))


async def _call(root: Path, tool: str, arguments: Json) -> Json:
    async with as_person(root) as client:
        return await call_showing_progress(client, tool, arguments)
