"""Output that is too long to return whole."""

from qnx_workbench.model.runs import gap_mark


def both_ends(output: bytes, limit: int) -> bytes:
    """At most `limit` bytes. The end is kept with the start, since it usually says what went wrong."""
    if len(output) <= limit:
        return output
    half = limit // 2 - 32
    return output[:half] + gap_mark(len(output) - 2 * half).encode() + output[-half:]
