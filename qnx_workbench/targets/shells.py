"""The command that gives the person a shell on a target."""

from qnx_workbench.host.context import Host
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.targets import ShellCommand
from qnx_workbench.targets.addresses import account
from qnx_workbench.targets.registry import Registry


async def shell_command(host: Host, targets: Registry, name: str) -> ShellCommand:
    """Returns the command without logging in, so that it also serves when the workbench's own link fails."""
    if targets.record(name).kind == "local":
        shells = filter(None, (host.environment.get("SHELL"), account().pw_shell))
        shell = next(filter(None, map(host.which, shells)), "/bin/sh")
        return ShellCommand((shell,), str(host.workspace.root))
    if not (ssh := host.which("ssh")):
        hint = "Install OpenSSH's client, such as the package openssh-client."
        raise WorkbenchError("tool_missing", f"A shell on {name} needs ssh, which is not on PATH.", hint)
    async with targets.lock(name, holder="opening a shell"):
        _, route = await targets.find_route(targets.record(name))
        folder = host.locations.session / "shells" / name
        argv = await (await targets.dialer()).ssh_command(route, ssh, folder)
    return ShellCommand(argv, str(host.locations.folder_for_ssh()))
