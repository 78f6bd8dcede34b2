"""Which proposers compete, from the table's shape and the model's family alone. docs/default.md has the same table."""

from typing import Any, NamedTuple

from scipy import sparse

from featsift.data.dataset import Dataset
from featsift.models.adapters.estimators import final_step, fresh_copy
from featsift.models.levels import levels_of
from featsift.workflow.auto.proposers import neighbours

_FEWEST_ROWS = 40  # fewer show no more than a trend
_FEW_ROWS = 500  # fewer show no more than that among more columns, and are too few for boosting
# Up to here scikit-learn's boosting does not stop early, and its usual 100 trees of 31 leaves learn the noise.
_EARLY_STOPPING_ROWS, _FEW_TREES = 10_000, {"max_iter": 40, "learning_rate": 0.3, "max_leaf_nodes": 16}
# The rows that the search sees. A kernel's cost grows with their square.
MOST_ROWS = {"linear": 100_000, "trees": 100_000, "other": 10_000}


class Entry(NamedTuple):
    proposer: str
    model: str | None  # the named model that it brings, if the user gave none


def _rows(data: Dataset) -> float:
    return 2 * data.n_rows / max(len(data.classes), 2)  # each class needs its own


def shows_only_trends(data: Dataset, width: int) -> bool:
    return _rows(data) < max(_FEWEST_ROWS, min(_FEW_ROWS, width))


def entries_for(data: Dataset, width: int, family: str | None) -> list[Entry]:
    """The simplest first. `family` is None if no model was given."""
    rows, is_short, linear = _rows(data), shows_only_trends(data, width), data.target.linear_model
    by_distance = data.n_rows <= neighbours.MOST_ROWS
    is_free = family is None and not (is_short or sparse.issparse(data.X)) and linear != "cox"
    table = [
        ("elastic net", linear, family in (None, "linear") or (family == "trees" and is_short)),
        ("stepwise", linear, family in (None, "linear")),
        ("trees", "knn", is_free and by_distance),
        ("trees", "boosting", is_free and rows >= _FEW_ROWS and data.y.ndim == 1),
        ("trees", None, family == "trees" or (family == "other" and not by_distance)),
        ("neighbours", None, family == "other" and by_distance),
    ]
    return [Entry(proposer, None if family else model) for proposer, model, competes in table if competes]


def suited(model: Any, name: str, data: Dataset, size: int) -> Any:
    """The named `model` that a proposer brings, with the settings that suit this many columns and rows."""
    penalty = max(size / 2, 1.0)  # so that the prior spread of the prediction does not grow with the size
    if name == "boosting":
        levels = [len(one) for one, _ in levels_of(data.X).values()]  # each needs a bin
        settings = {"l2_regularization": 10.0, "max_bins": min(max([int(data.n_rows**0.5), *levels]), 255)}
        settings |= _FEW_TREES if data.n_rows <= _EARLY_STOPPING_ROWS else {}
    elif name == "knn" or penalty == 1:
        return model
    else:
        settings = {"alpha": penalty} if hasattr(final_step(model), "alpha") else {"C": 1 / penalty}
    model = fresh_copy(model)
    final_step(model).set_params(**settings)
    return model
