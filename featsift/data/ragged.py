"""Many short lists of indices in two flat arrays, the form that kernels and messages take."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike


def places_of(starts: np.ndarray, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of some of the lists that `starts` marks: their starts once they are joined, and where their items are now."""
    first = starts[indices]
    sizes = starts[indices + 1] - first
    joined = np.concatenate(([0], np.cumsum(sizes)))
    return joined, np.repeat(first - joined[:-1], sizes) + np.arange(joined[-1])


@dataclass(frozen=True)
class Ragged:
    """List `i` is `items[starts[i]:starts[i + 1]]`."""

    starts: np.ndarray  # int64, one longer than the number of lists, from 0
    items: np.ndarray  # int32

    @classmethod
    def from_sizes(cls, sizes: ArrayLike, items: ArrayLike) -> "Ragged":
        ends = np.cumsum(sizes, dtype=np.int64)
        return cls(np.concatenate(([0], ends)), np.asarray(items, dtype=np.int32))

    @classmethod
    def of(cls, lists: Iterable[ArrayLike]) -> "Ragged":
        if isinstance(lists, np.ndarray) and lists.ndim == 2:
            return cls.from_sizes(np.full(len(lists), lists.shape[1]), lists.ravel())
        arrays = [np.asarray(one, dtype=np.int32) for one in lists]
        return cls.from_sizes([len(one) for one in arrays], np.concatenate(arrays) if arrays else [])

    @classmethod
    def singles(cls, items: ArrayLike) -> "Ragged":
        flat = np.asarray(items, dtype=np.int32)
        return cls(np.arange(len(flat) + 1), flat)

    @classmethod
    def joined(cls, parts: Sequence["Ragged"]) -> "Ragged":
        sizes = np.concatenate([part.sizes for part in parts])
        return cls.from_sizes(sizes, np.concatenate([part.items for part in parts]))

    @classmethod
    def from_arrow(cls, lists: pa.ListArray) -> "Ragged":
        starts = np.array(lists.offsets, dtype=np.int64)
        return cls(starts - starts[0], np.array(lists.flatten()))

    def to_arrow(self) -> pa.ListArray:
        return pa.ListArray.from_arrays(self.starts.astype(np.int32), self.items)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, index: int) -> np.ndarray:
        return self.items[self.starts[index] : self.starts[index + 1]]

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[index] for index in range(len(self)))

    @property
    def sizes(self) -> np.ndarray:
        return self.starts[1:] - self.starts[:-1]

    @cached_property
    def all_single(self) -> bool:
        return len(self.items) == len(self) and bool((self.sizes == 1).all())

    def take(self, indices: np.ndarray) -> "Ragged":
        if self.all_single:
            return Ragged.singles(self.items[indices])
        starts, places = places_of(self.starts, indices)
        return Ragged(starts, self.items[places])

    def expand(self, meaning: "Ragged") -> "Ragged":
        """Replace each item `j` by the list `meaning[j]`."""
        if meaning.all_single:
            return Ragged(self.starts, meaning.items[self.items])
        expanded = meaning.take(self.items)
        return Ragged(expanded.starts[self.starts], expanded.items)

    def sums(self, values: np.ndarray) -> np.ndarray:
        """For each list, the sum of `values` at its items. For whole numbers, which may wrap around."""
        running = np.zeros(len(self.items) + 1, dtype=values.dtype)
        np.cumsum(values[self.items], out=running[1:])
        return running[self.starts[1:]] - running[self.starts[:-1]]
