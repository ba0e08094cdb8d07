"""When a boot's logins are tried. The console is a file, and no guest runs."""

from types import SimpleNamespace

import pytest

from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.targets.machines import readiness
from qnx_workbench.targets.machines.console import ConsoleLog
from qnx_workbench.targets.records import TargetRecord


async def test_a_refusal_while_slm_starts_services_is_not_final(capabilities, tmp_path, monkeypatch):
    console = ConsoleLog(tmp_path / "console")
    console.path.write_text("Startup complete\nslm: [COMMAND] startup 'all'\n")
    record = TargetRecord(
        name="vm", kind="qemu", os="qnx", directory="/image", machine={"folder": str(tmp_path)}
    )
    logins = []

    async def refuse(name):
        logins.append(name)
        if len(logins) == 4:
            console.path.write_text(f"{console.path.read_text()}login: ")
        raise WorkbenchError("ssh_failed", "sshd refused every key.", "", details={"needs": "password"})

    monkeypatch.setattr(capabilities.targets, "connect", refuse)
    monkeypatch.setattr(readiness, "find_qemu", lambda record: SimpleNamespace(ours=True))
    monkeypatch.setattr(readiness, "EARLY_RETRY_S", 0.02)
    monkeypatch.setattr(readiness, "RETRY_S", 0.02)
    with pytest.raises(WorkbenchError, match="vm booted, but sshd refused"):
        await readiness.Readiness(capabilities.targets, record, console, since=0, kvm=False).wait(60)
    assert len(logins) > 4
