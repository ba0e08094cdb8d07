"""Output that is too long to return whole."""


def both_ends(output: bytes, limit: int) -> bytes:
    """At most `limit` bytes. The end is kept with the start, since it usually says what went wrong."""
    if len(output) <= limit:
        return output
    half = limit // 2 - 32
    return b"%b\n[... %d bytes left out ...]\n%b" % (output[:half], len(output) - 2 * half, output[-half:])
