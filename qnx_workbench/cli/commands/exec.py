"""`exec`: its help, its completion and its rarer forms. The usual ones go straight to cli/exec/."""

import click

from qnx_workbench.cli.common import workspace_option
from qnx_workbench.cli.exec.client import exec_program
from qnx_workbench.cli.exec.process import OWN_FAILURE
from qnx_workbench.cli.exec.variables import TARGET_VARIABLE


class _Wrapper(click.Command):
    """A command whose mistakes of usage do not end with 2, which could be the program's status."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            error.show()
            ctx.exit(OWN_FAILURE)


@click.command(cls=_Wrapper, context_settings={"allow_interspersed_args": False})
@click.argument("program", type=click.Path())
@click.argument("args", nargs=-1, type=click.UNPROCESSED)
@click.option("-t", "--target", default="", help=f"Where to run it. Default: ${TARGET_VARIABLE}.")
@click.option("-e", "--env", multiple=True, metavar="NAME[=VALUE]", help="Pass a variable. Repeatable.")
@click.option(
    "--file", "files", multiple=True, metavar="PATH", help="Send it, and bring it back. Repeatable."
)
@workspace_option
def command(
    program: str, args: tuple[str, ...], target: str, env: tuple[str, ...], files: tuple[str, ...]
) -> None:
    """Run a program on a target as if it were local.

    Its input, output, signals and status pass through unchanged, so this serves as CMake's emulator, Meson's
    exe_wrapper, cargo's runner and Bazel's --run_under. Exits with 125 if it could not run the program.
    """
    workspace = click.get_current_context().meta.get("workspace", "")
    exec_program([program, *args], target, workspace, list(env), list(files))
