"""Predicts with the model in this folder. It needs pandas and the model's library, but not featsift.

from exported import Model
table = Model().predict(frame)
"""

import json
import warnings
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd


class Model:
    def __init__(self, folder: str | Path = Path(__file__).parent) -> None:
        self.about = about = json.loads(Path(folder, "columns.json").read_text(encoding="utf-8"))
        path, library = str(Path(folder, about["model"])), about["library"]
        if library == "sklearn":
            self.model = import_module("joblib").load(path)
        elif library == "lightgbm":
            self.model = import_module(library).Booster(model_file=path)
        else:
            self.model = getattr(import_module(library), about["estimator"])()
            self.model.load_model(path)

    def inputs(self, frame: pd.DataFrame) -> Any:
        """The columns, as the model takes them."""
        columns = self.about["columns"]
        made = pd.DataFrame(
            {one.get("input", one["name"]): self._column(frame[one["name"]], one) for one in columns}
        )
        if (missing := self.about["missing_value"]) is not None:
            made = made.mask(made == missing)
        return made if self.about["takes_frame"] else made.to_numpy()

    def _column(self, cells: pd.Series, column: dict[str, Any]) -> pd.Series:
        cells = cells.reset_index(drop=True)
        if column["type"] == "category":
            return self._category(cells, column)
        if column["type"] == "date" and cells.dtype.kind != "m":
            cells = pd.to_datetime(cells, utc="encoded_as" in column, format="ISO8601")
            cells = (
                cells - pd.Timestamp("1970-01-01", tz="UTC").as_unit("s") if "encoded_as" in column else cells
            )
        if "encoded_as" in column:
            cells = cells / pd.Timedelta(days=1).as_unit("s")
        elif column["type"] != "number":
            return cells
        low, high = column.get("range", (-np.inf, np.inf))
        numbers = cells.astype("float32" if cells.dtype == "float32" else "float64")
        return numbers.fillna(column.get("missing_as", np.nan)).mask((numbers < low) | (numbers > high))

    def _category(self, cells: pd.Series, column: dict[str, Any]) -> pd.Series:
        levels, cells = column["levels"], cells.astype("category")
        places = {key: place for place, level in enumerate(levels) for key in (level, str(level))}
        places |= {word: places[level] for word, level in column.get("spellings", {}).items()}
        found = {one: places.get(one, places.get(str(one), -1)) for one in cells.cat.categories}
        if new := [one for one, place in found.items() if place < 0]:
            warnings.warn(
                f"New levels of {column['name']}, such as {new[0]!r}, count as missing.", stacklevel=2
            )
        codes, known = np.array([*found.values(), -1])[cells.cat.codes], column.get("encoded_as", levels)
        if "missing_as" in column:
            codes, known = np.where(codes < 0, len(known), codes), [*known, column["missing_as"]]
        made = pd.Series(pd.Categorical.from_codes(codes, known, column.get("ordered", False)))
        return made.astype(object) if self.about["library"] == "catboost" else made

    def predict(self, frame: pd.DataFrame, offset: Any = None) -> pd.DataFrame:
        """The table that `featsift predict` writes. An offset may also be the frame's column "offset"."""
        X, classes, link = self.inputs(frame), self.about["classes"], self.about["offset"]
        offset = np.asarray(frame["offset"] if link and offset is None else offset, dtype=float)
        if not (classes and (self.about["library"] == "lightgbm" or hasattr(self.model, "predict_proba"))):
            values = np.asarray(self.model.predict(X)).reshape(len(frame), -1)
            if link:
                offset = offset.reshape(-1, 1) if offset.ndim < 2 else offset
                values = values * np.exp(offset) if link == "log" else values + offset
            several = [f"prediction_{number + 1}" for number in range(values.shape[1])]
            return pd.DataFrame(values, frame.index, several if len(several) > 1 else ["prediction"])
        shares = np.asarray(getattr(self.model, "predict_proba", self.model.predict)(X), dtype=float)
        shares = np.column_stack([1 - shares, shares]) if shares.ndim == 1 else shares
        if link:
            odds = np.exp(offset if offset.ndim == 2 else offset.reshape(-1, 1) * np.arange(2))
            shares = shares * odds / (shares * odds).sum(axis=1, keepdims=True)
        # Some of scikit-learn's classifiers have a threshold of their own.
        is_own = self.about["library"] == "sklearn" and not link
        table = pd.DataFrame(shares, frame.index, [f"probability_{label}" for label in classes])
        table.insert(
            0, "prediction", self.model.predict(X) if is_own else np.array(classes)[shares.argmax(axis=1)]
        )
        return table


_load_pyfunc = Model  # by this name, MLflow loads it
