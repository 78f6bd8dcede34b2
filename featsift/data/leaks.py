"""Columns that give the target away."""

from dataclasses import replace

import numpy as np
from scipy import sparse, special, stats
from sklearn.tree import DecisionTreeClassifier

from featsift.data.dataset import Dataset
from featsift.data.encoding import Encoding
from featsift.data.matrix import column_chunks, take_rows
from featsift.data.sampling import codes_of, even_rows
from featsift.data.target import ClassTarget, RegressionTarget, SurvivalTarget

ALMOST_PERFECT = 0.98  # balanced accuracy, or R²
MOST_ROWS = 2000
MOST_CELLS = 4_000_000
FEWEST_ROWS = 60  # looked at, however wide the table
MOST_CLASSES = 50
SHORTLIST = 10
_SCREENED_ROWS = 200  # of each class, for the shortlist
ALPHA = 1e-4  # the probability of a false alarm, over all columns


def leaking_columns(data: Dataset) -> list[str]:
    """Columns that predict the target almost perfectly by themselves, tested on a sample of the rows."""
    if isinstance(data.target, SurvivalTarget):
        parts = (ClassTarget(data.target.event), RegressionTarget(data.target.time))
        found = {name for part in parts for name in leaking_columns(replace(data, target=part))}
        return [name for name in data.names if name in found]
    if data.y.ndim > 1 or data.n_rows < 8:
        return []
    rows = _sample(data)
    if rows is None:
        return []
    X = take_rows(data.X, rows)
    encoding = Encoding(X)
    y = strata = data.target.rows(rows).strata
    if len(data.classes):
        signals, predicts = np.eye(y.max() + 1)[y], _predicts_class
    else:
        y = data.y[rows].astype(np.float64)
        signals, predicts = stats.rankdata(y)[:, None], _predicts_number
    if (y == y[0]).all():
        return []
    if sparse.issparse(X):
        association = _sparse_association(X, signals)
    else:  # a column that is almost perfect stands out on a few rows of each class
        few = even_rows(strata, np.arange(len(rows)), _SCREENED_ROWS * (strata.max() + 1), 0)
        association = _dense_association(Encoding(take_rows(X, few)), signals[few])
    closest = np.argsort(-association, kind="stable")[:SHORTLIST]
    suspects = np.union1d(closest, np.flatnonzero(encoding.categorical))
    log_alpha = np.log(ALPHA / data.n_features)
    return [
        data.names[at]
        for at in suspects
        if predicts(encoding.values(np.array([at]))[0], y, encoding.categorical[at], log_alpha)
    ]


def _sample(data: Dataset) -> np.ndarray | None:
    """As many rows of each class, so that a rare one is seen."""
    dense_size = np.clip(MOST_CELLS // data.n_features, FEWEST_ROWS, MOST_ROWS)
    size = MOST_ROWS if sparse.issparse(data.X) else dense_size
    if len(data.classes) > MOST_CLASSES:
        return None
    return np.sort(even_rows(data.strata, np.arange(data.n_rows), max(size, 4 * len(data.classes)), 0))


def _dense_association(encoding: Encoding, signals: np.ndarray) -> np.ndarray:
    """How closely each column, or the pattern of its missing values, follows any one signal."""
    association = np.zeros(len(encoding.categorical))
    signals = stats.zscore(signals)
    for chunk in column_chunks(len(signals), len(association)):
        values = encoding.values(np.arange(chunk.start, chunk.stop))
        missing = np.isnan(values)
        for view in (np.nan_to_num(values), missing.astype(np.float64)) if missing.any() else (values,):
            view /= np.maximum(np.abs(view).max(axis=1, keepdims=True), 1e-300)
            closeness = np.abs(view @ signals).max(axis=1) / np.maximum(view.std(axis=1), 1e-12)
            association[chunk] = np.maximum(association[chunk], closeness)
    return association


def _sparse_association(X: sparse.csc_matrix, signals: np.ndarray) -> np.ndarray:
    variance = np.asarray(X.multiply(X).mean(axis=0) - np.square(X.mean(axis=0))).ravel()
    return np.abs(X.T @ stats.zscore(signals)).max(axis=1) / np.sqrt(np.maximum(variance, 1e-24))


def _predicts_class(values: np.ndarray, y: np.ndarray, categorical: bool, log_alpha: float) -> bool:
    sizes = np.bincount(y)
    if categorical:
        cells = codes_of(values)
    else:
        # In the column's order, each misplaced row changes the class twice at most. This spares most trees.
        misplaced = (1 - ALMOST_PERFECT) * len(sizes) * sizes.max()
        if np.count_nonzero(np.diff(y[np.argsort(values)])) > 2 * misplaced + len(sizes) + 1:
            return False
        ranks = stats.rankdata(values, nan_policy="omit")
        ranks = np.nan_to_num(ranks, nan=-1.0)[:, None]
        tree = DecisionTreeClassifier(max_leaf_nodes=len(sizes), class_weight="balanced", random_state=0)
        cells = codes_of(tree.fit(ranks, y).apply(ranks))
    table = stats.contingency.crosstab(cells, y).count
    if (table / sizes).max(axis=1).sum() / len(sizes) < ALMOST_PERFECT:
        return False
    # The chance of this table with shuffled classes, times the number of tables that would do as well.
    log_probability = stats.random_table.logpmf(table, table.sum(axis=1), sizes)
    log_tables = len(table) * np.log(len(sizes)) if categorical else special.gammaln(len(sizes) + 1)
    return bool(log_probability + log_tables < log_alpha)


def _predicts_number(values: np.ndarray, y: np.ndarray, categorical: bool, log_alpha: float) -> bool:
    ranks = stats.rankdata(y)
    if categorical:
        cells = codes_of(values)
        n_terms = cells.max()
        explained = 1 - np.var(y - (np.bincount(cells, y) / np.bincount(cells))[cells]) / np.var(y)
    else:
        filled = ~np.isnan(values)
        if filled.mean() < 0.9 or np.ptp(values[filled]) == 0 or np.ptp(y[filled]) == 0:
            return False
        n_terms, explained = 1, np.corrcoef(stats.rankdata(values[filled]), ranks[filled])[0, 1] ** 2
    # However many rows there are, a few that stand out from a constant target line up by chance.
    n_rows = min(len(y), 2 * (len(y) - np.unique(y, return_counts=True)[1].max()))
    if explained < ALMOST_PERFECT or n_rows <= n_terms + 1 or n_terms == 0:
        return False
    return bool(stats.beta.logsf(ALMOST_PERFECT, n_terms / 2, (n_rows - n_terms - 1) / 2) < log_alpha)
