"""What a result means, worked out once for the terminal, the page and the plots."""

from statistics import fmean
from typing import NamedTuple

from featsift.api.result import HeldOut, Result
from featsift.engine.front import standard_error
from featsift.report import words

_LOW_STABILITY = 0.4  # "poor", on the scale that Nogueira, Sechidis and Brown suggest
_MOST_OTHERS = 10


class FeatureRow(NamedTuple):
    """A selected column, or a group of them."""

    columns: list[str]
    included: bool
    contribution: float | None
    frequency: float | None
    substitutes: list[str]

    @property
    def label(self) -> str:
        return self.columns[0] + (f" +{len(self.columns) - 1:,}" if len(self.columns) > 1 else "")


def feature_rows(result: Result) -> list[FeatureRow]:
    """Best first."""
    group_of = {name: group for group in result.groups for name in group}
    units = {group_of.get(name, [name])[0]: group_of.get(name, [name]) for name in result.selected}
    held_out, included = result.held_out, set(result.included)
    return [
        FeatureRow(
            columns,
            first in included,
            (result.contributions or {}).get(first),
            held_out.frequencies.get(first, 0.0) if held_out and held_out.kind == "nested" else None,
            (result.substitutes or {}).get(first, []),
        )
        for first, columns in units.items()
    ]


def also_frequent(result: Result) -> dict[str, float]:
    """Features that were not selected, though several outer folds chose them."""
    if result.held_out is None:
        return {}
    selected, once = set(result.selected), 1 / len(result.held_out.fold_scores)
    others = [one for one in result.held_out.frequencies.items() if one[0] not in selected and one[1] > once]
    return dict(others[:_MOST_OTHERS])


def comparisons(held_out: HeldOut) -> dict[str, float]:
    """What to hold the held-out score against, by what the model was given."""
    shuffled = f"shuffled labels (p={held_out.p_value or 1:.2g})"
    scores = {
        "all features": held_out.baseline_score,
        "the included ones alone": held_out.forced_score,
        "no features": held_out.featureless_score,
        shuffled: fmean(held_out.permutation_scores) if held_out.permutation_scores else None,
    }
    return {label: score for label, score in scores.items() if score is not None}


def cautions(held_out: HeldOut) -> list[str]:
    """What a reader should know before using the subset."""
    margin, found = 2 * standard_error(held_out.fold_scores), []
    if held_out.featureless_score is not None and held_out.score - margin <= held_out.featureless_score:
        found.append("On new rows this is not clearly better than a model with no features.")
    elif held_out.forced_score is not None and held_out.score - margin <= held_out.forced_score:
        found.append("On new rows this is not clearly better than the included features alone.")
    if held_out.stability is not None and held_out.stability < _LOW_STABILITY:
        found.append("The folds often chose different features: trust mainly those that most of them chose.")
    return found


def method(result: Result) -> dict[str, str]:
    target = words.target_phrase(result)
    scorer = f"{result.scorer} scorer" + (f", because {result.scorer_reason}" if result.scorer_reason else "")
    work = words.counted(result.evaluations, "iteration" if result.own_order else "subset")
    work += f" ({result.replayed:,} from the journal)" if result.replayed else ""
    workers = words.counted(result.workers, "thread" if result.backend == "threads" else "Ray worker")
    work += f" in {words.duration(result.search_seconds)} on {workers}"
    return {
        "Task": f"predict {target} from {words.counted(result.rows, 'row')}: {words.task_phrase(result)}",
        "Model": f"{result.model}, on {words.counted(result.n_folds, 'fold')}; {scorer}",
        "Search": f"{result.strategy} {words.stop_phrase(result)}: {work}",
    }


def set_aside(result: Result) -> dict[str, list[str]]:
    """The columns, by the reason."""
    by_reason: dict[str, list[str]] = {}
    for name, reason in result.set_aside.items():
        by_reason.setdefault(reason, []).append(name)
    return by_reason
