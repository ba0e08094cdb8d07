"""A sweep's trials and their verdicts, as lines."""

from textual.content import Content

from qnx_workbench.model.results.sweeps import FAILURES, Trial, Verdict
from qnx_workbench.model.text import counted
from qnx_workbench.tui.text.content import Lines, joined, labelled, styled, wrap
from qnx_workbench.tui.text.suites import printed_lines

_UNDECIDED: tuple[Verdict, ...] = ("not_judged", "not_reached")


def is_decided(verdict: Verdict) -> bool:
    """Whether a verdict says how the program takes the fault."""
    return verdict not in _UNDECIDED


def verdict_word(verdict: Verdict) -> tuple[str, str]:
    """Returns a verdict in words, and the style for that. Only a bug is in capitals."""
    if verdict in FAILURES:
        return FAILURES[verdict], "$error bold"
    return verdict.replace("_", " "), "$success" if is_decided(verdict) else "$muted"


def verdict_label(trial: Trial, *, is_accepted: bool = False) -> Content:
    word, style = verdict_word(trial.verdict)
    return styled(f"{word.lower()} (accepted)", "$warning") if is_accepted else styled(word, style)


def trial_title(trial: Trial, label: Content) -> Content:
    where = f"on {trial.path}" if trial.path else ""
    count = counted(trial.trials, "trial") if trial.trials and trial.trials > 1 else ""
    return joined([label, styled(trial.scenario, "$info"), styled(where, "$muted"), styled(count, "$muted")])


def trial_lines(trial: Trial, width: int) -> Lines:
    """Returns what a trial met and where, how to accept it, and the other scenarios that met it too."""
    also = list(trial.also or ())
    if (unlisted := (trial.trials or 1) - 1 - len(also)) > 0 and also:
        also.append(f"and {unlisted:,} more")
    facts = [
        *(("from" if at else "at", frame) for at, frame in enumerate(trial.stack or ())),
        *(("accept", line) for line in (trial.accept or "").splitlines()),
        *(("" if at else "also", scenario) for at, scenario in enumerate(also)),
    ]
    return [*printed_lines(trial.summary, width), *labelled(facts, width)]


def trial_block(trial: Trial, label: Content, width: int) -> Lines:
    """Returns a trial's title, and under it all that is known of it."""
    return [
        *wrap(trial_title(trial, label), width, 2),
        *(line.pad_left(2) for line in trial_lines(trial, width - 2)),
    ]
