"""From a request to a table and its SearchConfig."""

import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from featsift.cli import specs
from featsift.cli.command import say
from featsift.cli.option_sets import Where
from featsift.cli.request import Request
from featsift.data.folds import ordered_by_target
from featsift.errors import InputError
from featsift.io.source import TableSource
from featsift.io.table import Table, load_table
from featsift.models import MODELS
from featsift.store.run_folder import RunFolder
from featsift.store.trust import check_object, is_within
from featsift.strategies import STRATEGIES
from featsift.workflow.config import SearchConfig
from featsift.workflow.loading import Loader
from featsift.workflow.validation import following_objective, make_model, stated_task, task_of_settings


def read_table(source: TableSource, need_target: bool = True, keys: Sequence[str] = ()) -> Table:
    return _aloud(load_table(source, need_target, keys))


def _aloud(table: Table) -> Table:
    for warning in table.warnings:
        say("Warning", warning)
    return table


def stored_request(run: str) -> Request:
    description = RunFolder(run).description()
    if "request" not in description:
        raise InputError(
            f"The run in {run} was begun from Python. Open it with load_run, or fit the same "
            "FeatureSearch with this run_dir."
        )
    try:
        request = Request.from_json(description["request"])
        if newer := request.config.keys() - SearchConfig.model_fields:
            raise KeyError(*newer)
    except (TypeError, KeyError) as error:
        raise InputError(
            f"The run in {run}, from featsift {description.get('featsift')}, has options that this one cannot "
            f"read ({error}). Upgrade featsift."
        ) from None
    return request


def own_directory(request: Request, run: Path, trust: bool) -> str:
    """Where the user's modules are: where the run was begun, unless the folder says that this is itself."""
    return request.directory if trust or not is_within(request.directory, run) else ""


def check_objects(request: Request, run: Path) -> None:
    """Refuse a stored `module:object` that only a trusted folder may name."""
    if os.getcwd() not in sys.path and not is_within(".", run):
        sys.path.append(os.getcwd())
    for name in (request.model.model or "", *specs.stage_names(request.stages)):
        if ":" in name:
            check_object(name, run)


def source_of(request: Request) -> TableSource:
    keys = specs.key_columns(request.stages)
    return replace(request.source, categorical=(*request.source.categorical, *keys))


def prepare(
    request: Request, where: Where, run_dir: Any = None, loader: Loader | None = None
) -> tuple[Table, SearchConfig]:
    """Options that do not need the table are checked before it is read."""
    if sum(map(bool, (request.assess, request.holdout, request.holdout_from))) > 1:
        raise InputError("--assess, --holdout and --holdout-from each give a held-out score. Choose one.")
    settings = specs.parse_settings(request.settings)
    for_model = {
        key.removeprefix("model."): settings.pop(key) for key in list(settings) if key.startswith("model.")
    }
    name = request.model.model
    model = specs.load_object(name, "--model") if name and ":" in name else name
    if model in (None, "auto") and for_model:
        raise InputError(
            f"--set model.{next(iter(for_model))} needs to know the model. Name one with --model, such as --model knn."
        )
    if isinstance(model, str) and model != "auto":
        MODELS.load(model)
    if request.feature_groups and request.bands:
        raise InputError("--feature-groups and --bands both make groups. Give only one.")
    config = SearchConfig(
        **request.config,
        strategy=_strategy(request.strategy, settings),
        stages=specs.make_stages(request.stages),
        cv=request.model.cv,
        backend=where.backend,
        address=where.address,
        n_jobs=where.jobs,
        run_dir=run_dir,
        random_state=request.seed,
    )
    source, task = source_of(request), stated_task(model, request.model.scoring)
    source = replace(source, task=source.task or task or task_of_settings(model, for_model))
    if request.model.gap and not source.time:
        raise InputError("--gap needs to know the rows' times. Add --time COL.")
    keys = specs.key_columns(request.stages)
    table = _aloud(loader.load(source, keys, config, model) if loader else load_table(source, keys=keys))
    model = make_model(model, table.data, for_model) if for_model else model
    table = replace(table, data=replace(following_objective(table.data, model), gap=request.model.gap))
    from_table = {
        "estimator": model,
        "scoring": request.model.scoring or table.data.target.default_scoring,
        "include": list(table.include),
    }
    if request.feature_groups:
        groups = specs.read_feature_groups(request.feature_groups, table)
        # Only costs go by the groups' names.
        from_table["feature_groups"] = groups if request.costs else list(groups.values())
    elif request.bands:
        from_table["feature_groups"] = specs.make_bands(request.bands, table)
    if request.costs:
        from_table["costs"] = specs.read_costs(request.costs, table, groups if request.feature_groups else {})
    return table, config.model_copy(update=from_table)


def shuffles(request: Request, table: Table) -> bool:
    """Whether the folds must shuffle the rows, which goes into the table's notes."""
    if not ordered_by_target(request.model.cv, table.data):
        return False
    table.notes.append(
        "The rows are ordered by the target, so the folds are shuffled. If that order is one of time, give --time."
    )
    return True


def _strategy(name: str, settings: dict[str, Any]) -> Any:
    if name != "auto":
        return STRATEGIES.create(name, **settings)
    if settings:
        raise InputError(
            f"--set {next(iter(settings))} is for a strategy, and auto has no settings. Add --strategy NAME."
        )
    return name
