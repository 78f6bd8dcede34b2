"""Supervised bins: cut a column only where that shortens the classes' description (Fayyad and Irani 1993)."""

import numpy as np

from featsift.kernels.jit import kernel

MOST_CUTS = 254  # a bin's number is a byte, and one more is for missing values
_ROUNDING = 1e-9


@kernel
def _x_log_x(count: float) -> float:
    return count * np.log(count) if count > _ROUNDING else 0.0


@kernel
def _summary(counts: np.ndarray) -> tuple[float, float, int]:
    """The total of the classes' counts, their entropy in nats, and how many are present."""
    total, terms, present = 0.0, 0.0, 0
    for count in counts:
        total += count
        terms += _x_log_x(count)
        present += count > _ROUNDING
    return total, (_x_log_x(total) - terms) / total, present


@kernel
def _best_cut(
    values: np.ndarray, labels: np.ndarray, weights: np.ndarray, n_classes: int
) -> tuple[int, float]:
    """Where the cut of least entropy falls in sorted entries, and the nats that it saves less its cost."""
    left, right = np.zeros(n_classes), np.zeros(n_classes)
    for i in range(len(values)):
        right[labels[i]] += weights[i]
    total, entropy, present = _summary(right)
    # `terms` is how much the sum of count * ln(count), over both sides' classes, has grown.
    best, least, below, terms = 0, np.inf, 0.0, 0.0
    held = np.empty(n_classes)
    for label in range(n_classes):
        held[label] = _x_log_x(right[label])
    for i in range(len(values) - 1):
        label = labels[i]
        left[label] += weights[i]
        below += weights[i]
        now = _x_log_x(left[label]) + _x_log_x(right[label] - left[label])
        terms += now - held[label]
        held[label] = now
        if values[i] < values[i + 1]:
            length = _x_log_x(below) + _x_log_x(total - below) - terms
            if length < least - _ROUNDING:
                best, least = i + 1, length
    if best == 0 or present < 2:
        return 0, -np.inf
    left = np.zeros(n_classes)
    for i in range(best):
        left[labels[i]] += weights[i]
        right[labels[i]] -= weights[i]
    n_left, left_entropy, left_present = _summary(left)
    n_right, right_entropy, right_present = _summary(right)
    cost = np.log(max(total - 1, 1.0)) + present * np.log(3.0) + np.log1p(-2 * 3.0**-present)
    cost -= present * entropy - left_present * left_entropy - right_present * right_entropy
    return best, total * entropy - n_left * left_entropy - n_right * right_entropy - cost


@kernel
def cut_columns(
    values: np.ndarray, labels: np.ndarray, weights: np.ndarray, starts: np.ndarray, n_classes: int
) -> tuple[np.ndarray, np.ndarray]:
    """The bin of each entry (`MOST_CUTS + 1` if missing), and what each column's first cut would save.

    Column `j` is the entries from `starts[j]` to `starts[j + 1]`, sorted by value with NaN last.
    """
    codes, savings = np.zeros(len(values), dtype=np.uint8), np.empty(len(starts) - 1)
    ends = np.empty(MOST_CUTS + 1, dtype=np.int64)  # of the intervals that are still to be tried, a stack
    for j in range(len(savings)):
        start, end = starts[j], starts[j + 1]
        while end > start and np.isnan(values[end - 1]):
            end -= 1
            codes[end] = MOST_CUTS + 1
        ends[0], waiting, done = end, 1, 0
        while waiting:
            end = ends[waiting - 1]
            cut, saving = _best_cut(values[start:end], labels[start:end], weights[start:end], n_classes)
            if waiting + done == 1:
                savings[j] = saving
            if saving > 0 and waiting + done <= MOST_CUTS:
                ends[waiting] = start + cut
                waiting += 1
            else:
                for i in range(start, end):
                    codes[i] = done
                start, waiting, done = end, waiting - 1, done + 1
    return codes, savings


def mdl_bins(
    values: np.ndarray, labels: np.ndarray, weights: np.ndarray, starts: np.ndarray, order: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`cut_columns` for entries that `order` sorts. Missing values take the bin after the last in use."""
    ordered, savings = cut_columns(
        values[order], labels[order], weights[order], starts, int(labels.max()) + 1
    )
    missing = ordered > MOST_CUTS
    ordered[missing] = ordered[~missing].max(initial=0) + 1
    codes = np.empty_like(ordered)
    codes[order] = ordered
    return codes, savings


def dense_mdl_bins(
    values: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Bins for (features, rows), and each feature's saving in nats. `weights` have a mean of 1."""
    count, n_rows = values.shape
    starts = np.arange(count + 1) * n_rows
    order = (np.argsort(values, axis=1) + starts[:-1, None]).ravel()
    codes, savings = mdl_bins(values.ravel(), np.tile(labels, count), np.tile(weights, count), starts, order)
    return codes.reshape(values.shape), savings
