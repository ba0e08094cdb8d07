"""Learns which values are secrets, so that they stay out of the journal, exports and watchers' screens.

Passwords are dropped from a call's record at once. Secret-looking environment values stay on the
screens with control, since a request card hides nothing, and are masked wherever else they turn up.
"""

import contextlib
import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import unquote

from qnx_workbench.model.streams import StreamName
from qnx_workbench.model.wire import to_wire
from qnx_workbench.session.secrets.masking import MASK, SECRET_NAME, Masker, Secret, flag_before_each

MIN_TRACKED_LENGTH = 6
"""A shorter value is masked only beside its name: it would match ordinary text everywhere."""
MAX_TRACKED = 1000
MAX_TRACKED_CHARACTERS = 16_384
MAX_NESTING = 4
"""How deep a secret is looked for: a macro, among several flags, in CFLAGS, in a command."""

_PASSWORD_ARGUMENTS = ("password", "passphrase")
_MAPPINGS_OF_VARIABLES = ("env", "cache")
_ASSIGNMENT = re.compile(r"^-{0,2}([\w-]+)((?::[A-Z]+)?=)(.+)$", re.S)
_URL_PASSWORD = re.compile(r"://([^/\s:@]{0,256}:)([^/\s]{1,256})@")
_URL_PARAMETER = re.compile(r"[?&]([\w-]{1,64})=([^&#\s\"']+)")


def without_passwords(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: MASK if key in _PASSWORD_ARGUMENTS and item is not None else item
        for key, item in arguments.items()
    }


class Secrets:
    """The secrets seen so far. It learns them on the event loop, and masks them on any thread."""

    def __init__(self) -> None:
        self._tracked: dict[Secret, None] = {}
        """The least recently seen first."""
        self._masker = Masker(())
        self._has_news = False

    def add(self, value: str) -> None:
        self._track(value, "")
        self._publish()

    def learn(self, arguments: object) -> None:
        """Finds secrets in a call's arguments: by their name, as NAME=value, after --name, or in a URL."""
        self._learn(arguments, 0)
        self._publish()

    def learn_command(self, command: str) -> None:
        self._learn_words(command, 0)
        self._publish()

    def mask(self, value: Any) -> Any:
        """Returns a copy of a JSON value without the secrets."""
        return self._masker.mask(value) if self._tracked else value

    def mask_items(self, stream: StreamName, items: list[Any], earlier: Sequence[Any]) -> list[Any]:
        """Masks a stream's items, where a secret may have begun in the `earlier` ones."""
        return self._masker.mask_items(stream, items, to_wire(list(earlier))) if self._tracked else items

    def _publish(self) -> None:
        if self._has_news:
            self._masker, self._has_news = Masker(tuple(self._tracked)), False

    def _track(self, value: str, label: str) -> None:
        """Remembers a secret. `label` is what stands before it, such as `NAME=`."""
        if len(value) < MIN_TRACKED_LENGTH:
            secrets = [Secret(value, label)] if value and label else []
        else:
            starts = range(0, len(value) - MIN_TRACKED_LENGTH + 1, MAX_TRACKED_CHARACTERS)
            secrets = [Secret(value[at : at + MAX_TRACKED_CHARACTERS + MIN_TRACKED_LENGTH]) for at in starts]
        for secret in secrets:
            self._has_news |= self._tracked.pop(secret, True) is True
            self._tracked[secret] = None
            if len(self._tracked) > MAX_TRACKED:
                del self._tracked[next(iter(self._tracked))]
        # A macro's quotes are the compiler's, and the program has only what is between them.
        if (unquoted := value.strip("\\\"'")) != value:
            self._track(unquoted, label)

    def _learn(self, value: object, depth: int, *, are_variables: bool = False) -> None:
        if isinstance(value, Mapping):
            for key, item in value.items():
                if are_variables and isinstance(item, str):
                    self._learn_text(item, str(key).partition(":")[0], f"{key}=", depth)
                else:
                    self._learn(item, depth, are_variables=key in _MAPPINGS_OF_VARIABLES)
        elif isinstance(value, (list, tuple)):
            for flag, item in flag_before_each(value):
                if isinstance(item, str):
                    self._learn_text(item, flag, f"{flag} ", depth)
                else:
                    self._learn(item, depth)
        elif isinstance(value, str):
            self._learn_text(value, "", "", depth)

    def _learn_text(self, text: str, name: str, label: str, depth: int) -> None:
        if "://" in text:
            self._learn_urls(text)
        if SECRET_NAME.search(name):
            self._track(text, label)
        elif depth < MAX_NESTING and (assignment := _ASSIGNMENT.match(text)):
            self._learn_text(assignment[3], assignment[1], assignment[1] + assignment[2], depth + 1)
            if depth and " " in text:
                self._learn_words(text, depth + 1)
        elif depth < MAX_NESTING and " " in text:
            self._learn_words(text, depth + 1)

    def _learn_words(self, command: str, depth: int) -> None:
        """Finds secrets in text that may hold several words, as CFLAGS does."""
        if "=" in command or "--" in command or "://" in command:
            words = command.split()
            if len(command) <= MAX_TRACKED_CHARACTERS:  # shlex is slow.
                with contextlib.suppress(ValueError):
                    words = shlex.split(command)
            self._learn(words, depth)

    def _learn_urls(self, text: str) -> None:
        parameters = [(f"{name}=", value) for name, value in _URL_PARAMETER.findall(text)]
        named = [(label, value) for label, value in parameters if SECRET_NAME.search(label[:-1])]
        for label, value in (*_URL_PASSWORD.findall(text), *named):
            self._track(value, label)
            self._track(unquote(value), label)
