"""Grades of relevance, which count only against those of the same query."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.optimize import minimize_scalar

from featsift.data.target.base import Fold, Judged, Outputs, Target
from featsift.data.target.loss import LISTWISE, Loss
from featsift.data.target.objective import NDCG, USUAL_RANKS, metric_of
from featsift.data.target.regression import RegressionTarget
from featsift.errors import InputError

_PARTNERS = 16


def ranks_of(scoring: Any) -> int | None:
    """The K of NDCG at K. None for another scoring."""
    return int(metric.parameter) if (metric := metric_of(scoring)) and metric.kind == NDCG else None


def _discounted(gains: np.ndarray, scores: np.ndarray, codes: np.ndarray, ranks: int) -> np.ndarray:
    """Each query's discounted gain. Rows that tie share their discounts, as they would in a random order."""
    order = np.lexsort((-scores, codes))
    codes, scores, sizes = codes[order], scores[order], np.bincount(codes)
    places = np.arange(len(codes)) - np.repeat(sizes.cumsum() - sizes, sizes)
    ties = np.cumsum(np.append(False, (codes[1:] != codes[:-1]) | (scores[1:] != scores[:-1])))
    discounts = np.bincount(ties, (places < ranks) / np.log2(places + 2)) / np.bincount(ties)
    return np.bincount(codes, gains[order] * discounts[ties])


