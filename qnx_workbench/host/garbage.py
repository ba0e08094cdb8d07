"""When Python collects garbage. Each collection stalls the loop that the screen and the agents share."""

import gc


def collect_in_short_pauses() -> None:
    """Ends a start, which hardly collected. What it made is never walked again.

    Young objects are collected often, so that each pause is a few milliseconds. A full collection walks
    every kept log entry, and so is rare.
    """
    gc.freeze()
    gc.set_threshold(700, 10, 500)
