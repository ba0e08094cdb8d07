"""`qnx-workbench selftest`."""

import json
import operator
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import click

from qnx_workbench.cli.calling import call_once
from qnx_workbench.cli.common import echo, finish, hanging, workspace_and_json
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.results.checks import SelftestReport
from qnx_workbench.model.targets import Arch, Os
from qnx_workbench.model.text import sanitise
from qnx_workbench.model.wire import from_wire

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
@workspace_and_json
def command(report: Path | None, **given: Any) -> None:
    """Really exercise a target, and print a line for each check."""
    paths = _report_paths(report) if report else ()
    arguments = {name: value for name, value in given.items() if value}
    result = call_once("selftest", {**arguments, "raw": bool(report)})
    proof = from_wire(SelftestReport, result)
    try:
        finish(result, _render(proof))
    finally:
        if paths:
            _save(paths, json.dumps(result, indent=2) + "\n", _as_markdown(proof))


def _report_paths(report: Path) -> tuple[Path, ...]:
    stem = report.with_suffix("") if report.suffix in (".json", ".md") else report
    paths = (Path(f"{stem}.json"), Path(f"{stem}.md"))
    if taken := [path for path in paths if os.path.lexists(path)]:
        raise WorkbenchError("file_exists", f"{taken[0]} exists.", "Choose another name, or remove it.")
    if not os.access(stem.parent, os.W_OK):
        message = f"{stem.parent} is not a directory that you can write to."
        raise WorkbenchError("file_not_found", message, "Choose another place for the report.")
    return paths


def _save(paths: tuple[Path, ...], *texts: str) -> None:
    try:
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text, encoding="utf-8")
    except OSError as error:
        message = f"Cannot save the report: {error}."
        raise WorkbenchError("copy_failed", message, "Free some space, or choose another place.") from error
    echo(f"Saved {paths[0]} and {paths[1]}. They name the target's programs: read before sending.", err=True)


def _render(report: SelftestReport, beside: Callable[[str, str], str] = hanging) -> str:
    lines = []
    for proof in report.checks:
        lines.append(beside(f"{_VERDICTS[proof.status]}  {proof.check:11}  ", sanitise(proof.detail)))
        if proof.hint:
            lines.append(beside("      next: ", proof.hint))
    return "\n".join([*lines, "", report.summary])


def _as_markdown(report: SelftestReport) -> str:
    facts = f"workbench: {report.workbench}\nhost: {report.host}\nstarted_at: {report.started_at}\n"
    facts += f"target: {report.target}\nos: {report.os}\narch: {report.arch}"
    digests = "\n".join(
        f"{digest.file}\n  {digest.sha256}  the workbench\n  {digest.checked_sha256}  {digest.checked_with}"
        for digest in report.digests
    )
    parts = ["# qnx-workbench selftest", _block(facts), "## Checks", _block(_render(report, operator.add))]
    parts += ["## Compiler commands", _block("\n".join(report.compiler_commands))]
    parts += ["## SHA-256", _block(digests), "## Raw output"]
    for raw in report.raw:
        ending = "no exit status" if raw.exit_code is None else f"exit status {raw.exit_code}"
        errors = f"[stderr]\n{raw.stderr}" if raw.stderr else ""
        cut = ", output cut short" if raw.truncated else ""
        parts.append(_block(f"{raw.where}$ {raw.command}\n{raw.stdout}{errors}[{ending}{cut}]"))
    return "\n\n".join(parts) + "\n"


def _block(text: str) -> str:
    """Returns `text` as indented code, out of which no text from a target can break."""
    return "    " + sanitise(text or "none", limit=None, multiline=True).replace("\n", "\n    ")
