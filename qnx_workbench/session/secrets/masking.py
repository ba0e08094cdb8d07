"""Replaces known secrets in JSON values and in the items of streams."""

import base64
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, TypeVar

from qnx_workbench.model.runs import OutputChunk
from qnx_workbench.model.streams import StreamName
from qnx_workbench.model.wire import Json
from qnx_workbench.session.secrets.forms import forms_of
from qnx_workbench.session.secrets.search import MIN_PIECE, SecretSearch, StartSearch, TextRange

T = TypeVar("T")
MASK = "<redacted>"
STREAMS_OF_CHUNKS = ("output", "console")
"""In these, a secret may begin in one item and end in another."""
ITEMS_OF_CONTEXT = 16
CHARACTERS_OF_CONTEXT = 64
SHORTEST_CUT_TEXT = 80
"""No limit cuts a text to less, and a name must not be taken for the piece of a secret."""

_WORDS = r"secret|token|passw|passphrase|credential|api[_-]?key|private[_-]?key|access[_-]?key"
SECRET_NAME = re.compile(rf"{_WORDS}|(^|[_-])(key|auth|authorization|cookie|pass|pwd|pat)$", re.I)
# These hold a page, a chunk or one end of a stream, however short.
_STREAM_FIELD = re.compile(r"std(out|err)(_tail)?|text|output|console|log")
# These hold our own words and ids, which must still read back.
_FIXED_FIELDS = frozenset({
    "state", "role", "risk", "kind", "os", "arch", "outcome", "stream", "mark", "severity", "type", "code",
    "level", "levels", "certainty", "source", "ssh", "host_key_policy", "core_naming", "core_build_id_source",
})  # fmt: skip
_GDB_CHARACTER = re.compile(r"(-?\d{1,3}) '.{1,4}'")


class Secret(NamedTuple):
    """A value to mask. One with a `label`, such as `NAME=`, is masked only after that label."""

    value: str
    label: str = ""


def flag_before_each(words: Sequence[Any]) -> Iterator[tuple[str, Any]]:
    """Yields each word with the `--flag` whose value it may be, or else with an empty text."""
    for before, word in zip(("", *words), words, strict=False):
        is_flag = isinstance(before, str) and before.startswith("--") and "=" not in before
        yield before if is_flag else "", word


def context_in(earlier: Sequence[T]) -> list[T]:
    """Returns those of a stream's items that `mask_items` needs to mask the next ones.

    Each program's stdout and stderr count apart, so a busy one cannot push out the start of another's secret.
    """
    counts, kept = Counter[object](), []
    for item in reversed(earlier):
        counts[source := (item.program, item.stream) if isinstance(item, OutputChunk) else None] += 1
        if counts[source] <= ITEMS_OF_CONTEXT:
            kept.append(item)
    return kept[::-1]


def _source_of(chunk: Json) -> tuple[str | None, str]:
    return chunk.get("program"), chunk["stream"]


