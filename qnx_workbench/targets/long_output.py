"""Output that is too long to return whole."""

from qnx_workbench.model.runs import gap_mark


def both_ends(output: bytes, limit: int) -> bytes:
    """Keeps `limit` bytes at most, from the start and from the end, which usually says what went wrong."""
    if len(output) <= limit:
        return output
    half = limit // 2 - 32
    return output[:half] + gap_mark(len(output) - 2 * half).encode() + output[-half:]
