"""Searches a saved text for all that is not its log: listings, crash lines and sanitizer reports."""

import re
from dataclasses import replace
from functools import partial
from itertools import islice

from qnx_workbench.crashes.crash_lines import explain_crash_lines
from qnx_workbench.crashes.sanitizers.builds import explain_saved_reports
from qnx_workbench.crashes.sanitizers.text import PrintedReport, find_reports, may_hold_reports
from qnx_workbench.host.context import Host
from qnx_workbench.host.text_files import too_large
from qnx_workbench.logs.saved_text import SavedText
from qnx_workbench.model.targets import FileKind
from qnx_workbench.platforms.qnx.crash_lines import find_crash_lines
from qnx_workbench.platforms.qnx.pidin.commands import PROMPT
from qnx_workbench.platforms.qnx.pidin.listings import Listings
from qnx_workbench.platforms.qnx.pidin.rows import read_facts
from qnx_workbench.waits.findings import diagnose
from qnx_workbench.workflows.saved_files.contents import HEAD_BYTES, SMALL_BYTES, SavedFile
from qnx_workbench.workflows.saved_files.foreign import explain, unrecognised
from qnx_workbench.workflows.saved_files.pidin import find_listings, to_samples

MAX_SEARCHED_BYTES = 32 << 20
MAX_CRASH_LINES = 1000

# Each begins with a fixed word, which is found many times faster than a choice of words.
_KEYWORDS = [
    re.compile(sign.encode())
    for sign in (
        r"pid[ \t|]+(?:tid|name|Arguments)",
        *(rf"{state}(?<=\d[a-z]\s{state})" for state in ("RECEIVE", "REPLY", "SEND", "MUTEX", "JOIN")),
        "terminated SIG",
        "Sanitizer",
        ": runtime error: ",
        " FreeMem:",
    )
]
# A prompt ends a listing, and the line after it ends a sanitizer's report.
_BETWEEN_PARTS = "#\n[... left out ...]"


def search(saved: SavedFile) -> SavedFile:
    """Adds listings and crashes to `saved`. Raises `unrecognised_file` if it has neither, nor a log."""
    text = saved.text
    assert text
    is_whole = text.size <= SMALL_BYTES
    searched, stopped_at = (
        ("\n".join(text.blocks(text.size)), None) if is_whole else _parts_with_keywords(text)
    )
    crashes = tuple(islice(find_crash_lines(searched), MAX_CRASH_LINES + 1))
    printed = find_reports(searched) if may_hold_reports(searched) else []
    notes = [saved.note]
    if stopped_at:
        notes.append(f"Only the first {stopped_at >> 20} MiB were searched for listings and crashes.")
    if len(crashes) > MAX_CRASH_LINES:
        notes.append(f"Only the first {MAX_CRASH_LINES:,} crash lines are given.")
    saved = replace(
        saved,
        is_searched=True,
        facts=read_facts(searched),
        crashes=crashes[:MAX_CRASH_LINES],
        explain_crashes=partial(_explain_crashes, printed) if printed or crashes else None,
        note=" ".join(filter(None, notes)) or None,
    )
    listings = find_listings(searched)
    if listings.found and not (is_whole or saved.log):
        if text.size > MAX_SEARCHED_BYTES:
            raise too_large(saved.path, f"is a pidin listing of {text.size >> 20} MiB", MAX_SEARCHED_BYTES)
        listings, is_whole = find_listings("\n".join(text.blocks(text.size))), True
    readable = [listing for listing in listings.found if not listing.misread]
    if readable and (not listings.unread_lines or any(listing.processes for listing in readable)):
        samples = to_samples(listings, numbered=is_whole)
        return replace(
            saved,
            kind="pidin" if samples[-1].threads or not saved.log else "slog2",
            sample=samples[-1],
            snapshots=sum(bool(listing.threads) for listing in readable),
            diagnosis=diagnose(samples),
        )
    return _without_threads(saved, text, searched, listings, has_reports=bool(printed))


async def _explain_crashes(printed: list[PrintedReport], host: Host, saved: SavedFile) -> SavedFile:
    """Returns `saved` with its crash lines and sanitizer reports explained, by its binary if it has one."""
    crashes = await explain_crash_lines(host, saved.crashes, saved.binary) if saved.crashes else ()
    reports = await explain_saved_reports(host, printed, saved.binary) if printed else ()
    return replace(saved, crashes=crashes, sanitizer=reports, explain_crashes=None)


def _parts_with_keywords(text: SavedText) -> tuple[str, int | None]:
    """Returns the text's start and the parts that may matter, and the offset at which a limit stopped it."""
    first, reached = text.read_block(0)
    parts, size = [first], 0
    for start, end, block in text.blocks_near(_KEYWORDS):
        if size > MAX_SEARCHED_BYTES:
            return "\n".join(parts), start
        if start:
            parts += [block] if start == reached else [_BETWEEN_PARTS, block]
            reached, size = end, size + end - start
    return "\n".join(parts), None


def _without_threads(
    saved: SavedFile, text: SavedText, searched: str, listings: Listings, *, has_reports: bool
) -> SavedFile:
    unread = None
    if listings.found:
        fits_a_header = any(not listing.misread for listing in listings.found)
        cause = (
            "its rows do not fit the header above them" if fits_a_header else "its last column is not Blocked"
        )
        unread = f"{cause}, so its columns cannot be identified."
    if saved.log or has_reports or saved.crashes:
        note = " ".join(filter(None, [saved.note, unread and f"A pidin listing was left out: {unread}"]))
        kind: FileKind = "slog2" if saved.log else "sanitizer" if has_reports else "crash_line"
        return replace(saved, kind=kind, note=note or None)
    if unread:
        raise unrecognised(
            saved.path, unread, "Save pidin's output again as plain text, with its first line."
        )
    # A boot log may hold a line of uname's, and is not thereby understood.
    said = [line for line in searched.split("\n") if line.strip() and not PROMPT.match(line)]
    if (facts := saved.facts) and (facts.total_bytes or len(said) == 1):
        return replace(saved, kind="pidin" if facts.total_bytes else "uname")
    raise explain(saved.path, text.read_bytes(0, 4096), searched[:HEAD_BYTES])
