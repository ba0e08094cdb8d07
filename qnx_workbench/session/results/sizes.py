"""How long a value is as JSON text."""

import json
from bisect import bisect_right
from collections.abc import Callable
from typing import Any

_SMALL_VALUES = 2_000
_SMALL_CHARACTERS = 100_000


def size_of(value: Any) -> int:
    """Returns the length as `call` prints it. What MCP sends is never longer, even in bytes."""
    return len(json.dumps(value))


def most_that_fit(count: int, room: int, size_with: Callable[[int], int]) -> int:
    """Returns the largest number up to `count` whose size is within `room`, or 0. Each takes at least 1."""
    return max(bisect_right(range(min(count, room) + 1), room, key=size_with) - 1, 0)


def start_of(text: str, room: int) -> str:
    """Returns as much of the start as takes `room` characters between JSON's quotes."""
    return text[: most_that_fit(len(text), room, lambda count: size_of(text[:count]) - 2)]


def end_of(text: str, room: int) -> str:
    return start_of(text[: -max(room, 0) - 1 : -1], room)[::-1]


def is_small(value: Any) -> bool:
    """Whether work on it is too quick to be worth a thread. This takes a bounded time."""
    values, characters = [value], 0
    for item in values:
        if isinstance(item, dict | list):
            if len(values) + len(item) > _SMALL_VALUES:
                return False
            values += item.values() if isinstance(item, dict) else item
        elif isinstance(item, str):
            characters += len(item)
    return characters <= _SMALL_CHARACTERS
