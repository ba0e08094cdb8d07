"""A row in a platform's table of build hints."""

from dataclasses import dataclass
from typing import Literal

Subject = Literal["header", "name", "library", "message"]


@dataclass(frozen=True)
class BuildAdvice:
    """What to say when a build misses something that matches `pattern`.

    A `name` is one that the compiler or the linker does not know, and a `library` is a name after -l.
    Those and a `header` must match in whole. A `message` is searched. `{}` in `text` stands for the subject.
    """

    subject: Subject
    pattern: str
    text: str


def any_of(patterns: str) -> str:
    """One pattern from several that are set apart by white space."""
    return "|".join(patterns.split())
