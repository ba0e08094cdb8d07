"""`--results`, for the commands that agents and scripts use."""

from collections.abc import Callable
from typing import Any

import click

from qnx_workbench.session.results.forms import FORMS, ResultForm


def results_option(default: ResultForm) -> Callable[[Any], Any]:
    return click.option(
        "--results",
        type=click.Choice(FORMS),
        default=default,
        show_default=True,
        help="brief suits a model; full has every field; uncut is full with no limit on its size.",
    )
