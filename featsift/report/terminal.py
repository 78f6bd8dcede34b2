"""The summary of a selection, as plain text."""

import textwrap

from featsift.api.result import HeldOut, Result
from featsift.errors import listing
from featsift.printing import command_line, printable
from featsift.report import facts, words
from featsift.report.words import shown_score

_WIDTH = 100
_MOST_FEATURES = 60
_MOST_SIZES = 12
_MOST_REPLACEABLE, _MOST_SUBSTITUTES = 10, 5


def summary(result: Result, held_out_owed: bool = False) -> str:
    """`held_out_owed`: a held-out score was asked for, but the run stopped before it had one."""
    sections = [
        _answer(result),
        _scores(result, held_out_owed),
        _substitutes(result),
        _front(result),
        _stages(result),
        _method(result),
        _notes(result),
    ]
    return "\n\n".join("\n".join(map(printable, lines)) for lines in sections if lines)


def _wrapped(text: str, first: str = "  ") -> list[str]:
    wrapper = textwrap.TextWrapper(
        _WIDTH, first, " " * len(first), break_on_hyphens=False, break_long_words=False
    )
    return wrapper.wrap(printable(text))


def _answer(result: Result) -> list[str]:
    selected = result.selected
    more = f" and {len(selected) - _MOST_FEATURES:,} more" if len(selected) > _MOST_FEATURES else ""
    heading = f"Selected {words.size_phrase(result)}, {words.size_reason(result)}. Best first:"
    return [heading, *_wrapped(", ".join(selected[:_MOST_FEATURES]) + more)]


def _scores(result: Result, held_out_owed: bool) -> list[str]:
    label = words.scoring_heading(result.scoring)
    search = f"Search score ({label}): {shown_score(result.chosen.score, result.scoring)}"
    if result.baseline_score is not None:
        search += f"; with all features: {shown_score(result.baseline_score, result.scoring)}"
    warning = "  This is optimistic: the same rows chose the features."
    if result.held_out is None:
        remedy = "resume the run" if held_out_owed else "add --assess"
        return [search, f"{warning} For a score to quote, {remedy}."]
    return [*_held_out(result, result.held_out), search, warning]


def _held_out(result: Result, held_out: HeldOut) -> list[str]:
    label, score = words.scoring_heading(result.scoring), shown_score(held_out.score, result.scoring)
    others = [
        f"{what}: {shown_score(one, result.scoring)}" for what, one in facts.comparisons(held_out).items()
    ]
    sentences = ["Quote this one: it is what to expect on new rows."]
    sentences += [f"With {'; with '.join(others)}"] if others else []
    if held_out.stability is not None:
        shares = [f"{row.label} {row.frequency:.0%}" for row in facts.feature_rows(result)[:_MOST_FEATURES]]
        sentences.append(f"Stability: {held_out.stability:.2f} ({words.STABILITY_SCALE})")
        sentences.append(f"Share of folds that chose each: {', '.join(shares)}")
    details = [line for sentence in [*sentences, *facts.cautions(held_out)] for line in _wrapped(sentence)]
    return [f"Held-out score ({label}): {score}, {words.evidence(held_out)}", *details]


def _substitutes(result: Result) -> list[str]:
    rows = [row for row in facts.feature_rows(result) if row.substitutes]
    lines = [
        line
        for row in rows[:_MOST_REPLACEABLE]
        for line in _wrapped(f"{row.label}: {listing(row.substitutes, _MOST_SUBSTITUTES)}")
    ]
    lines += [f"  and for {len(rows) - _MOST_REPLACEABLE} more: see --json"] * (len(rows) > _MOST_REPLACEABLE)
    return ["Columns that would do as well in a feature's place:", *lines] if rows else []


def _front(result: Result) -> list[str]:
    points = result.front
    if len(points) < 2:
        return []
    step = -(-len(points) // _MOST_SIZES)
    best = max(points, key=lambda point: point.score)
    shown = [
        point
        for place, point in enumerate(points)
        if place % step == 0 or point.size in (result.size, best.size)
    ]
    rows = [
        f"  {point.size:>8,}  {shown_score(point.score, result.scoring):>9}"
        + "  <- selected" * (point.size == result.size)
        for point in shown
    ]
    return ["Best search score at each size:", *rows]


def _stages(result: Result) -> list[str]:
    width = max((len(stage.name) for stage in result.stages), default=0)
    rows = [
        f"  {stage.name:<{width}}  {stage.n_in:>7,} -> {stage.n_out:<7,} {words.duration(stage.seconds):>8}"
        for stage in result.stages
    ]
    return ["Stages (columns in -> out):", *rows] if rows else []


def _method(result: Result) -> list[str]:
    lines = [line for label, text in facts.method(result).items() for line in _wrapped(text, f"{label:<8}")]
    return lines + ([f"{'Plan':<8}{command_line(result.plan)}"] if result.plan else [])


def _notes(result: Result) -> list[str]:
    notes = [f"Set aside {listing(names)}: {reason}." for reason, names in facts.set_aside(result).items()]
    return [line for note in [*notes, *result.notes] for line in _wrapped(note, "Note    ")]
