"""Writes the cross file or the native file that tells Meson of a toolchain."""

import shlex
from collections.abc import Mapping, Sequence

from qnx_workbench.builds.host_libraries.slog2 import Slog2
from qnx_workbench.builds.job import Job
from qnx_workbench.builds.systems.configuring import compilers, package_search
from qnx_workbench.platforms.toolchain import cpu_name

MACHINE_FILE = "qnx-workbench-machine.ini"

Value = str | bool | Sequence[str]


def own_flags(job: Job, slog2: Slog2) -> dict[str, list[str]]:
    """Returns the flags that every build at the site needs, after the environment's, by Meson's option."""
    site = job.site
    # The compiler's wrapper adds the library's too, but an editor sees only these.
    headers = [*(job.neutrino.compile_flags if job.neutrino else ()), *slog2.include_flags]
    flags = {}
    for language, variable in (("c", "CFLAGS"), ("cpp", "CXXFLAGS")):
        inherited = shlex.split(site.variable(variable))
        flags[f"{language}_args"] = [*inherited, *shlex.split(site.variable("CPPFLAGS"))]
        flags[f"{language}_args"] += [*site.path_flags, *headers]
        flags[f"{language}_link_args"] = [*inherited, *shlex.split(site.variable("LDFLAGS"))]
        flags[f"{language}_link_args"] += [*slog2.library_flags, *site.toolchain.conventions.link_flags]
    return flags


def machine_text(job: Job, flags: Mapping[str, Sequence[str]], *, has_own_packages: bool) -> str:
    toolchain = job.site.toolchain
    programs: dict[str, Value] = {**compilers(job), "ar": toolchain.ar}
    sections: dict[str, Mapping[str, Value]] = {"binaries": programs, "built-in options": flags}
    if gnu := toolchain.gnu:
        programs |= {name: path for name, path in gnu.programs.items() if name not in ("gcc", "g++")}
        # Meson 1.3 renamed the entry.
        programs |= dict.fromkeys(("pkgconfig", "pkg-config"), "pkg-config")
        cpu = cpu_name(toolchain.arch)
        sections["host_machine"] = {"system": toolchain.os, "cpu_family": cpu, "cpu": cpu, "endian": "little"}
        folders, sysroot = package_search(gnu, has_own=has_own_packages)
        properties: dict[str, Value] = {"needs_exe_wrapper": True, "pkg_config_libdir": folders}
        sections["properties"] = properties | ({"sys_root": sysroot} if sysroot else {})
    lines = []
    for title, entries in sections.items():
        lines += [f"[{title}]", *(f"{name} = {_literal(value)}" for name, value in entries.items()), ""]
    return "\n".join(lines)


def _literal(value: Value) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        # A machine file has no escapes, so only three quotes can enclose one.
        return f"'''{value}'''" if "'" in value else f"'{value}'"
    return f"[{', '.join(map(_literal, value))}]"
