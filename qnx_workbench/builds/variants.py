"""Gives the flags and the folder of each build variant, for any build system."""

from dataclasses import dataclass, replace
from pathlib import Path

from qnx_workbench.model.builds import Variant
from qnx_workbench.model.errors import invalid_argument
from qnx_workbench.platforms.toolchain import Toolchain


@dataclass(frozen=True, kw_only=True)
class VariantFlags:
    """What a variant adds to a build. It comes after the project's own flags, so that it wins."""

    compile_flags: tuple[str, ...] = ()
    """For C and for C++."""
    link_flags: tuple[str, ...] = ()
    """For programs and for shared libraries."""
    libraries: tuple[str, ...] = ()
    """They go after the objects of each link."""
    suffix: str = ""
    """Ends the name of the variant's build folder, as `-asan` does."""

    @property
    def environment(self) -> dict[str, str]:
        """For the build's commands. A tool that the project builds and runs must not fail it by a leak."""
        return {"ASAN_OPTIONS": "detect_leaks=0"} if self.suffix == "-asan" else {}


# The C library's fortified functions need an optimiser, and hide their accesses from a sanitizer.
_FOR_FINDING_BUGS = ("-g", "-U_FORTIFY_SOURCE")
_COUNTING = ("-fprofile-arcs", "-ftest-coverage")


def _sanitizer(name: str) -> VariantFlags:
    flag = f"-fsanitize={name}"
    return VariantFlags(
        compile_flags=(*_FOR_FINDING_BUGS, "-fno-omit-frame-pointer", flag), link_flags=(flag,)
    )


_FLAGS: dict[Variant, VariantFlags] = {
    "debug": VariantFlags(compile_flags=(*_FOR_FINDING_BUGS, "-O0", "-UNDEBUG")),
    "release": VariantFlags(compile_flags=("-g", "-O2", "-DNDEBUG")),
    "asan": _sanitizer("address"),
    "ubsan": _sanitizer("undefined"),
    "tsan": _sanitizer("thread"),
    "coverage": VariantFlags(compile_flags=(*_FOR_FINDING_BUGS, "-O0", *_COUNTING), link_flags=_COUNTING),
}


def variant_flags(variant: Variant | None, toolchain: Toolchain) -> VariantFlags:
    """Returns what `variant` adds, which for None is nothing. Raises if the platform lacks the variant."""
    if variant is None:
        return VariantFlags()
    if variant == "tsan" and toolchain.os == "qnx":
        hint = "Look for races on a Linux target, such as `local`. QNX has the variants asan and ubsan."
        raise invalid_argument("variant", "QNX has no thread sanitizer", hint)
    flags = replace(_FLAGS[variant], suffix=f"-{variant}")
    if Path(toolchain.cc[0]).name != "qcc":
        return flags
    # qcc may leave these runtimes out. A sanitizer's must also be loaded before the project's libraries.
    if variant in ("asan", "ubsan"):
        return replace(flags, link_flags=(*flags.link_flags, f"-l{variant}"), libraries=(f"-l{variant}",))
    if variant == "coverage":
        return replace(flags, compile_flags=(*flags.compile_flags, "-nopipe"), libraries=("-lgcov",))
    return flags
