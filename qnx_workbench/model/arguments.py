"""The base of every tool's arguments. Importing this loads pydantic, which the first paint does without."""

from typing import ClassVar

from pydantic import BaseModel, ConfigDict, JsonValue

NOT_FOR_AGENTS: dict[str, JsonValue] = {"for_agents": False}
"""As a field's `json_schema_extra`, it leaves the field out of agents' schemas. The plan must refuse it."""


class Arguments(BaseModel):
    """Validated as JSON, strictly: a misspelt or mistyped argument is refused by name."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, defer_build=True)

    as_for_a_run: ClassVar[tuple[str, ...]] = ()
    """The arguments whose parts agents' schemas leave to deploy_and_run's. Agents pay for every turn."""
