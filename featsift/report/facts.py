"""What a result means, worked out once for the terminal, the page and the plots."""

from statistics import fmean
from typing import NamedTuple

from featsift.assessment.curves import round_times
from featsift.engine.front import standard_error
from featsift.errors import listing
from featsift.report import words
from featsift.store.result import Curve, HeldOut, Period, Result
from featsift.strategies.protocol import beats

_LOW_STABILITY = 0.4  # "poor", on the scale that Nogueira, Sechidis and Brown suggest
_MOST_OTHERS = 10
_MOST_FOLDS = 0.6  # the share that must have chosen a feature before it is recommended
_BASELINES = {"baseline": "all features", "forced": "the included ones alone", "featureless": "no features"}


class FeatureRow(NamedTuple):
    """A selected column, or a group of them."""

    columns: list[str]
    included: bool
    contribution: float | None
    frequency: float | None
    substitutes: list[str]
    q_value: float | None
    drifts: bool
    is_supported: bool  # by evidence of its own
    cluster: list[str]  # the other columns that it stands for

    @property
    def label(self) -> str:
        return self.columns[0] + (f" +{len(self.columns) - 1:,}" if len(self.columns) > 1 else "")


def feature_rows(result: Result) -> list[FeatureRow]:
    """Best first."""
    group_of = {name: group for group in result.groups for name in group}
    units = {group_of.get(name, [name])[0]: group_of.get(name, [name]) for name in result.selected}
    included, groups = set(result.included), groups_of(result)
    return [
        FeatureRow(
            columns,
            first in included,
            (result.contributions or {}).get(first),
            _frequency(result, groups[first]),
            [] if result.signal is False else (result.substitutes or {}).get(first, []),
            (result.q_values or {}).get(first),
            any(name in (result.drift or {}) for name in columns),
            first in supported(result),
            [name for name in result.cluster_of(first) if name not in columns],
        )
        for first, columns in units.items()
    ]


def groups_of(result: Result) -> dict[str, list[str]]:
    """Each selected column, with its cluster and its near copies."""
    groups = {name: result.cluster_of(name) for name in result.selected}
    for name, of in result.repeats.items():
        groups[of].append(name)
    return groups


def _frequency(result: Result, group: list[str]) -> float | None:
    if not (result.held_out and result.held_out.kind == "nested"):
        return None
    shares = result.held_out.group_frequencies or result.held_out.frequencies
    return max(shares.get(one, 0.0) for one in group)


def has_clusters(result: Result) -> bool:
    return any(row.cluster for row in feature_rows(result))


def supported(result: Result) -> list[str]:
    return result.supported or [] if result.signal else []


def order_heading(result: Result) -> str:
    """The first is not called the best if it adds nothing to the others, or was not chosen but included."""
    first = next(iter(result.selected), "")
    adds = (result.contributions or {}).get(first, 1.0) > 0
    if first in result.included:
        return "Best first" if adds and result.contributions else "The included first"
    return "Best first" if adds else "In the search's order"


def loses(result: Result | None, held_out: HeldOut | None = None) -> bool:
    """Whether all features score higher on held-out rows: those of an assessment, or else of the curve."""
    if held_out:
        return held_out.baseline_score is not None and beats(held_out.baseline_score, held_out.score)
    if not (result and result.curve and result.curve[-1].size == result.n_units) or result.signal is False:
        return False
    return beats(result.curve[-1].score, result.curve_at(result.size))


def loss_on_curve(result: Result) -> str | None:
    """With the fewest features that avoid it."""
    if not (result.curve and loses(result)):
        return None
    whole = result.curve[-1]
    enough = next(one for one in result.curve if one.size > result.size and not beats(whole.score, one.score))
    lost = words.gain_or_loss(result.curve_at(result.size) - whole.score, None).removeprefix("loses ")
    remedy = "Only all of them avoid it." if enough is whole else f"A size of {enough.size:,} avoids it."
    return f"On the curve, that is a loss of {lost} against all features. {remedy}"


def also_frequent(result: Result) -> dict[str, float]:
    """Features that were not selected, though several outer folds chose them."""
    if result.held_out is None or result.signal is False or _no_better_than(result.held_out):
        return {}
    selected = {one for group in groups_of(result).values() for one in group}
    once = 1 / len(result.held_out.fold_scores)
    others = [one for one in result.held_out.frequencies.items() if one[0] not in selected and one[1] > once]
    return dict(others[:_MOST_OTHERS])


class Baseline(NamedTuple):
    what: str  # such as "all features"
    score: float
    gain: str | None  # what the selection "gains" or "loses" against it, with the interval


def baselines(held_out: HeldOut) -> list[Baseline]:
    """What to hold the held-out score against."""
    found = []
    for key, what in _BASELINES.items():
        if (score := getattr(held_out, f"{key}_score")) is None:
            continue
        difference = held_out.differences.get(key)
        gain = words.gain_or_loss(difference.value, difference.interval) if difference else None
        found.append(Baseline(what, score, gain))
    if held_out.permutation_scores:
        what = f"shuffled labels (p={held_out.p_value or 1:.2g})"
        found.append(Baseline(what, fmean(held_out.permutation_scores), None))
    return found


def stability(held_out: HeldOut, result: Result | None = None) -> float | None:
    """Nogueira's index by group; None if it is unknown, or if no fold chose anything beyond the included features."""
    chosen = held_out.frequencies.keys() - set(result.included if result else ())
    index = held_out.stability if held_out.group_stability is None else held_out.group_stability
    return index if chosen else None


