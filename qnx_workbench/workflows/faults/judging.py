"""Makes one trial, and gives its verdict."""

import asyncio
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from qnx_workbench.faults.rules import Rule
from qnx_workbench.faults.scenario import check_scenario
from qnx_workbench.faults.sweeps.losses import find_loss, find_wrong_amount
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.text import counted
from qnx_workbench.workflows.faults.baseline import Baseline
from qnx_workbench.workflows.faults.findings import Finding, is_passing, is_silence
from qnx_workbench.workflows.faults.outputs import OutputJudge, find_report
from qnx_workbench.workflows.faults.stoppages import (
    explain_hang,
    find_crash,
    is_in_a_request,
    is_patient,
    is_resting,
    keeps_trying,
    own_timeout_s,
)
from qnx_workbench.workflows.faults.trial_runs import Observed, TrialRuns
from qnx_workbench.workflows.runs.quotes import quote, quote_failure

PATIENCE_S = 10
"""How much longer a run that seems to hang is given, once, in case it has a longer timeout of its own."""
WITHHELD = (
    "After the fault the program sent what no clean run sends. That was kept from the driver, and the "
    "program may have missed its answer. With a device that cannot be harmed, set real_writes."
)
HELD_BY_SERVER = (
    "A resource manager that is frozen holds its client's call, and no timeout or signal of the client's can "
    "end that."
)
UNREPEATED = "The output changed once, and not when the trial was made again."


class Tried(NamedTuple):
    """A trial. Its scenario is the one that was run, which for a silence may be a shorter one."""

    path: str
    scenario: str
    rule: Rule
    observed: Observed
    finding: Finding


@dataclass
class Judge:
    """Makes trials. It learns as it goes how long the program's own timeouts are, and which bugs are real."""

    runs: TrialRuns
    baseline: Baseline
    hang_after_s: float
    confirmed: set[Hashable] = field(default_factory=set)

    async def try_fault(self, path: str, scenario: str) -> Tried:
        tried = await self._try(path, scenario, self.hang_after_s)
        finding = tried.finding
        is_users_limit = finding.verdict == "hung" and self.runs.options.hang_after_s
        if finding.bug and not (finding.is_certain or is_users_limit or finding.bug in self.confirmed):
            is_hang = finding.verdict == "hung"
            again = await self._try(path, scenario, self.hang_after_s + PATIENCE_S * is_hang)
            if is_hang and not again.observed.has_hung:
                self.hang_after_s = max(
                    self.hang_after_s, round(again.observed.run.ending.duration_ms / 1000 + 2)
                )
            if not is_hang and not again.finding.bug:
                return tried._replace(finding=Finding("not_judged", finding.summary, remark=UNREPEATED))
            tried = again
        self.confirmed.add(tried.finding.bug)
        return tried

    async def _try(self, path: str, scenario: str, timeout_s: float) -> Tried:
        rule = check_scenario(scenario).rules[0]
        faults = self.baseline.faults_for(path, scenario, is_live=bool(rule.service))
        observed = await self.runs.run(
            faults, timeout_s, stops_on_deadlock=not (rule.service or is_silence(rule))
        )
        _require_verdict(observed)
        has_reported = observed.has_hung and bool(
            await asyncio.to_thread(find_report, self.baseline, observed)
        )
        is_waiting = is_patient(observed, has_reported=has_reported)
        waits_in_rounds = is_waiting and (has_reported or keeps_trying(observed) or is_resting(observed))
        lasts_ms = rule.argument if isinstance(rule.argument, int) else None
        is_endless = rule.action == "freeze" or (rule.action, rule.op) == ("delay", "poll")
        # A program that wakes from each wait may wait for ever. It has to go on when the device does.
        if waits_in_rounds and is_endless and (lasts_ms is None or lasts_ms > timeout_s * 1000):
            start = scenario.rpartition(" ")[0] if lasts_ms else scenario
            silence_s = max(timeout_s, min(own_timeout_s(observed), PATIENCE_S) + 0.5)
            return await self._try(path, f"{start} {round(silence_s * 1000)}", silence_s + timeout_s)
        # Whether it notices the service's return is for the trial that restarts it.
        if is_waiting and rule.action == "kill":
            finding = Finding("handled", "It waits for the service to come back.")
        else:
            finding = await self._judge(path, rule, observed)
        is_by_messages = observed.run.host_neutrino or observed.recordings[path].header["os"] == "qnx"
        if rule.action == "freeze" and is_by_messages and is_in_a_request(observed):
            finding = replace(finding, verdict="not_judged", remark=HELD_BY_SERVER)
        return Tried(path, scenario, rule, observed, _considering_guard(finding, observed))

    async def _judge(self, path: str, rule: Rule, observed: Observed) -> Finding:
        run, first = observed.run, self.baseline.first
        if not (run.explanation.faults and run.explanation.faults.injected_count):
            return Finding("not_reached", run.summary)
        if crash := find_crash(run, first.run):
            return crash
        if observed.has_hung:
            return explain_hang(observed)
        if observed.ending != first.ending and not (observed.was_cut_off and self.runs.options.stop_after):
            return _judge_ending(rule, observed, first)
        said = await asyncio.to_thread(find_report, self.baseline, observed)
        loss = await asyncio.to_thread(self._find_loss, rule, observed, said)
        # Saying so does not excuse giving up on a write that would have worked.
        lost = loss if not said or (is_passing(rule) and rule.op == "write") else None
        recording = first.recordings[path]
        # A question to a device that is lost shows as a wrong answer, which is the bug.
        if lost and (recording.is_file or not recording.has_input):
            return lost
        compares_written = not loss and (is_passing(rule) or path not in first.text_paths)
        judge = OutputJudge(self.runs, self.baseline, path, rule, observed, bool(said), compares_written)
        changed = await judge.judge()
        if failure := changed if changed and changed.bug else lost or changed:
            return failure
        if rule.service:
            return Finding("recovered", f"It said: {quote(said)}." if said else "")
        if said and not observed.was_cut_off and (loss or self.baseline.live.missing(observed.output)):
            return Finding("handled", f"It said: {quote(said)}.")
        return Finding("survived")

    def _find_loss(self, rule: Rule, observed: Observed, said: str | None) -> Finding | None:
        told = f"said {quote(said)}, but did not try again" if said else "said nothing"
        for path, recording in observed.recordings.items():
            if loss := find_loss(self.baseline.recordings(path), recording):
                summary = f"{loss.text} The program {told}, and ended as it does without the fault."
                return Finding("data_lost", summary, (path, loss.op), text=loss.data.decode(errors="replace"))
        # After an error that lasts, a program may rightly write something again, but not less.
        for path, recording in (
            observed.recordings.items() if rule.action == "errno" or is_passing(rule) else ()
        ):
            more = find_wrong_amount(self.baseline.recordings(path), recording) or 0
            if more < 0 or (more and is_passing(rule) and path not in observed.text_paths):
                amount = f"{counted(abs(more), 'byte')} {'more' if more > 0 else 'less'}"
                summary = f"{path} got {amount} than in a clean run, and the program {told}."
                return Finding("output_changed" if more > 0 else "data_lost", summary, (path, rule.op))
        return None


