"""The user's model, fitted on the answer with all rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from featsift.data.dataset import Dataset
from featsift.data.matrix import Matrix, dense, with_categories
from featsift.data.schema import Schema
from featsift.data.target.offsets import checked_offset, with_offset
from featsift.errors import InputError
from featsift.models.adapters.estimators import booster_of
from featsift.models.adapters.fitting import SubsetFitter, by_rows, innermost
from featsift.models.cross_validation import CrossValidation
from featsift.store.folder import Folder
from featsift.store.objects import load_object, save_object
from featsift.workflow.selection import Selection, Training

_FILE, _INDEX = "model.skops", "model.json"


@dataclass(frozen=True)
class FinalModel:
    estimator: Any
    features: list[str]  # in the order in which it takes them
    is_frame: bool  # whether it was fitted on one
    levels: dict[str, list[Any]]  # of each categorical feature
    link: str | None = None  # if it was fitted with an offset, the scale on which that is added

    def predictor(self, offset: Any, n_rows: int) -> Any:
        if (offset is None) != (self.link is None):
            raise InputError(
                "The model was fitted with an offset, so give offset for these rows too, or offset=0 for none."
                if self.link
                else "The model was fitted without an offset. Leave it out, or fit with one."
            )
        if self.link is None:
            return self.estimator
        return with_offset(self.estimator, checked_offset(offset, n_rows, self.link), self.link)

    def inputs(self, X: Matrix) -> Matrix:
        """From the selected features of new rows to what the estimator was fitted on."""
        if not self.features:
            return np.zeros((X.shape[0], 1))
        if not self.is_frame:
            return X.to_numpy() if isinstance(X, pd.DataFrame) else by_rows(X, innermost(self.estimator))
        X = pd.DataFrame(dense(X)).set_axis(self.features, axis=1).infer_objects()
        X = X.astype(dict.fromkeys(self.levels, "category"))
        if booster_of(innermost(self.estimator)) == "xgboost":  # it goes by the categories' codes
            for name, levels in self.levels.items():
                X[name] = X[name].cat.set_categories(levels)
        return X


def completed(schema: Schema, selection: Selection, model: FinalModel | None) -> Schema:
    """With what only the final model has recorded: levels that are many or odd, and all of an older run."""
    if model is None or not selection.stages.only_select:
        return schema
    if schema.sparse is None and schema.others:  # a file gives a frame unless it is sparse
        schema = schema.model_copy(update={"sparse": not model.is_frame})
    return schema.with_levels(model.levels)


def fit_final_model(
    table: Dataset, validation: CrossValidation, selection: Selection, training: Training
) -> FinalModel:
    data = table if selection.stages.only_select else selection.staged(table, training)[0]
    return fit_on(data, validation, selection.result.chosen.features)


def fit_on(data: Dataset, validation: CrossValidation, names: list[str]) -> FinalModel:
    columns = np.flatnonzero(np.isin(np.array(data.names, dtype=object), names))
    features, fitter = [data.names[column] for column in columns], SubsetFitter(validation, data, columns)
    estimator, head = fitter.fit(np.arange(data.n_rows)), fitter.inputs(np.arange(1))
    link = None if data.target.offset is None else data.target.link
    if not isinstance(head, pd.DataFrame):
        return FinalModel(estimator, features, False, {}, link)
    levels = {
        name: dtype.categories.tolist()
        for name, dtype in zip(features, head.dtypes, strict=True)
        if isinstance(dtype, pd.CategoricalDtype)
    }
    return FinalModel(estimator, features, True, levels, link)


def store_final_model(folder: Folder, model: FinalModel) -> bool:
    """False if it cannot be stored."""
    folder.own_file(_INDEX).unlink(missing_ok=True)  # that of an earlier answer
    if saved := save_object(vars(model), folder, _FILE):
        folder.write(_INDEX, {"features": model.features}, beside=[_FILE])
    return saved


def has_final_model(folder: Folder, features: list[str]) -> bool:
    return folder.has(_INDEX) and sorted(folder.read(_INDEX)["features"]) == sorted(features)


def load_final_model(folder: Folder, features: list[str]) -> FinalModel | None:
    return FinalModel(**load_object(folder, _FILE, _try_out)) if has_final_model(folder, features) else None


def _try_out(fields: dict[str, Any]) -> None:
    model = replace(FinalModel(**fields), link=None)
    predictions(model, pd.DataFrame({name: model.levels.get(name, [0.0])[:1] for name in model.features}))


def predictions(model: FinalModel, X: Matrix, offset: Any = None) -> pd.DataFrame:
    """The column "prediction", and one for the probability of each class if the model has them."""
    estimator, X = model.predictor(offset, X.shape[0]), model.inputs(with_categories(X))
    try:
        predicted = np.asarray(estimator.predict(X))
        shares = estimator.predict_proba(X) if hasattr(estimator, "predict_proba") else None
    except ValueError as error:
        raise InputError(f"The model cannot take these rows: {error}") from None
    predicted = predicted.reshape(len(predicted), -1)
    several = [f"prediction_{number}" for number in range(1, predicted.shape[1] + 1)]
    table = pd.DataFrame(predicted, columns=several if len(several) > 1 else ["prediction"])
    if isinstance(shares, np.ndarray) and len(several) == 1:
        table[[f"probability_{label}" for label in estimator.classes_]] = shares
    return table
