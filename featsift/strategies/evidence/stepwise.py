"""The stepwise search that stops where chance columns would do as well.

*Chance columns* are the table's columns with their rows permuted. A column has two ways in. It may add more to
the chosen columns than they do, which finds causes that each explain a part of the target. Or it may beat them by
itself, which finds markers: each follows the target, so that the first few hide the rest. That way is closed to
an *echo*, a column that correlates more with a chosen one than with the target.
"""

from dataclasses import dataclass

import numpy as np

from featsift.cancelling import checkpoint
from featsift.stats.score_tests import NullModel
from featsift.stats.screens import MarginalScreen, PermutationNull

# In a list of k columns, fewer than k times this many chance columns are expected to match any one.
RATE = 0.1
# And never more than this many, given the chosen ones: a false column there makes the next look better.
MOST_EXPECTED = 0.15
MODULE_LEVEL = 0.05  # for the test of whether a chosen column's neighbours add to it
PATIENCE = 3  # steps past the last that passed, since columns may pass only together
MOST_COLUMNS = 100
ROWS_A_COLUMN = 3


@dataclass(frozen=True)
class Step:
    """Logarithms of the expected number of chance columns that are as good, for each column looked at."""

    added: np.ndarray  # given the chosen columns
    alone: np.ndarray  # by itself; infinite for an echo

    def shortfall(self, size: int) -> np.ndarray:
        """At most 0 for a column that may be in a list of `size`."""
        allowed = RATE * size
        return np.minimum(self.added - np.log(min(allowed, MOST_EXPECTED)), self.alone - np.log(allowed))


class Stepwise:
    def __init__(self, screen: MarginalScreen, null: PermutationNull) -> None:
        self.screen, self.table, self.columns, self.null = screen, screen.table, screen.columns, null
        self._alone = null.log_expected(screen.own_evidence)
        self._with_target = np.sqrt(screen.model.shares(self.columns))
        self.most = min(MOST_COLUMNS, len(self.columns), max(screen.model.freedom // ROWS_A_COLUMN, 1))

    def select(self) -> list[int]:
        """The columns that pass, in the order in which they entered."""
        chosen: list[int] = []
        passed, promise = 0, self.null.log_expected(self.screen.evidence) - np.log(MOST_EXPECTED)
        promise[self.screen.evidence == self.screen.own_evidence] = np.inf
        while len(chosen) < min(self.most, passed + PATIENCE + 1):
            shortfall = self._step(chosen, slice(None)).shortfall(len(chosen) + 1)
            shortfall[chosen] = promise[chosen] = np.inf
            # When none passes, try one that shows only beside its neighbours, as in a difference of two.
            chosen.append(_first_least(promise if promise.min() <= 0 < shortfall.min() else shortfall))
            passed = len(chosen) if shortfall.min() <= 0 else passed
        return self._pruned(self._exchanged(self._pruned(chosen[:passed])))

    def ranking(self, chosen: list[int]) -> np.ndarray:
        """`chosen`, then the rest by what they add and what they show by themselves, together.

        Going on step by step would only fit the noise.
        """
        model = NullModel(self.table, self.columns[chosen])
        merit = model.test(self.columns) + self.screen.own_evidence
        merit[np.isinf(model.spreads(self.columns)[0])] = -1
        merit[chosen] = -np.inf
        rest = np.argsort(-merit, kind="stable")[: len(merit) - len(chosen)]
        return np.append(chosen, rest).astype(np.int64)

    def beside(self, chosen: list[int]) -> Step:
        """Every column given `chosen`; one of those, given the others, but for its later relatives.

        Relatives would otherwise hide each other, and leave nothing of a module that follows the target.
        """
        step = self._step(chosen, slice(None))
        for place, one in enumerate(chosen):
            later = np.array(chosen[place + 1 :], dtype=np.int64)
            unrelated = later[np.abs(self.columns[later] @ self.columns[one]) <= self.screen.related]
            own = self._step(chosen[:place] + unrelated.tolist(), np.array([one]))
            step.added[one], step.alone[one] = own.added[0], own.alone[0]
        return step

    def _without(self, chosen: list[int], one: int) -> Step:
        return self._step([other for other in chosen if other != one], np.array([one]))

    def _step(self, chosen: list[int], candidates: np.ndarray | slice) -> Step:
        checkpoint()
        columns, model = self.columns[candidates], NullModel(self.table, self.columns[chosen])
        added, alone = model.test(columns), self._alone[candidates]
        # Where far more pass by themselves than are chosen, they share a cause: each must then add something.
        passing = self._alone <= np.log(RATE * (len(chosen) + 1))
        passing[chosen] = False
        rivals = max(int(passing.sum()), 1)
        distinct = np.maximum(alone, np.log(rivals**2 / (len(chosen) + 1)) - added)
        closeness = np.abs(columns @ self.columns[chosen].T)
        echoes = closeness > np.maximum(self._with_target[candidates], self.screen.related)[:, None]
        distinct[echoes.any(axis=1)] = np.inf
        # Such members come after all columns that pass on their own account, and by their own evidence.
        if (members := echoes.any(axis=1) & (alone < np.log(MOST_EXPECTED))).any():
            members &= echoes[:, self._modules_that_add(chosen, model)].any(axis=1)
            members &= self._agree(columns, columns, model)
        distinct[members] = np.log(RATE) + 1e-3 * alone[members].clip(-100, 0) - 1e-6
        distinct[added == 0] = np.inf
        return Step(self.null.log_expected(added), distinct)

    def _modules_that_add(self, chosen: list[int], model: NullModel) -> np.ndarray:
        """For each chosen column, whether the mean of its neighbours adds to the chosen, in its direction.

        The target then follows what they share, and each of them is one more measurement of that.
        """
        shared = self.screen.shared(chosen)
        needed = np.log(max(int(shared.any(axis=1).sum()), 1) / (2 * MODULE_LEVEL))
        return (model.test(shared) > needed) & self._agree(shared, self.columns[chosen], model)

    def _agree(self, adding: np.ndarray, alone: np.ndarray, model: NullModel) -> np.ndarray:
        before, now = (one.clipped * self.table.weights for one in (self.screen.model, model))
        return ((adding @ now.T) * (alone @ before.T)).sum(axis=1) > 0

    def _pruned(self, chosen: list[int]) -> list[int]:
        """Drop the weakest while one no longer passes beside the others."""
        while chosen:
            shortfalls = [self._without(chosen, one).shortfall(len(chosen))[0] for one in chosen]
            if max(shortfalls) <= 0:
                break
            chosen = np.delete(chosen, np.argmax(shortfalls)).tolist()
        return chosen

    def _exchanged(self, chosen: list[int]) -> list[int]:
        """Let each give way to a related column that does better, now that the others are known."""
        for place, one in enumerate(chosen):
            related = np.flatnonzero(np.abs(self.columns @ self.columns[one]) > self.screen.related)
            rivals = np.append(one, np.setdiff1d(related, chosen))
            if len(rivals) > 1:
                step = self._step(chosen[:place] + chosen[place + 1 :], rivals)
                chosen[place] = int(rivals[_first_least(step.shortfall(len(chosen)))])
        return chosen


def _first_least(values: np.ndarray) -> int:
    """Copies of a column differ by rounding, and the first is to win."""
    least = values.min()
    return int(np.argmax(values <= least + 1e-7 * abs(least)))
