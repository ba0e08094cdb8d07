"""QNX's dumper: where it keeps cores, and how to get one of a running process from it."""

import re

from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.platforms.protocol import Platform
from qnx_workbench.transport.protocol import Transport
from qnx_workbench.transport.qnx_path import EXTEND_PATH

DUMP_TIMEOUT_S = 4
# A relative one lies in the home of the program's user.
_USUAL_DIRECTORIES = ("/data/var/dumper", "cores", "/var/dumps", ".", "/tmp")
_USUAL_CORE_FOLDERS = ("/data/var/dumper", "/var/dumps", "~/cores", "~")
_DUMP = f'{EXTEND_PATH}; dumper -p "$1" -d "$2" </dev/null >&2; ls "$2"'
# The kernel, the file systems, and the drivers and servers that those and dumper's own output go through.
_NEEDED = re.compile(r"(procnto|dev[bcf]-|fs-|io-(sock|pkt|usb)).*|dumper|pipe|slogger2|pci-server")
_CORE_NAME = re.compile(r".+\.core(\.gz)?")


def core_directories(dumper_args: str | None) -> tuple[str, ...]:
    named = re.findall(r"(?:^|\s)-[dD]\s*(\S+)", dumper_args or "")
    return tuple(dict.fromkeys((*named, *_USUAL_DIRECTORIES)))


def depends_on(program: str) -> bool:
    return bool(_NEEDED.fullmatch(program))


async def dump_live(transport: Transport, pid: int, directory: str) -> str:
    """Returns the core that `dumper -p` wrote in `directory`. The option is documented up to 7.1 only."""
    result = await transport.run(["sh", "-c", _DUMP, "sh", str(pid), directory], timeout_s=DUMP_TIMEOUT_S)
    for name in result.text.splitlines():
        if _CORE_NAME.fullmatch(name):
            return f"{directory}/{name}"
    said = result.stderr.decode(errors="replace").strip()[-200:] or "it wrote no core"
    hint = "It is expected to need root: log in as root, or enable sudo on this target."
    raise WorkbenchError("core_not_found", f"`dumper -p {pid}` failed: {said.rstrip('.')}.", hint)


async def find_core_folders(transport: Transport, system: Platform) -> tuple[str, ...]:
    return folders_of_dumper((await system.describe()).dumper_args)


def folders_of_dumper(command_line: str | None) -> tuple[str, ...]:
    """Returns the folder of `-d`, and that of `-D` in the home. With neither it is the home, or /tmp."""
    words = (command_line or "").split()
    options = {
        word[:2]: word[2:] or following
        for word, following in zip(words, [*words[1:], ""], strict=False)
        if word[:2] in ("-d", "-D")
    }
    if not options.get("-d", "").startswith("/"):
        return (*_USUAL_CORE_FOLDERS, "/tmp") if words else _USUAL_CORE_FOLDERS
    in_home = options.get("-D")
    return (options["-d"], f"~/{in_home}") if in_home else (options["-d"],)
