"""The answer of last resort, for a search that was cut short: a quick filter on a sample of the rows."""

import numpy as np

from featsift.data.dataset import Dataset
from featsift.data.sampling import even_sample
from featsift.rankers import RANKERS
from featsift.rankers.protocol import Context
from featsift.strategies.space import SearchSpace

_MOST_ROWS, _MOST_CELLS, _FEWEST_ROWS = 20_000, 10_000_000, 500
MOST_GUESSED = 10


def filter_scores(data: Dataset, space: SearchSpace, seed: int) -> np.ndarray:
    """One a free unit. A group scores as its best column."""
    rows = max(min(_MOST_ROWS, _MOST_CELLS // data.n_features), _FEWEST_ROWS)
    data = data.rows(np.sort(even_sample(data, rows, seed))) if data.n_rows > rows else data
    method = RANKERS.create(data.target.quick_filter)
    each = [method.score(single, Context(seed=seed)).values for single in data.single_targets()]
    return np.maximum.reduceat(np.mean(each, axis=0)[space.units.items], space.units.starts[:-1])


def guessed_size(scores: np.ndarray) -> int:
    """How many stand out: the largest of n chi-squared statistics of noise is about 2 ln n."""
    return int(np.clip((scores > 2 * np.log(len(scores)) + 4).sum(), 1, MOST_GUESSED))
