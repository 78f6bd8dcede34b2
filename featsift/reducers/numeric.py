"""What the methods that work on numbers share: encoding, and mapping rows a block at a time."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse

from featsift.data.encoding import Encoding
from featsift.data.matrix import Matrix, column_names, take_rows
from featsift.data.prepare import Prepare
from featsift.errors import InputError, listing
from featsift.reducers.protocol import FitInput, ReduceMethod, State

BLOCK_CELLS = 10_000_000


class Embedding(ReduceMethod):
    """A scikit-learn transformer on the encoded table."""

    scale: bool = False

    label: ClassVar[str]  # its outputs are label0, label1, ...
    keeps_sparse: ClassVar[bool] = False

    @abstractmethod
    def _fit_design(self, design: Matrix, job: FitInput) -> State:
        """The state, with the fitted transformer as "estimator"."""

    def _map_design(self, state: State, design: Matrix) -> np.ndarray:
        return state["estimator"].transform(design)

    def fit(self, job: FitInput) -> State:
        prepare = Prepare(scale=self.scale, keep_sparse=self.keeps_sparse, cleaning=()).fit(job.X)
        return {"prepare": prepare, **self._fit_design(prepare.transform(job.X), job)}

    def transform(self, state: State, X: Matrix) -> np.ndarray:
        width = state.get("n_rows", 1)
        return map_blocks(state["prepare"], X, lambda design: self._map_design(state, design), width)

    def output_names(self, state: State, input_names: list[str]) -> list[str]:
        return [f"{self.label}{axis}" for axis in range(state["estimator"].n_components)]

    def _components(self, job: FitInput, design: Matrix, default: int, most: int) -> int:
        """A default shrinks to fit a small table; a number that was asked for does not."""
        if (job.n_components or 1) > most:
            raise InputError(
                f"{self.label} can make at most {most} components from {design.shape[0]} sample(s) and "
                f"{design.shape[1]} feature(s). Lower n_components."
            )
        return job.n_components or min(default, most)


def map_blocks(
    prepare: Prepare, X: Matrix, function: Callable[[Any], np.ndarray], width: int = 1
) -> np.ndarray:
    """`function` of the encoded rows. It may hold `width` numbers a row while it works."""
    if isinstance(X, pd.DataFrame):
        was_numeric = np.setdiff1d(np.flatnonzero(Encoding(X).categorical), list(prepare.levels_))
        text = [column_names(X)[j] for j in was_numeric if X.iloc[:, j].notna().any()]
        if text:
            raise InputError(f"Column {listing(text)} held numbers at fit, but now holds text. Correct it.")
        X = X.astype(dict.fromkeys(X.columns[was_numeric], np.float64))
    X = X.tocsr() if sparse.issparse(X) else X
    step = max(1, BLOCK_CELLS // max(width, 1 if prepare.sparse_ else len(prepare.owner_)))
    blocks = np.split(np.arange(X.shape[0]), np.arange(step, X.shape[0], step))
    return np.concatenate([function(prepare.transform(take_rows(X, rows))) for rows in blocks])
