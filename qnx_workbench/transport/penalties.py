"""Keeps clear of OpenSSH's PerSourcePenalties.

sshd charges an address 1 s for a connection that never authenticates and 5 s for a failed login. The debt
drains in real time, and past 15 s sshd drops every connection from that address, the person's own too.
"""

import asyncio
import contextlib
import hashlib
import time
from pathlib import Path

from qnx_workbench.host.activity import report_progress
from qnx_workbench.host.files import write_atomically
from qnx_workbench.transport.endpoint import Endpoint

NO_LOGIN_S = 1.0
FAILED_LOGIN_S = 5.0
BLOCKED_AT_S = 15.0
# One more failed login must still fit, with a margin for a server whose clock ticks in whole seconds.
SAFE_DEBT_S = BLOCKED_AT_S - FAILED_LOGIN_S - 2
# An attempt under way that succeeds takes its charge back, usually within these few looks.
_RECHECK_S = 0.05
_RECHECKS_BEFORE_TELLING = 10


class Penalties:
    """The debt at each server, in files, since sshd does not tell one workbench from another."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def debt_s(self, server: Endpoint) -> float:
        try:
            return min(max(0.0, float(self._path(server).read_text()) - time.time()), BLOCKED_AT_S)
        except (OSError, ValueError):
            return 0.0

    def charge(self, server: Endpoint, seconds: float) -> None:
        with contextlib.suppress(OSError):
            write_atomically(self._path(server), str(time.time() + self.debt_s(server) + seconds).encode())

    async def reserve(self, server: Endpoint) -> None:
        """Waits until a failure would not get us blocked, and charges for one until `settle` is called.

        Charging first keeps attempts that overlap from all passing the same check.
        """
        rechecks = 0
        while (excess_s := self.debt_s(server) - SAFE_DEBT_S) > 0:
            rechecks += 1
            if rechecks == _RECHECKS_BEFORE_TELLING:
                report_progress(
                    f"Waiting {excess_s:.0f} s, so that {server.host} does not block this machine"
                )
            await asyncio.sleep(min(excess_s, _RECHECK_S))
            if self.debt_s(server) == BLOCKED_AT_S:  # Our clock was set back.
                self._path(server).unlink(missing_ok=True)
        self.charge(server, FAILED_LOGIN_S)

    def settle(self, server: Endpoint, cost_s: float) -> None:
        """Replaces what `reserve` charged with what the attempt cost."""
        self.charge(server, -min(FAILED_LOGIN_S, self.debt_s(server)) + cost_s)

    def _path(self, server: Endpoint) -> Path:
        return self._folder / hashlib.sha256(f"{server.host}:{server.port}".encode()).hexdigest()[:16]
