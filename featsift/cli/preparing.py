"""From a request to a table and a checked run."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from featsift.api.judging import default_scoring, make_model, stated_task
from featsift.api.options import Options
from featsift.api.search import FeatureSearch
from featsift.cli import specs
from featsift.cli.command import say
from featsift.cli.option_sets import Where
from featsift.cli.request import Request
from featsift.data.source import TableSource
from featsift.data.table import Table, load_table
from featsift.errors import InputError
from featsift.scorers.model_names import MODELS
from featsift.strategies import STRATEGIES


def read_table(source: TableSource, need_target: bool = True, keys: Sequence[str] = ()) -> Table:
    table = load_table(source, need_target, keys)
    for warning in table.warnings:
        say("Warning", warning)
    return table


def source_of(request: Request) -> TableSource:
    keys = specs.key_columns(request.stages)
    return replace(request.source, categorical=(*request.source.categorical, *keys))


def prepare(request: Request, where: Where) -> tuple[Table, Options]:
    """Options that do not need the table are checked before it is read."""
    settings = specs.parse_settings(request.settings)
    for_model = {
        key.removeprefix("model."): settings.pop(key) for key in list(settings) if key.startswith("model.")
    }
    name = request.judging.model
    model = specs.load_object(name, "--model") if ":" in name else name
    if isinstance(model, str):
        MODELS.load(model)
    if request.feature_groups and request.bands:
        raise InputError("--feature-groups and --bands both make groups. Give only one.")
    search = FeatureSearch(
        model,
        _strategy(request.strategy, settings),
        specs.make_stages(request.stages),
        n_features=request.n_features,
        max_features=request.max_features,
        tolerance=request.tolerance,
        cv=request.judging.cv,
        max_evals=request.max_evals,
        max_time=request.max_time,
        eval_timeout=request.eval_timeout,
        racing=request.racing,
        backend=where.backend,
        address=where.address,
        n_jobs=where.jobs,
        random_state=request.seed,
    )
    options = Options(**search.get_params(deep=False))

    source = source_of(request)
    task = source.task or stated_task(model, request.judging.scoring)
    table = read_table(replace(source, task=task), keys=specs.key_columns(request.stages))
    options.estimator = make_model(model, table.data, for_model) if for_model else model
    options.scoring = request.judging.scoring or default_scoring(table.data)
    options.include = list(table.include)
    if request.feature_groups:
        options.feature_groups = specs.read_feature_groups(request.feature_groups, table)
    elif request.bands:
        options.feature_groups = specs.make_bands(request.bands, table)
    return table, options


def _strategy(name: str, settings: dict[str, Any]) -> Any:
    if name != "auto":
        return STRATEGIES.create(name, **settings)
    if settings:
        raise InputError(
            f"--set {next(iter(settings))} is for a strategy, and auto has no settings. Add --strategy NAME."
        )
    return name
