"""Has the workbench run one program on a target, and ends as that program did."""

import _signal  # type: ignore[import-not-found]
import os

from qnx_workbench.cli.bridge import in_words
from qnx_workbench.cli.exec.joining import Refused, find_build, find_workspace, join
from qnx_workbench.cli.exec.process import complain, describe_descriptors, die_of, occupy_closed_descriptors
from qnx_workbench.cli.exec.streams import Relay
from qnx_workbench.cli.exec.variables import TARGET_VARIABLE, take_variables

_OPTIONS = {
    "-t": "target",
    "--target": "target",
    "-e": "env",
    "--env": "env",
    "--file": "files",
    "--workspace": "workspace",
}


def exec_plain_form(arguments: list[str]) -> None:
    """Runs the program and never returns, unless the command line needs the CLI library."""
    given: dict[str, list[str]] = {name: [] for name in _OPTIONS.values()}
    while len(arguments) > 1 and arguments[0] in _OPTIONS:
        given[_OPTIONS[arguments[0]]].append(arguments[1])
        arguments = arguments[2:]
    is_set_apart = arguments[:1] == ["--"]
    command = arguments[1:] if is_set_apart else arguments
    if command and (is_set_apart or not command[0].startswith("-")):
        target, workspace = (["", *given[name]][-1] for name in ("target", "workspace"))
        exec_program(command, target, workspace, given["env"], given["files"])


def exec_program(command: list[str], target: str, workspace: str, env: list[str], files: list[str]) -> None:
    """Runs the program, and ends this process with its status or its signal."""
    if _signal.getsignal(_signal.SIGINT) != _signal.SIG_IGN:
        _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
    try:
        status = _carry(command, target, workspace, env, files)
    except Refused as refusal:
        status = complain(in_words(str(refusal)))
    except Exception as error:  # Python's own status for it, 1, would pass for the program's.
        status = complain(f"{error}. Check this host with `qnx-workbench doctor`.")
    if status < 0:
        die_of(-status)
    os._exit(status)


def _carry(command: list[str], target: str, workspace: str, env: list[str], files: list[str]) -> int:
    described = describe_descriptors(occupy_closed_descriptors())
    library_path = os.environ.get("LD_LIBRARY_PATH", "")
    own, known = take_variables(env)
    try:
        cwd = os.getcwd()
    except FileNotFoundError:
        raise Refused("The current folder has been removed. Change to another.") from None
    if workspace and not os.path.isdir(workspace):
        raise Refused(f"There is no folder {workspace}. Give --workspace the project's folder.")
    if not os.path.isfile(command[0]):
        raise Refused(f"There is no file {command[0]}. Give the path of a program on this host.")
    build, sources = find_build(command[0])
    fields = [
        f"build={build}",
        f"target={target or os.environ.get(TARGET_VARIABLE, '')}",
        f"cwd={cwd}",
        f"library_path={library_path}",
        *(f"arg={word}" for word in command),
        *(f"file={path}" for path in files),
        *(f"env={name}={value}" for name, value in own.items()),
        *(f"known={name}={value}" for name, value in known.items()),
        *(f"{name}={value:d}" for name, value in described.items()),
    ]
    root = find_workspace(workspace, command[0], sources)
    relay = Relay(join(root, under_bazel="TEST_SRCDIR" in known and "TEST_TARGET" in known), described)
    relay.send("exec", 0, os.fsencode("".join(f"{field}\0" for field in fields)))
    return relay.carry()
