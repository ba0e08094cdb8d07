"""The options of a run. This is the one place that declares them.

A field of RunOptions is an argument of the run tools, a key of a launch, an entry in the screen's form, and
part of the request card. The code that acts on it reads it from `RunRequest.options`.
"""

from typing import Annotated

from pydantic import Field

from qnx_workbench.model.arguments import NOT_FOR_AGENTS, Arguments

MAX_FETCHED = 32


class CommonOptions(Arguments):
    """The options that a sweep takes too."""

    timeout_s: Annotated[float, Field(gt=0, le=3600)] = 30
    stdin: str | None = Field(default=None, description="Text")


class RunOptions(CommonOptions):
    cwd: str | None = Field(default=None, description="On the target")
    max_output_kb: Annotated[int, Field(ge=1, le=4096)] = 64
    core_wait_s: Annotated[float, Field(ge=0, le=300)] = 15
    fetch: Annotated[list[str], Field(max_length=MAX_FETCHED)] | None = None
    stop_on_deadlock: bool = False
    tty: bool = Field(default=False, description="stdout is a terminal")
    interactive: bool = Field(
        default=False, description="stdin is a terminal that you type at", json_schema_extra=NOT_FOR_AGENTS
    )
    wait_for_children: bool = Field(default=False, description="Follow a daemon or children to their end")
