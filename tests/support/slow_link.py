"""A link with a board's delay, and OpenSSH's client on it."""

import asyncio
import contextlib
import subprocess

from tests.support.needs import need
from tests.support.waiting import until

ROUND_TRIP_S = 0.05


@contextlib.asynccontextmanager
async def slow_link(port):
    """Yields a port on loopback that reaches `port`, with each byte held for half of the round trip."""

    async def carry(reader, writer):
        loop, arrivals = asyncio.get_running_loop(), asyncio.Queue()

        async def deliver():
            while True:
                due, data = await arrivals.get()
                await asyncio.sleep(due - loop.time())
                if not data:
                    return writer.close()
                writer.write(data)

        delivering, data = asyncio.create_task(deliver()), True
        while data:
            try:
                data = await reader.read(65536)
            except OSError:
                data = b""
            arrivals.put_nowait((loop.time() + ROUND_TRIP_S / 2, data))
        await delivering

    async def join(near_reader, near_writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.gather(carry(near_reader, far_writer), carry(far_reader, near_writer))

    server = await asyncio.start_server(join, "127.0.0.1", 0)
    with contextlib.closing(server):
        yield server.sockets[0].getsockname()[1]


def ssh_command(sshd, port, folder):
    (folder / "known").write_text(f"[{sshd.host}]:{port} {sshd.public_host_key}\n")
    settings = [f"Port={port}", f"IdentityFile={sshd.key}", f"UserKnownHostsFile={folder}/known"]
    settings.append(f"ControlPath={sshd.directory}/master")
    return [need("ssh"), "-F", "none", *(f"-o{each}" for each in settings), f"{sshd.user}@{sshd.host}"]


@contextlib.asynccontextmanager
async def with_master(sshd, ssh):
    """Keeps a connection open, which the command `ssh` then shares."""
    master = subprocess.Popen([*ssh, "-MN"])
    try:
        await until((sshd.directory / "master").exists)
        yield
    finally:
        master.terminate()
        master.wait()
