"""A target that has answered, and the first command on a new link, which finds out what it is."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal

from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.targets import Arch, Os, TargetKind
from qnx_workbench.platforms.protocol import Platform
from qnx_workbench.platforms.systems import SYSTEMS, OperatingSystem
from qnx_workbench.transport.protocol import Transport

NativeProgram = Literal["runner", "preload", "shim", "birth", "locate", "broker", "relay"]
SCRATCH_PREFIX = "qnx-workbench-scratch-"

_ARCHITECTURES: dict[str, Arch] = {"x86_64": "x86_64", "aarch64": "aarch64le", "aarch64le": "aarch64le"}

# /tmp may be /dev/shmem, which has no directories, or be mounted noexec; and another user may have taken
# the name. So each place is tried, and only a real directory of our own that can hold a program will do.
_PROBE = f"""
echo "uname=$(uname -a)"
uid=$(id -u); echo "uid=$uid"
for base in "$TMPDIR" /tmp /data/var/tmp /var/tmp "$HOME" /data; do
  case $base in /*) ;; *) continue;; esac
  d=${{base%/}}/{SCRATCH_PREFIX}$uid
  [ -d "$d" ] || mkdir -m 700 "$d" 2>/dev/null
  if [ -d "$d" ] && [ ! -L "$d" ] && [ -O "$d" ] &&
    {{ [ -x "$d/.runs" ] || (: > "$d/.runs" && chmod 700 "$d/.runs" && [ -x "$d/.runs" ]) 2>/dev/null; }}
  then echo "scratch=$d"; break; fi
  echo "unusable=$base"
done
"""


@dataclass(frozen=True, kw_only=True, eq=False)
class Identity:
    """What a machine has said about itself."""

    os: Os
    arch: Arch
    release: str | None = None
    """Of QNX, such as 8.0.0. It decides the SDP."""
    uid: int
    scratch: str
    """A private directory on the target, for what the workbench uploads and spools."""
    notes: tuple[str, ...] = ()
    """How this machine differs from a stock one, and what the workbench does about it."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Target(Identity):
    """A connected target. Each reconnection makes a new one, so nothing cached for it outlasts a reboot."""

    name: str
    kind: TargetKind
    transport: Transport
    platform: Platform
    log_directory: str
    """Where programs that are built with native/slog2 write, inside `scratch`."""
    native: Callable[[NativeProgram], Awaitable[str]]
    """The path on the target of one of our own programs, built and uploaded on first use."""
    elevated: Transport | None = None
    """The same link through sudo, where the person has enabled it."""

    @property
    def system(self) -> OperatingSystem:
        return SYSTEMS[self.os]


async def identify(transport: Transport) -> Identity:
    result = await transport.run(["sh", "-c", _PROBE], timeout_s=30, max_output=65536)
    pairs = [line.partition("=")[::2] for line in result.text.splitlines()]
    facts = dict(pairs)
    if not facts.get("uname") or not facts.get("uid", "").isdecimal():
        message = f"The login works, but `uname -a` and `id -u` gave no answer: {result.complaint}"
        raise WorkbenchError("remote_failed", message, "The account needs a POSIX shell, uname and id.")
    os, arch = read_uname(facts["uname"])
    uid = int(facts["uid"])
    notes = []
    unusable = ", ".join(dict.fromkeys(value for key, value in pairs if key == "unusable"))
    if "scratch" not in facts:
        notes.append(
            f"None of {unusable} can hold a directory of programs, so runs will fail. Inspection works. "
            "Mount a writable file system and set TMPDIR to it for SSH logins."
        )
    elif unusable:
        notes.append(f"{unusable} cannot hold a directory of programs, so they go to {facts['scratch']}.")
    scratch = facts.get("scratch", f"/tmp/{SCRATCH_PREFIX}{uid}")
    release = read_release(facts["uname"]) if SYSTEMS[os].has_sdp else None
    return Identity(os=os, arch=arch, release=release, uid=uid, scratch=scratch, notes=tuple(notes))


def read_release(uname: str) -> str | None:
    """Returns the release, which stands before the kernel's date. The host's name may be empty or numeric."""
    found = re.search(r" (\d{1,2}(?:\.\d{1,3}){1,3}) \d{4}/", uname)
    return found[1] if found else None


def read_uname(uname: str) -> tuple[Os, Arch]:
    """Reads the system and the architecture from `uname -a`, since `uname -m` names the board on QNX."""
    words = uname.split()
    arch = next((_ARCHITECTURES[word] for word in reversed(words[2:]) if word in _ARCHITECTURES), None)
    os = next((name for name, system in SYSTEMS.items() if words[:1] == [system.title]), None)
    if os is None or arch is None:
        hint = "Targets run QNX or Linux, on x86_64 or aarch64."
        raise WorkbenchError("unsupported", f"This machine is {uname[:200]}.", hint)
    return os, arch
