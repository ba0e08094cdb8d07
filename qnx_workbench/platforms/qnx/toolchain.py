"""The SDP's qcc, q++ and gdb, and what QNX's C library does differently."""

from pathlib import Path

from qnx_workbench.host.context import Host
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.targets import Arch
from qnx_workbench.platforms.linux import toolchain as stock
from qnx_workbench.platforms.qnx.build_advice import ADVICE, SYMBOL_LIBRARIES
from qnx_workbench.platforms.qnx.releases import family_of
from qnx_workbench.platforms.qnx.sdp import Sdp, find_sdp, require_sdp
from qnx_workbench.platforms.toolchain import (
    GNU_PROGRAMS,
    Conventions,
    Debugger,
    GnuTools,
    Toolbox,
    Toolchain,
    cpu_name,
)

CONVENTIONS = Conventions(
    os="qnx",
    title="QNX",
    compiler_system="qcc",
    thread_flags=(),
    link_flags=(),
    has_slog2=True,
    has_neutrino=True,
    native_flags=("-D_QNX_SOURCE",),
    native_link_choices=((),),
    recursive_make_os="nto",
    c_libraries=r"ldqnx.*|lib[cm]\.so\.\d+",
    runtime_libraries=r"lib(gcc_s|stdc\+\+|c\+\+|catalog|slog2|socket|regex|(a|ub|l)san)\.so\.\d+",
    symbol_libraries=SYMBOL_LIBRARIES,
    advice=ADVICE,
    cxx_library="libc++",
    feature_macro="_QNX_SOURCE",
)


async def find_library_folders(host: Host, arch: Arch, release: str | None = None) -> tuple[Path, ...]:
    sdp = await find_sdp(host, release)
    return sdp.library_folders(arch) if sdp else ()


async def find_toolchain(host: Host, arch: Arch, release: str | None = None) -> Toolchain:
    sdp = await require_sdp(host, release)
    is_usual = sdp.root == (await require_sdp(host)).root
    qcc, qxx = sdp.tool("qcc"), sdp.tool("q++")
    if qcc is None:
        hint = "Install the SDP's host tools with the QNX Software Center."
        raise WorkbenchError("tool_missing", f"The SDP at {sdp.host_dir} has no qcc.", hint)
    variant = f"gcc_nto{arch}"
    settings = {
        "CMAKE_SYSTEM_NAME": "QNX",
        "CMAKE_SYSTEM_PROCESSOR": cpu_name(arch),
        "CMAKE_C_COMPILER": str(qcc),
        "CMAKE_C_COMPILER_TARGET": variant,
        "CMAKE_CXX_COMPILER": str(qxx or "q++"),
        "CMAKE_CXX_COMPILER_TARGET": f"{variant}_cxx",
        "CMAKE_ASM_COMPILER_TARGET": variant,
        "CMAKE_SYSROOT": str(sdp.target_dir),
        # Headers are shared, but each architecture's libraries are in a folder of their own.
        "CMAKE_FIND_ROOT_PATH": f"{sdp.target_dir / arch};{sdp.target_dir}",
        "CMAKE_FIND_ROOT_PATH_MODE_PROGRAM": "NEVER",
        "CMAKE_FIND_ROOT_PATH_MODE_LIBRARY": "ONLY",
        "CMAKE_FIND_ROOT_PATH_MODE_INCLUDE": "ONLY",
    }
    return Toolchain(
        conventions=CONVENTIONS,
        arch=arch,
        cc=(str(qcc), f"-V{variant}"),
        cxx=(str(qxx), f"-V{variant}_cxx") if qxx else None,
        ar=str(sdp.tool(f"nto{cpu_name(arch)}-ar") or "ar"),
        environment=sdp.environment,
        cmake_settings=settings,
        gnu=_gnu_tools(sdp, arch),
        licence_statuses=range(129, 134),
        release=sdp.release,
        folder_tag="" if is_usual else family_of(sdp.release) or "",
    )


def _gnu_tools(sdp: Sdp, arch: Arch) -> GnuTools:
    """Returns the GNU programs that qcc runs. Some SDPs have a compiler only with its version in its name."""
    cpu, folder = cpu_name(arch), sdp.host_dir / "usr/bin"
    triplet = f"{cpu}-{'pc' if cpu == 'x86_64' else 'unknown'}-nto-qnx{sdp.release or ''}"
    programs = {}
    for name in GNU_PROGRAMS:
        plain = sdp.tool(f"nto{cpu}-{name}") or sdp.tool(f"{triplet}-{name}")
        if path := plain or max(folder.glob(f"{triplet}-{name}-[0-9]*"), default=None):
            programs[name] = str(path)
    below = (f"{arch}/usr/lib", f"{arch}/usr/local/lib", "usr/lib", "usr/share")
    packages = tuple(sdp.target_dir / name / "pkgconfig" for name in below)
    return GnuTools(triplet=triplet, programs=programs, package_folders=packages, sysroot=sdp.target_dir)


async def find_toolbox(host: Host, arch: Arch, release: str | None = None) -> Toolbox:
    """Returns the gdb of the release's SDP, and then stock gdb, for which the core is translated.

    Without that SDP, another release's gdb is the last resort.
    """
    debuggers = (await stock.find_toolbox(host, arch)).debuggers
    if sdp := await find_sdp(host, release):
        return Toolbox(debuggers=(*_gdb_of(sdp, arch), *debuggers), library_folders=sdp.library_folders(arch))
    return Toolbox(debuggers=(*debuggers, *_gdb_of(await find_sdp(host), arch)), library_folders=())


def _gdb_of(sdp: Sdp | None, arch: Arch) -> tuple[Debugger, ...]:
    if sdp and (program := sdp.tool(f"nto{cpu_name(arch)}-gdb")):
        return (Debugger(program=str(program), environment=sdp.environment, reads="qnx"),)
    return ()
