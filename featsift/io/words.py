"""A column of text as its distinct words, so that each is parsed once."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from featsift.io import numerals
from featsift.io.cells import MOST_CELLS_SHOWN, Cells
from featsift.io.names import tidy
from featsift.io.readers.raw import RawTable


class Words:
    def __init__(self, raw: RawTable, name: str, column: pa.Array, missing: tuple[str, ...]) -> None:
        self.raw, self.name = raw, name
        if pa.types.is_floating(column.type):
            column = pc.if_else(pc.is_nan(column), None, column)
        text = pc.utf8_trim_whitespace(column.cast(pa.large_string()))
        if not pc.all(pc.string_is_ascii(text), min_count=0).as_py():
            # Not pyarrow's utf8_normalize: in version 18 its NFC leaves the accents apart.
            coded = text.dictionary_encode()
            text = pa.array(map(tidy, coded.dictionary.to_pylist()), text.type).take(coded.indices)
        text = pc.if_else(pc.is_in(text, pa.array(missing, text.type)), None, text)
        distinct = text.unique().drop_null()
        self.distinct = distinct.take(pc.sort_indices(distinct))
        self.codes = pc.index_in(text, self.distinct).fill_null(-1).to_numpy()
        self.counts = np.bincount(self.codes + 1, minlength=len(distinct) + 1)[1:]
        self.lower = pc.utf8_lower(self.distinct)
        self.blank = self.among(numerals.MISSING_AMONG_NUMBERS)

    def among(self, words: Any) -> np.ndarray:
        """Which are one of these, in lower case."""
        return pc.is_in(self.lower, pa.array(words, self.lower.type)).to_numpy(zero_copy_only=False)

    def matching(self, pattern: str) -> np.ndarray:
        return pc.match_substring_regex(self.lower, pattern).to_numpy(zero_copy_only=False)

    def spread(self, values: np.ndarray, missing: Any) -> np.ndarray:
        """From a value for each word to one for each row."""
        return np.append(values, missing)[self.codes]

    def categories(self) -> pd.Categorical:
        return pd.Categorical.from_codes(self.codes, pd.Index(self.distinct.to_pandas(), dtype=str))

    def cells(self, chosen: np.ndarray, most: int = MOST_CELLS_SHOWN) -> Cells:
        """Those that hold one of the chosen words."""
        rows = np.flatnonzero(self.spread(chosen, False))
        shown = [
            f"{self.distinct[self.codes[row[0]]].as_py()[:40]!r} at {self.raw.places(self.name, row)}"
            for row in rows[:most, None]
        ]
        return Cells(tuple(shown), len(rows))