@dataclass(frozen=True)
class RankingTarget(Target):
    """A query counts if it has two rows and a relevant one. Its weight is the mean of its rows'."""

    queries: np.ndarray = None  # type: ignore[assignment, misc]

    task = "ranking"
    default_scoring = estimator_scoring = stated_scoring = f"{NDCG}@{USUAL_RANKS}"

    def rows(self, rows: np.ndarray) -> Self:
        return replace(super().rows(rows), queries=self.queries[rows])

    def followed_by(self, other: Target) -> Self:
        assert isinstance(other, RankingTarget)
        return replace(super().followed_by(other), queries=np.append(self.codes, other.codes + len(self)))

    def singles(self) -> list[Target]:
        return [RegressionTarget(self.contrasts()[:, 0])]

    @cached_property
    def codes(self) -> np.ndarray:
        """Of each row's query, from 0."""
        return np.unique(self.queries, return_inverse=True)[1]

    @cached_property
    def _sizes(self) -> np.ndarray:
        return np.bincount(self.codes)

    @cached_property
    def _gains(self) -> np.ndarray:
        """2^grade - 1, over 2^grade of the query's best, so that no grade overflows."""
        best = np.zeros(len(self._sizes))
        np.maximum.at(best, self.codes, self.values)
        return np.exp2(self.values - best[self.codes]) - np.exp2(-best[self.codes])

    @cached_property
    def _counts(self) -> np.ndarray:
        return (self._sizes > 1) & (np.bincount(self.codes, self._gains) > 0)

    @property
    def varies(self) -> bool:
        return bool(np.abs(self.within(self.table.T.astype(np.float64))).max() > 1e-9)

    def within(self, vectors: np.ndarray) -> np.ndarray:
        membership = sparse.csr_array((np.ones(len(self)), (np.arange(len(self)), self.codes)))
        return vectors - (vectors @ membership / self._sizes)[:, self.codes]

    def shuffled_rows(self, groups: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
        rows = np.empty(len(self), dtype=np.int64)
        rows[np.argsort(self.codes, kind="stable")] = np.lexsort((rng.random(len(self)), self.codes))
        return rows

    def check_scoring(self, scoring: Any, folds: list[Fold]) -> None:
        if isinstance(scoring, str) and not ranks_of(scoring):
            raise InputError(
                f"The scoring {scoring} does not suit a ranking task. Use ndcg@10, or another K."
            )
        if any(
            np.isin(self.codes[test], self.codes[train]).any() and len(train) < len(self)
            for train, test in folds
        ):
            raise InputError("cv parts a query. Pass a number as cv, or a splitter such as GroupKFold.")
        if not all(self._counts[self.codes[test]].any() for _, test in folds):
            raise InputError(
                "A test fold has no query with two rows and a relevant one, so it has no NDCG. Use fewer folds."
            )

    def metric_weights(self, scoring: Any, weights: np.ndarray) -> np.ndarray:
        return (np.bincount(self.codes, weights) * self._counts / self._sizes**2)[self.codes]

    def ndcg(self, scores: Any, ranks: int) -> np.ndarray:
        """Of each row's query; 0 if that does not count."""
        scores = np.asarray(scores, dtype=np.float64).ravel()
        found, ideal = (_discounted(self._gains, one, self.codes, ranks) for one in (scores, self._gains))
        return (found * self._counts / np.where(self._counts, ideal, 1))[self.codes]

    def mean_ndcg(self, scores: Any, ranks: int, weights: np.ndarray | None) -> float:
        weights = self.metric_weights(None, np.ones(len(self)) if weights is None else weights)
        is_defined = weights.any() and np.isfinite(scores).all()
        return float(np.average(self.ndcg(scores, ranks), weights=weights)) if is_defined else np.nan

    def beside(self, rows: np.ndarray, outputs: Outputs) -> dict[str, np.ndarray]:
        return super().beside(rows, outputs) | {"query": self.queries[rows]}

    def contrasts(self, weights: np.ndarray | None = None) -> np.ndarray:
        """The grades, less what the query and the offset explain."""
        grades = self.within(self.table.T.astype(np.float64))[0]
        if self.offset is not None:
            known = self.within(self.offset[None])[0]
            grades = grades - known * max(grades @ known, 0) / max(known @ known, 1e-300)
        return grades[:, None]

    def is_judged_by_row(self, scoring: Any) -> bool:
        return ranks_of(scoring) is not None

    def judged(self, model: Any, X: Any, rows: np.ndarray, weights: np.ndarray, scoring: Any) -> Judged:
        own, ranks = self.rows(rows), ranks_of(scoring) or USUAL_RANKS
        scores = np.asarray(model.predict(X), dtype=np.float64).ravel()
        without_features = own.ndcg(np.zeros(len(rows)) if own.offset is None else own.offset, ranks)
        agreement = own.ndcg(scores, ranks) - without_features
        return Judged(own._pairwise_loss(scores, weights), weights * agreement)

    def _pairwise_loss(self, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """RankNet's, at the scale that suits the scores best. NDCG jumps where two rows nearly tie, so noise could win.

        Each row meets some others of its query, and a pair weighs the difference of its gains.
        """
        codes, sizes, rng = self.codes, self._sizes[self.codes], np.random.default_rng(0)
        firsts = (self._sizes.cumsum() - self._sizes)[codes]
        others = np.argsort(codes, kind="stable")[firsts + rng.integers(sizes, size=(_PARTNERS, len(codes)))]
        apart, leads = self._gains - self._gains[others], scores - scores[others]

        def in_query(values: np.ndarray) -> np.ndarray:
            return values / np.maximum(np.bincount(codes, np.abs(values).sum(axis=0))[codes] / sizes, 1e-300)

        shares, leads = weights * in_query(np.abs(apart)), _PARTNERS * in_query(leads) * np.sign(apart)

        def by_row(scale: float) -> np.ndarray:
            return (shares * np.logaddexp(0, -scale * leads)).sum(axis=0)

        return by_row(
            minimize_scalar(lambda scale: by_row(scale).sum(), bounds=(0, 10), options={"xatol": 0.01}).x
        )

    def margin_loss(self, scoring: Any = None) -> Loss:
        """The cross-entropy between a query's shares of the gain and the softmax of its margins, as in ListNet."""
        means = np.bincount(self.codes, self._gains) / self._sizes
        outcomes = self._gains / np.where(means > 0, means, 1)[self.codes]
        firsts = np.unique(self.codes, return_index=True)[1][self.codes]
        return Loss.of(LISTWISE, outcomes[None], offsets=self.offset, firsts=firsts)


def ndcg_scorer(model: Any, X: Any, y: Any, *, ranks: int, qid: Any, sample_weight: Any = None) -> float:
    return RankingTarget(np.asarray(y), queries=qid).mean_ndcg(model.predict(X), ranks, sample_weight)


def ranking_target(values: np.ndarray, queries: np.ndarray | None) -> RankingTarget:
    if queries is None:
        raise InputError("Ranking needs each row's query. Give them as groups (--group COL).")
    if values.ndim > 1 or values.dtype.kind not in "biuf" or (values < 0).any():
        raise InputError("For ranking, the target is one column of grades: numbers from 0, for not relevant.")
    target = RankingTarget(values.astype(np.int64) if values.dtype == bool else values, queries=queries)
    if not target.varies:
        raise InputError(
            "No query has rows of different grades, so there is nothing to rank. Check the groups."
        )
    return target
