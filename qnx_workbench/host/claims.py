"""Makes one workbench the only one of its workspace, and tells others how to reach it.

A claim is a locked file that names its holder. Those who start a workbench differ in their XDG variables, so
the claim is made beside the socket, beside the journal, and at a place that depends on the home alone.
"""

import contextlib
import fcntl
import json
import os
import secrets
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from qnx_workbench.host.files import make_private_directory, write_atomically
from qnx_workbench.host.locations import Locations
from qnx_workbench.host.sockets import is_private, socket_path, workspace_key
from qnx_workbench.model.errors import WorkbenchError

MAX_CLAIM_BYTES = 16384


class AlreadyRunning(WorkbenchError):
    def __init__(self, workspace: Path) -> None:
        hint = "Run qnx-workbench there to join it, or end it first."
        super().__init__("target_busy", f"A workbench is already running in {workspace}.", hint)


@dataclass(frozen=True)
class ClaimHolder:
    host: str
    pid: int
    session: str
    """Its `Locations.session`."""
    socket: str | None = None
    """None while it starts or ends."""


@dataclass(frozen=True)
class Claim:
    holder: ClaimHolder
    descriptors: list[int]

    @contextlib.contextmanager
    def announcing(self, socket: str) -> Iterator[None]:
        self.write(replace(self.holder, socket=socket))
        try:
            yield
        finally:
            self.write(self.holder)

    def write(self, holder: ClaimHolder) -> None:
        """Names the holder in place, since a lock belongs to its very file. It holds on a full disk too."""
        for descriptor in self.descriptors:
            with contextlib.suppress(OSError):
                os.ftruncate(descriptor, 0)
                os.pwrite(descriptor, json.dumps(asdict(holder)).encode(), 0)
                # Other hosts see a file on NFS only once it is flushed, which any close does.
                os.close(os.dup(descriptor))


@contextlib.contextmanager
def sole_workbench(workspace: Path) -> Iterator[Claim]:
    """Claims the workspace with locks that the kernel releases however the process ends."""
    places = Locations.find(workspace, os.environ)
    if not is_private(str(make_private_directory(places.runtime))):
        hint = "Make it yours with mode 0700, or set XDG_RUNTIME_DIR."
        raise WorkbenchError("config_error", f"{places.runtime} is open to other users.", hint)
    claim = Claim(ClaimHolder(os.uname().nodename, os.getpid(), str(places.session)), [])
    with contextlib.ExitStack() as held:
        for path in _claim_paths(workspace):
            # A home may be read-only, and then the other places must do.
            with contextlib.suppress(OSError):
                claim.descriptors.append(held.enter_context(_locked(path, workspace)))
                claim.write(claim.holder)
        yield claim


def listening_holder(workspace: Path) -> ClaimHolder | None:
    """Returns the workbench that last announced a socket on this machine. It may have been killed since."""
    holders = filter(None, map(_read_holder, _claim_paths(workspace)))
    return next((holder for holder in holders if holder.socket and os.path.exists(holder.socket)), None)


def _claim_paths(workspace: Path) -> list[Path]:
    places = Locations.find(workspace, os.environ)
    usual = Locations.find(workspace, {"HOME": str(places.home)})
    paths = [place.state / "running" / workspace_key(str(workspace)) for place in (usual, places)]
    paths.append(Path(socket_path(str(workspace))).with_suffix(".lock"))
    return list(dict.fromkeys(Path(os.path.realpath(path)) for path in paths))


@contextlib.contextmanager
def _locked(path: Path, workspace: Path) -> Iterator[int]:
    make_private_directory(path.parent)
    descriptor = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise _refusal(path, workspace) from None
        if not os.fstat(descriptor).st_nlink:  # Its holder has just ended and removed it.
            raise AlreadyRunning(workspace)
        try:
            yield descriptor
        finally:
            with contextlib.suppress(OSError):
                path.unlink()
    finally:
        os.close(descriptor)


def _refusal(path: Path, workspace: Path) -> WorkbenchError:
    """Returns why the claim is refused: `AlreadyRunning` if its holder can be joined, now or soon."""
    holder = _read_holder(path)
    if not holder or (holder.socket and os.path.exists(holder.socket)):
        return AlreadyRunning(workspace)
    if holder.host != os.uname().nodename:
        message = f"The workbench of {workspace} is running on the host {holder.host}, as pid {holder.pid}."
        hint = f"Work on {holder.host}, or end it there. `connect --ssh` sets an agent up for another host."
        return WorkbenchError("unsupported", message, hint)
    # One that ends withdraws its socket from the claim before it removes it.
    if holder.socket and holder == _read_holder(path):
        message = f"The workbench of {workspace} is pid {holder.pid}, but {holder.socket} is not there."
        hint = "The socket was removed, or a sandbox hides it. End that process, then start again."
        return WorkbenchError("unsupported", message, hint)
    return AlreadyRunning(workspace)


def _read_holder(path: Path) -> ClaimHolder | None:
    try:
        with path.open("rb") as file:
            fields = json.loads(file.read(MAX_CLAIM_BYTES))
        return ClaimHolder(fields["host"], fields["pid"], fields["session"], fields["socket"])
    except (OSError, ValueError, LookupError, TypeError):
        return None


def http_token(locations: Locations) -> str:
    """Returns the workspace's bearer token for MCP over HTTP. It lasts, so that a client's set-up does."""
    path = locations.session / "http-token"
    try:
        if not path.is_file() or not path.read_text().strip():
            write_atomically(path, secrets.token_urlsafe(32).encode())
        return path.read_text().strip()
    except OSError as error:
        hint = "Free some space, or set XDG_STATE_HOME to a folder that you can write."
        raise WorkbenchError("config_error", f"Cannot keep {path}: {error.strerror}.", hint) from error
