"""What earlier releases stored, as this one would have stored it. No other module knows an older format.

Format 1 and format 2 were both written as featsift 0.1.0. Nothing here changes a file. Importing featsift imports
this module, so it imports little itself.
"""

import json
import os
import re
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import TYPE_CHECKING, Any

from featsift.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa

    from featsift.store.folder import Folder

# The modules that pickles and skops files name, each with those that hold its classes and functions now.
_MOVED_MODULES = {
    "api.ranker": ["rankers.ranker"],
    "api.reducer": ["reducers.reducer"],
    "api.result": ["api.display", "store.result"],
    "api.running": ["workflow.selection"],
    "scorers.boosters": ["models.adapters.boosters"],
    "scorers.composite": ["models.adapters.composite"],
    "scorers.cox": ["models.cox"],
    "scorers.models": ["models.named"],
    "scorers.pls": ["models.pls"],
    "scorers.transformers": ["models.adapters.transformers"],
    "workflow.result": ["store.result"],
}
_RENAMED = {("workflow.result", "Design"): "FoldLayout"}

# Format 1 did not store the methods' defaults. These have changed since.
_DEFAULTS_OF_FORMAT_1: dict[str, dict[str, Any]] = {
    "strategy fuse": {"round_length": 250, "q_rule": "width"},
    "strategy c-fuse": {"round_length": 250},
    "strategy rand-rave": {"round_length": 250},
    "strategy look-ahead": {"samples": 1000},
    "ranker cfs": {"n_bins": 10},
    "ranker l1-svm": {"C": 1.0},
    "ranker fsv": {"C": 1.0},
    "ranker arom": {"C": 1.0},
    "ranker grafting": {"alpha": 0.01},
    "ranker hkl": {"max_order": 2},
    "ranker med": {"c": 10.0},
    "reducer genetic-programming": {"residual": False},
}
# XGBoost merged some levels and took a stored zero for a number; constraints were dropped from some subsets.
_MISFITTED_BOOSTER = re.compile(r'xgboost|"interaction_constraints": (?!null)')
_ROWS = {"features", "target", "groups", "weights", "time", "cv"}
_READ_AS_EVER = (".csv", ".parquet", ".feather")
_UNEXPLAINED_DEATH = "the model crashed, or memory ran out."


# run.json


def description(run: dict[str, Any]) -> dict[str, Any]:
    """In the present format. `began_as` keeps the one in which the run began."""
    if run["format"] < 3:
        run = _from_format_2(_from_format_1(run) if run["format"] == 1 else run) | {"began_as": run["format"]}
    return run if "schema" in run else run | {"schema": _schema(run)}


def _schema(run: dict[str, Any]) -> dict[str, Any]:
    """The command line stored its options and each column's kind. The levels are in the final model."""
    if "columns" not in run:
        return {"others": None}
    source = run["request"]["source"]
    dates = {"date": {"date_format": source.get("date_format")}}
    columns = {
        name: {"kind": kind, **dates.get(kind, {})}
        for name, kind in run["columns"].items()
        if kind != "number"
    }
    options = {key: source[key] for key in ("decimal", "missing") if source.get(key)}
    return {"columns": columns, "others": {"units": None}, **options}


def _from_format_1(run: dict[str, Any]) -> dict[str, Any]:
    run = run | {"defaults": _DEFAULTS_OF_FORMAT_1, "default_model": "knn", "pooled": False}
    if run["settings"].get("strategy") == "auto":  # that planner is gone, and outer folds stored no plan
        run["revision"] = 0
    if "request" in run:
        run["request"] = {"model" if key == "judging" else key: one for key, one in run["request"].items()}
        request = run["request"]
        if not any(word.startswith("--model") for word in request["words"]):  # it stored its default
            request["model"] = request["model"] | {"model": None}
            named = run["settings"]["estimator"]
            run["settings"] = run["settings"] | {"estimator": None if named == "knn" else named}
    return run


