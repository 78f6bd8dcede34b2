"""From a test row's nearest training rows to its prediction."""

from typing import NamedTuple

import numpy as np

from featsift.jit import inner_kernel
from featsift.scorers.simd import (
    DOUBLES,
    bits_of_double,
    double_from_bits,
    look_up_tags,
    splat,
    store,
)

FAR = 1e300  # the distance of a place that no neighbour has taken


class Ballot(NamedTuple):
    targets: np.ndarray  # (output, training rows)
    k: int
    by_distance: bool
    mask: int


@inner_kernel
def vote(
    ballot: Ballot, nearest: np.ndarray, stride: int, outputs: np.ndarray, subset: int, query: int
) -> None:
    """The mean target of the tagged rows at every `stride`-th place of `nearest`."""
    touching = bits_of_double(nearest[0]) & ~ballot.mask == 0
    for output in range(outputs.shape[1]):
        weighted = total = 0.0
        for place in range(ballot.k):
            bits, weight = bits_of_double(nearest[np.uint64(place * stride)]), 1.0
            if ballot.by_distance:
                squared = double_from_bits(bits & ~ballot.mask)
                weight = np.float64(squared == 0) if touching else 1.0 / np.sqrt(squared)
            weighted += weight * ballot.targets[output, np.uint64(bits & ballot.mask)]
            total += weight
        outputs[subset, output, query] = weighted / total


@inner_kernel
def vote_evenly(ballot: Ballot, nearest: np.ndarray, outputs: np.ndarray, first: int, query: int) -> None:
    """`vote` without weights, for all lanes at once: those of the subsets from `first` onwards.

    The last vector of `nearest` is spare.
    """
    count, votes = splat(np.float64(ballot.k)), nearest[-DOUBLES:]
    for output in range(outputs.shape[1]):
        targets, total = ballot.targets[output], splat(0.0)
        for place in range(ballot.k):
            total = total + look_up_tags(targets, nearest, place * DOUBLES, ballot.mask)
        store(votes, 0, total / count)
        for lane in range(min(DOUBLES, len(outputs) - first)):
            outputs[np.uint64(first + lane), output, np.uint64(query)] = votes[lane]
