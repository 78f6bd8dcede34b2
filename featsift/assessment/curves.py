"""Held-out predictions, summed up as a few hundred points for the report to draw."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import roc_curve

from featsift.data.dataset import Dataset
from featsift.data.target import (
    ClassTarget,
    Outputs,
    RankingTarget,
    RegressionTarget,
    SurvivalTarget,
    hazard_steps,
)
from featsift.data.target.objective import ABSOLUTE, PINBALL, TWEEDIE, USUAL_RANKS, metric_of
from featsift.data.target.ranking import ranks_of
from featsift.store.result import Curve

_MOST_CLASSES = 8
_STEPS = 100
_MOST_BINS, _FEWEST_BINS, _ROWS_A_BIN = 10, 3, 25
_CELLS = 40
_ROWS_FOR_THREE_GROUPS = 90


Curves = dict[str, list[Curve]]


def curves_of(data: Dataset, rows: np.ndarray, outputs: Outputs, folds: np.ndarray, scoring: Any) -> Curves:
    """`rows` were each held out once, in `folds`. Several targets have no curve."""
    draw = {
        ClassTarget: _for_classes,
        RegressionTarget: _for_numbers,
        SurvivalTarget: _by_risk_group,
        RankingTarget: _by_rank,
    }
    if outputs["predict"].ndim > 1:
        return {}
    return draw[type(data.target)](
        data.target, _Predicted(rows, outputs, folds, data.weights_or_ones[rows], scoring)
    )  # type: ignore[operator]


class _Predicted(NamedTuple):
    rows: np.ndarray
    outputs: Outputs
    folds: np.ndarray
    weights: np.ndarray
    scoring: Any


def _for_classes(target: ClassTarget, held: _Predicted) -> Curves:
    """Of two classes the positive one is drawn, and of more the commonest few."""
    rows, outputs, folds, weights, scoring = held
    classes, codes, positive = target.classes, target.strata[rows], target.positive_class(scoring)
    probabilities = outputs.get("predict_proba")
    ranks = outputs.get("decision_function") if probabilities is None else probabilities
    if ranks is None:
        return {}
    ranks = np.column_stack([-ranks, ranks]) if ranks.ndim == 1 else ranks
    sizes = np.bincount(codes, minlength=len(classes))
    drawn = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_CLASSES]) if positive is None else [positive]
    found: Curves = {}
    for place in drawn:
        label, hit = str(classes.tolist()[place]), codes == place
        if roc := _mean_roc(label, hit, ranks[:, place], folds, weights):
            found.setdefault("roc", []).append(roc)
        if roc and probabilities is not None:
            found.setdefault("calibration", []).append(_calibration(label, hit, ranks[:, place], weights))
    return found


def _curve(label: str, x: Any, y: Any, rows: Any = ()) -> Curve:
    x, y = ([float(f"{value:.6g}") for value in values] for values in (x, y))
    return Curve(label=label, x=x, y=y, rows=[int(count) for count in rows])


def _mean_roc(
    label: str, hit: np.ndarray, ranks: np.ndarray, folds: np.ndarray, weights: np.ndarray
) -> Curve | None:
    """The folds' curves are averaged, like their scores: their models' outputs are on different scales."""
    grid, heights = np.linspace(0, 1, _STEPS + 1), []
    for fold in np.unique(folds):
        own = (folds == fold) & (weights > 0) & np.isfinite(ranks)
        if hit[own].any() and not hit[own].all():
            false, true, _ = roc_curve(hit[own], ranks[own], sample_weight=weights[own])
            heights.append(np.interp(grid, false, true))
    return _curve(label, np.r_[0, grid], np.r_[0, np.mean(heights, axis=0)]) if heights else None


def _calibration(label: str, hit: np.ndarray, probability: np.ndarray, weights: np.ndarray) -> Curve:
    count = int(np.clip(len(hit) // _ROWS_A_BIN, _FEWEST_BINS, _MOST_BINS))
    bins = np.searchsorted(np.quantile(probability, np.arange(1, count) / count), probability)
    total, said, seen = (np.bincount(bins, weights * one) for one in (1, probability, hit))
    used = total > 0
    return _curve(label, said[used] / total[used], seen[used] / total[used], np.bincount(bins)[used])


def _for_numbers(target: RegressionTarget, held: _Predicted) -> Curves:
    """What the model's objective promises, or else what the metric asks for."""
    scoring = target.stated_scoring or held.scoring
    predicted, truth, metric = held.outputs["predict"], target.values[held.rows], metric_of(scoring)
    if metric and metric.kind == TWEEDIE:
        return {"expected": [_calibration("", truth, predicted, held.weights)]}
    if metric and metric.kind == PINBALL and scoring != ABSOLUTE:
        covered = _calibration("Covered", truth <= predicted, predicted, held.weights)
        return {"coverage": [covered, _curve("Asked for", covered.x, [metric.parameter] * len(covered.x))]}
    return _observed(target, held)


