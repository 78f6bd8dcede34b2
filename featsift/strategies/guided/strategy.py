"""The guided search: single fits narrow the candidates, and cross-validation scores what is left."""

from collections.abc import Generator
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from pydantic import NonNegativeInt, PositiveInt

from featsift.data.target import Task
from featsift.strategies.guided.elimination import Elimination, joined
from featsift.strategies.guided.fitting import FitFailed
from featsift.strategies.protocol import Batch, Problem, Search, Strategy, Verdict, beats, first_best
from featsift.strategies.space import SearchSpace
from featsift.strategies.steps import PATIENCE, is_good_enough, rising_sizes

_EVERY_SIZE_UP_TO = 20
_GROWTH_BEYOND = 1.2
_RUNNERS_UP = 20
_MOST_FAILURES = 20


class Guided(Strategy):
    """A search for costly models, which takes some tens of fits whatever the table's width.

    It cuts by the model's own importances, goes on by permuting held-out rows, and takes back the columns
    that the residuals point to. See docs/guided.md.

    Parameters
    ----------
    rounds : int, optional
        With `n_features`, the rounds of dropping and adding that follow the first cut. From 4 to 9, by
        the table's width.
    fits : int, optional
        The fits of one round, each on another fold; they run side by side. 1 with `n_features`, else 2.
    swaps : int, default 0
        How many swaps of one feature for another to cross-validate at the end. With `max_evals`, they go on
        until that is spent.
    n_screened : int, default 0
        How many features competed in earlier stages. The more, the more evidence one needs to beat chance.
    """

    rounds: PositiveInt | None = None
    fits: PositiveInt | None = None
    swaps: NonNegativeInt = 0
    n_screened: NonNegativeInt = 0

    tasks: ClassVar[tuple[Task, ...]] = ("classes", "regression", "survival")
    widened_by: ClassVar[str] = "fits"
    lazy_front: ClassVar[bool] = True
    revision: ClassVar[int] = 2

    def expected_evals(self, problem: Problem) -> int:
        return self.swaps + (1 if problem.space.target else 2)

    def search(self, problem: Problem) -> Search:
        space = problem.space
        elimination = Elimination(problem, self.fits or (1 if space.target else 2), self.n_screened)
        try:
            yield from elimination.cut()
            if space.target:
                yield from elimination.refine_to(space.target, self.rounds or _usual_rounds(space))
            else:
                yield from elimination.refine_to_evidence()
                yield from elimination.order_down_to(1)
            ranking, size, score = yield from _best_answer(problem, elimination)
        except FitFailed as failure:
            yield from _grow_past_failures(problem, elimination, str(failure))
            return
        signal = None if space.target or len(space.forced) else elimination.has_signal
        verdict = Verdict(ranking, size, "evidence", prefixes=(), signal=signal)
        if elimination.n_refused:
            note = f"{elimination.n_refused:,} feature(s) had no value in a trial fit's rows, and were ranked last."
            verdict = replace(verdict, note=note)
        yield replace(verdict, prefixes=_prefixes(problem, len(ranking), size), at_once=1)
        yield from self._swap(problem, verdict, ranking, size, score)

    def _swap(
        self, problem: Problem, verdict: Verdict, ranking: np.ndarray, size: int, score: float
    ) -> Search:
        """Try the runners-up in place of the weakest, and keep each swap that cross-validation confirms."""
        places = [
            (size - 1 - back, size + ahead)
            for back in range(size)
            for ahead in range(min(len(ranking) - size, _RUNNERS_UP))
        ]
        places.sort(key=lambda pair: pair[1] - pair[0])
        for inside, outside in places[: self.swaps if problem.max_evals is None else None]:
            other = ranking.copy()
            other[[inside, outside]] = ranking[[outside, inside]]
            (found,) = yield Batch.of([np.sort(other[:size])])
            if beats(found, score):
                ranking, score = other, found
                yield replace(verdict, ranking=ranking)


def _usual_rounds(space: SearchSpace) -> int:
    """So many that the search costs about as much as eliminating a fifth of the units at a time."""
    return int(np.clip(round(2.2 + 1.9 * np.log(space.n_units / (space.target or 1))), 4, 9))


def _best_answer(
    problem: Problem, elimination: Elimination
) -> Generator[Any, Any, tuple[np.ndarray, int, float]]:
    """The ranking, how many of it are the answer, and their score."""
    space, ranking = problem.space, elimination.ranking
    answers = [ranking[: space.target or max(elimination.size, space.min_size)]]
    if space.spendable < np.inf:  # the best value for money may leave some unspent, or lose to one dear unit
        rest = ranking if space.target else ranking[:0]
        orders = (
            joined(answers[0], elimination.proven(), rest),
            joined(elimination.proven(), answers[0], rest),
        )
        answers = [space.affordable(order) for order in orders]
    answers = [answer[: space.target or space.max_size] for answer in answers]
    scores = yield Batch.of([np.sort(answer) for answer in answers])
    if scores.max() == -np.inf:
        raise FitFailed
    best = first_best(scores)
    return joined(answers[best], ranking), len(answers[best]), float(scores[best])


def _prefixes(problem: Problem, n_ranked: int, size: int) -> list[int]:
    """One past the answer, or as many as a tolerance needs. Those within the answer are scored on demand."""
    largest = 0 if problem.space.target else min(n_ranked, problem.space.max_size)
    if problem.good_enough is None:
        return [size + 1] if size < largest else []
    return rising_sizes(largest, _EVERY_SIZE_UP_TO, _GROWTH_BEYOND)


def _grow_past_failures(problem: Problem, elimination: Elimination, reason: str) -> Search:
    """For a model that refuses some column: add the units in order, and leave out those that fail."""
    verdict, ranking, size = elimination.verdict(), elimination.ranking, elimination.size
    note = f"A trial fit failed, so the features are in the order reached until then. {reason}"
    verdict = replace(verdict, note=note.strip())
    space, taken, failures = problem.space, ranking[:0], 0
    goal = space.target or (space.max_size if problem.good_enough is not None else size + PATIENCE)
    for unit in space.affordable(ranking):
        (score,) = yield Batch.of([np.sort(np.append(taken, unit))])
        if score == -np.inf:
            failures += 1
        else:
            taken = np.append(taken, unit)
            yield (verdict := replace(verdict, ranking=taken, size=min(max(size, 1), len(taken))))
        if (
            len(taken) >= min(goal, space.max_size)
            or failures > _MOST_FAILURES
            or is_good_enough(problem, score)
        ):
            break
    if not failures:
        yield verdict
