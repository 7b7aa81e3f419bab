"""What every cause's rule works with."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

from whyslower import wording
from whyslower.analysis.facts import Facts
from whyslower.analysis.gauges import Movement
from whyslower.analysis.lines import Growth
from whyslower.analysis.program import Program
from whyslower.findings import Cause, Confidence, Finding, Fix, Kind, Location
from whyslower.timeline import Compiles, Place


@dataclass(frozen=True)
class Claim:
    """A finding, and the observations that it accounts for, so that one fault is told once."""

    finding: Finding
    growths: tuple[Growth, ...] = ()
    movements: tuple[Movement, ...] = ()
    clock: bool = False
    memory: bool = False
    compiles: bool = False
    machine: bool = False
    handles: bool = False
    place: Place | None = None  # where the time was spent, if not where it was sampled

    @property
    def explains_slowdown(self) -> bool:
        return self.clock or bool(self.growths)


@dataclass(frozen=True)
class Open:
    """The observations that no cause accounts for yet."""

    growths: tuple[Growth, ...]
    movements: tuple[Movement, ...]
    clock: bool
    memory: bool
    by_clock: Growth | None  # where the time went, if the clock rose and no line stands out
    compiles: tuple[Compiles, ...]
    paged: tuple[Growth, ...] = ()  # set aside for memory-pressure
    machine: bool = True
    handles: bool = True
    found: frozenset[str] = frozenset()  # the causes so far
    leak: Finding | None = None  # the one that accounts for the memory

    @property
    def suspects(self) -> tuple[Growth, ...]:
        """For rules whose own evidence is strong enough to do without a control."""
        return self.growths or ((self.by_clock,) if self.by_clock and self.clock else ())

    def after(self, claim: Claim) -> Open:
        return replace(
            self,
            growths=tuple(growth for growth in self.growths if growth not in claim.growths),
            movements=tuple(movement for movement in self.movements if movement not in claim.movements),
            clock=self.clock and not claim.explains_slowdown,
            memory=self.memory and not claim.memory,
            compiles=() if claim.compiles else self.compiles,
            machine=self.machine and not claim.machine,
            handles=self.handles and not claim.handles,
            found=self.found | {claim.finding.cause},
            leak=self.leak or (claim.finding if claim.memory else None),
        )

    def of_kind(self, *kinds: str) -> list[Movement]:
        return [movement for movement in self.movements if movement.gauge.kind in kinds]


def finding(
    facts: Facts,
    cause: Cause,
    summary: str,
    evidence: Iterable[str | None],
    places: Iterable[Place | None],
    fix: Fix,
    *,
    confidence: Confidence = "likely",
    kind: Kind | None = None,
) -> Finding:
    locations = locate_all(facts.program, places)
    return Finding(cause.id, kind or cause.kind, confidence, summary, tuple(filter(None, evidence)), locations, fix)


def locate(facts: Facts, place: Place) -> Location:
    return Location(place.file, place.line, facts.program.line(place))


def locate_all(program: Program, places: Iterable[Place | None]) -> tuple[Location, ...]:
    """Each line once."""
    lines = dict.fromkeys(place.whole for place in places if place)
    return tuple(Location(place.file, place.line, program.line(place)) for place in lines)


def at(place: Place) -> str:
    return f"{place.file}:{place.line}" + (f" (in {place.part})" if place.part else "")


def edit(old: str | None, *new: str) -> tuple[str, ...]:
    """An example that replaces some code by other code."""
    removed = [f"- {line}" for line in old.split("\n")] if old else []
    return (*removed, *(f"+ {line}" for text in new for line in text.split("\n")))


def keep(*code: str) -> tuple[str, ...]:
    return tuple(f"  {line}" for text in code for line in text.split("\n"))


def rise(facts: Facts, movement: Movement, noun: str) -> str:
    """Such as "4 nodes a step, 14 -> 1,290"."""
    if movement.resets:
        extent = f"up to {wording.number(movement.peak)} before it starts afresh"
    else:
        extent = f"{wording.number(movement.first)} -> {wording.number(movement.last)}"
    if 0 < movement.per_turn < 0.7:
        return f"1 {noun} every {wording.count(1 / movement.per_turn, facts.unit)}, {extent}"
    return f"{wording.count(movement.per_turn, noun)} {each(facts)}, {extent}"


def each(facts: Facts) -> str:
    return f"{'an' if facts.unit[0] in 'aeiou' else 'a'} {facts.unit}"


def turn_name(facts: Facts, block: int) -> str:
    return f"{facts.unit} {facts.view.blocks.first_turn(block):,}"


def memory_evidence(facts: Facts) -> str | None:
    memory = facts.memory
    if memory is None or not memory.climbs:
        return None
    growth = f"{wording.size(memory.early)} -> {wording.size(memory.late)}"
    return f"{memory.name} grows by {wording.size(memory.per_turn)} {each(facts)}, {growth}."
