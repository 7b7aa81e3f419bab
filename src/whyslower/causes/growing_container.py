from __future__ import annotations

from whyslower.analysis import names
from whyslower.analysis.facts import Facts
from whyslower.analysis.gauges import Movement
from whyslower.analysis.lines import CLEAR, Growth
from whyslower.analysis.links import Link, accumulates, best_link, limit_of, true_place
from whyslower.analysis.phases import BACKWARD, FORWARD
from whyslower.causes.claims import Claim, Open, at, finding, memory_evidence, rise
from whyslower.causes.container_fixes import fix_for
from whyslower.findings import Cause

CAUSE = Cause(
    "growing-container",
    "problem",
    "Each step goes through something that keeps getting longer",
    "A list, array, table or buffer gains items all the time, and some line copies, scans, sorts or averages all of "
    "it every step. It may be emptied each epoch, or level off when it is full.\n"
    "Evidence: one line's cost follows the size of a named container that the line uses.\n"
    "Fix: keep a running total, concatenate once at the end, use a set, or look only at the latest items.",
)
_MIN_ADDED_IF_BOUNDED = 0.2


def find(facts: Facts, unexplained: Open) -> Claim | None:
    kept = [movement for movement in unexplained.movements if accumulates(facts, movement)]
    for growth in unexplained.suspects:
        link = best_link(facts, growth, kept) or best_link(
            facts, growth, _copies_of_history(facts, growth, unexplained)
        )
        if link and _matters(facts, link):
            same = [g for g in unexplained.suspects if g is growth or best_link(facts, g, [link.movement])]
            return _claim(facts, link, tuple(same))
    return None


def _copies_of_history(facts: Facts, growth: Growth, unexplained: Open) -> list[Movement]:
    """Things made afresh each turn, but as long as the run so far: all the rows of a query, say."""
    if facts.share_in(growth, FORWARD, BACKWARD) > 0.3:
        return []
    done = facts.view.blocks.spans.done[-1]
    return [
        m
        for m in unexplained.of_kind("size")
        if m.unbounded and m.last > 5 * m.first and done * m.per_turn > 0.8 * m.last and m.last > 100
    ]


def _matters(facts: Facts, link: Link) -> bool:
    """A buffer that fills and then stays full is how replay is meant to work, unless it costs a real share."""
    if link.movement.unbounded or link.movement.resets:
        return True
    return link.growth.score >= CLEAR and link.growth.added >= _MIN_ADDED_IF_BOUNDED


def _claim(facts: Facts, link: Link, growths: tuple[Growth, ...]) -> Claim:
    movement, use = link.movement, link.mention
    addition = next(iter(names.additions(facts.program.repeated, movement.gauge)), None)
    if use is not None and use.match == names.OWNER:
        use = None
    name = use.text if use else addition.mention.text if addition else movement.gauge.name
    noun = {"torch.Tensor": "value", "numpy.ndarray": "value", "builtins.str": "character"}.get(
        movement.gauge.type, "item"
    )
    noun = "row" if movement.gauge.type.startswith("pandas.") else noun
    spent_at = true_place(facts, link)
    slow_place = use.statement.place if use else spent_at
    through_owner = names.additions_through_owner(facts.program.repeated, movement.gauge)
    adding = addition.mention if addition else next(iter(through_owner), None)
    added_at = adding.statement.place if adding else None
    limit = limit_of(facts, movement)
    calls = facts.calls_of(link.growth)
    inside = f", inside {calls[0].module.partition('.')[0]}," if calls and not use else ""
    subject = f"`{name}`" if name == movement.gauge.name else f"That is `{movement.gauge.name}`, which"
    report = finding(
        facts,
        CAUSE,
        f"each {facts.unit} goes through all of `{name}`, which keeps getting longer",
        [
            f"{subject} grows by {rise(facts, movement, noun)}" + (f", at {at(added_at)}." if added_at else "."),
            slow_place and f"The cost of {at(slow_place)}{inside} rises with it.",
            limit and f"It stops growing at {limit}, and the cost then stays high.",
            memory_evidence(facts),
        ],
        [slow_place, added_at, spent_at],
        fix_for(facts, name, use, addition, movement),
        confidence="likely" if link.is_direct else "possible",
    )
    weight = (movement.last - movement.first) * movement.gauge.item_bytes
    return Claim(
        report, growths, (movement,), memory=facts.memory is not None and weight > facts.memory.gain / 4, place=spent_at
    )
