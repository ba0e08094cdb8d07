"""`completion`: the script that completes commands and options in a shell."""

import click
from click.shell_completion import get_completion_class


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def command(shell: str) -> None:
    """Print the script for shell completion.

    For bash, put this in ~/.bashrc: eval "$(qnx-workbench completion bash)"
    """
    completion = get_completion_class(shell)
    assert completion
    root = click.get_current_context().find_root().command
    click.echo(completion(root, {}, "qnx-workbench", "_QNX_WORKBENCH_COMPLETE").source())
