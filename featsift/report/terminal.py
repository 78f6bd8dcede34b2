"""The summary of a selection, as plain text."""

import textwrap

from featsift.api.result import HeldOut, Result
from featsift.errors import listing
from featsift.printing import command_line, printable
from featsift.report import words
from featsift.report.words import counted, shown_score

_WIDTH = 100
_MOST_FEATURES = 60
_MOST_SIZES = 12


def summary(result: Result) -> str:
    sections = [
        _answer(result),
        _scores(result),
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


def _scores(result: Result) -> list[str]:
    label = words.scoring_label(result.scoring) + (
        ", lower is better" if words.is_loss(result.scoring) else ""
    )
    lines = [f"Search score ({label}): {shown_score(result.chosen.score, result.scoring)}"]
    if result.baseline_score is not None:
        lines[0] += f"; with all features: {shown_score(result.baseline_score, result.scoring)}"
    if result.held_out is None:
        return [
            *lines,
            "  This is optimistic: the same rows chose the features. For an honest estimate, add --assess.",
        ]
    return [
        *lines,
        "  This is optimistic: the same rows chose the features.",
        *_held_out(result, result.held_out),
    ]


def _held_out(result: Result, held_out: HeldOut) -> list[str]:
    def shown(score: float) -> str:
        return shown_score(score, result.scoring)

    if held_out.spread is None:
        lines = [f"Held-out score, on rows that the search never saw: {shown(held_out.score)}"]
    else:
        folds = counted(len(held_out.fold_scores), "outer fold")
        lines = [
            f"Held-out score: {shown(held_out.score)} (standard deviation {held_out.spread:.2g} over {folds})"
        ]
    others = {
        "all features": held_out.baseline_score,
        "the included ones alone": held_out.forced_score,
        "no features": held_out.featureless_score,
    }
    lines.append(
        "  Quote this one. "
        + "; ".join(f"With {k}: {shown(v)}" for k, v in others.items() if v is not None).replace(
            "; With", "; with"
        )
    )
    if held_out.permutation_scores:
        mean = sum(held_out.permutation_scores) / len(held_out.permutation_scores)
        lines.append(f"  With shuffled labels: {shown(mean)} (p = {held_out.p_value:.2g})")
    if held_out.stability is not None:
        shares = [
            f"{name} {held_out.frequencies.get(name, 0):.0%}" for name in result.selected[:_MOST_FEATURES]
        ]
        lines.append(
            f"  Stability: {held_out.stability:.2f} (1: every fold chose the same; 0: no better than chance)"
        )
        lines += _wrapped("Share of folds that chose each: " + ", ".join(shares))
    return lines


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
    target = f"{result.target!r}: " if result.target else ""
    scorer = f"{result.scorer} scorer" + (f", because {result.scorer_reason}" if result.scorer_reason else "")
    work = counted(result.evaluations, "iteration" if result.own_order else "subset")
    work += f" ({result.replayed:,} from the journal)" if result.replayed else ""
    workers = counted(result.workers, "thread" if result.backend == "threads" else "Ray worker")
    work += f" in {words.duration(result.search_seconds)} on {workers}"
    facts = {
        "Table": f"{counted(result.rows, 'row')}; {target}{words.task_phrase(result)}",
        "Model": f"{result.model}, on {counted(result.n_folds, 'fold')}; {scorer}",
        "Search": f"{result.strategy} {words.stop_phrase(result)}: {work}",
    }
    lines = [line for label, text in facts.items() for line in _wrapped(text, f"{label:<8}")]
    return lines + ([f"{'Plan':<8}{command_line(result.plan)}"] if result.plan else [])


def _notes(result: Result) -> list[str]:
    by_reason: dict[str, list[str]] = {}
    for name, reason in result.set_aside.items():
        by_reason.setdefault(reason, []).append(name)
    notes = [f"Set aside {listing(names)}: {reason}." for reason, names in by_reason.items()]
    return [line for note in [*notes, *result.notes] for line in _wrapped(note, "Note    ")]
