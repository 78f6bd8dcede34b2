"""Columns that give the target away."""

import numpy as np
from scipy import sparse, special, stats
from sklearn.tree import DecisionTreeClassifier

from featsift.data.dataset import Dataset
from featsift.data.encoding import Encoding
from featsift.data.limits import column_chunks
from featsift.data.matrix import take_rows

ALMOST_PERFECT = 0.98  # balanced accuracy, or R²
MOST_ROWS = 2000
MOST_CELLS = 4_000_000
FEWEST_ROWS = 60  # looked at, however wide the table
MOST_CLASSES = 50
SHORTLIST = 10
CHANCE = 1e-4  # of a false alarm, over all columns


def leaking_columns(data: Dataset) -> list[str]:
    """Columns that predict the target almost perfectly by themselves, judged on a sample of the rows."""
    if data.y.ndim > 1 or data.n_rows < 8:
        return []
    rows = _sample(data)
    if rows is None:
        return []
    X = take_rows(data.X, rows)
    encoding = Encoding(X)
    if data.task == "classes":
        y = np.unique(data.y[rows], return_inverse=True)[1]
        signals = np.eye(y.max() + 1)[y]
    else:
        y = data.y[rows].astype(np.float64)
        signals = stats.rankdata(y)[:, None]
    if (y == y[0]).all():
        return []
    association = (
        _sparse_association(X, signals) if sparse.issparse(X) else _dense_association(encoding, signals)
    )
    suspects = np.union1d(
        np.argsort(-association, kind="stable")[:SHORTLIST], np.flatnonzero(encoding.categorical)
    )
    tells = _tells_class if data.task == "classes" else _tells_quantity
    log_chance = np.log(CHANCE / data.n_features)
    return [
        data.names[at]
        for at in suspects
        if tells(encoding.values(np.array([at]))[0], y, encoding.categorical[at], log_chance)
    ]


def _sample(data: Dataset) -> np.ndarray | None:
    """As many rows of each class, so that a rare one is seen."""
    size = (
        MOST_ROWS
        if sparse.issparse(data.X)
        else np.clip(MOST_CELLS // data.n_features, FEWEST_ROWS, MOST_ROWS)
    )
    order = np.random.default_rng(0).permutation(data.n_rows)
    if data.task != "classes":
        return np.sort(order[:size])
    labels, codes = np.unique(data.y[order], return_inverse=True)
    if len(labels) > MOST_CLASSES:
        return None
    each = max(size // len(labels), 4)
    return np.sort(np.concatenate([order[codes == code][:each] for code in range(len(labels))]))


def _dense_association(encoding: Encoding, signals: np.ndarray) -> np.ndarray:
    """How closely each column, or its gaps, follows any one signal."""
    association = np.zeros(len(encoding.categorical))
    signals = stats.zscore(signals)
    for chunk in column_chunks(len(signals), len(association)):
        values = encoding.values(np.arange(chunk.start, chunk.stop))
        gaps = np.isnan(values)
        for view in (np.nan_to_num(values), gaps.astype(np.float64)) if gaps.any() else (values,):
            view /= np.maximum(np.abs(view).max(axis=1, keepdims=True), 1e-300)
            closeness = np.abs(view @ signals).max(axis=1) / np.maximum(view.std(axis=1), 1e-12)
            association[chunk] = np.maximum(association[chunk], closeness)
    return association


def _sparse_association(X: sparse.csc_matrix, signals: np.ndarray) -> np.ndarray:
    variance = np.asarray(X.multiply(X).mean(axis=0) - np.square(X.mean(axis=0))).ravel()
    return np.abs(X.T @ stats.zscore(signals)).max(axis=1) / np.sqrt(np.maximum(variance, 1e-24))


def _tells_class(values: np.ndarray, y: np.ndarray, categorical: bool, log_chance: float) -> bool:
    sizes = np.bincount(y)
    if categorical:
        cells = np.unique(values, return_inverse=True)[1]
    else:
        ranks = stats.rankdata(values, nan_policy="omit")
        ranks = np.nan_to_num(ranks, nan=-1.0)[:, None]
        tree = DecisionTreeClassifier(max_leaf_nodes=len(sizes), class_weight="balanced", random_state=0)
        cells = np.unique(tree.fit(ranks, y).apply(ranks), return_inverse=True)[1]
    table = stats.contingency.crosstab(cells, y).count
    if (table / sizes).max(axis=1).sum() / len(sizes) < ALMOST_PERFECT:
        return False
    # The chance of this table with shuffled classes, times the number of tables that would do as well.
    log_luck = stats.random_table.logpmf(table, table.sum(axis=1), sizes)
    log_tables = len(table) * np.log(len(sizes)) if categorical else special.gammaln(len(sizes) + 1)
    return bool(log_luck + log_tables < log_chance)


def _tells_quantity(values: np.ndarray, y: np.ndarray, categorical: bool, log_chance: float) -> bool:
    ranks = stats.rankdata(y)
    if categorical:
        cells = np.unique(values, return_inverse=True)[1]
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
    return bool(stats.beta.logsf(ALMOST_PERFECT, n_terms / 2, (n_rows - n_terms - 1) / 2) < log_chance)
