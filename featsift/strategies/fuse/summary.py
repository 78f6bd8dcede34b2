"""What the driver needs of a long round, worked out on the worker so that the driver never reads its log."""

from dataclasses import dataclass

import numpy as np

from featsift.kernels.jit import inner_kernel
from featsift.strategies.fuse.log import Log, PackedLog
from featsift.strategies.fuse.outputs import merge
from featsift.strategies.fuse.schedule import LONGEST_ROUND
from featsift.strategies.fuse.tree import new_rave

# The counts of pairs then take a megabyte a round. On wider tables the log itself is the smaller message.
MOST_SUMMARISED_UNITS = 1024


@dataclass(frozen=True)
class Summary:
    log: PackedLog
    rave: np.ndarray  # of this round alone
    pairs: np.ndarray  # how many subsets held each two units, in the order of `np.tril_indices`
    best_reward: float


def new_pairs(n_units: int, most: int = 2**53) -> np.ndarray:
    return np.zeros(n_units * (n_units + 1) // 2, np.min_scalar_type(most))


@inner_kernel
def _count_pairs(pairs: np.ndarray, starts: np.ndarray, items: np.ndarray) -> None:
    for iteration in range(len(starts) - 1):
        for place in range(starts[iteration], starts[iteration + 1]):
            for other in range(starts[iteration], place + 1):
                high, low = max(items[place], items[other]), min(items[place], items[other])
                pairs[high * (high + 1) // 2 + low] += 1


def summarise(log: Log, n_units: int, packed: PackedLog) -> Summary:
    rave, pairs = new_rave(n_units), new_pairs(n_units, max(len(log), LONGEST_ROUND))
    merge(rave, log)
    _count_pairs(pairs, log.subsets.starts, log.subsets.items)
    return Summary(packed, rave, pairs, float(log.rewards.max()))
