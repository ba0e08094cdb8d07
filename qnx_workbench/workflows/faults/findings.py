"""What one trial came to, and what its fault lets a correct program do."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from qnx_workbench.faults.rules import Rule
from qnx_workbench.model.crashes import Frame
from qnx_workbench.model.results.sweeps import FAILURES, Verdict

_PASSING_ERRORS = ("EAGAIN", "EWOULDBLOCK", "EINTR")


@dataclass(frozen=True)
class Finding:
    """A verdict. Trials with the same verdict and the same `sign` have met one bug."""

    verdict: Verdict
    summary: str = ""
    sign: Hashable = None
    frames: Sequence[Frame] = ()
    is_certain: bool = True
    """False for what a slow moment or a chance reading could have caused, which a second run has to show."""
    remark: str | None = None
    """What could not be judged, for the sweep's notes."""
    text: str = ""
    """The line or the data that is wrong or lost."""

    @property
    def bug(self) -> Hashable:
        return (self.verdict, self.sign) if self.verdict in FAILURES else None

    @property
    def subject(self) -> str | None:
        """Its function, or the first word of its text. A bug is accepted for each by itself."""
        word = re.match(r"\W*([A-Za-z_]{2,30})", self.text, re.ASCII)
        function = next((frame.function for frame in self.frames if frame.user_code), None)
        return function or (f'"{word[1]}"' if word and self.text.isascii() else None)


def is_passing(rule: Rule) -> bool:
    """Whether the same call will work if the program makes it again, so that it must not give up."""
    return rule.action == "short" or rule.argument in _PASSING_ERRORS


def is_silence(rule: Rule) -> bool:
    return rule.action in ("delay", "freeze")


def ends_the_data(rule: Rule) -> bool:
    return rule.action in ("eof", "hangup", "kill", "restart")
