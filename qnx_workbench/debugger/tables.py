"""Lays the hits of probes out as tables, for the screen and the terminal."""

from collections.abc import Iterator, Sequence

from qnx_workbench.model.debugging import ProbeHit


def tabulate(hits: Sequence[ProbeHit]) -> Iterator[tuple[list[str], list[list[str]]]]:
    """Yields the titles and rows of a table for each set of expressions. `#` is the order of all hits."""
    has_threads = len({hit.thread for hit in hits}) > 1
    tables: dict[tuple[str, ...], list[list[str]]] = {}
    for number, hit in enumerate(hits, 1):
        cells = [("#", str(number)), *[("thread", str(hit.thread))] * has_threads]
        if hit.watch:
            writer = f"{hit.at} in {hit.function}{f', by {hit.via}' if hit.via else ''}"
            writer += "".join(f", or {other}" for other in hit.also or ())
            change = (f"old {hit.watch}", hit.old or ""), ("new", hit.new or "")
            cells += [*change, *hit.values.items(), ("written at", writer)]
        else:
            cells += [("at", hit.at), *hit.values.items()]
        tables.setdefault(tuple(title for title, _ in cells), []).append([text for _, text in cells])
    return ((list(titles), rows) for titles, rows in tables.items())