def _from_format_2(run: dict[str, Any]) -> dict[str, Any]:
    run, settings = dict(run), dict(run["settings"])
    run["method"] = {"plan": settings.pop("plan", None), "revision": run.pop("revision", 1)}
    run["method"] |= {"pooled": run.pop("pooled")} if "pooled" in run else {}
    usual = "cox" if run["data"].get("task") == "survival" else "knn"
    if settings.get("strategy") != "auto":  # only that strategy chose its model
        run["default_model"] = usual
    run["method"] |= {
        "copies": 0,
        "topped_up": False,
        "cross_fitted": False,
        "cleaned": False,
        "surrogate": False,
        "objective": None,
    }
    if _MISFITTED_BOOSTER.search(json.dumps(settings.get("estimator"))):
        run["method"]["revision"] = 0
    if request := run.get("request"):
        source = {key: value for key, value in request["source"].items() if key != "format_1"}
        sets_model = any(pair.strip().startswith("model.") for pair in request.get("settings") or ())
        model = request["model"] | {"model": request["model"]["model"] or (usual if sets_model else None)}
        run["request"] = request | {"source": source, "model": model}
    return run | {"format": 3, "settings": settings}


def with_unnamed_model(earlier: dict[str, Any], now: dict[str, Any]) -> dict[str, Any]:
    """Naming the model that a run got by default changes nothing."""
    names_it = (
        now["settings"]["estimator"] == earlier.get("default_model") and not earlier["settings"]["estimator"]
    )
    return now | {"settings": now["settings"] | {"estimator": None}} if names_it else now


def corrected(earlier: dict[str, Any], now: dict[str, Any]) -> set[str]:
    """The parts of a run's data and settings that may differ because this release reads or splits more rightly."""
    began, request, data = earlier.get("began_as"), earlier.get("request"), earlier["data"]
    if not began:
        return set()
    is_panel = bool(data.get("groups") and data.get("time"))
    # Format 1 did not shuffle a sorted table.
    parts = {"cv"} if now["method"].get("copies") or (began == 1 and (request or is_panel)) else set()
    if now["method"].get(
        "objective"
    ):  # neither the metric nor the task followed it, and the keywords were the model's
        parts |= {"scoring", "task", "offset"} | ({"groups"} if now["data"]["task"] == "ranking" else set())
    if _is_typed_otherwise(earlier, now):
        parts |= {"column names", "features"}
    if not request:
        return parts | (_ROWS if now.get("unsearched") else set())
    source = request["source"]
    # Other rows or cells cannot be told from another table's, so here the file must at least have its old name.
    if os.path.basename(source["path"]) == os.path.basename(now.get("request", request)["source"]["path"]):
        # Other rows are searched: those of a panel's fold, those that a holdout leaves, or more of a rare class.
        if (is_panel and request.get("holdout_from")) or now.get("unsearched") or earlier.get("streamed"):
            parts |= _ROWS
        if source.get("transpose") and source.get("key"):  # annotations among the samples swayed the types
            parts |= {"column names", "features"}
        if began == 1 and _was_misread(source):
            parts |= set(data)
    return parts


def _is_typed_otherwise(earlier: dict[str, Any], now: dict[str, Any]) -> bool:
    """Whether columns that were categories or set aside are now dates or numbers, or spellings are merged."""
    then, columns = earlier["schema"].get("columns", {}), now["schema"].get("columns", {})
    if any(one.get("respelt") and not then.get(name, {}).get("respelt") for name, one in columns.items()):
        return True
    if "columns" not in earlier:  # from Python, where dates that were objects or text were categories
        return "sparse" not in earlier["schema"] and any(
            one.get("kind") == "date" for one in columns.values()
        )
    before, kinds = earlier["columns"], now.get("columns", {})
    others = {kinds.get(name) for name in before.keys() | kinds.keys() if before.get(name) != kinds.get(name)}
    return others == {"date"} or (
        bool(others) and others <= {"date", "number"} and bool(now["method"].get("cleaned"))
    )


