"""The program's entry point. The plain forms of `mcp` and `exec` skip the CLI library, to start at once."""

import gc
import sys

from qnx_workbench.cli.bridge import run_bridge


def main() -> None:
    arguments = sys.argv[1:]
    if arguments[:1] == ["exec"]:
        from qnx_workbench.cli.exec.client import exec_plain_form

        exec_plain_form(arguments[1:])
    options = _bridge_options(arguments[1:]) if arguments[:1] == ["mcp"] else None
    if options is None:
        # Collecting during the imports would cost a tenth of the time to the first screen.
        gc.set_threshold(500_000)
        from qnx_workbench.cli.main import command

        command(prog_name="qnx-workbench")
    else:
        workspace, results = options["--workspace"][-1], options["--results"][-1]
        sys.exit(run_bridge(workspace, options["--allow"], "default", results))


def _bridge_options(arguments: list[str]) -> dict[str, list[str]] | None:
    options: dict[str, list[str]] = {"--workspace": [""], "--allow": [], "--results": ["full"]}
    if len(arguments) % 2 or not set(arguments[::2]) <= set(options):
        return None
    for name, value in zip(arguments[::2], arguments[1::2], strict=True):
        options[name].append(value)
    return options if set(options["--results"]) <= {"brief", "full"} else None
