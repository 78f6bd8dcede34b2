"""From a test row's nearest training rows to its prediction."""

from typing import NamedTuple

import numpy as np

from featsift.kernels.jit import inner_kernel
from featsift.kernels.simd import DOUBLES, bits_of_double, double_from_bits, look_up_tags, splat, store

FAR = 1e300  # the distance of a place that no neighbour has taken


class Voting(NamedTuple):
    targets: np.ndarray  # (output, training rows)
    k: int
    by_distance: bool
    mask: int
    classes: bool  # then a row's targets sum to 1


@inner_kernel
def vote(
    voting: Voting, nearest: np.ndarray, stride: int, outputs: np.ndarray, subset: int, query: int
) -> None:
    """The mean target of the tagged rows at every `stride`-th place of `nearest`."""
    touching = bits_of_double(nearest[0]) & ~voting.mask == 0
    for output in range(outputs.shape[1]):
        weighted = total = 0.0
        for place in range(voting.k):
            bits, weight = bits_of_double(nearest[np.uint64(place * stride)]), 1.0
            if voting.by_distance:
                squared = double_from_bits(bits & ~voting.mask)
                weight = np.float64(squared == 0) if touching else 1.0 / np.sqrt(squared)
            weighted += weight * voting.targets[output, np.uint64(bits & voting.mask)]
            total += weight
        outputs[subset, output, query] = weighted / total


@inner_kernel
def vote_evenly(voting: Voting, nearest: np.ndarray, outputs: np.ndarray, first: int, query: int) -> None:
    """`vote` without weights, for all lanes at once: those of the subsets from `first` onwards.

    The last vector of `nearest` is spare.
    """
    count, votes = splat(np.float64(voting.k)), nearest[-DOUBLES:]
    left = count
    for output in range(outputs.shape[1]):
        total = left  # the last class has the votes that are left
        if output < outputs.shape[1] - voting.classes:
            targets, total = voting.targets[output], splat(0.0)
            for place in range(voting.k):
                total = total + look_up_tags(targets, nearest, place * DOUBLES, voting.mask)
        left = left - total
        store(votes, 0, total / count)
        for lane in range(min(DOUBLES, len(outputs) - first)):
            outputs[np.uint64(first + lane), output, np.uint64(query)] = votes[lane]
