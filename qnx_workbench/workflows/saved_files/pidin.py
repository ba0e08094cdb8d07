"""Makes one picture of a system from all the pidin listings in a saved text."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from qnx_workbench.logs.saved_text import UNWRAPPERS
from qnx_workbench.model.text import list_some
from qnx_workbench.model.threads import OWNER_HIDDEN, Process, SystemSample
from qnx_workbench.platforms.qnx.pidin.columns import is_known_heading
from qnx_workbench.platforms.qnx.pidin.lines import rejoin, separate_rows
from qnx_workbench.platforms.qnx.pidin.listings import Listing, Listings, read_listings
from qnx_workbench.waits.describe import count_of
from qnx_workbench.waits.graph import PROCNTO, Key
from qnx_workbench.workflows.saved_files.threads import SAMPLES_KEPT, ThreadRows

_TRIAL_CHARACTERS = 1 << 17
_MAX_NAMED = 5
_EXCERPT = "{}, so it is an excerpt: threads that were left out may change the findings."
_ONE_USER = "Other users' processes: this listing has no procnto, as when a login that is not root made it."
_OWNERS_HIDDEN = "MUTEX? means that QNX hid the mutex's owner, as it does from a login that is not root."
_AS_ROOT = (
    "To see the owners, save the output of `sudo pidin`. For a live target, run "
    "`qnx-workbench target sudo NAME` with its name."
)
_NO_WAITS = "This listing lacks the STATE or Blocked column, so it does not show who waits for whom."
_NO_PRIORITIES = "This listing lacks the prio column, so it cannot show a priority inversion."


def find_listings(text: str) -> Listings:
    """Reads the listings in `text`, without the prefix that a mail, grep or a clock put on each line."""
    listings = _read(text)
    # A prefix on a header passes for a column.
    has_odd_header = not all(map(_begins_with_known_column, listings.found))
    if has_odd_header or _rows(listings) * 2 <= text.count("\n") + 1:
        # The lines that a prefix would be on, and not the boot messages before them.
        start = text.rfind("\n", 0, max(0, text.find("STATE") - _TRIAL_CHARACTERS // 2)) + 1
        trial = text[start : start + _TRIAL_CHARACTERS]
        unwrap = max(UNWRAPPERS, key=lambda candidate: _rows(_read(candidate(trial))))
        if unwrap is not UNWRAPPERS[0]:
            listings = _read(text := unwrap(text))
    separated = separate_rows(text)
    return listings if separated == text else max(listings, _read(separated), key=_rows)


def to_samples(listings: Listings, *, numbered: bool = True) -> list[SystemSample]:
    """Returns the listings as samples, oldest first. The last has all that is known of its processes.

    Not `numbered` means that the listings were read from parts of a file, so line numbers would mislead.
    """
    readable = [listing for listing in listings.found if not listing.misread]
    with_threads = [listing for listing in readable if "tid" in listing.columns.names or listing.threads]
    showing_waits = [listing for listing in with_threads if {"STATE", "Blocked"} <= {*listing.columns.names}]
    series = showing_waits if any(listing.threads for listing in showing_waits) else with_threads
    rows = ThreadRows()
    for listing in series:
        rows.add(listing)
    *earlier, last = rows.samples()
    last = _add_details(last, readable)
    unseen = [
        *([_NO_WAITS] if last.threads and series is not showing_waits else []),
        *_unseen_rows(last, series, rows),
        *_unread(listings, numbered),
    ]
    if any(thread.state == OWNER_HIDDEN for thread in last.threads):
        last = replace(last, to_see_more=_AS_ROOT)
        unseen.append(f"{_OWNERS_HIDDEN} {_AS_ROOT}")
    # Several `pidin fds` show whether descriptors grow.
    counts = [_descriptors(listing) for listing in readable if listing.descriptors][-SAMPLES_KEPT:-1]
    return [*counts, *earlier, replace(last, unseen=tuple(unseen))]


def _read(text: str) -> Listings:
    return read_listings(rejoin(text.split("\n")))


def _rows(listings: Listings) -> int:
    headers = sum(listing.has_header and _begins_with_known_column(listing) for listing in listings.found)
    return headers + sum(len(listing.threads or listing.processes) for listing in listings.found)


def _begins_with_known_column(listing: Listing) -> bool:
    return is_known_heading(listing.columns.names[0])


def _some(keys: Sequence[Key]) -> str:
    return list_some([f"{pid}/{tid}" for pid, tid in keys], _MAX_NAMED)


def _unseen_rows(last: SystemSample, series: Sequence[Listing], rows: ThreadRows) -> Iterator[str]:
    if not last.threads:
        return
    if not any(thread.pid == PROCNTO for thread in last.threads):
        is_whole = rows.saw_whole_system and not last.excerpt
        yield _ONE_USER if is_whole else _EXCERPT.format("This listing has no procnto")
    elif not rows.saw_whole_system:
        yield _EXCERPT.format("This listing was filtered")
    elif series[-1].has_gaps and last.excerpt:
        yield _EXCERPT.format("This listing has gaps")
    if outdated := sorted(rows.outdated):
        yield f"Threads that a later listing lacks, and whose earlier rows do not fit it: {_some(outdated)}."
    if vanished := sorted(rows.vanished):
        yield f"Whether deadlocked threads ended, or were cut from the last listing: {_some(vanished)}."
    has_waits = any(thread.waits_for for thread in last.threads)
    if has_waits and all(thread.priority is None for thread in last.threads):
        yield _NO_PRIORITIES
    replying = (thread for thread in last.threads if thread.state == "REPLY" and not thread.waits_for)
    cut = [(thread.pid, thread.tid) for thread in replying if "@" not in (thread.blocked_on or "")]
    if cut and "Blocked" in series[-1].columns.names:
        yield f"Whose reply these threads wait for, since their rows are cut short or garbled: {_some(cut)}."


def _unread(listings: Listings, numbered: bool) -> Iterator[str]:
    if unread := listings.unread_lines:
        numbers = list_some([str(number) for number in unread], _MAX_NAMED)
        which = f": {numbers}" if numbered else ""
        yield f"{count_of(len(unread), 'line')} began like rows but could not be read{which}."
    if any(listing.misread for listing in listings.found):
        yield "Rows with no header, whose last column is not Blocked, were left out."


def _descriptors(listing: Listing) -> SystemSample:
    processes = (
        replace(listing.processes[pid], descriptors=tuple(held)) for pid, held in listing.descriptors.items()
    )
    return SystemSample(taken_at=0, threads=(), processes=tuple(processes), excerpt=True)


def _add_details(sample: SystemSample, listings: Sequence[Listing]) -> SystemSample:
    """Adds the arguments, descriptors, sizes and thread names that other pidin commands printed."""
    processes = {process.pid: process for process in sample.processes}
    threads = {(thread.pid, thread.tid): thread for thread in sample.threads}
    for listing in reversed(listings):
        if {"STATE", "Blocked", "prio"} == {*listing.columns.names} - {"pid", "tid", "name"}:
            continue
        for pid, process in listing.processes.items():
            if pid in listing.descriptors:
                process = replace(process, descriptors=tuple(listing.descriptors[pid]))
            if pid in processes or not sample.threads:
                processes[pid] = _fill(processes.get(pid, process), process)
        for key in threads.keys() & listing.threads.keys():
            known, other = threads[key], listing.threads[key]
            if other.thread_name and not known.thread_name:
                threads[key] = known = replace(known, thread_name=other.thread_name)
            is_same_wait = other.state == known.state and "Blocked" not in listing.columns.names
            if known.priority is None and is_same_wait:
                threads[key] = replace(known, priority=other.priority, policy=other.policy)
    return replace(
        sample, threads=tuple(threads.values()), processes=tuple(processes[pid] for pid in sorted(processes))
    )


def _fill(known: Process, other: Process) -> Process:
    """Returns `known`, with what it lacks taken from `other`."""
    return replace(
        known,
        ppid=other.ppid if known.ppid is None else known.ppid,
        uid=other.uid if known.uid is None else known.uid,
        path=other.path if known.path is None else known.path,
        args=other.args if known.args is None else known.args,
        code_bytes=other.code_bytes if known.code_bytes is None else known.code_bytes,
        data_bytes=other.data_bytes if known.data_bytes is None else known.data_bytes,
        descriptors=other.descriptors if known.descriptors is None else known.descriptors,
    )
