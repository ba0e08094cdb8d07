"""`qnx-workbench run`: build, run and explain."""

import asyncio
import contextlib
import fcntl
import json
import os
import shlex
import sys
import termios
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import click

from qnx_workbench.cli.calling import joined
from qnx_workbench.cli.common import echo, report_failure, wants_json, workspace_and_json, workspace_root
from qnx_workbench.cli.run_report import did_well, render_diagnostics, render_run
from qnx_workbench.cli.watching import watch_saves
from qnx_workbench.elf.binaries import is_loadable
from qnx_workbench.host.workspace import Workspace
from qnx_workbench.model.builds import BuildResult, Variant
from qnx_workbench.model.calls import Progress
from qnx_workbench.model.errors import WorkbenchError, invalid_argument
from qnx_workbench.model.results.runs import RunResult
from qnx_workbench.model.runs import STREAM_NAMES, OutputChunk, OutputName, gap_mark
from qnx_workbench.model.streams import OUTPUT
from qnx_workbench.model.targets import LOCAL
from qnx_workbench.model.wire import Json, adapter_for, checked, from_wire, partial_of
from qnx_workbench.session.clients.remote import RemoteClient
from qnx_workbench.workflows.runs.launches import load_launches

EXIT_INTERRUPTED = 130
variant_option = click.option("--variant", type=click.Choice(get_args(Variant)), help="How to build it.")
_BUILD_OPTIONS = (
    variant_option,
    click.option("--cflags", metavar="FLAGS", help="For the compiler, as in --cflags '-O2 -DNDEBUG'."),
    click.option("--ldflags", metavar="FLAGS", help="For the linker, as in --ldflags -lm."),
    click.option(
        "--make-args", metavar="WORDS", help="Goals and variables, as in --make-args 'all DEBUG=1'."
    ),
)


