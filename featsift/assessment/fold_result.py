"""What one split of an assessment gave, and how a run folder keeps that and the predictions."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from featsift.data.target import Outputs
from featsift.io.writing import atomic_path, write_table
from featsift.store.folder import Folder
from featsift.store.result import Result

# The models that are tested, by what they are given: the selected features, none, the included ones, all.
OWN, FEATURELESS, FORCED, ALL = "score", "featureless", "forced", "baseline"
BASELINES = {ALL: "all features", FORCED: "the included features alone", FEATURELESS: "no features"}
_SCORES_FILE, _OUTPUTS_FILE = "held-out.json", "held-out.parquet"
PARQUET, CSV = "predictions.parquet", "predictions.csv"
_MOST_CSV_LINES = 100_000  # more would take seconds of a time limit


@dataclass
class FoldResult:
    """One selection and its scores on the rows left out. A score that was not, or cannot be, had is None."""

    selected: list[str]
    included: list[str]
    size: int
    width: int  # how many features there were to choose from
    test_rows: int
    search_seconds: float
    score: float | None = None
    baseline: float | None = None
    forced: float | None = None
    featureless: float | None = None
    blocks: dict[str, list[float]] = field(default_factory=dict)  # by model, if this is the only fold
    late: list[str] = field(default_factory=list)  # the models for which the time ran out
    clusters: list[list[str]] = field(default_factory=list)  # of several columns, with `fdr`
    rows: np.ndarray | None = None  # those that `outputs` are about; of a bag, its first
    outputs: dict[str, Outputs] = field(default_factory=dict)  # by model

    @classmethod
    def of(cls, result: Result, width: int, test_rows: int) -> Self:
        """With no score yet."""
        seconds = result.search_seconds + sum(stage.seconds for stage in result.stages)
        clusters = [one for one in map(result.cluster_of, result.selected) if len(one) > 1]
        return cls(
            result.selected, result.included, result.size, width, test_rows, seconds, clusters=clusters
        )

    @classmethod
    def recall(cls, folder: Folder, key: Any) -> Self | None:
        """What `keep` stored under this key."""
        stored = folder.recall(_SCORES_FILE)
        if not stored or stored["key"] != key:
            return None
        result = cls(**stored["trial"])
        if stored.get("outputs"):
            arrays = read_arrays(folder.path / _OUTPUTS_FILE)
            result.rows = arrays.pop("rows")
            for name, values in arrays.items():
                model, method = name.split(".")
                result.outputs.setdefault(model, {})[method] = values
        return result

    def keep(self, folder: Folder, key: Any) -> None:
        """Only if it is whole: more time would take another further."""
        if not folder.durable or self.late:
            return
        arrays = {
            f"{model}.{method}": one for model, each in self.outputs.items() for method, one in each.items()
        }
        if arrays and self.rows is not None:
            write_arrays({"rows": self.rows, **arrays}, folder.own_file(_OUTPUTS_FILE))
        plain = asdict(replace(self, rows=None, outputs={}))
        content = {"key": key, "trial": plain, "outputs": bool(arrays)}
        folder.write(_SCORES_FILE, content, beside=[_OUTPUTS_FILE] if arrays else [])


def write_arrays(arrays: dict[str, np.ndarray], path: Path) -> None:
    """Arrays of one length, of one or two dimensions."""
    columns = {
        name: one if one.ndim == 1 else pa.FixedSizeListArray.from_arrays(one.ravel(), one.shape[1])
        for name, one in arrays.items()
    }
    with atomic_path(path) as scratch:
        pq.write_table(pa.table(columns), scratch)


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    table, arrays = pq.read_table(path), {}
    for name in table.column_names:
        column = table[name].combine_chunks()
        nested = pa.types.is_fixed_size_list(column.type)
        values = (column.flatten() if nested else column).to_numpy(zero_copy_only=False)
        values = values.astype(str) if values.dtype == object else values
        arrays[name] = values.reshape(len(column), -1) if nested else values
    return arrays


def write_predictions(predictions: pa.Table | None, folder: Folder) -> None:
    """In place of those of an earlier assessment."""
    if not folder.durable:
        return
    for name in (PARQUET, CSV):
        (folder.path / name).unlink(missing_ok=True)
    if predictions is None:
        return
    with atomic_path(folder.path / PARQUET) as scratch:
        pq.write_table(predictions, scratch)
    if len(predictions) <= _MOST_CSV_LINES:
        write_table(predictions.to_pandas(), folder.path / CSV, [])