def counts_groups(held_out: HeldOut) -> bool:
    """Whether the folds chose some near copies of each other."""
    return held_out.group_stability not in (None, held_out.stability)


def size_aside(result: Result) -> str | None:
    """Why a better search score did not win."""
    higher = any(one.size > result.size and one.score > result.chosen.score for one in result.front)
    if higher and result.size_rule in ("evidence", "fdr"):
        return "Larger subsets may score higher here only because the same rows chose them."
    return None


def at_risk(curves: list[Curve]) -> dict[float, list[int]]:
    """For some round times, the number in each Kaplan-Meier curve."""
    counts = [dict(zip(one.x, one.rows, strict=True)) for one in curves]
    times = round_times(max(one.x[-1] for one in curves))
    return {time: [one.get(time, 0) for one in counts] for time in times}


def _no_better_than(held_out: HeldOut) -> str | None:
    """The simplest model that the selection does not clearly beat."""
    for key, what in (("featureless", "a model with no features"), ("forced", "the included features alone")):
        score, difference = getattr(held_out, f"{key}_score"), held_out.differences.get(key)
        if difference and difference.interval:
            if difference.interval[0] <= 1e-12:
                return what
        elif score is not None and held_out.score - 2 * standard_error(held_out.fold_scores) <= score:
            return what
    return None


def cautions(held_out: HeldOut, result: Result | None = None) -> list[str]:
    """What a reader should know before using the subset. Columns are recommended only if they predict."""
    rival = _no_better_than(held_out)
    found = [f"On new rows this is not clearly better than {rival}."] if rival else []
    could_grow = result and result.size != result.n_units and result.signal is not False
    if could_grow and loses(result, held_out) and not loses(result):
        found.append(
            "All features score higher on these rows. To avoid that loss, ask for more with a tolerance."
        )
    if (index := stability(held_out)) is not None and index < _LOW_STABILITY:
        predicts = result is not None and result.signal is not False and not rival
        rows = feature_rows(result) if result and predicts else []
        steady = [row.label for row in rows if not row.included and (row.frequency or 0) >= _MOST_FOLDS]
        advice = f"trust mainly those that most of them chose: {listing(steady)}"
        found.append(
            f"The folds often chose different features, so {advice if steady else 'do not rely on this list'}."
        )
    return found + ([held_out.cut_short] if held_out.cut_short else [])


def alarms(result: Result) -> list[str]:
    """The reasons to doubt the whole run, which are shown first."""
    if result.signal is not False:
        return result.warnings
    beyond = f" beyond {words.adjusted_for(result)}" if words.adjusted_for(result) else ""
    alarm = f"No signal was found{beyond}: chance alone would often give as much."
    if words.is_guess(result):
        alarm += " The features below are only a best guess, and should not be reported as findings."
    return [*result.warnings, alarm]


def nothing_passed(result: Result) -> bool:
    return result.size_rule == "fdr" and set(result.selected) <= set(result.included)


def nearest_misses(result: Result) -> dict[str, float]:
    """If nothing passed, the lowest q-values."""
    q_values = result.q_values or {}
    if not nothing_passed(result) or result.signal is False:
        return {}
    return {name: q for name, q in sorted(q_values.items(), key=lambda item: item[1])[:5] if q < 1}


def drift_caution(result: Result) -> str | None:
    if not result.drift:
        return None
    return f"The distribution of {listing(result.drift)} drifts over time, so the score may not last."


def periods_are_held_out(result: Result) -> bool:
    return result.held_out is not None and len(result.held_out.periods) > 1


def periods(result: Result) -> list[Period]:
    """With held-out scores if there are such, or else with those of the search's folds."""
    if result.held_out and periods_are_held_out(result):
        return result.held_out.periods
    spans, scores = result.design.periods if result.design else [], result.chosen.fold_scores
    if len(spans) != len(scores) or len(spans) < 2:
        return []
    return [span.model_copy(update={"score": score}) for span, score in zip(spans, scores, strict=True)]


def cost(result: Result) -> str | None:
    if result.chosen.cost is None:
        return None
    limit = "" if result.max_cost is None else f", of at most {words.number(result.max_cost)}"
    return f"The cost is {words.number(result.chosen.cost)}{limit}."


def notes(result: Result) -> list[str]:
    """The run's notes, less the one that `cautions` already gives."""
    return [note for note in result.notes if not (result.held_out and note == result.held_out.cut_short)]


def method(result: Result) -> dict[str, str]:
    scorer = f"{result.scorer} scorer" + (f", because {result.scorer_reason}" if result.scorer_reason else "")
    work = words.counted(result.evaluations, "iteration" if result.own_order else "subset")
    work += f" ({result.replayed:,} from the journal)" if result.replayed else ""
    work = f": {work}" if result.evaluations else ""  # the default's fits are no evaluations
    workers = words.counted(result.workers, "thread" if result.backend == "threads" else "Ray worker")
    work += f" in {words.duration(result.search_seconds)} on {workers}"
    work += f"; a sample of {result.rows_searched:,} rows decided" if result.rows_searched else ""
    model = result.model + (f" (chosen automatically: {result.model_reason})" if result.model_reason else "")
    strategy = result.strategy + (f", with the proposer {result.proposer!r}," if result.proposer else "")
    return {
        "Task": f"{words.goal(result)} from {words.counted(result.rows, 'row')}: {words.task_phrase(result)}",
        "Model": f"{model}, on {words.counted(result.n_folds, 'fold')}; {scorer}",
        "Search": f"{strategy} {words.stop_phrase(result)}{work}",
    } | ({"Racing": words.steering(result.surrogate)} if result.surrogate else {})
