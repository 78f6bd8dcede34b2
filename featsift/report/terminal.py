"""The summary of a selection, as plain text."""

from textwrap import TextWrapper

from featsift.assessment.fold_result import PARQUET
from featsift.errors import listing
from featsift.printing import command_line, printable
from featsift.report import facts, words
from featsift.report.dropped import SET_ASIDE, by_reason
from featsift.report.words import shown_score
from featsift.store.result import HeldOut, Result

_WIDTH = 100
_MOST_FEATURES = 60
_MOST_SIZES = _MOST_PERIODS = 12
_MOST_TERMS = 15
_MOST_REPLACEABLE, _MOST_SUBSTITUTES = 10, 5


def summary(result: Result, held_out_owed: bool = False) -> str:
    """`held_out_owed`: a held-out score was asked for, but the run stopped before it had one."""
    sections = [
        _wrapped(*facts.alarms(result), label="Warning "),
        _answer(result),
        _clusters(result),
        _curve(result),
        _scores(result, held_out_owed or result.held_out_owed),
        _coefficients(result),
        _over_time(result),
        _substitutes(result),
        _front(result),
        _stages(result),
        _method(result),
        _notes(result),
    ]
    return "\n\n".join("\n".join(map(printable, lines)) for lines in sections if lines)


def _wrapped(*paragraphs: str | None, label: str = "  ") -> list[str]:
    """The lines of those paragraphs that are not empty. Each starts with `label`, and hangs below it."""
    wrapper = TextWrapper(_WIDTH, label, " " * len(label), break_on_hyphens=False, break_long_words=False)
    return [line for text in paragraphs for line in wrapper.wrap(printable(text or ""))]


def _first(items: list[str], most: int) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most:,} more" if len(items) > most else "")


def _answer(result: Result) -> list[str]:
    if facts.nothing_passed(result):
        misses = ", ".join(f"{name} {q:.2g}" for name, q in facts.nearest_misses(result).items())
        details = [f"Included: {listing(result.included, _MOST_FEATURES)}"] if result.included else []
        details += [f"The lowest q-values: {misses}"] if misses else []
        return [f"{words.none_passed(result)}.", *_wrapped(*details)]
    q_values = result.q_values or {}
    marked = set(facts.supported(result))
    names = [
        name + (f" (q={q_values[name]:.2g})" if name in q_values else "*" * (name in marked))
        for name in result.selected
    ]
    heading = (
        f"Selected {words.size_phrase(result)}, {words.size_reason(result)}. {facts.order_heading(result)}:"
    )
    key = f"* {words.MARK}" if marked & set(result.selected[:_MOST_FEATURES]) else None
    return [heading, *_wrapped(_first(names, _MOST_FEATURES), key, facts.cost(result))]


def _clusters(result: Result) -> list[str]:
    rows = [row for row in facts.feature_rows(result)[:_MOST_FEATURES] if row.cluster]
    lines = _wrapped(*(" or ".join([row.label, *row.cluster]) for row in rows))
    return [f"Clusters ({words.CLUSTER}):", *lines] if rows else []


def _curve(result: Result) -> list[str]:
    if not result.curve or result.expected_score is None:
        return []
    scoring = result.scoring
    rows = [
        f"  {point.size:>8,}  {shown_score(point.score, scoring):>9}"
        + (f"  ({words.interval(point.interval, scoring)})" if point.interval else "")
        + "  <- selected" * (point.size == result.size)
        for point in result.curve
    ]
    return [
        f"Expected score ({words.scoring_heading(scoring)}): {shown_score(result.expected_score, scoring)}",
        *_wrapped(facts.loss_on_curve(result)),
        "The curve: at each size, the score on rows that had no part in choosing the features.",
        *rows,
    ]


def _scores(result: Result, held_out_owed: bool) -> list[str]:
    if not (result.selected and result.chosen.fold_scores):
        return _held_out(result, result.held_out) if result.held_out else []
    label = words.scoring_heading(result.scoring)
    search = f"Search score ({label}): {shown_score(result.chosen.score, result.scoring)}"
    if result.baseline_score is not None:
        search += f"; with all features: {shown_score(result.baseline_score, result.scoring)}"
    warning = "  This is optimistic: the same rows chose the features."
    if result.held_out is None:
        remedy = "resume the run" if held_out_owed else "add --assess"
        purpose = "To check the expected one" if result.curve else "For a score to quote"
        return [search, f"{warning} {purpose}, {remedy}."]
    return [*_held_out(result, result.held_out), search, warning]


