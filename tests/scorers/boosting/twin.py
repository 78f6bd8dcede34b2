"""The surrogate in plain NumPy: no packing, no subtraction of histograms, no partition, no vectors."""

import numpy as np

from featsift.data.target.loss import LOGISTIC, SQUARED

f32 = np.float32
PENALTY, RATE, LONGEST = 10, 0.5, 3


def rough_exp(x):
    small = np.clip(x, -16, 16) / f32(64)
    power = 1 + small * (1 + small * (f32(1 / 2) + small * f32(1 / 6)))
    for _ in range(6):
        power = power * power
    return power


def derivatives(loss, margins, weights):
    if loss.kind == SQUARED:
        return weights * (loss.outcomes - margins), np.broadcast_to(weights, margins.shape)
    shares = (
        1 / (1 + rough_exp(-margins))
        if loss.kind == LOGISTIC
        else rough_exp(margins) / sum(rough_exp(margins))
    )
    return weights * (loss.outcomes - shares), weights * (shares * (1 - shares))


def sample(residuals, curvatures, draws, number):
    """The two scales, and each row's weight in the sample: 0, or the inverse of its chance."""
    sizes, squares = np.abs(residuals).sum(dtype=float), (residuals.astype(float) ** 2).sum()
    scales = f32(2**29 / (sizes + 1e-6)), f32(2**29 / (curvatures.sum(dtype=float) + 1e-6))
    size = 50 * np.sqrt(float(f32(max(sizes**2 / (squares + 1e-6), 1))))
    chances = np.abs(residuals) * (f32(size * 0.75 / 2**29) * scales[0])
    chances += curvatures * (f32(size * 0.25 / 2**29) * scales[1])
    uniform = (((draws.astype(np.int64) + number * 0x9E3779B9) % 2**32 >> 8) + 1) / 2**24
    return scales, np.where(uniform <= chances, 1 / np.clip(chances, f32(1e-30), 1), f32(0))


def best_split(bins, g, h, scale, signs, allowed):
    """(gain, column, last bin of the left side). Gains are compared without their five lowest bits."""
    penalty, best = f32(PENALTY) * scale, (f32(0), 0, 0)
    total, weight = f32(g.sum()), f32(h.sum())
    for column in np.flatnonzero(allowed):
        left, below = (f32(np.bincount(bins[column], one, 32).cumsum()[:31]) for one in (g, h))
        right, above = total - left, weight - below
        to_left, to_right = left * (above + penalty), right * (below + penalty)
        gains = (left * to_left + right * to_right) / ((below + penalty) * (above + penalty))
        gains = (gains.view(np.int32) // 32 * 32).view(f32)
        is_directed = (signs[column] * (to_right - to_left) >= 0) | (np.arange(31) == 0)
        gains[~is_directed | (np.minimum(below, above) < scale)] = 0
        if gains.max() > best[0]:
            best = gains.max(), column, 30 - gains[::-1].argmax()
    return best[0] - total * total / (weight + penalty), *best[1:]


def leaves_of(bins, g, h, scale, signs, sets, depth, n_leaves):
    leaves, paths = np.zeros(len(g), dtype=int), [[]]
    found = {}
    while len(paths) < n_leaves:
        for leaf, path in enumerate(paths):
            if leaf not in found:
                allowed = (sets & np.bitwise_and.reduce(sets[path], initial=-1) != 0) & (len(path) < depth)
                rows = leaves == leaf
                found[leaf] = best_split(bins[:, rows], g[rows], h[rows], scale, signs, allowed)
        leaf = max(sorted(found), key=lambda one: found[one][0])
        gain, column, last = found.pop(leaf)
        if gain <= 0:
            break
        leaves[(leaves == leaf) & (bins[column] > last)] = len(paths)
        paths[leaf] = [*paths[leaf], column]
        paths.append(paths[leaf])
    return leaves


def boosted(codes, signs, sets, loss, weights, draws, start, depth, n_leaves, n_rounds):
    margins = np.repeat(f32(start)[:, None], codes.shape[1], axis=1)
    for number in range(n_rounds):
        bins = (codes.astype(int) + 3 * number % 8) // 8
        for own, g, h in zip(margins, *derivatives(loss, margins, weights), strict=True):
            scales, factors = sample(g, h, draws, number)
            g, h = g * scales[0], h * scales[1]
            drawn = (np.rint(one * factors).astype(float) for one in (g, h))
            leaves = leaves_of(bins, *drawn, scales[1], signs, sets, depth, n_leaves)
            sums = [
                np.bincount(leaves, np.rint(one)) / float(scale)
                for one, scale in zip((g, h), scales, strict=True)
            ]
            own += f32(np.clip(RATE * sums[0] / (sums[1] + PENALTY), -LONGEST, LONGEST))[leaves]
    return margins


def screened(codes, leaves, tested, g, h, sign):
    """What the best split below each leaf saves of the test rows' loss, to the second order."""

    def saving(rows):
        step = np.clip(
            RATE * g[rows & ~tested].sum() / (h[rows & ~tested].sum() + PENALTY), -LONGEST, LONGEST
        )
        return step * g[rows & tested].sum() - step**2 * h[rows & tested].sum() / 2

    total = 0.0
    for leaf in np.unique(leaves):
        rows = leaves == leaf
        best, found = g[rows & ~tested].sum() ** 2 / (h[rows & ~tested].sum() + PENALTY), [rows]
        for last in range(31):
            sides = [rows & (codes // 8 <= last), rows & (codes // 8 > last)]
            sums = np.array([(g[side & ~tested].sum(), h[side & ~tested].sum() + PENALTY) for side in sides])
            gain, (low, high) = (sums[:, 0] ** 2 / sums[:, 1]).sum(), sums[:, 0] / sums[:, 1]
            if gain > best and (last == 0 or sign * (high - low) >= 0):
                best, found = gain, sides
        total += sum(map(saving, found)) - saving(rows)
    return total
