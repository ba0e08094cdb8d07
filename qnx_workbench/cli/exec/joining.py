"""Finds the workbench for a program, from whatever folder a build system starts us in."""

import _socket
import fcntl
import os
import time

from qnx_workbench.host.hello import START_TIMEOUT_S, find_socket, hello, start_workbench
from qnx_workbench.host.sockets import choose_workspace, is_private, runtime_directory, socket_path

MAX_MARK_BYTES = 1024 * 1024
_PROJECT_FILES = ("CMakeLists.txt", "meson.build", "Cargo.toml", "Makefile", "configure")
# A build folder names its sources: in this file, between these two texts.
_BUILD_MARKS = (
    ("CMakeCache.txt", b"\nCMAKE_HOME_DIRECTORY:INTERNAL=", b"\n"),
    ("meson-logs/meson-log.txt", b"\nSource dir: ", b"\n"),
    ("meson-info/meson-info.json", b'"source": "', b'"'),
    ("DO_NOT_BUILD_HERE", b"", b"\n"),  # Bazel's.
)


class Refused(Exception):
    """Holds a failed result as JSON, or plain words."""


def find_build(program: str) -> tuple[str, str]:
    """Returns the build folder that holds a program, and the folder of its sources. Both may be empty."""
    for folder in reversed(_upwards(os.path.dirname(os.path.realpath(program)))):
        if sources := _sources_of(folder):
            return folder, sources
    return "", ""


def find_workspace(option: str, program: str, sources: str) -> str:
    """Returns the workspace that was named, or else that of the sources, the program or our folder."""
    if option or os.environ.get("QNX_MCP_WORKSPACE"):
        return choose_workspace(option)
    if sources:
        return _choose(_upwards(sources)) or sources
    for start in (os.path.dirname(os.path.realpath(program)), os.getcwd()):
        if found := _choose(_upwards(start)):
            return found
    # Programs that belong to no project share one workbench, however many folders they run in.
    stray = f"{runtime_directory()}-exec"
    os.makedirs(stray, 0o700, exist_ok=True)
    if not is_private(stray):
        raise Refused(f"{stray} is open to other users. Make it yours with mode 0700, or use --workspace.")
    return os.path.realpath(stray)


def _upwards(folder: str) -> list[str]:
    """Lists a folder and those above it that may be a project: not the root, nor one that all may write."""
    found = []
    while folder != "/" and not os.stat(folder).st_mode & 0o1000:
        found.append(folder)
        folder = os.path.dirname(folder)
    # Each of CMake's trial builds looks like a project of its own.
    return [folder for folder in found if "/CMakeFiles/" not in folder]


def _choose(folders: list[str]) -> str | None:
    """Returns the nearest with a workbench, our file or a repository, or else the outermost project."""

    def having(*names: str) -> list[str]:
        return [folder for folder in folders if any(os.path.exists(f"{folder}/{name}") for name in names)]

    served = (folder for folder in folders if os.path.exists(socket_path(folder)))
    return next(served, None) or next(
        iter(having("qnx-workbench.toml") or having(".git") or having(*_PROJECT_FILES)[::-1]), None
    )


def _sources_of(folder: str) -> str | None:
    for name, before, after in _BUILD_MARKS:
        try:
            with open(f"{folder}/{name}", "rb") as file:
                text = file.read(MAX_MARK_BYTES)
        except OSError:
            continue
        if (at := text.find(before)) >= 0:
            path = os.fsdecode(text[at + len(before) :].partition(after)[0])
            if os.path.isabs(path) and os.path.isdir(path):
                return os.path.realpath(path)
    return None


def join(workspace: str, *, under_bazel: bool) -> _socket.socket:
    """Returns a link to the workspace's workbench. One that this starts stays until it has been idle."""
    if link := _connect(workspace):
        return link
    if under_bazel:
        raise Refused(
            f"No workbench is running in {workspace}, and Bazel would end one with this test. "
            "Start `qnx-workbench serve` or the screen there, and give Bazel --test_env=HOME."
        )
    deadline = time.monotonic() + START_TIMEOUT_S
    os.makedirs(runtime_directory(), 0o700, exist_ok=True)
    # Under `ctest -j`, only the first starts one. The lock is on the folder, so that no file is left.
    turn = os.open(runtime_directory(), os.O_RDONLY)
    try:
        while time.monotonic() < deadline:
            has_turn = _try_lock(turn)
            if link := _connect(workspace):
                return link
            # One that is still ending holds the workspace; that passes.
            if has_turn and (problem := _start_apart(workspace)) and b"target_busy" not in problem:
                raise Refused(problem.decode())
            time.sleep(0 if has_turn else 0.05)
    finally:
        os.close(turn)
    raise Refused("The workbench did not start. Run `qnx-workbench serve` to see why.")


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _connect(workspace: str) -> _socket.socket | None:
    path, link = find_socket(workspace), _socket.socket(_socket.AF_UNIX)
    greeting = b""
    try:
        link.settimeout(START_TIMEOUT_S)
        if is_private(os.path.dirname(path)):
            link.connect(path)
            link.sendall(hello("exec", workspace))
            while not greeting.endswith(b"\n") and (more := link.recv(65536)):
                greeting += more
        link.settimeout(None)
    except OSError:
        greeting = b""
    if greeting == b"ok\n":
        return link
    link.close()
    if greeting:
        raise Refused(greeting.decode())
    return None


def _start_apart(workspace: str) -> bytes:
    """Starts a workbench that is not our descendant, since ctest kills all of those when a test times out."""
    reading, writing = os.pipe()
    if not (middle := os.fork()):
        try:
            os.chdir(workspace)  # Ours may be a scratch folder that is about to be removed.
            os.write(writing, start_workbench(workspace, (), "idle"))
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading, "rb") as said:
        problem = said.read()
    os.waitpid(middle, 0)
    return problem
