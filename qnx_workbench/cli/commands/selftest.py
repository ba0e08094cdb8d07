"""`qnx-workbench selftest`."""

import asyncio
import json
import operator
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import click

from qnx_workbench.cli.common import (
    as_person,
    call_showing_progress,
    echo,
    finish,
    hanging,
    json_option,
    workspace_option,
)
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.targets import Arch, Os
from qnx_workbench.model.text import sanitise
from qnx_workbench.model.wire import Json

_VERDICTS = {"passed": "pass", "failed": "FAIL", "skipped": "skip"}


@click.command("selftest")
@click.argument("target", required=False)
@click.option("--build-only", is_flag=True, help="Prove the compiler alone. It needs no target.")
@click.option("--os", type=click.Choice(get_args(Os)), help="With no target. Default: qnx.")
@click.option("--arch", type=click.Choice(get_args(Arch)), help="With no target. Default: x86_64.")
@click.option(
    "--report",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="NAME",
    help="Also record raw output, and save NAME.json and NAME.md.",
)
@workspace_option
@json_option
def command(report: Path | None, workspace: str | None, as_json: bool, **given: Any) -> None:
    """Really exercise a target, and print a line for each check."""
    paths = _report_paths(report) if report else ()

    async def prove() -> Json:
        async with as_person(workspace) as client:
            arguments = {name: value for name, value in given.items() if value}
            return await call_showing_progress(client, "selftest", {**arguments, "raw": bool(report)})

    result = asyncio.run(prove())
    try:
        finish(result, as_json, render)
    finally:
        if paths and "checks" in result:
            _save(paths, result)


def _report_paths(report: Path) -> tuple[Path, ...]:
    stem = report.with_suffix("") if report.suffix in (".json", ".md") else report
    paths = (Path(f"{stem}.json"), Path(f"{stem}.md"))
    if taken := [each for each in paths if os.path.lexists(each)]:
        raise WorkbenchError("file_exists", f"{taken[0]} exists.", "Choose another name, or remove it.")
    if not os.access(stem.parent, os.W_OK):
        message = f"{stem.parent} is not a directory that you can write to."
        raise WorkbenchError("file_not_found", message, "Choose another place for the report.")
    return paths


def _save(paths: tuple[Path, ...], result: Json) -> None:
    try:
        for path, text in zip(paths, (json.dumps(result, indent=2) + "\n", as_markdown(result)), strict=True):
            path.write_text(text, encoding="utf-8")
    except OSError as error:
        message = f"Cannot save the report: {error}."
        raise WorkbenchError("copy_failed", message, "Free some space, or choose another place.") from error
    echo(f"Saved {paths[0]} and {paths[1]}. They name the target's programs: read before sending.", err=True)


def render(result: Json, beside: Callable[[str, str], str] = hanging) -> str:
    lines = []
    for each in result["checks"]:
        lines.append(beside(f"{_VERDICTS[each['status']]}  {each['check']:11}  ", sanitise(each["detail"])))
        if "hint" in each:
            lines.append(beside("      next: ", each["hint"]))
    return "\n".join([*lines, "", result["summary"]])


def as_markdown(result: Json) -> str:
    facts = "\n".join(
        f"{key}: {result[key]}" for key in ("workbench", "host", "started_at", "target", "os", "arch")
    )
    digests = "\n".join(
        "{file}\n  {sha256}  the workbench\n  {checked_sha256}  {checked_with}".format(**each)
        for each in result["digests"]
    )
    parts = [
        "# qnx-workbench selftest",
        _block(facts),
        "## Checks",
        _block(render(result, operator.add)),
        "## Compiler commands",
        _block("\n".join(result["compiler_commands"])),
        "## SHA-256",
        _block(digests),
        "## Raw output",
    ]
    for each in result["raw"]:
        ending = "no exit status" if each["exit_code"] is None else f"exit status {each['exit_code']}"
        errors = f"[stderr]\n{each['stderr']}" if each["stderr"] else ""
        cut = ", output cut short" if each["truncated"] else ""
        parts.append(_block(f"{each['where']}$ {each['command']}\n{each['stdout']}{errors}[{ending}{cut}]"))
    return "\n\n".join(parts) + "\n"


def _block(text: str) -> str:
    """Indented code, out of which no text from a target can break."""
    return "\n".join(
        f"    {line}" for line in sanitise(text or "none", limit=None, multiline=True).split("\n")
    )