def _require_verdict(observed: Observed) -> None:
    """Ends the sweep if the run did not end by the program's doing, since any verdict would be wrong."""
    run = observed.run
    if run.outcome == "exec_failed" or (run.outcome == "stopped" and not observed.was_cut_off):
        raise WorkbenchError("runner_failed", f"A trial was cut short. {run.summary}", "Sweep again.")


def _judge_ending(rule: Rule, observed: Observed, first: Observed) -> Finding:
    ending = observed.run.ending
    said = quote_failure(observed.stderr, observed.stdout)
    has_given_up = bool(ending.exit_code) or (ending.signal_name == "SIGALRM" and is_silence(rule))
    # A program that never ends by itself may end well when it has said why.
    if (has_given_up or (first.was_cut_off and said and ending.exit_code == 0)) and not is_passing(rule):
        return Finding("handled", f"Ended with {observed.ending}. {said}".strip())
    how = f"Ended with {observed.ending}" + (
        "" if first.was_cut_off else f", not {first.run.ending.exit_code}"
    )
    why = ", though the same call would have gone on" if is_passing(rule) else ""
    sign = (
        (rule.op, rule.command, rule.conditions.get("cmd"), rule.action == "short")
        if is_passing(rule)
        else None
    )
    return Finding("exit_changed", f"{how}{why}. {said}".strip(), (observed.ending, sign))


def _considering_guard(finding: Finding, observed: Observed) -> Finding:
    """Takes back a verdict that may be the guard's doing: the program awaited an answer to what it kept."""
    if finding.verdict not in ("hung", "exit_changed", "output_changed"):
        return finding
    for recording in observed.recordings.values():
        kept = next((record for record in recording.requests if record.get("withheld")), None)
        later = (record for record in recording.requests if kept and record["n"] > kept["n"])
        if kept and ("errno" in kept or any(record["op"] in ("read", "poll", "devctl") for record in later)):
            return replace(finding, verdict="not_judged", remark=WITHHELD)
    return finding