def build_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options that `read_options` puts under `build`."""
    for option in reversed(_BUILD_OPTIONS):
        command = option(command)
    return command


@click.command()
@click.argument("source")
@click.argument("args", nargs=-1)
@click.option("-t", "--target", default=LOCAL, show_default=True, help="Where to run it.")
@click.option("--program", help="Which of a project's executables.")
@build_options
@click.option("--timeout", "timeout_s", type=float, metavar="SECONDS", help="The deadline. Default: 30.")
@click.option("-e", "--env", multiple=True, metavar="NAME=VALUE", help="Set a variable. Repeatable.")
@click.option("--file", "files", multiple=True, metavar="PATH", help="Upload a file or folder. Repeatable.")
@click.option("--fetch", multiple=True, metavar="PATH", help="Bring back a file that it wrote. Repeatable.")
@click.option("--stdin", type=click.File("rb"), help="Give it this text file as input; - is our own.")
@click.option("--max-output-kb", type=int, help="How much of each stream's start to keep. Default: 64.")
@click.option("--stop-on-deadlock", is_flag=True, help="End it once it is deadlocked or all blocked.")
@click.option("--wait-for-children", is_flag=True, help="Follow a daemon or other children to their end.")
@click.option(
    "--probe",
    "probes",
    nargs=2,
    multiple=True,
    metavar="PLACE VALUES",
    help="Tabulate values, as in --probe pump.c:42 'i, sum'. Repeatable.",
)
@click.option("--tty/--no-tty", default=None, help="Make its stdout a terminal. Default: when ours is one.")
@click.option("--watch", is_flag=True, help="Build and run again on each save.")
@workspace_and_json
def command(source: str, watch: bool, tty: bool | None, **options: Any) -> None:
    """Build, run and explain a program.

    SOURCE is a C or C++ file, a project's folder, an executable, or a launch of qnx-workbench.toml.
    Put -- before ARGS that begin with a dash. Exits with 1 unless the program did well.
    """
    root = Path(workspace_root())
    arguments = name_program(root, source) | read_options(options)
    if tty is not None:
        arguments["tty"] = tty
    elif sys.stdout.isatty() and not wants_json() and "launch" not in arguments:
        arguments["tty"] = True
    if "launch" in arguments:
        arguments["interactive"] = False  # This command passes no keys on.
    if "stdin" not in arguments and _has_piped_input():
        echo("warning: The program does not get this command's input. Pass it on with --stdin -.", err=True)
    try:
        went_well = asyncio.run(_run(root, arguments, watch))
    except KeyboardInterrupt:
        sys.exit(EXIT_INTERRUPTED)
    sys.exit(0 if went_well else 1)


def name_program(root: Path, source: str) -> Json:
    is_a_name = not set(source) & set("./")
    if is_a_name and source in load_launches(Workspace((root,), ())):
        return {"launch": source}
    path = next((place for place in (Path(source), root / source) if place.exists()), None)
    if path is None:
        return {"launch" if is_a_name else "source": source}
    return {"binary" if is_loadable(path) else "source": os.path.abspath(path)}


def read_options(options: dict[str, Any]) -> Json:
    """Returns the options that were given, as arguments. A launch keeps its own values for the rest."""
    values: Json = {key: list(value) if isinstance(value, tuple) else value for key, value in options.items()}
    given = {key: value for key, value in values.items() if value is not False and value not in (None, [])}
    for setting in given.get("env", ()):
        if "=" not in setting:
            raise invalid_argument("--env", f"{setting} has no value", "Write NAME=VALUE.")
    if "env" in given:
        given["env"] = dict(pair.split("=", 1) for pair in given["env"])
    lists = ("cflags", "ldflags", "make_args")
    build: Json = {name: _words(given.pop(name), name.replace("_", "-")) for name in lists if name in given}
    if build := build | ({"variant": given.pop("variant")} if "variant" in given else {}):
        given["build"] = build
    if "files" in given:
        given["files"] = [os.path.abspath(path) if os.path.exists(path) else path for path in given["files"]]
    if "probes" in given:
        given["probes"] = [
            {"at": at, "expressions": [text.strip() for text in values.split(",") if text.strip()]}
            for at, values in given["probes"]
        ]
    if "stdin" in given:
        try:
            given["stdin"] = options["stdin"].read(2 * 1024 * 1024).decode()
        except UnicodeError as error:
            raise invalid_argument("--stdin", "is not UTF-8", "Pass binary data with --file.") from error
    return given


def _words(text: str, option: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise invalid_argument(f"--{option}", str(error).lower(), "Quote them as in a shell.") from error


def _has_piped_input() -> bool:
    with contextlib.suppress(OSError):
        return not os.isatty(0) and any(fcntl.ioctl(0, termios.FIONREAD, bytes(4)))
    return False


async def _run(root: Path, arguments: Json, watch: bool) -> bool:
    # This loads pydantic while the program is built.
    asyncio.get_running_loop().run_in_executor(None, adapter_for, RunResult)
    async with joined(str(root)) as client:
        if watch:
            await watch_saves(client, root, arguments, lambda: _run_once(client, arguments))
        return await _run_once(client, arguments)


async def _run_once(client: RemoteClient, arguments: Json) -> bool:
    output = _LiveOutput(client)
    result = await (client.call("deploy_and_run", arguments) if wants_json() else output.of_call(arguments))
    try:
        run = from_wire(RunResult, checked(result))
    except WorkbenchError as error:
        if not wants_json() and (build := partial_of(BuildResult, error)):
            for line in render_diagnostics(build.diagnostics):
                echo(line, err=True)
        report_failure(error)
        return False
    if wants_json():
        click.echo(json.dumps(result))
    else:
        output.complete(run)
        echo(render_run(run), err=True)
    return did_well(run)


class _LiveOutput:
    """Prints the program's output as it comes, and at the end whatever of it had not come yet."""

    def __init__(self, client: RemoteClient) -> None:
        self._client = client
        self._printed = dict.fromkeys(STREAM_NAMES, 0)
        """How many characters of each stream's start."""
        self._reached: dict[OutputName, int] = {}
        """The offset in bytes, of each stream that was printed past its start."""
        self._following: asyncio.Task[None] | None = None
        self._unprintable: asyncio.Future[OSError] = asyncio.get_running_loop().create_future()

    async def of_call(self, arguments: Json) -> Json:
        """Makes the call, and cancels it if nobody reads our output any more, as under `| head`."""
        call = asyncio.ensure_future(self._client.call("deploy_and_run", arguments, self._on_progress))
        try:
            endings: list[asyncio.Future[Any]] = [call, self._unprintable]
            await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
            if not call.done():
                raise self._unprintable.result()
            return call.result()
        finally:
            if self._following:
                self._following.cancel()
            call.cancel()
            await asyncio.wait([call])

    def _on_progress(self, progress: Progress) -> None:
        if sys.stderr.isatty():
            echo(f"… {progress.text}", err=True)
        if not self._following and progress.run_id:
            self._following = asyncio.create_task(self._follow(progress.run_id))

    def complete(self, run: RunResult) -> None:
        self._print_rest("stdout", run.stdout, run.stdout_tail, run.ending.stdout_bytes)
        self._print_rest("stderr", run.stderr, run.stderr_tail, run.ending.stderr_bytes)
        ends = (run.stdout_tail or run.stdout, run.stderr_tail or run.stderr)
        if any(end[-1:] not in ("", "\n") for end in ends):
            echo(err=True)

    def _print_rest(self, name: OutputName, start: str, end: str | None, size: int) -> None:
        if name not in self._reached:
            echo(start[self._printed[name] :], err=name == "stderr", nl=False)
        if tail := (end or "").encode():
            lacking = size - self._reached.get(name, len(start.encode()))
            if lacking > len(tail):
                echo(gap_mark(lacking - len(tail)), err=True, nl=False)
            echo(tail[max(0, len(tail) - lacking) :].decode(errors="ignore"), err=name == "stderr", nl=False)

    async def _follow(self, run_id: str) -> None:
        cursor = 0
        with contextlib.suppress(WorkbenchError):
            while not (batch := await self._client.read(OUTPUT, run_id, cursor)).dropped:
                cursor = batch.cursor
                try:
                    for chunk in batch.items:
                        self._print(chunk)
                except OSError as error:
                    self._unprintable.set_result(error)
                    return

    def _print(self, chunk: OutputChunk) -> None:
        """Prints a chunk. The mark of a cut is not the program's, so it goes to standard error."""
        if chunk.end is not None:
            self._reached[chunk.stream] = chunk.end
        elif not chunk.skipped:
            self._printed[chunk.stream] += len(chunk.text)
        echo(chunk.text, err=chunk.stream == "stderr" or bool(chunk.skipped), nl=False)
