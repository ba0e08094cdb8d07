import os
import signal
import subprocess

from qnx_workbench.targets import guests


async def test_qemu_is_ended_by_a_python_that_lacks_the_pidfd_calls(monkeypatch):
    monkeypatch.delattr(os, "pidfd_open", raising=False)
    monkeypatch.delattr(signal, "pidfd_send_signal", raising=False)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        monkeypatch.setattr(guests, "find_qemu", lambda record: guests.Qemu(process.pid, ours=True))
        assert await guests.end_qemu(None)
        assert process.wait() == -signal.SIGTERM
    assert not await guests.end_qemu(None)
