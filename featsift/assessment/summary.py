"""From the results of an assessment's splits to its HeldOut: scores, intervals, frequencies and predictions."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.cluster.hierarchy import DisjointSet

from featsift.assessment.curves import curves_of
from featsift.assessment.fold_result import BASELINES, OWN, FoldResult
from featsift.assessment.periods import layout_of, period_numbers, period_of
from featsift.assessment.splits import Split
from featsift.assessment.testing import blocks_of
from featsift.data.correlation import leaders
from featsift.data.dataset import Dataset
from featsift.models.cross_validation import CrossValidation
from featsift.scorers.general import GeneralScorer, scoring_name
from featsift.scorers.recorded import joined
from featsift.stats.intervals import Estimate, difference_interval, least_half_width, score_interval
from featsift.store.result import Difference, HeldOut, Period

_MOST_PERIODS = 12
_MOST_GROUPED = 2000
_MOST_RESAMPLED_ROWS = 20_000
_FEWEST_ROWS_A_PERIOD = 30


def stability(subsets: list[list[str]], width: int) -> float | None:
    """Nogueira, Sechidis and Brown (2018): 1 if the subsets are all the same, about 0 if they are random."""
    count = len(subsets)
    if count < 2:
        return None
    shares = np.array(list(Counter(name for subset in subsets for name in subset).values())) / count
    if (shares == 1).all():
        return 1.0
    width = max(width, len(shares))  # stages may make other features in each fold
    mean_share = shares.sum() / width
    variance = count / (count - 1) * (shares * (1 - shares)).sum() / width
    return float(1 - variance / (mean_share * (1 - mean_share)))


def by_clusters(
    results: list[FoldResult], alike: Sequence[list[str]] = ()
) -> tuple[list[list[str]], dict[str, str]]:
    """Each fold's findings, and the finding of each feature. Clusters that overlap, in any folds, are one finding."""
    sets = DisjointSet(name for one in results for name in chain(one.selected, *one.clusters))
    for first, *others in chain(alike, *(one.clusters for one in results)):
        for other in others:
            sets.merge(first, other)
    head_of = {name: sets[name] for name in sets}
    return [list(dict.fromkeys(head_of[name] for name in one.selected)) for one in results], head_of


