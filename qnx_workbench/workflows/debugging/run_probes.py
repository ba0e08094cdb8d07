"""Gives each probe of a run to the program or the service that has its place, and joins their tables."""

import asyncio
import contextlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

from qnx_workbench.debugger.live.places import Place, read_place
from qnx_workbench.debugger.sources import Sources
from qnx_workbench.elf.parsing import DamagedElf, ParsedElf, catching_damage
from qnx_workbench.model.debugging import Probe, ProbeResults, ProbesEnded, Trigger
from qnx_workbench.model.errors import invalid_argument
from qnx_workbench.model.results.runs import RunRecord
from qnx_workbench.runs.live import Run
from qnx_workbench.targets.target import Target
from qnx_workbench.workflows.debugging.debuggers import Debuggers
from qnx_workbench.workflows.debugging.probing import Prober
from qnx_workbench.workflows.debugging.routes import of_run
from qnx_workbench.workflows.debugging.sessions import Sessions


@dataclass(frozen=True)
class RunProbes:
    debuggers: Debuggers
    sessions: Sessions
    sources: Sources

    async def assign(
        self, probes: Sequence[Probe], main: RunRecord, services: Mapping[str, RunRecord]
    ) -> list[Probe]:
        return await asyncio.to_thread(_assign, probes, main, services, self.sources) if probes else []

    async def refuse_places_in_services(
        self, triggers: Sequence[Trigger], main: RunRecord, services: Mapping[str, RunRecord]
    ) -> None:
        """A session is on the program alone, so such a breakpoint would stay pending for ever."""
        places = [Probe(at=trigger.at, max_hits=1) for trigger in triggers if trigger.at]
        for place in (place for place in await self.assign(places, main, services) if place.service):
            hint = 'Use a probe. Or stop at "main", and then attach to the service by its run_id.'
            raise invalid_argument("breakpoints", f"{place.at} is in the service {place.service}", hint)

    async def begin(self, target: Target, run: Run, probes: Sequence[Probe]) -> Prober:
        """Probes a program that waits for its debugger, and lets it start."""
        prober = Prober(self.debuggers, of_run(target, run, is_launched=True), probes)
        await prober.begin()
        return prober

    def conclude(self, record: RunRecord, probers: Sequence[Prober]) -> ProbeResults | None:
        """Returns the one table of a program and its services, and shows it on the screens."""
        if not (parts := [prober.results for prober in probers]):
            return None
        ranks = ("stopped", *get_args(ProbesEnded))
        times = (at for prober in probers for at in prober.hit_times)
        rows = zip(times, (hit for part in parts for hit in part.hits), strict=True)
        results = ProbeResults(
            hits=tuple(hit for _, hit in sorted(rows, key=lambda row: row[0])),
            ended=max((part.ended for part in parts), key=ranks.index),
            held_ms=sum(part.held_ms for part in parts),
            notes=tuple(note for part in parts for note in part.notes),
        )
        self.sessions.show_probes(record, results)
        return results


def _assign(
    probes: Sequence[Probe], main: RunRecord, services: Mapping[str, RunRecord], sources: Sources
) -> list[Probe]:
    """Names a service in each probe whose place only a service has. This blocks."""
    assigned = []
    for index, probe in enumerate(probes):
        if probe.service is not None and probe.service not in services:
            hint = f"The services are {', '.join(services)}." if services else "Leave `service` out."
            raise invalid_argument(f"probes.{index}.service", f"the run has no service {probe.service}", hint)
        place = read_place(probe.at)
        if services and probe.service is None and not _has(main, place, sources):
            having = (name for name, record in services.items() if _has(record, place, sources))
            probe = replace(probe, service=next(having, None))
        assigned.append(probe)
    return assigned


def _has(record: RunRecord, place: Place, sources: Sources) -> bool:
    files = [file for file in (record.binary, *record.libraries) if file]
    if place.file:
        paths = (path for file in files if file.build_id for path in sources.files_of(file.build_id))
        return any(f"/{path}".endswith(f"/{place.file}") for path in paths)
    names = re.findall(
        r"\w+", re.split("[<(]", (place.function or "").replace("(anonymous namespace)", ""))[0]
    )
    return any(_defines(Path(file.snapshot), names[-1]) for file in files)


def _defines(binary: Path, name: str) -> bool:
    """Whether it defines a function of that name, in C or, by the look of a mangled name, in C++."""
    with contextlib.suppress(DamagedElf, OSError), catching_damage(), binary.open("rb") as file:
        defined = (
            symbol for symbol in ParsedElf(file).symbols("SHT_SYMTAB") if symbol["st_shndx"] != "SHN_UNDEF"
        )
        return any(symbol.name == name or f"{len(name)}{name}" in symbol.name for symbol in defined)
    return False
