"""Rows in time order. Two unrelated series that are both smooth correlate far more than independent rows would."""

import numpy as np
import scipy  # which loads scipy.signal, a fifth of a second, only on use
from scipy import fft

from featsift.stats.least_squares import orthonormal, unit_length, without

_MOST_LAGS, _ROWS_A_LAG = 100, 8
_MOST_LEADERS = 10


def places_in(series: np.ndarray) -> np.ndarray:
    """Of each row in its own series. `series` are sorted codes."""
    return np.arange(len(series)) - np.searchsorted(series, series)


def autoregression(residuals: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The filter that leaves the innovations: by Levinson's recursion, of the order that Akaike's criterion picks."""
    n_rows, most = len(places), min(int(2 * np.median(places) + 1) // _ROWS_A_LAG, _MOST_LAGS)
    covariances = np.array(
        [
            np.sum(residuals[:, lag:] * residuals[:, : n_rows - lag] * (places[lag:] >= lag))
            for lag in range(most + 1)
        ]
    )
    best = taps = np.ones(1)
    variance, least = covariances[0], 0.0
    for order in range(1, most + 1 if variance > 0 else 0):
        reflection = -(taps @ covariances[order:0:-1]) / variance
        taps = np.append(taps, 0) + reflection * np.append(0, taps[::-1])
        variance *= max(1 - reflection**2, 1e-12)
        if (criterion := n_rows * np.log(variance / covariances[0]) + 2 * order) < least:
            best, least = taps, criterion
    return best


def filtered(vectors: np.ndarray, taps: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Without the first rows of each series, whose past is unknown."""
    whole = scipy.signal.lfilter(taps, 1, vectors) if len(vectors) else vectors
    return whole[:, places >= len(taps) - 1]


def prewhitening(
    columns: np.ndarray, covariates: np.ndarray, responses: np.ndarray, places: np.ndarray
) -> np.ndarray:
    """The filter for the target's noise, which shows only beside the clearest columns (Cochrane and Orcutt)."""
    given = np.vstack([np.ones(len(places)), covariates])
    taps = autoregression(without(responses, orthonormal(given)), places)
    basis = orthonormal(filtered(given, taps, places))
    own, left = (unit_length(without(filtered(one, taps, places), basis)) for one in (columns, responses))
    statistics = np.square(own @ left.T).max(axis=1, initial=0) * own.shape[1]
    leaders = np.argsort(-statistics, kind="stable")[:_MOST_LEADERS]
    leaders = leaders[statistics[leaders] > 2 * np.log(20 * max(len(columns), 1) * len(responses))]
    if not len(leaders):
        return taps
    given = np.vstack([given, columns[leaders]])
    weights = np.linalg.lstsq(filtered(given, taps, places).T, filtered(responses, taps, places).T)[0]
    return autoregression(responses - weights.T @ given, places)


def periodograms(vectors: np.ndarray) -> np.ndarray:
    """Scaled so that their product for a column and unit residuals is the column's square, if either is white noise.

    That product is Bartlett's variance of their correlation, at all lags.
    """
    return np.square(np.abs(fft.rfft(vectors.astype(np.float32)))) * np.float32(np.sqrt(2 / vectors.shape[1]))


def with_random_phases(vectors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Series with the same autocorrelation, but unrelated to any other (Theiler et al., 1992)."""
    n_rows = vectors.shape[1]
    noise = fft.rfft(rng.standard_normal(n_rows))
    return fft.irfft(fft.rfft(vectors) * noise / np.abs(noise), n_rows)
