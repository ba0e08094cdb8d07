"""What must hold after any mishap: errors are clear, and nothing is left behind."""

import contextlib
import json
import os
import re
import signal
from collections import Counter
from pathlib import Path

from qnx_workbench.host.sockets import workspace_key
from qnx_workbench.model.calls import OPEN_STATES
from qnx_workbench.model.state import SessionState
from qnx_workbench.session.clients.remote import RemoteClient
from tests.support.live_folders import paths_below
from tests.support.sshd import descendants, send
from tests.support.waiting import is_alive, until

PYTHON_WORDS = re.compile(r"Errno|Traceback|[A-Z]\w+(Error|Exception)\b|This is a bug")


def mark():
    """For the environment of this test's workbench and sshds, so that even an orphan of theirs is found."""
    return {"WORKBENCH_TEST_OWNER": os.environ["XDG_RUNTIME_DIR"]}


def with_variables(**variables):
    """What goes before a command to give it these and the mark."""
    return ["env", *(f"{name}={value}" for name, value in (mark() | variables).items())]


def problems_in(result):
    """Whatever a result says went wrong."""
    found = [result.get("error"), result.get("crash_error")]
    return [each for each in found if each]


def assert_clear(result):
    assert not PYTHON_WORDS.search(json.dumps(result)), result
    for problem in problems_in(result):
        assert problem["message"] and problem["hint"], result
        assert problem["code"] != "internal_error" or "space" in problem["hint"], result


def command_of(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/cmdline").read_bytes().replace(b"\0", b" ").decode().strip()
    return ""


def gdbs_of(workbench_pid):
    return [pid for pid in descendants(workbench_pid) if "--interpreter=mi" in command_of(pid)]


def has_read_nothing(gdb_pid):
    """Files reach a gdb as links in its folder."""
    with contextlib.suppress(OSError):
        return not os.listdir(f"/proc/{gdb_pid}/cwd")
    return False


class Inquest:
    """`servers` are the sshds of the workbench's targets."""

    def __init__(self, project, pid, servers, state):
        self._project = project
        self._pid = pid
        self._servers = servers
        self._state = state
        self._usual = Counter()

    async def take_as_usual(self):
        """Call this once every client and target has been used."""
        # A used gdb is about to be replaced, and between the two the workbench has three pipes fewer.
        await until(lambda: [has_read_nothing(pid) for pid in gdbs_of(self._pid)] == [True])
        await until(lambda: len(list(self._state.glob("gdb/*"))) == 1)
        await self._until_none(self._processes)
        self._usual = self._descriptors()

    async def finds_nothing(self):
        await self._until_none(self._open_calls)
        for look in (self._processes, self._locks, self._extra_descriptors, self._half_written):
            await self._until_none(look)
        for log in self._state.glob("workspaces/*/workbench.log"):
            assert "Traceback" not in log.read_text(), log.read_text()

    def end_strays(self):
        """For a test that has failed: ending a server does not end its background runs."""
        send(set(self._marked()) - {self._pid}, signal.SIGKILL)

    async def session_state(self):
        watcher, state = RemoteClient(str(self._project), "watch:inquest"), SessionState()
        await watcher.connect()
        async with contextlib.aclosing(watcher), contextlib.aclosing(watcher.updates()) as updates:
            for event in (await anext(updates)).events:
                state.apply(event)
        return state

    async def _until_none(self, look):
        found = None

        async def is_clear():
            nonlocal found
            found = await look()
            return not found

        # Under the 30 s after which an idle runner goes, taking with it whatever it had leaked.
        await until(is_clear, 25, describe=lambda: f"{look.__name__}: {found}")

    async def _open_calls(self):
        state = await self.session_state()
        calls = [each for each in state.calls.values() if each.state in OPEN_STATES]
        return calls + [each for each in state.runs.values() if each.state == "running"]

    async def _processes(self):
        """All but a spare gdb, and on each target one connection, one runner and one scanner."""
        spare = gdbs_of(self._pid)[:1]
        known = {os.getpid(), self._pid, *spare}
        for server in self._servers:
            below = descendants(server.pid)
            known.add(server.pid)
            for resident in (" serve", " scan"):
                known.update([pid for pid in below if command_of(pid).endswith(resident)][:1])
            sessions = [pid for pid in below if command_of(pid).startswith("sshd")]
            # Without root, or from OpenSSH 9.8 on, a connection is a monitor and its child.
            known |= {sessions[0], *descendants(sessions[0])} & set(sessions) if sessions else set()
        ours = {*descendants(self._pid), *self._marked()}
        ours.update(pid for server in self._servers for pid in descendants(server.pid))
        zombies = [f"zombie {pid}" for pid in descendants(self._pid) if not is_alive(pid)]
        return zombies + [f"{pid} {command_of(pid)}" for pid in ours - known if is_alive(pid)]

    def _marked(self):
        wanted = f"{with_variables()[1]}\0".encode()
        for path in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if wanted in (path / "environ").read_bytes():
                    yield int(path.name)

    async def _locks(self):
        """The only file locks that a workbench keeps are its claims to the workspace."""
        held = []
        for path in Path(f"/proc/{self._pid}/fdinfo").iterdir():
            with contextlib.suppress(OSError):
                if "FLOCK" in path.read_text():
                    held.append(os.readlink(f"/proc/{self._pid}/fd/{path.name}"))
        others = [each for each in held if Path(each).stem != workspace_key(str(self._project))]
        assert len(others) < len(held), "its claim should show"
        return others

    def _descriptors(self):
        kinds = Counter()
        for path in Path(f"/proc/{self._pid}/fd").iterdir():
            with contextlib.suppress(OSError):
                kinds[re.sub(r":\[\d+\]", "", os.readlink(path))] += 1
        return kinds

    async def _extra_descriptors(self):
        return self._descriptors() - self._usual

    async def _half_written(self):
        """Temporary files, and directories of runs that have no record."""
        state = self._state
        runs = [each for each in state.glob("workspaces/*/runs/*") if not (each / "run.json").exists()]
        gdb_folders = list(state.glob("gdb/*"))[1:]
        return [*paths_below(state, ".part-*"), *paths_below(state, ".new-*"), *gdb_folders, *runs]
