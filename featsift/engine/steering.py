"""A search that the boosting surrogate steers: it proposes, and the user's model decides."""

from dataclasses import replace
from typing import Any

import numpy as np

from featsift.engine.confirming import Confirmation, spread
from featsift.engine.front import choose
from featsift.engine.outcome import point_of
from featsift.engine.proposing import Proposer
from featsift.engine.search import Driver, Ending
from featsift.store.result import Surrogate
from featsift.strategies.protocol import Batch, first_best

_FIRST_LEADERS = 2
_CONFIRMING_SHARE = 0.5  # of a time limit. The model's few fits cost about as much as the surrogate's many.


class SteeredDriver(Driver):
    """If the model does not bear the surrogate out, the strategy runs again, on the model."""

    def run(self) -> dict[str, Any]:
        self._facts: dict[str, Any] = {}
        return super().run() | self._facts

    def _search(self) -> Ending:
        if not self._has_choice:
            return super()._search()
        proposer = Proposer(self._space, self._dispatcher, self._job.validation.folds)
        ending = self._propose(proposer)
        confirmation = self._confirm(proposer)
        # The rule is "best" if no subset came within the tolerance.
        is_borne_out = confirmation.agrees and self._front.by_size and self._choice().rule != "best"
        cut = self._time_is_up() if is_borne_out else self._budget.over(early=self._reserve)
        if again := not (is_borne_out or cut):
            ending = super()._search()
        else:
            ending = Ending(
                cut or ending.stop_reason, self._answer_first(ending.ranking), ending.n_evals, self._seconds()
            )
            self._facts = {"own_order": proposer.n_iterations > 0, "proposed": self._other_sizes(proposer)}
        self._facts["surrogate"] = Surrogate(
            evaluations=proposer.n_evals,
            confirmed=self._evaluator.n_evals,
            compared=confirmation.n_compared,
            agreement=confirmation.agreement,
            agrees=confirmation.agrees,
            searched_again=again,
        )
        return ending

    def _propose(self, proposer: Proposer) -> Ending:
        """The strategy is not told what is good enough, since the surrogate's scores have another scale."""
        model, problem = self._evaluator, self._problem
        reserve, self._reserve = self._reserve, self._seconds_given * _CONFIRMING_SHARE
        self._evaluator, self._problem = proposer, replace(problem, good_enough=None, steered=True)
        ending = super()._search()
        if self._scores_at_end and self._space.target:
            self._thin_out(ending.ranking, self._space.target)
        self._evaluator, self._problem, self._n_earlier = model, problem, proposer.n_evals
        self._reserve = reserve
        return ending

    def _thin_out(self, ranking: np.ndarray, size: int) -> None:
        """The top of a ranking holds near copies, so another leader comes by elimination from twice as many."""
        units = ranking[: 2 * size]
        while len(units) > size and not self._budget.over(early=self._reserve / 2):
            batch = Batch.removing(units, units)
            if (scores := self._evaluator.answer(batch, np.inf)) is None:
                return
            units = batch.subset(first_best(scores))

    def _confirm(self, proposer: Proposer) -> Confirmation:
        space, validation = self._space, self._job.validation
        confirmation = Confirmation(space, proposer, self._evaluator)
        if not proposer.front.by_size:
            return confirmation
        leaders = proposer.leaders(choose(proposer.front, space, None, self._own_choice()).size)
        self._secure(leaders[:_FIRST_LEADERS], confirmation)
        confirmation.measure_agreement(leaders[0], validation.folds, validation.seed)
        if space.target is None:
            confirmation.confirm_sizes(lambda: self._choice().size)
        elif not confirmation.is_close:
            confirmation.confirm(leaders[_FIRST_LEADERS:])
        return confirmation

    def _secure(self, leaders: list[np.ndarray], confirmation: Confirmation) -> None:
        """They are scored before all else, so that there is an answer."""
        self._score_roughly_if_late(leaders[0])
        confirmation.confirm(leaders)
        if not self._front.by_size and (rough := self._rough_in_time()):
            self._front.by_size[len(rough.units)] = rough
        self._rough = None

    def _answer_first(self, ranking: np.ndarray) -> np.ndarray:
        chosen = self._front.by_size[self._choice().size].units if self._front.by_size else ranking[:0]
        return ranking[np.argsort(~np.isin(ranking, chosen), kind="stable")]

    def _other_sizes(self, proposer: Proposer) -> dict[int, list[str]]:
        """With a fixed size they decide nothing, so the model scores them only when the front is wanted."""
        best, space = proposer.front.by_size, self._space
        sizes = spread(size for size in best if space.target and size <= space.max_size)
        points = (point_of(best[size], self._job) for size in sizes if size not in self._front.by_size)
        return {point.size: point.features for point in points}
