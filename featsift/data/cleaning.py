"""Finding what a table needs cleaned: tick boxes, columns whose gaps may tell something, and outliers."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import cache

import numpy as np
import pandas as pd
from scipy import sparse

from featsift.data.encoding import BLANK_LEVEL, Cleaning, Encoding
from featsift.data.matrix import Matrix, column_chunks, dense, take_columns, take_rows
from featsift.data.target import Target

FEWEST_MISSING = 5  # for an indicator
# An outlier lies this many times further from the median than all the other values, or more in a long tail.
GAP = 5.0
_FEWEST_USUAL = 4
_SAMPLE_ROWS = 200
_MOST_NAMED = 5


@np.errstate(over="ignore", invalid="ignore")
def learn_cleaning(X: Matrix, target: Target | None = None) -> Cleaning:
    """Without a target no value is an outlier, since only the target can tell one from a true extreme."""
    encoding = Encoding(X.tocsc() if sparse.issparse(X) else X)
    low, high, n_missing = _extremes(encoding)
    cleaning = Cleaning.none(X.shape[1])
    ticks = (low == high) & (n_missing > 0)
    cleaning.blanks[ticks] = np.where(encoding.categorical, BLANK_LEVEL, low == 0)[ticks]
    if target is not None:
        outcomes = cache(target.contrasts)
        for feature, values, centre, reach in _with_outliers(encoding, _suspects(encoding, low, high)):
            rows = np.flatnonzero(np.abs(values - centre) > reach)
            if not _stand_out(outcomes(), rows):
                cleaning.fences[feature] = centre - reach, centre + reach
                n_missing[feature] += len(rows)
    cleaning.indicated[:] = (low < high) & (n_missing >= FEWEST_MISSING)
    return cleaning


def _extremes(encoding: Encoding) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each feature's least and greatest known value, and how many are missing."""
    X, count = encoding.X, len(encoding.categorical)
    low, high, n_missing = np.empty(count), np.empty(count), np.zeros(count, dtype=np.int64)
    if sparse.issparse(X):
        sizes = np.diff(X.indptr)
        low[:] = high[:] = np.where(sizes < X.shape[0], 0.0, np.nan)
        stored = np.flatnonzero(sizes)
        starts = X.indptr[stored]
        low[stored] = np.fmin(low[stored], np.fmin.reduceat(X.data, starts))
        high[stored] = np.fmax(high[stored], np.fmax.reduceat(X.data, starts))
        np.add.at(n_missing, np.searchsorted(X.indptr, np.flatnonzero(np.isnan(X.data)), "right") - 1, 1)
        return low, high, n_missing
    for chunk in [slice(None)] if isinstance(X, np.ndarray) else column_chunks(*X.shape):
        values = X.T if isinstance(X, np.ndarray) else encoding.values(np.arange(count)[chunk])
        low[chunk], high[chunk] = values.min(axis=1), values.max(axis=1)
    gaps = np.flatnonzero(np.isnan(low))
    for features in (gaps[chunk] for chunk in column_chunks(X.shape[0], len(gaps))):
        values = encoding.values(features)
        low[features], high[features] = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
        n_missing[features] = np.isnan(values).sum(axis=1)
    return low, high, n_missing