def _by_rank(target: RankingTarget, held: _Predicted) -> Curves:
    target, most = target.rows(held.rows), max(ranks_of(held.scoring) or 0, USUAL_RANKS)
    ranks = np.unique(np.linspace(1, most, 2 * USUAL_RANKS).round().astype(int)).tolist()
    orders = {"Selected features": held.outputs["predict"], "Random order": np.zeros(len(target))}
    return {
        "ndcg": [
            _curve(label, ranks, [target.mean_ndcg(scores, one, held.weights) for one in ranks])
            for label, scores in orders.items()
        ]
    }


def _observed(target: RegressionTarget, held: _Predicted) -> Curves:
    """A scatter plot as the counts in a grid's cells, so that neither its size nor any row is stored."""
    predicted, truth = held.outputs["predict"], target.values[held.rows]
    counts, *edges = np.histogram2d(predicted.astype(np.float64), truth.astype(np.float64), _CELLS)
    x, y = ((one[:-1] + one[1:]) / 2 for one in edges)
    across, up = np.nonzero(counts)
    return {"observed": [_curve("", x[across], y[up], counts[across, up])]}


def _by_risk_group(target: SurvivalTarget, held: _Predicted) -> Curves:
    """Groups are cut within each fold, since each has its own model. `rows` are those still at risk."""
    target, risk, folds, weights = (
        target.rows(held.rows),
        held.outputs["predict"],
        held.folds,
        held.weights,
    )
    names = ["Low risk", "Middle risk", "High risk"][:: 1 if len(risk) >= _ROWS_FOR_THREE_GROUPS else 2]
    groups, cuts = np.zeros(len(risk), dtype=np.int64), np.arange(1, len(names)) / len(names)
    for fold in np.unique(folds):
        own = folds == fold
        # By mid-rank, so that the rows of a fold that selected nothing are not all called low.
        _, level, counts = np.unique(risk[own], return_inverse=True, return_counts=True)
        groups[own] = np.searchsorted(cuts, ((counts.cumsum() - counts / 2) / own.sum())[level])
    event, time = target.event, target.time
    present, curves, marks = np.unique(groups), [], round_times(float(f"{time.max():.6g}"))
    for group in present:
        own = groups == group
        steps = np.unique(time[own & event])
        times = np.r_[marks, steps[:: -(-len(steps) // (2 * _STEPS)) or 1], time[own].max()]
        times = np.unique(times[times <= time[own].max()])
        at_risk = own.sum() - np.searchsorted(np.sort(time[own]), times)
        surviving = kaplan_meier(event[own], time[own], weights[own], times)
        curves.append(_curve(names[group] if len(present) > 1 else "All rows", times, surviving, at_risk))
    return {"kaplan_meier": curves}


def round_times(longest: float) -> list[float]:
    """A few, from 0, at which every group's number at risk is known."""
    power = 10.0 ** np.floor(np.log10(max(longest, 1e-9) / 6))
    step = next(power * one for one in (1, 2, 5, 10) if 6 * power * one >= longest)
    return [float(f"{step * count:.6g}") for count in range(7) if step * count <= longest]


def kaplan_meier(event: np.ndarray, time: np.ndarray, weights: np.ndarray, at: np.ndarray) -> np.ndarray:
    """The estimated share without an event, at each of the times `at`."""
    moments, moment = np.unique(time, return_inverse=True)
    hazard = hazard_steps(moment, event, weights)
    return np.r_[1.0, np.cumprod(1 - hazard)][np.searchsorted(moments, at, side="right")]
