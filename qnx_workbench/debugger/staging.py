"""Lays out a core and its checked files in gdb's folder, which is all that gdb can see of a system."""

import contextlib
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from qnx_workbench.debugger.mi import console
from qnx_workbench.debugger.modules import Module
from qnx_workbench.debugger.rebuilt_objects import rebuild_image
from qnx_workbench.elf.core_facts import CoreFacts
from qnx_workbench.elf.core_memory import CoreMemory
from qnx_workbench.host.files import make_private_directory
from qnx_workbench.platforms.systems import SYSTEMS
from qnx_workbench.platforms.toolchain import Debugger

LOAD_CORE = "-target-select core core"


def stage(
    folder: Path,
    debugger: Debugger,
    core: Path,
    facts: CoreFacts,
    modules: Sequence[Module],
    debug_folders: Sequence[Path],
) -> list[str]:
    """Links the core and its files into `folder`, and returns the commands that load them. It blocks."""
    translate = SYSTEMS[facts.os].translate_core if debugger.reads != facts.os else None
    if translate:
        translate(core, folder / "core")
    else:
        link(folder / "core", core)
    commands = [LOAD_CORE]
    program = next((module.code for module in modules if module.loaded is facts.program), None)
    # gdb follows the loader's list, which gives it thread-local variables, only from the program itself.
    follows_loader = program is not None and not translate
    if program and follows_loader:
        link(folder / "program", program.path)
        _link_libraries(folder, modules)
        commands.insert(0, "-file-exec-and-symbols program")
    else:
        commands.insert(0, "-gdb-set auto-solib-add off")
    if debugger.reads == "linux":
        commands.insert(0, "-gdb-set osabi GNU/Linux")
    with core.open("rb") as file:
        memory = CoreMemory(file)
        for index, module in enumerate(modules):
            link_debug_file(folder, module)
            if not (module.code and follows_loader):
                commands += _add_by_address(folder, f"object{index}", module, memory)
    debug_links = {f"debug{index}": path for index, path in enumerate(debug_folders)}
    for name, path in debug_links.items():
        link(folder / name, path)
    return [f"-gdb-set debug-file-directory {':'.join(['debug', *debug_links])}", *commands]


def link(place: Path, file: Path) -> None:
    make_private_directory(place.parent)
    place.symlink_to(file.absolute())


def _link_libraries(folder: Path, modules: Sequence[Module]) -> None:
    """Links each library under its path on the target, and by name for paths that gdb cannot follow."""
    uses = Counter(module.loaded.name for module in modules)
    for module in modules:
        if not module.code:
            continue
        places = places_in_root(folder, module.loaded.path, module.loaded.alias)
        if uses[module.loaded.name] == 1:
            places.append(folder / "search" / module.loaded.name)
        link_where_possible(places, module.code.path)


def places_in_root(folder: Path, *paths: str | None) -> list[Path]:
    """Returns where gdb looks for each path of the target. One that could lead elsewhere is left out."""
    plain = (path for path in paths if path and path.startswith("/") and os.path.normpath(path) == path)
    return [folder / "root" / path.lstrip("/") for path in plain]


def link_where_possible(places: Sequence[Path], file: Path) -> None:
    """Links `file` at each place. A target names them, so they may be absurd or lie on top of each other."""
    for place in places:
        with contextlib.suppress(OSError, ValueError):
            link(place, file)


def link_debug_file(folder: Path, module: Module) -> None:
    build_id = module.loaded.build_id
    if build_id and module.debug and module.code and not module.code.has_debug_info:
        with contextlib.suppress(FileExistsError):
            link(folder / "debug/.build-id" / build_id[:2] / f"{build_id[2:]}.debug", module.debug.path)


def _add_by_address(folder: Path, name: str, module: Module, memory: CoreMemory) -> list[str]:
    commands = []
    if module.in_core and not module.code:
        (folder / f"{name}-image").write_bytes(rebuild_image(memory, module.loaded.base))
        commands.append(f"add-symbol-file {name}-image -o 0")
    if file := module.code or module.debug:
        link(folder / name, file.path)
        bias = (module.loaded.base - file.headers.link_base) % 2**64
        commands.append(f"add-symbol-file {name} -o {bias:#x}")
    return [console(command) for command in commands]
