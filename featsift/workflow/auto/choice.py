"""From what was measured on held-out rows to a proposer and a size, by paired losses. Sizes count free units."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, stdtrit

from featsift.strategies.protocol import TIE

RACED = 32  # the largest size at which entries are compared
# In standard errors of a paired difference:
NEARLY = 0.5  # so close, another proposer or a larger size is not worth more fits
CLEARLY = 2.0
_SURELY = 3.0
# Two rows help to predict each other, which doubles a cross-fit's variance. This is 2.6 times the root of 2: the 5%
# point of the best of ten independent candidates.
_BEYOND_CHANCE = 3.7
_STEEP = 10  # a step gains this many times all that is left to gain, where the true columns end
NEGLIGIBLE = 0.005  # of the loss without features; a smaller gain counts only if it is sure


class Candidate(NamedTuple):
    entry: int
    size: int


class Goal(NamedTuple):
    size: int | None  # if the user fixed it
    tolerance: float | None
    least: int
    most: int
    # Past half the rows, a model's weights are mostly its prior's, so a longer list has to win clearly.
    modest: int
    all_units: int
    signal: bool = False  # whether another test has found some


@dataclass(frozen=True)
class Measured:
    """A line for each candidate that was fitted in every fold, in rising order. A *block* is a row, or a group."""

    candidates: np.ndarray  # (candidates, 2), as in `Candidate`
    scores: np.ndarray  # (candidates, parts of folds)
    losses: np.ndarray  # (candidates, blocks): sums. If the metric has no loss a row, minus the scores.
    agreement: np.ndarray | None  # the same shape; None if the model does not predict the target
    counts: np.ndarray  # of the predictions in each block
    blocks_in: list[np.ndarray]  # each part's
    by_row: bool
    ranks: bool = False

    @property
    def entries(self) -> np.ndarray:
        return self.candidates[:, 0]

    @property
    def sizes(self) -> np.ndarray:
        return self.candidates[:, 1]

    def without(self, part: int) -> "Measured":
        kept = np.ones(len(self.counts), bool)
        kept[self.blocks_in[part]] = False
        agreement = None if self.agreement is None else self.agreement[:, kept]
        return replace(
            self,
            scores=np.delete(self.scores, part, axis=1),
            losses=self.losses[:, kept],
            agreement=agreement,
            counts=self.counts[kept],
        )

    def best(self, among: np.ndarray) -> int:
        return int(np.flatnonzero(among)[self.losses[among].sum(axis=1).argmin()])

    def behind(self, other: int, errors: float) -> np.ndarray:
        """For each, whether it is behind `other` by more than so many standard errors, and not negligibly."""
        means, spreads = _estimates(self.losses - self.losses[other], self.counts)
        loss, start = self.losses[other].sum(), self.losses[self.sizes == 0].sum(axis=1).max(initial=-np.inf)
        # A score has no zero of its own. Nor has a ranking's loss: most pairs lie too far down to count in NDCG.
        scale = max(start - (0 if self.by_row and not self.ranks else loss), 0)
        negligible = np.minimum(NEGLIGIBLE * scale / self.counts.sum(), _SURELY * spreads)
        return means > np.maximum(errors * spreads, negligible) + TIE * abs(loss) / self.counts.sum()

    def as_well(self, other: int) -> np.ndarray:
        """For each, whether it predicts as well as `other`, and the next size too, so that no lone lucky one will do.

        A wide error is no excuse for a loss, or rare classes would get too few. But just after a steep step, it need
        only not clearly lose.
        """
        totals, is_near = self.losses.sum(axis=1), ~self.behind(other, 0.0)
        is_near[:other] &= is_near[1 : other + 1].copy()
        if self.by_row:  # a small rest may still be a large share of the loss that is left
            totals = np.log(np.maximum(totals, TIE))
        is_steep = -np.diff(totals, prepend=totals[0]) > _STEEP * (totals - totals[other])
        return is_near | (is_steep & ~self.behind(other, CLEARLY))

    def allowed(self, goal: Goal) -> np.ndarray:
        if goal.size is not None:
            return self.sizes == goal.size
        return (self.sizes >= goal.least) & (self.sizes <= goal.most)

    def contenders(self, goal: Goal, errors: float = CLEARLY) -> list[int]:
        """The entries whose best is not behind the best of all."""
        allowed = self.allowed(goal)
        if not allowed.any():
            return []
        behind, entries = self.behind(self.best(allowed), errors), np.unique(self.entries[allowed]).tolist()
        return [one for one in entries if not behind[self.best(allowed & (self.entries == one))]]

    def winner(self, goal: Goal) -> int | None:
        """The entry with the fewest units that predict as well as the best of all; of several, the simplest.

        But while the simplest of those within a standard error is at its best on the largest sizes, it may gain more.
        """
        allowed = self.allowed(goal)
        if not allowed.any():
            return None
        simplest = self.contenders(goal, 1.0)[0]
        if 2 * self.sizes[self.best(allowed & (self.entries == simplest))] >= min(RACED, goal.modest):
            return simplest
        as_well = allowed & ~self.behind(self.best(allowed), NEARLY)
        return int(self.entries[as_well][self.sizes[as_well].argmin()])

    def has_signal(self, goal: Goal) -> bool | None:
        """Whether some candidate's predictions go with the target or, with included columns, beat theirs alone."""
        if goal.signal:
            return True
        tried, bare = self.sizes > 0, self.sizes == 0
        if self.agreement is not None and goal.least:
            gains, needed = self.agreement[tried], _BEYOND_CHANCE
        elif bare.any():  # a column of noise does harm, so chance has the harder task here
            gains, needed = self.losses[self.best(bare)] - self.losses[tried], CLEARLY
        else:
            return None
        means, errors = _estimates(gains, self.counts)
        return bool((means > stdtrit(max(len(self.counts) - 1, 1), ndtr(needed)) * errors + 1e-9).any())

    def choose(self, goal: Goal, entry: int | None = None) -> int:
        """Of this entry, or else the `winner`: the fewest units that predict as well as its best."""
        entry = self.winner(goal) if entry is None else entry
        own = self.entries == entry
        allowed = own & self.allowed(goal)
        if goal.tolerance is not None and (enough := allowed & self.within_tolerance(goal, own)).any():
            return int(enough.argmax())
        if goal.size is not None or (goal.tolerance is None and self.has_signal(goal) is False):
            return int(allowed.argmax())
        modest = allowed & (self.sizes <= max(goal.modest, self.sizes[allowed].min()))
        enough = self.as_well(self.best(modest)), ~self.behind(self.best(allowed), CLEARLY)
        return max(int((one & allowed).argmax()) for one in enough)

    def within_tolerance(self, goal: Goal, own: np.ndarray) -> np.ndarray:
        whole = own & (self.sizes == goal.all_units)
        if not whole.any():
            return whole
        return np.nanmean(self.scores[whole] - self.scores, axis=1) <= (goal.tolerance or 0.0) + TIE

    def expected_score(self, goal: Goal, chosen: int) -> float:
        """The choice is made again without each part's rows, and scored on that part. Choosing flatters no other."""
        plain, n_parts = float(np.nanmean(self.scores[chosen])), self.scores.shape[1]
        rest = [self.without(part) for part in range(n_parts)]
        scores = [self.scores[one.choose(goal), part] for part, one in enumerate(rest) if len(one.counts) > 1]
        return min(plain, float(np.nanmean(scores))) if len(scores) == n_parts else plain


def _estimates(sums: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each line's mean, and its standard error, from independent blocks."""
    means, count = sums.sum(axis=1) / counts.sum(), len(counts)
    squares = np.square(sums - means[:, None] * counts).sum(axis=1)
    return means, np.sqrt(squares * count / max(count - 1, 1)) / counts.sum()
