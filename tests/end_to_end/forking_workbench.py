"""Forks a real `serve` for each line of input and prints its pid. This saves importing it each time."""

import os
import signal
import sys

from qnx_workbench.cli import hosting  # noqa: F401
from qnx_workbench.cli.commands import serve
from qnx_workbench.operations.table import load_operations
from qnx_workbench.runs import supervisor  # noqa: F401

for operation in load_operations().values():
    operation.arguments.model_rebuild()
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
for _ in sys.stdin:
    if pid := os.fork():
        print(pid, flush=True)
    else:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        serve.command(["--workspace", sys.argv[1]])