def _distances(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For (features, rows): the distances from the median, ascending and NaN last; the medians; the counts."""
    ordered, known = np.sort(values), (values == values).sum(axis=1)
    centres = ordered[np.arange(len(values)), (known - 1) // 2]
    return np.sort(np.abs(ordered - centres[:, None])), centres, known


def _suspects(encoding: Encoding, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The features that reach far beyond most of a sample's values. Only those need to be sorted whole."""
    X = encoding.X
    possible = ~encoding.categorical & (low < high) & np.isfinite(low) & np.isfinite(high)
    if sparse.issparse(X):  # the sample would hardly show a column with fewer values
        possible &= np.diff(X.indptr) > X.shape[0] / _SAMPLE_ROWS / 2
    rows = np.unique(np.linspace(0, X.shape[0] - 1, _SAMPLE_ROWS).astype(np.int64))
    sample, features = Encoding(take_rows(X, rows)), np.flatnonzero(possible)
    for part in (features[chunk] for chunk in column_chunks(len(rows), len(features))):
        distances, centres, known = _distances(sample.values(part))
        # Where most values are the median, the nearest other gives the scale, and the tail is long.
        others = (distances > 0).sum(axis=1)
        places = np.maximum(known * 0.85, known - others).astype(np.int64)
        reach = distances[np.arange(len(part)), np.minimum(places, len(rows) - 1)]
        reach *= np.maximum(GAP, known / (2 * others + 1))
        possible[part] = (others > 0) & (np.maximum(high[part] - centres, centres - low[part]) > reach)
    return np.flatnonzero(possible)


def _with_outliers(
    encoding: Encoding, features: np.ndarray
) -> Iterator[tuple[int, np.ndarray, float, float]]:
    """Each such feature, its values, their median, and the distance from it beyond which the outliers lie."""
    for part in (features[chunk] for chunk in column_chunks(encoding.X.shape[0], len(features))):
        values = encoding.values(part)
        distances, centres, known = _distances(values)
        jumps = (distances[:, 1:] > GAP * distances[:, :-1]) & (distances[:, :-1] > 0)
        for line in np.flatnonzero(jumps.any(axis=1)):
            if reach := _reach(distances[line, : known[line]], np.flatnonzero(jumps[line]) + 1):
                yield part[line], values[line], centres[line], reach


def _reach(distances: np.ndarray, jumps: np.ndarray) -> float | None:
    """How far the usual values could go, if beyond one of the jumps lie only a few slips or a code like -999."""
    count = len(distances)
    for jump in jumps[jumps >= 0.9 * count]:
        usual = distances[:jump]
        if np.count_nonzero(usual) < _FEWEST_USUAL + count - jump:
            continue  # too few differ from the median to show what is usual
        # A long tail may well go further, and few rows show little of it.
        reach = usual[-1] * max(GAP, usual[-1] / usual.mean()) * (1 + 200 / count)
        if distances[jump] > reach and len(np.unique(distances[jump:])) <= 3 + count // 1000:
            return reach
    return None


def _stand_out(outcomes: np.ndarray, rows: np.ndarray) -> bool:
    """Whether the rows are extreme in the target too: a quarter of its variance, or 8 standard deviations out."""
    squares = np.square(outcomes[rows] - outcomes.mean(axis=0)).mean(axis=0)
    return bool((squares > min(len(outcomes) / len(rows) / 4, 64) * outcomes.var(axis=0)).any())


def outlier_warning(
    X: Matrix, cleaning: Cleaning, names: Mapping[int, str], place: Callable[[str, int], str]
) -> str | None:
    """About the features in `names`. `place` says where the user finds a row of the named one."""
    features = [feature for feature in np.flatnonzero(cleaning.fenced).tolist() if feature in names]
    cells = []
    for feature in features[:_MOST_NAMED]:
        column = pd.DataFrame(dense(take_columns(X, np.array([feature]))))
        rows = np.flatnonzero(cleaning.outliers(np.array([feature]), Encoding(column).values(np.arange(1))))
        value, name = column.iloc[rows[0], 0], names[feature]
        shown = f"{value:.7g}" if isinstance(value, float | np.floating) else value
        more = f" (and {len(rows) - 1:,} more)" if len(rows) > 1 else ""
        cells.append(f"{name!r} has {shown} at {place(name, rows[0])}{more}")
    if len(features) > _MOST_NAMED:
        cells.append(f"{len(features) - _MOST_NAMED:,} more column(s) have such values")
    return (
        f"Far from all other values of the column: {'; '.join(cells)}. Named models, rankers and tests take "
        "such a value as missing; an estimator of your own gets it as it is. Correct it, or take logarithms "
        "if it is true."
        if cells
        else None
    )


def warn_of_outliers(X: Matrix, cleaning: Cleaning, names: Mapping[int, str], stacklevel: int) -> None:
    """For a table from Python, where a frame's row is known by its label."""
    labels = X.index if isinstance(X, pd.DataFrame) else range(X.shape[0])
    if warning := outlier_warning(X, cleaning, names, lambda _, row: f"row {labels[row]}"):
        warnings.warn(warning, stacklevel=stacklevel)
