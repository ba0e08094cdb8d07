"""The platform for an operating system."""

from collections.abc import Awaitable, Callable

from qnx_workbench.model.targets import Os
from qnx_workbench.platforms.linux.platform import LinuxPlatform
from qnx_workbench.platforms.protocol import Platform
from qnx_workbench.platforms.qnx.platform import QnxPlatform
from qnx_workbench.transport.protocol import Transport


def create_platform(
    os: Os, transport: Transport, *, name: str, scratch: str, uid: int, runner: Callable[[], Awaitable[str]]
) -> Platform:
    """One for each connection to the target `name`. `uid` is the user that `transport` runs commands as."""
    makers: dict[Os, Callable[[], Platform]] = {
        "qnx": lambda: QnxPlatform(transport, name=name, uid=uid),
        "linux": lambda: LinuxPlatform(transport, scratch=scratch, runner=runner),
    }
    return makers[os]()
