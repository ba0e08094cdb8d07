"""Leaves the secrets out of a call's arguments, for a file from which the call is made again.

A masked value would be passed to the program as it stands, so it is left out and named.
"""

from collections.abc import Container, Iterator
from typing import Any

from qnx_workbench.model.text import sanitise
from qnx_workbench.model.wire import Json
from qnx_workbench.session.secrets.known import Secrets
from qnx_workbench.session.secrets.masking import MASK, flag_before_each

MAX_NAME_CHARACTERS = 120
_NOTHING = object()


def without_secrets(
    arguments: Json, secrets: Secrets, *, public: object = None
) -> tuple[Json, tuple[str, ...]]:
    """Returns the arguments less what masking hides, and a name for each such part.

    A text that stands in the JSON value `public` is kept, since leaving it out would hide nothing.
    """
    names: list[str] = []
    kept = _keep(arguments, secrets.mask(arguments), (), set(_texts_in(public)), names)
    return {} if kept is _NOTHING else kept, tuple(names)


def _keep(value: Any, masked: Any, place: tuple[str, ...], public: Container[str], names: list[str]) -> Any:
    if value == masked or (isinstance(value, str) and value in public):
        return value
    if isinstance(value, dict):
        parts = {key: _keep(item, masked[key], (*place, key), public, names) for key, item in value.items()}
        return {key: part for key, part in parts.items() if part is not _NOTHING} or _NOTHING
    if isinstance(value, list):
        return _keep_items(value, masked, place, public, names) or _NOTHING
    names.append(sanitise(" ".join(place), limit=MAX_NAME_CHARACTERS))
    return _NOTHING


def _keep_items(
    items: list[Any], masked: list[Any], place: tuple[str, ...], public: Container[str], names: list[str]
) -> list[Any]:
    kept: list[Any] = []
    previous = _NOTHING
    for index, (flag, shown) in enumerate(flag_before_each(masked)):
        item, label = items[index], str(index + 1)
        if isinstance(item, str):
            label = f"{flag} {shown}".strip().removesuffix(MASK).rstrip(" =") or label
        part = _keep(item, shown, (*place, label), public, names)
        if part is not _NOTHING:
            kept.append(part)
        elif flag and shown == MASK and previous is not _NOTHING:
            kept.pop()  # Without its value, the flag would take the next word.
        previous = part
    return kept


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(item)