def _was_misread(source: dict[str, Any]) -> bool:
    """Whether format 1 may have: ARFF, workbooks, folders, labels, white space, a column called x0, and more."""
    is_plain = source["path"].lower().endswith(_READ_AS_EVER) and not os.path.isdir(source["path"])
    return not is_plain or bool(source.get("labels") or re.fullmatch(r"x\d+", source.get("target") or ""))


def column_names(folder: "Folder", run: dict[str, Any], result: Any) -> list[str]:
    """From Python, format 1 stored only their digest: try where they may be found."""
    import numpy as np

    from featsift.store.digests import digest
    from featsift.store.objects import load_object

    guesses = [list(run.get("columns", ())), result.candidates, [f"x{one}" for one in range(result.features)]]
    steps = {stage.id: folder.read(f"stage-{stage.id}.json") for stage in result.stages}
    maps = [
        load_object(folder, f"stage-{name}.skops") for name, step in steps.items() if step["kind"] == "map"
    ]
    guesses += [list(getattr(one, "feature_names_in_", ())) for one in maps]
    if steps and not maps:  # the ranking ends with the dropped columns, and the stages have their places
        places, dropped = {"": np.arange(result.features)}, {"": list[int]()}
        for stage in result.stages:
            step, before = steps[stage.id], np.concatenate([places[one] for one in stage.after])
            places[stage.id] = before[step["columns" if step["kind"] == "keep" else "picks"]]
            dropped[stage.id] = before[step.get("dropped", [])].tolist() + dropped[stage.after[0]]
        order = dict.fromkeys([*places[stage.id].tolist(), *dropped[stage.id], *range(result.features)])
        named = dict(zip(order, dict.fromkeys([*result.candidates, *result.order]), strict=True))
        guesses.append([named[column] for column in range(result.features)])
    for names in guesses:
        whole = not result.stages or result.stages[0].n_in == len(names)
        if whole and digest(np.array(names, dtype=object)) == run["data"]["column names"]:
            return names
    raise InputError(
        f"The run in {folder.path} does not say which columns its stages took. Fit the same FeatureSearch with "
        "this run_dir, which does no work again and adds them."
    )


# Journals


def journal_frame(batch: "pa.RecordBatch") -> "pa.RecordBatch":
    """Format 1 held a strategy's array as a plain column, and took a lack of memory for a subset's failure."""
    import pyarrow as pa

    from featsift.shortage import shortage_in
    from featsift.store.arrays import arrays_to_arrow

    if batch.schema.names == ["value"]:
        return arrays_to_arrow(batch[0].to_numpy(zero_copy_only=False))
    if "error" in batch.schema.names and batch["error"].null_count < len(batch):
        lines = [(error or "").rpartition("\n")[2] for error in batch["error"].to_pylist()]
        return batch.filter(
            pa.array([not (line.endswith(_UNEXPLAINED_DEATH) or shortage_in(line)) for line in lines])
        )
    return batch


# Pickles and stored models


class _OldModules:
    """An importer of the modules that have moved. Each hands on to the present ones."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        is_old = name.startswith("featsift.") and name.removeprefix("featsift.") in _MOVED_MODULES
        return ModuleSpec(name, self) if is_old else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None  # the usual kind

    def exec_module(self, module: ModuleType) -> None:
        old = module.__name__.removeprefix("featsift.")
        for home in reversed(_MOVED_MODULES[old]):
            present = vars(import_module(f"featsift.{home}"))
            vars(module).update({name: thing for name, thing in present.items() if not name.startswith("__")})
        vars(module).update(
            {name: getattr(module, new) for (own, name), new in _RENAMED.items() if own == old}
        )


def find_old_modules() -> None:
    sys.meta_path.append(_OldModules())
