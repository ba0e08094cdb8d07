"""Says where threads wait and on what, in few words however many they are."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from qnx_workbench.model.threads import Thread
from qnx_workbench.waits.describe import MAX_NAMED, Names, count_of, tell_duration
from qnx_workbench.waits.graph import key_of
from qnx_workbench.waits.phrases import Phrase, in_singular, phrase_wait, refine_phrase

MAX_CHARACTERS = 420
_MAX_NUMBERED = 3


@dataclass(frozen=True)
class _Group:
    threads: list[Thread]
    phrase: Phrase
    where: str


def tell_threads(
    threads: Sequence[Thread],
    names: Names,
    *,
    within: int | None = None,
    room: int = MAX_CHARACTERS,
    at_least: int = 3,
    capital: bool = False,
) -> str:
    """Returns a clause for each group that waits alike in one place, in order, as far as `room` goes."""
    clauses: list[str] = []
    untold = len(threads)
    for group in _group(threads, names)[:MAX_NAMED]:
        who = name_threads(group.threads, names, within, capital=capital and not clauses)
        doing = in_singular(group.phrase.text) if len(group.threads) == 1 else group.phrase.text
        if all(ends := [thread.ends_by or 0 for thread in group.threads]):
            doing += f" for up to {tell_duration(max(0, max(ends) - names.sample.taken_at))}"
        clause = f"{who} {doing}{group.where}"
        if len(clauses) >= at_least and sum(map(len, clauses)) + len(clause) > room:
            break
        clauses.append(clause)
        untold -= len(group.threads)
    return "; ".join(clauses) + (f"; and {count_of(untold, 'more thread')}" if untold else "")


def only_process(threads: Iterable[Thread]) -> int | None:
    pids = {thread.pid for thread in threads}
    return pids.pop() if len(pids) == 1 else None


def pick_examples(threads: Iterable[Thread], names: Names) -> list[Thread]:
    """Picks the first thread of each kind of wait, then of each object waited on, to read their stacks."""
    kinds: dict[object, Thread] = {}
    objects: dict[object, Thread] = {}
    for thread in threads:
        kinds.setdefault((thread.pid, phrase_wait(thread, names)), thread)
        objects.setdefault((thread.pid, thread.state, thread.blocked_on), thread)
    return list({key_of(thread): thread for thread in (*kinds.values(), *objects.values())}.values())


def _group(threads: Sequence[Thread], names: Names) -> list[_Group]:
    alike: dict[Phrase, list[Thread]] = defaultdict(list)
    for thread in threads:
        alike[phrase_wait(thread, names)].append(thread)
    groups = []
    for phrase, members in alike.items():
        by_place: dict[tuple[Phrase, str], list[Thread]] = defaultdict(list)
        for thread in filter(names.place, members):
            by_place[refine_phrase(phrase, thread, names), names.where(thread)].append(thread)
        unread = [thread for thread in members if not names.place(thread)]
        if unread and by_place:
            # Only so many stacks are read. The others are counted with the commonest, but given no place.
            commonest = max(by_place, key=lambda place: len(by_place[place]))
            if commonest[1] and len(read := by_place[commonest]) > _MAX_NUMBERED:
                del by_place[commonest]
                where = f", at least {len(read)} of them{commonest[1][1:]}"
                groups.append(_Group(read + unread, phrase, where))
                unread = []
        groups += [_Group(those, *place) for place, those in by_place.items()]
        groups += [_Group(unread, phrase, "")] if unread else []
    order = {id(thread): index for index, thread in enumerate(threads)}
    return sorted(groups, key=lambda group: order[id(group.threads[0])])


def name_threads(
    threads: Sequence[Thread], names: Names, within: int | None = None, capital: bool = False
) -> str:
    """Names one thread by its name, a few by their numbers, and more by their count."""
    pid = only_process(threads)
    if pid is None:
        return f"{len(threads)} threads of {len({thread.pid for thread in threads})} processes"
    if len(threads) == 1 and pid != within and names.is_alone(threads[0]):
        return names.process(pid)
    if len(threads) == 1:
        return names.thread(pid, threads[0].tid, within=within, capital=capital)
    *firsts, last = sorted(thread.tid for thread in threads)
    few = len(threads) <= _MAX_NUMBERED
    subject = f"threads {', '.join(map(str, firsts))} and {last}" if few else f"{len(threads)} threads"
    subject = subject.capitalize() if capital else subject
    return subject if pid == within else f"{subject} of {names.process(pid)}"
