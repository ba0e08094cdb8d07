"""Gathers a sweep's trials into bugs, each listed once, and sums them up."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from qnx_workbench.faults.rules import Rule
from qnx_workbench.faults.sweeps.accepted import Acceptance, accepting_line
from qnx_workbench.model.crashes import Frame
from qnx_workbench.model.results.sweeps import FAILURES, ServiceVerdict, SweepResult, Trial, Verdict
from qnx_workbench.model.text import counted
from qnx_workbench.workflows.faults.judging import HELD_BY_SERVER, Tried
from qnx_workbench.workflows.faults.trial_runs import SweepOptions

MAX_FRAMES = 8
MAX_ALSO = 20
_BUGS: dict[Verdict, tuple[str, str]] = {
    "crashed": ("crash", "crashes"),
    "hung": ("hang", "hangs"),
    "data_lost": ("loss of data", "losses of data"),
    "exit_changed": ("wrong exit", "wrong exits"),
    "output_changed": ("wrong output", "wrong outputs"),
}


@dataclass
class _Case:
    """The trials that met one bug with one subject. `shortest` needs the fewest requests before its fault."""

    bug: Hashable
    subject: str | None
    path: str
    shortest: Trial
    requests_before: int
    met: list[tuple[str, Rule]] = field(default_factory=list)


@dataclass
class SweepTally:
    options: SweepOptions
    others: list[Trial] = field(default_factory=list)
    services: list[ServiceVerdict] = field(default_factory=list)
    count: int = 0
    _cases: dict[Hashable, _Case] = field(default_factory=dict)
    _remarks: dict[str, int] = field(default_factory=lambda: defaultdict(int))

    def add(self, tried: Tried) -> bool:
        """Counts a trial, and returns whether its run has to be kept."""
        finding, fault = tried.finding, tried.observed.recordings[tried.path].fault
        key = (finding.bug, finding.subject, tried.path)
        before, case = fault["n"] if fault else 0, self._cases.get(key)
        is_shortest = bool(finding.bug) and (not case or before < case.requests_before)
        is_kept = is_shortest or bool(self.options.only)
        trial = Trial(
            scenario=tried.scenario,
            verdict=finding.verdict,
            summary=finding.summary,
            path=tried.path if len(self.options.paths) > 1 else None,
            run_id=tried.observed.run.run_id if is_kept else None,
            stack=tuple(map(_describe_frame, finding.frames[:MAX_FRAMES])) or None,
            duration_ms=tried.observed.run.ending.duration_ms,
        )
        self.count += 1
        if tried.rule.service:
            is_held = finding.remark == HELD_BY_SERVER
            self.services.append(
                ServiceVerdict(scenario=_label(trial), verdict="hung" if is_held else trial.verdict)
            )
        if finding.remark:
            self._remarks[finding.remark] += 1
        if not finding.bug:
            self.others.append(trial)
            return is_kept
        if is_shortest:
            self._cases[key] = _Case(*key, trial, before, case.met if case else [])
        self._cases[key].met.append((_label(trial), tried.rule))
        return is_kept

    def bugs(self, *, accepted: bool) -> tuple[Trial, ...]:
        """Returns the bugs that the file accepts, or the others, the worst first."""
        chosen = defaultdict[Hashable, list[_Case]](list)
        for case in self._cases.values():
            if bool(self._acceptances(case)) == accepted:
                chosen[case.bug].append(case)
        trials = map(_describe_bug, chosen.values())
        return tuple(sorted(trials, key=lambda trial: [*FAILURES].index(trial.verdict)))

    def _acceptances(self, case: _Case) -> list[Acceptance]:
        return [
            line
            for line in self.options.accepted
            if any(line.covers(case.shortest.verdict, case.subject, case.path, rule) for _, rule in case.met)
        ]

    def conclude(self, untried: int, trace: str, notes: Sequence[str]) -> SweepResult:
        def scenarios(*verdicts: Verdict) -> tuple[str, ...]:
            return tuple(_label(trial) for trial in self.others if trial.verdict in verdicts)

        return SweepResult(
            summary=self._summarise(untried),
            failures=self.bugs(accepted=False),
            accepted=self.bugs(accepted=True) or None,
            services=tuple(self.services) or None,
            handled=scenarios("handled") or None,
            survived=scenarios("survived", "recovered"),
            not_judged=scenarios("not_judged") or None,
            not_reached=scenarios("not_reached"),
            untried=untried,
            trace=trace,
            notes=(*notes, *self._notes(untried)) or None,
        )

    def _summarise(self, untried: int) -> str:
        failures, accepted = self.bugs(accepted=False), self.bugs(accepted=True)
        kinds = Counter(trial.verdict for trial in failures)
        named = ", ".join(f"{count} {_BUGS[verdict][count > 1]}" for verdict, count in kinds.items())
        new = "new " if accepted else ""
        found = f"{counted(len(failures), f'{new}bug')} ({named})" if failures else f"No {new}bug"
        counts = Counter(
            "survived" if trial.verdict == "recovered" else trial.verdict for trial in self.others
        )
        outcomes = {
            "failed": sum(trial.trials or 0 for trial in failures),
            f"met {counted(len(accepted), 'accepted bug')}": sum(trial.trials or 0 for trial in accepted),
            "handled": counts["handled"],
            "survived": counts["survived"],
            "could not be judged": counts["not_judged"],
            "never acted": counts["not_reached"],
        }
        told = ", ".join(f"{count} {words}" for words, count in outcomes.items() if count)
        summary = f"{found} in {counted(self.count, 'trial')}: {told}." if told else "No fault was tried."
        return f"{summary} The budget ran out with {untried} untried." if untried else summary

    def _notes(self, untried: int) -> Iterator[str]:
        yield from (
            f"{counted(count, 'trial')} not judged. {remark}" for remark, count in self._remarks.items()
        )
        used = {line.line for case in self._cases.values() for line in self._acceptances(case)}
        unused = [str(line.line) for line in self.options.accepted if line.line not in used]
        if unused and not untried and not self.options.only:
            yield f"No bug met these lines of the accepted file: {', '.join(unused[:MAX_ALSO])}."


def _label(trial: Trial) -> str:
    """Returns its scenario. Among several paths, its own follows as a comment."""
    return f"{trial.scenario}  # {trial.path}" if trial.path else trial.scenario


def _describe_bug(cases: Sequence[_Case]) -> Trial:
    trial = min(cases, key=lambda case: case.requests_before).shortest
    met = [scenario for case in cases for scenario, _ in case.met]
    also = [scenario for scenario in met if scenario != _label(trial)]
    accept = "\n".join(accepting_line(case.shortest, case.subject) for case in cases)
    return replace(trial, trials=len(met), also=tuple(also[:MAX_ALSO]) or None, accept=accept)


def _describe_frame(frame: Frame) -> str:
    place = f"{frame.file}:{frame.line}" if frame.file else frame.library
    return f"{frame.label} at {place}" if place and not frame.library_offset else frame.label