@dataclass(frozen=True)
class FoldResults:
    """The splits that ended, all with the same target, and the result of each."""

    data: Dataset
    validation: CrossValidation
    splits: list[Split]
    results: list[FoldResult]
    pooled: bool

    def estimate(self, model: str, parts: bool = True) -> Estimate | None:
        scores = [getattr(result, model) for result in self.results]
        if self.pooled and (score := self._scorer(model)):
            with suppress(ValueError):  # a time limit may leave too few folds to hold the metric
                if np.isfinite(whole := score(np.arange(len(self._rows)))):
                    return Estimate(whole, blocks_of(score, self.data, self._rows) if parts else [])
        if None in scores:
            return None
        return Estimate(
            float(np.mean(scores)), scores if len(scores) > 1 else self.results[0].blocks.get(model, [])
        )

    @cached_property
    def _rows(self) -> np.ndarray:
        return np.concatenate([result.rows for result in self.results])

    def _has_outputs(self, model: str) -> bool:
        return all(model in result.outputs for result in self.results)

    def _scorer(self, model: str) -> Callable[[np.ndarray], float] | None:
        """The metric on some lines of all folds' outputs."""
        if not self._has_outputs(model):
            return None
        outputs = joined([result.outputs[model] for result in self.results])
        return GeneralScorer(self.data, self.validation).metric_of(outputs, self._rows)

    def summary(
        self, kind: str, shuffled: list[float], positions: np.ndarray | None, cut: list[str]
    ) -> HeldOut | None:
        """`shuffled` has a score for each shuffling of the labels; `cut` says what else a time limit left out."""
        results, own = self.results, self.estimate(OWN) if self.results else None
        if own is None:
            return None
        scores = own.parts if len(results) > 1 and not self.pooled else [own.score] * len(results)
        frequencies, index = self._how_often([])
        by_group = self._how_often(self._near_copies(list(frequencies)))
        late = [what for model, what in BASELINES.items() if any(model in result.late for result in results)]
        cut = [*cut, *(f"the score with {what}" for what in late)]
        design = layout_of(self.data, [split.fold for split in self.splits])
        return HeldOut(
            kind=kind,
            score=own.score,
            fold_scores=scores,
            spread=float(np.std(own.parts, ddof=1)) if len(results) > 1 and not self.pooled else None,
            sizes=[result.size for result in results],
            frequencies=frequencies,
            stability=index,
            group_frequencies=by_group[0],
            group_stability=by_group[1],
            permutation_scores=shuffled,
            p_value=(1 + sum(one >= own.score for one in shuffled)) / (1 + len(shuffled))
            if shuffled
            else None,
            seconds=0.0,
            scoring=scoring_name(self.validation, self.data),
            test_rows=round(np.mean([result.test_rows for result in results])),
            search_seconds=float(np.median([result.search_seconds for result in results])),
            repeats=len({split.repeat for split in self.splits}),
            pooled=self.pooled,
            cut_short=f"A time limit left out {', and '.join(cut)}." if cut else None,
            design=design,
            periods=self._periods(design.periods),
            **self._against_baselines(own),
            **self._predictions(positions),
        )

    def _how_often(self, alike: list[list[str]]) -> tuple[dict[str, float], float | None]:
        """The share of folds that chose each feature or one `alike`, most often first, and the stability."""
        results = self.results
        included, (findings, head_of) = set(results[0].included), by_clusters(results, alike)
        found = Counter(head for one in findings for head in one)
        counts = Counter({name: found[head] for name, head in head_of.items()})
        # Included features are in every subset, and would make any search look stable.
        chosen = [[head for head in one if head not in included] for one in findings]
        width = max(result.width for result in results) - len(included) - len(alike)
        return {name: count / len(results) for name, count in counts.most_common()}, stability(chosen, width)

    def _near_copies(self, names: list[str]) -> list[list[str]]:
        """Pairs of a group's first and another member, among the table's own columns."""
        every, included = self.data.names, set(self.results[0].included)
        place = {name: column for column, name in enumerate(every) if name not in included}
        columns = np.array([place[name] for name in names if name in place][:_MOST_GROUPED], dtype=np.int64)
        if len(self.results) < 2 or len(columns) < 2:
            return []
        pairs = zip(leaders(self.data, columns), columns, strict=True)
        return [[every[first], every[other]] for first, other in pairs if first != other]

    def _against_baselines(self, own: Estimate) -> dict[str, Any]:
        n_train, n_test = (sum(len(split.fold[side]) for split in self.splits) for side in (0, 1))
        overlap = n_test / n_train if len(self.splits) > 1 else 0.0
        if self.pooled and own.parts:  # the same inflation of the variance, for blocks in place of folds
            overlap *= len(self.splits) / len(own.parts)
        tested = np.zeros(self.data.n_rows, dtype=bool)
        tested[np.concatenate([split.fold[1] for split in self.splits])] = True
        n_units = len(np.unique(self.data.group_codes[tested]))
        scoring, least = scoring_name(self.validation, self.data), self._least_half_width(overlap)
        interval = score_interval(own, overlap, scoring, n_units, least)
        others = {model: one for model in BASELINES if (one := self.estimate(model))}
        return {
            "interval": interval,
            "widened": interval != score_interval(own, overlap, scoring, n_units),
            "differences": {
                model: Difference(
                    value=own.score - one.score, interval=difference_interval(own, interval, one, overlap)
                )
                for model, one in others.items()
            },
            **{f"{model}_score": others[model].score if model in others else None for model in BASELINES},
        }

    def _least_half_width(self, overlap: float) -> float:
        if self.pooled or len(self.results) < 2 or not self._is_named or not (score := self._scorer(OWN)):
            return 0.0
        rows, lines = np.unique(self._rows, return_index=True)  # each row's first prediction
        # Folds that all selected nothing agree for a better reason than luck.
        if len(rows) > _MOST_RESAMPLED_ROWS or not any(result.selected for result in self.results):
            return 0.0
        blocks = blocks_of(lambda some: score(lines[some]), self.data, rows)
        share = len(self._rows) / len(self.results) / len(rows)
        return least_half_width(blocks, len(self.results), overlap, share)

    @property
    def _is_named(self) -> bool:
        """Whether the metric needs only a model's outputs."""
        scoring = self.validation.scoring
        return (scoring is None or isinstance(scoring, str)) and self.data.y.ndim == 1

    def _predictions(self, positions: np.ndarray | None) -> dict[str, Any]:
        if not self._has_outputs(OWN):
            return {}
        data, rows, outputs = self.data, self._rows, joined([result.outputs[OWN] for result in self.results])
        sizes = [len(result.outputs[OWN]["predict"]) for result in self.results]
        fold, repeat = np.repeat([(split.number, split.repeat) for split in self.splits], sizes, axis=0).T
        places = {"row": rows if positions is None else positions[rows], "fold": fold, "repeat": repeat}
        weights = {} if data.weights is None else {"weight": data.weights[rows]}
        table = pa.table(places | data.target.beside(rows, outputs) | weights)
        first = repeat == repeat[0]
        once = {method: values[first] for method, values in outputs.items()}
        curves = curves_of(data, rows[first], once, fold[first] * (not self.pooled), self.validation.scoring)
        return {"predictions": table.take(np.lexsort((places["row"], repeat))), "curves": curves}

    def _periods(self, of_folds: list[Period]) -> list[Period]:
        """Each fold's score, if they run forward in time. A single fold is cut into periods."""
        if len(self.results) > 1:
            pairs = zip(of_folds, self.results, strict=False)
            return [] if self.pooled else [one.but(score=result.score) for one, result in pairs]
        if self.data.time is None or not self._is_named or not (score := self._scorer(OWN)):
            return []
        times, periods = self.data.time[self._rows], []
        period = period_numbers(times, int(np.clip(len(times) // _FEWEST_ROWS_A_PERIOD, 1, _MOST_PERIODS)))
        for lines in (np.flatnonzero(period == number) for number in range(period.max() + 1)):
            value = np.nan
            if self.data.target.rows(self._rows[lines]).varies:
                with suppress(ValueError):
                    value = score(lines)
            periods.append(period_of(times[lines], value if np.isfinite(value) else None))
        return periods
