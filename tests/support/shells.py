"""Runs the command from target_shell on a real terminal."""

import asyncio
import contextlib
import os
import pty

from tests.support.waiting import until

ASK = b'test -t 0 && echo "at=$HOME:$PWD."; exit 7\n'


async def run_on_a_terminal(command):
    """Returns the command's status and all that it showed, after typing ASK at the first prompt."""
    assert command["ok"], command
    ours, theirs = pty.openpty()
    os.set_blocking(ours, False)
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    process = await asyncio.create_subprocess_exec(
        *command["argv"], cwd=command["cwd"], start_new_session=True, **streams
    )
    shown = bytearray()

    def read():
        with contextlib.suppress(BlockingIOError):
            shown.extend(os.read(ours, 65536))
        return process.returncode is not None

    try:
        await until(lambda: read() or b"$ " in shown or b"# " in shown, describe=shown.decode)
        os.write(ours, ASK)
        await until(read, describe=shown.decode)
        read()
        return process.returncode, shown.decode()
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
        os.close(ours)
        os.close(theirs)
