"""Gives a run and its services a world of their own, in which a broker serves QNX's calls on Linux."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass

from qnx_workbench.targets.target import Target

NEUTRINO_MARK = "qnx-workbench neutrino"
"""native/neutrino/library/ puts this text in each program that links it."""
_UNENFORCED_MARK = "qnx-workbench unenforced"


class NeutrinoUse(enum.IntEnum):
    """How far a program uses that library. Each value includes the one before."""

    NONE = 0
    SERVED = 1
    UNENFORCED = 2
    """It links a call that is accepted and has no effect."""


def read_neutrino_use(program: bytes) -> NeutrinoUse:
    if NEUTRINO_MARK.encode() not in program:
        return NeutrinoUse.NONE
    return NeutrinoUse.UNENFORCED if _UNENFORCED_MARK.encode() in program else NeutrinoUse.SERVED


@dataclass(frozen=True)
class World:
    """Where a run's programs start. `outer` is the argv prefix of the standing fault shims, if there are any.

    With no `broker`, QNX's calls are the target's own. The first command that is launched starts the broker,
    which ends with the last.
    """

    outer: tuple[str, ...]
    broker: tuple[str, ...] = ()

    @classmethod
    async def of(cls, target: Target, run_id: str, outer: Sequence[str], use: NeutrinoUse) -> "World":
        return cls(tuple(outer), (await target.native("broker"), run_id) if use else ())

    @property
    def launcher(self) -> tuple[str, ...]:
        return (*self.outer, *self.broker, "--") if self.broker else self.outer

    def launcher_after(self, name: str) -> tuple[str, ...]:
        """Returns an argv prefix that first waits until `name` is attached. It needs a `broker`."""
        return (*self.outer, *self.broker, "--after", name, "--")
