"""Names the kind of a sanitizer's report, by the name of the sanitizer's own check where it has one."""

import re

from qnx_workbench.crashes.sanitizers.text import THREAD, UNDEFINED, PrintedReport

# By default UBSan prints only a sentence. The first row that matches it names the check.
_UNDEFINED_KINDS = (
    (r"^(signed integer overflow|negation of|division of)", "signed-integer-overflow"),
    (r"^unsigned integer overflow", "unsigned-integer-overflow"),
    (r"^division by zero", "division-by-zero"),
    (r"^(shift exponent|left shift of)", "invalid-shift"),
    (r"^index .* out of bounds", "out-of-bounds-index"),
    (r"^null pointer (passed|returned)", "invalid-null-value"),
    (r"^(applying .*offset|pointer index expression|(addition|subtraction) of unsigned)", "pointer-overflow"),
    (r"null pointer", "null-pointer-use"),
    (r"misaligned address|assumption of .* alignment", "misaligned-pointer-use"),
    (r"insufficient space", "insufficient-object-size"),
    (r"not a valid value for type", "invalid-value-load"),
    (r"outside the range of representable", "float-cast-overflow"),
    (r"without returning a value", "missing-return"),
    (r"unreachable program point", "unreachable-call"),
    (r"^variable length array", "non-positive-vla-bound"),
    (r"does not point to an object of type", "dynamic-type-mismatch"),
    (r"incorrect function type", "function-type-mismatch"),
    (r"^implicit conversion", "implicit-conversion"),
    (r"^passing zero to", "invalid-builtin-use"),
)
# Headlines that do not begin with their kind, for a report whose SUMMARY line is missing.
_HEADLINE_KINDS = (
    (r"^attempting double-free", "double-free"),
    (r"^attempting free", "bad-free"),
    (r"^requested allocation size", "allocation-size-too-big"),
    (r"out of memory", "out-of-memory"),
)


def kind_of(report: PrintedReport) -> str:
    if report.tool == UNDEFINED and not report.pid:
        return _first_match(_UNDEFINED_KINDS, report.headline) or "undefined-behavior"
    if report.tool == THREAD:
        return "-".join(re.split(r" \(| on (?:unknown )?address", report.headline)[0].split())
    words = (report.verdict or report.headline).split() or ["unknown"]
    return _first_match(_HEADLINE_KINDS, report.headline) or words[0].rstrip(":")


def _first_match(rows: tuple[tuple[str, str], ...], headline: str) -> str | None:
    return next((kind for pattern, kind in rows if re.search(pattern, headline)), None)
