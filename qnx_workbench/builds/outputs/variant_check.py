"""Reads from a binary whether it was compiled as a variant, since a project may ignore flags. It blocks."""

import mmap
import os
import re
from dataclasses import replace

from qnx_workbench.model.builds import Artifact, BuildResult, Variant
from qnx_workbench.model.errors import WorkbenchError

MAX_NAMED = 5

# Compiled code names these. A program that was only linked with a sanitizer has `__asan_init` too.
_MARKS: dict[Variant, tuple[bytes, ...]] = {
    "asan": (b"__asan_version_mismatch_check",),
    # Code with nothing to check makes none of these calls, but its debug information has the flag.
    "ubsan": (b"__ubsan_handle_", b"-fsanitize=undefined", b"libubsan.so"),
    "tsan": (b"__tsan_func_entry", b"-fsanitize=thread"),
    "coverage": (b".gcda\0",),
}
# gcc notes its flags in the debug information.
_PRODUCER = re.compile(rb"GNU C(?:\+\+)?\d\w* [^\0]{0,4000}")
_LEVEL = re.compile(rb" -O(\w*)")


def keep_to_variant(result: BuildResult) -> BuildResult:
    """Leaves out the programs that lack the result's variant, and raises if that is all of them.

    A library that lacks it stays, since it may be a vendor's. The `warning` names both kinds.
    """
    variant = result.variant
    lacking = [artifact for artifact in result.artifacts if variant and not _shows(artifact, variant)]
    if not lacking:
        return result
    names = ", ".join(os.path.relpath(artifact.path, result.directory) for artifact in lacking[:MAX_NAMED])
    message = (
        f"The variant {variant} did not take effect in {names}{', and more' * (len(lacking) > MAX_NAMED)}."
    )
    deciding = [artifact for artifact in result.artifacts if artifact.is_program] or result.artifacts
    if set(deciding) <= set(lacking):
        hint = (
            "The project did not compile it, overrode the flags, or ran a compiler by its full path. "
            "Name its goal in `make_args`, have its rules use $(CC), or leave `variant` out."
        )
        failed = replace(result, artifacts=(), variant=None)
        raise WorkbenchError("build_failed", message, hint, partial=failed)
    kept = (artifact for artifact in result.artifacts if not (artifact.is_program and artifact in lacking))
    return replace(result, artifacts=tuple(kept), warning=message)


def _shows(artifact: Artifact, variant: Variant) -> bool:
    """Returns False if the binary lacks the variant. A stripped one cannot tell how it was optimised."""
    with open(artifact.path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        if variant in _MARKS:
            return any(content.find(mark) >= 0 for mark in _MARKS[variant])
        if not artifact.debug_info:
            return content.rfind(b".symtab\0") < 0
        levels = [[b"0", *_LEVEL.findall(producer)][-1] for producer in _PRODUCER.findall(content)]
    return not levels or any((level == b"0") == (variant == "debug") for level in levels)
