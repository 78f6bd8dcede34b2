"""A plain stand-in for the evaluator: it answers a strategy's requests from a score function."""

import numpy as np
from sklearn.datasets import load_diabetes

from featsift.engine.backends.pool import Worker
from featsift.engine.prefixes import ranking_of, with_prefixes
from featsift.strategies.protocol import Compute, Problem, Verdict, WorkContext, beats
from featsift.strategies.space import make_space


class Run:
    def __init__(
        self,
        strategy,
        score,
        n_columns,
        *,
        data=None,
        seed=0,
        max_evals=None,
        good_enough=None,
        quick_model=False,
        **limits,
    ):
        self.space = make_space([f"x{j}" for j in range(n_columns)], **limits)
        self.scores = {}  # by columns, in the order proposed
        self.batches = []
        self.ranking = None
        self.verdicts = []
        self._score, self._data, self._worker = score, data, Worker()
        problem = Problem(
            self.space, seed, data.n_rows if data else 100, max_evals, good_enough, quick_model=quick_model
        )
        strategy.check(problem, data)
        search, reply, stale = with_prefixes(strategy.search(problem), problem), None, 0
        while stale < 50 and len(self.scores) < (max_evals or np.inf):
            try:
                request = search.send(reply)
            except StopIteration:
                break
            known = len(self.scores)
            reply = self._answer(request)
            stale = 0 if len(self.scores) > known else stale + 1

    def _answer(self, request):
        if isinstance(request, list):
            return [self._answer(batch) for batch in request]
        if isinstance(request, Compute):
            context = WorkContext(self._data, self.space, None, self._worker.hold, None)
            return [item.run(context) for item in request.items]
        if isinstance(request, Verdict):
            self.verdicts.append(request)
            self.ranking = None if request.ranking is None else ranking_of(request, self.space).tolist()
            return None
        assert len(request) > 0
        subsets = [request.subset(index) for index in range(len(request))]
        assert [len(set(subset.tolist())) for subset in subsets] == request.sizes.tolist()
        keys = [tuple(self.space.columns(subset).tolist()) for subset in subsets]
        for key in keys:
            if key not in self.scores:
                self.scores[key] = self._score(list(key))
        self.batches.append(keys)
        return np.array([self.scores[key] for key in keys], dtype=float)

    def best(self, size=None):
        """The best columns, of one size or of any; fewer and then earlier ones win a tie."""
        best, record = None, -np.inf
        for key in sorted(self.scores, key=len):
            if key and size in (None, len(key)) and beats(self.scores[key], record):
                best, record = set(key), self.scores[key]
        return best

    @property
    def largest(self):
        return max(map(len, self.scores))


def least_squares(X, y):
    """Minus the training sum of squares."""

    def score(columns):
        design = np.column_stack([np.ones(len(X)), X[:, columns]])
        return -np.square(y - design @ np.linalg.lstsq(design, y)[0]).sum()

    return score


def hamming(wanted):
    return lambda columns: -len(set(columns) ^ set(wanted))


def diabetes():
    return least_squares(*load_diabetes(return_X_y=True))


def trap():
    """Column 2 is the best alone, but 0 and 1 together are all but exact."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 3))
    y = X[:, 0] + X[:, 1]
    X[:, 2] = y + 0.5 * X[:, 2]
    return least_squares(X, y + 1e-3 * rng.normal(size=500))
