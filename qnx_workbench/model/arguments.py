"""The base of every tool's arguments. Importing this loads pydantic, which the first paint does without."""

from typing import ClassVar, TypeVar

from pydantic import BaseModel, ConfigDict, Discriminator, JsonValue, Tag

NOT_FOR_AGENTS: dict[str, JsonValue] = {"for_agents": False}
"""As a field's `json_schema_extra`, it leaves the field out of agents' schemas. The plan must refuse it."""
OR_A_LIST: dict[str, JsonValue] = {"or_a_list": True}
"""As a field's `json_schema_extra`, it tells agents that a list of such values will do. Forms take one."""
ONE, SEVERAL = Tag("(one)"), Tag("(several)")
ONE_OR_SEVERAL = Discriminator(lambda value: (SEVERAL if isinstance(value, list) else ONE).tag)
"""Chooses between a value and a list of them, so that a mistake is reported once."""

T = TypeVar("T")


def as_list(given: T | list[T] | None) -> list[T]:
    return [] if given is None else given if isinstance(given, list) else [given]


def name_field(location: tuple[int | str, ...]) -> str:
    """Names the field at the location of a validation error."""
    return ".".join(str(part) for part in location if part not in (ONE.tag, SEVERAL.tag))


class Arguments(BaseModel):
    """Validated as JSON, strictly: a misspelt or mistyped argument is refused by name."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, defer_build=True)

    as_for_a_run: ClassVar[tuple[str, ...]] = ()
    """The arguments whose parts agents' schemas leave to deploy_and_run's. Agents pay for every turn."""