def _held_out(result: Result, held_out: HeldOut) -> list[str]:
    label, score = words.scoring_heading(result.scoring), shown_score(held_out.score, result.scoring)
    score += f" ({words.interval(held_out.interval, result.scoring)})" if held_out.interval else ""
    sentences = [f"Quote this one: it is what to expect on new rows ({words.held_out_basis(held_out)})."]
    sentences += [
        f"With {one.what}: {shown_score(one.score, result.scoring)}"
        + (f" (the selection {one.gain})" if one.gain else "")
        for one in facts.baselines(held_out)
    ]
    if (stability := facts.stability(held_out, result)) is not None:
        by_group = ", with near copies counted as one" * facts.counts_groups(held_out)
        sentences.append(f"Stability: {stability:.2f}{by_group} ({words.STABILITY_SCALE})")
        shares = [f"{row.label} {row.frequency:.0%}" for row in facts.feature_rows(result)[:_MOST_FEATURES]]
        if shares and result.signal is not False:
            each = "each, or one of its cluster" if facts.has_clusters(result) else "each"
            sentences.append(f"Share of folds that chose {each}: {', '.join(shares)}")
    sentences += facts.cautions(held_out, result)
    if held_out.predictions is not None:
        sentences.append(f"The held-out predictions are in the run's {PARQUET}.")
    return [f"Held-out score ({label}): {score}", *_wrapped(*sentences)]


def _coefficients(result: Result) -> list[str]:
    terms = result.coefficients.terms if result.coefficients and result.signal is not False else []
    terms = [one for one in terms if one.standardised and not one.outcome]
    shown = _first([f"{one.feature} {one.standardised:+z.3g}" for one in terms], _MOST_TERMS)
    heading = f"Coefficients for one standard deviation (+ raises {words.outcome_phrase(result)}):"
    return [heading, *_wrapped(shown)] if terms else []


def _over_time(result: Result) -> list[str]:
    periods = [one for one in facts.periods(result) if one.score is not None][-_MOST_PERIODS:]
    width = max((len(words.period(one)) for one in periods), default=0)
    rows = [
        f"  {words.period(one):<{width}}  {shown_score(one.score or 0, result.scoring):>9}" for one in periods
    ]
    heading = f"{'Held-out' if facts.periods_are_held_out(result) else 'Search'} score by period:"
    return [*([heading, *rows] if rows else []), *_wrapped(facts.drift_caution(result), label="Drift   ")]


def _substitutes(result: Result) -> list[str]:
    rows = [row for row in facts.feature_rows(result) if row.substitutes]
    texts = [f"{row.label}: {listing(row.substitutes, _MOST_SUBSTITUTES)}" for row in rows]
    lines = _wrapped(*texts[:_MOST_REPLACEABLE])
    lines += [f"  and for {len(rows) - _MOST_REPLACEABLE} more: see --json"] * (len(rows) > _MOST_REPLACEABLE)
    return ["Columns that would do as well in a feature's place:", *lines] if rows else []


def _front(result: Result) -> list[str]:
    points = result.front
    if len(points) < 2 or not result.selected or (result.curve and result.chosen.cost is None):
        return []
    step = -(-len(points) // _MOST_SIZES)
    sizes = {result.size, max(points, key=lambda point: point.score).size}
    shown = [point for place, point in enumerate(points) if place % step == 0 or point.size in sizes]
    rows = [
        f"  {point.size:>8,}  {shown_score(point.score, result.scoring):>9}"
        + ("" if point.cost is None else f"  {'cost ' + words.number(point.cost):>14}")
        + "  <- selected" * (point.size == result.size)
        for point in shown
    ]
    return ["Best search score at each size:", *rows, *_wrapped(facts.size_aside(result))]


def _stages(result: Result) -> list[str]:
    width = max((len(stage.name) for stage in result.stages), default=0)
    rows = [
        f"  {stage.name:<{width}}  {stage.n_in:>7,} -> {stage.n_out:<7,} {words.duration(stage.seconds):>8}"
        for stage in result.stages
    ]
    return ["Stages (columns in -> out):", *rows] if rows else []


def _method(result: Result) -> list[str]:
    lines = [line for key, text in facts.method(result).items() for line in _wrapped(text, label=f"{key:<8}")]
    return lines + ([f"{'Plan':<8}{command_line(result.plan)}"] if result.plan else [])


def _notes(result: Result) -> list[str]:
    aside = {why.detail: names for why, names in by_reason(result).items() if why.reason == SET_ASIDE}
    notes = [f"Set aside {listing(names)}: {reason}." for reason, names in aside.items()]
    return _wrapped(*notes, *facts.notes(result), label="Note    ")