class Masker:
    """Masks a fixed set of secrets. Its searches are built on first use, by the thread that masks."""

    def __init__(self, secrets: Sequence[Secret]) -> None:
        self._secrets = secrets
        # A listing of threads repeats its names thousands of times.
        self._mask_short_text = lru_cache(4096)(self._mask_text)

    def mask(self, value: Any, field: str = "") -> Any:
        if isinstance(value, str):
            mask_text = self._mask_short_text if len(value) < SHORTEST_CUT_TEXT else self._mask_text
            return mask_text(value, field)
        if isinstance(value, list):
            return self._mask_list(value, field)
        if not isinstance(value, dict):
            return value
        masked = {key: item if _is_fixed(key, item) else self.mask(item, key) for key, item in value.items()}
        if field in ("env", "cache"):
            return {
                key: MASK if SECRET_NAME.search(key.partition(":")[0]) else item
                for key, item in masked.items()
            }
        return masked

    def mask_items(self, stream: StreamName, items: list[Any], earlier: Sequence[Any]) -> list[Any]:
        if stream == "console":
            return self._mask_chunks(items, earlier)
        if stream != "output":
            return self._mask_list(items, "")
        texts = {}
        for source in set(map(_source_of, items)):
            now, before = (
                [chunk["text"] for chunk in chunks if _source_of(chunk) == source]
                for chunks in (items, earlier)
            )
            texts[source] = iter(self._mask_chunks(now, before))
        masked = [item | {"text": next(texts[_source_of(item)])} for item in items]
        return [
            item | {"program": self.mask(item["program"])} if "program" in item else item for item in masked
        ]

    def _mask_text(self, text: str, field: str) -> str:
        if len(text) < MIN_PIECE:
            return text
        if field.endswith("_base64"):
            encoded = text.partition("…")[0]
            decoded = base64.b64decode(encoded[: len(encoded) // 4 * 4]).decode(errors="replace")
            return MASK if self._find(decoded, cut_at_edges=True) else text
        may_be_cut = len(text) >= SHORTEST_CUT_TEXT or bool(_STREAM_FIELD.fullmatch(field))
        spans = self._find(text, cut_at_edges=may_be_cut)
        return _replace(text, spans) if spans else text

    def _mask_list(self, items: list[Any], field: str) -> list[Any]:
        masked = [
            MASK if flag and isinstance(item, str) and SECRET_NAME.search(flag) else self.mask(item)
            for flag, item in flag_before_each(items)
        ]
        return self._mask_characters(masked) if field == "members" else masked

    def _mask_characters(self, members: list[Any]) -> list[Any]:
        """Masks an array of characters that holds a secret. gdb lists one to a member, as in `115 's'`."""
        values = [member.get("value") for member in members if isinstance(member, dict)]
        found = [_GDB_CHARACTER.fullmatch(str(value)) for value in values]
        data = bytes(int(character[1]) % 256 if character else 0 for character in found)
        if not self._find(data.decode(errors="replace"), cut_at_edges=True):
            return members
        return [member | {"value": MASK} if isinstance(member, dict) else member for member in members]

    def _mask_chunks(self, chunks: list[str], earlier: Sequence[str]) -> list[str]:
        """Masks a stream's chunks. A secret that spans several is marked in the first, and cut from all."""
        context = "".join(chunk[-CHARACTERS_OF_CONTEXT:] for chunk in earlier)[-CHARACTERS_OF_CONTEXT:]
        spans = self._find(context + "".join(chunks), cut_at_edges=True)
        masked: list[str] = []
        offset, first = len(context), 0
        for chunk in chunks:
            end = offset + len(chunk)
            while first < len(spans) and spans[first][1] <= offset:
                first += 1
            last = first
            while last < len(spans) and spans[last][0] < end:
                last += 1
            inside = [(start - offset, stop - offset) for start, stop in spans[first:last]]
            # A piece in the context is masked once it is long enough to be known.
            is_marked = bool(inside) and inside[0][0] <= (-1 if masked else -MIN_PIECE)
            text = _replace(chunk, inside)
            masked.append(text.removeprefix(MASK) if is_marked else text)
            offset = end
        return masked

    def _find(self, text: str, *, cut_at_edges: bool) -> list[TextRange]:
        """Returns where the secrets are in `text`, in order, and with no range touching another."""
        spans = self._search.find(text, cut_at_edges=cut_at_edges)
        if self._label_lengths:
            labelled = self._labelled_search.find(text)
            spans += [(start + self._label_lengths[text[start:end]], end) for start, end in labelled]
        merged: list[TextRange] = []
        for start, end in sorted(spans):
            if merged and start <= merged[-1][1]:
                merged[-1] = merged[-1][0], max(end, merged[-1][1])
            else:
                merged.append((start, end))
        return merged

    @cached_property
    def _search(self) -> SecretSearch:
        return SecretSearch({form for value, label in self._secrets if not label for form in forms_of(value)})

    @cached_property
    def _label_lengths(self) -> dict[str, int]:
        """For each short secret behind its label, and perhaps a quote, where the secret begins."""
        return {
            f"{label}{quote}{form}": len(label + quote)
            for value, label in self._secrets
            if label
            for quote in ("", "'", '"')
            for form in forms_of(value)
        }

    @cached_property
    def _labelled_search(self) -> StartSearch:
        return StartSearch(self._label_lengths)


def _replace(text: str, spans: Sequence[TextRange]) -> str:
    kept, position = [], 0
    for start, end in spans:
        kept.append(text[position : max(start, 0)])
        position = end
    return MASK.join([*kept, text[position:]])


def _is_fixed(key: str, value: object) -> bool:
    return key in _FIXED_FIELDS and (key == "levels" or (isinstance(value, str) and len(value) <= 24))
