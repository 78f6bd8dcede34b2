"""Carrying out rank, reduce and apply."""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from featsift.api.ranker import Ranker
from featsift.api.recording import load_result
from featsift.cli import specs
from featsift.cli.command import say
from featsift.cli.option_sets import Where
from featsift.cli.preparing import read_table, source_of
from featsift.cli.progress import showing_progress
from featsift.cli.search_commands import stored_request
from featsift.data.dataset import Dataset
from featsift.data.matrix import Matrix, take_columns
from featsift.data.source import TableSource
from featsift.data.table import Table, load_features
from featsift.data.writing import check_output, write_table
from featsift.engine.backend import Backend, check_backend
from featsift.engine.budget import Interruption
from featsift.engine.errands import await_task
from featsift.engine.pool import Shared
from featsift.engine.run_folder import RunFolder
from featsift.engine.stages.runner import StageRun, load_stages
from featsift.engine.worker import Worker
from featsift.errors import listing
from featsift.printing import printable
from featsift.report.words import counted


@dataclass(frozen=True)
class _Rank:
    ranker: Ranker
    data: Shared

    def run(self, worker: Worker) -> Ranker:
        data: Dataset = self.data.get()
        return self.ranker.fit_dataset(data)


def _read_aloud(source: TableSource, need_target: bool) -> Table:
    table = read_table(source, need_target)
    for note in table.notes:
        say("Note", note)
    if table.set_aside:
        say("Note", f"Set aside {listing(f'{name}: {why}' for name, why in table.set_aside.items())}.")
    return table


def rank_table(source: TableSource, where: Where, method: str, settings: Sequence[str]) -> dict[str, Any]:
    check_backend(where.backend, where.address, where.jobs, None)
    given = specs.parse_settings(settings)
    ranker = specs.make_ranker(
        method, {"k": "all", "n_jobs": where.jobs, "random_state": where.seed, **given}
    )
    data = _read_aloud(source, need_target=True).data
    ranker.check_dataset(data)
    with Backend(where.backend, where.address, where.jobs) as backend, showing_progress() as display:
        display.phase("Ranking")
        ranker = await_task(backend.pool, _Rank(ranker, backend.pool.share(data)), Interruption(), method)[0]
    ranking = [data.names[column] for column in np.argsort(ranker.ranking_)]
    scores = dict(zip(data.names, ranker.scores_.tolist(), strict=True))
    content = {"ranking": ranking, "scores": scores, "rows": data.n_rows, "features": data.n_features}
    return content | (
        {"selected": ranking[: ranker.get_support().sum()]} if {"k", "threshold"} & set(given) else {}
    )


def reduce_table(
    source: TableSource,
    method: str,
    components: int | None,
    settings: Sequence[str],
    keep: Sequence[str],
    out: str,
) -> str:
    given = specs.parse_settings(settings)
    inputs = [*source.files, *([given["table"]] if "table" in given else [])]
    check_output(out, inputs)
    reducer = specs.make_reducer(method, {"n_components": components, **given})
    keys = [given["key"]] if "key" in given else []
    source = replace(
        source, categorical=(*source.categorical, *keys), exclude=(*source.exclude, *(set(keep) - set(keys)))
    )
    table = _read_aloud(source, need_target=reducer.__sklearn_tags__().target_tags.required)
    data = table.data
    X = reducer.fit(data.X, data.y, data.weights).transform(data.X)
    rows = reducer.bags(data.X)[1] if reducer.changes_rows else np.arange(data.n_rows)
    copied = list(dict.fromkeys([*keys, *keep]))
    front = (
        load_features(source, dict([next(iter(table.kinds.items()))]), copied)[1].iloc[table.rows[rows]]
        if copied
        else None
    )
    targets = pd.DataFrame(
        data.y[rows], columns=table.target.split(", ") if data.y.ndim > 1 else [table.target]
    )
    made = _as_frame(X, reducer.get_feature_names_out(np.array(data.names, dtype=object)).tolist())
    return _write([front, made, targets if table.target else None], out, inputs)


def apply_run(run: str, path: str, n_features: int | None, keep: Sequence[str], out: str) -> str:
    folder, request = RunFolder(run), stored_request(run)
    source, kinds = replace(source_of(request), path=path), folder.description()["columns"]
    inputs = [path, *request.source.files]
    check_output(out, inputs)
    result = load_result(folder)
    result = result.with_size(n_features or result.size)
    chosen = result.chosen.features
    sys.path.append(request.directory or os.getcwd())  # where a stage's own module was found
    stages = load_stages(folder, [StageRun(**dict(stage)) for stage in result.stages])
    if stages.only_select:
        X, kept = load_features(
            source, {name: kinds[name] for name in chosen}, [one for one in keep if one not in chosen]
        )
    else:
        X, kept = load_features(source, kinds, keep)
        X, rows = stages.replay(X)
        X, kept = (
            take_columns(X, np.array([result.candidates.index(name) for name in chosen])),
            kept.iloc[rows],
        )
    return _write([kept, _as_frame(X, chosen)], out, inputs)


def _as_frame(X: Matrix, names: list[str]) -> pd.DataFrame:
    return pd.DataFrame(X.toarray() if sparse.issparse(X) else X).set_axis(names, axis=1)


def _write(parts: list[pd.DataFrame | None], out: str, inputs: Sequence[str]) -> str:
    frame = pd.concat([part.reset_index(drop=True) for part in parts if part is not None], axis=1)
    write_table(frame, out, inputs)
    return printable(f"Wrote {counted(len(frame), 'row')} and {counted(frame.shape[1], 'column')} to {out}.")
