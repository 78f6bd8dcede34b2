"""Writing an export: the model's file, columns.json, and the script that reads both."""

import io
import json
import pickle
import shutil
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from sklearn.base import is_classifier

from featsift.data.encoding import BLANK_LEVEL, Cleaning
from featsift.data.schema import PLAIN, Column, Schema
from featsift.errors import InputError, listing, one_line
from featsift.io.writing import atomic_path, disk_fault
from featsift.models.adapters.boosters import FittedBooster
from featsift.models.adapters.estimators import booster_of
from featsift.models.adapters.objectives import is_ranker
from featsift.models.named import cleaner_of, cleaning_of
from featsift.store.objects import library_versions
from featsift.workflow.export.pipelines import plain_pipeline
from featsift.workflow.final_model import FinalModel
from featsift.workflow.selection import Selection

SCRIPT, COLUMNS = Path(__file__).with_name("exported.py"), "columns.json"
_FILES = {
    "lightgbm": "model.txt",
    "xgboost": "model.json",
    "catboost": "model.cbm",
    "sklearn": "model.joblib",
}
_STEMS = {"xgboost": "XGB", "catboost": "CatBoost"}


def export(model: FinalModel, selection: Selection, schema: Schema, folder: Path) -> list[str]:
    """Gives what the user must know of it."""
    if not model.features:
        raise InputError("No column was selected, so there is no model to export.")
    is_export = (folder / SCRIPT.name).is_file()
    if folder.exists() and not is_export and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} holds something else. Name a new or empty folder.")
    estimator, about = _portable(model, schema if selection.stages.only_select else Schema())
    stages = (
        [] if selection.stages.only_select else [f"the stage {one.name}" for one in selection.result.stages]
    )
    parts = _our_parts(estimator) if about["library"] == "sklearn" else []
    about |= {
        "task": selection.result.task,
        "needs_featsift": [*stages, *parts],
        "versions": library_versions(),
    }
    try:
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(SCRIPT, folder / SCRIPT.name)
        for name in (COLUMNS, *_FILES.values()):  # so that no mixture of two exports is ever left
            (folder / name).unlink(missing_ok=True)
        _save(estimator, about["library"], str(folder / about["model"]))
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {disk_fault(error)}") from None
    with atomic_path(folder / COLUMNS) as scratch:
        scratch.write_text(json.dumps(about, indent=1, ensure_ascii=False), encoding="utf-8")
    rewritten = [
        one["name"]
        for one in about["columns"]
        if one["type"] != "category" and len(one.keys() - {"input"}) > 2
    ]
    cautions = {
        f"The model's columns come from {listing(stages)}, which is featsift's: `featsift apply` makes them.": stages,
        f"To load the model, featsift is still needed, for {listing(parts)}.": parts,
        f"Before the model sees {listing(rewritten)}, change them as {COLUMNS} says. {SCRIPT.name} does.": rewritten,
        f"The model predicts without the offset. {SCRIPT.name} adds it.": model.link,
    }
    return [caution for caution, holds in cautions.items() if holds]


def _portable(model: FinalModel, schema: Schema) -> tuple[Any, dict[str, Any]]:
    """The estimator without our wrappers, and what they did to its columns."""
    estimator, cleaner = model.estimator, cleaner_of(model.estimator)
    cleaning = cleaning_of(cleaner, len(model.features))
    columns = [
        _column(
            name, schema.column(name) or PLAIN, model.levels.get(name), cleaning, place, cleaner is not None
        )
        for place, name in enumerate(model.features)
    ]
    is_single = is_classifier(estimator) and np.ndim(estimator.classes_[0]) == 0
    about: dict[str, Any] = {"classes": _plain(estimator.classes_.tolist()) if is_single else None}
    about |= {"offset": model.link, "takes_frame": model.is_frame, "missing_value": None, "columns": columns}
    last = estimator[-1] if cleaner is not None else estimator
    booster = last.booster if isinstance(last, FittedBooster) else last
    if library := booster_of(booster):
        _describe_for_booster(about, last if isinstance(last, FittedBooster) else None, cleaning, library)
        if library == "xgboost" and not np.isnan(booster.missing):
            about["missing_value"] = booster.missing
        kind = "Ranker" if is_ranker(booster) else "Classifier" if is_classifier(booster) else "Regressor"
        about |= {"estimator": _STEMS[library] + kind} if library in _STEMS else {}
        return booster, {"library": library, "model": _FILES[library]} | about
    if cleaner is not None:
        estimator, about["takes_frame"] = plain_pipeline(cleaner, last, columns, cleaning), True
    return estimator, {"library": "sklearn", "model": _FILES["sklearn"]} | about


def _plain(values: list[Any]) -> list[Any]:
    """As JSON holds them."""
    kinds = {*map(type, values)}
    return values if kinds <= {int, float} or kinds == {bool} else list(map(str, values))


def _column(
    name: str, known: Column, levels: list[Any] | None, cleaning: Cleaning, place: int, is_named: bool
) -> dict[str, Any]:
    if levels is not None:
        more = {"ordered": known.ordered, "spellings": known.respelt}
        return {"name": name, "type": "category", "levels": _plain(levels)} | {
            key: value for key, value in more.items() if value
        }
    column: dict[str, Any] = {"name": name, "type": known.kind}
    if known.kind == "date" and is_named:
        column["encoded_as"] = "days"
    if not np.isnan(cleaning.blanks[place]):
        column["missing_as"] = float(cleaning.blanks[place])
    if cleaning.fenced[place]:
        column["range"] = cleaning.fences[place].tolist()
    return column


def _describe_for_booster(
    about: dict[str, Any], wrapper: FittedBooster | None, cleaning: Cleaning, library: str
) -> None:
    for place, column in enumerate(about["columns"]):
        if "levels" in column:
            has_blank = cleaning.blanks[place] == BLANK_LEVEL
            known = [*(f"={level}" for level in column["levels"]), "blank"] if has_blank else column["levels"]
            known = wrapper.shown_levels(place) if wrapper else known
            if (shown := known[: len(column["levels"])]) != column["levels"]:
                column["encoded_as"] = shown
            if has_blank or library == "catboost":
                column["missing_as"] = known[len(shown)]
        if wrapper and wrapper.renames:
            column["input"] = f"x{place}"
    if wrapper and wrapper.drops_zeros:
        about["missing_value"] = 0


def _our_parts(estimator: Any) -> list[str]:
    """The names of featsift's classes and functions in it."""
    found: set[str] = set()

    class Looking(pickle.Pickler):
        def reducer_override(self, part: Any) -> Any:
            if str(getattr(part, "__module__", "")).startswith("featsift."):
                found.add(getattr(part, "__name__", type(part).__name__))
            return NotImplemented

    try:
        Looking(io.BytesIO()).dump(estimator)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise InputError(
            f"The model cannot be pickled ({one_line(error)}). Define that part at the top of a module."
        ) from None
    return sorted(found)


def _save(estimator: Any, library: str, path: str) -> None:
    if library == "sklearn":
        joblib.dump(estimator, path)
    else:
        (estimator.booster_ if library == "lightgbm" else estimator).save_model(path)
