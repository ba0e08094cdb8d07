"""`qnx-workbench test`: build a project, run its tests, and explain each failure."""

import asyncio
import json
import os
import sys
from pathlib import Path
from typing import Any

import click

from qnx_workbench.cli.calling import call_tool, joined
from qnx_workbench.cli.commands.run import EXIT_INTERRUPTED, build_options, read_options
from qnx_workbench.cli.common import echo, report_failure, wants_json, workspace_and_json, workspace_root
from qnx_workbench.cli.run_report import render_diagnostics
from qnx_workbench.cli.suite_report import render_suite
from qnx_workbench.cli.watching import watch_saves
from qnx_workbench.elf.binaries import is_loadable
from qnx_workbench.model.builds import BuildResult
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.results.suites import SuiteResult
from qnx_workbench.model.targets import LOCAL
from qnx_workbench.model.wire import Json, adapter_for, checked, from_wire, partial_of
from qnx_workbench.session.clients.remote import RemoteClient

# 2 is click's, for a mistake in the command line.
EXIT_STATUSES = {"passed": 0, "failed": 1, "incomplete": 3}
EXIT_ERROR, EXIT_NO_TESTS = 4, 5


class _WithProgramArguments(click.Command):
    """Takes all that follows `--` as `args`. Click would take its first word for a SOURCE left out."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:end])
        ctx.params["args"] = args[end + 1 :]
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- ARGS...]"]


@click.command(cls=_WithProgramArguments)
@click.argument("source", required=False)
@click.option(
    "-t",
    "--target",
    "targets",
    multiple=True,
    help="Where to run them; several share the work. Default: local.",
)
@click.option(
    "-k",
    "--filter",
    multiple=True,
    metavar="TEXT",
    help="Only cases with this name, part, label or glob. Repeatable.",
)
@click.option("--failed", "failed_only", is_flag=True, help="Only the cases that failed the last time.")
@click.option("--program", help="Only this executable of the project, or those that match this glob.")
@click.option(
    "--repeat", type=click.IntRange(1), metavar="TIMES", help="Run each case so often, to find flaky ones."
)
@click.option(
    "-j", "--jobs", type=click.IntRange(1), metavar="COUNT", help="How many run at once on each target."
)
@click.option("--isolate", is_flag=True, help="Run each case in a process of its own.")
@click.option("--timeout", "timeout_s", type=float, metavar="SECONDS", help="The deadline of one case.")
@build_options
@click.option("-e", "--env", multiple=True, metavar="NAME=VALUE", help="Set a variable. Repeatable.")
@click.option(
    "--file", "files", multiple=True, metavar="PATH", help="Upload a file, folder or glob. Repeatable."
)
@click.option("--junit", type=click.Path(dir_okay=False, readable=False), help="Also write JUnit XML here.")
@click.option("--watch", is_flag=True, help="Build and test again on each save.")
@workspace_and_json
def command(
    source: str | None, targets: tuple[str, ...], junit: str | None, watch: bool, **options: Any
) -> None:
    """Run a project's tests, and explain each failure.

    SOURCE is a project's folder, a C or C++ file, or a built test program. Default: the workspace.
    ARGS go to each test program.

    Exits with 0 if some test ran and none failed or was left unrun, 1 if one failed, 3 if none failed but
    the run is incomplete, 4 on an error such as a failed build, and 5 if there were no tests to run.
    """
    root = Path(workspace_root())
    target, *others = dict.fromkeys(targets or (LOCAL,))
    try:
        given = options | {"target": target, "also_on": others, "junit": junit and os.path.abspath(junit)}
        status = asyncio.run(_test(root, _name_tests(root, source) | read_options(given), watch))
    except WorkbenchError as error:
        status = _report_error(error)
    except KeyboardInterrupt:
        status = EXIT_INTERRUPTED
    sys.exit(status)


def _name_tests(root: Path, source: str | None) -> Json:
    if source is None:
        return {"source": "."}
    if path := next((place for place in (Path(source), root / source) if place.exists()), None):
        return {"binary" if is_loadable(path) else "source": os.path.abspath(path)}
    return {"binary" if set(source) & set("*?[") else "source": source}


async def _test(root: Path, arguments: Json, watch: bool) -> int:
    # This loads pydantic while the project is built.
    asyncio.get_running_loop().run_in_executor(None, adapter_for, SuiteResult)
    async with joined(str(root)) as client:
        if watch:
            written = ("/dev/stdout", "/dev/stderr", arguments.get("junit"))
            reports = [Path(os.path.realpath(path)) for path in written if path]
            await watch_saves(
                client, root, arguments, lambda: _test_once(client, root, arguments), data_except=reports
            )
        return await _test_once(client, root, arguments)


async def _test_once(client: RemoteClient, root: Path, arguments: Json) -> int:
    try:
        if sys.stderr.isatty():
            result = await call_tool(client, "run_tests", arguments, {})
        else:
            result = checked(await client.call("run_tests", arguments))
    except WorkbenchError as error:
        return _report_error(error)
    if wants_json():
        click.echo(json.dumps(result))
    else:
        echo(render_suite(from_wire(SuiteResult, result), root, is_shared="also_on" in arguments))
    return EXIT_STATUSES[result["outcome"]]


def _report_error(error: WorkbenchError) -> int:
    if not wants_json() and (build := partial_of(BuildResult, error)):
        for line in render_diagnostics(build.diagnostics):
            echo(line, err=True)
    report_failure(error)
    return EXIT_NO_TESTS if error.code == "no_tests" else EXIT_ERROR
