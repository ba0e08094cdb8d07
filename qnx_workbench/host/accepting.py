"""Accepts connections so that idle ones neither use up the descriptors nor keep a real client out.

asyncio's servers accept without limit, and a plain limit would be filled by whoever came first. Here a
newcomer always gets in, and the connection that has been idle the longest makes room for it.
"""

import asyncio
import contextlib
import socket
import time
from collections.abc import AsyncIterator, Callable

MAX_IDLE = 128
LEAST_STAY_S = 0.1
"""However fast connections come, each has this long to speak."""
_RETRY_S = 0.1


class IdleConnections:
    """Connections that nothing is being done for, oldest first."""

    def __init__(self, timeout_s: float | None = None) -> None:
        self._timeout_s = timeout_s
        self._since: dict[asyncio.WriteTransport, float] = {}
        self._timers: dict[asyncio.WriteTransport, asyncio.TimerHandle] = {}

    def add(self, transport: asyncio.WriteTransport, *, times_out: bool = True) -> None:
        self.discard(transport)
        self._since[transport] = time.monotonic()
        if times_out and self._timeout_s is not None:
            loop = asyncio.get_running_loop()
            self._timers[transport] = loop.call_later(self._timeout_s, self._close, transport)

    def discard(self, transport: asyncio.WriteTransport) -> None:
        self._since.pop(transport, None)
        if timer := self._timers.pop(transport, None):
            timer.cancel()

    async def make_room(self) -> None:
        if len(self._since) >= MAX_IDLE:
            for transport in list(filter(_has_ended, self._since)):
                self.discard(transport)
        while len(self._since) >= MAX_IDLE:
            oldest, since = next(iter(self._since.items()))
            if (left_s := since + LEAST_STAY_S - time.monotonic()) > 0:
                await asyncio.sleep(left_s)
            else:
                self._close(oldest)

    def _close(self, transport: asyncio.WriteTransport) -> None:
        self.discard(transport)
        if not _has_ended(transport):
            transport.abort()


def _has_ended(transport: asyncio.WriteTransport) -> bool:
    return transport.is_closing() and not transport.get_write_buffer_size()


@contextlib.asynccontextmanager
async def accepting(
    listener: socket.socket,
    create_protocol: Callable[[], asyncio.BaseProtocol],
    newcomers: IdleConnections,
    *others: IdleConnections,
) -> AsyncIterator[None]:
    """Serves a bound socket. A connection stays among `newcomers` until the server discards it from them."""
    loop = asyncio.get_running_loop()

    async def accept_one() -> None:
        link, _ = await loop.sock_accept(listener)
        with contextlib.ExitStack() as unless_served:
            unless_served.callback(link.close)
            for idle in (*others, newcomers):
                await idle.make_room()
            unless_served.pop_all()
        # The protocol reads only after this has returned, so it cannot discard the connection first.
        transport, _ = await loop.connect_accepted_socket(create_protocol, link)
        newcomers.add(transport)

    async def accept_for_ever() -> None:
        while True:
            try:
                await accept_one()
            except OSError:
                # Out of descriptors, most likely. The client waits in the kernel's queue.
                await asyncio.sleep(_RETRY_S)

    listener.setblocking(False)
    listener.listen(socket.SOMAXCONN)
    task = asyncio.create_task(accept_for_ever())
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])
        listener.close()
